import { afterAll, beforeAll, expect, it } from 'vitest';
import { rollout, stage } from '../decide/features/rollouts/rollout-fleet.js';
import { LiveFleet } from '../support/live-fleet.js';
import { configMap, deployment, policy } from '../support/manifests.js';

let fleet;
beforeAll(async () => {
  fleet = await LiveFleet.start(['a', 'b']);
});
afterAll(() => fleet?.stop());

const WEB = '/apis/apps/v1/namespaces/default/deployments/web';
const MAPS = '/api/v1/namespaces/default/configmaps?labelSelector=gitmada.io/fleet';
// A simulated pod with the behavior `fail` is ready for a second first, as a real one often is. The soak time catches
// it.
const STAGES = [stage('canary', ['a'], { soak: '1h' }), stage('production')];

function app(image, config, behavior = 'run') {
  const web = deployment('web', 1, { image, volumes: [{ name: 'config', configMap: { name: config } }] });
  web.spec.template.metadata.annotations = { 'sandbox.gitmada.io/behavior': behavior };
  return [web, configMap(config)];
}

async function runs(member) {
  const [web, maps] = [await fleet.live(member, WEB), await fleet.live(member, MAPS)];
  return [web?.spec.template.spec.containers[0].image, ...maps.items.map(({ metadata }) => metadata.name)].join(' ');
}

const reaches = (state) =>
  fleet.until(`the rollout is ${state}`, async () => (await fleet.view('rollouts', 'release')).status.state === state);

it('halts a bad image at the first stage, keeps the old ConfigMap where it is held, and returns on a revert', async () => {
  const files = { 'policy.yaml': policy('all'), 'app.yaml': app('web:1', 'config-2222222222') };
  await fleet.applied(await fleet.commit(files));
  await fleet.decided(await fleet.commit({ 'rollout.yaml': rollout(STAGES, { progressDeadline: '3s' }) }));
  await reaches('Complete');

  await fleet.applied(await fleet.commit({ 'app.yaml': app('web:2', 'config-4444444444', 'fail') }));
  await reaches('Halted');
  expect([await runs('a'), await runs('b')]).toEqual(['web:2 config-4444444444', 'web:1 config-2222222222']);

  for (const args of [['status'], ['plan'], ['explain', 'deployment/web'], ['wait']]) {
    // A pod that starts late is ready for a moment after the first halt, and lifts it until it fails.
    await fleet.until(`${args[0]} shows the halt`, async () => {
      const { stdout, stderr } = await fleet.gitmada(args);
      expect(stdout + stderr).toMatch(/halted.*canary \(1 of 2\).*On a, the new revision has not become healthy/i);
      return true;
    });
  }

  await fleet.copy.git(['revert', '--no-commit', 'HEAD']);
  await fleet.applied(await fleet.commit({}, 'Revert the release'));
  await reaches('Complete');
  expect(await runs('a')).toBe('web:1 config-2222222222');
  expect((await fleet.live('b', WEB)).metadata.generation).toBe(1);
});
