// Messages quote manifests, commits and clusters. So each format uses only elements that the receiver shows as plain text.
import { createHmac } from 'node:crypto';
import type { Notifier } from '../../api/source/notifier.js';
import { isoTime, timestampOf } from '../../base/time.js';
import { shortCommit } from '../../base/words.js';
import type { Payload } from '../delivery/post.js';
import { clip, linesOf } from '../messages.js';
import type { Message, MessageEvent } from '../record/record.js';

/** Teams takes 28 KB, and may count two bytes for a character. Slack takes 3,000 characters in a section. */
const MAX_LINE_BYTES = 1000;
const SLACK_HEADER_LENGTH = 150;

const GOOD: readonly MessageEvent[] = ['CommitLive', 'WorkloadRecovered', 'ClusterReturned'];
const NEUTRAL: readonly MessageEvent[] = ['WorkloadRemoved', 'ClusterRemoved', 'NotifierReady', 'Summary'];

export function payloadOf({ type, name }: Notifier, message: Message, keys: readonly Buffer[], now: number): Payload {
  if (type === 'Webhook') return webhookPayload(name, message, keys, now);
  const text = {
    title: clip(message.title, MAX_LINE_BYTES),
    lines: [...linesOf(message), message.next].filter(Boolean).map((line) => clip(line, MAX_LINE_BYTES)),
    footer: `Notifier ${name}, at commit ${shortCommit(message.commit)}, ${timestampOf(message.time)}`,
  };
  return { body: JSON.stringify(type === 'Slack' ? slackMessage(text) : teamsMessage(text, message.event)) };
}

interface Text {
  readonly title: string;
  readonly lines: readonly string[];
  readonly footer: string;
}

/** Slack reads `<…>` as a mention or a link, and decodes only these three entities. */
function forSlack(text: string, maxLength: number): string {
  const escaped = text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
  if (escaped.length <= maxLength) return escaped;
  return `${escaped.slice(0, maxLength - 1).replace(/&\w*$|\p{Cs}$/u, '')}…`;
}

function slackMessage({ title, lines, footer }: Text): object {
  const plain = (text: string, maxLength = 2 * MAX_LINE_BYTES): object => ({
    type: 'plain_text',
    text: forSlack(text, maxLength),
    emoji: false,
  });
  const isCut = forSlack(title, Infinity).length > SLACK_HEADER_LENGTH;
  return {
    // With blocks, Slack shows `text` only in notifications.
    text: forSlack(title, MAX_LINE_BYTES),
    mrkdwn: false,
    unfurl_links: false,
    unfurl_media: false,
    blocks: [
      { type: 'header', text: plain(title, SLACK_HEADER_LENGTH) },
      ...[...(isCut ? [title] : []), ...lines].map((line) => ({ type: 'section', text: plain(line) })),
      { type: 'context', elements: [plain(footer)] },
    ],
  };
}

/** An Adaptive Card for a Workflows webhook. A TextBlock would read Markdown, and a TextRun does not. */
function teamsMessage({ title, lines, footer }: Text, event: MessageEvent): object {
  const block = (text: string, style: object = {}): object => ({
    type: 'RichTextBlock',
    // Even a TextRun evaluates {{DATE(…)}} and {{TIME(…)}}.
    inlines: [{ type: 'TextRun', text: text.replace(/\{\{(?=DATE|TIME)/g, '{ {'), ...style }],
  });
  const color = GOOD.includes(event) ? 'good' : NEUTRAL.includes(event) ? 'default' : 'attention';
  const content = {
    $schema: 'http://adaptivecards.io/schemas/adaptive-card.json',
    type: 'AdaptiveCard',
    version: '1.2',
    msteams: { width: 'Full' },
    body: [
      block(title, { weight: 'bolder', size: 'medium', color }),
      ...lines.map((line) => block(line)),
      block(footer, { isSubtle: true, size: 'small' }),
    ],
  };
  return {
    type: 'message',
    attachments: [{ contentType: 'application/vnd.microsoft.card.adaptive', contentUrl: null, content }],
  };
}

/** Follows the Standard Webhooks specification. */
function webhookPayload(notifier: string, message: Message, keys: readonly Buffer[], now: number): Payload {
  const { id, event, time, title, commit, items, omitted, next } = message;
  const data = { id, notifier, event, title, commit, items, omitted, next };
  const type = event.replace(/\B(?=[A-Z])/g, '.').toLowerCase();
  const body = JSON.stringify({ type, timestamp: isoTime(time), data });
  return { body, headers: signatureHeaders(id, body, keys, now) };
}

export function signatureHeaders(id: string, body: string, keys: readonly Buffer[], now: number): Payload['headers'] {
  const timestamp = String(Math.floor(now / 1000));
  const signatures = keys.map(
    (key) => `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64')}`,
  );
  return { 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': signatures.join(' ') };
}
