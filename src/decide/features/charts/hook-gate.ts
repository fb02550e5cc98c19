import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import { objectKeyOf } from '../../../api/ledger/ledger.js';
import { isHookRun } from '../../../api/source/chart.js';
import { groupBy } from '../../../base/collections.js';
import { sealingGate } from '../../gates/sealing.js';
import { suspensionGate } from '../../gates/suspension.js';
import type { PassContext } from '../../model/context.js';
import { defineGate } from '../../model/gate.js';
import { workManifest } from '../../model/manifests.js';
import type { PendingChanges } from '../../model/pending-changes.js';
import type { DeclaredWait } from '../../model/waits.js';
import type { HookPlan, HookSequence } from './hook-plan.js';
import type { WithHookPlans } from './planned-hooks.js';
import { sharedOn, userOf, worksOf } from './users.js';

export const hookGate = defineGate({
  name: 'Hook',
  summary: "Releases a Chart's Helm hooks and its other resources in Helm's order, on each cluster at its own pace.",
  reasons: {
    Starting: 'The cluster is about to begin an install or upgrade of the Chart.',
    AwaitingApply: 'The objects of an earlier step have not been applied yet.',
    AwaitingHook: 'The hook Job of an earlier step has not finished yet.',
    HookFailed: 'A hook Job has failed, or its result is unknown, so the install or upgrade is halted on the cluster.',
    ChartNotPlaced: 'No policy sends the whole Chart to the cluster, so its hooks cannot run there.',
  },
  // A cluster begins an install or upgrade when it is given the Chart's record, a ConfigMap that names the revision
  // (see hook-plan.ts). These gates may hold that ConfigMap back, so they must run first.
  after: [suspensionGate, sealingGate],
  check(resources, { hooks: { plans }, reports }: PassContext & WithHookPlans) {
    if (plans.length === 0) return;
    const byChart = groupBy(resources.flatMap(membersOf), ({ chart }) => chart);
    for (const plan of plans) holdChart(plan, byChart.get(plan.chart) ?? [], reports);
  },
});

/** A resource as part of a Chart. */
export interface Member {
  readonly pending: PendingChanges;
  readonly chart?: string;
  /** For a shared resource: the clusters on which it is this Chart's alone. Elsewhere the Chart never holds it. */
  readonly own?: ClusterSet;
}

function membersOf(pending: PendingChanges): Member[] {
  const { binding, wanted, before } = pending;
  const first = wanted[0] ?? before[0];
  if (!first || binding.everywhere) return [];
  if (!binding.users) return [{ pending, chart: userOf(workManifest(first)) }];
  return binding.users.map(({ name }) => {
    const dropped = clustersOf(worksOf(before, name)).minus(clustersOf(wanted));
    const own = ClusterSet.union([clustersOf(worksOf(wanted, name)), dropped]).minus(sharedOn(binding));
    return { pending, chart: name, own };
  });
}

type Reports = PassContext['reports'];

/** Builds the wait for a held resource. It is a function because the message may name that resource. */
type WaitFor = (pending: PendingChanges) => DeclaredWait;

function holdChart({ chart, sequences, ...plan }: HookPlan, resources: readonly Member[], reports: Reports): void {
  const members = new Map(resources.map((member) => [member.pending.key, member]));
  const record = members.get(plan.record)?.pending;
  members.delete(plan.record);
  const recorded = clustersOf(record?.released ?? []);
  const starting = recorded.intersect(clustersOf(record?.changes.filter(({ to }) => to) ?? []));
  const message = `The hooks of Chart ${chart} cannot run here, because no policy sends the whole Chart to this cluster. Add the Chart itself to a policy's resourceSelectors`;
  const unrecorded = hookGate.wait('ChartNotPlaced', plan.clusters.minus(recorded), message);
  for (const member of members.values()) {
    // The `starting` clusters are just being given a new revision of the Chart's record, whose hooks are not planned
    // yet. Hold the Chart's resources there until the next pass of this same decision has planned them.
    hold(member, hookGate.wait('Starting', starting, `Chart ${chart} is moving to another revision`));
    hold(
      member,
      unrecorded,
      member.pending.changes.filter(({ to }) => to),
    );
  }
  const underWay = clustersOf(record?.wanted ?? [])
    .intersect(recorded)
    .minus(starting);
  for (const sequence of sequences) {
    const { failures } = holdLaterSteps(
      { ...sequence, clusters: sequence.clusters.intersect(underWay) },
      members,
      reports,
    );
    for (const failure of failures) record?.note(failure);
  }
}

/**
 * Holds the changes on the wait's clusters, with two exceptions: an update to a Job that the cluster has already been
 * given, and the removal of an old hook Job.
 */
function hold({ pending, own }: Member, given: DeclaredWait, changes = pending.changes): void {
  const wait = own ? { ...given, clusters: given.clusters.intersect(own) } : given;
  if (wait.clusters.size === 0) return;
  for (const change of changes) {
    const { from, to } = change;
    const isSameShare = from?.work.work.share !== undefined && from.work.work.share.id === to?.work.work.share?.id;
    const isReleasedHook = from !== undefined && isHookRun(workManifest(from));
    if (!isSameShare && !isReleasedHook) pending.hold(change, wait);
  }
}

/** Holds each step on the clusters where an earlier step has not ended. Returns the waits for failed hooks, and the clusters that have reached the last step. */
export function holdLaterSteps(
  { clusters, steps, isOlderRevision }: HookSequence,
  members: ReadonlyMap<ResourceKey, Member>,
  reports: Reports,
): { failures: DeclaredWait[]; reached: ClusterSet } {
  const inSteps = new Set(steps.flatMap(({ keys = [] }) => keys));
  const ordinary = [...members.values()].filter(
    ({
      pending: {
        key,
        wanted: [group],
      },
    }) => !inSteps.has(key) && !(group && isHookRun(workManifest(group))),
  );
  const allFailures: DeclaredWait[] = [];
  const obstacles: WaitFor[] = [];
  let reached = clusters;
  for (const [index, { description, keys, job }] of steps.entries()) {
    const own = keys?.flatMap((key) => members.get(key) ?? []) ?? ordinary;
    for (const member of own) for (const obstacle of obstacles) hold(member, obstacle(member.pending));
    if (!job && index === steps.length - 1) break;
    // Once the Job of this or a later step has succeeded, the step counts as ended even if an override changes its
    // objects.
    const beyond = ClusterSet.union(steps.slice(index).flatMap((step) => step.job?.succeeded ?? []));
    const stuck = reached
      .minus(beyond)
      .filter(
        (cluster) =>
          job !== undefined || !own.every(({ pending }) => isApplied(pending, cluster, isOlderRevision, reports)),
      );
    const failures = (job?.failures ?? []).map(({ clusters: failed, message }) =>
      hookGate.wait('HookFailed', failed.intersect(stuck), message),
    );
    const waiting = stuck.minus(clustersOf(failures));
    allFailures.push(...failures);
    obstacles.push(...failures.map((failure) => (): DeclaredWait => failure), ({ subject }) =>
      hookGate.wait(job ? 'AwaitingHook' : 'AwaitingApply', waiting, `${subject} waits for ${description}`),
    );
    reached = reached.minus(stuck);
  }
  return { failures: allFailures, reached };
}

/**
 * A cluster that is kept on an older revision will not get the wanted Works, so its released Works are checked instead.
 */
function isApplied(pending: PendingChanges, cluster: string, isOlderRevision: boolean, reports: Reports): boolean {
  return (isOlderRevision ? pending.released : pending.wanted).every((group) => {
    if (!group.clusters.has(cluster)) return true;
    const report = reports.get(cluster)?.works.get(objectKeyOf(pending.binding, group));
    const { share } = group.work.work;
    return share ? report?.share?.id === share.id : report?.applied === true && report.work === group.work.id;
  });
}
