import { type ResourceRef, groupKindOf, keyOf } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { FleetSettings } from '../../api/source/source.js';
import { groupBy } from '../../base/collections.js';
import type { DesiredBinding } from '../model/desired-binding.js';

/**
 * The clusters that would lose too large a part of their resources in one decision. `deletions` has one entry for each
 * resource that is being deleted: the clusters on which that deletion counts.
 */
export function clustersOverBudget(
  deletions: readonly ClusterSet[],
  resources: readonly DesiredBinding[],
  { percent, minimum }: FleetSettings['deletionBudget'],
): ClusterSet {
  const many = [...countPerCluster(deletions)].filter(([, count]) => count >= minimum);
  if (many.length === 0) return ClusterSet.EMPTY;
  const totals = countPerCluster(resources.map(({ before }) => clustersOf(before)));
  return ClusterSet.of(
    many.filter(([name, count]) => count * 100 > percent * (totals.get(name) ?? 0)).map(([name]) => name),
  );
}

function countPerCluster(sets: readonly ClusterSet[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const [set, { length }] of groupBy(sets, (each) => each)) {
    for (const name of set.names) counts.set(name, (counts.get(name) ?? 0) + length);
  }
  return counts;
}

/** The suffix of a generated name: Kustomize's ten-character hash, or a hexadecimal checksum. */
const GENERATED_SUFFIX = /-([2456789bcdfghkmt]{10}|[0-9a-f]{8,64})$/;

/** For a generated ConfigMap or Secret: its key without the suffix, which all its versions share. */
function generatorOf(resource: ResourceRef): string | undefined {
  if (!['ConfigMap', 'Secret'].includes(groupKindOf(resource)) || !GENERATED_SUFFIX.test(resource.name))
    return undefined;
  return keyOf({ ...resource, name: resource.name.replace(GENERATED_SUFFIX, '') });
}

/**
 * A generator such as Kustomize's renames a ConfigMap or Secret at each edit, so deleting the old version is no
 * accident. Returns a function that gives, for such an object, the clusters that are to have any version of it.
 */
export function replacedGeneratedObjects(resources: readonly DesiredBinding[]): (resource: ResourceRef) => ClusterSet {
  const versions = groupBy(resources, ({ binding }) => generatorOf(binding.resource));
  versions.delete(undefined);
  const wantedOn = new Map(
    [...versions].map(([generator, each]) => [generator, clustersOf(each.flatMap(({ wanted }) => wanted))]),
  );
  return (resource) => wantedOn.get(generatorOf(resource)) ?? ClusterSet.EMPTY;
}
