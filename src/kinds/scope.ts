import { groupKindOf, groupOf, type Manifest } from '../api/kubernetes/identity.js';
import { stringAt } from '../base/json.js';

export type Scope = 'Namespaced' | 'Cluster';

type KindsByGroup = Record<string, string>;

const NAMESPACED: KindsByGroup = {
  '': 'Binding ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount',
  apps: 'ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet',
  'authorization.k8s.io': 'LocalSubjectAccessReview',
  autoscaling: 'HorizontalPodAutoscaler',
  batch: 'CronJob Job',
  'certificates.k8s.io': 'PodCertificateRequest',
  'coordination.k8s.io': 'Lease LeaseCandidate',
  'discovery.k8s.io': 'EndpointSlice',
  'events.k8s.io': 'Event',
  'networking.k8s.io': 'Ingress NetworkPolicy',
  policy: 'PodDisruptionBudget',
  'rbac.authorization.k8s.io': 'Role RoleBinding',
  'resource.k8s.io': 'ResourceClaim ResourceClaimTemplate',
  'storage.k8s.io': 'CSIStorageCapacity',
};

const CLUSTER_SCOPED: KindsByGroup = {
  '': 'ComponentStatus Namespace Node PersistentVolume',
  'admissionregistration.k8s.io':
    'MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration',
  'apiextensions.k8s.io': 'CustomResourceDefinition',
  'apiregistration.k8s.io': 'APIService',
  'authentication.k8s.io': 'SelfSubjectReview TokenReview',
  'authorization.k8s.io': 'SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview',
  'certificates.k8s.io': 'CertificateSigningRequest ClusterTrustBundle',
  'flowcontrol.apiserver.k8s.io': 'FlowSchema PriorityLevelConfiguration',
  'internal.apiserver.k8s.io': 'StorageVersion',
  'networking.k8s.io': 'IPAddress IngressClass ServiceCIDR',
  'node.k8s.io': 'RuntimeClass',
  policy: 'PodSecurityPolicy',
  'rbac.authorization.k8s.io': 'ClusterRole ClusterRoleBinding',
  'resource.k8s.io': 'DeviceClass DeviceTaintRule ResourceSlice',
  'scheduling.k8s.io': 'PriorityClass',
  'storage.k8s.io': 'CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass',
  'storagemigration.k8s.io': 'StorageVersionMigration',
};

/** Cluster-scoped kinds whose CRDs are commonly installed apart from the source. */
const THIRD_PARTY_CLUSTER_SCOPED: KindsByGroup = {
  'apiextensions.crossplane.io': 'CompositeResourceDefinition Composition EnvironmentConfig',
  'cert-manager.io': 'ClusterIssuer',
  'cilium.io': 'CiliumClusterwideNetworkPolicy CiliumL2AnnouncementPolicy CiliumLoadBalancerIPPool',
  'crd.projectcalico.org': 'BGPConfiguration BGPPeer FelixConfiguration GlobalNetworkPolicy GlobalNetworkSet IPPool',
  'external-secrets.io': 'ClusterExternalSecret ClusterSecretStore',
  'gateway.networking.k8s.io': 'GatewayClass',
  'karpenter.k8s.aws': 'EC2NodeClass',
  'karpenter.sh': 'NodeClaim NodePool',
  'kueue.x-k8s.io': 'AdmissionCheck ClusterQueue ResourceFlavor WorkloadPriorityClass',
  'kyverno.io': 'ClusterCleanupPolicy ClusterPolicy',
  'operator.tigera.io': 'APIServer Installation',
  'pkg.crossplane.io': 'Configuration DeploymentRuntimeConfig Function Provider',
  'policy.networking.k8s.io': 'AdminNetworkPolicy BaselineAdminNetworkPolicy',
  'projectcalico.org': 'BGPConfiguration BGPPeer FelixConfiguration GlobalNetworkPolicy GlobalNetworkSet IPPool',
  'security.openshift.io': 'SecurityContextConstraints',
  'snapshot.storage.k8s.io': 'VolumeSnapshotClass VolumeSnapshotContent',
  'templates.gatekeeper.sh': 'ConstraintTemplate',
  'trust.cert-manager.io': 'Bundle',
};

/** Groups in which every kind is cluster-scoped. */
const CLUSTER_SCOPED_GROUPS = new Set(['constraints.gatekeeper.sh', 'mutations.gatekeeper.sh']);

export interface KindScope {
  readonly group: string;
  readonly kind: string;
  readonly scope: Scope;
}

function rowsOf(table: KindsByGroup, scope: Scope): KindScope[] {
  return Object.entries(table).flatMap(([group, kinds]) => kinds.split(' ').map((kind) => ({ group, kind, scope })));
}

function byGroupKind(rows: readonly KindScope[]): Map<string, Scope> {
  return new Map(rows.map(({ group, kind, scope }) => [group ? `${kind}.${group}` : kind, scope]));
}

export const BUILT_IN_KINDS: readonly KindScope[] = [
  ...rowsOf(NAMESPACED, 'Namespaced'),
  ...rowsOf(CLUSTER_SCOPED, 'Cluster'),
];

const BUILT_IN = byGroupKind(BUILT_IN_KINDS);
const THIRD_PARTY = byGroupKind(rowsOf(THIRD_PARTY_CLUSTER_SCOPED, 'Cluster'));

interface Typed {
  readonly apiVersion: string;
  readonly kind: string;
}

export function builtInScope(type: Typed): Scope | undefined {
  return BUILT_IN.get(groupKindOf(type));
}

/** The kind that a CustomResourceDefinition defines. Undefined for any other object. */
export function definedKind(manifest: Manifest): KindScope | undefined {
  if (groupKindOf(manifest) !== 'CustomResourceDefinition.apiextensions.k8s.io') return undefined;
  const group = stringAt(manifest, 'spec', 'group');
  const kind = stringAt(manifest, 'spec', 'names', 'kind');
  const scope = stringAt(manifest, 'spec', 'scope') === 'Cluster' ? 'Cluster' : 'Namespaced';
  return group && kind ? { group, kind, scope } : undefined;
}

/**
 * Tells whether a kind is namespaced, from built-in tables and the CRDs in the source. The hub has no cluster to ask.
 */
export class Scopes {
  readonly #defined: ReadonlyMap<string, Scope>;

  constructor(defined: readonly KindScope[] = []) {
    this.#defined = byGroupKind(defined);
  }

  known(type: Typed): Scope | undefined {
    const groupKind = groupKindOf(type);
    if (CLUSTER_SCOPED_GROUPS.has(groupOf(type.apiVersion))) return 'Cluster';
    return BUILT_IN.get(groupKind) ?? this.#defined.get(groupKind) ?? THIRD_PARTY.get(groupKind);
  }

  /**
   * The namespace that an object will be in, given the one in its manifest; undefined if it is cluster-scoped. An
   * unknown kind is guessed to be cluster-scoped if it has no namespace and its name starts with "Cluster".
   */
  namespaceOf(type: Typed, written: string | undefined): string | undefined {
    const scope = this.known(type) ?? (!written && /^Cluster[A-Z]/.test(type.kind) ? 'Cluster' : 'Namespaced');
    return scope === 'Cluster' ? undefined : written || 'default';
  }
}
