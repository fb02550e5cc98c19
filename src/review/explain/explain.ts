import type { Diagnostic, SourceLocation } from '../../api/diagnostics.js';
import { type Manifest, type ResourceKey, describeResource, identityOf } from '../../api/kubernetes/identity.js';
import { clustersOf } from '../../api/ledger/cluster-set.js';
import type { Binding } from '../../api/ledger/ledger.js';
import { chartOf } from '../../api/source/chart.js';
import type { Source } from '../../api/source/source.js';
import { canonicalJson } from '../../base/json.js';
import { type Decision, decide } from '../../decide/decide.js';
import type { ResourcePlacement } from '../../decide/model/placement.js';
import type { PinnedSource } from '../../fleet/fleet-state.js';
import { type ObservedFleet, inputsFrom } from '../../fleet/inputs-from.js';
import { bestPrecision } from '../../scheduler/claim.js';
import { FleetView } from '../../scheduler/fleet-view.js';
import { lastRunMessage } from '../../status/features/cronjobs.js';
import { completionsOf } from '../../status/features/jobs.js';
import { type RolloutSummary, summarizeRollouts } from '../../status/features/rollouts.js';
import type { FleetStatus } from '../../status/fleet-status.js';
import { describeState } from '../../status/get/state-cells.js';
import { describeWait } from '../../status/progress/placement-status.js';
import { ClusterStates } from '../../status/objects/cluster-states.js';
import { hasNoStatus } from '../../status/progress/placement-status.js';
import { isSecret, secretValues, withoutSecrets } from '../../status/redaction.js';
import { explainClusters } from './clusters.js';
import { divisionOf } from './division.js';
import type { Explanation, GateWait, ReportGroup } from './explanation.js';
import { overridesOf } from './overrides.js';
import { explainPolicies } from './policies.js';
import { reportsOf } from './reports.js';

/** The inputs of an explanation: the source that the hub last decided from, the ledger and the clusters' reports. */
export interface ExplainInputs extends PinnedSource {
  readonly fleet: FleetStatus;
  readonly state: ObservedFleet;
  readonly heartbeats?: ReadonlyMap<string, number>;
}

/**
 * Runs the hub's decision again on the same inputs. The ledger stores where resources are placed but not why, and the
 * decision has the reasons. One result can explain every resource.
 */
export function decideAgain({ source, interpreter, pin, fleet, state }: ExplainInputs, now: number): Decision {
  return decide(inputsFrom(state, { source, interpreter, pin, refused: fleet.ledger.refused }, now));
}

/**
 * Explains why a resource is placed where it is, and what it waits for. Undefined if neither the source nor the ledger
 * has it.
 */
export function explainResource(
  live: ExplainInputs,
  key: ResourceKey,
  now: number,
  decision = decideAgain(live, now),
): Explanation | undefined {
  const { fleet, source } = live;
  const placement = decision.placements.get(key);
  const binding = fleet.ledger.bindings.get(key) ?? (placement && emptyBinding(placement));
  if (!binding) return undefined;
  const { manifest, location } = manifestOf(binding, placement);
  const run = fleet.runOf(binding);
  const states = new ClusterStates(live, now);
  const reports = reportsOf(binding, fleet, states);
  const failingJobs = states.of(binding).filter(({ resource }) => resource);
  const waits = binding.waits.map(({ clusters, gate, reason, ...wait }) => ({
    clusters: clusters.names,
    gate,
    reason,
    message: describeWait(wait),
  }));
  const explanation: Explanation = {
    resource: binding.resource,
    location,
    commit: fleet.ledger.source?.commit,
    summary: run?.outcome ? `The Job's run has ended: ${run.outcome}` : summarize(binding, reports, waits, fleet),
    notes: [
      ...failingJobs.map((job) => describeState(job).replace(/\.$/, '')),
      ...notesOn(key, binding, decision, fleet),
      ...chartNote(placement),
    ],
    policies: manifest ? explainPolicies(manifest, binding, withFiredJob(source, placement)) : [],
    ...explainScheduling(binding, placement, live),
    overrides: placement ? overridesOf(placement, source) : [],
    job: run && { outcome: run.outcome, completions: completionsOf(run), shares: fleet.shares(run) },
    reports,
    waits,
    rollouts: manifest ? rolloutsOf(manifest, live) : [],
    diagnostics: placement ? diagnosticsOf(placement) : [],
  };
  return isSecret(binding.resource) ? withoutSecrets(explanation, secretValues([source], [fleet.ledger])) : explanation;
}

/** The manifest from the source or, once the resource has left the source, from a Work that is still released. */
function manifestOf(
  binding: Binding,
  placement: ResourcePlacement | undefined,
): { manifest?: Manifest; location?: SourceLocation } {
  return placement?.template.variants[0] ?? { manifest: binding.released[0]?.work.work.manifest };
}

/** The location of a Chart's resource is a template, which is seldom the file to edit. */
function chartNote(placement: ResourcePlacement | undefined): string[] {
  const chart = placement && chartOf(placement.template.variants[0].manifest);
  return chart === undefined ? [] : [`The Chart ${chart} renders the resource. To change it, edit that Chart's values`];
}

/** A Job that the hub fired for a CronJob is in no source file. Add it, so that policies can be matched against it. */
function withFiredJob(source: Source, placement: ResourcePlacement | undefined): Source {
  if (!placement?.template.firedBy) return source;
  const { template } = placement;
  return { ...source, templates: new Map([...source.templates, [template.key, template]]) };
}

function explainScheduling(
  binding: Binding,
  placement: ResourcePlacement | undefined,
  { source, fleet }: ExplainInputs,
): Pick<Explanation, 'clusters' | 'division'> {
  const view = viewOf(source, fleet);
  const rejected = placement?.scheduling?.rejected;
  const isDivided = rejected && !fleet.runOf(binding);
  return {
    clusters: explainClusters(binding, rejected, view),
    division: isDivided ? divisionOf(binding, view.all.minus(clustersOf(rejected)), view) : undefined,
  };
}

function diagnosticsOf({ diagnostics, rendered }: ResourcePlacement): Diagnostic[] {
  return [...diagnostics, ...rendered.flatMap(({ error }) => error ?? [])];
}

/** An empty binding, for a resource that is placed nowhere and so has none in the ledger. */
function emptyBinding({ resource }: ResourcePlacement): Binding {
  return { resource, target: [], released: [], waits: [] };
}

function rolloutsOf(manifest: Manifest, { source, fleet }: ExplainInputs): RolloutSummary[] {
  const selecting = source.rollouts.filter(({ resourceSelectors }) => bestPrecision(resourceSelectors, manifest) > 0);
  return summarizeRollouts(fleet.ledger).filter((line) => selecting.some(({ name }) => name === line.name));
}

function viewOf({ clusters }: Source, fleet: FleetStatus): FleetView {
  return new FleetView(
    clusters.map((cluster) => ({
      ...cluster,
      status: fleet.reportOf(cluster.name)?.status,
      liveness: fleet.ledger.members.get(cluster.name)?.liveness ?? 'NeverReported',
    })),
  );
}

function summarize(
  { removed, schedule, claim, target }: Binding,
  reports: readonly ReportGroup[],
  waits: readonly GateWait[],
  { ledger }: FleetStatus,
): string {
  const count = (groups: readonly { clusters: readonly string[] }[]): number =>
    new Set(groups.flatMap(({ clusters }) => clusters)).size;
  const placed = count(reports);
  const noStatus = count(reports.filter(hasNoStatus));
  const healthy = count(reports.filter(({ state }) => state === 'Healthy')) - noStatus;
  const health = [
    (healthy > 0 || noStatus === 0) && `healthy on ${healthy}`,
    noStatus > 0 && `no status on ${noStatus}`,
  ];
  const facts = [
    removed && 'The resource has left the source',
    schedule?.message,
    placed > 0 &&
      `Applied on ${count(reports.filter(({ applied }) => applied))} of ${placed}, ${health.filter(Boolean).join(', ')}`,
    placed === 0 &&
      !removed &&
      !claim &&
      target.length === 0 &&
      'No policy selects the resource, and no placed resource depends on it',
    placed === 0 && ledger.members.size === 0 && 'The fleet has no clusters',
    waits.length > 0 && `Waiting: ${[...new Set(waits.map(({ gate }) => gate))].join(', ')}`,
  ];
  return facts.filter(Boolean).join('. ') || 'No cluster has the resource';
}

function notesOn(key: ResourceKey, binding: Binding, decision: Decision, fleet: FleetStatus): string[] {
  const { ledger } = fleet;
  const outcome = (each?: Binding): string => canonicalJson([each?.target ?? [], each?.released ?? []]);
  const notes = [
    lastRunMessage(key, fleet) || undefined,
    ledger.refused && 'The hub refuses the newest source commit, so this explains the last commit that it accepted',
    outcome(decision.ledger.bindings.get(key)) !== outcome(binding) &&
      "The hub's next decision will change this resource. The replica counts shown are the present ones, but the reasons shown come from that next decision",
    binding.firedBy !== undefined && `The hub started this Job for ${describeResource(identityOf(binding.firedBy))}`,
    ...(binding.evictions ?? []).map(
      ({ clusters, reason }) => `The resource was evicted from ${clusters.toString()}: ${reason}`,
    ),
    ledger.crons.has(key) && 'The hub fires this CronJob itself, so it goes to no cluster. Explain one of its Jobs',
  ];
  return notes.filter((note) => typeof note === 'string');
}
