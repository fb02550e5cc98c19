import { randomUUID } from 'node:crypto';
import { pino } from 'pino';
import { expect, it, onTestFinished, vi } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { WorkFeed } from '../../../src/agent/desired/work-feed.js';
import { GitError } from '../../../src/git/errors.js';
import { LEDGER_REF, workRef } from '../../../src/state/refs.js';
import { writeWorkCommit, writeWorkTree } from '../../../src/state/work-branch.js';
import { encodeWork } from '../../../src/state/work-file.js';
import { HubRig, basics } from '../../hub/rig.js';
import { ModelCluster } from '../../simulation/model/cluster.js';
import { MemoryRepository } from '../../simulation/model/repository.js';
import { clock } from '../timer-clock.js';

const { signal } = new AbortController();

it('tells commits that it merely skipped from a history that diverged after a restore', async () => {
  const rig = await HubRig.create();
  const publish = async (value) => (await rig.commit(basics(value)), await rig.hub().step(), rig.work('a'));
  const diverges = async ({ commit }, { stamp }) => {
    const feed = new WorkFeed({ remote: rig.remote, cluster: 'a', logger: pino({ level: 'silent' }) });
    return feed.divergesFrom(await feed.read(commit, stamp, signal), stamp, signal);
  };
  const [first, second, third] = [await publish('one'), await publish('two'), await publish('three')];
  expect([await diverges(third, first), await diverges(third, third)]).toEqual([false, false]);

  for (const ref of [LEDGER_REF, workRef('a'), workRef('b')]) await rig.git('update-ref', ref, `${ref}~2`);
  const [level, ahead] = [await publish('four'), await publish('five')];
  expect([await diverges(level, second), await diverges(ahead, second)]).toEqual([true, true]);
  expect(await diverges(ahead, first)).toBe(false);
});

it('throws instead of answering while the host refuses its credential', async () => {
  const rig = await HubRig.create();
  const publish = async (value) => (await rig.commit(basics(value)), await rig.hub().step(), rig.work('a'));
  const [{ stamp }, { commit }] = [await publish('one'), await publish('two')];
  const remote = { fetch: (...args) => rig.remote.fetch(...args) };
  const feed = new WorkFeed({ remote, cluster: 'a', logger: pino({ level: 'silent' }) });
  const snapshot = await feed.read(commit, stamp, signal);
  remote.fetch = () => Promise.reject(new GitError('Unauthorized', 'The token has expired.'));
  await expect(feed.divergesFrom(snapshot, stamp, signal)).rejects.toThrow('expired');
});

it('deletes nothing for a branch that is rewound while a pass over the old commit waits for discovery', async () => {
  vi.useFakeTimers();
  const stop = new AbortController();
  onTestFinished(() => (stop.abort(), void vi.useRealTimers()));
  const [repository, cluster] = [new MemoryRepository(), new ModelCluster({ clock, newId: randomUUID })];
  const release = (sequence, names, previous) => {
    const works = names.map((name) => {
      const manifest = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace: 'default' } };
      return encodeWork({ manifest, conflictResolution: 'Abort', preserveOnDeletion: false, suspended: false });
    });
    const tree = writeWorkTree(repository.store, { heartbeatSeconds: 60 }, works);
    const stamp = { fleetId: 'f', cluster: 'a', membershipId: 'm', epoch: 1, sequence, ledgerCommit: `c${sequence}` };
    const commit = writeWorkCommit(repository.store, { tree, stamp, previous, now: clock.now() });
    repository.setRef(workRef('a'), commit);
    return commit;
  };
  const later = () => cluster.objects('ConfigMap').find(({ metadata }) => metadata.name === 'later');
  const backup = release(1, ['early']);
  release(2, ['early', 'later'], backup);

  let answered = Promise.resolve();
  const api = cluster.api('agent');
  const kube = { ...api, discover: () => answered.then(() => api.discover()) };
  const options = { clock, logger: pino({ level: 'silent' }), namespace: 'default', intervalMs: 10_000 };
  void new Agent({ ...options, cluster: 'a', remote: repository.remote('a'), kube }).run(stop.signal);
  await vi.advanceTimersByTimeAsync(10_000);
  expect(later().metadata.labels).toHaveProperty(['gitmada.io/fleet']);

  answered = clock.sleep(80_000);
  await vi.advanceTimersByTimeAsync(60_000);
  release(3, ['early'], backup);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(later()).toBeDefined();
  expect(later().metadata.labels ?? {}).not.toHaveProperty(['gitmada.io/fleet']);
});
