import { type ResourceKey, describeKey, identityOf } from '../../api/kubernetes/identity.js';
import type { ResourceType } from '../../kube/api.js';
import { JOBS, PODS, REPLICA_SETS } from '../../kube/builtin-types.js';
import { groupKindAt } from '../apply/stages.js';
import type { Dependent, Lookups } from '../live/lookups.js';

/**
 * The kind of dependents that each kind of workload creates. Jobs are missing, because the agent deletes their pods
 * itself.
 */
export const DEPENDENT_TYPES: ReadonlyMap<string, ResourceType> = new Map([
  ['Deployment.apps', REPLICA_SETS],
  ['StatefulSet.apps', PODS],
  ['DaemonSet.apps', PODS],
  ['ReplicaSet.apps', PODS],
  ['ReplicationController', PODS],
  ['CronJob.batch', JOBS],
]);

/**
 * Names a dependent of a deleted workload that the garbage collector has not begun to delete, if there is one. Until
 * the collector has begun, the workload must not be created again. If the collector's watch is down, as after a restart
 * of the API server, it mistakes the new object for an update of the old one, and never deletes the old dependents.
 */
export async function describeUncollected(
  key: ResourceKey,
  uids: readonly string[],
  lookups: Lookups,
): Promise<string | undefined> {
  const type = DEPENDENT_TYPES.get(groupKindAt(key));
  if (!type || uids.length === 0) return undefined;
  const { namespace, name } = identityOf(key);
  const describe = (left: Dependent | undefined, of: ResourceType): string | undefined =>
    left &&
    `${describeKey(key)} is gone, and Kubernetes has not yet deleted its ${of.kind} ${left.name}. If that ${of.kind} stays, delete it by hand.`;

  const made = await lookups.dependents(type, namespace);
  if (!made) return undefined;
  const left = made.find(({ owners, isTerminating }) => !isTerminating && owners.some(({ uid }) => uids.includes(uid)));
  if (left || type !== REPLICA_SETS) return describe(left, type);

  // A new Deployment would reuse the old ReplicaSet's name, so the garbage collector could likewise miss the old
  // ReplicaSet's pods. Look for those too.
  const sets = new Set(made.map(({ uid }) => uid));
  const isLeft = ({ owners, isTerminating, templateHash }: Dependent): boolean =>
    !isTerminating && owners.some((owner) => owner.name === `${name}-${templateHash}` && !sets.has(owner.uid));
  return describe((await lookups.dependents(PODS, namespace))?.find(isLeft), PODS);
}
