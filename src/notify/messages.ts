// The wording of every message. Receivers differ only in how they lay it out.
import { describeResource } from '../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../api/kubernetes/well-known.js';
import { type ClusterSet, clustersOf } from '../api/ledger/cluster-set.js';
import { groupBy } from '../base/collections.js';
import { shellWord } from '../base/shell.js';
import { printable } from '../base/table.js';
import { type Subject, realClusters } from './events/problem.js';
import type { Message, MessageEvent, MessageItem } from './record/record.js';

/** With these limits, the largest message is under 20 KB in every receiver's format. */
export const MAX_ITEMS = 8;
const MAX_SUBJECTS = 3;
const MAX_CLUSTERS = 5;
const MAX_TEXT_BYTES = 600;
const MAX_NAME_BYTES = 253;

/** A message, before it has an id and a time. */
export type Draft = Pick<Message, 'event' | 'title' | 'items' | 'omitted' | 'next'>;

/** One subject's part in a message. */
export interface Finding extends Pick<MessageItem, 'event' | 'reason' | 'message' | 'impact'> {
  readonly subject: Subject;
  readonly clusters: ClusterSet;
}

const STATUS = 'Run: gitmada status';

/** What the title says of one subject and of several, and the next step. */
const WORDING: Record<Exclude<MessageEvent, 'NotifierReady' | 'Summary'>, readonly [string, string, string]> = {
  SourceRefused: [
    'is refused',
    'are refused',
    'The fleet stays on the last good commit. Push a fix. To see every error, run: gitmada validate',
  ],
  CommitFailed: ['has failed', 'have failed', `Push a fix, or revert the commit. ${STATUS}`],
  CommitLive: ['is live', 'are live', ''],
  WorkloadFailed: ['is failing', 'are failing', STATUS],
  WorkloadRecovered: ['has recovered', 'have recovered', ''],
  WorkloadRemoved: ['was failing, and has been removed', 'were failing, and have been removed', ''],
  JobFailed: ['has failed', 'have failed', `To run a Job again, change its annotation ${ANNOTATIONS.run}. ${STATUS}`],
  JobLost: [
    'has lost a share',
    'have lost a share',
    `A lost share is not run again. Check what it did before you change ${ANNOTATIONS.run}. ${STATUS}`,
  ],
  RolloutHalted: ['has halted', 'have halted', STATUS],
  RolloutWaiting: ['is waiting for a person', 'are waiting for a person', 'Run: gitmada get rollouts'],
  ApprovalNeeded: [
    'needs an approval',
    'need an approval',
    'Revert the change, or commit the file that this command writes: gitmada approve',
  ],
  ClusterSilent: ['is silent', 'are silent', `Check the agent, and its way to the gateway or git host. ${STATUS}`],
  ClusterReturned: ['is reporting again', 'are reporting again', ''],
  ClusterRemoved: ['was silent, and has left the fleet', 'were silent, and have left the fleet', ''],
};

const wordingOf = (event: MessageEvent): readonly [string, string, string] =>
  event === 'NotifierReady' || event === 'Summary' ? ['', '', STATUS] : WORDING[event];

/** One line of at most `maxBytes` in JSON, without control or invisible characters. */
export function clip(text: string, maxBytes: number): string {
  const line = printable(text.slice(0, 4 * maxBytes))
    .replace(/[\p{Cs}\p{Cf}]/gu, '\uFFFD')
    .replace(/\s+/g, ' ')
    .trim();
  const sizeOf = (part: string): number => Buffer.byteLength(JSON.stringify(part)) - 2;
  if (sizeOf(line) <= maxBytes) return line;
  let [kept, room] = ['', maxBytes - sizeOf('…')];
  for (const character of line) {
    if ((room -= sizeOf(character)) < 0) break;
    kept += character;
  }
  return `${kept}…`;
}

/** One item for each cause. Outages come first, and then the causes that reach furthest. */
export function itemsOf(findings: readonly Finding[]): MessageItem[] {
  const rank = ({ impact, subjectCount, clusterCount }: MessageItem): number =>
    (impact === 'Outage' ? 1e12 : 0) + subjectCount * (clusterCount || 1);
  return [...groupBy(findings, ({ event, reason, message }) => `${event} ${reason} ${message}`).values()]
    .map(itemOf)
    .sort((a, b) => rank(b) - rank(a));
}

function itemOf(alike: readonly Finding[]): MessageItem {
  const [{ event, reason, message, impact }] = alike as [Finding];
  const subjects = [...new Map(alike.map(({ subject }) => [describeResource(subject), subject])).values()];
  const clusters = realClusters(clustersOf(alike));
  return {
    event,
    subjects: subjects.slice(0, MAX_SUBJECTS).map(({ kind, namespace, name }) => ({
      kind: clip(kind, 63),
      namespace: namespace && clip(namespace, 63),
      name: clip(name, MAX_NAME_BYTES),
    })),
    subjectCount: subjects.length,
    clusters: clusters.slice(0, MAX_CLUSTERS),
    clusterCount: clusters.length,
    reason: clip(reason, 63),
    message: clip(message, MAX_TEXT_BYTES),
    impact,
  };
}

export const limited = (items: readonly MessageItem[]): Pick<Draft, 'items' | 'omitted'> => ({
  items: items.slice(0, MAX_ITEMS),
  omitted: Math.max(0, items.length - MAX_ITEMS),
});

/** One message for each event among the findings. */
export function draftsOf(findings: readonly Finding[]): Draft[] {
  return [...groupBy(findings, ({ event }) => event)].map(([event, alike]) => {
    const whole = itemOf(alike);
    const kinds = new Set(alike.map(({ subject }) => subject.kind));
    const [kind = ''] = kinds;
    const noun = kinds.size === 1 && /^(Cluster|Commit|Rollout|Job|Deployment)$/.test(kind) ? `${kind}s` : 'resources';
    const title = sentenceOf(whole, whole.subjectCount > 1 ? `${whole.subjectCount} ${noun}` : undefined);
    return { event, title, ...limited(itemsOf(alike)), next: nextStepOf(event, alike) };
  });
}

function nextStepOf(event: MessageEvent, about: readonly { readonly subject: Subject }[]): string {
  const isCron = event.startsWith('Job') && about.every(({ subject }) => subject.kind === 'CronJob');
  const step = isCron ? `The CronJob runs again at its next tick. ${STATUS}` : wordingOf(event)[2];
  const [subject, another] = new Map(about.map((each) => [each.subject.key, each.subject])).values();
  if (another || subject?.key === undefined) return step;
  const words = [
    `${subject.kind.toLowerCase()}/${subject.name}`,
    ...(subject.namespace ? ['-n', subject.namespace] : []),
  ];
  return step.replace(STATUS, () => clip(`Run: gitmada explain ${words.map(shellWord).join(' ')}`, MAX_TEXT_BYTES));
}

const listed = (names: readonly string[], count: number): string =>
  names.join(', ') + (count > names.length ? ` and ${count - names.length} more` : '');

/** `Deployment shop/web is failing on a, b`. `summed` stands for the subjects, and then clusters are only counted. */
function sentenceOf({ event, subjects, subjectCount, clusters, clusterCount }: MessageItem, summed?: string): string {
  const isAboutClusters = subjects.every(({ kind }) => kind === 'Cluster') && subjectCount === clusterCount;
  const named = isAboutClusters
    ? `${subjectCount > 1 ? 'Clusters' : 'Cluster'} ${listed(clusters, clusterCount)}`
    : listed(subjects.map(describeResource), subjectCount);
  const where = summed !== undefined && clusterCount > 1 ? `${clusterCount} clusters` : listed(clusters, clusterCount);
  const on = isAboutClusters || clusterCount === 0 ? '' : ` on ${where}`;
  return `${summed ?? named} ${wordingOf(event)[subjectCount > 1 ? 1 : 0]}${on}`;
}

/** The lines under a message's title, for people. */
export function linesOf({ title, items, omitted }: Pick<Draft, 'title' | 'items' | 'omitted'>): string[] {
  const lines = items.map((item) => {
    const sentence = sentenceOf(item);
    return [sentence === title ? '' : sentence, item.message].filter(Boolean).join(': ');
  });
  return [...lines.filter(Boolean), ...(omitted > 0 ? [`And ${omitted} more.`] : [])];
}
