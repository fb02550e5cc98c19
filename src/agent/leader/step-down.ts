import { backoff } from '../../runtime/backoff.js';
import type { Clock } from '../../runtime/clock.js';
import { type CommitAcceptor, describeRefusedCommit } from '../desired/commit-acceptor.js';
import type { WorkFeed } from '../desired/work-feed.js';
import type { StartupCheck } from '../standby/startup-check.js';

/**
 * A leader that fails its startup check releases the Lease after the first number of Lease durations, in case an agent
 * that works is waiting. Each time that none takes over, the next release comes twice as late, up to the second number.
 */
const [FIRST_DURATIONS, MOST_DURATIONS] = [2, 20];

interface StepDownParts {
  readonly clock: Clock;
  readonly leaseDurationMs: number;
  readonly feed: WorkFeed;
  readonly check: StartupCheck;
}

/**
 * Decides when a leader should release the Lease to an agent that may do better. It cannot know whether there is one,
 * since a standby writes nothing.
 */
export class StepDown {
  #releases = 0;
  #dueAt = Infinity;

  constructor(private readonly parts: StepDownParts) {}

  /** Call on acquiring the Lease. */
  begin({ followsAnother }: { followsAnother: boolean }): void {
    const { clock, leaseDurationMs } = this.parts;
    if (followsAnother) this.#releases = 0;
    this.#dueAt = clock.elapsed() + backoff(this.#releases + 1, FIRST_DURATIONS, MOST_DURATIONS) * leaseDurationMs;
  }

  /**
   * Takes the startup check further, and returns why to release the Lease now, if at all. Call this only between two
   * polls of git: at any other time, a release could cut short a large fetch again and again.
   */
  async afterPoll(
    { enforced, isBranchMissing, refusal: refused }: CommitAcceptor,
    failure: { readonly error: unknown } | undefined,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const { clock, feed, check } = this.parts;
    // Admission control that blocks this agent would block any other just the same.
    if (refused && refused.reason !== 'Blocked' && !enforced) return describeRefusedCommit(refused);
    if (check.hasPassed) return undefined;
    if (failure) {
      check.noteError(failure.error);
    } else {
      const refusal = refused ?? (enforced && feed.checkSignature(enforced.commit));
      const acceptable = refusal || isBranchMissing ? undefined : enforced?.commit;
      await check.advance({ refusal, acceptable }, { checksLease: false }, signal);
    }
    if (/* mutant: keeps-lease */ check.problem === undefined || clock.elapsed() < this.#dueAt) return undefined;
    this.#releases++;
    return check.problem;
  }
}
