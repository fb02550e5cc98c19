import type { Binding, Ledger, Member } from '../api/ledger.js';
import type { RolloutRecord } from '../api/rollout.js';

/** Two hubs' clocks may differ by this much without either correcting the other. */
const TOLERANCE_MS = 60_000;

/**
 * A wait that began by a clock that was ahead begins again now, or a soak of a minute could last a day. The ticks of
 * CronJobs stay as they are, since none may come twice.
 */
export function withoutFutureStarts(ledger: Ledger, now: number): Ledger {
  const isFuture = (time: number | undefined): boolean => time !== undefined && time > now + TOLERANCE_MS;
  const startsLater = (timed: { since?: number } | undefined): boolean => isFuture(timed?.since);
  const restarted = <Timed extends { since?: number }>(timed: Timed): Timed =>
    startsLater(timed) ? { ...timed, since: now } : timed;

  const member = (each: Member): Member =>
    each.taints?.some(startsLater) ? { ...each, taints: each.taints.map(restarted) } : each;
  const binding = (each: Binding): Binding =>
    startsLater(each.move) || each.unhealthy?.some(startsLater)
      ? { ...each, move: each.move && restarted(each.move), unhealthy: each.unhealthy?.map(restarted) }
      : each;
  const rollout = (each: RolloutRecord): RolloutRecord => ({
    ...each,
    admitted: each.admitted.map(restarted),
    healthySince: isFuture(each.healthySince) ? now : each.healthySince,
    recoveredAt: isFuture(each.recoveredAt) ? now : each.recoveredAt,
  });
  return {
    ...ledger,
    members: mapValues(ledger.members, member),
    bindings: mapValues(ledger.bindings, binding),
    rollouts: mapValues(ledger.rollouts, rollout),
  };
}

function mapValues<Key, Value>(map: ReadonlyMap<Key, Value>, change: (value: Value) => Value): Map<Key, Value> {
  const changed = new Map<Key, Value>();
  for (const [key, value] of map) changed.set(key, change(value));
  return changed;
}
