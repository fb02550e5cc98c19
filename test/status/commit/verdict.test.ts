import { describe, expect, test } from 'vitest';
import { decide } from '../../../src/decide/decide.js';
import { MAX_COMMITS } from '../../../src/decide/features/changes/record.js';
import { statusesOf } from '../../../src/forge/commit-status-text.js';
import {
  approval,
  cluster,
  clusterPolicy,
  configMap,
  deployment,
  divided,
  job,
  namespace,
  on,
  policy,
} from '../../support/manifests.js';
import { CRASH, CommitFleet, REJECTED } from './rig.js';

const CLUSTERS = [cluster('a'), cluster('b')];
const map = (name, value = 1) => configMap(name, { value: String(value) });
const everywhere = (...objects) => [CLUSTERS, policy('all'), objects];
const web = (image = 'web:1', pod = {}) => deployment('web', 2, { image, ...pod });

const override = (target, clusterName, plaintext) => ({
  apiVersion: 'policy.karmada.io/v1alpha1',
  kind: 'OverridePolicy',
  metadata: { name: target },
  spec: {
    resourceSelectors: [{ apiVersion: 'v1', kind: 'ConfigMap', name: target }],
    overrideRules: [{ targetCluster: { clusterNames: [clusterName] }, overriders: { plaintext } }],
  },
});
const setValue = (value) => [{ path: '/data/value', operator: 'replace', value }];

async function fleetOf(objects, broken = {}) {
  const fleet = Object.assign(new CommitFleet(), { broken });
  await fleet.push('first', objects);
  fleet.sync();
  return fleet;
}

const forgeStatus = ({ ledger, reports }) =>
  [...statusesOf({ ledger, reports, unreadable: new Map(), outages: new Map() }, []).values()][0];

describe('an old failure', () => {
  test('stands apart from a commit that changes something else, in every view', async () => {
    const fleet = await fleetOf(everywhere(map('old'), map('app')), { old: REJECTED });
    await fleet.push('A', everywhere(map('old'), map('app', 2)));
    expect(fleet.verdict()).toMatchObject({ state: 'Pending', placements: { wanted: 2 } });
    fleet.sync();
    expect(fleet.overview()).toMatchObject({
      commit: { state: 'Live' },
      progress: { failed: true, healthy: false, placements: { wanted: 4 } },
      concerns: [{ state: 'Failed', standing: true }],
    });
    expect(fleet.text()).toMatch(/^Commit A is live, but the fleet has 1 standing problem/);
    expect(fleet.text()).toContain('Failed (not changed by this commit)\n  ConfigMap default/old on a, b: The webhook');
    expect(forgeStatus(fleet)).toEqual({
      state: 'success',
      description: '2/2 healthy, 2/2 clusters done. The fleet has 1 standing problem',
    });
    expect(fleet.wait()).toMatchObject({ outcome: 'Done', notes: [expect.stringContaining('default/old on a, b')] });
    expect(fleet.wait({ all: true }).outcome).toBe('Waiting');
  });

  test('leaves a commit that changes no manifest a success that says so', async () => {
    const fleet = await fleetOf(everywhere(map('old')), { old: REJECTED });
    await fleet.push('readme', everywhere(map('old')));
    expect(forgeStatus(fleet).description).toBe('Changed nothing in the clusters. The fleet has 1 standing problem');
    expect(fleet.text()).toMatch(
      /^Commit readme changed nothing in the clusters, but the fleet has 1 standing problem/,
    );
  });

  test('is the problem of a commit that touches the resource, and ends with a revert', async () => {
    const fleet = await fleetOf(everywhere(map('old')), { old: REJECTED });
    await fleet.push('A', everywhere(map('old', 2)));
    fleet.sync();
    expect(fleet.verdict().state).toBe('Failed');
    await fleet.push('revert', everywhere(map('old')));
    expect(fleet.verdict().state).toBe('Pending');
    fleet.broken = {};
    fleet.sync();
    expect(fleet.states).toEqual(['first Superseded', 'A Superseded', 'revert Live']);
  });

  test('of a Job fails neither the next commit, nor one that changes its ConfigMap', async () => {
    const task = job('task');
    task.spec.template.spec.volumes = [{ name: 'v', configMap: { name: 'app' } }];
    const fleet = await fleetOf(everywhere(map('app')));
    await fleet.push('A', everywhere(map('app'), task));
    for (const name of 'ab') fleet.reportShares(name, 'task', 'Failed');
    expect(fleet.wait().outcome).toBe('Failed');
    await fleet.push('B', everywhere(map('app', 2), task));
    fleet.sync();
    expect(fleet.states.slice(1)).toEqual(['A Failed', 'B Live']);
  });
});

describe('a commit that is still rolling out', () => {
  test.each([
    [{}, 'Live'],
    [{ one: REJECTED }, 'Failed'],
  ])('gets its own verdict after an unrelated one: %j', async (broken, state) => {
    const fleet = await fleetOf(everywhere(map('one'), map('two')));
    await fleet.push('A', everywhere(map('one', 2), map('two')));
    await fleet.push('B', everywhere(map('one', 2), map('two', 2)));
    expect(fleet.states.slice(1)).toEqual(['A Pending', 'B Pending']);
    fleet.broken = broken;
    fleet.sync();
    expect(fleet.states.slice(1)).toEqual([`A ${state}`, 'B Live']);
    expect(fleet.wait({}, 'A').outcome).toBe(state === 'Live' ? 'Done' : 'Waiting');
  });

  test('is not live while a later version of a part of it is not, and that failure is not its own', async () => {
    const fleet = await fleetOf(everywhere(map('one'), map('two')));
    await fleet.push('A', everywhere(map('one', 2), map('two', 2)));
    await fleet.push('B', everywhere(map('one', 2), map('two', 3)));
    fleet.broken = { two: REJECTED };
    fleet.sync();
    expect(fleet.states.slice(1)).toEqual(['A Superseded', 'B Failed']);
    expect(fleet.wait({}, 'A').outcome).toBe('Waiting');
    fleet.broken = {};
    fleet.sync();
    expect(fleet.verdict('A')).toMatchObject({ state: 'Live', overwrittenBy: 'B' });
    expect(fleet.wait({}, 'A').message).toMatch(/^A is healthy as part of B/);
  });

  test('is mentioned by a wait for a later commit that changes nothing', async () => {
    const fleet = await fleetOf(everywhere(map('app')));
    for (const name of ['A', 'readme']) await fleet.push(name, everywhere(map('app', 2)));
    expect(fleet.wait()).toMatchObject({ outcome: 'Done', message: expect.stringContaining('still under way') });
    expect(fleet.text()).toMatch(/^Commit readme changed nothing in the clusters, but earlier changes are still/);
  });

  test('is superseded by one that deletes what it added', async () => {
    const fleet = await fleetOf(everywhere(map('one')));
    await fleet.push('A', everywhere(map('one'), map('new')));
    await fleet.push('B', everywhere(map('one')));
    fleet.sync();
    expect(fleet.verdict('A')).toMatchObject({ state: 'Superseded', overwrittenBy: 'B' });
  });

  test('is not held up by a cluster that a later commit adds', async () => {
    const fleet = await fleetOf(everywhere(map('app')));
    await fleet.push('A', everywhere(map('app', 2)));
    await fleet.push('join', [everywhere(map('app', 2)), cluster('c')]);
    fleet.sync('a', 'b');
    expect(fleet.states.slice(1)).toEqual(['A Live', 'join Pending']);
    expect(fleet.ledger.changes.get('join')).toMatchObject({ joined: { names: ['c'] }, changed: [] });
    fleet.sync();
    expect(fleet.verdict()).toMatchObject({ state: 'Live', placements: { wanted: 1 } });
  });
});

describe('a commit answers for', () => {
  test('only the clusters that its change reaches', async () => {
    const fleet = await fleetOf(everywhere(map('app')));
    fleet.overdue = ['b'];
    await fleet.push('A', [everywhere(map('app')), override('app', 'a', setValue('2'))]);
    fleet.sync('a');
    expect(fleet.wait()).toMatchObject({ outcome: 'Done', notes: [expect.stringContaining('b: The cluster')] });
    await fleet.push('B', [everywhere(map('app')), override('app', 'a', setValue('3'))]);
    fleet.overdue = ['a'];
    expect(fleet.wait({ ignoreSilent: true })).toMatchObject({
      outcome: 'Waiting',
      message: expect.stringContaining('No cluster that the commit changes'),
    });
  });

  test('a deletion until it is approved and done, as does the approval', async () => {
    const rest = [CLUSTERS, clusterPolicy('spaces', [namespace('shop')])];
    const fleet = await fleetOf([rest, namespace('shop')]);
    await fleet.push('A', rest);
    fleet.sync();
    await fleet.push('B', [rest, approval('ok', { resources: [namespace('shop')] })]);
    expect(fleet.states.slice(1)).toEqual(['A Pending', 'B Pending']);
    fleet.sync();
    expect(fleet.states.slice(1)).toEqual(['A Live', 'B Live']);
  });

  test('a removal on a cluster where an earlier commit began the deletion', async () => {
    const fleet = await fleetOf(everywhere(map('app')));
    const onA = [CLUSTERS, policy('all', undefined, on('a'))];
    await fleet.push('A', [onA, map('app')]);
    fleet.sync();
    await fleet.push('B', onA);
    fleet.sync();
    expect(fleet.verdict().state).toBe('Live');
    fleet.report('b', { deletions: [{ key: '/ConfigMap/default/app', reason: 'Terminating' }] });
    expect(fleet.verdict().state).toBe('Pending');
  });

  test("the deletion of a Job's later share, which has a name of its own", async () => {
    const fleet = await fleetOf(everywhere());
    const source = (...names) => [
      CLUSTERS,
      policy('all', undefined, { ...on(...names), ...divided() }),
      job('task', { completions: 4, parallelism: 4 }),
    ];
    await fleet.push('A', source('a', 'b'));
    await fleet.push('B', source('a'));
    fleet.reportShares('b', 'task', 'NeverStarted');
    fleet.reportShares('a', 'task', 'Complete');
    const { name } = fleet.binding('task').released.find((group) => group.name);
    await fleet.push('C', [everywhere(), approval('ok', { resources: [job('task')] })]);
    for (const each of 'ab') fleet.reportShares(each, 'task', 'Complete');
    fleet.sync();
    expect(fleet.verdict().state).toBe('Live');
    fleet.report('a', { deletions: [{ key: `batch/Job/default/${name}`, reason: 'Terminating' }] });
    expect(fleet.verdict().state).toBe('Pending');
  });

  test('an edit that a render error keeps from every Work, but not for the error alone', async () => {
    const bad = (value) => override('app', 'a', [{ path: '/no/such', operator: 'replace', value }]);
    const fleet = await fleetOf([everywhere(map('app')), bad('1')]);
    await fleet.push('other', [map('other'), everywhere(map('app')), bad('1')]);
    fleet.sync();
    expect(fleet.verdict().state).toBe('Live');
    await fleet.push('edit', [map('other'), everywhere(map('app')), bad('2')]);
    fleet.sync();
    expect(fleet.verdict()).toMatchObject({ state: 'Failed', final: true });
  });

  test('a failure to schedule that it causes, and not for an older one', async () => {
    const nowhere = [CLUSTERS, web(), policy('web', [web()], on('nowhere')), policy('maps', [map('app')])];
    const fleet = await fleetOf([CLUSTERS]);
    await fleet.push('A', nowhere);
    await fleet.push('B', [nowhere, map('app')]);
    fleet.sync();
    expect(fleet.states.slice(1)).toEqual(['A Pending', 'B Live']);
  });

  test.each([
    ['changes', [map('settings', 2)]],
    ['removes', []],
  ])('a workload whose ConfigMap it %s', async (_, settings) => {
    const workloads = [
      web('web:1', { volumes: [{ name: 'v', configMap: { name: 'settings' } }] }),
      deployment('other', 1),
    ];
    const fleet = await fleetOf(everywhere(map('settings'), workloads), { web: CRASH, other: REJECTED });
    await fleet.push('A', everywhere(settings, workloads));
    fleet.sync();
    expect(fleet.verdict()).toMatchObject({ state: 'Failed', reason: expect.stringContaining('default/web') });
  });

  test('its change on the cluster to which failover takes it', async () => {
    const placement = { spreadConstraints: [{ spreadByField: 'cluster', minGroups: 1, maxGroups: 1 }] };
    const failover = { application: { decisionConditions: { tolerationSeconds: 60 }, purgeMode: 'Directly' } };
    const source = (image) => [
      CLUSTERS,
      web(image),
      policy('web', [web()], placement, { failover, propagateDeps: true }),
    ];
    const fleet = await fleetOf(source('web:1'));
    const [from] = Object.keys(fleet.placed('web'));
    await fleet.push('A', source('web:2'));
    await fleet.push('readme', source('web:2'));
    fleet.broken = { web: CRASH };
    fleet.sync();
    fleet.now += 120_000;
    fleet.sync();
    expect(fleet.placed('web')).not.toHaveProperty(from);
    expect(fleet.states.slice(1)).toEqual(['A Failed', 'readme Live']);
    fleet.broken = {};
    fleet.sync();
    expect(fleet.verdict('A').state).toBe('Live');
  });

  test('the kinds whose Lua rules it changes, once the agents have judged by the new rules', async () => {
    const rule = {
      apiVersion: 'config.karmada.io/v1alpha1',
      kind: 'ResourceInterpreterCustomization',
      metadata: { name: 'deployments' },
      spec: {
        target: { apiVersion: 'apps/v1', kind: 'Deployment' },
        customizations: { healthInterpretation: { luaScript: 'function InterpretHealth(o) return false end' } },
      },
    };
    const fleet = await fleetOf(everywhere(web(), map('old')), { old: REJECTED });
    await fleet.push('A', everywhere(web(), map('old'), rule));
    fleet.sync('a');
    expect(fleet.verdict()).toMatchObject({ state: 'Pending', placements: { wanted: 2, healthy: 1 } });
    fleet.sync();
    // An amended commit changes no work branch, so no agent reports again.
    await fleet.push('amended', everywhere(web(), map('old'), rule), 'first');
    expect(fleet.verdict()).toMatchObject({ state: 'Live', placements: { wanted: 2 } });
  });

  test('its workload as a schedule scales it later, which is no part of a later commit', async () => {
    const scaler = {
      apiVersion: 'autoscaling.karmada.io/v1alpha1',
      kind: 'CronFederatedHPA',
      metadata: { name: 'web' },
      spec: {
        scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' },
        rules: [{ name: 'up', schedule: '5 0 * * *', timeZone: 'UTC', targetReplicas: 9 }],
      },
    };
    const fleet = await fleetOf(everywhere(web(), scaler));
    for (const name of ['A', 'readme']) await fleet.push(name, everywhere(web('web:2'), scaler));
    fleet.sync();
    fleet.now += 301_000;
    fleet.decide();
    expect(fleet.placed('web')).toEqual({ a: 9, b: 9 });
    expect(fleet.states.slice(1)).toEqual(['A Pending', 'readme Live']);
    fleet.sync();
    expect(fleet.verdict('A').state).toBe('Live');
  });

  test('a refused work branch only if its change is behind it', async () => {
    const source = (one, two) => [
      CLUSTERS,
      map('one', one),
      map('two', two),
      policy('one', [map('one')], on('a')),
      policy('two', [map('two')], on('b')),
    ];
    const fleet = await fleetOf(source(1, 1));
    const refusal = { commit: 'abc', reason: 'NewerFormat', message: 'Upgrade the agent' };
    fleet.reports.set('b', { ...fleet.reports.get('b'), refusal });
    await fleet.push('A', source(2, 1));
    fleet.sync('a');
    expect(fleet.overview()).toMatchObject({ commit: { state: 'Live' }, concerns: [{ standing: true }] });
    await fleet.push('B', source(2, 2));
    expect(fleet.verdict()).toMatchObject({ state: 'Failed', reason: expect.stringContaining('refuses') });
  });

  test('a halted Rollout only if that holds its change back', async () => {
    const rollout = {
      apiVersion: 'gitmada.io/v1alpha1',
      kind: 'Rollout',
      metadata: { name: 'waves' },
      spec: {
        resourceSelectors: [{ apiVersion: 'apps/v1', kind: 'Deployment' }],
        stages: [{ name: 'canary', targetCluster: { clusterNames: ['a'] } }, { name: 'rest' }],
      },
    };
    const source = (image, value, replicas = 2) =>
      everywhere(deployment('web', replicas, { image }), map('app', value), rollout);
    const fleet = await fleetOf(source('web:1', 1));
    await fleet.push('A', source('web:2', 1));
    fleet.broken = { web: CRASH };
    fleet.sync('a');
    fleet.now += 601_000;
    fleet.sync('a');
    expect(fleet.verdict()).toMatchObject({ state: 'Failed', reason: expect.stringContaining('waves is halted') });
    await fleet.push('B', source('web:2', 2));
    expect(fleet.wait().outcome).toBe('Waiting');
    fleet.sync();
    expect(fleet.states.slice(1)).toEqual(['A Failed', 'B Live']);
    await fleet.push('scale', source('web:2', 2, 3));
    expect(fleet.wait()).toMatchObject({ outcome: 'Failed', message: expect.stringContaining('waves is halted') });
  });

  test('the commits that a force-push replaces', async () => {
    const fleet = await fleetOf(everywhere(map('app'), map('old')), { old: CRASH });
    await fleet.push('A', everywhere(map('app', 2), map('old')));
    fleet.broken.app = REJECTED;
    fleet.sync();
    await fleet.push('amended', everywhere(map('app', 2), map('old')), 'first');
    expect(fleet.states).toEqual(['first Failed', 'amended Failed']);
    expect(fleet.verdict().placements.wanted).toBe(2);
    await fleet.push('unrelated', everywhere(map('app', 2), map('old')), 'unknown');
    expect(fleet.verdict().placements.wanted).toBe(4);
  });

  test('everything if the ledger has no record, as after an upgrade', async () => {
    const fleet = await fleetOf(everywhere(map('old')), { old: REJECTED });
    await fleet.push('A', everywhere(map('old'), map('app')));
    fleet.sync();
    const released = (fleet.ledger = { ...fleet.ledger, changes: undefined });
    expect(fleet.decide().ledger).toBe(released);
    expect(fleet.states).toEqual(['A Failed']);
    await fleet.push('B', everywhere(map('old'), map('app'), map('new')));
    fleet.sync();
    expect(fleet.states).toEqual(['A Failed', 'B Live']);
  });
});

describe('an unhealthy workload', () => {
  const stuck = { status: { replicas: 3, updatedReplicas: 1, readyReplicas: 2 } };

  test.each([
    ['Deployment', 'CrashLoopBackOff', 'Failed'],
    ['Deployment', 'ProgressDeadlineExceeded', 'Failed'],
    ['Deployment', 'Unschedulable', 'Pending'],
    ['StatefulSet', 'Unschedulable', 'Failed'],
    ['StatefulSet', 'PodsNotReady', 'Pending'],
    ['DaemonSet', 'PodsStuck', 'Failed'],
    ['DaemonSet', undefined, 'Pending'],
  ])('that is a %s with the reason %s leaves the commit %s, until it recovers', async (kind, reason, state) => {
    const fleet = await fleetOf(everywhere());
    await fleet.push('A', everywhere({ ...web(), kind }));
    const stateWith = (entry) => ((fleet.broken = { web: entry }), fleet.sync(), fleet.verdict().state);
    expect([{}, { ...CRASH, ...stuck, reason }, {}].map(stateWith)).toEqual(['Live', state, 'Live']);
  });

  test('that is a Job does not fail the commit while it retries', async () => {
    const fleet = await fleetOf(everywhere(), { task: { ...CRASH, reason: 'ContainerFailed' } });
    await fleet.push('A', everywhere(job('task')));
    for (const name of 'ab') fleet.reportShares(name, 'task', 'Claimed');
    fleet.sync();
    expect(fleet.verdict()).toMatchObject({ state: 'Pending', reason: expect.stringContaining('code 3') });
  });

  test('fails neither the commit that mends its ConfigMap before that is applied, nor a wait for it', async () => {
    const source = (image, value) =>
      everywhere(map('settings', value), web(image, { volumes: [{ name: 'v', configMap: { name: 'settings' } }] }));
    const fleet = await fleetOf(source('web:1', 1), { web: { ...CRASH, reason: 'ProgressDeadlineExceeded' } });
    await fleet.push('A', source('web:2', 1));
    fleet.sync();
    expect(fleet.wait().givenUp).toContain('Deployment default/web on a, b');
    await fleet.push('fix', source('web:2', 2));
    expect(fleet.verdict().state).toBe('Pending');
    fleet.sync();
    for (const commit of ['A', 'fix'])
      expect(fleet.wait({}, commit)).toMatchObject({ outcome: 'Waiting', givenUp: undefined });
  });
});

test('a commit whose resource no policy selects says so in every view', async () => {
  const fleet = await fleetOf(CLUSTERS);
  await fleet.push('A', [CLUSTERS, web()]);
  expect(forgeStatus(fleet).description).toContain('No policy selects Deployment default/web');
  expect(fleet.wait().notes).toEqual(['No policy selects Deployment default/web, so no cluster gets it']);
  expect(fleet.text()).toMatch(/^Commit A changed nothing in the clusters, but no policy places 1 resource/);
});

test('no commit is live while no cluster has ever reported', async () => {
  const fleet = new CommitFleet();
  for (const name of ['first', 'readme']) {
    await fleet.push(name, CLUSTERS);
    expect(fleet.overview()).toMatchObject({ commit: { state: 'Pending' }, progress: { healthy: false } });
    expect(forgeStatus(fleet)).toMatchObject({ state: 'pending', description: expect.stringMatching(/^No agent has/) });
    expect(fleet.wait({ goal: 'applied' }).outcome).toBe('Waiting');
  }
  fleet.sync('a');
  expect(fleet.text()).toMatch(/^Commit readme changed nothing in the clusters, but the fleet has 1 standing problem/);
});

test('the ledger keeps a bounded number of commits', async () => {
  const { loaded, ledger: first, pin, reports, now, heartbeatStates } = await fleetOf([cluster('a')]);
  let ledger = first;
  for (let count = 1; count <= MAX_COMMITS; count++) {
    const next = { pin: { ...pin, commit: `c${count}` }, forkPoint: ledger.source.commit };
    ({ ledger } = decide({ ...loaded, ...next, ledger, reports, now, heartbeatStates }));
  }
  expect([ledger.changes.size, [...ledger.changes.keys()][0]]).toEqual([MAX_COMMITS, 'c1']);
});

test('a commit whose record was dropped for its size answers for the whole fleet', async () => {
  const fleet = await fleetOf(everywhere(map('old')), { old: REJECTED });
  const source = everywhere(map('old'), map('app'));
  await fleet.push('huge', source);
  const resources = Array.from({ length: 20_001 }, (_, index) => `/ConfigMap/default/gone-${index}`);
  const huge = { ...fleet.ledger.changes.get('huge'), changed: [{ resources }] };
  fleet.ledger = { ...fleet.ledger, changes: new Map([['huge', huge]]) };
  await fleet.push('B', source);
  expect(fleet.states).toEqual(['huge Live', 'B Live']);
  await fleet.push('C', source);
  expect([...fleet.states, fleet.verdict('huge').state]).toEqual(['B Live', 'C Live', 'Failed']);
});

describe('reasons', () => {
  const counters = (replicas, updatedReplicas, readyReplicas) => ({
    status: { replicas, updatedReplicas, readyReplicas },
  });

  test.each([
    [{ ...CRASH, ...counters(2, 2, 0) }, 'Outage', `No pod is ready: ${CRASH.message}`],
    [{ ...CRASH, ...counters(2, 2, 1) }, 'Partial', `Some pods are not ready: ${CRASH.message}`],
    [
      { ...CRASH, ...counters(3, 1, 2) },
      'UpdateStuck',
      `The update is stuck, and the old pods still serve: ${CRASH.message}`,
    ],
    [{ ...CRASH, ...counters(5, 5, 4), wanted: 5 }, 'Partial', `Some pods are not ready: ${CRASH.message}`],
    [{ health: 'Unhealthy', reason: 'RollingOut', message: 'Starting', ...counters(2, 2, 0) }, undefined, 'Starting'],
  ])('%j has the impact %s', async (entry, impact, message) => {
    const { concerns } = (await fleetOf(everywhere(web()), { web: entry })).overview();
    expect(concerns.map((each) => [each.impact, each.message, each.clusters])).toEqual([[impact, message, ['a', 'b']]]);
  });

  test('one cause is one line whatever the counts, an outage is first, and an old agent is named', async () => {
    const fleet = await fleetOf([everywhere(web(), map('app')), cluster('c')], { app: REJECTED });
    const about = (entry) => (work) => (work.manifest.kind === 'Deployment' ? entry : REJECTED);
    fleet.report('a', { about: about({ ...CRASH, ...counters(2, 2, 0) }) });
    fleet.report('b', { about: about({ ...CRASH, ...counters(9, 9, 0), wanted: 9 }) });
    fleet.report('c', { about: about({ health: 'Unhealthy', ...counters(3, 1, 2) }), features: [] });
    expect(fleet.text().split('\n').slice(3, 11)).toEqual([
      'Outage',
      `  Deployment default/web on a, b: No pod is ready: ${CRASH.message}`,
      '',
      'Failed',
      '  ConfigMap default/app on a, b, c: The webhook denies it',
      '',
      'Unhealthy',
      '  Deployment default/web on c: The update has not finished, and the old pods still serve. Upgrade the agent to see why',
    ]);
  });

  test("the cause survives in a commit status, and a cluster's text cannot drive the terminal", async () => {
    const name = `checkout-${'x'.repeat(50)}`;
    const clusters = [1, 2, 3, 4].map((n) => cluster(`store-${'y'.repeat(40)}-${n}`));
    const entry = { ...CRASH, message: `${CRASH.message}\u001b[2J`, ...counters(3, 1, 2) };
    const fleet = await fleetOf([clusters, policy('all'), deployment(name, 2)], { [name]: entry });
    const { description } = forgeStatus(fleet);
    expect(description).toMatch(
      /^Deployment default\/checkout-x+… is stuck updating: Container app keeps exiting with code 3/,
    );
    expect(description.length).toBeLessThanOrEqual(140);
    expect(description + fleet.text()).not.toContain('\u001b');
  });

  test('a stuck Job and a failed one show their cause', async () => {
    const fleet = await fleetOf(everywhere());
    await fleet.push('A', everywhere(job('task')));
    for (const name of 'ab') fleet.reportShares(name, 'task', 'Claimed');
    fleet.broken = { task: { health: 'Unknown', reason: 'ImagePullBackOff', message: 'No such image' } };
    fleet.sync();
    expect(fleet.verdict()).toMatchObject({ state: 'Failed', reason: 'Job default/task on a, b: No such image' });
    for (const name of 'ab') fleet.reportShares(name, 'task', 'Failed');
    fleet.broken = { task: { ...CRASH, reason: 'BackoffLimitExceeded' } };
    fleet.sync();
    expect(fleet.wait()).toMatchObject({
      outcome: 'Failed',
      message: expect.stringContaining('code 3. Remove the Job'),
    });
  });

  test('what has no status blocks nothing, and is not called healthy', async () => {
    const entry = { reason: 'NoStatus', message: 'No status' };
    const fleet = await fleetOf(everywhere(map('app'), map('monitor')), { monitor: entry });
    expect(fleet.text()).toMatch(
      /^Commit first is live .*\n4\/4 applied, 2\/2 healthy, 2 no status, 2\/2 clusters done/,
    );
    expect(fleet.wait()).toMatchObject({ outcome: 'Done', message: expect.stringMatching(/^first is live/) });
    expect(forgeStatus(fleet).description).toBe('2/2 healthy, 2 no status, 2/2 clusters done');
  });
});
