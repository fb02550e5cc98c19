import { expect, it } from 'vitest';
import { stringifyYaml } from '../../src/base/yaml/index.js';
import { configMap, load, object } from './fixtures.js';
import { usePrograms } from './programs.js';

usePrograms();

it('warns once of each file that only another tool acts on, and still places its objects', async () => {
  const release = (name: string) => stringifyYaml(object('helm.toolkit.fluxcd.io/v2', 'HelmRelease', { name }));
  const { source, diagnostics } = await load({
    'argo.yaml': object('argoproj.io/v1alpha1', 'Application'),
    'bundle/fleet.yaml': 'defaultNamespace: shop',
    'fleet.yaml': object('gitmada.io/v1alpha1', 'Fleet'),
    'flux.yaml': `# two\n${release('a')}---\n${release('b')}`,
    'rollout.yaml': object('argoproj.io/v1alpha1', 'Rollout'),
  });
  expect(
    diagnostics.map(
      ({ file, line, code, message }) => `${file}:${line} ${code} ${/gitmada import \w+/.exec(message)?.[0]}`,
    ),
  ).toEqual([
    'argo.yaml:1 OtherToolObject gitmada import argocd',
    'bundle/fleet.yaml:1 OtherToolObject gitmada import fleet',
    'flux.yaml:2 OtherToolObject gitmada import flux',
  ]);
  expect(source!.templates.size).toBe(4);
});

it('reports overlays that lack spec.sources once, with lines that fix them', async () => {
  const cluster = (name: string, labels = {}) =>
    object('cluster.karmada.io/v1alpha1', 'Cluster', { name, labels }, { spec: { syncMode: 'Pull' } });
  const tree = {
    'eu.yaml': cluster('eu', { env: 'prod' }),
    'lab.yaml': cluster('lab'),
    'base/kustomization.yaml': 'resources: [all.yaml]',
    'base/all.yaml': ['a', 'b', 'c'].map(configMap).join('---\n'),
    'overlays/prod/kustomization.yaml': 'resources: [../../base]',
    'overlays/lab/kustomization.yaml': 'resources: [../../base]',
    'shared/kustomization.yaml': 'resources: [d.yaml]',
    'shared/d.yaml': configMap('d'),
  };
  const { diagnostics } = await load(tree);
  expect(diagnostics.map(({ severity, code }) => `${severity} ${code}`)).toEqual([
    'error DuplicateResource',
    'warning MissingSources',
  ]);
  const fixed = await load({ ...tree, 'fleet.yaml': /new file fleet.yaml: (.*)/.exec(diagnostics[1]!.message)![1]! });
  expect(fixed.diagnostics).toEqual([]);
  expect(
    fixed.source!.templates.get('/ConfigMap/default/a')!.variants.map(({ targetCluster }) => targetCluster),
  ).toEqual([{ clusterNames: ['lab'] }, { labelSelector: { matchLabels: { env: 'prod' } } }]);

  const fleet = 'apiVersion: gitmada.io/v1alpha1\nkind: Fleet\nmetadata: { name: ours }\nspec:\n  deletionBudget: {}\n';
  const { message } = (await load({ ...tree, 'ours.yaml': fleet })).diagnostics.at(-1)!;
  const line = /spec of the Fleet at ours.yaml:1: (.*)/.exec(message)![1];
  expect((await load({ ...tree, 'ours.yaml': `${fleet}  ${line}` })).diagnostics).toEqual([]);
});
