import { describe, expect, it } from 'vitest';
import { compareText } from '../../src/base/json.js';
import { divide, rank, strategyOf } from '../../src/scheduler/divide.js';

/** Each cluster is `{ weight, free, assigned, tier }`. The result is undefined if the replicas do not fit. */
function divided(strategy, replicas, clusters, fresh = false) {
  const ranked = Object.entries<any>(clusters).map(([name, { weight, free = 0, assigned = 0, tier = 0 }]) => {
    return { name, weight, free, assigned, tier, placed: assigned > 0 };
  });
  const counts = divide(rank(ranked, compareText), { strategy, replicas, fresh, tieBreak: compareText });
  return counts && Object.fromEntries(counts);
}

const each = (field, values) => Object.fromEntries(values.map((value, at) => ['abcd'[at], { [field]: value }]));
const weights = (...values) => each('weight', values);
const free = (...values) => each('free', values);

it.each([
  ['Duplicated', undefined],
  ['Duplicated', { replicaSchedulingType: 'Duplicated', replicaDivisionPreference: 'Aggregated' }],
  ['Static', {}],
  ['Static', { replicaSchedulingType: 'Divided', weightPreference: { staticWeightList: [] } }],
  ['Dynamic', { weightPreference: { dynamicWeight: 'AvailableReplicas' } }],
  ['Aggregated', { replicaDivisionPreference: 'Aggregated', weightPreference: { dynamicWeight: 'AvailableReplicas' } }],
])('takes the strategy %s from replicaScheduling %j', (strategy, replicaScheduling) => {
  expect(strategyOf({ replicaScheduling })).toBe(strategy);
});

it('gives every cluster the full count under Duplicated, whatever its room', () => {
  expect(divided('Duplicated', 7, free(0, 100))).toEqual({ a: 7, b: 7 });
});

it.each(['Duplicated', 'Static', 'Dynamic', 'Aggregated'])('fails without clusters under %s', (strategy) => {
  expect(divided(strategy, 1, {})).toBeUndefined();
});

describe('static weights', () => {
  it.each([
    ['divide exactly', 12, weights(1, 2, 3), { a: 2, b: 4, c: 6 }],
    ['round 2.75 up and 8.25 down', 11, weights(1, 3), { a: 3, b: 8 }],
    ['give a single replica to the heaviest', 1, weights(2, 7, 3), { b: 1 }],
    ['leave out a share that rounds to zero', 4, weights(1, 20), { b: 4 }],
    ['round a share of 0.6 up to one', 6, weights(1, 9), { a: 1, b: 5 }],
    ['break a tie by the tie-break', 4, weights(5, 5, 5), { a: 2, b: 1, c: 1 }],
    ['break a tie for the cluster with fewer replicas', 2, weights(3, 1), { a: 1, b: 1 }],
    ['skip a cluster that has no weight', 5, weights(undefined, 1), { b: 5 }],
    ['are equal if no cluster has one', 6, weights(undefined, undefined), { a: 3, b: 3 }],
    ['ignore free capacity', 8, { a: { weight: 3, free: 0 }, b: { weight: 1, free: 50 } }, { a: 6, b: 2 }],
    [
      'leave a tied replica where it runs',
      3,
      { a: { weight: 1, assigned: 1 }, b: { weight: 1, assigned: 2 } },
      { a: 1, b: 2 },
    ],
    [
      'move replicas when a weight changes',
      8,
      { a: { weight: 1, assigned: 6 }, b: { weight: 3, assigned: 2 } },
      { a: 2, b: 6 },
    ],
  ])('%s', (_, replicas, clusters, expected) => {
    expect(divided('Static', replicas, clusters)).toEqual(expected);
  });

  it('forget where a tied replica runs in a rebalance', () => {
    expect(divided('Static', 3, { a: { weight: 1, assigned: 1 }, b: { weight: 1, assigned: 2 } }, true)).toEqual({
      a: 2,
      b: 1,
    });
  });
});

describe('dynamic weights', () => {
  it.each([
    ['divide by free capacity', 9, free(10, 20, 60), { a: 1, b: 2, c: 6 }],
    ['fill every cluster exactly', 7, free(3, 4), { a: 3, b: 4 }],
    ['skip a full cluster', 4, free(0, 9), { b: 4 }],
    ['fail for one replica too many', 8, free(3, 4), undefined],
    ['move nothing at the same count', 6, { a: { assigned: 5 }, b: { assigned: 1, free: 90 } }, { a: 5, b: 1 }],
    ['divide only the new replicas', 10, { a: { assigned: 6, free: 5 }, b: { free: 15 } }, { a: 7, b: 3 }],
    [
      'scale down in proportion',
      4,
      { a: { assigned: 9 }, b: { assigned: 3, free: 90 }, c: { free: 90 } },
      { a: 3, b: 1 },
    ],
    ['count running replicas as room', 5, { a: { assigned: 4, free: 1 } }, { a: 5 }],
    ['fail a scale-up that does not fit', 6, { a: { assigned: 4, free: 1 } }, undefined],
  ])('%s', (_, replicas, clusters, expected) => {
    expect(divided('Dynamic', replicas, clusters)).toEqual(expected);
  });

  it('divide by free and used capacity together in a rebalance', () => {
    expect(divided('Dynamic', 8, { a: { assigned: 8, free: 2 }, b: { free: 30 } }, true)).toEqual({ a: 2, b: 6 });
  });
});

describe('Aggregated', () => {
  it.each([
    ['uses the roomiest cluster alone if that is enough', 8, free(8, 30, 10), { b: 8 }],
    ['divides among the fewest clusters, by room', 25, free(5, 20, 10), { b: 17, c: 8 }],
    ['fails when all together are too small', 36, free(5, 20, 10), undefined],
    ['scales up where the workload runs', 6, { a: { assigned: 4, free: 2 }, b: { free: 90 } }, { a: 6 }],
    ['adds a cluster when that one is full', 6, { a: { assigned: 4 }, b: { free: 9 }, c: { free: 5 } }, { a: 4, b: 2 }],
    ['empties the smaller cluster in a scale-down', 5, { a: { assigned: 2 }, b: { assigned: 7 } }, { b: 5 }],
    ['moves nothing at the same count', 4, { a: { assigned: 2 }, b: { assigned: 2, free: 90 } }, { a: 2, b: 2 }],
  ])('%s', (_, replicas, clusters, expected) => {
    expect(divided('Aggregated', replicas, clusters)).toEqual(expected);
  });

  it('packs the replicas again in a rebalance', () => {
    expect(divided('Aggregated', 4, { a: { assigned: 2 }, b: { assigned: 2, free: 90 } }, true)).toEqual({ b: 4 });
  });
});

describe.each(['Dynamic', 'Aggregated'])('overflow under %s', (strategy) => {
  it.each([
    ['is unused while the first tier has room', 4, { a: { free: 4 }, b: { free: 90, tier: 1 } }, { a: 4 }],
    ['takes only the excess', 7, { a: { free: 4 }, b: { free: 90, tier: 1 } }, { a: 4, b: 3 }],
    ['fills in order', 7, { a: { free: 90, tier: 2 }, b: { free: 2, tier: 1 }, c: { free: 4 } }, { a: 1, b: 2, c: 4 }],
    ['empties first in a scale-down', 5, { a: { assigned: 4 }, b: { assigned: 3, tier: 1 } }, { a: 4, b: 1 }],
    ['fails when every tier is full', 7, { a: { free: 4 }, b: { free: 2, tier: 1 } }, undefined],
  ])('%s', (_, replicas, clusters, expected) => {
    expect(divided(strategy, replicas, clusters)).toEqual(expected);
  });
});

it.each([
  ['an earlier tier', { tier: 1, placed: true }, {}],
  ['a cluster that runs the resource', { free: 90 }, { placed: true, silent: true }],
  ['a cluster that reports', { free: 90, silent: true }, {}],
  ['more room, counting running replicas', { placed: true, free: 5 }, { placed: true, free: 2, assigned: 4 }],
])('ranks first %s', (_, a, b) => {
  const cluster = (name, fields) => ({ name, tier: 0, placed: false, assigned: 0, free: 0, ...fields });
  expect(rank([cluster('a', a), cluster('b', b)], compareText).map(({ name }) => name)).toEqual(['b', 'a']);
});
