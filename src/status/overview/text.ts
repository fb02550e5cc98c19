import { groupBy } from '../../base/collections.js';
import { formatAge } from '../../base/duration.js';
import { formatTable, printable } from '../../base/table.js';
import { shortCommit } from '../../base/words.js';
import { describeRollout } from '../features/rollouts.js';
import type { CommitProgress } from '../progress/progress.js';
import { describeResources, nameClusters } from '../subjects.js';
import type { ClusterSummary } from './clusters.js';
import type { Concern } from './concerns.js';
import type { Overview } from './overview.js';

const LINES_PER_STATE = 8;
/** Up to this many clusters get a line each. In a larger fleet, clusters in the same state share a line. */
const CLUSTER_LINES = 20;

export function describeCounts({
  placements: { wanted, applied, healthy },
  clusters: { total, done, silent },
}: CommitProgress): string {
  return `${applied}/${wanted} applied, ${healthy}/${wanted} healthy, ${done}/${total} clusters done${silent > 0 ? `, ${silent} silent` : ''}`;
}

function verdictOf({ failed, healthy, applied }: CommitProgress): string {
  return failed ? 'failing' : healthy ? 'healthy' : applied ? 'applied, but not healthy yet' : 'not fully applied';
}

export function describeHeadline({ progress, decision }: Overview): string {
  return progress.commit === decision.commit
    ? `Commit ${shortCommit(decision.commit)} is ${verdictOf(progress)}`
    : `The hub refuses ${progress.commit ? `commit ${shortCommit(progress.commit)}` : 'the source'}. The fleet stays on ${shortCommit(decision.commit)}`;
}

export function formatOverview(overview: Overview, all: boolean): string {
  const { time, decision, progress, rollouts, concerns, clusters } = overview;
  const now = Date.parse(time);
  const age = decision.time ? `, ${formatAge(now - Date.parse(decision.time))} ago` : '';
  const lines = (list: readonly string[]): string => list.map((line) => `${printable(line)}\n`).join('');
  const sections = [
    lines([`${describeHeadline(overview)} (decision ${decision.sequence}${age})`, describeCounts(progress)]),
    lines(rollouts.map(describeRollout)),
    ...[...groupBy(concerns, ({ state }) => state)].map(([state, list]) => {
      const shown = all ? list : list.slice(0, LINES_PER_STATE);
      const more = list.length > shown.length ? [`  and ${list.length - shown.length} more (--all shows them)`] : [];
      return lines([state, ...shown.map((concern) => `  ${describeConcern(concern, all)}`), ...more]);
    }),
    clusters.length === 0
      ? 'The fleet has no clusters.\n'
      : all || clusters.length <= CLUSTER_LINES
        ? eachCluster(clusters, now)
        : clusterGroups(clusters, now),
  ];
  return sections.filter(Boolean).join('\n');
}

function describeConcern({ resources, clusters, message }: Concern, all: boolean): string {
  const what = all ? resources.map((key) => describeResources([key])).join(', ') : describeResources(resources);
  const where = all ? clusters.join(', ') : nameClusters(clusters);
  const subject = [what, where].filter(Boolean).join(' on ');
  return subject ? `${subject}: ${message}` : message;
}

function eachCluster(clusters: readonly ClusterSummary[], now: number): string {
  return formatTable([
    ['CLUSTER', 'STATE', 'APPLIED', 'HEALTHY', 'REPORTED'],
    ...clusters.map((cluster) => {
      const { name, state, wanted, applied, healthy } = cluster;
      const counts = state === 'Leaving' ? ['', ''] : [`${applied}/${wanted}`, `${healthy}/${wanted}`];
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
