import { errorAt, messageOf, warningAt } from '../../api/diagnostics.js';
import { type ResourceKey, describeResource, groupKindOf } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf, restrictGroups } from '../../api/ledger/cluster-set.js';
import type { Claim } from '../../api/ledger/ledger.js';
import { ensure } from '../../base/collections.js';
import { compareText } from '../../base/json.js';
import { CapacityTracker } from '../../scheduler/capacity.js';
import { type ScheduleRequest, schedule } from '../../scheduler/schedule.js';
import { tieBreakFor } from '../../scheduler/webster.js';
import { WorkloadGroups } from '../../scheduler/workload-groups.js';
import type { PassContext } from '../model/context.js';
import { primaryManifest } from '../model/manifests.js';
import type { ResourcePlacement } from '../model/placement.js';
import { renderWaits } from '../model/render-errors.js';
import { type ClaimedTemplate, policyWaits } from './claims.js';
import { type CoScheduledGroup, requestInGroup } from './co-scheduling.js';
import type { EvictionOutcome } from './evictor.js';
import type { Lifecycle } from './lifecycle.js';
import { addedReplicas, unreportedReplicas } from './reservations.js';
import type { SchedulingRound } from './round.js';
import { type PlacementRules, lifecycleOf } from './rules.js';
import { templateFilters } from './template-filters.js';
import { emptyPlacement, frozenPlacement, placeWithoutScheduler } from './unscheduled.js';

/** What the resources that were scheduled earlier in a round leave behind for the later ones. */
interface RoundState {
  readonly capacity: CapacityTracker;
  readonly workloadGroups: WorkloadGroups;
  /** The CustomResourceDefinitions scheduled so far, by the kind that they define. */
  readonly definitions: Map<string, ResourcePlacement[]>;
  readonly scheduled: Map<ResourceKey, ResourcePlacement>;
  evictionRequests: number;
}

interface SchedulingInputs {
  readonly round: SchedulingRound;
  readonly context: PassContext;
  readonly rules: PlacementRules;
  readonly groups: ReadonlyMap<ResourceKey, CoScheduledGroup>;
}

/** Schedules the templates one after another, so that each sees the capacity that the earlier ones have taken. */
export function scheduleAll(
  claimed: readonly ClaimedTemplate[],
  round: SchedulingRound,
  context: PassContext,
  rules: PlacementRules,
): { scheduled: ResourcePlacement[]; evictionRequests: number } {
  const queue = claimed.toSorted(compareQueued);
  const inputs = { round, context, rules, groups: rules.coScheduledGroups(queue, context) };
  const state: RoundState = {
    capacity: new CapacityTracker(context.fleet, () => unreportedReplicas(round.previous, context)),
    workloadGroups: new WorkloadGroups(),
    definitions: new Map(),
    scheduled: new Map(),
    evictionRequests: round.evictionRequests,
  };
  for (const { template, claim } of claimed)
    noteWorkloadGroup(state, { template, claim, schedule: round.previous.get(template.key)?.schedule });
  const scheduled = queue.map((each) => scheduleOnce(each, inputs, state));
  return { scheduled, evictionRequests: state.evictionRequests };
}

/**
 * The order depends only on the source's content, never on its file layout. CRDs go first, so that a custom resource
 * can follow its CRD into a cluster that does not serve the kind yet.
 */
function compareQueued(a: ClaimedTemplate, b: ClaimedTemplate): number {
  return (
    Number(!a.definedKind) - Number(!b.definedKind) ||
    b.priority - a.priority ||
    compareText(a.template.key, b.template.key)
  );
}

/** The leader of a co-scheduled group is scheduled ahead of its turn, when the first of its followers comes up. */
function scheduleOnce(claimed: ClaimedTemplate, inputs: SchedulingInputs, state: RoundState): ResourcePlacement {
  const { key } = claimed.template;
  return ensure(state.scheduled, key, () => {
    const leader = inputs.groups.get(key)?.leader;
    if (leader && leader !== claimed) scheduleOnce(leader, inputs, state);
    const placement = scheduleTemplate(claimed, inputs, state);
    if (claimed.definedKind)
      ensure(state.definitions, claimed.definedKind, (): ResourcePlacement[] => []).push(placement);
    noteWorkloadGroup(state, placement);
    return placement;
  });
}

function noteWorkloadGroup(
  { workloadGroups }: RoundState,
  { template, claim, schedule: placed }: Pick<ResourcePlacement, 'template' | 'claim' | 'schedule'>,
): void {
  if (!claim?.spec.placement.workloadAffinity) return;
  const clusters = clustersOf(placed?.assignments ?? []);
  workloadGroups.set(template.key, primaryManifest(template), claim.spec.placement, clusters);
}

function scheduleTemplate(claimed: ClaimedTemplate, inputs: SchedulingInputs, state: RoundState): ResourcePlacement {
  const { round, context, rules } = inputs;
  const { template, resource, claim, problem } = claimed;
  const lifecycle = lifecycleOf(resource, rules);
  const previous = round.previous.get(template.key);
  const empty = emptyPlacement(claimed, lifecycle);
  const settled = placeWithoutScheduler(claimed, empty, lifecycle, previous, context);
  if (settled || !claim) return settled ?? empty;

  const { location } = template.variants[0];
  try {
    const { scheduling, evictions, unhealthy, waits, wakeAt } = runScheduler(claimed, claim, lifecycle, inputs, state);
    const { reason, message, assignments } = scheduling.schedule;
    const hasFailed = message && reason !== 'Success';
    return {
      ...empty,
      schedule: scheduling.schedule,
      scheduling,
      evictions,
      unhealthy,
      wakeAt,
      waits: problem ? [policyWaits.wait(problem.reason, clustersOf(assignments), problem.message), ...waits] : waits,
      diagnostics: hasFailed ? [warningAt(location, reason, `${describeResource(resource)}: ${message}.`)] : [],
    };
  } catch (error) {
    const message = `${describeResource(resource)}: ${messageOf(error)}`;
    const wait = renderWaits.wait('InterpreterFailed', ClusterSet.EMPTY, message);
    const diagnostics = [errorAt(location, 'InterpreterFailed', message)];
    return { ...frozenPlacement(empty, wait, previous, context), diagnostics };
  }
}

/** Builds the request, schedules it through the evictor, and reserves the capacity. Throws if a Lua rule fails. */
function runScheduler(
  { template, resource, templateDigest }: ClaimedTemplate,
  claim: Claim,
  lifecycle: Lifecycle,
  { round, context, rules, groups }: SchedulingInputs,
  state: RoundState,
): EvictionOutcome {
  const { key } = template;
  const { fleet, interpreter } = context;
  const { placement } = claim.spec;
  const manifest = primaryManifest(template);
  const binding = context.ledger.bindings.get(key);
  const { schedule: last, evictions = [] } = round.previous.get(key) ?? {};
  // A `NoClusterFit` schedule has no assignments, but the gates held the deletion, so the resource still runs. Give the
  // scheduler those clusters as the previous assignments, so that the resource does not move needlessly.
  const previous =
    last?.reason === 'NoClusterFit'
      ? { ...last, assignments: restrictGroups(lifecycle.stillRunning(binding), fleet.all) }
      : last;
  const replicas = interpreter.replicas(manifest);
  const alone: ScheduleRequest = {
    placement,
    replicas: replicas?.count,
    request: replicas?.requirements?.resourceRequest,
    filters: [
      ...templateFilters(template, state.definitions.get(groupKindOf(manifest)) ?? [], fleet),
      ...state.workloadGroups.filters(key, manifest, placement, fleet.all),
    ],
    previous,
    fresh: round.rebalanced.has(key) || previous?.rebalance === true,
    tieBreak: tieBreakFor(key),
  };
  const group = groups.get(key);
  const together = group ? requestInGroup(key, alone, group, { ...round, scheduled: state.scheduled, fleet }) : alone;
  const { request, alsoOn } = lifecycle.request(template, together, context);

  const earlierRequests = state.evictionRequests;
  const subject = { key, resource, claim, templateDigest, binding, evictions, alsoOn, earlierRequests };
  const outcome = rules.evictor(subject, request, (each) => schedule(each, { fleet, capacity: state.capacity }));
  if (outcome.hasRequested) state.evictionRequests++;
  if (replicas) state.capacity.reserve(() => addedReplicas(previous, outcome.scheduling.schedule));
  return outcome;
}
