import { type Manifest, type ResourceKey, groupKindOf, identityOf, keyOf } from '../../api/kubernetes/identity.js';
import type { Pointer } from '../../api/kubernetes/ignored-fields.js';
import { type Json, type JsonObject, isObject, sameJson, stringAt, valueAt } from '../../base/json.js';
import type { LiveObject, ResourceType } from '../../kube/api.js';
import { AUTOSCALERS } from '../../kube/builtin-types.js';
import { managedFields } from '../apply/managers.js';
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
 * cluster, because it may be applied after its workload.
 */
export function scaledByListed({ objects }: DesiredState): Set<ResourceKey> {
  return new Set(
    [...objects.values()]
      .filter(({ work }) => AUTOSCALER_KINDS.includes(groupKindOf(work.manifest)) && !work.suspended)
      .map(({ key, work }) => scaledBy(work.manifest, identityOf(key).namespace)),
  );
}

/**
 * The fields other than `spec.replicas` that were written through the scale subresource. A CRD can map that to any
 * field, such as `spec.instances`.
 */
export function scaledFieldsOf(object: LiveObject): Pointer[] {
  const leavesOf = (fields: Json | undefined, pointer: Pointer): Pointer[] => {
    const steps = Object.keys(isObject(fields) ? fields : {}).filter((step) => step.startsWith('f:'));
    if (steps.length === 0) return [pointer];
    return steps.flatMap((step) => leavesOf(valueAt(fields, step), [...pointer, step.slice(2)]));
  };
  return scalersOf(object)
    .flatMap(({ fieldsV1 }) => leavesOf(fieldsV1, []))
    .filter((pointer) => pointer.length > 1 && !sameJson(pointer, REPLICAS));
}

/** The `managedFields` entries of those who have set the object's current count through the scale subresource. */
export function scalersOf(object: LiveObject): JsonObject[] {
  return managedFields(object).filter(({ subresource }) => subresource === 'scale');
}

/** The API server names a field manager after its program, which in KEDA's images is `keda`. */
export const isKeda = (entry: JsonObject): boolean => /^keda\b/.test(stringAt(entry, 'manager') ?? '');
