import { randomUUID } from 'node:crypto';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { generateKeys } from '../../../src/admin/joining/key-store.js';
import { parseSigningKey } from '../../../src/crypto/ssh-keys.js';
import { GitError } from '../../../src/git/errors.js';
import { KubeError } from '../../../src/kube/errors.js';
import { heartbeatRef, statusRef, workRef } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import { writeWorkCommit, writeWorkTree } from '../../../src/state/work-branch.js';
import { ModelCluster } from '../../simulation/model/cluster.js';
import { MemoryRepository } from '../../simulation/model/repository.js';
import { configMap } from '../../support/manifests.js';
import { jobRig } from '../job-rig.js';

const SETTINGS = '/ConfigMap/default/settings';
const pass = (seconds: number) => vi.advanceTimersByTimeAsync(seconds * 1000);
const down = () => Promise.reject(new GitError('Unreachable', 'The git host is down.'));
const reportIn = (repository, cluster = 'a') => readReport(repository.store, repository.refs.get(statusRef(cluster)));

/** A cluster whose agent, `old`, has applied a ConfigMap and saved its commit on `volume`. */
async function runningCluster(keys = undefined) {
  const rig = jobRig();
  const { cluster, repository, options } = rig;
  let saved;
  const volume = {
    load: async (store) => (saved?.objects.forEach(({ type, data }) => store.write(type, data)), saved?.commit),
    save: async (store, commit) =>
      void (saved = { commit, objects: [...store.reachable([commit])].map((oid) => store.read(oid)) }),
  };
  /** Who has taken the Lease, in order. */
  const leaders = [];
  cluster.onWrite(({ actor, key, before, after }) => {
    const holder = key.includes('/Lease/') && after.spec.holderIdentity;
    if (holder && holder !== before?.spec.holderIdentity) leaders.push(actor);
  });
  let agents = 0;
  const agentOf = (name, changes = {}) => {
    // An agent's identity in the Lease is a random number.
    const random = 0.5 + ++agents / 1e9;
    const clock = { ...options.clock, random: () => random };
    return new Agent({ ...options, keys, clock, kube: cluster.api(name), ...changes });
  };
  const start = (name, changes = {}) => {
    const [agent, stop] = [agentOf(name, changes), new AbortController()];
    onTestFinished(() => stop.abort());
    void agent.run(stop.signal);
    return Object.assign(agent, { stop: () => (stop.abort(), pass(0.1)) });
  };
  const once = async (name, changes) => {
    const failures = agentOf(name, changes).runOnce(new AbortController().signal);
    await pass(30);
    return failures;
  };
  const set = (sequence) =>
    rig.release(sequence, { instead: configMap('settings', { sequence: `${sequence}` }, { namespace: 'default' }) });
  const isRepaired = async (seconds) => {
    cluster.delete('someone', SETTINGS, { propagationPolicy: 'Background' });
    await pass(seconds);
    return cluster.get(SETTINGS) !== undefined;
  };
  set(2);
  const old = start('old', { localState: volume });
  await pass(5);
  const remoteWith = (changes) => ({ remote: { ...options.remote, ...changes } });
  return { cluster, repository, options, volume, leaders, old, start, once, set, isRepaired, remoteWith };
}

/** Publishes an empty work commit on the branch of the cluster `branch`. */
function publish(repository, branch, changes) {
  const { store } = repository;
  const stamp = { fleetId: 'f', cluster: branch, membershipId: 'm', epoch: 1, sequence: 9, ledgerCommit: 'c' };
  const tree = writeWorkTree(store, { heartbeatSeconds: 60 }, []);
  const commit = writeWorkCommit(store, { tree, stamp: { ...stamp, ...changes }, previous: undefined, now: 0 });
  repository.setRef(workRef(branch), commit);
  return { cluster: branch, remote: repository.remote('other') };
}

describe('a new pod', () => {
  it('is ready after one poll, fetch and refused push, then polls seldom, and takes over with git down', async () => {
    const { repository, old, start, isRepaired, options } = await runningCluster();
    const spies = Object.fromEntries(['listRefs', 'fetch', 'push'].map((name) => [name, vi.fn(options.remote[name])]));
    const next = start('next', { remote: { ...repository.remote('next'), ...spies } });
    expect(next.readiness.ready).toBe(false);
    await pass(1);
    expect(next.readiness).toEqual({ ready: true, why: expect.stringContaining('Standing by') });
    await pass(600);
    expect(spies.listRefs.mock.calls.length).toBeLessThanOrEqual(11);
    expect([spies.fetch, spies.push].map(({ mock }) => mock.calls.length)).toEqual([1, 1]);

    for (const spy of Object.values(spies)) spy.mockImplementation(down);
    await old.stop();
    expect(await isRepaired(3)).toBe(true);
    expect(next.readiness).toEqual({ ready: true, why: 'Enforcing decision 1.2.' });
  });

  const forbidden = new KubeError(403, 'Forbidden', 'User "next" cannot patch resource "leases"');
  it.for<[string, (rig) => object, RegExp]>([
    ['cannot list refs', (rig) => rig.remoteWith({ listRefs: down }), /host is down/],
    ['cannot fetch', (rig) => ({ ...rig.remoteWith({ fetch: down }), localState: undefined }), /host is down/],
    ['cannot push', (rig) => rig.remoteWith({ push: down }), /host is down/],
    ['has a name without a branch', () => ({ cluster: 'b' }), /has no refs\/heads\/gitmada\/work\/b/],
    ['trusts another hub', () => ({ keys: { hub: () => [] } }), /--hub-keys/],
    ['reads an outdated copy', () => publish(new MemoryRepository(), 'a', { sequence: 1 }), /newer decision/],
    ['reads another fleet', () => publish(new MemoryRepository(), 'a', { fleetId: 'g' }), /different fleet/],
    [
      'may not write the Lease',
      (rig) => ({ kube: { ...rig.options.kube, patch: () => Promise.reject(forbidden) } }),
      /cannot patch/,
    ],
  ])('that %s is never ready, and the old pod has the Lease back after a restart', async ([, flaw, why]) => {
    const rig = await runningCluster();
    const next = rig.start('next', { localState: rig.volume, ...flaw(rig) });
    await pass(60);
    expect(next.readiness).toEqual({ ready: false, why: expect.stringMatching(why) });

    await rig.old.stop();
    await pass(3);
    const quick = rig.start('old', { localState: rig.volume });
    await pass(2);
    expect(rig.leaders).toEqual(['old', 'old']);

    await quick.stop();
    for (let second = 0; second < 20; second++, await pass(1)) expect(next.readiness.ready).toBe(false);
    rig.start('old', { localState: rig.volume });
    rig.set(3);
    await pass(60);
    expect(rig.cluster.get(SETTINGS).data).toEqual({ sequence: '3' });
    expect([rig.leaders.at(-1), reportIn(rig.repository).refusal]).toEqual(['old', undefined]);
  });

  it('backs off while its pushes are refused', async () => {
    const { start, remoteWith } = await runningCluster();
    const push = vi.fn(down);
    start('next', remoteWith({ push }));
    await pass(900);
    expect(push.mock.calls.length).toBeLessThan(12);
  });
});

it.for([
  ['refuses connections', down],
  ['hangs', (_, signal) => new Promise((_, reject) => signal.addEventListener('abort', reject))],
])('an agent that restarts while git %s enforces its saved commit, and is ready later', async ([, outage]) => {
  const { old, start, volume, isRepaired, remoteWith, options } = await runningCluster();
  await old.stop();
  const listRefs = vi.fn(outage);
  const agent = start('old', { localState: volume, ...remoteWith({ listRefs }) });
  expect(await isRepaired(10)).toBe(true);
  await pass(900);
  expect([await isRepaired(10), agent.readiness.ready]).toEqual([true, false]);
  if (outage !== down) return;
  listRefs.mockImplementation(options.remote.listRefs);
  await pass(150);
  expect(agent.readiness.ready).toBe(true);
});

describe.for([
  ['OtherFleet', 'a', { fleetId: 'g' }],
  ['OtherCluster', 'b', {}],
  ['WrongCluster', 'b', { cluster: 'c' }],
] as const)('an agent that refuses its branch as %s', ([reason, name, stamp]) => {
  it('never takes the Lease, and tells its own fleet, with heartbeats', async () => {
    const { old, start, leaders } = await runningCluster();
    const theirs = new MemoryRepository();
    const other = start('other', publish(theirs, name, stamp));
    await pass(5);
    expect(reportIn(theirs, name).refusal.reason).toBe(reason);
    expect([other.readiness.ready, other.progress.refusal.reason]).toEqual([false, reason]);

    const pushed = [];
    theirs.onRef(({ ref }) => pushed.push(ref));
    await old.stop();
    await pass(600);
    expect(leaders).toEqual(['old']);
    expect(pushed).toEqual(Array(10).fill(heartbeatRef(name)));
  });

  it('does the same with --once, and fails', async () => {
    const { once, leaders } = await runningCluster();
    const theirs = new MemoryRepository();
    expect(await once('other', publish(theirs, name, stamp))).toEqual([expect.stringMatching(/^Refused work commit/)]);
    expect([reportIn(theirs, name).refusal.reason, leaders]).toEqual([reason, ['old']]);
  });
});

it('keeps the Lease and its commit when another fleet pushes to its branch, even across a restart', async () => {
  const { repository, old, start, volume, leaders, isRepaired } = await runningCluster();
  publish(repository, 'a', { fleetId: 'g' });
  start('next');
  await pass(600);
  expect([leaders, old.readiness.ready, await isRepaired(1)]).toEqual([['old'], true, true]);
  expect([reportIn(repository).refusal.reason, [...reportIn(repository).works].length]).toEqual(['OtherFleet', 1]);

  await old.stop();
  start('old', { localState: volume });
  expect(await isRepaired(10)).toBe(true);
});

it("leaves the cluster to a fleet that adopts it, though it was that cluster's ready standby", async () => {
  const { repository, options, old, start, leaders } = await runningCluster();
  const get = vi.fn(options.kube.get);
  const standby = start('standby', { kube: { ...options.kube, get } });
  const adopter = start('adopter', { ...publish(new MemoryRepository(), 'a', { fleetId: 'g' }), adoptFleet: 'g' });
  await pass(5);
  expect([standby.readiness.ready, adopter.readiness.ready]).toEqual([true, true]);

  // The standby misses the adoption, and next sees a free Lease.
  get.mockImplementation(down);
  await old.stop();
  await pass(3);
  await adopter.stop();
  get.mockImplementation(options.kube.get);
  await pass(30);
  expect([leaders, standby.readiness.ready]).toEqual([['old', 'adopter'], false]);
  expect(reportIn(repository).refusal.reason).toBe('OtherFleet');
});

it.for([true, false])('leaves alone the report of the cluster whose name it was given (signed: %s)', async (signed) => {
  const keysOf = async (name) => {
    const key = parseSigningKey((await generateKeys(name)).signingText);
    return signed ? { signing: () => key } : undefined;
  };
  const [ours, theirs] = [await keysOf('a'), await keysOf('b')];
  const { repository, options, old, start } = await runningCluster(ours);
  const elsewhere = new ModelCluster({ clock: options.clock, newId: randomUUID });
  const asB = publish(repository, 'b', {});
  const real = start('b', { ...asB, keys: theirs, kube: elsewhere.api('b') });
  await pass(5);
  start('next', asB);
  const before = repository.refs.get(statusRef('b'));
  await old.stop();
  await pass(300);
  expect(repository.refs.get(statusRef('b'))).toBe(before);

  await real.stop();
  await pass(200);
  expect(reportIn(repository, 'b').refusal?.reason).toBe(signed ? undefined : 'OtherCluster');
});
