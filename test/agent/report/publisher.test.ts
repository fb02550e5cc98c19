import { pino } from 'pino';
import { expect, it } from 'vitest';
import { PushedShares } from '../../../src/agent/handlers/jobs/pushed-shares.js';
import { StatusPublisher } from '../../../src/agent/report/publisher.js';
import { systemClock } from '../../../src/runtime/clock.js';
import { heartbeatRef, statusRef } from '../../../src/state/refs.js';
import { deepen, enforce, mostRefs, noForcePushes, onlyCommitter } from '../../hub/publish/host-rules.js';
import { HubRig } from '../../hub/rig.js';

const { signal } = new AbortController();

it('lists the refs again once a restore has taken away the status commit that it meant to read', async () => {
  const rig = await HubRig.published();
  await rig.report('a', { status: { kubernetesVersion: 'restored' } });
  const listings = [new Map([[statusRef('a'), '1'.repeat(40)]])];
  const remote = {
    listRefs: async (names) => listings.shift() ?? rig.remote.listRefs(names),
    fetch: (store, request) => rig.remote.fetch(store, request),
  };
  const options = { remote, cluster: 'a', clock: systemClock, logger: pino({ level: 'silent' }) };
  const publisher = new StatusPublisher(options, new PushedShares(), () => undefined);
  await expect(publisher.published(signal)).rejects.toThrow();
  expect((await publisher.published(signal))?.status).toMatchObject({ kubernetesVersion: 'restored' });
});

it('does not push, as --once, only to drop the budget that a daemon has recorded', async () => {
  const rig = await HubRig.published();
  const { stamp: accepted } = await rig.work('a');
  const report = { cluster: 'a', agentVersion: 'test', accepted, status: {}, works: new Map(), deletions: [] };
  const start = () =>
    new StatusPublisher({ remote: rig.remote, cluster: 'a', clock: systemClock }, new PushedShares(), () => undefined);
  expect(await start().report({ ...report, pushBudget: { fullAt: 1000 } }, undefined, signal)).toBe(true);
  expect(await start().report(report, undefined, signal)).toBe(false);
});

/** `start` returns a new publisher that pushes a heartbeat with each report, as an agent that takes turns does. */
async function underRules(...rules) {
  const rig = await HubRig.published();
  const { stamp: accepted } = await rig.work('a');
  const heartbeats = [];
  const pacer = {
    prepare: (_, report) => report,
    plan: (_, report) => ({ report, withHeartbeat: true }),
    reportShown: () => undefined,
    heartbeatPushed: (at) => heartbeats.push(at),
  };
  const start = (keys) => {
    const publisher = new StatusPublisher(
      { remote: rig.remote, cluster: 'a', clock: systemClock, keys },
      new PushedShares(),
      () => undefined,
    );
    const report = { cluster: 'a', accepted, status: {}, works: new Map(), deletions: [] };
    return {
      heartbeat: () => publisher.heartbeat(signal),
      report: (agentVersion) => publisher.report({ ...report, agentVersion }, undefined, signal, pacer),
    };
  };
  const length = async (ref) => Number(await rig.git('rev-list', '--count', ref));
  return { rig, start, heartbeats, length, sizes: enforce(rig, ...rules) };
}

it('continues the history of its heartbeats and its status where force-pushes are refused, with one push each', async () => {
  const { rig, start, sizes, length } = await underRules(noForcePushes());
  await start().report('one');
  await deepen(rig, statusRef('a'));
  const agent = start();
  expect(await agent.report('two')).toBe(true);
  expect(await agent.heartbeat()).toBe(true);
  sizes();
  await agent.heartbeat();
  await start().report('three');
  expect(sizes()).toEqual([1, 2]);
  expect(await length(statusRef('a'))).toBe(3);
  expect(await length(heartbeatRef('a'))).toBe(4);
});

it('keeps no history of heartbeats where the host allows that', async () => {
  const { start, length } = await underRules();
  const agent = start();
  for (let beat = 0; beat < 3; beat++) await agent.heartbeat();
  expect(await length(heartbeatRef('a'))).toBe(1);
});

it('reports without a heartbeat where a push may hold only one ref, and remembers that', async () => {
  const { start, sizes, heartbeats } = await underRules(mostRefs(1));
  const agent = start();
  expect([await agent.report('one'), await agent.report('two')]).toEqual([true, true]);
  expect(sizes()).toEqual([2, 1, 1]);
  expect(heartbeats).toEqual([]);
});

it('knows that its report has landed where a host without atomic pushes refuses the heartbeat after it', async () => {
  const { rig, start, sizes, heartbeats } = await underRules(noForcePushes());
  const { remote } = rig;
  const push = remote.push.bind(remote);
  remote.push = async (store, { updates }) => {
    const results = [];
    for (const update of updates) results.push(...(await push(store, { updates: [update] })));
    return new Map(results);
  };
  const agent = start();
  await agent.heartbeat();
  sizes();
  expect(await agent.report('one')).toBe(true);
  expect(sizes()).toEqual([1, 1]);
  expect(heartbeats).toEqual([]);
});

it("names the flag when a rule refuses the committer's address, and passes with another address", async () => {
  const { start } = await underRules(onlyCommitter('edge@example.com'));
  await expect(start().heartbeat()).rejects.toThrow('--committer-email');
  expect(await start({ committer: { email: 'edge@example.com' } }).report('one')).toBe(true);
});
