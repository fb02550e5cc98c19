import { describe, expect, it } from 'vitest';
import { compareText } from '../../src/base/json.js';
import { chooseGroups } from '../../src/scheduler/spread-groups.js';
import { divided, dynamic } from '../support/manifests.js';
import { clustersIn, runningOn, scheduleOn } from './fleet.js';

const by = (spreadByField, minGroups, maxGroups = minGroups) => ({ spreadByField, minGroups, maxGroups });

const FLEET = {
  a: { pods: 50, region: 'eu', provider: 'aws', zones: ['eu-1'], labels: { rack: 'r1' } },
  b: { pods: 40, region: 'eu', provider: 'aws', zones: ['eu-1'], labels: { rack: 'r1' } },
  c: { pods: 30, region: 'eu', provider: 'gcp', zones: ['eu-2'], labels: { rack: 'r2' } },
  d: { pods: 20, region: 'us', provider: 'aws', zones: ['us-1'] },
  e: { pods: 10, region: 'ap', provider: 'aws', zones: ['ap-1'] },
};

describe('copies of a workload', () => {
  it.each([
    ['go to the roomiest clusters', 'a b', [by('cluster', 2)]],
    ['go to as many clusters as maxGroups allows', 'a b c', [by('cluster', 1, 3)]],
    ['go to every cluster without maxGroups', 'a b c d e', [{ spreadByField: 'cluster', minGroups: 2 }]],
    ['stay within one region', 'a b', [by('region', 1), by('cluster', 2)]],
    ['take the best cluster of each region', 'a d e', [by('region', 3), by('cluster', 3)]],
    ['fill up with the best of the rest', 'a b d e', [by('region', 3), by('cluster', 4)]],
    ['take one cluster per region even past maxGroups', 'a d e', [by('region', 3), by('cluster', 1)]],
    ['spread over providers', 'a c', [by('provider', 2), by('cluster', 2)]],
    ['spread over zones', 'a c d e', [by('zone', 4), by('cluster', 4)]],
    ['spread over a label', 'a c', [{ spreadByLabel: 'rack', minGroups: 2, maxGroups: 2 }, by('cluster', 2)]],
    ['meet two constraints at once', 'c d e', [by('region', 3), by('provider', 2), by('cluster', 3)]],
  ])('%s', (_, expected, spreadConstraints) => {
    expect(clustersIn(scheduleOn(FLEET, { spreadConstraints }, { replicas: 2 }))).toBe(expected);
  });

  it('stay on a cluster that runs them, though another has more room', () => {
    const result = scheduleOn(
      FLEET,
      { spreadConstraints: [by('cluster', 2)] },
      { replicas: 2, previous: runningOn({ e: 2 }) },
    );
    expect(clustersIn(result)).toBe('a e');
  });
});

describe('divided replicas', () => {
  const two = { spreadConstraints: [by('cluster', 2)] };

  it.each([
    ['stay where they fit', 'd e', { ...dynamic, ...two }, 12, runningOn({ d: 6, e: 4 })],
    [
      'move from the last cluster to a roomier one when they outgrow it',
      'a d',
      { ...dynamic, ...two },
      60,
      runningOn({ d: 6, e: 4 }),
    ],
    ['ignore the constraint under static weights', 'a b c d e', { ...divided(), ...two }, 10, undefined],
  ])('%s', (_, expected, placement, replicas, previous) => {
    expect(clustersIn(scheduleOn(FLEET, placement, { replicas, previous }))).toBe(expected);
  });
});

it.each([
  ['needs 6 clusters, and the eligible ones number 5', { spreadConstraints: [by('cluster', 6)] }],
  [
    'needs 4 values of region, and the eligible clusters have 3',
    { spreadConstraints: [by('region', 4), by('cluster', 4)] },
  ],
  ['No choice of clusters', { spreadConstraints: [by('region', 1), by('cluster', 4)] }],
  ['No 2 clusters together have room for 91 replicas', { ...dynamic, spreadConstraints: [by('cluster', 2)] }],
])('fails with "%s"', (message, placement) => {
  expect(scheduleOn(FLEET, placement, { replicas: 91 }).schedule).toMatchObject({
    reason: 'SchedulerError',
    message: expect.stringContaining(message),
    assignments: [],
  });
});

describe('the choice of groups', () => {
  const GROUPS = [
    { name: 'small', clusters: 1, score: 90 },
    { name: 'middle', clusters: 2, score: 50 },
    { name: 'large', clusters: 4, score: 10 },
  ];

  it.each([
    ['takes the best score', 1, 1, 1, ['small']],
    ['takes no more groups than it needs', 1, 3, 1, ['small']],
    ['takes the best pair', 2, 2, 2, ['small', 'middle']],
    ['skips a group with too few clusters', 1, 1, 2, ['middle']],
    ['adds a group to reach enough clusters', 1, 3, 3, ['small', 'middle']],
    ['gives up the best group to reach enough clusters', 2, 2, 6, ['middle', 'large']],
    ['finds none with too few groups', 4, 4, 1, undefined],
    ['finds none with too few clusters', 1, 2, 7, undefined],
  ])('%s', (_, min, max, minClusters, expected) => {
    expect(chooseGroups(GROUPS, { min, max }, minClusters, { tieBreak: compareText })[0]).toEqual(expected);
  });

  it('takes the best in order when there are too many combinations to try', () => {
    const zones = Array.from({ length: 100 }, (_, score) => ({ name: `z${score}`, clusters: 1, score }));
    expect(chooseGroups(zones, { min: 3, max: 3 }, 3, { tieBreak: compareText })[0]).toEqual(['z99', 'z98', 'z97']);
  });
});
