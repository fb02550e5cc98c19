import type { CronState, FiredJob } from '../../../api/ledger/ledger.js';
import { type Run, isActive } from '../../../api/protocol/jobs.js';
import type { Template } from '../../../api/source/source.js';
import { earliest } from '../../../base/collections.js';
import { runsOnEveryCluster } from '../jobs/runs.js';
import { fire } from './fired-jobs.js';
import { firesAfter, withClockAt, withTick } from './skipped-ticks.js';
import type { CronSpec } from './spec.js';

export type RunOf = (job: FiredJob) => Run;

export interface Moment {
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
  // Not the highest so far, which a clock that was once ahead would hold for good.
  const latest = succeeded.at(-1);
  const lastSuccess = latest ? (latestOf(runOf(latest), 'completionTime') ?? latest.tick) : state.lastSuccess;
  return { ...state, lastSuccess, jobs: state.jobs.filter((job) => !dropped.has(job)) };
}

/** By the clusters' clocks. */
function latestOf({ shares }: Run, field: 'startTime' | 'completionTime'): number | undefined {
  return shares.reduce((latest, share) => Math.max(latest, Date.parse(share[field] ?? '') || 0), 0) || undefined;
}

/**
 * It runs nowhere, and only waits for a cluster. The next tick takes its place, just as only the latest of several missed
 * ticks fires. So at most one such run waits, and a cluster that comes back is not flooded.
 */
export function isStranded(job: FiredJob, { shares }: Run): boolean {
  return runsOnEveryCluster(job.variants[0].manifest) ? !shares.some(isActive) : shares.length === 0;
}

/** Fires the latest tick that is due, if the CronJob's rules allow it. */
export function fireDue(
  before: CronState,
  cronJob: Template,
  spec: CronSpec,
  { now, runOf }: Moment,
): { state: CronState; wakeAt?: number } {
  const { schedule, concurrency, deadlineMs, suspended } = spec;
  if (before.since === undefined || suspended) return { state: before };
  const startedAt = before.jobs.flatMap((job) => latestOf(runOf(job), 'startTime') ?? []).at(-1);
  const state = withClockAt(before, now, startedAt);
  const after = firesAfter(state, now);
  const tick = schedule.latest(after, now);
  const next = schedule.next(tick ?? after);
  // With the clock behind the last tick, a stretch that was skipped may begin before the next.
  const edges = (state.skipped ?? []).flatMap(({ after: start = now }) => (start > now ? start : []));
  const wakeAt = earliest([next, ...edges]);
  if (tick === undefined || now - tick > deadlineMs) return { state, wakeAt };

  const open = state.jobs.filter((job) => !runOf(job).outcome);
  const replaced = open.filter((job) => concurrency === 'Replace' || isStranded(job, runOf(job)));
  // The tick stays due, so it fires when the run ends, unless its deadline has passed by then.
  if (concurrency === 'Forbid' && open.length > replaced.length) return { state, wakeAt };
  const jobs = [...state.jobs.filter((job) => !replaced.includes(job)), fire(cronJob, tick)];
  return { state: { ...withTick(state, tick, schedule, now), jobs }, wakeAt };
}
