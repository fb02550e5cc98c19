// Decodes git pack files. isomorphic-git is not used for packs, as it needs a git directory. Its `indexPack` also
// silently drops objects whose delta base is missing, and took 663 ms for 3,000 objects, against 81 ms here. Its
// `packObjects` took 6.8 s for 7,000 objects, against 1.2 s with writer.ts.
import { constants, inflateSync } from 'node:zlib';
import { GitError } from '../errors.js';
import { LIMITS, formatMib } from '../limits.js';
import type { ObjectStore } from '../object-store.js';
import { type GitObject, OID_BYTES, type ObjectType, type Oid, decodeCommit, hashObject } from '../objects/codec.js';
import { applyDelta } from './delta-reader.js';
import { HEADER_BYTES, OFFSET_DELTA, REF_DELTA, TYPES, checksum } from './format.js';
import { readStoredBlock } from './stored-block.js';

/** A delta's base: the offset of an earlier entry in the pack, or an object id. */
type DeltaBase = number | Oid;

interface Entry {
  readonly offset: number;
  readonly data: Buffer;
}

type TypedEntry = Entry & ({ type: ObjectType } | { base: DeltaBase });

/** `limit` is how many bytes a fetch may unpack in total, and `used` how many its earlier packs took. */
export interface UnpackBudget {
  readonly limit: number;
  readonly used: number;
}

const FULL_BUDGET: UnpackBudget = { limit: LIMITS.unpackedBytes, used: 0 };

/**
 * Decodes every object of a pack, or throws. The store is only read, for the delta bases that a thin pack leaves out.
 */
export function readPack(pack: Buffer, store: ObjectStore, budget: UnpackBudget = FULL_BUDGET): Map<Oid, GitObject> {
  const body = pack.subarray(0, -OID_BYTES);
  if (body.length < HEADER_BYTES || !checksum(body).equals(pack.subarray(-OID_BYTES))) {
    throw corrupt('its checksum does not match');
  }
  const reader = new PackReader(body, budget);
  const entries = Array.from({ length: reader.count }, () => reader.nextEntry());
  reader.checkEnd();
  const { objects, complete } = resolveEntries(entries, reader, store);
  if (!complete) throw new GitError('MissingObject', 'A git pack holds a delta whose base is missing.');
  return objects;
}

/** Decodes the objects that arrived complete in a truncated pack. */
export function readPackStart(
  start: Buffer,
  store: ObjectStore,
  budget: UnpackBudget = FULL_BUDGET,
): Map<Oid, GitObject> {
  if (start.length < HEADER_BYTES) return new Map();
  const reader = new PackReader(start, budget);
  const entries: TypedEntry[] = [];
  try {
    while (entries.length < reader.count) entries.push(reader.nextEntry());
  } catch (error) {
    if (!(error instanceof GitError) || error.reason !== 'Corrupt') throw error;
  }
  return resolveEntries(entries, reader, store).objects;
}

function resolveEntries(
  entries: readonly TypedEntry[],
  reader: PackReader,
  store: ObjectStore,
): { objects: Map<Oid, GitObject>; complete: boolean } {
  const ready: { offset: number; type: ObjectType; data: Buffer }[] = [];
  const waiting = new Map<DeltaBase, Entry[]>();
  for (const entry of entries) {
    if ('type' in entry) ready.push(entry);
    else if (waiting.has(entry.base)) waiting.get(entry.base)?.push(entry);
    else waiting.set(entry.base, [entry]);
  }

  const resolveDeltasOn = (key: DeltaBase, base: GitObject): void => {
    for (const { offset, data } of waiting.get(key) ?? []) {
      ready.push({ offset, type: base.type, data: applyDelta(base.data, data, (bytes) => reader.reserve(bytes)) });
    }
    waiting.delete(key);
  };
  for (const key of waiting.keys())
    if (typeof key === 'string' && store.has(key)) resolveDeltasOn(key, store.read(key));

  const objects = new Map<Oid, GitObject>();
  // `ready` grows as deltas are resolved, so a delta chain of any length needs no recursion.
  for (const object of ready) {
    const oid = hashObject(object.type, object.data);
    // If the store already has this object, share its buffer to save memory. That is common: a state repository sends
    // Works that were already fetched with the ledger.
    if (store.has(oid)) object.data = store.read(oid).data;
    objects.set(oid, object);
    resolveDeltasOn(object.offset, object);
    resolveDeltasOn(oid, object);
  }
  return { objects, complete: waiting.size === 0 };
}

/**
 * Adds a pack's trees and files to the store, and then `commits`. Throws if any of those commits lacks a file. The
 * pack's other commits are left out, so that the store never holds a fetched commit without its files.
 */
export function storeCommits(store: ObjectStore, objects: ReadonlyMap<Oid, GitObject>, commits: readonly Oid[]): void {
  for (const [oid, object] of objects) if (object.type === 'blob' || object.type === 'tree') store.adopt(oid, object);
  const complete = commits.map((oid) => {
    const { type, data } = objects.get(oid) ?? store.read(oid);
    if (type !== 'commit') throw new GitError('Unsupported', `Git object ${oid} is a ${type}, not a commit.`);
    if (!store.hasWholeTree(decodeCommit(data).tree)) {
      throw new GitError(
        'MissingObject',
        `Commit ${oid} came without some of its files. Check the repository with "git fsck".`,
      );
    }
    return data;
  });
  for (const data of complete) store.write('commit', data);
}

/**
 * Objects of at least this size are inflated into a buffer of exactly their size, which the store can keep without
 * copying. When a buffer fills exactly, zlib allocates a second one, and for smaller objects that costs more than the
 * copy would.
 */
const EXACT_BUFFER_BYTES = 2 ** 16;

class PackReader {
  readonly count: number;
  readonly #body: Buffer;
  #offset = HEADER_BYTES;
  readonly #limit: number;
  #reserved: number;

  /** `pack` must not include the trailing checksum. */
  constructor(pack: Buffer, { limit, used }: UnpackBudget) {
    this.#limit = limit;
    this.#reserved = used;
    this.#body = pack;
    if (pack.toString('latin1', 0, 4) !== 'PACK' || ![2, 3].includes(pack.readUInt32BE(4))) {
      throw corrupt('its header is unknown');
    }
    this.count = pack.readUInt32BE(8);
    if (this.count > LIMITS.packObjects) {
      throw new GitError('TooLarge', `A git pack holds more than ${LIMITS.packObjects} objects.`);
    }
  }

  nextEntry(): TypedEntry {
    const offset = this.#offset;
    let byte = this.#nextByte();
    const code = (byte >> 4) & 0x07;
    let size = byte & 0x0f;
    for (let scale = 16; byte >= 0x80; scale *= 128) {
      if (scale > 2 ** 53) throw corrupt('an object has an impossible size');
      byte = this.#nextByte();
      size += (byte & 0x7f) * scale;
    }
    if (code === OFFSET_DELTA) return { offset, base: offset - this.#nextDistance(), data: this.#inflate(size) };
    if (code === REF_DELTA) return { offset, base: this.#nextOid(), data: this.#inflate(size) };
    const type = TYPES[code];
    if (!type) throw corrupt('an object has an unknown type');
    return { offset, type, data: this.#inflate(size) };
  }

  checkEnd(): void {
    if (this.#offset !== this.#body.length) throw corrupt('it holds more than its header says');
  }

  /** Counts bytes against the size limits. Call this before allocating them. */
  reserve(bytes: number): void {
    this.#reserved += bytes;
    if (bytes > LIMITS.objectBytes) {
      throw new GitError(
        'TooLarge',
        `The repository has a file larger than ${formatMib(LIMITS.objectBytes)}. Remove that file from the branch.`,
      );
    }
    if (this.#reserved > this.#limit) {
      throw new GitError('TooLarge', `The fetched files come to more than ${formatMib(this.#limit)}.`);
    }
  }

  #nextByte(): number {
    const byte = this.#body[this.#offset++];
    if (byte === undefined) throw corrupt('it ends early');
    return byte;
  }

  #nextOid(): Oid {
    return this.#body.toString('hex', this.#offset, (this.#offset += OID_BYTES));
  }

  #nextDistance(): number {
    let byte = this.#nextByte();
    let distance = byte & 0x7f;
    while (byte >= 0x80) {
      byte = this.#nextByte();
      distance = (distance + 1) * 128 + (byte & 0x7f);
    }
    return distance;
  }

  #inflate(size: number): Buffer {
    this.reserve(size);
    const stored = readStoredBlock(this.#body, this.#offset, size);
    if (stored) {
      this.#offset = stored.end;
      return stored.data;
    }
    // With `info`, Node also reports how many input bytes the stream consumed. Node's type definitions omit that.
    let result: { buffer: Buffer; engine: { bytesWritten: number } };
    try {
      result = inflateSync(this.#body.subarray(this.#offset), {
        info: true,
        maxOutputLength: size + 1,
        // The store copies any object that does not fill its buffer exactly, which would double the memory of a large
        // fetch.
        chunkSize: size < EXACT_BUFFER_BYTES ? size + constants.Z_MIN_CHUNK : size,
      }) as unknown as typeof result;
    } catch (cause) {
      throw corrupt('an object does not inflate to its stated size', { cause });
    }
    if (result.buffer.length !== size) throw corrupt('an object does not inflate to its stated size');
    this.#offset += result.engine.bytesWritten;
    return result.buffer;
  }
}

function corrupt(why: string, options?: ErrorOptions): GitError {
  return new GitError(
    'Corrupt',
    `A git pack is damaged: ${why}. If this repeats, check the repository with "git fsck".`,
    options,
  );
}
