import { warningAt } from '../../../../api/diagnostics.js';
import { ARGO_HOOK, SYNC_PHASES, listedIn } from '../../../../api/kubernetes/foreign-hooks.js';
import { type Manifest, type ResourceKey, keyOf } from '../../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../../api/ledger/cluster-set.js';
import { objectKeyOf } from '../../../../api/ledger/ledger.js';
import { affinitiesOf } from '../../../../api/source/affinity.js';
import { isHelmHook } from '../../../../api/source/chart.js';
import { describePolicy } from '../../../../api/source/policy.js';
import { ensure } from '../../../../base/collections.js';
import { digest } from '../../../../base/json.js';
import { definedGroupKind } from '../../../../kinds/definitions.js';
import { strategyOf } from '../../../../scheduler/divide.js';
import type { PassContext } from '../../../model/context.js';
import { type GateResult, defineGate } from '../../../model/gate.js';
import { primaryManifest, workManifest } from '../../../model/manifests.js';
import type { PendingChanges } from '../../../model/pending-changes.js';
import type { DeclaredWait } from '../../../model/waits.js';
import { type WorkChange, changesBetween } from '../../../model/work-changes.js';
import { hookGate } from '../hook-gate.js';
import type { WithHookPlans } from '../planned-hooks.js';
import { contentOf } from '../users.js';
import type { PlannedSyncHook, SyncPlan } from './plan.js';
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
  check(resources, context: PassContext & WithHookPlans): GateResult {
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

type Context = PassContext & WithHookPlans;
type KeyedState = SyncState & { readonly key: ResourceKey };

/** One of a unit's objects, and the clusters on which it is that unit's. */
interface Member {
  readonly pending: PendingChanges;
  readonly scope: ClusterSet;
  /** The hooks may need the object, so it does not wait for them. */
  readonly goesFirst: boolean;
}

function membersOf(
  plan: SyncPlan,
  byKey: ReadonlyMap<ResourceKey, PendingChanges>,
  { fleet, hooks }: Context,
): Member[] {
  const inHelmSteps = new Set(
    hooks.plans.flatMap(({ record, sequences }) => [
      record,
      ...sequences.flatMap(({ steps }) => steps.flatMap(({ keys = [] }) => keys)),
    ]),
  );
  const current = plan.objects.flatMap(({ key, variant: { manifest, targetCluster } }) => {
    const pending = byKey.get(key);
    if (!pending || inHelmSteps.has(key) || isHelmHook(manifest)) return [];
    const isEarly = definedGroupKind(manifest) !== undefined || listedIn(manifest, ARGO_HOOK).includes('PreSync');
    return { pending, scope: fleet.matching(targetCluster), goesFirst: isEarly || pending.binding.everywhere === true };
  });
  const former = new Set(plan.hooks.flatMap(({ states }) => states.flatMap(({ keys }) => keys)));
  const removed = [...former].flatMap((key) => byKey.get(key) ?? []).filter(({ binding }) => binding.removed);
  return [...current, ...removed.map((pending) => ({ pending, scope: fleet.all, goesFirst: false }))];
}

/** An object that only leaves a cluster, or gets other annotations from gitmada, has not changed. */
function isEdit({ from, to }: WorkChange, { binding }: PendingChanges): boolean {
  if (!from || !to) return to !== undefined || binding.removed === true;
  return contentOf(workManifest(from)) !== contentOf(workManifest(to));
}

function editedOn(
  members: readonly Member[],
  changesOf: (pending: PendingChanges) => readonly WorkChange[],
): ClusterSet {
  return ClusterSet.union(
    members.map(({ pending, scope }) =>
      clustersOf(changesOf(pending).filter((each) => isEdit(each, pending))).intersect(scope),
    ),
  );
}

/**
 * A hook runs wherever its policy places the unit's other objects. With a policy of its own it runs on all of that
 * policy's clusters, or on one if the policy would choose among them.
 */
function clustersOfHook(
  { policy, scope, states }: PlannedSyncHook,
  members: readonly Member[],
  { fleet }: Context,
): ClusterSet {
  if (!policy) return clustersOf(states);
  const peers = members.filter(
    ({ pending: { binding } }) =>
      !binding.removed &&
      !binding.everywhere &&
      binding.claim &&
      describePolicy(binding.claim.policy) === describePolicy(policy),
  );
  if (peers.length > 0)
    return ClusterSet.union(peers.map((peer) => clustersOf(peer.pending.wanted).intersect(peer.scope))).intersect(
      scope,
    );
  const { placement } = policy.spec;
  const eligible = affinitiesOf(placement).map((affinity) => fleet.matching(affinity).intersect(scope));
  const all = eligible.find(({ size }) => size > 0) ?? ClusterSet.EMPTY;
  if (strategyOf(placement) === 'Duplicated' && !placement.spreadConstraints?.length) return all;
  return ClusterSet.of([...clustersOf(states).intersect(all).names, ...all.names].slice(0, 1));
}

function advanceUnit(plan: SyncPlan, byKey: ReadonlyMap<ResourceKey, PendingChanges>, context: Context): KeyedState[] {
  const members = membersOf(plan, byKey, context);
  const hooks = plan.hooks.map((hook) => ({ ...hook, clusters: clustersOfHook(hook, members, context) }));
  const edited = editedOn(members, ({ before, wanted, changes, waits }) =>
    changes.length + waits.length > 0 ? changesBetween(before, wanted) : [],
  );
  const held = editedOn(members, ({ released, wanted, waits }) =>
    waits.length > 0 ? changesBetween(released, wanted).filter(({ to }) => to) : [],
  );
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

function revisionFinder({ parts }: SyncPlan, { fleet }: Context): (cluster: string) => string {
  const revisions = new Map<string, string>();
  return (cluster) => {
    const digests = parts
      .filter(({ targetCluster }) => fleet.matching(targetCluster).has(cluster))
      .map((each) => each.digest);
    return ensure(revisions, digests.join(), () => digest(digests));
  };
}

function holdEdits(
  { name, jobs }: SyncPlan,
  members: readonly Member[],
  { due, held }: { due: ClusterSet; held: ClusterSet },
  context: Context,
): void {
  const first = jobs.filter(({ phase }) => phase === 'PreSync');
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
