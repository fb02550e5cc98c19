import { expect, it } from 'vitest';
import { bundleName } from '../../../src/admin/import/fleet/content.js';
import { usePrograms } from '../../source/programs.js';
import { configMap, deployment, echoChart, imported, lineOf, yaml } from './rig.js';

usePrograms();

const where = (matchLabels: object) => ({ clusterSelector: { matchLabels } });
const fleetObject = (kind: string, name: string, spec: object) => ({
  apiVersion: 'fleet.cattle.io/v1alpha1',
  kind,
  metadata: { name, namespace: 'fleet-default' },
  spec,
});
const gitRepo = (paths: string[], spec = {}) =>
  fleetObject('GitRepo', 'ops', {
    repo: 'https://git.example.com/ops.git',
    paths,
    targets: [{ clusterSelector: {} }],
    ...spec,
  });

it('gives each cluster the first customization that matches it, among the targets of the GitRepo', async () => {
  const result = await imported('fleet', {
    ...echoChart('apps/web'),
    'setup.yaml': yaml(
      gitRepo(['apps'], { targets: [{ clusterGroup: 'shops' }], keepResources: true }),
      fleetObject('ClusterGroup', 'shops', { selector: { matchLabels: { shop: 'yes' } } }),
    ),
    'apps/db/fleet.yaml': 'defaultNamespace: shop\nnamespaceLabels: {team: a}',
    'apps/db/db.yaml': yaml(deployment('db')),
    'apps/web/more.yaml': 'b: file',
    'apps/web/fleet.yaml': yaml({
      defaultNamespace: 'shop',
      dependsOn: [{ name: 'ops-apps-db' }],
      diff: {
        comparePatches: [{ apiVersion: 'v1', kind: 'ConfigMap', operations: [{ op: 'remove', path: '/data/x' }] }],
      },
      helm: {
        values: { a: '${ .ClusterName }', b: 'inline', c: 'global.fleet.clusterLabels.shop' },
        valuesFiles: ['more.yaml'],
      },
      targetCustomizations: [
        { name: 'prod', ...where({ env: 'prod' }), helm: { values: { b: 'prod' } } },
        { name: 'eu', ...where({ region: 'eu' }), helm: { values: { d: 'eu' } } },
        { name: 'off', clusterName: 'off', doNotDeploy: true },
      ],
    }),
  });
  expect(result.findings.map(({ message }) => message)).toEqual([expect.stringContaining('gitmada join')]);
  const shop = { shop: 'yes' };
  const fleet = await result.decided({
    both: { ...shop, env: 'prod', region: 'eu' },
    eu: { ...shop, region: 'eu' },
    plain: shop,
    off: shop,
    office: { env: 'prod' },
  });
  expect(['both', 'eu', 'plain'].map((on) => fleet.values(on, 'ops-apps-web'))).toEqual([
    { a: 'both', b: 'prod', c: 'yes' },
    { a: 'eu', b: 'file', c: 'yes', d: 'eu' },
    { a: 'plain', b: 'file', c: 'yes' },
  ]);
  expect([fleet.names('off'), fleet.names('office')]).toEqual([['shop', 'shop/db'], []]);
  expect(fleet.manifest('eu', 'shop').metadata.labels).toEqual({ team: 'a' });
  expect(fleet.annotations('eu', 'ops-apps-web')).toMatchObject({
    'helm.sh/resource-policy': 'keep',
    'gitmada.io/ignore-fields': '/data/x',
  });
  expect(result.documents('charts/ops-apps-web/release.yaml')[0].metadata.annotations['gitmada.io/depends-on']).toBe(
    'shop/Deployment/db',
  );
});

it('applies overlays to plain files, and a kustomization to a chart', async () => {
  const result = await imported('fleet', {
    ...echoChart('chart'),
    'setup.yaml': yaml(gitRepo(['plain', 'chart'])),
    'chart/fleet.yaml': yaml({
      helm: { releaseName: 'echo' },
      targetCustomizations: [{ ...where({ env: 'prod' }), kustomize: { dir: 'prod' } }],
    }),
    'chart/prod/kustomization.yaml': 'patchesStrategicMerge: [patch.yaml]',
    'chart/prod/patch.yaml': yaml(configMap('echo', { extra: 'prod' })),
    'plain/fleet.yaml': yaml({
      namespace: 'shop',
      targetCustomizations: [{ ...where({ env: 'prod' }), yaml: { overlays: ['big', 'lean'] } }],
    }),
    'plain/web.yaml': yaml(deployment('web', { namespace: 'moved' })),
    'plain/debug.yaml': yaml(configMap('debug')),
    'plain/settings.yaml': yaml(configMap('settings', { a: 'base', b: 'base' })),
    'plain/overlays/big/web_patch.yaml': 'spec: {replicas: 3}',
    'plain/overlays/big/settings.yaml': yaml(configMap('settings', { a: 'big' })),
    'plain/overlays/big/added.yaml': yaml(configMap('added')),
    'plain/overlays/lean/debug.yaml': '',
  });
  const fleet = await result.decided({ prod: { env: 'prod' }, lab: {} });
  expect(fleet.names('lab')).toEqual(['default/echo', 'shop/debug', 'shop/settings', 'shop/web']);
  expect(fleet.names('prod')).toEqual(['default/echo', 'shop/added', 'shop/settings', 'shop/web']);
  expect(fleet.manifest('prod', 'settings').data).toEqual({ a: 'big' });
  expect(
    ['prod', 'lab'].map((on) => [fleet.manifest(on, 'web').spec.replicas, fleet.manifest(on, 'echo').data.extra]),
  ).toEqual([
    [3, 'prod'],
    [1, undefined],
  ]);
});

it('holds back only the clusters whose customization it cannot convert', async () => {
  const tree = {
    'setup.yaml': yaml(gitRepo(['web']), fleetObject('Cluster', 'eu', {})),
    'web/fleet.yaml': yaml({
      helm: { repo: 'https://charts.example.com', chart: 'web', version: '1.0.0' },
      rolloutStrategy: { maxUnavailable: 1 },
      targetCustomizations: [
        { name: 'next', ...where({ env: 'test' }), helm: { version: '1.1.0' } },
        { name: 'odd', ...where({ env: 'odd' }), helm: { values: { a: '${ .ClusterValues.a }' } } },
      ],
    }),
  };
  const result = await imported('fleet', tree);
  expect(result.places).toEqual([
    'web/fleet.yaml:1 NotConverted',
    `${lineOf(tree, 'web/fleet.yaml', 'rolloutStrategy')} NotConverted`,
    `${lineOf(tree, 'web/fleet.yaml', 'values:')} ImportHeld`,
  ]);
  expect(result.held).toEqual(['charts/ops-web-odd']);
  expect(result.documents('charts/ops-web/release.yaml')[0].spec).toMatchObject({
    version: '1.0.0',
    valuesByCluster: [{ targetCluster: { labelSelector: { matchLabels: { env: 'test' } } }, version: '1.1.0' }],
  });
});

it.each([
  ['apps/web', /^ops-apps-web$/],
  ['', /^ops$/],
  ['Apps/my_web', /^ops-apps-my-web-[\da-f]{8}$/],
  ['x'.repeat(60), /^ops-x{43}-[\da-f]{5}$/],
])('names the bundle of %j as Fleet does', (folder, name) => expect(bundleName('ops', folder)).toMatch(name));

it('keeps an exported GitRepo to the clusters and groups of its workspace, and to the bundles that it names', async () => {
  const inWorkspace = (namespace: string, kind: string, name: string, labels = {}, spec = {}) => ({
    ...fleetObject(kind, name, spec),
    metadata: { name, namespace, labels },
  });
  const exported = (name: string, targets?: object[]) => ({
    ...gitRepo([name], { targets }),
    metadata: { name, namespace: 'fleet-default', uid: name },
  });
  const result = await imported('fleet', {
    'exported.yaml': yaml(
      inWorkspace('fleet-local', 'Cluster', 'local'),
      inWorkspace('fleet-local', 'ClusterGroup', 'default', {}, { selector: {} }),
      inWorkspace('fleet-default', 'ClusterGroup', 'default', {}, { selector: { matchLabels: { env: 'prod' } } }),
      inWorkspace('fleet-default', 'Cluster', 'c-1', { 'management.cattle.io/cluster-display-name': 'shop' }),
      inWorkspace('fleet-default', 'Cluster', 'c-2', { env: 'prod' }),
      inWorkspace('team', 'Cluster', 'c-3', { env: 'prod' }),
      exported('all', [{ clusterSelector: {} }]),
      exported('grouped'),
      exported('named', [{ clusterName: 'shop' }]),
    ),
    ...Object.fromEntries(
      ['all', 'grouped', 'named', 'unused'].map((name) => [`${name}/a.yaml`, yaml(configMap(name))]),
    ),
    'unused/fleet.yaml': '',
  });
  const fleet = await result.decided();
  expect(Object.fromEntries(result.clusters.map((name) => [name, fleet.names(name)]))).toEqual({
    'c-1': ['default/all', 'default/named'],
    'c-2': ['default/all', 'default/grouped'],
    'c-3': [],
    local: [],
  });
  expect(result.places).toEqual(['unused/fleet.yaml:1 ImportHeld']);
});

it('holds back the bundles of workspaces whose clusters would become one', async () => {
  const workspace = (namespace: string, cluster: string) =>
    yaml(
      { ...fleetObject('Cluster', cluster, {}), metadata: { name: cluster, namespace } },
      { ...gitRepo([namespace]), metadata: { name: namespace, namespace } },
    );
  const result = await imported('fleet', {
    'a.yaml': workspace('a', 'edge'),
    'b.yaml': workspace('b', 'edge'),
    'c.yaml': workspace('c', 'shop'),
    'exported.yaml': yaml({ ...fleetObject('Cluster', 'shop', {}), metadata: { name: 'shop', namespace: 'c' } }),
    ...Object.fromEntries(['a', 'b', 'c'].map((name) => [`${name}/a.yaml`, yaml(configMap(name))])),
  });
  expect(result.places).toEqual(['a.yaml:1 ImportHeld', 'b.yaml:1 ImportHeld']);
  expect(result.findings[0]!.message).toContain('a/edge, b/edge');
  const fleet = await result.decided();
  expect([fleet.names('edge'), fleet.names('shop')]).toEqual([[], ['default/c']]);
});
