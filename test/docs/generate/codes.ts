import { DIAGNOSTIC_CODES } from '../../../src/api/diagnostic-codes.js';
import {
  ANNOTATIONS,
  ANNOTATION_DESCRIPTIONS,
  type KeyDescription,
  LABELS,
  LABEL_DESCRIPTIONS,
} from '../../../src/api/kubernetes/well-known.js';
import { CAUSE_REASONS } from '../../../src/api/protocol/cause-reasons.js';
import { HEALTH_REASONS, type HealthReasonInfo } from '../../../src/api/protocol/health-reasons.js';
import { DELETION_REASONS, EVENT_REASONS, REFUSAL_REASONS, WORK_REASONS } from '../../../src/api/protocol/reasons.js';
import { GATES, waitReasons } from '../../../src/decide/pipeline.js';
import { code, page, table } from './markdown.js';

const sorted = <T>(rows: Record<string, T>) => Object.entries(rows).sort(([a], [b]) => (a < b ? -1 : 1));

function keyTable(keys: Record<string, string>, descriptions: Record<string, KeyDescription>): string {
  const byKey = Object.fromEntries(Object.entries(keys).map(([name, key]) => [key, descriptions[name]]));
  return table(
    ['Key', 'On', 'Meaning'],
    sorted(byKey).map(([key, { on, description }]) => [code(key), on, description]),
  );
}

export const annotationsPage = () =>
  page(
    'Annotations and labels',
    'src/api/kubernetes/well-known.ts',
    "gitmada also honours other tools' [keep marks](../guides/deletions.md#keep-an-object). The sandbox has [annotations for pods](../guides/sandbox.md#control-the-simulated-pods).",
    '## Annotations',
    keyTable(ANNOTATIONS, ANNOTATION_DESCRIPTIONS),
    '## Labels',
    keyTable(LABELS, LABEL_DESCRIPTIONS),
  );

export const diagnosticsPage = () =>
  page(
    'Diagnostic codes',
    'src/api/diagnostic-codes.ts',
    'Each error and warning is printed as `file:line: error: message [Code]`. The codes are stable, and the message texts are not.',
    table(
      ['Code', 'Meaning'],
      sorted(DIAGNOSTIC_CODES).map(([name, meaning]) => [code(name), meaning]),
    ),
  );

/** `column` is one more property of each reason to show, such as its `state`. */
function reasonTable(reasons: Record<string, { description: string }>, column?: string): string {
  const heading = column ? [column[0].toUpperCase() + column.slice(1)] : [];
  return table(
    ['Reason', ...heading, 'Meaning'],
    sorted(reasons).map(([name, info]) => [code(name), ...(column ? [info[column]] : []), info.description]),
  );
}

const healthTable = (reasons: Record<string, HealthReasonInfo>) =>
  table(
    ['Reason', 'State', 'Meaning'],
    sorted(reasons).map(([name, { state, isFinal, description }]) => [
      code(name),
      isFinal ? `${state}, final` : state,
      description,
    ]),
  );

/** Several definitions can share one gate name. Each then has its own summary and table under that heading. */
function gateSections(): string[] {
  const waits = waitReasons();
  const distinct = (values: string[]) => [...new Set(values)];
  return distinct(waits.map(({ gate }) => gate)).flatMap((name) => {
    const own = waits.filter(({ gate }) => gate === name);
    const rowsOf = (summary: string) =>
      own.filter((wait) => wait.summary === summary).map(({ reason, description }) => [code(reason), description]);
    const summaries = distinct(own.map(({ summary }) => summary));
    return [`### ${name}`, ...summaries.flatMap((summary) => [summary, table(['Reason', 'Meaning'], rowsOf(summary))])];
  });
}

export const reasonsPage = () =>
  page(
    'Reasons',
    'the gates of src/decide and the reasons in src/api/protocol',
    'These codes appear in `status`, `get`, `explain`, `plan` and Events. They are stable, and new ones may be added.',
    '## Gates',
    'The hub records a gate and a reason for each change that it holds back. The gates run in this order:',
    GATES.map(({ name, summary }, index) => `${index + 1}. [${name}](#${name.toLowerCase()}): ${summary}`).join('\n'),
    ...gateSections(),
    '## Works',
    'An agent reports these about an object. The [state](../guides/status.md#states) is what `gitmada status` shows while the object is not applied.',
    reasonTable(WORK_REASONS, 'state'),
    '## Health',
    'An agent reports these about an applied object, from [its status](health.md). A Rollout halts at once on a final one.',
    healthTable(HEALTH_REASONS),
    '## Causes',
    'An agent reports these about a workload or Job that is not healthy, from its pods and Events.',
    healthTable(CAUSE_REASONS),
    '## Pending deletions',
    'An agent reports these about an object that is still there after its Work is gone.',
    reasonTable(DELETION_REASONS, 'state'),
    '## Refused commits',
    'An agent that refuses the tip of its work branch keeps enforcing the last commit that it accepted.',
    reasonTable(REFUSAL_REASONS),
    '## Events',
    'An agent records these [Kubernetes Events](../guides/monitoring.md#events).',
    reasonTable(EVENT_REASONS, 'type'),
  );
