import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { upsertPlanComment } from '../../src/forge/comment.js';
import { commentTargetFrom, statusForgeFrom } from '../../src/forge/from-flags.js';
import { temporaryFolder } from '../git/fixtures.js';
import { FAR_HOST, forwardProxy, issueCertificate, tlsFront } from '../git/links.js';
import { TOKEN, startForge } from './servers.js';

const dir = temporaryFolder();
issueCertificate(dir, 'root');
const certificate = issueCertificate(dir, 'intermediate', 'root');
const write = (name, text) => (writeFileSync(join(dir, name), text), join(dir, name));
const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
const APP = {
  githubAppId: '1',
  githubAppKeyFile: write('app.pem', privateKey.export({ type: 'pkcs1', format: 'pem' })),
};
const REPO = `https://${FAR_HOST}/ops/fleet.git`;
const STATUS_KEY = { commit: 'c0ffee', branch: 'main', name: 'gitmada' };
const LIVE = { state: 'success', description: 'live' };
const { signal } = new AbortController();

/** A GitHub that only the proxy can reach, with a certificate from an intermediate CA. */
async function setUp() {
  const server = await startForge('github');
  const proxy = await forwardProxy((await tlsFront(Number(new URL(server.url).port), certificate)).port);
  const grant = { token: TOKEN, expires_at: new Date(Date.now() + 3_600_000).toISOString() };
  const expectApp = () =>
    server.faults.push(
      ({ url }) => url.pathname === '/api/v3/repos/ops/fleet/installation' && [200, { id: 7 }],
      ({ url }) => url.pathname === '/api/v3/app/installations/7/access_tokens' && [201, grant],
    );
  return { server, expectApp, env: { HTTPS_PROXY: proxy.host }, common: { repo: REPO, caFile: certificate.caFile } };
}

const inFile = (credential) => write('credentials.yaml', JSON.stringify([{ prefix: REPO, ...credential }]));

test.each([
  ['a token', () => ({ forge: 'github', token: TOKEN })],
  ['an App, which also tells which forge it is', () => APP],
  [
    'an App, beside git over ssh',
    () => ({
      ...APP,
      repo: `git@${FAR_HOST}:ops/fleet.git`,
      forgeUrl: `https://${FAR_HOST}/api/v3`,
      forgeProject: 'ops/fleet',
    }),
  ],
  [
    'an App in the credentials file',
    () => ({ forge: 'github', credentialsFile: inFile({ githubApp: { id: '1', keyFile: 'app.pem' } }) }),
  ],
  [
    'a token in the credentials file',
    () => ({ forge: 'github', credentialsFile: inFile({ tokenFile: write('token', TOKEN) }) }),
  ],
])('statuses and comments go through the proxy, trust --ca-file, and sign in with %s', async (_, flagsOf) => {
  const { server, expectApp, env, common } = await setUp();
  const flags = { ...common, ...flagsOf() };
  expectApp();
  await (await statusForgeFrom(flags, signal, env)).setStatus(STATUS_KEY, LIVE);
  expect(server.statuses).toMatchObject([LIVE]);
  expectApp();
  server.login = 'fleet[bot]';
  const target = await commentTargetFrom({ ...flags, pullRequest: 7 }, env);
  for (const markdown of ['one', 'two']) await upsertPlanComment({ ...target, path: '.', markdown });
  expect(server.comments).toMatchObject([{ body: expect.stringContaining('two') }]);
});

test('a forge whose CA is unknown names the flag', async () => {
  const { env } = await setUp();
  const forge = await statusForgeFrom({ repo: REPO, forge: 'github', token: TOKEN }, signal, env);
  await expect(forge.status(STATUS_KEY)).rejects.toThrow('--ca-file');
});

test("an App's failure is retried only if it is transient, and its token goes to no other server", async () => {
  const { server, env, common } = await setUp();
  const forge = await statusForgeFrom({ ...common, ...APP }, signal, env);
  server.faults.push(
    () => [502, {}],
    () => [404, {}],
  );
  await expect(forge.status(STATUS_KEY)).rejects.toMatchObject({ name: 'ForgeError', retryInMs: 0 });
  await expect(forge.status(STATUS_KEY)).rejects.toMatchObject({
    message: expect.stringContaining('installed'),
    retryInMs: undefined,
  });
  const elsewhere = { ...common, ...APP, forgeUrl: 'https://other.invalid/api/v3' };
  await expect(statusForgeFrom(elsewhere, signal, env)).rejects.toThrow('no token for https://other.invalid');
});
