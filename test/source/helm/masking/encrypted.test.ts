import { hash } from 'node:crypto';
import { beforeAll, describe, expect, it } from 'vitest';
import { canonicalJson } from '../../../../src/base/json.js';
import { parseYamlDocuments } from '../../../../src/base/yaml/index.js';
import { HubAgeKeys } from '../../../../src/secrets/keys.js';
import { SourceLoader } from '../../../../src/source/loader.js';
import { maskSopsValues } from '../../../../src/source/sops/mask.js';
import { expectNoTrace, useKeys } from '../../../secrets/keys.js';
import { secret } from '../../../support/secrets.js';
import { filesOf } from '../../fixtures.js';
import { CHART_YAML, chartOf, usePrograms } from '../../programs.js';
import {
  buildOptions,
  configMap,
  fieldsOf,
  filled,
  manifestsOf,
  mask,
  objectIn,
  requestFor,
  upgradeOf,
} from './rig.js';

usePrograms();
const { key, encrypt } = useKeys();
let withKey;
async function decrypterOf(name: string) {
  const [keys, own] = [await HubAgeKeys.read(key('hub').file), await HubAgeKeys.read(key(name).file)];
  return { open: (file) => keys.open(file), keyedHash: (value) => own.keyedHashes(value)[0] };
}
beforeAll(async () => void (withKey = buildOptions({ decrypter: await decrypterOf('hub') })));

const PASSWORD = 'Zq9!wombat-41';
const encryptAll = (text) => encrypt(text, { args: [] });

function requestWith(plain: string, template: string, files = {}) {
  const { text, encrypted }: any = maskSopsValues('secrets.yaml', encryptAll(plain));
  return requestFor(template, {
    files,
    chart: { encrypted: [encrypted] },
    values: parseYamlDocuments(text).documents[0]!.value,
  });
}

describe('a values file in which everything is encrypted', () => {
  const plain = `password: ${PASSWORD}\nmode: replication\nmetrics: true\nport: 5433\nreplicas: 3\ncpu: 750m\n`;
  const template = `${configMap('web', {
    encoded: '{{ print "user:" .Values.password | b64enc }}',
    sum: '{{ sha256sum .Values.password }}',
    start: '{{ trunc 1 .Values.password }}',
    dump: '{{ pick .Values "password" | toYaml | quote }}',
    port: '{{ .Values.port | quote }}',
    fixed: 'replication',
  })}{{ if eq .Values.mode "replication" }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web-replica}
spec: {replicas: {{ .Values.replicas }}, minReadySeconds: {{ .Values.port }}, resources: {limits: {cpu: {{ .Values.cpu }} }}}
{{ end }}{{ if .Values.metrics }}
${configMap('metrics', { path: '/metrics', login: '{{ upper .Values.password }}' })}{{ end }}`;
  const schema = { properties: { mode: { enum: ['standalone', 'replication'] }, password: { pattern: '!' } } };
  const files = { 'values.yaml': 'mode: standalone\nmetrics: false\n', 'values.schema.json': JSON.stringify(schema) };
  const hidden = ['dump', 'encoded', 'port', 'start', 'sum'].map((name) => `web/data/${name}`);
  let request, output;
  beforeAll(async () => void (output = await mask((request = requestWith(plain, template, files)), withKey)));

  it('hides every field that a value flows into, and nothing else', () => {
    const all = [
      'metrics/data/login',
      'web-replica/spec/minReadySeconds',
      'web-replica/spec/resources/limits/cpu',
      ...hidden,
    ];
    expect(fieldsOf(output, ({ sort }) => sort === 'encrypted')).toEqual(all);
    expectNoTrace([PASSWORD, PASSWORD.toUpperCase(), hash('sha256', PASSWORD)], { output: canonicalJson(output) });
    expect(objectIn(output, 'web-replica').spec.replicas).toBe(3);
    expect(output.warnings).toMatchObject([
      { code: 'EncryptedValueReadable', message: expect.stringMatching(/\/spec\/replicas of/) },
    ]);
  });

  it('gives a cluster the real values, with their types', async () => {
    const real = await filled(output, request, withKey);
    expect(objectIn(real, 'web').data).toMatchObject({ start: 'Z', port: '5433', sum: hash('sha256', PASSWORD) });
    expect(objectIn(real, 'web-replica').spec).toMatchObject({ replicas: 3, minReadySeconds: 5433 });
  });

  it('is rendered with stand-ins without a key, and says what that leaves open', async () => {
    const keyless = await mask(request);
    expect(keyless.hasStandIns).toBe(true);
    expect(fieldsOf(keyless)).toEqual(fieldsOf(output));
    expect(objectIn(keyless, 'web-replica').spec.replicas).toBe(1);
    expect(keyless.warnings!.map(({ message }) => message)).toEqual([
      expect.stringMatching(/^An encrypted value/),
      expect.stringMatching(/^The schema and the checks of Chart apps\/web are skipped/),
      expect.stringMatching(/depend on the encrypted mode\./),
    ]);
  });
});

it('makes no hash of an encrypted value that can be computed without the key of the hub', async () => {
  const request = requestWith(`password: ${PASSWORD}`, configMap('web', { a: '{{ .Values.password }}' }));
  const render = (options) => mask(request, options);
  const first = await render(withKey);
  const decrypter = await decrypterOf('other');
  const parts = ({ masked }) => masked.fields[0].token.split(':').slice(2, 4);
  const ours = parts(first);
  expect(parts(await render(buildOptions({ decrypter }))).filter((part) => ours.includes(part))).toEqual([]);
});

it('hides an encrypted value that an upgrade looks up', async () => {
  const value =
    '{{ with lookup "v1" "ConfigMap" "apps" "web" }}{{ .data.a }}{{ else }}{{ sha1sum .Values.password }}{{ end }}';
  const request = requestWith(`password: ${PASSWORD}`, configMap('web', { a: value }));
  const installed = await mask(request, withKey);
  expect(fieldsOf(installed)).toEqual(['web/data/a']);
  expect(await mask(upgradeOf(request, manifestsOf(installed)), withKey)).toEqual({
    ...installed,
    masked: { ...installed.masked, hadPrevious: true },
  });
});

it('hides what a chart cuts out of a key', async () => {
  const template = configMap('web', { a: '{{ regexFind "MII.*" .Values.key | sha1sum }}', b: 'x' });
  const request = requestWith('key: "-----BEGIN KEY-----\\nMIIwombat\\n-----END KEY-----"', template);
  expect(fieldsOf(await mask(request, withKey))).toEqual(['web/data/a']);
});

it('hides every field if the chart accepts no other value', async () => {
  const check = `{{ $_ := .Values.password | toString | sha1sum | regexFind "${hash('sha1', PASSWORD)}" | required "no" }}`;
  const request = requestWith(
    `password: ${PASSWORD}`,
    `${check}\n${configMap('web', { a: '{{ upper .Values.password }}', b: 'x' })}`,
  );
  expect(fieldsOf(await mask(request, withKey))).toEqual(['web/data/a', 'web/data/b']);
});

it.each([
  [/password becomes part of \/metadata\/name of a ConfigMap/, configMap('x{{ sha1sum .Values.password }}', {})],
  [/password becomes part of a name or a map key/, configMap('web', { '{{ sha1sum .Values.password }}': 'x' })],
  [
    /part of \/spec\/volume\/secretName/,
    `${configMap('web', {})}spec: {volume: {secretName: {{ sha1sum .Values.password }}}}`,
  ],
  [/: no such mode/, '{{ fail "no such mode" }}'],
  [/at templates\/all.yaml:1\. Its message is left out/, '{{ fail (sha1sum .Values.password) }}'],
])('refuses with %s, and quotes no value', async (message, template) => {
  const error = await mask(requestWith(`password: ${PASSWORD}`, template), withKey).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expectNoTrace([PASSWORD, hash('sha1', PASSWORD)], { message: error.message });
});

it('names the encrypted value that a schema refuses', async () => {
  const schema = { properties: { db: { properties: { password: { pattern: '^\\d+$' } } } } };
  const files = { 'values.schema.json': JSON.stringify(schema) };
  const request = requestWith(`db: {password: ${PASSWORD}, user: wallaby}`, configMap('web', {}), files);
  const { message } = await mask(request, withKey).catch((thrown) => thrown);
  expect(message).toContain("the chart's schema refuses db.password.");
  expectNoTrace([PASSWORD, 'wallaby'], { message });
});

describe('the loader', () => {
  const tree = (values, more = {}) => ({
    'app/Chart.yaml': CHART_YAML,
    'app/templates/a.yaml': configMap('web', {
      count: '"{{ len .Values.data.hosts }}"',
      host: '{{ last .Values.data.hosts }}',
    }),
    'release.yaml': chartOf('web', { path: 'app', valuesFiles: ['secrets.yaml'] }),
    'secrets.yaml': values,
    ...more,
  });
  const load = (files, options = {}) => new SourceLoader(options).load(filesOf(files));
  const plain = '# Hosts\ndata:\n  hosts:\n    # The first\n    - db.wombat\n';

  it('reads a file with comments and Windows line endings, and lists it for the hub to check', async () => {
    const { source, diagnostics } = await load(tree(encryptAll(plain).replaceAll('\n', '\r\n')), {
      decrypter: withKey.decrypter,
    });
    expect(diagnostics).toEqual([]);
    const { data }: any = source!.templates.get('/ConfigMap/apps/web')!.variants[0].manifest;
    expect(data).toEqual({ count: '1', host: expect.stringMatching(/^ENC\[gitmada:encrypted:/) });
    expect(source!.encrypted!.map(({ file }) => file)).toEqual(['secrets.yaml']);
  });

  it('tries again later if the hub lacks the key', async () => {
    const keyless = await HubAgeKeys.read(undefined);
    const { diagnostics } = await load(tree(encryptAll(plain)), {
      decrypter: { ...withKey.decrypter, open: (file) => keyless.open(file) },
    });
    expect(diagnostics).toMatchObject([{ code: 'MissingAgeKey', file: 'secrets.yaml', transient: true }]);
  });

  it("does not take a Notifier's Secret for a values file, even with its keys renamed", async () => {
    const notifiers = encrypt(secret('chat', { url: 'https://chat.invalid' }, { type: 'gitmada.io/notifier' }));
    const { diagnostics } = await load(tree(notifiers.replace(/^(kind|type|apiVersion):/gm, 'x$1:')));
    expect(diagnostics).toMatchObject([{ code: 'StrayEncryptedValue', file: 'secrets.yaml' }]);
  });
});
