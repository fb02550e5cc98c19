import { errorAt, warningAt } from '../../api/diagnostics.js';
import { groupBy } from '../../base/collections.js';
import { GitError } from '../../git/errors.js';
import type { Oid } from '../../git/objects/codec.js';
import type { RefUpdate, Remote } from '../../git/remote.js';
import { backoff } from '../../runtime/backoff.js';
import type { Clock } from '../../runtime/clock.js';
import { ensureDefaultBranch } from '../../state/default-branch.js';
import { isStaleRefusal, withNextStep } from '../../state/push-refusals.js';
import { clusterOfRef } from '../../state/refs.js';
import type { HubDiagnostic } from '../hub-log.js';
import { type PushJob, type PushOutcome, Pusher, STALL_MS } from './pusher.js';

const MAX_DELETION_BACKOFF_MS = 3_600_000;

export interface WriteResult {
  /** How many refs were updated or deleted. */
  readonly landed: number;
  /** The work branches that kept their old history, because the host refused the force-push that would drop it. */
  readonly continued: readonly string[];
  /** An error for each work branch that could not be updated. */
  readonly errors: readonly HubDiagnostic[];
  /** A ref that was to be deleted had moved since it was listed, so the refs should be read again. */
  readonly isOvertaken?: boolean;
  readonly failure?: GitError;
}

/** The refs of a former member that the host would not delete. */
interface Leftover {
  readonly reasons: ReadonlyMap<string, string>;
  readonly failures: number;
  readonly retryAt: number;
}

export function describeRefusedPush(url: string, ref: string, reason: string): string {
  return `${url} refused the hub's push to ${ref}: ${withNextStep(reason)}`;
}

/** Updates the work branches in one repository, and deletes former members' refs there. Calls must not overlap. */
export class RepoWriter {
  readonly pusher: Pusher;
  /**
   * Deletions go in separate pushes. Hosts have other rules for them, and a refused one must not block work branches.
   */
  readonly #deletionPusher: Pusher;
  /** By cluster. */
  #leftovers = new Map<string, Leftover>();
  /** By ref: the old tip of a push that got no answer. That push can still land while the ref stays at this tip. */
  readonly #unanswered = new Map<string, Oid | undefined>();
  #preparingSince = Infinity;

  constructor(
    readonly remote: Remote,
    private readonly options: { readonly clock: Clock; readonly retryMs: number; readonly mayBeEmpty: boolean },
  ) {
    this.pusher = new Pusher(remote, options.clock);
    this.#deletionPusher = new Pusher(remote, options.clock);
  }

  get isStalled(): boolean {
    const isSlowToPrepare = this.options.clock.elapsed() - this.#preparingSince >= STALL_MS.base;
    return isSlowToPrepare || this.pusher.isStalled || this.#deletionPusher.isStalled;
  }

  /**
   * The work branches where an unanswered push could still land, and undo a later decision. The caller pushes a new
   * commit to each, which makes the old push fail its compare-and-swap.
   */
  refsAtRisk(refs: ReadonlyMap<string, Oid>): string[] {
    for (const [ref, from] of this.#unanswered) if (refs.get(ref) !== from) this.#unanswered.delete(ref);
    return [...this.#unanswered.keys()];
  }

  /** A ref that could not be deleted harms no cluster, so it is a warning and not an error. */
  get warnings(): HubDiagnostic[] {
    const repo = this.remote.url;
    const nextStep = 'Delete that ref by hand. If it is the default branch, first make another branch the default.';
    return [...this.#leftovers].flatMap(([cluster, { reasons }]) =>
      [...reasons].map(([ref, reason]) => {
        const message = `${repo} refused to delete ${ref}, which ${cluster} no longer uses: ${reason}. ${nextStep}`;
        return { ...warningAt(undefined, 'LeftoverRef', message), cluster, repo };
      }),
    );
  }

  /** When the next refused deletion is due to be retried, by the monotonic clock. */
  get retryAt(): number {
    return [...this.#leftovers.values()].reduce((first, { retryAt }) => Math.min(first, retryAt), Infinity);
  }

  /** Takes every planned update for this repository, and returns those to try now: all but deletions in backoff. */
  due(updates: readonly RefUpdate[]): RefUpdate[] {
    const leaving = new Set(updates.filter(isDeletion).map(clusterOf));
    this.#leftovers = new Map([...this.#leftovers].filter(([cluster]) => leaving.has(cluster)));
    const now = this.options.clock.elapsed();
    return updates.filter((update) => (this.#leftovers.get(clusterOf(update))?.retryAt ?? now) <= now);
  }

  async write(job: PushJob): Promise<WriteResult> {
    const [deletions, updates] = [job.updates.filter(isDeletion), job.updates.filter((each) => !isDeletion(each))];
    this.#preparingSince = this.options.clock.elapsed();
    const blockedOutcome = await this.#prepare(job).finally(() => (this.#preparingSince = Infinity));
    const pushed = blockedOutcome ?? (await this.pusher.push({ ...job, updates }));
    for (const { ref, from } of pushed.failure?.updates ?? []) this.#unanswered.set(ref, from);
    const removed = pushed.failure ? undefined : await this.#deleteRefs({ ...job, updates: deletions });
    const describe = (ref: string, reason: string): string =>
      blockedOutcome
        ? `The hub did not push ${ref} to ${this.remote.url}. ${reason}`
        : describeRefusedPush(this.remote.url, ref, reason);
    return {
      landed: pushed.landed.size + (removed?.landed.size ?? 0),
      continued: pushed.continued,
      errors: [...pushed.refused].map(([ref, reason]) => ({
        ...errorAt(undefined, 'PushRefused', describe(ref, reason)),
        cluster: clusterOfRef(ref),
        repo: this.remote.url,
      })),
      isOvertaken: [...(removed?.refused.values() ?? [])].some(isStaleRefusal),
      failure: (pushed.failure ?? removed?.failure)?.error,
    };
  }

  /**
   * Makes sure that a state repository has a default branch before a work branch is created. The host would otherwise
   * make the work branch its default, and hosts refuse to delete a default branch. Also runs before a deletion, so that
   * a user whose default is already a work branch has another to switch to. Returns an outcome only if the work
   * branches must not be pushed.
   */
  async #prepare({ store, updates, signal }: PushJob): Promise<PushOutcome | undefined> {
    if (!this.options.mayBeEmpty || updates.every(({ from, to }) => from && to)) return undefined;
    const blocked = (reason: string): PushOutcome => ({
      landed: new Map(),
      continued: [],
      refused: new Map(updates.filter((each) => !isDeletion(each)).map(({ ref }) => [ref, reason])),
    });
    try {
      const reason = await ensureDefaultBranch(this.remote, store, this.options.clock.now(), signal);
      return reason === undefined ? undefined : blocked(reason);
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      return { ...blocked(error.message), failure: { error, updates: [] } };
    }
  }

  async #deleteRefs(job: PushJob): Promise<PushOutcome> {
    const { clock, retryMs } = this.options;
    const outcome = await this.#deletionPusher.push(job);
    // Hosts refuse deletions in many ways, including bare HTTP errors. Treat all of them as refusals, which give a
    // warning and are retried later. Only an unreachable host counts as a failed write.
    if (outcome.failure?.error.reason !== 'Unreachable') outcome.failure = undefined;
    for (const [cluster, updates] of groupBy(job.updates, clusterOf)) {
      const reasons = updates.flatMap(({ ref }) => {
        const reason = outcome.refused.get(ref);
        return reason === undefined || isStaleRefusal(reason) || outcome.failure ? [] : [[ref, reason] as const];
      });
      const failures = (this.#leftovers.get(cluster)?.failures ?? 0) + 1;
      const retryAt = clock.elapsed() + backoff(failures, retryMs, MAX_DELETION_BACKOFF_MS);
      if (reasons.length === 0) this.#leftovers.delete(cluster);
      else this.#leftovers.set(cluster, { reasons: new Map(reasons), failures, retryAt });
    }
    return outcome;
  }
}

const isDeletion = ({ to }: RefUpdate): boolean => to === undefined;
const clusterOf = ({ ref }: RefUpdate): string => clusterOfRef(ref) ?? '';
