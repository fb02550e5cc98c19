import { expect, test } from 'vitest';
import { LEDGER_REF } from '../../src/state/refs.js';
import { HOUR, MINUTE, imageOf, rollout, scaler, stage, web } from '../decide/features/rollouts/rollout-fleet.js';
import { cluster, policy } from '../support/manifests.js';
import { HubRig } from './rig.js';

const WEB = 'apps/Deployment/default/web';
const STAGES = rollout([stage('canary', ['a', 'b'], { maxUnavailable: 1 }), stage('production')]);
const base = (names = 'abc') => [[...names].map((name) => cluster(name)), policy('all')];

/** Every step is taken by a new hub, and every source commit is force-pushed without a parent. */
class Rig {
  constructor(hub) {
    this.hub = hub;
  }

  static async running(...objects) {
    const rig = new Rig(await HubRig.create({ usesGit: 'whenNeeded' }));
    await rig.push(base());
    await rig.reportFrom('a', 'b', 'c');
    await rig.push(base(), objects);
    for (const name of 'abc') await rig.reportFrom(name);
    return rig;
  }

  step(options = {}) {
    return this.hub.hub({ intervalMs: undefined, ...options }).step();
  }

  async push(...objects) {
    await this.hub.commit(objects);
    await this.step();
  }

  async reportFrom(...names) {
    for (const name of names) {
      const entries = [...(await this.hub.work(name)).works].map(([key, { id, work }]) => {
        const health = imageOf(work.manifest).includes('bad') ? 'Unhealthy' : 'Healthy';
        return [key, { work: id, applied: true, health }];
      });
      await this.hub.report(name, { works: new Map(entries) });
    }
    await this.step();
  }

  async manifest(name) {
    return (await this.hub.work(name)).works.get(WEB)?.work.manifest;
  }

  async versions(names = 'abc') {
    const tags = [];
    for (const name of names) tags.push(imageOf(await this.manifest(name))?.slice(4) ?? '-');
    return tags.join(' ');
  }

  async state() {
    return (await this.hub.ledger()).rollouts.get('release').state;
  }

  async halt() {
    await this.push(base(), STAGES, web('bad'));
    await this.reportFrom('a');
    this.hub.time += 10 * MINUTE;
    await this.step();
    expect(await this.state()).toBe('Halted');
    expect(await this.versions()).toBe('bad 1 1');
  }
}

test('the last completed revision outlives restarts, a force-push and gc', async () => {
  const rig = await Rig.running(STAGES, web(1));
  await rig.halt();
  // The ledger's history is cut from time to time, so its latest tree must hold the old source.
  expect(await rig.hub.git('ls-tree', '-r', '--name-only', LEDGER_REF)).toMatch(/^stable\/\w+\/all.yaml$/m);
  await rig.hub.git('gc', '--prune=now', '--quiet');
  await rig.push(base('abcd'), STAGES, web('bad'));
  expect(await rig.versions('abcd')).toBe('bad 1 1 1');
  await rig.push(base('abcd'), STAGES, web(1));
  expect(await rig.state()).toBe('Complete');
  expect(await rig.versions('abcd')).toBe('1 1 1 1');
});

test('a Rollout that comes with a change falls back on the source before it', async () => {
  const rig = await Rig.running(web(1));
  await rig.halt();
  await rig.push(base('abcd'), STAGES, web('bad'));
  expect(await rig.versions('abcd')).toBe('bad 1 1 1');
  await rig.push(base('abcd'), STAGES, web(1));
  expect(await rig.state()).toBe('Complete');
  expect(await rig.versions('abcd')).toBe('1 1 1 1');
});

test('recovery lets no halted revision out, whichever clusters report again', async () => {
  const rig = await Rig.running(STAGES, web(1));
  await rig.halt();
  await rig.hub.force(LEDGER_REF, undefined);
  await rig.step({ recover: true });
  await rig.reportFrom('b', 'c');
  rig.hub.time += HOUR;
  await rig.step();
  expect(await rig.state()).toBe('Halted');
  expect(await rig.versions()).toBe('bad 1 1');
  await rig.reportFrom('a');
  expect(await rig.state()).toBe('Halted');
  expect(await rig.versions()).toBe('bad 1 1');

  await rig.push(base(), STAGES, web(1));
  await rig.reportFrom('a');
  expect(await rig.state()).toBe('Complete');
  expect(await rig.versions()).toBe('1 1 1');
});

test('after recovery, a later stage that reports first does not go first', async () => {
  const rig = await Rig.running(STAGES, web(1));
  await rig.push(base(), STAGES, web(2));
  await rig.hub.force(LEDGER_REF, undefined);
  await rig.step({ recover: true });
  await rig.reportFrom('c');
  expect(await rig.state()).toBe('Waiting');
  expect(await rig.versions()).toBe('2 1 1');
  await rig.reportFrom('a', 'b');
  expect(await rig.versions()).toBe('2 2 1');
});

test('recovery at rest keeps a rollout complete, and the count that a CronFederatedHPA has set', async () => {
  const rig = await Rig.running(STAGES, web(1), scaler([{ name: 'day', schedule: '0 8 * * *', targetReplicas: 9 }]));
  const recovered = async () => {
    await rig.hub.force(LEDGER_REF, undefined);
    await rig.step({ recover: true });
    return [await rig.state(), (await rig.manifest('a')).spec.replicas];
  };
  expect(await recovered()).toEqual(['Complete', 2]);
  rig.hub.time += 9 * HOUR;
  await rig.reportFrom('a', 'b', 'c');
  expect(await recovered()).toEqual(['Complete', 9]);
});
