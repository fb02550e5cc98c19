import { type Diagnostic, errorAt, messageOf } from '../../api/diagnostics.js';
import {
  type Manifest,
  type ResourceKey,
  describeResource,
  groupKindOf,
  keyOf,
} from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Source } from '../../api/source/source.js';
import { ensure, groupBy } from '../../base/collections.js';
import { compareText } from '../../base/json.js';
import { type Dependency, matchesDependency } from '../../kinds/interpreter.js';
import type { PlacementContext, RenderedGroup, ResourcePlacement } from '../model/placement.js';
import { optionsOf, renderWorks } from '../render/rendering.js';

/** Finds the templates that a dependency names. One that the source lacks is passed over: it may exist in the cluster. */
function finder({ templates }: Source): (dependency: Dependency) => ResourceKey[] {
  let byKind: Map<string, { key: ResourceKey; manifest: Manifest }[]> | undefined;
  return (dependency) => {
    const { name } = dependency;
    if (name)
      return [keyOf({ ...dependency, name }), keyOf({ ...dependency, name, namespace: undefined })].filter((key) =>
        templates.has(key),
      );
    byKind ??= groupBy(
      [...templates.values()].map(({ key, variants }) => ({ key, manifest: variants[0].manifest })),
      ({ manifest }) => groupKindOf(manifest),
    );
    return (byKind.get(groupKindOf(dependency)) ?? [])
      .filter(({ manifest }) => matchesDependency(manifest, dependency))
      .map(({ key }) => key);
  };
}

/**
 * Sends what each `propagateDeps` resource refers to wherever that resource goes. References are read from the rendered
 * Works, so an override that names another ConfigMap brings that one. Dependencies bring none of their own.
 */
export function attachDependencies(
  drafts: readonly ResourcePlacement[],
  previous: ReadonlyMap<ResourceKey, Pick<ResourcePlacement, 'requiredBy'>>,
  context: PlacementContext,
): ResourcePlacement[] {
  const find = finder(context.source);
  const needs = new Map<ResourceKey, Map<ResourcePlacement, ClusterSet[]>>();
  const failures = new Map<ResourcePlacement, Diagnostic>();
  const need = (key: ResourceKey, parent: ResourcePlacement, clusters: ClusterSet): void => {
    if (key !== parent.key)
      ensure(
        ensure(needs, key, () => new Map<ResourcePlacement, ClusterSet[]>()),
        parent,
        () => [],
      ).push(clusters);
  };

  for (const parent of drafts.filter(({ claim }) => claim?.spec.propagateDeps)) {
    const [{ manifest, location }] = parent.template.variants;
    try {
      // One that is placed nowhere yet still accounts for its dependencies, which would otherwise seem to lack a policy.
      const pieces: readonly RenderedGroup[] =
        parent.rendered.length > 0 ? parent.rendered : [{ clusters: ClusterSet.EMPTY }];
      for (const { clusters, work } of pieces) {
        const dependencies = context.interpreter.dependencies(work?.work.manifest ?? manifest);
        for (const key of dependencies.flatMap(find)) need(key, parent, clusters);
      }
    } catch (error) {
      failures.set(
        parent,
        errorAt(location, 'InterpreterFailed', `${describeResource(parent.resource)}: ${messageOf(error)}`),
      );
      // What it needed before, it keeps.
      for (const [key, { requiredBy = [] }] of previous) {
        const before = requiredBy.find(({ resource }) => keyOf(resource) === parent.key);
        if (before) need(key, parent, before.clusters.intersect(context.fleet.all));
      }
    }
  }

  return drafts.map((draft) => {
    const error = failures.get(draft);
    const own = error
      ? { ...draft, rendered: draft.rendered.map((piece) => ({ ...piece, work: undefined, error })) }
      : draft;
    const parents = needs.get(draft.key);
    return parents ? attach(own, parents, context) : own;
  });
}

function attach(
  draft: ResourcePlacement,
  parents: ReadonlyMap<ResourcePlacement, ClusterSet[]>,
  context: PlacementContext,
): ResourcePlacement {
  const requiredBy = [...parents]
    .sort(([a], [b]) => compareText(a.key, b.key))
    .map(([{ resource }, sets]) => ({ resource, clusters: ClusterSet.union(sets) }));
  const required = clustersOf(requiredBy);
  // Without a policy it would be frozen, but those that need it keep it up to date.
  const unclaimed = draft.waits.some(({ reason }) => reason === 'NoPolicy');
  const thawed = unclaimed ? draft.frozen.intersect(required) : ClusterSet.EMPTY;
  const own = draft.rendered.map((piece) => ({ ...piece, clusters: piece.clusters.minus(thawed) }));
  const options = optionsOf(draft.claim && !unclaimed ? [draft.claim] : [...parents.keys()].map(({ claim }) => claim));
  const attached = renderWorks(draft, [{ clusters: required.minus(clustersOf(own)) }], options, context);
  const waits = draft.waits
    .map((wait) => ({ ...wait, clusters: wait.clusters.minus(thawed) }))
    .filter(({ clusters }) => thawed.size === 0 || clusters.size > 0);
  return { ...draft, requiredBy, waits, rendered: [...own, ...attached] };
}
