import { type ResourceKey, type ResourceRef, keyOf } from '../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf, mergeGroups, restrictGroups } from '../../api/ledger/cluster-set.js';
import type { Binding, ReleasedGroup, TargetGroup } from '../../api/ledger/ledger.js';
import { compareText } from '../../base/json.js';
import type { PolicyIndex } from '../../scheduler/claim.js';
import type { PassContext } from '../model/context.js';
import { cachedPerObject } from '../model/derived.js';
import type { BindingTarget, DesiredBinding, ReleaseRules } from '../model/desired-binding.js';
import type { RenderedGroup, ResourcePlacement } from '../model/placement.js';
import { renderWaits } from '../model/render-errors.js';
import { withoutSuspensionMarks } from '../model/suspension.js';
import type { DeclaredWait } from '../model/waits.js';
import { claimOfRemoved } from './claims.js';
import { type PlacementRules, lifecycleOf } from './rules.js';

/**
 * Turns the placements into the input of the gates, sorted by key. There is one entry for each template, and one for
 * each binding whose template is gone. Such a binding is to be removed, unless `retained` has a target for it.
 */
export function desiredBindings(
  context: PassContext,
  rules: PlacementRules,
  placements: ReadonlyMap<ResourceKey, ResourcePlacement>,
  retained: ReadonlyMap<ResourceKey, BindingTarget>,
): DesiredBinding[] {
  const { bindings } = context.ledger;
  const desired = (key: ResourceKey, { binding, wanted, previous }: BindingTarget): DesiredBinding => ({
    key,
    binding,
    wanted,
    previous,
    before: stillManaged(previous?.released ?? [], context.abandoned),
    rules: releaseRulesOf(binding, context, rules),
  });
  const all = [...placements].map(([key, placement]) => desired(key, targetOf(placement, bindings.get(key))));
  for (const [key, binding] of bindings) {
    if (!placements.has(key)) all.push(desired(key, retained.get(key) ?? removalOf(binding, rules.policies)));
  }
  return all.sort((a, b) => compareText(a.key, b.key));
}

function releaseRulesOf(binding: BindingTarget['binding'], context: PassContext, rules: PlacementRules): ReleaseRules {
  const own = lifecycleOf(binding.resource, rules).releaseRules(binding, context);
  // A template that the hub runs itself, such as a CronJob that it fires, has Works in a cluster only now and then, and
  // so do its dependencies. For both, deleting the last copy is normal and needs no approval.
  const runsOnHub = (resource: ResourceRef): boolean => {
    const template = context.source.templates.get(keyOf(resource));
    return template !== undefined && lifecycleOf(resource, rules).runsOnHub(template);
  };
  const comesAndGoes = binding.schedule
    ? own.runsOnHub
    : binding.requiredBy?.some(({ resource }) => runsOnHub(resource));
  return comesAndGoes ? { ...own, mayBeUnplaced: true } : own;
}

/**
 * Leaves out the abandoned clusters: those that have left the source and keep their objects. Their Works just vanish
 * from the ledger, and no gate must mistake that for a deletion.
 */
function stillManaged(groups: readonly ReleasedGroup[], abandoned: ClusterSet): readonly ReleasedGroup[] {
  const unmarked = withoutSuspensionMarks(groups);
  if (abandoned.size === 0) return unmarked;
  return mergeGroups(unmarked.map((group) => ({ ...group, clusters: group.clusters.minus(abandoned) })));
}

function removalOf(previous: Binding, policies: PolicyIndex): BindingTarget {
  const { resource, run, firedBy } = previous;
  const claim = claimOfRemoved(previous, policies);
  return { binding: { resource, removed: true, run, firedBy, claim, target: [], waits: [] }, wanted: [], previous };
}

function targetOf(placement: ResourcePlacement, last: Binding | undefined): BindingTarget {
  const { rendered, dropped = [] } = placement;
  const undropped = (group: ReleasedGroup): ReleasedGroup => ({
    ...group,
    clusters: group.clusters.minus(clustersOf(dropped.filter(({ name }) => name === group.name))),
  });
  const previous = last && dropped.length > 0 ? { ...last, released: mergeGroups(last.released.map(undropped)) } : last;
  // Clusters for which rendering has failed should keep the Work that they have.
  const wantedOn = ({ clusters, replicas, name, work }: RenderedGroup): readonly ReleasedGroup[] =>
    work
      ? [{ clusters, replicas, name, work }]
      : restrictGroups(withoutSuspensionMarks(previous?.released ?? []), clusters);
  const wanted = summaryOf(rendered).wanted ?? mergeGroups(rendered.flatMap(wantedOn));
  return { binding: bindingOf(placement), wanted, previous };
}

/** The fields of a binding that placement decides. */
export function bindingOf(placement: ResourcePlacement): BindingTarget['binding'] {
  const { resource, templateDigest, everywhere, claim, schedule, requiredBy, evictions, unhealthy } = placement;
  const { target, failures } = summaryOf(placement.rendered);
  return {
    resource,
    template: templateDigest,
    everywhere,
    run: placement.run?.id,
    firedBy: placement.template.firedBy?.key,
    claim,
    schedule,
    requiredBy,
    evictions,
    unhealthy,
    users: placement.users,
    target,
    waits: [...placement.waits, ...failures],
  };
}

interface RenderSummary extends Pick<Binding, 'target'> {
  readonly failures: readonly DeclaredWait[];
  /** Undefined if some group has no Work. */
  readonly wanted: readonly ReleasedGroup[] | undefined;
}

/**
 * Derives the binding's lists from the rendered groups, once for each list of groups. An override that differs by
 * cluster makes one group per cluster, and most decisions leave the groups unchanged. Returning the same list objects
 * as last time lets `sameJsonCached` skip comparing them: with 50,000 groups, a decision takes 0.15 s, not 0.22 s.
 */
const summaryOf = cachedPerObject((rendered: readonly RenderedGroup[]): RenderSummary => {
  const target: TargetGroup[] = [];
  const wanted: ReleasedGroup[] = [];
  const failures: DeclaredWait[] = [];
  for (const { clusters, replicas, name, work, error } of rendered) {
    target.push({ clusters, replicas, name, work: work?.id });
    if (work) wanted.push({ clusters, replicas, name, work });
    if (error) failures.push(renderWaits.wait(error.code, clusters, error.message));
  }
  const isComplete = wanted.length === rendered.length;
  return { target: mergeGroups(target), failures, wanted: isComplete ? mergeGroups(wanted) : undefined };
});
