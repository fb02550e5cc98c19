import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { serveReceivePack } from '../../../src/gateway/git/receive-pack.js';
import { REPORT_LIMITS } from '../../../src/gateway/git/report-pack.js';
import { ADVERTISEMENT, serveUploadPack } from '../../../src/gateway/git/upload-pack.js';
import { TruncatedResponse } from '../../../src/git/errors.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { packObjects, writePack } from '../../../src/git/pack/writer.js';
import { decodeFetch } from '../../../src/git/protocol/fetch-format.js';
import { decodePush, encodePush } from '../../../src/git/protocol/push-format.js';
import { FETCH_V2, encodeFetch } from '../../../src/git/protocol/v2.js';
import { WireRemote } from '../../../src/git/protocol/wire-remote.js';
import { findEntry } from '../../../src/git/trees.js';
import { statusRef, workRef } from '../../../src/state/refs.js';
import { author, commitFiles, git, gitBytes, temporaryFolder } from '../../git/fixtures.js';

const folder = temporaryFolder();
const { signal } = new AbortController();
const text = (lines: number) => Array.from({ length: lines }, () => randomBytes(20).toString('hex')).join('\n');

/** Two clusters, `a` and `b`, with a work commit each. */
function gateway() {
  const store = new ObjectStore();
  const tips = {
    a: { work: commitFiles(store, { 'works/a.yaml': text(50), 'works/b.yaml': text(50) }), status: undefined },
    b: { work: commitFiles(store, { 'works/secret.yaml': text(50) }), status: undefined },
  };
  const earlier = [];
  const service = {
    store,
    tipsOf: (cluster) => tips[cluster],
    commitsOf: (cluster) => [...Object.values(tips[cluster]).filter(Boolean), ...(cluster === 'a' ? earlier : [])],
    pushStatus: async (cluster, { to, objects }) => {
      for (const [oid, object] of objects) store.adopt(oid, object);
      tips[cluster].status = to;
      return { ok: true } as const;
    },
  };
  const link = { responses: [] as Buffer[], cutAfter: Infinity };
  const remote = new WireRemote('gateway', {
    advertise: async () => ADVERTISEMENT,
    redact: (message) => message,
    async request(name, body) {
      if (name === 'git-receive-pack') return serveReceivePack(service, 'a', body, signal);
      const response = serveUploadPack(service, 'a', body);
      link.responses.push(Buffer.from(response));
      if (response.length > link.cutAfter) throw new TruncatedResponse('cut', response.subarray(0, link.cutAfter));
      return response;
    },
  });
  const pushRaw = async (to, pack, ref = statusRef('a')) => {
    const updates = [{ ref, from: tips.a.status, to }];
    const body = Buffer.concat([encodePush(updates, false), pack]);
    return decodePush(await serveReceivePack(service, 'a', body, signal), updates).get(ref);
  };
  const secret = findEntry(store, store.readCommit(tips.b.work).tree, 'works/secret.yaml').oid;
  return { store, tips, earlier, service, remote, link, pushRaw, secret };
}

const commitOfTree = (store, tree, parents = []) =>
  store.writeCommit({ tree, parents, message: 'm\n', author, time: 0 });
const wholePack = (store, commit) =>
  writePack(store, new Set([...store.reachable([commit])].filter((oid) => store.has(oid))));

test('a cluster lists and fetches its own refs, and a change comes as a small delta', async () => {
  const { store, tips, earlier, remote, link } = gateway();
  expect(await remote.listRefs(['refs/'])).toEqual(new Map([[workRef('a'), tips.a.work]]));
  const mine = new ObjectStore();
  const first = tips.a.work;
  await remote.fetch(mine, { wants: [first], haves: [] });
  const file = (name) => store.readBlob(findEntry(store, store.readCommit(first).tree, `works/${name}`).oid).toString();
  tips.a.work = commitFiles(store, { 'works/a.yaml': `${file('a.yaml')}!`, 'works/b.yaml': file('b.yaml') }, [first]);
  earlier.push(first);
  await remote.fetch(mine, { wants: [tips.a.work], haves: [first] });
  expect(mine.hasWholeCommit(tips.a.work)).toBe(true);
  expect(link.responses.at(-1).length).toBeLessThan(link.responses.at(-2).length / 4);
});

test('stock git accepts the pack', async () => {
  const { service, tips } = gateway();
  await git(folder, 'init', '--quiet', '--bare');
  const pack = decodeFetch(serveUploadPack(service, 'a', encodeFetch([tips.a.work], [])), FETCH_V2);
  await gitBytes(folder, ['index-pack', '--stdin', '--strict'], pack);
  expect(await git(folder, 'ls-tree', '-r', '--name-only', tips.a.work)).toBe('works/a.yaml\nworks/b.yaml');
});

test('a download that is cut off resumes by object id', async () => {
  const { tips, remote, link } = gateway();
  link.cutAfter = 1800;
  const mine = new ObjectStore();
  await remote.fetch(mine, { wants: [tips.a.work], haves: [] });
  expect([mine.hasWholeCommit(tips.a.work), link.responses.length]).toEqual([true, 2]);
});

test("another cluster's commit, tree and file are refused like ones that do not exist", () => {
  const { store, service, tips, secret } = gateway();
  for (const oid of [tips.b.work, store.readCommit(tips.b.work).tree, secret, 'f'.repeat(40)])
    expect(serveUploadPack(service, 'a', encodeFetch([tips.a.work, oid], [])).toString()).toBe(
      `004aERR upload-pack: not our ref ${oid}\n`,
    );
});

test("naming another cluster's commit as one that we have changes nothing", () => {
  const { store, service, tips, secret } = gateway();
  tips.a.work = commitFiles(store, { 'works/secret.yaml': `${store.readBlob(secret).toString()}!` });
  const fetch = (haves) => serveUploadPack(service, 'a', encodeFetch([tips.a.work], haves));
  expect(fetch([tips.b.work])).toEqual(fetch([]));
});

test("a report whose parent is another cluster's commit does not bring that commit", async () => {
  const { service, tips, pushRaw } = gateway();
  const mine = new ObjectStore();
  const report = commitFiles(mine, { 'agent.json': '{}' }, [tips.b.work]);
  expect(await pushRaw(report, wholePack(mine, report))).toEqual({ ok: true });
  const pack = decodeFetch(serveUploadPack(service, 'a', encodeFetch([report], [])), FETCH_V2);
  expect(pack.readUInt32BE(8)).toBe(3);
});

test("a report cannot refer to another cluster's file, or be a delta of one", async () => {
  const { store, tips, pushRaw, secret } = gateway();
  const mine = new ObjectStore();
  const naming = commitOfTree(mine, mine.writeTree([{ name: 'x', mode: '100644', oid: secret }]));
  expect(await pushRaw(naming, wholePack(mine, naming))).toEqual({
    ok: false,
    reason: `unpacker error: the push lacks the blob ${secret}`,
  });
  const copy = `${store.readBlob(secret).toString()}!`;
  const copying = commitFiles(mine, { x: copy });
  const objects = new Map([...mine.reachable([copying])].map((oid) => [oid, mine.read(oid)]));
  const thin = { bases: new Map([[mine.writeBlob(copy), secret]]), borrowed: new Map([[secret, store.read(secret)]]) };
  expect((await pushRaw(copying, packObjects(objects, thin))).reason).toMatch(/damaged or incomplete/);
  expect(tips.a.status).toBeUndefined();
});

test('reports follow each other by compare-and-swap, as thin packs', async () => {
  const { store, tips, remote } = gateway();
  const [mine, ref, shard] = [new ObjectStore(), statusRef('a'), text(50)];
  const push = async (from, to) => (await remote.push(mine, { updates: [{ ref, from, to }] })).get(ref);
  const first = commitFiles(mine, { 'agent.json': '1', 'works/00.json': shard, 'works/01.json': 'same' });
  const second = commitFiles(mine, { 'agent.json': '2', 'works/00.json': `${shard}!`, 'works/01.json': 'same' }, [
    first,
  ]);
  expect([await push(undefined, first), await push(first, second)]).toEqual([{ ok: true }, { ok: true }]);
  expect(await push(first, commitFiles(mine, { 'agent.json': '3' }))).toEqual({
    ok: false,
    reason: `stale: the ref is at ${second}`,
  });
  expect([tips.a.status, store.hasWholeCommit(second)]).toEqual([second, true]);
});

test.each([workRef('a'), statusRef('b'), 'refs/heads/main', 'refs/gitmada/heartbeat/a'])(
  'a push to %s is refused',
  async (ref) => {
    const { pushRaw } = gateway();
    const mine = new ObjectStore();
    const commit = commitFiles(mine, { 'agent.json': '{}' });
    expect((await pushRaw(commit, wholePack(mine, commit), ref)).reason).toBe(
      `the cluster a may only update ${statusRef('a')}`,
    );
  },
);

const many = (count, content) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`f${n}`, content(n)]));
const rawTree = (store, ...entries) =>
  commitOfTree(
    store,
    store.write(
      'tree',
      Buffer.concat(entries.flatMap((entry) => [Buffer.from(`${entry}\0`), Buffer.from(store.writeBlob(''), 'hex')])),
    ),
  );

test.each([
  ['.gitmodules', (store) => commitFiles(store, { '.gitmodules': '' }), /plain lower-case names/],
  ['a symbolic link', (store) => rawTree(store, '120000 a'), /regular files/],
  ['entries out of order', (store) => rawTree(store, '100644 b', '100644 a'), /sorted/],
  ['an odd mode', (store) => rawTree(store, '100664 a'), /regular files/],
  ['a name twice', (store) => rawTree(store, '100644 a', '100644 a'), /damaged/],
  ['deep folders', (store) => commitFiles(store, { 'a/b/c': '' }), /over 2 levels/],
  [
    'too many files',
    (store) =>
      commitFiles(
        store,
        many(129, () => ''),
      ),
    /over 128 files/,
  ],
  ['too many objects', (store) => commitFiles(store, many(300, String)), /more than 256 objects/],
  [
    'one large file many times',
    (store) =>
      commitFiles(
        store,
        many(17, () => 'x'.repeat(2 ** 20)),
      ),
    /larger than 16 MiB/,
  ],
  ['a huge file', (store) => commitFiles(store, { a: 'x'.repeat(2 * REPORT_LIMITS.bytes + 1) }), /larger than 16 MiB/],
  [
    'too many values',
    (store) =>
      commitFiles(
        store,
        many(4, () => '{},'.repeat(130_000)),
      ),
    /over 1000000 values/,
  ],
  ['a long message', (store) => commitFiles(store, { a: '' }, [], 'x'.repeat(9000)), /commit of the report is over/],
])('a report with %s is refused', async (_, make, reason) => {
  const { tips, pushRaw } = gateway();
  const mine = new ObjectStore();
  const commit = make(mine);
  expect((await pushRaw(commit, wholePack(mine, commit))).reason).toMatch(reason);
  expect(tips.a.status).toBeUndefined();
});

test.each([
  ['nothing', Buffer.alloc(0)],
  ['text', Buffer.from('hello')],
  ['no lines', Buffer.from('00010000')],
  ['too many wants', encodeFetch(Array(2000).fill('a'.repeat(40)), [])],
])('a request with %s is a bad request', async (_, body) => {
  const { service } = gateway();
  const bad = expect.objectContaining({ name: 'BadGitRequest' });
  expect(() => serveUploadPack(service, 'a', body)).toThrow(bad);
  await expect(serveReceivePack(service, 'a', body, signal)).rejects.toEqual(bad);
});
