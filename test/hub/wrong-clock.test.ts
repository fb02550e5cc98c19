import { expect, it } from 'vitest';
import { LEDGER_REF } from '../../src/state/refs.js';
import { overviewOf } from '../../src/status/overview/overview.js';
import { watcherOf } from '../status/status-rig.js';
import { cronJob } from '../support/cron-jobs.js';
import { cluster, policy } from '../support/manifests.js';
import { HubRig } from './rig.js';

const MINUTE = 60_000;

it('fires a fleet CronJob again after one "hub --once" with a clock a year ahead', async () => {
  const rig = await HubRig.create({ usesGit: 'whenNeeded' });
  const start = rig.time;
  const tickAt = async (minute) => {
    rig.time = start + minute * MINUTE;
    await rig.hub({ intervalMs: undefined }).step();
    const [{ jobs }] = (await rig.ledger()).crons.values();
    return jobs.map(({ tick }) => (tick - start) / MINUTE).at(-1);
  };
  await rig.commit([cluster('a'), policy('all'), cronJob('t')]);
  const ticks = [];
  for (const minute of [0, 1, 525_600, 2, 3, -525_600, 3]) ticks.push(await tickAt(minute));
  expect(ticks).toEqual([undefined, 1, 525_600, 2, 3, 3, 3]);
});

it('fires a fleet CronJob after the recovery of a ledger whose last decision was dated a year ahead', async () => {
  const rig = await HubRig.create({ usesGit: 'whenNeeded' });
  const start = rig.time;
  const tickAt = async (minute, options = {}) => {
    rig.time = start + minute * MINUTE;
    await rig.hub({ intervalMs: undefined, ...options }).step();
    const [{ jobs }] = (await rig.ledger()).crons.values();
    return jobs.map(({ tick }) => (tick - start) / MINUTE).at(-1);
  };
  await rig.commit([cluster('a'), policy('all'), cronJob('t')]);
  await tickAt(0);
  await rig.report('a');
  await tickAt(525_600);
  rig.time = start + MINUTE;
  await rig.report('a');
  await rig.force(LEDGER_REF, undefined);
  expect([await tickAt(2, { recover: true }), await tickAt(3), await tickAt(4)]).toEqual([525_600, 3, 4]);
});

it('shows in status that a CronJob waits for a tick in the future', async () => {
  const rig = await HubRig.create({ usesGit: 'whenNeeded' });
  await rig.commit([cluster('a'), policy('all'), cronJob('t')]);
  await rig.hub().step();
  rig.time += 10 * MINUTE;
  await rig.hub().step();
  const waiting = async () =>
    overviewOf(await watcherOf(rig).observe()).concerns.flatMap(({ reason, resources }) =>
      reason === 'ClockAhead' ? resources : [],
    );
  expect(await waiting()).toEqual([]);
  rig.time -= 9 * MINUTE;
  expect(await waiting()).toEqual(['batch/CronJob/default/t']);
});

it('has a running hub fire again as soon as its clock is corrected', async () => {
  const rig = await HubRig.create({ usesGit: 'whenNeeded' });
  const start = rig.time;
  await rig.commit([cluster('a'), policy('all'), cronJob('t')]);
  await rig.hub().step();
  const hub = rig.hub();
  for (const minute of [525_600, 525_600, 525_600, 1, 2]) {
    rig.time = start + minute * MINUTE;
    await hub.step();
  }
  const [{ jobs }] = (await rig.ledger()).crons.values();
  expect(jobs.at(-1).tick).toBe(start + 2 * MINUTE);
});
