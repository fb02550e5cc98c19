import { messageOf } from '../../api/diagnostics.js';
import { commitHistory } from '../../api/ledger/commit-changes.js';
import { shortCommit } from '../../base/words.js';
import { GitError } from '../../git/errors.js';
import type { Oid } from '../../git/objects/codec.js';
import { jitter } from '../../runtime/backoff.js';
import type { Clock } from '../../runtime/clock.js';
import { describeSourceRefusal } from '../progress/progress.js';
import type { FleetObservation, FleetWatcher } from '../read/watcher.js';
import type { Selection } from '../selection/selection.js';
import { ANCESTRY_LIMIT, Ancestry } from './ancestry.js';
import { type WaitGoal, type WaitResult, checkProgress, failed, waiting } from './check-progress.js';
import { EarlierChanges } from './earlier-changes.js';

export interface WaitOptions extends Selection, WaitGoal {
  /** A commit id, or a prefix of one. Default: the source branch's tip, and the earlier changes that are under way. */
  readonly commit?: string;
  readonly intervalMs: number;
  readonly clock: Pick<Clock, 'sleep' | 'random'>;
  /** Aborted when the wait times out. */
  readonly signal: AbortSignal;
  /** Called with each line of progress that differs from the previous poll. */
  readonly say: (line: string) => void;
}

/**
 * Git errors that point to wrong flags, so the wait ends at once. Once the awaited commit has been found in the
 * repository, the flags are known to work, so these errors are retried: the host may only be restarting.
 */
const MISCONFIGURED = ['Unauthorized', 'NotFound', 'InvalidUrl', 'Unsupported'];

/** Just after an update, a controller can still show its verdict on the version before. */
const GIVEN_UP_MS = 30_000;

/**
 * Polls until the commit reaches the goal or fails. If the signal aborts first, the outcome is `Waiting`, and the
 * message says what was still missing.
 */
export async function waitForCommit(watcher: FleetWatcher, options: WaitOptions): Promise<WaitResult> {
  const { signal, clock, intervalMs, say } = options;
  const waiter = new Waiter(watcher, options.commit ? options : { ...options, earlier: new EarlierChanges() });
  let last = waiting('The repository has not answered');
  let previousLines: readonly string[] = [];
  while (!signal.aborted) {
    try {
      last = await waiter.check();
    } catch (error) {
      if (signal.aborted) break;
      if (error instanceof GitError && MISCONFIGURED.includes(error.reason) && !waiter.target) throw error;
      last = waiting(messageOf(error));
    }
    const isOver = last.outcome !== 'Waiting';
    const lines = [...(last.notes ?? []), ...(isOver ? [] : [last.message])];
    for (const line of lines) if (!previousLines.includes(line)) say(line);
    if (isOver) return last;
    previousLines = lines;
    await clock.sleep(jitter(intervalMs, clock), signal);
  }
  return last;
}

class Waiter {
  /** The full id of the commit to wait for, once it has been found on the branch. */
  target?: Oid;
  readonly #ancestry: Ancestry;
  #givenUpSince?: number;

  constructor(
    readonly watcher: FleetWatcher,
    readonly options: WaitOptions,
  ) {
    this.#ancestry = new Ancestry(watcher.reader.remote.main);
  }

  async check(): Promise<WaitResult> {
    const { branch, reader } = this.watcher;
    const { commit = '', signal } = this.options;
    if (this.target === undefined) {
      const [tip] = (await reader.remote.listRefs([`refs/heads/${branch}`], signal)).values();
      if (tip === undefined)
        return failed(`The repository has no branch "${branch}". Name the source branch with --branch.`);
      this.target = await this.#ancestry.find(tip, commit, signal);
      if (this.target === undefined)
        return failed(`${commit} is not among the last ${ANCESTRY_LIMIT} commits of ${branch}. Has it been pushed?`);
    }
    const { target } = this;
    const observation = await this.watcher.observe(signal);
    const { source, refused } = observation.fleet.ledger;
    if (observation.tip !== undefined && !(await this.#ancestry.contains(observation.tip, target, signal)))
      return failed(`${shortCommit(target)} is no longer on ${branch}.`);
    if (source && (await this.#ancestry.contains(source.commit, target, signal))) {
      const decidedAs = await this.#decidedAs(target, observation);
      return this.#orGivenUp(checkProgress(observation, target, decidedAs, this.options), observation.now);
    }
    // Fail only if the commit that the hub refused is still the branch's tip. A newer commit may fix the error, and the
    // hub would then apply the awaited commit as part of it.
    if (refused && refused.commit === observation.tip) return failed(describeSourceRefusal(refused));
    return waiting(`The hub has not decided on ${shortCommit(target)} yet`);
  }

  #orGivenUp(result: WaitResult, now: number): WaitResult {
    const { givenUp, notes } = result;
    const since = this.#givenUpSince ?? now;
    this.#givenUpSince = givenUp === undefined ? undefined : since;
    return givenUp !== undefined && now - since >= GIVEN_UP_MS ? { ...failed(givenUp), notes } : result;
  }

  /**
   * The first commit that the hub decided from and that contains `target`. The hub may have skipped `target` itself.
   * Undefined if the ledger's records do not go back far enough to tell.
   */
  async #decidedAs(target: Oid, { fleet }: FleetObservation): Promise<Oid | undefined> {
    const commits = commitHistory(fleet.ledger).map(({ commit }) => commit);
    if (commits.includes(target)) return target;
    for (let at = commits.length - 1; at > 0; at--)
      if (!(await this.#ancestry.contains(commits[at - 1] as Oid, target, this.options.signal))) return commits[at];
    return undefined;
  }
}
