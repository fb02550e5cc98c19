// Placements that are decided without asking the scheduler.
import { warningAt } from '../../api/diagnostics.js';
import { ClusterSet, clustersOf, restrictGroups } from '../../api/ledger/cluster-set.js';
import type { Schedule } from '../../api/ledger/ledger.js';
import { isAutoPropagated } from '../../scheduler/claim.js';
import type { PassContext } from '../model/context.js';
import { primaryManifest } from '../model/manifests.js';
import type { ResourcePlacement } from '../model/placement.js';
import type { DeclaredWait } from '../model/waits.js';
import { type ClaimedTemplate, policyWaits } from './claims.js';
import type { Lifecycle } from './lifecycle.js';
import type { PreviousPlacement } from './round.js';
import { clustersWithVariant } from './template-filters.js';

const NOWHERE: Schedule = { reason: 'Success', assignments: [] };

/** A placement with no schedule and no Works yet. */
export function emptyPlacement(
  { template, resource, templateDigest, claim }: ClaimedTemplate,
  { hasWorkPerCluster }: Lifecycle,
): ResourcePlacement {
  return {
    key: template.key,
    resource,
    template,
    templateDigest,
    claim,
    hasWorkPerCluster,
    frozen: ClusterSet.EMPTY,
    rendered: [],
    waits: [],
    diagnostics: [],
  };
}

/** Returns undefined if the template needs the scheduler. */
export function placeWithoutScheduler(
  { template, claim, isFrozen, problem }: ClaimedTemplate,
  empty: ResourcePlacement,
  lifecycle: Lifecycle,
  previous: PreviousPlacement | undefined,
  context: PassContext,
): ResourcePlacement | undefined {
  if (template.direct || isAutoPropagated(primaryManifest(template))) {
    const assignments = restrictGroups([{ clusters: clustersWithVariant(template, context.fleet) }], context.fleet.all);
    const schedule = { ...NOWHERE, assignments };
    return { ...empty, claim: isFrozen ? undefined : claim, everywhere: true, schedule };
  }
  if (lifecycle.isFinished(template)) return { ...empty, schedule: NOWHERE };

  const obstacle = lifecycle.obstacleTo(template, claim, context);
  if (obstacle) return frozenPlacement(empty, obstacle, previous, context);
  if (!claim || isFrozen) {
    // A template that was never placed has nothing to wait for. It may still be sent along as a dependency.
    if (!problem || (problem.reason === 'NoPolicy' && !previous?.schedule)) return empty;
    const wait = policyWaits.wait(problem.reason, ClusterSet.EMPTY, problem.message);
    const diagnostics = [warningAt(template.variants[0].location, problem.reason, `${problem.message}.`)];
    return { ...frozenPlacement(empty, wait, previous, context), diagnostics };
  }
  return lifecycle.runsOnHub(template) ? { ...empty, schedule: NOWHERE } : undefined;
}

/** Keeps the resource's last schedule and its Works, with `wait` on all the clusters of that schedule. */
export function frozenPlacement(
  empty: ResourcePlacement,
  wait: DeclaredWait,
  previous: PreviousPlacement | undefined,
  { fleet }: PassContext,
): ResourcePlacement {
  const { schedule: last, evictions } = previous ?? {};
  const schedule = last && { ...last, assignments: restrictGroups(last.assignments, fleet.all) };
  const frozen = clustersOf(schedule?.assignments ?? []);
  return { ...empty, schedule, evictions, frozen, waits: [{ ...wait, clusters: frozen }] };
}
