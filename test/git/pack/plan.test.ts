import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { ObjectStore } from '../../../src/git/object-store.js';
import { treeChanges } from '../../../src/git/objects/tree-changes.js';
import { openRemote } from '../../../src/git/open.js';
import { applyDelta } from '../../../src/git/pack/delta-reader.js';
import { DeltaWriter } from '../../../src/git/pack/delta-writer.js';
import { planPack } from '../../../src/git/pack/plan.js';
import { readPack, storeCommits } from '../../../src/git/pack/reader.js';
import { packObjects, writePack } from '../../../src/git/pack/writer.js';
import { FLUSH, pktLine } from '../../../src/git/protocol/pkt-line.js';
import { startGitServer } from '../../../src/sandbox/git-server.js';
import { writeFolder } from '../../../src/state/paths.js';
import { answerAsGit, commitFiles, git, noise, recordingProxy, serve, temporaryFolder } from '../fixtures.js';

const root = temporaryFolder();
const MAIN = 'refs/heads/main';
let server;
beforeAll(async () => void (server = await startGitServer({ root })));
afterAll(() => server.stop());

it('a delta rebuilds its object, and a few edits make a small one', () => {
  const edit = fc.tuple(fc.noBias(fc.nat(200_000)), fc.nat(300), fc.string({ maxLength: 300, size: 'max' }));
  fc.assert(
    fc.property(fc.constantFrom(0, 10, 3000, 150_000), fc.array(edit, { maxLength: 4 }), (size, edits) => {
      const base = noise('base', size);
      const target = edits.reduce((text, [place, cut, put]) => {
        const at = place % (text.length + 1);
        return text.slice(0, at) + put + text.slice(at + cut);
      }, base);
      const delta = new DeltaWriter(Buffer.from(base)).deltaTo(Buffer.from(target));
      if (delta) expect(applyDelta(Buffer.from(base), delta, () => {}).toString()).toBe(target);
      if (size > 3000) expect(delta.length).toBeLessThan(2000);
    }),
    { seed: 1, numRuns: 200 },
  );
});

/** Few names and contents, so that files and folders are often moved, swapped and shared. */
const files = fc.dictionary(
  fc.constantFrom('a/f', 'a/g', 'b/f', 'b/g', 'a/d/f', 'b/d/f', 'd/f', 'f', 'g'),
  fc.constantFrom(...['1', '2', '3'].map((end) => noise('file', 200) + end)),
  { minKeys: 4 },
);

function everything(store, oid) {
  const { type } = store.read(oid);
  const inside = type === 'commit' ? [store.readCommit(oid).tree] : type === 'tree' ? store.readTree(oid) : [];
  return [oid, ...inside.flatMap((each) => everything(store, each.oid ?? each))];
}

it('a push holds all that the remote lacks, thin or not', () => {
  const branch = fc.tuple(fc.option(files), files);
  fc.assert(
    fc.property(fc.array(branch, { minLength: 1, maxLength: 4 }), files, (branches, knownFiles) => {
      const store = new ObjectStore();
      const known = commitFiles(store, knownFiles);
      const updates = branches.map(([old, next], index) => {
        const from = old ? commitFiles(store, old, [], `old ${index}\n`) : undefined;
        return { ref: `refs/heads/${index}`, from, to: commitFiles(store, next, from ? [from] : [], `new ${index}\n`) };
      });
      const [before, after] = [[known, ...updates.flatMap(({ from }) => from ?? [])], updates.map(({ to }) => to)];
      expect(store.reachable(after)).toEqual(new Set(after.flatMap((commit) => everything(store, commit))));
      const { objects, bases, borrowed } = planPack(store, { updates, known: [known] });
      for (const isThin of [true, false]) {
        const remote = new ObjectStore();
        storeCommits(remote, readPack(writePack(store, store.reachable(before)), remote), before);
        const pack = packObjects(objects, { bases, borrowed: isThin ? borrowed : undefined });
        storeCommits(remote, readPack(pack, isThin ? remote : new ObjectStore()), after);
        for (const commit of after) expect(everything(remote, commit)).toEqual(everything(store, commit));
      }
    }),
    { seed: 1, numRuns: 300 },
  );
});

it('a commit that lacks any one object is not whole, whatever was found whole before it', () => {
  fc.assert(
    fc.property(files, files, fc.nat(), (first, second, pick) => {
      const [source, store] = [new ObjectStore(), new ObjectStore()];
      const [whole, other] = [commitFiles(source, first), commitFiles(source, second, [], 'other\n')];
      const own = everything(source, other).filter((oid) => !everything(source, whole).includes(oid));
      const lacking = own[pick % own.length];
      for (const oid of [...everything(source, whole), ...own].filter((each) => each !== lacking))
        store.write(source.read(oid).type, source.read(oid).data);
      expect(store.hasWholeCommit(whole)).toBe(true);
      expect(store.hasWholeCommit(other)).toBe(false);
    }),
    { seed: 1, numRuns: 300 },
  );
});

it('a large folder is not read again for each small one that takes its place', () => {
  const store = new ObjectStore();
  const file = (_, at) => ({ name: String(at), mode: '100644', oid: store.writeBlob('') });
  const [small, large] = [1, 100].map((length) => store.read(store.writeTree(Array.from({ length }, file))).data);
  expect(treeChanges(small, large)).toEqual(treeChanges(small, undefined));
});

it('a push that splits a folder does not send its files again', () => {
  const store = new ObjectStore();
  const files = Array.from({ length: 257 }, (_, at) => ({
    name: `${at}.yaml`,
    mode: '100644' as const,
    oid: store.writeBlob(`file ${at}`),
  }));
  const author = { name: 'hub', email: 'hub@gitmada.invalid' };
  const [from, to] = [files.slice(1), files].map((entries) =>
    store.writeCommit({ tree: writeFolder(store, entries), parents: [], message: 'Edit', author, time: 0 }),
  );
  const { objects } = planPack(store, { updates: [{ ref: 'refs/heads/main', from, to }] });
  const blobs = [...objects].filter(([, { type }]) => type === 'blob');
  expect(blobs.map(([oid]) => oid)).toEqual([files[0].oid]);
});

describe('a thin push', () => {
  const version = (store, end, from) => commitFiles(store, { large: noise('large', 50_000) + end }, from ? [from] : []);
  const push = async (remote, store, from, to, beforeNextPush = undefined) =>
    (await remote.push(store, { updates: [{ ref: MAIN, from, to }], beforeNextPush })).get(MAIN);

  it('sends an edit of a large file in under 1 KB, and git takes it', async () => {
    const repository = await server.createRepository('thin');
    const { url, exchanges } = await recordingProxy(repository.url);
    const [remote, store] = [openRemote(url), new ObjectStore()];
    const first = version(store, '1');
    await push(remote, store, undefined, first);
    expect(await push(remote, store, first, version(store, '2', first))).toEqual({ ok: true });
    expect(exchanges[1].sent.length).toBeLessThan(1024);
    expect(await git(repository.path, 'show', 'main:large')).toBe(`${noise('large', 50_000)}2`);
    await git(repository.path, 'fsck', '--strict');
  });

  it('is sent again whole to a server that cannot unpack it, and not tried a second time', async () => {
    const taken = [];
    const url = await serve((request, response, body) => {
      let report = ['unpack ok', `ok ${MAIN}`];
      try {
        readPack(body.subarray(body.indexOf('PACK')), new ObjectStore());
      } catch {
        report = ['unpack missing base', `ng ${MAIN} unpacker error`];
      }
      taken.push(report[0] === 'unpack ok');
      const band = `\x01${report.map(pktLine).join('')}${FLUSH}`;
      answerAsGit(request, response, (band.length + 4).toString(16).padStart(4, '0') + band + FLUSH);
    });
    const [remote, store] = [openRemote(url), new ObjectStore()];
    const note = async () => void taken.push('next');
    let from;
    for (const end of '123')
      expect(await push(remote, store, from, (from = version(store, end, from)), note)).toEqual({ ok: true });
    expect(taken).toEqual([true, false, 'next', true, true]);
  });
});
