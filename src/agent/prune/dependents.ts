import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import type { ResourceType } from '../../kube/api.js';
import { JOBS, PODS, REPLICA_SETS } from '../../kube/builtin-types.js';
import { groupKindAt } from '../apply/stages.js';
import type { Dependent, Lookups } from '../live/lookups.js';

/** What each kind of workload makes. A Job is not here, since we delete its pods ourselves. */
export const DEPENDENT_TYPES: ReadonlyMap<string, ResourceType> = new Map([
  ['Deployment.apps', REPLICA_SETS],
  ['StatefulSet.apps', PODS],
  ['DaemonSet.apps', PODS],
  ['ReplicaSet.apps', PODS],
  ['ReplicationController', PODS],
  ['CronJob.batch', JOBS],
]);

/**
 * Says what the garbage collector has yet to delete of a workload that is gone, if anything. Until it has, the name must
 * stay free: if its watch is down, as after a restart of the API server, it takes a new object of that name for an update,
 * and never deletes what the old one owned.
 */
export async function describeUncollected(
  key: ResourceKey,
  uids: readonly string[],
  lookups: Lookups,
): Promise<string | undefined> {
  const type = DEPENDENT_TYPES.get(groupKindAt(key));
  if (!type || uids.length === 0) return undefined;
  const { kind, namespace, name } = identityOf(key);
  const describe = (left: Dependent | undefined, of: ResourceType): string | undefined =>
    left &&
    `The ${kind} is gone, and Kubernetes has yet to delete its ${of.kind} ${left.name}. If it stays, delete it by hand.`;

  const made = await lookups.dependents(type, namespace);
  if (!made) return undefined;
  const left = made.find(({ owners, isTerminating }) => !isTerminating && owners.some(({ uid }) => uids.includes(uid)));
  if (left || type !== REPLICA_SETS) return describe(left, type);

  // The next Deployment would give its ReplicaSet the old one's name too, so the same goes for the pods of that.
  const sets = new Set(made.map(({ uid }) => uid));
  const isLeft = ({ owners, isTerminating, templateHash }: Dependent): boolean =>
    !isTerminating && owners.some((owner) => owner.name === `${name}-${templateHash}` && !sets.has(owner.uid));
  return describe((await lookups.dependents(PODS, namespace))?.find(isLeft), PODS);
}
