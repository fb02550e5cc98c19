import { isSkippedHook } from '../../api/kubernetes/foreign-hooks.js';
import { type Manifest, groupKindOf, keyOf } from '../../api/kubernetes/identity.js';
import { keepMarkOf } from '../../api/kubernetes/keep-marks.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import { groupBy } from '../../base/collections.js';
import { definedGroupKind } from '../../kinds/definitions.js';
import { holdUntilDeletable } from '../features/cronjobs/handover.js';
import { isFiredByHub } from '../features/cronjobs/routine.js';
import type { ReleaseContext } from '../model/context.js';
import type { PendingChanges } from '../model/pending-changes.js';
import { holdIfUnplaced } from './held-deletions.js';
import { holdUntilPreserved } from './preservation.js';
import { holdKeptSingleCopies } from './single-copies.js';

/** Sees to it that what a policy or a mark says to keep is orphaned, and not deleted. */
export function holdForPreservation(passages: readonly PendingChanges[], context: ReleaseContext): void {
  const containers = keptContainers(passages, context);
  for (const passage of passages) {
    const { resource, firedBy, claim } = passage.proposal.binding;
    // What the hub fires is never preserved: its Jobs would pile up, and a copy of its CronJob would fire too.
    if (passage.changes.length === 0 || firedBy !== undefined || passage.deletions.length === 0) continue;
    const marked = ClusterSet.union([keptByMark(passage, context), containers.get(passage) ?? ClusterSet.EMPTY]);
    if (!claim?.spec.preserveResourcesOnDeletion) holdIfUnplaced(passage, marked, context);
    const kept = holdKeptSingleCopies(passage, context, marked);
    if (isFiredByHub(keyOf(resource), context.templates)) holdUntilDeletable(passage, context);
    else holdUntilPreserved(passage, context, kept);
  }
}

const isKept = (manifest: Manifest): boolean => keepMarkOf(manifest) !== undefined || isSkippedHook(manifest);

/**
 * The clusters that lose a resource's Work and are to keep its object, by another tool's mark. A Work that went out
 * before the mark was written, or before marks were read, does not say so itself.
 */
function keptByMark({ proposal, before }: PendingChanges, { templates, skippedHooks }: ReleaseContext): ClusterSet {
  const key = keyOf(proposal.binding.resource);
  const inSource = skippedHooks?.has(key) || templates.get(key)?.variants.every(({ manifest }) => isKept(manifest));
  return clustersOf(inSource ? before : before.filter(({ work }) => isKept(work.work.manifest)));
}

/** What the hub fires is never preserved. */
function keptByPolicy({ proposal: { binding }, before }: PendingChanges, { templates }: ReleaseContext): ClusterSet {
  if (binding.firedBy !== undefined || isFiredByHub(keyOf(binding.resource), templates)) return ClusterSet.EMPTY;
  const byPolicy = binding.claim?.spec.preserveResourcesOnDeletion;
  return clustersOf(before.filter(({ work }) => byPolicy || work.work.preserveOnDeletion));
}

/** For each Namespace and CRD that is being deleted, the clusters on which that would take a kept object along. */
function keptContainers(passages: readonly PendingChanges[], context: ReleaseContext): Map<PendingChanges, ClusterSet> {
  const containers = passages.flatMap((passage) => {
    const { resource } = passage.proposal.binding;
    const manifest = passage.changes.length > 0 ? passage.deletions[0]?.from.work.work.manifest : undefined;
    const defined = manifest && definedGroupKind(manifest);
    return defined || (manifest && groupKindOf(resource) === 'Namespace') ? [{ passage, defined }] : [];
  });
  if (containers.length === 0) return new Map();
  const byNamespace = groupBy(passages, ({ proposal }) => proposal.binding.resource.namespace);
  const byKind = groupBy(passages, ({ proposal }) => groupKindOf(proposal.binding.resource));
  return new Map(
    containers.map(({ passage, defined }) => {
      const inside = (defined ? byKind.get(defined) : byNamespace.get(passage.proposal.binding.resource.name)) ?? [];
      const kept = inside.map((each) =>
        ClusterSet.union([keptByMark(each, context), keptByPolicy(each, context)]).minus(
          clustersOf(each.proposal.wanted),
        ),
      );
      return [passage, ClusterSet.union(kept)];
    }),
  );
}
