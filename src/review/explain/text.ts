import { type SourceLocation, formatDiagnostic } from '../../api/diagnostics.js';
import { describeResource } from '../../api/kubernetes/identity.js';
import { CAUSE_REASONS } from '../../api/protocol/cause-reasons.js';
import { HEALTH_REASONS } from '../../api/protocol/health-reasons.js';
import { formatTable, printable } from '../../base/table.js';
import { shortCommit } from '../../base/words.js';
import { isFailing, readyText, reasonText, stateText } from '../../status/objects/cluster-states.js';
import { nameClusters, withoutSubject } from '../../status/subjects.js';
import { rolloutEntry } from '../plan/format/outline.js';
import type { DivisionExplanation, Explanation, ReportGroup } from './explanation.js';

type Rows = readonly (readonly string[])[];

const VERDICTS = { Won: 'won', Kept: 'in force', Lost: 'lost', NearMiss: 'near miss' };
const STRATEGIES = { Duplicated: 'copied', Static: 'by weight', Dynamic: 'by capacity', Aggregated: 'packed' };
const REASONS = new Map(Object.entries({ ...HEALTH_REASONS, ...CAUSE_REASONS }));

const fileAndLine = ({ file, line }: Partial<SourceLocation>): string => (file === undefined ? '' : `${file}:${line}`);
const table = (rows: Rows): string[] => formatTable(rows).split('\n').slice(0, -1);

function section(title: string, lines: readonly string[]): string {
  return lines.length === 0 ? '' : `\n${printable(title)}\n${lines.map((line) => `  ${printable(line)}\n`).join('')}`;
}

export function explanationText(explanation: Explanation): string {
  const { resource, location, commit, summary, notes, policies, clusters, division, overrides, job } = explanation;
  const origin = [location && fileAndLine(location), commit && `commit ${shortCommit(commit)}`]
    .filter(Boolean)
    .join(', ');
  const head = [
    `${describeResource(resource)}${origin && ` (${origin})`}`,
    ...[summary, ...notes].map((line) => `${line}.`),
  ];
  const verdicts = clusters.map(({ clusters, placed, replicas, message }) => [
    nameClusters(clusters),
    placed ? `yes${replicas === undefined ? '' : `, ${replicas}${clusters.length > 1 ? ' each' : ''}`}` : 'no',
    message,
  ]);
  return [
    head.map((line) => `${printable(line)}\n`).join(''),
    section('Reports', reportLines(explanation.reports)),
    section(
      'Policies',
      table(policies.map((each) => [VERDICTS[each.verdict], each.policy, fileAndLine(each), each.message])),
    ),
    section('Clusters', table(verdicts)),
    division ? divisionText(division) : '',
    section(
      'Overrides, in order',
      overrides.map(
        (each) => `${fileAndLine(each)}: ${each.policy} on ${nameClusters(each.clusters)}: ${each.edits.join(', ')}`,
      ),
    ),
    job ? jobText(job) : '',
    section(
      'Waiting',
      explanation.waits.map(
        ({ clusters, gate, reason, message }) =>
          `${gate}/${reason}${clusters.length > 0 ? ` on ${nameClusters(clusters)}` : ''}: ${withoutSubject(message, resource)}`,
      ),
    ),
    section(
      'Rollouts',
      explanation.rollouts.map(rolloutEntry).map(({ subject, text }) => `${subject}: ${text}`),
    ),
    section('Problems', explanation.diagnostics.map(formatDiagnostic)),
  ].join('');
}

/** One line for each state, and then what each failure's reason means. */
function reportLines(reports: readonly ReportGroup[]): string[] {
  const rows = reports.map((report) => [
    nameClusters(report.clusters),
    report.applied ? 'applied' : 'not applied',
    stateText(report),
    report.wanted === undefined ? '' : `${readyText(report)} ready`,
    reasonText(report),
    report.message ?? '',
  ]);
  const filled = rows.map((row) => row.filter((_, column) => rows.some((each) => each[column])));
  const reasons = new Set(reports.filter(isFailing).map(({ reason }) => reason));
  const meanings = [...reasons].flatMap((reason) => {
    // The reason of a failed Job stands for every way in which it can fail, and the message says which.
    const meaning = reason === 'JobFailed' ? undefined : REASONS.get(reason)?.description;
    return meaning === undefined ? [] : `${reason}: ${meaning}`;
  });
  return [...table(filled), ...meanings];
}

function divisionText({ strategy, replicas, message, rows }: DivisionExplanation): string {
  const figures =
    strategy === 'Static' ? (['weight', 'exact'] as const) : strategy === 'Duplicated' ? [] : (['room'] as const);
  const columns = [...figures, 'replicas'] as const;
  return section(`Replicas: ${replicas}, ${STRATEGIES[strategy]}`, [
    `${message}.`,
    ...table([
      ['EACH OF', ...columns.map((column) => column.toUpperCase())],
      ...rows.map((row) => [nameClusters(row.clusters), ...columns.map((column) => String(row[column] ?? 'unknown'))]),
    ]),
  ]);
}

function jobText({ outcome, completions, shares }: NonNullable<Explanation['job']>): string {
  const rows = shares.map((share) => [
    share.cluster,
    share.name,
    share.withdraw ? `${share.state} (withdrawn: ${share.withdraw})` : share.state,
    `${share.succeeded}/${share.completions}`,
    ...[share.parallelism, share.active, share.failed].map(String),
  ]);
  const header = ['CLUSTER', 'JOB', 'STATE', 'DONE', 'PARALLELISM', 'ACTIVE', 'FAILED'];
  return section(
    `Shares (completions: ${completions}${outcome ? `, ${outcome}` : ''})`,
    rows.length > 0 ? table([header, ...rows]) : ['None yet.'],
  );
}
