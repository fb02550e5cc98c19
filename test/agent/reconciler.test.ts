import { expect, it, vi } from 'vitest';
import { jobRig } from './job-rig.js';
import { clock } from './timer-clock.js';

/** Suspends a Job's Work while the agent waits for its nth read of the Job, and returns the writes that follow. */
async function writesAfterSuspension(nth) {
  const { cluster, release, start } = jobRig();
  release(1);

  let reads = 0;
  const writes = [];
  cluster.onWrite(({ actor, verb, key }) => {
    if (reads >= nth && actor === 'agent' && key.includes('/Job/')) writes.push(verb);
  });
  const api = cluster.api('agent');
  const get = async (address, signal) => {
    const answer = await api.get(address, signal);
    if (address.type.kind === 'Job' && ++reads === nth) {
      release(2, { suspended: true });
      await clock.sleep(30_000);
    }
    return answer;
  };
  start({ ...api, get });
  await vi.advanceTimersByTimeAsync(120_000);
  expect(reads).toBeGreaterThan(nth);
  return writes;
}

it.each([1, 2, 3, 4, 5, 6])(
  'neither creates nor starts a Job for a commit that was replaced during read %i',
  async (nth) => {
    expect(await writesAfterSuspension(nth)).toEqual([]);
  },
);
