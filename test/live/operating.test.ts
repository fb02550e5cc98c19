import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { BURST, EventRecorder } from '../../src/agent/report/event-recorder.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { openRemote } from '../../src/git/open.js';
import { connect } from '../../src/kube/client.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { LEDGER_REF, workRef } from '../../src/state/refs.js';
import { commitFiles, git } from '../git/fixtures.js';
import { promtool, samplesOf } from '../hub/promtool.js';
import { LiveFleet } from '../support/live-fleet.js';
import { clusterPolicy, configMap, job, namespace } from '../support/manifests.js';
import { tool } from '../support/tools.js';
import { AgentRig } from './agent-rig.js';
import { finish, jobOf, waitForRunningPods, share, waitForShare } from './agent-shares.js';

const LISTEN = ['--listen', '127.0.0.1:0'];
const MAPS = '/api/v1/namespaces/default/configmaps';

let fleet, member, hub, agent;
beforeAll(async () => {
  await tool('promtool');
  fleet = await LiveFleet.start(['a'], { start: { hub: false, agents: false } });
  member = fleet.member('a');
  [hub, agent] = [fleet.sandbox.startHub(LISTEN), fleet.sandbox.startAgent('a', LISTEN)];
}, 600_000);
afterAll(() => fleet?.stop());

async function get(daemon, path) {
  const url = await fleet.until('it listens', async () => /"url":"([^"]+)".*"Listening"/.exec(await daemon.log())?.[1]);
  const response = await fetch(`${url}/${path}`);
  return { status: response.status, text: await response.text() };
}
const scrape = async (daemon) => samplesOf((await get(daemon, 'metrics')).text);
const shows = (daemon, samples) =>
  fleet.until('the metrics show it', async () => (expect(await scrape(daemon)).toMatchObject(samples), true));
const events = async () =>
  (await fleet.live('a', '/api/v1/events')).items.filter(({ source }) => source.component === 'gitmada-agent');
const eventOn = (name, reason) =>
  fleet.until(`${name} has the Event ${reason}`, async () =>
    (await events()).find((event) => event.involvedObject.name === name && event.reason === reason),
  );

async function expectRepair() {
  await member.request('PATCH', `${MAPS}/app`, { data: { key: 'drifted' } });
  await fleet.until('it is repaired', async () => (await fleet.live('a', `${MAPS}/app`)).data.key !== 'drifted');
}

it('tells what it does in Events and metrics, and no value of a Secret', async () => {
  await member.request('POST', MAPS, configMap('theirs'));
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'login' },
    type: 'kubernetes.io/dockerconfigjson',
  };
  await fleet.commit({
    'policy.yaml': clusterPolicy('all', undefined, {}, { conflictResolution: 'Overwrite' }),
    'shop.yaml': namespace('shop'),
    'app.yaml': configMap('app'),
    'more.yaml': [configMap('theirs'), { ...secret, stringData: { '.dockerconfigjson': 'swordfish' } }],
  });
  const { involvedObject } = await eventOn('app', 'Created');
  expect(involvedObject.uid).toBe((await fleet.live('a', `${MAPS}/app`)).metadata.uid);
  await eventOn('shop', 'Created');
  await eventOn('theirs', 'Adopted');
  expect((await eventOn('login', 'ApplyFailed')).type).toBe('Warning');
  await expectRepair();
  await eventOn('app', 'DriftRepaired');
  await fleet.applied(await fleet.commit({ 'app.yaml': configMap('app', { key: 'two' }), 'more.yaml': null }));
  await eventOn('app', 'Updated');
  await eventOn('theirs', 'Deleted');
  expect(await events()).toHaveLength(7);
  expect(JSON.stringify(await events())).not.toMatch(new RegExp(`swordfish|${btoa('swordfish')}`));

  await shows(agent, {
    'gitmada_agent_applies_total{reason="Created"}': 2,
    'gitmada_agent_applies_total{reason="DriftRepaired"}': 1,
    'gitmada_agent_works{state="Healthy"}': 2,
  });
  await shows(hub, { 'gitmada_hub_placements{state="Healthy"}': 2 });
  const scrapes = await Promise.all([hub, agent].map(async (daemon) => (await get(daemon, 'metrics')).text));
  for (const text of scrapes) await promtool(['check', 'metrics'], text);
  const alerts = readFileSync(new URL('../../docs/alerts.yaml', import.meta.url), 'utf8');
  // gateway.test.ts checks those of the gateway.
  for (const name of alerts.match(/gitmada_(?!gateway_)\w+/g)) expect(scrapes.join('')).toContain(`# TYPE ${name} `);
});

it('is ready as a standby, and offline on its saved commit, where it has no Event to make', async () => {
  const before = await events();
  const next = fleet.sandbox.startAgent('a', LISTEN);
  const isReady = (why) =>
    fleet.until(
      why,
      async () => (
        expect(await get(next, 'readyz')).toEqual({ status: 200, text: expect.stringContaining(why) }),
        true
      ),
    );
  await isReady('Standing by');
  await fleet.sandbox.git.pause();
  try {
    await agent.stop();
    agent = next;
    await isReady('Enforcing');
    await shows(agent, {
      'gitmada_agent_works{state="Healthy"}': 2,
      'gitmada_agent_applies_total{reason="Updated"}': 0,
    });
    for (const daemon of [hub, agent]) expect((await get(daemon, 'healthz')).status).toBe(200);
    expect((await get(hub, 'readyz')).status).toBe(200);
  } finally {
    await fleet.sandbox.git.resume();
  }
  expect(await events()).toEqual(before);
});

it('has doctor name each permission that an agent lacks', async () => {
  const doctor = async (kubeconfig) => {
    const { code, stdout } = await fleet.gitmada([
      'doctor',
      '--cluster',
      'a',
      '--kubeconfig',
      kubeconfig,
      '-o',
      'json',
    ]);
    return { code, ...JSON.parse(stdout) };
  };
  const { code, findings } = await doctor(member.agentKubeconfig);
  expect(code, JSON.stringify(findings)).toBe(0);
  expect(findings).toContainEqual(expect.objectContaining({ check: 'rbac', status: 'ok' }));
  expect(findings).toContainEqual({ check: 'clock', status: 'ok', message: expect.stringContaining('API server') });

  const rbac = '/apis/rbac.authorization.k8s.io/v1/namespaces/default';
  const metadata = { name: 'narrow' };
  await member.request('POST', '/api/v1/namespaces/default/serviceaccounts', { metadata });
  await member.request('POST', `${rbac}/roles`, {
    metadata,
    rules: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['get', 'create', 'patch'] }],
  });
  const subjects = [{ kind: 'ServiceAccount', name: 'narrow', namespace: 'default' }];
  await member.request('POST', `${rbac}/rolebindings`, {
    metadata,
    subjects,
    roleRef: { kind: 'Role', name: 'narrow' },
  });
  const { body } = await member.request('POST', '/api/v1/namespaces/default/serviceaccounts/narrow/token', {});
  const config = parse(readFileSync(member.agentKubeconfig, 'utf8'));
  config.users[0].user = { token: body.status.token };
  writeFileSync(join(fleet.dir, 'narrow.yaml'), JSON.stringify(config));
  const narrow = await doctor(join(fleet.dir, 'narrow.yaml'));
  const said = narrow.findings.map(({ status, message, mend }) => `${status}: ${message} ${mend}`).join('\n');
  expect(narrow).toMatchObject({ code: 1, ok: false });
  expect(said).toMatch(
    /failure: .*narrow may not delete configmaps in default.*resources: \[configmaps\], verbs: \[delete\]/,
  );
  expect(said).toMatch(/failure: .*may not get, create, patch leases in gitmada-system/);
  expect(said).toMatch(/warning: .*may not create, patch events/);
});

it('recovers a lost ledger under a running Job and a held deletion', async () => {
  const pod = { 'sandbox.gitmada.io/behavior': 'run' };
  await fleet.commit({ 'task.yaml': job('task', { pod }), 'shop.yaml': null });
  const starts = () =>
    member.kubelet.journal().filter(({ event, labels }) => event === 'Started' && labels['job-name'] === 'task');
  await fleet.until('it runs', () => starts().length === 1);
  await eventOn('task', 'JobStarted');
  await shows(hub, { gitmada_hub_held_deletions: 1 });

  await git(fleet.sandbox.repo.path, 'update-ref', '-d', LEDGER_REF);
  await fleet.until('the hub stops', async () => {
    return !hub.running;
  });
  expect(await hub.log()).toContain('--recover');
  hub = fleet.sandbox.startHub([...LISTEN, '--recover']);
  await shows(agent, { gitmada_agent_accepted_epoch: 2 });
  await member.kubelet.finish('default', starts()[0].name, 'Succeeded');
  await fleet.until('it ends', async () => (await fleet.view('jobs', 'task')).status.run.outcome === 'Complete');
  await shows(hub, { gitmada_hub_ledger_epoch: 2, gitmada_hub_held_deletions: 1, gitmada_hub_lost_shares: 0 });
  expect(starts()).toHaveLength(1);
  expect((await fleet.live('a', '/api/v1/namespaces/shop')).status.phase).toBe('Active');
});

it('keeps running what it has when it meets a newer format, and says so everywhere', async () => {
  await hub.stop();
  const [store, remote, ref] = [new ObjectStore(), openRemote(fleet.sandbox.repo.path), workRef('a')];
  const from = (await remote.listRefs([ref])).get(ref);
  const message = await git(fleet.sandbox.repo.path, 'log', '-1', '--format=%B', ref);
  const to = commitFiles(store, { 'settings.json': '{"formatVersion": 99}' }, [], message);
  await remote.push(store, { updates: [{ ref, from, to }] });

  const said = /format 99.*Upgrade gitmada/;
  expect((await eventOn('gitmada-agent', 'WorkRefused')).message).toMatch(said);
  expect(await agent.log()).toMatch(said);
  await fleet.until(
    'it is reported',
    async () => (await fleet.read()).fleet.reports.get('a').refusal.reason === 'NewerFormat',
  );
  expect((await fleet.gitmada(['status'])).stdout).toMatch(/format\s+99/);
  await shows(agent, { gitmada_agent_work_refused: 1 });
  expect((await get(agent, 'readyz')).status).toBe(200);
  await expectRepair();
});

it('limits the Events of a large sync, counts repeats on one Event, and tells of a withdrawal', async () => {
  const kube = connect({ kubeconfig: member.agentKubeconfig, clock });
  onTestFinished(() => kube.close());
  const r = new AgentRig('large', join(fleet.dir, 'large'), member, kube);
  const heard = [];
  const recorder = new EventRecorder(r.options());
  const task = jobOf(r, 'batch', { completions: 3, parallelism: 1 });
  const maps = Array.from({ length: 2 * BURST }, (_, index) => r.configMap(`map-${index}`));
  await r.publish([...maps, share(task)]);
  r.start({ onEvent: (event) => (heard.push(event), recorder.record(event)) });
  onTestFinished(() => r.stopAll());
  const [pod] = await waitForRunningPods(r, task, 1);
  await r.publish([...maps, share(task, { phase: 'Started', withdraw: 'Drain' })]);
  await fleet.until('it drains', async () => (await r.reportOn(task)).reason === 'Draining');
  await finish(r, pod);
  await waitForShare(r, task, { state: 'Withdrawn' });
  await r.stopAll();
  await recorder.close();
  expect(heard.filter(({ subject }) => subject.kind === 'Job')).toMatchObject([
    { reason: 'JobStarted' },
    { reason: 'JobWithdrawn', message: expect.stringContaining('after 1 pod had succeeded') },
  ]);
  expect((await r.list('events')).filter(({ reason }) => reason === 'Created').length).toBeLessThan(maps.length);

  const repeats = new EventRecorder(r.options());
  const event = { reason: 'WorkRefused', message: 'Again' };
  const found = async () => (await events()).filter(({ message }) => message === 'Again');
  repeats.record(event);
  await fleet.until('it is stored', async () => (await found()).length === 1);
  repeats.record(event);
  await repeats.close();
  await fleet.until('it is counted', async () => (await found())[0].count === 2);
});
