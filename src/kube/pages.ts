import type { Json } from '../base/json.js';
import { hasReason } from './errors.js';

const MOST_ITEMS = 250;
/** A page takes several times its size while it is parsed. 250 ordinary objects fit, but 250 large ones would not. */
const MOST_BYTES = 4 * 2 ** 20;
const SHRINK_FACTOR = 8;

/** A response, and the length of its text. */
export interface SizedJson {
  readonly body: Json;
  readonly size: number;
}

/**
 * Chooses the `limit` for each page of one list. The API server limits pages only by their number of items, so a page
 * that turns out too large is abandoned, and asked for again with fewer.
 */
export class PageSizer {
  #limit = MOST_ITEMS;

  /** `request` must fail with the reason `TooLarge` once the response exceeds `maxBytes`. */
  async read(request: (limit: number, maxBytes: number) => Promise<SizedJson>): Promise<Json> {
    for (;;) {
      try {
        // One item has to be read whatever its size, and so has the answer of a server that ignores `limit`.
        const { body, size } = await request(this.#limit, this.#limit > 1 ? MOST_BYTES : Infinity);
        if (size < MOST_BYTES / 4) this.#limit = Math.min(MOST_ITEMS, 2 * this.#limit);
        return body;
      } catch (error) {
        if (!hasReason(error, 'TooLarge')) throw error;
        this.#limit = Math.ceil(this.#limit / SHRINK_FACTOR);
      }
    }
  }
}
