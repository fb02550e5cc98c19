import { expect, test } from 'vitest';
import { ClusterSet } from '../../src/api/ledger/cluster-set.js';
import { sum } from '../../src/base/collections.js';
import { MAX_PROBLEM_SERIES, OTHER, problemSeries } from '../../src/hub/problem-series.js';

const names = (prefix, count) => Array.from({ length: count }, (_, index) => `${prefix}${index}`);
const status = (namespace, clusters, state, more = {}): any => ({
  key: `apps/Deployment/${namespace}/web`,
  groups: [{ state, reason: 'Any', message: 'Any', clusters: ClusterSet.of(clusters), ...more }],
});

test('only what needs a person has a series', () => {
  const statuses = [
    ...['Healthy', 'Progressing', 'Pending', 'Silent', 'Deleting'].map((state) => status('shop', ['a'], state)),
    status('shop', ['a'], 'Held', { reason: 'Soaking' }),
    status('shop', ['a'], 'Failed', { reason: 'WorkRefused' }),
    status('shop', [], 'Held', { reason: 'NoClusterFit' }),
    status('shop', ['a'], 'Unhealthy', { impact: 'Outage' }),
    status('shop', ['a', 'b'], 'Unhealthy', { impact: 'Outage' }),
  ];
  expect(problemSeries(statuses)).toEqual([
    [{ namespace: 'shop', cluster: 'a', state: 'Unhealthy', impact: 'Outage' }, 2],
    [{ namespace: 'shop', cluster: 'b', state: 'Unhealthy', impact: 'Outage' }, 1],
    [{ namespace: 'shop', cluster: '', state: 'Held', impact: '' }, 1],
  ]);
});

test.each([
  [50, 1000, 51],
  [3000, 100, 901],
])(
  '%i namespaces on %i clusters stay under the limit, with the true total',
  (namespaces, clusters, namespaceValues) => {
    const all = ClusterSet.of(names('c', clusters));
    const series = problemSeries([
      ...names('n', namespaces).map((namespace) => status(namespace, [], 'Failed', { clusters: all })),
      status('zoo', ['c1'], 'Unhealthy', { impact: 'Outage' }),
    ]);
    expect(series.length).toBeLessThanOrEqual(MAX_PROBLEM_SERIES);
    expect(new Set(series.map(([labels]) => JSON.stringify(labels))).size).toBe(series.length);
    expect(sum(series.map(([, count]) => count))).toBe(namespaces * clusters + 1);
    expect(new Set(series.map(([{ namespace }]) => namespace)).size).toBe(namespaceValues);
    expect(series[0][0]).toMatchObject({ namespace: 'zoo', cluster: 'c1' });
    expect(series.at(-1)[0].cluster).toBe(OTHER);
  },
);
