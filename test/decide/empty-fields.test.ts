import { describe, expect, it } from 'vitest';
import { digest } from '../../src/base/json.js';
import { InMemoryFleet } from '../support/in-memory-fleet.js';
import { cluster, deployment, divided, dynamic, policy } from '../support/manifests.js';
import { DRAINED, OutageFleet, tolerating } from '../support/outage-fleet.js';

const web = deployment('web', 6);
const failover = { cluster: {} };
const slow = { annotations: { 'gitmada.io/heartbeat': '5m' } };

describe('an empty list or mapping in a policy', () => {
  const affinity = (clusterAffinity: object) => ({ clusterAffinity });
  describe.each<[object, object]>([
    [{ clusterAffinities: [] }, {}],
    [{ clusterAffinities: [], ...affinity({ clusterNames: ['a', 'b'] }) }, {}],
    [{ clusterAffinities: [{ affinityName: 'all', overflowAffinities: [] }] }, {}],
    [affinity({ clusterNames: [], exclude: [], labelSelector: {}, fieldSelector: {} }), {}],
    [affinity({ labelSelector: { matchLabels: {}, matchExpressions: [] } }), {}],
    [affinity({ fieldSelector: { matchExpressions: [] } }), {}],
    [{ clusterTolerations: [], spreadConstraints: [], workloadAffinity: {} }, {}],
    [divided({}), {}],
    [{}, { dependentOverrides: [], suspension: { dispatchingOnClusters: { clusterNames: [] } } }],
  ])('%j %j', (placement, spec) => {
    const all = policy('all', undefined, { ...divided(), ...placement }, { failover, ...spec });

    it('leaves failover and drain on', async () => {
      const [silent, drained] = [await OutageFleet.running('ab', web, all), await OutageFleet.running('ab', web, all)];
      expect(silent.placed('web')).toEqual({ a: 3, b: 3 });
      silent.stopHeartbeats('a');
      await drained.editCluster('a', DRAINED);
      for (const fleet of [silent, drained]) {
        fleet.reportHealthy('b');
        expect([fleet.placed('web'), fleet.codes]).toEqual([{ b: 6 }, []]);
      }
    });
  });

  // Evictions and lazy policies are tied to the digest of the spec, and assignments to the basis. These are format 1's.
  it('is stored as it is written, so that an upgrade moves nothing', async () => {
    const placement = { ...divided(), clusterAffinities: [] };
    const fleet = await OutageFleet.running('ab', web, policy('all', undefined, placement));
    const { claim, schedule } = fleet.binding('web');
    expect([digest(claim.spec), schedule.basis]).toEqual(['54934da8643a0b774a9d', 'ab2ee824600079c12aa3']);
  });
});

describe('a toleration that is shorter than a heartbeat', () => {
  const overflow = [{ affinityName: 'spill', clusterNames: ['b'] }];
  it.each([
    ['an empty list of terms', []],
    ['an overflow affinity', [{ affinityName: 'main', clusterNames: ['a'], overflowAffinities: overflow }]],
  ])('draws its warning under %s', async (_, clusterAffinities) => {
    const fleet = new InMemoryFleet();
    const placement = { ...dynamic, ...tolerating(60), clusterAffinities };
    await fleet.commit(cluster('a'), cluster('b', slow), web, policy('all', undefined, placement));
    expect(fleet.codes).toContain('TolerationTooShort');
  });
});

it('takes a Cluster with an empty list of APIs as one that has not said what it serves', async () => {
  const fleet = new InMemoryFleet();
  await fleet.commit(cluster('a', { status: { apiEnablements: [] } }), web, policy('all', undefined));
  expect(fleet.placed('web')).toEqual({ a: 6 });
});
