import { type Manifest, groupKindOf, keyOf } from '../../api/kubernetes/identity.js';
import { defineGate } from '../model/gate.js';
import { workManifest } from '../model/manifests.js';
import type { PendingChanges } from '../model/pending-changes.js';
import type { DeclaredWait } from '../model/waits.js';
import type { WorkDeletion } from '../model/work-changes.js';
import { ReferenceIndex, type StayingWork } from './reference-index.js';

export const inUseGate = defineGate({
  name: 'InUse',
  summary: 'Holds the deletion of an object that is needed by another resource which stays on the same cluster.',
  reasons: {
    Referenced: 'Another resource refers to the object, as a pod refers to a ConfigMap.',
    Inhabited: 'The Namespace still contains another resource.',
    Instantiated: 'Another resource is of the kind that the CRD defines.',
    RuleFailed: "The Lua rule for another resource's dependencies fails, so the object may still be needed.",
  },
  // Any gate can keep a resource in a cluster, and the objects which that resource uses must then stay too.
  isLast: true,
  check(resources, { interpreter }) {
    const deleting = resources.filter(({ deletions }) => deletions.length > 0);
    // An object that is held stays, and may in turn use another object. So repeat until nothing more is held.
    for (let hasHeld = deleting.length > 0; hasHeld;) {
      hasHeld = false;
      const index = ReferenceIndex.of(resources, interpreter);
      for (const pending of deleting) {
        for (const deletion of pending.objectDeletions) hasHeld = holdIfUsed(pending, deletion, index) || hasHeld;
      }
    }
  },
});

/** Returns whether the deletion was held on any cluster. */
function holdIfUsed(pending: PendingChanges, deletion: WorkDeletion, index: ReferenceIndex): boolean {
  let rest = deletion;
  for (const wait of waitsForUsers(pending, workManifest(deletion.from), index)) {
    rest = pending.hold(rest, wait);
    if (rest.clusters.size === 0) break;
  }
  return rest !== deletion;
}

function* waitsForUsers(pending: PendingChanges, manifest: Manifest, index: ReferenceIndex): Generator<DeclaredWait> {
  const waitFor = (
    reason: keyof typeof inUseGate.reasons,
    { user, clusters }: StayingWork,
    how: string,
  ): DeclaredWait => inUseGate.wait(reason, clusters, `${pending.subject} is not deleted${whileUsedBy(user)}${how}`);
  for (const work of index.containedIn(manifest)) yield waitFor('Inhabited', work, 'is in that namespace');
  for (const work of index.instancesOf(manifest)) yield waitFor('Instantiated', work, 'is of the kind that it defines');
  for (const work of index.referringTo(manifest)) yield waitFor('Referenced', work, 'refers to it');
  for (const [work, error] of index.failures) {
    if (mayNeed(work.user, pending))
      yield waitFor('RuleFailed', work, `may refer to it. Fix the Lua rule that lists the dependencies: ${error}`);
  }
}

/** `mayNeed` looks for this text in stored waits, including those that earlier releases wrote. Do not reword it. */
const whileUsedBy = ({ subject }: PendingChanges): string => ` while ${subject} `;

/** The kinds that a pod can refer to. */
const POD_DEPENDENCIES = new Set(['ConfigMap', 'Secret', 'ServiceAccount', 'PersistentVolumeClaim']);

/**
 * The Lua rule that lists the dependencies of `user` has failed, so this guesses: `user` may need the resource if it
 * did in the last decision, or if the resource is one that a pod in the same namespace could refer to.
 */
function mayNeed(user: PendingChanges, { binding: { resource }, previous }: PendingChanges): boolean {
  if (resource.namespace === user.binding.resource.namespace && POD_DEPENDENCIES.has(groupKindOf(resource)))
    return true;
  const { requiredBy = [], waits = [] } = previous ?? {};
  return (
    requiredBy.some((each) => keyOf(each.resource) === user.key) ||
    waits.some((wait) => inUseGate.matches(wait) && wait.message.includes(whileUsedBy(user)))
  );
}
