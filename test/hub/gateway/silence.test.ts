import { describe, expect, test } from 'vitest';
import { deployment, divided, policy } from '../../support/manifests.js';
import { GatewayRig, claim, codes, member, report, source } from './rig.js';

const PERIOD_MS = 8000;
const serving = { gateway: { probe: () => Promise.resolve() } };
const liveness = async (rig: GatewayRig) =>
  [...(await rig.read()).ledger.members.values()].map((each) => each.liveness).join();

/** Each hub hears the clusters that are named beside it, for this many periods. */
async function beat(rig: GatewayRig, periods: number, ...heard: [hub: any, names: string][]): Promise<void> {
  for (let period = 0; period < periods; period++) {
    for (const [hub, names] of heard) for (const name of names) hub.gateway.heartbeat(name, { hasCurrentReport: true });
    await rig.run(PERIOD_MS, ...heard.map(([hub]) => hub));
  }
}

async function reporting() {
  const rig = new GatewayRig();
  const clusters = [member('a'), member('b')];
  for (const { metadata } of clusters) delete metadata.annotations['gitmada.io/heartbeat'];
  rig.commit(source('one', clusters));
  const hub = rig.hub(serving);
  await rig.run(1000, hub);
  for (const name of 'ab') report(hub.gateway, name);
  await beat(rig, 8, [hub, 'ab']);
  expect(await liveness(rig)).toBe('Reporting,Reporting');
  return { rig, hub };
}

test('a cluster that dies while the git host is down is marked Silent once that is back, and no other', async () => {
  const { rig, hub } = await reporting();
  rig.isDown = true;
  await beat(rig, 10, [hub, 'b']);
  rig.isDown = false;
  await beat(rig, 2, [hub, 'b']);
  expect(await liveness(rig)).toBe('Silent,Reporting');
});

test('a restart of the hub changes no ledger, also with a Silent cluster', async () => {
  const { rig, hub } = await reporting();
  await beat(rig, 5, [hub, 'b']);
  const { sequence } = (await rig.read()).ledger;
  rig.forgetTimers();
  const next = rig.hub(serving);
  await beat(rig, 7, [next, '']);
  await beat(rig, 8, [next, 'b']);
  expect([await liveness(rig), (await rig.read()).ledger.sequence]).toEqual(['Silent,Reporting', sequence]);
});

test('two active hubs that each hear half the fleet mark nothing Silent, and warn', async () => {
  const { rig, hub } = await reporting();
  const { sequence } = (await rig.read()).ledger;
  const other = rig.hub(serving);
  await beat(rig, 40, [hub, 'a'], [other, 'b']);
  expect((await rig.read()).ledger.sequence).toBe(sequence);
  expect([hub, other].map((each) => codes(rig.loopOf(each).last))).toEqual([['TwoActiveHubs'], ['TwoActiveHubs']]);
});

/** Cluster `a` says that the gateway lacks its latest report. */
async function beatWithoutReport(rig: GatewayRig, hub: any, periods: number): Promise<void> {
  for (let period = 0; period < periods; period++) {
    hub.gateway.heartbeat('a', { hasCurrentReport: false });
    await beat(rig, 1, [hub, 'b']);
  }
}

test('a cluster whose heartbeats arrive, but whose report does not, is Silent until the report does', async () => {
  const { rig, hub } = await reporting();
  await beatWithoutReport(rig, hub, 37);
  expect(await liveness(rig)).toBe('Reporting,Reporting');
  await beatWithoutReport(rig, hub, 7);
  expect(await liveness(rig)).toBe('Silent,Reporting');
  await beat(rig, 3, [hub, 'ab']);
  expect(await liveness(rig)).toBe('Reporting,Reporting');
});

test('a Silent cluster does not return with the health that it had before', async () => {
  const { rig, hub } = await reporting();
  await beat(rig, 5, [hub, 'b']);
  await beatWithoutReport(rig, hub, 4);
  expect(await liveness(rig)).toBe('Silent,Reporting');
});

test('a claim that waits for the git host does not make its cluster Silent', async () => {
  const { rig, hub } = await reporting();
  const { sequence } = (await rig.read()).ledger;
  rig.isDown = true;
  report(hub.gateway, 'a', claim());
  await beatWithoutReport(rig, hub, 45);
  rig.isDown = false;
  await beatWithoutReport(rig, hub, 2);
  expect((await rig.read()).ledger.sequence).toBe(sequence);
});

describe('with 6 pushes a minute', () => {
  const web = deployment('web', 60);
  const failingOver = policy('web', [web], divided(), { failover: { cluster: {} } });

  /** Each agent sends its heartbeats at another second of the period. */
  async function staggered(names: string, rest = [web, failingOver]) {
    const rig = new GatewayRig();
    const clusters = [...names].map((name) => member(name));
    for (const { metadata } of clusters) delete metadata.annotations['gitmada.io/heartbeat'];
    const commit = (value: string) => rig.commit([...source(value, clusters), ...rest], hub);
    const hub = rig.hub(serving);
    let second = 0;
    const run = async (seconds: number, dead = '') => {
      for (const end = second + seconds; second < end; second++) {
        for (const [at, name] of [...names].entries())
          if (at % 8 === second % 8 && !dead.includes(name)) hub.gateway.heartbeat(name, { hasCurrentReport: true });
        await rig.run(1000, hub);
      }
    };
    const placed = async () => {
      const { schedule } = (await rig.read()).ledger.bindings.get('apps/Deployment/default/web');
      return schedule.assignments
        .flatMap(({ clusters }) => clusters.names)
        .sort()
        .join('');
    };
    commit('one');
    await run(1);
    for (const name of names) report(hub.gateway, name);
    await run(15);
    commit('two');
    await run(64);
    expect(await placed()).toBe(names);
    return { rig, hub, commit, run, placed };
  }

  test('clusters that fall silent a second apart are all failed over in time', async () => {
    const { run, placed } = await staggered('abcdefghijklmnop');
    await run(42, 'abcdefgh');
    expect(await placed()).toBe('ijklmnop');
  });

  test('commits leave the last push to a failover that is coming', async () => {
    const { run, placed, commit } = await staggered('ab');
    await run(8, 'a');
    for (const value of '1234567') await (commit(value), run(1, 'a'));
    await run(27, 'a');
    expect(await placed()).toBe('b');
  });

  test('an agent that comes and goes spends no urgent push', async () => {
    const { rig, hub, run } = await staggered('ab', [web, policy('web', [web], divided())]);
    const urgent = hub.gatewayPushes.sent.Urgent;
    const seen = [await run(40, 'a').then(() => liveness(rig)), await run(24).then(() => liveness(rig))];
    expect([...seen, hub.gatewayPushes.sent.Urgent]).toEqual(['Silent,Reporting', 'Reporting,Reporting', urgent]);
  });
});
