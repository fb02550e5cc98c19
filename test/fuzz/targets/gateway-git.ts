import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { serveReceivePack } from '../../../src/gateway/git/receive-pack.js';
import { REPORT_LIMITS } from '../../../src/gateway/git/report-pack.js';
import { BadGitRequest } from '../../../src/gateway/git/request.js';
import { MAX_FETCH_LINES, serveUploadPack } from '../../../src/gateway/git/upload-pack.js';
import { GitError } from '../../../src/git/errors.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { hashObject } from '../../../src/git/objects/codec.js';
import { readPack } from '../../../src/git/pack/reader.js';
import { writePack } from '../../../src/git/pack/writer.js';
import { decodeFetch } from '../../../src/git/protocol/fetch-format.js';
import { decodePush, encodePush } from '../../../src/git/protocol/push-format.js';
import { FETCH_V2, encodeFetch, encodeListRefs } from '../../../src/git/protocol/v2.js';
import { writeFiles } from '../../../src/git/trees.js';
import { StateError } from '../../../src/state/format.js';
import { statusRef, workRef } from '../../../src/state/refs.js';
import {
  StateTreeReader,
  StateTreeWriter,
  allCommits,
  readStateStamp,
  writeStateBranchCommit,
} from '../../../src/state/state-branch.js';
import { mutateBytes, mutateList, mutateText } from '../harness/mutate.js';
import type { FuzzRandom } from '../harness/random.js';
import { type Target, refuse, shared } from '../harness/target.js';
import { mutateAnswer } from './git-wire.js';
import { BLOB, OFFSET_DELTA, REF_DELTA, bodyOf, entriesOf, mutatePack, varint, withChecksum } from './pack-entries.js';

const SECRET = 'only for b';
const author = { name: 'gitmada', email: 'gitmada@example.com' };
const lines = (seed: string) =>
  Array.from({ length: 8 }, (_, n) => createHash('sha1').update(`${seed}${n}`).digest('hex')).join('\n');

function commit(store: ObjectStore, files: Record<string, string>, parents: string[] = []): string {
  const tree = writeFiles(store, new Map(Object.entries(files).map(([path, text]) => [path, store.writeBlob(text)])));
  return store.writeCommit({ tree, parents, message: 'm\n', author, time: 0 });
}

class ListingStore extends ObjectStore {
  readonly oids = new Set<string>();

  override write(type, data) {
    const oid = super.write(type, data);
    this.oids.add(oid);
    return oid;
  }
}

function copyOf(store: ObjectStore, oids: Iterable<string>): ListingStore {
  const copy = new ListingStore();
  for (const oid of oids) copy.write(store.read(oid).type, store.read(oid).data);
  return copy;
}

/** A gateway with two clusters. The fuzzer speaks for `a`, and knows the id of everything that belongs to `b`. */
const fleet = shared(() => {
  const store = new ObjectStore();
  const earlier = commit(store, { 'works/web.yaml': lines('web') });
  const a = {
    work: commit(store, { 'works/web.yaml': `${lines('web')}!`, 'works/db.yaml': lines('db') }, [earlier]),
    earlier: [earlier],
    status: commit(store, { 'agent.json': '{}', 'works/00.json': lines('report') }),
  };
  const b = {
    work: commit(store, { 'works/web.yaml': `${lines('web')}${SECRET}` }),
    earlier: [],
    status: commit(store, { 'works/00.json': `${lines('report')}${SECRET}` }),
  };
  const [own, foreign] = [a, b].map((commits) => [...store.reachable(allCommits(commits))]);
  const service = { store, tipsOf: () => a, commitsOf: () => allCommits(a) };
  return { store, a, b, own, foreign, service };
});

type Fleet = ReturnType<typeof fleet>;

const fetchRequest: Target = {
  corpus: fleet,
  cost: 2,
  mutate(random, { a, own, foreign }: Fleet) {
    const ids = () => random.stack([], (some) => [...some, random.pick(random.pick([allCommits(a), own, foreign]))]);
    const seed = random.oneIn(10) ? encodeListRefs(['refs/']) : encodeFetch(ids(), ids());
    return random.oneIn(2) ? seed : mutateAnswer(random, seed);
  },
  extremes: {
    'the most wants': ({ own }) => encodeFetch(Array(MAX_FETCH_LINES - 10).fill(own.at(-1)), []),
    '128 KiB of empty packets': () => Buffer.alloc(2 ** 17, '0004'),
  },
  errors: [BadGitRequest],
  read: (body, { service }) => serveUploadPack(service, 'a', body),
  use(answer: Buffer, body: Buffer, { store, own, foreign }: Fleet) {
    if (!answer.includes('packfile\n')) {
      for (const oid of foreign) assert.ok(!answer.includes(oid) || body.includes(oid), "another cluster's id");
      return;
    }
    // This fails too for a delta against another cluster's file.
    for (const oid of readPack(decodeFetch(answer, FETCH_V2), copyOf(store, own)).keys())
      assert.ok(own.includes(oid), "another cluster's object");
  },
};

const MODES = ['100644', '100644', '40000', '040000', '100755', '100664', '120000', '160000'];
const NAMES = ['a', 'a.json', 'a-', 'a0', 'works', '.git', 'git~1', '.gitmodules', 'A', '..', '', 'a/b', 'nul'];

/** A tree as bytes, in any order and with any names, which `writeTree` would refuse. */
const rawTree = (store: ObjectStore, entries: readonly { mode: string; name: string; oid: string }[]) =>
  store.write(
    'tree',
    Buffer.concat(
      entries.flatMap(({ mode, name, oid }) => [Buffer.from(`${mode} ${name}\0`), Buffer.from(oid, 'hex')]),
    ),
  );

/** Changes one object at or under `oid`, and the ids above it, so that the change gets past the checksums. */
function mutateObject(random: FuzzRandom, store: ObjectStore, oid: string, others: readonly string[]): string {
  const object = store.has(oid) ? store.read(oid) : undefined;
  if (!object) return oid;
  const text = object.data.toString('latin1');
  if (object.type === 'commit' && !random.oneIn(5)) {
    const changed = text.replace(/(?<=^tree )\w{40}/, (tree) => mutateObject(random, store, tree, others));
    return store.write('commit', Buffer.from(changed, 'latin1'));
  }
  if (object.type !== 'tree' || random.oneIn(10)) return store.write(object.type, mutateBytes(random, object.data));
  const entries = [...text.matchAll(/(\d+) ([^\0]*)\0(.{20})/gs)].map(([, mode, name, id]) => ({
    mode,
    name,
    oid: Buffer.from(id, 'latin1').toString('hex'),
  }));
  const change = (entry) =>
    random.choose(
      ...Array(3).fill(() => ({ ...entry, oid: mutateObject(random, store, entry.oid, others) })),
      () => ({ ...entry, oid: random.pick(others) }),
      () => ({ ...entry, mode: random.pick(MODES) }),
      () => ({
        ...entry,
        name: random.choose(
          () => random.pick([...NAMES, ...entries.map(({ name }) => name)]),
          () => mutateText(random, entry.name),
        ),
      }),
    );
  return rawTree(store, mutateList(random, entries, change));
}

const push = ({ a }: Fleet, to: string, pack: Buffer, ref = statusRef('a')) =>
  Buffer.concat([encodePush([{ ref, from: a.status, to }], false), pack]);

/** Each instruction byte 0x80 of a delta copies 64 KiB. */
const swelling = (count: number, bytes: number) => (corpus: Fleet) => {
  const data = Buffer.from([...varint(65_536), ...varint(bytes), ...Buffer.alloc(bytes / 65_536, 0x80)]);
  const deltas = Array.from({ length: count }, (_, index) => ({ code: OFFSET_DELTA, base: index + 1, data }));
  return push(corpus, corpus.a.work, withChecksum(bodyOf([{ code: BLOB, data: Buffer.alloc(65_536) }, ...deltas])));
};

/** Whatever the gateway takes ends up on the git host, which may check it as strictly as this. */
function assertGitAccepts(store: ObjectStore, tree: string, dir: string): void {
  const objects = new Set([tree]);
  for (const oid of objects)
    if (store.read(oid).type === 'tree') for (const entry of store.readTree(oid)) objects.add(entry.oid);
  const input = writePack(store, objects);
  execFileSync('git', ['-C', dir, 'unpack-objects', '-n', '-q', '--strict'], { input, stdio: 'pipe' });
}

const pushRequest: Target = {
  corpus: (dir) => ({ ...fleet(dir), repository: bareRepository(dir), checked: new Set() }),
  cost: 10,
  mutate(random, corpus: Fleet) {
    const { store, a, own, foreign } = corpus;
    const mine = new ListingStore();
    const report = commit(mine, { 'agent.json': '{}', 'works/00.json': '1', 'works/01.json': '2' }, [a.status]);
    const to = random.oneIn(4)
      ? report
      : random.stack(report, (oid) => mutateObject(random, mine, oid, [...own, ...foreign]));
    const pack = writePack(mine, mine.oids);
    const base = random.pick(foreign);
    const size = store.read(base).data.length;
    const copy = Buffer.from([...varint(size), ...varint(size), 0xb0, size % 256, size >> 8]);
    const stolen = { code: REF_DELTA, base: Buffer.from(base, 'hex'), data: copy };
    return random.choose(
      ...Array(3).fill(() => push(corpus, to, pack)),
      () => push(corpus, to, withChecksum(mutatePack(random, pack))),
      () => push(corpus, to, withChecksum(bodyOf([...entriesOf(pack), stolen]))),
      () => push(corpus, random.pick([to, base]), pack, random.pick([statusRef('a'), statusRef('b'), workRef('a')])),
      () => Buffer.concat([mutateAnswer(random, push(corpus, to, Buffer.alloc(0))), pack]),
    );
  },
  extremes: {
    'a delta to 16 GiB': swelling(1, 2 ** 34),
    '200 deltas to 15 MiB each': swelling(200, 15 * 2 ** 20),
    'two million objects': (corpus) =>
      push(corpus, corpus.a.work, Buffer.from('PACK\0\0\0\x02\0\x1e\x84\x80', 'latin1')),
    '16 MiB of empty packets': () => Buffer.alloc(2 ** 24, '0004'),
  },
  errors: [BadGitRequest],
  async read(body, { service }) {
    let taken;
    const pushStatus = async (_, given) => ((taken = given), { ok: true } as const);
    const answer = await serveReceivePack({ ...service, pushStatus }, 'a', body, new AbortController().signal);
    assert.ok(!answer.includes(SECRET));
    return taken ? { ...taken, answer } : refuse('refused');
  },
  use({ from, to, objects, answer }, body, { a, foreign, repository, checked }) {
    assert.ok(from === a.status && body.includes(` ${statusRef('a')}`));
    if (body.includes('side-band-64k '))
      assert.ok(decodePush(answer, [{ ref: statusRef('a'), from, to }]).get(statusRef('a')).ok);
    assert.ok(objects.size <= REPORT_LIMITS.entries + 2);
    const store = new ObjectStore();
    for (const [oid, { type, data }] of objects) {
      assert.ok(!foreign.includes(oid), "another cluster's object");
      assert.equal(store.write(type, data), oid);
    }
    assert.ok(store.hasWholeCommit(to));
    // The report must survive the trip through gitmada/state.
    const clusters = new Map([['a', { work: undefined, earlier: [], status: to }]]);
    const tree = new StateTreeWriter().write(store, clusters);
    assert.deepEqual(
      new StateTreeReader().read(store, writeStateBranchCommit(store, { tree, previous: undefined, stamp: STAMP })),
      clusters,
    );
    const files = store.readCommit(to).tree;
    if (!checked.has(files)) assertGitAccepts(store, files, repository);
    checked.add(files);
  },
};

function bareRepository(dir: string): string {
  execFileSync('git', ['init', '--quiet', '--bare', `${dir}/reports.git`]);
  return `${dir}/reports.git`;
}

const STAMP = {
  serial: 7,
  time: 1e12,
  ledgerCommit: 'a'.repeat(40),
  gateway: 'abc',
  recentPushes: [10, 2000],
  bytes: 9,
};

const stateBranch: Target = {
  corpus: fleet,
  cost: 4,
  mutate(random, { store: from, a, b, own, foreign }: Fleet) {
    const store = copyOf(from, [...own, ...foreign]);
    const tree = new StateTreeWriter().write(store, new Map(Object.entries({ a, b })));
    const sound = writeStateBranchCommit(store, { tree, previous: undefined, stamp: STAMP });
    const others = [...store.oids];
    const tip = random.stack(sound, (oid) => mutateObject(random, store, oid, others));
    return { tip, objects: [...store.oids].map((oid) => store.read(oid)) };
  },
  extremes: {
    'folders that list each other 100 times': () => {
      const store = new ListingStore();
      const header = { name: 'state.json', mode: '100644', oid: store.writeBlob('{"formatVersion":1}') };
      let oid = store.writeTree([]);
      for (let level = 0; level < 5; level++)
        oid = store.writeTree(Array.from({ length: 100 }, (_, n) => ({ name: `_${n}`, mode: '40000', oid })));
      const tree = store.writeTree([header, { name: 'clusters', mode: '40000', oid }]);
      const tip = writeStateBranchCommit(store, { tree, previous: undefined, stamp: STAMP });
      return { tip, objects: [...store.oids].map((each) => store.read(each)) };
    },
  },
  errors: [StateError],
  read({ tip, objects }) {
    const store = new ObjectStore();
    for (const { type, data } of objects) store.write(type, data);
    // A fetch keeps no commit that is not whole.
    if (!isWhole(store, tip)) refuse('not fetched');
    return { store, clusters: new StateTreeReader().read(store, tip), stamp: readStateStamp(store, tip) };
  },
  use({ store, clusters, stamp }) {
    for (const count of [stamp.serial, stamp.bytes, ...stamp.recentPushes])
      assert.ok(Number.isSafeInteger(count) && count >= 0);
    for (const commits of clusters.values())
      for (const oid of allCommits(commits))
        assert.ok(hashObject('commit', store.read(oid).data) === oid && store.hasWholeCommit(oid));
    // A hub writes back what it has read.
    const tip = writeStateBranchCommit(store, {
      tree: new StateTreeWriter().write(store, clusters),
      previous: undefined,
      stamp,
    });
    const sorted = (all) =>
      [...all]
        .flatMap(([name, { work, status, earlier }]) =>
          work || status ? [[name, work, status, new Set(earlier)]] : [],
        )
        .sort();
    assert.deepEqual(sorted(new StateTreeReader().read(store, tip)), sorted(clusters));
  },
};

function isWhole(store: ObjectStore, tip: string): boolean {
  try {
    return store.hasWholeCommit(tip);
  } catch (error) {
    if (error instanceof GitError) return false;
    throw error;
  }
}

export const gatewayGitTargets = {
  'fetch-request': fetchRequest,
  'push-request': pushRequest,
  'state-branch': stateBranch,
};
