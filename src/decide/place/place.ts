import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf, mergeGroups, restrictGroups } from '../../api/ledger/cluster-set.js';
import type { Binding, ReleasedGroup, TargetGroup, Wait } from '../../api/ledger/ledger.js';
import { ensure } from '../../base/collections.js';
import { sameJson } from '../../base/json.js';
import type { PolicyIndex } from '../../scheduler/claim.js';
import { encodeWork } from '../../state/work-file.js';
import { isJob } from '../features/jobs/identity.js';
import { JobShares } from '../features/jobs/shares.js';
import { withoutSuspensionMarks } from '../gates/suspension.js';
import type { DesiredBinding } from '../model/pending-changes.js';
import type { PlacementContext, RenderedGroup, ResourcePlacement } from '../model/placement.js';
import { optionsOf, renderWorks } from '../render/rendering.js';
import { SizeBudget } from '../render/size-budget.js';
import { attachDependencies } from './dependencies.js';
import { type Placed, Scheduling } from './scheduling.js';

const PASS_LIMIT = 5;

/** Claims, schedules and renders every template. */
export function place(
  given: PlacementContext,
  policies: PolicyIndex,
  bindings: ReadonlyMap<ResourceKey, Binding>,
  rebalanced: ReadonlySet<ResourceKey>,
): ResourcePlacement[] {
  let previous: ReadonlyMap<ResourceKey, Placed> = bindings;
  for (let pass = 1; ; pass++) {
    const context = { ...given, sizes: new SizeBudget(bindings, given.fleet) };
    const drafts = new Scheduling(given, policies, bindings, previous, pass === 1 ? rebalanced : new Set())
      .run()
      .map((draft) => {
        const released = (): readonly ReleasedGroup[] =>
          withoutSuspensionMarks(bindings.get(draft.key)?.released ?? [], encodeWork);
        if (isJob(draft.resource)) return new JobShares(draft, released(), context).plan();
        if (draft.frozen.size > 0) return { ...draft, rendered: restrictGroups(released(), draft.frozen) };
        return {
          ...draft,
          rendered: withPreservedState(
            draft,
            renderWorks(draft, draft.schedule?.assignments ?? [], optionsOf([draft.claim]), context),
          ),
        };
      });
    if (isSettled(drafts, previous)) return attachDependencies(drafts, bindings, context);
    if (pass === PASS_LIMIT) {
      const marked = drafts.map((draft) => (hasMoved(draft, previous) ? { ...draft, isUnsettled: true } : draft));
      return attachDependencies(marked, bindings, context);
    }
    previous = new Map(drafts.map((draft) => [draft.key, bindingOf(draft)]));
  }
}

/**
 * A resource that found no room, or that follows a group, may fare differently once those after it have moved. That is
 * settled within the decision, so that deciding again changes nothing.
 */
function isSettled(drafts: readonly ResourcePlacement[], previous: ReadonlyMap<ResourceKey, Placed>): boolean {
  const dependsOnOthers = ({ schedule, claim }: ResourcePlacement): boolean =>
    (schedule !== undefined && schedule.reason !== 'Success') || claim?.spec.placement.workloadAffinity !== undefined;
  return !drafts.some(dependsOnOthers) || !drafts.some((draft) => hasMoved(draft, previous));
}

function hasMoved({ key, schedule }: ResourcePlacement, previous: ReadonlyMap<ResourceKey, Placed>): boolean {
  return !sameJson(schedule, previous.get(key)?.schedule);
}

/** Labels the copy that takes over from an evicted one with the state that was read from it. */
function withPreservedState(
  { evictions = [] }: ResourcePlacement,
  rendered: readonly RenderedGroup[],
): readonly RenderedGroup[] {
  const state = evictions.toSorted((a, b) => a.sequence - b.sequence).at(-1)?.state;
  if (!state) return rendered;
  const heir = ClusterSet.of([state.cluster]);
  return rendered.flatMap((piece) => {
    if (!piece.work || !piece.clusters.has(state.cluster)) return [piece];
    const { manifest } = piece.work.work;
    const metadata = { ...manifest.metadata, labels: { ...manifest.metadata.labels, ...state.labels } };
    const labelled = {
      ...piece,
      clusters: heir,
      work: encodeWork({ ...piece.work.work, manifest: { ...manifest, metadata } }),
    };
    return piece.clusters === heir ? [labelled] : [labelled, { ...piece, clusters: piece.clusters.minus(heir) }];
  });
}

/** What follows from the rendered pieces alone. */
interface Summary extends Pick<Binding, 'target'> {
  readonly failures: readonly Wait[];
  /** Absent where a piece has no Work. */
  readonly wanted: readonly ReleasedGroup[] | undefined;
}

/**
 * An override for each cluster makes a thousand pieces, and most decisions leave them as they were. Keeping their lists
 * the same objects, for `sameOnce`, takes a decision over 50,000 from 0.22 s to 0.15.
 */
const summaries = new WeakMap<readonly RenderedGroup[], Summary>();

function summaryOf(rendered: readonly RenderedGroup[]): Summary {
  const summarize = (): Summary => {
    const target: TargetGroup[] = [];
    const made: ReleasedGroup[] = [];
    const failures: Wait[] = [];
    for (const { clusters, replicas, name, work, error } of rendered) {
      target.push({ clusters, replicas, name, work: work?.id });
      if (work) made.push({ clusters, replicas, name, work });
      if (error) failures.push({ clusters, gate: 'RenderFailed', reason: error.code, message: error.message });
    }
    const wanted = made.length === rendered.length ? mergeGroups(made) : undefined;
    return { target: mergeGroups(target), failures, wanted };
  };
  return ensure(summaries, rendered, summarize);
}

function bindingOf(draft: ResourcePlacement): DesiredBinding['binding'] {
  const { resource, templateDigest, everywhere, claim, schedule, requiredBy } = draft;
  const { target, failures } = summaryOf(draft.rendered);
  return {
    resource,
    template: templateDigest,
    everywhere,
    run: draft.run?.id,
    firedBy: draft.template.firedBy?.key,
    claim,
    schedule,
    requiredBy,
    evictions: draft.evictions,
    unhealthy: draft.unhealthy,
    target,
    waits: [...draft.waits, ...failures],
  };
}

/** Where rendering failed, the Work that is there is the one that is wanted. */
export function proposalOf(draft: ResourcePlacement, last: Binding | undefined): DesiredBinding {
  const { dropped = [] } = draft;
  const remaining = (group: ReleasedGroup): ReleasedGroup => ({
    ...group,
    clusters: group.clusters.minus(clustersOf(dropped.filter(({ name }) => name === group.name))),
  });
  const previous = last && dropped.length > 0 ? { ...last, released: mergeGroups(last.released.map(remaining)) } : last;
  const wanted =
    summaryOf(draft.rendered).wanted ??
    mergeGroups(
      draft.rendered.flatMap(({ clusters, replicas, name, work }): readonly ReleasedGroup[] =>
        work
          ? [{ clusters, replicas, name, work }]
          : restrictGroups(withoutSuspensionMarks(previous?.released ?? [], encodeWork), clusters),
      ),
    );
  return { binding: bindingOf(draft), wanted, previous };
}
