import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { groupBy } from '../../base/collections.js';

export const NAMESPACE = 'Namespace';
export const CRD = 'CustomResourceDefinition.apiextensions.k8s.io';

export const RBAC = ['Role', 'RoleBinding', 'ClusterRole', 'ClusterRoleBinding'].map(
  (kind) => `${kind}.rbac.authorization.k8s.io`,
);

/**
 * The kinds that an operator needs in order to keep running, and so to clear the finalizers of its custom resources.
 */
export const CONTROLLER_PARTS = ['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps', 'ServiceAccount', ...RBAC];

/** Pods need these when they are created or start, so they are applied before workloads. */
const CONFIGURATION = [
  'ConfigMap',
  'Secret',
  'ServiceAccount',
  'LimitRange',
  'PriorityClass.scheduling.k8s.io',
  ...RBAC,
];

/**
 * These intercept API requests, which can fail while the Service or policy behind an interceptor is missing. So these
 * kinds are applied last.
 */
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

/**
 * True for custom resources and for kinds such as Ingress, whose controller may itself be a workload that we manage.
 */
export function hasOutsideController(key: ResourceKey): boolean {
  return identityOf(key).group.includes('.') && ![CRD, ...RBAC, ...INTERCEPTORS].includes(groupKindAt(key));
}

export function isInterceptor(key: ResourceKey): boolean {
  return configuresAdmission(key) || INTERCEPTORS.includes(groupKindAt(key));
}

export function configuresAdmission(key: ResourceKey): boolean {
  return key.startsWith('admissionregistration.k8s.io/');
}

export const APPLY_STAGES = [0, 1, 2, 3] as const;
export const [, CONFIGURATION_STAGE, WORKLOAD_STAGE] = APPLY_STAGES;

/** Objects are applied in stages, lowest first. */
export function applyStage(key: ResourceKey): number {
  const kind = groupKindAt(key);
  if (kind === NAMESPACE || kind === CRD) return 0;
  if (CONFIGURATION.includes(kind)) return CONFIGURATION_STAGE;
  return INTERCEPTORS.includes(kind) ? 3 : WORKLOAD_STAGE;
}

/** The reverse of the apply order, except that custom resources go before the workloads that may be their operators. */
export function removalStage(key: ResourceKey): number {
  return -applyStage(key) - (hasOutsideController(key) ? 0.5 : 0);
}

export function inStages(keys: Iterable<ResourceKey>, stageOf: (key: ResourceKey) => number): ResourceKey[][] {
  return [...groupBy(keys, stageOf)].sort(([a], [b]) => a - b).map(([, stage]) => stage);
}

/**
 * Spreads each kind evenly over the list. The API server allocates Service IPs one at a time, so a run of Services
 * would occupy all sixteen concurrent requests, for 0.3 s each, while nothing else is applied.
 */
export function interleaveKinds<Item>(items: readonly Item[], keyOf: (item: Item) => ResourceKey): Item[] {
  return [...groupBy(items, (item) => groupKindAt(keyOf(item))).values()]
    .flatMap((alike) => alike.map((item, index) => ({ item, place: index / alike.length })))
    .sort((a, b) => a.place - b.place)
    .map(({ item }) => item);
}
