import { expect, it, vi } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { configMap } from '../../support/manifests.js';
import { jobRig } from '../job-rig.js';

async function runOnce(options) {
  const running = new Agent(options).runOnce(new AbortController().signal);
  await vi.advanceTimersByTimeAsync(30_000);
  return running;
}

it('claims a Job and starts it in the same run', async () => {
  const { cluster, release, options } = jobRig();
  release(1);
  expect(await runOnce(options)).toEqual([]);
  expect(cluster.get('batch/Job/default/j').spec.suspend).toBe(false);
});

it('leaves a Job suspended if its claim cannot be pushed, and says so', async () => {
  const { cluster, release, options } = jobRig();
  release(1);
  const remote = { ...options.remote, push: () => Promise.reject(new Error('The link is down')) };
  expect(await runOnce({ ...options, remote })).toEqual(['Cannot report: The link is down']);
  expect(cluster.get('batch/Job/default/j').spec.suspend).toBe(true);
});

it('names an object that failed exactly once', async () => {
  const { cluster, release, options } = jobRig();
  const settings = configMap('settings', {}, { namespace: 'default' });
  cluster.apply('someone', settings);
  release(1, { instead: settings });
  const failures = await runOnce(options);
  expect(failures).toEqual([expect.stringMatching(/^ConfigMap default\/settings already exists/)]);
});
