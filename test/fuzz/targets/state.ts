import assert from 'node:assert/strict';
import { canonicalJson } from '../../../src/base/json.js';
import { parseYaml, stringifyYaml } from '../../../src/base/yaml/index.js';
import { GitError } from '../../../src/git/errors.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { hashObject } from '../../../src/git/objects/codec.js';
import { splitSignature, withSignature } from '../../../src/git/objects/signature.js';
import { listFiles, writeFiles } from '../../../src/git/trees.js';
import { StateError } from '../../../src/state/format.js';
import { readHeartbeat } from '../../../src/state/heartbeat.js';
import { readLedger } from '../../../src/state/ledger-branch.js';
import { readReport } from '../../../src/state/status-branch.js';
import { readWorkCommit } from '../../../src/state/work-branch.js';
import { encodeWork, storedWork } from '../../../src/state/work-file.js';
import { type Edit, applyEdits, editsOf, mutateText } from '../harness/mutate.js';
import { type Target, shared } from '../harness/target.js';
import { sampleFleet } from '../sample-fleet.js';
import { secretSample } from './crypto.js';
import { useState } from './state-uses.js';

/** Each branch as one value: its files by path, parsed, and under `commit` the text that is signed. */
export const stateSample = shared(async (dir) => {
  const sample = await sampleFleet(await secretSample(dir));
  const { store, commits } = sample;
  const branchOf = (commit: string) => {
    const files = listFiles(store, store.readCommit(commit).tree).map(({ path, oid }) => {
      const text = store.readBlob(oid).toString();
      return [path, path.endsWith('.json') ? JSON.parse(text) : commit === commits.work ? parseYaml(text) : text];
    });
    return { ...Object.fromEntries(files), commit: splitSignature(store.read(commit).data).payload.toString() };
  };
  const branches = Object.fromEntries(Object.entries(commits).map(([name, commit]) => [name, branchOf(commit)]));
  return { ...sample, branches };
});

/** Commits a branch with these edits, signed. A file that is set to text holds just that text. */
function commitEdited(name: string, edits: Edit[], sample) {
  const store = new ObjectStore();
  const others = Object.entries<string>(sample.commits).flatMap(([other, commit]) => (other === name ? [] : commit));
  for (const oid of sample.store.reachable(others))
    store.write(sample.store.read(oid).type, sample.store.read(oid).data);
  const { commit = '', ...files } = applyEdits(sample.branches[name], edits);
  const blobs = Object.entries(files).flatMap(([path, value]) => {
    const write = path.endsWith('.json') ? canonicalJson : stringifyYaml;
    return value === undefined
      ? []
      : [[path, store.writeBlob(typeof value === 'string' ? value : write(value))] as const];
  });
  const payload = Buffer.from(String(commit).replace(/^tree \w+/, `tree ${writeFiles(store, new Map(blobs))}`));
  const signed = store.write('commit', withSignature(payload, sample.sign(payload)));
  return { store, commits: { ...sample.commits, [name]: signed } };
}

/** Optional fields that the sample lacks. */
const FIELDS = {
  refusal: { commit: 'a', reason: 'Stale', message: 'Old.', proof: 'tree \n\nx' },
  refused: { diagnostics: [] },
  leaving: { approved: true },
  taints: [{ key: 'a', effect: 'NoExecute', since: 1e300 }],
  unhealthy: [{ clusters: 'a', since: -1e300 }],
  vacated: [{ clusters: 'a', sequence: 1 }],
  targetCluster: { clusterNames: 1, labelSelector: { matchExpressions: [null] } },
  share: { id: 'a', state: 'Claimed' },
  status: { conditions: [null], replicas: 'many', active: [{}], lastScheduleTime: 'never' },
  ...{ removed: true, suspended: true, keepWorkloads: true, everywhere: true, rebalance: true, purged: true },
  ...{ outcome: 'Lost', withdraw: 'Stop', mark: 'Failed', granted: 'a', run: 'a', firedBy: 'a', stateRepo: 'a' },
  ...{ startBy: 'never', startTime: 'never', completionTime: 'never', removedAt: 1e300, lastSuccess: 1e300 },
  ...{ healthySince: 1e300, recoveredAt: 1e300, replicas: 2 ** 31 - 1 },
};

function branch(name: string, read: (store: ObjectStore, commit: string) => unknown, rest: Partial<Target>): Target {
  return {
    corpus: stateSample,
    mutate(random, { branches }) {
      const files = branches[name];
      const path = random.oneIn(3) ? 'commit' : random.pick(Object.keys(files));
      // Using an accepted branch is far slower than refusing one, so most cases combine many edits.
      if (!random.oneIn(6)) return random.stack([], (edits) => [...edits, ...editsOf(random, files, FIELDS)]);
      return [
        {
          at: [path],
          to: mutateText(random, typeof files[path] === 'string' ? files[path] : canonicalJson(files[path])),
        },
      ];
    },
    errors: [StateError, GitError],
    read(edits, sample) {
      const { store, commits } = commitEdited(name, edits, sample);
      read(store, commits[name]);
      return { store, commits };
    },
    use: ({ store, commits }, _, sample) => useState(store, commits, sample),
    ...rest,
  };
}

const file = (path: string, text: () => string) => () => [{ at: [path], to: text() }];
const nested = (depth: number) => `${'{"a":'.repeat(depth)}1${'}'.repeat(depth)}`;
const list = (item: string, count: number) => `[${`${item},`.repeat(count - 1)}${item}]`;
const many = <Item>(length: number, item: (index: number) => Item) => Array.from({ length }, (_, index) => item(index));
const deepIn =
  (name: string, path: string, key: string) =>
  ({ branches }) => [
    { at: [path], to: canonicalJson(branches[name][path]).replaceAll(`"${key}":`, `"deep":${nested(50_000)},$&`) },
  ];
const entry = '{"work":"a","applied":true,"health":"Healthy"';

const ledger = branch('ledger', readLedger, {
  cost: 50,
  extremes: {
    'a policy of 50,000 levels': deepIn('ledger', 'policies.json', 'placement'),
    'a header of 50,000 levels': deepIn('ledger', 'ledger.json', 'epoch'),
    'a fired Job for no list of clusters': () => [
      { at: ['crons/default/tick.json', 'jobs', '0', 'variants', '0', 'targetCluster'], to: FIELDS.targetCluster },
    ],
    '200,000 members without a field': file('members.json', () => list('{}', 200_000)),
  },
});

const STATUS_FIELDS = ['replicas', 'readyReplicas', 'conditions', 'active', 'succeeded', 'startTime', 'loadBalancer'];
const MOST = 2 ** 53 - 1;

/** Sets fields in the report on each Work. */
function inEachWork(fields: (entry: any) => object) {
  return ({ branches }) =>
    Object.entries<object>(branches.status)
      .filter(([path]) => path.startsWith('works/'))
      .flatMap(([path, shard]) =>
        Object.entries(shard).map(([key, entry]) => ({ at: [path, key], to: { ...entry, ...fields(entry) } })),
      );
}

const status = branch('status', readReport, {
  cost: 50,
  extremes: {
    ...Object.fromEntries(
      [null, 'never', 1e308, [null, { type: {} }]].map((odd) => [
        `${JSON.stringify(odd)} in each field of each status`,
        inEachWork(() => ({ status: Object.fromEntries(STATUS_FIELDS.map((field) => [field, odd])) })),
      ]),
    ),
    'the most pods in a share': inEachWork(({ share }) => ({
      share: share && { ...share, state: 'Withdrawn', succeeded: MOST, failed: MOST, completionTime: 'never' },
    })),
    'the last decision': () => ['epoch', 'sequence'].map((key) => ({ at: ['agent.json', 'accepted', key], to: MOST })),
    'a status of 50,000 levels': file('works/00.json', () => `{"a":${entry},"status":${nested(50_000)}}}`),
    '200,000 deletions without a field': () => [{ at: ['agent.json', 'deletions'], to: Array(200_000).fill({}) }],
    '1,000 shards': () => many(1000, (index) => ({ at: [`works/${index}.json`], to: '{}' })),
  },
  giants: {
    '150,000 deletions': () => [
      {
        at: ['agent.json', 'deletions'],
        to: many(150_000, (n) => ({ key: `/Secret/a/${n}`, reason: 'DeleteFailed' })),
      },
    ],
    '30 MiB of APIs without a field': file('apis.json', () => list('{}', 1e7)),
    '30 MiB of brackets': file('works/00.json', () => '['.repeat(15e6) + ']'.repeat(15e6)),
    'a cluster status of 90 MiB': file('cluster.json', () => `{"conditions":${list('{}', 3e7)}}`),
    '32 shards of 3 million values': () =>
      many(32, (n) => ({ at: [`works/${n}.json`], to: `{"${n}":${entry},"status":{"a":${list('{}', 3e6)}}}}` })),
  },
  giantCaps: { cpuMs: 30_000, memoryMib: 1024 },
});

const work = branch('work', readWorkCommit, {
  cost: 50,
  extremes: { 'a Work of 50,000 levels': file('works/deep.yaml', () => nested(50_000)) },
});

const heartbeat = branch('heartbeat', readHeartbeat, { cost: 200 });

const workFile: Target = {
  corpus: async (dir) =>
    Object.entries((await stateSample(dir)).branches.work).flatMap(([path, value]) =>
      path.endsWith('.yaml') ? [value] : [],
    ),
  cost: 10,
  mutate(random, works) {
    const seed = random.pick<object>(works);
    return random.oneIn(2)
      ? mutateText(random, stringifyYaml(seed))
      : stringifyYaml(applyEdits(seed, editsOf(random, seed)));
  },
  errors: [StateError],
  read: (text) => storedWork(hashObject('blob', text), text).work,
  use(read) {
    const { id, text } = encodeWork(read);
    assert.equal(canonicalJson(storedWork(id, text).work), canonicalJson(read));
  },
};

export const stateTargets = { ledger, 'work-branch': work, 'work-file': workFile, 'status-branch': status, heartbeat };
