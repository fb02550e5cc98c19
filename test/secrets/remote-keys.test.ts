import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { delimiter, dirname } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { RemoteKeys } from '../../src/secrets/remote-keys.js';
import { decryptWithSops } from '../../src/secrets/sops-program.js';
import { SourceLoader } from '../../src/source/loader.js';
import { filesOf } from '../source/fixtures.js';
import { yamlOf } from '../support/manifests.js';
import { ONLY_DATA, base64, secret } from '../support/secrets.js';
import { tool } from '../support/tools.js';
import { expectNoTrace, readSecrets, useKeys } from './keys.js';

const { key, encrypt, write } = useKeys();
const PASSWORD = 'correct-horse-battery-staple';
const env = { VAULT_ADDR: '', VAULT_TOKEN: 'the-root-token', AWS_EC2_METADATA_DISABLED: 'true', PATH: '' };
const closing = [];

async function serve(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const close = () => server.close().closeAllConnections();
  closing.push(close);
  return { url: `http://127.0.0.1:${server.address().port}`, close };
}

beforeAll(async () => {
  const [program, free] = [await tool('vault'), await serve(() => undefined)];
  free.close();
  env.VAULT_ADDR = free.url;
  env.PATH = [await tool('sops'), await tool('kustomize')].map(dirname).join(delimiter);
  const flags = [`-dev-listen-address=${new URL(free.url).host}`, `-dev-root-token-id=${env.VAULT_TOKEN}`];
  const vault = spawn(program, ['server', '-dev', '-dev-no-store-token', ...flags], { stdio: 'ignore', env: {} });
  closing.push(() => vault.kill('SIGKILL'));
  const post = async (path, body) => {
    const request = { method: 'POST', headers: { 'x-vault-token': env.VAULT_TOKEN }, body: JSON.stringify(body) };
    expect((await fetch(`${env.VAULT_ADDR}/v1/${path}`, request)).ok).toBe(true);
  };
  await vi.waitFor(() => post('sys/mounts/transit', { type: 'transit' }), { timeout: 120_000, interval: 200 });
  await post('transit/keys/fleet', {});
}, 600_000);
beforeEach(() => Object.entries(env).forEach(([name, value]) => vi.stubEnv(name, value)));
afterEach(() => vi.unstubAllEnvs());
afterAll(() => closing.forEach((close) => close()));

const transit = () => `${env.VAULT_ADDR}/v1/transit/keys/fleet`;
const simple = () => secret('db', { password: PASSWORD });
const toVault = (content = simple(), { args = ONLY_DATA, ...more } = {}) =>
  encrypt(content, { to: [], args: ['--hc-vault-transit', transit(), ...args], env, ...more });
const fileOf = async (text) => (await readSecrets(text, key('hub').file)).source.encrypted[0];

test('a file whose key is in Vault gives the same Secrets as with age, on a hub with no age key', async () => {
  const odd = {
    a: '007',
    b: 'true',
    c: ' x\n\ny \r\n',
    d: '',
    e: 'null',
    f: 'é😀\0',
    g: 'w '.repeat(200),
    'h.i': '1e3',
  };
  const extras = { immutable: true, metadata: { name: 'other', generation: 1.5e21, annotations: { a: '', b: 'é' } } };
  const text = `${yamlOf(secret('db', { password: PASSWORD, ...odd }), { ...secret('other', odd), ...extras })}`;
  for (const args of [ONLY_DATA, [...ONLY_DATA, '--mac-only-encrypted']]) {
    const { secrets, errors } = await readSecrets(toVault(text, { args }), undefined);
    expect(errors).toEqual([]);
    expect(secrets.db.password).toBe(base64(PASSWORD));
    expect(secrets).toEqual((await readSecrets(encrypt(text), key('hub').file)).secrets);
  }
});

test('a .env file can have its key in Vault', async () => {
  const files = {
    'kustomization.yaml': yamlOf({ secretGenerator: [{ name: 'db', envs: ['db.env'] }] }),
    'db.env': toVault(`PASSWORD=${PASSWORD}\n`, { name: 'db.env', args: [] }),
  };
  const { secrets } = await readSecrets(files, undefined, new SourceLoader({ env }));
  expect(Object.values(secrets)).toEqual([{ PASSWORD: base64(PASSWORD) }]);
});

test('a key that is split between age and Vault needs both', async () => {
  const groups = [{ age: [key('hub').recipient] }, { hc_vault: [transit()] }];
  const config = write('groups.yaml', yamlOf({ creation_rules: [{ key_groups: groups }] }));
  const text = encrypt(simple(), { to: [], args: ['--config', config, ...ONLY_DATA], env });
  expect((await readSecrets(text, key('hub').file)).secrets).toEqual({ db: { password: base64(PASSWORD) } });
  expect((await readSecrets(text, key('alice').file)).errors).toMatchObject([{ code: 'SopsKeyUnavailable' }]);
});

test('a file whose key is in AWS KMS is opened with the credentials of the hub', async () => {
  const signatures = [];
  const kms = await serve((request, response) => {
    signatures.push(request.headers.authorization);
    response.end(JSON.stringify({ Plaintext: dataKey }));
  });
  const text = toVault();
  const ciphertext = /enc: (vault:\S+)/.exec(text)[1];
  const request = {
    method: 'POST',
    headers: { 'x-vault-token': env.VAULT_TOKEN },
    body: JSON.stringify({ ciphertext }),
  };
  const dataKey = (await (await fetch(`${env.VAULT_ADDR}/v1/transit/decrypt/fleet`, request)).json()).data.plaintext;
  const entry =
    '{arn: "arn:aws:kms:eu-west-1:111122223333:alias/fleet", enc: eA==, created_at: "2026-01-01T00:00:00Z"}';
  const aws = { AWS_ENDPOINT_URL: kms.url, AWS_ACCESS_KEY_ID: 'HUB', AWS_SECRET_ACCESS_KEY: 'secret' };
  for (const [name, value] of Object.entries(aws)) vi.stubEnv(name, value);
  const { secrets } = await readSecrets(text.replace(/hc_vault:\n( {5,}.*\n)+/, `kms: [${entry}]\n`), undefined);
  expect(secrets).toEqual({ db: { password: base64(PASSWORD) } });
  expect(signatures).toEqual([expect.stringContaining('Credential=HUB/')]);
});

test('a file that was edited after encryption is refused', async () => {
  const text = toVault();
  for (const edited of [text.replace('name: db', 'name: other'), text.replace('password:', 'other:')])
    expect((await readSecrets(edited, undefined)).errors).toMatchObject([{ code: 'SopsTampered', file: 's.yaml' }]);
});

test("the hub's token goes to no Vault but its own", async () => {
  const requests = [];
  const other = await serve((request, response) => (requests.push(request.url), response.writeHead(403).end()));
  const text = toVault();
  const entry = /hc_vault:\n(( {5,}.*\n)+)/.exec(text)[1];
  const elsewhere = entry.replace(env.VAULT_ADDR, other.url);
  const { errors } = await readSecrets(text.replace(entry, elsewhere), undefined);
  expect(errors).toMatchObject([{ code: 'SopsKeyUnavailable', message: expect.stringContaining('VAULT_ADDR') }]);
  expect((await readSecrets(text.replace(entry, elsewhere + entry), undefined)).errors).toEqual([]);
  expect(requests).toEqual([]);
});

test('a wrong token, a missing program and a Vault that hangs each say what to do', async () => {
  const text = toVault();
  const silent = await serve(() => undefined);
  const hanging = await fileOf(text);
  hanging.keyGroups.groups[0].hc_vault[0].vault_address = silent.url;
  const why = async (file, more, timeLimitMs = 60_000) =>
    (await decryptWithSops(file, { env: { ...env, ...more }, identities: [], timeLimitMs })).why;
  const denied = await why(await fileOf(text), { VAULT_TOKEN: 'an-expired-token' });
  expect(denied).toMatch(/permission denied.*Check the hub's credentials/);
  expectNoTrace(['an-expired-token', PASSWORD], { denied });
  expect(await why(await fileOf(text), { PATH: '/nowhere' })).toContain('Install it');
  expect(await why(hanging, { VAULT_ADDR: silent.url }, 300)).toContain('no answer after 0.3 s');
});

test('a failure is tried again in the background, and a success is never asked for again', async () => {
  const file = await fileOf(toVault());
  const changing = { ...env, VAULT_TOKEN: 'wrong' };
  let elapsed = 0;
  const keys = new RemoteKeys([], changing, { elapsed: () => elapsed });
  expect(await keys.open(file)).toMatchObject({ failure: 'Unavailable' });
  changing.VAULT_TOKEN = env.VAULT_TOKEN;
  elapsed += 10_000;
  expect(await keys.open(file)).toMatchObject({ failure: 'Unavailable' });
  await vi.waitFor(async () => expect(await keys.open(file)).toHaveProperty('plaintexts'), { timeout: 60_000 });
  changing.PATH = '/nowhere';
  elapsed += 3_600_000;
  expect(await keys.open(file)).toHaveProperty('plaintexts');
});

test('a file that a kustomization builds again is not opened again', async () => {
  const loader = new SourceLoader({ env });
  const text = toVault();
  const fileWith = async (namePrefix) => {
    const files = filesOf({ 'kustomization.yaml': yamlOf({ resources: ['s.yaml'], namePrefix }), 's.yaml': text });
    return (await loader.load(files)).source.encrypted[0];
  };
  expect(await fileWith('a-')).toBe(await fileWith('b-'));
});
