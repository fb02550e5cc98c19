import { describeResource } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { ReleasedGroup } from '../../../api/ledger/ledger.js';
import type { RolloutRecord } from '../../../api/source/rollout.js';
import { ensure } from '../../../base/collections.js';
import type { Interpreter } from '../../../kinds/interpreter.js';
import { agentUpgradeGate } from '../../gates/agent-upgrade.js';
import { deletionApprovalGate } from '../../gates/deletion-approval.js';
import { inUseGate } from '../../gates/in-use.js';
import { makeBeforeBreakGate } from '../../gates/make-before-break.js';
import { sealingGate } from '../../gates/sealing.js';
import { suspensionGate } from '../../gates/suspension.js';
import type { PassContext } from '../../model/context.js';
import { STANDARD_RELEASE_RULES } from '../../model/desired-binding.js';
import { type GateResult, defineGate } from '../../model/gate.js';
import { PendingChanges } from '../../model/pending-changes.js';
import type { DeclaredWait } from '../../model/waits.js';
import type { WorkChange } from '../../model/work-changes.js';
import { rescaleGroup, sameRevision } from '../../render/rescale.js';
import type { RolloutPlan, WithRolloutPlans } from './advance.js';
import { ROLLOUT_GATE } from './cluster-status.js';
import type { StableDependency, StableSource, StableWork } from './stable-source.js';

/**
 * Replica counts and the choice of clusters are no part of a revision. So scaling, moves and failover go on during a
 * Rollout, using the revision that each cluster has or, on a new cluster, the last completed revision.
 */
export const rolloutGate = defineGate({
  name: ROLLOUT_GATE,
  summary: 'Keeps a new revision from the clusters that its Rollout has not reached.',
  reasons: {
    Progressing: 'The Rollout is waiting for the clusters of its current stage to become healthy.',
    Soaking: "The current stage is healthy, and the stage's soak time has not passed.",
    Waiting: 'The Rollout is waiting for a window to open, for a cluster to report, or for dispatching to resume.',
    Halted: 'The new revision has failed on a cluster, so the Rollout goes no further until the source changes.',
    StableDependency: 'The object is kept on the cluster because a workload on the previous revision refers to it.',
  },
  after: [suspensionGate],
  // This gate can give a cluster Works of the last completed revision. These gates must check those Works too.
  before: [agentUpgradeGate, sealingGate, deletionApprovalGate, makeBeforeBreakGate, inUseGate],
  check(resources, context: PassContext & WithRolloutPlans): GateResult {
    if (context.rollouts.length === 0) return {};
    const byKey = new Map(resources.map((pending) => [pending.key, pending]));
    for (const plan of context.rollouts) {
      const given = plan.keys.flatMap((key) => holdNewRevision(byKey.get(key) as PendingChanges, plan, context));
      for (const dependency of plan.stable.dependenciesOf(given)) {
        const pending = ensure(byKey, dependency.key, () => removedResource(dependency, context));
        addStableDependency(pending, dependency, plan.stable);
      }
    }
    return { added: [...byKey.values()].slice(resources.length) };
  },
});

/**
 * Holds one resource's changes on the clusters that the Rollout has not reached. Such a cluster that does not have the
 * resource yet gets the Work of the last completed (stable) revision. Returns those Works.
 */
function holdNewRevision(pending: PendingChanges, { record, stable }: RolloutPlan, context: PassContext): StableWork[] {
  const { key, binding } = pending;
  const isJob = binding.run !== undefined;
  if (record.state === 'Complete' || (isJob && !binding.removed && stable.hasRun(pending))) return [];
  const clusters = clustersOf(pending.changes).minus(ClusterSet.union([clustersOf(record.admitted), context.leaving]));
  const wait = rolloutGate.wait(record.state, clusters, notReachedMessage(record));

  const given: StableWork[] = [];
  for (const change of pending.changes.filter((each) => each.clusters.intersect(clusters).size > 0)) {
    const { from, to } = change;
    if (from && to) holdUpdate(pending, change, wait, context.interpreter);
    else if (to) {
      const groups = isJob ? [] : stable.works(key, { ...to, clusters: change.clusters.intersect(clusters) });
      createFromStable(pending, change, groups, wait);
      given.push(...groups.map((group) => ({ key, group })));
    }
    // Removing a resource is part of the revision, and so is replacing a Job's old run. Leaving a cluster is not.
    else if (binding.removed === true || isJob) pending.hold(change, wait);
  }
  return given;
}

function notReachedMessage({ name, state, stageName, message }: RolloutRecord): string {
  return `Rollout ${name} has not reached this cluster, and is ${state === 'Halted' ? 'halted ' : ''}at stage ${stageName}. ${message}`;
}

/** Keeps the revision that the clusters have, but gives it the new replica count. */
function holdUpdate(pending: PendingChanges, change: WorkChange, wait: DeclaredWait, interpreter: Interpreter): void {
  const { from, to } = change;
  if (!from || !to || sameRevision(from, to, interpreter)) return;
  const scaled = pending.binding.run === undefined ? rescaleGroup(from, to.replicas, interpreter) : undefined;
  if (scaled && scaled !== from) pending.amend(change, wait, scaled);
  else pending.hold(change, wait);
}

/**
 * Gives the last completed revision (`stable`) of a resource to clusters that do not have the resource yet. If that
 * revision has no Work for a cluster, the cluster gets nothing until the Rollout reaches it.
 */
function createFromStable(
  pending: PendingChanges,
  change: WorkChange,
  stable: readonly ReleasedGroup[],
  wait: DeclaredWait,
): void {
  let rest = change;
  let unchanged = ClusterSet.EMPTY;
  for (const group of stable) {
    if (group.work.id === change.to?.work.id) unchanged = ClusterSet.union([unchanged, group.clusters]);
    else rest = pending.amend(rest, { ...wait, clusters: group.clusters }, group);
  }
  pending.hold(rest, { ...wait, clusters: wait.clusters.minus(unchanged) });
}

/** An entry for an object of the stable revision that neither today's source nor the ledger has. */
function removedResource({ key, resource }: StableDependency, { ledger, approved }: PassContext): PendingChanges {
  const binding = { resource, removed: true, target: [], waits: [] };
  const previous = ledger.bindings.get(key);
  return PendingChanges.of({ key, binding, previous, before: [], wanted: [], rules: STANDARD_RELEASE_RULES }, approved);
}

function addStableDependency(pending: PendingChanges, dependency: StableDependency, stable: StableSource): void {
  const clusters = dependency.clusters.minus(clustersOf([...pending.before, ...pending.wanted]));
  const message = `${pending.subject} is kept on this cluster because ${describeResource(dependency.parent.resource)} is still on the previous revision, which refers to it`;
  for (const group of stable.dependencyWorks(dependency, clusters))
    pending.add(group, rolloutGate.wait('StableDependency', group.clusters, message));
}
