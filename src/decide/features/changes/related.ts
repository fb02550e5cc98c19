// A commit can break a resource without changing its Work. This finds the resources for which that is likely.
import { type Manifest, type ResourceKey, groupKindOf, identityOf } from '../../../api/kubernetes/identity.js';
import { restartTriggersOf } from '../../../api/kubernetes/restart-on-change.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { recipientsOf } from '../../../api/protocol/secrets.js';
import { chartOf } from '../../../api/source/chart.js';
import { groupBy } from '../../../base/collections.js';
import { canonicalJson, digest } from '../../../base/json.js';
import { type Dependency, type Interpreter, matchesDependency } from '../../../kinds/interpreter.js';
import type { DecisionInputs } from '../../model/inputs.js';
import { primaryManifest } from '../../model/manifests.js';
import type { ResourcePlacement } from '../../model/placement.js';

/** An object that a commit changed or removed on some clusters. */
export interface ChangedObject {
  readonly manifest: Manifest;
  readonly clusters: ClusterSet;
  /** A workload is no one's dependency, so a commit that changes only workloads needs no search. */
  readonly isWorkload: boolean;
}

export interface Affected {
  readonly key: ResourceKey;
  readonly clusters: ClusterSet;
}

/** The resources that refer to a changed object, on the clusters where it changed. */
export function usersOf(
  changed: readonly ChangedObject[],
  placements: readonly ResourcePlacement[],
  interpreter: Interpreter,
): Affected[] {
  const objects = changed.filter(({ isWorkload }) => !isWorkload);
  const namespaces = new Set(objects.map(({ manifest }) => manifest.metadata.namespace));
  const byKind = groupBy(objects, ({ manifest }) => groupKindOf(manifest));
  const byName = groupBy(objects, ({ manifest }) => `${groupKindOf(manifest)}/${manifest.metadata.name}`);
  const matching = (dependency: Dependency): ChangedObject[] => {
    const kind = groupKindOf(dependency);
    const candidates = dependency.name ? byName.get(`${kind}/${dependency.name}`) : byKind.get(kind);
    return (candidates ?? []).filter(({ manifest }) => matchesDependency(manifest, dependency));
  };
  const dependenciesOf = (manifest: Manifest): Dependency[] => {
    try {
      // A custom kind can restart for a ConfigMap without a Lua rule that lists it.
      const triggers = restartTriggersOf(manifest).map((key) => ({ ...identityOf(key), apiVersion: 'v1' }));
      return [...interpreter.dependencies(manifest), ...triggers];
    } catch {
      // A Lua rule has failed, which placement reports where it matters.
      return [];
    }
  };
  return (objects.length > 0 ? placements : [])
    .filter(({ resource }) => namespaces.has(resource.namespace) || interpreter.refersAcrossNamespaces(resource))
    .flatMap(({ key, rendered }) =>
      rendered.flatMap(({ work, clusters }) =>
        (work ? dependenciesOf(work.work.manifest) : [])
          .flatMap(matching)
          .map((used) => ({ key, clusters: used.clusters.intersect(clusters) })),
      ),
    );
}

/** The objects of each Chart that has a changed object. A Helm release works only as a whole. */
export function restOfCharts(changed: readonly ChangedObject[], placements: readonly ResourcePlacement[]): Affected[] {
  const charts = new Map(
    [...groupBy(changed, ({ manifest }) => chartOf(manifest))].flatMap(([chart, objects]) =>
      chart === undefined ? [] : [[chart, clustersOf(objects)] as const],
    ),
  );
  return placements.flatMap(({ key, template, rendered }) => {
    const clusters = charts.get(chartOf(primaryManifest(template)) ?? '');
    return clusters ? { key, clusters: clusters.intersect(clustersOf(rendered)) } : [];
  });
}

/** The resources of each kind whose Lua rules for the agents were added, edited or removed. */
export function underChangedRules(before: Ledger, after: Ledger, placements: readonly ResourcePlacement[]): Affected[] {
  const rules = groupBy([...(before.rules ?? []), ...(after.rules ?? [])], (rule) => canonicalJson(rule));
  const kinds = new Set([...rules.values()].flatMap((same) => (same.length === 1 ? same.map(groupKindOf) : [])));
  return placements
    .filter(({ resource }) => kinds.has(groupKindOf(resource)))
    .map(({ key, rendered }) => ({ key, clusters: clustersOf(rendered) }));
}

/** The Secrets that must be sealed for a cluster's new keys, and everything on a cluster that has a new state repository. */
export function underChangedAccess({ ledger: before, source }: DecisionInputs, after: Ledger): Affected[] {
  // A cluster without a key keeps its old seals for good, and shows a render error instead.
  const withKeys = source.clusters.filter((cluster) => before.seals && recipientsOf(cluster).length > 0);
  const recipients = new Map(withKeys.map((cluster) => [cluster.name, digest(recipientsOf(cluster))]));
  const resealed = [...(before.seals ?? [])].map(([key, seals]) => {
    const stale = [...seals].filter(([name, seal]) => recipients.has(name) && seal.recipients !== recipients.get(name));
    return { key, clusters: ClusterSet.of(stale.map(([name]) => name)) };
  });
  const moved = ClusterSet.of(after.members.keys()).filter(
    (name) => before.members.has(name) && before.members.get(name)?.stateRepo !== after.members.get(name)?.stateRepo,
  );
  const bindings = moved.size > 0 ? [...after.bindings] : [];
  return [
    ...resealed,
    ...bindings.map(([key, { target }]) => ({ key, clusters: moved.intersect(clustersOf(target)) })),
  ];
}
