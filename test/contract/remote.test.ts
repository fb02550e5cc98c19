// Runs the same cases on the simulation's git server and on real git, and compares the two on random requests.
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { remotesFrom } from '../../src/fleet/credentials/remotes.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { openRemote } from '../../src/git/open.js';
import type { Remote } from '../../src/git/remote.js';
import { type GitServer, startGitServer } from '../../src/sandbox/git-server.js';
import { commitFiles, temporaryFolder } from '../git/fixtures.js';
import { PAT, startAzureFront, startOldSsh } from '../git/old-hosts.js';
import { MemoryRepository } from '../simulation/model/repository.js';

const SEED = Number(process.env.CONTRACT_SEED ?? 1);
const [A, B, BEAT] = ['refs/heads/work/a', 'refs/heads/work/b', 'refs/gitmada/heartbeat/a'];
const ALL = ['refs/'];

const root = temporaryFolder();
let server: GitServer;
let made = 0;
let azure: Awaited<ReturnType<typeof startAzureFront>>;
let oldSsh: Awaited<ReturnType<typeof startOldSsh>>;
beforeAll(async () => {
  [server, azure, oldSsh] = await Promise.all([startGitServer({ root }), startAzureFront(root), startOldSsh(root)]);
  azure.tipsOnly = true;
});
afterAll(() => Promise.all([server, azure, oldSsh].map((each) => each.stop())));

async function onOldHost(host: { urlOf(name: string): string }, flags: object): Promise<Remote> {
  const name = `r${++made}`;
  await server.createRepository(name);
  const { main } = remotesFrom({ repo: host.urlOf(name), ...flags }, {});
  // Every writer reads first, and so learns which protocol the host speaks.
  await main.listRefs(['HEAD']);
  return main;
}

const REMOTES: Record<string, () => Promise<Remote>> = {
  memory: async () => new MemoryRepository().remote('someone'),
  'a local path': async () => openRemote((await server.createRepository(`r${++made}`)).path),
  'git http-backend': async () => openRemote((await server.createRepository(`r${++made}`)).url),
  'protocol v0, as Azure Repos narrows it': () => onOldHost(azure, { token: PAT }),
  'protocol v0 over ssh': () => onOldHost(oldSsh, oldSsh.files),
};

const store = new ObjectStore();
const first = commitFiles(store, { 'a/one': '1', two: '2' });
const second = commitFiles(store, { 'a/one': '1', two: 'two' }, [first]);
const third = commitFiles(store, { 'a/one': 'one', two: 'two' }, [second]);
const unrelated = commitFiles(store, { 'a/one': '1', other: '3' });
const COMMITS = [first, second, third, unrelated];

/** Pushes updates of `[ref, from, to]`, and returns whether each was accepted. */
async function push(remote: Remote, updates, { from = store, ...options }: any = {}) {
  const results = await remote.push(from, {
    updates: updates.map(([ref, from, to]) => ({ ref, from, to })),
    ...options,
  });
  return updates.map(([ref]) => results.get(ref).ok);
}

const refsOf = async (remote: Remote, names = ALL) => Object.fromEntries(await remote.listRefs(names));

/** What a fetch brings into an empty store, or why it fails. */
async function fetched(remote: Remote, wants, into = new ObjectStore(), haves = []) {
  const failure = await remote.fetch(into, { wants, haves }).catch(({ reason }) => reason);
  return failure ?? [...store.reachable(COMMITS)].filter((oid) => into.has(oid)).sort();
}

const treesOf = (...commits) => [...store.reachable(commits)].sort();

describe.concurrent.each(Object.keys(REMOTES))('a remote in %s', (name) => {
  const on = (title: string, run: (remote: Remote) => Promise<void>) =>
    test(title, async () => run(await REMOTES[name]()));

  on('lists refs by exact name or by prefix, in order', async (remote) => {
    expect(await refsOf(remote)).toEqual({});
    await push(
      remote,
      [B, A, `${A}b`, BEAT].map((ref) => [ref, undefined, first]),
    );
    const names = async (...asked) => [...(await remote.listRefs(asked)).keys()];
    expect(await names('refs/heads/work/')).toEqual([A, `${A}b`, B]);
    expect(await names(A, BEAT, 'refs/heads/none', 'refs/heads/work')).toEqual([BEAT, A]);
    expect(await names()).toEqual([]);
  });

  on('compares and swaps, to any commit or to none', async (remote) => {
    const steps = [
      [first, second, false],
      [undefined, first, true],
      [undefined, second, false],
      [second, third, false],
      [first, third, true],
      [first, third, false],
      [third, unrelated, true],
      [third, undefined, false],
      [unrelated, undefined, true],
      [unrelated, undefined, false],
      [undefined, undefined, true],
    ];
    for (const [from, to, ok] of steps) expect(await push(remote, [[A, from, to]]), `${from} to ${to}`).toEqual([ok]);
    expect(await refsOf(remote)).toEqual({});
  });

  on('takes each ref on its own, unless the push is atomic', async (remote) => {
    await push(remote, [[A, undefined, first]]);
    for (const stale of [undefined, second]) {
      expect(
        await push(
          remote,
          [
            [A, stale, third],
            [B, undefined, first],
          ],
          { atomic: true },
        ),
      ).toEqual([false, false]);
    }
    expect(await refsOf(remote)).toEqual({ [A]: first });
    expect(
      await push(remote, [
        [A, undefined, third],
        [B, undefined, first],
      ]),
    ).toEqual([false, true]);
    expect(
      await push(
        remote,
        [
          [A, first, second],
          [B, first, undefined],
        ],
        { atomic: true },
      ),
    ).toEqual([true, true]);
    expect(await refsOf(remote)).toEqual({ [A]: second });
  });

  on('refuses a push that leaves out a file or a parent', async (remote) => {
    expect(await push(remote, [[A, undefined, unrelated]], { known: [first] })).toEqual([false]);
    const shallow = new ObjectStore();
    const orphan = commitFiles(shallow, { three: '3' }, [first]);
    expect(await push(remote, [[A, undefined, orphan]], { from: shallow })).toEqual([false]);
    await push(remote, [[B, undefined, first]]);
    expect(await push(remote, [[A, undefined, orphan]], { from: shallow })).toEqual([true]);
    expect(await push(remote, [[A, orphan, unrelated]], { known: [first] })).toEqual([true]);
  });

  on('throws for a request that cannot be sent', async (remote) => {
    await expect(
      push(remote, [
        [A, undefined, first],
        [A, first, second],
      ]),
    ).rejects.toMatchObject({ reason: 'InvalidInput' });
    await expect(push(remote, [['refs/a..b', undefined, first]])).rejects.toMatchObject({ reason: 'InvalidInput' });
    await expect(push(remote, [[A, undefined, '1'.repeat(40)]])).rejects.toMatchObject({ reason: 'MissingObject' });
    await expect(remote.listRefs(ALL, AbortSignal.abort(new Error('Enough')))).rejects.toThrow('Enough');
  });

  on('fetches whole trees without history', async (remote) => {
    await push(remote, [[A, undefined, third]]);
    const into = new ObjectStore();
    expect(await fetched(remote, [first], into)).toEqual(treesOf(first));
    expect(await fetched(remote, [third], into, [first, unrelated])).toEqual(treesOf(first, third));
  });

  on('gives no commit that it never had, and in protocol v2 one that no ref leads to any longer', async (remote) => {
    await push(remote, [[A, undefined, first]]);
    expect(await fetched(remote, [first, second])).toBe('MissingObject');
    await push(remote, [[A, first, unrelated]]);
    expect(await fetched(remote, [first])).toEqual(name.includes('v0') ? 'MissingObject' : treesOf(first));
  });
});

test(`the model answers random requests as real git does, with seed ${SEED}`, async () => {
  const commit = fc.constantFrom(...COMMITS);
  const update = fc.tuple(
    fc.constantFrom(A, B, BEAT),
    fc.oneof({ arbitrary: fc.constant('current'), weight: 3 }, fc.constant(undefined), commit),
    fc.option(commit, { nil: undefined }),
  );
  const request = fc.record({
    updates: fc.uniqueArray(update, { minLength: 1, selector: ([ref]) => ref }),
    // A push is never both atomic and missing objects. Git 2.39 then accepts the other refs, and the model does not.
    options: fc.oneof(fc.record({ atomic: fc.boolean() }), fc.record({ known: fc.tuple(commit) })),
    want: commit,
  });
  const histories = fc.sample(fc.array(request, { minLength: 6, maxLength: 6 }), {
    seed: SEED,
    numRuns: 10,
    unbiased: true,
  });
  const outcomes = new Set();
  for (const requests of histories) {
    const remotes = [await REMOTES['a local path'](), await REMOTES.memory()];
    let refs = {};
    for (const { updates: given, want, options } of requests) {
      const updates = given.map(([ref, from, to]) => [ref, from === 'current' ? refs[ref] : from, to]);
      const play = async (remote) => ({
        taken: await push(remote, updates, options),
        refs: await refsOf(remote),
        fetched: await fetched(remote, [want]),
      });
      const [real, model] = await Promise.all(remotes.map(play));
      expect(
        model,
        JSON.stringify({ requests, refs, updates }, (_, value) =>
          COMMITS.includes(value) ? COMMITS.indexOf(value) : value,
        ),
      ).toEqual(real);
      refs = real.refs;
      for (const ok of real.taken) outcomes.add(ok);
    }
  }
  expect(outcomes.size).toBe(2);
});
