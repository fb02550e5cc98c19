import { messageOf } from '../../api/diagnostics.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import { blockageIn } from '../../api/protocol/blockage.js';
import { groupBy } from '../../base/collections.js';
import { didYouMean } from '../../base/suggest.js';
import { shortCommit } from '../../base/words.js';
import { GitError } from '../../git/errors.js';
import type { Oid } from '../../git/objects/codec.js';
import { jitter } from '../../runtime/backoff.js';
import type { Clock } from '../../runtime/clock.js';
import { describeRollout, summarizeRollouts } from '../features/rollouts.js';
import { describeCounts } from '../overview/text.js';
import { type CommitProgress, describeSourceRefusal, progressOfDecided } from '../progress/progress.js';
import type { FleetObservation, FleetWatcher } from '../read/watcher.js';
import { ANCESTRY_LIMIT, Ancestry } from './ancestry.js';

export interface WaitOptions {
  /** A commit id, or a prefix of one. Default: the source branch's tip. */
  readonly commit?: string;
  readonly goal: 'applied' | 'healthy';
  readonly clusters?: readonly string[];
  readonly ignoreSilent?: boolean;
  readonly intervalMs: number;
  readonly clock: Pick<Clock, 'sleep' | 'random'>;
  /** Aborted when the wait times out. */
  readonly signal: AbortSignal;
  /** Called with each line of progress that differs from the previous poll. */
  readonly say: (line: string) => void;
}

export interface WaitResult {
  readonly outcome: 'Done' | 'Failed' | 'Waiting';
  readonly message: string;
  readonly notes?: readonly string[];
}

const waiting = (message: string): WaitResult => ({ outcome: 'Waiting', message });
const failed = (message: string): WaitResult => ({ outcome: 'Failed', message });

/**
 * Git errors that point to wrong flags, so the wait ends at once. Once the awaited commit has been found in the
 * repository, the flags are known to work, so these errors are retried: the host may only be restarting.
 */
const MISCONFIGURED = ['Unauthorized', 'NotFound', 'InvalidUrl', 'Unsupported'];

/**
 * Polls until the commit reaches the goal or fails. If the signal aborts first, the outcome is `Waiting`, and the
 * message says what was still missing.
 */
export async function waitForCommit(watcher: FleetWatcher, options: WaitOptions): Promise<WaitResult> {
  const { signal, clock, intervalMs, say } = options;
  const waiter = new Waiter(watcher, options);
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
    if (source && (await this.#ancestry.contains(source.commit, target, signal)))
      return this.#checkProgress(observation, target);
    // Fail only if the commit that the hub refused is still the branch's tip. A newer commit may fix the error, and the
    // hub would then apply the awaited commit as part of it.
    if (refused && refused.commit === observation.tip) return failed(describeSourceRefusal(refused));
    return waiting(`The hub has not decided on ${shortCommit(target)} yet`);
  }

  #checkProgress(observation: FleetObservation, target: Oid): WaitResult {
    const { fleet, silent, statuses } = observation;
    const { goal, clusters: names, ignoreSilent } = this.options;
    const unknown = names?.find((name) => !fleet.clusters.has(name));
    if (unknown !== undefined)
      return failed(`The fleet has no cluster "${unknown}".${didYouMean(unknown, fleet.clusters.names)}`);
    const asked = names ? ClusterSet.of(names) : fleet.clusters;
    const ignored = ignoreSilent ? ignorable(asked, observation) : ClusterSet.EMPTY;
    if (ignored.size > 0 && ignored === asked) return waiting(`No cluster is reporting: ${ignored.toString()}`);

    const progress = progressOfDecided(fleet, { clusters: asked.minus(ignored), silent, statuses });
    const counts = describeCounts(progress) + (ignored.size > 0 ? `, ignoring silent ${ignored.toString()}` : '');
    const notes = describeBlockages(asked.minus(silent), observation);
    if (progress[goal]) {
      const later = progress.commit === target ? '' : ` as part of ${shortCommit(progress.commit)}`;
      return { outcome: 'Done', message: `${shortCommit(target)} is ${goal}${later}: ${counts}`, notes };
    }
    if (hasFailedForGood(progress, goal, observation, asked.minus(ignored))) return failed(progress.reason);
    const rollouts = summarizeRollouts(fleet.ledger).filter(({ stage }) => stage);
    return { ...waiting(`${counts}. ${progress.reason}`), notes: [...notes, ...rollouts.map(describeRollout)] };
  }
}

/** A line for each webhook, policy or quota that blocks the own state of these clusters' agents. */
function describeBlockages({ names }: ClusterSet, { fleet }: FleetObservation): string[] {
  return [...groupBy(names, (name) => blockageIn(fleet.reportOf(name))?.message)].flatMap(([message, clusters]) =>
    message === undefined ? [] : `On ${ClusterSet.of(clusters).toString()}: ${message}`,
  );
}

/**
 * The clusters that `--ignore-silent` skips. One whose report cannot be read is not skipped: it may be reporting
 * failures.
 */
function ignorable(asked: ClusterSet, { fleet, silent }: FleetObservation): ClusterSet {
  return asked.intersect(silent).filter((name) => !fleet.readFailures.has(name));
}

/** Whether the goal cannot be reached without a new commit, and no new commit is waiting for the hub. */
function hasFailedForGood(
  progress: CommitProgress,
  goal: WaitOptions['goal'],
  { fleet, tip, statuses }: FleetObservation,
  clusters: ClusterSet,
): boolean {
  const hasNewerCommit = tip !== undefined && tip !== (fleet.ledger.refused ?? progress).commit;
  if (!progress.final || hasNewerCommit) return false;
  if (goal === 'healthy') return true;
  // A failed Job counts as applied, so only a permanent failure to apply ends `--for applied`.
  return statuses.some(({ groups }) =>
    groups.some(
      (group) =>
        group.final && !group.applied && (group.clusters.size === 0 || group.clusters.intersect(clusters).size > 0),
    ),
  );
}
