import { randomUUID } from 'node:crypto';
import { pino } from 'pino';
import { expect, it, onTestFinished, vi } from 'vitest';
import { Agent } from '../../src/agent/agent.js';
import { workRef } from '../../src/state/refs.js';
import { writeWorkCommit, writeWorkTree } from '../../src/state/work-branch.js';
import { encodeWork } from '../../src/state/work-file.js';
import { ModelCluster } from '../simulation/model/cluster.js';
import { MemoryRepository } from '../simulation/model/repository.js';
import { job } from '../support/manifests.js';
import { clock } from './timer-clock.js';

/** Runs a Job's Work, which is suspended while the agent waits for its nth read of the Job. Gives the writes that follow. */
async function writesAfterSuspension(nth) {
  vi.useFakeTimers();
  const stop = new AbortController();
  onTestFinished(() => (stop.abort(), void vi.useRealTimers()));
  const [repository, cluster] = [new MemoryRepository(), new ModelCluster({ clock, newId: randomUUID })];
  let previous;
  const release = (sequence, suspended) => {
    const manifest = job('j', { metadata: { namespace: 'default' } });
    const share = { id: `${'0'.repeat(20)}-0`, job: 'j', phase: 'Open' };
    const work = encodeWork({ manifest, share, conflictResolution: 'Abort', preserveOnDeletion: false, suspended });
    const tree = writeWorkTree(repository.store, { heartbeatSeconds: 60 }, [work]);
    const stamp = { fleetId: 'f', cluster: 'a', membershipId: 'm', epoch: 1, sequence, ledgerCommit: `c${sequence}` };
    previous = writeWorkCommit(repository.store, { tree, stamp, previous, now: clock.now() });
    repository.setRef(workRef('a'), previous);
  };
  release(1, false);

  let reads = 0;
  const writes = [];
  cluster.onWrite(({ actor, verb, key }) => {
    if (reads >= nth && actor === 'agent' && key.includes('/Job/')) writes.push(verb);
  });
  const api = cluster.api('agent');
  const get = async (address, signal) => {
    const answer = await api.get(address, signal);
    if (address.type.kind === 'Job' && ++reads === nth) {
      release(2, true);
      await clock.sleep(30_000);
    }
    return answer;
  };
  const options = { clock, logger: pino({ level: 'silent' }), namespace: 'default', intervalMs: 10_000 };
  void new Agent({ ...options, cluster: 'a', remote: repository.remote('a'), kube: { ...api, get } }).run(stop.signal);
  await vi.advanceTimersByTimeAsync(120_000);
  expect(reads).toBeGreaterThan(nth);
  return writes;
}

it.each([1, 2, 3, 4, 5, 6])(
  'neither makes nor starts a Job for a commit that was replaced during read %i',
  async (nth) => {
    expect(await writesAfterSuspension(nth)).toEqual([]);
  },
);
