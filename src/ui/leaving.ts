// What becomes of the objects on a cluster that has left the source.
import type { ResourceKey } from '../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../api/ledger/cluster-set.js';
import type { Binding, Ledger, Member } from '../api/ledger/ledger.js';
import { ensure } from '../base/collections.js';
import { decideAgain } from '../review/explain/explain.js';
import type { FleetObservation } from '../status/read/watcher.js';
import type { RowGroup } from './row-group.js';

export const FATES = {
  WouldDelete: { look: 'ToDelete', message: 'The cluster has left the source. An approval would delete the object' },
  WouldKeep: { look: 'Kept', message: 'The cluster has left the source. An approval would leave the object in place' },
  WillDelete: { look: 'ToDelete', message: 'The cluster is leaving, and its agent will delete the object' },
  WillKeep: { look: 'Kept', message: 'The cluster is leaving, and its agent will leave the object in place' },
} as const;

/** A forecast reruns the hub's decision, which takes about a millisecond for each resource and holds up the server. */
const QUICK_FORECAST_RESOURCES = 200;

const NOT_FORECAST = {
  look: 'Leaving',
  reason: 'Leaving',
  message: 'The cluster has left the source. Open the cluster for what an approval would delete and keep',
} as const;

const cache = new WeakMap<Ledger, Map<ResourceKey, RowGroup[]>>();

/** For each resource that a leaving cluster still has: where it is to be deleted, and where it is to be kept. */
export function leavingGroups(observation: FleetObservation): ReadonlyMap<ResourceKey, readonly RowGroup[]> {
  return ensure(cache, observation.fleet.ledger, () => forecast(observation));
}

/** For the views that follow every decision: `leavingGroups`, but without a forecast where that would be slow. */
export function quickLeavingGroups(observation: FleetObservation): ReadonlyMap<ResourceKey, readonly RowGroup[]> {
  const { ledger } = observation.fleet;
  const { leaving, approved } = leavingClusters(ledger);
  if (leaving === approved || ledger.bindings.size <= QUICK_FORECAST_RESOURCES) return leavingGroups(observation);
  return new Map(
    [...ledger.bindings].flatMap(([key, { released }]) => {
      const clusters = clustersOf(released).intersect(leaving);
      return clusters.size > 0 ? [[key, [{ ...NOT_FORECAST, clusters }]] as const] : [];
    }),
  );
}

function leavingClusters({ members }: Ledger): Record<'leaving' | 'approved' | 'keeping', ClusterSet> {
  const those = (test: (leaving: NonNullable<Member['leaving']>) => boolean | undefined): ClusterSet =>
    ClusterSet.of([...members.values()].flatMap(({ name, leaving }) => (leaving && test(leaving) ? name : [])));
  return { leaving: those(() => true), approved: those((l) => l.approved), keeping: those((l) => l.keepWorkloads) };
}

function forecast(observation: FleetObservation): Map<ResourceKey, RowGroup[]> {
  const { bindings } = observation.fleet.ledger;
  const { leaving, approved, keeping } = leavingClusters(observation.fleet.ledger);
  const fates = new Map<ResourceKey, RowGroup[]>();
  if (leaving.size === 0) return fates;
  const afterwards = ledgerIfApproved(observation, leaving.minus(approved));
  for (const [key, binding] of bindings) {
    const held = clustersOf(binding.released).intersect(leaving);
    const kept = held.intersect(ClusterSet.union([keeping, preservedOn(binding), preservedOn(afterwards.get(key))]));
    const groups = [
      fate('WouldDelete', held.minus(kept).minus(approved)),
      fate('WillDelete', held.minus(kept).intersect(approved)),
      fate('WouldKeep', kept.minus(approved)),
      fate('WillKeep', kept.intersect(approved)),
    ].filter(({ clusters }) => clusters.size > 0);
    if (groups.length > 0) fates.set(key, groups);
  }
  return fates;
}

const fate = (reason: keyof typeof FATES, clusters: ClusterSet): RowGroup => ({ ...FATES[reason], reason, clusters });

const preservedOn = (binding: Binding | undefined): ClusterSet =>
  clustersOf(binding?.released.filter(({ work }) => work.work.preserveOnDeletion) ?? []);

/**
 * Asks the hub's own rules, which know every way to keep an object. The hub's first step after an approval is to mark
 * each Work whose object is to stay.
 */
function ledgerIfApproved(observation: FleetObservation, { names }: ClusterSet): Ledger['bindings'] {
  const { source, fleet, now } = observation;
  if (names.length === 0) return fleet.ledger.bindings;
  const approval = { name: '(forecast)', spec: { clusters: names }, location: { file: '', line: 1 } };
  const approved = { ...source, approvals: [...source.approvals, approval] };
  return decideAgain({ ...observation, source: approved }, now).ledger.bindings;
}
