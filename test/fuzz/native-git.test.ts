import { execFileSync } from 'node:child_process';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ObjectStore } from '../../src/git/object-store.js';
import { isEntryName } from '../../src/git/objects/codec.js';
import { formatMessage, parseTrailers } from '../../src/git/objects/trailers.js';
import { readPack, readPackStart, storeCommits } from '../../src/git/pack/reader.js';
import { writePack } from '../../src/git/pack/writer.js';
import { author, temporaryFolder } from '../git/fixtures.js';
import { mutateBytes } from './harness/mutate.js';
import { FuzzRandom } from './harness/random.js';
import { OFFSET_DELTA, REF_DELTA, entriesOf } from './targets/pack-entries.js';

const scratch = temporaryFolder();

/** Names that sort differently as files and as folders, as bytes and as UTF-16, or that git takes for `.git`. */
const name = fc
  .array(fc.constantFrom(...'aA.-0 ~:\\é\uffee😀\n', '.git', 'git~1', '\u200c'), { minLength: 1, maxLength: 3 })
  .map((parts) => parts.join(''))
  .filter(isEntryName);
/** Sizes on both sides of each boundary at which a pack's size field grows by a byte, and of a delta's longest copy. */
const size = fc.constantFrom(0, 1, 15, 16, 200, 2047, 2048, 65_536, 70_000, 262_144);
const file = fc.record({ size, mode: fc.constantFrom('100644', '100755', '120000') });
const folder = fc.letrec<{ folder: any }>((tie) => ({
  folder: fc.uniqueArray(fc.tuple(name, fc.oneof({ maxDepth: 2 }, file, tie('folder'))), {
    selector: ([key]) => key,
    minLength: 1,
    maxLength: 4,
  }),
})).folder;

/** Four commits, in each of which every file has changed a little. */
function historyOf(layout, seed: number) {
  const [store, random, contents] = [new ObjectStore(), new FuzzRandom(seed), new Map<object, Buffer>()];
  const write = (entries) =>
    store.writeTree(
      entries.map(([name, inner]) => {
        if (Array.isArray(inner)) return { name, mode: '040000', oid: write(inner) };
        const noise = () => Buffer.alloc(inner.size, Buffer.from(Array.from({ length: 999 }, () => random.below(256))));
        contents.set(inner, contents.has(inner) ? mutateBytes(random, contents.get(inner)) : noise());
        return { name, mode: inner.mode, oid: store.writeBlob(contents.get(inner)) };
      }),
    );
  const commits = [];
  for (let time = 0; time < 4000; time += 1000)
    commits.push(store.writeCommit({ tree: write(layout), parents: commits.slice(-1), message: 'm\n', author, time }));
  return { store, commits };
}

test('packs round-trip through stock git, whole, thin and with either kind of delta', () => {
  const seen = new Set<string>();
  const roundTrip = (layout, seed: number) => {
    const { store, commits } = historyOf(layout, seed);
    const [before, tip] = commits.slice(-2);
    const all = store.reachable(commits);
    const cwd = mkdtempSync(join(scratch, 'repository-'));
    const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
    const git = (args: string, input: Buffer | string = '') =>
      execFileSync('git', args.split(' '), { cwd, env, input, stdio: 'pipe', maxBuffer: 2 ** 28 });
    git('init --bare --template= -b main');
    git('index-pack --strict --stdin', writePack(store, all));
    writeFileSync(join(cwd, 'refs/heads/main'), `${tip}\n`);
    expect(git('fsck --strict --unreachable').toString()).toBe('');

    const pack = (flags: string, revisions: string) =>
      git(`pack-objects --revs --stdout --no-reuse-delta${flags}`, revisions);
    for (const flags of ['', ' --delta-base-offset']) {
      const whole = pack(flags, 'main\n');
      for (const { code } of entriesOf(whole)) seen.add(`code ${code}`);
      expect(new Set(readPack(whole, new ObjectStore()).keys())).toEqual(all);
      const start = readPackStart(whole.subarray(0, new FuzzRandom(seed).below(whole.length)), new ObjectStore());
      expect([...start.keys()].filter((oid) => !all.has(oid))).toEqual([]);
    }

    const behind = new ObjectStore();
    storeCommits(behind, readPack(writePack(store, store.reachable(commits.slice(0, -1))), behind), [before]);
    const thin = pack(' --thin --delta-base-offset', `main\n^${before}\n`);
    if (entriesOf(thin).some(({ code }) => code === REF_DELTA)) seen.add('thin');
    storeCommits(behind, readPack(thin, behind), [tip]);
    expect(behind.hasWholeCommit(tip)).toBe(true);
  };
  fc.assert(fc.property(folder, fc.nat(), roundTrip), { seed: 1, numRuns: 25 });
  expect([...seen]).toEqual(expect.arrayContaining([`code ${OFFSET_DELTA}`, `code ${REF_DELTA}`, 'thin']));
});

test('a commit and its trailers come back as they were written', () => {
  const line = fc.string({ unit: 'binary' }).map((text) => text.replace(/[<>\r\n\0]/g, '').trim());
  const trailers = fc.dictionary(fc.stringMatching(/^[A-Za-z][A-Za-z\d-]*$/), line);
  const roundTrip = (subject, values, name, email, seconds) => {
    const store = new ObjectStore();
    const message = formatMessage(subject, values);
    const commit = { tree: store.writeTree([]), parents: [], message, author: { name, email }, time: seconds * 1000 };
    expect(store.readCommit(store.writeCommit(commit))).toEqual(commit);
    expect(parseTrailers(message)).toEqual(new Map(Object.entries(values)));
  };
  fc.assert(fc.property(line, trailers, line, line, fc.nat(), roundTrip), { seed: 1 });
});
