// The stages of a decision, and the lists that connect the features to them. Within decide/, only this file and
// sections.ts import from features/.
import { type Diagnostic, sortDiagnostics } from '../api/diagnostics.js';
import type { ResourceKey } from '../api/kubernetes/identity.js';
import type { Ledger } from '../api/ledger/ledger.js';
import type { Source } from '../api/source/source.js';
import type { Interpreter } from '../kinds/interpreter.js';
import { adjustClock } from './clock/clock-changes.js';
import { recordChanges } from './features/changes/record.js';
import { chartValuesGate } from './features/chart-values/gate.js';
import { recordChartValues } from './features/chart-values/retention.js';
import { recordBuilds } from './features/charts/builds.js';
import { chartGroups } from './features/charts/groups.js';
import { hookGate } from './features/charts/hook-gate.js';
import { withHookRules } from './features/charts/hook-objects.js';
import { planHooks, reviewHooks } from './features/charts/hook-planning.js';
import { chartOutageWaits, frozenByOutage } from './features/charts/outage.js';
import type { WithHookPlans } from './features/charts/planned-hooks.js';
import { deleteHookWaits, removalGate } from './features/charts/removal/gate.js';
import { joinUsers, reviewSharing, splitByUser } from './features/charts/sharing.js';
import { syncGate } from './features/charts/sync/gate.js';
import { chartRenderGate } from './features/charts/render-gate.js';
import { withFiredJobs } from './features/cronjobs/fired-jobs.js';
import { type CronFiring, type WithCronFiring, fireCronJobs, reviewFiring } from './features/cronjobs/firing.js';
import { cronHandoverGate } from './features/cronjobs/handover.js';
import {
  cronJobLifecycle,
  invalidCronJobWaits,
  isPrunedRun,
  withFiredJobRules,
} from './features/cronjobs/lifecycle.js';
import { withFleetJob } from './features/cronjobs/lint.js';
import { CronPolicyIndex } from './features/cronjobs/policies.js';
import { cronPreservationGate } from './features/cronjobs/preservation.js';
import { failoverEvictor } from './features/failover/evictor.js';
import { checkTolerations } from './features/failover/lint.js';
import { purgeGate } from './features/failover/purge.js';
import { recordEvictionRate } from './features/failover/rate.js';
import { evictionWaits } from './features/failover/waits.js';
import { withoutExpiredRuns } from './features/jobs/expiry.js';
import { jobLifecycle } from './features/jobs/lifecycle.js';
import { recordRuns } from './features/jobs/record-runs.js';
import { type JobRuns, observeRuns } from './features/jobs/runs.js';
import { editedJobWaits, jobHandoverWaits, jobStartWaits } from './features/jobs/waits.js';
import { deletionOrderGate } from './features/ordering/deletions.js';
import { orderingGate } from './features/ordering/gate.js';
import { type WithOrder, planOrder } from './features/ordering/graph.js';
import { type WithRolloutPlans, advanceRollouts } from './features/rollouts/advance.js';
import { checkStageOrder } from './features/rollouts/dependencies.js';
import { rolloutGate } from './features/rollouts/gate.js';
import { stableTrees } from './features/rollouts/section.js';
import { advanceScalers } from './features/scaling/scaling.js';
import { withScales } from './features/scaling/templates.js';
import { agentUpgradeGate } from './gates/agent-upgrade.js';
import { deletionApprovalGate } from './gates/deletion-approval.js';
import { earlierHoldsGate } from './gates/earlier-holds.js';
import { inUseGate } from './gates/in-use.js';
import { makeBeforeBreakGate } from './gates/make-before-break.js';
import { preservationGate } from './gates/preservation.js';
import { recreateApprovalGate } from './gates/recreate-approval.js';
import { renderFailureGate } from './gates/render-failure.js';
import { sealingGate } from './gates/sealing.js';
import { suspensionGate } from './gates/suspension.js';
import { recordSource } from './ledger/source.js';
import { checkGateway } from './lint/gateway.js';
import { checkImageOverrides } from './lint/images.js';
import { type LintCheck, lint } from './lint/lint.js';
import { checkHeldDeletions, checkLeavingClusters, checkPlacements } from './lint/outcomes.js';
import { checkPolicies } from './lint/policies.js';
import { selectorCheck } from './lint/selectors.js';
import { observeClusters } from './members/clusters.js';
import { recordMembers } from './members/record-members.js';
import type { DecisionCache } from './model/cache.js';
import type { AdjustedClock } from './model/clock.js';
import { type ExpandedSource, type PassContext, passContext, passInputs } from './model/context.js';
import type { Gate } from './model/gate.js';
import type { DecisionInputs } from './model/inputs.js';
import type { ResourcePlacement } from './model/placement.js';
import { renderWaits } from './model/render-errors.js';
import { takeRequests } from './model/requests.js';
import { combine } from './model/stage.js';
import type { ValuesRequest } from './model/values-requests.js';
import { type WaitDefinition, type WaitReason, describeWaits } from './model/waits.js';
import { policyWaits } from './place/claims.js';
import { desiredBindings } from './place/desired.js';
import { STANDARD_LIFECYCLE } from './place/lifecycle.js';
import { place } from './place/place.js';
import type { PlacementRules } from './place/rules.js';
import { release } from './release.js';

/**
 * Every change to a Work passes these gates, in this order. To add a gate, write it with `defineGate` in a new file
 * (gates/suspension.ts is a short example) and list it here. Keep `earlierHoldsGate` first and `inUseGate` last.
 */
export const GATES: readonly Gate<GateContext>[] = [
  earlierHoldsGate,
  suspensionGate,
  renderFailureGate,
  chartRenderGate,
  cronHandoverGate,
  purgeGate,
  rolloutGate,
  chartValuesGate,
  agentUpgradeGate,
  sealingGate,
  hookGate,
  syncGate,
  orderingGate,
  preservationGate,
  cronPreservationGate,
  deletionApprovalGate,
  recreateApprovalGate,
  makeBeforeBreakGate,
  deletionOrderGate,
  removalGate,
  inUseGate,
];

/** Waits that arise during placement, before any gate. They are listed only so that `waitReasons` finds them. */
const PLACEMENT_WAITS: readonly WaitDefinition[] = [
  policyWaits,
  invalidCronJobWaits,
  renderWaits,
  editedJobWaits,
  chartOutageWaits,
  deleteHookWaits,
  evictionWaits,
  jobStartWaits,
  jobHandoverWaits,
];

/** Every gate name and reason that a wait can have, with their descriptions. The reference manual is made from this. */
export const waitReasons = (): WaitReason[] => describeWaits([...PLACEMENT_WAITS, ...GATES]);

/** What every gate gets, plus the results of earlier stages that the features' own gates ask for. */
type GateContext = PassContext & WithHookPlans & WithCronFiring & WithRolloutPlans & WithOrder;

export interface PassResult {
  /** The next ledger, with its sequence not yet raised. */
  readonly ledger: Ledger;
  /** How each template was placed, including why each rejected cluster was rejected. */
  readonly placements: ReadonlyMap<ResourceKey, ResourcePlacement>;
  /** False if schedules were still changing when placement ran out of rounds. */
  readonly isPlacementStable: boolean;
  readonly diagnostics: readonly Diagnostic[];
  /** When the decision will change even if no input does, in milliseconds since 1970. */
  readonly wakeAt?: number;
  readonly valuesRequests: readonly ValuesRequest[];
  /** Some stage has asked for another pass. */
  readonly rerun: boolean;
}

/**
 * Runs each stage of a decision once. A stage that sets ledger sections or has diagnostics returns a `StageResult`, and
 * later stages read its `value`. `inputs` has the source as it was committed, and `context` has the expanded source.
 */
export function runPass(given: DecisionInputs, cache: DecisionCache): PassResult {
  // Observe: the clock, new approvals, the clusters and the Jobs that they run.
  const clock = adjustClock(given);
  const inputs = passInputs(given, withoutExpiredRuns(clock.value, given.source.fleet));
  const requests = takeRequests(inputs);
  const clusters = observeClusters(inputs, requests.value.grants);
  const runs = observeRuns(inputs, clusters);

  // Expand: add the templates that no file holds, and set scheduled replica counts.
  const hooks = planHooks(inputs, clusters, runs);
  const scaling = advanceScalers(hooks.sourceWithHooks, inputs, clock.value);
  const firing = fireCronJobs(inputs, clusters, runs);
  const expanded = expandSource(hooks.sourceWithHooks, { ...scaling.value, ...firing.value }, inputs.interpreter);
  const context = passContext(inputs, clusters, expanded, cache);

  // Place: work out which Works each cluster should have.
  const perUser = splitByUser(context);
  const rules = placementRules(perUser, { clock: clock.value, runs, firing: firing.value });
  const placed = place(perUser, rules, requests.value.rebalanced);
  const { isPlacementStable, evictionRequests } = placed.value;
  const placements = joinUsers(placed.value.placements, context, rules.policies);
  const desired = desiredBindings(context, rules, placements, frozenByOutage(context));

  // Release: let out the changes that no gate holds.
  const rollouts = advanceRollouts(inputs, context, placements, desired);
  const order = planOrder(inputs, context, placements, desired);
  // Offline, no cluster will ever report anything as healthy. So no order holds, and the output shows the final state.
  const graph = inputs.offline ? undefined : order.value;
  const plans = { hooks, firing: firing.value, rollouts: rollouts.value, order: graph };
  const released = release(desired, GATES, { ...context, ...plans });

  // Record: assemble the next ledger from the records of every stage that has any. Then check that ledger for warnings,
  // and for a reason to run another pass.
  const stages = combine([
    ...[clock, requests, scaling, firing, placed, rollouts, order, released],
    recordSource(inputs),
    recordBuilds(inputs, stableTrees(rollouts.records?.rollouts?.values() ?? [])),
    recordMembers(inputs, clusters, released.value),
    recordRuns(context, runs, placements, released.value, isPrunedRun(context)),
    recordEvictionRate(context, evictionRequests),
    recordChartValues(context, released.value),
  ]);
  const ledger = { ...inputs.ledger, ...stages.records };
  const { diagnostics, records, ...effects } = combine([
    stages,
    reviewHooks(hooks, inputs.ledger, ledger),
    reviewSharing(ledger),
    { diagnostics: checkStageOrder(order.value, context) },
    reviewFiring(runs, inputs.ledger, ledger),
    lint({ source: inputs.source, placements: [...placements.values()], ledger }, LINT_CHECKS),
  ]);
  return { ledger, placements, isPlacementStable, diagnostics: sortDiagnostics(diagnostics), ...effects };
}

/** Adds the records that compare a whole decision, after its last pass, with the one before. */
export function finishDecision(inputs: DecisionInputs, ledger: Ledger, { placements }: PassResult): Ledger {
  const changes = recordChanges({ inputs, ledger, placements });
  return changes === ledger.changes ? ledger : { ...ledger, changes };
}

/**
 * Sets the replica counts that CronFederatedHPAs ask for, and adds the Jobs that fleet CronJobs have fired. A pass
 * gives it the state that it has just decided, and `gitmada get` gives it the ledger.
 */
export function expandSource(
  source: Source,
  { scales, crons }: Pick<Ledger, 'scales' | 'crons'>,
  interpreter: Interpreter,
): ExpandedSource {
  return withFiredJobs(withScales(source, scales, interpreter), crons) as ExpandedSource;
}

/** How the features take part in placement. A kind that needs special treatment gets an entry in `lifecycles`. */
function placementRules(
  context: PassContext,
  { clock, runs, firing }: { clock: AdjustedClock; runs: JobRuns; firing: CronFiring },
): PlacementRules {
  return {
    policies: new CronPolicyIndex(context.source),
    lifecycles: [withFiredJobRules(jobLifecycle(runs)), cronJobLifecycle(firing), STANDARD_LIFECYCLE].map(
      withHookRules,
    ),
    evictor: failoverEvictor(context, clock),
    coScheduledGroups: chartGroups,
  };
}

/** Warnings about a source that is valid but probably not what its author meant. */
const LINT_CHECKS: readonly LintCheck[] = [
  selectorCheck(withFleetJob),
  checkPolicies,
  checkImageOverrides,
  checkPlacements,
  checkHeldDeletions,
  checkLeavingClusters,
  checkTolerations,
  checkGateway,
];
