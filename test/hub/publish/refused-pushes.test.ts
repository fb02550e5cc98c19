import { describe, expect, it } from 'vitest';
import { GitError } from '../../../src/git/errors.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { PROBE_REF, workRef } from '../../../src/state/refs.js';
import { cluster, configMap, policy } from '../../support/manifests.js';
import { HubRig, INTERVAL_MS } from '../rig.js';
import { enforce, noForcePushes, noPushes, onlyRefs } from './host-rules.js';

const unavailable = () => Promise.reject(new GitError('Unreachable', 'HTTP 503.'));

/** Clusters a and b report. Unless they share the source's repository, b has one of its own, whose pushes `host` takes. */
async function watched({ shared = false } = {}) {
  const main = await HubRig.create();
  const own = shared ? main : await HubRig.create();
  const host = { push: (proceed) => proceed(), fetch: (proceed) => proceed(), pushes: 0 };
  const fetch = (proceed) => host.fetch(proceed);
  const push = (proceed, ...args) => (host.pushes++, host.push(proceed, ...args));
  const listRefs = (proceed) => proceed().then(async (refs) => (await host.afterListing?.(), refs));
  // A timer ends only when the test says so.
  const timers = new Set();
  const sleep = (_, signal) =>
    new Promise((resolve) => {
      timers.add(resolve);
      signal.addEventListener('abort', resolve);
    });
  const expire = () => timers.forEach((resolve) => resolve());
  const hub = main.hub(shared ? { around: { push }, sleep } : { aroundOthers: { push, listRefs, fetch }, sleep });
  const annotations = shared ? {} : { 'gitmada.io/state-repo': own.path };
  const commit = (value) =>
    main.commit([cluster('a'), cluster('b', { annotations }), policy('all'), configMap('app', { value })]);
  const polls = async (count, alive) => {
    for (let poll = 0; poll < count; poll++) {
      own.time = main.time += INTERVAL_MS;
      for (const name of alive) await (name === 'a' ? main : own).heartbeat(name);
      await hub.step();
    }
  };
  await commit('one');
  await hub.step();
  await main.report('a');
  await own.report('b');
  await polls(2, 'ab');
  const liveness = async () => (await main.ledger()).members.get('b').liveness;
  const warnings = () => main.logs.filter(({ level }) => level === 40);
  return { main, own, host, hub, commit, polls, liveness, warnings, expire };
}

describe.each([
  ['a state repository', false, 'a'],
  ['the only repository', true, ''],
])('%s that refuses pushes while reads work', (_, shared, unaffected) => {
  it('gets no cluster called silent, and one warning; a cluster that died meanwhile falls silent later', async () => {
    const { main, own, host, polls, liveness, warnings } = await watched({ shared });
    const { sequence } = await main.ledger();
    host.push = unavailable;
    await polls(6, unaffected);
    expect(warnings()).toMatchObject([{ code: 'PushesFailing', msg: expect.stringContaining(own.path) }]);
    host.push = (proceed) => proceed();
    await polls(2, unaffected);
    expect((await main.ledger()).sequence).toBe(sequence);
    await polls(8, 'a');
    expect(await liveness()).toBe('Silent');
  });
});

it('calls a cluster that is alone in its repository silent on time, also under a rule against force-pushes', async () => {
  const { own, host, polls, liveness, warnings } = await watched();
  enforce(own, noForcePushes());
  host.pushes = 0;
  await polls(2, 'a');
  expect(host.pushes).toBe(0);
  await polls(2, 'a');
  expect(await liveness()).toBe('Reporting');
  await polls(1, 'a');
  expect(await liveness()).toBe('Silent');
  expect(warnings()).toEqual([]);
});

it.each([false, true])('calls a cluster silent on a host that takes only branches and heartbeats', async (shared) => {
  const { own, polls, liveness, warnings } = await watched({ shared });
  enforce(own, onlyRefs('refs/heads/*|refs/gitmada/heartbeat/*'));
  await polls(5, shared ? '' : 'a');
  expect(await liveness()).toBe('Silent');
  expect(warnings()).toEqual([]);
  // The hub must not mistake its probe for a former member's heartbeat and delete it.
  expect(await own.tip(PROBE_REF)).toBeDefined();
});

it('calls no cluster silent on a host that takes branches and has begun to refuse heartbeats', async () => {
  const { own, polls, liveness, warnings } = await watched();
  enforce(own, noPushes('refs/gitmada/heartbeat/*'));
  await polls(6, 'a');
  expect(await liveness()).toBe('Reporting');
  expect(warnings()).toMatchObject([{ code: 'PushesFailing' }]);
});

it('is not delayed by a state repository that lists its refs and then hangs on the fetch', async () => {
  const { main, own, host, hub, commit, polls, liveness, warnings, expire } = await watched();
  const hung = [];
  host.fetch = (proceed) => new Promise((resolve) => (hung.push(() => proceed().then(resolve)), setImmediate(expire)));
  await own.report('b', { agentVersion: 'later' });
  await commit('two');
  await polls(6, 'a');
  expect(await main.value('a')).toBe('two');
  expect(await liveness()).toBe('Reporting');
  expect(hung.length).toBe(1);
  expect(main.logs).toContainEqual(expect.objectContaining({ code: 'StateRepoDown' }));
  host.fetch = (proceed) => proceed();
  await hung[0]();
  await polls(1, 'ab');
  expect(await own.value('b')).toBe('two');
  expect(hub.view.reports.get('b').agentVersion).toBe('later');
  expect(warnings()).toEqual([]);
}, 20_000);

it("needs no push of its own while another cluster's heartbeats land", async () => {
  const { host, polls, liveness } = await watched({ shared: true });
  host.pushes = 0;
  await polls(5, 'a');
  // The only push is the ledger that marks b Silent.
  expect(await liveness()).toBe('Silent');
  expect(host.pushes).toBe(1);
});

describe('a state repository that hangs on pushes', () => {
  /** The push of `two` to b hangs until `land` is called. */
  async function hanging() {
    const fleet = await watched();
    const { main, host, hub, commit, expire } = fleet;
    const hung = [];
    host.push = (proceed, store, { updates }) => {
      // A real push is packed at once, and the hub may drop its objects afterwards.
      const packed = new ObjectStore();
      for (const oid of store.reachable(updates.map(({ to }) => to))) packed.adopt(oid, store.read(oid));
      return new Promise((resolve, reject) => hung.push({ proceed: () => proceed(packed), resolve, reject }));
    };
    await commit('two');
    const step = hub.step();
    await expect.poll(() => main.value('a'), { timeout: 30_000 }).toBe('two');
    expire();
    await step;
    host.push = (proceed) => proceed();
    return { ...fleet, hung: hung[0] };
  }

  it('delays no other cluster, is not pushed to again meanwhile, causes a warning and catches up', async () => {
    const { main, own, host, commit, polls, liveness, warnings, hung } = await hanging();
    host.pushes = 0;
    await commit('three');
    await polls(7, 'a');
    expect(await main.value('a')).toBe('three');
    expect(await own.value('b')).toBe('one');
    expect(await liveness()).toBe('Reporting');
    expect(host.pushes).toBe(0);
    expect(warnings()).toContainEqual(
      expect.objectContaining({ code: 'PushStalled', msg: expect.stringContaining(own.path) }),
    );
    hung.resolve(await hung.proceed());
    expect(await own.value('b')).toBe('two');
    await expect.poll(() => polls(1, 'a').then(() => own.value('b')), { timeout: 30_000 }).toBe('three');
  });

  it('is not pushed to from a listing that the late push has overtaken', async () => {
    const { main, own, host, polls, hung } = await hanging();
    host.pushes = 0;
    host.afterListing = async () => {
      host.afterListing = undefined;
      hung.resolve(await hung.proceed());
    };
    await polls(2, 'a');
    expect(await own.value('b')).toBe('two');
    expect(host.pushes).toBe(0);
    expect(main.logs.filter(({ level }) => level > 40)).toEqual([]);
  });

  it('cannot bring back a reverted change with a push that lands after the hub has given it up', async () => {
    const { own, commit, polls, hung } = await hanging();
    const before = await own.tip(workRef('b'));
    await commit('one');
    hung.reject(new GitError('Unreachable', 'Stalled.'));
    await expect.poll(() => polls(1, 'a').then(() => own.tip(workRef('b'))), { timeout: 30_000 }).not.toBe(before);
    expect((await hung.proceed()).get(workRef('b')).ok).toBe(false);
    expect(await own.value('b')).toBe('one');
  });
});
