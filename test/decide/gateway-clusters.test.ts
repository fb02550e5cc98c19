import { describe, expect, test } from 'vitest';
import { takesTurns } from '../../src/api/protocol/heartbeat-period.js';
import { decide } from '../../src/decide/decide.js';
import { inputsFrom } from '../../src/fleet/inputs-from.js';
import { InMemoryFleet } from '../support/in-memory-fleet.js';
import { cluster, deployment, divided, on, policy } from '../support/manifests.js';
import { OutageFleet, fleetSettings, tolerating } from '../support/outage-fleet.js';
import { after, app, imageOn, placed } from './features/ordering/rig.js';
import { MINUTE, RolloutFleet, rollout, stage, web } from './features/rollouts/rollout-fleet.js';

const GATEWAY = fleetSettings({ gateway: 'https://gateway.example.com', pushesPerMinute: 6 });

test('the period is 8 s at any size, and gateway clusters do not lengthen that of others', async () => {
  const fleet = new InMemoryFleet();
  await fleet.commit(
    GATEWAY,
    Array.from({ length: 50 }, (_, index) => cluster(`site-${index}`)),
    cluster('slow', { annotations: { 'gitmada.io/heartbeat': '40s' } }),
    cluster('plain', { annotations: { 'gitmada.io/state-repo': 'https://git.example.com/plain.git' } }),
  );
  const members = ['site-0', 'slow', 'plain'].map((name) => fleet.ledger.members.get(name));
  expect(members.map((member) => [member.heartbeatSeconds, takesTurns(member)])).toEqual([
    [8, false],
    [40, false],
    [20, true],
  ]);
});

test('the ledger keeps when a silent cluster was last heard, so that a plan can time its eviction', async () => {
  const fleet = new InMemoryFleet();
  const failingOver = policy('all', [web(1)], { ...divided(), ...tolerating(60) });
  await fleet.commit(GATEWAY, cluster('a'), cluster('b'));
  fleet.reportHealthy('a', 'b');
  await fleet.commit(GATEWAY, cluster('a'), cluster('b'), web(1), failingOver);
  fleet.reportHealthy('a', 'b');
  const heardAt = fleet.now - 32_000;
  fleet.heartbeatStates.set('a', { silent: true, late: true, silentForMs: 1, isBack: false, heardAt });
  fleet.decide();
  expect(fleet.ledger.members.get('a')).toMatchObject({ liveness: 'Silent', lastHeardAt: heardAt });
  const plannedAfter = (seconds: number): number => {
    const observed = { repo: '', ledger: fleet.ledger, reports: fleet.reports, heartbeats: new Map() };
    return decide(inputsFrom(observed, fleet.loaded, fleet.now + seconds * 1000)).changes.length;
  };
  expect([plannedAfter(59), plannedAfter(61)]).toEqual([0, 1]);

  fleet.heartbeatStates.set('a', { silent: false, isBack: true });
  fleet.decide();
  const { liveness, lastHeardAt, silentSince } = fleet.ledger.members.get('a');
  expect([liveness, lastHeardAt, silentSince]).toEqual(['Reporting', undefined, undefined]);
});

describe('until an agent confirms its report to a restarted hub', () => {
  const doubt = (fleet: InMemoryFleet, names: string): void => {
    for (const name of names) fleet.heartbeatStates.set(name, { silent: false, mayHaveLostReport: true });
  };
  const confirm = (fleet: InMemoryFleet): void => {
    fleet.heartbeatStates.clear();
    fleet.decide();
  };

  test('a soak goes on without a new ledger, and does not end', async () => {
    const stages = [stage('canary', ['a'], { soak: '5m' }), stage('production')];
    const fleet = await RolloutFleet.running('ab', [policy('all'), rollout(stages)], web(1));
    await fleet.push(web(2));
    fleet.settle();
    const { sequence } = fleet.ledger;
    doubt(fleet, 'ab');
    fleet.wait(MINUTE);
    expect([fleet.at, fleet.ledger.sequence]).toEqual(['Soaking canary (1 of 2)', sequence]);
    fleet.wait(5 * MINUTE);
    expect([fleet.versions, fleet.record.message]).toEqual([
      '2 1',
      expect.stringContaining('Waiting for a to confirm'),
    ]);
    confirm(fleet);
    expect(fleet.versions).toBe('2 2');
  });

  test('a stage admits no further cluster', async () => {
    const stages = [stage('all', undefined, { maxUnavailable: 1 })];
    const fleet = await RolloutFleet.running('ab', [policy('all'), rollout(stages)], web(1));
    await fleet.push(web(2));
    doubt(fleet, 'a');
    fleet.settle();
    expect(fleet.versions).toBe('2 1');
    confirm(fleet);
    expect(fleet.versions).toBe('2 2');
  });

  test.each([
    ['a move', ['a']],
    ['the removal of one of two copies', ['a', 'b']],
  ])('%s keeps the old copy', async (_, first) => {
    const shop = deployment('shop', 2);
    const fleet = await OutageFleet.running('ab', placed(shop, ...first));
    doubt(fleet, 'b');
    await fleet.setResources(placed(shop, 'b'));
    fleet.reportHealthy('a', 'b');
    expect(fleet.placed('shop')).toEqual({ a: 2, b: 2 });
    confirm(fleet);
    expect(fleet.placed('shop')).toEqual({ b: 2 });
  });

  test('a copy that may have become the last healthy one is kept', async () => {
    const shop = deployment('shop', 2);
    const fleet = await OutageFleet.running('ab', placed(shop, 'a', 'b'));
    fleet.reportUnhealthy('a', 'b');
    doubt(fleet, 'a');
    await fleet.setResources(placed(shop, 'b'));
    expect(fleet.placed('shop')).toEqual({ a: 2, b: 2 });
    fleet.reportHealthy('b');
    expect(fleet.placed('shop')).toEqual({ b: 2 });
  });

  test('a dependent on another cluster waits', async () => {
    const objects = (image: string) => [placed(app('db'), 'a'), placed(app('web', after('deploy/db'), { image }), 'b')];
    const fleet = await OutageFleet.running('ab', objects('web:1'));
    fleet.reportHealthy('a', 'b');
    const { sequence } = fleet.ledger;
    doubt(fleet, 'ab');
    expect(fleet.decide().ledger.sequence).toBe(sequence);
    await fleet.setResources(objects('web:2'));
    expect(imageOn(fleet, 'b', 'web')).toBe('web:1');
    confirm(fleet);
    expect(imageOn(fleet, 'b', 'web')).toBe('web:2');
  });

  test('a taint for its conditions evicts nothing', async () => {
    const taints = {
      apiVersion: 'policy.karmada.io/v1alpha1',
      kind: 'ClusterTaintPolicy',
      metadata: { name: 'repair' },
      spec: {
        addOnConditions: [{ conditionType: 'Ready', operator: 'In', statusValues: ['False'] }],
        taints: [{ key: 'repair', effect: 'NoExecute' }],
      },
    };
    const placement = { ...on('a', 'b'), ...divided(), ...tolerating(60, 'repair') };
    const fleet = await OutageFleet.running('ab', taints, web(1), policy('all', [web(1)], placement));
    fleet.report('a', { status: { conditions: [{ type: 'Ready', status: 'False' }] } });
    fleet.decide();
    doubt(fleet, 'a');
    fleet.advanceSeconds(61);
    expect(fleet.placed('web').b).toBe(1);
    confirm(fleet);
    expect(fleet.placed('web').b).toBe(2);
  });
});
