import { describe, expect, it } from 'vitest';
import { TAINTS } from '../../../../src/api/source/failover.js';
import { room } from '../../../scheduler/fixtures.js';
import { approval, configMap, deployment, divided, dynamic, on, policy } from '../../../support/manifests.js';
import {
  OutageFleet,
  fleetSettings,
  orderedAffinities,
  rebalancer,
  tolerating,
} from '../../../support/outage-fleet.js';

const web = deployment('web', 6);
const failover = { cluster: {} };
const all = (placement, spec = {}) => policy('all', undefined, placement, spec);
const many = (count, make) => Array.from({ length: count }, (_, index) => make(`app-${index}`));
const WEEK = 7 * 86_400;

describe('a silent cluster', () => {
  it.each([
    ['no toleration', divided(), {}],
    ['a toleration without an end', { ...divided(), ...tolerating(undefined) }, { failover }],
  ])('keeps everything under %s', async (_, placement, spec) => {
    const fleet = await OutageFleet.running('ab', web, all(placement, spec));
    fleet.stopHeartbeats('a');
    expect(fleet.advanceSeconds(WEEK).wakeAt).toBeUndefined();
    expect([fleet.placed('web'), fleet.waits('web')]).toEqual([{ a: 3, b: 3 }, []]);
  });

  it.each([TAINTS.unreachable, TAINTS.notReady])('is left when a toleration of %s ends', async (key) => {
    const fleet = await OutageFleet.running('ab', web, all({ ...divided(), ...tolerating(60, key) }));
    expect(fleet.stopHeartbeats('a').wakeAt).toBe(fleet.now + 60_000);
    fleet.advanceSeconds(59);
    expect([fleet.placed('web'), fleet.waits('web')]).toEqual([{ a: 3, b: 3 }, ['Eviction/Tolerated on a']]);
    fleet.advanceSeconds(1);
    expect(fleet.placed('web')).toEqual({ a: 3, b: 6 });
    fleet.reportHealthy('b');
    expect([fleet.placed('web'), fleet.waits('web')]).toEqual([{ b: 6 }, []]);
  });

  it('starts its toleration anew after it has been back', async () => {
    const fleet = await OutageFleet.running('ab', web, all({ ...divided(), ...tolerating(60) }));
    for (let round = 0; round < 3; round++) {
      fleet.stopHeartbeats('a');
      fleet.advanceSeconds(50);
      fleet.resumeHeartbeats('a');
    }
    expect(fleet.placed('web')).toEqual({ a: 3, b: 3 });
  });

  it.each([
    ['a rebalance', [all(divided(), { failover }), rebalancer('back', web)]],
    ['an edit of the policy', [all(divided(), { failover, priority: 1 })]],
  ])('gets nothing back until %s', async (_, fix) => {
    const fleet = await OutageFleet.running('ab', web, all(divided(), { failover }));
    fleet.stopHeartbeats('a');
    fleet.reportHealthy('b');
    fleet.resumeHeartbeats('a');
    fleet.reportHealthy('a');
    await fleet.setResources(deployment('web', 8), all(divided(), { failover }));
    expect(fleet.placed('web')).toEqual({ b: 8 });
    await fleet.setResources(web, fix);
    fleet.reportHealthy('a');
    expect([fleet.placed('web'), fleet.binding('web').evictions]).toEqual([{ a: 3, b: 3 }, undefined]);
  });

  it.each([
    ['static weights', divided()],
    ['dynamic weights', dynamic],
    ['affinity terms', orderedAffinities('a', 'b')],
  ])('is used again when its replacement fails, under %s', async (_, placement) => {
    const fleet = await OutageFleet.running('ab', web, all(placement, { failover }));
    fleet.stopHeartbeats('a');
    fleet.reportHealthy('b');
    expect(fleet.placed('web')).toEqual({ b: 6 });
    fleet.resumeHeartbeats('a');
    fleet.reportHealthy('a');
    fleet.stopHeartbeats('b');
    fleet.reportHealthy('a');
    expect(fleet.placed('web')).toEqual({ a: 6 });
  });

  it('keeps what is pinned to it, and its copies, and is sent new ones', async () => {
    const [pinned, copy] = [configMap('pinned'), configMap('copy')];
    const objects = [web, pinned, copy, policy('pin', [web, pinned], { ...on('a'), ...divided() }, { failover })];
    const fleet = await OutageFleet.running('ab', objects, all({}, { failover }));
    fleet.stopHeartbeats('a');
    await fleet.setResources(objects, all({}, { failover }), configMap('new'));
    expect(fleet.works('a')).toHaveLength(4);
    expect(fleet.waits('web')).toEqual(['Eviction/NoDestination on a']);
  });

  it('is passed over by a new workload that has a backup', async () => {
    const fleet = await OutageFleet.running('ab');
    fleet.stopHeartbeats('a');
    await fleet.setResources(web, all(orderedAffinities('a', 'b'), { failover }));
    expect(fleet.placed('web')).toEqual({ b: 6 });
  });

  it('is left only once there is room elsewhere', async () => {
    const fleet = await OutageFleet.running('ab', web, all(dynamic, { failover }));
    fleet.report('b', { status: room(4, 3) });
    fleet.stopHeartbeats('a');
    expect([fleet.placed('web'), fleet.waits('web')]).toEqual([{ a: 3, b: 3 }, ['Eviction/NoDestination on a']]);
    fleet.report('b', { status: room(6, 3) });
    fleet.decide();
    expect(fleet.placed('web')).toEqual({ a: 3, b: 6 });
  });

  it('is not left for one that is late itself', async () => {
    const fleet = await OutageFleet.running('ab', web, all(divided(), { failover }));
    fleet.heartbeatStates.set('b', { commit: 'last', silent: false, late: true });
    fleet.stopHeartbeats('a');
    expect(fleet.waits('web')).toEqual(['Eviction/NoDestination on a']);
  });

  it('draws a warning where the heartbeat is longer than the toleration', async () => {
    const fleet = await OutageFleet.running('ab', web, all({ ...divided(), ...tolerating(30) }));
    expect(fleet.codes).toEqual([]);
    const { diagnostics } = await fleet.editCluster('a', { annotations: { 'gitmada.io/heartbeat': '2m' } });
    expect(diagnostics).toMatchObject([{ code: 'TolerationTooShort', message: expect.stringContaining('510 s') }]);
  });
});

describe('many evictions', () => {
  it("stop while over half of the policy's clusters are silent, whatever the rest of the fleet does", async () => {
    const fleet = await OutageFleet.running('abcdefg', web, all({ ...on(...'abcd'), ...divided() }, { failover }));
    const before = fleet.placed('web');
    fleet.stopHeartbeats(...'abc');
    fleet.advanceSeconds(WEEK);
    expect([fleet.placed('web'), fleet.waits('web')]).toEqual([before, ['Eviction/MassSilence on a,b,c']]);
    fleet.resumeHeartbeats('c');
    fleet.reportHealthy('c', 'd');
    expect(fleet.placed('web')).toEqual({ c: 3, d: 3 });
  });

  it('go out at the rate that the fleet allows', async () => {
    const apps = many(10, (name) => deployment(name, 1));
    const objects = [apps, all(orderedAffinities('a', 'b'), { failover }), fleetSettings({ evictionsPerMinute: 4 })];
    const fleet = await OutageFleet.running('ab', objects);
    expect(fleet.stopHeartbeats('a').wakeAt).toBe(fleet.now + 15_000);
    expect([fleet.works('b').length, fleet.waits('app-9')]).toEqual([4, ['Eviction/RateLimited on a']]);
    const counts = [14, 1, 3600, 15].map((seconds) => fleet.advanceSeconds(seconds) && fleet.works('b').length);
    expect(counts).toEqual([4, 5, 9, 10]);
  });

  it('need no approval, though a later mass move off the same cluster does', async () => {
    const [apps, maps] = [many(12, (name) => deployment(name, 2)), many(12, configMap)];
    const objects = (home) => [apps, maps, policy('apps', apps, divided(), { failover }), policy('m', maps, on(home))];
    const fleet = await OutageFleet.running('ab', objects('a'));
    fleet.stopHeartbeats('a');
    fleet.reportHealthy('b');
    expect([fleet.works('a').length, fleet.codes]).toEqual([12, []]);
    fleet.resumeHeartbeats('a');
    fleet.reportHealthy('a');
    await fleet.setResources(objects('b'));
    expect(fleet.waits('app-0', 'ConfigMap')).toEqual(['HeldDeletion/OverBudget on a']);
  });
});

describe('taints', () => {
  const repair = { key: 'repair', effect: 'NoExecute' };
  const ready = (...statusValues) => [{ conditionType: 'Ready', operator: 'In', statusValues }];
  const taintPolicy = (spec) => ({
    apiVersion: 'policy.karmada.io/v1alpha1',
    kind: 'ClusterTaintPolicy',
    metadata: { name: 'repair' },
    spec: { addOnConditions: ready('False', 'Unknown'), removeOnConditions: ready('True'), taints: [repair], ...spec },
  });
  const taintsOn = (fleet, name) => fleet.ledger.members.get(name).taints?.map(({ key }) => key) ?? [];

  it('evict copies too without an opt-in, but never the last, and those return with the taint gone', async () => {
    const pinned = configMap('pinned');
    const fleet = await OutageFleet.running('ab', web, pinned, all({}), policy('pin', [pinned], on('a')));
    await fleet.editCluster('a', { taints: [repair] });
    expect([fleet.placed('web'), fleet.waits('pinned')]).toEqual([{ b: 6 }, ['Eviction/NoDestination on a']]);
    await fleet.editCluster('a', {});
    expect(fleet.placed('web')).toEqual({ a: 6, b: 6 });
  });

  it.each([
    ['when the hub first saw them', undefined, 100],
    ['timeAdded', '2029-12-31T23:59:00Z', 40],
  ])('are tolerated from %s', async (_, timeAdded, seconds) => {
    const fleet = await OutageFleet.running('ab', web, all({ ...divided(), ...tolerating(100, 'repair') }));
    await fleet.editCluster('a', { taints: [{ ...repair, timeAdded }] });
    expect(fleet.advanceSeconds(seconds - 1).wakeAt).toBe(fleet.now + 1000);
    expect(fleet.placed('web').b).toBe(3);
    fleet.advanceSeconds(1);
    expect(fleet.placed('web').b).toBe(6);
  });

  it('are added and removed by a ClusterTaintPolicy, on its own clusters', async () => {
    const objects = [web, all(divided()), taintPolicy({ targetClusters: { exclude: ['c'] } })];
    const fleet = await OutageFleet.running('abc', objects);
    const status = { conditions: [{ type: 'Ready', status: 'False' }] };
    for (const name of 'ac') fleet.report(name, { status });
    fleet.decide();
    fleet.reportHealthy('b', 'c');
    expect([taintsOn(fleet, 'a'), taintsOn(fleet, 'c')]).toEqual([['repair'], []]);
    expect(fleet.placed('web')).toEqual({ b: 3, c: 3 });
    fleet.report('a', { status: {} });
    fleet.decide();
    expect(taintsOn(fleet, 'a')).toEqual([]);
  });

  it('of a policy need the condition to exist, evict nothing in a mass silence, and go with the policy', async () => {
    const absent = [{ conditionType: 'Absent', operator: 'NotIn', statusValues: ['True'] }];
    const fleet = await OutageFleet.running('abcd', web, all(divided()), taintPolicy({ addOnConditions: absent }));
    fleet.stopHeartbeats(...'abc');
    expect(taintsOn(fleet, 'a')).toEqual([]);
    await fleet.setResources(web, all(divided()), taintPolicy({}));
    expect([taintsOn(fleet, 'a'), fleet.waits('web')]).toEqual([['repair'], ['Eviction/MassSilence on a,b,c']]);
    await fleet.setResources(web, all(divided()));
    expect(taintsOn(fleet, 'a')).toEqual([]);
  });
});

describe('application failover', () => {
  const watching = (application = {}) =>
    all(orderedAffinities('a', 'b'), {
      propagateDeps: true,
      failover: { application: { decisionConditions: { tolerationSeconds: 60 }, ...application } },
    });
  async function failed(application) {
    const fleet = await OutageFleet.running('ab', web, watching(application));
    fleet.reportUnhealthy('a');
    fleet.advanceSeconds(60);
    return fleet;
  }

  it('waits a period longer where agents take turns, since the report of a recovery may be waiting', async () => {
    // Two clusters at 6 pushes a minute have a period of 40 seconds.
    const fleet = await OutageFleet.running('ab', web, watching(), fleetSettings({ pushesPerMinute: 6 }));
    expect(fleet.reportUnhealthy('a').wakeAt).toBe(fleet.now + 100_000);
  });

  it('moves a workload that never finishes rolling out, and leaves an object that is only impaired', async () => {
    for (const [reason, placed] of [
      ['RollingOut', { a: 6, b: 6 }],
      ['Impaired', { a: 6 }],
    ]) {
      const fleet = await OutageFleet.running('ab', web, watching());
      fleet.report('a', { about: () => ({ health: 'Unhealthy', reason }) });
      fleet.decide();
      fleet.advanceSeconds(60);
      expect(fleet.placed('web')).toEqual(placed);
    }
  });

  it('counts how long one Work has been unhealthy without a break, on a cluster that is reporting', async () => {
    const fleet = await OutageFleet.running('ab', web, watching());
    const newer = deployment('web', 6, { image: 'nginx:1.28' });
    for (const interrupt of [
      () => fleet.reportHealthy('a'),
      () => fleet.setResources(newer, watching()),
      () => fleet.stopHeartbeats('a') && fleet.resumeHeartbeats('a'),
    ]) {
      expect(fleet.reportUnhealthy('a').wakeAt).toBe(fleet.now + 60_000);
      fleet.advanceSeconds(59);
      await interrupt();
    }
    fleet.advanceSeconds(59);
    expect(fleet.placed('web')).toEqual({ a: 6 });
    fleet.advanceSeconds(1);
    expect(fleet.placed('web')).toEqual({ a: 6, b: 6 });
  });

  it('Gracefully keeps the old copy for gracePeriodSeconds, and does not go back to where it failed', async () => {
    const fleet = await failed({ gracePeriodSeconds: 30 });
    fleet.reportUnhealthy('b');
    fleet.advanceSeconds(29);
    expect(fleet.placed('web')).toEqual({ a: 6, b: 6 });
    fleet.advanceSeconds(1);
    fleet.reportHealthy('a');
    fleet.advanceSeconds(WEEK);
    expect([fleet.placed('web'), fleet.waits('web')]).toEqual([{ b: 6 }, ['Eviction/NoDestination on b']]);
  });

  it('Directly starts the new copy only once the old is gone', async () => {
    const fleet = await failed({ purgeMode: 'Directly' });
    fleet.report('a', { deletions: [{ key: 'apps/Deployment/default/web', reason: 'Terminating' }] });
    fleet.advanceSeconds(WEEK);
    expect([fleet.placed('web'), fleet.waits('web')]).toEqual([{}, ['Eviction/AwaitingPurge on b']]);
    fleet.reportHealthy('a');
    expect(fleet.placed('web')).toEqual({ b: 6 });
  });

  it.each([
    [
      'the workload is edited',
      (fleet) => fleet.setResources(deployment('web', 6, { image: 'fixed:1' }), fleet.objects[1]),
    ],
    [
      'its cluster is unjoined',
      (fleet) => delete fleet.clusters.a && fleet.setResources(fleet.objects, approval('bye', { clusters: ['a'] })),
    ],
  ])('Never keeps the old copy until %s', async (_, end) => {
    const fleet = await failed({ purgeMode: 'Never' });
    fleet.reportHealthy('b');
    fleet.advanceSeconds(WEEK);
    expect([fleet.placed('web'), fleet.waits('web')]).toEqual([{ a: 6, b: 6 }, ['Eviction/Kept on a']]);
    await end(fleet);
    expect(fleet.placed('web')).toEqual({ b: 6 });
  });
});

describe('state preservation', () => {
  const statePreservation = { rules: [{ aliasLabelName: 'example.com/job', jsonPath: '{.jobs[0].id}' }] };
  async function silenced(purgeMode, id) {
    const objects = [
      web,
      all(orderedAffinities('a', 'b'), { failover: { cluster: { purgeMode, statePreservation } } }),
    ];
    const fleet = await OutageFleet.running('ab', objects);
    fleet.report('a', { about: () => ({ status: { jobs: [{ id }] } }) });
    fleet.stopHeartbeats('a');
    return fleet;
  }

  it.each([
    ['comes back', (fleet) => fleet.resumeHeartbeats('a') && fleet.reportHealthy('a')],
    [
      'is forgotten',
      (fleet) =>
        delete fleet.clusters.a && fleet.setResources(fleet.objects, approval('x', { clusters: ['a'], forget: true })),
    ],
  ])('labels the successor, which starts when the old cluster %s', async (_, confirm) => {
    const fleet = await silenced('Directly', 'j-17');
    expect(fleet.waits('web')).toEqual(['Eviction/AwaitingPurge on b']);
    await confirm(fleet);
    fleet.reportHealthy('b');
    expect(fleet.manifest('b', 'web').metadata.labels).toEqual({ 'example.com/job': 'j-17' });
  });

  it('gives none to a successor that runs beside the old copy', async () => {
    expect((await silenced('Gracefully', 'j-17')).manifest('b', 'web').metadata.labels).toBeUndefined();
  });

  it.each([undefined, 'no label value'])('evicts nothing while the state is %s', async (id) => {
    const fleet = await silenced('Directly', id);
    expect([fleet.placed('web'), fleet.waits('web')]).toEqual([{ a: 6 }, ['Eviction/NoState on a']]);
  });
});
