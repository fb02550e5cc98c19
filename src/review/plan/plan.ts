import { type Diagnostic, sortDiagnostics } from '../../api/diagnostics.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import type { Source } from '../../api/source/source.js';
import { canonicalJson } from '../../base/json.js';
import type { Decision } from '../../decide/decide.js';
import { DecisionCache } from '../../decide/model/cache.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import type { LoadedSource } from '../../fleet/loading.js';
import { type RolloutSummary, summarizeRollouts } from '../../status/features/rollouts.js';
import { FleetStatus } from '../../status/fleet-status.js';
import { describeWait } from '../../status/progress/placement-status.js';
import { isSecret, secretValues, withoutSecrets } from '../../status/redaction.js';
import { type Preview, preview } from '../preview.js';
import { clustersWithSameWait, differingPairs, newWaits } from './comparison.js';
import { type DiffContext, cronDiffs, diffsOf } from './diffs/manifest-diffs.js';
import { Substitutions } from './diffs/substitutions.js';
import { tokenNotesOf } from './diffs/token-notes.js';
import { movesOf } from './moves.js';
import { notifierChanges } from './notifier-changes.js';
import { expectedOrderWaits, reportedOrderWaits } from './order-waits.js';
import { refusalRisks } from './refusal.js';
import { repoMoves } from './repo-moves.js';
import { restartsOf } from './restarts.js';
import { RISKY_GATES, risksOf } from './risks.js';
import type { BranchRefusal, Plan, PlanEffects, PlanItem, PlanWait, PlannedWork } from './types.js';
import { unevaluated } from './unevaluated.js';

export interface PlanInputs {
  readonly state: FleetState;
  /** The source that the hub decides from if the change is not merged. */
  readonly current?: LoadedSource;
  readonly proposed: LoadedSource;
  /** Set while the hub refuses the source branch. */
  readonly refusal?: BranchRefusal;
  readonly now: number;
  /** Things that could not be checked while the inputs were read. The plan lists them as not evaluated. */
  readonly caveats?: readonly PlanItem[];
}

const NOTHING: PlanEffects = {
  risks: [],
  restarts: [],
  fleet: [],
  placements: [],
  waits: [],
  diffs: [],
  diagnostics: [],
};

/**
 * Runs the hub's decision twice from the live ledger: without the change, and with it. The difference between the two
 * results is caused by the change. The difference between the live ledger and the first result would happen anyway.
 */
export function makePlan({ state, current, proposed, refusal, now, caveats = [] }: PlanInputs): Plan {
  const cache = new DecisionCache();
  const { before: live, decision, diagnostics } = preview(state, proposed, now, cache);
  const base = baselineOf(state, current, now, cache);
  const baseLedger = base.decision?.ledger ?? live;
  const sources = [current, proposed].flatMap((loaded) => loaded?.usable?.source ?? []);
  const known = new Set(base.diagnostics.map(identityOfDiagnostic));
  const isKnown = (diagnostic: Diagnostic): boolean => known.has(identityOfDiagnostic(diagnostic));
  const introduced = sortDiagnostics(diagnostics.filter((each) => !isKnown(each)));
  const secrets = secretValues(sources, [live, baseLedger, decision?.ledger ?? live]);

  if (!decision || !proposed.usable) {
    const refused = { accepted: false, changed: false, rollouts: [], anyway: NOTHING, unevaluated: caveats, works: [] };
    return withoutSecrets({ ...NOTHING, ...refused, refusal, diagnostics: introduced }, secrets);
  }
  const context = {
    substitutions: new Substitutions(sources),
    notes: tokenNotesOf(base.source, proposed.usable.source),
  };
  const effects = effectsOf(baseLedger, decision, state, context);
  const caused = {
    ...effects,
    fleet: [...effects.fleet, ...notifierChanges(base.source?.notifiers, proposed.usable.source.notifiers)],
    diffs: [...effects.diffs, ...cronDiffs(decision.ledger, base.source, proposed.usable.source)],
  };
  const anyway = base.decision ? effectsOf(withWordingOf(baseLedger, live), base.decision, state, context) : NOTHING;
  const isHubBehind = [anyway.risks, anyway.fleet, anyway.placements, anyway.diffs].some(({ length }) => length > 0);
  const plan: Plan = {
    ...caused,
    risks: [...refusalRisks(refusal), ...caused.risks],
    refusal,
    accepted: true,
    changed: Object.values(caused).some(({ length }) => length > 0),
    diagnostics: introduced,
    rollouts: openRollouts(baseLedger, decision.ledger),
    anyway: {
      ...anyway,
      waits: [
        ...lastingWaits(baseLedger, decision.ledger),
        ...reportedOrderWaits(new FleetStatus(decision.ledger, state.reports)),
      ],
      diagnostics: diagnostics.filter(isKnown),
    },
    unevaluated: [
      ...caveats,
      ...(isHubBehind ? [HUB_BEHIND] : []),
      ...unevaluated(state, proposed.usable.source, decision.ledger, caused.diffs),
    ],
    works: workChanges(decision),
  };
  return withoutSecrets(plan, secrets);
}

/** The decision that the hub would make without the change. There is none for a fleet that has no ledger yet. */
function baselineOf(
  state: FleetState,
  current: LoadedSource | undefined,
  now: number,
  cache: DecisionCache,
): Pick<Preview, 'decision' | 'diagnostics'> & { source?: Source } {
  if (!state.ledger || !current) return { diagnostics: [] };
  return { ...preview(state, current, now, cache), source: current.usable?.source };
}

const HUB_BEHIND: PlanItem = {
  clusters: [],
  reason: 'HubBehind',
  message:
    'The hub has a decision to make even without this change. If it makes that one first, the outcome may differ',
};

/**
 * Identifies a diagnostic across two sources. The line number is left out, because an edit further up the file changes
 * it.
 */
const identityOfDiagnostic = ({ code, file, message }: Diagnostic): string => JSON.stringify([code, file, message]);

/**
 * The live ledger, with each scheduling failure's message taken from `decided` where the failure's reason is the same.
 * The running hub may be another gitmada version that words these messages differently, and the plan must not show a
 * change of wording as a pending decision.
 */
function withWordingOf(decided: Ledger, live: Ledger): Ledger {
  const bindings = new Map(live.bindings);
  for (const [key, binding] of live.bindings) {
    const { reason, message } = decided.bindings.get(key)?.schedule ?? {};
    if (message !== undefined && binding.schedule && binding.schedule.reason === reason)
      bindings.set(key, { ...binding, schedule: { ...binding.schedule, message } });
  }
  return { ...live, bindings };
}

function effectsOf(before: Ledger, decision: Decision, { reports }: FleetState, context: DiffContext): PlanEffects {
  const { ledger: after, placements } = decision;
  const pairs = differingPairs(before, after);
  return {
    risks: risksOf(pairs, before, decision, reports),
    restarts: restartsOf(pairs, before, decision),
    fleet: [...fleetChanges(before, after), ...repoMoves(before, after, reports)],
    placements: pairs
      .map((pair) => ({ resource: pair.resource, moves: movesOf(pair) }))
      .filter(({ moves }) => moves.length > 0),
    waits: [
      ...pairs.flatMap((pair) =>
        newWaits(pair)
          .filter(({ gate }) => !RISKY_GATES.includes(gate))
          .map(({ since, ...wait }) => ({ ...wait, resource: pair.resource, clusters: wait.clusters.names })),
      ),
      ...expectedOrderWaits(pairs, after),
    ],
    diffs: pairs.flatMap((pair) => diffsOf(pair, placements.get(pair.key), context)),
    diagnostics: [],
  };
}

function fleetChanges(before: Ledger, after: Ledger): PlanItem[] {
  const isIn = ({ members }: Ledger, name: string): boolean => members.has(name) && !members.get(name)?.leaving;
  const joining = [...after.members.keys()].filter((name) => isIn(after, name) && !isIn(before, name));
  const crons = (from: Ledger, to: Ledger, reason: string, message: string): PlanItem[] =>
    [...to.crons].flatMap(([key, { resource }]) =>
      from.crons.has(key) ? [] : [{ resource, clusters: [], reason, message }],
    );
  const rulesChange = canonicalJson(before.rules) !== canonicalJson(after.rules);
  return [
    ...(joining.length > 0
      ? [{ clusters: joining, reason: 'ClusterJoins', message: 'The cluster is added to the fleet' }]
      : []),
    ...crons(before, after, 'CronStarts', 'The hub starts firing the CronJob'),
    ...crons(after, before, 'CronStops', 'The hub stops firing the CronJob'),
    ...(rulesChange ? [{ clusters: [], reason: 'RulesChange', message: 'Every agent is sent new Lua rules' }] : []),
  ];
}

/** The waits and scheduling failures that exist both with and without the change. */
function lastingWaits(baseline: Ledger, next: Ledger): PlanWait[] {
  return [...next.bindings].flatMap(([key, { resource, waits, schedule }]) => {
    const earlier = baseline.bindings.get(key);
    const lasting: PlanWait[] = waits
      .map((wait) => ({
        gate: wait.gate,
        reason: wait.reason,
        message: describeWait(wait),
        resource,
        clusters: wait.clusters.intersect(clustersWithSameWait(earlier, wait)).names,
      }))
      .filter(({ clusters }) => clusters.length > 0);
    if (schedule?.message !== undefined && schedule.message === earlier?.schedule?.message)
      lasting.push({ resource, clusters: [], gate: 'Scheduling', reason: schedule.reason, message: schedule.message });
    return lasting;
  });
}

/** The Rollouts that would be in progress after the change, and those that the change completes. */
function openRollouts(baseline: Ledger, next: Ledger): RolloutSummary[] {
  const open = new Set(
    [baseline, next].flatMap(summarizeRollouts).flatMap(({ name, state }) => (state === 'Complete' ? [] : name)),
  );
  return summarizeRollouts(next).filter(({ name }) => open.has(name));
}

function workChanges({ changes }: Decision): PlannedWork[] {
  return changes
    .filter(({ from, to }) => from?.work.id !== to?.work.id)
    .map(({ resource, clusters, from, to }) => ({
      resource: { ...resource, name: (to ?? from)?.name ?? resource.name },
      clusters: clusters.names,
      action: !to ? 'delete' : from ? 'update' : 'create',
      work: isSecret(resource) ? undefined : to?.work.id,
    }));
}
