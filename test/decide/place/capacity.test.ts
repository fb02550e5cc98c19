import { describe, expect, it } from 'vitest';
import { ReportingFleet, aggregated, room, spreadBy } from '../../scheduler/fixtures.js';
import { deployment, divided, dynamic, on, policy } from '../../support/manifests.js';

const many = (count, nameOf = (index) => `app-${index}`) =>
  Array.from({ length: count }, (_, index) => deployment(nameOf(index), 1));
const web = (replicas, placement, pod = {}) => [deployment('web', replicas, pod), policy('all', undefined, placement)];
const withRoom = (pods) =>
  ReportingFleet.of(Object.fromEntries(Object.entries(pods).map(([name, count]) => [name, { status: room(count) }])));

describe('many small workloads', () => {
  // The hash alone gives user-N 75, 115 and 110.
  it.each([
    ['static', 'app', divided()],
    ['static', 'user', divided({ a: 1, b: 1, c: 1 })],
    ['dynamic', 'app', dynamic],
  ])('spread evenly under %s weights, named %s-N', async (_, family, placement) => {
    const fleet = await withRoom({ a: 500, b: 500, c: 500 });
    const objects = [many(300, (index) => `${family}-${index}`), policy('all', undefined, placement)];
    await fleet.setResources(objects);
    for (const name of 'abc') expect(Math.abs(fleet.load[name] - 100)).toBeLessThanOrEqual(11);
    expect((await fleet.setResources(objects, deployment('another', 1))).changes).toHaveLength(1);
  });

  it.each([
    ['dynamic', dynamic],
    ['aggregated', aggregated],
  ])('do not pile onto a cluster with room for ten (%s)', async (_, placement) => {
    const fleet = await withRoom({ a: 10, b: 5 });
    await fleet.setResources(many(15), policy('all', undefined, placement));
    expect(fleet.load).toEqual({ a: 10, b: 5 });
  });

  it('keep their room across decisions until a report shows them, and are not counted twice after', async () => {
    const fleet = await withRoom({ a: 10 });
    for (let count = 1; count <= 15; count++) await fleet.setResources(many(count), policy('all', undefined, dynamic));
    expect(fleet.load).toEqual({ a: 10 });
    expect(fleet.codes).toEqual(Array(5).fill('Unschedulable'));

    fleet.report('a', { status: room(13, 10) });
    fleet.decide();
    expect(fleet.load).toEqual({ a: 13 });
  });

  it('keep their room while their pods are still to be made', async () => {
    const fleet = await withRoom({ a: 10 });
    await fleet.setResources(web(8, dynamic));
    fleet.report('a', { status: room(10, 3), about: () => ({ health: 'Unhealthy', status: { replicas: 3 } }) });
    await fleet.setResources(web(8, dynamic), many(5));
    expect(fleet.load).toEqual({ a: 10 });
  });

  it('take the room that another gives up in the same commit', async () => {
    const fleet = await withRoom({ a: 10 });
    await fleet.setResources(web(10, dynamic));
    await fleet.setResources(web(5, dynamic), many(5));
    expect([fleet.load, fleet.codes]).toEqual([{ a: 10 }, []]);
  });
});

describe('a division by capacity', () => {
  it('follows the scarcest resource that a replica asks for', async () => {
    const fleet = await ReportingFleet.of({
      a: { status: room(100, 0, { cpu: '8', memory: '4Gi' }) },
      b: { status: room(100, 0, { cpu: '1', memory: '64Gi' }) },
      c: { status: room(100, 0, { cpu: '8' }) },
    });
    await fleet.setResources(web(6, dynamic, { requests: { cpu: '500m', memory: '1Gi' } }));
    expect(fleet.placed('web')).toEqual({ a: 4, b: 2 });
  });

  it('stays put when capacity changes or a cluster joins, and leaves a cluster that stops matching', async () => {
    const fleet = await withRoom({ a: 20, b: 10 });
    const objects = web(6, {
      ...dynamic,
      clusterAffinity: { labelSelector: { matchExpressions: [{ key: 'old', operator: 'DoesNotExist' }] } },
    });
    await fleet.setResources(objects);
    fleet.clusters.c = {};
    await fleet.setResources(objects);
    fleet.report('a', { status: room(0) });
    fleet.report('b', { status: room(0) });
    fleet.report('c', { status: room(100) });
    fleet.decide();
    expect(fleet.placed('web')).toEqual({ a: 4, b: 2 });

    fleet.clusters.b = { labels: { old: 'yes' } };
    await fleet.setResources(objects);
    fleet.reportHealthy('c');
    expect(fleet.placed('web')).toEqual({ a: 4, c: 2 });
  });

  it('keeps what runs when a scale-up does not fit, and goes on when there is room', async () => {
    const fleet = await withRoom({ a: 10 });
    await fleet.setResources(web(6, dynamic));
    await fleet.setResources(web(12, dynamic));
    expect([fleet.manifest('a', 'web').spec.replicas, fleet.codes]).toEqual([6, ['Unschedulable']]);
    fleet.report('a', { status: room(20, 6) });
    fleet.decide();
    expect([fleet.manifest('a', 'web').spec.replicas, fleet.codes]).toEqual([12, []]);
  });

  it('spills into an overflow tier, and leaves it first', async () => {
    const fleet = await withRoom({ a: 4, b: 100 });
    const overflowAffinities = [{ affinityName: 'burst', clusterNames: ['b'] }];
    const placement = {
      ...dynamic,
      clusterAffinities: [{ affinityName: 'own', clusterNames: ['a'], overflowAffinities }],
    };
    await fleet.setResources(web(7, placement));
    expect(fleet.placed('web')).toEqual({ a: 4, b: 3 });
    await fleet.setResources(web(3, placement));
    expect(fleet.placed('web')).toEqual({ a: 3 });
  });

  it('keeps its place while a later term has clusters but no room', async () => {
    const fleet = await withRoom({ a: 10, b: 1 });
    const terms = (first) => ({
      ...dynamic,
      clusterAffinities: [first, 'b'].map((name, index) => ({ affinityName: `t${index}`, clusterNames: [name] })),
    });
    await fleet.setResources(web(5, terms('a')));
    await fleet.setResources(web(5, terms('gone')));
    expect([fleet.placed('web'), fleet.codes]).toEqual([{ a: 5 }, ['Unschedulable']]);
  });
});

describe('scaling', () => {
  it('keeps a small region that holds replicas, though a roomier one has appeared', async () => {
    const fleet = await ReportingFleet.of({
      a: { region: 'east', status: room(20) },
      b: { region: 'west', status: room(2) },
      c: { region: 'north', status: room(0) },
    });
    const placement = { ...dynamic, spreadConstraints: [spreadBy('region', 2), spreadBy('cluster', 2)] };
    await fleet.setResources(web(11, placement));
    fleet.report('c', { status: room(100) });
    await fleet.setResources(web(12, placement));
    expect(fleet.placed('web')).toEqual({ a: 11, b: 1 });
  });

  it.each([
    ['copies', {}, 3, 8],
    ['a dynamic division', dynamic, 6, 3],
    ['a dynamic division', dynamic, 3, 6],
  ])('keeps %s in their region, though another has become better', async (_, strategy, from, to) => {
    const fleet = await ReportingFleet.of({
      a: { region: 'east', status: room(10) },
      b: { region: 'east', status: room(0) },
      c: { region: 'west', status: room(0) },
      d: { region: 'west', status: room(0) },
    });
    const placement = { ...strategy, spreadConstraints: [spreadBy('region', 1), spreadBy('cluster', 1)] };
    await fleet.setResources(web(from, placement));
    for (const name of 'cd') fleet.report(name, { status: room(100) });
    await fleet.setResources(web(to, placement));
    expect(fleet.placed('web')).toEqual({ a: to });
  });

  it.each([{}, divided(), dynamic, aggregated])('to 0 leaves the workload where it is: %j', async (strategy) => {
    const fleet = await withRoom({ a: 10, b: 10, c: 10 });
    const placement = { ...strategy, ...on('a', 'b') };
    await fleet.setResources(web(1, placement));
    const clusters = Object.keys(fleet.placed('web'));
    await fleet.setResources(web(0, placement));
    expect(Object.keys(fleet.placed('web'))).toEqual(clusters);
    expect([fleet.manifest(clusters[0], 'web').spec.replicas, fleet.codes]).toEqual([0, []]);
  });
});

describe('a cluster that is not reporting', () => {
  it.each([
    ['copies', {}, { a: 4, silent: 4, unseen: 4 }],
    ['static weights', divided(), { a: 2, unseen: 2 }],
    ['dynamic weights', dynamic, { a: 4 }],
  ])('under %s', async (_, placement, expected) => {
    const fleet = await withRoom({ a: 10, silent: 10 });
    fleet.clusters.unseen = {};
    fleet.heartbeatStates.set('silent', { commit: 'last', silent: true });
    await fleet.setResources(web(4, placement));
    expect(fleet.placed('web')).toEqual(expected);
  });

  it.each([divided(), dynamic])('keeps its share: %j', async (placement) => {
    const fleet = await withRoom({ a: 10, b: 10 });
    await fleet.setResources(web(4, placement));
    fleet.heartbeatStates.set('b', { commit: 'last', silent: true });
    fleet.decide();
    expect(fleet.placed('web')).toEqual({ a: 2, b: 2 });
  });
});
