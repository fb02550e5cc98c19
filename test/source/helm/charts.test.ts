import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, it, vi } from 'vitest';
import { decideOffline, loadSource } from '../../../src/fleet/loading.js';
import { SourceLoader } from '../../../src/source/loader.js';
import { HubRig, basics } from '../../hub/rig.js';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { cluster, deployment, divided, on, policy, yamlOf } from '../../support/manifests.js';
import { configMap, crd, errorsOf, filesOf, keysOf, link, load, object, sourceOf } from '../fixtures.js';
import { CHART_YAML, chartOf, usePrograms } from '../programs.js';

const { paths, folder, watched } = usePrograms();
afterEach(() => vi.restoreAllMocks());

const holding = (data, name = '{{ .Release.Name }}') =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\ndata:\n  it: ${data}\n`;
const withChart = (template, spec = {}, more = {}) => ({
  'app/Chart.yaml': CHART_YAML,
  'app/templates/a.yaml': template,
  'release.yaml': chartOf('web', { path: 'app', ...spec }),
  ...more,
});
const dataOf = async (tree) =>
  ((await sourceOf(tree)).templates.get('/ConfigMap/apps/web')!.variants[0].manifest as any).data.it;

async function rendered(tree) {
  const { decision, diagnostics } = await decideOffline(filesOf(tree), 0);
  expect(diagnostics).toEqual([]);
  return Object.assign(new InMemoryFleet(), { ledger: decision!.ledger });
}

describe('a chart in the source', () => {
  it('is passed over unless a Chart names it, which may itself be saved as Chart.yaml', async () => {
    const { 'release.yaml': release, ...chart } = withChart(holding('x'));
    expect(await load(chart)).toMatchObject({ source: { templates: new Map() }, diagnostics: [] });
    expect(await keysOf({ ...chart, 'web/Chart.yaml': release })).toEqual(['/ConfigMap/apps/web']);
  });

  it('keeps a key whose value is empty, as Helm does', async () => {
    expect(await dataOf(withChart(holding('{{ .Values.none }}')))).toBe('');
  });

  it('is told the capabilities that the Chart sets', async () => {
    const template = holding(
      '{{ .Capabilities.KubeVersion.Minor }}-{{ .Capabilities.APIVersions.Has "example.com/v1" }}',
    );
    expect(await dataOf(withChart(template, { kubeVersion: '1.29.3', apiVersions: ['example.com/v1'] }))).toBe(
      '29-true',
    );
  });

  it('is rendered once for each distinct set of values, and not for an unrelated commit', async () => {
    const { env, runs } = watched();
    const entry = (clusterNames, values) => ({ targetCluster: { clusterNames }, values });
    const valuesByCluster = [
      entry(['b', 'c'], { m: { x: 2 } }),
      entry(['c'], { m: { z: 3 } }),
      entry(['d'], { m: { x: 2 } }),
    ];
    const tree = withChart(
      holding('{{ toJson .Values.m | quote }}'),
      { values: { m: { x: 1 } }, valuesByCluster },
      {
        'app/values.yaml': 'm: {z: 0}',
        'app/templates/b.yaml': `{{ if eq (int .Values.m.x) 1 }}\n${configMap('only')}{{ end }}`,
        'fleet.yaml': yamlOf(
          [...'abcd'].map((name) => cluster(name)),
          policy('all', undefined, {}, { namespace: 'apps' }),
        ),
      },
    );
    const loader = new SourceLoader({ env });
    const fleet = Object.assign(new InMemoryFleet(), { loaded: (await loadSource(filesOf(tree), loader)).usable });
    fleet.decide();
    expect([...'abcd'].map((name) => fleet.manifest(name, 'web').data.it)).toEqual([
      '{"x":1,"z":0}',
      '{"x":2,"z":0}',
      '{"x":2,"z":3}',
      '{"x":2,"z":0}',
    ]);
    expect(fleet.placed('only')).toEqual({ a: true });
    await loader.load(filesOf({ ...tree, 'other.yaml': cluster('e') }));
    expect(runs()).toHaveLength(3);
  });

  it('goes whole by the policy that selects the Chart, unless another names a resource', async () => {
    const selector = {
      apiVersion: 'gitmada.io/v1alpha1',
      kind: 'Chart',
      labelSelector: { matchLabels: { tier: 'base' } },
    };
    const rule = { overriders: { labelsOverrider: [{ operator: 'add', value: { seen: 'yes' } }] } };
    const fleet = await rendered({
      ...withChart(
        yamlOf(
          object('v1', 'ConfigMap', { name: 'own', annotations: { 'helm.sh/resource-policy': 'keep' } }),
          object('v1', 'ConfigMap', { name: 'system', namespace: 'kube-system' }),
          object('v1', 'ConfigMap', { name: 'named' }),
          object('example.com/v1', 'Widget', { name: 'widget' }),
        ),
      ),
      'app/crds/widget.yaml': crd('Widget', 'Cluster'),
      'release.yaml': chartOf('web', { path: 'app' }, { labels: { tier: 'base' } }),
      'fleet.yaml': yamlOf(
        cluster('a'),
        cluster('b'),
        policy('chart', [], on('a'), { namespace: 'apps', resourceSelectors: [selector] }),
        policy('named', [object('v1', 'ConfigMap', { name: 'named' })], on('b'), { namespace: 'apps' }),
        object(
          'policy.karmada.io/v1alpha1',
          'ClusterOverridePolicy',
          {},
          { spec: { resourceSelectors: [selector], overrideRules: [rule] } },
        ),
      ),
    });
    const held = (name) =>
      fleet
        .works(name)
        .map(({ manifest: { metadata } }) => `${metadata.namespace ?? ''}/${metadata.name} ${metadata.labels.seen}`);
    expect(held('a').sort()).toEqual([
      '/widget yes',
      '/widgets.example.com yes',
      'apps/own yes',
      'kube-system/system yes',
    ]);
    expect(held('b')).toEqual(['apps/named yes']);
    expect(fleet.works('a').filter((work) => work.preserveOnDeletion)).toMatchObject([
      { manifest: { metadata: { name: 'own' } } },
    ]);
  });

  it('takes its values from the overlay that holds it', async () => {
    const { 'release.yaml': release, ...chart } = withChart(holding('{{ .Values.it }}'), { values: { it: 'base' } });
    const sources = ['one', 'two'].map((path) => ({ path, targetCluster: { clusterNames: [path] } }));
    const patch = JSON.stringify([{ op: 'replace', path: '/spec/values/it', value: 'patched' }]);
    const fleet = await rendered({
      ...chart,
      'base/kustomization.yaml': 'resources: [release.yaml]',
      'base/release.yaml': release,
      'one/kustomization.yaml': 'resources: [../base]',
      'two/kustomization.yaml': { resources: ['../base'], patches: [{ target: { kind: 'Chart' }, patch }] },
      'fleet.yaml': yamlOf(
        cluster('one'),
        cluster('two'),
        policy('all', [release], {}, { namespace: 'apps' }),
        object('gitmada.io/v1alpha1', 'Fleet', {}, { spec: { sources } }),
      ),
    });
    expect(['one', 'two'].map((name) => fleet.manifest(name, 'web').data.it)).toEqual(['base', 'patched']);
  });

  it('draws a warning for a Secret that it makes', async () => {
    const template = yamlOf(object('v1', 'Secret', { name: 'db' }, { stringData: { password: 'hunter2' } }));
    expect((await load(withChart(template))).diagnostics).toMatchObject([
      { code: 'PlainSecret', message: expect.stringMatching(/Chart apps\/web: Secret db .* existing Secret/) },
    ]);
  });

  it('finds a dependency elsewhere in the source', async () => {
    const more = {
      'app/Chart.yaml': `${CHART_YAML}dependencies: [{name: lib, version: 1.0.0, repository: "file://../lib"}]`,
      'lib/Chart.yaml': 'apiVersion: v2\nname: lib\nversion: 1.0.0\ntype: library',
      'lib/templates/_a.tpl': '{{ define "word" }}shared{{ end }}',
    };
    expect(await dataOf(withChart(holding('{{ include "word" . }}'), {}, more))).toBe('shared');
  });
});

describe('errors', () => {
  const depending = (repository, version = '1.0.0') => ({
    'app/Chart.yaml': `${CHART_YAML}dependencies:\n- {name: lib, version: "${version}", repository: "${repository}"}`,
  });
  it.each([
    [
      'app/templates/a.yaml:6 HelmFailed',
      /needs a host/,
      withChart(holding('{{ required "needs a host" .Values.host }}')),
    ],
    [
      'app/templates/a.yaml:6 HelmFailed',
      /bad \*\*\*/,
      withChart(holding('{{ fail (print "bad " .Values.pw) }}'), { values: { pw: 'hunter2' } }),
    ],
    [
      'app/templates/a.yaml:1 UnstableOutput',
      /^The structure of \/data of ConfigMap web/,
      withChart(holding('x\n  {{ randAlpha 9 }}: y')),
    ],
    ['app/templates/a.yaml:1 InvalidName', /of Chart apps\/web/, withChart(holding('x', 'Bad'))],
    ['app/templates/a.yaml:1 NotAllowed', /Cluster a/, withChart(yamlOf(cluster('a')))],
    ['app/Chart.yaml:5 LeavesSource', /lib/, withChart('', {}, depending('file://../../lib'))],
    ['app/Chart.yaml:5 UnpinnedDependency', /exact version/, withChart('', {}, depending('@stable', '^1'))],
    [
      'app/files/key:1 LinkLeavesSource',
      /out of the source/,
      withChart('', {}, { 'app/files/key': link('../../../key') }),
    ],
    ['release.yaml:1 MissingFile', /gone\/Chart.yaml/, withChart('', { path: 'gone' })],
    [
      'release.yaml:1 DuplicateResource',
      /Chart apps\/web/,
      withChart('', {}, { 'a.yaml': chartOf('web', { path: 'app' }) }),
    ],
  ])('%s %s', async (place, message, tree) => {
    const errors = await errorsOf(tree);
    expect(errors.map(({ file, line, code }) => `${file}:${line} ${code}`)).toEqual([place]);
    expect(errors[0]!.message).toMatch(message);
  });

  it.each([
    [{}, /names no chart/],
    [{ path: '../app' }, /within the source/],
    [{ path: 'app', version: '1.0.0' }, /cannot be combined/],
    [{ repository: 'oci://registry.invalid/app' }, /version is required/],
    [{ repository: 'oci://registry.invalid/app', version: '1.x' }, /exact version/],
    [{ repository: 'https://me:pw@charts.invalid', chart: 'app', version: '1.0.0' }, /without credentials/],
    [{ repository: 'https://charts.invalid', chart: '--untar', version: '1.0.0' }, /name of a chart/],
    [{ path: 'app', kubeVersion: '--debug' }, /version such as/],
  ])('refuses the spec %j', async (spec, message) => {
    const { diagnostics } = await new SourceLoader({ env: {} }).load(filesOf({ 'a.yaml': chartOf('web', spec) }));
    expect(diagnostics).toMatchObject([{ message: expect.stringMatching(message) }]);
  });
});

describe('a chart repository', () => {
  const repository = { url: '', up: true, requests: [] as string[], files: new Map() };
  const server = createServer(({ url }, response) => {
    repository.requests.push(url!);
    const [body, type = 'application/octet-stream'] = (repository.up && repository.files.get(url)) || [];
    const headers = body && {
      'content-type': type,
      'content-length': Buffer.byteLength(body),
      'docker-content-digest': digestOf(body),
    };
    response.writeHead(body ? 200 : repository.up ? 404 : 503, headers || {}).end(body);
  });
  const digestOf = (body) => `sha256:${createHash('sha256').update(body).digest('hex')}`;

  beforeAll(async () => {
    await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
    repository.url = `http://127.0.0.1:${(server.address() as any).port}`;
    const dir = folder();
    mkdirSync(join(dir, 'app/templates'), { recursive: true });
    mkdirSync(join(dir, 'app/crds'));
    writeFileSync(join(dir, 'app/Chart.yaml'), CHART_YAML);
    writeFileSync(join(dir, 'app/templates/a.yaml'), holding('fetched'));
    writeFileSync(join(dir, 'app/crds/a.yaml'), yamlOf(crd('Widget', 'Cluster')));
    for (const args of [
      ['package', 'app'],
      ['package', 'app', '--version=2.0.0'],
      ['repo', 'index', '.'],
    ])
      execFileSync(paths.helm, args, { cwd: dir, env: { HOME: dir } });
    const archive = readFileSync(join(dir, 'app-1.0.0.tgz'));
    repository.files.set('/index.yaml', [readFileSync(join(dir, 'index.yaml'))]).set('/app-1.0.0.tgz', [archive]);
    repository.files.set('/app-2.0.0.tgz', [readFileSync(join(dir, 'app-2.0.0.tgz'))]);

    const blob = (mediaType, body) => {
      repository.files.set(`/v2/charts/app/blobs/${digestOf(body)}`, [body]);
      return { mediaType, digest: digestOf(body), size: body.length };
    };
    const manifest = JSON.stringify({
      schemaVersion: 2,
      config: blob(
        'application/vnd.cncf.helm.config.v1+json',
        JSON.stringify({ apiVersion: 'v2', name: 'app', version: '1.0.0' }),
      ),
      layers: [blob('application/vnd.cncf.helm.chart.content.v1.tar+gzip', archive)],
    });
    for (const tag of ['1.0.0', digestOf(manifest)])
      repository.files.set(`/v2/charts/app/manifests/${tag}`, [manifest, 'application/vnd.oci.image.manifest.v1+json']);
  });
  afterEach(() => {
    Object.assign(repository, { up: true, requests: [] });
    rmSync(process.env.GITMADA_CACHE_DIR!, { recursive: true, force: true });
  });
  afterAll(() => void server.close());
  const remote = () => ({
    'release.yaml': chartOf('web', { repository: repository.url, chart: 'app', version: '1.0.0' }),
  });

  it('is not needed again, even after a restart', async () => {
    expect(await dataOf(remote())).toBe('fetched');
    repository.up = false;
    expect(await dataOf(remote())).toBe('fetched');
    expect(repository.requests).toEqual(['/index.yaml', '/app-1.0.0.tgz']);
  });

  it('may be an OCI registry', async () => {
    const spec = {
      repository: `${repository.url.replace('http', 'oci')}/charts/app`,
      version: '1.0.0',
      plainHttp: true,
    };
    expect(await dataOf({ 'release.yaml': chartOf('web', spec) })).toBe('fetched');
  });

  it('gives a dependency at its locked version', async () => {
    const dependencies = (version) =>
      `dependencies: [{name: app, version: "${version}", repository: "${repository.url}"}]`;
    const more = {
      'app/Chart.yaml': CHART_YAML.replace('app', 'umbrella') + dependencies('^1'),
      'app/Chart.lock': dependencies('1.0.0'),
    };
    expect(await dataOf(withChart('', {}, more))).toBe('fetched');
  });

  it('gives each alias of a dependency its own version', async () => {
    const dependencies = [1, 2].map((major) => ({
      name: 'app',
      alias: `app${major}`,
      version: `${major}.0.0`,
      repository: repository.url,
    }));
    const described = `${CHART_YAML.replace('app', 'umbrella')}dependencies: ${JSON.stringify(dependencies)}`;
    await load(withChart('', {}, { 'app/Chart.yaml': described }));
    expect(repository.requests.filter((path) => path.endsWith('.tgz'))).toEqual(['/app-1.0.0.tgz', '/app-2.0.0.tgz']);
  });

  it("is not asked for what a chart's schema refers to", async () => {
    const { diagnostics } = await load(
      withChart(
        holding('x'),
        {},
        { 'app/values.schema.json': JSON.stringify({ $ref: `${repository.url}/schema.json` }) },
      ),
    );
    expect(diagnostics.map(({ code }) => code)).toEqual(['SchemaSkipped']);
    expect(repository.requests).toEqual([]);
  });

  it('that is down changes nothing live, and the hub takes the same commit once it is back', async () => {
    const rig = await HubRig.published();
    const hub = rig.hub();
    repository.up = false;
    const commit = await rig.commit([basics('two'), remote()['release.yaml']]);
    await hub.step();
    const refs = await rig.refs();
    for (const each of [hub, rig.hub(), hub]) await each.step();
    expect(await rig.value('a')).toBe('one');
    expect(await rig.refs()).toEqual(refs);
    expect((await rig.ledger()).refused).toMatchObject({ commit, diagnostics: [{ code: 'ChartUnavailable' }] });

    repository.up = true;
    vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 3_600_000);
    await hub.step();
    expect(await rig.value('a')).toBe('two');
    expect((await rig.ledger()).refused).toBeUndefined();

    rmSync(process.env.GITMADA_CACHE_DIR!, { recursive: true });
    repository.up = false;
    await rig.report('a');
    await rig.hub().step();
    expect((await rig.ledger()).members.get('a').liveness).toBe('Reporting');
  });

  it('that is down is tried again, but not at every load', async () => {
    const loader = new SourceLoader();
    repository.up = false;
    const down = await loader.load(filesOf(remote()));
    expect(down).toMatchObject({
      source: undefined,
      diagnostics: [{ code: 'ChartUnavailable', transient: true, file: 'release.yaml' }],
    });
    repository.up = true;
    expect((await loader.load(filesOf(remote()))).diagnostics).toEqual(down.diagnostics);
    vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 3_600_000);
    expect((await loader.load(filesOf(remote()))).source).toBeDefined();
  });

  it("that is down leaves a new hub the Chart's resources as they are, and the others to move", async () => {
    const web = deployment('plain', 2);
    const files = filesOf({
      ...remote(),
      'fleet.yaml': yamlOf(
        cluster('a'),
        cluster('b'),
        web,
        object('example.com/v1', 'Widget', { name: 'widget' }),
        { ...policy('all'), kind: 'ClusterPropagationPolicy' },
        policy('plain', [web], divided(), { failover: { cluster: { purgeMode: 'Gracefully' } } }),
      ),
    });
    const fleet = Object.assign(new InMemoryFleet(), { loaded: (await loadSource(files)).usable });
    fleet.decide();
    for (const name of 'ab') fleet.report(name);
    fleet.decide();

    rmSync(process.env.GITMADA_CACHE_DIR!, { recursive: true });
    repository.up = false;
    const { usable, partial } = await loadSource(files);
    expect(usable).toBeUndefined();
    fleet.loaded = partial;
    expect(fleet.decide().changes).toEqual([]);
    expect(fleet.waits('web')).toEqual(['RenderFailed/ChartUnavailable on a,b']);

    fleet.heartbeatStates.set('b', { commit: 'last', silent: true, silentForMs: 3_600_000 });
    for (let step = 0; step < 2; step++, fleet.now += 3_600_000) fleet.decide();
    expect(fleet.placed('plain')).toMatchObject({ a: 2 });
    expect([fleet.placed('web'), fleet.placed('widget')]).toEqual([
      { a: true, b: true },
      { a: true, b: true },
    ]);
  });
});
