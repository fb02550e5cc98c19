import { type ResourceKey, describeKey } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Wait } from '../../../api/ledger/ledger.js';
import { groupBy } from '../../../base/collections.js';
import { agentUpgradeGate, holdRevision } from '../../gates/agent-upgrade.js';
import { makeBeforeBreakGate } from '../../gates/make-before-break.js';
import { sealingGate } from '../../gates/sealing.js';
import type { PassContext } from '../../model/context.js';
import { type GateResult, defineGate } from '../../model/gate.js';
import type { PendingChanges } from '../../model/pending-changes.js';
import type { DeclaredWait } from '../../model/waits.js';
import type { WorkChange } from '../../model/work-changes.js';
import { sameRevision } from '../../render/rescale.js';
import type { WithOrder } from './graph.js';
import { type OrderNode } from './nodes.js';
import { type Asker, type Obstacle, Readiness } from './readiness.js';

export const orderingGate = defineGate({
  name: 'Ordering',
  summary: 'Holds a new revision until its dependencies are healthy, where the agent cannot wait for them itself.',
  reasons: {
    AwaitingDependency: 'A dependency on other clusters is not healthy yet, or the agent is too old to wait for one.',
    DependencyFailed: 'Such a dependency has failed, so fix it.',
    DependencyNotPlaced: 'A dependency is placed on no cluster, so select it in a policy.',
    InvalidDependency: 'A dependency is not in the source, or is part of a cycle, so correct the annotation.',
  },
  after: [agentUpgradeGate, sealingGate],
  // That gate can release a new revision in place of a scale-down that it holds.
  before: [makeBeforeBreakGate],
  check(resources, context: PassContext & WithOrder): GateResult {
    const { order } = context;
    if (!order) return {};
    const byKey = new Map(resources.map((pending) => [pending.key, pending]));
    const readiness = new Readiness(order, byKey, context);
    const changing = order.nodes.flatMap((node) => {
      const pending = byKey.get(node.key);
      return pending?.changes.length ? [{ node, pending }] : [];
    });
    for (const { node, pending } of changing)
      holdChanges(node, pending, context, (change) => waitsForNeeds(node, pending, change, { readiness, context }));
    for (const { node, pending } of changing.filter((each) => each.node.uses.length > 0))
      holdChanges(node, pending, context, () => waitsForUsed(node, byKey));
    // A Rollout reads these waits from the last ledger, to keep its deadline from running during them.
    const hasChanged = ({ waits, previous }: PendingChanges): boolean =>
      awaitingIn(waits) !== awaitingIn(previous?.waits);
    return { rerun: context.source.rollouts.length > 0 && changing.some(({ pending }) => hasChanged(pending)) };
  },
});

const awaitingIn = (waits: readonly Wait[] = []): ClusterSet =>
  clustersOf(waits.filter((wait) => orderingGate.matches(wait, 'AwaitingDependency')));

/** The clusters whose agents do not read the order, or may not. */
export const withOldAgents = ({ agents }: PassContext): ClusterSet =>
  ClusterSet.union([agents.lacking.get('Ordering') ?? ClusterSet.EMPTY, agents.unknown]);

/** Keeps the start of the resource's last wait on these clusters. */
export function withSince(wait: DeclaredWait, { previous }: PendingChanges, { now }: PassContext): DeclaredWait {
  const earlier = previous?.waits.filter(
    (each) => each.gate === wait.gate && each.clusters.intersect(wait.clusters).size > 0,
  );
  return { ...wait, since: (earlier ?? []).reduce((first, { since = now }) => Math.min(first, since), now) };
}

/** A change of the replica count alone is not held, and nor is a change to a Job that the cluster already has. */
function holdChanges(
  node: OrderNode,
  pending: PendingChanges,
  context: PassContext,
  waitsFor: (change: WorkChange) => Iterable<DeclaredWait>,
): void {
  for (let change of pending.changes) {
    const { from, to } = change;
    if (!to || change.clusters.intersect(node.clusters).size === 0) continue;
    if (sameRevision(from, to, context.interpreter)) continue;
    for (const wait of waitsFor(change)) {
      const clusters = wait.clusters.intersect(node.clusters).intersect(change.clusters);
      change = holdRevision(pending, change, withSince({ ...wait, clusters }, pending, context), context.interpreter);
      if (change.clusters.size === 0) break;
    }
  }
}

function* waitsForNeeds(
  { problem, needs, cliUtilsNeeds }: OrderNode,
  pending: PendingChanges,
  change: WorkChange,
  { readiness, context }: { readiness: Readiness; context: PassContext },
): Generator<DeclaredWait> {
  if (problem !== undefined) yield orderingGate.wait('InvalidDependency', change.clusters, problem);
  if (needs.length + cliUtilsNeeds.length === 0) return;
  const asker = askerOf(pending, change, context);
  const old = change.clusters.intersect(withOldAgents(context));
  const wait = (need: ResourceKey, { reason, why }: Obstacle, clusters: ClusterSet): DeclaredWait =>
    orderingGate.wait(reason, clusters, `${pending.subject} waits for ${describeKey(need)}. ${why}`);
  for (const { key } of needs) {
    const elsewhere = change.clusters.minus(readiness.localOn(key));
    const obstacle = /* mutant: await-elsewhere */ elsewhere.size > 0 && readiness.everywhere(key, asker);
    if (obstacle) yield wait(key, obstacle, elsewhere);
    const local = old.minus(elsewhere).names.map((name) => ({ name, obstacle: readiness.on(key, name, asker) }));
    for (const alike of groupBy(local, (each) => each.obstacle?.why).values())
      if (alike[0]?.obstacle) yield wait(key, alike[0].obstacle, ClusterSet.of(alike.map(({ name }) => name)));
  }
  // Fleets had this annotation before gitmada read it. So it freezes nothing on old agents, or for what is not placed.
  for (const key of cliUtilsNeeds) {
    const elsewhere = change.clusters.minus(readiness.localOn(key)).minus(old);
    const obstacle = elsewhere.size > 0 && readiness.everywhere(key, asker);
    if (obstacle && obstacle.reason !== 'DependencyNotPlaced') yield wait(key, obstacle, elsewhere);
  }
}

function askerOf({ wanted, before }: PendingChanges, { from, to }: WorkChange, { interpreter }: PassContext): Asker {
  return {
    isOutdated: !wanted.some(({ work }) => work.id === to?.work.id),
    isMove: !from && to !== undefined && before.some((group) => sameRevision(group, to, interpreter)),
  };
}

/** A new revision may not start without the Namespace, CRD or configuration that this gate holds. */
function waitsForUsed({ key, uses }: OrderNode, resources: ReadonlyMap<ResourceKey, PendingChanges>): DeclaredWait[] {
  return uses
    .flatMap((used) => resources.get(used)?.waits ?? [])
    .filter((wait) => orderingGate.matches(wait))
    .map((wait) => ({
      ...(wait as DeclaredWait),
      message: `${describeKey(key)} waits for an object that it needs. ${wait.message}`,
    }));
}
