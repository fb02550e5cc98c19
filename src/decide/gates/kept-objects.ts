// Finds the objects that must survive the removal of their Work. The Preservation gate acts on the results.
import { isSkippedHook } from '../../api/kubernetes/foreign-hooks.js';
import { type Manifest, groupKindOf } from '../../api/kubernetes/identity.js';
import { keepMarkOf } from '../../api/kubernetes/keep-marks.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Source } from '../../api/source/source.js';
import { groupBy } from '../../base/collections.js';
import { definedGroupKind } from '../../kinds/definitions.js';
import type { DesiredBinding } from '../model/desired-binding.js';
import { workManifest } from '../model/manifests.js';
import type { PendingChanges } from '../model/pending-changes.js';

const hasKeepMark = (manifest: Manifest): boolean => keepMarkOf(manifest) !== undefined || isSkippedHook(manifest);

/**
 * The clusters on which another tool's annotation, such as `helm.sh/resource-policy: keep`, says to keep the object.
 * The source is checked too, because the released Work may be older than the annotation.
 */
export function keptByMark({ key, before }: DesiredBinding, { templates, skippedHooks }: Source): ClusterSet {
  const inSource =
    skippedHooks?.has(key) || templates.get(key)?.variants.every(({ manifest }) => hasKeepMark(manifest));
  return clustersOf(inSource ? before : before.filter((group) => hasKeepMark(workManifest(group))));
}

/** The clusters on which `preserveResourcesOnDeletion` says to keep the object. */
function keptByPolicy({ binding, before, rules }: DesiredBinding): ClusterSet {
  if (!rules.canBePreserved || rules.runsOnHub) return ClusterSet.EMPTY;
  const byPolicy = binding.claim?.spec.preserveResourcesOnDeletion;
  return clustersOf(before.filter(({ work }) => byPolicy || work.work.preserveOnDeletion));
}

/** For each Namespace and CRD that is being deleted: the clusters on which that would also delete a kept object. */
export function containersOfKeptObjects(
  resources: readonly PendingChanges[],
  source: Source,
): Map<PendingChanges, ClusterSet> {
  const containers = resources.flatMap((pending) => {
    const deletion = pending.changes.length > 0 ? pending.deletions[0] : undefined;
    if (!deletion) return [];
    const definedKind = definedGroupKind(workManifest(deletion.from));
    return definedKind || groupKindOf(pending.binding.resource) === 'Namespace' ? [{ pending, definedKind }] : [];
  });
  if (containers.length === 0) return new Map();
  const byNamespace = groupBy(resources, ({ binding }) => binding.resource.namespace);
  const byKind = groupBy(resources, ({ binding }) => groupKindOf(binding.resource));
  return new Map(
    containers.map(({ pending, definedKind }) => {
      const contents = (definedKind ? byKind.get(definedKind) : byNamespace.get(pending.binding.resource.name)) ?? [];
      const kept = contents.map((each) =>
        ClusterSet.union([keptByMark(each, source), keptByPolicy(each)]).minus(clustersOf(each.wanted)),
      );
      return [pending, ClusterSet.union(kept)];
    }),
  );
}
