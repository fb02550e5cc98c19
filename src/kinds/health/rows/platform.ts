// Certificates, secrets, policy, monitoring and the cluster's own machines.
import type { HealthRow } from '../row.js';

export const PLATFORM_ROWS: readonly HealthRow[] = [
  {
    groups: 'cert-manager.io',
    status: 'Required',
    checks: [
      { path: 'status.conditions[Denied].status', Degraded: ['True'] },
      // A certificate that is being renewed is still valid.
      { path: 'status.conditions[Ready].status', Healthy: ['True'] },
      { path: 'status.conditions[Issuing].reason', NotReady: ['Failed'] },
    ],
  },
  // An Order is "ready" when it still has to be signed.
  { groups: 'acme.cert-manager.io', checks: [{ path: 'status.state', Reconciling: ['ready'] }] },
  { groups: 'external-secrets.io', status: 'Required' },
  { groups: 'generators.external-secrets.io secrets-store.csi.x-k8s.io', status: 'Optional' },
  { groups: 'secrets.hashicorp.com', kinds: 'CSISecrets VaultAuthGlobal', status: 'Optional' },
  { groups: 'bitnami.com', kinds: 'SealedSecret', status: 'Required' },

  { groups: 'kyverno.io', kinds: 'ClusterPolicy Policy', status: 'Required' },
  {
    groups: 'kyverno.io policies.kyverno.io',
    kinds: 'CleanupPolicy ClusterCleanupPolicy DeletingPolicy NamespacedDeletingPolicy PolicyException',
    status: 'Optional',
  },
  {
    groups: '*.gatekeeper.sh',
    status: 'Optional',
    checks: [
      { path: 'status.byPod[*].errors[*].message', otherwise: 'Impaired' },
      { path: 'status.byPod[*].connectionErrors[*].message', otherwise: 'Impaired' },
      { path: 'status.created', Reconciling: [false] },
      // Violations are those of other objects.
      { path: 'status.byPod[*].id', otherwise: 'Healthy' },
    ],
  },
  {
    groups: 'policy.open-cluster-management.io',
    checks: [
      { path: 'status.compliant', Healthy: ['Compliant'], Impaired: ['NonCompliant'], Reconciling: ['Pending'] },
    ],
  },

  { groups: 'monitoring.coreos.com', status: 'Optional' },
  {
    groups: 'monitoring.coreos.com',
    kinds: 'Alertmanager Prometheus PrometheusAgent ThanosRuler',
    checks: [
      { path: 'status.conditions[Reconciled].status', Impaired: ['False'] },
      { path: 'status.conditions[Available].status', Reconciling: ['Degraded'] },
    ],
  },
  { groups: 'monitoring.googleapis.com azmonitoring.coreos.com monitoring.grafana.com', status: 'Optional' },
  { groups: 'operator.victoriametrics.com', checks: [{ path: 'status.updateStatus', Healthy: ['operational'] }] },
  { groups: 'opentelemetry.io', kinds: 'Instrumentation', status: 'Optional' },
  { groups: 'logging.banzaicloud.io fluentbit.fluent.io fluentd.fluent.io', status: 'Optional' },
  {
    groups: 'grafana.integreatly.org',
    kinds: 'Grafana',
    status: 'Required',
    checks: [
      { path: 'status.stageStatus', NotReady: ['failed'], Reconciling: ['in progress'], detail: 'status.lastMessage' },
      { path: 'status.stage', Healthy: ['complete'], otherwise: 'Reconciling' },
    ],
  },
  { groups: 'grafana.integreatly.org', checks: [{ path: 'status.NoMatchingInstances', Impaired: [true] }] },

  {
    groups: 'keda.sh',
    kinds: 'ScaledJob ScaledObject',
    status: 'Required',
    checks: [
      { path: 'status.conditions[Paused].status', Healthy: ['True'] },
      { path: 'status.conditions[Fallback].status', Impaired: ['True'] },
      { path: 'status.conditions[Ready].status', Healthy: ['True'] },
    ],
  },
  { groups: 'keda.sh', kinds: 'ClusterTriggerAuthentication TriggerAuthentication', status: 'Optional' },
  {
    groups: 'autoscaling.k8s.io',
    status: 'Optional',
    // As with a HorizontalPodAutoscaler, it is ordinary to have no pods or no metrics.
    checks: [
      { path: 'status.conditions[ConfigUnsupported].status', Impaired: ['True'] },
      { path: 'status.conditions[*].type', otherwise: 'Healthy' },
    ],
  },
  {
    groups: 'karpenter.sh karpenter.k8s.aws karpenter.azure.com',
    kinds: 'AKSNodeClass EC2NodeClass NodeClaim NodePool',
    status: 'Required',
    checks: [{ path: 'status.conditions[Ready].status', Healthy: ['True'] }],
  },
  { groups: 'karpenter.sh karpenter.k8s.aws', kinds: 'AWSNodeTemplate Provisioner', status: 'Optional' },
  {
    groups: 'cluster.x-k8s.io',
    kinds: 'Cluster MachineDeployment MachinePool',
    status: 'Required',
    checks: [{ path: 'status.phase', Degraded: ['Failed'], detail: 'status.failureMessage' }],
  },
  {
    groups: 'cluster.x-k8s.io machine.openshift.io',
    kinds: 'Machine',
    status: 'Required',
    // A machine that is only Provisioned has not joined as a node.
    checks: [
      { path: 'status.phase', Reconciling: ['Provisioned'], Degraded: ['Failed'], detail: 'status.failureMessage' },
    ],
  },
  {
    groups: 'provisioning.cattle.io management.cattle.io',
    kinds: 'Cluster',
    status: 'Required',
    // Rancher sets a step's condition to True when the step is over, so a healthy cluster has `Pending=True`.
    checks: [
      { path: 'status.conditions[Stalled].status', NotReady: ['True'] },
      { path: 'status.conditions[Updated].status', Reconciling: ['Unknown'], Impaired: ['False'] },
      { path: 'status.conditions[Ready].status', Healthy: ['True'] },
    ],
  },
  { groups: 'kueue.x-k8s.io', kinds: 'Cohort ResourceFlavor Topology WorkloadPriorityClass', status: 'Optional' },
  { groups: 'nfd.k8s-sigs.io', status: 'Optional' },

  {
    groups: 'operators.coreos.com',
    kinds: 'Subscription',
    checks: [
      { path: 'status.conditions[ResolutionFailed].status', NotReady: ['True'] },
      { path: 'status.conditions[InstallPlanFailed].status', NotReady: ['True'] },
      { path: 'status.conditions[BundleUnpackFailed].status', NotReady: ['True'] },
      // With manual approval, an installed operator has a pending upgrade most of the time.
      { path: 'status.installedCSV', otherwise: 'Healthy' },
      { path: 'status.state', Healthy: ['AtLatestKnown'], NotReady: ['UpgradeFailed'], otherwise: 'Reconciling' },
    ],
  },
  {
    groups: 'operators.coreos.com',
    kinds: 'ClusterServiceVersion InstallPlan',
    status: 'Required',
    checks: [{ path: 'status.phase', Reconciling: ['InstallReady'], Paused: ['RequiresApproval'] }],
  },
  {
    groups: 'operators.coreos.com',
    kinds: 'CatalogSource',
    checks: [
      {
        path: 'status.connectionState.lastObservedState',
        Healthy: ['READY', 'IDLE'],
        NotReady: ['TRANSIENT_FAILURE'],
        otherwise: 'Reconciling',
      },
    ],
  },
  { groups: 'operators.coreos.com', kinds: 'OperatorGroup', status: 'Optional' },
  {
    groups: `authorization.openshift.io config.openshift.io console.openshift.io image.openshift.io quota.openshift.io
      security.openshift.io template.openshift.io user.openshift.io`,
    status: 'Optional',
  },
  {
    groups: 'operator.openshift.io',
    kinds: 'IngressController',
    status: 'Required',
    checks: [
      { path: 'status.conditions[Degraded].status', Impaired: ['True'] },
      {
        path: 'status.availableReplicas',
        is: 'less',
        than: 'spec.replicas',
        then: 'Reconciling',
        message: 'Some replicas of the router are not available.',
      },
    ],
  },
];
