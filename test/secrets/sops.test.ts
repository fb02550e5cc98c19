import { delimiter, dirname } from 'node:path';
import { describe, expect, test } from 'vitest';
import { objectAt } from '../../src/base/json.js';
import { parseYamlDocuments } from '../../src/base/yaml/index.js';
import { readIdentities } from '../../src/crypto/age.js';
import { foldSecret } from '../../src/kinds/secret.js';
import { SourceLoader } from '../../src/source/loader.js';
import { cluster, configMap, yamlOf } from '../support/manifests.js';
import { tool } from '../support/tools.js';
import { expectNoTrace, readSecrets, useKeys } from './keys.js';
import { ONLY_DATA, base64, secret } from '../support/secrets.js';

const { key, encrypt, decrypt, write } = useKeys();
const PASSWORD = 'correct-horse-battery-staple';

const read = (files, loader = undefined) => readSecrets(files, key('hub').file, loader);

const bySops = (text, name) =>
  Object.fromEntries(
    parseYamlDocuments(decrypt(text, name))
      .documents.flatMap(({ value }) => value.items ?? [value])
      .filter(({ kind }) => kind === 'Secret')
      .map((each) => [each.metadata.name, objectAt(foldSecret(each), 'data')]),
  );

const RICH = `# The database
apiVersion: v1
kind: Secret
metadata:
  name: db # as the chart expects
  labels: {tier: "yes"}
immutable: false
stringData:
  # rotated each spring
  password: ${PASSWORD} # not this one
  "10": ten
  "2": two
  empty: ""
  day: 2020-01-02
  pem: |
    über
      "zwei": 🔑
data:
  raw: ${base64(Buffer.from([0, 255, 254, 10]))}
  nothing: null
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: values}
spec:
  numbers: [0644, -7, 1.50, 1e21, 1.5e-7, -2.5e30, 123456789.25, 9223372036854775807]
  others: [true, False, ~, yes, "true", "1e+21", 2020-01-02T03:04:05.5+02:00, [], {}]
  shared: &shared {a: b}
  again: *shared
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Secret, metadata: {name: listed}, stringData: {a: b}}
`;
const simple = (rest = {}) => secret('db', { password: PASSWORD, user: 'app' }, { type: 'Opaque', ...rest });

describe('what sops writes is read as sops reads it', () => {
  const marked = yamlOf(simple()).replace('  password', '  # sops:enc\n  password');
  test.each([
    ['documents, comments and every type', RICH, {}],
    ['a MAC of encrypted values only', RICH, { args: [...ONLY_DATA, '--mac-only-encrypted'] }],
    ['several recipients', RICH, { to: ['alice', 'hub', 'bob'] }],
    ['JSON', JSON.stringify(simple({ immutable: true })), { name: 'plain.json' }],
    ['unencrypted_regex', simple(), { args: ['--unencrypted-regex', '^(apiVersion|kind|metadata|type|user)$'] }],
    ['encrypted_suffix', simple(), { args: ['--encrypted-suffix', 'word'] }],
    ['encrypted_comment_regex', marked, { args: ['--encrypted-comment-regex', 'sops:enc'] }],
  ])('%s', async (_, content, options) => {
    const text = encrypt(content, options);
    const { secrets, errors, source } = await read({ [options.name ?? 's.yaml']: text });
    expect(errors).toEqual([]);
    expect(secrets).toEqual(bySops(text, options.name));
    expect(secrets.db.password).toBe(base64(PASSWORD));
    expect(source.templates.get('/Secret/default/db').variants[0].manifest).not.toHaveProperty('sops');
  });

  test('saved on Windows, it gives the same tokens on the same lines', async () => {
    const text = encrypt(RICH);
    const [clean, saved] = [await read(text), await read(`\uFEFF${text.replaceAll('\n', '\r\n')}`)];
    expect(saved.problems).toEqual([]);
    expect([...saved.source.templates.values()]).toEqual([...clean.source.templates.values()]);
    const { line } = clean.source.templates.get('example.com/Widget/default/values').variants[0].location;
    expect(text.split('\n')[line - 1]).toBe('apiVersion: example.com/v1');
  });

  test('a SOPS file that holds no manifests needs no key', async () => {
    const other = encrypt({ token: 'x' }, { to: ['alice'], args: [] });
    expect((await read({ 'terraform.yaml': other, 's.yaml': encrypt(simple()) })).problems).toEqual([]);
  });

  test('Kustomize edits the Secret after its MAC is checked, and cannot copy from it', async () => {
    const PATH = [dirname(await tool('kustomize')), process.env.PATH].join(delimiter);
    const build = (text, more = {}) =>
      read(
        {
          'app/kustomization.yaml': yamlOf({ resources: ['s.yaml', 'c.yaml'], namePrefix: 'eu-', ...more }),
          'app/s.yaml': text,
          'app/c.yaml': yamlOf(configMap('app')),
        },
        new SourceLoader({ env: { PATH } }),
      );
    const text = encrypt(simple());
    expect((await build(text)).secrets).toEqual({ 'eu-db': { password: base64(PASSWORD), user: base64('app') } });
    const commented = encrypt(yamlOf(simple()).replace('stringData:\n', '$&  # Changed in May\n'));
    expect(commented).toContain('type:comment');
    expect((await build(commented)).secrets).toEqual((await build(text)).secrets);
    const emptied = text.replace(/^stringData:\n( .*\n)+/m, '');
    expect((await build(emptied)).errors).toMatchObject([{ code: 'SopsTampered', file: 'app/s.yaml' }]);
    const replacements = [
      {
        source: { kind: 'Secret', fieldPath: 'stringData.password' },
        targets: [{ select: { kind: 'ConfigMap' }, fieldPaths: ['data.key'] }],
      },
    ];
    expect((await build(text, { replacements })).errors).toMatchObject([{ code: 'StrayEncryptedValue' }]);
  }, 600_000);
});

describe('a file that sops refuses is refused', () => {
  const valueOf = (text, name) => new RegExp(`${name}: (ENC.*)`).exec(text)[1];
  test.each([
    ['a new name', (text) => text.replace('name: db', 'name: other')],
    ['a removed value', (text) => text.replace(/ +user: .*\n/, '')],
    ['no values left', (text) => text.replace(/^stringData:\n( .*\n)+/m, '')],
    ['an added value', (text) => text.replace('stringData:\n', 'stringData:\n    more: x\n')],
    ['a value under another key', (text) => text.replace(valueOf(text, 'user'), valueOf(text, 'password'))],
    ['a value of another file', (text) => text.replace(valueOf(text, 'user'), valueOf(encrypt(simple()), 'user'))],
    ['a changed byte', (text) => text.replace(/(password: \S+?data:)(.)/, (_, a, b) => a + (b === 'A' ? 'B' : 'A'))],
    ['a cut value', (text) => text.replace(/(user: .*),tag.*/, '$1')],
    ['another time', (text) => text.replace(/lastmodified: "\d{4}/, 'lastmodified: "1999')],
    ['a narrower MAC', (text) => text.replace('    version:', '    mac_only_encrypted: true\n    version:')],
    ['an added document', (text) => `${text}---\n${yamlOf(configMap('more'))}`],
  ])('%s', async (_, edit) => {
    const text = edit(encrypt(simple()));
    expect(() => decrypt(text)).toThrow();
    const { errors, secrets } = await read(text);
    expect(errors).toMatchObject([{ code: 'SopsTampered', file: 's.yaml', line: expect.any(Number) }]);
    expectNoTrace([PASSWORD], { result: JSON.stringify([errors, secrets]) });
  });
});

describe('what cannot be used says how to fix it', () => {
  const regex = "encrypted_regex: '^(data|stringData)$'";
  test.each([
    ['everything encrypted', () => encrypt(simple(), { args: [] }), 'EncryptedField', regex],
    ['metadata', () => encrypt(simple(), { args: ['--encrypted-regex', 'name'] }), 'EncryptedField', regex],
    ['a ConfigMap', () => encrypt(configMap('app')), 'EncryptedField', 'Make this object a Secret'],
    ['a number', () => encrypt(secret('db', { pin: 1234 })), 'WrongType', 'Quote it'],
    ['a boolean', () => encrypt(secret('db', { on: true })), 'WrongType', 'Quote it'],
    ['data', () => encrypt(secret('db', undefined, { data: { a: PASSWORD } })), 'InvalidValue', 'must be base64'],
    ['another key', () => encrypt(simple(), { to: ['alice'] }), 'MissingAgeKey', 'sops updatekeys'],
    ['no age key', () => encrypt(simple()).replace('    age:', '    pgp:'), 'UnsupportedSopsKeys', 'no age recipient'],
    [
      'ciphertext in base64',
      () => yamlOf(secret('db', undefined, { data: { a: base64(/ENC.*/.exec(encrypt(simple()))[0]) } })),
      'StrayEncryptedValue',
      'SOPS ciphertext',
    ],
    [
      'a private key as a recipient',
      () => yamlOf(cluster('a', { annotations: { 'gitmada.io/age-recipients': /AGE-.*/.exec(key('a').text)[0] } })),
      'InvalidAnnotation',
      'age-keygen -y',
    ],
  ])('%s', async (_, text, code, fix) => {
    const { errors } = await read(text());
    expect(errors).toMatchObject([{ code, file: 's.yaml', message: expect.stringContaining(fix) }]);
    expectNoTrace([PASSWORD, 'AGE-SECRET-KEY'], { errors: JSON.stringify(errors) });
  });

  test('a rendered Secret that was committed', async () => {
    const { source } = await read(encrypt(simple()));
    const { errors } = await read(yamlOf(source.templates.get('/Secret/default/db').variants[0].manifest));
    expect(errors).toMatchObject([{ code: 'StrayEncryptedValue' }]);
  });

  test('a key file, without quoting it', async () => {
    const [identity] = await readIdentities(key('hub').file);
    for (const file of [write('cut.key', identity.slice(0, -1)), identity]) {
      const { message } = await readIdentities(file).catch((error) => error);
      expect(message).toMatch(/Line 1 of|is a key, not a file/);
      expect(message).not.toContain(identity.slice(16, 40));
    }
  });
});

describe('files of a secretGenerator', () => {
  const ENV = `# The database\nPASSWORD=${PASSWORD}\nQUOTED="a b=c"\nLINES=a\\nb\nEMPTY=\nHOST_unencrypted=db\n`;
  const encryptEnv = (text = ENV) => encrypt(text, { name: 'db.env', args: [] });
  const build = async (files, kustomization) => {
    const loader = new SourceLoader({ env: { PATH: dirname(await tool('kustomize')) } });
    const options = { generatorOptions: { disableNameSuffixHash: true }, ...kustomization };
    return read({ 'kustomization.yaml': yamlOf(options), ...files }, loader);
  };
  const fromEnv = (text) => build({ 'db.env': text }, { secretGenerator: [{ name: 'db', envs: ['db.env'] }] });

  test.each([
    ['as SOPS wrote it', () => encryptEnv()],
    ['checked out on Windows', () => `\ufeff${encryptEnv().replaceAll('\n', '\r\n')}`],
    ['written on Windows', () => encryptEnv(ENV.replaceAll('\n', '\r\n').replace(/(EMPTY=|=db)\r/g, '$1'))],
  ])('an encrypted .env file, %s, gives what the plain one does', async (_, text) => {
    const { secrets, errors, source } = await fromEnv(text());
    expect(errors).toEqual([]);
    expect(secrets.db.PASSWORD).toBe(base64(PASSWORD));
    expect(secrets).toEqual((await fromEnv(ENV)).secrets);
    expectNoTrace([PASSWORD], { templates: JSON.stringify([...source.templates]) });
  });

  test.each([
    ['an added line', (text) => `MORE=x\n${text}`],
    ['a renamed key', (text) => text.replace('PASSWORD=', 'OTHER=')],
    ['a merge conflict', (text) => `<<<<<<< HEAD\n${text}`],
    ['a path from a manifest', (text) => text.replace('PASSWORD=', 'stringData:url=')],
  ])('an encrypted .env file with %s is refused', async (_, change) => {
    expect((await fromEnv(change(encryptEnv()))).errors).toMatchObject([{ code: 'SopsTampered', file: 'db.env' }]);
  });

  test('an encrypted .env file cannot fill a ConfigMap', async () => {
    const { errors } = await build({ 'a.env': encryptEnv() }, { configMapGenerator: [{ name: 'a', envs: ['a.env'] }] });
    expect(errors).toMatchObject([{ code: 'StrayEncryptedValue' }]);
  });

  test('a file that is encrypted whole becomes one value', async () => {
    const plain = `first\r\n${PASSWORD}\n`;
    const files = { 'tls.key': encrypt(plain, { name: 'tls.key', args: [] }) };
    const { secrets } = await build(files, { secretGenerator: [{ name: 'tls', files: ['tls.key'] }] });
    expect(secrets).toEqual({ tls: { 'tls.key': base64(plain) } });
  });
});
