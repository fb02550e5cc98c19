import { GitError } from '../errors.js';

/**
 * Rebuilds an object from its base and a delta. `reserve` is called with the object's size before it is allocated, and
 * throws if that is too large.
 */
export function applyDelta(base: Buffer, delta: Buffer, reserve: (bytes: number) => void): Buffer {
  let offset = 0;
  const nextByte = (): number => delta[offset++] ?? malformed();
  const nextSize = (): number => {
    let size = 0;
    for (let scale = 1; scale < 2 ** 53; scale *= 128) {
      const byte = nextByte();
      size += (byte & 0x7f) * scale;
      if (byte < 0x80) return size;
    }
    return malformed();
  };
  /** Reads a little-endian number whose zero bytes are omitted. The bits of `present` say which bytes are stored. */
  const nextSparse = (present: number): number => {
    let value = 0;
    for (let index = 0; index < 4; index++) if (present & (1 << index)) value += nextByte() * 256 ** index;
    return value;
  };

  if (nextSize() !== base.length) malformed();
  const size = nextSize();
  reserve(size);
  const result = Buffer.allocUnsafe(size);
  let written = 0;
  while (offset < delta.length) {
    const instruction = nextByte();
    const copies = instruction >= 0x80;
    const from = copies ? base : delta;
    const start = copies ? nextSparse(instruction & 0x0f) : offset;
    const length = copies ? nextSparse((instruction >> 4) & 0x07) || 0x10000 : instruction;
    if (length === 0 || start + length > from.length || written + length > size) malformed();
    written += from.copy(result, written, start, start + length);
    if (!copies) offset += length;
  }
  return written === size ? result : malformed();
}

function malformed(): never {
  throw new GitError(
    'Corrupt',
    'A git pack holds a malformed delta. If this repeats, check the repository with "git fsck".',
  );
}
