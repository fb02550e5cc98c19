import type { ResourceKey } from '../api/kubernetes/identity.js';
import type { Ledger } from '../api/ledger/ledger.js';
import { groupBy } from '../base/collections.js';
import { sealingGate, secretsUsedBy } from '../decide/gates/sealing.js';
import type { Interpreter } from '../kinds/interpreter.js';
import type { SealRequest } from './plan.js';

/** Lower numbers are sealed first. */
const PRIORITY = {
  /** A workload that is failing over needs this Work on its new cluster. */
  failover: 0,
  /** The Secret changed in this step. */
  newChange: 1,
  /** The change has been waiting since an earlier step. */
  backlog: 2,
  /** The cluster already has the Secret, in plaintext or under an old key. */
  alreadyDelivered: 3,
};

/** Sorts seal requests by urgency, since a step may run out of budget before it has sealed them all. */
export function byPriority(
  requests: readonly SealRequest[],
  { before, decided, interpreter }: { before: Ledger; decided: Ledger; interpreter: Interpreter },
): SealRequest[] {
  if (requests.length === 0) return [];
  const neededForFailover = new Set<ResourceKey>(
    [...decided.bindings]
      .filter(([, { evictions, move }]) => evictions ?? move)
      .flatMap(([key, { released }]) => [key, ...released.flatMap(({ work }) => secretsUsedBy(work, interpreter))]),
  );
  const priorityOf = ({ resource, work, oldWork }: SealRequest): number => {
    if (oldWork?.id === work.id) return PRIORITY.alreadyDelivered;
    if (neededForFailover.has(resource)) return PRIORITY.failover;
    const hasWaited = before.bindings.get(resource)?.waits.some((wait) => sealingGate.matches(wait));
    return hasWaited ? PRIORITY.backlog : PRIORITY.newChange;
  };
  return [...groupBy(requests, priorityOf)].sort(([a], [b]) => a - b).flatMap(([, group]) => group);
}
