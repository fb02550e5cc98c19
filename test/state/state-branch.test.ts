import { expect, test, vi } from 'vitest';
import { generateSigningKey, parseSigningKey } from '../../src/crypto/ssh-keys.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { listFiles, writeFiles } from '../../src/git/trees.js';
import {
  StateTreeReader,
  StateTreeWriter,
  allCommits,
  readStateStamp,
  writeStateBranchCommit,
} from '../../src/state/state-branch.js';
import { signerOf, signingStore } from '../../src/state/trust.js';
import { commitFiles } from '../git/fixtures.js';

const key = parseSigningKey(generateSigningKey('test').privateText);
const stamp = { serial: 7, time: 1_700_000_000_123, recentPushes: [], bytes: 0 };
const commitOf = (store, tree) => writeStateBranchCommit(store, { tree, previous: undefined, stamp });
const write = (store, clusters) => commitOf(store, new StateTreeWriter().write(store, clusters));

/** What a fetch of the branch brings: none of the clusters' commits. */
function fetched(store, commit) {
  const copy = new ObjectStore();
  for (const oid of store.reachable([commit])) copy.adopt(oid, store.read(oid));
  return copy;
}

function fleet(store, size) {
  return new Map(
    Array.from({ length: size }, (_, n) => {
      const first = commitFiles(store, { 'settings.json': 'old' }, [], `first ${n}\n`);
      const work = commitFiles(store, { 'settings.json': 'new', 'works/a.yaml': 'a' }, [first]);
      return [`edge-${n}`, { work, earlier: [first], status: commitFiles(store, { 'agent.json': `${n}` }) }];
    }),
  );
}

test('each cluster has readable files, and its commits come back with their signatures', () => {
  const store = signingStore({ signing: () => key });
  const clusters = fleet(store, 1);
  const commit = write(store, clusters);
  const [first] = clusters.get('edge-0').earlier;
  expect(listFiles(store, store.readCommit(commit).tree).map(({ path }) => path)).toEqual([
    `clusters/edge-0/earlier/${first}.commit`,
    `clusters/edge-0/earlier/${first}/settings.json`,
    'clusters/edge-0/status.commit',
    'clusters/edge-0/status/agent.json',
    'clusters/edge-0/work.commit',
    'clusters/edge-0/work/settings.json',
    'clusters/edge-0/work/works/a.yaml',
    'state.json',
  ]);
  const copy = fetched(store, commit);
  expect(new StateTreeReader().read(copy, commit)).toEqual(clusters);
  for (const each of allCommits(clusters.get('edge-0'))) {
    expect(copy.hasWholeCommit(each)).toBe(true);
    expect(signerOf(copy.read(each).data)).toEqual({ key: key.publicKey });
  }
});

test.each([0, 300])('a fleet of %i clusters is read back whole', (size) => {
  const store = new ObjectStore();
  const clusters = fleet(store, size);
  const commit = write(store, clusters);
  expect(new StateTreeReader().read(fetched(store, commit), commit)).toEqual(clusters);
});

test('one new report is written and read without touching the other clusters', () => {
  const [store, writer, reader] = [new ObjectStore(), new StateTreeWriter(), new StateTreeReader()];
  const clusters = fleet(store, 300);
  const before = reader.read(store, commitOf(store, writer.write(store, clusters)));
  clusters.set('edge-5', { ...clusters.get('edge-5'), status: commitFiles(store, { 'agent.json': 'later' }) });
  const writeTree = vi.spyOn(store, 'writeTree');
  const after = reader.read(store, commitOf(store, writer.write(store, clusters)));
  expect(writeTree).toHaveBeenCalledTimes(5);
  expect([...after.keys()].filter((name) => after.get(name) !== before.get(name))).toEqual(['edge-5']);
});

test('the reader and the writer survive a garbage collection of the store', () => {
  const [store, writer, reader] = [new ObjectStore(), new StateTreeWriter(), new StateTreeReader()];
  const clusters = fleet(store, 1);
  const commits = allCommits(clusters.get('edge-0'));
  writer.write(store, clusters);
  store.retain(commits);
  const commit = commitOf(store, writer.write(store, clusters));
  reader.read(store, commit);
  store.retain([commit]);
  reader.read(store, commit);
  expect(commits.map((each) => store.hasWholeCommit(each))).toEqual([true, true, true]);
});

test.each([
  ['files that differ from their commit', { 'clusters/edge-0/work/works/a.yaml': 'edited' }, /does not hold the files/],
  ['a commit that is not one', { 'clusters/edge-0/work.commit': 'text' }, /commit is malformed/],
  ['a folder that no cluster can have', { 'clusters/Edge/x': '' }, /"Edge" in clusters\/ is not the folder/],
  ['a cluster twice', { 'clusters/_0/edge-0/x': '' }, /is not the folder of one cluster/],
  ['a newer format', { 'state.json': '{"formatVersion":2}' }, /Upgrade gitmada/],
])('a branch with %s is refused', (_, edits, message) => {
  const store = new ObjectStore();
  const files = listFiles(store, new StateTreeWriter().write(store, fleet(store, 1)));
  const edited = new Map(files.map(({ path, oid }) => [path, oid]));
  for (const [path, text] of Object.entries(edits)) edited.set(path, store.writeBlob(text));
  const read = () => new StateTreeReader().read(store, commitOf(store, writeFiles(store, edited)));
  expect(read).toThrow(expect.objectContaining({ name: 'StateError', message: expect.stringMatching(message) }));
});

test('a sign of life is one new object, which carries the stamp', () => {
  const store = new ObjectStore();
  const previous = write(store, fleet(store, 2));
  const next = { ...stamp, serial: 8, ledgerCommit: previous, gateway: 'a1', recentPushes: [900, 12_000], bytes: 4096 };
  const size = store.size;
  const commit = writeStateBranchCommit(store, { tree: store.readCommit(previous).tree, previous, stamp: next });
  expect(store.size).toBe(size + 1);
  expect(readStateStamp(store, commit)).toEqual(next);
});
