import { type Manifest, type ResourceKey, groupKindOf, identityOf, keyOf } from '../../api/kubernetes/identity.js';
import { stringAt } from '../../base/json.js';
import { AUTOSCALERS } from '../../kube/builtin-types.js';
import type { DesiredState } from '../desired/desired-state.js';

/** The key of the workload that a HorizontalPodAutoscaler scales. */
export function scaledBy(autoscaler: Manifest, namespace = autoscaler.metadata.namespace): ResourceKey {
  const field = (name: string): string => stringAt(autoscaler, 'spec', 'scaleTargetRef', name) ?? '';
  return keyOf({ apiVersion: field('apiVersion'), kind: field('kind'), name: field('name'), namespace });
}

/**
 * The workloads that the autoscalers in the work commit scale. An autoscaler counts even before it exists in the
 * cluster, because it may be applied after its workload.
 */
export function scaledByListed({ objects }: DesiredState): Set<ResourceKey> {
  return new Set(
    [...objects.values()]
      .filter(({ work }) => groupKindOf(work.manifest) === groupKindOf(AUTOSCALERS) && !work.suspended)
      .map(({ key, work }) => scaledBy(work.manifest, identityOf(key).namespace)),
  );
}
