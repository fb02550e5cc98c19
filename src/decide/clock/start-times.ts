import type { Binding, Ledger, Member } from '../../api/ledger/ledger.js';
import type { Run } from '../../api/protocol/jobs.js';
import type { RolloutRecord, ScaleRecord } from '../../api/source/rollout.js';

export type Move = (time: number) => number;

export interface Moves {
  /** For the start of a wait, which may safely end late. */
  readonly wait: Move;
  /** For a time that must not be put off on a mere suspicion, as when a scaling rule would then miss a tick. */
  readonly record: Move;
}

/** Moves each time that the ledger counts from. Ticks that have fired are not among them, since none may come twice. */
export function withStarts(ledger: Ledger, { wait: move, record }: Moves, decidedAt: number): Ledger {
  const moved = (time: number | undefined): number | undefined => (time === undefined ? time : move(time));
  const since = <Timed extends { since?: number }>(timed: Timed): Timed => ({ ...timed, since: moved(timed.since) });

  const member = (each: Member): Member => (each.taints ? { ...each, taints: each.taints.map(since) } : each);
  const binding = (each: Binding): Binding =>
    (each.move ?? each.unhealthy)
      ? { ...each, move: each.move && since(each.move), unhealthy: each.unhealthy?.map(since) }
      : each;
  const rollout = (each: RolloutRecord): RolloutRecord => ({
    ...each,
    admitted: each.admitted.map(since),
    healthySince: moved(each.healthySince),
    recoveredAt: moved(each.recoveredAt),
  });
  const run = (each: Run): Run => (each.outcome ? each : { ...each, createdAt: move(each.createdAt) });
  const scale = (each: ScaleRecord): ScaleRecord => {
    const isTick = (time: number): boolean => time <= (each.fired?.at ?? -Infinity);
    const seen = Object.entries(each.seen).map(([rule, time]) => [rule, isTick(time) ? time : record(time)] as const);
    return { ...each, seen: Object.fromEntries(seen) };
  };
  const { evictionsPaidAt: paidAt } = ledger;
  return {
    ...ledger,
    departures: ledger.departures?.map((each) => ({ ...each, since: move(each.since) })),
    members: mapValues(ledger.members, member),
    bindings: mapValues(ledger.bindings, binding),
    rollouts: mapValues(ledger.rollouts, rollout),
    runs: mapValues(ledger.runs, run),
    scales: mapValues(ledger.scales, scale),
    // What was still owed at the last decision is owed from its new time.
    evictionsPaidAt: paidAt !== undefined && paidAt > decidedAt ? move(decidedAt) + paidAt - decidedAt : paidAt,
  };
}

export function latestTimerStart(ledger: Ledger): number {
  let latest = -Infinity;
  const note = (time: number): number => {
    latest = Math.max(latest, time);
    return time;
  };
  withStarts(ledger, { wait: note, record: note }, Infinity);
  return latest;
}

function mapValues<Key, Value>(map: ReadonlyMap<Key, Value>, change: (value: Value) => Value): Map<Key, Value> {
  const changed = new Map<Key, Value>();
  for (const [key, value] of map) changed.set(key, change(value));
  return changed;
}
