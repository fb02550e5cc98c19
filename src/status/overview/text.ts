import { groupBy } from '../../base/collections.js';
import { formatAge } from '../../base/duration.js';
import { formatTable, printable } from '../../base/table.js';
import { plural, shortCommit } from '../../base/words.js';
import { describeRollout } from '../features/rollouts.js';
import { isProblem, outagesFirst } from '../progress/placement-status.js';
import type { CommitProgress } from '../progress/progress.js';
import { describeResources, nameClusters } from '../subjects.js';
import type { ClusterSummary } from './clusters.js';
import { type Concern, isStandingProblem } from './concerns.js';
import type { Overview } from './overview.js';

const LINES_PER_STATE = 8;
/** Up to this many clusters get a line each. In a larger fleet, clusters in the same state share a line. */
const CLUSTER_LINES = 20;

export function describeCounts({ placements, clusters: { total, done, silent } }: CommitProgress): string {
  const { wanted, applied } = placements;
  return `${applied}/${wanted} applied, ${describeHealthy(placements)}, ${done}/${total} clusters done${silent > 0 ? `, ${silent} silent` : ''}`;
}

type HealthCounts = Pick<CommitProgress['placements'], 'wanted' | 'healthy' | 'noStatus'>;

/** `8/8 healthy, 2 no status`. An object without a status is on neither side of the fraction. */
export function describeHealthy({ wanted, healthy, noStatus }: HealthCounts, word = ' healthy'): string {
  return `${healthy - noStatus}/${wanted - noStatus}${word}${noStatus > 0 ? `, ${noStatus} no status` : ''}`;
}

/** The word for a goal that has been reached. What has no status is not called healthy. */
export const healthyOrLive = ({ placements }: CommitProgress): string => (placements.noStatus > 0 ? 'live' : 'healthy');

function verdictOf(progress: CommitProgress): string {
  const { failed, healthy, applied } = progress;
  if (failed) return 'failing';
  return healthy ? healthyOrLive(progress) : applied ? 'applied, but not healthy yet' : 'not fully applied';
}

/** For a selected resource that was deleted, or that is meant to have no Works. */
export const NOWHERE = 'on no cluster, as the source asks';

export const describeStanding = (count: number): string => plural(count, 'standing problem');

export function describeHeadline({ progress, commit, decision, concerns, selection }: Overview): string {
  const id = shortCommit(decision.commit);
  if (progress.commit !== decision.commit)
    return `The hub refuses ${progress.commit ? `commit ${shortCommit(progress.commit)}` : 'the source'}. The fleet stays on ${id}`;
  const standing = concerns.filter(isStandingProblem).length;
  if (selection !== undefined) {
    const isNowhere = commit.healthy && commit.clusters.total === 0;
    return `At commit ${id}, ${selection} is ${isNowhere ? NOWHERE : verdictOf(commit)}${standing > 0 ? `, with ${describeStanding(standing)}` : ''}`;
  }
  if (commit.state !== 'Live')
    return `Commit ${id} is ${verdictOf(commit)}${standing > 0 ? `, and the fleet has ${describeStanding(standing)}` : ''}`;
  const caveat = caveatOf(concerns, progress);
  if (caveat === undefined) return `Commit ${id} is ${verdictOf(progress)}`;
  return `Commit ${id} ${commit.clusters.total > 0 ? 'is live' : 'changed nothing in the clusters'}, but ${caveat}`;
}

/** What keeps the fleet from being well though the newest commit is live. */
function caveatOf(concerns: readonly Concern[], { healthy }: CommitProgress): string | undefined {
  const standing = concerns.filter(isStandingProblem).length;
  const unplaced = concerns.flatMap(({ reason, resources }) => (reason === 'NotPlaced' ? resources : []));
  if (unplaced.length > 0)
    return `no policy places ${plural(unplaced.length, 'resource')}${standing > 0 ? `, and the fleet has ${describeStanding(standing)}` : ''}`;
  if (standing > 0) return `the fleet has ${describeStanding(standing)}`;
  // A cluster can be silent or refuse its work branch while it has nothing to run.
  const problem = concerns.find(isProblem);
  if (problem) return `${problem.clusters.length > 0 ? 'a cluster' : 'the source'} needs attention`;
  return healthy ? undefined : 'earlier changes are still under way';
}

const lines = (list: readonly string[]): string => list.map((line) => `${printable(line)}\n`).join('');

/** Whether the commit changed some of the fleet but not all, so that its own counts are worth a line. */
export function isPartOfFleet({ commit, progress }: Overview): boolean {
  return commit.placements.wanted > 0 && commit.placements.wanted < progress.placements.wanted;
}

export function formatOverview(overview: Overview, all: boolean): string {
  const { time, decision, progress, commit, rollouts, concerns, clusters } = overview;
  const now = Date.parse(time);
  const age = decision.time ? `, ${formatAge(now - Date.parse(decision.time))} ago` : '';
  const [own, whole] = [describeCounts(commit), describeCounts(progress)];
  const sections = [
    lines([
      `${describeHeadline(overview)} (decision ${decision.sequence}${age})`,
      ...(isPartOfFleet(overview) ? [`This commit:  ${own}`, `Whole fleet:  ${whole}`] : [whole]),
    ]),
    lines(rollouts.map(describeRollout)),
    ...concernSections(concerns, all),
    clusters.length === 0
      ? 'The fleet has no clusters.\n'
      : all || clusters.length <= CLUSTER_LINES
        ? eachCluster(clusters, now)
        : clusterGroups(clusters, now),
  ];
  return sections.filter(Boolean).join('\n');
}

/** Outages come first, whichever commit caused them. Then come the commit's own concerns, and then the standing ones. */
function concernSections(concerns: readonly Concern[], all: boolean): string[] {
  const headingOf = ({ state, impact, standing }: Concern): string =>
    `${impact === 'Outage' ? impact : state}${standing ? ' (not changed by this commit)' : ''}`;
  const sorted = concerns.toSorted(
    (a, b) => outagesFirst(a, b) || Number(a.standing ?? false) - Number(b.standing ?? false),
  );
  return [...groupBy(sorted, headingOf)].map(([heading, list]) => {
    const shown = all ? list : list.slice(0, LINES_PER_STATE);
    const more = list.length > shown.length ? [`  and ${list.length - shown.length} more (--all shows them)`] : [];
    return lines([heading, ...shown.map((concern) => `  ${describeConcern(concern, all)}`), ...more]);
  });
}

export function describeConcern({ resources, clusters, message }: Concern, all = false): string {
  const what = all ? resources.map((key) => describeResources([key])).join(', ') : describeResources(resources);
  const where = all ? clusters.join(', ') : nameClusters(clusters);
  const subject = [what, where].filter(Boolean).join(' on ');
  return subject ? `${subject}: ${message}` : message;
}

function eachCluster(clusters: readonly ClusterSummary[], now: number): string {
  return formatTable([
    ['CLUSTER', 'STATE', 'APPLIED', 'HEALTHY', 'REPORTED'],
    ...clusters.map((cluster) => {
      const { name, state, wanted, applied } = cluster;
      const counts = state === 'Leaving' ? ['', ''] : [`${applied}/${wanted}`, describeHealthy(cluster, '')];
      return [name, state, ...counts, describeAges([cluster], now)];
    }),
  ]);
}

function clusterGroups(clusters: readonly ClusterSummary[], now: number): string {
  return formatTable([
    ['STATE', 'CLUSTERS', 'REPORTED', 'NAMES'],
    ...[...groupBy(clusters, ({ state, lastHeard }) => `${state} ${lastHeard === undefined}`).values()].map((list) => [
      list[0]?.state ?? '',
      String(list.length),
      describeAges(list, now),
      nameClusters(list.map(({ name }) => name)),
    ]),
  ]);
}

function describeAges(clusters: readonly ClusterSummary[], now: number): string {
  const ages = clusters.flatMap(({ lastHeard }) => (lastHeard ? now - Date.parse(lastHeard) : []));
  if (ages.length === 0) return 'never';
  return `${[...new Set([Math.min(...ages), Math.max(...ages)].map(formatAge))].join(' to ')} ago`;
}
