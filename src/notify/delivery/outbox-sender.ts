import type { Notifier } from '../../api/source/notifier.js';
import { backoff } from '../../runtime/backoff.js';
import { MINUTE, SECOND } from '../events/problem.js';
import { BURST, MAX_PERMANENT_ATTEMPTS } from '../outbox.js';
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
/** Rejected messages must leave room in the outbox for one that the receiver takes. */
const KEPT_REJECTED = BURST / 2;
/** A receiver can be mended without the hub's knowledge, so even a permanent failure is tried again after this long. */
const REST_MS = 30 * MINUTE;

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
    if (!failure) return { ...settled, claim: undefined, attempts: undefined };
    if (failure.isRejected) return { ...settled, claim: undefined };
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

  #isDue(record: NotifierRecord): boolean {
    const { outbox, claim } = record;
    const { credentials, delivery } = this.channel;
    if (!credentials || delivery || outbox.length === 0) return false;
    const isUntried = credentials.id !== this.#triedWith;
    if (!isUntried && this.#isResting(record)) return false;
    if (!claim) return true;
    const isOurs = claim.id === this.#own?.id && (isUntried || !this.#own.isUsed);
    return isOurs || /* mutant: respect-claim */ this.#hasExpired(claim);
  }

  #isResting({ failure, attempts = 0 }: NotifierRecord): boolean {
    const sinceMs = this.channel.options.clock.elapsed() - (this.#own?.at ?? -Infinity);
    return failure?.isPermanent === true && attempts >= MAX_PERMANENT_ATTEMPTS && sinceMs < REST_MS;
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
    const { clock, signal } = this.channel.options;
    const rejected: Message[] = [];
    let failure: PostFailure | undefined;
    for (const [index, message] of outbox.entries()) {
      if (index > 0) await clock.sleep(PAUSE_MS, signal);
      if (!endpoint || signal.aborted || clock.elapsed() > endAt) break;
      failure = await this.channel.send(endpoint, () => payloadOf(notifier, message, signingKeys, clock.now()), endAt);
      if (failure && !failure.isRejected) break;
      if (failure) rejected.push(message);
      else this.#finish(message, 'Sent');
      // A wrong signing key, or a Teams workflow that is turned off, is answered with 400 too. So the fault is known to
      // be the message's only once the receiver takes a later one.
      const kept = failure ? KEPT_REJECTED : 0;
      for (const each of rejected.splice(0, rejected.length - kept)) this.#finish(each, 'Dropped');
    }
    return failure;
  }

  #finish({ id, event }: Message, result: 'Sent' | 'Dropped'): void {
    const { logger, onResult } = this.channel.options;
    this.#done = [...this.#done.slice(1 - REMEMBERED_MESSAGES), id];
    if (result === 'Sent') logger.info({ id, event }, 'Sent a notification');
    else logger.warn({ id, event }, 'The receiver rejects a notification, which is dropped');
    onResult(result);
  }
}
