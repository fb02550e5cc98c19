import type { Ledger } from '../../api/ledger/ledger.js';
import { sameJson } from '../../base/json.js';

/** Whether a person or a failover waits for this decision, so that it may take the last push of the budget. */
export function isUrgent(before: Ledger | undefined, after: Ledger): boolean {
  if (before === after) return false;
  if (!before || before.epoch !== after.epoch) return true;
  if (before.source?.commit !== after.source?.commit || before.refused?.commit !== after.refused?.commit) return true;
  for (const { name, liveness, taints } of after.members.values()) {
    const old = before.members.get(name);
    if ((old?.liveness === 'Silent') !== (liveness === 'Silent') || !sameJson(old?.taints, taints)) return true;
  }
  return [...after.bindings.values()].some(({ evictions }) =>
    evictions?.some(({ sequence }) => sequence > before.sequence),
  );
}
