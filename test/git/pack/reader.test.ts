import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { deflateSync } from 'node:zlib';
import { expect, it } from 'vitest';
import { ObjectStore } from '../../../src/git/object-store.js';
import { hashObject } from '../../../src/git/objects/codec.js';
import { readPack, storeCommits } from '../../../src/git/pack/reader.js';
import { writePack } from '../../../src/git/pack/writer.js';
import { commitFiles, git, gitBytes, temporaryFolder } from '../fixtures.js';

const dir = temporaryFolder();
const because = (reason: string) => expect.objectContaining({ reason });

function pack(entries: Buffer[], count = entries.length) {
  const body = Buffer.concat([Buffer.from('PACK\0\0\0\x02\0\0\0\0'), ...entries]);
  body.writeUInt32BE(count, 8);
  return Buffer.concat([body, createHash('sha1').update(body).digest()]);
}
const entry = (header: number[], data: Buffer | string) => Buffer.concat([Buffer.from(header), deflateSync(data)]);
const refDelta = (base: string, delta: number[]) =>
  entry([0x70 | delta.length, ...Buffer.from(hashObject('blob', base), 'hex')], Buffer.from(delta));
const abc = entry([0x33], 'abc');

it("reads stock git's offset and ref deltas", async () => {
  await git(dir, 'init', '-q');
  const lines = Array.from({ length: 20_000 }, (_, index) => `line ${index}`);
  for (let version = 0; version < 6; version++) {
    lines[version * 1000] = `version ${version}`;
    writeFileSync(join(dir, 'file'), lines.join('\n'));
    await git(dir, 'add', 'file');
    await git(dir, 'commit', '-m', `${version}`);
  }
  const expected = (await git(dir, 'rev-list', '--objects', '--no-object-names', 'HEAD')).split('\n').sort();
  for (const flags of [[], ['--delta-base-offset']]) {
    const data = await gitBytes(dir, ['pack-objects', '--revs', '--stdout', ...flags], 'HEAD\n');
    expect(data.length).toBeLessThan(2 * deflateSync(lines.join('\n')).length);
    expect([...readPack(data, new ObjectStore()).keys()].sort()).toEqual(expected);
  }
});

it('resolves deltas that come before their base, or whose base is in the store', () => {
  const deltas = [refDelta('abcd', [4, 2, 0x91, 2, 2]), refDelta('abc', [3, 4, 0x90, 3, 1, 0x64])];
  const texts = (data: Buffer, store: ObjectStore) => [...readPack(data, store).values()].map((o) => `${o.data}`);
  const store = new ObjectStore();
  expect(texts(pack([...deltas, abc]), store)).toEqual(['abc', 'abcd', 'cd']);
  expect(() => texts(pack(deltas), store)).toThrow(because('MissingObject'));
  store.writeBlob('abc');
  expect(texts(pack(deltas), store)).toEqual(['abcd', 'cd']);
});

it.each([
  ['more bytes than stated', pack([entry([0x33], Buffer.alloc(20_000_000))]), 'Corrupt'],
  ['fewer bytes than stated', pack([entry([0x34], 'abc')]), 'Corrupt'],
  ['a huge object', pack([entry([0xb0, 0xff, 0xff, 0xff, 0x7f], '')]), 'TooLarge'],
  ['a delta to a huge object', pack([abc, refDelta('abc', [3, 0xff, 0xff, 0xff, 0xff, 0x0f])]), 'TooLarge'],
  ['a huge count', pack([], 2 ** 32 - 1), 'TooLarge'],
  ['fewer objects than stated', pack([abc], 2), 'Corrupt'],
  ['more objects than stated', pack([abc, abc], 1), 'Corrupt'],
  ['an unknown type', pack([entry([0x53], 'abc')]), 'Corrupt'],
  ['a copy from beyond the base', pack([abc, refDelta('abc', [3, 4, 0x90, 4])]), 'Corrupt'],
  ['a delta that stops short', pack([abc, refDelta('abc', [3, 4, 0x90, 3])]), 'Corrupt'],
  ['a delta on itself', pack([entry([0x62, 0], Buffer.from([0, 0]))]), 'MissingObject'],
])('refuses a pack with %s', (_, data, reason) => {
  expect(() => readPack(data, new ObjectStore())).toThrow(because(reason));
});

it('stores no commit that lacks a file', () => {
  const [source, store] = [new ObjectStore(), new ObjectStore()];
  const commit = commitFiles(source, { a: 'a', 'b/c': 'c' });
  const partial = writePack(source, source.reachable([commit], new Set([hashObject('blob', 'c')])));
  expect(() => storeCommits(store, readPack(partial, store), [commit])).toThrow(because('MissingObject'));
  expect(store.has(commit)).toBe(false);
});
