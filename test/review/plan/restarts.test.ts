import { expect, test } from 'vitest';
import { resourceStatusesOf } from '../../../src/status/progress/resource-status.js';
import { RolloutFleet } from '../../decide/features/rollouts/rollout-fleet.js';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { configMap, deployment, on, policy } from '../../support/manifests.js';
import { planOn, rollout } from '../plan-rig.js';

const config = (value, metadata = {}) => configMap('settings', { value }, metadata);
const reader = (name, annotations = { 'gitmada.io/restart-on-change': 'true' }) =>
  deployment(name, 1, { metadata: { annotations }, volumes: [{ name: 'v', configMap: { name: 'settings' } }] });
const fixed = [policy('all', undefined, on('a', 'b')), rollout('a')];
const running = () => RolloutFleet.running('ab', fixed, config('1'), reader('web'), reader('other', {}));

test('a plan names the workloads that roll, also where a Rollout holds the change', async () => {
  const fleet = await running();
  const restartsFor = async (...objects) => (await planOn(fleet, fleet.clusters, fixed, objects)).restarts;
  expect(await restartsFor(config('2'), reader('web'), reader('other'))).toMatchObject([
    {
      resource: { name: 'web' },
      clusters: ['a', 'b'],
      message: 'The pods roll, because ConfigMap default/settings changes',
    },
  ]);
  expect(await restartsFor(config('1', { labels: { a: 'b' } }), reader('web'), reader('other', {}))).toEqual([]);
});

test('the workload is pending until its ConfigMap is reported, and its failed roll halts the Rollout of that', async () => {
  const fleet = await running();
  await fleet.push(config('2'), reader('web'), reader('other', {}));
  const statesOf = (name) =>
    resourceStatusesOf(fleet.status)
      .find(({ binding }) => binding.resource.name === name)
      .groups.map(({ state, clusters }) => `${state} ${clusters.names.join()}`);
  expect([statesOf('web'), statesOf('other')]).toEqual([['Pending a', 'Healthy b'], ['Healthy a,b']]);

  const failed = { health: 'Unhealthy', reason: 'ProgressDeadlineExceeded', message: 'No progress' };
  InMemoryFleet.prototype.report.call(fleet, 'a', {
    about: ({ manifest }) => manifest.metadata.name === 'web' && failed,
  });
  fleet.decide();
  expect(fleet.record).toMatchObject({ state: 'Halted', message: expect.stringContaining('Deployment default/web') });
  expect(fleet.manifest('b', 'settings').data.value).toBe('1');
});

test('an older agent is not given the annotation', async () => {
  const fleet = await running();
  InMemoryFleet.prototype.report.call(fleet, 'a', { features: [] });
  await fleet.push(config('1'), reader('web'), reader('other'));
  expect(fleet.waits('other')).toEqual(['AgentUpgrade/AgentTooOld on a']);
});
