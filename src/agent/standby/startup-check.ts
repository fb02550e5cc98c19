import { messageOf } from '../../api/diagnostics.js';
import type { Oid } from '../../git/objects/codec.js';
import { LEASES } from '../../kube/builtin-types.js';
import { hasStatus } from '../../kube/errors.js';
import { backoff } from '../../runtime/backoff.js';
import { MANAGER } from '../apply/managers.js';
import { describeMissingBranch, describeRefusedCommit } from '../desired/commit-acceptor.js';
import type { WorkRefusal } from '../desired/work-feed.js';
import type { AgentOptions } from '../options.js';
import { checkPushAccess } from './push-check.js';

/** A refused push is repeated with backoff, up to this many poll intervals apart. */
const LONGEST_RETRY_INTERVALS = 12;

/** What one poll of the work branch found. With neither field, the branch is missing. */
export interface PolledTip {
  /** The tip, if the agent has fetched it and would accept it. */
  readonly acceptable?: Oid;
  readonly refusal?: WorkRefusal;
}

/**
 * Whether this process has shown that it can do an agent's whole job: fetch and accept the work commit, push, and write
 * the Lease. Until then it is not ready, so a rolling update keeps the old pod. It passes once and for all: a later git
 * outage says nothing about the pod, and Kubernetes removes an old pod that is not ready.
 */
export class StartupCheck {
  /** Why the check has not passed yet. */
  problem: string | undefined = 'The agent has not read its work branch yet.';
  #failures = 0;
  #retryAt = -Infinity;

  constructor(private readonly options: AgentOptions) {}

  get hasPassed(): boolean {
    return this.problem === undefined;
  }

  noteError(error: unknown): void {
    if (!this.hasPassed) this.problem = messageOf(error);
  }

  /** Goes on from a poll. A leader needs no `checksLease`, because it has written the Lease already. */
  async advance(tip: PolledTip, { checksLease }: { checksLease: boolean }, signal: AbortSignal): Promise<void> {
    const { clock, logger, intervalMs } = this.options;
    if (this.hasPassed) return;
    if (tip.acceptable === undefined) {
      this.problem = tip.refusal ? describeRefusedCommit(tip.refusal) : describeMissingBranch(this.options);
      return;
    }
    if (clock.elapsed() < this.#retryAt) return;
    try {
      if (checksLease) await this.#checkLeaseRights(signal);
      await /* mutant: check-push-access */ checkPushAccess(this.options, tip.acceptable, signal);
      this.problem = undefined;
    } catch (err) {
      if (signal.aborted) return;
      const retryInMs = backoff(++this.#failures, intervalMs, LONGEST_RETRY_INTERVALS * intervalMs);
      this.#retryAt = clock.elapsed() + retryInMs;
      this.noteError(err);
      logger.warn({ err, retryInMs }, 'Not ready: the agent cannot write to git, or to its Lease');
    }
  }

  /** Only missing rights count. An admission webhook that blocks the Lease blocks the old pod just as much. */
  async #checkLeaseRights(signal: AbortSignal): Promise<void> {
    const { kube, namespace } = this.options;
    const address = { type: LEASES, namespace, name: 'gitmada-agent' };
    await kube.patch(address, {}, { fieldManager: MANAGER, dryRun: true }, signal).catch((error: unknown) => {
      if (hasStatus(error, 403) && error.message.includes('cannot patch resource')) throw error;
    });
  }
}
