import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { chartAccessFrom } from '../../../src/fleet/credentials/charts.js';
import { remoteFrom } from '../../../src/fleet/credentials/remotes.js';
import { SourceLoader } from '../../../src/source/loader.js';
import { issueCertificate } from '../../git/links.js';
import { cluster, configMap, yamlOf } from '../../support/manifests.js';
import { tool } from '../../support/tools.js';
import { filesOf } from '../fixtures.js';
import { CHART_YAML, chartOf, usePrograms } from '../programs.js';

const { paths, folder } = usePrograms();
const PASSWORD = 'registry-password';
/** The user "hub" with that password, as "htpasswd -nB" writes it. */
const HTPASSWD = 'hub:$2y$04$fTth0UZE8r/YAvecjmP6r.X3.7ZWTQatOBYwEVAaQ/S6nzIBEPita';
const LOGIN = `Basic ${Buffer.from(`hub:${PASSWORD}`).toString('base64')}`;
const closing = [];
const elsewhere = { host: '', logins: [] };
let dir, certificate, registry, repository;

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  closing.push(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

const write = (name, text) => (writeFileSync(join(dir, name), text), join(dir, name));

beforeAll(async () => {
  dir = folder();
  certificate = issueCertificate(dir, 'charts');
  const helm = (...args) => execFileSync(paths.helm, args, { cwd: dir, env: { HOME: dir }, stdio: 'pipe' });
  mkdirSync(join(dir, 'app/templates'), { recursive: true });
  write('app/Chart.yaml', CHART_YAML);
  write('app/templates/a.yaml', yamlOf(configMap('private')));
  helm('package', 'app');
  const archive = readFileSync(join(dir, 'app-1.0.0.tgz'));

  elsewhere.host = await listen(
    createServer(({ headers }, response) => (elsewhere.logins.push(headers.authorization), response.end(archive))),
  );
  repository = await listen(
    createTlsServer(certificate, ({ url, headers }, response) => {
      const [, top, file] = url.split('/');
      const urls = [top === 'mirrored' ? `http://${elsewhere.host}/app.tgz` : 'app.tgz'];
      const index = { apiVersion: 'v1', entries: { app: [{ apiVersion: 'v2', name: 'app', version: '1.0.0', urls }] } };
      if (headers.authorization !== (top === 'public' ? undefined : LOGIN)) response.writeHead(401).end();
      else response.end(file === 'index.yaml' ? JSON.stringify(index) : archive);
    }),
  );

  const free = createServer();
  registry = await listen(free);
  free.close();
  const config = {
    version: 0.1,
    storage: { inmemory: {} },
    http: { addr: registry, tls: { certificate: join(dir, 'charts.pem'), key: join(dir, 'charts.key') } },
    auth: { htpasswd: { realm: 'charts', path: write('htpasswd', HTPASSWD) } },
  };
  const server = spawn(await tool('docker-registry'), ['serve', write('registry.yaml', yamlOf(config))], {
    stdio: 'ignore',
  });
  closing.push(() => server.kill('SIGKILL'));
  const login = [`--ca-file=${certificate.caFile}`, '--username=hub', `--password=${PASSWORD}`];
  await vi.waitFor(() => helm('push', 'app-1.0.0.tgz', `oci://${registry}/ops`, ...login), {
    timeout: 60_000,
    interval: 200,
  });
}, 600_000);
afterAll(() => closing.forEach((close) => close()));

function credentials(prefix, password = PASSWORD) {
  write('token', `${password}\r\n`);
  return write('credentials.yaml', JSON.stringify([{ prefix, username: 'hub', tokenFile: 'token' }]));
}

/** The names of the Chart's objects, or the error. Each load has an empty cache. */
async function load(url, chartAccess) {
  const env = { PATH: process.env.PATH, GITMADA_CACHE_DIR: folder() };
  const chart = chartOf('web', { repository: url, chart: 'app', version: '1.0.0' });
  const files = filesOf({ 'a.yaml': yamlOf(chart, cluster('a')) });
  const { source, diagnostics } = await new SourceLoader({ env, chartAccess }).load(files);
  expect(JSON.stringify(diagnostics)).not.toContain(PASSWORD);
  return source ? [...source.templates.keys()].map((key) => key.split('/').at(-1)).join() : diagnostics[0].message;
}

const access = (...entry) => chartAccessFrom({ credentialsFile: credentials(...entry), caFile: certificate.caFile });

test.each([
  ['an HTTP repository', () => `https://${repository}/ops`],
  ['an OCI registry', () => `oci://${registry}/ops`],
])('%s gets the credential of its prefix, and no other', async (_, urlOf) => {
  const url = urlOf();
  expect(await load(url, access(url))).toBe('private');
  expect(await load(url, access(`${url}-old`))).toContain('add its URL to --credentials-file');
  expect(await load(url, access(url, 'an-expired-token'))).toContain('Check the username and token');
  expect(await load(url, chartAccessFrom({ credentialsFile: credentials(url) }))).toContain('unknown authority');
});

test("the hub's own token is used under --credential-prefix", async () => {
  const flags = {
    repo: `https://${registry}/ops/fleet.git`,
    username: 'hub',
    token: PASSWORD,
    caFile: certificate.caFile,
  };
  const url = `oci://${registry}/ops`;
  expect(await load(url, remoteFrom({ ...flags, credentialPrefix: `https://${registry}/ops` }).chartAccess)).toBe(
    'private',
  );
  expect(remoteFrom(flags).chartAccess(`${url}/app`, { plainHttp: false }).login).toBeUndefined();
});

test('a public repository that refuses the token of its prefix still works', async () => {
  expect(await load(`https://${repository}/public`, access(`https://${repository}`))).toBe('private');
});

test('an index that points to another server gets no credential sent there', async () => {
  expect(await load(`https://${repository}/mirrored`, access(`https://${repository}`))).toBe('private');
  expect(elsewhere.logins).toEqual([undefined]);
});

test.each([
  ['oci://registry.example.com', 'oci://registry.example.com/app', false, true],
  ['oci://registry.example.com', 'oci://registry.example.com/app', true, false],
  ['https://registry.example.com', 'oci://registry.example.com/app', true, false],
  ['http://registry.example.com', 'oci://registry.example.com/app', true, true],
  ['oci://127.0.0.1:5000', 'oci://127.0.0.1:5000/app', true, true],
  ['oci://registry.example.com', 'https://registry.example.com', false, false],
  ['https://charts.example.com', 'http://charts.example.com', false, false],
  ['oci://registry.example.com/ops', 'oci://registry.example.com/ops/../other/app', false, false],
])('the prefix %s for %s, with plainHttp %s: %s', (prefix, url, plainHttp, isSent) => {
  expect(access(prefix)(url, { plainHttp }).login?.password === PASSWORD).toBe(isSent);
});

test('a mistake in the credentials file is named with its line', async () => {
  const credentialsFile = write('wrong.yaml', `- prefix: oci://${registry}\n  password: ${PASSWORD}\n`);
  expect(await load(`oci://${registry}/ops`, chartAccessFrom({ credentialsFile }))).toContain('wrong.yaml:2');
});
