import { describe, expect, it } from 'vitest';
import { sum } from '../../../../src/base/collections.js';
import { listRows } from '../../../../src/status/get/listing.js';
import { cluster, configMap, divided, job, on, policy } from '../../../support/manifests.js';
import { HOUR, MINUTE, RolloutFleet, rollout, scaler, stage, web } from './rollout-fleet.js';

const CANARY = [stage('canary', ['a']), stage('production')];
const NIGHTS = [{ schedule: '0 2 * * *', duration: '2h' }];

const running = (stages = CANARY, clusters = 'abc', ...objects) =>
  RolloutFleet.running(clusters, [policy('all'), rollout(stages)], objects.length > 0 ? objects : web(1));

async function halted() {
  const fleet = await running();
  await fleet.push(web('bad'));
  fleet.settle();
  fleet.wait(10 * MINUTE);
  expect([fleet.at, fleet.versions]).toEqual(['Halted canary (1 of 2)', 'bad 1 1']);
  return fleet;
}

const override = (path, value, ...clusterNames) => ({
  apiVersion: 'policy.karmada.io/v1alpha1',
  kind: 'OverridePolicy',
  metadata: { name: 'local' },
  spec: {
    resourceSelectors: [{ apiVersion: 'apps/v1', kind: 'Deployment' }],
    overrideRules: [{ targetCluster: { clusterNames }, overriders: { plaintext: [{ path, operator: 'add', value }] } }],
  },
});

const usingConfig = (version, name, replicas = 2) => [
  web(version, replicas, { volumes: [{ name: 'config', configMap: { name } }] }),
  configMap(name),
];

describe('stages', () => {
  it('go in order, each once the one before is healthy, and untargeted clusters go last', async () => {
    const fleet = await running([stage('canary', ['c']), stage('next', ['a'])]);
    await fleet.push(web(2));
    expect([fleet.at, fleet.versions]).toEqual(['Progressing canary (1 of 3)', '1 1 2']);
    expect(fleet.waits('web')).toEqual(['Rollout/Progressing on a,b']);
    fleet.applyAndReport('a', 'b');
    expect(fleet.versions).toBe('1 1 2');
    fleet.applyAndReport('c');
    expect(fleet.versions).toBe('2 1 2');
    fleet.applyAndReport('a');
    expect([fleet.at, fleet.versions]).toEqual(['Progressing the rest (3 of 3)', '2 2 2']);
    fleet.applyAndReport('b');
    expect([fleet.at, fleet.waits('web')]).toEqual(['Complete', []]);
  });

  it.each([
    [2, '2 2 1 1 1', '2 2 2 1 1'],
    ['50%', '2 2 1 1 1', '2 2 2 1 1'],
    ['1%', '2 1 1 1 1', '2 2 1 1 1'],
  ])('keep to a maxUnavailable of %s', async (maxUnavailable, first, second) => {
    const fleet = await running([{ maxUnavailable }], 'abcde');
    await fleet.push(web(2));
    expect(fleet.versions).toBe(first);
    fleet.applyAndReport('a');
    expect(fleet.versions).toBe(second);
  });

  it('soak, and start again after a spell of ill health', async () => {
    const fleet = await running([stage('canary', ['a'], { soak: '1h' }), stage('production')]);
    await fleet.push(web(2));
    expect(fleet.applyAndReport('a').wakeAt).toBe(fleet.now + HOUR);
    fleet.wait(50 * MINUTE);
    fleet.report('a', { about: () => ({ health: 'Unhealthy' }) });
    fleet.decide();
    fleet.applyAndReport('a');
    fleet.wait(HOUR - 1);
    expect([fleet.at, fleet.versions]).toEqual(['Soaking canary (1 of 2)', '2 1 1']);
    fleet.wait(1);
    expect(fleet.versions).toBe('2 2 2');
  });

  it('soak a heartbeat period longer while an agent may report a failure late', async () => {
    const fleet = await running([stage('canary', ['a'], { soak: '1h' }), stage('production')]);
    await fleet.push(web(2));
    fleet.applyAndReport('a');
    fleet.reports.set('a', { ...fleet.reports.get('a'), pushBudget: { fullAt: 0, isSpent: true } });
    const periodMs = fleet.ledger.members.get('a').heartbeatSeconds * 1000;
    expect(fleet.wait(HOUR).wakeAt).toBe(fleet.now + periodMs);
    expect(fleet.versions).toBe('2 1 1');
    fleet.wait(periodMs);
    expect(fleet.versions).toBe('2 2 2');
  });

  it('do not cut a soak short when its cluster falls silent', async () => {
    const fleet = await running([stage('canary', ['a'], { soak: '1h' }), stage('production')]);
    await fleet.push(web(2));
    fleet.applyAndReport('a');
    fleet.stopHeartbeats('a');
    expect(fleet.versions).toBe('2 1 1');
    fleet.wait(HOUR);
    expect(fleet.versions).toBe('2 2 2');
  });

  it("wait for a window in each cluster's own time zone", async () => {
    const zoned = (name, zone) => cluster(name, { annotations: { 'gitmada.io/time-zone': zone } });
    const fleet = await running([{ windows: NIGHTS }], [zoned('a', 'America/New_York'), zoned('b', 'Asia/Tokyo'), 'c']);
    fleet.now = Date.parse('2030-02-01T04:00:00Z');
    await fleet.push(web(2));
    for (const [time, before, after] of [
      ['2030-02-01T07:00:00Z', '1 1 1', '2 1 1'],
      ['2030-02-01T17:00:00Z', '2 1 1', '2 2 1'],
      ['2030-02-02T02:00:00Z', '2 2 1', '2 2 2'],
    ]) {
      fleet.settle();
      expect([fleet.versions, fleet.decision.wakeAt]).toEqual([before, Date.parse(time)]);
      expect(fleet.record.message).toContain(`The next is at ${time}`);
      fleet.wait(Date.parse(time) - fleet.now);
      expect(fleet.versions).toBe(after);
    }
  });

  it('are not blocked by a cluster that is offline for three weeks, which catches up in one step', async () => {
    const fleet = await running([stage('canary', ['a', 'b'], { maxUnavailable: 1 }), stage('production')]);
    await fleet.push(web(2));
    fleet.stopHeartbeats('a');
    for (const version of [2, 3, 4]) {
      await fleet.push(web(version));
      fleet.settle();
      expect([fleet.at, fleet.versions]).toEqual(['Complete', `${version} ${version} ${version}`]);
      fleet.wait(7 * 24 * HOUR);
    }
    expect(fleet.resumeHeartbeats('a').changes).toEqual([]);
    fleet.applyAndReport('a');
    expect(fleet.status.isFullyApplied(fleet.binding('web'))).toBe(true);
  });

  it('keep to the window of a cluster that comes back after its stage', async () => {
    const fleet = await running([
      stage('shops', ['a', 'b'], { windows: NIGHTS }),
      stage('cloud', ['c'], { soak: '3h' }),
    ]);
    fleet.now = Date.parse('2030-02-01T02:00:00Z');
    fleet.stopHeartbeats('a');
    await fleet.push(web(2));
    fleet.settle();
    fleet.wait(2.5 * HOUR);
    fleet.resumeHeartbeats('a');
    fleet.wait(HOUR);
    expect([fleet.record.state, fleet.versions]).toEqual(['Waiting', '1 2 2']);
    fleet.wait(fleet.decision.wakeAt - fleet.now);
    fleet.settle();
    expect([fleet.at, fleet.versions]).toEqual(['Complete', '2 2 2']);
  });
});

describe('a halt', () => {
  it('is shown, and ends when the cluster is healthy after all', async () => {
    const fleet = await halted();
    expect(fleet.codes).toEqual(['RolloutHalted']);
    const [{ cells, view }] = listRows('rollouts', { ...fleet.loaded, fleet: fleet.status, now: fleet.now });
    expect(cells).toMatchObject({ STATE: 'Halted', STAGE: 'canary (1 of 2)', REACHED: 'a' });
    expect(view.status.message).toBe('On a, the new revision has not become healthy. Push a fix, or revert');
    expect(view.spec.progressDeadline).toBe('10m');
    fleet.report('a');
    fleet.decide();
    expect(fleet.at).toBe('Progressing production (2 of 2)');
  });

  it('comes at once when the cluster rejects an object', async () => {
    const fleet = await running();
    await fleet.push(web(2));
    fleet.report('a', { about: () => ({ applied: false, reason: 'Terminating' }) });
    fleet.decide();
    expect(fleet.record.state).toBe('Progressing');
    fleet.report('a', { about: () => ({ applied: false, reason: 'ApplyFailed', message: 'It is invalid.' }) });
    fleet.decide();
    expect(fleet.record.message).toBe(
      'On a, Deployment default/web is not applied: It is invalid. Push a fix, or revert',
    );
  });

  const says = (reason, message) => ({ about: () => ({ health: 'Unhealthy', reason, message }) });

  it('comes at once when a controller has given up, and gives its cause', async () => {
    const fleet = await running();
    await fleet.push(web(2));
    fleet.report('a', says('ProgressDeadlineExceeded', 'The update made\nno progress.'));
    fleet.decide();
    expect([fleet.record.state, fleet.versions]).toEqual(['Halted', '2 1 1']);
    expect(fleet.record.message).toBe(
      'On a, Deployment default/web has failed: The update made no progress. Push a fix, or revert',
    );
    await fleet.push(web(3));
    expect(fleet.record.state).toBe('Progressing');
  });

  it('waits for the deadline with a failure that often passes, and then gives the commonest cause', async () => {
    const fleet = await running([stage('all', undefined, { maxUnavailable: 3 })]);
    await fleet.push(web(2));
    fleet.report('a', says('RollingOut', 'Pods are being started.'));
    for (const name of ['b', 'c']) fleet.report(name, says('CrashLoopBackOff', 'Container web exits with 1.'));
    fleet.decide();
    fleet.wait(9 * MINUTE);
    expect(fleet.record.state).toBe('Progressing');
    fleet.wait(MINUTE);
    expect(fleet.record.message).toBe(
      'On b, c, the new revision has not become healthy. Deployment default/web: Container web exits with 1. ' +
        'The revision has also failed on a. Push a fix, or revert',
    );
  });

  it("names the resource once if the agent's message already names it", async () => {
    const fleet = await running();
    await fleet.push(web(2));
    const message = 'Cannot apply Deployment default/web: spec.selector is invalid.';
    fleet.report('a', { about: () => ({ applied: false, reason: 'ApplyFailed', message }) });
    fleet.decide();
    expect(fleet.record.message).toBe(
      'On a, cannot apply Deployment default/web: spec.selector is invalid. Push a fix, or revert',
    );
  });

  it('ends with a fix, which starts from the first stage', async () => {
    const fleet = await halted();
    await fleet.push(web(3));
    expect([fleet.at, fleet.versions]).toEqual(['Progressing canary (1 of 2)', '3 1 1']);
  });

  it('outlasts the silence of its cluster, also in a later stage', async () => {
    const fleet = await running([stage('one', ['a']), stage('two', ['b']), stage('three')]);
    await fleet.push(web(1), override('/spec/template/spec/containers/0/image', 'web:bad', 'b', 'c'));
    fleet.settle();
    fleet.wait(10 * MINUTE);
    fleet.stopHeartbeats('b');
    fleet.wait(24 * HOUR);
    expect([fleet.at, fleet.versions]).toEqual(['Halted two (2 of 3)', '1 bad 1']);
  });

  it('comes when the only cluster to take the revision falls silent', async () => {
    const fleet = await running();
    await fleet.push(web('bad'));
    fleet.applyAndReport('a');
    fleet.stopHeartbeats('a');
    expect([fleet.record.state, fleet.versions]).toEqual(['Halted', 'bad 1 1']);
  });

  it('outlasts a new name for the Rollout, and goes with the Rollout', async () => {
    const fleet = await halted();
    fleet.fixed = [policy('all'), rollout(CANARY, {}, 'renamed')];
    fleet.clusters.push(cluster('d'));
    await fleet.push(web('bad'));
    fleet.settle();
    expect(fleet.versions).toBe('bad 1 1 1');
    fleet.fixed = [policy('all')];
    await fleet.push(web('bad'));
    expect([fleet.record, fleet.versions]).toEqual([undefined, 'bad bad bad bad']);
  });
});

describe('a revision', () => {
  it('is reverted at once, whatever the stages and windows', async () => {
    const fleet = await running([stage('one', ['a'], { windows: NIGHTS }), stage('two', ['b'], { soak: '9h' })]);
    fleet.now = Date.parse('2030-02-01T02:00:00Z');
    await fleet.push(web(2));
    fleet.settle();
    fleet.wait(5 * HOUR);
    expect(fleet.versions).toBe('2 2 1');
    await fleet.push(web(1, 7));
    expect([fleet.at, fleet.versions]).toEqual(['Complete', '1 1 1']);
  });

  it('that is pushed mid-rollout starts again, and leaves the others what they have', async () => {
    const fleet = await running([stage('one', ['a']), stage('two', ['b'])]);
    await fleet.push(web(2));
    fleet.applyAndReport('a');
    await fleet.push(web(3));
    fleet.applyAndReport('b');
    expect(fleet.versions).toBe('3 2 1');
    fleet.settle();
    expect(fleet.versions).toBe('3 3 3');
  });

  it('brings its edits, additions and removals to a cluster together', async () => {
    const fleet = await running(CANARY, 'ab', web(1), configMap('old'), configMap('kept', { key: '1' }));
    await fleet.push(web(2), configMap('new'), configMap('kept', { key: '2' }));
    expect([fleet.names('a'), fleet.names('b')]).toEqual([
      ['kept', 'new', 'web'],
      ['kept', 'old', 'web'],
    ]);
    expect(['a', 'b'].map((name) => fleet.manifest(name, 'kept').data.key)).toEqual(['2', '1']);
    fleet.settle();
    expect(fleet.works('b')).toEqual(fleet.works('a'));
  });

  it('that only removes waits for the agent, and soaks', async () => {
    const fleet = await running([stage('canary', ['a'], { soak: '1h' }), stage('production')], 'ab');
    await fleet.push();
    expect([fleet.at, fleet.versions]).toEqual(['Progressing canary (1 of 2)', '- 1']);
    fleet.applyAndReport('a');
    expect([fleet.at, fleet.versions]).toEqual(['Soaking canary (1 of 2)', '- 1']);
    fleet.wait(HOUR);
    expect([fleet.at, fleet.versions]).toEqual(['Complete', '- -']);
  });

  it('takes in overrides', async () => {
    const fleet = await running();
    await fleet.push(web(1), override('/spec/minReadySeconds', 5, 'a', 'b'));
    const seconds = () => ['a', 'b'].map((name) => fleet.manifest(name, 'web').spec.minReadySeconds);
    expect(seconds()).toEqual([5, undefined]);
    fleet.settle();
    expect(seconds()).toEqual([5, 5]);
  });

  it('leaves out replica counts, which reach every cluster at once', async () => {
    const fleet = await halted();
    await fleet.push(web('bad', 5));
    expect([fleet.record.state, fleet.versions]).toEqual(['Halted', 'bad 1 1']);
    expect(fleet.manifest('b', 'web').spec.replicas).toBe(5);
  });

  it('finishes a long soak while it is scaled by the clock', async () => {
    const rules = [9, 3].map((count) => ({ name: `to-${count}`, schedule: `0 ${count} * * *`, targetReplicas: count }));
    const fleet = await running([stage('canary', ['a'], { soak: '24h' }), stage('production')]);
    await fleet.push(web(2), scaler(rules));
    fleet.settle();
    for (let hour = 0; hour < 24; hour++) {
      expect(fleet.versions).toBe('2 1 1');
      fleet.wait(HOUR);
      fleet.settle();
    }
    expect(fleet.versions).toBe('2 2 2');
  });
});

describe('a Rollout that is added to a running fleet', () => {
  it('changes nothing', async () => {
    const fleet = await RolloutFleet.running('abc', [policy('all')], web(1));
    const { changes } = await fleet.push(web(1), rollout([{ windows: NIGHTS, soak: '1h' }]));
    expect([changes, fleet.at]).toEqual([[], 'Complete']);
  });

  it('stages a change that comes with it', async () => {
    const fleet = await RolloutFleet.running('abc', [policy('all')], web(1));
    await fleet.push(web(2), rollout(CANARY));
    expect(fleet.versions).toBe('2 1 1');
  });
});

describe('policies', () => {
  const under = (spec, placement = {}) => [policy('all', undefined, placement, spec), rollout(CANARY)];

  it('that suspend one cluster leave it out, and ones that suspend all make it wait', async () => {
    const fleet = await running();
    fleet.fixed = under({ suspension: { dispatching: true } });
    await fleet.push(web(2));
    expect([fleet.record.message, fleet.versions]).toEqual([
      "A policy suspends dispatching to each of the Rollout's clusters. Lift the suspension to continue",
      '1 1 1',
    ]);
    fleet.fixed = under({ suspension: { dispatchingOnClusters: { clusterNames: ['b'] } } });
    await fleet.push(web(2));
    expect(fleet.versions).toBe('2 1 1');
    fleet.settle();
    expect([fleet.at, fleet.versions]).toEqual(['Complete', '2 1 2']);
  });

  it('that are lazy move it with the next revision, by stages', async () => {
    const fleet = await RolloutFleet.running('abc', under({}, on('a', 'b')), web(1));
    fleet.fixed = under({ activationPreference: 'Lazy' });
    await fleet.push(web(1));
    expect(fleet.versions).toBe('1 1 -');
    await fleet.push(web(2));
    expect(fleet.versions).toBe('2 1 1');
  });

  it('that could not act on an edit do not let it past the stages later', async () => {
    const fleet = await running();
    fleet.fixed = under({ dependentOverrides: ['missing'] });
    await fleet.push(web(2));
    fleet.settle();
    fleet.fixed = under({});
    await fleet.push(web(2));
    expect(fleet.versions).toBe('2 1 1');
  });
});

describe('Jobs', () => {
  const migrate = (run) => job('migrate', { metadata: { annotations: { 'gitmada.io/run': run } } });

  it('run once in each cluster as its stage comes, and one that fails halts the rollout', async () => {
    const fleet = await running(CANARY, 'ab');
    await fleet.push(web(2), migrate('one'));
    expect(fleet.shares('migrate')).toEqual(['a 1×1 Published']);
    fleet.reportShares('a', 'migrate', 'Started');
    expect(fleet.versions).toBe('2 1');
    fleet.reportShares('a', 'migrate', 'Complete');
    expect(fleet.shares('migrate')).toEqual(['a 1×1 Complete', 'b 1×1 Published']);
    fleet.reportShares('b', 'migrate', 'Complete');
    fleet.settle();
    expect([fleet.at, fleet.run('migrate').outcome]).toEqual(['Complete', 'Complete']);

    const old = fleet.works('b');
    await fleet.push(web(3), migrate('two'));
    fleet.reportShares('a', 'migrate', 'Failed');
    fleet.settle();
    expect(fleet.record.message).toContain('Job default/migrate has failed');
    expect(fleet.works('b')).toEqual(old);

    await fleet.push(web(2), migrate('one'));
    expect([fleet.at, fleet.versions]).toEqual(['Complete', '2 2']);
    expect(fleet.shares('migrate')).toEqual(['a 1×1 Complete', 'b 1×1 Complete']);
  });

  it('that are divided run each completion once, on the clusters that have been reached', async () => {
    const fleet = await RolloutFleet.running('ab', [policy('all', undefined, divided()), rollout(CANARY)], web(1));
    await fleet.push(web(1), job('batch', { completions: 6, parallelism: 2 }));
    expect(fleet.shares('batch')).toEqual(['a 3×1 Published']);
    for (const name of 'abababab') fleet.reportShares(name, 'batch', 'Complete');
    const { outcome, shares } = fleet.run('batch');
    expect([fleet.at, outcome, sum(shares.map(({ completions }) => completions))]).toEqual(['Complete', 'Complete', 6]);
  });
});

describe('failover', () => {
  const groups = (...lists) => ({
    ...divided(),
    clusterAffinities: lists.map((clusterNames, index) => ({ affinityName: `group-${index}`, clusterNames })),
  });
  const tolerations = ['unreachable', 'not-ready'].map((key) => ({
    key: `cluster.karmada.io/${key}`,
    operator: 'Exists',
    effect: 'NoExecute',
    tolerationSeconds: 60,
  }));
  const deployments = [{ apiVersion: 'apps/v1', kind: 'Deployment', metadata: {} }];

  it.each([
    ['a halt', CANARY, 'bad', 'Halted'],
    ['a closed window', [stage('canary', ['a']), stage('production', undefined, { windows: NIGHTS })], 2, 'Waiting'],
  ])('during %s gives the new cluster the last completed revision', async (_, stages, version, state) => {
    const placement = {
      clusterTolerations: tolerations,
      spreadConstraints: [{ spreadByField: 'cluster', minGroups: 2, maxGroups: 2 }],
    };
    const fixed = [policy('web', deployments, placement, { propagateDeps: true }), rollout(stages)];
    const spare = cluster('c', { taints: [{ key: 'new', effect: 'NoSchedule' }] });
    const first = [usingConfig(1, 'config-2222222222', 4), override('/spec/minReadySeconds', 1, 'c')];
    const fleet = await RolloutFleet.running(['a', 'b', spare], fixed, first);
    fleet.clusters[2] = cluster('c');
    fleet.now = Date.parse('2030-02-01T12:00:00Z');
    await fleet.push(usingConfig(version, 'config-4444444444', 4), override('/spec/minReadySeconds', 2, 'c'));
    fleet.settle();
    fleet.wait(10 * MINUTE);
    expect([fleet.record.state, fleet.versions]).toEqual([state, `${version} 1 -`]);

    fleet.stopHeartbeats('b');
    fleet.wait(2 * MINUTE);
    expect(fleet.names('c')).toEqual(['config-2222222222', 'web']);
    expect(fleet.manifest('c', 'web').spec).toMatchObject({ replicas: 4, minReadySeconds: 1 });
    fleet.settle();
    fleet.wait(HOUR);
    expect([fleet.record.state, fleet.versions]).toEqual([state, `${version} - 1`]);
    expect(fleet.names('c')).toEqual(['config-2222222222', 'web']);
  });

  it.each([
    ['an unhealthy workload', { application: { decisionConditions: { tolerationSeconds: 60 } } }, () => undefined],
    ['a dead cluster', { cluster: {} }, (fleet) => fleet.wait(10 * MINUTE) && fleet.stopHeartbeats('a')],
  ])('away from %s does not take a bad revision along', async (_, failover, strike) => {
    const fixed = [
      policy('web', deployments, groups(['a'], ['b']), { failover, propagateDeps: true }),
      rollout(CANARY),
    ];
    const fleet = await RolloutFleet.running('ab', fixed, web(1));
    await fleet.push(web('bad'));
    fleet.settle();
    strike(fleet);
    for (let round = 0; round < 3; round++) {
      fleet.wait(6 * MINUTE);
      fleet.settle();
    }
    fleet.resumeHeartbeats('a');
    fleet.settle();
    expect([fleet.record.state, fleet.versions]).toEqual(['Halted', '- 1']);
    await fleet.push(web(3));
    fleet.settle();
    expect(fleet.at).toBe('Complete');
  });
});

it.each([
  [[stage('all'), stage('late', ['a'])], 'leaves no cluster to the later stages'],
  [[stage('same', ['a']), stage('same')], 'is already the name of an earlier stage'],
  [[{ maxUnavailable: 0 }], 'maxUnavailable'],
  [[{ soak: '10' }], 'must be a duration with its unit'],
  [[{ windows: [{ schedule: '61 * * * *', duration: '1h' }] }], 'schedule cannot be used'],
  [[{ windows: [{ schedule: '@every 1h', duration: '1h' }] }], 'must name times of day'],
])('refuses the stages %j', async (stages, message) => {
  await expect(new RolloutFleet().commit(rollout(stages))).rejects.toThrow(message);
});

it('warns of a Rollout that selects nothing, and of two that select the same', async () => {
  const fleet = await running();
  await fleet.push(web(1), rollout(CANARY, {}, 'second'));
  expect(fleet.codes.sort()).toEqual(['RolloutsOverlap', 'SelectsNothing']);
});
