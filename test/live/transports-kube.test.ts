import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { generateSigningKey } from '../../src/crypto/ssh-keys.js';
import { loadCredentials } from '../../src/kube/credentials.js';
import { KubeTransport } from '../../src/kube/transport.js';
import { systemClock } from '../../src/runtime/clock.js';
import type { MemberCluster } from '../../src/sandbox/member.js';
import { run } from '../../src/sandbox/process.js';
import { git, temporaryFolder } from '../git/fixtures.js';
import { PAT, startAzureFront, startOldSsh } from '../git/old-hosts.js';
import { leaseMember } from '../support/control-planes/lease.js';
import { gitmada } from '../support/gitmada.js';
import * as manifests from '../support/manifests.js';
import { tool } from '../support/tools.js';

const dir = temporaryFolder();
const ACCOUNTS = '/api/v1/namespaces/default/serviceaccounts';
const apiVersion = 'client.authentication.k8s.io/v1';
let member: MemberCluster;
let cluster: any;
beforeAll(async () => {
  member = await leaseMember('edge', join(dir, 'member'));
  [{ cluster }] = parse(readFileSync(member.kubeconfig, 'utf8')).clusters;
});
afterEach(() => void vi.unstubAllEnvs());
afterAll(() => member?.stop());

function write(name: string, text: string) {
  mkdirSync(dirname(join(dir, name)), { recursive: true });
  writeFileSync(join(dir, name), text, { mode: 0o700 });
  return join(dir, name);
}

async function tokenOfNew(name: string): Promise<string> {
  await member.request('POST', ACCOUNTS, { metadata: { name } });
  return ((await member.request('POST', `${ACCOUNTS}/${name}/token`, { spec: {} })).body as any).status.token;
}

function kubeconfigFor(user: object) {
  const contexts = [{ name: 'x', context: { cluster: 'x', user: 'x' } }];
  const config = { 'current-context': 'x', contexts, clusters: [{ name: 'x', cluster }], users: [{ name: 'x', user }] };
  return write('kubeconfig', JSON.stringify(config));
}

/** Returns a function that advances the clock by some seconds, and then asks the API server for our user name. */
function signIn(kubeconfig?: string) {
  let elapsed = 0;
  const clock = { ...systemClock, elapsed: () => elapsed };
  const transport = new KubeTransport(
    loadCredentials({ kubeconfig, serviceAccountDir: join(dir, 'pod') }, clock),
    clock,
  );
  onTestFinished(() => transport.close());
  return async (seconds = 0) => {
    elapsed += seconds * 1000;
    const path = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
    const review: any = await transport.json({ method: 'POST', path, body: {}, stallTimeoutMs: 60_000 });
    return review.status.userInfo.username.split(':').at(-1);
  };
}

it('an exec plugin runs as under kubectl, and again when its token has expired or is refused', async () => {
  write('bin/plugin', `#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> "$1/calls"\ncat "$1/$ANSWER"\n`);
  const answer = (token: string, lifeMs: number) => {
    const status = { token, expirationTimestamp: new Date(Date.now() + lifeMs).toISOString() };
    write('answer', JSON.stringify({ apiVersion, kind: 'ExecCredential', status }));
  };
  const env = [{ name: 'ANSWER', value: 'answer' }];
  const exec = { apiVersion, command: './bin/plugin', args: [dir], env, provideClusterInfo: true };
  const whoAmI = signIn(kubeconfigFor({ exec }));
  answer(await tokenOfNew('brief'), -1000);
  expect(await whoAmI()).toBe('brief');
  answer('no-longer-valid', 3_600_000);
  await expect(whoAmI(60)).rejects.toThrow('Unauthorized');
  answer(await tokenOfNew('lasting'), 3_600_000);
  expect([await whoAmI(), await whoAmI(60)]).toEqual(['lasting', 'lasting']);

  const calls = readFileSync(join(dir, 'calls'), 'utf8').trim().split('\n');
  expect(calls).toHaveLength(4);
  expect(JSON.parse(calls[0])).toEqual({ apiVersion, kind: 'ExecCredential', spec: { interactive: false, cluster } });

  write('answer', 'hunter2');
  await expect(signIn(kubeconfigFor({ exec }))()).rejects.toThrow(
    /did not print JSON\. Run the .* only an ExecCredential\.$/,
  );
});

it("a pod's token is read again each minute, and at once when it is refused", async () => {
  const mount = 'pod';
  write(`${mount}/ca.crt`, Buffer.from(cluster['certificate-authority-data'], 'base64').toString());
  const { hostname, port } = new URL(cluster.server);
  const env = { HOME: dir, KUBECONFIG: '', KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);

  write(`${mount}/token`, 'no-longer-valid');
  const whoAmI = signIn();
  await expect(whoAmI()).rejects.toThrow('Unauthorized');
  write(`${mount}/token`, await tokenOfNew('first'));
  expect(await whoAmI()).toBe('first');
  write(`${mount}/token`, await tokenOfNew('second'));
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 61_000 });
  onTestFinished(() => void vi.useRealTimers());
  expect(await whoAmI(61)).toBe('second');
});

it('a kubeconfig with unused broken entries gives the user, groups and extras that kubectl has with it', async () => {
  const config = parse(readFileSync(member.kubeconfig, 'utf8'));
  Object.assign(config.users[0].user, {
    as: 'zoë',
    'as-uid': '42',
    'as-groups': ['ops, night', 'équipe'],
    'as-user-extra': { 'example.com/scopes (100%)': ['read', 'write'] },
  });
  config.contexts.unshift({ name: 'half', context: { cluster: '', user: '' } }, { name: 'none', context: null });
  config.clusters.unshift({ name: 'half', cluster: { server: '' } });
  config.users.unshift({ name: 'half', user: { 'token-file': 'gone' } });
  const kubeconfig = write('impersonating', JSON.stringify(config));
  const whoami = ['auth', 'whoami', '-o', 'json', '--kubeconfig', kubeconfig, '--cache-dir', join(dir, 'cache')];
  const expected = JSON.parse(await run(await tool('kubectl'), whoami)).status.userInfo;
  expect(expected).toMatchObject({ username: 'zoë', uid: '42', groups: expect.arrayContaining(['ops, night']) });

  const transport = new KubeTransport(loadCredentials({ kubeconfig }, systemClock), systemClock);
  onTestFinished(() => transport.close());
  const path = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
  const review: any = await transport.json({ method: 'POST', path, body: {}, stallTimeoutMs: 60_000 });
  expect(review.status.userInfo).toEqual(expected);
});

it('hub, agent, status, plan and doctor work on a host without git protocol v2, over HTTP and ssh', async () => {
  const [bare, clone] = [join(dir, 'fleet.git'), join(dir, 'clone')];
  await git(dir, 'init', '--bare', '-b', 'main', bare);
  await git(dir, 'clone', bare, clone);
  const [azure, ssh] = await Promise.all([startAzureFront(dir), startOldSsh(dir)]);
  onTestFinished(() => [azure, ssh].forEach((host) => host.stop()));
  azure.tipsOnly = true;
  const commit = async (value: string) => {
    const objects = [manifests.cluster('edge'), manifests.policy('all'), manifests.configMap('app', { value })];
    write('clone/all.yaml', manifests.yamlOf(objects));
    await git(clone, 'add', '.');
    await git(clone, 'commit', '-m', value);
  };
  const { sshKeyFile, knownHostsFile } = ssh.files;
  const ways = {
    http: ['--repo', azure.urlOf('fleet'), '--token', PAT],
    ssh: ['--repo', ssh.urlOf('fleet'), '--ssh-key-file', sshKeyFile, '--known-hosts-file', knownHostsFile],
  };
  await commit('first');
  for (const [way, flags] of Object.entries(ways)) {
    const output = async (...args: string[]) => {
      const { code, stdout, stderr } = await gitmada([...args, ...flags], { cwd: clone });
      expect(code, stdout + stderr).toBe(0);
      return stdout;
    };
    await git(clone, 'push', 'origin', 'HEAD:main');
    await output('hub', '--once');
    await output('agent', '--once', '--cluster', 'edge', '--kubeconfig', member.kubeconfig);
    const applied: any = await member.request('GET', '/api/v1/namespaces/default/configmaps/app');
    expect(applied.body.data.value).toBe(way === 'http' ? 'first' : 'after-http');
    await commit(`after-${way}`);
    const [status, plan, doctor] = await Promise.all([output('status'), output('plan'), output('doctor')]);
    expect(status).toMatch(/1\/1/);
    expect(plan).toContain(`after-${way}`);
    expect(doctor).toContain('0 failures');
  }
});

it("the charts' pods pass Pod Security restricted, also as rendered for OpenShift", async () => {
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  await member.request('POST', '/api/v1/namespaces', { metadata: { name: 'strict', labels } });
  await member.request('POST', '/api/v1/namespaces/strict/serviceaccounts', { metadata: { name: 'pod' } });
  const admit = async (spec: object) => {
    const pod = { metadata: { name: 'pod' }, spec: { ...spec, serviceAccountName: 'pod' } };
    return (await member.request('POST', '/api/v1/namespaces/strict/pods?dryRun=All', pod)).status;
  };
  const both = { image: 'gitmada:1', repo: 'https://git.test/fleet.git', keys: { secret: 'keys' } };
  const values = { hub: both, agent: { ...both, cluster: 'edge', hubKeys: [generateSigningKey('hub').publicKey] } };
  const specs = [];
  for (const role of ['hub', 'agent']) {
    for (const api of ['v1', 'security.openshift.io/v1']) {
      const args = ['template', `charts/gitmada-${role}`, '--values=-', `--api-versions=${api}`];
      const rendered = await run(await tool('helm'), args, { input: JSON.stringify(values[role]) });
      specs.push(...parseAllDocuments(rendered).flatMap((each) => each.toJS()?.spec?.template?.spec ?? []));
    }
  }
  expect(await Promise.all(specs.map(admit))).toEqual(Array(6).fill(201));
  expect(await admit({ ...specs[0], securityContext: {} })).toBe(403);
});
