import { mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { loadCredentials } from '../../src/kube/credentials.js';
import { KubeTransport } from '../../src/kube/transport.js';
import { systemClock } from '../../src/runtime/clock.js';
import { serve, temporaryFolder } from '../git/fixtures.js';
import { FAR_HOST, forwardProxy, issueCertificate, tlsFront } from '../git/links.js';

const dir = temporaryFolder();
issueCertificate(dir, 'root');
const [ours, sibling] = ['ours', 'sibling'].map((name) => issueCertificate(dir, name, 'root'));
afterEach(() => void vi.unstubAllEnvs());

function write(name: string, config: object) {
  writeFileSync(join(dir, name), JSON.stringify(config));
  return join(dir, name);
}

const kubeconfigOf = (cluster: object, user: object = { token: 't' }) => ({
  'current-context': 'x',
  contexts: [{ name: 'x', context: { cluster: 'x', user: 'x' } }],
  clusters: [{ name: 'x', cluster }],
  users: [{ name: 'x', user }],
});

/** Starts a TLS server that responds with the request's headers. */
async function echoPort() {
  const url = await serve((request, response) => response.end(JSON.stringify(request.headersDistinct)));
  return (await tlsFront(Number(new URL(url).port), ours)).port;
}

async function ask(choice: object) {
  const transport = new KubeTransport(loadCredentials(choice, systemClock), systemClock);
  onTestFinished(() => transport.close());
  return transport.json({ method: 'GET', path: '/version', stallTimeoutMs: 60_000 });
}

describe.each(['a token', 'a password', 'a proxy-url'])('a kubeconfig with %s', (way) => {
  async function askWith(caFile: string, more = {}) {
    const port = await echoPort();
    const route =
      way === 'a proxy-url'
        ? { server: `https://${FAR_HOST}`, 'proxy-url': `http://${(await forwardProxy(port)).host}` }
        : { server: `https://127.0.0.1:${port}` };
    const user = way === 'a password' ? { username: 'u', password: 'p' } : { token: 't' };
    const config = kubeconfigOf({ ...route, 'certificate-authority': caFile }, { ...user, ...more });
    return ask({ kubeconfig: write('config', config) });
  }

  it('trusts an intermediate CA, and no other from the same root', async () => {
    expect(await askWith(ours.caFile)).toHaveProperty('authorization');
    await expect(askWith(sibling.caFile)).rejects.toThrow('certificate');
  });

  it('impersonates a user with its uid, groups and extras', async () => {
    const as = { as: 'me', 'as-uid': '7', 'as-groups': ['a', 'b'], 'as-user-extra': { 'a.io/b': ['c', 'd'] } };
    expect(await askWith(ours.caFile, as)).toMatchObject({
      'impersonate-user': ['me'],
      'impersonate-uid': ['7'],
      'impersonate-group': ['a', 'b'],
      'impersonate-extra-a.io%2fb': ['c', 'd'],
    });
  });
});

it("a pod's own account trusts an intermediate CA", async () => {
  const serviceAccountDir = join(dir, 'pod');
  mkdirSync(serviceAccountDir);
  writeFileSync(join(serviceAccountDir, 'ca.crt'), ours.ca);
  writeFileSync(join(serviceAccountDir, 'token'), 'own');
  const env = { HOME: dir, KUBECONFIG: '', KUBERNETES_SERVICE_HOST: '127.0.0.1' };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  vi.stubEnv('KUBERNETES_SERVICE_PORT', String(await echoPort()));
  expect(await ask({ serviceAccountDir })).toMatchObject({ authorization: ['Bearer own'] });
});

const load = (choice: object) => () => loadCredentials(choice, systemClock);
const CLUSTER = { server: 'https://127.0.0.1:1' };

it.each([
  [{ 'as-groups': ['a'] }, 'without "as"'],
  [{ as: 'me', 'as-groups': 'a' }, '"as-groups"'],
  [{ as: 'me', 'as-user-extra': { a: 'b' } }, '"as-user-extra"'],
  [{ as: ['me'] }, '"as"'],
])('the user %j is refused, rather than given its own rights', (user, message) => {
  expect(load({ kubeconfig: write('config', kubeconfigOf(CLUSTER, user)) })).toThrow(message);
});

it('a broken entry matters only when it is used, and then no later file stands in for it', () => {
  const config = kubeconfigOf(CLUSTER);
  const contexts = [...config.contexts, { name: 'half', context: {} }, { context: {} }];
  const kubeconfig = write('config', { ...config, contexts, clusters: [...config.clusters, { name: 'half' }] });
  expect(load({ kubeconfig })().server.origin).toBe(CLUSTER.server);
  expect(load({ kubeconfig, context: 'half' })).toThrow('The context "half" of the kubeconfig names no cluster.');
  vi.stubEnv('KUBECONFIG', [write('first', kubeconfigOf({})), kubeconfig].join(delimiter));
  expect(load({})).toThrow('gives the cluster "x" no https:// server');
});
