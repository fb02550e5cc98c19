import fc from 'fast-check';
import { expect, it } from 'vitest';
import { ObjectStore } from '../../src/git/object-store.js';
import { ShardReader } from '../../src/state/report-shards.js';
import { ReportCache, readReport, writeReportTree, writeStatusCommit } from '../../src/state/status-branch.js';

// The first three fall in one file.
const KEYS = ['/ConfigMap/a/0', '/ConfigMap/a/P', '/ConfigMap/a/p', '/ConfigMap/a/1'];
const entry = fc.constantFrom(
  { work: '1', applied: true, health: 'Healthy' },
  { work: '2', applied: true, health: 'Healthy', status: { nested: {} } },
  { work: '2', applied: false, health: 'Unknown', message: '\n  },\n' },
);

it("gives each cluster its own report, whatever the last one's held", () => {
  fc.assert(
    fc.property(fc.array(fc.dictionary(fc.constantFrom(...KEYS), entry), { minLength: 5 }), (clusters) => {
      const [store, cache] = [new ObjectStore(), new ReportCache()];
      const read = clusters.map((works) => {
        const report = { cluster: 'c', agentVersion: '1', status: {}, deletions: [], works: Object.entries(works) };
        const commit = writeStatusCommit(store, { tree: writeReportTree(store, report), cluster: 'c', now: 0 });
        return readReport(store, commit, cache).works;
      });
      expect(read.map((works) => [Object.fromEntries(works), works.size, KEYS.map((key) => works.get(key))])).toEqual(
        clusters.map((works) => [works, Object.keys(works).length, KEYS.map((key) => works[key])]),
      );
    }),
    { seed: 1, numRuns: 100 },
  );
});

it('writes the whole tree of each report, whatever the store wrote or dropped before', () => {
  const step = fc.record({
    works: fc.dictionary(fc.constantFrom(...KEYS), entry),
    started: fc.constantFrom(undefined, [[0, 'a']], [[0, 'b']], [[1, 'b']]),
    isPruned: fc.boolean(),
  });
  fc.assert(
    fc.property(fc.array(step, { minLength: 5 }), (steps) => {
      const store = new ObjectStore();
      for (const { works, started, isPruned } of steps.flatMap((each) => [each, each])) {
        const report = { cluster: 'c', status: {}, deletions: [], works: Object.entries(works), started };
        const tree = writeReportTree(store, report);
        expect([tree, store.hasWholeTree(tree)]).toEqual([writeReportTree(new ObjectStore(), report), true]);
        if (isPruned) store.retain([]);
      }
    }),
    { seed: 1, numRuns: 50 },
  );
});

it('parses only the entries that differ, and leaves a file with a repeated key to the plain reader', () => {
  const parsed = [];
  const reader = new ShardReader(
    (json) => (parsed.push(Object.keys(JSON.parse(json))), Object.entries(JSON.parse(json))),
  );
  const file = (b) => `${JSON.stringify({ a: { work: '1' }, b: { work: b } }, undefined, 2)}\n`;
  const [first, second] = ['1', '2'].map((b) => reader.read(Buffer.from(file(b))));
  expect(parsed.flat()).toEqual(['a', 'b', 'b']);
  expect(second.reports).toEqual([{ work: '1' }, { work: '2' }]);
  expect(second.indexes).toBe(first.indexes);
  expect(reader.read(Buffer.from(file('3').replace('"b"', '"a"')))).toBeUndefined();
});
