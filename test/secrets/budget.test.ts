import { afterEach, beforeEach, expect, test } from 'vitest';
import { unseal } from '../../src/agent/apply/unseal.js';
import { systemClock } from '../../src/runtime/clock.js';
import { SEALING_BUDGET, SealingBudget } from '../../src/secrets/budget.js';
import { LEDGER_REF } from '../../src/state/refs.js';
import { encodeWork } from '../../src/state/work-file.js';
import { HubRig } from '../hub/rig.js';
import { cluster, configMap, deployment, on, policy } from '../support/manifests.js';
import { keyed, useKeys } from './keys.js';
import { secret } from '../support/secrets.js';

const { key } = useKeys();
const NAMES = ['s1', 's2', 's3'];
const defaults = { ...SEALING_BUDGET };
const both = () => [keyed('a', key('a')), keyed('b', key('b'))];
const secrets = (password) => NAMES.map((name) => secret(name, { password }));
const user = (image, replicas = 1) => deployment('web', replicas, { image, imagePullSecrets: [{ name: 's3' }] });

beforeEach(() => void Object.assign(SEALING_BUDGET, { seals: 2 }));
afterEach(() => void Object.assign(SEALING_BUDGET, defaults));

/** With these objects published whole. */
async function start(objects) {
  const rig = await HubRig.create({ usesGit: 'whenNeeded' });
  await rig.commit(objects);
  await rig.hub({ intervalMs: undefined }).step();
  const manifests = async (name) =>
    new Map([...(await rig.work(name)).works].map(([at, { work }]) => [at, work.manifest]));
  return {
    rig,
    hub: rig.hub(),
    /** Each Secret's password on a cluster, marked if it is in the clear. */
    async passwords(name = 'a') {
      const found = await manifests(name);
      const read = async (manifest) =>
        manifest &&
        `${manifest.sealedData ? '' : 'clear '}${atob((await unseal(manifest, key(name).file)).data.password)}`;
      return Promise.all(NAMES.map((each) => read(found.get(`/Secret/default/${each}`))));
    },
    async web() {
      const { replicas, template } = (await manifests('a')).get('apps/Deployment/default/web').spec;
      return [template.spec.containers[0].image, replicas];
    },
  };
}

test('a hub that runs once seals everything', async () => {
  const { passwords } = await start([...both(), policy('all'), ...secrets('old')]);
  expect([await passwords('a'), await passwords('b')]).toEqual([Array(3).fill('old'), Array(3).fill('old')]);
});

test('new Secrets go out over several steps, each with a reason, and hold up nothing else', async () => {
  const { rig, hub, passwords } = await start([...both(), policy('all')]);
  await rig.commit([...both(), policy('all'), ...secrets('new'), configMap('app', { value: 'x' })]);
  const { wakeAt, diagnostics } = await hub.step();
  expect(await passwords()).toEqual(['new', undefined, undefined]);
  expect(await rig.value('a')).toBe('x');
  expect(wakeAt).toEqual(rig.time);
  expect(diagnostics).toContainEqual(expect.objectContaining({ code: 'SealsPending', severity: 'warning' }));
  expect((await rig.ledger()).bindings.get('/Secret/default/s3').waits).toMatchObject([
    { gate: 'Sealing', reason: 'AwaitingSeal', clusters: { names: ['a', 'b'] } },
  ]);

  await rig.hub().step();
  expect((await hub.step()).wakeAt).toBeUndefined();
  expect([await passwords('a'), await passwords('b')]).toEqual([Array(3).fill('new'), Array(3).fill('new')]);
  expect([...(await rig.ledger()).bindings.values()].flatMap(({ waits }) => waits)).toEqual([]);
});

test.each([
  ['bytes', () => (Object.assign(SEALING_BUDGET, { seals: Infinity, bytes: 1 }), {})],
  ['time', () => (Object.assign(SEALING_BUDGET, { seals: Infinity, ms: 0 }), { clock: systemClock })],
])('a step that is out of %s still makes one seal', async (_, limit) => {
  const { rig, passwords } = await start([...both(), policy('all')]);
  await rig.commit([...both(), policy('all'), ...secrets('new')]);
  await rig.hub(limit()).step();
  expect([...(await passwords('a')), ...(await passwords('b'))].filter(Boolean)).toEqual(['new']);
});

test("a workload's new revision goes out with its Secret's new value, and its replicas do not wait", async () => {
  const { rig, hub, passwords, web } = await start([...both(), policy('all'), ...secrets('old'), user('web:1')]);
  await rig.commit([...both(), policy('all'), ...secrets('new'), user('web:1', 2)]);
  await hub.step();
  expect(await passwords()).toEqual(['new', 'old', 'old']);
  expect(await web()).toEqual(['web:1', 2]);
  await rig.commit([...both(), policy('all'), ...secrets('new'), user('web:2', 2)]);
  await hub.step();
  expect(await passwords()).toEqual(['new', 'new', 'old']);
  expect(await web()).toEqual(['web:1', 2]);
  await hub.step();
  expect(await passwords()).toEqual(['new', 'new', 'new']);
  expect(await web()).toEqual(['web:2', 2]);
});

test('a Secret that is out in the clear stays until it is sealed, and a change goes before it', async () => {
  const { rig, hub, passwords } = await start([cluster('a'), cluster('b'), policy('all'), ...secrets('old')]);
  await rig.commit([...both(), policy('all'), ...secrets('old').slice(0, 2), secrets('new')[2]]);
  await hub.step();
  expect(await passwords()).toEqual(['clear old', 'clear old', 'new']);
  await hub.step();
  await hub.step();
  expect(await passwords()).toEqual(['old', 'old', 'new']);
});

test('what a workload needs on the cluster that it is drained to goes first', async () => {
  const placement = { spreadConstraints: [{ spreadByField: 'cluster', minGroups: 1, maxGroups: 1 }] };
  const web = [user('web:1'), policy('web', [user('web:1')], placement, { propagateDeps: true })];
  const others = [policy('rest', secrets('').slice(0, 2), on('a', 'b')), ...secrets('new')];
  const { rig, hub, passwords } = await start([both()[0], ...web, secrets('new')[2]]);
  const [a, b] = both();
  const drained = { ...a, spec: { ...a.spec, taints: [{ key: 'gitmada.io/draining', effect: 'NoSchedule' }] } };
  await rig.commit([a, b, ...web, secrets('new')[2]]);
  await hub.step();
  for (const name of ['a', 'b']) await rig.report(name).then(() => rig.heartbeat(name));
  await hub.step();
  await rig.commit([drained, b, ...web, ...others]);
  await hub.step();
  expect((await passwords('b')).slice(1)).toEqual([undefined, 'new']);
  expect((await rig.work('b')).works.has('apps/Deployment/default/web')).toBe(true);
});

test('Secrets that were out before stay as they are once their seals would be too large', async () => {
  const { rig, hub, passwords } = await start([cluster('a'), policy('all'), ...secrets('old')]);
  Object.assign(SEALING_BUDGET, { totalBytes: 1 });
  await rig.commit([both()[0], policy('all'), ...secrets('old')]);
  const { diagnostics, wakeAt } = await hub.step();
  expect(diagnostics.filter(({ code }) => code === 'SealsTooLarge')).toHaveLength(2);
  expect(await passwords()).toEqual(['old', 'clear old', 'clear old']);
  expect(wakeAt).toBeUndefined();
});

test('a Secret on many clusters has its own folder in the ledger, which a new hub reads back', async () => {
  const names = [...'abcdefghi'];
  const { rig, hub, passwords } = await start([
    ...names.map((name) => keyed(name, key('a'))),
    policy('all'),
    ...secrets('old'),
  ]);
  expect((await rig.git('ls-tree', '--name-only', `${LEDGER_REF}:sealed`)).trim().split('\n')).toEqual(
    NAMES.map((name) => `default_${name}`),
  );
  const refs = await rig.refs();
  await hub.step();
  expect(await rig.refs()).toEqual(refs);
  expect(await passwords()).toEqual(['old', 'old', 'old']);
});

test('the time that a step takes to find its work is not taken from sealing', () => {
  let elapsed = 0;
  const budget = new SealingBudget({ ...systemClock, elapsed: () => elapsed });
  elapsed += 10 * SEALING_BUDGET.ms;
  budget.spend({ work: '', file: encodeWork({ manifest: secret('s1', {}) }) }, undefined);
  expect(budget.isSpent).toBe(false);
  elapsed += SEALING_BUDGET.ms;
  expect(budget.isSpent).toBe(true);
});
