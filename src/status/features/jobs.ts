import { type Run, type Share, isActive } from '../../api/protocol/jobs.js';
import type { Health, WorkReport } from '../../api/protocol/report.js';
import type { Condition } from '../../api/source/cluster.js';
import { sum } from '../../base/collections.js';
import { type JsonObject, compareText, numberAt, stringAt } from '../../base/json.js';
import { allocationsOf } from '../../decide/features/jobs/allocations.js';
import { shareIdOf, shareNameOf } from '../../decide/features/jobs/identity.js';
import type { ClusterItem } from '../../kinds/interpreter.js';

/** A share with its latest counts: the ledger's once it has ended, and its cluster's until then. */
export interface ShareStatus extends Pick<
  Share,
  'cluster' | 'completions' | 'parallelism' | 'state' | 'withdraw' | 'startTime' | 'completionTime'
> {
  readonly name: string;
  readonly active: number;
  readonly succeeded: number;
  readonly failed: number;
}

/** `entry` is what the share's cluster says about a Job of that name. What a silent cluster has done stays done, but nothing is known to run. */
export function shareStatus(run: Run, share: Share, entry: WorkReport | undefined, silent: boolean): ShareStatus {
  const { cluster, completions, parallelism, withdraw } = share;
  const slot = isActive(share) && entry?.share?.id === shareIdOf(run, share) ? entry.share : undefined;
  // A hub that runs from CI may not see the claim for a long time.
  const state = slot?.uid === undefined ? share.state : 'Started';
  const live = slot && entry?.status;
  const counts = slot ?? share;
  return {
    cluster,
    name: shareNameOf(run, share) ?? run.resource.name,
    completions,
    parallelism,
    state,
    withdraw,
    active: silent ? 0 : (numberAt(live, 'active') ?? 0),
    succeeded: Math.max(counts.succeeded ?? 0, numberAt(live, 'succeeded') ?? 0),
    failed: counts.failed ?? 0,
    startTime: counts.startTime ?? stringAt(live, 'startTime'),
    completionTime: counts.completionTime,
  };
}

const ENDINGS: Record<NonNullable<Run['outcome']>, Condition> = {
  Complete: { type: 'Complete', status: 'True', reason: 'Completed' },
  Failed: { type: 'Failed', status: 'True', reason: 'JobFailed', message: 'It failed in at least one cluster' },
  Lost: { type: 'Lost', status: 'True', reason: 'ShareLost', message: 'Nobody can say how far one of its shares got' },
  Expired: { type: 'Failed', status: 'True', reason: 'NotStartedInTime', message: 'Its time to start passed' },
  Cancelled: { type: 'Failed', status: 'True', reason: 'Cancelled', message: 'It was deleted before it finished' },
};

/** In the shape of a Job's own status. */
export function jobStatus(shares: readonly ShareStatus[], outcome: Run['outcome']): JsonObject {
  const times = (field: 'startTime' | 'completionTime'): string[] =>
    shares.flatMap((share) => share[field] ?? []).sort(compareText);
  const failing = outcome === undefined && shares.some(({ state }) => state === 'Failed');
  const ending = failing ? ENDINGS.Failed : outcome && ENDINGS[outcome];
  return {
    active: sum(shares.map(({ active }) => active)),
    succeeded: sum(shares.map(({ succeeded }) => succeeded)),
    failed: sum(shares.map(({ failed }) => failed)),
    startTime: times('startTime')[0],
    completionTime: outcome === 'Complete' ? times('completionTime').at(-1) : undefined,
    conditions: ending ? [{ ...ending }] : [],
  };
}

/** How many completions the run is for, over all its copies. */
export function completionsOf(run: Run): number {
  if (run.divided) return run.completions;
  const begun = allocationsOf(run).map(({ shares }) => shares[0]?.completions ?? 0);
  return sum(begun) + Math.max(0, run.copies - begun.length) * run.completions;
}

/** One cluster's shares as one item. A share that has ended needs no further word from its agent. */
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
  const appliedMessage = pending?.appliedMessage ?? (outcome && ENDINGS[outcome].message);
  return { clusterName, applied: pending?.applied ?? true, appliedMessage, health, status: jobStatus(shares, outcome) };
}
