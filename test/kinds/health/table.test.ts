import { expect, test } from 'vitest';
import { canonicalJson } from '../../../src/base/json.js';
import { byChecks } from '../../../src/kinds/health/checks.js';
import { health } from '../../../src/kinds/health/health.js';
import { HEALTH_ROWS, keysOfRow, rowOf } from '../../../src/kinds/health/table.js';
import { has, judged, object } from './objects.js';

const [OK, WORKING, PAUSED] = ['Healthy', 'Unknown/Reconciling', 'Unknown/Paused'];
const [IMPAIRED, DOWN, FINAL] = ['Unhealthy/Impaired', 'Unhealthy/NotReady', 'Unhealthy/Degraded'];
const phase = (value: string, rest = {}) => ({ phase: value, ...rest });

// prettier-ignore
const cases: Record<string, [verdict: string, status: object, spec?: object][]> = {
  'Rollout.argoproj.io': [[OK, phase('Healthy')], [PAUSED, phase('Paused'), { paused: true }], [FINAL, phase('Degraded')],
    ['Unknown/StaleStatus', phase('Healthy', { observedGeneration: '1' })]],
  'Workflow.argoproj.io': [[WORKING, phase('Running')], [FINAL, phase('Error')], [OK, phase('Succeeded', has('PodRunning=False'))]],
  'Application.argoproj.io': [[OK, { health: { status: 'Healthy' }, sync: { status: 'OutOfSync' } }], [WORKING, { health: { status: 'Missing' } }],
    [IMPAIRED, { health: { status: 'Healthy' }, conditions: [{ type: 'ComparisonError', message: 'no such path' }] }]],
  'CronWorkflow.argoproj.io': [[DOWN, has('SpecError=True')], [OK, phase('Stopped', { failed: 3 })]],
  'Canary.flagger.app': [[OK, phase('Initialized')], [WORKING, phase('Finalising')], [PAUSED, phase('WaitingPromotion')], [DOWN, phase('Failed')]],
  'Kustomization.kustomize.toolkit.fluxcd.io': [[PAUSED, { observedGeneration: -1 }, { suspend: true }]],
  'PipelineRun.tekton.dev': [[WORKING, has('Succeeded=Unknown/Running')], [FINAL, has('Succeeded=False/CouldntGetTask')]],
  'Bucket.s3.services.k8s.aws': [[FINAL, has('ACK.Terminal=True')], [WORKING, has('ACK.ResourceSynced=False')],
    ['Unknown/AwaitingStatus', { ackResourceMetadata: { region: 'eu-west-1' } }]],
  'SQLInstance.sql.cnrm.cloud.google.com': [[OK, { state: 'SUSPENDED', ...has('Ready=True/UpToDate') }], [DOWN, has('Ready=False/UpdateFailed')]],

  'VirtualService.networking.istio.io': [[IMPAIRED, { validationMessages: [{ level: 'ERROR' }] }],
    [OK, { observedGeneration: '1', validationMessages: [{ level: 'WARNING' }] }]],
  'GatewayClass.gateway.networking.k8s.io': [[OK, has('Accepted=True', 'SupportedVersion=False/UnsupportedVersion')],
    [IMPAIRED, has('Accepted=False/UnsupportedVersion')]],
  'Upstream.gloo.solo.io': [[OK, { state: 1 }], [IMPAIRED, { statuses: { a: { state: 'Accepted' }, b: { state: 2 } } }]],
  'Route.route.openshift.io': [[OK, { ingress: [has('Admitted=True')] }], [IMPAIRED, { ingress: [has('Admitted=False')] }]],
  'CiliumLoadBalancerIPPool.cilium.io': [[OK, has('cilium.io/PoolConflict=False', 'cilium.io/IPsAvailable=Unknown')],
    [IMPAIRED, has('cilium.io/PoolConflict=True')]],

  'Certificate.cert-manager.io': [[OK, has('Ready=True', 'Issuing=True/Renewing')], [DOWN, has('Ready=False', 'Issuing=False/Failed')],
    ['Unhealthy/Reconciling', has('Ready=False/DoesNotExist', 'Issuing=True')]],
  'K8sRequiredLabels.constraints.gatekeeper.sh': [[OK, { byPod: [{ id: 'a' }], violations: [{ message: 'no owner' }] }],
    [IMPAIRED, { byPod: [{ id: 'a', errors: [{ message: 'bad rego' }] }] }]],
  'Policy.policy.open-cluster-management.io': [[IMPAIRED, { compliant: 'NonCompliant' }]],
  'Prometheus.monitoring.coreos.com': [[OK, has('Available=True', 'Reconciled=True')], [WORKING, has('Available=Degraded')],
    [IMPAIRED, has('Available=True', 'Reconciled=False')]],
  'VMAgent.operator.victoriametrics.com': [[OK, { updateStatus: 'operational' }], [WORKING, { updateStatus: 'expanding' }]],
  'Grafana.grafana.integreatly.org': [[OK, { stage: 'complete', stageStatus: 'success' }], [WORKING, { stage: 'service', stageStatus: 'success' }]],
  'GrafanaFolder.grafana.integreatly.org': [[IMPAIRED, { NoMatchingInstances: true }]],
  'ScaledObject.keda.sh': [[OK, has('Ready=True', 'Active=False')], [OK, has('Ready=Unknown', 'Paused=True')], [IMPAIRED, has('Ready=True', 'Fallback=True')]],
  'VerticalPodAutoscaler.autoscaling.k8s.io': [[OK, has('NoPodsMatched=True', 'RecommendationProvided=False')], [IMPAIRED, has('ConfigUnsupported=True')]],
  'NodePool.karpenter.sh': [[OK, has('Ready=True', 'NodeRegistrationHealthy=False/RegistrationFailed')], [DOWN, has('Ready=False/NodeClassNotReady')]],
  'Machine.cluster.x-k8s.io': [[FINAL, phase('Failed')], [WORKING, phase('Provisioning')], [WORKING, phase('Provisioned')]],
  'MachineDeployment.cluster.x-k8s.io': [[FINAL, phase('Failed')], [OK, phase('Running')]],
  'Cluster.provisioning.cattle.io': [[OK, has('Ready=True', 'Pending=True', 'Updated=True')], [WORKING, has('Ready=True', 'Updated=Unknown')]],
  'Order.acme.cert-manager.io': [[WORKING, { state: 'ready' }], [OK, { state: 'valid' }]],
  'ClusterServiceVersion.operators.coreos.com': [[WORKING, phase('InstallReady')], [OK, phase('Succeeded')]],
  'Subscription.operators.coreos.com': [[DOWN, { installedCSV: 'a.v1', ...has('BundleUnpackFailed=True') }],
    [OK, { state: 'UpgradePending', installedCSV: 'a.v1' }], [WORKING, { state: 'UpgradePending' }], [DOWN, has('ResolutionFailed=True')]],
  'CatalogSource.operators.coreos.com': [[DOWN, { connectionState: { lastObservedState: 'TRANSIENT_FAILURE' } }]],
  'IngressController.operator.openshift.io': [[WORKING, has('Available=True'), { replicas: 2 }], [OK, { availableReplicas: 2, ...has('Available=True') }, { replicas: 2 }]],

  'Cluster.postgresql.cnpg.io': [[OK, phase('Cluster in healthy state', has('Ready=True'))], [WORKING, phase('Failing over')],
    [WORKING, phase('Switchover in progress')], [WORKING, phase('Primary instance is being restarted in-place', has('Ready=True'))],
    [OK, has('Ready=False', 'cnpg.io/hibernation=True')], [IMPAIRED, has('Ready=True', 'ContinuousArchiving=False')]],
  'ClickHouseInstallation.clickhouse.altinity.com': [[OK, { status: 'Completed', errors: ['an old error'] }], [FINAL, { status: 'Aborted' }]],
  'Backup.k8s.mariadb.com': [[OK, has('Complete=False/CronJobScheduled')], [WORKING, has('Complete=False/JobRunning')]],
  'RedisOpsRequest.ops.kubedb.com': [[OK, phase('Successful', has('Progressing=True'))], [FINAL, phase('Failed')]],
  'postgresql.acid.zalan.do': [[OK, { PostgresClusterStatus: 'Running' }], [DOWN, { PostgresClusterStatus: 'CreateFailed' }]],
  'PerconaXtraDBCluster.pxc.percona.com': [[OK, { state: 'ready', ...has('error=True', 'initializing=True') }], [DOWN, { state: 'error' }]],
  'Elasticsearch.elasticsearch.k8s.elastic.co': [[OK, phase('Ready', { health: 'green' })], [DOWN, phase('Ready', { health: 'red' })],
    [WORKING, phase('MigratingData', { health: 'green' })],
    [OK, phase('Ready', { health: 'yellow', availableNodes: 1 })], [WORKING, phase('Ready', { health: 'yellow', availableNodes: 3 })]],
  'Kafka.kafka.strimzi.io': [[WORKING, has('NotReady=True/Creating')], [DOWN, has('NotReady=True/TimeoutException')]],
  'KafkaRebalance.kafka.strimzi.io': [[OK, has('ProposalReady=True')]],
  'RabbitmqCluster.rabbitmq.com': [[OK, has('AllReplicasReady=True', 'NoWarnings=False')], [WORKING, has('AllReplicasReady=False', 'ClusterAvailable=True')],
    [OK, has('AllReplicasReady=False/ScaledToZero', 'ClusterAvailable=False')]],
  'CephCluster.ceph.rook.io': [[OK, phase('Ready', has('Progressing=True'))], [IMPAIRED, phase('Ready', { ceph: { health: 'HEALTH_WARN' } })]],
  'CephBlockPool.ceph.rook.io': [[OK, phase('Ready', has('Failure=True'))], [DOWN, phase('Failure')]],
  'Volume.longhorn.io': [[OK, { state: 'detached', robustness: 'unknown' }], [IMPAIRED, { state: 'attached', robustness: 'degraded' }]],
  'Backup.velero.io': [[WORKING, phase('FinalizingPartiallyFailed')], [FINAL, phase('PartiallyFailed')], [OK, phase('Completed')]],

  'SidecarSet.apps.kruise.io': [[WORKING, { matchedPods: 2 }], [OK, { matchedPods: 0, observedGeneration: 2 }]],
  'Rollout.rollouts.kruise.io': [[PAUSED, phase('Progressing', { canaryStatus: { currentStepState: 'StepPaused' } })], [OK, phase('Healthy')]],
  'InferenceService.serving.kserve.io': [[IMPAIRED, { ...has('Ready=True'), modelStatus: { transitionStatus: 'BlockedByFailedLoad' } }],
    [OK, has('Ready=False', 'Stopped=True')]],
  'SparkApplication.sparkoperator.k8s.io': [[OK, { applicationState: { state: 'RUNNING' } }], [DOWN, { applicationState: { state: 'SUBMISSION_FAILED' } }]],
  'ScheduledSparkApplication.sparkoperator.k8s.io': [[OK, { scheduleState: 'Scheduled' }]],
  'FlinkDeployment.flink.apache.org': [[OK, { jobStatus: { state: 'SUSPENDED' }, jobManagerDeploymentStatus: 'MISSING' }],
    [WORKING, { jobManagerDeploymentStatus: 'DEPLOYED_NOT_READY' }]],
  'RayJob.ray.io': [[WORKING, { jobDeploymentStatus: 'Running' }], [FINAL, { jobDeploymentStatus: 'Complete', jobStatus: 'FAILED' }]],
  'RayCluster.ray.io': [[OK, has('RayClusterSuspended=True', 'HeadPodReady=False')], [OK, { state: 'ready' }]],
  'TestRun.k6.io': [[OK, { stage: 'finished', ...has('TestRunRunning=False') }], [FINAL, { stage: 'error' }], [WORKING, { stage: 'started' }]],
  'Application.core.oam.dev': [[OK, { status: 'running' }], [WORKING, { status: 'runningWorkflow', ...has('Ready=True') }]],
  'PyTorchJob.kubeflow.org': [[WORKING, has('Created=True', 'Running=True')], [OK, has('Running=False', 'Succeeded=True')]],
  'VirtualMachine.kubevirt.io': [[OK, { printableStatus: 'Running', ...has('Ready=True', 'LiveMigratable=False') }],
    [OK, { printableStatus: 'Stopped', ...has('Ready=False/VMINotExists') }, { runStrategy: 'Manual' }],
    [DOWN, { printableStatus: 'ErrorUnschedulable', ...has('Ready=False') }]],
  'VirtualMachineInstance.kubevirt.io': [[OK, has('Ready=True', 'AgentConnected=False')]],
  'DataVolume.cdi.kubevirt.io': [[OK, phase('WaitForFirstConsumer', has('Ready=False'))], [WORKING, phase('ImportInProgress')]],
};

const rows = Object.entries(cases).flatMap(([kind, list]) =>
  list.map(([verdict, status, spec]) => ({
    verdict,
    live: object(kind, status, spec),
    name: `${kind} ${canonicalJson(status)}`,
  })),
);

test.each(rows)('$name is $verdict', ({ live, verdict }) => expect(judged(live)).toBe(verdict));

test('the checks of each row decide at least one case', () => {
  const decided = new Set(
    rows.filter(({ live }) => byChecks(rowOf(live)?.checks ?? [], live)).map(({ live }) => rowOf(live)),
  );
  expect(HEALTH_ROWS.filter((row) => row.checks && !decided.has(row)).flatMap(keysOfRow)).toEqual([]);
});

test('no kind is in two rows', () => {
  const keys = HEALTH_ROWS.flatMap(keysOfRow);
  expect(keys.filter((key, index) => keys.indexOf(key) !== index || !/^\S+ \S+$/.test(key))).toEqual([]);
});

test('a row takes the explanation from where its kind keeps it', () => {
  const conditions = [{ type: 'Promoted', status: 'False', message: 'Canary analysis failed' }];
  expect(health(object('Canary.flagger.app', { phase: 'Failed', conditions })).message).toBe(
    'status.phase is Failed: Canary analysis failed',
  );
});
