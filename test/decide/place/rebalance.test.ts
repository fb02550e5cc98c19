import { expect, it } from 'vitest';
import { ReportingFleet, room } from '../../scheduler/fixtures.js';
import { deployment, dynamic, policy, selectorOf } from '../../support/manifests.js';

const web = deployment('web', 6);
const rebalancer = (name) => ({
  apiVersion: 'apps.karmada.io/v1alpha1',
  kind: 'WorkloadRebalancer',
  metadata: { name },
  spec: { workloads: [{ ...selectorOf(web), namespace: 'default' }] },
});

it('divides the named workloads anew, once for each rebalancer', async () => {
  const fleet = await ReportingFleet.of({ a: { status: room(20) }, b: { status: room(0) } });
  const objects = [web, deployment('other', 2), policy('p', undefined, dynamic)];
  await fleet.setResources(objects);
  fleet.report('a', { status: room(20, 8) });
  fleet.report('b', { status: room(18) });
  await fleet.setResources(objects, rebalancer('first'));
  fleet.reportHealthy('b');
  expect([fleet.placed('web'), fleet.placed('other')]).toEqual([{ a: 3, b: 3 }, { a: 2 }]);

  fleet.report('b', { status: room(1000, 3) });
  await fleet.setResources(objects);
  await fleet.setResources(objects, rebalancer('first'));
  expect(fleet.placed('web')).toEqual({ a: 3, b: 3 });
  await fleet.setResources(objects, rebalancer('second'));
  fleet.reportHealthy('b');
  expect(fleet.placed('web')).toEqual({ b: 6 });
});

it('is the only way back to an earlier affinity term', async () => {
  const fleet = await ReportingFleet.of({ a: { status: room(0) }, b: {} });
  const clusterAffinities = ['a', 'b'].map((name) => ({ affinityName: name, clusterNames: [name] }));
  const objects = [web, policy('p', [web], { ...dynamic, clusterAffinities })];
  await fleet.setResources(objects);
  fleet.report('a', { status: room(100) });
  fleet.decide();
  expect(fleet.placed('web')).toEqual({ b: 6 });
  await fleet.setResources(objects, rebalancer('back'));
  fleet.reportHealthy('a');
  expect([fleet.placed('web'), fleet.binding('web').schedule.affinityName]).toEqual([{ a: 6 }, 'a']);
});

it('stays pending until the workload fits', async () => {
  const fleet = await ReportingFleet.of({ a: { status: room(6) }, b: { status: room(0) } });
  await fleet.setResources(web, policy('p', [web], dynamic));
  await fleet.setResources(deployment('web', 10), policy('p', [web], dynamic), rebalancer('grow'));
  expect(fleet.placed('web')).toEqual({ a: 6 });
  fleet.report('b', { status: room(24) });
  fleet.decide();
  fleet.reportHealthy('b');
  expect(fleet.placed('web')).toEqual({ a: 2, b: 8 });
});
