import { type SourceLocation, formatDiagnostic } from '../api/diagnostics.js';
import { groupBy } from '../base/collections.js';
import { formatAge } from '../base/duration.js';
import type { Explanation } from '../review/explain/explanation.js';
import type { PastDecision } from '../status/history/describe-decision.js';
import { overviewOf } from '../status/overview/overview.js';
import { bySeverity } from '../status/progress/placement-status.js';
import type { FleetObservation } from '../status/read/watcher.js';
import { describeResources, nameClusters, withoutSubject } from '../status/subjects.js';
import type { PanelLine, PanelSection } from './protocol.js';

/**
 * The most lines or table rows in one section. A resource on a thousand clusters may have a different status on each.
 */
const LINE_LIMIT = 50;

const fileAndLine = ({ file, line }: Partial<SourceLocation> = {}): string =>
  file === undefined ? '' : `${file}:${line ?? 1}`;

function section(title: string, all: readonly PanelLine[], table: readonly string[][] = []): PanelSection[] {
  const leftOut = Math.max(0, all.length - LINE_LIMIT) + Math.max(0, table.length - 1 - LINE_LIMIT);
  const lines = [
    ...all.slice(0, LINE_LIMIT),
    ...(leftOut > 0 ? [{ text: `${leftOut} more are not shown. Pick a cluster, or use the command line.` }] : []),
  ];
  return lines.length > 0 || table.length > 1
    ? [{ title, lines, table: table.length > 1 ? table.slice(0, LINE_LIMIT + 1) : undefined }]
    : [];
}

/** The panel for one resource. With `cluster`, it shows only what applies to that cluster. */
export function resourceSections(
  observation: FleetObservation,
  key: string,
  cluster: string | undefined,
  explanation: Explanation | undefined,
): PanelSection[] {
  const onChosenCluster = <Item extends { readonly clusters: readonly string[] }>(
    items: readonly Item[] = [],
  ): Item[] =>
    items.flatMap((item) =>
      cluster === undefined || item.clusters.length === 0
        ? item
        : item.clusters.includes(cluster)
          ? { ...item, clusters: [cluster] }
          : [],
    );
  const groups = observation.statuses
    .find((each) => each.key === key)
    ?.groups.map((group) => ({ ...group, clusters: group.clusters.names }));
  const status = onChosenCluster(groups).map(({ state, clusters, message }) => ({
    state,
    lead: nameClusters(clusters),
    text: message,
  }));
  if (!explanation) return section('Status', [...status, { text: 'The resource is not in the source.' }]);

  const { summary, notes, location, policies, division, job, rollouts, diagnostics } = explanation;
  const shares = job?.shares.filter((share) => cluster === undefined || share.cluster === cluster) ?? [];
  const figures = (['weight', 'room', 'exact', 'replicas'] as const).filter((name) =>
    division?.rows.some((row) => row[name] !== undefined),
  );
  return [
    ...section('Status', [
      ...status,
      ...(status.length === 0 ? [{ text: summary }] : []),
      ...(location ? [{ text: `Written in ${fileAndLine(location)}` }] : []),
      ...notes.map((text) => ({ text })),
    ]),
    ...section(
      'Waiting for',
      onChosenCluster(explanation.waits).map(({ gate, clusters, message }) => ({
        lead: [gate, nameClusters(clusters)].filter(Boolean).join(' on '),
        text: withoutSubject(message, explanation.resource),
      })),
    ),
    ...section(
      'Rollouts',
      rollouts.map(({ name, state, stage, message }) => ({
        state,
        lead: [name, stage].filter(Boolean).join(' · '),
        text: message,
      })),
    ),
    ...section(
      'Job shares',
      [],
      [
        ['Cluster', 'State', 'Done', 'Active', 'Failed'],
        ...shares.map((share) => [
          share.cluster,
          share.state,
          `${share.succeeded}/${share.completions}`,
          String(share.active),
          String(share.failed),
        ]),
      ],
    ),
    ...section(
      'Policies',
      policies.map((each) => ({
        lead: `${each.verdict}: ${each.policy}`,
        text: `${each.message} ${each.file ? `(${fileAndLine(each)})` : ''}`,
      })),
    ),
    ...section(
      'Clusters',
      onChosenCluster(explanation.clusters).map(({ clusters, message }) => ({
        lead: nameClusters(clusters),
        text: message,
      })),
    ),
    ...section('Replicas', division ? [{ text: division.message }] : [], [
      ['Clusters', ...figures],
      ...onChosenCluster(division?.rows).map((row) => [
        nameClusters(row.clusters),
        ...figures.map((name) => String(row[name] === undefined ? '' : Number(row[name].toFixed(2)))),
      ]),
    ]),
    ...section(
      'Overrides',
      onChosenCluster(explanation.overrides).map((each) => ({
        lead: `${each.policy} (${fileAndLine(each)})`,
        text: `${each.edits.join(', ')} on ${nameClusters(each.clusters)}`,
      })),
    ),
    ...section(
      'Diagnostics',
      diagnostics.map((each) => ({ text: formatDiagnostic(each) })),
    ),
  ];
}

export function clusterSections(observation: FleetObservation, name: string): PanelSection[] {
  const { clusters, concerns } = overviewOf(observation);
  const summary = clusters.find((each) => each.name === name);
  if (!summary) return section('Status', [{ text: 'The fleet has no such cluster.' }]);
  const open = observation.statuses.flatMap(({ key, groups }) =>
    groups.filter((group) => group.state !== 'Healthy' && group.clusters.has(name)).map((group) => ({ ...group, key })),
  );
  const byCause = groupBy(open.sort(bySeverity), ({ state, message }) => state + message);
  const own = concerns.find((concern) => concern.resources.length === 0 && concern.clusters.includes(name));
  return [
    ...section(
      'Status',
      [{ state: summary.state, text: own?.message ?? `${summary.healthy} of ${summary.wanted} resources are healthy` }],
      [['Fact', 'Value'], ...clusterFacts(observation, name)],
    ),
    ...section(
      'Not healthy here',
      [...byCause.values()].map((list) => ({
        state: list[0]?.state,
        lead: describeResources(list.map(({ key }) => key)),
        text: list[0]?.message ?? '',
      })),
    ),
  ];
}

function clusterFacts(observation: FleetObservation, name: string): string[][] {
  const { agentVersion, status } = observation.fleet.reports.get(name) ?? {};
  const heard = observation.lastHeard.get(name);
  const nodes = status?.nodeSummary;
  const facts = Object.entries({
    Reported: heard === undefined ? 'never' : `${formatAge(observation.now - heard)} ago`,
    Kubernetes: status?.kubernetesVersion,
    Agent: agentVersion,
    'Ready nodes': nodes && `${nodes.readyNum ?? 0}/${nodes.totalNum ?? 0}`,
  });
  const labels = observation.source.clusters.find((each) => each.name === name)?.labels ?? {};
  return [...facts, ...Object.entries(labels)].flatMap(([fact, value]) => (value ? [[fact, value]] : []));
}

const CHANGES_SHOWN = 3;

export function decisionSections(decisions: readonly PastDecision[], key: string | undefined): PanelSection[] {
  const lines = decisions.flatMap(({ sequence, time, notes, changes }) => {
    const byCause = [...groupBy(changes, ([, list]) => list.join('; '))].map(
      ([what, list]) => `${describeResources(list.map(([each]) => each))}: ${what}`,
    );
    const more = byCause.length > CHANGES_SHOWN ? [`and ${byCause.length - CHANGES_SHOWN} more changes`] : [];
    const texts =
      key === undefined
        ? [...notes, ...byCause.slice(0, CHANGES_SHOWN), ...more]
        : (changes.get(key) ?? []).slice(0, LINE_LIMIT);
    return texts.length > 0 ? { lead: `Decision ${sequence}`, time, text: texts.join('\n') } : [];
  });
  return section(
    'Recent decisions',
    lines.length > 0 ? lines : [{ text: `No change in the last ${decisions.length} decisions.` }],
  );
}
