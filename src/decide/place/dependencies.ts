import { messageOf } from '../../api/diagnostics.js';
import { type ResourceKey, describeResource, groupKindOf, keyOf } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Source, Template } from '../../api/source/source.js';
import { ensure, groupBy } from '../../base/collections.js';
import { compareText } from '../../base/json.js';
import { type Dependency, matchesDependency } from '../../kinds/interpreter.js';
import type { PassContext } from '../model/context.js';
import { primaryManifest } from '../model/manifests.js';
import type { RenderedGroup, ResourcePlacement } from '../model/placement.js';
import { type RenderError, renderError } from '../model/render-errors.js';
import { type RenderContext, workOptionsOf } from '../render/context.js';
import { renderWorks } from '../render/rendering.js';
import { policyWaits } from './claims.js';

/** For each dependency: the resources that need it, and the clusters on which each of them does. */
type Needs = Map<ResourceKey, Map<ResourcePlacement, ClusterSet[]>>;

/**
 * For each resource whose policy has `propagateDeps`, sends the objects that it refers to wherever the resource goes.
 * References are read from the rendered Works, so an override that names another ConfigMap brings that ConfigMap along.
 * The dependencies of a dependency are not followed.
 */
export function attachDependencies(
  placements: readonly ResourcePlacement[],
  context: PassContext & RenderContext,
): ResourcePlacement[] {
  const { needs, failures } = findNeeds(placements, context);
  return placements.map((placement) => {
    const error = failures.get(placement);
    const own = error
      ? { ...placement, rendered: placement.rendered.map((group) => ({ ...group, work: undefined, error })) }
      : placement;
    const parents = needs.get(placement.key);
    return parents ? placeDependency(own, parents, context) : own;
  });
}

function findNeeds(
  placements: readonly ResourcePlacement[],
  { source, interpreter, ledger, fleet }: PassContext,
): { needs: Needs; failures: Map<ResourcePlacement, RenderError> } {
  const find = dependencyFinder(source);
  const needs: Needs = new Map();
  const failures = new Map<ResourcePlacement, RenderError>();
  const need = (key: ResourceKey, parent: ResourcePlacement, clusters: ClusterSet): void => {
    if (key === parent.key) return;
    const parents = ensure(needs, key, () => new Map<ResourcePlacement, ClusterSet[]>());
    ensure(parents, parent, () => []).push(clusters);
  };

  for (const parent of placements.filter(({ claim }) => claim?.spec.propagateDeps)) {
    const [{ manifest, location }] = parent.template.variants;
    try {
      // For a resource that is in no cluster yet, record its dependencies with an empty set of clusters. Otherwise each
      // of them would get a warning that no policy selects it.
      const groups: readonly RenderedGroup[] =
        parent.rendered.length > 0 ? parent.rendered : [{ clusters: ClusterSet.EMPTY }];
      for (const { clusters, work } of groups) {
        const dependencies = interpreter.dependencies(work?.work.manifest ?? manifest);
        for (const key of dependencies.flatMap(find)) need(key, parent, clusters);
      }
    } catch (error) {
      const message = `${describeResource(parent.resource)}: ${messageOf(error)}`;
      failures.set(parent, renderError(location, 'InterpreterFailed', message));
      // While the Lua rule fails, the resource keeps the dependencies that the ledger records for it.
      for (const [key, { requiredBy = [] }] of ledger.bindings) {
        const before = requiredBy.find(({ resource }) => keyOf(resource) === parent.key);
        if (before) need(key, parent, before.clusters.intersect(fleet.all));
      }
    }
  }
  return { needs, failures };
}

/**
 * Finds the templates that a dependency names. An object that the source lacks is ignored, since the cluster may have
 * it.
 */
function dependencyFinder({ templates }: Source): (dependency: Dependency) => ResourceKey[] {
  let byKind: Map<string, Template[]> | undefined;
  return (dependency) => {
    const { name } = dependency;
    if (name) {
      const keys = [keyOf({ ...dependency, name }), keyOf({ ...dependency, name, namespace: undefined })];
      return keys.filter((key) => templates.has(key));
    }
    byKind ??= groupBy(templates.values(), (template) => groupKindOf(primaryManifest(template)));
    return (byKind.get(groupKindOf(dependency)) ?? [])
      .filter((template) => matchesDependency(primaryManifest(template), dependency))
      .map(({ key }) => key);
  };
}

/** Adds Works for the clusters that need a dependency and that its own policy does not send it to. */
function placeDependency(
  placement: ResourcePlacement,
  parents: ReadonlyMap<ResourcePlacement, ClusterSet[]>,
  context: RenderContext,
): ResourcePlacement {
  const requiredBy = [...parents]
    .sort(([a], [b]) => compareText(a.key, b.key))
    .map(([{ resource }, sets]) => ({ resource, clusters: ClusterSet.union(sets) }));
  const required = clustersOf(requiredBy);
  // A resource that no policy selects any more normally keeps its old Works (it is frozen). On the clusters where
  // another resource depends on it, it still gets updates.
  const hasNoPolicy = placement.waits.some((wait) => policyWaits.matches(wait, 'NoPolicy'));
  const unfrozen = hasNoPolicy ? placement.frozen.intersect(required) : ClusterSet.EMPTY;
  const own = placement.rendered.map((group) => ({ ...group, clusters: group.clusters.minus(unfrozen) }));
  const claims = placement.claim && !hasNoPolicy ? [placement.claim] : [...parents.keys()].map(({ claim }) => claim);
  const added = renderWorks(placement, [{ clusters: required.minus(clustersOf(own)) }], workOptionsOf(claims), context);
  const waits = placement.waits
    .map((wait) => ({ ...wait, clusters: wait.clusters.minus(unfrozen) }))
    .filter(({ clusters }) => unfrozen.size === 0 || clusters.size > 0);
  return { ...placement, requiredBy, waits, rendered: [...own, ...added] };
}
