import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { ObjectStore } from '../../src/git/object-store.js';
import { hashObject } from '../../src/git/objects/codec.js';
import { openRemote } from '../../src/git/open.js';
import type { Remote } from '../../src/git/remote.js';
import { listFiles } from '../../src/git/trees.js';
import { type GitServer, startGitServer } from '../../src/sandbox/git-server.js';
import {
  answerAsGit,
  author,
  commitFiles,
  git,
  recordingProxy,
  roundTrip,
  serve,
  temporaryFolder,
} from './fixtures.js';

const root = temporaryFolder();
const [MAIN, OTHER] = ['refs/heads/main', 'refs/gitmada/other'];
const UNKNOWN = '1'.repeat(40);
let server: GitServer;
let repositories = 0;
beforeAll(async () => {
  server = await startGitServer({ root });
});
afterAll(() => server.stop());

const newRepository = () => server.createRepository(`r${repositories++}`);
const refs = async (remote: Remote) => Object.fromEntries(await remote.listRefs(['refs/']));
async function move(remote: Remote, store: ObjectStore, from: string | undefined, to: string | undefined, ref = MAIN) {
  return (await remote.push(store, { updates: [{ ref, from, to }] })).get(ref);
}

describe.each(['url', 'path'] as const)('a remote opened by its %s', (by) => {
  async function setUp() {
    const repository = await newRepository();
    const [remote, store] = [openRemote(repository[by]), new ObjectStore()];
    const first = commitFiles(store, { 'a/b': 'one', c: 'same' });
    const second = commitFiles(store, { 'a/b': 'two', c: 'same' }, [first]);
    return { ...repository, remote, store, first, second };
  }

  it('lists nothing in an empty repository, and exact names and prefixes despite an unborn HEAD', async () => {
    const { remote, store, first } = await setUp();
    expect((await remote.listRefs(['HEAD', 'refs/'])).size).toBe(0);
    const names = ['refs/heads/w/c1', 'refs/heads/w/c10', 'refs/heads/s/é', 'refs/heads/sx'];
    await remote.push(store, { updates: names.map((ref) => ({ ref, from: undefined, to: first })) });
    const listed = await remote.listRefs(['HEAD', 'refs/heads/w/c1', 'refs/heads/s/']);
    expect(Object.fromEntries(listed)).toEqual({ 'refs/heads/w/c1': first, 'refs/heads/s/é': first });
    expect((await remote.listRefs([])).size).toBe(0);
  });

  it('pushes what stock git accepts, and fetches it without history', async () => {
    const { remote, store, path, first, second } = await setUp();
    expect(await move(remote, store, undefined, second)).toEqual({ ok: true });
    await git(path, 'fsck', '--strict');
    expect(await git(path, 'show', 'main~:a/b')).toBe('one');
    const reader = new ObjectStore();
    await remote.fetch(reader, { wants: [second], haves: [UNKNOWN] });
    expect(reader.hasWholeCommit(second)).toBe(true);
    expect(reader.has(first)).toBe(false);
  });

  it('refuses a stale ref alone, or with all others if atomic', async () => {
    const { remote, store, first, second } = await setUp();
    await move(remote, store, undefined, first);
    for (const from of [undefined, UNKNOWN]) {
      expect(await move(remote, store, from, second)).toEqual({ ok: false, reason: expect.stringContaining(MAIN) });
    }
    for (const to of [second, undefined]) {
      const updates = [
        { ref: MAIN, from: UNKNOWN, to },
        { ref: OTHER, from: undefined, to: second },
      ];
      const atomic = await remote.push(store, { updates, atomic: true });
      expect([atomic.get(MAIN)?.ok, atomic.get(OTHER)?.ok]).toEqual([false, false]);
      expect(await refs(remote)).toEqual({ [MAIN]: first });
      const separate = await remote.push(store, { updates });
      expect([separate.get(MAIN)?.ok, separate.get(OTHER)?.ok]).toEqual([false, true]);
      expect(await refs(remote)).toEqual({ [MAIN]: first, [OTHER]: second });
      await move(remote, store, second, undefined, OTHER);
    }
  });

  it('keeps a push atomic when the server has lost the commit it builds on', async () => {
    const { remote, store, first, second } = await setUp();
    const updates = [
      { ref: MAIN, from: first, to: second },
      { ref: OTHER, from: undefined, to: commitFiles(store, { unrelated: '' }) },
    ];
    const results = await remote.push(store, { updates, atomic: true });
    expect([results.get(MAIN)?.ok, results.get(OTHER)?.ok]).toEqual([false, false]);
    expect(await refs(remote)).toEqual({});
  });

  it('moves refs together in an atomic push, unless one to be created exists', async () => {
    const { remote, store, first, second } = await setUp();
    for (const ref of [MAIN, OTHER]) await move(remote, store, undefined, first, ref);
    const update = { ref: MAIN, from: first, to: second };
    await remote.push(store, { updates: [update, { ref: OTHER, from: undefined, to: second }], atomic: true });
    expect(await refs(remote)).toEqual({ [MAIN]: first, [OTHER]: first });
    await remote.push(store, { updates: [update, { ...update, ref: OTHER }], atomic: true });
    expect(await refs(remote)).toEqual({ [MAIN]: second, [OTHER]: second });
  });

  it('lets exactly one of several racing pushes win', async () => {
    const { remote, store, first } = await setUp();
    await move(remote, store, undefined, first);
    const rivals = ['a', 'b', 'c', 'd'].map((text) => commitFiles(store, { text }, [first]));
    const results = await Promise.all(rivals.map((to) => move(remote, store, first, to)));
    expect(rivals.filter((_, index) => results[index]?.ok)).toEqual([(await refs(remote))[MAIN]]);
  });

  it('deletes a ref only from the commit it is at', async () => {
    const { remote, store, first, second } = await setUp();
    await move(remote, store, undefined, second, OTHER);
    for (const from of [first, UNKNOWN, undefined]) {
      expect(await move(remote, store, from, undefined, OTHER)).toMatchObject({ ok: false });
    }
    expect(await refs(remote)).toEqual({ [OTHER]: second });
    expect(await move(remote, store, second, undefined, OTHER)).toEqual({ ok: true });
    expect(await refs(remote)).toEqual({});
  });

  it("passes on a hook's reason", async () => {
    const { remote, store, path, first } = await setUp();
    writeFileSync(join(path, 'hooks/pre-receive'), '#!/bin/sh\necho frozen until Monday\nexit 1\n', { mode: 0o755 });
    const reason = 'pre-receive hook declined (frozen until Monday)';
    expect(await move(remote, store, undefined, first)).toEqual({ ok: false, reason });
  });

  it('follows a rewound branch, survives a collected have, and reports a collected want', async () => {
    const { remote, store, path, first, second } = await setUp();
    await move(remote, store, undefined, second);
    await move(remote, store, second, first);
    for (const collect of [false, true]) {
      if (collect) await git(path, 'gc', '--prune=now');
      store.retain([second]);
      await remote.fetch(store, { wants: [first], haves: [second] });
      expect(store.hasWholeCommit(first)).toBe(true);
    }
    const vanished = remote.fetch(new ObjectStore(), { wants: [second], haves: [] });
    await expect(vanished).rejects.toMatchObject({ reason: 'MissingObject' });
  });

  it('completes a commit that the store holds only in part', async () => {
    const { remote, store, first, second } = await setUp();
    await move(remote, store, undefined, second);
    const reader = new ObjectStore();
    for (const oid of [first, second]) reader.write('commit', store.read(oid).data);
    await remote.fetch(reader, { wants: [second], haves: [first, second] });
    expect(reader.hasWholeCommit(second)).toBe(true);
  });

  it('carries submodule entries without following them', async () => {
    const { remote, store } = await setUp();
    const tree = store.writeTree([{ name: 'vendor', mode: '160000', oid: UNKNOWN }]);
    const commit = store.writeCommit({ tree, parents: [], message: 'm\n', author, time: 0 });
    await move(remote, store, undefined, commit);
    const reader = new ObjectStore();
    await remote.fetch(reader, { wants: [commit], haves: [] });
    expect(listFiles(reader, tree)).toEqual([{ path: 'vendor', mode: '160000', oid: UNKNOWN }]);
  });

  it('refuses a SHA-256 repository, empty or not, and reports a missing one', async () => {
    const { store, first, ...repository } = await setUp();
    const remote = openRemote(`${repository[by]}-256`);
    await expect(refs(remote)).rejects.toMatchObject({ reason: 'NotFound' });
    const path = `${repository.path}-256`;
    await git(root, 'init', '--object-format=sha256', '-b', 'main', path);
    const refusal = { reason: 'Unsupported', message: expect.stringContaining('SHA-256') };
    await expect(move(remote, store, undefined, first, OTHER)).rejects.toMatchObject(refusal);
    await git(path, 'commit', '--allow-empty', '-m', 'm');
    await expect(refs(remote)).rejects.toMatchObject(refusal);
  });

  it.each(['main', 'refs/heads/a b', 'refs/heads/a\nb', 'refs/heads/../x', 'refs/heads/a.lock', 'refs/heads/a\0'])(
    'refuses the ref %j',
    async (ref) => {
      const { remote, store, first } = await setUp();
      await expect(remote.listRefs([ref])).rejects.toMatchObject({ reason: 'InvalidInput' });
      await expect(move(remote, store, undefined, first, ref)).rejects.toMatchObject({ reason: 'InvalidInput' });
    },
  );
});

describe('a local remote', () => {
  it('reads a working copy by path or file URL, whatever the environment says', async () => {
    const path = join(root, '--help me');
    mkdirSync(join(path, 'inner'), { recursive: true });
    await git(path, 'init', '-b', 'main');
    await git(path, 'commit', '--allow-empty', '-m', 'm');
    const head = await git(path, 'rev-parse', 'HEAD');
    vi.stubEnv('GIT_NAMESPACE', 'elsewhere');
    onTestFinished(() => void vi.unstubAllEnvs());
    for (const location of [path, pathToFileURL(path).href]) {
      expect(await refs(openRemote(location))).toEqual({ [MAIN]: head });
    }
    await expect(refs(openRemote(join(path, 'inner')))).rejects.toMatchObject({ reason: 'NotFound' });
    await expect(refs(openRemote('--help'))).rejects.toMatchObject({ reason: 'NotFound' });
    vi.stubEnv('PATH', join(path, 'inner'));
    await expect(refs(openRemote(path))).rejects.toThrow('needs the git program');
  });
});

describe('on the wire', () => {
  const manifests = () =>
    Object.fromEntries(Array.from({ length: 1000 }, (_, n) => [`${n}.yaml`, hashObject('blob', `${n}`).repeat(25)]));

  it('a poll is one request, and one changed file of 1,000 is under 1 KB', async () => {
    const repository = await newRepository();
    const { url, exchanges } = await recordingProxy(repository.url);
    const [remote, store, reader] = [openRemote(url), new ObjectStore(), new ObjectStore()];
    let from = commitFiles(store, manifests());
    await move(remote, store, undefined, from);
    await remote.fetch(reader, { wants: [from], haves: [] });
    for (const parents of [[from], []]) {
      const to = commitFiles(store, { ...manifests(), '7.yaml': `changed ${parents}` }, parents);
      exchanges.length = 0;
      await move(remote, store, from, to);
      await remote.listRefs([MAIN]);
      await remote.fetch(reader, { wants: [to], haves: [from] });
      await remote.fetch(reader, { wants: [to], haves: [] });
      expect(exchanges).toHaveLength(3);
      expect(exchanges[0].sent.readUInt32BE(exchanges[0].sent.indexOf('PACK') + 8)).toBe(3);
      expect(exchanges[2].answer.length).toBeLessThan(1024);
      reader.retain([to]);
      expect(reader.hasWholeCommit(to)).toBe(true);
      from = to;
    }
    await git(repository.path, 'fsck', '--strict');
  });

  it('1,000 refs share one walk of a known tree, one push and one fetch', async () => {
    const { url, exchanges } = await recordingProxy((await newRepository()).url);
    const [remote, store, reader] = [openRemote(url), new ObjectStore(), new ObjectStore()];
    const known = commitFiles(store, manifests());
    await move(remote, store, undefined, known);
    const updates = Array.from({ length: 1000 }, (_, n) => {
      const to = store.writeCommit({ ...store.readCommit(known), message: `${n}\n` });
      return { ref: `refs/heads/work/${n}`, from: undefined, to };
    });
    const reachable = vi.spyOn(store, 'reachable');
    await remote.push(store, { updates, known: [known], atomic: true });
    expect(reachable).toHaveBeenCalledTimes(1);
    const [pushed, ...others] = exchanges.slice(1).filter(({ sent }) => sent.includes('PACK'));
    expect(pushed.sent.readUInt32BE(pushed.sent.indexOf('PACK') + 8)).toBe(1000);
    expect(others).toEqual([]);
    await remote.fetch(reader, { wants: [...(await remote.listRefs(['refs/heads/work/'])).values()], haves: [] });
    expect(updates.every(({ to }) => reader.hasWholeCommit(to))).toBe(true);
  });

  it('a rewound branch takes one request', async () => {
    const { url, exchanges } = await recordingProxy((await newRepository()).url);
    const [remote, store] = [openRemote(url), new ObjectStore()];
    const first = commitFiles(store, { a: '1' });
    const second = commitFiles(store, { a: '2' }, [first]);
    await move(remote, store, undefined, second);
    await move(remote, store, second, first);
    store.retain([second]);
    exchanges.length = 0;
    await remote.fetch(store, { wants: [first], haves: [second] });
    expect(store.hasWholeCommit(first)).toBe(true);
    expect(exchanges).toHaveLength(1);
  });

  it('a fetch starts over when its base is dropped meanwhile', async () => {
    const [remote, store, reader] = [openRemote((await newRepository()).url), new ObjectStore(), new ObjectStore()];
    const first = commitFiles(store, { a: '1', b: 'same' });
    const second = commitFiles(store, { a: '2', b: 'same' }, [first]);
    await move(remote, store, undefined, second);
    await remote.fetch(reader, { wants: [first], haves: [] });
    const fetching = remote.fetch(reader, { wants: [second], haves: [first] });
    reader.retain([]);
    await fetching;
    expect(reader.hasWholeCommit(second)).toBe(true);
  });

  it('a response cut at any byte is an error', async () => {
    const { url, exchanges } = await recordingProxy((await newRepository()).url);
    const store = new ObjectStore();
    const commit = commitFiles(store, { a: '1' });
    let reader = new ObjectStore();
    let replayed: Buffer;
    const replay = openRemote(await serve((request, response) => answerAsGit(request, response, replayed)));
    const calls = [
      (remote: Remote) => move(remote, store, undefined, commit),
      refs,
      (remote: Remote) => remote.fetch((reader = new ObjectStore()), { wants: [commit], haves: [] }),
    ];
    for (const call of calls) {
      const expected = await call(openRemote(url));
      const { answer } = exchanges.at(-1)!;
      for (let length = 0; length < answer.length; length++) {
        replayed = answer.subarray(0, length);
        await expect(call(replay)).rejects.toMatchObject({ reason: 'Protocol' });
        expect(reader.size).toBe(0);
      }
      replayed = answer;
      expect(await call(replay)).toEqual(expected);
    }
  });

  it('a server behind a proxy that drops the Git-Protocol header works, empty or not', async () => {
    const repository = await newRepository();
    const remote = openRemote((await recordingProxy(repository.url, 'git-protocol')).url);
    expect(await refs(remote)).toEqual({});
    await roundTrip(remote);
  });
});
