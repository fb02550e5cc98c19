import { describe, expect, it, test } from 'vitest';
import { canonicalJson } from '../../../src/base/json.js';
import { health } from '../../../src/kinds/health/health.js';
import { MESSAGE_LIMIT } from '../../../src/kinds/stable-message.js';
import { has, judged, object } from './objects.js';

const phases = {
  Healthy: `Running, ready, ACTIVE, Succeeded, Completed, Bound, Deployed, Established, InSync, UpToDate, up-to-date,
    Cluster in healthy state, ClusterRunning, UpgradeComplete, ProvisioningSucceeded, NoErrors, NoErrorsFound, OK,
    NoUpdateNeeded, AtLatestKnown, IN_SERVICE, Replicating, Created, RUNNING_PHASE, Online, LoggingEnabled, Scheduled,
    Reconciled, Idle, Watching, Available, SUCCESS, Applied, HEALTH_OK, Installed, PoolingReady, Cached, Mounted,
    CREATE_COMPLETE, ReconcileSuccess, Deployed successfully, Setup complete, Secured, ReadyToUse, Serving, Synced,
    Realized, Secondary, Enforcing`,
  'Unknown/Reconciling': `Pending, creating, UPDATING, InProgress, IN_PROGRESS, in progress, ScalingUp, RollingUpdate,
    WaitingForPodsToBeReady, NotStarted, NotYetCreated, Initializing, Unknown, UpgradeRequired, PENDING_RERUN, Queued, ScalingDown,
    Defragmenting, Setting up primary, yellow, New, CreatingReplicas, Submitted, Terminating, Incomplete, OutOfDate`,
  'Unhealthy/NotReady': `Error, NotReady, NOT_READY, notready, Unhealthy, Unavailable, Degraded, degraded, Invalid, red,
    OutOfSync, CrashLoopBackOff, ReconcileError, Failure, FailedRetrying, Rejected, NonCompliant, TimedOut, HEALTH_WARN,
    NoEndpointsAvailable, NotAllPodsReady, NotFoundError, Unreachable, Offline, QuotaExceeded, PartiallyReady,
    PartialReady, RolledBack, Interrupted`,
  'Unhealthy/Degraded': 'Failed, FAILED, CreateFailed, UPDATE_FAILED, Aborted, ProgressDeadlineExceeded',
  'Unknown/Paused': 'Paused, Suspended, Stopped, Hibernated, Unmanaged',
  'Unknown/UnrecognizedStatus': 'Blue, RolesMaxLimitReached, 第一',
};

test.each(Object.entries(phases))('these phases are %s', (verdict, list) => {
  const others = list.split(/,\s+/).filter((phase) => judged(object('Widget', { phase })) !== verdict);
  expect(others).toEqual([]);
});

const parent = (...conditions: string[]) => ({ controllerName: 'example.com/gateway', ...has(...conditions) });
const counts = (replicas: number, updatedReplicas: number, readyReplicas?: number) => ({
  replicas,
  updatedReplicas,
  readyReplicas,
});
const three = { replicas: 3 };

const cases: Record<string, [status: object, spec?: object][]> = {
  Healthy: [
    [has('Ready=True', 'Stalled=False')],
    [has('Ready=true')],
    [{ conditions: [{ type: 'Ready', status: true }] }],
    [{ conditions: { Ready: { status: 'True' } } }],
    [has('Available=True', 'Progressing=True/NewReplicaSetAvailable', 'Degraded=False')],
    [has('Degraded=False/LastCheckFailed')],
    [has('NoErrors=True')],
    [has('Running=True/Successful', 'Successful=False/Successful', 'Failure=False')],
    [has('Done=True', 'Started=False')],
    [has('Completed=True', 'Stopped=True/InstallationCompleted')],
    [has('Ready=True', 'Valid=Unknown/ValidationSucceeded')],
    [has('Synced=True', 'Scheduling=True/ScheduleActive')],
    [has('Ready=True', 'Reconciling=True/Reconciled', 'LastBackupSucceeded=False/LastBackupFailed')],
    [
      {
        phase: 'Ready',
        conditions: [
          { type: 'Deprecated', status: 'True' },
          { type: 'SinkError', severity: 'Info' },
        ],
      },
    ],
    [has('Ready=True', 'DeadLetterSinkResolved=True', 'FailureDomainsReady=True', 'ScaleDownAllowed=True')],
    [has('Ready=True', 'Syncing=True', 'ServiceBinding=True')],
    [{ phase: 'Running', ...has('Creating=True~1', 'Running=True~2') }],
    [{ phase: 'Running', upgradeStatus: 'NotStarted', tlsStatus: 'NotConfigured', backupState: 'Unknown' }],
    [{ ...counts(3, 3, 2), ...has('Ready=True') }, three],
    [has('Ready=True', 'BackupReady=False/NotConfigured', 'Active=False', 'Upgradeable=False', 'Warning=True')],
    [has('Installed=True', 'MonitoringReady=False/Disabled', 'UpdateAvailable=False')],
    [has('Installed=True', 'AddressesAvailable=Unknown/noreason')],
    [has('Ready=True', 'ContinuousArchiving=True', 'ScalingActive=True', 'ScalingLimited=True')],
    [has('Ready=False~1', 'Ready=True~2')],
    [has('Ready=True~2', 'Ready=False~1')],
    [has('Ready=False', 'Ready=True')],
    [has('Creating=True~1', 'Error=True~2', 'Ready=True~3')],
    [has('Created=True', 'Running=False/JobSucceeded', 'Succeeded=True')],
    [has('Running=False/Completed', 'Complete=True')],
    [has('Ready=True@2', 'Released=True@1')],
    [{ observedGeneration: 0, ...has('Ready=True') }],
    [{ observedGeneration: '7f9c', phase: 'Running' }],
    [{ phase: 'Blue', ...has('Ready=True') }],
    [{ phase: 'Succeeded', ...has('Ready=False/PodCompleted') }],
    [{ phase: 'Running', lastError: 'timeout', previousState: 'Failed', backup: { state: 'Pending' }, error: '' }],
    [{ phase: 'Ready', errors: [], failureCount: 0, errorMessage: 'none' }],
    [{ ready: true }],
    [{ health: { status: 'Healthy' } }],
    [{ ready: '3/3' }],
    [counts(3, 3, 3), three],
    [counts(3, 1, 3), { ...three, updateStrategy: { partition: 2 } }],
    [
      { ...counts(2, 2, 2), ...has('Ready=True') },
      { ...three, autoscaling: { minReplicas: 1 } },
    ],
    [{ phase: 'Paused' }, { paused: true }],
    [{ state: 'Stopped', ...has('Ready=False') }, { runStrategy: 'Halted' }],
    [{ parents: [parent('Accepted=True@2', 'ResolvedRefs=True@2'), parent('Accepted=False@1')] }],
    [{ ...has('Programmed=True'), listeners: [has('Accepted=True', 'Conflicted=False')] }],
  ],
  'Healthy/NoStatus': [[{ url: 'https://example.com' }], [{ observedGeneration: 2 }]],
  'Unknown/Reconciling': [
    [has('Ready=Unknown')],
    [has('Running=True/Running', 'Successful=False/Successful')],
    [has('Ready=True', 'UpdatingVersion=True')],
    [has('Ready=True', 'RollingRestart=True')],
    [has('Applied=True', 'PlacementRolledOut=False/Progressing')],
    [{ modules: [{ state: 'Processing' }] }],
    [has('Ready=Unknown/RevisionMissing', 'RoutesReady=Unknown/RevisionMissing')],
    [has('Available=True', 'ScalingDown=True')],
    [has('Ready=True', 'Reconciling=True')],
    [has('Ready=True~2', 'Progressing=True/ReplicaSetUpdated~1')],
    [has('Ready=True', 'ControlPlaneUpdating=True')],
    [has('Accepted=True', 'Programmed=False/Pending')],
    [{ phase: 'Running', ...has('Completed=Unknown') }],
    [{ phase: 'Bound', lastOperationStatus: 'Progressing' }],
    [{ applicationState: { state: 'SUBMITTED' } }],
    [counts(4, 1, 3), three],
    [{ ancestors: [parent()] }],
    [{ parents: [parent('Accepted=True@1')] }],
    [{ message: 'Waiting for the database' }],
  ],
  'Unhealthy/Reconciling': [[has('Ready=False/Creating')], [has('Ready=False/DoesNotExist', 'Issuing=True')]],
  'Unknown/StaleStatus': [
    [{ observedGeneration: '1', ...has('Ready=True') }],
    [has('Ready=True@1')],
    [has('Accepted=True@1')],
    [{ observedGeneration: 1, phase: 'Failed' }],
  ],
  'Unknown/Paused': [[{ observedGeneration: 1, ...has('Ready=True') }, { suspend: true }], [has('Paused=True')]],
  'Unhealthy/NotReady': [
    [has('Ready=False')],
    [has('Ready=True~1', 'Ready=False~2')],
    [has('NotReady=True')],
    [has('Ready=Unknown/TriggerError')],
    [{ conditions: [{ type: 'Ready', status: 'False', reason: 'Migrating', message: 'Error: checksum mismatch' }] }],
    [has('Available=False')],
    [has('Reconciling=True/ProgressingWithRetry', 'Ready=False/GitOperationFailed', 'FetchFailed=True')],
    [{ observedGeneration: -1, ...has('Ready=False/ArtifactFailed@2') }],
    [{ ready: false }],
    ['Error' as any],
    [{ status: 'ERROR, the key is gone' }],
    [{ state: { phase: 'Error' } }],
  ],
  'Unhealthy/NoPodReady': [[counts(3, 3), three], [{ ready: '0/2' }]],
  'Unhealthy/Impaired': [
    [has('Ready=True', 'Synced=False/ReconcileError')],
    [has('Available=True~2', 'Degraded=True~1')],
    [has('NoErrors=False')],
    [has('Deployed=True', 'DuplicateAddresses=True/ValidationError')],
    [has('Ready=True', 'UpgradeSucceeded=False/UpgradeFailed')],
    [has('BackupSucceeded=False/UploadFailed')],
    [has('ComparisonError=')],
    [has('Configured=True', 'DashboardSynchronized=False')],
    [{ phase: 'Running', error: 'the volume is full' }],
    [{ validationErrors: [{ message: 'no such zone' }] }],
    [{ statuses: { east: { state: 'Accepted' }, west: { state: 'Rejected' } } }],
    [counts(3, 3, 2), three],
    [{ parents: [parent('Accepted=True'), parent('Accepted=True', 'ResolvedRefs=False/BackendNotFound')] }],
    [{ ...has('Ready=True'), listeners: [has('Conflicted=True')] }],
  ],
  'Unhealthy/Degraded': [
    [has('Stalled=True')],
    [has('Failed=True')],
    [has('Ready=True', 'Completed=True/Failed')],
    [has('Succeeded=False/Failed')],
    [has('Available=True', 'Progressing=False/ProgressDeadlineExceeded')],
    [{ ready: true, failureMessage: 'the instance is gone' }],
  ],
};

for (const [verdict, rows] of Object.entries(cases))
  test.each(rows.map(([status, spec]) => [canonicalJson({ status, spec }), status, spec]))(
    `${verdict}: %s`,
    (_, status, spec) => expect(judged(object('Widget', status, spec))).toBe(verdict),
  );

test('Running is the goal of a server, and not of something that runs once', () => {
  const kinds = ['Database', 'ScheduledBackup', 'Backup', 'TestRun'];
  expect(kinds.map((kind) => health(object(kind, { phase: 'Running' })).health)).toEqual([
    'Healthy',
    'Healthy',
    'Unknown',
    'Unknown',
  ]);
});

test('a condition Running holds up something that runs once, until the status says that it has ended', () => {
  const statuses = [has('Running=True'), has('Running=True', 'Complete=True'), has('Running=True/Successful')];
  expect(statuses.map((status) => health(object('Backup', status)).health)).toEqual(['Unknown', 'Healthy', 'Healthy']);
});

test('the order in which spec and status were written tells which spec a failure is about', () => {
  const written = (specAt: number, statusAt: number) => ({
    managedFields: [
      { time: `2030-01-01T00:00:0${specAt}Z`, fieldsV1: { 'f:spec': {} } },
      { time: `2030-01-01T00:00:0${statusAt}Z`, fieldsV1: { 'f:status': {} } },
    ],
  });
  const behind = { phase: 'Failed', observedGeneration: 1 };
  expect(judged(object('Widget', behind, {}, written(1, 2)))).toBe('Unhealthy/NotReady');
  expect(judged(object('Widget', behind, {}, written(2, 1)))).toBe('Unknown/StaleStatus');
  expect(judged(object('Widget', { phase: 'Failed' }, {}, written(1, 1)))).toBe('Unhealthy/Degraded');
  expect(judged(object('Widget', { phase: 'Failed' }, {}, written(2, 1)))).toBe('Unhealthy/NotReady');
  expect(judged(object('Widget', { phase: 'Failed', observedGeneration: 2 }, {}, written(2, 1)))).toBe(
    'Unhealthy/Degraded',
  );
});

describe('the message', () => {
  const failing = (message: string, rest = {}) =>
    health(
      object('Widget', { ...rest, conditions: [{ type: 'Ready', status: 'False', reason: 'DialFailed', message }] }),
    ).message!;

  it('has the failing condition, or the field with the text beside it', () => {
    expect(failing('no route\nto host')).toBe('Ready=False (DialFailed): no route to host');
    expect(health(object('Widget', { phase: 'Failed', message: 'no such zone' })).message).toBe(
      'status.phase is Failed: no such zone',
    );
  });

  it('stays the same from one attempt to the next, and has no password', () => {
    const attempt = (n: number) => failing(`2030-01-0${n}T10:00:00Z attempt ${n}: postgres://app:hunter2@db is down`);
    expect(attempt(1)).toBe(attempt(2));
    expect(attempt(1)).not.toContain('hunter2');
  });

  it('keeps the last failure in view while the status is behind, within the limit', () => {
    const message = failing('no route to host '.repeat(500), { observedGeneration: 1 });
    expect(message).toMatch(/^The controller has not seen the latest change yet\. .*DialFailed/);
    expect(message.length).toBeLessThanOrEqual(MESSAGE_LIMIT);
  });
});

test('any JSON in any field gives a verdict, with a reason and one line unless it is Healthy', () => {
  const values = [null, 0, -1, 2n ** 63n, true, false, '', 'Failed\n', [], [null], [[]], [{}], {}, { state: {} }];
  const fields = 'conditions phase ready error parents statuses observedGeneration replicas readyReplicas message';
  const statuses = values.flatMap((value) => [
    value,
    ...fields.split(' ').map((field) => ({ phase: 'Error', [field]: value })),
    ...['type', 'status', 'reason', 'message', 'lastTransitionTime', 'observedGeneration'].map((field) => ({
      conditions: [{ type: 'Ready', status: 'False', [field]: value }],
    })),
  ]);
  for (const kind of ['Widget', 'Rollout.argoproj.io', 'Deployment.apps', 'HorizontalPodAutoscaler.autoscaling'])
    for (const status of statuses) {
      const verdict = health(object(kind, status, status));
      if (verdict.health === 'Healthy') continue;
      expect(verdict, canonicalJson(status)).toMatchObject({
        reason: expect.any(String),
        message: expect.stringMatching(/^(?!.*(undefined|\[object))[^\n]+$/),
      });
    }
});
