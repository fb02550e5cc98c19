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

const ACCEPTED = '/ConfigMap/default/gitmada-accepted';

it.each(['Started', 'Closed'])('stops no later run of a Job for an older commit whose run is %s', async (phase) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const [repository, cluster] = [new MemoryRepository(), new ModelCluster({ clock, newId: randomUUID })];
  let previous;
  const release = (sequence, run, phase) => {
    const manifest = job('j', { metadata: { namespace: 'default' } });
    const share = { id: `${run.repeat(20)}-0`, job: 'j', phase };
    const terms = { conflictResolution: 'Abort', preserveOnDeletion: false, suspended: false };
    const tree = writeWorkTree(repository.store, { heartbeatSeconds: 60 }, [encodeWork({ manifest, share, ...terms })]);
    const stamp = { fleetId: 'f', cluster: 'a', membershipId: 'm', epoch: 1, sequence, ledgerCommit: `c${sequence}` };
    previous = writeWorkCommit(repository.store, { tree, stamp, previous, now: clock.now() });
    repository.setRef(workRef('a'), previous);
    return previous;
  };
  const start = () => {
    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    const options = { clock, logger: pino({ level: 'silent' }), namespace: 'default', intervalMs: 10_000 };
    const agent = new Agent({ ...options, cluster: 'a', remote: repository.remote('a'), kube: cluster.api('agent') });
    void agent.run(stop.signal);
    return stop;
  };
  const twoMinutes = async () => {
    for (let step = 0; step < 24; step++) {
      await vi.advanceTimersByTimeAsync(5000);
      cluster.settle();
    }
  };
  const running = () => cluster.runningPods().map(({ metadata }) => metadata.uid);

  release(1, 'a', 'Open');
  const first = start();
  await twoMinutes();
  const older = release(2, 'a', phase);
  await twoMinutes();
  const { data } = cluster.get(ACCEPTED);
  release(3, 'b', 'Open');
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

  release(4, 'b', 'Started');
  await twoMinutes();
  expect(running()).toEqual(pods);

  release(5, 'c', 'Open');
  await twoMinutes();
  expect(running()).toEqual([expect.not.stringMatching(pods[0])]);
});
