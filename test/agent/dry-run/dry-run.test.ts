import { expect, it, vi } from 'vitest';
import { dryRun, formatChanges } from '../../../src/agent/dry-run/dry-run.js';
import { configMap } from '../../support/manifests.js';
import { jobRig } from '../job-rig.js';

const settings = (value) => configMap('settings', { key: value }, { namespace: 'default' });

it('previews an update, a deletion and the start of a Job, and writes nothing', async () => {
  const { cluster, release, start, options } = jobRig();
  const preview = async () => formatChanges(await dryRun(options, new AbortController().signal));
  release(1, { instead: settings('old') });
  const agent = start();
  await vi.advanceTimersByTimeAsync(10_000);
  agent.abort();
  await vi.advanceTimersByTimeAsync(10_000);
  const { revision } = cluster;

  expect(await preview()).toBe('No changes.\n');
  release(2, { instead: settings('new') });
  expect(await preview()).toBe('change   ConfigMap default/settings\n    ~ data.key: "old" -> "new"\n');
  release(3);
  expect(await preview()).toBe('delete   ConfigMap default/settings\nstart    Job default/j\n');
  expect(cluster.revision).toBe(revision);
});
