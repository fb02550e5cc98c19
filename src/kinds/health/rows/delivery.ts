// Delivery, pipelines and cloud resources.
import type { HealthRow } from '../row.js';

export const DELIVERY_ROWS: readonly HealthRow[] = [
  {
    groups: 'argoproj.io',
    kinds: 'Rollout',
    status: 'Required',
    checks: [
      {
        path: 'status.phase',
        Healthy: ['Healthy'],
        Reconciling: ['Progressing'],
        Paused: ['Paused'],
        Degraded: ['Degraded'],
      },
    ],
  },
  {
    groups: 'argoproj.io',
    kinds: 'AnalysisRun Experiment Workflow',
    status: 'Required',
    checks: [
      {
        path: 'status.phase',
        Healthy: ['Successful', 'Succeeded'],
        Reconciling: ['Pending', 'Running'],
        Paused: ['Inconclusive'],
        Degraded: ['Failed', 'Error'],
      },
    ],
  },
  {
    groups: 'argoproj.io',
    kinds: 'Application',
    status: 'Required',
    checks: [
      { path: 'status.conditions[InvalidSpecError].message', otherwise: 'NotReady' },
      { path: 'status.conditions[ComparisonError].message', otherwise: 'Impaired' },
      { path: 'status.conditions[SyncError].message', otherwise: 'Impaired' },
      {
        path: 'status.health.status',
        Healthy: ['Healthy'],
        Paused: ['Suspended'],
        NotReady: ['Degraded'],
        otherwise: 'Reconciling',
      },
    ],
  },
  { groups: 'argoproj.io', kinds: 'ApplicationSet EventBus EventSource Sensor', status: 'Required' },
  {
    groups: 'argoproj.io',
    kinds:
      'AnalysisTemplate AppProject ClusterAnalysisTemplate ClusterWorkflowTemplate WorkflowEventBinding WorkflowTemplate',
    status: 'Optional',
  },
  {
    groups: 'argoproj.io',
    kinds: 'CronWorkflow',
    status: 'Optional',
    checks: [
      { path: 'status.conditions[SpecError].status', NotReady: ['True'] },
      { path: 'status.conditions[SubmissionError].status', NotReady: ['True'] },
      { path: 'status.phase', Healthy: ['Active', 'Stopped'] },
    ],
  },

  { groups: '*.toolkit.fluxcd.io', status: 'Required' },
  { groups: 'notification.toolkit.fluxcd.io', kinds: 'Alert Provider', status: 'Optional' },
  {
    groups: 'source.toolkit.fluxcd.io',
    kinds: 'HelmRepository',
    status: 'Required',
    staticIf: { path: 'spec.type', Healthy: ['oci'] },
  },
  {
    groups: 'flagger.app',
    kinds: 'Canary',
    status: 'Required',
    checks: [
      {
        path: 'status.phase',
        Healthy: ['Initialized', 'Succeeded'],
        Paused: ['Waiting', 'WaitingPromotion'],
        // The fix goes to the Deployment, and the Canary stays Failed until Flagger's next interval. As a final failure,
        // it would halt the Rollout of that fix.
        NotReady: ['Failed'],
        otherwise: 'Reconciling',
        detail: 'status.conditions[Promoted].message',
      },
    ],
  },
  { groups: 'flagger.app', kinds: 'AlertProvider MetricTemplate', status: 'Optional' },
  // A scale set gets a status only when it first has a runner.
  { groups: 'actions.github.com', kinds: 'AutoscalingRunnerSet', status: 'Optional' },
  { groups: 'helm.cattle.io k3s.cattle.io', status: 'Optional' },

  { groups: 'tekton.dev triggers.tekton.dev', status: 'Optional' },
  {
    groups: 'tekton.dev',
    kinds: 'CustomRun PipelineRun TaskRun',
    status: 'Required',
    checks: [
      { path: 'status.conditions[Succeeded].status', Healthy: ['True'], Degraded: ['False'], otherwise: 'Reconciling' },
    ],
  },
  { groups: 'triggers.tekton.dev', kinds: 'EventListener', status: 'Required' },
  { groups: 'operator.tekton.dev', status: 'Required' },

  { groups: '*.crossplane.io *.upbound.io', status: 'Required' },
  {
    groups: '*.crossplane.io *.upbound.io',
    kinds: `ClusterProviderConfig Composition CompositionRevision ControllerConfig DeploymentRuntimeConfig
      EnvironmentConfig ImageConfig ProviderConfig ProviderConfigUsage StoreConfig`,
    status: 'Optional',
  },
  {
    groups: '*.services.k8s.aws',
    status: 'Required',
    checks: [
      { path: 'status.conditions[ACK.Terminal].status', Degraded: ['True'] },
      { path: 'status.conditions[ACK.Recoverable].status', NotReady: ['True'] },
      { path: 'status.conditions[ACK.ResourceSynced].status', Healthy: ['True'], otherwise: 'Reconciling' },
    ],
  },
  {
    groups: '*.cnrm.cloud.google.com',
    // The other fields mirror the cloud resource, whose state may be STOPPED or DISABLED by choice.
    checks: [{ path: 'status.conditions[Ready].status', Healthy: ['True'] }],
  },
];
