import { describe, expect, it } from 'vitest';
import { MAX_FILE_BYTES, MAX_FILES } from '../../src/source/files/source-file.js';
import { SourceLoader } from '../../src/source/loader.js';
import {
  configMap,
  crd,
  errorsOf,
  filesOf,
  keysOf,
  link,
  load,
  manifestOf,
  object,
  placesOf,
  sourceOf,
  submodule,
} from './fixtures.js';

const A = '/ConfigMap/default/a';
const B = '/ConfigMap/default/b';

describe('files as people save them', () => {
  const text = configMap('a');
  const json = { ...object('v1', 'ConfigMap'), data: { greeting: 'héllo' } };

  it.each(
    Object.entries({
      'a byte order mark': `\uFEFF${text}`,
      CRLF: `---\n${text}---\n`.replaceAll('\n', '\r\n'),
      'UTF-16LE': Buffer.from(`\uFEFF${text}`, 'utf16le'),
      'UTF-16BE': Buffer.from(`\uFEFF${text}`, 'utf16le').swap16(),
      'empty documents': `---\n# note\n---\n\uFEFF${text}---\nnull\n---`,
      JSON: JSON.stringify(json, null, '\t'),
      'a List': { apiVersion: 'v1', kind: 'List', items: [{ apiVersion: 'v1', kind: 'List', items: [json] }] },
      'a typed list': {
        apiVersion: 'v1',
        kind: 'ConfigMapList',
        items: [{ metadata: json.metadata, data: json.data }],
      },
      'null metadata': { ...json, metadata: { name: 'a', namespace: '', labels: null, creationTimestamp: null } },
    }),
  )('%s changes nothing', async (_, content) => {
    expect(await manifestOf(content)).toEqual({ ...json, metadata: { name: 'a', namespace: 'default' } });
  });

  it('sorts by identity, whatever the files are called', async () => {
    expect(await keysOf({ '1.YML': configMap('b'), 'z/2.json': JSON.stringify(json) })).toEqual([A, B]);
  });
});

describe('what is not a manifest', () => {
  it('is passed over in silence', async () => {
    const { source, diagnostics } = await load({
      'a.yaml': configMap('a'),
      'empty.yaml': '',
      'README.md': configMap('readme'),
      '.github/workflows/ci.yml': configMap('hidden'),
      'node_modules/x/y.yaml': configMap('vendored'),
      '._a.yaml': '\0\x05\x16\x07',
      '.gitlab-ci.yml': 'test:\n  script: !reference [.setup, script]\n',
      '.drone.yml': 'kind: pipeline\nsteps: []\n---\nkind: secret\nname: a\ndata: b\n',
      'values.yaml': `kind: DaemonSet\nappVersion: 1.2.3\nextraObjects:\n- apiVersion: v1\n  kind: Secret\n`,
      'package.json': '{"name": "x", "version": "1.0.0"}',
      'tsconfig.json': '{\n  // strict\n  "a": 1, /* b: c: d */\n}',
      'grafana.yaml': 'apiVersion: 1\ndatasources: []\n',
      'skaffold.yaml': 'apiVersion: skaffold/v4beta1\nkind: Config\n',
      'patch.json': '[{"op": "remove", "path": "/spec"}]',
      LICENSE: link('../LICENSE'),
    });
    expect(diagnostics).toEqual([]);
    expect([...source!.templates.keys()]).toEqual([A]);
  });

  it('can be listed in .gitmadaignore, in any folder', async () => {
    const tree = {
      '.gitmadaignore': 'drafts/\r\n*.local.yaml\r\nvendor/\r\n/chart\r\n',
      'drafts/x.yaml': 'kind: Broken',
      'chart/Chart.yaml': 'name: x',
      vendor: submodule,
      'x.local.yaml': 'kind: Broken',
      'team/.gitmadaignore': `!drafts/\n${'?'.repeat(500_000)}\n/old.yaml`,
      'team/old.yaml': 'kind: Broken',
      'team/drafts/a.yaml': configMap('a'),
      'Drafts/b.yaml': configMap('b'),
    };
    expect(await keysOf(tree)).toEqual([A, B]);
  });
});

describe('a damaged manifest is never skipped', () => {
  const text = configMap('a');

  it.each([
    ['conflict markers', `${text}<<<<<<< HEAD\n  a: b\n=======\n  a: c\n>>>>>>> main\n`, '7 ConflictMarker'],
    ['a misspelt apiVersion', text.replace('apiVersion', 'apiversion'), '1 UnknownField'],
    ['a misspelt kind', text.replace('kind', 'knid'), '2 UnknownField'],
    ['a misspelt metadata', text.replace('metadata', 'metdata'), '1 MissingField'],
    ['no apiVersion', text.replace('apiVersion: v1\n', ''), '1 MissingField'],
    ['a missing separator', text.replace('data:\n  greeting: héllo\n', 'kind: Secret\n'), '5 MissingSeparator'],
    ['a stray scalar', `${text}---\noops`, '8 NotAnObject'],
    ['a bare list', JSON.stringify([object('v1', 'ConfigMap')]), '1 NotAnObject'],
    ['a List without items', 'apiVersion: v1\nkind: List\nitmes: []', '1 MissingField'],
    ['a bad item', 'apiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: Pod', '4 MissingField'],
    ['a placeholder', configMap('{{ .Values.name }}'), '4 InvalidYaml'],
    ['tabs', text.replace('  name', '\tname'), '4 InvalidYaml'],
    ['Latin-1', Buffer.from(text, 'latin1'), '6 InvalidEncoding'],
    ['zeroed blocks', Buffer.alloc(64), '1 InvalidYaml'],
    ['an LFS pointer', 'version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n', '1 LfsPointer'],
    ['whole-file encryption', '$ANSIBLE_VAULT;1.1;AES256\n6162', '1 EncryptedFile'],
    ['deep nesting', '['.repeat(5000), '1 TooDeeplyNested'],
    ['too many bytes', Buffer.alloc(MAX_FILE_BYTES + 1, '#'), '1 FileTooLarge'],
  ])('with %s', async (_, content, place) => {
    expect(await placesOf({ 'a.yaml': content })).toEqual([`a.yaml:${place}`]);
  });

  it('when both type keys are misspelt, or a separator cuts it in two', async () => {
    expect(await errorsOf({ 'a.yaml': text.replace('apiV', 'api_v').replace('kind', 'Kind') })).toHaveLength(2);
    expect((await errorsOf({ 'a.yaml': text.replace('\ndata', '\n---\ndata') }))[0]).toMatchObject({ line: 6 });
  });

  it.each([text, JSON.stringify(object('v1', 'ConfigMap'), null, 1)])('wherever it is cut off', async (whole) => {
    for (let length = 1; length < whole.length; length++) {
      const { source } = await load({ 'a.yaml': whole.slice(0, length) });
      expect(source ? [...source.templates.keys()] : [A], whole.slice(0, length)).toEqual([A]);
    }
  });

  it('when any one character is lost', async () => {
    for (let at = 0; at < text.length; at++) {
      const damaged = text.slice(0, at) + text.slice(at + 1);
      const { source } = await load({ 'a.yaml': damaged });
      expect(source ? [...source.templates.keys()] : [A], damaged).toEqual([A]);
    }
  });
});

describe('links and submodules', () => {
  it('follows a link to a file, and counts that file once', async () => {
    const tree = { 'a.yaml': configMap('a'), 'x/a.yaml': link('../a.yaml'), '.hidden/b': configMap('b') };
    expect(await keysOf({ ...tree, 'b.yaml': link('hop'), hop: link('./.hidden/b') })).toEqual([A, B]);
  });

  it('refuses those that may hide manifests', async () => {
    const tree = {
      'apps/a.yaml': configMap('a'),
      'b.yaml': link('/outside/b.yaml'),
      c: link('apps/../../c'),
      'd.yaml': link('d.yaml'),
      'e.d': link('apps/'),
      f: submodule,
    };
    expect(await placesOf(tree)).toEqual([
      'b.yaml:1 LinkLeavesSource',
      'c:1 LinkLeavesSource',
      'd.yaml:1 BrokenLink',
      'e.d:1 LinkToFolder',
      'f:1 Submodule',
    ]);
  });
});

it.each([
  ['StrayEncryptedValue', { 'a.yaml': object('v1', 'Secret', {}, { data: { a: 'ENC[AES256_GCM,data:x]' } }) }],
  ['UnsupportedSopsKeys', { 'a.yaml': { apiVersion: 'ENC[AES256_GCM,data:x]', sops: { mac: 'x' } } }],
])('refuses what is left of a SOPS file with %s', async (code, tree) => {
  expect(await errorsOf(tree)).toMatchObject([{ code }]);
});

it('reports every problem in one go', async () => {
  const errors = await errorsOf({
    'a.yaml': `${configMap('a')}---\nkind: a: b\n---\n${configMap('Bad')}`,
    'b.yaml': object('v1', 'ConfigMap', { namespace: 'default' }),
    'c.yaml': object('example.com/v1', 'Widget'),
    'd.yaml': object('example.com/v2', 'WidGet', { name: 'd' }),
  });
  expect(errors.map(({ code }) => code)).toEqual([
    'InvalidYaml',
    'InvalidName',
    'DuplicateResource',
    'KindCaseMismatch',
  ]);
  expect(errors[2]!.message).toMatch(/ConfigMap default\/a .* a\.yaml:1 .* b\.yaml:1/);
});

it('only warns of a repeated key inside an object', async () => {
  const { source, diagnostics } = await load({ 'a.yaml': `${configMap('a')}  greeting: bye\n` });
  expect(diagnostics).toMatchObject([{ severity: 'warning', code: 'DuplicateKey', line: 7 }]);
  expect(source!.templates.get(A)!.variants[0].manifest.data).toEqual({ greeting: 'bye' });
});

it('refuses too many files without reading one', async () => {
  const read = () => expect.unreachable();
  const files = Array.from({ length: MAX_FILES + 1 }, (_, i) => ({ path: `${i}.yaml`, kind: 'file' as const, read }));
  expect(await new SourceLoader().load(files)).toMatchObject({
    source: undefined,
    diagnostics: [{ code: 'TooManyFiles' }],
  });
});

describe('the cache', () => {
  it('reads only what changed since the last few loads, and keeps the same variants', async () => {
    const loader = new SourceLoader();
    const run = async (tree) => {
      const reads: string[] = [];
      const files = filesOf(tree).map((file) => ({ ...file, read: () => (reads.push(file.path), file.read()) }));
      const { source } = await loader.load(files);
      return { reads, variant: source!.templates.get(A)?.variants[0] };
    };
    const first = await run({ 'a.yaml': configMap('a'), 'b.yaml': configMap('b') });
    const second = await run({ 'a.yaml': configMap('a'), 'b.yaml': configMap('c') });
    expect(second.reads).toEqual(['b.yaml']);
    expect(second.variant).toBe(first.variant);

    const moved = await run({ 'z.yaml': configMap('a') });
    expect(moved.variant).toMatchObject({ digest: first.variant!.digest, location: { file: 'z.yaml' } });
    expect((await run({ 'a.yaml': configMap('a') })).reads).toEqual([]);
    for (let load = 0; load < 8; load++) await run({});
    expect((await run({ 'a.yaml': configMap('a') })).reads).toEqual(['a.yaml']);
  });

  it('follows a change of scope in another file', async () => {
    const loader = new SourceLoader();
    for (const scope of ['Namespaced', 'Cluster', 'Namespaced']) {
      const tree = {
        'a.yaml': object('example.com/v1', 'Widget', { namespace: 'x' }),
        'crd.yaml': crd('Widget', scope),
      };
      expect((await loader.load(filesOf(tree))).source).toEqual(await sourceOf(tree));
    }
  });

  it('tries a failed read again', async () => {
    const loader = new SourceLoader();
    const [file] = filesOf({ 'a.yaml': configMap('a') });
    const failed = await loader.load([{ ...file!, read: () => expect.unreachable() }]);
    expect(failed).toMatchObject({ source: undefined, diagnostics: [{ code: 'UnreadableFile' }] });
    expect((await loader.load([file!])).source!.templates.size).toBe(1);
  });
});
