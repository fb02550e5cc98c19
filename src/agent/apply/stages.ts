import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { groupBy } from '../../base/collections.js';

export const NAMESPACE = 'Namespace';
export const CRD = 'CustomResourceDefinition.apiextensions.k8s.io';

export const RBAC = ['Role', 'RoleBinding', 'ClusterRole', 'ClusterRoleBinding'].map(
  (kind) => `${kind}.rbac.authorization.k8s.io`,
);

/** What a controller needs in order to go on running, and so to clear its finalizers. */
export const CONTROLLER_PARTS = ['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps', 'ServiceAccount', ...RBAC];

/** Pods read these as they start. */
const CONFIGURATION = [
  'ConfigMap',
  'Secret',
  'ServiceAccount',
  'LimitRange',
  'PriorityClass.scheduling.k8s.io',
  ...RBAC,
];

/** These put a workload in the path of API requests, which fail while it is not running. */
const INTERCEPTORS = [
  'MutatingWebhookConfiguration.admissionregistration.k8s.io',
  'ValidatingWebhookConfiguration.admissionregistration.k8s.io',
  'ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io',
  'APIService.apiregistration.k8s.io',
];

export function groupKindAt(key: ResourceKey): string {
  const { group, kind } = identityOf(key);
  return group ? `${kind}.${group}` : kind;
}

/** Custom resources, and the likes of Ingress, whose controller may itself be a workload that we manage. */
export function hasOutsideController(key: ResourceKey): boolean {
  return identityOf(key).group.includes('.') && ![CRD, ...RBAC, ...INTERCEPTORS].includes(groupKindAt(key));
}

export function applyStage(key: ResourceKey): number {
  const kind = groupKindAt(key);
  if (kind === NAMESPACE || kind === CRD) return 0;
  if (CONFIGURATION.includes(kind)) return 1;
  return INTERCEPTORS.includes(kind) ? 3 : 2;
}

/** The reverse, with custom resources ahead of the workloads that may be their operators. */
export function removalStage(key: ResourceKey): number {
  return -applyStage(key) - (hasOutsideController(key) ? 0.5 : 0);
}

export function inStages(keys: Iterable<ResourceKey>, stageOf: (key: ResourceKey) => number): ResourceKey[][] {
  return [...groupBy(keys, stageOf)].sort(([a], [b]) => a - b).map(([, stage]) => stage);
}

/**
 * Spreads each kind evenly over the list. An API server gives Services their addresses one at a time, and sixteen that
 * arrive together take 0.3 s each while nothing else is being applied.
 */
export function mixKinds<Item>(items: readonly Item[], keyOf: (item: Item) => ResourceKey): Item[] {
  return [...groupBy(items, (item) => groupKindAt(keyOf(item))).values()]
    .flatMap((alike) => alike.map((item, index) => ({ item, place: index / alike.length })))
    .sort((a, b) => a.place - b.place)
    .map(({ item }) => item);
}
