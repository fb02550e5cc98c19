import { describe, expect, it } from 'vitest';
import { TAINTS } from '../../src/api/source/failover.js';
import { divided } from '../support/manifests.js';
import { clustersIn, fleetOf, rejectionsOf, runningOn, scheduleOn } from './fleet.js';

const FLEET = {
  a: { labels: { env: 'prod', gpu: 'yes' }, provider: 'aws', region: 'eu', zones: ['eu-1', 'eu-2'] },
  b: { labels: { env: 'prod' }, provider: 'gcp', region: 'us', zones: ['us-1'] },
  c: { labels: { env: 'test' } },
};
const label = (key, operator, values?) => ({ labelSelector: { matchExpressions: [{ key, operator, values }] } });
const field = (key, operator, values) => ({ fieldSelector: { matchExpressions: [{ key, operator, values }] } });

it.each([
  ['a b c', {}],
  ['a b c', { clusterNames: [] }],
  ['a c', { clusterNames: ['c', 'a', 'unknown'] }],
  ['b c', { exclude: ['a'] }],
  ['b', { clusterNames: ['a', 'b'], exclude: ['a'] }],
  ['a b', { labelSelector: { matchLabels: { env: 'prod' } } }],
  ['b', { clusterNames: ['b', 'c'], labelSelector: { matchLabels: { env: 'prod' } } }],
  ['c', label('env', 'In', ['test', 'dev'])],
  ['b c', label('gpu', 'NotIn', ['yes'])],
  ['a', label('gpu', 'Exists')],
  ['b c', label('gpu', 'DoesNotExist')],
  ['b', field('provider', 'In', ['gcp'])],
  ['b c', field('region', 'NotIn', ['eu'])],
  ['a', field('zone', 'In', ['eu-2'])],
  ['b c', field('zone', 'NotIn', ['eu-2'])],
])('selects %s by the affinity %j', (expected, clusterAffinity) => {
  expect(clustersIn(scheduleOn(FLEET, { clusterAffinity }))).toBe(expected);
});

describe('a taint', () => {
  const tainted = { a: { taints: [{ key: 'site', value: 'lab', effect: 'NoSchedule' }] }, b: {} };

  it.each([
    ['b', []],
    ['a b', [{ key: 'site', operator: 'Exists' }]],
    ['a b', [{ operator: 'Exists' }]],
    ['a b', [{ key: 'site', value: 'lab' }]],
    ['a b', [{ key: 'site', operator: 'Equal', value: 'lab', effect: 'NoSchedule' }]],
    ['b', [{ key: 'site', value: 'shop' }]],
    ['b', [{ key: 'other', operator: 'Exists' }]],
    ['b', [{ key: 'site', operator: 'Exists', effect: 'NoExecute' }]],
  ])('leaves %s under the tolerations %j', (expected, clusterTolerations) => {
    expect(clustersIn(scheduleOn(tainted, { clusterTolerations }))).toBe(expected);
  });

  it('does not remove a resource that already runs there', () => {
    expect(clustersIn(scheduleOn(tainted, {}, { previous: runningOn({ a: 0 }) }))).toBe('a b');
  });

  it('needs a toleration of its own beside another', () => {
    const taints = ['one', 'two'].map((key) => ({ key, effect: 'NoSchedule' }));
    const result = scheduleOn({ a: { taints }, b: {} }, { clusterTolerations: [{ key: 'one', operator: 'Exists' }] });
    expect(rejectionsOf(result)).toEqual({ a: 'TaintToleration' });
  });
});

describe('a silent cluster', () => {
  const tolerating = { clusterTolerations: [{ key: TAINTS.unreachable, operator: 'Exists' }] };

  it.each([
    ['gets a full copy', 'a b', {}, undefined],
    ['gets no share of divided replicas', 'b', divided(), undefined],
    ['keeps the share that it has', 'a b', divided(), runningOn({ a: 2, b: 2 })],
    ['gets a share if the policy tolerates that', 'a b', { ...divided(), ...tolerating }, undefined],
  ])('%s', (_, expected, placement, previous) => {
    const result = scheduleOn({ a: { liveness: 'Silent' }, b: {} }, placement, { replicas: 4, previous });
    expect(clustersIn(result)).toBe(expected);
  });
});

it('rejects each cluster once, for the first filter that it fails', () => {
  const taints = [{ key: 'site', effect: 'NoSchedule' }];
  const clusters = { a: { taints }, b: { taints }, c: { liveness: 'Silent' }, d: {}, e: { region: 'eu' } };
  const spreadConstraints = [{ spreadByField: 'region' }, { spreadByField: 'cluster' }];
  const placement = { ...divided(), clusterAffinity: { exclude: ['a'] }, spreadConstraints };
  expect(rejectionsOf(scheduleOn(clusters, placement, { replicas: 1 }))).toEqual({
    a: 'ClusterAffinity',
    b: 'TaintToleration',
    c: 'Unreachable',
    d: 'SpreadConstraint',
  });
});

it.each([
  ['apps/v1', 'Deployment', ['a', 'new']],
  ['apps/v2', 'Deployment', ['new']],
  ['apps/v1', 'StatefulSet', ['new']],
])('takes %s %s to be served by %j', (apiVersion, kind, expected) => {
  const apiEnablements = [{ groupVersion: 'apps/v1', resources: [{ name: 'deployments', kind: 'Deployment' }] }];
  const fleet = fleetOf({ a: { status: { apiEnablements } }, new: { status: {} } });
  expect(fleet.serving(apiVersion, kind).names).toEqual(expected);
});
