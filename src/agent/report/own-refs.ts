import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { PushResult as RefResult, RefUpdate } from '../../git/remote.js';
import { asFastForward } from '../../state/commits.js';
import { isStaleRefusal, withNextStep } from '../../state/push-refusals.js';
import { heartbeatRef, statusRef, workRef } from '../../state/refs.js';
import type { AgentOptions } from '../options.js';

const ATTEMPTS = 3;
/**
 * If the git host refuses a push of both a report and a heartbeat, but accepts the report alone, the agent sends the
 * two in separate pushes for this long.
 */
const PUSH_APART_MS = 3_600_000;

/**
 * The refs that each poll lists. The heartbeat ref is left out to keep a poll under 1 KB. If someone has moved that
 * ref, the next heartbeat is refused, and the agent lists it then.
 */
export function refsToPoll(cluster: string): string[] {
  return [workRef(cluster), statusRef(cluster)];
}

interface PushResult {
  readonly landed: readonly RefUpdate[];
  readonly refusals: readonly { readonly ref: string; readonly reason: string }[];
}

/** Tracks the tips of a cluster's status branch and heartbeat ref, and moves them by compare-and-swap. */
export class OwnRefs {
  /** The tips as last listed or pushed. Undefined at first, and after any push that did not clearly succeed. */
  #tips: Map<string, Oid> | undefined;
  #mustListAgain = false;
  #pushApartUntil = -Infinity;
  /** The push that a gateway has not answered yet. */
  #unanswered: { readonly update: RefUpdate; readonly onSeen: () => void } | undefined;

  /** `beforePush` throws if the agent may no longer push. */
  constructor(
    private readonly options: AgentOptions,
    private readonly store: ObjectStore,
    private readonly beforePush: () => void,
  ) {}

  /** False for a while after the git host has refused a report and a heartbeat in one push. */
  get canPushTogether(): boolean {
    return this.options.clock.elapsed() >= this.#pushApartUntil;
  }

  /**
   * Returns whether a poll shows other tips than expected. The poll may have begun before our last push, so its tips
   * are not adopted. They only cause the refs to be listed again.
   */
  check(polled: ReadonlyMap<string, Oid>): boolean {
    const { cluster } = this.options;
    if (this.#unanswered && polled.has(workRef(cluster))) {
      const { update, onSeen } = this.#unanswered;
      const tip = polled.get(update.ref);
      if (/* mutant: seen-is-pushed */ tip === update.to) onSeen();
      if (tip === update.to || tip === update.from) return false;
    }
    const agrees =
      this.#tips?.has(workRef(cluster)) === polled.has(workRef(cluster)) &&
      this.#tips.get(statusRef(cluster)) === polled.get(statusRef(cluster));
    if (!agrees) this.invalidate();
    return !agrees;
  }

  invalidate(): void {
    this.#mustListAgain = true;
  }

  async tips(signal: AbortSignal): Promise<Map<string, Oid>> {
    const { remote, cluster } = this.options;
    if (this.#mustListAgain) this.#tips = undefined;
    this.#mustListAgain = false;
    return (this.#tips ??= await remote.listRefs([...refsToPoll(cluster), heartbeatRef(cluster)], signal));
  }

  /**
   * Pushes the updates that `plan` makes from the current tips, and calls `plan` again if the push is refused. If
   * `plan` returns two updates, the first is a report and the second is the heartbeat for that report. Returns the
   * updates that landed, in the same order.
   */
  async compareAndSwap(
    signal: AbortSignal,
    plan: (tips: ReadonlyMap<string, Oid>) => Promise<readonly RefUpdate[]>,
  ): Promise<readonly RefUpdate[]> {
    const { remote, cluster } = this.options;
    let mayFallBack = true;
    for (let attempt = 1; ; attempt++) {
      const tips = await this.tips(signal);
      // Push nothing without a work branch. The hub removes the refs of a cluster that has left, and they must stay
      // gone. Also, the first branch that is pushed to an empty repository becomes its default branch.
      if (!tips.has(workRef(cluster))) return [];
      this.store.retain(tips.values());
      const updates = await plan(tips);
      if (updates.length === 0) return [];

      const { landed, refusals } = await this.#push(updates, mayFallBack, signal);
      if (landed.length > 0) {
        for (const { ref, to } of landed) if (to !== undefined) tips.set(ref, to);
        this.#tips = tips;
        return landed;
      }
      mayFallBack &&= refusals.some(({ reason }) => isStaleRefusal(reason));
      const reasons = refusals.map(({ ref, reason }) => `${ref}: ${reason}`).join(', and to ');
      if (attempt === ATTEMPTS) throw new Error(`${remote.url} refused the push to ${withNextStep(reasons)}`);
    }
  }

  /**
   * A git host may have rules against pushing several refs, or against force-pushes. With `mayFallBack`, a push that is
   * refused for another reason than a moved tip is retried: first without the heartbeat, and then as a fast-forward.
   */
  async #push(updates: readonly RefUpdate[], mayFallBack: boolean, signal: AbortSignal): Promise<PushResult> {
    const { remote, clock } = this.options;
    const [first, heartbeat] = updates;
    this.beforePush();
    this.#tips = undefined;
    // The push is atomic, so that a heartbeat cannot land and point to a report that was refused.
    const results = await this.#unlessSeen(
      first,
      remote.push(this.store, { updates, atomic: heartbeat !== undefined, isPolled: true }, signal),
    );
    const refusals = [...results].flatMap(([ref, result]) => (result.ok ? [] : { ref, reason: result.reason }));
    // A host that lacks atomic pushes may take the report and refuse the heartbeat.
    if (first && results.get(first.ref)?.ok)
      return { landed: updates.filter(({ ref }) => results.get(ref)?.ok), refusals };

    const mayBeHostRule = mayFallBack && !refusals.some(({ reason }) => isStaleRefusal(reason));
    const fallback = mayBeHostRule && first && (heartbeat ? first : asFastForward(this.store, first));
    if (!fallback) return { landed: [], refusals };
    const retried = await this.#push([fallback], true, signal);
    if (heartbeat && retried.landed.length > 0) this.#pushApartUntil = clock.elapsed() + PUSH_APART_MS;
    return retried;
  }

  /**
   * A gateway holds a push until it counts, which can outlast a proxy's patience. It shows the new tip only from then on,
   * so a poll that has seen the tip is as good as the answer.
   */
  #unlessSeen(update: RefUpdate | undefined, push: Promise<Map<string, RefResult>>): Promise<Map<string, RefResult>> {
    if (!update || !this.options.remote.gateway) return push;
    const seen = new Promise<Map<string, RefResult>>((resolve) => {
      this.#unanswered = { update, onSeen: () => resolve(new Map([[update.ref, { ok: true }]])) };
    });
    return Promise.race([push, seen]).finally(() => (this.#unanswered = undefined));
  }
}
