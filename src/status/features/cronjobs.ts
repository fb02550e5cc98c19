import { type Manifest, type ResourceKey, refOf } from '../../api/kubernetes/identity.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import { isAboutRun } from '../../api/protocol/health-state.js';
import type { Template } from '../../api/source/source.js';
import { formatAge } from '../../base/duration.js';
import { objectsAt, stringAt, valueAt } from '../../base/json.js';
import { timestampOf } from '../../base/time.js';
import { firedKeyOf } from '../../decide/features/cronjobs/fired-jobs.js';
import { firesAfter } from '../../decide/features/cronjobs/skipped-ticks.js';
import { cronSpecOf, isCronJob } from '../../decide/features/cronjobs/spec.js';
import type { FiredJob } from '../../decide/features/cronjobs/state.js';
import { cronClockWait } from '../clock-waits.js';
import type { FleetStatus } from '../fleet-status.js';

function activeJobs(key: ResourceKey, fleet: FleetStatus): FiredJob[] {
  const { crons, bindings } = fleet.ledger;
  return (crons.get(key)?.jobs ?? []).filter((job) => !fleet.runOf(bindings.get(firedKeyOf(job)))?.outcome);
}

/** The status of a CronJob whose Jobs the hub creates on schedule, in the shape of a Kubernetes CronJob's `status`. */
export function cronStatus(key: ResourceKey, fleet: FleetStatus): object {
  const { lastTick: highest, lastSuccess, skipped, jobs } = fleet.ledger.crons.get(key) ?? {};
  // A tick is one scheduled time of the CronJob. A skipped period in the state Resumed means that the hub's clock was
  // ahead and has been corrected. The highest tick on record is then in the future, so show the tick of the newest Job
  // instead.
  const lastTick = skipped?.some(({ state }) => state === 'Resumed') ? jobs?.at(-1)?.tick : highest;
  const active = activeJobs(key, fleet).map(({ variants }) => refOf(variants[0].manifest));
  return {
    active: active.length > 0 ? active : undefined,
    lastScheduleTime: lastTick && timestampOf(lastTick),
    lastSuccessfulTime: lastSuccess && timestampOf(lastSuccess),
  };
}

/** The columns that kubectl has for a CronJob. */
export function cronCells(cronJob: Manifest, status: object | undefined, now: number): Record<string, string> {
  const last = stringAt(status, 'lastScheduleTime');
  return {
    SCHEDULE: stringAt(cronJob, 'spec', 'schedule') ?? '',
    TIMEZONE: stringAt(cronJob, 'spec', 'timeZone') ?? '<none>',
    SUSPEND: valueAt(cronJob, 'spec', 'suspend') === true ? 'True' : 'False',
    ACTIVE: String(objectsAt(status, 'active').length),
    'LAST SCHEDULE': last ? formatAge(now - Date.parse(last)) : '<none>',
  };
}

export const LAST_RUN_FAILED = 'The last run did not succeed, and the agent does not report why';

/**
 * Those of `clusters` whose last run of the CronJob has ended without success, going by its own status. This is all there
 * is to know if the agent is of 0.1.0, or never saw the Job.
 */
export function lastRunFailedOn(key: ResourceKey, fleet: FleetStatus, clusters = fleet.clusters): ClusterSet {
  const binding = fleet.ledger.bindings.get(key);
  if (!binding || !isCronJob(binding.resource)) return ClusterSet.EMPTY;
  const failed = fleet.items(binding).filter(({ clusterName, status }) => {
    if (isAboutRun(fleet.reportOf(clusterName)?.works.get(key) ?? {})) return false;
    const [started = '', succeeded = ''] = ['lastScheduleTime', 'lastSuccessfulTime'].map((each) =>
      stringAt(status, each),
    );
    return objectsAt(status, 'active').length === 0 && succeeded < started;
  });
  return ClusterSet.of(failed.map(({ clusterName }) => clusterName)).intersect(clusters);
}

/** `lastRunFailedOn` as one line, or an empty string. */
export function lastRunMessage(key: ResourceKey, fleet: FleetStatus, cluster?: string): string {
  const failed = lastRunFailedOn(key, fleet, cluster === undefined ? undefined : ClusterSet.of([cluster]));
  return failed.size > 0 ? `${failed.toString()}: ${LAST_RUN_FAILED}` : '';
}

/** If the hub has started no Job this long after a scheduled time, `cronMessage` says why. */
const OVERDUE_MS = 30_000;

/** Explains why the hub has not started a Job for the CronJob's latest scheduled time. Empty if nothing is overdue. */
export function cronMessage({ key, variants }: Template, fleet: FleetStatus, now: number): string {
  const state = fleet.ledger.crons.get(key);
  if (state?.since === undefined) return '';
  const spec = cronSpecOf(variants[0].manifest);
  if ('code' in spec || spec.suspended) return '';
  const ahead = cronClockWait(state, now);
  if (ahead) return ahead;
  const due = spec.schedule.latest(firesAfter(state, now), now - OVERDUE_MS);
  if (due === undefined) return '';
  const tick = `The run scheduled for ${timestampOf(due)}`;
  if (now - due > spec.deadlineMs) return `${tick} missed its starting deadline`;
  const [running] = spec.concurrency === 'Forbid' ? activeJobs(key, fleet) : [];
  return running
    ? `${tick} waits for ${running.variants[0].manifest.metadata.name} to end`
    : `${tick} has not fired. Check that the hub is running`;
}
