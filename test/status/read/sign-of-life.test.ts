import { expect, test } from 'vitest';
import { FleetReader } from '../../../src/fleet/fleet-reader.js';
import { STATE_REF } from '../../../src/state/refs.js';
import { overviewOf } from '../../../src/status/overview/overview.js';
import { stalenessWarnings } from '../../../src/status/read/warnings.js';
import { FleetWatcher } from '../../../src/status/read/watcher.js';
import { GatewayRig, agentKey, report, source } from '../../hub/gateway/rig.js';
import { cluster } from '../../support/manifests.js';

const annotations = { 'gitmada.io/agent-keys': agentKey.publicKey };

/** One healthy cluster, whose only report is ten minutes old. */
async function quietFleet() {
  const { rig, hub, gateway } = await GatewayRig.running(source('one', [cluster('a', { annotations })]));
  report(gateway, 'a');
  for (let count = 0; count < 75; count++) {
    gateway.heartbeat('a', { hasCurrentReport: true });
    await rig.run(8000, hub);
  }
  const watcher = new FleetWatcher(new FleetReader(rig.repo.remote('reader')), 'main', () => rig.time);
  return { rig, hub, watcher };
}

test('a quiet cluster at the gateway stays healthy, and was heard within the last minute', async () => {
  const { rig, watcher } = await quietFleet();
  const seen = await watcher.observe();
  expect([overviewOf(seen).progress.healthy, stalenessWarnings(seen, rig.time)]).toEqual([true, []]);
  expect(rig.time - seen.lastHeard.get('a')).toBeLessThanOrEqual(60_000);
});

test.each([
  ['has stopped', () => []],
  ['runs, but can be reached by nobody', (hub) => [hub]],
])('reports are not trusted when the hub %s', async (_, running) => {
  const { rig, hub, watcher } = await quietFleet();
  await rig.run(400_000, ...running(hub));
  const seen = await watcher.observe();
  const { progress, concerns } = overviewOf(seen);
  expect([seen.fleet.ledger.members.get('a').liveness, progress.healthy]).toEqual(['Reporting', false]);
  expect(concerns).toMatchObject([{ reason: 'HeartbeatOverdue', message: expect.stringContaining('at its gateway') }]);
  expect(stalenessWarnings(seen, rig.time)).toHaveLength(1);
});

test.each([
  ['is missing', (repo) => repo.setRef(STATE_REF, undefined), /gitmada\/state is missing.*Start the hub/],
  [
    'is malformed',
    (repo) => repo.commit(STATE_REF, { 'state.json': '{' }),
    /gitmada\/state cannot be read.*Start the hub/,
  ],
  ['is from a newer hub', (repo) => repo.commit(STATE_REF, { 'state.json': '{"formatVersion":9}' }), /[Uu]pgrade/],
])('readers say that the state branch %s, and not that the cluster has never reported', async (_, damage, message) => {
  const { rig, hub, gateway } = await GatewayRig.running(source('one', [cluster('a', { annotations })]));
  report(gateway, 'a');
  await rig.run(20_000, hub);
  damage(rig.repo);
  const seen = await new FleetWatcher(new FleetReader(rig.repo.remote('reader')), 'main', () => rig.time).observe();
  const { progress, concerns } = overviewOf(seen);
  expect([progress.healthy, concerns]).toMatchObject([false, [{ message: expect.stringMatching(message) }]]);
});

test('a cluster is not called healthy while the hub holds back its newer report', async () => {
  const { rig, hub, watcher } = await quietFleet();
  const runWithHeartbeats = async (count) => {
    while (count-- > 0) {
      hub.gateway.heartbeat('a', { hasCurrentReport: true });
      await rig.run(8000, hub);
    }
    return overviewOf(await watcher.observe());
  };
  rig.hook = (objects) => (objects.some(({ data }) => data.includes('ghp_secret')) ? 'declined' : undefined);
  report(hub.gateway, 'a', { health: 'Unhealthy', message: 'ghp_secret' });
  expect(await runWithHeartbeats(3)).toMatchObject({
    progress: { healthy: false },
    concerns: [{ reason: 'ReportHeld' }],
  });
  await runWithHeartbeats(10);
  report(hub.gateway, 'a');
  expect(await runWithHeartbeats(2)).toMatchObject({ progress: { healthy: true }, concerns: [] });
});
