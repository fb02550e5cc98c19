import { sum } from '../base/collections.js';
import { digest } from '../base/json.js';
import { TokenBucket } from '../base/token-bucket.js';
import { plural } from '../base/words.js';
import { MINUTE } from './events/problem.js';
import { type Draft, MAX_ITEMS, itemsOf, limited } from './messages.js';
import type { NotifierRecord } from './record/record.js';

/** A Notifier sends up to this many messages at once, and then one a minute. Its outbox holds as many. */
export const BURST = 20;
const REFILL_MS = MINUTE;
/** After this many turns that ended in a permanent failure, the next is rare, unless a message or the credentials are new. */
export const MAX_PERMANENT_ATTEMPTS = 3;

interface Stamp {
  readonly name: string;
  readonly now: number;
  readonly commit?: string;
}

/** Queues messages. Those over the rate limit, or over the outbox's size, are counted and later sent as one summary. */
export function enqueue(
  record: NotifierRecord,
  drafts: readonly Draft[],
  { name, now, commit }: Stamp,
): NotifierRecord {
  if (drafts.length === 0 && !record.overflow) return record;
  // A time in the future is from a hub whose clock was ahead.
  const fullAt =
    record.fullAt !== undefined && record.fullAt <= now + 2 * BURST * REFILL_MS ? record.fullAt : undefined;
  const bucket = new TokenBucket(REFILL_MS, BURST * REFILL_MS, fullAt);
  const outbox = [...record.outbox];
  const hasRoom = (): boolean => outbox.length < BURST && bucket.take(now);
  const add = (draft: Draft): number =>
    outbox.push({ ...draft, id: `msg_${digest([name, now, bucket.fullAt, draft])}`, time: now, commit });
  let { overflow } = record;
  for (const draft of drafts) {
    // While a summary is pending, later messages join it, so that the receiver sees events in order.
    if (!overflow && hasRoom()) add(draft);
    else overflow = folded(overflow, draft);
  }
  if (overflow && hasRoom()) {
    add(summaryOf(overflow, record));
    overflow = undefined;
  }
  const attempts =
    drafts.length > 0 && record.failure?.isPermanent
      ? Math.min(record.attempts ?? 0, MAX_PERMANENT_ATTEMPTS - 1)
      : record.attempts;
  return { ...record, outbox, overflow, fullAt: bucket.fullAt, attempts };
}

type Overflow = NonNullable<NotifierRecord['overflow']>;

function folded({ counts, items }: Overflow = { counts: {}, items: [] }, draft: Draft): Overflow {
  return {
    counts: { ...counts, [draft.event]: (counts[draft.event] ?? 0) + 1 },
    items: [...items, ...draft.items].slice(-MAX_ITEMS),
  };
}

/** Lists the problems that are still open first, since those need someone. The latest other items fill the rest. */
function summaryOf({ counts, items }: Overflow, { incidents }: NotifierRecord): Draft {
  const open = itemsOf(
    incidents.filter(({ event }) => event in counts).toSorted((a, b) => b.announcedAt - a.announcedAt),
  );
  const isListed = (item: Overflow['items'][number]): boolean =>
    open.some(
      ({ event, reason, message }) => event === item.event && reason === item.reason && message === item.message,
    );
  const all = [...open, ...items.filter((item) => !isListed(item))];
  const tally = Object.entries(counts).map(([event, count]) => `${count} ${event}`);
  return {
    event: 'Summary',
    title: `Summary of ${plural(sum(Object.values(counts)), 'message')} that had to wait: ${tally.join(', ')}`,
    ...limited(all),
    next: 'Run: gitmada status',
  };
}
