import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { reservePorts } from '../../src/sandbox/ports.js';
import { run } from '../../src/sandbox/process.js';
import { findPrograms } from '../../src/sandbox/programs.js';
import { runPod } from '../charts/pod.js';
import { runInProcess } from '../cli/run.js';
import { git, temporaryFolder } from '../git/fixtures.js';
import { issueCertificate } from '../git/links.js';
import { startCachedGitServer } from '../support/cached-git.js';
import { leaseMember } from '../support/control-planes/lease.js';
import { deployment, job, policy, yamlOf } from '../support/manifests.js';
import { tool } from '../support/tools.js';

// Follows docs/guides/install.md, with TLS at the hub. One cluster is both the hub's and the only site.
const root = temporaryFolder();
const [fleet, keys] = [join(root, 'fleet'), join(root, 'keys')];
const TOKEN = 'gateway-test-token';
const pods = {};
let member, server, source, ports, env;

const logs = async () =>
  (await Promise.all(Object.values(pods).map(async ({ daemon }) => (await daemon.log()).slice(-3000)))).join('\n---\n');
const until = (check) =>
  vi.waitFor(check, { timeout: 60_000, interval: 250 }).catch(async (cause) => {
    throw new Error(`${cause.message}\n${await logs()}`, { cause });
  });
const live = async (path) => (await member.request('GET', path)).body;

async function gitmada(args, variables = { GITMADA_REPO: source.url, GITMADA_TOKEN: TOKEN }) {
  const { code, stdout, stderr } = await runInProcess(args, { cwd: fleet, env: variables });
  expect(code, `${stdout}${stderr}\n${await logs()}`).toBe(0);
  return stdout;
}

async function push() {
  await git(fleet, 'add', '.');
  await git(fleet, 'commit', '-m', 'Change the fleet');
  await git(fleet, 'push', source.path, 'main');
}

/** Runs an install script, and then the pod that it made. Only the hub's script is given the token. */
async function install(role, owner, namespace, values, { ca, cert, key }) {
  const objects = [
    { kind: 'Namespace', metadata: { name: namespace } },
    { kind: 'ConfigMap', metadata: { namespace, name: 'ca' }, data: { 'ca.crt': ca } },
    { kind: 'Secret', metadata: { namespace, name: 'tls' }, stringData: { 'tls.crt': `${cert}`, 'tls.key': `${key}` } },
  ];
  for (const object of objects.slice(0, role === 'hub' ? 3 : 2)) {
    const inNamespace = object.kind === 'Namespace' ? '' : `/${namespace}/${object.kind.toLowerCase()}s`;
    await member.request('POST', `/api/v1/namespaces${inNamespace}`, object);
  }
  const file = join(root, 'values.json');
  writeFileSync(file, JSON.stringify({ image: 'registry.test/gitmada:1', git: { caConfigMap: 'ca' }, ...values }));
  const token = role === 'hub' && { TOKEN_FILE: join(root, 'token') };
  await run('sh', [join(keys, owner, 'install.sh'), '--values', file], { env: { ...env, ...token } });
  const workload = await live(`/apis/apps/v1/namespaces/${namespace}/deployments/gitmada-${role}`);
  pods[role] = await runPod(member, workload, root, { listen: `127.0.0.1:${role === 'hub' ? ports.etcdClient : 0}` });
}

/** The checks of `gitmada doctor` in a pod that did not pass, and the names of those that did. */
async function doctorIn({ environment }) {
  const { findings } = JSON.parse(await gitmada(['doctor', '-o', 'json'], environment));
  const problems = findings.filter(({ status }) => !['ok', 'skipped'].includes(status));
  return { problems, passed: findings.flatMap(({ status, check }) => (status === 'ok' ? check : [])) };
}

beforeAll(async () => {
  const [programs, helm] = await Promise.all([findPrograms(), tool('helm')]);
  server = await startCachedGitServer({ root: join(root, 'git'), token: TOKEN });
  source = await server.createRepository('fleet');
  [member, ports] = [await leaseMember('site', join(root, 'member')), await reservePorts()];
  writeFileSync(join(root, 'token'), TOKEN, { mode: 0o600 });
  env = {
    PATH: [...[helm, programs.kubectl].map(dirname), process.env.PATH].join(':'),
    HOME: root,
    KUBECONFIG: member.kubeconfig,
    KUBE_CONTEXT: parse(readFileSync(member.kubeconfig, 'utf8'))['current-context'],
  };
}, 600_000);

afterAll(async () => {
  await Promise.all(Object.values(pods).map(({ daemon }) => daemon.stop('SIGKILL')));
  await Promise.all([member?.stop(), server?.stop()]);
  ports?.release();
});

test('from nothing to a Deployment and a Job through the gateway, at a site without a git token', async () => {
  mkdirSync(fleet);
  const port = ports.apiServer;
  await gitmada(['init', '--gateway', `https://127.0.0.1:${port}/fleet`, '--keys-dir', keys]);
  await gitmada(['join', 'site', '--heartbeat', '2s', '--keys-dir', keys]);
  writeFileSync(join(fleet, 'apps/hello.yaml'), yamlOf(policy('all'), deployment('web', 1), job('migrate')));
  await push();

  const certificate = issueCertificate(root, 'gateway');
  const hubValues = { repo: source.url, interval: '500ms', gateway: { port, tlsSecret: 'tls' } };
  await install('hub', 'hub', 'gitmada-hub', hubValues, certificate);
  await install('agent', 'clusters/site', 'gitmada-system', {}, certificate);
  await until(async () =>
    expect((await live('/apis/batch/v1/namespaces/default/jobs/migrate')).status.succeeded).toBe(1),
  );
  await gitmada(['wait', '--all', '--interval', '250ms', '--timeout', '60s']);

  expect((await git(source.path, 'for-each-ref', '--format=%(refname:short)')).trim().split('\n')).toEqual([
    'gitmada/ledger',
    'gitmada/state',
    'main',
  ]);
  const secrets = (await live('/api/v1/namespaces/gitmada-system/secrets')).items.map(({ metadata }) => metadata.name);
  expect(secrets).not.toContain('gitmada-agent-git');
});

test("the hub's ServiceAccount may use its own Lease, and no other", async () => {
  const [as, leases] = [
    '--as=system:serviceaccount:gitmada-hub:gitmada-hub',
    '/apis/coordination.k8s.io/v1/namespaces/gitmada-hub/leases',
  ];
  expect((await live(`${leases}/gitmada-hub`)).spec.holderIdentity).toContain(`127.0.0.1:${ports.apiServer}`);
  const other = join(root, 'lease.json');
  writeFileSync(
    other,
    JSON.stringify({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { name: 'other' } }),
  );
  await expect(member.kubectl([as, 'create', '--raw', leases, '--filename', other])).rejects.toThrow(/forbidden/i);
});

test('the hub has every metric that the alerts on the gateway name', async () => {
  const scrape = await (await fetch(`http://127.0.0.1:${ports.etcdClient}/metrics`)).text();
  const named = readFileSync('docs/alerts.yaml', 'utf8').match(/gitmada_gateway_\w+(\{.*?\})?/g);
  for (const series of named) expect(scrape).toContain(`\n${series.replace(', ', ',')} `);
});

test('doctor finds nothing wrong from either end', async () => {
  const fromBoth = ['gateway.url', 'gateway.tls'];
  expect(await doctorIn(pods.hub)).toEqual({
    problems: [],
    passed: expect.arrayContaining([...fromBoth, 'gateway.sign-of-life', 'gateway.lease', 'git.protection']),
  });
  expect(await doctorIn(pods.agent)).toEqual({
    problems: [],
    passed: expect.arrayContaining([
      ...fromBoth,
      'gateway.sign-in',
      'work',
      'keys.hub',
      'gateway.push',
      'gateway.poll',
    ]),
  });
});

test('a site that is unjoined can still sign in until it is empty', async () => {
  await gitmada(['unjoin', 'site']);
  await push();
  await until(async () =>
    expect(await git(source.path, 'ls-tree', '--name-only', 'gitmada/state')).not.toContain('clusters'),
  );
  expect((await live('/apis/apps/v1/namespaces/default/deployments')).items).toEqual([]);
  expect(member.kubelet.journal().filter(({ event }) => event === 'Succeeded')).toHaveLength(1);
});
