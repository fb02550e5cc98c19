import { type Diagnostic, errorAt, warningAt } from '../../api/diagnostics.js';
import { groupBy } from '../../base/collections.js';
import { GitError } from '../../git/errors.js';
import type { Oid } from '../../git/objects/codec.js';
import type { RefUpdate, Remote } from '../../git/remote.js';
import { backoff } from '../../runtime/backoff.js';
import type { Clock } from '../../runtime/clock.js';
import { ensureDefaultBranch } from '../../state/default-branch.js';
import { isStaleRefusal, withNextStep } from '../../state/push-refusals.js';
import { clusterOfRef } from '../../state/refs.js';
import { type PushJob, type PushOutcome, Pusher, STALL_MS } from './pusher.js';

const LONGEST_DELETION_BACKOFF_MS = 3_600_000;

export interface WriteResult {
  readonly landed: number;
  readonly continued: readonly string[];
  /** An error for each work branch that is not as it should be. */
  readonly errors: readonly Diagnostic[];
  /** A ref to be deleted had moved, and should be read again. */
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

/** Brings one repository's work branches up to date, and removes the refs of former members. One call at a time. */
export class RepoWriter {
  readonly pusher: Pusher;
  /** Deletions have rules of their own, and one that is refused must not spoil a push of work branches. */
  readonly #remover: Pusher;
  /** By cluster. */
  #leftovers = new Map<string, Leftover>();
  /** By ref: the tip from which a push started that got no answer. It can land for as long as the ref is there. */
  readonly #unanswered = new Map<string, Oid | undefined>();
  #preparingSince = Infinity;

  constructor(
    readonly remote: Remote,
    private readonly options: { readonly clock: Clock; readonly retryMs: number; readonly mayBeEmpty: boolean },
  ) {
    this.pusher = new Pusher(remote, options.clock);
    this.#remover = new Pusher(remote, options.clock);
  }

  get isStalled(): boolean {
    const isSlowToPrepare = this.options.clock.elapsed() - this.#preparingSince >= STALL_MS.base;
    return isSlowToPrepare || this.pusher.isStalled || this.#remover.isStalled;
  }

  /** The work branches at which an earlier push could still land, and undo a later decision. A new commit prevents that. */
  refsAtRisk(refs: ReadonlyMap<string, Oid>): string[] {
    for (const [ref, from] of this.#unanswered) if (refs.get(ref) !== from) this.#unanswered.delete(ref);
    return [...this.#unanswered.keys()];
  }

  /** A leftover ref harms no cluster, so it draws only a warning. */
  get warnings(): Diagnostic[] {
    const mend = 'Delete it by hand. If it is the default branch, first make another branch the default.';
    return [...this.#leftovers].flatMap(([cluster, { reasons }]) =>
      [...reasons].map(([ref, reason]) =>
        warningAt(
          undefined,
          'LeftoverRef',
          `${this.remote.url} refused to delete ${ref} of the former member ${cluster}: ${reason}. ${mend}`,
        ),
      ),
    );
  }

  /** When the next deletion is tried again, by the clock's `elapsed`. */
  get retryAt(): number {
    return [...this.#leftovers.values()].reduce((first, { retryAt }) => Math.min(first, retryAt), Infinity);
  }

  /** Takes all that is to be done in this repository, and gives what should be tried now. */
  due(updates: readonly RefUpdate[]): RefUpdate[] {
    const leaving = new Set(updates.filter(isDeletion).map(clusterOf));
    this.#leftovers = new Map([...this.#leftovers].filter(([cluster]) => leaving.has(cluster)));
    const now = this.options.clock.elapsed();
    return updates.filter((update) => (this.#leftovers.get(clusterOf(update))?.retryAt ?? now) <= now);
  }

  async write(job: PushJob): Promise<WriteResult> {
    const [deletions, updates] = [job.updates.filter(isDeletion), job.updates.filter((each) => !isDeletion(each))];
    this.#preparingSince = this.options.clock.elapsed();
    const obstacle = await this.#prepare(job).finally(() => (this.#preparingSince = Infinity));
    const pushed = obstacle ?? (await this.pusher.push({ ...job, updates }));
    for (const { ref, from } of pushed.failure?.updates ?? []) this.#unanswered.set(ref, from);
    const removed = pushed.failure ? undefined : await this.#remove({ ...job, updates: deletions });
    const describe = (ref: string, reason: string): string =>
      obstacle
        ? `${this.remote.url} was not sent ${ref}. ${reason}`
        : describeRefusedPush(this.remote.url, ref, reason);
    return {
      landed: pushed.landed.size + (removed?.landed.size ?? 0),
      continued: pushed.continued,
      errors: [...pushed.refused].map(([ref, reason]) => errorAt(undefined, 'PushRefused', describe(ref, reason))),
      isOvertaken: [...(removed?.refused.values() ?? [])].some(isStaleRefusal),
      failure: (pushed.failure ?? removed?.failure)?.error,
    };
  }

  /**
   * Sees to a default branch before any other is created. It also does before a deletion, so that a user whose default
   * branch is a work branch has another to choose. Gives an outcome if the work branches cannot be pushed.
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

  async #remove(job: PushJob): Promise<PushOutcome> {
    const { clock, retryMs } = this.options;
    const outcome = await this.#remover.push(job);
    // Any answer to a deletion is a refusal, in whatever form it comes.
    if (outcome.failure?.error.reason !== 'Unreachable') outcome.failure = undefined;
    for (const [cluster, updates] of groupBy(job.updates, clusterOf)) {
      const reasons = updates.flatMap(({ ref }) => {
        const reason = outcome.refused.get(ref);
        return reason === undefined || isStaleRefusal(reason) || outcome.failure ? [] : [[ref, reason] as const];
      });
      const failures = (this.#leftovers.get(cluster)?.failures ?? 0) + 1;
      const retryAt = clock.elapsed() + backoff(failures, retryMs, LONGEST_DELETION_BACKOFF_MS);
      if (reasons.length === 0) this.#leftovers.delete(cluster);
      else this.#leftovers.set(cluster, { reasons: new Map(reasons), failures, retryAt });
    }
    return outcome;
  }
}

const isDeletion = ({ to }: RefUpdate): boolean => to === undefined;
const clusterOf = ({ ref }: RefUpdate): string => clusterOfRef(ref) ?? '';
