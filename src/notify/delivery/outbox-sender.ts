import type { Notifier } from '../../api/source/notifier.js';
import { backoff } from '../../runtime/backoff.js';
import { MINUTE, SECOND } from '../events/problem.js';
import { MAX_PERMANENT_ATTEMPTS } from '../outbox.js';
import { payloadOf } from '../receivers/payloads.js';
import type { Claim, Message, NotifierRecord } from '../record/record.js';
import type { Channel } from './channel.js';
import type { Credentials } from './credentials.js';
import type { PostFailure } from './post.js';

/** A hub starts no request later than this after its claim. That leaves it half of the shortest hold to record the result. */
const TURN_MS = 75 * SECOND;
const SHORTEST_HOLD_MS = 3 * MINUTE;
const LONGEST_HOLD_MS = 10 * MINUTE;
const LONGEST_RETRY_AFTER_MS = 60 * MINUTE;
/** Slack and Teams take about one message a second. */
const PAUSE_MS = SECOND;
const REMEMBERED_MESSAGES = 200;

/**
 * Sends a Notifier's outbox. A hub first claims a turn by pushing, then sends, and then records what it sent. If it dies
 * in between, another takes over, so a message may arrive twice but is not lost.
 */
export class OutboxSender {
  /** The credentials with which this process last took a turn. */
  #triedWith?: string;
  /** Messages that were sent or dropped. The record may still list them. */
  #done: string[] = [];
  #seen?: { readonly claim: string; readonly at: number };
  /** Our last claim, and whether its turn was taken. */
  #own?: { readonly id: string; readonly at: number; isUsed?: boolean };

  constructor(private readonly channel: Channel) {}

  /** The record without what this hub has sent, and with its claim released or extended. */
  settle(record: NotifierRecord): NotifierRecord {
    const { delivery, outcome } = this.channel;
    // Until a turn has ended, recording each message would only cost pushes.
    if (delivery) return record;
    const settled = { ...record, outbox: record.outbox.filter(({ id }) => !this.#done.includes(id)) };
    if (outcome?.claim === undefined || record.claim?.id !== outcome.claim) return settled;
    const { failure, claim, at } = outcome;
    if (!failure || failure.isRejected) return { ...settled, claim: undefined, attempts: undefined };
    const holdMs = Math.ceil(Math.min(failure.retryAfterMs ?? 0, LONGEST_RETRY_AFTER_MS));
    const isLonger = at + holdMs > record.claim.at + record.claim.holdMs;
    return isLonger ? { ...settled, claim: { id: `${claim}+`, at, holdMs } } : settled;
  }

  /** The record with a claim of ours, if it is time for a turn. */
  claim(record: NotifierRecord, id: string): NotifierRecord {
    if (!this.#isDue(record)) return record;
    const { attempts = 0 } = record;
    const holdMs = Math.max(SHORTEST_HOLD_MS, backoff(attempts + 1, MINUTE, LONGEST_HOLD_MS));
    return { ...record, attempts: attempts + 1, claim: { id, at: this.channel.options.clock.now(), holdMs } };
  }

  #isDue({ outbox, attempts = 0, failure, claim }: NotifierRecord): boolean {
    const { credentials, delivery } = this.channel;
    if (!credentials || delivery || outbox.length === 0) return false;
    const isUntried = credentials.id !== this.#triedWith;
    if (failure?.isPermanent && attempts >= MAX_PERMANENT_ATTEMPTS && !isUntried) return false;
    if (!claim) return true;
    const isOurs = claim.id === this.#own?.id && (isUntried || !this.#own.isUsed);
    return isOurs || /* mutant: respect-claim */ this.#hasExpired(claim);
  }

  /** Hubs' clocks may differ, so a running hub also times a claim from when it first saw it. */
  #hasExpired({ id, at, holdMs }: Claim): boolean {
    const { clock, isOnce } = this.channel.options;
    if (this.#seen?.claim !== id) this.#seen = { claim: id, at: clock.elapsed() };
    const seenMs = clock.elapsed() - this.#seen.at;
    const isPast = Math.abs(clock.now() - at) >= holdMs;
    return seenMs >= holdMs || (isPast && (isOnce || seenMs >= TURN_MS));
  }

  /** Call before pushing a claim. If the answer is lost, the claim is then known to be ours. */
  claiming(id: string): void {
    this.#own = { id, at: this.channel.options.clock.elapsed() };
  }

  /** Call once the claim is recorded. */
  takeTurn(notifier: Notifier, outbox: readonly Message[] = []): void {
    const [own, { credentials }] = [this.#own, this.channel];
    if (!own || !credentials) return;
    [own.isUsed, this.#triedWith] = [true, credentials.id];
    this.channel.start(() => this.#sendAll(notifier, outbox, credentials, own.at + TURN_MS), own.id);
  }

  async #sendAll(
    notifier: Notifier,
    outbox: readonly Message[],
    { endpoints: [endpoint], signingKeys }: Credentials,
    endAt: number,
  ): Promise<PostFailure | undefined> {
    const { clock, signal, logger, onResult } = this.channel.options;
    let failure: PostFailure | undefined;
    for (const [index, message] of outbox.entries()) {
      if (index > 0) await clock.sleep(PAUSE_MS, signal);
      if (!endpoint || signal.aborted || clock.elapsed() > endAt) break;
      failure = await this.channel.send(endpoint, () => payloadOf(notifier, message, signingKeys, clock.now()), endAt);
      if (failure && !failure.isRejected) break;
      this.#done = [...this.#done.slice(1 - REMEMBERED_MESSAGES), message.id];
      const fields = { id: message.id, event: message.event };
      if (failure) logger.warn(fields, 'The receiver rejects a notification, which is dropped');
      else logger.info(fields, 'Sent a notification');
      onResult(failure ? 'Dropped' : 'Sent');
    }
    return failure;
  }
}
