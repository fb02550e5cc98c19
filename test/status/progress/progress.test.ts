import { expect, test } from 'vitest';
import { ClusterSet } from '../../../src/api/ledger/cluster-set.js';
import { FleetStatus } from '../../../src/status/fleet-status.js';
import { progressOf } from '../../../src/status/progress/progress.js';
import { JobFleet } from '../../support/job-fleet.js';
import { cluster, configMap, deployment, job, namespace, on, policy } from '../../support/manifests.js';

const clusters = [cluster('a'), cluster('b')];

async function live(...objects) {
  const fleet = await JobFleet.of(clusters);
  await fleet.commit(clusters, objects);
  for (const name of ['a', 'b']) fleet.report(name);
  return fleet;
}

test('a report on an older Work does not count, and a rolling Deployment is no failure', async () => {
  const fleet = await live(policy('all'), deployment('web', 1));
  expect(progressOf(fleet.status)).toMatchObject({ healthy: true, clusters: { total: 2, done: 2, silent: 0 } });
  await fleet.commit(clusters, policy('all'), deployment('web', 2));
  fleet.report('a', { about: () => ({ health: 'Unhealthy' }) });
  expect(progressOf(fleet.status)).toMatchObject({
    applied: false,
    failed: false,
    placements: { wanted: 2, applied: 1, healthy: 0 },
  });
  fleet.report('b');
  expect(progressOf(fleet.status)).toMatchObject({
    applied: true,
    healthy: false,
    reason: 'Deployment default/web on a: No pod is ready',
  });
});

test.each([
  ['ApplyFailed', true],
  ['Conflict', true],
  ['Held', false],
  ['Starting', false],
])('an agent that says %s', async (reason, failed) => {
  const fleet = await live(policy('all'), configMap('app'));
  fleet.report('b', { about: () => ({ applied: false, reason, message: 'one\ntwo' }) });
  expect(progressOf(fleet.status)).toMatchObject({
    applied: false,
    failed,
    final: false,
    reason: 'ConfigMap default/app on b: one two',
  });
});

test('a commit that only deletes is applied once the objects are gone', async () => {
  const fleet = await live(policy('all'), configMap('app'), configMap('old'));
  await fleet.commit(clusters, policy('all'), configMap('app'));
  fleet.report('a');
  expect(progressOf(fleet.status)).toMatchObject({
    applied: false,
    reason: 'ConfigMap default/old on b: Not deleted yet',
  });
  fleet.report('b', { deletions: [{ key: '/ConfigMap/default/old', reason: 'Terminating', finalizers: ['x.io/y'] }] });
  expect(progressOf(fleet.status)).toMatchObject({
    applied: false,
    reason: expect.stringContaining('waiting for x.io/y'),
  });
  fleet.report('b');
  expect(progressOf(fleet.status).healthy).toBe(true);
});

test('what is held or has no cluster is not applied', async () => {
  const fleet = await live(namespace('shop'));
  await fleet.commit(clusters);
  expect(progressOf(fleet.status)).toMatchObject({
    applied: false,
    failed: false,
    reason: expect.stringContaining('approval'),
  });
  const nowhere = await live(policy('all', undefined, on('z')), configMap('app'));
  expect(progressOf(nowhere.status)).toMatchObject({ applied: false, placements: { wanted: 1, applied: 0 } });
});

test.each([
  ['RenderFailed', true],
  ['AGateOfTomorrow', false],
])('a wait at %s is told in its own words', async (gate, failed) => {
  const fleet = await live(policy('all'), configMap('app'));
  fleet.binding('app').waits.push({ gate, reason: 'Any', message: 'Not now', clusters: ClusterSet.of(['a']) });
  expect(progressOf(fleet.status)).toMatchObject({
    applied: false,
    failed,
    final: failed,
    reason: 'ConfigMap default/app on a: Not now',
  });
});

test('a refused source is a failure of that commit', async () => {
  const { ledger, reports } = await live();
  const refused = {
    commit: 'bad',
    diagnostics: [{ severity: 'error', code: 'X', message: 'No', file: 'a.yaml', line: 3 }],
  };
  expect(progressOf(new FleetStatus({ ...ledger, refused }, reports))).toMatchObject({
    commit: 'bad',
    failed: true,
    applied: false,
    reason: expect.stringContaining('a.yaml:3'),
  });
});

test('a silent cluster is not healthy, but the Job that it finished is', async () => {
  const fleet = await live(policy('all'), job('migrate'), configMap('app'));
  fleet.reportShares('a', 'migrate', 'Complete');
  fleet.reportShares('b', 'migrate', 'Claimed');
  for (const name of ['a', 'b']) fleet.report(name);
  expect(progressOf(fleet.status, { silent: ClusterSet.of(['a']) })).toMatchObject({
    failed: false,
    placements: { wanted: 4, applied: 4, healthy: 2 },
    clusters: { done: 0, silent: 1 },
  });
  fleet.reportShares('b', 'migrate', 'Failed');
  expect(progressOf(fleet.status)).toMatchObject({
    failed: true,
    final: true,
    reason: expect.stringContaining('Job default/migrate on b'),
  });
});
