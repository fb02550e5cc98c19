import { describe, expect, test } from 'vitest';
import { digest } from '../../../src/base/json.js';
import { TaskQueue } from '../../../src/secrets/chart-values/queue.js';
import { Random } from '../../simulation/runtime/random.js';
import { cluster, configMap, deployment, divided, job, on, policy } from '../../support/manifests.js';
import { MARK, ModelledFleet, keyed, useAgeKeys } from './modelled-fleet.js';

useAgeKeys();

const SECRET = '/Secret/default/db';
const withEnv = (workload, value) => {
  workload.spec.template.spec.containers[0].env = [{ name: 'PASSWORD', value }];
  return workload;
};

/** It looks up `password`, and generates `cookie` anew in each render. Version `fixed` sets the password. */
function chart({ version, generate, lookup, isUpgrade }) {
  const old = lookup('db')?.data.password;
  if (isUpgrade && !old) throw new Error('An upgrade needs the password');
  const password = version.startsWith('fixed') ? 'chosen' : old ? atob(old) : generate();
  const cookie = generate();
  const web = withEnv(deployment('web', 4), password);
  // As in Bitnami's charts, the checksum of an install is that of a password which is then thrown away.
  web.spec.template.metadata.annotations = { checksum: digest([old ?? generate(), version]) };
  return [
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'db' },
      data: { password: btoa(password), cookie: btoa(cookie) },
    },
    configMap('config', { ini: `version = ${version}\ncookie = ${cookie}\n` }),
    configMap('plain', { version }),
    web,
  ];
}

const everywhere = () => [keyed('a'), keyed('b'), policy('all')];

async function start(objects = everywhere(), model = chart) {
  const fleet = new ModelledFleet(model);
  await fleet.commit('1', ...objects);
  return fleet;
}

/** A cluster's generated values, after checking that its objects agree on them. */
async function valuesOn(fleet, name, key = name) {
  const { db, config, web } = await fleet.objects(name, key);
  if (!db) return undefined;
  const [password, cookie] = [atob(db.data.password), atob(db.data.cookie)];
  expect(config.data.ini).toContain(`cookie = ${cookie}\n`);
  expect(web.spec.template.spec.containers[0].env[0].value).toBe(password);
  return { password, cookie, checksum: web.spec.template.metadata.annotations.checksum };
}

const codes = ({ diagnostics }) => diagnostics.map(({ code }) => code).filter((code) => code !== 'PlainSecret');
const allWait = (reason) => ['config', 'plain', 'db', 'web'].map((name) => `${name}: ${reason}`);

test.each([1, 2])('values change only with an upgrade, whatever else happens (seed %i)', async (seed) => {
  const random = new Random(seed, 'values');
  const state = { version: '1', on: ['a', 'b'], isDivided: false, isSuspended: false, key: 'a', salt: '' };
  const fleet = new ModelledFleet(chart);
  const seen = {};
  const EVENTS = {
    upgrade: () => (state.version = random.pick(['1', '2', '3'])),
    move: () => (state.on = random.some(['a', 'b'])),
    divide: () => (state.isDivided = !state.isDivided),
    suspend: () => (state.isSuspended = !state.isSuspended),
    capabilities: () => (state.salt = String(random.next())),
    restart: () => fleet.restart(),
    clusterKey: () => (state.key = state.key === 'a' ? 'a2' : 'a'),
    async hubKey() {
      const next = fleet.hubKeys[0] === 'hub' ? 'hub2' : 'hub';
      fleet.hubKeys = [next, ...fleet.hubKeys];
      await fleet.step();
      [fleet.hubKeys, state.salt] = [[next], next];
    },
    recover() {
      if (state.isSuspended) return;
      for (const name of ['a', 'b']) if (fleet.branch(name).size === 0) delete seen[name];
      state.on = ['a', 'b'];
      fleet.recover();
    },
  };
  const history = [];
  for (let count = 0; count < 14; count++) {
    if (count > 0) await EVENTS[history[history.push(random.pick(Object.keys(EVENTS))) - 1]]();
    const placement = { ...on(...state.on), ...(state.isDivided && divided()) };
    const suspension = state.isSuspended ? { dispatching: true } : undefined;
    const objects = [keyed('a', state.key), keyed('b'), policy('all', undefined, placement, { suspension })];
    await fleet.setSource(state.version, objects, state.salt);
    if (random.chance(0.2)) await fleet.step({ isPushLost: true });
    await fleet.step();
    for (const name of ['a', 'b']) fleet.report(name);
    await fleet.step();

    for (const name of ['a', 'b']) {
      const values = await valuesOn(fleet, name, name === 'a' ? state.key : name);
      if (state.on.includes(name) && !state.isSuspended) expect(values, history.join()).toBeDefined();
      if (!values) continue;
      const version = fleet.branch(name).get('/ConfigMap/default/plain').work.manifest.data.version;
      const before = seen[name] ?? { version, values };
      const cookie = expect.not.stringContaining(before.values.cookie);
      const upgraded = { password: before.values.password, cookie, checksum: expect.any(String) };
      expect(values, history.join()).toEqual(version === before.version ? before.values : upgraded);
      seen[name] = { version, values };
    }
    for (const { revisions } of fleet.ledger.chartValues.values()) expect(revisions.length).toBeLessThanOrEqual(2);
  }
});

test('each cluster gets its own values, and only where the Chart is placed', async () => {
  const fleet = await start([keyed('a'), keyed('b'), policy('all', undefined, on('a'))]);
  expect(fleet.renders).toEqual(['a']);
  await fleet.commit('1', ...everywhere());
  const [a, b] = [await valuesOn(fleet, 'a'), await valuesOn(fleet, 'b')];
  expect(a.password).toContain(MARK);
  expect(a.password).not.toBe(b.password);
  await expect(fleet.objects('a', 'b')).rejects.toThrow();

  await fleet.step();
  const { ledger } = fleet;
  fleet.restart();
  expect((await fleet.step()).ledger).toBe(ledger);
  expect(fleet.renders).toEqual(['a', 'b']);
});

test('a revert keeps the password that the cluster has, although an old Work still has the first', async () => {
  const withLeftover = (inputs) => {
    const objects = chart(inputs);
    const leftover = configMap('leftover', { password: objects[0].data.password });
    return inputs.version === '1' ? [...objects, leftover] : objects;
  };
  const held = policy('held', [configMap('leftover')], {}, { suspension: { dispatching: true } });
  const fleet = await start(everywhere(), withLeftover);
  await fleet.commit('1', ...everywhere(), held);
  await fleet.commit('fixed', ...everywhere(), held);
  expect((await fleet.objects('a')).leftover).toBeDefined();
  expect((await valuesOn(fleet, 'a')).password).toBe('chosen');
  await fleet.commit('1', ...everywhere(), held);
  expect((await valuesOn(fleet, 'a')).password).toBe('chosen');
});

test('a sealed file stays the same when its tokens change and its values do not', async () => {
  const fleet = await start(everywhere(), (inputs) => [
    { ...chart(inputs)[0], data: { password: chart(inputs)[0].data.password } },
  ]);
  const before = fleet.branch('a').get(SECRET).id;
  for (let version = 2; version < 5; version++) await fleet.commit(String(version), ...everywhere());
  expect(fleet.renders).toHaveLength(8);
  expect(fleet.branch('a').get(SECRET).id).toBe(before);
});

test('a Rollout keeps a cluster on its values, and gives a new cluster values of the old revision', async () => {
  const stages = ['a', 'b'].map((name) => ({ name, targetCluster: { clusterNames: [name] } }));
  const resourceSelectors = [{ apiVersion: 'gitmada.io/v1alpha1', kind: 'Chart', name: 'db' }];
  const rollout = {
    apiVersion: 'gitmada.io/v1alpha1',
    kind: 'Rollout',
    metadata: { name: 'db' },
    spec: { resourceSelectors, stages },
  };
  const fleet = await start([keyed('a'), policy('all'), rollout]);
  async function reportInTurns(...names) {
    for (let round = 0; round < 3; round++) {
      for (const name of names) fleet.report(name);
      await fleet.step();
    }
  }
  await reportInTurns('a');
  await fleet.commit('2', ...everywhere(), rollout);
  const stable = await valuesOn(fleet, 'b');
  expect((await fleet.objects('b')).config.data.ini).toContain('version = 1');
  await fleet.commit('3', ...everywhere(), rollout);
  expect(await valuesOn(fleet, 'b')).toEqual(stable);
  await reportInTurns('a', 'b');
  expect((await fleet.objects('b')).config.data.ini).toContain('version = 3');
  expect((await valuesOn(fleet, 'b')).password).toBe(stable.password);
});

test("a Job's share is sealed, is reported on, and survives a recovery", async () => {
  const fleet = await start(everywhere(), (inputs) => {
    const objects = chart(inputs);
    return [...objects, withEnv(job('seed'), atob(objects[0].data.password))];
  });
  fleet.report('a');
  await fleet.step();
  const password = async () => (await fleet.objects('a')).seed.spec.template.spec.containers[0].env[0].value;
  const before = (await valuesOn(fleet, 'a')).password;
  expect(await password()).toBe(before);
  fleet.recover();
  await fleet.step();
  expect(await password()).toBe(before);
});

test('values are dropped with their cluster or their Chart', async () => {
  const fleet = await start(everywhere(), (inputs) => (inputs.version === 'none' ? [] : chart(inputs)));
  const forget = {
    apiVersion: 'gitmada.io/v1alpha1',
    kind: 'DeletionApproval',
    metadata: { name: 'b' },
    spec: { clusters: ['b'], forget: true },
  };
  await fleet.commit('1', keyed('a'), policy('all'), forget);
  await fleet.step();
  expect([...fleet.ledger.chartValues.keys()]).toEqual(['default/db a']);
  await fleet.commit('none', keyed('a'), policy('all'));
  expect(fleet.ledger.chartValues).toBeUndefined();
});

describe('the whole Chart waits', () => {
  test('on a cluster without a key, and no other', async () => {
    const fleet = await start([keyed('a'), cluster('b'), policy('all')]);
    expect([fleet.waits('a'), fleet.waits('b')]).toEqual([[], allWait('NoClusterKey')]);
    expect(fleet.decision.diagnostics.find(({ code }) => code === 'NoRecipient').message).toContain('age-keygen');
    expect([fleet.branch('b').size, fleet.renders]).toEqual([0, ['a']]);
  });

  test('for an agent that is too old, but for its replica count', async () => {
    const fleet = await start();
    fleet.report('b', { features: [] });
    await fleet.commit('2', keyed('a'), keyed('b'), policy('all', undefined, divided({ a: 1, b: 3 })));
    const { plain, web } = await fleet.objects('b');
    expect([plain.data.version, web.spec.replicas]).toEqual(['1', 3]);
    expect(fleet.waits('b')).toEqual(expect.arrayContaining(allWait('AgentTooOld')));
  });

  test('for a hub without its key, until --recover gives the values up', async () => {
    const fleet = await start();
    for (const keys of [[], ['hub2']]) {
      fleet.hubKeys = keys;
      expect(codes(await fleet.commit('2', ...everywhere()))).toEqual(['MissingAgeKey']);
      expect(fleet.waits('a')).toEqual(allWait('NoHubKey'));
    }
    const { lineage } = (await fleet.objects('a')).db.generated;
    fleet.restart({ dropsUnreadable: true });
    expect(codes(await fleet.step())).toEqual([]);
    // The agent then refuses the new password, and reports the live one.
    expect((await fleet.objects('a')).db.generated.lineage.replaces).not.toContain(lineage.id);
  });

  test('where its render fails, and is tried again later', async () => {
    const fleet = new ModelledFleet(chart);
    fleet.beforeRender = (name) => (name === 'b' ? 'Helm failed.' : undefined);
    const { wakeAt } = await fleet.commit('1', ...everywhere());
    expect([fleet.waits('a'), fleet.waits('b')]).toEqual([[], allWait('ValuesFailed')]);
    fleet.beforeRender = () => undefined;
    await fleet.step();
    expect(fleet.waits('b')).toEqual(allWait('ValuesFailed'));
    fleet.now = wakeAt;
    await fleet.step();
    expect(fleet.waits('b')).toEqual([]);
  });

  test("while it renders in the background, and another hub's values win over late ones", async () => {
    const fleet = new ModelledFleet(chart);
    let finish, wake;
    const slow = new Promise((resolve) => (finish = resolve));
    const woken = new Promise((resolve) => (wake = resolve));
    fleet.beforeRender = () => slow;
    fleet.restart({ wake });
    await fleet.commit('1', ...everywhere(), configMap('unrelated'));
    expect([...fleet.branch('a').keys()]).toEqual(['/ConfigMap/default/unrelated']);
    expect(fleet.waits('a')).toEqual(allWait('AwaitingValues'));

    const other = Object.assign(
      new ModelledFleet((inputs) => chart({ ...inputs, generate: () => `${inputs.generate()}2` })),
      { ledger: fleet.ledger, reports: fleet.reports },
    );
    await other.commit('1', ...everywhere(), configMap('unrelated'));
    finish();
    await woken;
    fleet.ledger = other.ledger;
    await fleet.step();
    expect((await valuesOn(fleet, 'a')).password).toBe((await valuesOn(other, 'a')).password);
  });
});

describe('adoption', () => {
  const CHECKSUM = 'c0ffee'.repeat(4);
  function liveValues(version) {
    const db = { password: btoa('live-password'), cookie: btoa('live-cookie') };
    const values = {
      [SECRET]: { '/data/password': db.password, '/data/cookie': db.cookie, '/metadata/name': 'other' },
      '/ConfigMap/default/config': { '/data/ini': `version = ${version}\ncookie = live-cookie\n` },
      'apps/Deployment/default/web': { '/spec/template/metadata/annotations/checksum': CHECKSUM },
    };
    return {
      objects: Object.entries(values).map(([object, own]) => ({ object, values: own, work: 'id', mark: object })),
    };
  }

  test('keeps the live values and the checksum, once, on that cluster alone', async () => {
    const fleet = await start();
    const other = fleet.branch('b');
    await fleet.reportLive('a', 'first', liveValues('1'));
    await fleet.step();
    expect(await valuesOn(fleet, 'a')).toEqual({
      password: 'live-password',
      cookie: 'live-cookie',
      checksum: CHECKSUM,
    });
    expect([...fleet.branch('b').values()].map(({ id }) => id)).toEqual([...other.values()].map(({ id }) => id));
    const { ledger } = fleet;
    fleet.restart();
    expect((await fleet.step()).ledger).toBe(ledger);

    await fleet.commit('2', ...everywhere());
    expect((await valuesOn(fleet, 'a')).password).toBe('live-password');
    expect((await fleet.objects('a')).db.generated.lineage.replaces).toContain(SECRET);
  });

  test('gives a config file its new lines with the old secret, and then restarts the pods', async () => {
    const fleet = await start();
    await fleet.reportLive('a', 'first', liveValues('0'));
    await fleet.step();
    expect((await fleet.objects('a')).config.data.ini).toBe('version = 1\ncookie = live-cookie\n');
    expect((await valuesOn(fleet, 'a')).checksum).not.toBe(CHECKSUM);
  });

  test('fails rather than replace a secret that it cannot find in the live text', async () => {
    const fleet = await start();
    const objects = [
      { object: '/ConfigMap/default/config', values: { '/data/ini': 'key: live-one\n' }, work: 'id', mark: 'x' },
    ];
    await fleet.reportLive('a', 'first', { objects });
    const { message } = (await fleet.step()).diagnostics.find(({ code }) => code === 'AdoptionFailed') ?? {};
    expect(message).toMatch(/live \/data\/ini of ConfigMap default\/config differs too much/);
    expect((await fleet.objects('a')).config.generated.lineage.replaces).not.toContain('x');
  });

  test.each([
    ['is about another cluster', () => ({ ...liveValues('1'), cluster: 'b' })],
    ['is malformed', () => ({ objects: [{ object: SECRET, values: { '/data/password': {} }, mark: 'x' }] })],
  ])('ignores a report that %s, and lets upgrades through', async (_, live) => {
    const fleet = await start();
    const { password } = await valuesOn(fleet, 'a');
    await fleet.reportLive('a', 'first', live());
    expect(codes(await fleet.commit('2', ...everywhere()))).toEqual(['AdoptionFailed']);
    expect([(await valuesOn(fleet, 'a')).password, fleet.waits('a')]).toEqual([password, []]);
  });
});

test("two renders run at a time, a failover's first, and none that is no longer wanted", async () => {
  const taints = [{ key: 'drain', effect: 'NoExecute' }];
  const placement = {
    ...divided(),
    clusterAffinities: ['a', 'b'].map((name) => ({ affinityName: name, clusterNames: [name] })),
  };
  const fleet = await start([keyed('a'), keyed('b'), policy('all', undefined, placement)]);
  fleet.beforeRender = () => 'Helm failed.';
  const drained = { ...keyed('a'), spec: { ...keyed('a').spec, taints } };
  const { valuesRequests } = await fleet.commit('1', drained, keyed('b'), policy('all', undefined, placement));
  expect(valuesRequests).toMatchObject([{ cluster: 'b', isUrgent: true }]);
  expect((await fleet.objects('a')).web.spec.replicas).toBe(4);

  const started = [];
  const queue = new TaskQueue(() => undefined);
  const task = (key, priority = 2) => ({ key, priority, run: async () => void started.push(key) });
  queue.replace([task('first'), task('second'), task('dropped'), task('last')]);
  expect(started).toEqual(['first', 'second']);
  queue.replace([task('second'), task('last'), task('failover', 0)]);
  await queue.settled();
  expect(started).toEqual(['first', 'second', 'failover', 'last']);
});
