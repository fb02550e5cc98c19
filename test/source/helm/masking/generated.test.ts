import { execFileSync } from 'node:child_process';
import { X509Certificate, hash } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { rewriteCalls } from '../../../../src/source/helm/masking/calls.js';
import { CHART_YAML, usePrograms } from '../../programs.js';
import { configMap, fieldsOf, filled, manifestsOf, mask, objectIn, requestFor, upgradeOf } from './rig.js';

const { folder } = usePrograms();
const decoded = (text) => Buffer.from(text, 'base64').toString();

describe('a chart that generates values', () => {
  const template = (password = 'randAlphaNum 12') => `
{{- $old := lookup "v1" "Secret" .Release.Namespace "login" }}
{{- $password := ${password} }}{{ if $old }}{{ $password = b64dec $old.data.password }}
{{- else if .Release.IsUpgrade }}{{ fail "give the current password" }}{{ end }}
{{- $key := genPrivateKey "ed25519" }}{{ $ca := genCAWithKey "ca" 1 $key }}
{{- if $old }}{{ $ca = buildCustomCert $old.data.cert $old.data.key }}{{ end }}
{{- $job := print "migrate-" (randAlpha 5 | lower) }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data: {password: {{ b64enc $password }}, cert: {{ b64enc $ca.Cert }}, key: {{ b64enc $ca.Key }}}
stringData: {user: admin, job: {{ $job }}, url: "db://{{ $password }}@{{ .Values.host }}/{{ $job }}"}
---
apiVersion: batch/v1
kind: Job
metadata: {name: {{ $job }}}
spec: {parallelism: {{ randInt 2 9 }}}
${configMap('web', { sum: '{{ sha256sum $password }}', job: '{{ $job }}', roll: '{{ randAlpha 5 }}' })}
${configMap('once\n  annotations: {helm.sh/hook: pre-install}', { word: '{{ randAlpha 5 }}' })}`;
  const request = requestFor(template(), { values: { host: 'one' } });
  const upgrade = (values, text = template()) => upgradeOf(requestFor(text, { values }), manifestsOf(installed));
  const kept = [
    'login/data/cert',
    'login/data/key',
    'login/data/password',
    'login/data/url',
    'web/data/sum',
    'once/data/word',
  ];
  let installed;
  beforeAll(async () => void (installed = await mask(request)));

  it('has a token in each field that holds one, and stable names and counts', () => {
    expect(fieldsOf(installed)).toEqual([...kept, 'web/data/roll'].sort());
    const { job } = objectIn(installed, 'web').data;
    expect(job).toMatch(/^migrate-[a-z]{5}$/);
    expect(objectIn(installed, job).spec).toEqual({ parallelism: 2 });
    expect(decoded(objectIn(installed, 'login').data.job)).toBe(job);
  });

  it('gives the same objects as an upgrade, and tells which fields that generates anew', async () => {
    const upgraded = await mask(upgrade({ host: 'one' }));
    expect(upgraded.objects).toEqual(installed.objects);
    expect(fieldsOf(upgraded, ({ isRenewed }) => isRenewed)).toEqual(['web/data/roll']);
  });

  it('gives a cluster real values that agree with each other and with the stable names', async () => {
    const real = await filled(installed, request);
    const [{ password, cert, url }, { sum, job }] = ['login', 'web'].map((name) => objectIn(real, name).data);
    expect(decoded(url)).toBe(`db://${decoded(password)}@one/${job}`);
    expect(sum).toBe(hash('sha256', decoded(password)));
    expect(new X509Certificate(decoded(cert)).subject).toBe('CN=ca');
  });

  it('masks a password that a new version only looks up', async () => {
    expect(fieldsOf(await mask(upgrade({ host: 'one' }, template('"fixed"'))))).toEqual(fieldsOf(installed));
  });
});

it('finds draws that could agree by chance, and the clock at any granularity, even in an archive', async () => {
  const drawn = {
    bit: '{{ randInt 0 2 | quote }}',
    digit: '{{ 1 | randNumeric | quote }}',
    letter: '{{ randAlphaNum 8 | upper | trunc 1 }}',
    digits: '{{ regexReplaceAll "\\\\D" (randAlphaNum 9) "" | quote }}',
    byte: '{{ randBytes 1 | quote }}',
    uuid: '{{ uuidv4 | trunc 1 | quote }}',
    shuffled: '{{ shuffle "ab" }}',
    picked: '{{ index (list "a" "b") (randInt 0 2) }}',
    year: '{{ now.Year | quote }}',
    helm2: '{{ date "2006" .Release.Time | quote }}',
    fromValues: '{{ tpl (toYaml .Values.given) . | quote }}',
    fromDefaults: '{{ tpl .Values.own . | quote }}',
  };
  const template = configMap('web', {
    ...drawn,
    literal: '{{ .Values.own | sha256sum }}',
    text: '"{{ `{{ now }}` }}"',
  });
  const dir = folder();
  mkdirSync(join(dir, 'app/templates'), { recursive: true });
  const files = {
    'Chart.yaml': CHART_YAML,
    'values.yaml': 'own: "é {{ now | date \\"Jan\\" }}"',
    [`templates/${'long'.repeat(30)}.yaml`]: template,
  };
  for (const [path, text] of Object.entries(files)) writeFileSync(join(dir, 'app', path), text);
  execFileSync('tar', ['-czf', 'app.tgz', 'app'], { cwd: dir });
  const inputs = { contents: new Map(), files: new Map([['chart.tgz', readFileSync(join(dir, 'app.tgz'))]]) };
  const output = await mask(requestFor('', { inputs, values: { given: { at: '{{ now | date "2006" }}' } } }));
  expect(fieldsOf(output)).toEqual(
    Object.keys(drawn)
      .map((key) => `web/data/${key}`)
      .sort(),
  );
  expect(objectIn(output, 'web').data.text).toBe('{{ now }}');
});

it("fixes the order of a map's keys and values, in real renders too", async () => {
  const values = { map: Object.fromEntries([...'hgfedcba'].map((key) => [key, key.toUpperCase()])) };
  const lists = { keys: '{{ keys .Values.map | join "" }}', values: '{{ values .Values.map | join "" }}' };
  const same =
    '{{ $a := dict }}{{ range values (dict "a" $a) }}{{ $_ := set . "n" 10000000 }}{{ end }}n{{ values $a }}';
  const request = requestFor(configMap('web', { ...lists, same, drawn: `${lists.keys}-{{ randAlpha 9 }}` }), {
    values,
  });
  const { data } = objectIn(await filled(await mask(request), request), 'web');
  expect(data).toEqual({
    keys: 'abcdefgh',
    values: 'ABCDEFGH',
    same: 'n[10000000]',
    drawn: expect.stringMatching(/^abcdefgh-\w{9}$/),
  });
});

it.each([
  [/^The presence of ConfigMap web /, `{{ if randInt 0 2 }}\n${configMap('web', {})}{{ end }}`],
  [/tells apart the names/, `{{ range until 2 }}\n${configMap('web-{{ randAlpha 5 | lower }}', {})}{{ end }}`],
  [/^\/metadata\/name of/, configMap('web-{{ genPrivateKey "ed25519" | sha1sum }}', {})],
  [
    /placeholder/,
    configMap('web', { a: `"ENC[gitmada:generated:${['a'.repeat(12), 'a'.repeat(20), 'a'.repeat(12)].join(':')}]"` }),
  ],
])('refuses with %s', async (message, template) => {
  await expect(mask(requestFor(template))).rejects.toThrow(message);
});

it.each([
  ['{{ f 1 -}} f', '{{ f 1  | r -}} f'],
  ['{{ g (f (f 1) 2) | h }}', '{{ g (f (f 1 | r ) 2 | r ) | h }}'],
  ['{{ t (g . "a b").x $ }}', '{{ t ((g . "a b").x | a) $ }}'],
  ['{{ .f $f "}} f" `\n{{ f }}` \'"\' }}{{- /* }} {{ f */ -}}{{ f', undefined],
])('rewrites the calls in %j', (text, expected = text) => {
  expect(rewriteCalls(text, (name) => ({ f: { result: 'r' }, t: { firstArgument: 'a' } })[name])).toBe(expected);
});
