import { type Manifest, type ResourceKey, describeResource, groupKindOf } from '../../../api/kubernetes/identity.js';
import { chartOf } from '../../../api/source/chart.js';
import type { Template } from '../../../api/source/source.js';
import { groupBy } from '../../../base/collections.js';
import { compareText, digestCached } from '../../../base/json.js';
import { isAutoPropagated } from '../../../scheduler/claim.js';
import { ignoresSpread } from '../../../scheduler/schedule.js';
import type { PassContext } from '../../model/context.js';
import { primaryManifest } from '../../model/manifests.js';
import type { ClaimedTemplate } from '../../place/claims.js';
import type { CoScheduledGroup } from '../../place/co-scheduling.js';
import { clustersWithVariant } from '../../place/template-filters.js';
import { isFleetCronJob } from '../cronjobs/spec.js';
import { isJob } from '../jobs/identity.js';

/**
 * Spread constraints leave the scheduler a choice of clusters, and a Deployment is useless in another cluster than its
 * Service. So the objects that one policy selects from one Chart form a group, whose leader chooses for all of them.
 */
export function chartGroups(
  queue: readonly ClaimedTemplate[],
  context: PassContext,
): Map<ResourceKey, CoScheduledGroup> {
  const definedKinds = new Set(queue.flatMap(({ definedKind }) => definedKind ?? []));
  const groups = new Map<ResourceKey, CoScheduledGroup>();
  for (const [name, members] of groupBy(queue, groupNameOf)) {
    const leader = name === undefined ? undefined : leaderOf(members, definedKinds, context);
    if (!leader) continue;
    const rejection = `was not chosen for ${describeResource(leader.resource)}, which the rest of the Chart follows`;
    const group = { leader, members, rejection };
    for (const { template } of members) groups.set(template.key, group);
  }
  return groups;
}

function groupNameOf({ template, claim, isFrozen }: ClaimedTemplate): string | undefined {
  const manifest = primaryManifest(template);
  const chart = chartOf(manifest);
  if (chart === undefined || !claim || isFrozen || template.direct || isAutoPropagated(manifest)) return undefined;
  const { placement } = claim.spec;
  if (!placement.spreadConstraints?.length || ignoresSpread(placement)) return undefined;
  return [chart, claim.policy.namespace, claim.policy.name, digestCached(placement)].join(' ');
}

/** The leader is the object that is written for the most clusters, and then the one with the most replicas. */
function leaderOf(
  members: readonly ClaimedTemplate[],
  definedKinds: ReadonlySet<string>,
  context: PassContext,
): ClaimedTemplate | undefined {
  const [best] = members
    .filter(({ template }) => canLead(primaryManifest(template), definedKinds))
    .map((member) => ({ member, ...rankOf(member.template, context) }))
    .sort(
      (a, b) =>
        b.clusters - a.clusters || b.replicas - a.replicas || compareText(a.member.template.key, b.member.template.key),
    );
  return best?.member;
}

/**
 * The rest of a group follows the clusters that its leader is assigned to. A Job loses its assignments when it
 * finishes, a fleet CronJob has none, and a custom resource has to follow its CRD, so none of these can lead.
 */
function canLead(manifest: Manifest, definedKinds: ReadonlySet<string>): boolean {
  return !isJob(manifest) && !isFleetCronJob(manifest) && !definedKinds.has(groupKindOf(manifest));
}

function rankOf(template: Template, { fleet, interpreter }: PassContext): { clusters: number; replicas: number } {
  const clusters = clustersWithVariant(template, fleet).size;
  try {
    return { clusters, replicas: interpreter.replicas(primaryManifest(template))?.count ?? -1 };
  } catch {
    // A Lua rule has failed, which scheduling reports. The object cannot be scheduled, so it ranks last.
    return { clusters: -1, replicas: -1 };
  }
}
