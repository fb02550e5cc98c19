import { existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { describe, expect, it, onTestFinished } from 'vitest';
import { decideOffline } from '../../../src/fleet/loading.js';
import { SourceLoader } from '../../../src/source/loader.js';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { cluster, deployment, policy, yamlOf } from '../../support/manifests.js';
import { configMap, errorsOf, filesOf, keysOf, link, load, object, placesOf, sourceOf } from '../fixtures.js';
import { usePrograms } from '../programs.js';

const { watched } = usePrograms();

const fleetOf = (...sources) => object('gitmada.io/v1alpha1', 'Fleet', {}, { spec: { sources } });
const on = (path, ...clusterNames) => ({ path, targetCluster: { clusterNames } });
const overlays = {
  'clusters.yaml': yamlOf(cluster('a'), cluster('b'), cluster('c')),
  'base/kustomization.yaml': 'resources: [web.yaml]',
  'base/web.yaml': yamlOf(policy('all'), deployment('web', 1)),
  'big/kustomization.yaml': 'resources: [../base, extra.yaml]\nreplicas: [{name: web, count: 5}]',
  'big/extra.yaml': configMap('extra'),
  'small/kustomization.yaml': 'resources: [../base]',
};

describe('roots', () => {
  it('builds what no other includes, and reads none of its files alone', async () => {
    const source = await sourceOf({
      'plain.yaml': configMap('plain'),
      'base/kustomization.yml': 'resources: [a.yaml]',
      'base/a.yaml': `# first\n${configMap('a')}`,
      'base/unlisted.yaml': configMap('unlisted'),
      'part/kustomization.yaml': 'apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nnamespace: other',
      'top/Kustomization': 'resources: [../base, b.yaml]\nnamePrefix: x-\npatches: [{path: patch.yaml}]',
      'top/b.yaml': link('../.shared/b.yaml'),
      'top/patch.yaml': configMap('a').replace('héllo', 'patched'),
      '.shared/b.yaml': configMap('b'),
    });
    expect(
      [...source.templates.values()].map(({ variants: [each] }) => [each.manifest.metadata.name, each.location]),
    ).toEqual([
      ['plain', { file: 'plain.yaml', line: 1 }],
      ['x-a', { file: 'base/a.yaml', line: 2 }],
      ['x-b', { file: 'top/b.yaml', line: 1 }],
    ]);
    expect(source.templates.get('/ConfigMap/default/x-a')!.variants[0].manifest.data).toEqual({ greeting: 'patched' });
  });

  it('gives each overlay its clusters, and a resource only those whose overlay has it', async () => {
    const files = filesOf({ ...overlays, 'fleet.yaml': fleetOf(on('big', 'a'), on('./small/', 'b')) });
    const { decision, diagnostics } = await decideOffline(files, 0);
    expect(diagnostics).toEqual([]);
    const fleet = Object.assign(new InMemoryFleet(), { ledger: decision!.ledger });
    expect(['a', 'b', 'c'].map((name) => fleet.manifest(name, 'web')?.spec.replicas)).toEqual([5, 1, undefined]);
    expect(fleet.placed('extra')).toEqual({ a: true });
  });

  it('names both overlays that give one cluster the same resource', async () => {
    const errors = await errorsOf({ ...overlays, 'fleet.yaml': fleetOf(on('big', 'a', 'b'), on('small', 'b')) });
    expect(errors).toMatchObject([{ code: 'DuplicateResource', file: 'base/web.yaml' }]);
    expect(errors[0]!.message).toMatch(
      /Deployment default\/web .* cluster b: .*big\/kustomization.*small\/kustomization/,
    );
    expect((await errorsOf(overlays))[0]!.message).toContain('spec.sources');
  });

  it('reads Clusters and the Fleet from a kustomization, and takes plain folders as sources', async () => {
    const { source, diagnostics } = await load({
      'fleet/kustomization.yaml': 'resources: [all.yaml]',
      'fleet/all.yaml': yamlOf(cluster('a'), cluster('b'), fleetOf(on('one', 'a'), on('two', 'b'))),
      'fleet/forgotten.yaml': cluster('c'),
      'one/x.yaml': configMap('x'),
      'two/app/kustomization.yaml': 'resources: [x.yaml]',
      'two/app/x.yaml': configMap('x'),
      'draft/kustomization.yaml': 'resources: [missing.yaml]',
    });
    expect(diagnostics.map(({ file, code }) => `${file} ${code}`)).toEqual([
      'draft/kustomization.yaml UnusedKustomization',
      'fleet/forgotten.yaml NotRead',
    ]);
    expect(source!.clusters.map(({ name }) => name)).toEqual(['a', 'b']);
    const { variants } = source!.templates.get('/ConfigMap/default/x')!;
    expect(variants.map(({ targetCluster }) => targetCluster!.clusterNames)).toEqual([['a'], ['b']]);
  });

  it('refuses a source that is not there, since its resources would be deleted', async () => {
    expect(await errorsOf({ 'fleet.yaml': fleetOf({ path: 'gone' }) })).toMatchObject([{ code: 'MissingPath' }]);
    expect(await errorsOf({ 'fleet.yaml': fleetOf({ path: 'a/../../b' }) })).toMatchObject([{ code: 'InvalidValue' }]);
  });

  it('takes a folder named like a flag, and built-in plugins', async () => {
    const prefix =
      'apiVersion: builtin\nkind: PrefixTransformer\nmetadata: {name: p}\nprefix: p-\nfieldSpecs: [{path: metadata/name}]';
    const tree = {
      '--help/kustomization.yaml': 'resources: [a.yaml]\ntransformers: [../plugins]',
      '--help/a.yaml': configMap('a'),
      'plugins/kustomization.yaml': 'resources: [prefix.yaml]',
      'plugins/prefix.yaml': prefix,
    };
    expect(await keysOf(tree)).toEqual(['/ConfigMap/default/p-a']);
  });
});

it('warns of each Secret that a generator makes, by name', async () => {
  const generators = ['one', 'two'].map((name) => `{name: ${name}, literals: [a=b]}`);
  const { diagnostics } = await load({ 'kustomization.yaml': `secretGenerator: [${generators.join()}]` });
  expect(diagnostics).toMatchObject(
    ['one', 'two'].map((name) => ({
      code: 'PlainSecret',
      message: expect.stringMatching(new RegExp(`^Secret ${name}-.* secretGenerator`)),
    })),
  );
});

describe('what leaves the source', () => {
  it('is refused before Kustomize runs', async () => {
    let requests = 0;
    const server = createServer((_, response) => response.end(configMap(`remote-${++requests}`)));
    await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
    onTestFinished(() => void server.close());
    const url = `http://127.0.0.1:${(server.address() as any).port}/a.yaml`;
    const patcher = `apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: p}\npath: ${url}\n`;
    const { env, runs } = watched();
    for (const [text, expected] of [
      [`resources: [${url}]`, 'LeavesSource'],
      [`Resources: [${url}]`, 'LeavesSource'],
      [`patches: [{path: "${url}"}]`, 'LeavesSource'],
      [`configMapGenerator: [{name: a, files: ["key=${url}"]}]`, 'LeavesSource'],
      [`transformers: [${JSON.stringify(patcher)}]`, 'LeavesSource'],
      ['resources: [../../other]', 'LeavesSource'],
      [`resources: [${env.PATH}/log]`, 'LeavesSource'],
      ['resources: [out.yaml]', 'LinkLeavesSource'],
      ['helmCharts: [{name: x}]', 'NotAllowed'],
      ['generators: [plugin.yaml]', 'NotAllowed'],
      ['resources: [missing.yaml]', 'MissingFile'],
      ['resources: [.]', 'KustomizationCycle'],
      ['secretGenerator: [{name: a, envs: [sealed.env]}]', 'StrayEncryptedValue'],
    ]) {
      const { diagnostics } = await new SourceLoader({ env }).load(
        filesOf({
          'app/kustomization.yaml': text!,
          'app/out.yaml': link('../../out.yaml'),
          'app/plugin.yaml': object('example.com/v1', 'Generator'),
          'app/sealed.env': 'KEY=ENC[AES256_GCM,data:abc,type:str]',
        }),
      );
      expect(
        diagnostics.map(({ code }) => code),
        text,
      ).toEqual([expected]);
    }
    expect(requests).toBe(0);
    expect(runs()).toEqual([]);
  });
});

describe('errors', () => {
  it("point at the user's file", async () => {
    const app = (text) => ({ 'app/kustomization.yaml': 'resources:\n  - a.yaml', 'app/a.yaml': text });
    expect(await placesOf(app(`${configMap('a')}  b: c: d\n`))).toEqual(['app/a.yaml:7 InvalidYaml']);
    expect(await placesOf(app(configMap('Bad')))).toEqual(['app/a.yaml:4 InvalidName']);
    expect(await placesOf({ 'app/kustomization.yaml': '\nresources:\n  - a.yaml' })).toEqual([
      'app/kustomization.yaml:3 MissingFile',
    ]);
    const errors = await errorsOf({
      ...app(configMap('a')),
      'app/kustomization.yaml': 'resources: [a.yaml]\nnamePrefx: a',
      'top/kustomization.yaml': 'resources: [../app]',
    });
    expect(errors).toMatchObject([
      { file: 'app/kustomization.yaml', code: 'KustomizeFailed', message: expect.stringContaining('namePrefx') },
    ]);
    expect(errors[0]!.message).not.toContain('gitmada-build');
  });

  it.each([
    ['a literal', { 'kustomization.yaml': 'secretGenerator: [{name: s, literals: [hunter2hunter2]}]' }],
    ['a repeated key', { 'kustomization.yaml': 'secretGenerator: [{name: s, literals: [a=hunter2hunter2, b]}]' }],
    [
      'an env file',
      {
        'kustomization.yaml': 'secretGenerator: [{name: s, envs: [e]}]',
        e: Buffer.from('a=hunter2hunter2\xff', 'latin1'),
      },
    ],
    [
      'an object',
      {
        'kustomization.yaml': 'resources: [s.yaml]',
        's.yaml': 'apiVersion: v1\nkind: Secret\nstringData: {a: hunter2hunter2}',
      },
    ],
    [
      'a patch',
      { 'kustomization.yaml': 'patches:\n- patch: |\n    kind: Secret\n    stringData: {a: hunter2hunter2}' },
    ],
  ])('quote no secret from %s', async (_, tree) => {
    const errors = await errorsOf(tree);
    expect(errors).toMatchObject([{ code: 'KustomizeFailed' }]);
    expect(errors[0]!.message).not.toMatch(/hunter2|aHVudGVy|104 117 110/);
  });

  it.each([
    ['MissingProgram', { env: { PATH: '' } }, true],
    ['BuildTimedOut', { timeLimitMs: 1 }, true],
    ['OutputTooLarge', { outputLimitBytes: 10 }, undefined],
  ])('tell of %s', async (code, options, transient) => {
    const files = filesOf({ 'kustomization.yaml': 'resources: [a.yaml]', 'a.yaml': configMap('a') });
    const { source, partial, diagnostics } = await new SourceLoader(options).load(files);
    expect(source).toBeUndefined();
    expect(partial).toBeUndefined();
    expect(diagnostics[0]!.transient).toBe(transient);
    expect(diagnostics).toMatchObject([{ code, file: 'kustomization.yaml' }]);
  });
});

it('builds again only what a commit touches, without credentials, and leaves nothing behind', async () => {
  const { env, runs } = watched();
  const loader = new SourceLoader({ env: { ...env, GITMADA_TOKEN: 'hush', KUBECONFIG: '/hush', HOME: '/hush' } });
  const first = { ...overlays, 'fleet.yaml': fleetOf(on('big', 'a'), on('small', 'b')) };
  const runsAfter = async (changes) => {
    expect((await loader.load(filesOf({ ...first, ...changes }))).source).toBeDefined();
    return runs().length;
  };
  expect(await runsAfter({})).toBe(2);
  expect(await runsAfter({ 'other.yaml': configMap('other'), 'base/README.md': 'Notes' })).toBe(2);
  expect(await runsAfter({ 'big/extra.yaml': configMap('renamed') })).toBe(3);
  expect(await runsAfter({})).toBe(3);
  for (let load = 0; load < 8; load++) await runsAfter({});
  expect(await runsAfter({ 'big/extra.yaml': configMap('renamed') })).toBe(4);
  expect(runs().join()).toContain('HOME');
  expect(runs().join()).not.toContain('hush');
  expect(runs().filter((line) => existsSync(line.split(' ')[2]!))).toEqual([]);
});
