import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { unpacked } from '../../../src/source/helm/archive.js';
import { relevantCapabilities } from '../../../src/source/helm/capabilities.js';
import { traitsOf } from '../../../src/source/helm/traits.js';

const top = mkdtempSync(join(tmpdir(), 'gitmada-traits-'));
afterAll(() => rmSync(top, { recursive: true }));
const folder = () => mkdtempSync(join(top, 'each-'));

const traits = (template: string, values = {}, more = {}) => {
  const files = Object.entries({ 'templates/a.yaml': template, ...more });
  return traitsOf(
    { contents: new Map(), files: new Map(files.map(([path, text]) => [`chart/${path}`, Buffer.from(text)])) },
    values,
  );
};
const flags = (...args: Parameters<typeof traits>) =>
  Object.entries(traits(...args)).flatMap(([name, value]) => (value === true ? name : []));

describe('traits', () => {
  it.each([
    ['{{ randAlphaNum 8 }}', ['mayGenerate']],
    ['{{- $ca := genCA "a" 1 -}}', ['mayGenerate']],
    ['{{ printf "}}%s" (uuidv4) }}', ['mayGenerate']],
    ['{{ printf `}}\n%s` (uuidv4) }}', ['mayGenerate']],
    ['{{ tpl "{{ randAlpha 3 }}" . }}', ['mayGenerate']],
    ['{{ keys .Values.a | join "," }}', ['mayGenerate']],
    ['{{ now\n | unixEpoch }}', ['mayGenerate', 'readsClock']],
    ['{{ (lookup "v1" "Secret" "a" "b").data }}', ['usesLookup']],
    ['{{ index .Release "IsUpgrade" }}', ['readsReleaseState']],
    ['{{ toYaml $.Release }}', ['readsReleaseState']],
    ['{{ .Capabilities.KubeVersion.Minor }}', ['readsCapabilities', 'readsVersion']],
    ['{{ .Capabilities.APIVersions.Has "a.io/v1" }}', ['readsCapabilities']],
    ['{{ keys .Values.a | sortAlpha }} {{ .Values.lookup }} {{ $now }} {{ toYaml .Release.Name }}', []],
    ['# lookup now\n{{/* randAlpha */}}{{ fail "it is now gone" }}', []],
    ['{{ it\'s a "comment }}\n# it is now {{ .Values.a }}', []],
  ])('of %j are %j', (template, expected) => {
    expect(flags(template)).toEqual(expected);
  });

  it('count what `tpl` can reach, and the constraint in Chart.yaml', () => {
    expect(flags('', { a: [{ b: '{{ randAlpha 3 }}' }], big: 2n ** 60n })).toEqual(['mayGenerate']);
    expect(flags('', { '{{ lookup "a" }}': 1 })).toEqual(['usesLookup']);
    expect(flags('', {}, { 'files/a.conf': '{{ .Release.IsInstall }}', 'README.md': '{{ now }}' })).toEqual([
      'readsReleaseState',
    ]);
    expect(flags('', {}, { 'Chart.yaml': 'kubeVersion: ">=1.25"' })).toEqual(['readsCapabilities', 'readsVersion']);
  });

  it("count a URL in the values' schema, and not in another file", () => {
    const schema = '{"$schema": "https://example.com/a"}';
    expect(flags('', {}, { 'charts/a/values.schema.json': schema })).toEqual(['hasRemoteSchema']);
    expect(flags('', {}, { 'files/dashboard.json': schema })).toEqual([]);
  });

  it('take little time on a text made to be slow', () => {
    for (const unit of ['{{ "', '{{ "}}', '{{ `}}', 'a.', '{{ "a.', '\\"', '{{/*'])
      expect(flags(`{{ ${unit.repeat(100_000)}`)).toEqual([]);
  });
});

describe('the capabilities that matter to a chart', () => {
  const apis = ['v1/Pod', 'apps/v1/Deployment', 'a.one.io/v1/A', 'a.one.io/v1/B', 'two.io/v1/C'].map((api) => ({
    groupVersion: dirname(api),
    resources: [{ name: 'x', kind: api.split('/').at(-1)! }],
  }));
  const relevant = (template, values = {}) =>
    relevantCapabilities(traits(template, values), { kubernetesVersion: 'v1.30.0', apis });
  const has = (argument) => `{{ .Capabilities.APIVersions.Has ${argument} }}`;

  it.each([
    [has('"a.one.io/v1/B"'), {}, 'B'],
    [has('"a.one.io/v1"'), {}, 'A B'],
    [has('(printf "%s/v1" .Values.group)'), { group: 'two.io' }, 'Pod Deployment C'],
    [has('(printf "%s.one.io/v1" .Values.name)'), {}, 'Pod Deployment A B'],
    [has('(printf "two.%s/v1" .Values.end)'), {}, 'Pod Deployment A B C'],
    ['{{ range .Capabilities.APIVersions }}{{ end }}', {}, 'Pod Deployment A B C'],
  ])('of %s with %j are %s', (template, values, kinds) => {
    const { apis, kubernetesVersion } = relevant(template, values)!;
    expect(apis.flatMap(({ resources }) => resources.map(({ kind }) => kind)).join(' ')).toBe(kinds);
    expect([kubernetesVersion, apis[0]!.groupVersion]).toEqual(['', 'v1']);
  });

  it('are none, or only the version', () => {
    expect(relevant('{{ .Values.a }}')).toBeUndefined();
    expect(relevant('{{ .Capabilities.KubeVersion }}')).toEqual({ kubernetesVersion: 'v1.30.0', apis: [] });
  });
});

it.each(['ustar', 'gnu', 'pax'])('a long name is read from an archive in the %s format', (format) => {
  const [dir, path] = [folder(), `app/charts/${'a'.repeat(70)}/crds/${'b'.repeat(40)}.yaml`];
  mkdirSync(dirname(join(dir, path)), { recursive: true });
  writeFileSync(join(dir, path), 'text');
  const archive = execFileSync('tar', ['-cz', `--format=${format}`, 'app'], { cwd: dir });
  expect([...unpacked([['chart.tgz', archive]])]).toEqual([[path, Buffer.from('text')]]);
});
