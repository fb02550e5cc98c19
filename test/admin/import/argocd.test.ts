import { describe, expect, it } from 'vitest';
import { pointerOf } from '../../../src/admin/import/argocd/application.js';
import { usePrograms } from '../../source/programs.js';
import { configMap, deployment, echoChart, imported, lineOf, yaml } from './rig.js';

usePrograms();

const repoURL = 'https://git.example.com/ops/apps.git';
const spec = (source: object, rest = {}) => ({
  project: 'default',
  source: { repoURL, ...source },
  destination: { server: 'https://kubernetes.default.svc', namespace: 'shop' },
  syncPolicy: { automated: { prune: true }, syncOptions: ['CreateNamespace=true'] },
  ...rest,
});
const application = (name: string, source: object, rest = {}, metadata = {}) => ({
  apiVersion: 'argoproj.io/v1alpha1',
  kind: 'Application',
  metadata: { name, namespace: 'argocd', ...metadata },
  spec: spec(source, rest),
});
const set = (generators: object[], name: string, source: object, destination: object, rest = {}) => ({
  apiVersion: 'argoproj.io/v1alpha1',
  kind: 'ApplicationSet',
  metadata: { name: name.replace(/\W/g, '').toLowerCase() },
  spec: { generators, template: { metadata: { name }, spec: spec(source, { destination }) }, ...rest },
});
const clusterSecret = (name: string, env: string) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, labels: { 'argocd.argoproj.io/secret-type': 'cluster', env } },
  stringData: { name, server: `https://${name}.example.com`, config: 'bearer-token' },
});

describe('Applications', () => {
  it('converts folders and kustomizations, and moves only objects without a namespace', async () => {
    const hook = {
      ...deployment(''),
      apiVersion: 'batch/v1',
      kind: 'Job',
      spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image: 'a' }] } } },
    };
    const result = await imported('argocd', {
      'argo/all.yaml': yaml(
        application(
          'plain',
          { path: 'plain', directory: { recurse: true, exclude: '{*.draft.yaml,x/*}' } },
          {
            syncPolicy: { automated: {} },
            ignoreDifferences: [{ group: 'apps', kind: 'Deployment', jqPathExpressions: ['.spec.replicas'] }],
          },
        ),
        application('built', {
          path: 'built',
          kustomize: {
            namePrefix: 'x-',
            images: ['web=mirror/web:2'],
            replicas: [{ name: 'api', count: 4 }],
            commonLabels: { team: 'a' },
          },
        }),
      ),
      'plain/web.yaml': yaml(deployment('web'), configMap('other', {}, { namespace: 'other' })),
      'plain/deep/hook.yaml': yaml({
        ...hook,
        metadata: { generateName: 'migrate-', annotations: { 'helm.sh/hook': 'post-upgrade' } },
      }),
      'plain/deep/a.draft.yaml': yaml(configMap('draft')),
      'built/kustomization.yaml': 'resources: [api.yaml]\nnamePrefix: replaced-',
      'built/api.yaml': yaml(deployment('api')),
    });
    expect(result.findings).toEqual([]);
    const fleet = await result.decided();
    expect(fleet.names('in-cluster')).toEqual([
      'other/other',
      expect.stringMatching(/^shop\/migrate/),
      'shop/web',
      'shop/x-api',
    ]);
    expect(result.text('apps/plain/transformers.yaml')).toContain('PostSync');
    expect(fleet.annotations('in-cluster', 'web')).toEqual({
      'gitmada.io/ignore-fields': '/spec/replicas',
      'helm.sh/resource-policy': 'keep',
    });
    expect(fleet.manifest('in-cluster', 'x-api')).toMatchObject({
      spec: {
        replicas: 4,
        selector: { matchLabels: { team: 'a' } },
        template: { spec: { containers: [{ image: 'mirror/web:2' }] } },
      },
    });
  });

  it("ranks Helm's values as Argo CD does, with files from another source", async () => {
    const helm = {
      releaseName: 'web',
      valueFiles: ['first.yaml', '$values/values/second.yaml'],
      values: 'ignored: true',
      valuesObject: { c: 'object', d: 'object' },
      parameters: [
        { name: 'd', value: '4' },
        { name: 'e\\.f', value: 'true', forceString: true },
        { name: 'list[1].k', value: '$ARGOCD_APP_NAME' },
      ],
    };
    const result = await imported('argocd', {
      ...echoChart('chart'),
      'chart/first.yaml': 'a: first\nb: first\nlist: [{k: 0}, {k: 1, m: 1}]',
      'values/second.yaml': 'b: second\nc: second',
      'app.yaml': yaml(
        application(
          'app',
          {},
          {
            source: undefined,
            sources: [
              { repoURL, path: 'chart', helm },
              { repoURL, ref: 'values' },
            ],
          },
        ),
      ),
    });
    expect(result.findings).toEqual([]);
    expect((await result.decided()).values('in-cluster', 'web')).toEqual({
      a: 'first',
      b: 'second',
      c: 'object',
      d: 4,
      'e.f': 'true',
      list: [{ k: 0 }, { k: 'app', m: 1 }],
    });
  });

  it('follows a chart of Applications with its parent’s values, and turns waves into dependencies', async () => {
    const child = (name: string, wave: string) =>
      application(
        name,
        { path: name },
        { destination: { name: '{{ .Values.cluster }}', namespace: 'shop' } },
        { annotations: { 'argocd.argoproj.io/sync-wave': wave } },
      );
    const result = await imported('argocd', {
      'root.yaml': yaml(application('root', { path: 'apps', helm: { valuesObject: { cluster: 'eu' } } })),
      'apps/Chart.yaml': 'apiVersion: v2\nname: apps\nversion: 1.0.0\n',
      'apps/values.yaml': 'cluster: wrong',
      'apps/templates/all.yaml': yaml(child('web', '1'), child('db', '-1')),
      'web/web.yaml': yaml(deployment('web'), configMap('shared')),
      'db/db.yaml': yaml(deployment('db'), configMap('shared')),
    });
    expect(result.findings).toEqual([]);
    const fleet = await result.decided();
    expect(fleet.names('eu')).toEqual(['shop/db', 'shop/shared', 'shop/web']);
    expect(fleet.annotations('eu', 'web')).toEqual({ 'gitmada.io/depends-on': 'shop/Deployment/db' });
  });

  it('leaves out an Application that its kustomization does not list', async () => {
    const result = await imported('argocd', {
      'argo/kustomization.yaml': 'resources: [on.yaml]',
      'argo/on.yaml': yaml(application('on', { path: 'on' })),
      'argo/off.yaml': yaml(application('off', { path: 'off' })),
      'on/a.yaml': yaml(configMap('on')),
      'off/a.yaml': yaml(configMap('off')),
    });
    expect(result.places).toEqual(['argo/off.yaml:1 NotConverted']);
    expect(result.entries.map(({ path }) => path)).toEqual(['apps/on']);
  });

  it('lists what it cannot convert by its line', async () => {
    const tree = {
      'all.yaml': yaml(
        application('range', { repoURL: 'registry.example.com/team', chart: 'web', targetRevision: '1.*' }),
        application('tag', { path: 'a', targetRevision: 'v1.0.0' }),
        application('plugin', { path: 'a', plugin: {} }),
        application('other', { repoURL: 'https://git.example.com/other.git', path: 'b' }),
        application(
          'manual',
          { path: 'c' },
          { syncPolicy: { novelty: 1 }, ignoreDifferences: [{ kind: '*', managedFieldsManagers: ['x'] }] },
        ),
      ),
      'a/a.yaml': yaml(configMap('a')),
      'b/b.yaml': yaml(configMap('b')),
      'c/c.yaml': yaml(configMap('c')),
    };
    const result = await imported('argocd', tree);
    const at = (text: string) => lineOf(tree, 'all.yaml', text);
    expect(result.places).toEqual([
      ...['1.*', 'v1.0.0', 'plugin: {}', 'other.git'].map((text) => `${at(text)} ImportHeld`),
      `${at('managedFields')} NotConverted`,
      expect.stringContaining('NotConverted'),
      `${at('novelty')} NotConverted`,
    ]);
    expect(result.documents('charts/range/release.yaml')[0].spec).toEqual({
      repository: 'oci://registry.example.com/team',
      chart: 'web',
      version: '1.*',
    });
    expect((await result.decided()).names('in-cluster')).toEqual(['shop/c']);
  });

  it.each([
    ['.webhooks[]?.clientConfig.caBundle', '/webhooks/*/clientConfig/caBundle'],
    ['.metadata.annotations."a/b"', '/metadata/annotations/a~1b'],
    ['.spec.ports[0]["x~"]', '/spec/ports/0/x~0'],
    ['.spec.containers[] | select(.name == "a")', undefined],
  ])('reads the jq path %s', (expression, pointer) => expect(pointerOf(expression)).toBe(pointer));
});

describe('ApplicationSets', () => {
  it('runs list, cluster, git, matrix and merge generators, in both syntaxes', async () => {
    const result = await imported('argocd', {
      ...echoChart('chart'),
      'clusters.yaml': yaml(clusterSecret('eu', 'prod'), clusterSecret('lab', 'test')),
      'sets.yaml': yaml(
        set(
          [
            {
              matrix: {
                generators: [
                  { clusters: { selector: { matchLabels: { env: 'prod' } } } },
                  {
                    git: {
                      repoURL,
                      directories: [{ path: 'apps/{{metadata.labels.env}}/*' }, { path: 'apps/*/old', exclude: true }],
                    },
                  },
                ],
              },
            },
          ],
          '{{name}}-{{path.basename}}',
          { path: '{{path}}' },
          { server: '{{server}}', namespace: '{{ path[1] }}' },
        ),
        set(
          [
            {
              merge: {
                mergeKeys: ['cluster'],
                generators: [
                  { git: { repoURL, files: [{ path: 'sites/**/site.json' }] } },
                  { list: { elements: [{ cluster: 'lab', size: 'small' }, { cluster: 'nowhere' }] } },
                ],
              },
            },
          ],
          '{{ .cluster }}-echo',
          {
            path: 'chart',
            helm: { releaseName: 'echo', values: 'size: {{ .size | upper }}\nsite: {{ normalize .path.basename }}' },
          },
          { name: '{{ .cluster }}', namespace: 'shop' },
          { goTemplate: true },
        ),
      ),
      'apps/prod/web/a.yaml': yaml(configMap('web')),
      'apps/prod/old/a.yaml': yaml(configMap('old')),
      'sites/North_1/site.json': '{"cluster": "eu", "size": "big"}',
      'sites/south/site.json': '{"cluster": "lab", "size": "big"}',
    });
    expect(result.findings).toEqual([]);
    expect([...result.files.keys()].map(result.text).join()).not.toContain('bearer-token');
    expect(result.documents('clusters/eu.yaml')[0].metadata.labels).toEqual({ env: 'prod' });
    const fleet = await result.decided();
    expect([fleet.names('eu'), fleet.names('lab')]).toEqual([['prod/web', 'shop/echo'], ['shop/echo']]);
    expect(['eu', 'lab'].map((on) => fleet.values(on, 'echo'))).toEqual([
      { size: 'BIG', site: 'north-1' },
      { size: 'SMALL', site: 'south' },
    ]);
  });

  it('keeps selectors for clusters that are not in the repository', async () => {
    const generators = [{ clusters: { selector: { matchLabels: { tier: 'edge' } } } }];
    const helm = {
      releaseName: 'echo',
      ignoreMissingValueFiles: true,
      valueFiles: ['/sites/{{name}}.yaml'],
      values: 'zone: "{{metadata.labels.env}}"',
    };
    const destination = { server: '{{server}}', namespace: 'shop' };
    const result = await imported('argocd', {
      ...echoChart('chart'),
      'sets.yaml': yaml(
        set(generators, '{{name}}-web', { path: 'overlays/{{metadata.labels.env}}' }, destination),
        set(generators, '{{name}}-echo', { path: 'chart', helm }, destination),
        set(generators, '{{name}}-named', { path: 'chart' }, destination),
      ),
      'overlays/prod/a.yaml': yaml(configMap('prod')),
      'overlays/test/a.yaml': yaml(configMap('test')),
      'sites/a.yaml': 'special: true',
    });
    expect(result.findings.map(({ code }) => code)).toEqual(['NotConverted', 'ImportHeld']);
    expect(result.held).toEqual(['charts/named']);
    const fleet = await result.decided({
      a: { tier: 'edge', env: 'prod' },
      b: { tier: 'edge', env: 'test' },
      c: { env: 'prod' },
    });
    expect(['a', 'b', 'c'].map(fleet.names)).toEqual([['shop/echo', 'shop/prod'], ['shop/echo', 'shop/test'], []]);
    expect(['a', 'b'].map((on) => fleet.values(on, 'echo'))).toEqual([
      { special: true, zone: 'prod' },
      { zone: 'test' },
    ]);
  });
});

it("gives exported Applications their set's wave and prune protection", async () => {
  const { destination } = spec({});
  const web = set([{ pullRequest: {} }], 'web', { path: 'web' }, destination, {
    syncPolicy: { preserveResourcesOnDeletion: true },
  });
  const early = { annotations: { 'argocd.argoproj.io/sync-wave': '-1' } };
  const result = await imported('argocd', {
    'root.yaml': yaml(application('root', { path: 'apps' })),
    'apps/all.yaml': yaml(web, application('db', { path: 'db' }, {}, early)),
    'exported.yaml': yaml(application('web-1', { path: 'web' }, {}, { uid: 'a', ownerReferences: [{ name: 'web' }] })),
    'db/db.yaml': yaml(deployment('db')),
    'web/web.yaml': yaml(configMap('web')),
  });
  expect(result.findings).toEqual([]);
  expect((await result.decided()).annotations('in-cluster', 'web')).toEqual({
    'gitmada.io/depends-on': 'shop/Deployment/db',
    'helm.sh/resource-policy': 'keep',
  });
});

it('holds back a parameter with a $ that Argo CD takes for a variable', async () => {
  const chart = (name: string, value: string) =>
    application(name, {
      repoURL: 'https://charts.example.com',
      chart: 'web',
      targetRevision: '1.0.0',
      helm: { parameters: [{ name: 'path', value }] },
    });
  const result = await imported('argocd', {
    'all.yaml': yaml(chart('a', '/$1'), chart('b', '${HOME}'), chart('c', '/$$1$')),
  });
  expect(result.held).toEqual(['charts/a', 'charts/b']);
  expect(result.documents('charts/c/release.yaml')[0].spec.values).toEqual({ path: '/$1$' });
});

it('reads typed Lists, and does not blame encryption for an object without a name', async () => {
  const listOf = (kind: string, apiVersion: string, ...items: object[]) =>
    JSON.stringify({ apiVersion, kind: `${kind}List`, items });
  const result = await imported('argocd', {
    'apps.json': listOf(
      'Application',
      'argoproj.io/v1alpha1',
      application('web', { path: 'web' }),
      application('bad', { path: 'bad' }),
    ),
    'web/all.json': listOf('ConfigMap', 'v1', { metadata: { name: 'a' } }, configMap('b')),
    'bad/all.yaml': 'apiVersion: v1\nkind: ConfigMap\n',
  });
  expect((await result.decided()).names('in-cluster')).toEqual(['shop/a', 'shop/b']);
  expect(result.findings.map(({ message }) => message).join()).toMatch(/^bad was left out, because Kustomize/);
});
