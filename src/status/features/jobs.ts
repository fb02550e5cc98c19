import { healthStateOf } from '../../api/protocol/health-state.js';
import { type Run, type Share, type ShareReport, isActive } from '../../api/protocol/jobs.js';
import type { Health, WorkReport } from '../../api/protocol/report.js';
import type { Condition } from '../../api/source/cluster.js';
import { sum } from '../../base/collections.js';
import { type JsonObject, compareText, numberAt, stringAt } from '../../base/json.js';
import { allocationsOf } from '../../decide/features/jobs/allocations.js';
import { shareIdOf, shareNameOf } from '../../decide/features/jobs/identity.js';
import type { ClusterItem } from '../../kinds/interpreter.js';
import { type Cells, listCell } from '../get/cells.js';

/**
 * One cluster's share of a Job, with pod counts. The counts come from the cluster's report while the share is active,
 * and from the ledger once it has ended.
 */
export interface ShareStatus extends Pick<
  Share,
  'cluster' | 'completions' | 'parallelism' | 'state' | 'withdraw' | 'startTime' | 'completionTime'
> {
  readonly name: string;
  readonly active: number;
  readonly succeeded: number;
  readonly failed: number;
  /** Why the share failed, or why its pods cannot run, if its agent says so. */
  readonly cause?: string;
}

/**
 * `entry` is the cluster's report on the share's Job. For a silent cluster, finished pods still count, but no pod is
 * counted as active.
 */
export function shareStatus(run: Run, share: Share, entry: WorkReport | undefined, silent: boolean): ShareStatus {
  const { cluster, completions, parallelism, withdraw } = share;
  const reported = isActive(share) && entry?.share?.id === shareIdOf(run, share) ? entry.share : undefined;
  // The agent's report shows that the Job exists, so the share has started. The ledger may not say so yet, since a hub
  // that runs from CI reads reports rarely.
  const state = reported?.uid === undefined ? share.state : 'Started';
  return {
    cluster,
    name: shareNameOf(run, share) ?? run.resource.name,
    completions,
    parallelism,
    state,
    withdraw,
    ...podCounts(reported ?? share, reported && entry?.status, silent),
    cause: silent && isActive(share) ? undefined : causeIn(entry, shareIdOf(run, share)),
  };
}

function causeIn(entry: WorkReport | undefined, shareId: string): string | undefined {
  return entry?.share?.id === shareId && entry.applied && healthStateOf(entry) === 'Unhealthy'
    ? entry.message
    : undefined;
}

/**
 * A share's pod counts and times. `recorded` is the share's record in the agent's report or the ledger, and `live` is
 * the `status` of the share's Kubernetes Job.
 */
function podCounts(
  recorded: Share | ShareReport,
  live: JsonObject | undefined,
  silent: boolean,
): Pick<ShareStatus, 'active' | 'succeeded' | 'failed' | 'startTime' | 'completionTime'> {
  return {
    active: silent ? 0 : (numberAt(live, 'active') ?? 0),
    succeeded: Math.max(recorded.succeeded ?? 0, numberAt(live, 'succeeded') ?? 0),
    failed: recorded.failed ?? 0,
    startTime: recorded.startTime ?? stringAt(live, 'startTime'),
    completionTime: recorded.completionTime,
  };
}

const OUTCOME_CONDITIONS: Record<NonNullable<Run['outcome']>, Condition> = {
  Complete: { type: 'Complete', status: 'True', reason: 'Completed' },
  Failed: { type: 'Failed', status: 'True', reason: 'JobFailed', message: 'The Job failed in at least one cluster' },
  Lost: {
    type: 'Lost',
    status: 'True',
    reason: 'ShareLost',
    message: 'A share of the Job was lost, so how much of that share ran is unknown',
  },
  Expired: {
    type: 'Failed',
    status: 'True',
    reason: 'NotStartedInTime',
    message: 'The Job did not start before its deadline',
  },
  Cancelled: { type: 'Failed', status: 'True', reason: 'Cancelled', message: 'The Job was deleted before it finished' },
};

/** Sums shares into the shape of a Kubernetes Job's `status`. */
export function jobStatus(shares: readonly ShareStatus[], outcome: Run['outcome']): JsonObject {
  const times = (field: 'startTime' | 'completionTime'): string[] =>
    shares.flatMap((share) => share[field] ?? []).sort(compareText);
  const failing = outcome === undefined && shares.some(({ state }) => state === 'Failed');
  const condition = failing ? OUTCOME_CONDITIONS.Failed : outcome && OUTCOME_CONDITIONS[outcome];
  return {
    active: sum(shares.map(({ active }) => active)),
    succeeded: sum(shares.map(({ succeeded }) => succeeded)),
    failed: sum(shares.map(({ failed }) => failed)),
    startTime: times('startTime')[0],
    completionTime: outcome === 'Complete' ? times('completionTime').at(-1) : undefined,
    conditions: condition ? [{ ...condition }] : [],
  };
}

/**
 * The total number of completions that a run needs. If the Job is duplicated rather than divided, every copy counts.
 */
export function completionsOf(run: Run): number {
  if (run.divided) return run.completions;
  const started = allocationsOf(run).map(({ shares }) => shares[0]?.completions ?? 0);
  return sum(started) + Math.max(0, run.copies - started.length) * run.completions;
}

/**
 * Combines all of a Job's shares on one cluster into one status item. If the hub has not yet closed one of those
 * shares, `pending` is the status of that share's Work. Without `pending` the item counts as applied, since the agent
 * need not report on a share that has ended.
 */
export function jobItem(
  clusterName: string,
  shares: readonly ShareStatus[],
  pending: ClusterItem | undefined,
): ClusterItem {
  const states = new Set(shares.map(({ state }) => state));
  const running = states.has('Published') || states.has('Started');
  const outcome = running
    ? undefined
    : (['Failed', 'Lost', 'Expired', 'Complete'] as const).find((each) => states.has(each));
  const bad = states.has('Failed') || states.has('Lost') || states.has('Expired');
  const health: Health = bad ? 'Unhealthy' : outcome === 'Complete' ? 'Healthy' : 'Unknown';
  const cause = shares.find(({ state, cause: each }) => state === 'Failed' && each !== undefined)?.cause;
  const appliedMessage = cause ?? pending?.appliedMessage ?? (outcome && OUTCOME_CONDITIONS[outcome].message);
  return { clusterName, applied: pending?.applied ?? true, appliedMessage, health, status: jobStatus(shares, outcome) };
}

/** The columns of `gitmada get jobs`. */
export function jobCells(run: Run, shares: readonly ShareStatus[]): Cells {
  return {
    STATUS: run.outcome ?? (shares.some(({ state }) => state === 'Started') ? 'Running' : 'Waiting'),
    COMPLETIONS: `${sum(shares.map(({ succeeded }) => succeeded))}/${completionsOf(run)}`,
    SHARES: listCell(shares.map(describeShare), ', '),
  };
}

function describeShare({ cluster, succeeded, completions, state, withdraw }: ShareStatus): string {
  const counts = `${cluster || '?'} ${succeeded}/${completions}`;
  if (state === 'Complete') return counts;
  return `${counts} ${withdraw && ['Published', 'Started'].includes(state) ? 'Withdrawing' : state}`;
}
