import { type Diagnostic, errorAt, formatDiagnostic, warningAt } from '../api/diagnostics.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Ledger } from '../api/ledger/ledger.js';
import { groupBy } from '../base/collections.js';
import type { Decision } from '../decide/decide.js';
import type { FleetState } from '../fleet/fleet-state.js';
import type { Logger } from '../runtime/logger.js';
import type { WorkTip } from './read/consistency.js';

/** What the hub tells its operator. */
export class HubLog {
  #logged = new Set<string>();
  #foreign = new Set<string>();

  constructor(private readonly logger: Logger) {}

  decision(before: Ledger, { ledger, changes }: Decision): void {
    const { logger } = this;
    logger.info({ sequence: ledger.sequence, source: ledger.source?.commit, changes: changes.length }, 'Decided');
    for (const { name, liveness } of ledger.members.values()) {
      if (liveness !== before.members.get(name)?.liveness)
        logger.info({ cluster: name, liveness }, 'Cluster liveness changed');
    }
  }

  /** A problem is logged when it appears, not at every poll. */
  problems(diagnostics: readonly Diagnostic[]): void {
    const lines = new Map(diagnostics.map((diagnostic) => [formatDiagnostic(diagnostic), diagnostic]));
    for (const [text, { severity, message, ...fields }] of lines) {
      if (!this.#logged.has(text)) this.logger[severity === 'error' ? 'error' : 'warn'](fields, message);
    }
    this.#logged = new Set(lines.keys());
  }

  /** The hub may repair such a branch before its agent has seen it, and then nobody else would tell. */
  foreignWork(tips: ReadonlyMap<string, WorkTip>): void {
    const foreign = [...tips].filter(([, { stamp }]) => !stamp);
    for (const [cluster, { commit }] of foreign) {
      if (!this.#foreign.has(commit))
        this.logger.warn({ cluster, commit }, 'Its work branch holds a commit that no trusted hub wrote');
    }
    this.#foreign = new Set(foreign.map(([, { commit }]) => commit));
  }
}

export function clusterDiagnostics({ reports, unreadable, outages, replayed }: FleetState): Diagnostic[] {
  return [
    ...[...groupBy(outages, ([, why]) => why)].map(([why, clusters]) =>
      errorAt(
        undefined,
        'StateRepoDown',
        `Nothing is sent to ${ClusterSet.of(clusters.map(([name]) => name)).toString()} for now. ${why}`,
      ),
    ),
    ...[...unreadable].map(([cluster, why]) =>
      warningAt(undefined, 'UnreadableReport', `The status branch of ${cluster} is ignored: ${why}`),
    ),
    ...[...(replayed ?? [])].map(([cluster, what]) =>
      warningAt(
        undefined,
        'ReplayedCommit',
        `The ${what} of ${cluster} has gone back to an earlier commit, which is ignored. Unless the repository was restored or that cluster's clock was set back, check who can write to the repository.`,
      ),
    ),
    ...[...reports].flatMap(([cluster, { refusal }]) =>
      refusal
        ? [warningAt(undefined, 'WorkRefused', `The agent of ${cluster} refuses its work branch: ${refusal.message}`)]
        : [],
    ),
  ];
}
