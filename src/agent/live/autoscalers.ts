import { type Manifest, type ResourceKey, groupKindOf, identityOf, keyOf } from '../../api/kubernetes/identity.js';
import type { Pointer } from '../../api/kubernetes/ignored-fields.js';
import { numberAt, objectsAt, stringAt } from '../../base/json.js';
import type { ResourceType } from '../../kube/api.js';
import { AUTOSCALERS } from '../../kube/builtin-types.js';
import type { DesiredState } from '../desired/desired-state.js';

/** KEDA deletes its HorizontalPodAutoscaler while a ScaledObject is paused, and sets the count itself. */
export const SCALED_OBJECTS: ResourceType = {
  apiVersion: 'keda.sh/v1alpha1',
  kind: 'ScaledObject',
  plural: 'scaledobjects',
  namespaced: true,
};

export const REPLICAS: Pointer = ['spec', 'replicas'];
const AUTOSCALER_KINDS = [AUTOSCALERS, SCALED_OBJECTS].map(groupKindOf);

/** The key of the workload that a HorizontalPodAutoscaler or a ScaledObject scales. */
export function scaledBy(autoscaler: Manifest, namespace = autoscaler.metadata.namespace): ResourceKey {
  const hasDefaults = autoscaler.kind === SCALED_OBJECTS.kind;
  const field = (name: string, kedaDefault = ''): string =>
    stringAt(autoscaler, 'spec', 'scaleTargetRef', name) || (hasDefaults ? kedaDefault : '');
  return keyOf({
    apiVersion: field('apiVersion', 'apps/v1'),
    kind: field('kind', 'Deployment'),
    name: field('name'),
    namespace,
  });
}

/**
 * The workloads that the autoscalers in the work commit scale. An autoscaler counts even before it exists in the
 * cluster, because it may be applied after its workload. But while a cluster has no KEDA, a count in git is enforced.
 */
export function scaledByListed({ objects }: DesiredState): Set<ResourceKey> {
  const targets = [...objects.values()].flatMap(({ key, work: { manifest, suspended }, address }) => {
    if (!AUTOSCALER_KINDS.includes(groupKindOf(manifest)) || suspended) return [];
    const target = scaledBy(manifest, identityOf(key).namespace);
    const lacksKeda = manifest.kind === SCALED_OBJECTS.kind && !address;
    return lacksKeda && numberAt(objects.get(target)?.work.manifest, ...REPLICAS) !== undefined ? [] : [target];
  });
  return new Set(targets);
}

/** The field that the scale subresource of a CRD writes in one of its versions, such as `spec.instances`. */
export function scaleFieldIn(crd: Manifest, apiVersion: string): Pointer | undefined {
  const version = objectsAt(crd, 'spec', 'versions').find(({ name }) => name === apiVersion.split('/')[1]);
  return stringAt(version, 'subresources', 'scale', 'specReplicasPath')?.split('.').slice(1);
}
