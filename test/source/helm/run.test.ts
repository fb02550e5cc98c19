import { describe, expect, it } from 'vitest';
import { withApiServer } from '../../../src/source/helm/api-server.js';
import { runHelm } from '../../../src/source/helm/run.js';
import { yamlOf } from '../../support/manifests.js';
import { object } from '../fixtures.js';
import { CHART_YAML, usePrograms } from '../programs.js';

usePrograms();

const holding = (data: Record<string, string>) =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n${Object.entries(data)
    .map(([key, expression]) => `  "${key}": {{ ${expression} | toJson }}\n`)
    .join('')}`;
const asking = (...apis: string[]) =>
  holding(Object.fromEntries(apis.map((api) => [api, `.Capabilities.APIVersions.Has "${api}"`])));

async function render(files: Record<string, string>, { chart = {}, ...request }: Record<string, any> = {}) {
  const entries = Object.entries({ 'Chart.yaml': CHART_YAML, ...files });
  const inputs = {
    contents: new Map(),
    files: new Map(entries.map(([path, text]) => [`chart/${path}`, Buffer.from(text)])),
  };
  const settings = { name: 'web', releaseName: 'web', namespace: 'apps', apiVersions: [], ...chart };
  const { objects } = await runHelm(
    { chart: settings, inputs, values: {}, isUpgrade: false, previous: [], ...request } as any,
    {
      env: { ...process.env, HTTP_PROXY: 'http://127.0.0.1:1' },
      timeLimitMs: 60_000,
      outputLimitBytes: 2 ** 20,
    } as any,
  );
  return objects.map(({ value }) => value as any);
}
const dataOf = async (template: string, request = {}, more = {}) =>
  (await render({ 'templates/a.yaml': template, ...more }, request)).find(({ kind }) => kind === 'ConfigMap').data;
const served = async (apis: string[], request = {}, more = {}) =>
  Object.entries(await dataOf(asking(...apis), request, more)).flatMap(([api, has]) => (has ? api : []));

const api = (groupVersion, ...kinds) => ({ groupVersion, resources: kinds.map((kind) => ({ name: 'x', kind })) });
const crdOf = (group) =>
  yamlOf(
    object(
      'apiextensions.k8s.io/v1',
      'CustomResourceDefinition',
      { name: `widgets.${group}` },
      {
        spec: {
          group,
          names: { kind: 'Widget' },
          versions: [
            { name: 'v1', served: true },
            { name: 'v0', served: false },
          ],
        },
      },
    ),
  );

describe('capabilities', () => {
  const policies = ['policy/v1', 'policy/v1/PodDisruptionBudget', 'policy/v1beta1', 'policy/v1beta1/PodSecurityPolicy'];

  it('are the built-in APIs of the version, if no more is known', async () => {
    expect(await served(policies)).toEqual(policies.slice(0, 2));
    expect(await served(policies, { capabilities: { kubernetesVersion: 'v1.24.3', apis: [] } })).toEqual(policies);
    expect(await served(policies, { chart: { kubeVersion: '1.20' } })).toEqual(policies.slice(2));
  });

  it("are Helm's own for a render that must equal an earlier hub's", async () => {
    const request = { usesHelmDefaults: true, chart: { apiVersions: ['a.io/v1'] } };
    expect(await served([...policies, 'a.io/v1'], request)).toEqual(['policy/v1', 'policy/v1beta1', 'a.io/v1']);
  });

  it("are the cluster's, with what no agent reports and what the Chart adds", async () => {
    const capabilities = { kubernetesVersion: 'v1.30.1', apis: [api('v1'), api('example.com/v1', 'Widget')] };
    const has = ['example.com/v1/Widget', 'apps/v1/Scale', 'authorization.k8s.io/v1', 'a.io/v1', 'b.io/v2/B', 'c.io'];
    const request = { capabilities, chart: { apiVersions: has.slice(3) } };
    expect(await served([...has, 'policy/v1', 'example.com/v2'], request)).toEqual(has);
  });

  it("keep a vendor's suffix, unless Chart.yaml rules it out", async () => {
    const template = holding({ it: '.Capabilities.KubeVersion.Version', minor: '.Capabilities.KubeVersion.Minor' });
    const request = { capabilities: { kubernetesVersion: 'v1.31.2-eks-7f9', apis: [] } };
    expect(await dataOf(template, request)).toEqual({ it: 'v1.31.2-eks-7f9', minor: '31' });
    const strict = { 'Chart.yaml': `${CHART_YAML}kubeVersion: ">=1.25.0"` };
    expect((await dataOf(template, request, strict)).it).toBe('v1.31.2');
  });

  it('include the crds/ of the chart and of its enabled dependencies', async () => {
    const more = {
      'Chart.yaml': `${CHART_YAML}dependencies: [{name: sub, version: 1.0.0, condition: sub.enabled}]`,
      'values.yaml': 'sub: {enabled: false}',
      'crds/a.yaml': crdOf('own.io'),
      'charts/sub/Chart.yaml': CHART_YAML.replace('app', 'sub'),
      'charts/sub/crds/a.yaml': crdOf('sub.io'),
    };
    const apis = ['own.io/v1/Widget', 'own.io/v0', 'sub.io/v1'];
    expect(await served(apis, {}, more)).toEqual(['own.io/v1/Widget']);
    const skipped = await render({ ...more, 'templates/a.yaml': asking(...apis) }, { chart: { skipCRDs: true } });
    expect(skipped).toMatchObject([{ kind: 'ConfigMap', data: { 'own.io/v1/Widget': false } }]);
  });

  it('do not include a kind just because the chart renders it', async () => {
    const templates = {
      'templates/a.yaml': asking('a.io/v1', 'b.io/v1'),
      'templates/b.yaml': 'apiVersion: a.io/v1\nkind: Spelt\nmetadata: {name: b}',
      'templates/c.yaml': 'apiVersion: b.io/v1\nkind: {{ "Computed" }}\nmetadata: {name: c}',
    };
    expect(await render(templates)).toMatchObject([
      { data: { 'a.io/v1': false, 'b.io/v1': false } },
      { kind: 'Computed' },
      { kind: 'Spelt' },
    ]);
  });
});

describe('lookup', () => {
  const previous = [
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'db' }, data: { a: 'b2xk' }, stringData: { b: 'hunter22' } },
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'far', namespace: 'other' } },
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' } },
    { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'a:b' } },
    { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'w' } },
  ];

  it.each([true, false])('finds the previous objects, and nothing else (upgrade: %s)', async (isUpgrade) => {
    const found = {
      isUpgrade: ['.Release.IsUpgrade', isUpgrade],
      secret: ['(lookup "v1" "Secret" "apps" "db").data', { a: 'b2xk', b: btoa('hunter22') }],
      owner: ['index (lookup "v1" "Secret" "apps" "db").metadata.annotations "meta.helm.sh/release-name"', 'web'],
      inNamespace: ['len (lookup "v1" "Secret" "apps" "").items', 1],
      everywhere: ['len (lookup "v1" "Secret" "" "").items', 2],
      role: ['(lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "apps" "a:b").kind', 'ClusterRole'],
      custom: ['(lookup "example.com/v1" "Widget" "apps" "w").kind', 'Widget'],
      elsewhere: ['lookup "v1" "Secret" "other" "db"', {}],
      namespace: ['lookup "v1" "Namespace" "" "apps"', {}],
      nodes: ['(lookup "v1" "Node" "" "").items', []],
      unknownGroup: ['lookup "nope.io/v1" "Nope" "apps" "db"', {}],
      unknownList: ['lookup "v1" "Nope" "" ""', {}],
    };
    const column = (index) => Object.fromEntries(Object.entries(found).map(([key, row]) => [key, row[index]]));
    expect(await dataOf(holding(column(0) as any), { previous, isUpgrade })).toEqual(column(1));
  });

  it("of a Secret that is not the chart's own does not stop an upgrade, as the chart's other checks do", async () => {
    const upgrade = (name, complaint, more = '') => {
      const check = `{{ if and .Release.IsUpgrade (not (lookup "v1" "Secret" "apps" "${name}")) }}{{ fail "${complaint}" }}{{ end }}`;
      const kept = holding({ it: '(lookup "v1" "Secret" "apps" "db").data.a', isUpgrade: '.Release.IsUpgrade' });
      const own = { 'templates/secret.yaml': `${check}${more}\napiVersion: v1\nkind: Secret\nmetadata: {name: own}` };
      return dataOf(kept, { previous, isUpgrade: true }, own);
    };
    expect(await upgrade('existing', 'Give the current password')).toEqual({ it: 'b2xk', isUpgrade: true });
    const another = '{{ if .Release.IsUpgrade }}{{ "Migrate first" | fail }}{{ end }}';
    await expect(upgrade('existing', 'Give the current password', another)).rejects.toThrow(/Migrate first/);
    await expect(upgrade('own', 'Give the current password')).rejects.toThrow(/Give the current password/);
    await expect(upgrade('existing', 'Migrate first')).rejects.toThrow(/Migrate first/);
  });

  it('leaves what it found out of an error', async () => {
    const template = '{{ $it := (lookup "v1" "Secret" "apps" "db").data.b }}{{ fail (cat "bad" $it (b64dec $it)) }}';
    await expect(dataOf(template, { previous })).rejects.toThrow(/: bad \*\*\* \*\*\*$/);
  });

  it('is answered only for a reader that has the whole URL', async () => {
    const cluster = { version: 'v1.30.0', apis: [], rendered: [], previous, release: { name: 'a', namespace: 'apps' } };
    await withApiServer(cluster, async (url) => {
      const statusOf = async (base, method = 'GET') => (await fetch(`${base}/api/v1/secrets`, { method })).status;
      const wrong = [new URL(url).origin, `${url.slice(0, -1)}x`];
      expect(await Promise.all([url, ...wrong].map((base) => statusOf(base)))).toEqual([200, 401, 401]);
      expect(await statusOf(url, 'DELETE')).toBe(405);
    });
  });
});

it('leaves out tests and empty documents, and names the release as the Chart says', async () => {
  const hook = (name, events) =>
    `apiVersion: v1\nkind: Pod\nmetadata:\n  name: ${name}\n  annotations: {helm.sh/hook: "${events}"}\n`;
  const documents = [
    hook('test-{{ randAlpha 5 }}', 'test'),
    hook('old', 'test-success'),
    hook('{{ .Release.Name }}', 'post-install, test'),
    '# nothing\n',
    'apiVersion: v1\nkind: List\nitems:\n',
  ];
  const objects = await render({ 'templates/a.yaml': documents.join('---\n') }, { chart: { releaseName: 'other' } });
  expect(objects.map(({ metadata }) => metadata.name)).toEqual(['other']);
});

it('names the template and the field of an object that Helm cannot read', async () => {
  const template = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, labels: {size: 1}}';
  await expect(render({ 'templates/a.yaml': template })).rejects.toThrow(
    /^In templates\/a.yaml of Chart apps\/web: metadata.labels.size must be a string/,
  );
});
