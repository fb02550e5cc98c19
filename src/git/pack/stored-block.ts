// Writes and reads uncompressed zlib blocks (RFC 1950 and 1951) without zlib. Node creates a whole zlib stream for each
// call, so 100,000 small deltas take 1.4 s with zlib, against 0.12 s here. Such small deltas would not compress anyway.

const HEAD_BYTES = 7;
const CHECKSUM_BYTES = 4;

function adler32(data: Buffer): number {
  let [low, high] = [1, 0];
  for (const byte of data) {
    low = (low + byte) % 65_521;
    high = (high + low) % 65_521;
  }
  return high * 0x10000 + low;
}

/** Wraps up to 65,535 bytes in a zlib stream, without compressing them. */
export function storedBlock(data: Buffer): Buffer {
  const stream = Buffer.allocUnsafe(HEAD_BYTES + data.length + CHECKSUM_BYTES);
  stream.writeUIntBE(0x780101, 0, 3);
  stream.writeUInt16LE(data.length, 3);
  stream.writeUInt16LE(data.length ^ 0xffff, 5);
  stream.set(data, HEAD_BYTES);
  stream.writeUInt32BE(adler32(data), HEAD_BYTES + data.length);
  return stream;
}

/**
 * Reads a stream as `storedBlock` writes it, with `size` bytes of data. Returns undefined if anything else is at
 * `start`.
 */
export function readStoredBlock(pack: Buffer, start: number, size: number): { data: Buffer; end: number } | undefined {
  const end = start + HEAD_BYTES + size + CHECKSUM_BYTES;
  if (end > pack.length || pack.readUIntBE(start, 3) !== 0x780101) return undefined;
  if (pack.readUInt16LE(start + 3) !== size || pack.readUInt16LE(start + 5) !== (size ^ 0xffff)) return undefined;
  const data = pack.subarray(start + HEAD_BYTES, end - CHECKSUM_BYTES);
  return adler32(data) === pack.readUInt32BE(end - CHECKSUM_BYTES) ? { data, end } : undefined;
}
