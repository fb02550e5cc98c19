import { pino } from 'pino';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { openRemote } from '../../src/git/open.js';
import { Hub } from '../../src/hub/hub.js';
import { systemClock } from '../../src/runtime/clock.js';
import { cronJob } from '../support/cron-jobs.js';
import { LiveFleet } from '../support/live-fleet.js';
import { divided, policy } from '../support/manifests.js';

const MEMBERS = ['a', 'b'];
const MINUTE = 60_000;
const START = Date.parse('2030-01-01T00:00:00Z');
const nameAt = (minute) => `report-${START / MINUTE + minute}`;

let fleet;
let now = START;
let hubs = [];
beforeAll(async () => {
  fleet = await LiveFleet.start(MEMBERS, { start: { hub: false } });
});
afterAll(() => fleet?.stop());

const newHub = () =>
  new Hub({
    remote: openRemote(fleet.sandbox.repo.path),
    branch: 'main',
    path: '.',
    clock: { ...systemClock, now: () => now },
    logger: pino({ level: 'silent' }),
  });

/** Steps both hubs concurrently until the condition holds. */
const until = (what, condition) =>
  fleet.until(what, async () => {
    const failed = (await Promise.allSettled(hubs.map((hub) => hub.step()))).find(({ reason }) => reason);
    if (failed) throw failed.reason;
    return condition();
  });

const started = (member) =>
  fleet
    .member(member)
    .kubelet.journal()
    .filter(({ event }) => event === 'Started');
const everywhere = async (path) =>
  (await Promise.all(MEMBERS.map((name) => fleet.live(name, path)))).flatMap(({ items }) => items);

async function finish(minute, phase) {
  const path = `/api/v1/namespaces/default/pods?labelSelector=job-name%3D${nameAt(minute)}`;
  for (const member of MEMBERS) {
    for (const { metadata, status } of (await fleet.live(member, path)).items)
      if (status.phase === 'Running') await fleet.member(member).kubelet.finish('default', metadata.name, phase);
  }
  return (await fleet.view('jobs', nameAt(minute)))?.status.run.outcome;
}

it('fires once per tick across restarts and two hubs, and keeps one old Job of each outcome', async () => {
  const run = { backoffLimit: 0, pod: { 'sandbox.gitmada.io/behavior': 'run' } };
  const task = cronJob('report', { successfulJobsHistoryLimit: 1, failedJobsHistoryLimit: 1, run });
  await fleet.commit({ 'report.yaml': [task, policy('report', [task], divided())] });
  hubs = [newHub(), newHub()];
  await until('both clusters report', async () => {
    const { members } = (await fleet.read()).fleet.ledger;
    return MEMBERS.every((name) => members.get(name).liveness === 'Reporting');
  });

  const phases = ['Succeeded', 'Failed', 'Succeeded', 'Failed', 'Succeeded'];
  for (const [index, phase] of phases.entries()) {
    now = START + (index + 1) * MINUTE;
    await until(`tick ${index + 1} has fired`, () => fleet.view('jobs', nameAt(index + 1)));
    hubs = [hubs[1], newHub()];
    await until(`tick ${index + 1} has ended`, () => finish(index + 1, phase));
  }

  const kept = [nameAt(4), nameAt(5)];
  await until('only the history is left, free of finalizers', async () => {
    const jobs = await everywhere('/apis/batch/v1/jobs');
    expect(jobs.map(({ metadata }) => metadata.name).sort()).toEqual(kept);
    expect(jobs.flatMap(({ metadata }) => metadata.finalizers ?? [])).toEqual([]);
    expect((await everywhere('/api/v1/pods')).map(({ metadata }) => metadata.labels['job-name']).sort()).toEqual(kept);
    return true;
  });
  const pods = MEMBERS.flatMap(started).map(({ labels }) => labels['job-name']);
  expect(pods.sort()).toEqual(phases.map((_, index) => nameAt(index + 1)));
  for (const member of MEMBERS) expect(started(member).length).toBeGreaterThan(0);
  expect(await everywhere('/apis/batch/v1/cronjobs')).toEqual([]);
  expect((await fleet.gitmada(['get', 'jobs'])).stdout).toMatch(
    new RegExp(`${kept[0]} +Failed[^]*${kept[1]} +Complete`),
  );
  expect((await fleet.get('cronjobs', 'report')).status.lastScheduleTime).toBe('2030-01-01T00:05:00Z');

  await fleet.commit({ 'report.yaml': null });
  await until(
    'its Jobs and pods are gone',
    async () => [...(await everywhere('/apis/batch/v1/jobs')), ...(await everywhere('/api/v1/pods'))].length === 0,
  );
}, 240_000);
