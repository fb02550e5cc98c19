import { type ResourceKey, describeResource, keyOf, refOf } from '../../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf, mergeGroups } from '../../../api/ledger/cluster-set.js';
import type { Ledger, ReleasedGroup } from '../../../api/ledger/ledger.js';
import { isHookRun } from '../../../api/source/chart.js';
import type { Source } from '../../../api/source/source.js';
import { ensure } from '../../../base/collections.js';
import { PendingChanges } from '../../model/pending-changes.js';
import type { PlacementContext, ResourcePlacement } from '../../model/placement.js';
import { optionsOf, renderWorks } from '../../render/rendering.js';
import type { WorkOptions } from '../../render/variant-rendering.js';
import { runIdOf } from '../jobs/identity.js';
import { scaleTemplate } from '../scaling/scaling.js';
import type { StableRevision } from './gate.js';

/** Renders from the source of the last completed revision, for today's clusters. */
export class StableSource implements StableRevision {
  /** What `works` has handed out, so that what those Works refer to can follow them. */
  readonly #given: { passage: PendingChanges; group: ReleasedGroup }[] = [];

  constructor(
    private readonly source: Source | undefined,
    private readonly context: PlacementContext,
    private readonly drafts: ReadonlyMap<ResourceKey, ResourcePlacement>,
  ) {}

  hasRun({ proposal: { binding, wanted } }: PendingChanges): boolean {
    // A hook is due only where its Chart's record is out, and the Rollout has had its say on that.
    if (wanted.some(({ work }) => isHookRun(work.work.manifest))) return true;
    const job = this.source?.templates.get(keyOf(binding.resource))?.variants[0].manifest;
    return job !== undefined && runIdOf(job) === binding.run;
  }

  works(passage: PendingChanges, { clusters, replicas, work }: ReleasedGroup): ReleasedGroup[] {
    const draft = this.drafts.get(keyOf(passage.proposal.binding.resource));
    const groups = draft ? this.#render(draft, { clusters, replicas }, work.work) : [];
    this.#given.push(...groups.map((group) => ({ passage, group })));
    return groups;
  }

  #render(
    draft: ResourcePlacement,
    { clusters, replicas }: Omit<ReleasedGroup, 'work'>,
    { conflictResolution, preserveOnDeletion }: WorkOptions,
  ): ReleasedGroup[] {
    const { source, context } = this;
    const old = source?.templates.get(draft.key);
    if (!source || !old) return [];
    try {
      const count = draft.schedule?.replicas;
      const template = count === undefined || draft.run ? old : scaleTemplate(old, count, context.interpreter);
      const pieces = renderWorks(
        { ...draft, template },
        [{ clusters, replicas }],
        { conflictResolution, preserveOnDeletion },
        { ...context, source },
      );
      return pieces.flatMap(({ clusters: some, work }) => (work ? [{ clusters: some, replicas, work }] : []));
    } catch {
      // The resource then waits for the rollout, like one that is new.
      return [];
    }
  }

  /** An old Deployment names the old generated ConfigMap, which today's source has dropped. A cluster that gets the one must get the other. */
  bringDependencies(passages: readonly PendingChanges[], { bindings }: Ledger): PendingChanges[] {
    const byKey = new Map(passages.map((passage) => [keyOf(passage.proposal.binding.resource), passage]));
    const needed = new Map<ResourceKey, { parent: ResourcePlacement; clusters: ClusterSet }[]>();
    for (const { passage, group } of this.#given) {
      const parent = this.drafts.get(keyOf(passage.proposal.binding.resource));
      if (!parent) continue;
      for (const key of this.#referencesOf(group))
        ensure(needed, key, () => []).push({ parent, clusters: group.clusters });
    }
    return [...needed].flatMap(([key, needs]) => {
      const template = this.source?.templates.get(key);
      const parent = needs[0]?.parent;
      // One that today's source has, and sends nowhere by its own choice, is left to its policy.
      if (!template || !parent || (this.drafts.has(key) && !parent.claim?.spec.propagateDeps)) return [];
      const resource = refOf(template.variants[0].manifest);
      const known = byKey.get(key);
      const passage =
        known ??
        new PendingChanges(
          { binding: { resource, removed: true, target: [], waits: [] }, wanted: [], previous: bindings.get(key) },
          [],
        );
      const clusters = clustersOf(needs).minus(clustersOf([...passage.before, ...passage.proposal.wanted]));
      const draft = { ...parent, key, resource, claim: undefined, schedule: undefined };
      const message = `It is here for ${describeResource(parent.resource)}, which is on the revision before`;
      for (const group of mergeGroups(this.#render(draft, { clusters }, optionsOf([parent.claim])))) {
        passage.add(group, { clusters: group.clusters, gate: 'Rollout', reason: 'StableDependency', message });
      }
      return known ? [] : [passage];
    });
  }

  #referencesOf({ work }: ReleasedGroup): ResourceKey[] {
    try {
      return this.context.interpreter
        .dependencies(work.work.manifest)
        .flatMap(({ name, ...rest }) => (name ? [keyOf({ ...rest, name })] : []));
    } catch {
      return [];
    }
  }
}
