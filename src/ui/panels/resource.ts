import { formatDiagnostic } from '../../api/diagnostics.js';
import { groupBy, sum } from '../../base/collections.js';
import type { Explanation } from '../../review/explain/explanation.js';
import type { FleetObservation } from '../../status/read/watcher.js';
import { withoutSubject } from '../../status/subjects.js';
import { counterOf } from '../live-counts.js';
import type { PanelLine, PanelSection } from '../protocol.js';
import { worstFirst } from '../row-group.js';
import { rowsOf } from '../rows.js';
import { lineWithSteps } from './next-steps.js';
import { rolloutLine } from './rollout.js';
import { fileAndLine, section } from './section.js';

interface OnClusters {
  readonly clusters: readonly string[];
}

/** With `cluster`, keeps only what applies to that cluster or to the whole resource. */
function narrow<Item extends OnClusters>(items: readonly Item[], cluster: string | undefined): Item[] {
  return items.flatMap((item) => {
    if (cluster === undefined || item.clusters.length === 0) return item;
    return item.clusters.includes(cluster) ? { ...item, clusters: [cluster] } : [];
  });
}

/** The panel for one resource. With `cluster`, it shows only what applies to that cluster. */
export function resourceSections(
  observation: FleetObservation,
  key: string,
  cluster: string | undefined,
  explanation: Explanation | undefined,
): PanelSection[] {
  const status = statusLines(observation, key, cluster);
  if (!explanation) return section('Status', [...status, { text: 'The resource is not in the source.' }]);
  const { summary, notes, location, policies, rollouts, diagnostics, overrides } = explanation;
  const absent = cluster === undefined ? summary : `The resource is not placed on ${cluster}.`;
  // A cluster shows only its worst status, which may hide a wait. A leaving cluster's line already covers its wait.
  const waits = narrow(explanation.waits, cluster)
    .filter(({ reason }) => reason !== 'ClusterLeft' && !status.some((line) => line.reason === reason))
    .map(({ reason, clusters, message }) => {
      const wait = { look: 'Held', reason, message: withoutSubject(message, explanation.resource) } as const;
      return { ...lineWithSteps(wait, observation, [key]), clusters };
    });
  const unsaid = diagnostics.filter(({ code }) => !status.some(({ reason }) => reason === code));
  return [
    ...section('Status', [...(status.length > 0 ? status : [{ text: absent }]), ...notes.map((text) => ({ text }))]),
    ...section('Also waiting for', waits),
    ...jobSection(explanation, cluster),
    ...section('Rollouts', rollouts.map(rolloutLine)),
    ...section('Source', [
      ...(location ? [{ text: `Written in ${fileAndLine(location)}` }] : []),
      ...policies.map((each) => ({
        lead: `${each.verdict}: ${each.policy}`,
        text: `${each.message} ${each.file ? `(${fileAndLine(each)})` : ''}`,
      })),
      ...unsaid.map((each) => ({ text: formatDiagnostic(each) })),
    ]),
    ...section(
      'Placement',
      narrow(explanation.clusters, cluster).map(({ clusters, message }) => ({ clusters, text: message })),
    ),
    ...divisionSection(explanation, cluster),
    ...section(
      'Overrides',
      narrow(overrides, cluster).map((each) => ({
        lead: `${each.policy} (${fileAndLine(each)})`,
        clusters: each.clusters,
        text: each.edits.join(', '),
      })),
    ),
  ];
}

/** One line for each cause. Below it are its clusters by their live counts, so one cause stays one line. */
function statusLines(observation: FleetObservation, key: string, cluster: string | undefined): PanelLine[] {
  const countOn = counterOf(observation, key);
  const groups = (rowsOf(observation).get(key) ?? []).toSorted(worstFirst);
  const named = groups.map((group) => ({ ...group, clusters: group.clusters.names }));
  return narrow(named, cluster).map(({ clusters, ...group }) => {
    const line = lineWithSteps(group, observation, [key]);
    const counts = [...groupBy(clusters, (name) => countOn(name)?.long)];
    if (counts.length <= 1) return { ...line, lead: counts[0]?.[0], clusters };
    const lines = counts.map(([lead, names]) => ({ lead, clusters: names }));
    return {
      ...line,
      lines: lines.sort((a, b) => (a.lead ?? '').localeCompare(b.lead ?? '', 'en', { numeric: true })),
    };
  });
}

function jobSection({ job }: Explanation, cluster: string | undefined): PanelSection[] {
  if (!job) return [];
  const total = (field: 'succeeded' | 'active' | 'failed'): string =>
    String(sum(job.shares.map((each) => each[field])));
  const running = job.shares.some(({ state }) => state === 'Started') ? 'Running' : 'Waiting';
  const done = `${total('succeeded')}/${job.completions}`;
  const shares = job.shares
    .filter((share) => cluster === undefined || share.cluster === cluster)
    .sort((a, b) => Number(a.state === 'Complete') - Number(b.state === 'Complete'));
  return section('Job', shares.length > 0 ? [] : [{ text: `${done} completions in the whole fleet.` }], {
    head: ['Cluster', 'State', 'Done', 'Active', 'Failed'],
    rows: shares.map((share) => [
      { clusters: [share.cluster] },
      share.state,
      `${share.succeeded}/${share.completions}`,
      String(share.active),
      String(share.failed),
    ]),
    total: ['Whole fleet', job.outcome ?? running, done, total('active'), total('failed')],
  });
}

function divisionSection({ division }: Explanation, cluster: string | undefined): PanelSection[] {
  if (!division) return [];
  const figures = (['weight', 'room', 'exact', 'replicas'] as const).filter((name) =>
    division.rows.some((row) => row[name] !== undefined),
  );
  return section('Assigned replicas', [{ text: division.message }], {
    head: ['Clusters', ...figures],
    rows: narrow(division.rows, cluster).map((row) => [
      { clusters: row.clusters },
      ...figures.map((name) => String(row[name] === undefined ? '' : Number(row[name].toFixed(2)))),
    ]),
  });
}
