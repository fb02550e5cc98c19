import { type Diagnostic, formatDiagnostic } from '../api/diagnostics.js';
import type { Ledger } from '../api/ledger/ledger.js';
import type { Decision } from '../decide/decide.js';
import type { Logger } from '../runtime/logger.js';
import type { WorkTip } from './read/consistency.js';

/** A diagnostic whose subject is also given as fields, so that the hub's log can be filtered by cluster or repository. */
export interface HubDiagnostic extends Diagnostic {
  readonly cluster?: string;
  readonly repo?: string;
}

/** Writes the hub's log. A lasting condition is logged when it first appears, not at every poll. */
export class HubLog {
  #loggedProblems = new Set<string>();
  #untrusted = new Set<string>();

  constructor(private readonly logger: Logger) {}

  decision(before: Ledger, { ledger, changes }: Decision): void {
    const { logger } = this;
    logger.info({ sequence: ledger.sequence, source: ledger.source?.commit, changes: changes.length }, 'Decided');
    for (const { name, liveness } of ledger.members.values()) {
      if (liveness !== before.members.get(name)?.liveness)
        logger.info({ cluster: name, liveness }, 'Cluster liveness changed');
    }
  }

  /** Logs the diagnostics that the previous step did not have. Their code, location and subject become fields. */
  problems(diagnostics: readonly Diagnostic[]): void {
    const lines = new Map(diagnostics.map((diagnostic) => [formatDiagnostic(diagnostic), diagnostic]));
    for (const [text, { severity, message, ...fields }] of lines) {
      if (!this.#loggedProblems.has(text)) this.logger[severity === 'error' ? 'error' : 'warn'](fields, message);
    }
    this.#loggedProblems = new Set(lines.keys());
  }

  /**
   * Warns once about each work branch commit that no trusted hub wrote. The hub may overwrite such a forged commit
   * before the agent has seen it, so this log line may be the only trace.
   */
  untrustedWorkBranches(tips: ReadonlyMap<string, WorkTip>): void {
    const untrusted = [...tips].filter(([, { stamp }]) => !stamp);
    for (const [cluster, { commit }] of untrusted) {
      if (!this.#untrusted.has(commit))
        this.logger.warn(
          { cluster, commit },
          "The cluster's work branch holds a commit that no trusted hub wrote. The hub replaces it. Check who can write to the repository",
        );
    }
    this.#untrusted = new Set(untrusted.map(([, { commit }]) => commit));
  }
}
