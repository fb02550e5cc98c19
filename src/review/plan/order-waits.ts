// The waits that agents carry out themselves, and that no binding therefore lists.
import { type ResourceKey, describeResource, identityOf } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { awaitsDependency } from '../../api/protocol/health-state.js';
import { type Wave, allNeedsOf, compareWaves } from '../../api/protocol/order.js';
import { shortList } from '../../base/words.js';
import { orderingGate } from '../../decide/features/ordering/gate.js';
import { groupsIn, presenceIn } from '../../decide/features/ordering/records.js';
import { changesBetween } from '../../decide/model/work-changes.js';
import type { FleetStatus } from '../../status/fleet-status.js';
import { groupsOfBinding } from '../../status/progress/resource-status.js';
import type { BindingPair } from './comparison.js';
import type { PlanWait } from './types.js';

const gate = orderingGate.name;
const nameOf = (key: ResourceKey): string => describeResource(identityOf(key));

/** What each new revision will wait for in its cluster. A new replica count waits for nothing. */
export function expectedOrderWaits(pairs: readonly BindingPair[], { ordering }: Ledger): PlanWait[] {
  if (!ordering) return [];
  const presenceOf = presenceIn(groupsIn(ordering).filter(({ group }) => group.leavingSince === undefined));
  const changed = pairs.flatMap(({ key, resource, before, after }) => {
    const revisions = changesBetween(before.released, after.released).filter(
      ({ from, to }) => to && (!from || from.replicas === to.replicas),
    );
    return (ordering.get(key)?.groups ?? [])
      .map((entry) => ({ resource, entry, clusters: entry.clusters.intersect(clustersOf(revisions)) }))
      .filter(({ clusters }) => clusters.size > 0);
  });
  const firstWaves = new Map<string, Wave>();
  for (const { wave } of changed.map(({ entry }) => entry))
    if (wave && compareWaves(wave, firstWaves.get(wave.unit) ?? wave) <= 0) firstWaves.set(wave.unit, wave);

  return changed.flatMap(({ resource, entry, clusters }) => {
    const { wave } = entry;
    const isLater = wave !== undefined && compareWaves(wave, firstWaves.get(wave.unit) ?? wave) > 0;
    const needs = allNeedsOf(entry).filter((need) => presenceOf(need).intersect(clusters).size > 0);
    const awaited = [...needs.map(nameOf), ...(isLater ? [`the earlier sync waves of ${wave.unit}`] : [])];
    if (awaited.length === 0) return [];
    const message = `The agent waits for ${shortList(awaited, 3, 4)} to be healthy`;
    return { resource, clusters: clusters.names, gate, reason: 'AwaitingDependency', message };
  });
}

/** The waits that the agents report at present. */
export function reportedOrderWaits(fleet: FleetStatus): PlanWait[] {
  const { ordering, bindings } = fleet.ledger;
  return [...(ordering?.keys() ?? [])].flatMap((key) => {
    const binding = bindings.get(key);
    if (!binding) return [];
    return groupsOfBinding(fleet, { ...binding, waits: [] }, ClusterSet.EMPTY)
      .filter(awaitsDependency)
      .map(({ clusters, reason, message }) => ({
        resource: binding.resource,
        clusters: clusters.names,
        gate,
        reason,
        message,
      }));
  });
}
