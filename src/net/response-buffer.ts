import { collectGarbage } from '../runtime/collect-garbage.js';
import { NetworkError } from './errors.js';

const MIB = 2 ** 20;
/** Larger responses move to one big buffer, because joining chunks at the end would need twice the memory. */
const MAX_CHUNKED_BYTES = 4 * MIB;

/** Collects a server's response in memory, up to a limit. */
export class ResponseBuffer {
  #chunks: Buffer[] = [];
  /** Allocated at the size of the limit. The operating system backs its pages with memory only as they are written. */
  #large: Buffer | undefined;
  #size = 0;

  constructor(private readonly maxBytes: number) {}

  get received(): Buffer {
    return this.#large?.subarray(0, this.#size) ?? Buffer.concat(this.#chunks);
  }

  /** Returns false, and drops the chunk, if the chunk would exceed the limit. */
  add(chunk: Buffer): boolean {
    if (this.#size + chunk.length > this.maxBytes) return false;
    if (!this.#large && this.#size > MAX_CHUNKED_BYTES) {
      // Free the previous large response, and any objects that a failed fetch unpacked, before allocating more.
      collectGarbage();
      const start = this.received;
      start.copy((this.#large = Buffer.allocUnsafeSlow(this.maxBytes)));
      this.#chunks = [];
    }
    if (this.#large) chunk.copy(this.#large, this.#size);
    else this.#chunks.push(chunk);
    this.#size += chunk.length;
    return true;
  }
}

/** `received` is the start of the response, which a git fetch keeps so that it need only ask for the rest. */
export function responseTooLarge(maxBytes: number, received?: Buffer): NetworkError {
  const message = `The server's response is larger than ${Math.round(maxBytes / MIB)} MiB.`;
  return new NetworkError('TooLarge', message, { received });
}
