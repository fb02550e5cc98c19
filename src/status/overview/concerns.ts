import { formatDiagnostic } from '../../api/diagnostics.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Member } from '../../api/ledger/ledger.js';
import { blockageIn } from '../../api/protocol/blockage.js';
import { isStuckDeletion } from '../../api/protocol/report.js';
import { ensure, groupBy } from '../../base/collections.js';
import { shortCommit } from '../../base/words.js';
import { clockWaits } from '../clock-waits.js';
import type { Judgement } from '../commit/verdict.js';
import { describeMoveWait, moveWaits } from '../features/moves.js';
import { describeWorkRefusal } from '../fleet-status.js';
import { NEVER_REPORTED, describeOverdue, describeSilence, readiness } from '../objects/cluster.js';
import type { Impact } from '../progress/live-replicas.js';
import { isProblem, outagesFirst } from '../progress/placement-status.js';
import type { ResourceStatus } from '../progress/resource-status.js';
import type { FleetObservation } from '../read/watcher.js';
import { unplacedResources } from './unplaced.js';

/** The states that a concern can have, worst first. */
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

/**
 * One problem in `gitmada status`. `resources` is empty for a problem of whole clusters, and `clusters` is empty for a
 * problem of a whole resource. Both are empty for a problem with the source or the hub.
 */
export interface Concern {
  readonly state: (typeof CONCERNS)[number];
  readonly reason: string;
  readonly message: string;
  /** Resource keys, as `group/kind/namespace/name`. */
  readonly resources: readonly string[];
  readonly clusters: readonly string[];
  readonly impact?: Impact;
  /** The commit in force did not change what this is about, so it is no part of that commit's verdict. */
  readonly standing?: boolean;
}

/** What the hub and the views both know about the fleet. */
export type FleetSnapshot = Pick<FleetObservation, 'fleet' | 'silent' | 'now'>;

/**
 * Everything that needs attention: outages, and then the worst state first. Within a state, the concern with the
 * greatest number of resources × clusters comes first. `clusters` are those whose own problems are listed.
 */
export function concernsOf(observation: FleetObservation, judgement: Judgement, clusters?: ClusterSet): Concern[] {
  const reach = ({ clusters: names, resources }: Concern): number => (names.length || 1) * (resources.length || 1);
  const { scope } = judgement;
  const { ledger, clusters: staying } = observation.fleet;
  const leaving = (clusters ?? ClusterSet.of(ledger.members.keys())).minus(staying);
  return [
    ...ofSource(observation),
    ...ofClock(observation),
    ...ofMoves(observation, clusters),
    // A leaving cluster is no part of any verdict, though the commit in force may be the one that removed it.
    ...ofClusters(observation, ClusterSet.union([scope.clusters, leaving])),
    ...ofResources(scope.statuses, observation.now),
    ...standingConcerns(observation, judgement, clusters),
    ...(clusters ? [] : ofUnplaced(observation)),
  ].sort((a, b) => outagesFirst(a, b) || CONCERNS.indexOf(a.state) - CONCERNS.indexOf(b.state) || reach(b) - reach(a));
}

/** The concerns about clusters and placements that a commit did not change. */
export function standingConcerns(
  snapshot: FleetSnapshot,
  { scope, others }: Judgement,
  clusters = snapshot.fleet.clusters,
): Concern[] {
  return [...ofClusters(snapshot, clusters.minus(scope.clusters)), ...ofResources(others, snapshot.now)].map(
    (concern) => ({ ...concern, standing: true }),
  );
}

/** Earlier changes that are still under way are standing concerns too, but no problem. */
export const isStandingProblem = (concern: Concern): boolean => concern.standing === true && isProblem(concern);

function ofSource({ fleet: { ledger }, tip, branch }: FleetObservation): Concern[] {
  const about = { resources: [], clusters: [] };
  const concerns: Concern[] = (ledger.refused?.diagnostics ?? []).map((each) => ({
    ...about,
    state: 'Refused',
    reason: each.code,
    message: formatDiagnostic(each),
  }));
  if (tip === undefined && concerns.length === 0) {
    const message = `The repository has no branch "${branch}". Name the source branch with --branch`;
    return [{ ...about, state: 'Failed', reason: 'NoSuchBranch', message }];
  }
  if (tip === undefined || tip === (ledger.refused ?? ledger.source)?.commit) return concerns;
  const message = `The hub has not decided on ${shortCommit(tip)}, the tip of ${branch}. If this lasts, check that the hub is running`;
  return [...concerns, { ...about, state: 'Pending', reason: 'HubBehind', message }];
}

function ofUnplaced({ source, fleet }: FleetObservation): Concern[] {
  return [...groupBy(unplacedResources(source, fleet.ledger), ({ message }) => message)].map(([message, list]) => ({
    state: 'Held',
    reason: 'NotPlaced',
    message,
    resources: list.map(({ key }) => key),
    clusters: [],
  }));
}

function ofClock({ fleet, now }: FleetObservation): Concern[] {
  return clockWaits(fleet.ledger, now).map((wait) => ({
    ...wait,
    state: 'Pending',
    reason: 'ClockAhead',
    clusters: [],
  }));
}

/** A cluster is served in full while it waits to move, so this is no problem of the fleet. */
function ofMoves({ fleet: { ledger, reports } }: FleetObservation, clusters: ClusterSet | undefined): Concern[] {
  const members = [...ledger.members.values()].filter(({ name }) => clusters?.has(name) ?? true);
  return moveWaits(ledger, reports, members).map((wait) => ({
    state: 'Progressing',
    reason: wait.reason,
    message: describeMoveWait(wait),
    resources: [],
    clusters: wait.clusters,
  }));
}

type ClusterProblem = Pick<Concern, 'state' | 'reason' | 'message'>;

const problem = (state: Concern['state'], reason: string, message: string): ClusterProblem => ({
  state,
  reason,
  message,
});

/** The first problem of a cluster itself, as opposed to the resources on it. */
export function clusterProblem(member: Member, { fleet, silent }: FleetSnapshot): ClusterProblem | undefined {
  const { name, leaving, liveness } = member;
  if (leaving?.approved)
    return problem(
      'Leaving',
      'Draining',
      'The cluster has left the source. Waiting for its agent to confirm that it has cleaned up',
    );
  if (leaving)
    return problem(
      'Leaving',
      'AwaitingApproval',
      'The cluster has left the source. Its workloads stay until you run "gitmada approve" and commit the result',
    );
  const failure = fleet.readFailures.get(name);
  if (failure)
    return problem(failure.reason === 'ReportUnreadable' ? 'Failed' : 'Silent', failure.reason, failure.message);
  const report = fleet.reports.get(name);
  if (!report) return problem('Silent', 'NeverReported', NEVER_REPORTED);
  if (liveness === 'Silent') return problem('Silent', 'Silent', describeSilence(member));
  if (silent.has(name)) return problem('Silent', 'HeartbeatOverdue', describeOverdue(member));
  if (report.refusal) return problem('Failed', 'WorkRefused', describeWorkRefusal(report.refusal));
  const condition = blockageIn(report) ?? readiness(member, fleet);
  const { status, reason = 'NotReady', message = 'The cluster is not ready' } = condition;
  return status === 'False' ? problem('Unhealthy', reason, message) : undefined;
}

/** Clusters with the same problem share one concern. */
function ofClusters(snapshot: FleetSnapshot, clusters: ClusterSet): Concern[] {
  const concerns = new Map<string, Concern & { clusters: string[] }>();
  for (const member of snapshot.fleet.ledger.members.values()) {
    const found = clusters.has(member.name) ? clusterProblem(member, snapshot) : undefined;
    if (!found) continue;
    ensure(concerns, JSON.stringify(found), () => ({ ...found, resources: [], clusters: [] })).clusters.push(
      member.name,
    );
  }
  return [...concerns.values()];
}

/** Resources with the same problem on the same clusters share one concern. */
function ofResources(statuses: readonly ResourceStatus[], now: number): Concern[] {
  const open = statuses.flatMap(({ key, groups }) =>
    groups.flatMap(({ state, ...group }) => {
      // A silent cluster or a refused work branch is listed once by `ofClusters`, and not again for each resource.
      if (state === 'Healthy' || state === 'Silent' || group.reason === 'WorkRefused') return [];
      const isStuck = state === 'Deleting' && isStuckDeletion({ ...group, key }, now);
      return { ...group, key, state: isStuck ? ('Stuck' as const) : state };
    }),
  );
  // Pending resources need no action, so they share one concern even if their clusters differ.
  const byCause = groupBy(open, ({ state, reason, message, clusters }) =>
    JSON.stringify([state, reason, message, state === 'Pending' ? '' : clusters.id]),
  );
  return [...byCause.values()].flatMap((list) =>
    list.slice(0, 1).map(({ state, reason, message, impact }) => ({
      state,
      reason,
      message,
      impact,
      resources: [...new Set(list.map(({ key }) => key))],
      clusters: clustersOf(list).names,
    })),
  );
}
