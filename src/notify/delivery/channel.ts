import { backoff, jitter } from '../../runtime/backoff.js';
import type { Clock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';
import { MINUTE, SECOND } from '../events/problem.js';
import type { NotifierRecord } from '../record/record.js';
import { CredentialError, type Credentials, type Endpoint } from './credentials.js';
import type { Payload, Post, PostFailure } from './post.js';

export type DeliveryResult = 'Sent' | 'Failed' | 'Dropped';

export interface ChannelOptions {
  readonly post: Post;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly isOnce: boolean;
  readonly signal: AbortSignal;
  readonly onResult: (result: DeliveryResult) => void;
  /** There is an outcome to record. */
  readonly onOutcome: () => void;
}

/** What this hub has learnt about a receiver, and has not recorded yet. */
export interface Outcome {
  readonly failure?: PostFailure;
  /** The claim whose turn ended this way. */
  readonly claim?: string;
  readonly at: number;
}

/** This hub's way to one Notifier's receiver. Deliveries run in the background, one at a time. */
export class Channel {
  /** Resolves when the current delivery ends. */
  delivery?: Promise<void>;
  outcome?: Outcome;
  /** Undefined while they cannot be read. This hub then leaves the sending to one that can read them. */
  credentials?: Credentials;
  /** Of the last request. */
  failure?: PostFailure;
  #reported?: { readonly message?: string };

  constructor(readonly options: ChannelOptions) {}

  setCredentials(credentials: Credentials | CredentialError): void {
    const isBroken = credentials instanceof CredentialError;
    this.credentials = isBroken ? undefined : credentials;
    if (isBroken && !this.delivery) this.#report({ message: credentials.message, isPermanent: true });
  }

  /** Has the next outcome recorded, even if it is the same as the last. */
  reportAgain(): void {
    this.#reported = undefined;
  }

  /** The record with this hub's outcome in it. */
  withOutcome(record: NotifierRecord): NotifierRecord {
    if (!this.outcome) return record;
    const { failure } = this.outcome;
    return { ...record, failure: failure && { message: failure.message, isPermanent: failure.isPermanent } };
  }

  start(deliver: () => Promise<PostFailure | undefined>, claim?: string): void {
    const end = (failure: PostFailure | undefined): void => {
      this.delivery = undefined;
      this.#report(failure, claim);
      if (this.outcome) this.options.onOutcome();
    };
    this.delivery = deliver().then(end, (err: unknown) => {
      this.options.logger.error({ err }, 'Could not build a notification');
      end({ message: "The hub could not build a notification. See the hub's log" });
    });
  }

  /** Tries until `endAt`, by the monotonic clock. The payload is made for each try, because a signature has the time. */
  async send(endpoint: Endpoint, payload: () => Payload, endAt: number): Promise<PostFailure | undefined> {
    const { post, clock, signal, onResult } = this.options;
    for (let failures = 1; ; failures++) {
      const failure = await post(endpoint, payload(), signal);
      if (!failure) return undefined;
      if (signal.aborted) return this.failure ?? { message: 'The hub stopped before the receiver answered' };
      onResult('Failed');
      this.#log(failure);
      const waitMs = Math.max(failure.retryAfterMs ?? 0, jitter(backoff(failures, 2 * SECOND, MINUTE), clock));
      if (failure.isPermanent === true || clock.elapsed() + waitMs > endAt) return failure;
      await clock.sleep(waitMs, signal);
      if (clock.elapsed() > endAt) return failure;
    }
  }

  /** Outside a turn, only a change is recorded. Two hubs that fare differently would otherwise push without end. */
  #report(failure: PostFailure | undefined, claim?: string): void {
    if (claim !== undefined || !this.#reported || failure?.message !== this.#reported.message)
      this.outcome = { failure, claim: claim ?? this.outcome?.claim, at: this.options.clock.now() };
    this.#reported = { message: failure?.message };
    this.#log(failure);
  }

  #log(failure: PostFailure | undefined): void {
    if (failure && failure.message !== this.failure?.message)
      this.options.logger.warn({ cause: failure.message }, 'Could not send a notification');
    if (!failure && this.failure) this.options.logger.info('The Notifier works again');
    this.failure = failure;
  }
}
