import { describe, expect, test } from 'vitest';
import { ObjectStore } from '../../src/git/object-store.js';
import { listFiles, writeFiles } from '../../src/git/trees.js';
import { readLedger, writeLedger } from '../../src/state/ledger-branch.js';
import { readReport, writeReportTree, writeStatusCommit } from '../../src/state/status-branch.js';
import { readWorkCommit, writeWorkCommit, writeWorkTree } from '../../src/state/work-branch.js';
import { InMemoryFleet } from '../support/in-memory-fleet.js';
import { cluster, deployment, policy } from '../support/manifests.js';

const fleet = new InMemoryFleet();
await fleet.commit(cluster('a'), cluster('b'), policy('all'), deployment('web', 2));
fleet.report('a');
const report = fleet.reports.get('a');
const store = new ObjectStore();
const plain = (value) =>
  JSON.parse(
    JSON.stringify(value, (key, inner) => {
      if (key === 'commit') return undefined;
      return typeof inner === 'object' && !Array.isArray(inner) && inner?.[Symbol.iterator] ? [...inner] : inner;
    }),
  );

/** The same commit, with its files changed in place by `edit`. */
function edited(commit, edit) {
  const old = store.readCommit(commit);
  const files = Object.fromEntries(
    listFiles(store, old.tree).map(({ path, oid }) => [path, store.readBlob(oid).toString()]),
  );
  edit(files);
  const blobs = Object.entries(files).map(([path, text]) => [path, store.writeBlob(text)]);
  return store.writeCommit({ ...old, tree: writeFiles(store, new Map(blobs)) });
}

const withFields = (text, fields) => JSON.stringify({ ...JSON.parse(text), ...fields });
const refusal = (reason) => expect.objectContaining({ name: 'StateError', reason });
const { work } = fleet.binding('web').released[0];
const workCommit = writeWorkCommit(store, {
  tree: writeWorkTree(store, { heartbeatSeconds: 10 }, [work]),
  stamp: report.accepted,
  now: 0,
});
const statusCommit = writeStatusCommit(store, { tree: writeReportTree(store, report), cluster: 'a', now: 0 });

describe.each([
  ['the ledger', 'ledger.json', readLedger, writeLedger(store, fleet.ledger, { now: 0 })],
  ['a work branch', 'settings.json', readWorkCommit, workCommit],
  ['a status branch', 'agent.json', readReport, statusCommit],
])('%s', (_, header, read, commit) => {
  test('is refused if its format is newer, whatever else it holds', () => {
    const newer = edited(commit, (files) => (files[header] = '{"formatVersion": 2}'));
    expect(() => read(store, newer)).toThrow(refusal('NewerFormat'));
  });

  test('is read without the fields and files that a later release may add', () => {
    const later = edited(commit, (files) => {
      for (const path of Object.keys(files).filter((each) => each === header || each.startsWith('bindings/'))) {
        files[path] = withFields(files[path], { novelty: [1] });
      }
      files['novelty.json'] = '{}';
    });
    expect(plain(read(store, later))).toEqual(plain(read(store, commit)));
  });

  test.each([undefined, '', 'null', '[]', '{"formatVersion": 1}'])(
    'is malformed, not empty, with the header %j',
    (text) => {
      const broken = edited(commit, (files) => (text === undefined ? delete files[header] : (files[header] = text)));
      expect(() => read(store, broken)).toThrow(refusal('Malformed'));
    },
  );
});

test('a report comes back as it was written, and finds each Work by its key', () => {
  const read = readReport(store, statusCommit);
  expect(plain(read)).toEqual(plain(report));
  expect(read.works.get('apps/Deployment/default/web')).toMatchObject({ work: work.id, applied: true });
});

test('a report whose works cannot be read is malformed, not empty', () => {
  const broken = edited(statusCommit, (files) => {
    for (const path of Object.keys(files)) if (path.startsWith('works/')) delete files[path];
    files.works = 'none';
  });
  expect(() => readReport(store, broken)).toThrow(refusal('Malformed'));
});

test.each([
  ['a second Work for one object', work.text],
  ['a file that is no Work', 'kind: ConfigMap'],
  ['a namespace that is no text', work.text.replace('namespace: default', 'namespace: {}')],
])('a work branch with %s is refused whole', (_, text) => {
  const broken = edited(workCommit, (files) => (files['works/extra.yaml'] = text));
  expect(() => readWorkCommit(store, broken)).toThrow(refusal('Malformed'));
});

test.each(['agent.json', 'cluster.json', 'works/00.json'])('a report with too many values in %s is refused', (path) => {
  const withNovelty = (novelty) =>
    edited(statusCommit, (files) => {
      const entry = { work: 'a', applied: true, health: 'Healthy', novelty };
      files[path] = withFields(files[path] ?? '{}', { novelty: entry });
    });
  expect(() => readReport(store, withNovelty(Array(500_000).fill({})))).toThrow('more than 500000 values');
  expect(readReport(store, withNovelty('\\",[{'.repeat(500_000))).cluster).toBe('a');
});

test('a ledger that nests too deeply to be written again is refused', () => {
  const deep = edited(writeLedger(store, fleet.ledger, { now: 0 }), (files) => {
    files['policies.json'] = files['policies.json'].replace(
      '"placement"',
      `"a":${'['.repeat(5e4)}${']'.repeat(5e4)},$&`,
    );
  });
  expect(() => readLedger(store, deep)).toThrow('levels deep');
});

test.each([
  ['a policy that was edited', 'policies.json', (text) => text.replace('"placement": {}', '"placement": null')],
  ['a source tree that is no id', 'ledger.json', (text) => withFields(text, { source: { commit: '', tree: '' } })],
  ['one binding twice', 'bindings/copy.json', (_, files) => files['bindings/default/Deployment.apps/web.json']],
])('a ledger with %s is refused', (_, path, edit) => {
  const broken = edited(
    writeLedger(store, fleet.ledger, { now: 0 }),
    (files) => (files[path] = edit(files[path], files)),
  );
  expect(() => readLedger(store, broken)).toThrow(refusal('Malformed'));
});

test('a report of a decision that no recovery could count on from is refused', () => {
  const accepted = { ...report.accepted, epoch: Number.MAX_SAFE_INTEGER };
  const last = edited(statusCommit, (files) => (files['agent.json'] = withFields(files['agent.json'], { accepted })));
  expect(() => readReport(store, last)).toThrow(refusal('Malformed'));
});
