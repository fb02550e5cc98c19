import { type Diagnostic, sortDiagnostics } from '../api/diagnostics.js';
import { type ResourceKey, keyOf } from '../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../api/ledger/cluster-set.js';
import type { Binding, Ledger } from '../api/ledger/ledger.js';
import { type Run, isActive } from '../api/protocol/jobs.js';
import { AGENT_OPERATIONS, type LuaRule } from '../api/source/rules.js';
import type { Source } from '../api/source/source.js';
import { earliest } from '../base/collections.js';
import { compareText } from '../base/json.js';
import type { PolicyIndex } from '../scheduler/claim.js';
import { encodeWork } from '../state/work-file.js';
import { onThisClock } from './clock/clock-changes.js';
import { HookPlanning } from './features/charts/hook-planning.js';
import { frozenByOutage, withoutOutage } from './features/charts/outage.js';
import { withFiredJobs } from './features/cronjobs/fired-jobs.js';
import { Firing } from './features/cronjobs/firing.js';
import { CronPolicyIndex } from './features/cronjobs/policies.js';
import { isDisposable } from './features/cronjobs/routine.js';
import { isCronJob } from './features/cronjobs/spec.js';
import { Evictor } from './features/failover/evictor.js';
import { EvictionRate } from './features/failover/rate.js';
import { withoutForeignRuns } from './features/jobs/reported-runs.js';
import { JobRuns } from './features/jobs/runs.js';
import { Staging } from './features/rollouts/staging.js';
import { scalesAt } from './features/scaling/scale-rewind.js';
import { applyScalers } from './features/scaling/scaling.js';
import { release } from './gates/release.js';
import { advise } from './lint/lint.js';
import { surveyClusters } from './members/clusters.js';
import { currentReports, retireMembers, withWorksNoted } from './members/members.js';
import { newGrants } from './model/approvals.js';
import type { DecisionCache } from './model/cache.js';
import type { ReleaseContext } from './model/context.js';
import type { DecisionInputs } from './model/inputs.js';
import type { DesiredBinding } from './model/pending-changes.js';
import type { PlacementContext, ResourcePlacement } from './model/placement.js';
import { claimOfRemoved } from './place/claims.js';
import { place, proposalOf } from './place/place.js';

const DEFAULT_EVICTIONS_PER_MINUTE = 30;

export interface Pass {
  /** Still at the sequence that came in. */
  readonly ledger: Ledger;
  readonly diagnostics: readonly Diagnostic[];
  /** How each template was placed, with each rejected cluster's reason. */
  readonly placements: ReadonlyMap<ResourceKey, ResourcePlacement>;
  /** When the passing of time alone will change the decision, in milliseconds since 1970. */
  readonly wakeAt?: number;
  /** A late step may have changed what an early one went by. */
  readonly mayMove: boolean;
}

/** Once through all the steps of a decision: survey the clusters, fire and scale by the clock, evict and place, release. */
export function runPass(given: DecisionInputs, memo: DecisionCache): Pass {
  const timed = onThisClock(given);
  const inputs = { ...given, ledger: timed.ledger };
  const { ledger, now } = inputs;
  const interpreter = inputs.interpreter.at(now);
  const sequence = ledger.sequence + 1;
  const settings = inputs.source.fleet;
  const grants = newGrants(inputs.source.approvals, ledger.spent);
  const { members, reports, fleet, health, leaving, abandoned } = surveyClusters(inputs, grants);

  // The last word of a cluster that is forgotten in this very decision still counts.
  const book = new JobRuns(ledger, members, currentReports(ledger, inputs.reports), now, {
    forMs: settings.rememberJobsMs,
    reports: withoutForeignRuns(inputs.reports, ledger),
  });
  const hooks = new HookPlanning(withoutOutage(inputs.source, ledger), inputs, fleet, book, reports);
  const scaling = applyScalers(hooks.source, scalesAt(timed, now), interpreter, now, given.ledger.clock?.at);
  const firing = new Firing({ source: inputs.source, ledger, fleet, book, reports, abandoned });
  const source = withFiredJobs(scaling.source, firing.crons);

  const rebalancers = source.rebalancers.filter(({ digest }) => !ledger.spent.has(digest));
  const rebalanced = new Set(rebalancers.flatMap(({ workloads }) => workloads.map(keyOf)));
  const policies = new CronPolicyIndex(source);
  const rate = new EvictionRate(
    ledger.evictionsPaidAt,
    settings.evictionsPerMinute ?? DEFAULT_EVICTIONS_PER_MINUTE,
    now,
  );
  const aheadAt = timed.isHeld ? ledger.clock?.at : undefined;
  const evictor = new Evictor(fleet, { ...health, aheadAt }, reports, rate, sequence);
  const context = { source, fleet, interpreter, reports, runs: book, evictor, cronProblems: firing.problems, memo };
  const drafts = place(context, policies, ledger.bindings, rebalanced);
  const placements = new Map(drafts.map((draft) => [draft.key, draft]));

  const gates: ReleaseContext = {
    settings,
    templates: source.templates,
    sequence,
    hubFiring: firing.hubFiring,
    hooks: hooks.plans,
    skippedHooks: inputs.source.skippedHooks,
    unsealed: inputs.unsealed,
    leaving,
    abandoned,
    reporting: fleet.withLiveness('Reporting'),
    now,
    // An approval for a cluster that left also covers the Job that it is still finishing.
    grants: {
      ...grants,
      clusters: ClusterSet.union([
        grants.clusters,
        leaving.filter((name) => members.get(name)?.leaving?.approved === true),
      ]),
    },
    reports,
    interpreter,
    encode: encodeWork,
  };
  const staging = new Staging(inputs, context, placements);
  const released = release(propose(placements, ledger, policies, context), gates, (passages) =>
    staging.gate(passages, gates),
  );
  const bindings = new Map(released.bindings.map((binding) => [keyOf(binding.resource), binding]));
  const planned = new Map(drafts.flatMap(({ run }) => (run ? [[run.id, run] as const] : [])));
  const { runs, remembered } = book.close(planned, bindings, ({ resource }) =>
    // The CronJob's record of its ticks already keeps a pruned run from coming back.
    isDisposable(ledger.bindings.get(keyOf(resource)), source.templates),
  );

  const occupied = (each: Ledger['bindings']): ClusterSet =>
    leaving.size + abandoned.size === 0
      ? leaving
      : clustersOf([...each.values()].flatMap((binding) => binding.released));
  const next: Ledger = {
    ...ledger,
    source: inputs.pin,
    refused: inputs.refused,
    rules: agentRules(source),
    members: retireMembers(withWorksNoted(members, bindings), {
      ledger,
      reports: inputs.reports,
      occupied: occupied(bindings),
      wasOccupied: occupied(ledger.bindings),
    }),
    bindings,
    runs,
    remembered,
    crons: firing.crons,
    rollouts: staging.records,
    scales: scaling.records,
    evictionsPaidAt: rate.paidAt,
    spent: new Set([...ledger.spent, ...grants.spent, ...rebalancers.map(({ digest }) => digest)]),
  };
  // Rollouts, evictions and moves go by the Works that are out, and the release has just changed those.
  const inMotion = [...staging.records.values()].some(({ state }) => state !== 'Complete');
  return {
    ledger: next,
    mayMove:
      inMotion ||
      hooks.isOvertakenBy(next) ||
      released.bindings.some(
        (binding) =>
          (binding.evictions ?? binding.unhealthy ?? binding.move) !== undefined ||
          concernsCron(binding, ledger, book.runs, runs),
      ),
    diagnostics: sortDiagnostics([
      ...firing.diagnostics,
      ...scaling.diagnostics,
      ...hooks.advise(next),
      ...staging.diagnostics,
      ...advise(inputs.source, drafts, next),
    ]),
    placements,
    wakeAt: earliest([
      timed.wakeAt,
      released.wakeAt,
      rate.wakeAt,
      ...firing.wakeTimes,
      ...scaling.wakeTimes,
      ...staging.wakeTimes,
      ...drafts.map((draft) => draft.wakeAt),
    ]),
  };
}

/** One for each template, and one for each that has left the source and still has a binding. */
function propose(
  drafts: ReadonlyMap<ResourceKey, ResourcePlacement>,
  { bindings }: Ledger,
  policies: PolicyIndex,
  { source, fleet }: PlacementContext,
): DesiredBinding[] {
  return [
    ...[...drafts].map(([key, draft]) => [key, proposalOf(draft, bindings.get(key))] as const),
    ...[...bindings]
      .filter(([key]) => !drafts.has(key))
      .map(
        ([key, binding]) => [key, frozenByOutage(binding, source, fleet.all) ?? removal(binding, policies)] as const,
      ),
  ]
    .sort(([a], [b]) => compareText(a, b))
    .map(([, proposal]) => proposal);
}

/** Whether this pass changed something about a binding that firing, which came first, has yet to see. */
function concernsCron(binding: Binding, { bindings }: Ledger, before: Ledger['runs'], after: Ledger['runs']): boolean {
  const { resource, firedBy, removed, run = '', released } = binding;
  if (removed) return false;
  if (firedBy === undefined)
    return isCronJob(resource) && released.length === 0 && Boolean(bindings.get(keyOf(resource))?.released.length);
  const standing = (each: Run | undefined): string => `${each?.outcome} ${each?.shares.some(isActive) ?? false}`;
  // A run that was only just fired and is under way leaves no tick due.
  return before.has(run)
    ? standing(before.get(run)) !== standing(after.get(run))
    : after.get(run)?.outcome !== undefined;
}

function agentRules({ rules }: Source): LuaRule[] | undefined {
  const sent = rules
    .filter(({ operation }) => AGENT_OPERATIONS.includes(operation))
    .map(({ location, ...rule }) => rule);
  return sent.length > 0 ? sent : undefined;
}

function removal(previous: Binding, policies: PolicyIndex): DesiredBinding {
  const binding = {
    resource: previous.resource,
    removed: true,
    run: previous.run,
    firedBy: previous.firedBy,
    claim: claimOfRemoved(previous, policies),
    target: [],
    waits: [],
  };
  return { binding, wanted: [], previous };
}
