import { describe, expect, test } from 'vitest';
import { buildDesiredState } from '../../../src/agent/desired/desired-state.js';
import { blockersIn, bringsRevision } from '../../../src/agent/ordering/dependency-waits.js';
import { awaitsProgress, withCausesOfWaits } from '../../../src/agent/ordering/wait-reports.js';
import { DeletionOrder } from '../../../src/agent/prune/deletion-order.js';
import { keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import { encodeWork } from '../../../src/state/work-file.js';
import { configMap, deployment, job } from '../../support/manifests.js';

const metadata = { namespace: 'shop' };
const app = (name, replicas = 1, pod = {}) => deployment(name, replicas, { metadata, ...pod });
const [DB, WEB, CHART] = ['apps/Deployment/shop/db', 'apps/Deployment/shop/web', 'gitmada.io/Chart/shop/op'];
const HEALTHY = { applied: true, health: 'Healthy' };
const WAITING = { work: 'w', applied: false, health: 'Unknown', reason: 'AwaitingDependency', message: 'It waits.' };

/** An agent's view of these Works and this order. `entries` is its inventory. */
function contextOf(works, order, entries = {}): any {
  const files = works.map((work) => encodeWork(work.manifest ? work : { manifest: work }));
  const snapshot = {
    stamp: { fleetId: 'test' },
    settings: {},
    works: new Map(files.map((file) => [keyOfManifest(file.work.manifest), file])),
    order: new Map(Object.entries(order)),
  };
  const type = { namespaced: true };
  const desiredState = buildDesiredState(snapshot as any, { find: () => type, findAny: () => type } as any);
  return { desiredState, inventory: new Map(Object.entries(entries)) };
}

const blockerOf = (context, key, reports = {}) =>
  blockersIn(context, (desired) => reports[desired.key]).of(context.desiredState.objects.get(key));

describe('a write', () => {
  test.for([
    ['healthy', {}, {}, false],
    ['held by the hub', { heldBy: 'Rollout' }, {}, true],
    ['held, like the dependent', { heldBy: 'Rollout' }, { heldBy: 'Rollout' }, false],
    ['gone from the cluster', { isMissing: true }, {}, true],
  ] as const)('whose dependency is %s', ([, db, web, waits]) => {
    const context = contextOf([app('db'), app('web')], { [DB]: db, [WEB]: { needs: [DB], ...web } });
    expect(blockerOf(context, WEB, { [DB]: HEALTHY }) !== undefined).toBe(waits);
  });

  test.for([
    ['Rollout', false],
    ['Ordering', true],
  ] as const)('of an earlier revision, whose dependency has no Work because of the gate %s', ([heldBy, waits]) => {
    const context = contextOf([app('web')], { [DB]: { heldBy }, [WEB]: { needs: [DB], heldBy } });
    expect(blockerOf(context, WEB) !== undefined).toBe(waits);
  });

  test('waits for each object of a Chart, also for one that has no Work yet', () => {
    const order = { [DB]: { partOf: CHART }, [WEB]: { needs: [CHART] } };
    const works = [app('db'), app('web')];
    expect(blockerOf(contextOf(works, order), WEB)).toEqual({
      awaited: 'Chart shop/op to become healthy',
      waitsFor: DB,
    });
    const withHook = contextOf(works, { ...order, 'batch/Job/shop/seed': { partOf: CHART, heldBy: 'Hook' } });
    expect(blockerOf(withHook, WEB, { [DB]: HEALTHY }).why).toContain('Job shop/seed');
  });

  test('waits for all earlier waves, and with a ConfigMap that it uses', () => {
    const wave = (number) => ({ wave: { unit: 'folder shop', phase: 'Sync', number } });
    const [settings, user] = ['/ConfigMap/shop/settings', 'apps/Deployment/shop/user'];
    const order = { [DB]: wave(-1), [WEB]: wave(0), [settings]: wave(5), [user]: { uses: [settings] } };
    const context = contextOf([app('db'), app('web'), configMap('settings', {}, metadata), app('user')], order);
    expect([DB, settings, user].map((key) => blockerOf(context, key, { [WEB]: HEALTHY })?.waitsFor)).toEqual([
      undefined,
      DB,
      settings,
    ]);
    expect(blockerOf(context, user, { [WEB]: HEALTHY, [DB]: HEALTHY })).toBeUndefined();
  });

  test('of a new replica count brings no revision, and nor does that of a claimed Job', () => {
    const { digest } = contextOf([app('web', 2)], {}).desiredState.objects.get(WEB);
    const brings = (work, report) => {
      const context = contextOf([work], {}, { [WEB]: { applied: { digest } } });
      return bringsRevision([...context.desiredState.objects.values()][0], context, { report });
    };
    const share = { manifest: job('seed', { metadata }), share: { id: '1', job: 'seed', phase: 'Open' } };
    expect([
      brings(app('web', 5), { wanted: 2 }),
      brings(app('web', 5, { image: 'web:2' }), { wanted: 2 }),
      brings(share, {}),
      brings(share, { share: { state: 'Claimed' } }),
    ]).toEqual([false, true, true, false]);
  });
});

test('a wait quotes the end of its chain, fails only with that, and keeps its start', () => {
  const works = (cause): any =>
    new Map([
      ['/ConfigMap/shop/last', { ...WAITING, waitsFor: WEB, since: 'now' }],
      [WEB, { ...WAITING, waitsFor: DB }],
      [DB, { applied: true, health: 'Unhealthy', ...cause }],
    ]);
  const [starting, crashing] = [{ reason: 'RollingOut' }, { reason: 'CrashLoopBackOff', message: 'It exits.' }];
  const shown: any = new Map([['/ConfigMap/shop/last', { ...WAITING, since: 'earlier' }]]);
  expect([starting, crashing].map((cause) => [...withCausesOfWaits(works(cause), shown).values()][0])).toMatchObject([
    { reason: 'AwaitingDependency', message: 'It waits. Deployment shop/db is not healthy yet.', since: 'earlier' },
    { reason: 'DependencyFailed', message: 'It waits. Deployment shop/db: It exits.' },
  ]);
  expect([awaitsProgress(works(starting)), awaitsProgress(works(crashing))]).toEqual([true, false]);
});

describe('a deletion', () => {
  test('of a workload goes before the custom resource that it depends on, and that before its operator', () => {
    const [certificate, operator] = ['example.com/Certificate/shop/tls', 'apps/Deployment/ops/operator'];
    const keys = [WEB, certificate, operator];
    const entry: any = { dropped: '1.2' };
    const context = contextOf(
      [],
      { [WEB]: { needs: [certificate] }, [certificate]: {} },
      Object.fromEntries(keys.map((key) => [key, entry])),
    );
    const order = new DeletionOrder(context, keys, new Map());
    expect(keys.map((key) => order.predecessorOf(key, entry))).toEqual([undefined, WEB, certificate]);
  });

  test('waits only if a waiting object still uses the object, or replaces it', async () => {
    const [old, other, renamed] = ['/ConfigMap/shop/old', '/ConfigMap/shop/other', 'apps/Deployment/shop/renamed'];
    const former = 'apps/Deployment/shop/former';
    const needs = { needs: [DB] };
    const context = contextOf([app('web'), app('renamed')], { [WEB]: needs, [renamed]: needs, [former]: needs });
    const results: any = new Map([
      [WEB, { uid: '1', report: WAITING }],
      [renamed, { report: WAITING }],
    ]);
    const kube: any = { get: () => app('web', 1, { volumes: [{ name: 'v', configMap: { name: 'old' } }] }) };
    const { declared } = new DeletionOrder(context, [], results);
    const waiters = [old, other, former, 'apps/Deployment/shop/unrelated'].map((key) =>
      declared.waiterNeeding(key, configMap('any'), kube),
    );
    expect(await Promise.all(waiters)).toEqual([WEB, undefined, renamed, undefined]);
  });
});
