import type { Ledger } from '../../api/ledger/ledger.js';
import { sameJson } from '../../base/json.js';
import type { Clock } from '../../runtime/clock.js';

/** A cluster's taints follow its own reports, so one that flaps could otherwise take every push of the budget. */
const TAINT_GAP_MS = 5 * 60_000;

/** Tells whether a person or a failover waits for a decision, so that it may take the last push of the budget. */
export class Urgency {
  /** By cluster: when its taints last changed, by the monotonic clock. */
  readonly #taintedAt = new Map<string, number>();

  constructor(private readonly clock: Clock) {}

  isUrgent(before: Ledger | undefined, after: Ledger): boolean {
    if (before === after) return false;
    if (!before || before.epoch !== after.epoch) return true;
    if (before.source?.commit !== after.source?.commit || before.refused?.commit !== after.refused?.commit) return true;
    for (const { name, liveness } of after.members.values())
      if ((before.members.get(name)?.liveness === 'Silent') !== (liveness === 'Silent')) return true;
    const since = this.clock.elapsed() - TAINT_GAP_MS;
    if (withOtherTaints(before, after).some((name) => (this.#taintedAt.get(name) ?? since) <= since)) return true;
    return [...after.bindings.values()].some(({ evictions }) =>
      evictions?.some(({ sequence }) => sequence > before.sequence),
    );
  }

  noteLanded(before: Ledger | undefined, after: Ledger): void {
    for (const name of this.#taintedAt.keys()) if (!after.members.has(name)) this.#taintedAt.delete(name);
    for (const name of withOtherTaints(before, after)) this.#taintedAt.set(name, this.clock.elapsed());
  }
}

function withOtherTaints(before: Ledger | undefined, after: Ledger): string[] {
  return [...after.members.values()]
    .filter(({ name, taints }) => !sameJson(before?.members.get(name)?.taints, taints))
    .map(({ name }) => name);
}
