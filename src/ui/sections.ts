import { type SourceLocation, formatDiagnostic } from '../api/diagnostics.js';
import { groupBy } from '../base/collections.js';
import { formatAge } from '../base/duration.js';
import type { Explanation } from '../review/explain/explanation.js';
import type { PastDecision } from '../status/history/describe-decision.js';
import { overviewOf } from '../status/overview/overview.js';
import { bySeverity } from '../status/progress/placement-status.js';
import type { FleetObservation } from '../status/read/watcher.js';
import { describeResources, nameClusters } from '../status/subjects.js';
import type { PanelLine, PanelSection } from './protocol.js';

/** A resource on a thousand clusters may stand in as many ways. */
const LINE_LIMIT = 50;

const place = ({ file, line }: Partial<SourceLocation> = {}): string =>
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

/** With `cluster`, only what is true of that one. */
export function resourceSections(
  look: FleetObservation,
  key: string,
  cluster: string | undefined,
  explanation: Explanation | undefined,
): PanelSection[] {
  const here = <Item extends { readonly clusters: readonly string[] }>(items: readonly Item[] = []): Item[] =>
    items.flatMap((item) =>
      cluster === undefined || item.clusters.length === 0
        ? item
        : item.clusters.includes(cluster)
          ? { ...item, clusters: [cluster] }
          : [],
    );
  const groups = look.statuses
    .find((each) => each.key === key)
    ?.groups.map((group) => ({ ...group, clusters: group.clusters.names }));
  const status = here(groups).map(({ state, clusters, message }) => ({
    state,
    lead: nameClusters(clusters),
    text: message,
  }));
  if (!explanation) return section('Status', [...status, { text: 'It is not in the source.' }]);

  const { summary, notes, location, policies, division, job, rollouts, diagnostics } = explanation;
  const shares = job?.shares.filter((share) => cluster === undefined || share.cluster === cluster) ?? [];
  const figures = (['weight', 'room', 'exact', 'replicas'] as const).filter((name) =>
    division?.rows.some((row) => row[name] !== undefined),
  );
  return [
    ...section('Status', [
      ...status,
      ...(status.length === 0 ? [{ text: summary }] : []),
      ...(location ? [{ text: `Written in ${place(location)}` }] : []),
      ...notes.map((text) => ({ text })),
    ]),
    ...section(
      'Waiting for',
      here(explanation.waits).map(({ gate, clusters, message }) => ({
        lead: [gate, nameClusters(clusters)].filter(Boolean).join(' on '),
        text: message,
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
        text: `${each.message} ${each.file ? `(${place(each)})` : ''}`,
      })),
    ),
    ...section(
      'Clusters',
      here(explanation.clusters).map(({ clusters, message }) => ({ lead: nameClusters(clusters), text: message })),
    ),
    ...section('Replicas', division ? [{ text: division.message }] : [], [
      ['Clusters', ...figures],
      ...here(division?.rows).map((row) => [
        nameClusters(row.clusters),
        ...figures.map((name) => String(row[name] === undefined ? '' : Number(row[name].toFixed(2)))),
      ]),
    ]),
    ...section(
      'Overrides',
      here(explanation.overrides).map((each) => ({
        lead: `${each.policy} (${place(each)})`,
        text: `${each.edits.join(', ')} on ${nameClusters(each.clusters)}`,
      })),
    ),
    ...section(
      'Diagnostics',
      diagnostics.map((each) => ({ text: formatDiagnostic(each) })),
    ),
  ];
}

export function clusterSections(look: FleetObservation, name: string): PanelSection[] {
  const { clusters, concerns } = overviewOf(look);
  const summary = clusters.find((each) => each.name === name);
  if (!summary) return section('Status', [{ text: 'The fleet has no such cluster.' }]);
  const { agentVersion, status } = look.fleet.reports.get(name) ?? {};
  const heard = look.lastHeard.get(name);
  const nodes = status?.nodeSummary;
  const facts = Object.entries({
    Reported: heard === undefined ? 'never' : `${formatAge(look.now - heard)} ago`,
    Kubernetes: status?.kubernetesVersion,
    Agent: agentVersion,
    'Ready nodes': nodes && `${nodes.readyNum ?? 0}/${nodes.totalNum ?? 0}`,
  });
  const labels = look.source.clusters.find((each) => each.name === name)?.labels ?? {};
  const open = look.statuses.flatMap(({ key, groups }) =>
    groups.filter((group) => group.state !== 'Healthy' && group.clusters.has(name)).map((group) => ({ ...group, key })),
  );
  const alike = groupBy(open.sort(bySeverity), ({ state, message }) => state + message);
  const own = concerns.find((concern) => concern.resources.length === 0 && concern.clusters.includes(name));
  return [
    ...section(
      'Status',
      [{ state: summary.state, text: own?.message ?? `${summary.healthy} of ${summary.wanted} resources are healthy` }],
      [
        ['Fact', 'Value'],
        ...[...facts, ...Object.entries(labels)].flatMap(([fact, value]) => (value ? [[fact, value]] : [])),
      ],
    ),
    ...section(
      'Not healthy here',
      [...alike.values()].map((list) => ({
        state: list[0]?.state,
        lead: describeResources(list.map(({ key }) => key)),
        text: list[0]?.message ?? '',
      })),
    ),
  ];
}

const CHANGES_SHOWN = 3;

export function decisionSections(decisions: readonly PastDecision[], key: string | undefined): PanelSection[] {
  const lines = decisions.flatMap(({ sequence, time, notes, changes }) => {
    const alike = [...groupBy(changes, ([, list]) => list.join('; '))].map(
      ([what, list]) => `${describeResources(list.map(([each]) => each))}: ${what}`,
    );
    const more = alike.length > CHANGES_SHOWN ? [`and ${alike.length - CHANGES_SHOWN} more changes`] : [];
    const texts =
      key === undefined
        ? [...notes, ...alike.slice(0, CHANGES_SHOWN), ...more]
        : (changes.get(key) ?? []).slice(0, LINE_LIMIT);
    return texts.length > 0 ? { lead: `Decision ${sequence}`, time, text: texts.join('\n') } : [];
  });
  return section(
    'Recent decisions',
    lines.length > 0 ? lines : [{ text: `No change in the last ${decisions.length} decisions.` }],
  );
}
