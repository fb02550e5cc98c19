import { expect, it, vi } from 'vitest';
import { workRef } from '../../../../src/state/refs.js';
import { jobRig } from '../../job-rig.js';

const ACCEPTED = '/ConfigMap/default/gitmada-accepted';

it.each(['Started', 'Closed'])('stops no later run of a Job for an older commit whose run is %s', async (phase) => {
  const { repository, cluster, release, start } = jobRig();
  const twoMinutes = async () => {
    for (let step = 0; step < 24; step++) {
      await vi.advanceTimersByTimeAsync(5000);
      cluster.settle();
    }
  };
  const running = () => cluster.runningPods().map(({ metadata }) => metadata.uid);

  release(1, { run: 'a' });
  const first = start();
  await twoMinutes();
  const older = release(2, { run: 'a', phase });
  await twoMinutes();
  const { data } = cluster.get(ACCEPTED);
  release(3, { run: 'b' });
  await twoMinutes();
  const pods = running();
  expect(pods).toHaveLength(1);
  first.abort();
  await twoMinutes();

  cluster.patch('restore', ACCEPTED, { data });
  repository.setRef(workRef('a'), older);
  start();
  await twoMinutes();
  expect(running()).toEqual(pods);

  release(4, { run: 'b', phase: 'Started' });
  await twoMinutes();
  expect(running()).toEqual(pods);

  release(5, { run: 'c' });
  await twoMinutes();
  expect(running()).toEqual([expect.not.stringMatching(pods[0])]);
});
