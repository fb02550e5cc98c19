import { ARGO_HOOK, listedIn } from '../../../../api/kubernetes/foreign-hooks.js';
import type { ResourceKey } from '../../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../../api/ledger/cluster-set.js';
import type { Claim } from '../../../../api/ledger/ledger.js';
import { affinitiesOf } from '../../../../api/source/affinity.js';
import { isHelmHook } from '../../../../api/source/chart.js';
import { describePolicy } from '../../../../api/source/policy.js';
import { definedGroupKind } from '../../../../kinds/definitions.js';
import { strategyOf } from '../../../../scheduler/divide.js';
import type { PassContext } from '../../../model/context.js';
import { workManifest } from '../../../model/manifests.js';
import type { PendingChanges } from '../../../model/pending-changes.js';
import type { WorkChange } from '../../../model/work-changes.js';
import type { WithHookPlans } from '../planned-hooks.js';
import { contentOf, userOf, worksOf } from '../users.js';
import type { PlannedSyncHook, SyncPlan } from './plan.js';

type Context = PassContext & WithHookPlans;

/** One of a unit's objects, and the clusters on which it is that unit's. */
export interface Member {
  readonly pending: PendingChanges;
  readonly scope: ClusterSet;
  readonly claim?: Claim;
  /** The hooks may need the object, so it does not wait for them. */
  readonly goesFirst: boolean;
}

export function membersOf(
  plan: SyncPlan,
  byKey: ReadonlyMap<ResourceKey, PendingChanges>,
  { fleet, hooks }: Context,
): Member[] {
  const inHelmSteps = new Set(
    hooks.plans.flatMap(({ record, sequences }) => [
      record,
      ...sequences.flatMap(({ steps }) => steps.flatMap(({ keys = [] }) => keys)),
    ]),
  );
  const current = plan.objects.flatMap(({ key, variant: { manifest, targetCluster } }) => {
    const pending = byKey.get(key);
    if (!pending || inHelmSteps.has(key) || isHelmHook(manifest)) return [];
    const isEarly = definedGroupKind(manifest) !== undefined || listedIn(manifest, ARGO_HOOK).includes('PreSync');
    const goesFirst = isEarly || pending.binding.everywhere === true;
    return { pending, goesFirst, ...partOf(pending, userOf(manifest), fleet.matching(targetCluster)) };
  });
  const former = new Set(plan.hooks.flatMap(({ states }) => states.flatMap(({ keys }) => keys)));
  const removed = [...former].flatMap((key) => byKey.get(key) ?? []).filter(({ binding }) => binding.removed);
  return [...current, ...removed.map((pending) => ({ pending, scope: fleet.all, goesFirst: false }))];
}

/** A shared object belongs to a unit only where that unit's policy places it. */
function partOf({ binding, wanted }: PendingChanges, user: string, scope: ClusterSet): Pick<Member, 'scope' | 'claim'> {
  if (!binding.users) return { scope, claim: binding.claim };
  const { claim, schedule } = binding.users.find(({ name }) => name === user) ?? {};
  return { scope: scope.intersect(clustersOf([...(schedule?.assignments ?? []), ...worksOf(wanted, user)])), claim };
}

/** An object that only leaves a cluster, or gets other annotations from gitmada, has not changed. */
export function isEdit({ from, to }: WorkChange, { binding }: PendingChanges): boolean {
  if (!from || !to) return to !== undefined || binding.removed === true;
  return contentOf(workManifest(from)) !== contentOf(workManifest(to));
}

export function editedOn(
  members: readonly Member[],
  changesOf: (pending: PendingChanges) => readonly WorkChange[],
): ClusterSet {
  return ClusterSet.union(
    members.map(({ pending, scope }) =>
      clustersOf(changesOf(pending).filter((each) => isEdit(each, pending))).intersect(scope),
    ),
  );
}

/**
 * A hook runs wherever its policy places the unit's other objects. With a policy of its own it runs on all of that
 * policy's clusters, or on one if the policy would choose among them.
 */
export function clustersOfHook(
  { policy, scope, states }: PlannedSyncHook,
  members: readonly Member[],
  { fleet }: Context,
): ClusterSet {
  if (!policy) return clustersOf(states);
  const peers = members.filter(
    ({ pending: { binding }, claim }) =>
      !binding.everywhere && claim && describePolicy(claim.policy) === describePolicy(policy),
  );
  if (peers.length > 0)
    return ClusterSet.union(peers.map((peer) => clustersOf(peer.pending.wanted).intersect(peer.scope))).intersect(
      scope,
    );
  const { placement } = policy.spec;
  const eligible = affinitiesOf(placement).map((affinity) => fleet.matching(affinity).intersect(scope));
  const all = eligible.find(({ size }) => size > 0) ?? ClusterSet.EMPTY;
  if (strategyOf(placement) === 'Duplicated' && !placement.spreadConstraints?.length) return all;
  return ClusterSet.of([...clustersOf(states).intersect(all).names, ...all.names].slice(0, 1));
}
