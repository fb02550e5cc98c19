import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { REASON_HEADER, REFUSALS, type RefusalReason } from '../protocol/refusals.js';
import type { Connection } from './connections.js';

/** An unwanted body up to this size is dropped, so that the connection can be used again. */
const DROPPED_BYTES = 16_384;
/** Closing a socket with unread data resets it, and the client then loses an answer that it has not read yet. */
const LINGER_MS = 2000;

/** An answer with a body gets these, so that no cache keeps it and no browser reads it as a page. */
const PRIVATE = { 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' };

export interface RefusalDetails {
  /** Never text from the request. */
  readonly message?: string;
  readonly retryAfterMs?: number;
  readonly headers?: OutgoingHttpHeaders;
}

/** `Gone` means that the client left before it had an answer. */
export type Outcome = RefusalReason | 'Answered' | 'Gone';

/** One request and its response. Only the first answer counts, so that any limit may end a request at any time. */
export class Exchange {
  outcome: Outcome = 'Gone';
  #isClosed = false;
  #abort?: AbortController;

  constructor(
    readonly request: IncomingMessage,
    readonly response: ServerResponse,
    readonly connection: Connection,
  ) {
    response.sendDate = false;
    // HTTP/1.1 keeps connections open anyway, and Node's two headers for it would cost an idle agent 0.5 MB a day.
    if (request.httpVersion === '1.1' && response.shouldKeepAlive) response.removeHeader('connection');
    response.once('close', () => {
      this.#isClosed = true;
      this.#abort?.abort();
    });
  }

  get isAnswered(): boolean {
    return this.response.writableEnded;
  }

  /** Whether it can still be given an answer. */
  get isOpen(): boolean {
    return !this.#isClosed && !this.response.headersSent;
  }

  /** Aborts when the request is refused or over. */
  get signal(): AbortSignal {
    this.#abort ??= new AbortController();
    if (this.#isClosed) this.#abort.abort();
    return this.#abort.signal;
  }

  /** Calls `listener` when the answer has been sent, or the connection has closed. */
  onEnd(listener: () => void): void {
    if (this.#isClosed) listener();
    else this.response.once('close', listener);
  }

  /** The answer to an idle poll, without a single header. No cache stores the answer to a POST. */
  answerEmpty(): void {
    if (!this.isOpen) return;
    this.outcome = 'Answered';
    this.response.writeHead(204, 'OK').end();
  }

  answer(status: number, body: string, headers: OutgoingHttpHeaders = {}): void {
    if (!this.isOpen) return;
    const lingers = this.hasUnreadBody;
    const closes = (lingers || this.connection.isExpiring) && { connection: 'close' };
    this.startAnswer(status, Buffer.byteLength(body), { 'content-type': 'text/plain', ...closes, ...headers });
    if (!lingers) return void this.response.end(body);
    this.request.pause();
    this.response.write(body);
    const timer = setTimeout(() => this.response.destroy(), LINGER_MS);
    this.onEnd(() => clearTimeout(timer));
  }

  answerJson(body: string): void {
    this.answer(200, body, { 'content-type': 'application/json' });
  }

  /** Sends the headers. The caller writes the body. */
  startAnswer(status: number, length: number, headers: OutgoingHttpHeaders): void {
    this.outcome = 'Answered';
    this.response.writeHead(status, { ...PRIVATE, 'content-length': length, ...headers });
  }

  /** If a long answer is already on its way, the connection is closed instead. */
  refuse(reason: RefusalReason, { message, retryAfterMs, headers }: RefusalDetails = {}): void {
    const isCutOff = this.outcome === 'Answered' && !this.isAnswered && !this.#isClosed;
    if (!this.isOpen && !isCutOff) return;
    const row = REFUSALS[reason];
    const usual = 'retryAfterSeconds' in row ? row.retryAfterSeconds : undefined;
    const retryAfter = retryAfterMs === undefined ? usual : Math.ceil(retryAfterMs / 1000);
    const named = { [REASON_HEADER]: reason, ...(retryAfter && { 'retry-after': String(retryAfter) }), ...headers };
    if (isCutOff) this.response.destroy();
    else this.answer(row.status, `${message ?? row.message}\n`, named);
    this.outcome = reason;
    this.#abort?.abort();
  }

  get hasUnreadBody(): boolean {
    const { complete, headers } = this.request;
    return (
      !complete && (headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > DROPPED_BYTES)
    );
  }
}
