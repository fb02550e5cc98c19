import { expect, it, vi } from 'vitest';
import { detachAgent } from '../../src/admin/detach.js';
import { blockedRig } from '../agent/fallback/rig.js';

const wait = (seconds) => vi.advanceTimersByTimeAsync(seconds * 1000);

it.for([
  ['before it started', 0],
  ['while it was leading', 20],
])('waits for an agent whose Lease was blocked %s, and no longer than that', async ([, seconds]) => {
  const rig = blockedRig();
  rig.release(1);
  const stop = rig.start(rig.kube);
  if (seconds) await wait(seconds);
  rig.block(['ConfigMap', 'Lease']);
  await wait(20);
  const finalizers = () => rig.cluster.objects('Job.batch').flatMap(({ metadata }) => metadata.finalizers ?? []);
  const detach = async (timeoutMs) => {
    const outcome = detachAgent(rig.cluster.api('detach'), { ...rig.options, timeoutMs }).catch(String);
    await wait(timeoutMs / 1000 + 1);
    return outcome;
  };
  expect([await detach(40_000), finalizers()]).toEqual([
    expect.stringContaining('Stop that agent first'),
    ['gitmada.io/outcome'],
  ]);

  stop.abort();
  expect([await detach(3000), finalizers()]).toEqual([undefined, []]);
});
