import { describe, expect, it } from 'vitest';
import { deleteHookRisks } from '../../../../src/review/plan/delete-hook-risks.js';
import { deletionsToApprove } from '../../../../src/review/deletions-to-approve.js';
import {
  approval,
  cluster,
  configMap,
  deployment,
  job,
  namespace,
  on,
  policy,
  widgetCrd,
} from '../../../support/manifests.js';
import { DRAINED, orderedAffinities, tolerating } from '../../../support/outage-fleet.js';
import { HookFleet, account, chartObject, helmHook, release, runningAs, task } from './rig.js';

const APP = [runningAs('app', deployment('server', 1)), account('app')];
const HOOKS = [
  account('cleaner', helmHook('pre-delete')),
  runningAs('app', task('drain', 'pre-delete', 5)),
  runningAs('cleaner', task('backup', 'pre-delete', 1)),
  runningAs('cleaner', task('wipe', 'post-delete')),
];
const web = (options = {}, templates = [...APP, ...HOOKS], name = 'web') => release(name, templates, options);
const CRD = widgetCrd('example.com');

async function installed(...items) {
  const fleet = await HookFleet.start();
  fleet.push(...(items.length > 0 ? items : [web()]));
  for (const name of 'ab') fleet.play(name);
  return fleet;
}

/** Each hook, with the other objects that it found. */
const removal = (fleet, name, failing = '') =>
  fleet.play(name, {
    failing,
    describe: (hook) => `${hook}: ${fleet.names(name).filter((each) => !['backup', 'drain', 'wipe'].includes(each))}`,
  });
const WHOLE = ['backup: app,cleaner,server', 'drain: app,cleaner,server', 'wipe: cleaner'];

it('runs delete hooks by weight around the deletion, on each cluster at its own pace, and cleans up', async () => {
  const fleet = await installed();
  expect([fleet.names('a'), fleet.warnings]).toEqual([['app', 'server'], []]);
  const before = fleet.ledger;
  fleet.push();
  expect(deleteHookRisks(before, fleet.ledger)).toMatchObject([
    { clusters: ['a', 'b'], message: expect.stringMatching(/delete hooks run: .*Job apps\/wipe \(post-delete\)/) },
  ]);
  expect([removal(fleet, 'a'), fleet.names('a'), fleet.placed('server')]).toEqual([WHOLE, [], { b: 1 }]);
  expect([removal(fleet, 'b'), fleet.ledger.bindings.size, fleet.ledger.deleteHooks]).toEqual([WHOLE, 0, undefined]);
});

it('runs them where the policy drops a cluster, once the replacement is healthy, and again the next time', async () => {
  const more = [...APP, ...HOOKS, task('setup', 'pre-install')];
  const fleet = await installed(web({ placement: on('a') }, more));
  for (const [from, to] of ['ab', 'ba', 'ab']) {
    fleet.push(web({ placement: on(to) }, more));
    expect([fleet.play(from), fleet.play(to)]).toEqual([[], ['setup']]);
    expect([fleet.play(from), fleet.names(from), fleet.codes]).toEqual([['backup', 'drain', 'wipe'], [], []]);
  }
});

it('changes no revision and no Work when a chart gains or edits a delete hook, and runs the latest', async () => {
  const base = [...APP, task('setup', 'pre-install,pre-upgrade')];
  const fleet = await installed(web({}, base));
  const works = fleet.works('a');
  for (const name of ['old', 'new']) fleet.push(web({}, [...base, task(name, 'pre-delete')]));
  expect(fleet.works('a')).toEqual(works);
  fleet.push();
  expect(fleet.play('a')).toEqual(['new']);
});

it('runs the hooks of the revision that a cluster has', async () => {
  const version = (image, options = {}) =>
    web({ options }, [deployment('server', 1, { image }), task(image, 'pre-delete')]);
  const fleet = await installed(version('v1'));
  fleet.push(version('v2', { suspension: { dispatchingOnClusters: { clusterNames: ['b'] } } }));
  fleet.push();
  expect([fleet.play('a'), fleet.play('b')]).toEqual([['v2'], ['v1']]);
});

it("lends a hook's ServiceAccount from the install to the removal", async () => {
  const both = account('runner', helmHook('pre-install,post-delete'));
  const templates = [...APP, both, task('setup', 'pre-install'), runningAs('runner', task('wipe', 'post-delete'))];
  const fleet = await installed(web({}, templates));
  fleet.push(web({ placement: on('b') }, templates));
  expect([removal(fleet, 'a'), fleet.names('a'), fleet.names('b')]).toEqual([
    ['wipe: runner'],
    [],
    expect.arrayContaining(['runner']),
  ]);
});

it('starts post-delete hooks only once the agent has asked for every deletion', async () => {
  const fleet = await installed(web({}, [...APP, task('wipe', 'post-delete')]));
  fleet.push();
  const key = 'apps/Deployment/apps/server';
  for (const [deletion, count] of [
    [{ reason: 'Held' }, 0],
    [{ reason: 'Terminating', since: '2030-01-01T00:00:00Z' }, 1],
  ] as const) {
    expect(fleet.open('a')).toEqual([]);
    fleet.report('a', { deletions: [{ key, ...deletion }] });
    fleet.decide();
    expect(fleet.open('a')).toHaveLength(count);
  }
});

it('deletes and runs nothing while a part awaits approval, and deletes CRDs and the Namespace last', async () => {
  const fleet = await installed(web({ crds: [CRD] }), namespace('apps'));
  const before = fleet.ledger;
  fleet.push();
  expect([fleet.play('a'), fleet.waits('server')]).toEqual([[], ['Hook/RemovalHeld on a,b']]);
  expect(deleteHookRisks(before, fleet.ledger)).toMatchObject([{ message: expect.stringContaining('no longer held') }]);
  fleet.push(approval('yes', { resources: [CRD, namespace('apps')] }));
  expect([removal(fleet, 'a').at(-1), fleet.names('a')]).toEqual([`wipe: apps,cleaner,${CRD.metadata.name}`, []]);
});

describe('for a chart with no ordinary object', () => {
  const BOTH = [task('drain', 'pre-delete'), task('wipe', 'post-delete')];
  const setup = task('setup', 'pre-install');

  it.each([
    ['a Job', [job('load')], []],
    ['a hook', [setup], []],
    ['a CRD', [], [CRD]],
  ])('runs them once when it had only %s', async (_, templates, crds) => {
    const fleet = await installed(web({ crds, placement: on('a') }, [...templates, ...BOTH]));
    fleet.push(approval('yes', { resources: [CRD] }));
    expect([fleet.play('a'), fleet.play('b')]).toEqual([['drain', 'wipe'], []]);
    expect([fleet.ledger.bindings.size, fleet.ledger.deleteHooks]).toEqual([0, undefined]);
  });

  it('calls the removal off when the Chart comes back', async () => {
    const jobs = web({ placement: on('a') }, [job('load'), ...BOTH]);
    const fleet = await installed(jobs);
    fleet.push();
    fleet.play('a', { failing: 'drain' });
    fleet.push(jobs);
    expect([fleet.play('a'), fleet.names('a')]).toEqual([[], ['load']]);
  });

  it('runs none at an upgrade', async () => {
    const fleet = await installed(web({}, [job('load'), ...BOTH]));
    const play = (templates) => {
      fleet.push(web({}, [...templates, ...BOTH]));
      return [...fleet.play('a'), ...fleet.play('b')].filter((name) => ['drain', 'wipe'].includes(name));
    };
    expect([[job('next')], [setup], APP, [job('last')]].flatMap(play)).toEqual([]);
  });

  it.each([
    ['a workload', APP],
    ['a hook', [setup]],
  ])('does not run them again for the finished Job that %s left behind', async (_, more) => {
    const templates = [...more, job('load'), ...BOTH];
    const fleet = await installed(web({ placement: on('a') }, templates));
    const yes = approval('yes', { clusters: ['a'] });
    fleet.push(web({ placement: on('b') }, templates), yes);
    expect([fleet.play('b').includes('drain'), fleet.play('a')]).toEqual([false, ['drain', 'wipe']]);
    fleet.push(yes);
    expect([fleet.play('a'), fleet.play('b')]).toEqual([[], ['drain', 'wipe']]);
  });
});

describe('runs none and deletes nothing', () => {
  it.each([
    ['over the deletion budget', [...Array(10).keys()].map((at) => configMap(`c${at}`)), []],
    [
      'while an outsider needs an object',
      [],
      [
        runningAs('app', deployment('other', 1, { metadata: { namespace: 'apps' } })),
        policy('other', [deployment('other', 1)], {}, { namespace: 'apps' }),
      ],
    ],
  ])('%s', async (_, more, staying) => {
    const fleet = await installed(web({}, [...APP, ...HOOKS, ...more]), staying);
    const names = fleet.names('a');
    fleet.push(staying);
    expect([fleet.play('a'), fleet.names('a')]).toEqual([[], names]);
  });

  it('under suspension, a hold in the cluster, a lost policy or an outage', async () => {
    const fleet = await installed();
    const expectUntouched = () => expect([fleet.open('a'), fleet.names('a')]).toEqual([[], ['app', 'server']]);
    fleet.push(web({ options: { suspension: { dispatching: true } } }).manifests[1]);
    expectUntouched();
    fleet.push({ ...web(), manifests: [chartObject('web')] });
    expectUntouched();
    fleet.push(web());
    const { source } = fleet.loaded;
    fleet.loaded.source = { ...source, templates: new Map(), releases: [], unavailableCharts: new Set(['apps/web']) };
    fleet.decide();
    expectUntouched();
    fleet.report('a', { about: () => ({ reason: 'Held' }) });
    fleet.push();
    expectUntouched();
    expect(removal(fleet, 'a')).toEqual(WHOLE);
  });
});

describe('runs none', () => {
  const kept = deployment('server', 1, { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } });
  const renamed = (templates) => web({ spec: { releaseName: 'web' } }, templates, 'site');
  const asFiles = [
    deployment('server', 1, { metadata: { namespace: 'apps' } }),
    policy('all', undefined, {}, { namespace: 'apps' }),
  ];
  it.each([
    ['for preserved objects', web(), [web({ options: { preserveResourcesOnDeletion: true } }).manifests[1]]],
    ['for a kept workload', web({}, [kept, account('app'), ...HOOKS]), []],
    ['for a renamed Chart', web(), [renamed([...APP, ...HOOKS])]],
    ['for a renamed Chart whose objects are all new', web(), [renamed([configMap('new'), ...HOOKS])]],
    ['for objects that files take over', web(), asFiles],
    ['if the commit that moves the Chart also disables its hooks', web(), [web({ placement: on('b') }, APP)]],
    ['for an upgrade that renders nothing', web(), [web({}, HOOKS)]],
  ])('%s', async (_, first, next) => {
    const fleet = await installed(first);
    fleet.push(next);
    expect([
      fleet.play('a'),
      fleet.names('a').includes('cleaner'),
      fleet.waits('server').filter((wait) => wait.startsWith('Hook')),
    ]).toEqual([[], false, []]);
  });

  it('and no install hook, for a renamed Chart', async () => {
    const templates = [...APP, ...HOOKS, task('setup', 'pre-install'), task('migrate', 'pre-upgrade')];
    const fleet = await installed(web({}, templates));
    fleet.push(renamed(templates));
    expect(fleet.play('a')).toEqual(['migrate']);
  });

  it('for a release that was never adopted', async () => {
    const fleet = await installed();
    fleet.report('a', { about: () => ({ applied: false, reason: 'Conflict' }) });
    fleet.push();
    expect(fleet.names('a')).toEqual([]);
  });

  it('on a cluster that is drained', async () => {
    const preferring = web({ placement: orderedAffinities('a', 'b') });
    const fleet = await installed(preferring);
    fleet.clusters[0] = cluster('a', DRAINED);
    fleet.push(preferring);
    expect([fleet.play('b'), fleet.play('a'), fleet.names('a')]).toEqual([[], [], []]);
  });

  it.each([
    ['affinities', orderedAffinities('a', 'b')],
    ['a spread constraint', { spreadConstraints: [{ spreadByField: 'cluster', minGroups: 1, maxGroups: 1 }] }],
  ])('on a silent cluster that is evicted under %s, even once it is back', async (_, placement) => {
    const fleet = await installed(web({ placement: { ...placement, ...tolerating(30) } }));
    const [from, to] = fleet.placed('server').a ? 'ab' : 'ba';
    for (let silentForMs = 0; silentForMs <= 900_000; silentForMs += 300_000) {
      fleet.heartbeatStates.set(from, { commit: 'last', silent: true, late: true, silentForMs });
      fleet.now += 300_000;
      fleet.decide();
      expect([fleet.play(to), fleet.open(from)]).toEqual([[], []]);
    }
    expect(fleet.placed('server')).toEqual({ [to]: 1 });
    fleet.heartbeatStates.set(from, { commit: 'back', silent: false });
    expect([fleet.play(from), fleet.names(from)]).toEqual([[], []]);
    fleet.push();
    expect([fleet.play(from), removal(fleet, to)]).toEqual([[], WHOLE]);
  });

  it.each([true, false])('on a cluster that leaves, with keepWorkloads %s', async (keepWorkloads) => {
    const fleet = await installed();
    fleet.clusters.shift();
    fleet.push(web(), approval('bye', { clusters: ['a'], keepWorkloads }));
    expect([fleet.names('a'), fleet.ledger.deleteHooks.get('apps/web').groups[0].clusters.names]).toEqual([[], ['b']]);
  });

  it('a second time after a recovery, but does for a later removal', async () => {
    const fleet = await installed();
    fleet.push(web({ placement: on('b') }));
    fleet.play('a', { failing: 'drain' });
    fleet.recover();
    expect([fleet.play('a'), fleet.play('b')]).toEqual([[], []]);
    fleet.push(approval('yes', { clusters: ['a', 'b'] }));
    expect([fleet.play('a'), fleet.names('a'), removal(fleet, 'b')]).toEqual([[], [], WHOLE]);
  });

  it('if the Chart is approved for deletion by name', async () => {
    const fleet = await installed();
    fleet.push(approval('skip', { resources: [chartObject('web')] }));
    expect(fleet.ledger.bindings.size).toBe(0);
  });
});

it.each(['failed', 'silent', 'unable to start'])(
  'halts where a hook is %s, until "gitmada approve" skips the rest',
  async (cause) => {
    const fleet = await installed();
    if (cause === 'silent') fleet.heartbeatStates.set('a', { commit: 'last', silent: true });
    fleet.push();
    if (cause === 'unable to start') {
      fleet.report('a');
      fleet.decide();
      fleet.report('a', { about: ({ share }) => (share ? { health: 'Unhealthy', reason: 'ImagePullBackOff' } : {}) });
      fleet.decide();
    }
    if (cause === 'failed') {
      expect(fleet.play('a', { failing: 'backup' })).toEqual(['backup']);
      expect(fleet.waits('server')).toContain('Hook/HookFailed on a');
    }
    const { resources } = deletionsToApprove({ before: fleet.ledger, decision: fleet.decision } as any);
    expect([resources.map(({ clusters }) => clusters.names), fleet.placed('server').a]).toEqual([[['a']], 1]);
    const [{ resource }] = resources;
    fleet.push(approval('skip', { resources: [job(resource.name, { metadata: { namespace: 'apps' } })] }));
    expect([fleet.names('a'), removal(fleet, 'b')]).toEqual([[], WHOLE]);
  },
);

it('calls the removal off when the Chart comes back, and starts afresh the next time', async () => {
  const fleet = await installed();
  fleet.push();
  fleet.play('a', { failing: 'drain' });
  const unrepaired = () =>
    fleet.works('a').flatMap(({ manifest, suspended }) => (suspended ? manifest.metadata.name : []));
  expect(unrepaired().sort()).toEqual(['app', 'server']);
  fleet.push(web());
  expect(unrepaired()).toEqual([]);
  expect([fleet.play('a'), fleet.names('a'), fleet.codes]).toEqual([[], ['app', 'server'], []]);
  fleet.push();
  expect(removal(fleet, 'a')).toEqual(WHOLE);
});

it.each([
  ['is not valid', task('Bad_Name', 'pre-delete')],
  [
    'stops the agent',
    job('detach', { metadata: { labels: { 'app.kubernetes.io/name': 'gitmada-agent' }, ...helmHook('pre-delete') } }),
  ],
])('installs a chart whose delete hook %s, and warns that it is not run', async (_, hook) => {
  const fleet = await installed(web({}, [...APP, hook]));
  expect([fleet.warnings, fleet.names('a'), fleet.ledger.deleteHooks]).toEqual([
    ['HookNotRun'],
    ['app', 'server'],
    undefined,
  ]);
});
