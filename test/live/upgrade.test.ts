// A fleet that the released version runs is upgraded in place. Cluster a gets the new agent, and b keeps the old one.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { environmentWithout, run, startDaemon } from '../../src/sandbox/process.js';
import { readDirectory } from '../../src/source/directory.js';
import { useKeys } from '../secrets/keys.js';
import { usePrograms } from '../source/programs.js';
import { cronJob } from '../support/cron-jobs.js';
import { LiveFleet } from '../support/live-fleet.js';
import { configMap, deployment, divided, job, policy } from '../support/manifests.js';
import { releasedScript } from '../support/released.js';
import { ONLY_DATA, base64, secret } from '../support/secrets.js';

usePrograms();
const { encrypt } = useKeys();
const MEMBERS = ['a', 'b'];
const HELM_EXAMPLE = fileURLToPath(new URL('../../examples/helm', import.meta.url));

const web = (image) => deployment('web', 4, { image });
const finished = job('finished', { completions: 2, parallelism: 2, ttlSecondsAfterFinished: 0 });
const removed = job('removed', { completions: 2, parallelism: 2 });
const running = job('running', { completions: 2, parallelism: 2, pod: { 'sandbox.gitmada.io/behavior': 'run' } });
const yearly = cronJob('yearly', { schedule: '0 0 29 2 *' });
const kept = configMap('kept', undefined, { annotations: { 'argocd.argoproj.io/sync-options': 'Prune=false' } });
const plain = secret('plain', { password: 'in-the-clear-until-now' }, { immutable: true });
const rollout = {
  apiVersion: 'gitmada.io/v1alpha1',
  kind: 'Rollout',
  metadata: { name: 'web' },
  spec: {
    resourceSelectors: [{ apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' }],
    stages: [{ name: 'canary', targetCluster: { clusterNames: ['a'] } }, { name: 'rest' }],
  },
};

let fleet;
let script;
const released: any = {};

function startReleased(role, args) {
  const { url, token } = fleet.sandbox.repo;
  released[role] = startDaemon(process.execPath, [script, ...args, '--repo', url, '--interval', '400ms'], {
    logFile: join(fleet.dir, 'logs', `released-${role}.log`),
    env: { ...environmentWithout('GITMADA_'), GITMADA_TOKEN: token },
  });
}

const pods = (event, task = undefined) =>
  MEMBERS.flatMap((name) =>
    fleet
      .member(name)
      .kubelet.journal()
      .filter((entry) => entry.event === event && (task === undefined || entry.labels.task === task))
      .map((entry) => ({ ...entry, member: name })),
  );

/** What would differ if an object had been made again, or its spec or data changed. */
async function objects() {
  const kinds = 'deployments,replicasets,jobs,pods,secrets,configmaps';
  const lists = MEMBERS.map(async (member) => {
    const { items } = JSON.parse(await fleet.member(member).kubectl(['get', kinds, '-A', '-o', 'json']));
    return items
      .filter(({ metadata }) => ['default', 'helm'].includes(metadata.namespace))
      .map(({ kind, metadata: { name, uid, generation }, data }) => ({ member, kind, name, uid, generation, data }));
  });
  return (await Promise.all(lists)).flat();
}

async function settled(commit) {
  await fleet.applied(commit);
  await fleet.until('nothing waits', async () => {
    const { bindings, rollouts } = (await fleet.read()).fleet.ledger;
    expect([...bindings.values()].flatMap(({ waits }) => waits)).toEqual([]);
    return rollouts.get('web').state === 'Complete';
  });
  await fleet.applied(commit);
}

beforeAll(async () => {
  [script, fleet] = await Promise.all([
    releasedScript(),
    LiveFleet.start(MEMBERS, { keys: true, start: { hub: false, agents: false } }),
  ]);
}, 600_000);
afterAll(async () => {
  await Promise.all(Object.values<any>(released).map((daemon) => daemon.stop('SIGKILL')));
  await fleet?.stop();
});

it('the released hub and agents run a fleet', async () => {
  const { keys } = fleet.sandbox;
  const chart = (await readDirectory(HELM_EXAMPLE)).filter(({ path }) => !path.startsWith('clusters/'));
  const first = await fleet.commit({
    ...Object.fromEntries(chart.map((file) => [file.path, Buffer.from(file.read()).toString()])),
    '.gitmadaignore': 'notes/\n',
    'notes/draft.yaml': 'kind: ConfigMap\n',
    'policies.yaml': [
      policy('divided', [web('web:1'), finished, removed, running, yearly], { ...divided(), clusterAffinities: [] }),
      policy('everywhere', [kept, plain, secret('sops', {})]),
      rollout,
    ],
    'web.yaml': web('web:1'),
    'batch.yaml': [finished, running, yearly],
    'removed.yaml': removed,
    'kept.yaml': kept,
    'plain.yaml': plain,
    'sops.yaml': encrypt(secret('sops', { token: 'sealed-all-along' }), {
      to: [],
      args: [...ONLY_DATA, '--age', keys.hub.recipient],
    }),
  });
  startReleased('hub', ['hub', ...keys.hub.flags]);
  for (const name of MEMBERS) {
    const own = ['--kubeconfig', fleet.member(name).agentKubeconfig, '--state-dir', join(fleet.dir, 'agents', name)];
    startReleased(name, ['agent', '--cluster', name, ...own, ...keys.agents.get(name).flags]);
  }
  await fleet.decided(first);
  await fleet.until('the Jobs and hooks have run', async () => {
    const outcomes = [...(await fleet.read()).fleet.ledger.runs.values()].map(({ outcome }) => outcome);
    return outcomes.filter((outcome) => outcome === 'Complete').length >= 4 && pods('Succeeded', 'patch').length === 2;
  });
  await settled(await fleet.commit({ 'removed.yaml': null }));
  expect(['finished', 'removed'].map((task) => pods('Succeeded', task).length)).toEqual([2, 2]);
  expect(pods('Started', 'running')).toHaveLength(2);
});

it('nothing restarts, is deleted or runs again while an agent and then the hub are upgraded', async () => {
  const [before, started] = [await objects(), pods('Started')];
  const { fleetId, epoch, members } = (await fleet.read()).fleet.ledger;
  const writes = await Promise.all(MEMBERS.map(async (name) => (await fleet.agentWrites(name)).length));

  await released.a.stop();
  fleet.sandbox.startAgent('a');
  // A commit that changes a Work shows that each side reads what the other writes.
  const marker = (value) =>
    fleet.commit({ 'marker.yaml': [configMap('marker', { value }), policy('marker', [configMap('marker')])] });
  await settled(await marker('new agent, old hub'));

  await released.hub.stop();
  fleet.sandbox.startHub();
  await settled(await marker('new hub'));

  const { ledger } = (await fleet.read()).fleet;
  expect(ledger.seals.get('/Secret/default/plain').size, 'the new hub has sealed the plain Secret').toBe(2);
  expect({ fleetId: ledger.fleetId, epoch: ledger.epoch }).toEqual({ fleetId, epoch });
  for (const name of MEMBERS) expect(ledger.members.get(name).membershipId).toBe(members.get(name).membershipId);
  expect((await objects()).filter(({ name }) => name !== 'marker')).toEqual(before);
  expect(pods('Started')).toEqual(started);
  for (const [at, name] of MEMBERS.entries())
    expect((await fleet.agentWrites(name)).slice(writes[at]).filter(({ verb }) => verb === 'delete')).toEqual([]);
  expect(before).toContainEqual(expect.objectContaining({ member: 'b', data: { token: base64('sealed-all-along') } }));
});

it('both agents go on from there, and the released command line still reads the fleet', async () => {
  for (const { member, name } of pods('Started', 'running'))
    await fleet.member(member).kubelet.finish('default', name, 'Succeeded');
  await settled(await fleet.commit({ 'removed.yaml': removed, 'web.yaml': web('web:2'), 'kept.yaml': null }));
  await fleet.until(
    'the running Job is complete',
    async () => (await fleet.view('jobs', 'running')).status.succeeded === 2,
  );

  expect(
    ['finished', 'removed', 'running', 'certificate', 'patch'].map((task) => pods('Started', task).length),
  ).toEqual([2, 2, 2, 2, 2]);
  for (const name of MEMBERS) {
    const { spec } = await fleet.live(name, '/apis/apps/v1/namespaces/default/deployments/web');
    expect([spec.replicas, spec.template.spec.containers[0].image]).toEqual([2, 'web:2']);
    expect(await fleet.live(name, '/api/v1/namespaces/default/configmaps/kept')).toBeDefined();
  }
  const listed = await run(process.execPath, [script, 'get', 'deployments', '--repo', fleet.sandbox.repo.path]);
  expect(listed).toMatch(/default +web .*a:2,b:2/);
});
