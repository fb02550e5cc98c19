import { compareText, digest } from '../../base/json.js';
import { GitError } from '../../git/errors.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { RefUpdate, Remote } from '../../git/remote.js';
import type { Clock } from '../../runtime/clock.js';
import { asFastForward } from '../../state/commits.js';
import { isStaleRefusal } from '../../state/push-refusals.js';
import { STATUS_REFS } from '../../state/refs.js';

/**
 * How many refs go in one push. Forges run a hook for each ref and time out on a thousand, so pushes start at `usual`.
 * They grow towards `most` while the host answers within TARGET_PUSH_MS.
 */
const REFS_PER_PUSH = { usual: 50, most: 1000 };
const TARGET_PUSH_MS = 5000;
/** A push counts as stalled after `base`, plus `perRef` for each further ref, without an answer. */
export const STALL_MS = { base: 5000, perRef: 500 };
/**
 * A detected limit on refs per push is forgotten after this many pushes of exactly that size, since the host may have
 * lifted the limit, or we may have misdetected it.
 */
const PUSHES_UNDER_CAP = 100;
/**
 * After this many single-ref pushes in a row are refused, assume that the host refuses the other refs too, and give up.
 * The count depends on what came before: a call to `push` in which nothing landed (`afterFailedCall`), a ref that
 * landed in this call (`afterSuccess`), or neither (`atFirst`).
 */
const SINGLE_REF_REFUSALS = { afterFailedCall: 1, atFirst: 2, afterSuccess: 8 };

export interface PushOutcome {
  /** By ref: its new commit. For a ref in `continued`, this differs from the commit that was requested. */
  readonly landed: Map<string, Oid | undefined>;
  /** Refs where the host refused a force-push to a parentless commit, and accepted a child of the tip instead. */
  readonly continued: string[];
  /** By ref: why the update did not land. */
  readonly refused: Map<string, string>;
  /** The error that ended the call, and the updates that were in flight. Those may still land. */
  failure?: { readonly error: GitError; readonly updates: readonly RefUpdate[] };
}

export interface PushJob {
  readonly store: ObjectStore;
  readonly updates: readonly RefUpdate[];
  readonly known?: readonly Oid[];
  readonly signal?: AbortSignal;
}

/** The state of one call to `Pusher.push`. */
interface PushCall extends PushJob {
  readonly outcome: PushOutcome;
  /** How many more single-ref refusals the call tolerates before it gives up. */
  refusalsLeft: number;
  lastReason: string;
}

/**
 * Pushes refs to one repository, in batches that its host accepts. Calls must not overlap.
 *
 * A forge declines a whole push for one protected ref, for one force-push, or for too many refs, and its message does
 * not say which. So a declined batch is bisected until the cause is found.
 */
export class Pusher {
  /** The host's limit on refs per push, as found by bisection. */
  #cap?: { readonly refs: number; pushesLeft: number };
  /**
   * Refs that were refused even when pushed alone. They are pushed last, so that they cause no batch to be declined.
   */
  readonly #refusedAlone = new Set<string>();
  /** How many calls to `push` in a row gave up on some refs. */
  #failedCalls = 0;
  #refusesAll = false;
  #inFlight?: { readonly updates: readonly RefUpdate[]; readonly since: number };

  constructor(
    private readonly remote: Remote,
    private readonly clock: Pick<Clock, 'elapsed'>,
  ) {}

  get isStalled(): boolean {
    if (!this.#inFlight) return false;
    const { updates, since } = this.#inFlight;
    return this.clock.elapsed() - since >= STALL_MS.base + STALL_MS.perRef * (updates.length - 1);
  }

  /** Not atomic: a refused ref does not keep the others from landing. */
  async push(job: PushJob): Promise<PushOutcome> {
    const outcome: PushOutcome = { landed: new Map(), continued: [], refused: new Map() };
    if (job.updates.length === 0) return outcome;
    const call: PushCall = { ...job, outcome, refusalsLeft: SINGLE_REF_REFUSALS.atFirst, lastReason: '' };
    const refusedAlone = job.updates.filter(({ ref }) => this.#refusedAlone.has(ref));
    const others = job.updates.filter(({ ref }) => !this.#refusedAlone.has(ref));
    try {
      await this.#pushInBatches(others, call);
      if (call.refusalsLeft > 0) await this.#pushInBatches(refusedAlone, call);
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      outcome.failure = { error, updates: this.#inFlight?.updates ?? [] };
      call.lastReason = error.message;
    } finally {
      this.#inFlight = undefined;
    }
    for (const { ref } of job.updates)
      if (!outcome.landed.has(ref) && !outcome.refused.has(ref)) outcome.refused.set(ref, call.lastReason);
    const hasGivenUp = call.refusalsLeft <= 0;
    this.#failedCalls = hasGivenUp ? this.#failedCalls + 1 : 0;
    this.#refusesAll =
      outcome.landed.size === 0 && (hasGivenUp || (outcome.failure?.error.reason ?? 'Unreachable') !== 'Unreachable');
    return outcome;
  }

  async #pushInBatches(updates: readonly RefUpdate[], call: PushCall): Promise<void> {
    // If the last call to `push` gave up, shuffle the refs. Otherwise a few consecutive protected refs would make every
    // call give up at the same place, and the refs behind them would never be tried.
    const unsent = this.#failedCalls === 0 ? [...updates] : shuffled(updates, this.#failedCalls);
    if (this.#refusesAll && call.outcome.landed.size === 0 && unsent.length > 0) {
      // The host refused everything last time. One ref is enough to find out whether it still does.
      call.refusalsLeft = SINGLE_REF_REFUSALS.afterFailedCall;
      await this.#pushBatch(unsent.splice(0, 1), call);
    }
    for (let size = REFS_PER_PUSH.usual; unsent.length > 0;) {
      const batch = unsent.splice(0, Math.min(size, this.#cap?.refs ?? Infinity));
      const start = this.clock.elapsed();
      await this.#pushBatch(batch, call);
      const fitsTargetTime = Math.floor((batch.length * TARGET_PUSH_MS) / Math.max(1, this.clock.elapsed() - start));
      size = Math.max(REFS_PER_PUSH.usual, Math.min(fitsTargetTime, REFS_PER_PUSH.most));
    }
  }

  /**
   * Pushes a batch, and splits it if the host declines it. Returns the size of the largest push that was accepted, or 0
   * if the cause was a particular ref and not the batch's size.
   */
  async #pushBatch(batch: readonly RefUpdate[], call: PushCall): Promise<number> {
    if (call.refusalsLeft <= 0) return 0;
    if (this.#cap && batch.length > this.#cap.refs) return this.#pushInParts(batch, this.#cap.refs, call);
    const refused = await this.#pushOnce(batch, call);
    if (refused.length < batch.length) {
      await this.#retryAsFastForward(refused, call);
      return batch.length;
    }
    // The host may have declined the batch for a force-push. Retry it with fast-forward commits if it is a single ref,
    // or if two refs have already needed that: the host's rule then probably covers all refs, and bisecting would waste
    // pushes.
    const mayContinue = batch.length === 1 || call.outcome.continued.length >= 2;
    if (mayContinue && (await this.#retryAsFastForward(batch, call))) return 0;
    if (batch.length === 1) {
      for (const { ref } of batch) this.#refusedAlone.add(ref);
      call.refusalsLeft--;
      return 0;
    }
    const isLarge = batch.length > REFS_PER_PUSH.usual;
    const refs = await this.#pushInParts(batch, isLarge ? REFS_PER_PUSH.usual : Math.ceil(batch.length / 2), call);
    if (refs > 0) this.#cap = { refs, pushesLeft: PUSHES_UNDER_CAP };
    return refs;
  }

  async #pushInParts(batch: readonly RefUpdate[], size: number, call: PushCall): Promise<number> {
    const acceptedSizes: number[] = [];
    for (let at = 0; at < batch.length; at += size)
      acceptedSizes.push(await this.#pushBatch(batch.slice(at, at + size), call));
    return acceptedSizes.includes(0) ? 0 : Math.max(...acceptedSizes);
  }

  /**
   * Retries the refused force-pushes as children of their current tips. Returns true if any landed, in which case the
   * other refused updates have been retried too.
   */
  async #retryAsFastForward(refused: readonly RefUpdate[], call: PushCall): Promise<boolean> {
    const { store, outcome } = call;
    const again = refused.map(
      (update) => asFastForward(store, update, { isOwn: !update.ref.startsWith(STATUS_REFS) }) ?? update,
    );
    const changed = again.filter((update, index) => update !== refused[index]);
    if (changed.length === 0) return false;
    await this.#pushOnce(changed, call);
    outcome.continued.push(...changed.map(({ ref }) => ref).filter((ref) => outcome.landed.has(ref)));
    const rest = refused.filter(({ ref }) => !outcome.landed.has(ref));
    if (rest.length > 0 && rest.length < refused.length) await this.#pushBatch(rest, call);
    return rest.length < refused.length;
  }

  /** Sends one push. Returns the refused updates, except those that were refused only because the ref had moved. */
  async #pushOnce(updates: readonly RefUpdate[], call: PushCall): Promise<RefUpdate[]> {
    const { store, known, signal, outcome } = call;
    this.#inFlight = { updates, since: this.clock.elapsed() };
    const results = await this.remote.push(store, { updates, known }, signal).catch((error: unknown) => {
      if (!(error instanceof GitError) || !mayBeSizeLimit(error, updates.length)) throw error;
      return new Map(updates.map(({ ref }) => [ref, { ok: false, reason: error.message } as const]));
    });
    this.#inFlight = undefined;
    if (this.#cap?.refs === updates.length && --this.#cap.pushesLeft === 0) this.#cap = undefined;
    return updates.filter(({ ref, to }) => {
      const result = results.get(ref);
      if (result && !result.ok) {
        outcome.refused.set(ref, (call.lastReason = result.reason));
        return !isStaleRefusal(result.reason);
      }
      outcome.landed.set(ref, to);
      outcome.refused.delete(ref);
      this.#refusedAlone.delete(ref);
      call.refusalsLeft = SINGLE_REF_REFUSALS.afterSuccess;
      return false;
    });
  }
}

/** A host, or a proxy in front of it, may enforce a size limit with a bare HTTP error. */
function mayBeSizeLimit({ reason }: GitError, refs: number): boolean {
  return reason === 'TooLarge' || (refs > 1 && (reason === 'Protocol' || reason === 'Unauthorized'));
}

function shuffled(updates: readonly RefUpdate[], seed: number): RefUpdate[] {
  const keyed = updates.map((update) => ({ update, key: digest([seed, update.ref]) }));
  return keyed.sort((a, b) => compareText(a.key, b.key)).map(({ update }) => update);
}
