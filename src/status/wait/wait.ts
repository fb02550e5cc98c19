import { messageOf } from '../../api/diagnostics.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import { didYouMean } from '../../base/suggest.js';
import { GitError } from '../../git/errors.js';
import type { Oid } from '../../git/objects/codec.js';
import { jitter } from '../../runtime/backoff.js';
import type { Clock } from '../../runtime/clock.js';
import { summarizeRollouts } from '../features/rollouts.js';
import { shortCommit } from '../overview/overview.js';
import { describeCounts, describeRollout } from '../overview/text.js';
import { describeSourceRefusal, progressOfDecided } from '../progress/progress.js';
import type { FleetWatcher, FleetObservation } from '../read/watcher.js';
import { ANCESTRY_LIMIT, Ancestry } from './ancestry.js';

export interface WaitOptions {
  /** An id or the start of one. Default: the source branch's tip. */
  readonly commit?: string;
  readonly goal: 'applied' | 'healthy';
  readonly clusters?: readonly string[];
  readonly ignoreSilent?: boolean;
  readonly intervalMs: number;
  readonly clock: Pick<Clock, 'sleep' | 'random'>;
  /** Ends the wait. */
  readonly signal: AbortSignal;
  /** Called with each line of progress that is news. */
  readonly say: (line: string) => void;
}

export interface WaitResult {
  readonly outcome: 'Done' | 'Failed' | 'Waiting';
  readonly message: string;
  readonly notes?: readonly string[];
}

const waiting = (message: string): WaitResult => ({ outcome: 'Waiting', message });
const failed = (message: string): WaitResult => ({ outcome: 'Failed', message });

/** No retry mends these, unless the repository has answered before: then it may be a host that is restarting. */
const MISCONFIGURED = ['Unauthorized', 'NotFound', 'InvalidUrl', 'Unsupported'];

/** Ends as `Waiting`, with the last thing in the way, if the signal aborts first. */
export async function waitForCommit(watcher: FleetWatcher, options: WaitOptions): Promise<WaitResult> {
  const { signal, clock, intervalMs, say } = options;
  const waiter = new Waiter(watcher, options);
  let last = waiting('The repository has not answered');
  let said: readonly string[] = [];
  while (!signal.aborted) {
    try {
      last = await waiter.check();
      if (last.outcome !== 'Waiting') return last;
    } catch (error) {
      if (signal.aborted) break;
      if (error instanceof GitError && MISCONFIGURED.includes(error.reason) && !waiter.target) throw error;
      last = waiting(messageOf(error));
    }
    const lines = [...(last.notes ?? []), last.message];
    for (const line of lines) if (!said.includes(line)) say(line);
    said = lines;
    await clock.sleep(jitter(intervalMs, clock), signal);
  }
  return last;
}

class Waiter {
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
    const look = await this.watcher.observe(signal);
    const { source, refused } = look.fleet.ledger;
    if (look.tip !== undefined && !(await this.#ancestry.contains(look.tip, target, signal)))
      return failed(`${shortCommit(target)} is no longer on ${branch}.`);
    if (source && (await this.#ancestry.contains(source.commit, target, signal))) return this.#judge(look, target);
    // A commit that follows a refused one may mend it.
    if (refused && refused.commit === look.tip) return failed(describeSourceRefusal(refused));
    return waiting(`The hub has not decided on ${shortCommit(target)} yet`);
  }

  #judge(look: FleetObservation, target: Oid): WaitResult {
    const { fleet, silent, statuses: standings, tip } = look;
    const { goal, clusters: names, ignoreSilent } = this.options;
    const unknown = names?.find((name) => !fleet.clusters.has(name));
    if (unknown !== undefined)
      return failed(`The fleet has no cluster "${unknown}".${didYouMean(unknown, fleet.clusters.names)}`);
    const asked = names ? ClusterSet.of(names) : fleet.clusters;
    // A cluster that cannot be read may well be reporting, and in trouble.
    const ignored = ignoreSilent
      ? asked.intersect(silent).filter((name) => !fleet.readFailures.has(name))
      : ClusterSet.EMPTY;
    if (ignored.size > 0 && ignored === asked) return waiting(`No cluster is reporting: ${ignored.toString()}`);

    const progress = progressOfDecided(fleet, { clusters: asked.minus(ignored), silent, statuses: standings });
    const counts = describeCounts(progress) + (ignored.size > 0 ? `, ignoring silent ${ignored.toString()}` : '');
    if (progress[goal]) {
      const later = progress.commit === target ? '' : ` as part of ${shortCommit(progress.commit)}`;
      return { outcome: 'Done', message: `${shortCommit(target)} is ${goal}${later}: ${counts}` };
    }
    // A Job that failed was applied all the same, so it does not end a wait for that.
    const hopeless = progress.final && (goal === 'healthy' || cannotApply(look, asked.minus(ignored)));
    if (hopeless && (tip === undefined || tip === (fleet.ledger.refused ?? progress).commit))
      return failed(progress.reason);
    return {
      ...waiting(`${counts}. ${progress.reason}`),
      notes: summarizeRollouts(fleet.ledger)
        .filter(({ stage }) => stage)
        .map(describeRollout),
    };
  }
}

function cannotApply({ statuses: standings }: FleetObservation, clusters: ClusterSet): boolean {
  return standings.some(({ groups }) =>
    groups.some(
      (group) =>
        group.final && !group.applied && (group.clusters.size === 0 || group.clusters.intersect(clusters).size > 0),
    ),
  );
}
