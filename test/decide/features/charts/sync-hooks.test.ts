import { expect, it } from 'vitest';
import { object } from '../../../source/fixtures.js';
import { cluster, configMap, job, on, podSpec, policy } from '../../../support/manifests.js';
import { HookFleet, account, inFile, release, rollout, runningAs, task } from './rig.js';

const argo = (phase) => ({ annotations: { 'argocd.argoproj.io/hook': phase } });
const MIGRATE = runningAs('db', job('migrate', { metadata: argo('PreSync') }));
const SMOKE = object(
  'v1',
  'Pod',
  { name: undefined, generateName: 'smoke-', ...argo('PostSync') },
  { spec: podSpec() },
);
const ALL = policy('all');
const app = (version) => configMap('app', { version });
const shop = (version, ...more) => [ALL, inFile('shop/all.yaml', app(version), account('db'), MIGRATE, SMOKE, ...more)];

const sync = (fleet, name, failing = '') =>
  fleet.play(name, { failing, describe: (hook) => `${hook} on ${fleet.manifest(name, 'app')?.data.version}` });
const from = (old, next) => [`migrate on ${old}`, `smoke on ${next}`];

async function synced(...more) {
  const fleet = await HookFleet.start();
  fleet.push(shop('v1', ...more));
  expect(fleet.names('a')).toContain('db');
  for (const name of 'ab') expect(sync(fleet, name)).toEqual(from(undefined, 'v1'));
  return fleet;
}

it('runs sync hooks once on each cluster for each change of their folder, also a revert', async () => {
  const fleet = await synced();
  for (const [old, next] of [
    ['v1', 'v2'],
    ['v2', 'v1'],
  ]) {
    fleet.push(shop(next));
    for (const name of 'ab') expect(sync(fleet, name)).toEqual(from(old, next));
  }
  fleet.push(shop('v1'), inFile('shop/sub/other.yaml', configMap('other')));
  expect([sync(fleet, 'a'), fleet.names('a'), fleet.codes]).toEqual([
    [],
    ['app', 'db', 'migrate', 'other', 'smoke'],
    [],
  ]);

  fleet.clusters.push(cluster('c'));
  fleet.push(shop('v1'));
  expect([sync(fleet, 'c'), sync(fleet, 'a')]).toEqual([from(undefined, 'v1'), []]);
});

it('counts a removed object as a change, and keeps it until the PreSync hook has run', async () => {
  const fleet = await synced(configMap('old'));
  fleet.push(shop('v1'));
  expect([sync(fleet, 'a'), fleet.placed('old')]).toEqual([from('v1', 'v1'), { b: true }]);
});

it('runs none when files move between folders, or after a recovery', async () => {
  const fleet = await synced();
  const moved = [ALL, inFile('store/all.yaml', app('v1'), MIGRATE, SMOKE), inFile('rbac/db.yaml', account('db'))];
  const works = fleet.works('a');
  fleet.push(moved);
  expect([sync(fleet, 'a'), fleet.works('a')]).toEqual([[], works]);
  fleet.recover();
  expect([sync(fleet, 'a'), sync(fleet, 'b'), fleet.codes]).toEqual([[], [], []]);
  fleet.push(shop('v2'));
  fleet.recover();
  expect(sync(fleet, 'a')).toEqual(from('v1', 'v2'));
});

it('halts a cluster on a failed PreSync hook, but not the commit that reverts the change', async () => {
  const fleet = await synced();
  fleet.push(shop('v2'));
  expect(sync(fleet, 'a', 'migrate')[0]).toBe('migrate on v1');
  expect([fleet.waits('app'), fleet.codes]).toEqual([
    ['Hook/HookFailed on a', 'Hook/AwaitingHook on b'],
    ['HookFailed'],
  ]);
  fleet.push(shop('v1'));
  expect([sync(fleet, 'a'), fleet.codes]).toEqual([from('v1', 'v1'), []]);
});

it('does not repeat a hook that ran as an ordinary Job, and leaves that Job alone until the next change', async () => {
  const fleet = await HookFleet.start();
  const plain = runningAs('db', job('migrate'));
  const folder = (version, hook) => [ALL, inFile('shop/all.yaml', app(version), hook)];
  fleet.push(folder('v1', plain));
  fleet.play('a');
  fleet.push(folder('v1', MIGRATE));
  expect([sync(fleet, 'a'), sync(fleet, 'b'), fleet.shares('migrate')]).toEqual([
    [],
    ['migrate on v1'],
    ['a 1×1 Complete', 'b 1×1 Complete'],
  ]);
  fleet.push(folder('v2', MIGRATE));
  expect([sync(fleet, 'a'), sync(fleet, 'b'), fleet.names('a'), fleet.codes]).toEqual([
    ['migrate on v1'],
    ['migrate on v1'],
    ['app', 'migrate'],
    [],
  ]);
});

it('waits for a cluster that is kept on the old revision, and runs only where its own policy says', async () => {
  const fleet = await synced();
  const suspension = { dispatchingOnClusters: { clusterNames: ['b'] } };
  const more = [policy('app', [app('v2')], {}, { suspension }), policy('migrate', [MIGRATE], on('b'))];
  fleet.push(shop('v2'), more);
  expect([sync(fleet, 'a'), sync(fleet, 'b')]).toEqual([['smoke on v2'], []]);
  fleet.push(shop('v2'), more[1]);
  expect([sync(fleet, 'a'), sync(fleet, 'b')]).toEqual([[], from('v1', 'v2')]);
});

it("runs a chart's sync hook after its Helm hook", async () => {
  const fleet = await HookFleet.start();
  for (const [old, next] of [
    [undefined, 'v1'],
    ['v1', 'v2'],
  ]) {
    fleet.push(release('web', [app(next), MIGRATE, task('setup', 'pre-install,pre-upgrade')]));
    expect([sync(fleet, 'a'), fleet.manifest('a', 'app').data.version]).toEqual([
      [`setup on ${old}`, `migrate on ${old}`],
      next,
    ]);
  }
});

it('gives an agent that cannot order them each Job in its turn, and a PostSync one once the change is healthy', async () => {
  const fleet = await synced();
  const report = (health) => {
    const about = ({ share }) => (share ? { share: fleet.shareReports.get(`a ${share.id}`) } : { health });
    fleet.report('a', { features: [], about });
    fleet.decide();
    return fleet.open('a').map(({ manifest }) => manifest.metadata.annotations['gitmada.io/hook']);
  };
  report('Healthy');
  fleet.push(shop('v2'));
  expect(report('Healthy')).toEqual(['migrate']);
  const [{ share }] = fleet.open('a');
  fleet.shareReports.set(`a ${share.id}`, { id: share.id, state: 'Complete', uid: 'uid', succeeded: 1 });
  expect([report('Healthy'), report('Unhealthy'), report('Healthy')]).toEqual([[], [], ['smoke']]);
});

it('runs a hook in the turn that a Rollout gives its cluster, even if only the hook has changed', async () => {
  const fleet = await HookFleet.start();
  for (const [version, image] of [
    ['v1', 'one'],
    ['v2', 'one'],
    ['v2', 'two'],
  ]) {
    const folder = inFile('shop/all.yaml', app(version), job('migrate', { image, metadata: argo('PreSync') }));
    fleet.push(ALL, folder, rollout({ apiVersion: '*', kind: '*' }));
    expect([fleet.rollOut(), fleet.ledger.rollouts.get('a').state]).toEqual([
      { early: ['migrate'], late: ['migrate'] },
      'Complete',
    ]);
  }
});

it('runs the hooks of two Charts apart, though they have one name and the Charts share an object', async () => {
  const fleet = await HookFleet.start();
  const chart = (name, placement, version) =>
    release(name, [configMap('shared'), configMap(name, { version }), account('db'), MIGRATE], { placement });
  const ran = (...charts) => {
    fleet.push(charts);
    return [fleet.play('a').length, fleet.play('b').length, fleet.codes];
  };
  const [east, west] = [chart('east', on('a'), 'v2'), chart('west', on('b'), 'v1')];
  expect(ran(chart('east', on('a'), 'v1'), release('west', [configMap('shared')]))).toEqual([1, 0, []]);
  expect(ran(chart('east', on('a'), 'v1'), west)).toEqual([0, 1, []]);
  expect(ran(east, west)).toEqual([1, 0, []]);
  expect(ran(east, chart('west', {}, 'v1'))).toEqual([1, 0, []]);
  fleet.recover();
  expect(ran(east, chart('west', {}, 'v1'))).toEqual([0, 0, []]);
  expect(ran(east, chart('west', {}, 'v2'))).toEqual([1, 1, []]);
});

it('counts an override as a change, on the clusters that it changes', async () => {
  const fleet = await synced();
  const override = (name, value) => {
    const overriders = { plaintext: [{ path: '/data/version', operator: 'replace', value }] };
    const overrideRules = [{ targetCluster: { clusterNames: ['a'] }, overriders }];
    const spec = { resourceSelectors: [{ apiVersion: 'v1', kind: 'ConfigMap', name }], overrideRules };
    return object('policy.karmada.io/v1alpha1', 'OverridePolicy', { name }, { spec });
  };
  fleet.push(shop('v1'), override('app', 'v2'));
  const running = fleet.open('a');
  fleet.push(shop('v1'), override('app', 'v2'), override('unrelated', 'v3'));
  expect(fleet.open('a')).toEqual(running);
  expect([sync(fleet, 'a'), sync(fleet, 'b')]).toEqual([from('v1', 'v2'), []]);
});

it('does not repeat a hook that is still running as an ordinary Job, for the whole fleet on one cluster', async () => {
  const fleet = await HookFleet.start();
  const staticWeightList = [{ targetCluster: { clusterNames: ['a', 'b'] }, weight: 1 }];
  const divided = policy('all', undefined, {
    replicaScheduling: {
      replicaSchedulingType: 'Divided',
      replicaDivisionPreference: 'Weighted',
      weightPreference: { staticWeightList },
    },
  });
  for (const hook of [runningAs('db', job('migrate')), MIGRATE])
    fleet.push(divided, inFile('shop/all.yaml', app('v1'), hook));
  expect([...fleet.play('a'), ...fleet.play('b')]).toEqual(['migrate']);
});
