// Databases, queues, storage and backups.
import type { HealthRow } from '../row.js';

export const DATA_ROWS: readonly HealthRow[] = [
  {
    groups: 'postgresql.cnpg.io',
    kinds: 'Cluster',
    status: 'Required',
    checks: [
      { path: 'status.conditions[cnpg.io/hibernation].status', Healthy: ['True'] },
      { path: 'status.conditions[ContinuousArchiving].status', Impaired: ['False'] },
      {
        path: 'status.phase',
        Reconciling: [
          'Failing over',
          'Primary instance is being restarted in-place',
          'Primary instance is being restarted without a switchover',
        ],
        Paused: ['Waiting for user action', 'Cluster upgrade delayed'],
      },
    ],
  },
  { groups: 'postgresql.cnpg.io', kinds: 'ClusterImageCatalog ImageCatalog ScheduledBackup', status: 'Optional' },
  { groups: 'barmancloud.cnpg.io', status: 'Optional' },
  {
    groups: 'acid.zalan.do',
    kinds: 'postgresql',
    status: 'Required',
    checks: [
      {
        path: 'status.PostgresClusterStatus',
        Healthy: ['Running'],
        Reconciling: ['Creating', 'Updating'],
        Impaired: ['UpdateFailed', 'SyncFailed'],
        NotReady: ['CreateFailed', 'Invalid'],
      },
    ],
  },
  // The list of errors is a history.
  {
    groups: 'clickhouse.altinity.com clickhouse-keeper.altinity.com',
    checks: [{ path: 'status.status', Healthy: ['Completed'] }],
  },
  {
    groups: 'k8s.mariadb.com',
    checks: [{ path: 'status.conditions[Complete].reason', Healthy: ['CronJobScheduled'] }],
  },
  // The conditions are a log of the request's steps.
  { groups: 'ops.kubedb.com', status: 'Required', checks: [{ path: 'status.phase', Healthy: ['Successful'] }] },
  { groups: 'acid.zalan.do', kinds: 'OperatorConfiguration PostgresTeam', status: 'Optional' },
  {
    groups: 'pxc.percona.com psmdb.percona.com ps.percona.com pgv2.percona.com',
    kinds: 'PerconaPGCluster PerconaServerMongoDB PerconaServerMySQL PerconaXtraDBCluster',
    status: 'Required',
    // The conditions are a history, in which each state that the cluster has had stays True.
    checks: [
      {
        path: 'status.state',
        Healthy: ['ready', 'paused'],
        NotReady: ['error'],
        otherwise: 'Reconciling',
      },
    ],
  },
  {
    groups: 'elasticsearch.k8s.elastic.co',
    status: 'Required',
    checks: [
      { path: 'status.phase', NotReady: ['Invalid', 'Stalled'], Reconciling: ['ApplyingChanges', 'MigratingData'] },
      { path: 'status.health', Healthy: ['green'], NotReady: ['red'], Reconciling: ['unknown'] },
      // A single node has nowhere to put the replica of a shard, and so is always yellow.
      { path: 'status.availableNodes', Healthy: [1] },
    ],
  },
  {
    groups: 'kafka.strimzi.io',
    status: 'Required',
    checks: [{ path: 'status.conditions[NotReady].reason', Reconciling: ['Creating'] }],
  },
  { groups: 'kafka.strimzi.io', kinds: 'KafkaNodePool', status: 'Optional' },
  {
    groups: 'kafka.strimzi.io',
    kinds: 'KafkaRebalance',
    checks: [{ path: 'status.conditions[ProposalReady].status', Healthy: ['True'] }],
  },
  { groups: 'rabbitmq.com', status: 'Required' },
  {
    groups: 'rabbitmq.com',
    kinds: 'RabbitmqCluster',
    status: 'Required',
    checks: [
      { path: 'status.conditions[ReconcileSuccess].reason', Reconciling: ['Initializing'] },
      { path: 'status.conditions[ReconcileSuccess].status', Impaired: ['False'] },
      { path: 'status.conditions[AllReplicasReady].reason', Healthy: ['ScaledToZero'] },
      { path: 'status.conditions[ClusterAvailable].status', NotReady: ['False'] },
      { path: 'status.conditions[AllReplicasReady].status', Healthy: ['True'], otherwise: 'Reconciling' },
    ],
  },
  { groups: 'redis.redis.opstreelabs.in', kinds: 'Redis RedisSentinel', status: 'Optional' },

  {
    groups: 'ceph.rook.io',
    kinds: 'CephCluster',
    status: 'Required',
    checks: [
      { path: 'status.ceph.health', NotReady: ['HEALTH_ERR'], Impaired: ['HEALTH_WARN'] },
      { path: 'status.phase', Healthy: ['Ready', 'Connected'] },
    ],
  },
  // Rook keeps the condition of each earlier phase.
  { groups: 'ceph.rook.io', checks: [{ path: 'status.phase', Healthy: ['Ready', 'Connected'] }] },
  { groups: 'ceph.rook.io', kinds: 'CephCOSIDriver', status: 'Optional' },
  { groups: 'csi.ceph.io', status: 'Optional' },
  { groups: 'longhorn.io', kinds: 'RecurringJob Setting', status: 'Optional' },
  {
    groups: 'longhorn.io',
    kinds: 'Volume',
    checks: [
      { path: 'status.robustness', Healthy: ['healthy'], Impaired: ['degraded'], NotReady: ['faulted'] },
      { path: 'status.state', Healthy: ['detached'] },
    ],
  },
  { groups: 'trident.netapp.io', kinds: 'TridentBackendConfig', status: 'Required' },
  {
    groups: 'snapshot.storage.k8s.io groupsnapshot.storage.k8s.io',
    kinds: 'VolumeGroupSnapshotClass VolumeSnapshotClass',
    status: 'Optional',
  },
  {
    groups: 'velero.io',
    kinds: 'Backup Restore',
    status: 'Required',
    checks: [
      {
        path: 'status.phase',
        Healthy: ['Completed'],
        Degraded: ['Failed', 'FailedValidation', 'PartiallyFailed'],
        otherwise: 'Reconciling',
        detail: 'status.failureReason',
      },
    ],
  },
  // Velero can be told not to validate a location, and then writes no phase.
  { groups: 'velero.io', kinds: 'BackupStorageLocation Schedule VolumeSnapshotLocation', status: 'Optional' },
];
