import { constants, deflateSync } from 'node:zlib';
import type { ObjectStore } from '../object-store.js';
import type { GitObject, Oid } from '../objects/codec.js';
import { DeltaWriter } from './delta-writer.js';
import { HEADER_BYTES, REF_DELTA, TYPES, checksum } from './format.js';
import type { PackPlan } from './plan.js';
import { storedBlock } from './stored-block.js';

/** A delta or a tree up to this size is not compressed. It is mostly ids, which do not shrink. */
const SMALL_BYTES = 512;
/** Files that have no base, and agree in so many bytes at their start, are taken to be alike: one resource's Works do. */
const LIKENESS_BYTES = 128;

export interface PackOptions extends Partial<Pick<PackPlan, 'bases' | 'borrowed'>> {
  /** What `deflate` gives, for a caller that has it at hand. */
  readonly compress?: (data: Buffer) => Buffer;
}

/** Without `bases` the pack holds no deltas. With `borrowed` it is thin: its reader must have those objects already. */
export function packObjects(
  objects: PackPlan['objects'],
  { bases, borrowed, compress = deflate }: PackOptions = {},
): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
  header.write('PACK');
  header.writeUInt32BE(2, 4);
  header.writeUInt32BE(objects.size, 8);
  const parts: Buffer[] = [header];
  const firstByStart = new Map<string, Oid>();
  const writers = new Map<Oid, DeltaWriter>();

  const baseOf = (oid: Oid, { type, data }: GitObject): Oid | undefined => {
    if (!bases || bases.has(oid) || type !== 'blob') return bases?.get(oid);
    const start = data.toString('latin1', 0, LIKENESS_BYTES);
    const first = firstByStart.get(start);
    if (first === undefined) firstByStart.set(start, oid);
    return first;
  };
  const writerOf = (base: Oid): DeltaWriter | undefined => {
    const object = objects.get(base) ?? borrowed?.get(base);
    if (object && !writers.has(base)) writers.set(base, new DeltaWriter(object.data));
    return writers.get(base);
  };

  for (const [oid, object] of objects) {
    const base = baseOf(oid, object);
    const delta = base === undefined ? undefined : writerOf(base)?.deltaTo(object.data);
    const data = delta ?? object.data;
    if (base !== undefined && delta) parts.push(entryHeader(REF_DELTA, data.length), Buffer.from(base, 'hex'));
    else parts.push(entryHeader(TYPES.indexOf(object.type), data.length));
    const isMostlyIds = delta !== undefined || object.type === 'tree';
    parts.push(isMostlyIds && data.length <= SMALL_BYTES ? storedBlock(data) : compress(data));
  }
  const body = Buffer.concat(parts);
  return Buffer.concat([body, checksum(body)]);
}

/** A pack of these objects that needs no others. */
export function writePack(store: ObjectStore, oids: ReadonlySet<Oid>, compress?: PackOptions['compress']): Buffer {
  return packObjects(new Map(Array.from(oids, (oid) => [oid, store.read(oid)])), { compress });
}

export function deflate(data: Buffer): Buffer {
  // Each result pins its whole chunk, which is 16 KB by default however small the object.
  return deflateSync(data, { chunkSize: data.length + constants.Z_MIN_CHUNK });
}

function entryHeader(code: number, size: number): Buffer {
  const bytes: number[] = [];
  let byte = (code << 4) | (size & 0x0f);
  for (let rest = size >>> 4; rest > 0; rest >>>= 7) {
    bytes.push(byte | 0x80);
    byte = rest & 0x7f;
  }
  return Buffer.from([...bytes, byte]);
}
