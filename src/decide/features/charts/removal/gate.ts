import { type ResourceKey, keyOf } from '../../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../../api/kubernetes/well-known.js';
import { ClusterSet, clustersOf } from '../../../../api/ledger/cluster-set.js';
import { isCauseReason } from '../../../../api/protocol/cause-reasons.js';
import { healthStateOf } from '../../../../api/protocol/health-state.js';
import { workReasonInfo } from '../../../../api/protocol/reasons.js';
import type { WorkReport } from '../../../../api/protocol/report.js';
import { chartRef } from '../../../../api/source/chart.js';
import { groupBy } from '../../../../base/collections.js';
import { compareText } from '../../../../base/json.js';
import { deletionApprovalGate } from '../../../gates/deletion-approval.js';
import { inUseGate } from '../../../gates/in-use.js';
import { makeBeforeBreakGate } from '../../../gates/make-before-break.js';
import type { PassContext } from '../../../model/context.js';
import { type GateResult, defineGate } from '../../../model/gate.js';
import type { PendingChanges } from '../../../model/pending-changes.js';
import { type DeclaredWait, defineWaits } from '../../../model/waits.js';
import { type Member, holdLaterSteps, hookGate } from '../hook-gate.js';
import type { HookStep } from '../hook-plan.js';
import type { WithHookPlans } from '../planned-hooks.js';
import { SKIP_HOOKS } from './plan.js';
import { type Obstacle, RANK, ReleaseState, objectsByChart } from './release-state.js';
import { type ChartDeleteHooks, type InstalledHooks, type Removal, groupIdOf } from './section.js';

export const removalGate = defineGate({
  name: hookGate.name,
  summary: "Deletes a release's objects after its `pre-delete` hooks, and before its `post-delete` hooks.",
  reasons: {
    RemovalHeld:
      'A release with delete hooks is removed only as a whole, and the deletion of one of its objects is held.',
  },
  // The hooks start only once no other gate objects to the deletion.
  after: [deletionApprovalGate, makeBeforeBreakGate],
  before: [inUseGate],
  check(resources, context: PassContext & WithHookPlans): GateResult {
    const { ledger, source } = context;
    const withHooks = (source.releases ?? []).filter(({ deleteHooks }) => deleteHooks.length > 0);
    const charts = [...new Set([...(ledger.deleteHooks?.keys() ?? []), ...withHooks.map(({ chart }) => chart)])].sort();
    if (charts.length === 0) return {};
    const objects = objectsByChart(resources);
    const stateOf = (chart: string): ReleaseState => new ReleaseState(chart, objects.get(chart) ?? [], context);
    const scope = { ...context, resources, stateOf, byKey: new Map(resources.map((each) => [each.key, each])) };
    const states = charts.map(stateOf);
    const next = states.map((state) => advanceChart(state, scope)).filter(({ groups }) => groups.length > 0);
    const deleteHooks = next.length > 0 ? new Map(next.map((each) => [each.chart, each])) : undefined;
    // Which gate holds a deletion can depend on the Works that this pass releases elsewhere.
    const isRemoving = next.some(({ groups }) => groups.some(({ removal }) => removal));
    const wasRemoving = [...(ledger.deleteHooks?.values() ?? [])].some(({ groups }) =>
      groups.some(({ removal }) => removal),
    );
    return { records: { deleteHooks }, rerun: isRemoving || wasRemoving || states.some(({ isLeaving }) => isLeaving) };
  },
});

export const deleteHookWaits = defineWaits({
  name: deletionApprovalGate.name,
  summary: 'A delete hook halts the removal of a release. Approving the deletion of its Job skips the remaining hooks.',
  reasons: {
    DeleteHookStuck: 'The Job of a delete hook has failed or cannot run, or its cluster is silent.',
  },
});

interface Scope extends PassContext, WithHookPlans {
  readonly resources: readonly PendingChanges[];
  readonly byKey: ReadonlyMap<ResourceKey, PendingChanges>;
  readonly stateOf: (chart: string) => ReleaseState;
}

function advanceChart(state: ReleaseState, scope: Scope): ChartDeleteHooks {
  const { chart, wanted } = state;
  const last = scope.ledger.deleteHooks?.get(chart)?.groups ?? [];
  const removals = last.flatMap((group) => {
    const unwanted = group.clusters.minus(wanted);
    if (unwanted.size === 0) return [];
    // A cluster that has left the source gets no Job. It keeps its entry in case it returns before it is emptied.
    const left = isUnderWay(group) ? ClusterSet.EMPTY : unwanted.intersect(scope.leaving).intersect(state.installed);
    const next = advanceRemoval(group, unwanted.intersect(scope.fleet.all), state, scope);
    for (const each of next) holdDeletions(each, state, scope);
    stopRepairs(clustersOf(next.filter(({ removal }) => removal?.stage === 'PreDelete')), state);
    return [{ ...group, clusters: left, removal: undefined }, ...next];
  });
  const groups = [...installedHooks(last, state, scope), ...removals].filter(({ clusters }) => clusters.size > 0);
  const merged = [...groupBy(groups, groupIdOf)].sort(([a], [b]) => compareText(a, b));
  return {
    chart,
    groups: merged.map(([, alike]) => ({ ...(alike[0] as InstalledHooks), clusters: clustersOf(alike) })),
  };
}

const isUnderWay = ({ removal }: InstalledHooks): boolean => removal !== undefined && removal.stage !== 'Held';

/** The hooks for the clusters that are to keep the release. A removal that was under way there is called off. */
function installedHooks(
  last: readonly InstalledHooks[],
  state: ReleaseState,
  { source, fleet }: Scope,
): InstalledHooks[] {
  let rest = state.wanted.intersect(state.installed);
  const behind = state.behind.intersect(clustersOf(last));
  const current = (source.releases ?? [])
    .filter(({ chart }) => chart === state.chart)
    .map(({ release, targetCluster, deleteHooks: hooks }) => {
      const clusters = rest.intersect(fleet.matching(targetCluster)).minus(behind);
      rest = rest.minus(clusters);
      return { clusters, release, hooks };
    });
  return [
    ...current.filter(({ hooks }) => hooks.length > 0),
    ...last.map(({ clusters, release, hooks }) => ({ clusters: clusters.intersect(rest), release, hooks })),
  ];
}

/** What becomes of clusters that are not to keep the release. Those that are left out of the result run no more hooks. */
function advanceRemoval(
  group: InstalledHooks,
  unwanted: ClusterSet,
  state: ReleaseState,
  scope: Scope,
): InstalledHooks[] {
  if (unwanted.size === 0 || scope.approved.resources.has(keyOf(chartRef(state.chart)))) return [];
  const heirs = (scope.source.releases ?? []).filter(
    ({ release, chart }) => release === group.release && chart !== state.chart,
  );
  const inherited = [...new Set(heirs.map(({ chart }) => chart))].map((chart) => scope.stateOf(chart).wanted);
  // A Chart that is still in the source can do without its hooks, as with `disableHooks`.
  const disabled = (scope.source.releases ?? [])
    .filter(({ chart, deleteHooks }) => chart === state.chart && deleteHooks.length === 0)
    .map(({ targetCluster }) => scope.fleet.matching(targetCluster));
  const clusters = unwanted.minus(ClusterSet.union([state.survives, ...inherited, ...disabled]));
  return isUnderWay(group)
    ? runHooks(group, clusters, state, scope)
    : start(group, state.removedFrom(clusters), state, scope);
}

const hasHooksFor = ({ hooks }: InstalledHooks, event: 'pre-delete' | 'post-delete'): boolean =>
  hooks.some(({ events }) => events.includes(event));

function start(group: InstalledHooks, clusters: ClusterSet, state: ReleaseState, scope: Scope): InstalledHooks[] {
  const byGates = state.heldOn(clusters);
  const obstacles = [...byGates, ...state.usedOn(clusters.minus(clustersOf(byGates)), scope.resources)];
  const held = holdForObstacles(obstacles, state, []);
  const removal: Removal = {
    stage: hasHooksFor(group, 'pre-delete') ? 'PreDelete' : 'PostDelete',
    since: scope.sequence,
    keys: state.keys,
    policy: state.policy?.policy,
  };
  return [
    { ...group, clusters: held, removal: { stage: 'Held' } },
    { ...group, clusters: clusters.minus(held), removal },
  ];
}

/** Holds all of the release's deletions, and the start of these hooks. Returns the clusters on which it does. */
function holdForObstacles(
  obstacles: readonly Obstacle[],
  state: ReleaseState,
  hooks: readonly PendingChanges[],
): ClusterSet {
  let held = ClusterSet.EMPTY;
  for (const obstacle of obstacles) {
    const clusters = obstacle.clusters.minus(held);
    if (clusters.size === 0) continue;
    held = ClusterSet.union([held, clusters]);
    const message = `Chart ${state.chart} has delete hooks, so none of it is deleted while ${obstacle.message}`;
    const wait = removalGate.wait('RemovalHeld', clusters, message);
    for (const { pending } of state.objects) for (const change of pending.deletions) pending.hold(change, wait);
    for (const pending of hooks) for (const change of pending.changes) if (!change.from) pending.hold(change, wait);
  }
  return held;
}

function runHooks(group: InstalledHooks, given: ClusterSet, state: ReleaseState, scope: Scope): InstalledHooks[] {
  const removal = group.removal as Removal;
  const own = scope.hooks.removalSteps.get(group) ?? [];
  const hooks = own.flatMap(({ keys = [] }) => keys.flatMap((key) => scope.byKey.get(key) ?? []));
  const clusters = given.minus(skippedOn(own, given, scope));
  // The hooks' templates are still there in this pass, and the next one takes them out.
  const calledOff = hookGate.wait(
    'Starting',
    group.clusters.minus(clusters),
    `The removal of Chart ${state.chart} has ended`,
  );
  for (const pending of hooks) for (const change of pending.changes) if (!change.from) pending.hold(change, calledOff);

  const active = clusters.minus(holdForObstacles(state.heldOn(clusters), state, hooks));
  const isFirst = removal.stage === 'PreDelete';
  const rest = state.objects.filter(({ goesLast, pending }) => (isFirst || goesLast) && !hooks.includes(pending));
  const steps: HookStep[] = [
    ...(isFirst ? [] : [deletionStep(removal, active, state.chart, scope)]),
    ...own,
    { description: '', keys: rest.map(({ pending }) => pending.key) },
  ];
  const members = [...hooks, ...rest.map(({ pending }) => pending)].map((pending): [ResourceKey, Member] => [
    pending.key,
    { pending },
  ]);
  const { reached } = holdLaterSteps(
    { clusters: active, steps, isOlderRevision: false },
    new Map(members),
    scope.reports,
  );
  const goesOn = isFirst && hasHooksFor(group, 'post-delete');
  return [
    { ...group, clusters: clusters.minus(reached) },
    { ...group, clusters: goesOn ? reached : ClusterSet.EMPTY, removal: { ...removal, stage: 'PostDelete' } },
  ];
}

/** Such a Job may never fail, as when its image is gone or admission refuses it. */
function cannotRun(report: WorkReport | undefined): boolean {
  if (!report) return false;
  if (!report.applied) return workReasonInfo(report.reason).state === 'Failed';
  return isCauseReason(report.reason) && healthStateOf(report) === 'Unhealthy';
}

/** Offers `gitmada approve` for each Job that halts the removal. Returns the clusters for which that has been done. */
function skippedOn(
  steps: readonly HookStep[],
  clusters: ClusterSet,
  { byKey, approved, reporting, reports }: Scope,
): ClusterSet {
  let silent = clusters.minus(reporting);
  const skipped = steps.flatMap(({ description, keys: [key = ''] = [], job }) => {
    if (!job) return [];
    const open = clusters.minus(job.succeeded).minus(clustersOf(job.failures));
    const troubled = open.intersect(reporting).filter((cluster) => cannotRun(reports.get(cluster)?.works.get(key)));
    const waitsFor = (why: string): string => `The removal waits for ${description}, ${why}. ${SKIP_HOOKS}`;
    const stuck = [
      ...job.failures,
      { clusters: open.intersect(silent), message: waitsFor('and the cluster is not reporting') },
      { clusters: troubled, message: waitsFor('which cannot run') },
    ];
    silent = silent.intersect(job.succeeded);
    if (approved.resources.has(key)) return stuck;
    for (const each of stuck)
      byKey.get(key)?.note(deleteHookWaits.wait('DeleteHookStuck', each.clusters.intersect(clusters), each.message));
    return [];
  });
  return clustersOf(skipped);
}

/**
 * Ends once the agent has asked for the deletion of each object. Helm does not wait for finalizers either, and a
 * `post-delete` hook may be what removes them.
 */
function deletionStep({ since = 0, keys = [] }: Removal, clusters: ClusterSet, chart: string, scope: Scope): HookStep {
  const succeeded = clusters.filter((cluster) => {
    const report = scope.reports.get(cluster);
    if ((report?.accepted?.sequence ?? 0) < since) return false;
    const undeleted = new Set(report?.deletions.filter((each) => each.since === undefined).map(({ key }) => key));
    return keys.every((key) => {
      const pending = scope.byKey.get(key);
      const inUse = pending?.previous?.waits.filter((wait) => inUseGate.matches(wait)) ?? [];
      if (clustersOf([...(pending?.wanted ?? []), ...inUse]).has(cluster)) return true;
      return !clustersOf(pending?.before ?? []).has(cluster) && !report?.works.get(key) && !undeleted.has(key);
    });
  });
  return { description: `the objects of Chart ${chart} to be deleted`, keys: [], job: { succeeded, failures: [] } };
}

/** Keeps what the remaining hooks need: the release until the `pre-delete` hooks have run, and their Namespaces. */
function holdDeletions({ clusters, hooks, removal }: InstalledHooks, state: ReleaseState, { byKey }: Scope): void {
  if (clusters.size === 0) return;
  const namespaces = hooks.flatMap(
    ({ manifest: { metadata } }) =>
      byKey.get(keyOf({ apiVersion: 'v1', kind: 'Namespace', name: metadata.namespace ?? '' })) ?? [],
  );
  const objects = state.objects.filter(({ goesLast }) => goesLast || removal?.stage !== 'PostDelete');
  for (const pending of new Set([...objects.map((each) => each.pending), ...namespaces])) {
    const wait: DeclaredWait = hookGate.wait(
      'AwaitingHook',
      clusters,
      `${pending.subject} waits for the delete hooks of Chart ${state.chart}`,
    );
    for (const deletion of pending.deletions) pending.hold(deletion, wait);
  }
}

/**
 * A `pre-delete` hook often scales the release down or deletes parts of it, which the agent would undo. A Work that
 * says what to keep is left as it is, because the Preservation gate waits for a report of that very Work.
 */
function stopRepairs(clusters: ClusterSet, { objects }: ReleaseState): void {
  for (const { pending, before, rank } of clusters.size > 0 ? objects : []) {
    const plain = before.filter(
      ({ work: { work } }) =>
        !work.preserveOnDeletion && work.manifest.metadata.annotations?.[ANNOTATIONS.cascade] !== 'Orphan',
    );
    const doomed = clustersOf(plain).intersect(clusters).minus(clustersOf(pending.wanted));
    if (rank === RANK.ordinary) pending.suspendedOn = ClusterSet.union([pending.suspendedOn, doomed]);
  }
}
