import { type Manifest, type ResourceKey, describeResource, identityOf } from '../../api/kubernetes/identity.js';
import { clustersOf } from '../../api/ledger/cluster-set.js';
import type { Binding } from '../../api/ledger/ledger.js';
import type { Source } from '../../api/source/source.js';
import { canonicalJson } from '../../base/json.js';
import { type Decision, decide } from '../../decide/decide.js';
import type { ResourcePlacement } from '../../decide/model/placement.js';
import type { PinnedSource } from '../../fleet/fleet-state.js';
import { type ObservedFleet, inputsFrom } from '../../fleet/inputs-from.js';
import { bestPrecision } from '../../scheduler/claim.js';
import { FleetView } from '../../scheduler/fleet-view.js';
import { completionsOf } from '../../status/features/jobs.js';
import { type RolloutSummary, summarizeRollouts } from '../../status/features/rollouts.js';
import type { FleetStatus } from '../../status/fleet-status.js';
import { isSecret, secretValues, withoutSecrets } from '../../status/redaction.js';
import { groupClusters } from '../group-clusters.js';
import { explainClusters } from './clusters.js';
import { divisionOf } from './division.js';
import type { Explanation, GateWait, ReportGroup } from './explanation.js';
import { overridesOf } from './overrides.js';
import { explainPolicies } from './policies.js';

/** What `readFleet` gives. */
export interface ExplainInputs extends PinnedSource {
  readonly fleet: FleetStatus;
  readonly state: ObservedFleet;
}

/** The ledger keeps outcomes and not reasons, so the reasons come from deciding again. One result serves every resource. */
export function decideAgain({ source, interpreter, pin, fleet, state }: ExplainInputs, now: number): Decision {
  return decide(inputsFrom(state, { source, interpreter, pin, refused: fleet.ledger.refused }, now));
}

/** Why a resource is where it is, and what it waits for. Undefined if neither the source nor the ledger has it. */
export function explainResource(
  live: ExplainInputs,
  key: ResourceKey,
  now: number,
  decision = decideAgain(live, now),
): Explanation | undefined {
  const { fleet, source } = live;
  const draft = decision.placements.get(key);
  const binding = fleet.ledger.bindings.get(key) ?? (draft && unbound(draft));
  if (!binding) return undefined;
  const { manifest = binding.released[0]?.work.work.manifest, location } = draft?.template.variants[0] ?? {};
  const view = viewOf(source, fleet);
  const rejected = draft?.scheduling?.rejected;
  const run = fleet.runOf(binding);
  const reports = reportsOf(binding, fleet);
  const waits = binding.waits.map(({ clusters, gate, reason, message }) => ({
    clusters: clusters.names,
    gate,
    reason,
    message,
  }));
  const firing = draft?.template.firedBy ? new Map([...source.templates, [key, draft.template]]) : source.templates;
  const explanation: Explanation = {
    resource: binding.resource,
    location,
    commit: fleet.ledger.source?.commit,
    summary: run?.outcome ? `Its run has ended: ${run.outcome}` : summarize(binding, reports, waits, fleet),
    notes: notesOn(key, binding, decision, fleet),
    policies: manifest ? explainPolicies(manifest, binding, { ...source, templates: firing }) : [],
    clusters: explainClusters(binding, rejected, view),
    division: rejected && !run ? divisionOf(binding, view.all.minus(clustersOf(rejected)), view) : undefined,
    overrides: draft ? overridesOf(draft, source) : [],
    job: run && { outcome: run.outcome, completions: completionsOf(run), shares: fleet.shares(run) },
    reports,
    waits,
    rollouts: manifest ? rolloutsOf(manifest, live) : [],
    diagnostics: [...(draft?.diagnostics ?? []), ...(draft?.rendered.flatMap(({ error }) => error ?? []) ?? [])],
  };
  return isSecret(binding.resource) ? withoutSecrets(explanation, secretValues([source], [fleet.ledger])) : explanation;
}

/** A template that nothing sends anywhere may have no binding. */
function unbound({ resource }: ResourcePlacement): Binding {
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

function reportsOf(binding: Binding, fleet: FleetStatus): ReportGroup[] {
  const items = new Map(fleet.items(binding).map((item) => [item.clusterName, item]));
  const badness = ({ applied, health }: ReportGroup): number =>
    health === 'Unhealthy' ? 3 : !applied ? 2 : Number(health !== 'Healthy');
  return groupClusters([...items.keys()], (name) => {
    const { applied = false, health = 'Unknown', appliedMessage } = items.get(name) ?? {};
    return {
      applied,
      health,
      message: fleet.reportOf(name) || fleet.readFailures.has(name) || applied ? appliedMessage : noReport(name, fleet),
    };
  }).sort((a, b) => badness(b) - badness(a));
}

function noReport(cluster: string, { reports }: FleetStatus): string {
  const refusal = reports.get(cluster)?.refusal;
  return refusal ? `The agent refuses its work branch: ${refusal.message}` : 'The cluster has not reported yet';
}

function summarize(
  { removed, schedule, claim, target }: Binding,
  reports: readonly ReportGroup[],
  waits: readonly GateWait[],
  { ledger }: FleetStatus,
): string {
  const count = (groups: readonly { clusters: readonly string[] }[]): number =>
    new Set(groups.flatMap(({ clusters }) => clusters)).size;
  const out = count(reports);
  const healthy = count(reports.filter(({ health }) => health === 'Healthy'));
  const facts = [
    removed && 'It has left the source',
    schedule?.message,
    out > 0 && `Applied on ${count(reports.filter(({ applied }) => applied))} of ${out}, healthy on ${healthy}`,
    out === 0 && !removed && !claim && target.length === 0 && 'No policy selects it, and nothing placed needs it',
    out === 0 && ledger.members.size === 0 && 'The fleet has no clusters',
    waits.length > 0 && `Waiting: ${[...new Set(waits.map(({ gate }) => gate))].join(', ')}`,
  ];
  return facts.filter(Boolean).join('. ') || 'No cluster has it';
}

function notesOn(key: ResourceKey, binding: Binding, decision: Decision, { ledger }: FleetStatus): string[] {
  const outcome = (each?: Binding): string => canonicalJson([each?.target ?? [], each?.released ?? []]);
  const notes = [
    ledger.refused && 'The hub refuses the newest source commit, so this is about the last one that it could read',
    outcome(decision.ledger.bindings.get(key)) !== outcome(binding) &&
      "The hub's next decision will change this resource. The counts here are the present ones, and the reasons are the next decision's",
    binding.firedBy !== undefined && `The hub fired it for ${describeResource(identityOf(binding.firedBy))}`,
    ...(binding.evictions ?? []).map(({ clusters, reason }) => `It was evicted from ${clusters.toString()}: ${reason}`),
    ledger.crons.has(key) && 'The hub fires this CronJob itself, so it goes to no cluster. Explain one of its Jobs',
  ];
  return notes.filter((note) => typeof note === 'string');
}
