// Packs taken apart, so that an entry can be changed and still have the right size, compression and checksum.
import { createHash } from 'node:crypto';
import { deflateSync, inflateSync } from 'node:zlib';
import { mutateBytes, mutateList } from '../harness/mutate.js';
import type { FuzzRandom } from '../harness/random.js';

export const [BLOB, OFFSET_DELTA, REF_DELTA] = [3, 6, 7];

export interface Entry {
  readonly code: number;
  readonly data: Buffer;
  /** A size to write in the entry's header instead of the real one. */
  readonly size?: number;
  /** How many entries back an offset delta's base is, or a ref delta's id. */
  readonly base?: number | Buffer;
}

export function varint(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) | 128, ...varint(Math.floor(value / 128))];
}

function distance(value: number, last = true): number[] {
  return [...(value < 128 ? [] : distance(Math.floor(value / 128) - 1, false)), (value % 128) | (last ? 0 : 128)];
}

export function entriesOf(pack: Buffer): Entry[] {
  const offsets: number[] = [];
  let at = 12;
  return Array.from({ length: pack.readUInt32BE(8) }, (_, index) => {
    offsets.push(at);
    const code = (pack[at] >> 4) & 7;
    while (pack[at++] >= 128);
    let base;
    if (code === REF_DELTA) base = Buffer.from(pack.subarray(at, (at += 20)));
    if (code === OFFSET_DELTA) {
      let back = pack[at] & 127;
      while (pack[at++] >= 128) back = (back + 1) * 128 + (pack[at] & 127);
      base = index - offsets.indexOf(offsets[index] - back);
    }
    const { buffer, engine } = inflateSync(pack.subarray(at), { info: true }) as any;
    at += engine.bytesWritten;
    return { code, base, data: Buffer.from(buffer) };
  });
}

const deflated = new WeakMap<Buffer, Buffer>();

/** A pack without its checksum. */
export function bodyOf(entries: readonly Entry[]): Buffer {
  const header = Buffer.from('PACK\0\0\0\x02\0\0\0\0');
  header.writeUInt32BE(entries.length, 8);
  const offsets = [header.length];
  const parts = entries.map(({ code, data, size = data.length, base = 0 }, index) => {
    const head = [
      (size < 16 ? 0 : 128) | (code << 4) | (size % 16),
      ...(size < 16 ? [] : varint(Math.floor(size / 16))),
    ];
    if (code === OFFSET_DELTA) head.push(...distance(offsets[index] - (offsets[index - Number(base)] ?? 0)));
    if (code === REF_DELTA && Buffer.isBuffer(base)) head.push(...base);
    if (!deflated.has(data)) deflated.set(data, Buffer.from(deflateSync(data, { level: 1 })));
    const part = Buffer.concat([Buffer.from(head), deflated.get(data)]);
    offsets.push(offsets[index] + part.length);
    return part;
  });
  return Buffer.concat([header, ...parts]);
}

export const withChecksum = (body: Buffer) => Buffer.concat([body, createHash('sha1').update(body).digest()]);

/** The body of a pack with some entries changed, or else some of its bytes. */
export function mutatePack(random: FuzzRandom, pack: Buffer): Buffer {
  if (random.oneIn(5)) return mutateBytes(random, pack.subarray(0, -20));
  const change = (entry: Entry): Entry =>
    random.choose<Entry>(
      () => ({ ...entry, data: mutateBytes(random, entry.data) }),
      () => ({ ...entry, data: mutateBytes(random, entry.data) }),
      () => ({ ...entry, code: random.below(8) }),
      () => ({ ...entry, code: OFFSET_DELTA, base: random.below(4) }),
      () => ({ ...entry, size: random.pick([0, entry.data.length + 1, 2 ** 28, 2 ** 32, 2 ** 53, 2 ** 70]) }),
    );
  return bodyOf(random.stack(entriesOf(pack), (entries) => mutateList(random, entries, change)));
}
