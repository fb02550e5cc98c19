import { describe, expect, it } from 'vitest';
import { TAINTS } from '../../../src/api/source/failover.js';
import { room, spreadBy } from '../../scheduler/fixtures.js';
import { configMap, deployment, divided, dynamic, job, on, policy } from '../../support/manifests.js';
import { DRAINED, OutageFleet, fleetSettings, orderedAffinities } from '../../support/outage-fleet.js';

const web = deployment('web', 4);
const service = { apiVersion: 'v1', kind: 'Service', metadata: { name: 'front' }, spec: { ports: [{ port: 80 }] } };
const all = (placement) => policy('all', undefined, placement);
const AWAITING = ['MakeBeforeBreak/AwaitingReplacement on a'];

async function moving(...more) {
  const fleet = await OutageFleet.running('abc', web, all(on('a')), more);
  await fleet.setResources(web, all(on('b')), more);
  return fleet;
}

describe('make-before-break', () => {
  it('holds the count and not the image, until every new replica is healthy', async () => {
    const fleet = await OutageFleet.running('abc', web, all(divided({ a: 1 })));
    await fleet.setResources(deployment('web', 4, { image: 'nginx:1.28' }), all(divided({ a: 2, b: 1, c: 1 })));
    fleet.reportHealthy('b');
    fleet.reportUnhealthy('c');
    expect([fleet.placed('web'), fleet.waits('web')]).toEqual([{ a: 4, b: 1, c: 1 }, AWAITING]);
    expect(fleet.manifest('a', 'web').spec.template.spec.containers[0].image).toBe('nginx:1.28');
    fleet.reportHealthy('c');
    expect([fleet.placed('web'), fleet.binding('web').move]).toEqual([{ a: 2, b: 1, c: 1 }, undefined]);
  });

  it.each([
    [600, []],
    [90, [fleetSettings({ moveGracePeriod: '90s' })]],
  ])('gives up after %i s, counted from when the new cluster took up its Work', async (seconds, more) => {
    const fleet = await moving(...more);
    expect(fleet.advanceSeconds(3600).wakeAt).toBeUndefined();
    expect(fleet.reportUnhealthy('b').wakeAt).toBe(fleet.now + seconds * 1000);
    fleet.advanceSeconds(seconds - 1);
    expect(fleet.waits('web')).toEqual(AWAITING);
    fleet.advanceSeconds(1);
    expect(fleet.placed('web')).toEqual({ b: 4 });
  });

  it.each([
    ['Healthy', 'NoStatus', []],
    ['Unknown', 'AwaitingStatus', AWAITING],
    ['Unknown', 'UnchangedStatus', AWAITING],
    ['Unhealthy', 'Impaired', AWAITING],
  ])(
    'for a replacement that is %s with %s, has the waits %j until the grace period ends',
    async (health, reason, waits) => {
      const widget = { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'w' }, spec: { size: 1 } };
      const placed = (cluster) => policy('w', [widget], on(cluster));
      const fleet = await OutageFleet.running('abc', widget, placed('a'));
      await fleet.setResources(widget, placed('b'));
      fleet.report('b', { about: () => ({ health, reason }) });
      fleet.decide();
      fleet.advanceSeconds(599);
      expect(fleet.waits('w')).toEqual(waits);
      fleet.advanceSeconds(1);
      expect(fleet.placed('w')).toEqual({ b: true });
    },
  );

  it('does not trust a healthy replacement whose agent may report a failure late', async () => {
    const fleet = await moving();
    fleet.report('b');
    for (const name of 'ab')
      fleet.reports.set(name, { ...fleet.reports.get(name), pushBudget: { fullAt: 0, isSpent: true } });
    fleet.decide();
    expect(fleet.waits('web')).toEqual(AWAITING);
    fleet.reportHealthy('b');
    expect(fleet.placed('web')).toEqual({ b: 4 });
  });

  it('does not begin its grace period again and again while another gate holds the loss', async () => {
    const fleet = await moving();
    fleet.reportUnhealthy('b');
    await fleet.setResources(
      web,
      policy('all', undefined, on('b'), { suspension: { dispatchingOnClusters: { clusterNames: ['a'] } } }),
    );
    fleet.advanceSeconds(600);
    const { sequence } = fleet.ledger;
    for (let round = 0; round < 3; round++) fleet.advanceSeconds(600);
    expect([fleet.placed('web'), fleet.ledger.sequence]).toEqual([{ a: 4, b: 4 }, sequence]);
  });

  it('nor while what is to go is still in use', async () => {
    const settings = configMap('settings');
    const user = deployment('web', 4);
    user.spec.template.spec.volumes = [{ name: 'settings', configMap: { name: 'settings' } }];
    const placing = ({ apiVersion, kind, metadata: { name } }, cluster) =>
      policy(name, undefined, on(cluster), { resourceSelectors: [{ apiVersion, kind, name }] });
    const fleet = await OutageFleet.running('abc', user, settings, placing(user, 'a'), placing(settings, 'a'));
    await fleet.setResources(user, settings, placing(user, 'a'), placing(settings, 'b'));
    fleet.report('b', { about: () => ({ applied: false, health: 'Unknown', reason: 'Conflict' }) });
    fleet.decide();
    fleet.advanceSeconds(600);
    const { sequence } = fleet.ledger;
    for (let round = 0; round < 3; round++) fleet.advanceSeconds(600);
    const waits = [...fleet.ledger.bindings.values()].flatMap((binding) => binding.waits.map(({ gate }) => gate));
    expect([waits, fleet.ledger.sequence]).toEqual([['InUse'], sequence]);
  });

  it('never gives up for a destination that is silent', async () => {
    const fleet = await moving();
    fleet.reportUnhealthy('b');
    fleet.stopHeartbeats('b');
    fleet.advanceSeconds(86_400);
    fleet.resumeHeartbeats('b');
    expect(fleet.waits('web')).toEqual(AWAITING);
  });

  it('is undone at once by a revert', async () => {
    const fleet = await moving();
    fleet.reportUnhealthy('b');
    await fleet.setResources(web, all(on('a')));
    expect([fleet.placed('web'), fleet.waits('web')]).toEqual([{ a: 4 }, []]);
  });

  it('lets a destination that is too small be scaled down', async () => {
    const fleet = await moving();
    fleet.reportUnhealthy('b');
    await fleet.setResources(deployment('web', 2), all(on('b')));
    expect(fleet.placed('web')).toEqual({ a: 4, b: 2 });
  });

  it('keeps the last healthy copy through a move in two commits', async () => {
    const fleet = await OutageFleet.running('ab', web, all(on('a')));
    await fleet.setResources(web, all(on('a', 'b')));
    await fleet.setResources(web, all(on('b')));
    expect(fleet.waits('web')).toEqual(AWAITING);
    fleet.reportHealthy('b');
    expect(fleet.placed('web')).toEqual({ b: 4 });
  });

  it('does not hold a plain scale-down for a cluster that is away', async () => {
    const fleet = await OutageFleet.running('ab', web, all({}));
    fleet.stopHeartbeats('b');
    await fleet.setResources(deployment('web', 2), all({}));
    expect(fleet.placed('web')).toEqual({ a: 2, b: 2 });
  });

  it('keeps a Service as long as its Deployment, also while that finds no room', async () => {
    const fleet = await OutageFleet.running('ab', web, service, all({ ...dynamic, ...on('a') }));
    fleet.report('b', { status: room(0) });
    await fleet.setResources(web, service, all({ ...dynamic, ...on('b') }));
    fleet.reportHealthy('b');
    expect([fleet.placed('web'), fleet.waits('front')]).toEqual([{ a: 4 }, ['MakeBeforeBreak/Companion on a']]);
    fleet.report('b', { status: room(10) });
    fleet.decide();
    expect(fleet.placed('front')).toEqual({ a: true, b: true });
    fleet.reportHealthy('b');
    expect(fleet.works('a')).toEqual([]);
  });
});

describe('a swap between full clusters', () => {
  const api = deployment('api', 4);
  const homes = (division, ...names) =>
    [web, api].map((app, index) => [app, policy(app.metadata.name, [app], { ...division, ...on(names[index]) })]);
  async function swapped(division) {
    const fleet = await OutageFleet.running('ab', homes(division, 'a', 'b'));
    for (const name of 'ab') fleet.report(name, { status: room(4, 4) });
    await fleet.setResources(homes(division, 'b', 'a'));
    return fleet;
  }

  it('ends with the grace period', async () => {
    const fleet = await swapped(divided());
    expect(fleet.reportUnhealthy('a', 'b').wakeAt).toBe(fleet.now + 600_000);
    fleet.advanceSeconds(600);
    expect([fleet.placed('web'), fleet.placed('api')]).toEqual([{ b: 4 }, { a: 4 }]);
  });

  it('does not start under a division by capacity, which says so, until there is room for one', async () => {
    const fleet = await swapped(dynamic);
    expect([fleet.placed('web'), fleet.codes]).toEqual([{ a: 4 }, ['Unschedulable', 'Unschedulable']]);
    fleet.report('b', { status: room(8, 4) });
    fleet.decide();
    fleet.reportHealthy('b');
    fleet.report('a', { status: room(4) });
    fleet.decide();
    fleet.reportHealthy('a');
    expect([fleet.placed('web'), fleet.placed('api')]).toEqual([{ b: 4 }, { a: 4 }]);
  });
});

describe('draining', () => {
  it('moves divided workloads, leaves add-ons, and is undone by uncordon', async () => {
    const [agent, settings] = [deployment('agent', 1), configMap('settings')];
    const fleet = await OutageFleet.running('ab', web, agent, settings, all({}), policy('web', [web], divided()));
    await fleet.editCluster('a', DRAINED);
    expect(fleet.placed('web')).toEqual({ a: 2, b: 4 });
    fleet.reportHealthy('b');
    expect(fleet.works('a').map(({ manifest }) => manifest.metadata.name)).toEqual(['settings', 'agent']);
    await fleet.editCluster('a', {});
    fleet.reportHealthy('a');
    expect(fleet.placed('web')).toEqual({ a: 2, b: 2 });
  });

  it('moves a copy that another cluster can take over, also back to an earlier term', async () => {
    const fleet = await OutageFleet.running('ab', web, all(orderedAffinities('a', 'b')));
    for (const [from, to] of ['ab', 'ba']) {
      await fleet.editCluster(from, DRAINED);
      fleet.reportHealthy(to);
      await fleet.editCluster(from, {});
      expect(fleet.placed('web')).toEqual({ [to]: 4 });
    }
  });

  it.each([
    ['a cordon alone', { taints: DRAINED.taints.slice(0, 1) }, divided(), []],
    ['a toleration', DRAINED, { ...divided(), clusterTolerations: [{ key: TAINTS.draining, operator: 'Exists' }] }, []],
    [
      'a spread that needs the cluster',
      DRAINED,
      { ...dynamic, spreadConstraints: [spreadBy('cluster', 2)] },
      ['Eviction/NoDestination on a'],
    ],
  ])('moves nothing under %s', async (_, fields, placement, waits) => {
    const fleet = await OutageFleet.running('ab', web, all(placement));
    await fleet.editCluster('a', fields);
    expect([fleet.placed('web'), fleet.waits('web')]).toEqual([{ a: 2, b: 2 }, waits]);
  });

  it('hands a Job over, even if the next cluster is drained meanwhile', async () => {
    const task = job('task', { completions: 6, parallelism: 2 });
    const fleet = await OutageFleet.running('abc', task, all(divided({ a: 1 })));
    fleet.reportShares('a', 'task', 'Started');
    await fleet.setResources(task, all({ ...divided(), ...orderedAffinities('b', 'c') }));
    await fleet.editCluster('a', DRAINED);
    await fleet.editCluster('b', DRAINED);
    expect(fleet.shares('task')).toEqual(['a 6×2 Started Drain']);
    expect(fleet.waits('task')).toEqual([expect.stringMatching(/^JobHandover.* on a$/)]);
    fleet.reportShares('a', 'task', 'Withdrawn', { succeeded: 2 });
    expect(fleet.shares('task').slice(1)).toEqual([expect.stringMatching(/^c 4×2/)]);
    fleet.reportShares('c', 'task', 'Complete');
    expect([fleet.run('task').outcome, fleet.works('a'), fleet.waits('task')]).toEqual(['Complete', [], []]);
  });

  it('takes the rest of a running Job off the cluster, and lets it finish on the last one left', async () => {
    const fleet = await OutageFleet.running('ab', job('task', { completions: 6, parallelism: 2 }), all(divided()));
    for (const name of 'ab') fleet.reportShares(name, 'task', 'Started');
    await fleet.editCluster('a', DRAINED);
    expect(fleet.shares('task')[0]).toBe('a 3×1 Started Drain');
    await fleet.editCluster('b', DRAINED);
    fleet.reportShares('a', 'task', 'Withdrawn', { succeeded: 1 });
    expect([fleet.works('a'), fleet.waits('task')]).toEqual([[], ['Eviction/NoDestination on b']]);
    expect(fleet.shares('task').slice(1)).toEqual(['b 3×1 Started', 'b 2×1 Published']);
    fleet.reportShares('b', 'task', 'Complete');
    expect(fleet.run('task').outcome).toBe('Complete');
  });
});
