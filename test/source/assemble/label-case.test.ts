import { describe, expect, it } from 'vitest';
import { loadSource } from '../../../src/fleet/loading.js';
import { sourceFiles } from '../../support/in-memory-fleet.js';
import { cluster, policy, yamlOf } from '../../support/manifests.js';

const inEnv = (name: string, env: string) => cluster(name, { labels: { env }, region: 'eu' });
const byEnv = (...values: string[]) => ({
  labelSelector: { matchExpressions: [{ key: 'env', operator: 'In', values }] },
});
const own = (apiVersion: string, kind: string, spec: object) => ({ apiVersion, kind, metadata: { name: 'x' }, spec });
const placed = (placement: object) => policy('x', undefined, placement);

async function warnings(clusters: object[], ...others: object[]) {
  const files = { 'clusters.yaml': yamlOf(clusters), 'others.yaml': yamlOf(others) };
  const { usable, diagnostics } = await loadSource(sourceFiles(files));
  expect(usable).toBeDefined();
  return diagnostics.filter(({ code }) => code === 'LabelCase');
}

describe('label values that differ only by case', () => {
  it('draw one warning, at the rarer spelling', async () => {
    const clusters = [...'abcde'].map((name) => inEnv(name, name < 'c' ? 'prod' : 'Prod'));
    expect(await warnings(clusters)).toMatchObject([
      {
        file: 'clusters.yaml',
        line: 1,
        severity: 'warning',
        message: expect.stringMatching(
          /^Cluster a has env=prod, as does 1 other object, but Cluster c has env=Prod at clusters/,
        ),
      },
    ]);
  });

  const [KARMADA, GITMADA] = ['policy.karmada.io/v1alpha1', 'gitmada.io/v1alpha1'];
  const targetCluster = byEnv('Prod');
  const resourceSelectors = [{ apiVersion: 'v1', kind: 'ConfigMap' }];
  it.each([
    ['matchLabels', placed({ clusterAffinity: { labelSelector: { matchLabels: { env: 'Prod' } } } })],
    ['a term', placed({ clusterAffinities: [{ affinityName: 'first', ...targetCluster }] })],
    [
      'a weight',
      placed({ replicaScheduling: { weightPreference: { staticWeightList: [{ targetCluster, weight: 1 }] } } }),
    ],
    [
      'a region',
      placed({
        clusterAffinity: {
          fieldSelector: { matchExpressions: [{ key: 'region', operator: 'NotIn', values: ['EU'] }] },
        },
      }),
    ],
    ['an override', own(KARMADA, 'OverridePolicy', { overrideRules: [{ targetCluster, overriders: {} }] })],
    [
      'a taint policy',
      own(KARMADA, 'ClusterTaintPolicy', {
        targetClusters: targetCluster,
        taints: [{ key: 'k', effect: 'NoSchedule' }],
      }),
    ],
    ['a stage', own(GITMADA, 'Rollout', { resourceSelectors, stages: [{ name: 'first', targetCluster }] })],
  ])('draw one in %s', async (_, object) => {
    expect(await warnings([inEnv('a', 'prod')], object)).toMatchObject([
      {
        file: 'others.yaml',
        message: expect.stringMatching(/selects by (env=Prod|spec.region=EU), but Cluster a has/),
      },
    ]);
  });

  it('draw none under different keys, or from a selector that lists both', async () => {
    const clusters = [inEnv('a', 'prod'), cluster('b', { labels: { tier: 'Prod' } })];
    expect(await warnings(clusters, placed({ clusterAffinity: byEnv('prod', 'Prod') }))).toEqual([]);
  });
});
