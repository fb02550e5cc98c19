import { warningAt } from '../../../../api/diagnostics.js';
import { SYNC_PHASES } from '../../../../api/kubernetes/foreign-hooks.js';
import { type Manifest, type ResourceKey, keyOf } from '../../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../../api/ledger/cluster-set.js';
import { objectKeyOf } from '../../../../api/ledger/ledger.js';
import type { RolloutRecord } from '../../../../api/source/rollout.js';
import { bestPrecision } from '../../../../scheduler/claim.js';
import type { PassContext } from '../../../model/context.js';
import { type GateResult, defineGate } from '../../../model/gate.js';
import { primaryManifest } from '../../../model/manifests.js';
import type { PendingChanges } from '../../../model/pending-changes.js';
import type { DeclaredWait } from '../../../model/waits.js';
import { changesBetween } from '../../../model/work-changes.js';
import { hookGate } from '../hook-gate.js';
import type { WithHookPlans } from '../planned-hooks.js';
import { type Member, clustersOfHook, editedOn, isEdit, membersOf } from './members.js';
import type { PlannedSyncHook, SyncPlan } from './plan.js';
import { revisionFinder } from './revision.js';
import { type SyncState, syncToken, syncsOf, syncsSection } from './section.js';

export const syncGate = defineGate({
  name: hookGate.name,
  summary:
    "Begins a run of a unit's Argo CD sync hooks when the unit changes, and holds the change for the `PreSync` ones.",
  reasons: {
    SyncHeld:
      'A chart, kustomization or folder with sync hooks changes only as a whole, and one of its changes is held.',
  },
  // A sync begins on a cluster only once no earlier gate, such as a Rollout's, keeps the change from it.
  after: [hookGate],
  check(resources, context: Context): GateResult {
    const { ledger, source, hooks } = context;
    if (hooks.syncs.length === 0 && !ledger.syncs) return {};
    const byKey = new Map(resources.map((pending) => [pending.key, pending]));
    const states = hooks.syncs.flatMap((plan) => advanceUnit(plan, byKey, context));
    const planned = new Set(hooks.syncs.flatMap((plan) => plan.hooks.map(({ key }) => key)));
    // While a Chart cannot be rendered, a hook that is missing from the source may be one of that Chart's.
    const missing = source.unavailableCharts
      ? [...(ledger.syncs?.values() ?? [])].filter(({ key }) => !planned.has(key))
      : [];
    const syncs = syncsOf([
      ...states,
      ...missing.flatMap(({ key, states: own }) => own.map((each) => ({ ...each, key }))),
    ]);
    const diagnostics = hooks.syncs
      .flatMap(({ jobs }) => jobs)
      .flatMap(({ template, failures }) =>
        failures.map(({ clusters, message }) => {
          byKey.get(template.key)?.note(hookGate.wait('HookFailed', clusters, message));
          return warningAt(
            template.variants[0].location,
            'HookFailed',
            `Halted on ${clusters.toString()}. ${message}.`,
          );
        }),
      );
    return { records: { syncs }, diagnostics, rerun: !syncsSection.equal(ledger.syncs, syncs) };
  },
});

interface Context extends PassContext, WithHookPlans {
  /** The Rollouts that are not complete. */
  readonly rollouts: readonly { readonly record: RolloutRecord }[];
}
type KeyedState = SyncState & { readonly key: ResourceKey };

function advanceUnit(plan: SyncPlan, byKey: ReadonlyMap<ResourceKey, PendingChanges>, context: Context): KeyedState[] {
  const members = membersOf(plan, byKey, context);
  const hooks = plan.hooks.map((hook) => ({ ...hook, clusters: clustersOfHook(hook, members, context) }));
  const edited = editedOn(members, ({ before, wanted, changes, waits }) =>
    changes.length + waits.length > 0 ? changesBetween(before, wanted) : [],
  );
  const heldByGates = editedOn(members, ({ released, wanted, waits }) =>
    waits.length > 0 ? changesBetween(released, wanted).filter(({ to }) => to) : [],
  );
  const held = ClusterSet.union([heldByGates, notReached(hooks, context)]);
  // Moving a file to another folder gives a unit a new revision, and changes nothing in a cluster. So a new revision
  // begins a sync only where it edits an object, ends a failure, or where the cluster has no object to tell by.
  const inhabited = clustersOf(members.flatMap(({ pending }) => pending.wanted));
  const affected = ClusterSet.union([edited, clustersOf(plan.jobs.flatMap(({ failures }) => failures))]);
  const revisionOf = revisionFinder(plan, context);
  const keys = [...new Set(members.map(({ pending }) => pending.key))].sort();

  const due: string[] = [];
  const states = clustersOf(hooks).names.flatMap((cluster) => {
    const [revision, clusters] = [revisionOf(cluster), ClusterSet.of([cluster])];
    const own = hooks
      .filter((hook) => hook.clusters.has(cluster))
      .map((hook) => ({ ...hook, last: hook.states.find((state) => state.clusters.has(cluster)) }));
    const isDue = own.some(({ last, variant, ranOn }) => {
      if (!last) return !ranOn.has(cluster) || affected.has(cluster);
      const isAffected = affected.has(cluster) || (!inhabited.has(cluster) && last.revision !== '');
      return last.hook !== variant.digest || (last.revision !== revision && isAffected);
    });
    if (isDue) due.push(cluster);
    return own.flatMap(({ key, variant, last }): KeyedState[] => {
      if (isDue && held.has(cluster)) return last ? [{ ...last, key, clusters }] : [];
      const token = isDue ? syncToken(revision, context.ledger, context.sequence) : last?.token;
      return [{ key, clusters, revision, hook: variant.digest, token, keys }];
    });
  });
  if (context.hooks.isOffline) return states;
  holdEdits(plan, members, { due: ClusterSet.of(due), held }, context);
  holdLaterJobs(plan, members, byKey, context);
  return states;
}

/** The clusters that a Rollout keeps on the earlier version of an edited hook. */
function notReached(hooks: readonly PlannedSyncHook[], { rollouts, source }: Context): ClusterSet {
  const behind = hooks.flatMap(({ variant, states }) => {
    const name = source.rollouts.find(
      ({ resourceSelectors }) => bestPrecision(resourceSelectors, variant.manifest) > 0,
    )?.name;
    const record = rollouts.find((plan) => plan.record.name === name)?.record;
    const outdated = clustersOf(states.filter(({ hook }) => hook !== variant.digest));
    return record ? outdated.minus(clustersOf(record.admitted)) : [];
  });
  return ClusterSet.union(behind);
}

function holdEdits(
  { name, jobs }: SyncPlan,
  members: readonly Member[],
  { due, held }: { due: ClusterSet; held: ClusterSet },
  context: Context,
): void {
  const first = /* mutant: presync-jobs */ jobs.filter(({ phase }) => phase === 'PreSync');
  const needed = new Set(first.flatMap(({ template }) => referencesOf(primaryManifest(template), context)));
  for (const { pending, scope, goesFirst } of members) {
    if (pending.changes.length === 0) continue;
    const waits: DeclaredWait[] = [
      syncGate.wait(
        'SyncHeld',
        due.intersect(held),
        `The ${name} has sync hooks, so none of it changes while another of its changes is held`,
      ),
      hookGate.wait('Starting', due, `The ${name} is about to run its sync hooks`),
      ...(goesFirst ? [] : first).flatMap(({ clusters, succeeded, failures, description }) => [
        ...failures.map((failure) => hookGate.wait('HookFailed', failure.clusters, failure.message)),
        hookGate.wait('AwaitingHook', clusters.minus(succeeded), `${pending.subject} waits for ${description}`),
      ]),
    ];
    for (let change of pending.changes.filter((each) => isEdit(each, pending))) {
      // On a new cluster, a PreSync Job could never start without the ServiceAccount or Secret that it names.
      const applicable = !change.from && needed.has(pending.key) ? waits.slice(0, 2) : waits;
      for (const wait of applicable)
        change = pending.hold(change, { ...wait, clusters: wait.clusters.intersect(scope) });
    }
  }
}

/** An agent orders the phases by itself. For one that is too old to, the hub gives out each Job when its turn comes. */
function holdLaterJobs(
  { name, jobs }: SyncPlan,
  members: readonly Member[],
  byKey: ReadonlyMap<ResourceKey, PendingChanges>,
  { agents, reports }: Context,
): void {
  const old = ClusterSet.union([agents.lacking.get('Ordering') ?? ClusterSet.EMPTY, agents.unknown]);
  const isHealthy = (cluster: string): boolean =>
    members.every(({ pending: { binding, wanted }, scope }) =>
      wanted.every((group) => {
        if (!scope.has(cluster) || !group.clusters.has(cluster)) return true;
        const report = reports.get(cluster)?.works.get(objectKeyOf(binding, group));
        return report?.work === group.work.id && report.applied && report.health === 'Healthy';
      }),
    );
  for (const { template, phase } of jobs) {
    const pending = byKey.get(template.key);
    for (let change of pending?.changes.filter(({ from }) => !from) ?? []) {
      const clusters = change.clusters.intersect(old);
      const hold = (on: ClusterSet, what: string): void => {
        const wait = hookGate.wait('AwaitingHook', on.intersect(clusters), `${pending?.subject} waits for ${what}`);
        change = pending?.hold(change, wait) ?? change;
      };
      for (const earlier of jobs.filter((each) => SYNC_PHASES.indexOf(each.phase) < SYNC_PHASES.indexOf(phase)))
        hold(earlier.clusters.minus(earlier.succeeded), earlier.description);
      if (phase === 'PostSync')
        hold(
          clusters.filter((cluster) => !isHealthy(cluster)),
          `the ${name} to be healthy`,
        );
    }
  }
}

function referencesOf(job: Manifest, { interpreter }: Context): ResourceKey[] {
  try {
    return interpreter.dependencies(job).flatMap(({ name, ...rest }) => (name ? [keyOf({ ...rest, name })] : []));
  } catch {
    // A Lua rule has failed. Placement reports that error if the policy propagates dependencies.
    return [];
  }
}
