import { constants, deflateSync } from 'node:zlib';
import type { ObjectStore } from '../object-store.js';
import { type GitObject, OID_BYTES, type Oid } from '../objects/codec.js';
import { DeltaWriter } from './delta-writer.js';
import { HEADER_BYTES, REF_DELTA, TYPES, checksum } from './format.js';
import type { PackPlan } from './plan.js';
import { storedBlock } from './stored-block.js';

/** Deltas and trees up to this size are not compressed. They consist mostly of object ids, which do not compress. */
const SMALL_BYTES = 512;
/**
 * If a file has no planned delta base, its base is the first file in the pack that starts with the same bytes, such as
 * another cluster's Work for the same resource. This is how many bytes are compared.
 */
const SIMILAR_PREFIX_BYTES = 128;

export interface PackOptions extends Partial<Pick<PackPlan, 'bases' | 'borrowed'>> {
  /** Replaces `deflate`, for a caller that caches compressed objects. */
  readonly compress?: (data: Buffer) => Buffer;
}

/**
 * Encodes a pack. Without `bases` the pack has no deltas. With `borrowed` it is a thin pack, whose reader must already
 * have those objects.
 */
export function packObjects(
  objects: PackPlan['objects'],
  { bases, borrowed, compress = deflate }: PackOptions = {},
): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
  header.write('PACK');
  header.writeUInt32BE(2, 4);
  header.writeUInt32BE(objects.size, 8);
  const parts: Buffer[] = [header];
  const firstByPrefix = new Map<string, Oid>();
  const writers = new Map<Oid, DeltaWriter>();

  const baseOf = (oid: Oid, { type, data }: GitObject): Oid | undefined => {
    if (!bases || bases.has(oid) || type !== 'blob') return bases?.get(oid);
    const prefix = data.toString('latin1', 0, SIMILAR_PREFIX_BYTES);
    const first = firstByPrefix.get(prefix);
    if (first === undefined) firstByPrefix.set(prefix, oid);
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
  const pack = Buffer.concat([...parts, Buffer.alloc(OID_BYTES)]);
  checksum(pack.subarray(0, -OID_BYTES)).copy(pack, pack.length - OID_BYTES);
  return pack;
}

/** Encodes a self-contained pack of these objects. */
export function writePack(store: ObjectStore, oids: ReadonlySet<Oid>, compress?: PackOptions['compress']): Buffer {
  return packObjects(new Map(Array.from(oids, (oid) => [oid, store.read(oid)])), { compress });
}

export function deflate(data: Buffer): Buffer {
  // The result keeps its whole output chunk in memory, so size the chunk to the object instead of the default 16 KB.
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
