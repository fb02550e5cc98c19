import { type ResourceRef, groupKindOf, keyOf } from '../../api/kubernetes/identity.js';
import { confirmMarkOf, describeMark } from '../../api/kubernetes/keep-marks.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Wait } from '../../api/ledger/ledger.js';
import type { Work } from '../../api/protocol/work.js';
import { groupBy } from '../../base/collections.js';
import { stringAt } from '../../base/json.js';
import { comesAndGoes, isDisposable } from '../features/cronjobs/routine.js';
import { evictedWith } from '../features/failover/followers.js';
import type { ReleaseContext } from '../model/context.js';
import type { PendingChanges, WorkDeletion } from '../model/pending-changes.js';

const REASONS = {
  ClusterLeft: 'the cluster has left the source',
  HoldsData: 'it would take data or other objects with it',
  Protected: `it is labelled ${LABELS.deletionProtected}`,
  LastCopy: 'it is still in the source, and would be left in no cluster',
  OverBudget: "it is one of more deletions than the cluster's budget allows",
  WouldRunTwice: 'it is marked to be kept, and would then run beside the copy that replaces it',
  Recovered: 'the ledger was recovered, and cannot tell whether it was meant',
} as const;

/** These describe the moment at which the deletion came up. Later commits must not let it slip out. */
const LASTING_REASONS: readonly string[] = ['OverBudget', 'Recovered'];

export function heldDeletion(reason: keyof typeof REASONS, clusters: ClusterSet, why: string = REASONS[reason]): Wait {
  return {
    clusters,
    gate: 'HeldDeletion',
    reason,
    message: `Its deletion waits for an approval, because ${why}`,
  };
}

const DATA_KINDS = new Set([
  'Namespace',
  'CustomResourceDefinition.apiextensions.k8s.io',
  'PersistentVolumeClaim',
  'PersistentVolume',
]);

function holdsData({ manifest }: Work): boolean {
  const kind = groupKindOf(manifest);
  if (kind !== 'StatefulSet.apps') return DATA_KINDS.has(kind);
  return stringAt(manifest, 'spec', 'persistentVolumeClaimRetentionPolicy', 'whenDeleted') === 'Delete';
}

/** Notes what new approvals grant, before any gate runs: a deletion that another gate holds today keeps its grant. */
export function grantDeletions(passage: PendingChanges, { grants }: ReleaseContext): void {
  const { binding, previous } = passage.proposal;
  const pending = clustersOf(passage.deletions);
  if (pending.size === 0) return;
  const approved = ClusterSet.union([grants.clusters, previous?.granted ?? ClusterSet.EMPTY]);
  passage.granted = grants.resources.has(keyOf(binding.resource)) ? pending : pending.intersect(approved);
}

/** A Work that preserves its object deletes nothing, so it needs no approval. */
function needingScrutiny(passage: PendingChanges): WorkDeletion[] {
  return passage.deletions.filter(({ from }) => !from.work.work.preserveOnDeletion);
}

/** Before any other gate, or one that held the deletion for a while would leave no trace of these reasons. */
export function keepHolding(passage: PendingChanges, { templates }: ReleaseContext): void {
  const { binding, previous } = passage.proposal;
  if (isDisposable(binding, templates)) return;
  for (let deletion of needingScrutiny(passage)) {
    for (const wait of (previous?.waits ?? []).filter(isLasting))
      deletion = passage.hold(deletion, { ...wait, clusters: wait.clusters.minus(passage.granted) });
  }
}

/** Holds the deletions that are too dangerous to follow from a commit alone. Everything else in the commit proceeds. */
export function holdDeletions(all: readonly PendingChanges[], context: ReleaseContext): void {
  const passages = all.filter(({ proposal }) => !isDisposable(proposal.binding, context.templates));
  const deleting = passages.filter((passage) => needingScrutiny(passage).length > 0);
  if (deleting.length === 0) return;
  const renamed = renamedGenerated(passages);
  const evicted = evictedWith(all, context.templates);
  // An eviction was asked for, by a policy or a drain. What it moves elsewhere, and what follows that, is no accident.
  const uncounted = ({ proposal }: PendingChanges): ClusterSet =>
    ClusterSet.union([renamed(proposal.binding.resource), evicted(proposal)]);
  const overBudget = clustersOverBudget(passages, deleting, uncounted, context);

  for (const passage of deleting) {
    for (let deletion of needingScrutiny(passage)) {
      const budget = heldDeletion('OverBudget', overBudget.minus(uncounted(passage)));
      for (const wait of [...objections(passage, deletion, context), budget]) {
        deletion = passage.hold(deletion, { ...wait, clusters: wait.clusters.minus(passage.granted) });
      }
    }
  }
}

/** The reasons to hold one deletion, whatever else the decision deletes. */
function objections(passage: PendingChanges, { clusters, from }: WorkDeletion, context: ReleaseContext): Wait[] {
  const { work } = from.work;
  const where = (condition: boolean): ClusterSet => (condition ? clusters : ClusterSet.EMPTY);
  const confirm = confirmMarkOf(work.manifest);
  return [
    heldDeletion('ClusterLeft', context.leaving),
    heldDeletion('HoldsData', where(holdsData(work))),
    heldDeletion('Protected', where(work.manifest.metadata.labels?.[LABELS.deletionProtected] === 'Always')),
    ...(confirm ? [heldDeletion('Protected', clusters, `it is marked ${describeMark(confirm)}`)] : []),
    heldDeletion('LastCopy', where(isLastCopy(passage, context))),
  ];
}

function isLastCopy({ proposal: { binding, wanted } }: PendingChanges, { templates }: ReleaseContext): boolean {
  return !binding.removed && binding.run === undefined && wanted.length === 0 && !comesAndGoes(binding, templates);
}

/** An orphan has to be adopted again, so a slip in a Cluster or a policy must not orphan what is marked to be kept. */
export function holdIfUnplaced(passage: PendingChanges, marked: ClusterSet, context: ReleaseContext): void {
  const clusters = marked.minus(passage.granted);
  for (const deletion of clusters.size > 0 ? passage.deletions : []) {
    const rest = passage.hold(deletion, heldDeletion('ClusterLeft', clusters.intersect(context.leaving)));
    if (isLastCopy(passage, context)) passage.hold(rest, heldDeletion('LastCopy', clusters));
  }
}

function isLasting({ gate, reason }: Wait): boolean {
  return gate === 'HeldDeletion' && LASTING_REASONS.includes(reason);
}

/** Only deletions that are new in this decision count: not those approved, nor those held before and still held. */
function clustersOverBudget(
  passages: readonly PendingChanges[],
  deleting: readonly PendingChanges[],
  uncounted: (passage: PendingChanges) => ClusterSet,
  context: ReleaseContext,
): ClusterSet {
  const tally = (sets: readonly ClusterSet[]): Map<string, number> => {
    const counts = new Map<string, number>();
    for (const [set, { length }] of groupBy(sets, (each) => each)) {
      for (const name of set.names) counts.set(name, (counts.get(name) ?? 0) + length);
    }
    return counts;
  };
  const deletions = tally(
    deleting.map((passage) => {
      const { previous } = passage.proposal;
      const heldBefore = clustersOf((previous?.waits ?? []).filter(({ gate }) => gate === 'HeldDeletion'));
      const held = heldBefore.intersect(
        clustersOf(passage.deletions.flatMap((each) => objections(passage, each, context))),
      );
      return clustersOf(needingScrutiny(passage)).minus(ClusterSet.union([held, passage.granted, uncounted(passage)]));
    }),
  );
  const { percent, minimum } = context.settings.deletionBudget;
  const many = [...deletions].filter(([, count]) => count >= minimum);
  if (many.length === 0) return ClusterSet.EMPTY;
  const totals = tally(passages.map(({ before }) => clustersOf(before)));
  return ClusterSet.of(
    many.filter(([name, count]) => count * 100 > percent * (totals.get(name) ?? 0)).map(([name]) => name),
  );
}

/** Kustomize's ten-character suffix, or a hexadecimal checksum. */
const GENERATED_SUFFIX = /-([2456789bcdfghkmt]{10}|[0-9a-f]{8,64})$/;

function generatorOf(resource: ResourceRef): string | undefined {
  if (!['ConfigMap', 'Secret'].includes(groupKindOf(resource)) || !GENERATED_SUFFIX.test(resource.name))
    return undefined;
  return keyOf({ ...resource, name: resource.name.replace(GENERATED_SUFFIX, '') });
}

/** For a generated ConfigMap or Secret: the clusters that get a successor under a new suffix. */
function renamedGenerated(passages: readonly PendingChanges[]): (resource: ResourceRef) => ClusterSet {
  const generations = groupBy(passages, ({ proposal }) => generatorOf(proposal.binding.resource));
  generations.delete(undefined);
  const successors = new Map(
    [...generations].map(([generator, each]) => [
      generator,
      clustersOf(each.flatMap(({ proposal }) => proposal.wanted)),
    ]),
  );
  return (resource) => successors.get(generatorOf(resource)) ?? ClusterSet.EMPTY;
}
