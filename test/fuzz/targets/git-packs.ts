import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { GitError } from '../../../src/git/errors.js';
import { LIMITS } from '../../../src/git/limits.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { hashObject } from '../../../src/git/objects/codec.js';
import { loadSnapshot } from '../../../src/git/objects/snapshot-file.js';
import { applyDelta } from '../../../src/git/pack/delta-reader.js';
import { readPack, readPackStart } from '../../../src/git/pack/reader.js';
import { writePack } from '../../../src/git/pack/writer.js';
import { mutateBytes } from '../harness/mutate.js';
import { type Target, refuse } from '../harness/target.js';
import { gitSamples } from './git-samples.js';
import { BLOB, OFFSET_DELTA, REF_DELTA, bodyOf, entriesOf, mutatePack, varint, withChecksum } from './pack-entries.js';

const MIB = 2 ** 20;
const blob = (data: Buffer) => ({ code: BLOB, data });
const delta = (from: number, to: number, instructions: Iterable<number>) =>
  Buffer.from([...varint(from), ...varint(to), ...instructions]);
const numbered = (index: number) => Buffer.from(String(index).padStart(8));

/** A pack with a chain of deltas, each based on the one before. */
function chain(length: number, code: number) {
  return Array.from({ length }, (_, index) => ({
    code,
    base: code === OFFSET_DELTA ? 1 : Buffer.from(hashObject('blob', numbered(index)), 'hex'),
    data: delta(8, 8, [8, ...numbered(index + 1)]),
  }));
}

/** A pack whose deltas expand hugely: each instruction byte 0x80 copies 64 KiB. */
function swelling(count: number, bytes: number) {
  const data = delta(65_536, bytes, Buffer.alloc(bytes / 65_536, 0x80));
  const deltas = Array.from({ length: count }, (_, index) => ({ code: OFFSET_DELTA, base: index + 1, data }));
  return bodyOf([blob(Buffer.alloc(65_536)), ...deltas]);
}

const pack: Target = {
  corpus: gitSamples,
  cost: 4,
  mutate: (random, { packs }) => mutatePack(random, random.pick(packs)),
  extremes: {
    'a chain of 10,000 offset deltas': () => bodyOf([blob(numbered(0)), ...chain(10_000, OFFSET_DELTA)]),
    'a chain of 10,000 ref deltas, backwards': () => bodyOf([...chain(10_000, REF_DELTA).reverse(), blob(numbered(0))]),
    'a delta that gives its own base': () =>
      bodyOf([blob(numbered(0)), { ...chain(1, REF_DELTA)[0], data: delta(8, 8, [0x90, 8]) }]),
    'a size of 255 MiB on three bytes': () => bodyOf([{ ...blob(Buffer.from('abc')), size: 255 * MIB }]),
    'a delta to 16 GiB': () => swelling(1, 16_384 * MIB),
    'a count at the limit, and no entry': () => Buffer.from('PACK\0\0\0\x02\0\x1e\x84\x80', 'latin1'),
  },
  giants: {
    'deltas that swell to 10 GiB': () => swelling(50, 200 * MIB),
    'objects that inflate to 10 GiB': () => bodyOf(Array(100).fill(blob(Buffer.alloc(100 * MIB)))),
    'half a million empty objects': () => bodyOf(Array(500_000).fill(blob(Buffer.alloc(0)))),
  },
  giantCaps: { cpuMs: 30_000, memoryMib: LIMITS.unpackedBytes / MIB + 512 },
  errors: [GitError],
  read: (body, { behind }) => readPack(withChecksum(body), behind()),
  use(objects) {
    if (objects.size > 100) return;
    const store = new ObjectStore();
    for (const [oid, { type, data }] of objects) assert.equal(store.write(type, data), oid);
    const again = readPack(writePack(store, new Set(objects.keys())), new ObjectStore());
    assert.deepEqual([...again.keys()], [...objects.keys()]);
  },
};

const cutPack: Target = {
  corpus: gitSamples,
  cost: 4,
  mutate(random, { packs }) {
    const body = mutatePack(random, random.pick(packs));
    return { body, cut: random.below(body.length + 1) };
  },
  errors: [GitError],
  read: ({ body, cut }, { behind }) => readPackStart(body.subarray(0, cut), behind()),
  use(objects, { body }, { behind }) {
    for (const [oid, { type, data }] of objects) assert.equal(hashObject(type, data), oid);
    let whole;
    try {
      whole = readPack(withChecksum(body), behind());
    } catch (error) {
      if (error instanceof GitError) return;
      throw error;
    }
    for (const oid of objects.keys()) assert.ok(whole.has(oid), 'the start holds what the whole pack does not');
  },
};

const deltas: Target = {
  corpus(dir) {
    const { packs, objects } = gitSamples(dir);
    const entries = entriesOf(packs[0]).filter(({ code }) => code === REF_DELTA);
    return entries.map(({ base, data }) => ({ base: objects.get(base.toString('hex')).data, data }));
  },
  mutate(random, pairs) {
    const { base, data } = random.pick<any>(pairs);
    return { base, data: mutateBytes(random, data) };
  },
  extremes: {
    'a million one-byte copies': () => ({
      base: Buffer.from('a'),
      data: delta(1, 1e6, Buffer.alloc(2e6, '9001', 'hex')),
    }),
    'a size that never ends': () => ({ base: Buffer.alloc(0), data: Buffer.alloc(MIB, 0x80) }),
  },
  errors: [GitError],
  read: ({ base, data }) => applyDelta(base, data, (bytes) => bytes > LIMITS.objectBytes && refuse('too large')),
  use(result, { base, data }) {
    // The output buffer is allocated uninitialised, so check that the result has only bytes from the inputs.
    const known = new Set([...base, ...data]);
    assert.ok(result.every((byte) => known.has(byte)));
  },
};

const snapshot: Target = {
  corpus: (dir) => ({ ...gitSamples(dir), file: join(dir, 'snapshot.pack') }),
  cost: 4,
  mutate: (random, { snapshot }) =>
    random.oneIn(10) ? mutateBytes(random, snapshot) : withChecksum(mutatePack(random, snapshot)),
  async read(bytes, { file }) {
    writeFileSync(file, bytes);
    const store = new ObjectStore();
    return { store, commit: (await loadSnapshot(file, store)) ?? refuse('damaged') };
  },
  use: ({ store, commit }) => assert.ok(store.hasWholeCommit(commit)),
};

export const packTargets = { pack, 'cut-pack': cutPack, delta: deltas, snapshot };
