// Works out the ledger's `ordering`, from which each cluster gets its order.
import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf, mergeGroups } from '../../../api/ledger/cluster-set.js';
import type { Ledger, OrderGroup, OrderRecord } from '../../../api/ledger/ledger.js';
import { type OrderEntry, type Wave, allNeedsOf, compareWaves } from '../../../api/protocol/order.js';
import { isHookRun } from '../../../api/source/chart.js';
import { concatenated, ensure, groupBy } from '../../../base/collections.js';
import { compareText, sameJson } from '../../../base/json.js';
import type { PassContext } from '../../model/context.js';
import { workManifest } from '../../model/manifests.js';
import type { PendingChanges } from '../../model/pending-changes.js';
import type { OrderGraph } from './graph.js';
import type { OrderNode } from './nodes.js';
import { Readiness, succeededOn } from './readiness.js';

export interface KeyedGroup {
  readonly key: ResourceKey;
  readonly group: OrderGroup;
}

type Resources = ReadonlyMap<ResourceKey, PendingChanges>;

export const groupsIn = (ordering: Ledger['ordering']): KeyedGroup[] =>
  concatenated(ordering?.values() ?? [], ({ key, groups }) => groups.map((group) => ({ key, group })));

/** For the key of each resource and Chart, the clusters on which it has one of these entries. */
export function presenceIn(entries: readonly KeyedGroup[]): (key: ResourceKey) => ClusterSet {
  const byKey = groupBy(entries, ({ key }) => key);
  const byChart = groupBy(entries, ({ group }) => group.partOf);
  const known = new Map<ResourceKey, ClusterSet>();
  const alike = (key: ResourceKey): KeyedGroup[] => [...(byKey.get(key) ?? []), ...(byChart.get(key) ?? [])];
  return (key) => ensure(known, key, () => clustersOf(alike(key).map(({ group }) => group)));
}

const unlessEmpty = (keys: readonly ResourceKey[]): readonly ResourceKey[] | undefined =>
  keys.length > 0 ? keys : undefined;

/** Adds `mark` to the groups on these clusters. */
function marked(groups: readonly OrderGroup[], clusters: ClusterSet, mark: OrderEntry): readonly OrderGroup[] {
  if (clusters.size === 0) return groups;
  return groups.flatMap((group) => [
    { ...mark, ...group, clusters: group.clusters.intersect(clusters) },
    { ...group, clusters: group.clusters.minus(clusters) },
  ]);
}

export function nextOrdering(graph: OrderGraph, resources: Resources, context: PassContext): Ledger['ordering'] {
  const { ordering: before } = context.ledger;
  const readiness = new Readiness(graph, resources, context);
  const leaving = groupsIn(before).flatMap((each) => stillLeaving(each, graph, resources.get(each.key), context));
  const waveOf = wavesBeside(leaving);
  const declared = concatenated(graph.nodes, (node) => declaredBy(node, waveOf(node), before?.get(node.key)));
  const needed = new Set(concatenated([...declared, ...leaving], ({ group }) => allNeedsOf(group)));

  const byKey = new Map<ResourceKey, readonly OrderGroup[]>();
  const takesPart = ({ key, group }: KeyedGroup): boolean =>
    needed.has(key) ||
    needed.has(group.partOf ?? '') ||
    (group.wave ?? group.uses ?? allNeedsOf(group)[0]) !== undefined;
  for (const [key, alike] of groupBy(declared.filter(takesPart), (each) => each.key))
    byKey.set(
      key,
      withState(
        alike.map(({ group }) => group),
        resources.get(key),
        graph,
        readiness,
      ),
    );
  for (const { key, group } of leaving) byKey.set(key, [...(byKey.get(key) ?? []), group]);
  for (const [key, clusters] of graph.unrendered)
    if (needed.has(key)) byKey.set(key, [{ clusters, heldBy: 'ChartRender' }]);
  for (const [key, clusters] of missingNeeds(declared, graph, readiness, before)) {
    const groups = byKey.get(key) ?? [];
    byKey.set(
      key,
      marked([...groups, { clusters: clusters.minus(clustersOf(groups)) }], clusters, { isMissing: true }),
    );
  }

  // An unchanged record stays the same object, by which its files are found without writing them again.
  const records = [...byKey].map(([key, groups]): OrderRecord => {
    const [old, record] = [before?.get(key), { key, groups: mergeGroups(groups) }];
    return old && sameJson(old, record) ? old : record;
  });
  const kept = records.filter(({ groups }) => groups.length > 0).sort((a, b) => compareText(a.key, b.key));
  return kept.length > 0 ? new Map(kept.map((record) => [record.key, record])) : undefined;
}

/** A unit's only wave still counts while a later one is leaving, since a cluster may have yet to apply that one's Works. */
function wavesBeside(leaving: readonly KeyedGroup[]): (node: OrderNode) => Wave | undefined {
  const byUnit = groupBy(
    leaving.flatMap(({ group }) => group.wave ?? []),
    ({ unit }) => unit,
  );
  const lasts = new Map([...byUnit].map(([unit, waves]) => [unit, waves.sort(compareWaves).at(-1)]));
  return ({ wave, soleWave }) => {
    const last = soleWave && lasts.get(soleWave.unit);
    return last && compareWaves(last, soleWave) > 0 ? soleWave : wave;
  };
}

function declaredBy(node: OrderNode, wave: Wave | undefined, old: OrderRecord | undefined): KeyedGroup[] {
  const { key, clusters, chart, problem } = node;
  if (clusters.size === 0) return [];
  const partOf = key.startsWith('/Namespace/') ? undefined : chart;
  const entry = {
    clusters,
    wave,
    partOf,
    uses: unlessEmpty(node.uses),
    cliUtilsNeeds: unlessEmpty(node.cliUtilsNeeds),
  };
  if (problem === undefined)
    return [{ key, group: { ...entry, needs: unlessEmpty(node.needs.map((need) => need.key)) } }];
  // The clusters keep their Works, and one that is still waiting there must go on waiting for the same.
  return (old?.groups ?? []).map(({ needs, clusters: had }) => ({
    key,
    group: { ...entry, needs, clusters: had.intersect(clusters) },
  }));
}

/** Adds what only the hub knows of a resource: where it is held, and where its Job has succeeded. */
function withState(
  groups: readonly OrderGroup[],
  pending: PendingChanges | undefined,
  graph: OrderGraph,
  readiness: Readiness,
): readonly OrderGroup[] {
  if (!pending) return groups;
  const run = graph.runOf(pending.key);
  return readiness
    .heldOn(pending)
    .reduce(
      (all, { clusters, gate }) => marked(all, clusters, { heldBy: gate }),
      run ? marked(groups, succeededOn(run), { hasSucceeded: true }) : groups,
    );
}

/** The part of an earlier entry whose resource is no longer wanted there, but may still be in the cluster. */
function stillLeaving(
  { key, group }: KeyedGroup,
  graph: OrderGraph,
  pending: PendingChanges | undefined,
  context: PassContext,
): KeyedGroup[] {
  const left = group.clusters.minus(clustersOf(graph.membersOf(key))).minus(context.abandoned);
  if (left.size === 0 || pending?.rules.isDisposable || pending?.before.some((each) => isHookRun(workManifest(each))))
    return [];
  const released = clustersOf(pending?.before ?? []);
  const { heldBy, hasSucceeded, isMissing, leavingSince, ...entry } = group;
  const clusters = left.filter(
    (name) => released.has(name) || (leavingSince !== undefined && !isGone(key, name, leavingSince, context)),
  );
  return clusters.size > 0
    ? [{ key, group: { ...entry, clusters, leavingSince: leavingSince ?? context.sequence } }]
    : [];
}

function isGone(key: ResourceKey, cluster: string, since: number, { reports, members }: PassContext): boolean {
  const report = reports.get(cluster);
  if (!report) return members.get(cluster)?.liveness !== 'Silent' && members.get(cluster)?.liveness !== 'Reporting';
  if ((report.accepted?.sequence ?? 0) < since || report.works.get(key)) return false;
  return !report.deletions.some((deletion) => deletion.key === key);
}

/**
 * A dependent may have been released to wait in its cluster, for a dependency that has left that cluster since. It
 * must go on waiting until the dependency is healthy elsewhere. Returns those clusters, by dependency.
 */
function missingNeeds(
  declared: readonly KeyedGroup[],
  graph: OrderGraph,
  readiness: Readiness,
  before: Ledger['ordering'],
): [ResourceKey, ClusterSet][] {
  const wasOn = presenceIn(groupsIn(before).filter(({ group }) => group.isMissing ?? group.leavingSince === undefined));
  const needs = concatenated(declared, ({ group }) =>
    (group.needs ?? []).map((need) => ({ need, clusters: group.clusters })),
  );
  return [...groupBy(needs, ({ need }) => need)].flatMap(([need, dependents]): [ResourceKey, ClusterSet][] => {
    const left = wasOn(need)
      .minus(clustersOf(graph.membersOf(need)))
      .minus(readiness.localOn(need));
    const clusters = left.size > 0 ? left.intersect(clustersOf(dependents)) : left;
    return clusters.size > 0 && readiness.everywhere(need) ? [[need, clusters]] : [];
  });
}
