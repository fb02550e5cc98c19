// Kinds that run pods or virtual machines.
import type { HealthRow } from '../row.js';

export const WORKLOAD_ROWS: readonly HealthRow[] = [
  {
    groups: 'apps.kruise.io',
    kinds: 'BroadcastJob CloneSet DaemonSet StatefulSet UnitedDeployment',
    status: 'Required',
  },
  {
    groups: 'apps.kruise.io',
    kinds: 'AdvancedCronJob PersistentPodState PodProbeMarker WorkloadSpread',
    status: 'Optional',
  },
  {
    groups: 'apps.kruise.io',
    kinds: 'SidecarSet',
    status: 'Optional',
    checks: [
      {
        path: 'status.readyPods',
        is: 'less',
        than: 'status.matchedPods',
        then: 'Reconciling',
        message: 'Some pods with the sidecar are not ready.',
      },
    ],
  },
  {
    groups: 'rollouts.kruise.io',
    kinds: 'Rollout',
    status: 'Required',
    checks: [
      { path: 'status.canaryStatus.currentStepState', Paused: ['StepPaused'] },
      { path: 'status.conditions[Succeeded].status', NotReady: ['False'] },
    ],
  },
  { groups: 'serving.knative.dev', status: 'Required' },
  {
    groups: 'serving.kserve.io',
    kinds: 'ClusterServingRuntime ClusterStorageContainer ServingRuntime',
    status: 'Optional',
  },
  {
    groups: 'serving.kserve.io',
    kinds: 'InferenceService',
    status: 'Required',
    checks: [
      { path: 'status.conditions[Stopped].status', Healthy: ['True'] },
      {
        path: 'status.modelStatus.transitionStatus',
        Impaired: ['BlockedByFailedLoad', 'InvalidSpec'],
        detail: 'status.modelStatus.lastFailureInfo.message',
      },
    ],
  },
  {
    groups: 'sparkoperator.k8s.io',
    kinds: 'SparkApplication',
    status: 'Required',
    checks: [
      {
        path: 'status.applicationState.state',
        // A streaming application never completes.
        Healthy: ['RUNNING', 'COMPLETED', 'SUSPENDED'],
        NotReady: ['FAILING', 'SUBMISSION_FAILED'],
        Degraded: ['FAILED'],
        otherwise: 'Reconciling',
      },
    ],
  },
  {
    groups: 'sparkoperator.k8s.io',
    kinds: 'ScheduledSparkApplication',
    checks: [{ path: 'status.scheduleState', Healthy: ['Scheduled'], NotReady: ['FailedValidation'] }],
  },
  {
    groups: 'flink.apache.org',
    kinds: 'FlinkDeployment FlinkSessionJob',
    status: 'Required',
    checks: [
      {
        path: 'status.lifecycleState',
        Healthy: ['SUSPENDED'],
        Reconciling: ['CREATED', 'UPGRADING'],
        Impaired: ['ROLLED_BACK'],
      },
      { path: 'status.jobStatus.state', Healthy: ['SUSPENDED', 'FINISHED'], Reconciling: ['CREATED'] },
      { path: 'status.jobManagerDeploymentStatus', Reconciling: ['DEPLOYING', 'DEPLOYED_NOT_READY'] },
    ],
  },
  {
    groups: 'ray.io',
    kinds: 'RayJob',
    status: 'Required',
    checks: [
      {
        path: 'status.jobDeploymentStatus',
        Degraded: ['Failed', 'ValidationFailed'],
        Paused: ['Suspended'],
        Reconciling: ['Initializing', 'Running', 'Retrying', 'Suspending', 'Waiting'],
      },
      { path: 'status.jobStatus', Healthy: ['SUCCEEDED'], Degraded: ['FAILED', 'STOPPED'] },
    ],
  },
  {
    groups: 'ray.io',
    kinds: 'RayCluster',
    status: 'Required',
    checks: [{ path: 'status.conditions[RayClusterSuspended].status', Healthy: ['True'] }],
  },
  {
    groups: 'kubeflow.org',
    kinds: 'JAXJob MPIJob PaddleJob PyTorchJob TFJob XGBoostJob',
    status: 'Required',
    checks: [
      { path: 'status.conditions[Failed].status', Degraded: ['True'] },
      { path: 'status.conditions[Succeeded].status', Healthy: ['True'] },
      { path: 'status.conditions[Suspended].status', Paused: ['True'] },
      { path: 'status.conditions[Running].status', otherwise: 'Reconciling' },
      { path: 'status.conditions[Created].status', otherwise: 'Reconciling' },
    ],
  },
  {
    groups: 'kubevirt.io',
    kinds: 'VirtualMachine',
    status: 'Required',
    checks: [
      { path: 'status.conditions[Failure].status', NotReady: ['True'] },
      // A machine is Stopped only by choice. One that cannot start has a status that names the error.
      { path: 'status.printableStatus', Healthy: ['Running', 'Migrating', 'Stopped'], Paused: ['Paused'] },
    ],
  },
  {
    groups: 'kubevirt.io',
    kinds: 'VirtualMachineInstance',
    status: 'Required',
    checks: [{ path: 'status.conditions[Ready].status', Healthy: ['True'] }],
  },
  { groups: 'instancetype.kubevirt.io', status: 'Optional' },
  {
    groups: 'cdi.kubevirt.io',
    kinds: 'DataVolume',
    // Like a claim, a volume that waits for its first consumer is as it should be.
    checks: [{ path: 'status.phase', Healthy: ['Succeeded', 'WaitForFirstConsumer', 'PendingPopulation'] }],
  },
  { groups: 'jobset.x-k8s.io', status: 'Required' },
  {
    groups: 'k6.io',
    kinds: 'TestRun',
    status: 'Required',
    checks: [{ path: 'status.stage', Healthy: ['finished'], Degraded: ['error'], otherwise: 'Reconciling' }],
  },
  {
    groups: 'core.oam.dev',
    kinds: 'Application',
    status: 'Required',
    // `Ready` stays True from the last good run.
    checks: [{ path: 'status.status', Reconciling: ['runningWorkflow'], Paused: ['workflowSuspending'] }],
  },
  { groups: 'dapr.io', status: 'Optional' },
];
