import { TruncatedResponse } from '../git/errors.js';
import { LIMITS, formatMib } from '../git/limits.js';
import { collectGarbage } from '../runtime/collect-garbage.js';

/** Past this, joining the chunks at the end would hold a large answer twice. */
const MOST_IN_CHUNKS = 16 * 2 ** 20;

/** Collects a server's answer, up to a limit. */
export class ResponseBuffer {
  #chunks: Buffer[] = [];
  /** As large as the limit. The system gives it memory only as it is written. */
  #large: Buffer | undefined;
  #size = 0;

  constructor(private readonly limit: number = LIMITS.responseBytes) {}

  get received(): Buffer {
    return this.#large?.subarray(0, this.#size) ?? Buffer.concat(this.#chunks);
  }

  /** False if the chunk would take it past the limit. */
  add(chunk: Buffer): boolean {
    if (this.#size + chunk.length > this.limit) return false;
    if (!this.#large && this.#size > MOST_IN_CHUNKS) {
      // The answer before it, and what a failed fetch had unpacked.
      collectGarbage();
      const start = this.received;
      start.copy((this.#large = Buffer.allocUnsafeSlow(this.limit)));
      this.#chunks = [];
    }
    if (this.#large) chunk.copy(this.#large, this.#size);
    else this.#chunks.push(chunk);
    this.#size += chunk.length;
    return true;
  }

  /** It holds the start of the answer, so that a fetch can keep that and ask for the rest. */
  tooLarge(): TruncatedResponse {
    return new TruncatedResponse(answerTooLarge(this.limit), this.received, { reason: 'TooLarge' });
  }
}

export function answerTooLarge(limit: number): string {
  return `The answer is larger than ${formatMib(limit)}.`;
}
