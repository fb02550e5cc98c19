import { type ResourceKey, type ResourceRef, keyOf, refOf } from '../../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf, mergeGroups } from '../../../api/ledger/cluster-set.js';
import type { Assignment, ReleasedGroup } from '../../../api/ledger/ledger.js';
import { chartOf, isHookRun } from '../../../api/source/chart.js';
import type { Source, Template } from '../../../api/source/source.js';
import { ensure } from '../../../base/collections.js';
import type { PassContext } from '../../model/context.js';
import type { DesiredBinding } from '../../model/desired-binding.js';
import { primaryManifest, workManifest } from '../../model/manifests.js';
import type { ResourcePlacement } from '../../model/placement.js';
import { type WorkOptions, workOptionsOf } from '../../render/context.js';
import { type RenderSubject, renderWorks } from '../../render/rendering.js';
import { runIdOf } from '../jobs/identity.js';
import { scaleTemplate } from '../scaling/templates.js';

/**
 * Renders a Rollout's last completed revision for today's clusters. `source` is undefined if that revision is unknown.
 */
export class StableSource {
  constructor(
    private readonly source: Source | undefined,
    private readonly context: PassContext,
    private readonly placements: ReadonlyMap<ResourceKey, ResourcePlacement>,
  ) {}

  /** Whether a Job may bypass the Rollout's stages, because the last completed revision asks for the same run. */
  hasRun({ key, binding, wanted }: DesiredBinding): boolean {
    // A Helm hook runs only on clusters that have been given the ConfigMap that records the Chart's new revision. The
    // Rollout already holds that ConfigMap back, so the hook Job need not be held too.
    if (wanted.some((group) => isHookRun(workManifest(group)))) return true;
    const template = this.source?.templates.get(key);
    return template !== undefined && runIdOf(primaryManifest(template)) === binding.run;
  }

  /** The stable Works of a resource for the clusters and replica count of `wanted`. Empty if the resource is new. */
  works(key: ResourceKey, { clusters, replicas, work }: ReleasedGroup): ReleasedGroup[] {
    const placement = this.placements.get(key);
    if (!placement) return [];
    const { conflictResolution, preserveOnDeletion } = work.work;
    const total = placement.run ? undefined : placement.schedule?.replicas;
    const subject = { ...placement, chart: chartOf(work.work.manifest) };
    return this.#render(subject, total, { clusters, replicas }, { conflictResolution, preserveOnDeletion });
  }

  /**
   * The objects that some stable Works refer to, with the resource that needs each and the clusters on which it does.
   * An old Deployment may name a generated ConfigMap that today's source no longer has.
   */
  dependenciesOf(given: readonly StableWork[]): StableDependency[] {
    const needs = new Map<ResourceKey, { parent: ResourcePlacement; clusters: ClusterSet }[]>();
    for (const { key, group } of given) {
      const parent = this.placements.get(key);
      if (!parent) continue;
      for (const needed of this.#referencesOf(group))
        ensure(needs, needed, () => []).push({ parent, clusters: group.clusters });
    }
    return [...needs].flatMap(([key, users]) => {
      const template = this.source?.templates.get(key);
      const parent = users[0]?.parent;
      // If today's source has the object too, its own policy decides where it goes, unless dependencies are propagated.
      if (!template || !parent || (this.placements.has(key) && !parent.claim?.spec.propagateDeps)) return [];
      return { key, resource: refOf(primaryManifest(template)), parent, clusters: clustersOf(users) };
    });
  }

  dependencyWorks({ key, resource, parent }: StableDependency, clusters: ClusterSet): ReleasedGroup[] {
    const subject = { key, resource, hasWorkPerCluster: false };
    return mergeGroups(this.#render(subject, undefined, { clusters }, workOptionsOf([parent.claim])));
  }

  /**
   * Renders a resource as it was in the last completed revision. `totalReplicas` is its current replica count for the
   * whole fleet, which replaces the old count because a Rollout does not hold back scaling.
   */
  #render(
    subject: Omit<RenderSubject, 'template'> & { readonly chart?: string },
    totalReplicas: number | undefined,
    { clusters: assigned, replicas }: Assignment,
    options: WorkOptions,
  ): ReleasedGroup[] {
    const { source, context } = this;
    const whole = source?.templates.get(subject.key);
    if (!source || !whole) return [];
    const [own, ...others] = whole.variants.filter(({ manifest }) => chartOf(manifest) === subject.chart);
    const old: Template = whole.isShared && own ? { key: whole.key, variants: [own, ...others] } : whole;
    // The variants of a Chart that is not rendered for a cluster only stand in.
    const holds = source.chartHolds?.filter(({ chart }) => chart === chartOf(primaryManifest(old))) ?? [];
    const clusters = assigned.minus(clustersOf(holds));
    try {
      const template = totalReplicas === undefined ? old : scaleTemplate(old, totalReplicas, context.interpreter);
      const groups = renderWorks({ ...subject, template }, [{ clusters, replicas }], options, { ...context, source });
      return groups.flatMap(({ clusters: some, work }) => (work ? [{ clusters: some, replicas, work }] : []));
    } catch {
      // A Lua rule has failed on the old template. The resource then waits for the Rollout, as a new resource does.
      return [];
    }
  }

  #referencesOf(group: ReleasedGroup): ResourceKey[] {
    try {
      return this.context.interpreter
        .dependencies(workManifest(group))
        .flatMap(({ name, ...rest }) => (name ? [keyOf({ ...rest, name })] : []));
    } catch {
      return [];
    }
  }
}

/** A stable Work that some clusters get in place of a resource's new revision. */
export interface StableWork {
  readonly key: ResourceKey;
  readonly group: ReleasedGroup;
}

export interface StableDependency {
  readonly key: ResourceKey;
  readonly resource: ResourceRef;
  /** The first of the resources that need this one. */
  readonly parent: ResourcePlacement;
  readonly clusters: ClusterSet;
}
