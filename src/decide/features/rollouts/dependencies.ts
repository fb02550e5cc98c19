// A resource of a Rollout may depend on another that the same Rollout brings only to other clusters. The Rollout has to
// reach those first.
import { type Diagnostic, warningAt } from '../../../api/diagnostics.js';
import { type ResourceKey, describeResource, identityOf } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { allNeedsOf } from '../../../api/protocol/order.js';
import type { Rollout } from '../../../api/source/rollout.js';
import { concatenated, groupBy } from '../../../base/collections.js';
import type { PassContext } from '../../model/context.js';
import { rolloutsOf } from './selection.js';

/** Clusters whose change waits for a dependency that the Rollout keeps from the clusters `on`. */
export interface HeldDependency {
  readonly need: ResourceKey;
  readonly waiting: ClusterSet;
  readonly on: ClusterSet;
}

/** Among a Rollout's resources, as the last pass recorded them. */
export function heldDependencies(resources: readonly { key: ResourceKey }[], { ordering }: Ledger): HeldDependency[] {
  const entries = concatenated(ordering?.values() ?? [], ({ key, groups }) =>
    groups.filter((group) => group.leavingSince === undefined).map((group) => ({ ...group, key })),
  );
  const own = new Set(entries.length > 0 ? resources.map(({ key }) => key) : []);
  const [byKey, byChart] = [groupBy(entries, ({ key }) => key), groupBy(entries, ({ partOf }) => partOf)];
  const held = entries.filter(({ key, heldBy }) => own.has(key) && heldBy === 'Ordering');
  const needs = concatenated(held, (entry) => allNeedsOf(entry).map((need) => ({ need, clusters: entry.clusters })));
  return [...groupBy(needs, ({ need }) => need)].map(([need, dependents]) => {
    const members = byKey.get(need) ?? byChart.get(need) ?? [];
    const on = clustersOf(members.filter(({ key, heldBy }) => own.has(key) && heldBy === 'Rollout'));
    return { need, on, waiting: clustersOf(dependents).minus(clustersOf(members)) };
  });
}

interface Placed {
  readonly key: ResourceKey;
  readonly clusters: ClusterSet;
}

interface Dependencies {
  readonly nodes: readonly (Placed & { readonly needs: readonly { readonly key: ResourceKey }[] })[];
  readonly membersOf: (key: ResourceKey) => readonly Placed[];
}

/** Warns of each dependency that would halt its Rollout in a commit that changes both ends. */
export function checkStageOrder(order: Dependencies | undefined, { source, fleet }: PassContext): Diagnostic[] {
  if (!order || source.rollouts.length === 0) return [];
  const rolloutOf = ({ key }: Placed): Rollout | undefined => {
    const template = source.templates.get(key);
    return template && rolloutsOf(template, source)[0];
  };
  const warnings = new Map<string, Diagnostic>();
  for (const node of order.nodes.filter(({ needs }) => needs.length > 0)) {
    const rollout = rolloutOf(node);
    if (!rollout) continue;
    for (const { key } of node.needs) {
      const members = order.membersOf(key);
      const waiting = node.clusters.minus(clustersOf(members));
      if (waiting.size === 0) continue;
      const targets: ClusterSet[] = rollout.stages.map(({ targetCluster }) => fleet.matching(targetCluster));
      const stage = targets.findIndex((clusters) => clusters.intersect(waiting).size > 0);
      const staged = clustersOf(members.filter((member) => rolloutOf(member) === rollout));
      const later = staged.minus(ClusterSet.union(targets.slice(0, stage + 1)));
      if (stage < 0 || later.size === 0) continue;
      const [dependent, need] = [node.key, key].map((each) => describeResource(identityOf(each)));
      const message = `Rollout ${rollout.name} halts if a commit changes both ${dependent} and ${need}, which that waits for. ${need} is on ${later.toString()}, which the Rollout reaches only after stage ${rollout.stages[stage]?.name}. Move those clusters to that stage, or leave the dependency out of the Rollout.`;
      warnings.set(`${rollout.name} ${key}`, warningAt(rollout.location, 'DependencyInLaterStage', message));
    }
  }
  return [...warnings.values()];
}
