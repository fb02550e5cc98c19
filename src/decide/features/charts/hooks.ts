import { type ResourceKey, keyOf } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import { type Wait, objectKeyOf } from '../../../api/ledger/ledger.js';
import { chartOf, isHookRun } from '../../../api/source/chart.js';
import { groupBy } from '../../../base/collections.js';
import type { ReleaseContext } from '../../model/context.js';
import type { PendingChanges } from '../../model/pending-changes.js';

/** One turn in an install or upgrade. It ends when its objects are applied, or its Job has succeeded. */
export interface HookStep {
  /** Goes on from "It waits for". */
  readonly what: string;
  /** Absent for the chart's other resources: all that no other step names. */
  readonly keys?: readonly ResourceKey[];
  readonly job?: {
    readonly succeeded: ClusterSet;
    readonly failures: readonly Pick<Wait, 'clusters' | 'message'>[];
  };
}

/** The clusters that go through the same install or upgrade. */
export interface HookSequence {
  readonly clusters: ClusterSet;
  readonly steps: readonly HookStep[];
  /** It is of an older revision, on which a Rollout keeps these clusters. */
  readonly past: boolean;
}

export interface HookPlan {
  /** As `namespace/name`. */
  readonly chart: string;
  /** The ConfigMap that says which course a cluster is on. */
  readonly record: ResourceKey;
  /** The clusters for which the chart has hooks. */
  readonly clusters: ClusterSet;
  readonly courses: readonly HookSequence[];
}

const waitOn = (clusters: ClusterSet, reason: string, message: string): Wait => ({
  clusters,
  gate: 'Hook',
  reason,
  message,
});

/** Lets a chart's hooks and other resources out in their order, on each cluster at its own pace. */
export function holdForHooks(passages: readonly PendingChanges[], context: ReleaseContext): void {
  if (context.hooks.length === 0) return;
  const byChart = groupBy(passages, ({ proposal, before }) => {
    const work = (proposal.wanted[0] ?? before[0])?.work.work;
    return work && !proposal.binding.everywhere ? chartOf(work.manifest) : undefined;
  });
  for (const plan of context.hooks) {
    const members = new Map(byChart.get(plan.chart)?.map((each) => [keyOf(each.proposal.binding.resource), each]));
    const record = members.get(plan.record);
    members.delete(plan.record);
    const recorded = clustersOf(record?.released ?? []);
    const starting = recorded.intersect(clustersOf(record?.changes ?? []));
    const message = `The hooks of Chart ${plan.chart} cannot run here, because no policy sends the whole Chart to this cluster. Select the Chart`;
    const unrecorded = waitOn(plan.clusters.minus(recorded), 'ChartNotPlaced', message);
    for (const passage of members.values()) {
      // The next pass of this decision finds the new record out, and with it the hooks.
      hold(passage, waitOn(starting, 'Starting', `Chart ${plan.chart} is moving to another revision`));
      for (const change of passage.changes.filter(({ to }) => to)) hold(passage, unrecorded, [change]);
    }
    for (const course of plan.courses) {
      const clusters = course.clusters.intersect(clustersOf(record?.proposal.wanted ?? [])).intersect(recorded);
      const halts = follow({ ...course, clusters: clusters.minus(starting) }, members, context);
      for (const halt of halts) record?.note(halt);
    }
  }
}

/** The Work of a Job that is already out always goes on: it carries the hub's word on that share. */
function hold(passage: PendingChanges, wait: Wait, changes = passage.changes): void {
  if (wait.clusters.size === 0) return;
  for (const change of changes) {
    const { from, to } = change;
    const isSameShare = from?.work.work.share !== undefined && from.work.work.share.id === to?.work.work.share?.id;
    const isSpentHook = from !== undefined && isHookRun(from.work.work.manifest);
    if (!isSameShare && !isSpentHook) passage.hold(change, wait);
  }
}

/** Holds each step where an earlier one has not ended, and gives the failures. */
function follow(
  { clusters, steps, past }: HookSequence,
  members: ReadonlyMap<ResourceKey, PendingChanges>,
  context: ReleaseContext,
): Wait[] {
  const named = new Set(steps.flatMap(({ keys = [] }) => keys));
  const others = [...members].flatMap(([key, passage]) => {
    const work = passage.proposal.wanted[0]?.work.work;
    return named.has(key) || (work && isHookRun(work.manifest)) ? [] : [passage];
  });
  const obstacles: Wait[] = [];
  let reached = clusters;
  for (const [index, { what, keys, job }] of steps.entries()) {
    const own = keys?.flatMap((key) => members.get(key) ?? []) ?? others;
    for (const passage of own) for (const obstacle of obstacles) hold(passage, obstacle);
    if (!job && index === steps.length - 1) break;
    // Once a later Job has succeeded, no change to an earlier step, such as by an override, takes a cluster back.
    const beyond = ClusterSet.union(steps.slice(index).flatMap((step) => step.job?.succeeded ?? []));
    const stuck = reached
      .minus(beyond)
      .filter((cluster) => job !== undefined || !own.every((each) => isApplied(each, cluster, past, context)));
    const failures = (job?.failures ?? []).map((failure) =>
      waitOn(failure.clusters.intersect(stuck), 'HookFailed', failure.message),
    );
    obstacles.push(
      ...failures,
      waitOn(stuck.minus(clustersOf(failures)), job ? 'AwaitingHook' : 'AwaitingApply', `It waits for ${what}`),
    );
    reached = reached.minus(stuck);
  }
  return obstacles.filter(({ reason }) => reason === 'HookFailed');
}

function isApplied(passage: PendingChanges, cluster: string, past: boolean, { reports }: ReleaseContext): boolean {
  const { binding, wanted } = passage.proposal;
  return (past ? passage.released : wanted).every((group) => {
    if (!group.clusters.has(cluster)) return true;
    const report = reports.get(cluster)?.works.get(objectKeyOf(binding, group));
    const { share } = group.work.work;
    return share ? report?.share?.id === share.id : report?.applied === true && report.work === group.work.id;
  });
}
