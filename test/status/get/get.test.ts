import { existsSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { LABELS } from '../../../src/api/kubernetes/well-known.js';
import { run } from '../../cli/run.js';
import { HubRig } from '../../hub/rig.js';
import { cluster, configMap, deployment, policy, yamlOf } from '../../support/manifests.js';
import { tool } from '../../support/tools.js';

test('selectors, names and several kinds', async () => {
  const rig = await HubRig.create();
  const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'reader' } };
  const web = { labels: { app: 'web' } };
  await rig.commit([
    cluster('a', { labels: { env: 'prod' } }),
    cluster('b'),
    policy('all'),
    deployment('web', 1, { metadata: web }),
    configMap('web', {}, web),
    configMap('other'),
    role,
    { ...policy('roles', [role]), kind: 'ClusterPropagationPolicy' },
  ]);
  await rig.hub().step();
  const get = (...args) => run('get', ...args, '--repo', rig.path);

  expect((await get('deploy,cm', '-l', 'app=web', '-o', 'name')).stdout).toBe('deployment.apps/web\nconfigmap/web\n');
  expect((await get('clusters', '-l', '!env', '-o', 'name')).stdout).toBe('cluster.cluster.karmada.io/b\n');
  expect(JSON.parse((await get('works', '-l', 'app', '--cluster', 'a', '-o', 'json')).stdout).items).toHaveLength(2);
  expect((await get('deploy,cm', 'web')).stdout).toMatch(
    /^NAMESPACE.*\ndefault +deployment.apps\/web.*\n\nNAMESPACE.*\ndefault +configmap\/web.*\n$/,
  );
  expect((await get('cm', '-l', 'app=db')).stderr).toContain('No resources found');
  expect((await get('cm', 'web', '-l', 'app')).stderr).toContain('not both');
  expect((await get('bindings', '-n', 'default', '-o', 'name')).stdout).toMatch(/^(resourcebinding.*\n){3}$/);
  expect((await get('bindings', '-o', 'name')).stdout).toContain('clusterresourcebinding');
  expect((await get('crb', '-n', 'default', '-o', 'name')).stdout).toContain('reader');
  expect((await get('cm,')).stderr).toContain('KIND,KIND');
});

test('a Chart is listed as the sum of its resources, and needs no helm for that', async () => {
  const path = process.env.PATH;
  vi.stubEnv('PATH', dirname(await tool('helm')) + delimiter + path);
  onTestFinished(() => vi.unstubAllEnvs());
  const rig = await HubRig.create();
  const chart = {
    apiVersion: 'gitmada.io/v1alpha1',
    kind: 'Chart',
    metadata: { name: 'till' },
    spec: { path: 'till' },
  };
  const release = async (...objects) => {
    await rig.forceFiles('refs/heads/main', {
      'all.yaml': yamlOf(cluster('a'), cluster('b'), policy('all'), chart, configMap('other')),
      'till/Chart.yaml': 'apiVersion: v2\nname: till\nversion: 1.0.0\n',
      'till/templates/all.yaml': yamlOf(...objects),
    });
    await rig.hub().step();
    await rig.report('a');
  };
  const guarded = configMap('two');
  guarded.metadata.labels = { [LABELS.deletionProtected]: 'Always' };
  await release(configMap('one'), guarded);
  const ask = (...args) => run(...args, '--repo', rig.path);
  expect((await ask('get', 'charts')).stdout).toMatch(
    /\ndefault +till +2 +a,b +2\/4 +2\/4 +Silent +ConfigMap default\/one on b: The cluster is not reporting\n$/,
  );
  expect(await ask('explain', 'chart/till')).toMatchObject({
    stdout: expect.stringMatching(/^ConfigMap default\/one .*\n.*\nThe Chart default\/till renders/),
    stderr: expect.stringContaining('gitmada status chart/till -n default'),
  });
  for (const name of ['chart/till', 'till']) {
    const { stdout } = await ask('get', 'events', name);
    expect(stdout).toMatch(/ConfigMap default\/one, ConfigMap default\/two +a, b +Placed/);
    expect(stdout).not.toContain('default/other');
  }
  expect((await ask('explain', 'chart/tilt')).stderr).toContain('Did you mean "till"');

  // What the Chart has dropped still counts while its deletion is held.
  await release(configMap('one'));
  expect((await ask('get', 'charts', '--cluster', 'a')).stdout).toMatch(
    / Held +Protected +Deleting ConfigMap default\/two /,
  );

  vi.stubEnv(
    'PATH',
    path
      .split(delimiter)
      .filter((dir) => !existsSync(join(dir, 'helm')))
      .join(delimiter),
  );
  expect(await ask('get', 'cm')).toMatchObject({
    stdout: expect.stringMatching(/\bone\b/),
    stderr: expect.not.stringContaining('may be missing'),
  });
}, 300_000);
