import { type ResourceRef, groupKindOf } from '../../api/kubernetes/identity.js';
import type { WorkReport } from '../../api/protocol/report.js';
import { numberAt } from '../../base/json.js';
import { counter } from '../../kinds/status-fields.js';

type Kind = Pick<ResourceRef, 'apiVersion' | 'kind'>;

export interface LiveReplicas {
  readonly ready: number;
  readonly wanted: number;
}

/** What a workload's failure means for those who use it: no pod serves, some do, or the previous version does. */
export type Impact = 'Outage' | 'Partial' | 'UpdateStuck';

/** The names of a kind's counters. A kind without `updated` has no rolling update. */
interface PodCounters {
  readonly ready: string;
  readonly total: string;
  readonly updated?: string;
  readonly wanted?: string;
}

const REPLICAS: PodCounters = { ready: 'readyReplicas', total: 'replicas' };
const ROLLING: PodCounters = { ...REPLICAS, updated: 'updatedReplicas' };
const BUILT_IN = new Map<string, PodCounters>([
  ['Deployment.apps', ROLLING],
  ['StatefulSet.apps', ROLLING],
  ['ReplicaSet.apps', REPLICAS],
  ['ReplicationController', REPLICAS],
  [
    'DaemonSet.apps',
    {
      ready: 'numberReady',
      total: 'currentNumberScheduled',
      updated: 'updatedNumberScheduled',
      wanted: 'desiredNumberScheduled',
    },
  ],
]);

/** A built-in kind omits a counter that is 0. Another kind may have no such counter, so its absence proves nothing. */
function countersOf({ status }: WorkReport, kind: Kind | undefined): PodCounters | undefined {
  const builtIn = kind && BUILT_IN.get(groupKindOf(kind));
  if (builtIn) return builtIn;
  if (numberAt(status, 'readyReplicas') === undefined) return undefined;
  return numberAt(status, 'updatedReplicas') === undefined ? REPLICAS : ROLLING;
}

/**
 * How many pods of a workload are ready in one cluster, and how many it should have there. `assigned` is the hub's
 * count, which an autoscaler or a person may have overridden. Undefined if the report counts no pods.
 */
export function liveReplicas(
  report: WorkReport,
  assigned: number | undefined,
  kind: Kind | undefined,
): LiveReplicas | undefined {
  const names = report.applied ? countersOf(report, kind) : undefined;
  if (!names) return undefined;
  const { status, health } = report;
  const total = counter(status, names.total);
  // An older agent does not report `wanted`. A healthy workload has as many pods as it wants.
  const guess = health === 'Healthy' ? total : (assigned ?? total);
  return {
    ready: counter(status, names.ready),
    wanted: names.wanted ? counter(status, names.wanted) : (report.wanted ?? guess),
  };
}

/** The impact of a workload that is failing. Undefined if its counters show nothing wrong. */
export function impactOf(report: WorkReport, assigned: number | undefined, kind: Kind | undefined): Impact | undefined {
  const [names, live] = [countersOf(report, kind), liveReplicas(report, assigned, kind)];
  if (!names || !live || live.wanted === 0) return undefined;
  if (live.ready === 0) return 'Outage';
  const old = names.updated ? counter(report.status, names.total) - counter(report.status, names.updated) : 0;
  if (old > 0 && live.ready >= Math.min(old, live.wanted)) return 'UpdateStuck';
  return live.ready < live.wanted ? 'Partial' : undefined;
}
