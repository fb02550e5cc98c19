import { type ResourceKey, describeKey, groupKindOf } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { type Wave, chartKeyOf, compareWaves, describeWave } from '../../../api/protocol/order.js';
import { chartOf } from '../../../api/source/chart.js';
import { concatenated, ensure, groupBy } from '../../../base/collections.js';
import { holdCompanions, makeBeforeBreakGate } from '../../gates/make-before-break.js';
import type { PassContext } from '../../model/context.js';
import { evictedFrom } from '../../model/evictions.js';
import { type GateResult, defineGate } from '../../model/gate.js';
import { workManifest } from '../../model/manifests.js';
import type { PendingChanges } from '../../model/pending-changes.js';
import type { DeclaredWait } from '../../model/waits.js';
import { orderingGate, withOldAgents, withSince } from './gate.js';
import type { OrderGraph, WithOrder } from './graph.js';
import { type KeyedGroup, groupsIn, nextOrdering, presenceIn } from './records.js';

/** The agent orders the deletions that reach it together. This gate covers those that would not. */
export const deletionOrderGate = defineGate({
  name: orderingGate.name,
  summary: 'Holds the deletion of a dependency until its dependents are gone.',
  reasons: {
    AwaitingDependents: 'A dependent is being deleted too, and is not gone yet.',
    AwaitingUpdate: 'The object is replaced by, or belongs to the Chart of, an object that waits for a dependency.',
    StillDependedOn: 'The object has left the source, and another still depends on it, so remove that dependency.',
  },
  after: [makeBeforeBreakGate],
  check(resources, context: PassContext & WithOrder): GateResult {
    const { order: graph } = context;
    if (!graph) return {};
    const byKey = new Map(resources.map((pending) => [pending.key, pending]));
    const ordering = nextOrdering(graph, byKey, context);
    const deleting = resources.filter(({ objectDeletions }) => objectDeletions.length > 0);
    if (deleting.length === 0) return { records: { ordering } };

    holdReplaced(deleting, graph, byKey, context);
    // A dependency that is held stays, and may depend on another in turn. So repeat until nothing more is held.
    for (let hasHeld = true; hasHeld;) {
      const dependents = new Dependents(ordering, graph, byKey, context);
      const waves = heldWaves(ordering, byKey);
      const waitsOf = (pending: PendingChanges): DeclaredWait[] => [
        ...dependents.waitsOf(pending),
        ...waitsForLaterWaves(pending, ordering, waves),
      ];
      hasHeld = deleting.filter((pending) => hold(pending, waitsOf(pending), context)).length > 0;
      if (hasHeld) holdCompanions(deleting.some(({ binding }) => !binding.removed) ? resources.filter(isMoving) : []);
    }
    return { records: { ordering } };
  },
});

const isMoving = ({ binding, rules }: PendingChanges): boolean => rules.moves === 'MakeBeforeBreak' && !binding.removed;

/** Returns whether anything was held. A move in which the old copy must go first is never held: its dependents wait for the new one. */
function hold(pending: PendingChanges, waits: readonly DeclaredWait[], context: PassContext): boolean {
  if (!pending.binding.removed && !isMoving(pending)) return false;
  const exempt = evictedFrom(pending.binding, 'Directly');
  let hasHeld = false;
  for (let deletion of pending.objectDeletions) {
    for (const wait of waits) {
      const clusters = wait.clusters.intersect(deletion.clusters).minus(exempt);
      hasHeld ||= clusters.size > 0;
      deletion = pending.hold(deletion, withSince({ ...wait, clusters }, pending, context));
    }
  }
  return hasHeld;
}

function chartKeyOfResource({ before: [group] }: PendingChanges): ResourceKey | undefined {
  const chart = group && chartOf(workManifest(group));
  return chart && chartKeyOf(chart);
}

const kindAndNamespace = (key: ResourceKey): string => key.slice(0, key.lastIndexOf('/'));

/** Keeps the deletions of a change whose other half the Ordering gate holds. */
function holdReplaced(
  deleting: readonly PendingChanges[],
  { nodes }: OrderGraph,
  resources: ReadonlyMap<ResourceKey, PendingChanges>,
  context: PassContext,
): void {
  const waiting = concatenated(nodes, (node) => {
    const pending = resources.get(node.key);
    const clusters = clustersOf(pending?.waits.filter((wait) => orderingGate.matches(wait)) ?? []);
    return clusters.size > 0 ? [{ node, clusters, isNew: pending?.before.length === 0 }] : [];
  });
  const byChart = groupBy(waiting, ({ node }) => node.chart);
  const byKind = groupBy(waiting, ({ node }) => kindAndNamespace(node.key));
  for (const pending of deleting.filter(
    ({ binding }) => binding.removed && binding.resource.apiVersion !== 'batch/v1',
  )) {
    const had = new Set(context.ledger.ordering?.get(pending.key)?.groups.flatMap(({ needs = [] }) => needs));
    const alike = byKind.get(kindAndNamespace(pending.key)) ?? [];
    const related = [
      ...(byChart.get(chartKeyOfResource(pending) ?? '') ?? []),
      ...alike.filter(({ node, isNew }) => isNew && node.needs.some(({ key }) => had.has(key))),
    ];
    const waits = related.map(({ node, clusters }) => {
      const message = `${pending.subject} is not deleted while ${describeKey(node.key)}, which may replace or use it, waits for a dependency`;
      return deletionOrderGate.wait('AwaitingUpdate', clusters, message);
    });
    hold(pending, waits, context);
  }
}

/** A Namespace or a CRD goes after its contents, whatever it depends on. */
const holdsOthers = (key: ResourceKey): boolean => /^(\/Namespace|apiextensions\.k8s\.io\/\w+)\//.test(key);

type HeldWaves = ReadonlyMap<string, readonly { readonly wave: Wave; readonly clusters: ClusterSet }[]>;

/** By unit: the waves in which a gate, such as a Rollout, holds a removed object, and on which clusters. */
function heldWaves(ordering: Ledger['ordering'], resources: ReadonlyMap<ResourceKey, PendingChanges>): HeldWaves {
  const held = concatenated(groupsIn(ordering), ({ key, group: { wave, clusters } }) => {
    const pending = resources.get(key);
    if (!wave || wave.isPassive || !pending?.binding.removed || holdsOthers(key)) return [];
    return [{ wave, clusters: clusters.intersect(clustersOf(pending.released)) }];
  });
  const byWave = groupBy(held, ({ wave }) => `${wave.phase} ${wave.number} ${wave.unit}`);
  const merged = [...byWave.values()].flatMap((alike) =>
    alike.slice(0, 1).map(({ wave }) => ({ wave, clusters: clustersOf(alike) })),
  );
  return groupBy(merged, ({ wave }) => wave.unit);
}

function waitsForLaterWaves(pending: PendingChanges, ordering: Ledger['ordering'], held: HeldWaves): DeclaredWait[] {
  const groups = pending.binding.removed ? (ordering?.get(pending.key)?.groups ?? []) : [];
  return groups.flatMap(({ wave, clusters }) =>
    (wave ? (held.get(wave.unit) ?? []).filter((other) => compareWaves(other.wave, wave) > 0) : []).map((later) =>
      deletionOrderGate.wait(
        'AwaitingDependents',
        clusters.intersect(later.clusters),
        `${pending.subject} is not deleted until the objects that were removed from ${describeWave(later.wave)} are gone`,
      ),
    ),
  );
}

interface Obstacle {
  readonly dependent: ResourceKey;
  readonly isStaying: boolean;
  /** Absent means all. */
  readonly clusters?: ClusterSet;
}

class Dependents {
  readonly #byNeed: ReadonlyMap<ResourceKey, KeyedGroup[]>;
  readonly #presenceOf: (key: ResourceKey) => ClusterSet;
  readonly #known = new Map<string, Obstacle[]>();

  constructor(
    ordering: Ledger['ordering'],
    private readonly graph: OrderGraph,
    private readonly resources: ReadonlyMap<ResourceKey, PendingChanges>,
    private readonly context: PassContext,
  ) {
    const entries = groupsIn(ordering);
    const needs = concatenated(entries, (entry) => (entry.group.needs ?? []).map((need) => ({ ...entry, need })));
    this.#byNeed = groupBy(needs, ({ need }) => need);
    this.#presenceOf = presenceIn(entries);
  }

  waitsOf(pending: PendingChanges): DeclaredWait[] {
    const { key, subject, binding, before } = pending;
    const chart = groupKindOf(binding.resource) === 'Namespace' ? undefined : chartKeyOfResource(pending);
    const isRemoved = binding.removed === true;
    // An object that a new version of a Chart drops is nothing that the Chart's dependents wait for.
    const needs = chart === undefined || (isRemoved && this.graph.isInSource(chart)) ? [key] : [key, chart];
    const obstaclesOf = (need: ResourceKey): Obstacle[] =>
      ensure(this.#known, `${need} ${chart} ${isRemoved}`, () =>
        (this.#byNeed.get(need) ?? []).flatMap(
          (dependent) => this.#obstacleIn(dependent, need, { chart, isRemoved }) ?? [],
        ),
      );
    return needs.flatMap(obstaclesOf).map(({ dependent, isStaying, clusters = clustersOf(before) }) => {
      const name = describeKey(dependent);
      return isStaying
        ? deletionOrderGate.wait(
            'StillDependedOn',
            clusters,
            `${subject} is not deleted while ${name} depends on it. Remove that dependency, or restore what it names`,
          )
        : deletionOrderGate.wait(
            'AwaitingDependents',
            clusters,
            `${subject} is not deleted until ${name}, which depends on it, is gone`,
          );
    });
  }

  #obstacleIn(
    { key: dependent, group }: KeyedGroup,
    need: ResourceKey,
    { chart, isRemoved }: { chart: ResourceKey | undefined; isRemoved: boolean },
  ): Obstacle | undefined {
    if (group.leavingSince === undefined) return isRemoved ? { dependent, isStaying: true } : undefined;
    // The objects of one Chart leave together.
    if (holdsOthers(dependent) || (chart && chart === group.partOf)) return undefined;
    const elsewhere = group.clusters.minus(this.#presenceOf(need)).intersect(this.context.reporting);
    if (isRemoved && elsewhere.size > 0) return { dependent, isStaying: false };
    // A later gate may run a Chart's delete hooks first, so only the agent's report tells that a Chart is done.
    if (isRemoved && (chart ?? group.partOf) !== undefined)
      return { dependent, isStaying: false, clusters: group.clusters };
    const released = clustersOf(this.resources.get(dependent)?.released ?? []);
    const clusters = group.clusters.intersect(ClusterSet.union([released, withOldAgents(this.context)]));
    return clusters.size > 0 ? { dependent, isStaying: false, clusters } : undefined;
  }
}
