import { describe, expect, test } from 'vitest';
import { judgeCommit } from '../../../../src/status/commit/verdict.js';
import { resourceStatusesOf } from '../../../../src/status/progress/resource-status.js';
import { approval, configMap, divided, job, on, policy } from '../../../support/manifests.js';
import { OutageFleet, orderedAffinities, tolerating } from '../../../support/outage-fleet.js';
import { HookFleet, release, task } from '../charts/rig.js';
import { rollout } from '../rollouts/rollout-fleet.js';
import {
  CRASHING,
  OLD_AGENT,
  STARTING,
  WAITING,
  after,
  app,
  imageOn,
  inWave,
  orderOf,
  placed,
  reportOn,
} from './rig.js';

const ALL = policy('all');
const NEEDS_DB = after('deploy/db');
const db = (image = 'db:1') => app('db', {}, { image });
const web = (image = 'web:1', more = {}) => app('web', NEEDS_DB, { image, ...more });
const messageOf = (fleet, name) => fleet.binding(name).waits.find(({ gate }) => gate === 'Ordering').message;
const statusOf = (fleet, name) => resourceStatusesOf(fleet.status).find(({ key }) => key.endsWith(`/${name}`)).groups;

describe('on the same cluster', () => {
  test('everything is released at once, and the order changes no Work', async () => {
    const fleet = await OutageFleet.running('a', ALL, app('plain'));
    expect(fleet.ledger.ordering).toBeUndefined();
    await fleet.setResources(ALL, db(), web(), app('plain'));
    expect(orderOf(fleet, 'a')).toEqual({ db: {}, web: { needs: ['apps/Deployment/default/db'] } });
    expect(fleet.works('a')).toHaveLength(3);
    const { changes } = await fleet.setResources(ALL, db('db:2'), web(), app('plain'), app('late', inWave(1)));
    expect(changes.map(({ resource }) => resource.name)).toEqual(['db', 'late']);
    expect(orderOf(fleet, 'a').late.wave.unit).toBe('folder ./');
  });

  test('the agent is told that the hub holds a dependency', async () => {
    const suspended = policy('db', [db()], {}, { suspension: { dispatchingOnClusters: { clusterNames: ['b'] } } });
    const fleet = await OutageFleet.running('ab', placed(db(), 'a', 'b'), placed(web(), 'a', 'b'));
    await fleet.setResources(db('db:2'), suspended, placed(web('web:2'), 'a', 'b'));
    expect([orderOf(fleet, 'a').db, orderOf(fleet, 'b').db]).toEqual([{}, { heldBy: 'Suspension' }]);
  });

  test('a dependent goes on waiting if its dependency leaves, or its annotation breaks', async () => {
    const fleet = await OutageFleet.running('ab');
    await fleet.setResources(placed(db(), 'a'), placed(web(), 'a'));
    await fleet.setResources(placed(db(), 'a'), placed(app('web', after('deploy/typo')), 'a'));
    expect(orderOf(fleet, 'a').web.needs).toEqual(['apps/Deployment/default/db']);
    await fleet.setResources(placed(db(), 'b'), placed(web(), 'a'));
    expect(orderOf(fleet, 'a').db.isMissing).toBe(true);
    fleet.reportHealthy('b');
    expect(orderOf(fleet, 'a').db.isMissing).toBeUndefined();
  });

  test("a Chart's dependency covers its hooks, and a Chart is not done before its hooks", async () => {
    const fleet = await HookFleet.start();
    const op = release('op', [app('operator'), task('seed', 'post-install')]);
    const shop = release('shop', [app('store'), task('migrate', 'pre-install')]);
    Object.assign(shop.manifests[0].metadata, after('Chart/op'));
    fleet.push(op, shop);
    const entryOf = (prefix) => Object.entries(orderOf(fleet, 'a')).find(([name]) => name.startsWith(prefix))[1];
    const needs = ['gitmada.io/Chart/apps/op'];
    expect([entryOf('migrate').needs, entryOf('store').needs]).toEqual([needs, needs]);
    expect(entryOf('seed')).toEqual({ partOf: needs[0], heldBy: 'Hook' });
    fleet.play('a');
    expect(entryOf('seed')).toEqual({ partOf: needs[0], hasSucceeded: true });
  });

  test('the grace period of a move does not run while the new copy waits, and failover leaves it', async () => {
    const failover = { application: { decisionConditions: { tolerationSeconds: 10 } } };
    const moving = (to) => [web(), policy('web', [web()], on(to), { failover, propagateDeps: true })];
    const fleet = await OutageFleet.running('ab', placed(db(), 'a', 'b'), moving('a'));
    await fleet.setResources(placed(db(), 'a', 'b'), moving('b'));
    reportOn(fleet, 'b', 'web', WAITING);
    fleet.advanceSeconds(3600);
    expect([fleet.placed('web'), fleet.binding('web').evictions]).toEqual([{ a: 1, b: 1 }, undefined]);
  });

  test("a Rollout's deadline does not run during a wait, until the dependency fails", async () => {
    const staged = rollout([{ targetCluster: { clusterNames: ['a'] } }, {}], {
      resourceSelectors: [{ apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' }],
    });
    const fleet = await OutageFleet.running('ab', ALL, db(), web());
    await fleet.setResources(ALL, db(), web(), staged);
    await fleet.setResources(ALL, db(), web('web:2'), staged);
    reportOn(fleet, 'a', 'web', WAITING);
    fleet.advanceSeconds(86_400);
    expect(fleet.ledger.rollouts.get('release').state).toBe('Progressing');
    reportOn(fleet, 'a', 'web', { ...WAITING, reason: 'DependencyFailed' });
    fleet.advanceSeconds(86_400);
    expect(fleet.ledger.rollouts.get('release').state).toBe('Halted');
  });

  test('clusters that began to wait at different times share one status', async () => {
    const fleet = await OutageFleet.running('ab', ALL, db(), web());
    reportOn(fleet, 'a', 'web', { ...WAITING, since: '2030-01-01T00:00:09Z' });
    reportOn(fleet, 'b', 'web', { ...WAITING, since: '2030-01-01T00:00:05Z' });
    expect(statusOf(fleet, 'web')).toMatchObject([
      { state: 'Held', message: 'It waits. Waiting since 2030-01-01T00:00:05Z' },
    ]);
  });
});

describe('on other clusters', () => {
  const source = (dbImage, ...rest) => [placed(db(dbImage), 'a', 'b'), placed(web(...rest), 'c')];
  async function running() {
    const fleet = await OutageFleet.running('abc', source('db:1'));
    fleet.reportHealthy('c');
    return fleet;
  }

  test('the hub waits for the new revision on all of them, and says for what and since when', async () => {
    const fleet = await running();
    await fleet.setResources(source('db:2', 'web:2'));
    expect([imageOn(fleet, 'c', 'web'), fleet.waits('web')]).toEqual(['web:1', ['Ordering/AwaitingDependency on c']]);
    fleet.advanceSeconds(60);
    fleet.reportHealthy('a');
    reportOn(fleet, 'b', 'db', STARTING);
    expect(statusOf(fleet, 'web')[0].message).toBe(
      'The resource waits for Deployment default/db. Deployment default/db on b is not healthy yet. Waiting since 2030-01-01T00:00:00Z',
    );
    fleet.reportHealthy('b');
    expect([imageOn(fleet, 'c', 'web'), fleet.waits('web')]).toEqual(['web:2', []]);
  });

  test('a wait fails a commit only once the dependency has failed, and the fix ends it', async () => {
    const fleet = await running();
    const verdict = () => {
      const statuses = resourceStatusesOf(fleet.status).filter(({ key }) => key.endsWith('/web'));
      return judgeCommit(fleet.status, { statuses, everything: true }).state;
    };
    reportOn(fleet, 'a', 'db', STARTING);
    await fleet.setResources(source('db:1', 'web:2'));
    expect(verdict()).toBe('Pending');
    reportOn(fleet, 'a', 'db', CRASHING);
    expect([verdict(), messageOf(fleet, 'web')]).toEqual([
      'Failed',
      expect.stringContaining('db on a: Container main exits'),
    ]);
    await fleet.setResources(source('db:2', 'web:2'));
    fleet.reportHealthy('a', 'b');
    expect(imageOn(fleet, 'c', 'web')).toBe('web:2');
  });

  test('a dependency that restarts for a new ConfigMap is not healthy before that is applied', async () => {
    const metadata = { annotations: { 'gitmada.io/restart-on-change': 'true' } };
    const restarting = app('db', metadata, { volumes: [{ name: 'c', configMap: { name: 'c' } }] });
    const at = (version) => [
      placed(restarting, 'a'),
      placed(configMap('c', { version }), 'a'),
      placed(web(version), 'b'),
    ];
    const fleet = await OutageFleet.running('ab', at('one'));
    await fleet.setResources(at('two'));
    expect(imageOn(fleet, 'b', 'web')).toBe('one');
    fleet.reportHealthy('a');
    expect(imageOn(fleet, 'b', 'web')).toBe('two');
  });

  const staged = async (stages) => {
    const files = (tag) => [placed(db(`db:${tag}`), 'b', 'c'), placed(web(`web:${tag}`), 'a')];
    const fleet = await OutageFleet.running('abc', files(1));
    fleet.reportHealthy('a');
    await fleet.setResources(files(1), rollout(stages));
    await fleet.setResources(files(2), rollout(stages));
    const images = () => [imageOn(fleet, 'a', 'web'), imageOn(fleet, 'b', 'db'), imageOn(fleet, 'c', 'db')];
    return { fleet, images, files, codes: fleet.codes };
  };

  test("a Rollout gives a waiting cluster's turn to those of the dependency, one at a time", async () => {
    const { fleet, images, codes } = await staged([{ maxUnavailable: 1 }]);
    expect([images(), codes]).toEqual([['web:1', 'db:2', 'db:1'], []]);
    fleet.reportHealthy('b');
    expect(images()).toEqual(['web:1', 'db:2', 'db:2']);
    fleet.reportHealthy('c');
    expect(images()).toEqual(['web:2', 'db:2', 'db:2']);
  });

  test('a Rollout halts if only a later stage brings the dependency, until its stages are corrected', async () => {
    const { fleet, images, files, codes } = await staged([{ targetCluster: { clusterNames: ['a', 'b'] } }, {}]);
    expect(codes).toEqual(expect.arrayContaining(['DependencyInLaterStage', 'RolloutHalted']));
    expect(fleet.ledger.rollouts.get('release').message).toContain('Deployment default/db, which reaches c only in');
    await fleet.setResources(files(2), rollout([{}]));
    for (const cluster of 'bcb') fleet.reportHealthy(cluster);
    expect(images()).toEqual(['web:2', 'db:2', 'db:2']);
  });

  test('a replica count does not wait', async () => {
    const fleet = await running();
    reportOn(fleet, 'a', 'db', CRASHING);
    await fleet.setResources(source('db:1', 'web:2', { replicas: 5 }));
    expect([imageOn(fleet, 'c', 'web'), fleet.placed('web')]).toEqual(['web:1', { c: 5 }]);
  });

  test('a dead cluster holds up a new revision, but no failover', async () => {
    const placement = { ...orderedAffinities('b', 'c'), ...tolerating(0) };
    const failing = (image) => [
      placed(db(), 'a', 'b'),
      web(image),
      policy('web', [web()], placement, { failover: { cluster: {} } }),
    ];
    const fleet = await OutageFleet.running('abc', failing('web:1'));
    reportOn(fleet, 'b', 'db', CRASHING);
    fleet.stopHeartbeats('b');
    fleet.advanceSeconds(600);
    expect(imageOn(fleet, 'c', 'web')).toBe('web:1');
    await fleet.setResources(failing('web:2'));
    expect(messageOf(fleet, 'web')).toContain(
      'db on b is not known to be healthy, because that cluster is not reporting',
    );
  });

  test.for([
    ['in one region', on('a')],
    ['that is divided', { ...on('a', 'b'), ...divided() }],
  ] as const)('a Job %s must succeed, and a Job that waits for it gets no share before', async ([, placement]) => {
    const migrate = job('migrate', { completions: 2, parallelism: 2 });
    const objects = [
      migrate,
      policy('migrate', [migrate], placement),
      placed(job('seed', { metadata: after('job/migrate') }), 'b'),
    ];
    const fleet = await OutageFleet.running('ab', objects);
    fleet.reportShares('b', 'migrate', 'Complete');
    fleet.reportShares('a', 'migrate', 'Claimed');
    expect([fleet.waits('seed'), fleet.shares('seed')]).toEqual([['Ordering/AwaitingDependency on b'], []]);
    fleet.reportShares('a', 'migrate', 'Complete');
    expect(fleet.shares('seed')).toEqual(['b 1×1 Published']);
  });

  test('each run of a fleet CronJob waits', async () => {
    const { spec } = job('nightly');
    const metadata = { name: 'nightly', annotations: { ...NEEDS_DB.annotations, 'gitmada.io/cron': 'Fleet' } };
    const cron = {
      apiVersion: 'batch/v1',
      kind: 'CronJob',
      metadata,
      spec: { schedule: '0 * * * *', jobTemplate: { spec } },
    };
    const fleet = await OutageFleet.running('ab', placed(db(), 'a'), placed(cron, 'b'));
    reportOn(fleet, 'a', 'db', STARTING);
    fleet.advanceSeconds(3600);
    expect(fleet.works('b')).toEqual([]);
    fleet.reportHealthy('a');
    expect(fleet.works('b')).toMatchObject([{ manifest: { kind: 'Job' } }]);
  });

  test('what a held object needs, and what it replaces, stays with it', async () => {
    const settings = (name) => configMap(name, {}, NEEDS_DB);
    const user = (name) => app('user', {}, { volumes: [{ name, configMap: { name } }] });
    const onB = (...objects) => [placed(db(), 'a'), objects, policy('rest', objects, on('b'))];
    const fleet = await OutageFleet.running('ab', onB(settings('v1'), user('v1'), web(), configMap('other')));
    reportOn(fleet, 'a', 'db', CRASHING);
    await fleet.setResources(onB(settings('v2'), user('v2'), app('renamed', NEEDS_DB)));
    expect(fleet.works('b').map(({ manifest }) => manifest.metadata.name)).toEqual(['v1', 'user', 'web']);
    expect(fleet.manifest('b', 'user').spec.template.spec.volumes[0].name).toBe('v1');
  });
});

describe('for an older agent', () => {
  test('the hub awaits depends-on itself, and ignores waves', async () => {
    const fleet = await OutageFleet.running('ab');
    fleet.report('a', OLD_AGENT);
    await fleet.setResources(ALL, db(), web(), app('late', inWave(5)));
    expect([fleet.waits('web'), fleet.waits('late')]).toEqual([['Ordering/AwaitingDependency on a'], []]);
    reportOn(fleet, 'a', 'db', {}, OLD_AGENT);
    expect(fleet.placed('web')).toEqual({ a: 1, b: 1 });

    reportOn(fleet, 'a', 'db', {}, OLD_AGENT);
    await fleet.setResources(ALL);
    expect([fleet.placed('web'), fleet.placed('db')]).toEqual([{}, { a: 1 }]);
    reportOn(
      fleet,
      'a',
      'db',
      {},
      { ...OLD_AGENT, deletions: [{ key: 'apps/Deployment/default/web', reason: 'Terminating' }] },
    );
    expect(fleet.waits('db')).toEqual(['Ordering/AwaitingDependents on a']);
    reportOn(fleet, 'a', 'db', {}, OLD_AGENT);
    expect(fleet.placed('db')).toEqual({});
  });
});

describe('deletion', () => {
  test('the order stays on the work branch until the agent reports the objects gone', async () => {
    const fleet = await OutageFleet.running('a', ALL, db(), web());
    await fleet.setResources(ALL);
    expect([fleet.works('a'), orderOf(fleet, 'a').web.needs]).toEqual([[], ['apps/Deployment/default/db']]);
    fleet.reportHealthy('a');
    expect(fleet.ledger.ordering).toBeUndefined();
  });

  test('a dependency stays for a dependent on another cluster, and for one whose deletion needs approval', async () => {
    const guarded = app('web', { ...NEEDS_DB, labels: { 'resourcetemplate.karmada.io/deletion-protected': 'Always' } });
    const fleet = await OutageFleet.running('ab', placed(db(), 'a'), placed(guarded, 'b'));
    await fleet.setResources();
    fleet.reportHealthy('a', 'b');
    expect(fleet.waits('db')).toEqual(['Ordering/AwaitingDependents on a']);
    await fleet.setResources(approval('yes', { resources: [guarded] }));
    expect([fleet.placed('web'), fleet.placed('db')]).toEqual([{}, { a: 1 }]);
    fleet.reportHealthy('b');
    expect(fleet.placed('db')).toEqual({});
  });

  test('a wave stays while the hub holds the deletion of a later one, and no other wave does', async () => {
    const guarded = app('web', {
      ...inWave(1),
      labels: { 'resourcetemplate.karmada.io/deletion-protected': 'Always' },
    });
    const others = [app('db'), app('cache', inWave(1)), app('proxy', inWave(2))];
    const fleet = await OutageFleet.running('a', ALL, guarded, ...others);
    await fleet.setResources(ALL);
    expect(fleet.waits('db')).toEqual(['Ordering/AwaitingDependents on a']);
    expect([fleet.placed('cache'), fleet.placed('proxy')]).toEqual([{}, {}]);
    await fleet.setResources(ALL, approval('yes', { resources: [guarded] }));
    expect(fleet.works('a')).toEqual([]);
  });

  test('the last wave that is left still counts while the deletion of a later one is held', async () => {
    const guarded = app('web', {
      ...inWave(1),
      labels: { 'resourcetemplate.karmada.io/deletion-protected': 'Always' },
    });
    const fleet = await OutageFleet.running('a', ALL, app('db'), guarded);
    await fleet.setResources(ALL, app('db'));
    expect(orderOf(fleet, 'a')).toMatchObject({ db: { wave: { number: 0 } }, web: { wave: { number: 1 } } });
    await fleet.setResources(ALL, app('db'), approval('yes', { resources: [guarded] }));
    fleet.reportHealthy('a');
    expect(orderOf(fleet, 'a')).toEqual({});
  });

  test('a dependency that is removed while something names it is kept', async () => {
    const fleet = await OutageFleet.running('a', ALL, db(), web());
    await fleet.setResources(ALL, web());
    expect([fleet.codes, fleet.waits('db')]).toEqual([['UnknownDependency'], ['Ordering/StillDependedOn on a']]);
  });

  test('in a move, the old dependency serves the old dependent to the end', async () => {
    const fleet = await OutageFleet.running('ab', policy('all', undefined, on('a')), db(), web(), configMap('c'));
    await fleet.setResources(policy('all', undefined, on('b')), db(), web(), configMap('c'));
    reportOn(fleet, 'b', 'web', STARTING);
    expect(fleet.works('a')).toHaveLength(3);
    fleet.reportHealthy('b');
    expect(fleet.works('a')).toEqual([]);
  });
});
