import { describe, expect, it } from 'vitest';
import { divided, dynamic, on } from '../support/manifests.js';
import { clustersIn, replicasOf, runningOn, scheduleOn } from './fleet.js';

const term = (name, more = {}) => ({ affinityName: `on-${name}`, clusterNames: [name], ...more });

describe('clusterAffinities', () => {
  const placement = { ...dynamic, clusterAffinities: [term('a'), term('b'), term('c')] };

  it.each([
    ['use the first term that fits', { a: {}, b: {} }, {}, 'a'],
    ['skip a term without clusters', { b: {}, c: {} }, {}, 'b'],
    ['skip a term without room', { a: { pods: 3 }, b: { pods: 3 }, c: {} }, {}, 'c'],
    ['do not go back to an earlier term', { a: {}, b: {} }, { previous: runningOn({ b: 4 }, 'on-b') }, 'b'],
    ['go back in a rebalance', { a: {}, b: {} }, { previous: runningOn({ b: 4 }, 'on-b'), fresh: true }, 'a'],
    ['start again if the term in use was removed', { a: {}, b: {} }, { previous: runningOn({ b: 4 }, 'gone') }, 'a'],
  ])('%s', (_, clusters, request, expected) => {
    const result = scheduleOn(clusters, placement, { replicas: 4, ...request });
    expect(result.schedule.affinityName).toBe(`on-${expected}`);
    expect(replicasOf(result)).toEqual({ [expected]: 4 });
  });

  it('keep a workload running while a later term has clusters but no room', () => {
    const result = scheduleOn({ b: { pods: 1 }, z: {} }, placement, { replicas: 4, previous: runningOn({ z: 4 }) });
    expect(result.schedule.reason).toBe('Unschedulable');
    expect(replicasOf(result)).toEqual({ z: 4 });
  });

  it('overflow into the next tier', () => {
    const overflowing = { ...dynamic, clusterAffinities: [term('a', { overflowAffinities: [term('b')] })] };
    expect(replicasOf(scheduleOn({ a: { pods: 3 }, b: {} }, overflowing, { replicas: 5 }))).toEqual({ a: 3, b: 2 });
  });
});

describe('a second schedule', () => {
  const BEFORE = { a: { pods: 30 }, b: { pods: 10 } };
  const JOINED = { ...BEFORE, c: { pods: 1000 } };
  const SWAPPED = { a: { pods: 10 }, b: { pods: 30 } };

  it.each([
    ['copies to a new cluster', {}, JOINED, {}, { a: 12, b: 12, c: 12 }],
    ['divides static weights again for a new cluster', divided(), JOINED, {}, { a: 4, b: 4, c: 4 }],
    ['moves nothing to a new cluster under dynamic weights', dynamic, JOINED, {}, { a: 9, b: 3 }],
    ['moves nothing when capacity changes', dynamic, SWAPPED, {}, { a: 9, b: 3 }],
    ['follows capacity in a rebalance', dynamic, SWAPPED, { fresh: true }, { a: 4, b: 8 }],
    ['replaces the replicas of a cluster that left', dynamic, { a: BEFORE.a }, {}, { a: 12 }],
    ['scales copies where they are', { spreadConstraints: [{ maxGroups: 1 }] }, JOINED, { replicas: 90 }, { a: 90 }],
    ['stays on its clusters at zero replicas', dynamic, JOINED, { replicas: 0 }, { a: 0, b: 0 }],
  ])('%s', (_, placement, clusters, request, expected) => {
    const previous = scheduleOn(BEFORE, placement, { replicas: 12 }).schedule;
    expect(replicasOf(scheduleOn(clusters, placement, { replicas: 12, previous, ...request }))).toEqual(expected);
  });
});

it('copies a kind without replicas to every cluster, even under a Divided policy', () => {
  expect(clustersIn(scheduleOn({ a: {}, b: { pods: 0 } }, divided({ a: 1 })))).toBe('a b');
});

it('gives a cluster the highest weight of the entries that match it', () => {
  const staticWeightList = [
    { targetCluster: { clusterNames: ['a', 'b'] }, weight: 1 },
    { targetCluster: { clusterNames: ['b'] }, weight: 4 },
  ];
  const result = scheduleOn(
    { a: {}, b: {} },
    { replicaScheduling: { weightPreference: { staticWeightList } } },
    { replicas: 10 },
  );
  expect(replicasOf(result)).toEqual({ a: 2, b: 8 });
});

it.each([
  ['NoClusterFit', 'The fleet has no clusters', {}, {}, {}],
  [
    'NoClusterFit',
    "No cluster fits: a does not match the cluster affinity. Change the policy's",
    { a: {} },
    on('b'),
    {},
  ],
  ['NoClusterFit', 'b has stopped reporting. Check the agents', { b: { liveness: 'Silent' } }, dynamic, {}],
  ['Unschedulable', 'too little room for 9 replicas', { a: { pods: 1 } }, dynamic, { a: 2 }],
  ['Unschedulable', 'reported no capacity yet', { b: { status: {} } }, dynamic, {}],
  ['SchedulerError', 'needs 2 clusters', { a: {} }, { spreadConstraints: [{ minGroups: 2 }] }, { a: 2 }],
])('fails with %s: %s', (reason, message, clusters, placement, kept) => {
  const result = scheduleOn(clusters, placement, { replicas: 9, previous: runningOn({ a: 2, gone: 2 }) });
  expect(result.schedule).toMatchObject({ reason, message: expect.stringContaining(message) });
  expect(replicasOf(result)).toEqual(kept);
});
