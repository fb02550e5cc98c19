// No JavaScript library writes git's delta format. Pushing a fleet of 1,000 clusters takes 15 MB with deltas, and 49 MB
// without.

/** The base is indexed in blocks of this many bytes, to find matching ranges. */
const BLOCK = 16;
/** A copy instruction takes up to seven bytes, so a shorter match is cheaper to insert literally. */
const SHORTEST_COPY = 8;
const LONGEST_COPY = 0xffff;
const LONGEST_INSERT = 0x7f;

const viewOf = (data: Buffer): DataView => new DataView(data.buffer, data.byteOffset, data.length);

function blockHash(data: DataView, at: number): number {
  let hash = 0;
  for (let offset = 0; offset < BLOCK; offset += 4) hash = Math.imul(hash ^ data.getInt32(at + offset), 0x9e3779b1);
  return hash;
}

/** Encodes objects as deltas against one base object. */
export class DeltaWriter {
  readonly #base: DataView;
  /** A hash table of the base's blocks: the top bits of a block's hash give its offset. Built on first use. */
  #blocks?: Uint32Array;

  constructor(base: Buffer) {
    this.#base = viewOf(base);
  }

  /** Returns undefined if the delta would be more than half the size of the object. */
  deltaTo(object: Buffer): Buffer | undefined {
    const [base, target, size] = [this.#base, viewOf(object), object.length];
    const out = sizeBytes(base.byteLength).concat(sizeBytes(size));
    // `at` is the position in the object, and `written` how much of the object is already encoded. `expected` is the
    // matching position in the base, assuming that the bytes since the last copy replaced the same number of bytes.
    let [at, written, expected] = [0, 0, 0];
    while (at < size) {
      if (out.length + at - written > size / 2) return undefined;
      let from = expected;
      let length = matchLength(base, from, target, at);
      if (length < SHORTEST_COPY && at + BLOCK <= size)
        length = matchLength(base, (from = this.#find(target, at)), target, at);
      if (length < SHORTEST_COPY) {
        at++;
        expected++;
        continue;
      }
      // Extend the match backwards, over bytes that would otherwise be inserted literally.
      for (
        ;
        at > written && from > 0 && length < LONGEST_COPY && base.getUint8(from - 1) === object[at - 1];
        length++
      ) {
        at--;
        from--;
      }
      insert(out, object, written, at);
      // 0xbf is a copy instruction with a four-byte offset and a two-byte length.
      out.push(0xbf, from & 0xff, (from >> 8) & 0xff, (from >> 16) & 0xff, from >>> 24, length & 0xff, length >> 8);
      written = at += length;
      expected = from + length;
    }
    insert(out, object, written, at);
    return out.length > size / 2 ? undefined : Buffer.from(out);
  }

  /** A candidate offset in the base for the object's block at `at`. The caller must verify the match. */
  #find(target: DataView, at: number): number {
    const size = this.#base.byteLength;
    const shift = Math.clz32((size >> 3) | 1);
    if (!this.#blocks) {
      this.#blocks = new Uint32Array(2 ** (32 - shift));
      for (let start = 0; start + BLOCK <= size; start += BLOCK)
        this.#blocks[blockHash(this.#base, start) >>> shift] = start;
    }
    return this.#blocks[blockHash(target, at) >>> shift] ?? 0;
  }
}

function matchLength(base: DataView, from: number, target: DataView, at: number): number {
  const most = Math.min(base.byteLength - from, target.byteLength - at, LONGEST_COPY);
  let length = 0;
  while (length + 4 <= most && base.getInt32(from + length) === target.getInt32(at + length)) length += 4;
  while (length < most && base.getUint8(from + length) === target.getUint8(at + length)) length++;
  return length;
}

function sizeBytes(size: number): number[] {
  return size < 0x80 ? [size] : [0x80 | (size & 0x7f), ...sizeBytes(size >>> 7)];
}

function insert(out: number[], target: Buffer, start: number, end: number): void {
  for (let at = start; at < end; at++) {
    if ((at - start) % LONGEST_INSERT === 0) out.push(Math.min(end - at, LONGEST_INSERT));
    out.push(target[at] ?? 0);
  }
}
