// The APIs that Kubernetes serves by default. Helm's own offline list has no kinds, and has versions that were removed
// years ago.

/** What a chart is told when neither its cluster nor its Chart gives a version. */
export const DEFAULT_KUBERNETES_VERSION = 'v1.36.0';

/** An API version, some of its kinds, the first minor release that serves them, and the first that no longer does. */
type Row = readonly [groupVersion: string, kinds: string, since?: number, until?: number];

const ADMISSION = 'MutatingWebhookConfiguration ValidatingWebhookConfiguration';
const FLOW_CONTROL = 'FlowSchema PriorityLevelConfiguration';
const RBAC = 'ClusterRole ClusterRoleBinding Role RoleBinding';

/** Subresources, and kinds that are never stored. Helm sees these, but an agent does not report them. */
const UNREPORTED: readonly Row[] = [
  [
    'v1',
    'Binding Eviction NodeProxyOptions PodAttachOptions PodExecOptions PodPortForwardOptions PodProxyOptions Scale ServiceProxyOptions TokenRequest',
  ],
  ['apps/v1', 'Scale'],
  ['authentication.k8s.io/v1', 'TokenReview'],
  ['authentication.k8s.io/v1', 'SelfSubjectReview', 28],
  [
    'authorization.k8s.io/v1',
    'LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview',
  ],
];

const STORED: readonly Row[] = [
  [
    'v1',
    'ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount',
  ],
  ['admissionregistration.k8s.io/v1', ADMISSION],
  ['admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding', 30],
  ['admissionregistration.k8s.io/v1', 'MutatingAdmissionPolicy MutatingAdmissionPolicyBinding', 36],
  ['admissionregistration.k8s.io/v1beta1', ADMISSION, 0, 22],
  ['apiextensions.k8s.io/v1', 'CustomResourceDefinition'],
  ['apiextensions.k8s.io/v1beta1', 'CustomResourceDefinition', 0, 22],
  ['apiregistration.k8s.io/v1', 'APIService'],
  ['apiregistration.k8s.io/v1beta1', 'APIService', 0, 22],
  ['apps/v1', 'ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet'],
  ['autoscaling/v1', 'HorizontalPodAutoscaler'],
  ['autoscaling/v2', 'HorizontalPodAutoscaler', 23],
  ['autoscaling/v2beta1', 'HorizontalPodAutoscaler', 0, 25],
  ['autoscaling/v2beta2', 'HorizontalPodAutoscaler', 0, 26],
  ['batch/v1', 'Job'],
  ['batch/v1', 'CronJob', 21],
  ['batch/v1beta1', 'CronJob', 0, 25],
  ['certificates.k8s.io/v1', 'CertificateSigningRequest', 19],
  ['certificates.k8s.io/v1beta1', 'CertificateSigningRequest', 0, 22],
  ['coordination.k8s.io/v1', 'Lease'],
  ['coordination.k8s.io/v1beta1', 'Lease', 0, 22],
  ['discovery.k8s.io/v1', 'EndpointSlice', 21],
  ['discovery.k8s.io/v1beta1', 'EndpointSlice', 17, 25],
  ['events.k8s.io/v1', 'Event', 19],
  ['events.k8s.io/v1beta1', 'Event', 0, 25],
  ['extensions/v1beta1', 'Ingress', 0, 22],
  ['flowcontrol.apiserver.k8s.io/v1', FLOW_CONTROL, 29],
  ['flowcontrol.apiserver.k8s.io/v1beta1', FLOW_CONTROL, 20, 26],
  ['flowcontrol.apiserver.k8s.io/v1beta2', FLOW_CONTROL, 23, 29],
  ['flowcontrol.apiserver.k8s.io/v1beta3', FLOW_CONTROL, 26, 32],
  ['networking.k8s.io/v1', 'NetworkPolicy'],
  ['networking.k8s.io/v1', 'Ingress IngressClass', 19],
  ['networking.k8s.io/v1', 'IPAddress ServiceCIDR', 33],
  ['networking.k8s.io/v1beta1', 'Ingress IngressClass', 0, 22],
  ['node.k8s.io/v1', 'RuntimeClass', 20],
  ['node.k8s.io/v1beta1', 'RuntimeClass', 0, 25],
  ['policy/v1', 'PodDisruptionBudget', 21],
  ['policy/v1beta1', 'PodDisruptionBudget PodSecurityPolicy', 0, 25],
  ['rbac.authorization.k8s.io/v1', RBAC],
  ['rbac.authorization.k8s.io/v1beta1', RBAC, 0, 22],
  ['resource.k8s.io/v1', 'DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice', 34],
  ['scheduling.k8s.io/v1', 'PriorityClass'],
  ['scheduling.k8s.io/v1beta1', 'PriorityClass', 0, 22],
  ['storage.k8s.io/v1', 'CSIDriver CSINode StorageClass VolumeAttachment'],
  ['storage.k8s.io/v1', 'CSIStorageCapacity', 24],
  ['storage.k8s.io/v1', 'VolumeAttributesClass', 34],
  ['storage.k8s.io/v1beta1', 'CSIDriver CSINode StorageClass VolumeAttachment', 0, 22],
  ['storage.k8s.io/v1beta1', 'CSIStorageCapacity', 21, 27],
];

function servedBy(version: string, rows: readonly Row[]): string[] {
  const minor = parseInt(version.split('.')[1] ?? '');
  return rows
    .filter(([, , since = 0, until = Infinity]) => since <= minor && minor < until)
    .flatMap(([groupVersion, kinds]) => kinds.split(' ').map((kind) => `${groupVersion}/${kind}`));
}

/** Each is GROUP/VERSION/KIND. */
export const storedApisOf = (version: string): string[] => servedBy(version, STORED);
export const unreportedApisOf = (version: string): string[] => servedBy(version, UNREPORTED);
