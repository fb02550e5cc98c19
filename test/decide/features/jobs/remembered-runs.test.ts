import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { RememberedRuns } from '../../../../src/api/ledger/remembered-runs.js';
import { digest } from '../../../../src/base/json.js';
import { LineTable } from '../../../../src/base/sorted-lines.js';
import { emptyLedger } from '../../../../src/decide/ledger/empty.js';
import { ObjectStore } from '../../../../src/git/object-store.js';
import { listFiles, writeFiles } from '../../../../src/git/trees.js';
import { readLedgerTree, writeLedgerTree } from '../../../../src/state/ledger-branch.js';
import { listRows } from '../../../../src/status/get/listing.js';
import { JobFleet } from '../../../support/job-fleet.js';
import { approval, cluster, divided, job, on, policy } from '../../../support/manifests.js';

const DAY = 86_400_000;
const clusters = ['a', 'b', 'c'].map((name) => cluster(name));
const over = (...names) => policy('p', undefined, { ...on(...names), ...divided() });
const copiesOn = (...names) => policy('p', undefined, on(...names));
const batch = (annotations = {}) => job('j', { completions: 4, parallelism: 2, metadata: { annotations } });
const keepFor = (rememberJobsFor) => ({
  apiVersion: 'gitmada.io/v1alpha1',
  kind: 'Fleet',
  metadata: { name: 'fleet' },
  spec: { rememberJobsFor },
});

/** A fleet from which a Job was removed after its clusters had reported these states. */
async function afterRemoval(task, placement, reported, ...more) {
  const fleet = await JobFleet.of(clusters);
  await fleet.commit(clusters, task, placement, more);
  for (const [name, state, counts] of reported) fleet.reportShares(name, 'j', state, counts);
  await fleet.commit(clusters, approval('remove', { resources: [task] }), more);
  expect([fleet.binding('j'), fleet.ledger.runs.size]).toEqual([undefined, 0]);
  for (const { metadata } of clusters) fleet.report(metadata.name);
  return fleet;
}

const jobRow = (fleet) =>
  listRows('jobs', { ...fleet.loaded, fleet: fleet.status, heartbeats: new Map(), now: fleet.now })[0].cells;
const started = (fleet) => fleet.shares('j').filter((share) => share.endsWith('Published'));

describe('a Job that comes back after years', () => {
  it.each([
    ['Complete', '4/4', over('a', 'b'), 'Complete', 'Complete'],
    ['Complete', '8/8', copiesOn('a', 'b'), 'Complete', 'Complete'],
    ['Failed', '2/4', over('a', 'b'), 'Complete', 'Failed'],
    ['Lost', '2/4', over('a', 'b'), 'Complete', 'Lost'],
    ['Cancelled', '2/4', over('a', 'b'), 'Complete', 'Claimed'],
  ])('does not run, and shows as %s with %s', async (STATUS, COMPLETIONS, placement, onA, onB) => {
    const fleet = await afterRemoval(batch(), placement, [
      ['a', onA],
      ['b', onB],
    ]);
    for (let year = 1; year <= 3; year++) {
      fleet.now += 365 * DAY;
      fleet.decide();
    }
    await fleet.commit(clusters, batch(), copiesOn('a', 'b', 'c'));
    expect(['a', 'b', 'c'].flatMap((name) => fleet.works(name))).toEqual([]);
    expect(jobRow(fleet)).toMatchObject({ STATUS, COMPLETIONS, MESSAGE: expect.stringContaining('gitmada.io/run') });
    expect(fleet.codes).toEqual([STATUS === 'Lost' ? 'JobLost' : 'JobAlreadyRan']);

    await fleet.commit(clusters);
    await fleet.commit(clusters, batch(), placement);
    expect(jobRow(fleet)).toMatchObject({ STATUS, COMPLETIONS });
  });

  it('runs only what a lost share had not reported, if it is forced', async () => {
    const fleet = await afterRemoval(batch(), over('a', 'b'), [
      ['a', 'Complete'],
      ['b', 'Lost', { succeeded: 1 }],
    ]);
    await fleet.commit(clusters, batch({ 'gitmada.io/job-handover': 'Force' }), over('b'));
    expect(started(fleet)).toEqual(['b 1×1 Published']);
    expect(fleet.works('b')[0].share.id).toMatch(/-1$/);
  });

  it('runs on new clusters only, if it is for every cluster', async () => {
    const task = batch({ 'gitmada.io/job-scope': 'EveryCluster' });
    const fleet = await afterRemoval(task, copiesOn('a', 'b'), [
      ['a', 'Complete'],
      ['b', 'Failed'],
    ]);
    fleet.now += 365 * DAY;
    await fleet.commit(clusters, task, copiesOn('a', 'b', 'c'));
    expect(started(fleet)).toEqual(['c 4×2 Published']);
  });
});

describe('rememberJobsFor', () => {
  const removed = () => afterRemoval(batch(), over('a'), [['a', 'Complete']], keepFor('30d'));

  it.each([
    [29, []],
    [31, ['a 4×2 Published']],
    [400, ['a 4×2 Published']],
  ])('decides whether a revert after %i days runs', async (days, expected) => {
    const fleet = await removed();
    fleet.now += days * DAY;
    await fleet.commit(clusters, batch(), over('a'), keepFor('30d'));
    expect(started(fleet)).toEqual(expected);
  });

  it('has the record deleted within three such periods', async () => {
    const fleet = await removed();
    for (let day = 1; day <= 90; day++) {
      fleet.now += DAY;
      await fleet.commit(clusters, cluster(`day-${day}`), keepFor('30d'));
    }
    expect(fleet.ledger.remembered).toBeUndefined();
  });
});

describe('the stored table', () => {
  const result = { outcome: 'Complete', shares: [{ clusters: ['a'], ordinal: 0, completions: 1, state: 'Complete' }] };
  const past = (from, count) =>
    Array.from({ length: count }, (_, n) => [digest(from + n), { removedAt: 2e12, result }]);
  const store = new ObjectStore();
  const filesOf = (remembered) => listFiles(store, writeLedgerTree(store, { ...emptyLedger('f'), remembered }));

  it('takes under 50 bytes a run, and one more run changes one small file', () => {
    const many = RememberedRuns.NONE.with(past(0, 20_000));
    const [before, after] = [filesOf(many), filesOf(many.with(past(-1, 1)))];
    const sizes = (files) => files.map(({ oid }) => store.readBlob(oid).length);
    expect(sizes(before).reduce((a, b) => a + b)).toBeLessThan(50 * 20_000);
    const changed = after.filter(({ oid }) => !before.some((old) => old.oid === oid));
    expect(sizes(changed).map((size) => size < 32_768)).toEqual([true]);
  });

  it.each([
    ['a line that is cut off', 'remembered-runs', (text) => text.slice(0, -3)],
    ['a damaged id', 'remembered-runs', (text) => `x${text.slice(1)}`],
    ['a result that is missing', 'remembered-results', (text) => `000000000000${text.slice(12)}`],
    ['a result that is none', 'remembered-results', (text) => text.replace('Complete', 'Done')],
  ])('is refused with %s', (_, folder, damage) => {
    const files = filesOf(RememberedRuns.NONE.with(past(0, 3))).map(({ path, oid }) => [
      path,
      path.startsWith(folder) ? store.writeBlob(damage(store.readBlob(oid).toString())) : oid,
    ]);
    expect(() => readLedgerTree(store, writeFiles(store, new Map(files)))).toThrow(/remembered-r/);
  });

  it('answers as a Map does, while it grows into more files and shrinks again', () => {
    const value = fc.option(fc.constantFrom('x', 'y z', 'w'.repeat(9000)), { nil: undefined });
    const change = fc.tuple(fc.nat(30).map(digest), value);
    const property = fc.property(fc.array(fc.array(change)), (batches) => {
      let table = LineTable.EMPTY;
      const model = new Map();
      for (const changes of batches) {
        table = table.with(changes);
        for (const [key, each] of changes) model.set(key, each);
        for (let key = 0; key <= 30; key++) expect(table.get(digest(key))).toBe(model.get(digest(key)));
      }
    });
    fc.assert(property, { seed: 1, numRuns: 30 });
  });
});
