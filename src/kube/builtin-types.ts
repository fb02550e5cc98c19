import type { ResourceType } from './api.js';

const type = (apiVersion: string, kind: string, namespaced: boolean): ResourceType => ({
  apiVersion,
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced,
});

// Every supported Kubernetes version serves these kinds, so they can be used without discovery.
export const CONFIG_MAPS = type('v1', 'ConfigMap', true);
export const NAMESPACES = type('v1', 'Namespace', false);
export const PODS = type('v1', 'Pod', true);
export const CORE_EVENTS = type('v1', 'Event', true);
export const REPLICA_SETS = type('apps/v1', 'ReplicaSet', true);
export const JOBS = type('batch/v1', 'Job', true);
export const LEASES = type('coordination.k8s.io/v1', 'Lease', true);
/** Only `scaleTargetRef` is read. Every autoscaler has that in v1, and servers before 1.23 lack v2. */
export const AUTOSCALERS = type('autoscaling/v1', 'HorizontalPodAutoscaler', true);
export const CRDS = type('apiextensions.k8s.io/v1', 'CustomResourceDefinition', false);
export const ROLE_BINDINGS = type('rbac.authorization.k8s.io/v1', 'RoleBinding', true);
export const CLUSTER_ROLE_BINDINGS = type('rbac.authorization.k8s.io/v1', 'ClusterRoleBinding', false);
export const ROLES = type('rbac.authorization.k8s.io/v1', 'Role', true);
export const CLUSTER_ROLES = type('rbac.authorization.k8s.io/v1', 'ClusterRole', false);
export const SECRETS = type('v1', 'Secret', true);
export const CLAIMS = type('v1', 'PersistentVolumeClaim', true);
export const VOLUMES = type('v1', 'PersistentVolume', false);
export const CONTROLLER_REVISIONS = type('apps/v1', 'ControllerRevision', true);
export const SERVICES = type('v1', 'Service', true);
export const WEBHOOK_CONFIGURATIONS = ['Mutating', 'Validating'].map((stage) =>
  type('admissionregistration.k8s.io/v1', `${stage}WebhookConfiguration`, false),
);
