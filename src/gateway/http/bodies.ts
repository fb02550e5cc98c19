import type { Exchange } from './exchange.js';
import type { GatewayLimits } from './limits.js';

const CHUNK_BYTES = 65_536;

/**
 * Ends a transfer that falls behind the slowest rate. Each byte earns time, but no more than `stallMs` can be saved up.
 * A plain idle timeout would let a byte a minute hold a buffer for days.
 */
class Deadline {
  #at: number;
  #timer?: NodeJS.Timeout;

  constructor(
    private readonly limits: GatewayLimits,
    private readonly stallMs: number,
    private readonly onMissed: () => void,
  ) {
    this.#at = performance.now() + limits.uploadStallMs;
    this.#wait();
  }

  moved(bytes: number): void {
    const earned = (1000 * bytes) / this.limits.slowestBytesPerSecond;
    this.#at = Math.min(this.#at + earned, performance.now() + this.stallMs);
  }

  cancel(): void {
    clearTimeout(this.#timer);
  }

  #wait(): void {
    const left = this.#at - performance.now();
    if (left > 0) this.#timer = setTimeout(() => this.#wait(), left);
    else this.onMissed();
  }
}

/** Reads a body of at most `maxBytes`. Undefined if the request has been refused, or its client has gone. */
export function readBody(
  exchange: Exchange,
  maxBytes: number,
  limits: GatewayLimits,
  onBytes?: (bytes: number) => void,
): Promise<Buffer | undefined> {
  const { request, signal } = exchange;
  if (!exchange.isOpen) return Promise.resolve(undefined);
  return new Promise((resolve) => {
    // One buffer, since a list of one-byte chunks would take a hundred times their size. It grows with what has arrived,
    // because a stranger can declare a length for free.
    let body = Buffer.alloc(0);
    let size = 0;
    const deadline = new Deadline(limits, limits.uploadStallMs, () => {
      exchange.refuse('TooSlow', { headers: { connection: 'close' } });
    });
    const onData = (chunk: Buffer): void => {
      onBytes?.(chunk.length);
      deadline.moved(chunk.length);
      const needed = size + chunk.length;
      if (needed > maxBytes) return exchange.refuse('TooLarge');
      if (needed > body.length) body = Buffer.concat([body], Math.min(maxBytes, Math.max(needed, 2 * body.length)));
      size += chunk.copy(body, size);
    };
    const finish = (): void => {
      deadline.cancel();
      request.off('data', onData).off('end', finish);
      signal.removeEventListener('abort', finish);
      resolve(signal.aborted ? undefined : body.subarray(0, size));
    };
    request.on('data', onData).on('end', finish);
    signal.addEventListener('abort', finish);
  });
}

/** Answers with 200, as fast as the client reads. */
export function writeBody(
  exchange: Exchange,
  { body, type }: { readonly body: Buffer; readonly type: string },
  limits: GatewayLimits,
  onBytes: (bytes: number) => void,
): void {
  if (!exchange.isOpen) return;
  const { response } = exchange;
  exchange.startAnswer(200, body.length, { 'content-type': type });
  const deadline = new Deadline(limits, limits.downloadStallMs, () => exchange.refuse('TooSlow'));
  exchange.onEnd(() => deadline.cancel());
  const writeFrom = (at: number): void => {
    if (at >= body.length) return void response.end();
    const chunk = body.subarray(at, at + CHUNK_BYTES);
    onBytes(chunk.length);
    response.write(chunk, (error) => {
      deadline.moved(chunk.length);
      if (!error && !response.destroyed) writeFrom(at + chunk.length);
    });
  };
  writeFrom(0);
}
