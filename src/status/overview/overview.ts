import { formatDiagnostic } from '../../api/diagnostics.js';
import { describeResource, identityOf } from '../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Member } from '../../api/ledger/ledger.js';
import { ensure, groupBy } from '../../base/collections.js';
import { isoTime } from '../../base/time.js';
import { type RolloutSummary, summarizeRollouts } from '../features/rollouts.js';
import { readiness } from '../objects.js';
import { type CommitProgress, progressOf } from '../progress/progress.js';
import { PLACEMENT_STATES, type PlacementState } from '../progress/resource-status.js';
import type { FleetObservation } from '../read/watcher.js';
import { clockWaits } from './clock-waits.js';

/** Worst first. */
const CONCERNS = [
  'Refused',
  'Failed',
  'Unhealthy',
  'Stuck',
  'Held',
  'Silent',
  'Leaving',
  'Deleting',
  'Pending',
  'Progressing',
] as const;

/** One thing that is not as it should be. It may be about clusters alone, resources alone, or the source. */
export interface Concern {
  readonly state: (typeof CONCERNS)[number];
  readonly reason: string;
  readonly message: string;
  /** Keys: `group/kind/namespace/name`. */
  readonly resources: readonly string[];
  readonly clusters: readonly string[];
}

export interface ClusterSummary {
  readonly name: string;
  readonly state: PlacementState | 'Leaving';
  /** Its last report or heartbeat, by its own clock. */
  readonly lastHeard?: string;
  readonly wanted: number;
  readonly applied: number;
  readonly healthy: number;
}

/** The fleet at a glance. This is the JSON of `gitmada status`, so its shape is public. */
export interface Overview {
  readonly time: string;
  readonly decision: { readonly sequence: number; readonly commit?: string; readonly time?: string };
  readonly progress: CommitProgress;
  readonly rollouts: readonly RolloutSummary[];
  readonly concerns: readonly Concern[];
  readonly clusters: readonly ClusterSummary[];
}

export const shortCommit = (commit: string | undefined): string => commit?.slice(0, 10) ?? '(none)';

/** `Deployment shop/web and 3 more`. */
export function describeResources(keys: readonly string[]): string {
  const named = keys.slice(0, keys.length > 2 ? 1 : 2).map((key) => describeResource(identityOf(key)));
  return named.join(', ') + (keys.length > 2 ? ` and ${keys.length - 1} more` : '');
}

const timestamp = (time: number | undefined): string | undefined => (time === undefined ? undefined : isoTime(time));

export function overviewOf(look: FleetObservation): Overview {
  const { sequence, source } = look.fleet.ledger;
  const concerns = [...ofSource(look), ...ofClock(look), ...ofClusters(look), ...ofResources(look)];
  const reach = ({ clusters, resources }: Concern): number => (clusters.length || 1) * (resources.length || 1);
  return {
    time: new Date(look.now).toISOString(),
    decision: { sequence, commit: source?.commit, time: timestamp(look.decidedAt) },
    progress: progressOf(look.fleet, { silent: look.silent, statuses: look.statuses }),
    rollouts: summarizeRollouts(look.fleet.ledger),
    concerns: concerns.sort((a, b) => CONCERNS.indexOf(a.state) - CONCERNS.indexOf(b.state) || reach(b) - reach(a)),
    clusters: summarizeClusters(look),
  };
}

function ofSource({ fleet: { ledger }, tip, branch }: FleetObservation): Concern[] {
  const about = { resources: [], clusters: [] };
  const concerns: Concern[] = (ledger.refused?.diagnostics ?? []).map((each) => ({
    ...about,
    state: 'Refused',
    reason: each.code,
    message: formatDiagnostic(each),
  }));
  if (tip === undefined || tip === (ledger.refused ?? ledger.source)?.commit) return concerns;
  const message = `The hub has not decided on ${shortCommit(tip)}, the tip of ${branch}. If this lasts, check that it is running`;
  return [...concerns, { ...about, state: 'Pending', reason: 'HubBehind', message }];
}

function ofClock({ fleet, now }: FleetObservation): Concern[] {
  return clockWaits(fleet.ledger, now).map((wait) => ({
    ...wait,
    state: 'Pending',
    reason: 'ClockAhead',
    clusters: [],
  }));
}

type ClusterTrouble = readonly [state: Concern['state'], reason: string, message: string];

function troubleOf(member: Member, { fleet, silent }: FleetObservation): ClusterTrouble | undefined {
  const { name, leaving, liveness } = member;
  const refusal = fleet.reports.get(name)?.refusal;
  if (leaving) {
    const next = leaving.approved
      ? 'Its agent has yet to confirm that it is done'
      : 'What it runs stays until "gitmada approve"';
    return ['Leaving', leaving.approved ? 'Draining' : 'AwaitingApproval', `It has left the source. ${next}`];
  }
  const spot = fleet.readFailures.get(name);
  if (spot) return [spot.reason === 'StateRepoDown' ? 'Silent' : 'Failed', spot.reason, spot.message];
  if (!fleet.reports.has(name)) return ['Silent', 'NeverReported', 'Its agent has not reported yet'];
  if (liveness === 'Silent') return ['Silent', 'Silent', 'Its heartbeats have stopped'];
  if (silent.has(name))
    return ['Silent', 'HeartbeatOverdue', 'Its heartbeat is overdue, so its last report is not trusted'];
  if (refusal) return ['Failed', 'WorkRefused', `The agent refuses its work branch: ${refusal.message}`];
  const { status, reason = 'NotReady', message = 'The cluster is not ready' } = readiness(member, fleet);
  return status === 'False' ? ['Unhealthy', reason, message] : undefined;
}

function ofClusters(look: FleetObservation): Concern[] {
  const alike = new Map<string, Concern & { clusters: string[] }>();
  for (const member of look.fleet.ledger.members.values()) {
    const trouble = troubleOf(member, look);
    if (!trouble) continue;
    const [state, reason, message] = trouble;
    ensure(alike, trouble.join(), () => ({ state, reason, message, resources: [], clusters: [] })).clusters.push(
      member.name,
    );
  }
  return [...alike.values()];
}

/** A deletion that takes longer than this is called stuck. */
const STUCK_AFTER_MS = 300_000;

function ofResources({ statuses: standings, now }: FleetObservation): Concern[] {
  const open = standings.flatMap(({ key, groups }) =>
    // Silence and refusal are said once, of the cluster.
    groups.flatMap(({ state, since, ...group }) => {
      if (state === 'Healthy' || state === 'Silent' || group.reason === 'WorkRefused') return [];
      const stuck = state === 'Deleting' && since !== undefined && now - Date.parse(since) > STUCK_AFTER_MS;
      return { ...group, key, state: stuck ? ('Stuck' as const) : state };
    }),
  );
  // What is merely on its way is one line, wherever it is.
  const alike = groupBy(open, ({ state, reason, message, clusters }) =>
    JSON.stringify([state, reason, message, state === 'Pending' ? '' : clusters.id]),
  );
  return [...alike.values()].flatMap((list) =>
    list.slice(0, 1).map(({ state, reason, message }) => ({
      state,
      reason,
      message,
      resources: [...new Set(list.map(({ key }) => key))],
      clusters: clustersOf(list).names,
    })),
  );
}

function summarizeClusters(look: FleetObservation): ClusterSummary[] {
  const { fleet, statuses: standings, lastHeard: heard } = look;
  const tallies = new Map<string, { rank: number; wanted: number; applied: number; healthy: number }>();
  const tallyOf = (name: string): { rank: number; wanted: number; applied: number; healthy: number } =>
    ensure(tallies, name, () => ({ rank: PLACEMENT_STATES.indexOf('Healthy'), wanted: 0, applied: 0, healthy: 0 }));
  const bySet: Map<ClusterSet, { state: PlacementState; applied: boolean }[]> = groupBy(
    standings.flatMap(({ groups }) => groups),
    ({ clusters }) => clusters,
  );
  for (const [clusters, groups] of bySet) {
    const rank = groups.reduce((worst, { state }) => Math.min(worst, PLACEMENT_STATES.indexOf(state)), Infinity);
    const applied = groups.filter((group) => group.applied).length;
    const healthy = groups.filter(({ state }) => state === 'Healthy').length;
    for (const tally of clusters.names.map(tallyOf)) {
      tally.rank = Math.min(tally.rank, rank);
      tally.wanted += groups.length;
      tally.applied += applied;
      tally.healthy += healthy;
    }
  }
  const order = ({ state }: ClusterSummary): number =>
    state === 'Leaving' ? PLACEMENT_STATES.indexOf('Silent') + 0.5 : PLACEMENT_STATES.indexOf(state);
  return [...fleet.ledger.members.values()]
    .map((member): ClusterSummary => {
      const { rank, ...counts } = tallyOf(member.name);
      const [own] = troubleOf(member, look) ?? [];
      const worst = PLACEMENT_STATES.find((state, index) => state === own || index === rank) ?? 'Healthy';
      return {
        name: member.name,
        state: own === 'Leaving' || own === 'Silent' ? own : worst,
        lastHeard: timestamp(heard.get(member.name)),
        ...counts,
      };
    })
    .sort((a, b) => order(a) - order(b));
}
