import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { builtScript } from '../../src/sandbox/built-script.js';
import { run } from '../../src/sandbox/process.js';
import { readDirectory } from '../../src/source/directory.js';
import { usePrograms } from '../source/programs.js';
import { LiveFleet } from '../support/live-fleet.js';
import { releasedScript } from '../support/released.js';
import { tool } from '../support/tools.js';
import { ProcessKubelet } from './process-kubelet.js';

// Follows docs/guides/agent-upgrades.md. Both sites start with the released chart and agent, installed by Helm.
usePrograms();
const SITES = ['canary', 'store'];
const NAMESPACE = 'gitmada-system';
const DEPLOYMENT = `/apis/apps/v1/namespaces/${NAMESPACE}/deployments/gitmada-agent`;
const GUIDE = readFileSync(new URL('../../docs/guides/agent-upgrades.md', import.meta.url), 'utf8');
const kubelets = new Map<string, ProcessKubelet>();
let fleet, values;

const until = (what, condition) =>
  fleet.until(what, condition).catch(async (cause) => {
    const logs = await Promise.all([...kubelets.values()].map((kubelet) => kubelet.logs()));
    throw new Error([cause.message, ...logs].join('\n'), { cause });
  });

async function helm(site, args, given = undefined) {
  await run(await tool('helm'), [...args, `--namespace=${NAMESPACE}`, ...(given ? ['--values=-'] : [])], {
    input: JSON.stringify(given),
    env: { HOME: fleet.dir, KUBECONFIG: fleet.member(site).kubeconfig },
  });
}

async function install(site, released) {
  const member = fleet.member(site);
  const current = builtScript('cli/main.js');
  const images = { 'agent:1': released, 'agent:2': current, 'agent:3': current };
  const kubelet = new ProcessKubelet(member, join(fleet.dir, 'pods', site), images);
  kubelets.set(site, kubelet);
  await kubelet.start();

  const key = (name) => readFileSync(join(fleet.dir, 'keys', 'clusters', site, name), 'utf8');
  const secrets = {
    'gitmada-agent-keys': { 'signing-key': key('signing-key'), 'age-key': key('age-key') },
    'gitmada-agent-git': { token: fleet.sandbox.repo.token },
    expired: { token: 'expired' },
  };
  await member.request('POST', '/api/v1/namespaces', { metadata: { name: NAMESPACE } });
  for (const [name, stringData] of Object.entries(secrets))
    await member.request('POST', `/api/v1/namespaces/${NAMESPACE}/secrets`, { metadata: { name }, stringData });
  const claimRef = { namespace: NAMESPACE, name: 'gitmada-agent' };
  const spec = { claimRef, capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'], hostPath: { path: '/state' } };
  await member.request('POST', '/api/v1/persistentvolumes', { metadata: { name: 'state' }, spec });

  const chart = join(released, '../../../charts/gitmada-agent');
  await helm(site, ['install', 'gitmada-agent', chart], { ...values, image: 'agent:1', cluster: site });
  await until(`${site} has an agent`, async () => (await fleet.live(site, DEPLOYMENT)).status.availableReplicas);
}

beforeAll(async () => {
  const released = await releasedScript();
  const members = SITES.map((name) => ({ name, labels: { ring: name } }));
  fleet = await LiveFleet.start(members, { keys: true, start: { agents: false } });
  values = {
    repo: fleet.sandbox.repo.url,
    hubKeys: [readFileSync(join(fleet.dir, 'keys', 'hub-keys.pub'), 'utf8').trim()],
    keys: { secret: 'gitmada-agent-keys' },
    persistence: { enabled: true },
    interval: '400ms',
  };
  await Promise.all(SITES.map((site) => install(site, released)));
}, 600_000);

afterAll(async () => {
  await Promise.all([...kubelets.values()].map((kubelet) => kubelet.stop()));
  await fleet?.stop();
});

/** Commits the guide's example with these values, and with seconds in place of its minutes and hours. */
async function release(changes, files = {}) {
  const [chart, ...others] = parseAllDocuments(/```yaml\n(.*?)```/s.exec(GUIDE)[1]).map((each) => each.toJS());
  // The example is for a gateway, and these sites use git.
  delete chart.spec.values.git;
  Object.assign(chart.spec.values, values, { minReadySeconds: 1 }, changes);
  const rollout = others.at(-1).spec;
  rollout.progressDeadline = '3s';
  delete rollout.stages[0].soak;
  await fleet.decided(await fleet.commit({ ...files, 'agents.yaml': [chart, ...others] }));
  expect((await fleet.read()).fleet.ledger.refused).toBeUndefined();
}

async function revert() {
  await fleet.copy.git(['revert', '--no-commit', 'HEAD']);
  await fleet.decided(await fleet.commit({}, 'Revert the upgrade'));
}

const reaches = (state) =>
  until(`the rollout is ${state}`, async () => (await fleet.view('rollouts', 'agents')).status.state === state);
const podsOf = async (site) => (await fleet.live(site, `/api/v1/namespaces/${NAMESPACE}/pods`)).items;
const imagesOf = async (site) => (await podsOf(site)).map(({ spec }) => spec.containers[0].image).sort();
const runs = (site, ...images) =>
  until(`${site} has pods of ${images}`, async () => String(await imagesOf(site)) === String(images));
const processes = () => SITES.map((site) => kubelets.get(site).running());

async function leads(site) {
  const kubelet = kubelets.get(site);
  await until(`${site} is managed`, async () => (await kubelet.probe(kubelet.running()[0])).text.includes('Enforcing'));
}

it('keeps the released agent running through a bad upgrade by Helm, which refuses a claim for one pod', async () => {
  const before = processes();
  const upgrade = (changes) =>
    helm('store', ['upgrade', 'gitmada-agent', 'charts/gitmada-agent', '--reuse-values'], changes);
  const spec = { accessModes: ['ReadWriteOncePod'], resources: { requests: { storage: '1Gi' } } };
  const claims = `/api/v1/namespaces/${NAMESPACE}/persistentvolumeclaims`;
  await fleet.member('store').request('POST', claims, { metadata: { name: 'single' }, spec });
  await expect(upgrade({ persistence: { existingClaim: 'single' } })).rejects.toThrow(/single is ReadWriteOncePod/);

  await upgrade({ image: 'agent:typo' });
  await runs('store', 'agent:1', 'agent:typo');
  await helm('store', ['rollback', 'gitmada-agent']);
  await runs('store', 'agent:1');
  expect(processes()).toEqual(before);
});

it('keeps the released agent running when the first upgrade cannot start, and replaces it with one that can', async () => {
  const before = processes();
  const chart = await readDirectory('charts/gitmada-agent');
  const files = chart.map((file) => [`charts/gitmada-agent/${file.path}`, Buffer.from(file.read()).toString()]);
  await release({ image: 'agent:typo' }, Object.fromEntries(files));
  await runs('canary', 'agent:1', 'agent:typo');
  expect(processes()).toEqual(before);

  await release({ image: 'agent:2' });
  await reaches('Complete');
  for (const site of SITES) {
    await runs(site, 'agent:2');
    await leads(site);
    // Only on the old pod's node could the new pod have mounted the volume.
    const nodes = [...kubelets.get(site).started.values()].map(({ pod }) => pod.spec.nodeName);
    expect(nodes).toEqual([nodes[0], nodes[0]]);
    expect((await fleet.live(site, DEPLOYMENT)).metadata.labels['gitmada.io/cluster']).toBe(site);
  }
});

it('halts at a canary that never starts, whose old pod then pulls the revert', async () => {
  const before = processes();
  await release({ image: 'agent:broken' });
  await runs('canary', 'agent:2', 'agent:broken');
  await reaches('Halted');
  const { stdout } = await fleet.gitmada(['status']);
  expect(stdout).toMatch(/halted.*canary \(1 of 2\).*On canary, the new revision has not become healthy/i);
  expect(await imagesOf('store')).toEqual(['agent:2']);

  await revert();
  await runs('canary', 'agent:2');
  await reaches('Complete');
  expect(processes()).toEqual(before);
});

it('halts at a canary that starts but cannot read git, though the volume has a commit for it', async () => {
  const before = processes();
  const kubelet = kubelets.get('canary');
  await release({ image: 'agent:3', git: { secret: 'expired' } });
  const probe = () => kubelet.probe(kubelet.running()[1]);
  await until('the new pod says why it is not ready', async () => (await probe()).text.includes('Could not list'));
  await reaches('Halted');
  expect(await probe()).toMatchObject({ isReady: false });
  expect([await imagesOf('canary'), await imagesOf('store')]).toEqual([['agent:2', 'agent:3'], ['agent:2']]);

  await revert();
  await runs('canary', 'agent:2');
  await reaches('Complete');
  expect(processes()).toEqual(before);
});

it('upgrades one site after the other, and keeps the agent when its Chart is removed', async () => {
  await release({ image: 'agent:3' });
  await runs('store', 'agent:3');
  await runs('canary', 'agent:3');
  await Promise.all(SITES.map(leads));

  const before = processes();
  await fleet.applied(await fleet.commit({ 'agents.yaml': null }));
  for (const site of SITES)
    expect((await fleet.live(site, DEPLOYMENT)).metadata.labels).not.toHaveProperty(['gitmada.io/fleet']);
  expect(processes()).toEqual(before);
});
