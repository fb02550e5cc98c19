import { compareText, digest } from '../../base/json.js';
import { GitError } from '../../git/errors.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { RefUpdate, Remote } from '../../git/remote.js';
import type { Clock } from '../../runtime/clock.js';
import { asFastForward } from '../../state/commits.js';
import { isStaleRefusal } from '../../state/push-refusals.js';

/** Forges run a hook for each ref, and time out on a thousand in one push. A host that is quick is given more. */
const REFS_PER_PUSH = { usual: 50, most: 1000 };
const PUSH_TIME_MS = 5000;
/** How long a push may go unanswered before it counts as stalled. */
export const STALL_MS = { base: 5000, perRef: 500 };
/** A cap may have been lifted, or mistaken for a passing fault, so it is forgotten after this many full pushes. */
const PUSHES_UNDER_CAP = 100;
/** After this many refs in a row are refused alone, the host is taken to refuse the rest too. */
const LONE_REFUSALS = { afterFailedCall: 1, atFirst: 2, afterSuccess: 8 };

export interface PushOutcome {
  /** By ref. The commit is not the one that was asked for if the ref is among the `continued`. */
  readonly landed: Map<string, Oid | undefined>;
  /** Refs on which the host refused to start the history again, and took a child commit instead. */
  readonly continued: string[];
  /** The reason for each ref that did not land. */
  readonly refused: Map<string, string>;
  /** The failure that ended the call, and the updates that were under way, which may still land. */
  failure?: { readonly error: GitError; readonly updates: readonly RefUpdate[] };
}

export interface PushJob {
  readonly store: ObjectStore;
  readonly updates: readonly RefUpdate[];
  readonly known?: readonly Oid[];
  readonly signal?: AbortSignal;
}

interface Call extends PushJob {
  readonly outcome: PushOutcome;
  refusalsLeft: number;
  lastReason: string;
}

/**
 * Pushes refs to one repository in batches that its host takes, one call at a time. A forge declines a whole push for
 * one protected ref, for one force-push, or for too many refs, and its words do not tell which. Halving does.
 */
export class Pusher {
  #cap?: { readonly refs: number; pushesLeft: number };
  /** Refs that were refused alone. They go last, so that they spoil no batch. */
  readonly #suspects = new Set<string>();
  /** Calls in a row that gave up on some refs. */
  #failedCalls = 0;
  #refusesAll = false;
  #underWay?: { readonly updates: readonly RefUpdate[]; readonly since: number };

  constructor(
    private readonly remote: Remote,
    private readonly clock: Pick<Clock, 'elapsed'>,
  ) {}

  get isStalled(): boolean {
    if (!this.#underWay) return false;
    const { updates, since } = this.#underWay;
    return this.clock.elapsed() - since >= STALL_MS.base + STALL_MS.perRef * (updates.length - 1);
  }

  /** Each ref stands alone: one that is refused holds up no other. */
  async push(job: PushJob): Promise<PushOutcome> {
    const outcome: PushOutcome = { landed: new Map(), continued: [], refused: new Map() };
    if (job.updates.length === 0) return outcome;
    const call: Call = { ...job, outcome, refusalsLeft: LONE_REFUSALS.atFirst, lastReason: '' };
    const suspects = job.updates.filter(({ ref }) => this.#suspects.has(ref));
    const others = job.updates.filter(({ ref }) => !this.#suspects.has(ref));
    try {
      await this.#round(others, call);
      if (call.refusalsLeft > 0) await this.#round(suspects, call);
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      outcome.failure = { error, updates: this.#underWay?.updates ?? [] };
      call.lastReason = error.message;
    } finally {
      this.#underWay = undefined;
    }
    for (const { ref } of job.updates)
      if (!outcome.landed.has(ref) && !outcome.refused.has(ref)) outcome.refused.set(ref, call.lastReason);
    const hasGivenUp = call.refusalsLeft <= 0;
    this.#failedCalls = hasGivenUp ? this.#failedCalls + 1 : 0;
    this.#refusesAll =
      outcome.landed.size === 0 && (hasGivenUp || (outcome.failure?.error.reason ?? 'Unreachable') !== 'Unreachable');
    return outcome;
  }

  async #round(updates: readonly RefUpdate[], call: Call): Promise<void> {
    // After giving up, the next call goes in another order, in case only a run of refs is protected.
    const unsent = this.#failedCalls === 0 ? [...updates] : shuffled(updates, this.#failedCalls);
    if (this.#refusesAll && call.outcome.landed.size === 0 && unsent.length > 0) {
      // One ref is enough to show whether the host still refuses everything.
      call.refusalsLeft = LONE_REFUSALS.afterFailedCall;
      await this.#deliver(unsent.splice(0, 1), call);
    }
    for (let size = REFS_PER_PUSH.usual; unsent.length > 0;) {
      const batch = unsent.splice(0, Math.min(size, this.#cap?.refs ?? Infinity));
      const start = this.clock.elapsed();
      await this.#deliver(batch, call);
      const bearable = Math.floor((batch.length * PUSH_TIME_MS) / Math.max(1, this.clock.elapsed() - start));
      size = Math.max(REFS_PER_PUSH.usual, Math.min(bearable, REFS_PER_PUSH.most));
    }
  }

  /** Gives the size of the largest push that the host took, or 0 if some ref was to blame for a refusal. */
  async #deliver(batch: readonly RefUpdate[], call: Call): Promise<number> {
    if (call.refusalsLeft <= 0) return 0;
    if (this.#cap && batch.length > this.#cap.refs) return this.#deliverInParts(batch, this.#cap.refs, call);
    const refused = await this.#send(batch, call);
    if (refused.length < batch.length) {
      await this.#continueHistory(refused, call);
      return batch.length;
    }
    // Once two refs have needed it, the rule against force-pushes probably holds for all.
    const mayContinue = batch.length === 1 || call.outcome.continued.length >= 2;
    if (mayContinue && (await this.#continueHistory(batch, call))) return 0;
    if (batch.length === 1) {
      for (const { ref } of batch) this.#suspects.add(ref);
      call.refusalsLeft--;
      return 0;
    }
    const isLarge = batch.length > REFS_PER_PUSH.usual;
    const refs = await this.#deliverInParts(batch, isLarge ? REFS_PER_PUSH.usual : Math.ceil(batch.length / 2), call);
    if (refs > 0) this.#cap = { refs, pushesLeft: PUSHES_UNDER_CAP };
    return refs;
  }

  async #deliverInParts(batch: readonly RefUpdate[], size: number, call: Call): Promise<number> {
    const taken: number[] = [];
    for (let at = 0; at < batch.length; at += size) taken.push(await this.#deliver(batch.slice(at, at + size), call));
    return taken.includes(0) ? 0 : Math.max(...taken);
  }

  /** Sends again those that start their history anew, as children of their tips. True if that settled them. */
  async #continueHistory(refused: readonly RefUpdate[], call: Call): Promise<boolean> {
    const { store, outcome } = call;
    const again = refused.map((update) => asFastForward(store, update) ?? update);
    const changed = again.filter((update, index) => update !== refused[index]);
    if (changed.length === 0) return false;
    await this.#send(changed, call);
    outcome.continued.push(...changed.map(({ ref }) => ref).filter((ref) => outcome.landed.has(ref)));
    const rest = refused.filter(({ ref }) => !outcome.landed.has(ref));
    if (rest.length > 0 && rest.length < refused.length) await this.#deliver(rest, call);
    return rest.length < refused.length;
  }

  /** One push. Gives the updates that were refused, less those whose refs had moved. */
  async #send(updates: readonly RefUpdate[], call: Call): Promise<RefUpdate[]> {
    const { store, known, signal, outcome } = call;
    this.#underWay = { updates, since: this.clock.elapsed() };
    const results = await this.remote.push(store, { updates, known }, signal).catch((error: unknown) => {
      if (!(error instanceof GitError) || !mayBeAboutSize(error, updates.length)) throw error;
      return new Map(updates.map(({ ref }) => [ref, { ok: false, reason: error.message } as const]));
    });
    this.#underWay = undefined;
    if (this.#cap?.refs === updates.length && --this.#cap.pushesLeft === 0) this.#cap = undefined;
    return updates.filter(({ ref, to }) => {
      const result = results.get(ref);
      if (result && !result.ok) {
        outcome.refused.set(ref, (call.lastReason = result.reason));
        return !isStaleRefusal(result.reason);
      }
      outcome.landed.set(ref, to);
      outcome.refused.delete(ref);
      this.#suspects.delete(ref);
      call.refusalsLeft = LONE_REFUSALS.afterSuccess;
      return false;
    });
  }
}

/** A host, or a proxy before it, may enforce a limit with a bare HTTP error. */
function mayBeAboutSize({ reason }: GitError, refs: number): boolean {
  return reason === 'TooLarge' || (refs > 1 && (reason === 'Protocol' || reason === 'Unauthorized'));
}

function shuffled(updates: readonly RefUpdate[], seed: number): RefUpdate[] {
  const keyed = updates.map((update) => ({ update, key: digest([seed, update.ref]) }));
  return keyed.sort((a, b) => compareText(a.key, b.key)).map(({ update }) => update);
}
