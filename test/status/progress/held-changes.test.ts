import { expect, test } from 'vitest';
import { resourceStatusesOf } from '../../../src/status/progress/resource-status.js';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { cluster, deployment, policy } from '../../support/manifests.js';

test('a broken resource whose deletion is held names the approval as well as its cause', async () => {
  const fleet = new InMemoryFleet();
  const rest = [cluster('a'), cluster('b'), policy('all')];
  await fleet.commit(rest, { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data' }, spec: {} });
  fleet.report('a', { about: () => ({ health: 'Unhealthy', reason: 'ClaimNotBound', message: 'No volume fits.' }) });
  fleet.report('b');
  await fleet.commit(rest);
  const { groups } = resourceStatusesOf(fleet.status).find(({ key }) => key.includes('data'));
  expect(groups.map(({ clusters, state, message }) => `${clusters.toString()}|${state}|${message}`)).toEqual([
    expect.stringMatching(/^a\|Unhealthy\|No volume fits\. Deleting the resource needs .*gitmada approve/),
    expect.stringMatching(/^b\|Held\|Deleting the resource needs /),
  ]);
});

test('a broken resource whose fix is held says what holds it', async () => {
  const fleet = new InMemoryFleet();
  await fleet.commit(cluster('a'), policy('all'), deployment('web', 1));
  const suspended = policy('all', undefined, {}, { suspension: { dispatching: true } });
  await fleet.commit(cluster('a'), suspended, deployment('web', 1, { image: 'fixed:1' }));
  fleet.report('a', { about: () => ({ health: 'Unhealthy', reason: 'CrashLoopBackOff', message: 'It exits.' }) });
  const [{ groups }] = resourceStatusesOf(fleet.status);
  expect(groups).toMatchObject([
    { state: 'Unhealthy', message: expect.stringMatching(/exits\. .*suspends dispatching/) },
  ]);
});
