import { type Manifest, type ResourceKey, describeResource, groupKindOf } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf, restrictGroups } from '../../../api/ledger/cluster-set.js';
import type { Schedule } from '../../../api/ledger/ledger.js';
import { chartOf } from '../../../api/source/chart.js';
import type { Placement } from '../../../api/source/policy.js';
import type { Template } from '../../../api/source/source.js';
import { ensure, groupBy } from '../../../base/collections.js';
import { compareText, digestCached } from '../../../base/json.js';
import { isAutoPropagated } from '../../../scheduler/claim.js';
import { type ScheduleRequest, ignoresSpread } from '../../../scheduler/schedule.js';
import type { PlacementContext, ResourcePlacement } from '../../model/placement.js';
import type { PolicyMatch } from '../../place/claims.js';
import { isFleetCronJob } from '../cronjobs/spec.js';
import { isJob } from '../jobs/identity.js';

// Spread constraints leave a choice of clusters, and a Deployment is of no use away from its Service. So of the objects
// that one policy takes from one Chart, one leads: it makes the choice, and the others go where it does.

interface Member {
  readonly template: Template;
  readonly governance: PolicyMatch;
  /** The kind that it defines, if it is a CustomResourceDefinition. */
  readonly defines?: string;
}

export interface Party<Each> {
  readonly leader: Each;
  readonly members: readonly Each[];
}

/** The party of each template that is in one. Who leads depends on the source alone. */
export function partiesOf<Each extends Member>(
  all: readonly Each[],
  context: PlacementContext,
): Map<ResourceKey, Party<Each>> {
  const defined = new Set(all.flatMap(({ defines }) => defines ?? []));
  const parties = new Map<ResourceKey, Party<Each>>();
  for (const [name, members] of groupBy(all, partyNameOf)) {
    if (name === undefined) continue;
    const [best] = members
      .filter(({ template }) => canLead(template.variants[0].manifest, defined))
      .map((member) => ({ member, ...standingOf(member.template, context) }))
      .sort(
        (a, b) =>
          b.reach - a.reach || b.replicas - a.replicas || compareText(a.member.template.key, b.member.template.key),
      );
    if (!best) continue;
    const party = { leader: best.member, members };
    for (const { template } of members) parties.set(template.key, party);
  }
  return parties;
}

function partyNameOf({ template, governance: { claim, frozen } }: Member): string | undefined {
  const { manifest } = template.variants[0];
  const chart = chartOf(manifest);
  if (chart === undefined || !claim || frozen || template.direct || isAutoPropagated(manifest)) return undefined;
  const { placement } = claim.spec;
  if (!placement.spreadConstraints?.length || ignoresSpread(placement)) return undefined;
  return [chart, claim.policy.namespace, claim.policy.name, digestCached(placement)].join(' ');
}

/** A Job's schedule ends with its run, a fleet CronJob has none, and a custom resource follows its definition. */
function canLead(manifest: Manifest, defined: ReadonlySet<string>): boolean {
  return !isJob(manifest) && !isFleetCronJob(manifest) && !defined.has(groupKindOf(manifest));
}

function standingOf(
  { variants }: Template,
  { fleet, interpreter }: PlacementContext,
): { reach: number; replicas: number } {
  const reach = ClusterSet.union(variants.map(({ targetCluster }) => fleet.matching(targetCluster))).size;
  try {
    return { reach, replicas: interpreter.replicas(variants[0].manifest)?.count ?? -1 };
  } catch {
    // Scheduling reports this. It has no choice to make until then.
    return { reach: -1, replicas: -1 };
  }
}

/** A leader that is new starts from where the others are, so that an upgrade does not move the Chart. */
export function leading(request: ScheduleRequest, others: readonly Schedule[], all: ClusterSet): ScheduleRequest {
  if (request.previous?.assignments.length) return request;
  const placed = others.filter(({ assignments }) => restrictGroups(assignments, all).length > 0);
  if (!placed[0]) return request;
  const clusters = clustersOf(placed.flatMap(({ assignments }) => assignments)).intersect(all);
  const assignments = [{ clusters, replicas: request.replicas === undefined ? undefined : 0 }];
  return { ...request, previous: { reason: 'Success', assignments, affinityName: placed[0].affinityName } };
}

const unconstrained = new WeakMap<Placement, Placement>();

/** The leader has met the affinities and the spread constraints for all. */
export function following(request: ScheduleRequest, { resource, schedule }: ResourcePlacement): ScheduleRequest {
  const placement = ensure(unconstrained, request.placement, () => {
    const { spreadConstraints, clusterAffinity, clusterAffinities, ...rest } = request.placement;
    return rest;
  });
  const together = {
    reason: 'SpreadConstraint',
    message: `is not given ${describeResource(resource)}, with which the rest of its Chart goes`,
    passing: clustersOf(schedule?.assignments ?? []),
  };
  return { ...request, placement, filters: [together, ...request.filters] };
}
