import { type Run, isActive } from '../../../api/protocol/jobs.js';
import type { Template } from '../../../api/source/source.js';
import { earliest } from '../../../base/collections.js';
import { runsOnEveryCluster } from '../jobs/annotations.js';
import { fire } from './fired-jobs.js';
import { firesAfter, withClockAt, withTick } from './skipped-ticks.js';
import type { CronSpec } from './spec.js';
import type { CronState, FiredJob } from './state.js';

export type RunOf = (job: FiredJob) => Run;

export interface FiringTime {
  readonly now: number;
  readonly runOf: RunOf;
}

/** Notes the last success, and drops the finished Jobs that are beyond the history limits. */
export function prune(
  state: CronState,
  limits: Pick<CronSpec, 'keepSucceeded' | 'keepFailed'>,
  runOf: RunOf,
): CronState {
  const finished = state.jobs.filter((job) => runOf(job).outcome);
  const succeeded = finished.filter((job) => runOf(job).outcome === 'Complete');
  const failed = finished.filter((job) => runOf(job).outcome !== 'Complete');
  const oldest = (jobs: FiredJob[], keep: number): FiredJob[] => jobs.slice(0, Math.max(0, jobs.length - keep));
  const dropped = new Set([...oldest(succeeded, limits.keepSucceeded), ...oldest(failed, limits.keepFailed)]);
  // Use the time of the most recently fired successful Job, and not the maximum of all times seen. With a maximum, one
  // time from a clock that was ahead would stay in `lastSuccess` for ever.
  const latest = succeeded.at(-1);
  const lastSuccess = latest ? (latestOf(runOf(latest), 'completionTime') ?? latest.tick) : state.lastSuccess;
  return { ...state, lastSuccess, jobs: state.jobs.filter((job) => !dropped.has(job)) };
}

/** The latest start or completion time among a run's shares, by the clusters' own clocks. */
function latestOf({ shares }: Run, field: 'startTime' | 'completionTime'): number | undefined {
  return shares.reduce((latest, share) => Math.max(latest, Date.parse(share[field] ?? '') || 0), 0) || undefined;
}

/**
 * Whether a fired Job runs nowhere and is only waiting for a cluster. The next tick replaces such a Job, just as only
 * the latest of several missed ticks fires. So a cluster that comes back is not flooded with old runs.
 */
export function isWaitingForCluster(job: FiredJob, { shares }: Run): boolean {
  return runsOnEveryCluster(job.variants[0].manifest) ? !shares.some(isActive) : shares.length === 0;
}

/** Fires the latest tick that is due, if the CronJob's rules allow it. */
export function fireDue(
  before: CronState,
  cronJob: Template,
  spec: CronSpec,
  { now, runOf }: FiringTime,
): { state: CronState; wakeAt?: number } {
  const { schedule, concurrency, deadlineMs, suspended } = spec;
  if (before.since === undefined || suspended) return { state: before };
  const startedAt = before.jobs.flatMap((job) => latestOf(runOf(job), 'startTime') ?? []).at(-1);
  const state = withClockAt(before, now, startedAt);
  const after = firesAfter(state, now);
  const tick = schedule.latest(after, now);
  const next = schedule.next(tick ?? after);
  // If the clock is behind the last tick, a skipped period may begin before the next tick, so wake up for that too.
  const periodStarts = (state.skipped ?? []).flatMap(({ after: start = now }) => (start > now ? start : []));
  const wakeAt = earliest([next, ...periodStarts]);
  if (tick === undefined || now - tick > deadlineMs) return { state, wakeAt };

  const open = state.jobs.filter((job) => !runOf(job).outcome);
  const replaced = open.filter((job) => concurrency === 'Replace' || isWaitingForCluster(job, runOf(job)));
  // The tick stays due. It fires when the running Job ends, unless its starting deadline has passed by then.
  if (concurrency === 'Forbid' && open.length > replaced.length) return { state, wakeAt };
  const jobs = [...state.jobs.filter((job) => !replaced.includes(job)), fire(cronJob, tick)];
  return { state: { ...withTick(state, tick, schedule, now), jobs }, wakeAt };
}
