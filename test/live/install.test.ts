import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { run } from '../../src/sandbox/process.js';
import { findPrograms } from '../../src/sandbox/programs.js';
import { runPod } from '../charts/pod.js';
import { git, temporaryFolder } from '../git/fixtures.js';
import { leaseMember } from '../support/control-planes/lease.js';
import { gitmada } from '../support/gitmada.js';
import { configMap, deployment, job, on, policy, yamlOf } from '../support/manifests.js';
import { startCachedGitServer } from '../support/cached-git.js';
import { tool } from '../support/tools.js';

// Follows docs/guides/install.md. One cluster is both the hub's and the first of 60 sites.
const root = temporaryFolder();
const [fleet, keys] = [join(root, 'fleet'), join(root, 'keys')];
const TOKEN = 'install-test-token';
const SHOP = { namespace: 'shop' };
const UNTIL_TOLD = { 'sandbox.gitmada.io/behavior': 'run' };
const pods = [];
let member, server, source, state, env, hub, agent;

const live = async (path) => {
  const { status, body } = await member.request('GET', path);
  return status === 404 ? undefined : body;
};
const inShop = (plural, name = '') => {
  const group = { jobs: 'apis/batch/v1', deployments: 'apis/apps/v1' }[plural] ?? 'api/v1';
  return live(`/${group}/namespaces/shop/${plural}/${name}`);
};
const until = (check) =>
  vi.waitFor(check, { timeout: 60_000, interval: 200 }).catch(async (cause) => {
    const logs = await Promise.all(
      pods.map(async ({ name, daemon }) => `--- ${name}\n${(await daemon.log()).slice(-3000)}`),
    );
    throw new Error(`${cause.message}\n${logs.join('\n')}`, { cause });
  });

async function cli(...args) {
  const result = await gitmada([...args, '--keys-dir', keys], { cwd: fleet });
  expect(result).toMatchObject({ code: 0 });
  return result;
}

async function push(files = {}) {
  for (const [name, objects] of Object.entries(files)) writeFileSync(join(fleet, name), yamlOf(...objects));
  await git(fleet, 'add', '.');
  await git(fleet, 'commit', '-m', 'Change the fleet');
  await git(fleet, 'push', source.path, 'main');
}

/** Runs an install script, and then the pod that it made. */
async function install(owner, namespace, name, values) {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const listen = { host: '127.0.0.1', port: probe.address().port };
  writeFileSync(
    join(root, 'values.json'),
    JSON.stringify({ listen, interval: '300ms', podAnnotations: UNTIL_TOLD, ...values }),
  );
  await script(owner, '--set', 'image=registry.test/gitmada:1', '--values', join(root, 'values.json'));
  await once(probe.close(), 'close');
  const pod = await start(await live(`/apis/apps/v1/namespaces/${namespace}/deployments/${name}`));
  await until(async () => expect((await fetch(`${pod.url}/readyz`)).status).toBe(200));
  return pod;
}
const script = (owner, ...args) => run('sh', [join(keys, owner, 'install.sh'), ...args], { env });
const start = async (workload) => pods[pods.push(await runPod(member, workload, root)) - 1];
const installAgent = (values = {}) => install('clusters/site-1', 'gitmada-system', 'gitmada-agent', values);

async function uninstallAgent() {
  const helm = run('helm', ['uninstall', 'gitmada-agent', '--namespace', 'gitmada-system'], { env });
  const found = (path) => until(async () => (await live(path)) ?? Promise.reject(new Error(`${path} is missing`)));
  const hook = await start(await found('/apis/batch/v1/namespaces/gitmada-system/jobs/gitmada-agent-detach'));
  const scaled = '/apis/apps/v1/namespaces/gitmada-system/deployments/gitmada-agent';
  await until(async () => expect((await live(scaled)).spec.replicas).toBe(0));
  const { labels, annotations } = (await live(scaled)).metadata;
  expect('gitmada.io/hold' in annotations).toBe('gitmada.io/fleet' in labels);
  await agent.daemon.stop('SIGTERM');
  expect(await hook.daemon.exited, await hook.daemon.log()).toBe(0);
  await until(async () => {
    const { items } = await live('/api/v1/namespaces/gitmada-system/pods?labelSelector=job-name');
    await member.kubelet.finish('gitmada-system', items[0].metadata.name, 'Succeeded');
  });
  await helm;
  expect(await live(scaled)).toBeUndefined();
  const left = [...(await inShop('jobs')).items, ...(await inShop('pods')).items];
  expect(left.flatMap(({ metadata }) => metadata.finalizers ?? [])).not.toContain('gitmada.io/outcome');
}

const podOfJob = (name) =>
  until(async () => {
    const { items } = await live(`/api/v1/namespaces/shop/pods?labelSelector=job-name=${name}`);
    expect(items.map(({ status }) => status.phase)).toEqual(['Running']);
    return items[0].metadata.name;
  });

/** Verifies the ref's signature with the git command, against the keys that a file of the source lists. */
async function verify(repo, ref, file) {
  const listed = readFileSync(join(fleet, file), 'utf8').match(/ssh-ed25519 [\w+/]+/g);
  writeFileSync(join(root, 'signers'), listed.map((key) => `any ${key}\n`).join(''));
  await git(repo.path, '-c', `gpg.ssh.allowedSignersFile=${join(root, 'signers')}`, 'verify-commit', ref);
}

beforeAll(async () => {
  const [programs, helm, sops] = await Promise.all([findPrograms(), tool('helm'), tool('sops'), tool('ssh-keygen')]);
  server = await startCachedGitServer({ root: join(root, 'git'), token: TOKEN });
  [source, state] = [await server.createRepository('fleet'), await server.createRepository('fleet-state')];
  member = await leaseMember('site-1', join(root, 'member'));
  writeFileSync(join(root, 'token'), `${TOKEN}\n`);
  env = {
    PATH: [...[helm, programs.kubectl, sops].map(dirname), process.env.PATH].join(':'),
    HOME: root,
    KUBECONFIG: member.kubeconfig,
    KUBE_CONTEXT: parse(readFileSync(member.kubeconfig, 'utf8'))['current-context'],
    TOKEN_FILE: join(root, 'token'),
  };
}, 600_000);

afterAll(async () => {
  await Promise.all(pods.map(({ daemon }) => daemon.stop('SIGKILL')));
  await Promise.all([member?.stop(), server?.stop()]);
});

test('from nothing to a signed fleet, with a sealed Secret', async () => {
  mkdirSync(fleet);
  await cli('init', '--clusters', '', '--state-repo', state.url);
  const rows = Array.from({ length: 60 }, (_, index) => `site-${index + 1};nordics;edge\r\n`);
  writeFileSync(join(root, 'sites.csv'), `\uFEFFName;Region;Tier\r\n${rows.join('')}`);
  await cli('join', '--from', join(root, 'sites.csv'));

  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'db', ...SHOP }, stringData: { password: 'x' } };
  writeFileSync(join(fleet, 'secret.yaml'), yamlOf(secret));
  await run('sops', ['encrypt', '--in-place', 'secret.yaml'], { cwd: fleet, env });
  await push({
    'apps/hello.yaml': [policy('all', undefined, on('site-1'), SHOP), deployment('web', 1, { metadata: SHOP })],
    'first.yaml': [job('first', { metadata: SHOP, pod: UNTIL_TOLD })],
  });

  const credentialPrefix = `${dirname(source.url)}/`;
  [hub, agent] = [
    await install('hub', 'gitmada-hub', 'gitmada-hub', { repo: source.url, git: { credentialPrefix } }),
    await installAgent(),
  ];
  await until(async () => expect((await inShop('secrets', 'db')).data).toEqual({ password: btoa('x') }));
  await podOfJob('first');
  await verify(source, 'gitmada/ledger', 'hub-keys.pub');
  await verify(state, 'gitmada/work/site-60', 'hub-keys.pub');
  await verify(state, 'gitmada/status/site-1', 'clusters/site-1.yaml');
  for (const { daemon } of [hub, agent]) expect(await daemon.log()).not.toMatch(/unsigned/i);
});

test("another site's script refuses this cluster", async () => {
  await expect(script('clusters/site-2')).rejects.toThrow(/has the agent of site-1/);
});

test('keys rotate under a running agent', async () => {
  const readyReplicas = async () => {
    const flags = ['--repo', source.url, '--credential-prefix', dirname(source.url), '--token-file', env.TOKEN_FILE];
    const result = await gitmada(['get', 'deployments', 'web', '-n', 'shop', '-o', 'json', ...flags]);
    return JSON.parse(result.stdout).status?.readyReplicas;
  };
  const sealed = () => git(state.path, 'rev-parse', 'gitmada/work/site-1^{tree}');
  for (const step of ['--rotate', '--retire']) {
    const before = await sealed();
    await cli('join', 'site-1', step);
    if (step === '--retire') await until(() => verify(state, 'gitmada/status/site-1', 'clusters/site-1.yaml'));
    await push();
    await until(async () => expect(await sealed()).not.toBe(before));
    await script('clusters/site-1');
    await agent.remount();
  }
  await member.request('DELETE', '/api/v1/namespaces/shop/secrets/db');
  await until(async () => expect((await inShop('secrets', 'db')).data).toEqual({ password: btoa('x') }));
  await until(async () => expect(await readyReplicas()).toBe(1));
});

test('the script leaves Helm out if the agent manages its own chart', async () => {
  const path = '/apis/apps/v1/namespaces/gitmada-system/deployments/gitmada-agent';
  await member.request('PATCH', path, { metadata: { labels: { 'gitmada.io/fleet': 'fleet' } } });
  await script('clusters/site-1');
  await expect(script('clusters/site-1', '--set', 'image=other')).rejects.toThrow(/chart comes from git/);
  expect((await live(path)).spec.template.spec.containers[0].image).toBe('registry.test/gitmada:1');
});

test('uninstalling leaves workloads running and no finalizer, and a narrowed reinstall repeats no Job', async () => {
  const { metadata } = await inShop('jobs', 'first');
  expect(metadata.finalizers).toContain('gitmada.io/outcome');
  await uninstallAgent();
  await until(async () => expect((await inShop('deployments', 'web')).status.readyReplicas).toBe(1));
  await member.kubelet.finish('shop', await podOfJob('first'), 'Succeeded');
  // Deletes the Job while no agent is running, as the TTL controller would.
  await member.kubectl(['delete', 'job', 'first', '--namespace=shop']);

  await push({
    'second.yaml': [job('second', { metadata: SHOP, pod: UNTIL_TOLD })],
    'apps/hello.yaml': [policy('all', undefined, on('site-1'), SHOP)],
    'outside.yaml': [policy('all', undefined, on('site-1')), configMap('outside')],
  });
  agent = await installAgent({ rbac: { scope: 'namespaces', namespaces: ['shop'] } });
  const pod = await podOfJob('second');
  await until(async () => expect(await inShop('deployments', 'web')).toBeUndefined());
  await until(async () => expect(await agent.daemon.log()).toMatch(/configmaps.{1,3}outside.{1,3} is forbidden/));
  await until(async () =>
    expect(await git(state.path, 'grep', '-h', 'Lost', 'gitmada/status/site-1')).toContain('Lost'),
  );
  const refused = (await agent.daemon.log()).split('\n').filter((line) => /forbidden/.test(line));
  expect(refused.filter((line) => !/outside|namespace .{1,2}default|"type":"v1\/secrets"/.test(line))).toEqual([]);

  // Adds the finalizer that the agent puts on the pods of a Job that it withdraws.
  const pinned = [{ op: 'add', path: '/metadata/finalizers/-', value: 'gitmada.io/outcome' }];
  const path = `/api/v1/namespaces/shop/pods/${pod}`;
  expect((await member.request('PATCH', path, pinned, 'application/json-patch+json')).status).toBe(200);
  await uninstallAgent();
  expect(await podOfJob('second')).toBe(pod);
  expect(await inShop('jobs', 'first')).toBeUndefined();
});
