import { randomUUID } from 'node:crypto';
import { pino } from 'pino';
import { onTestFinished, vi } from 'vitest';
import { Agent } from '../../src/agent/agent.js';
import { workRef } from '../../src/state/refs.js';
import { writeWorkCommit, writeWorkTree } from '../../src/state/work-branch.js';
import { encodeWork } from '../../src/state/work-file.js';
import { ModelCluster } from '../simulation/model/cluster.js';
import { MemoryRepository } from '../simulation/model/repository.js';
import { job } from '../support/manifests.js';
import { clock } from './timer-clock.js';

/** A model cluster `a` whose work branch lists one Job. Timers are fake until the test ends. */
export function jobRig() {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const [repository, cluster] = [new MemoryRepository(), new ModelCluster({ clock, newId: randomUUID })];
  let previous;
  /** Pushes a work commit. The hex digit `run` is repeated to make the run's id. `instead` replaces the Job. */
  const release = (sequence, { run = '0', phase = 'Open', suspended = false, instead = undefined } = {}) => {
    const manifest = instead ?? job('j', { metadata: { namespace: 'default' } });
    const share = instead ? undefined : { id: `${run.repeat(20)}-0`, job: 'j', phase };
    const work = encodeWork({ manifest, share, conflictResolution: 'Abort', preserveOnDeletion: false, suspended });
    const tree = writeWorkTree(repository.store, { heartbeatSeconds: 60 }, [work]);
    const stamp = { fleetId: 'f', cluster: 'a', membershipId: 'm', epoch: 1, sequence, ledgerCommit: `c${sequence}` };
    previous = writeWorkCommit(repository.store, { tree, stamp, previous, now: clock.now() });
    repository.setRef(workRef('a'), previous);
    return previous;
  };
  const options = {
    clock,
    logger: pino({ level: 'silent' }),
    namespace: 'default',
    intervalMs: 10_000,
    cluster: 'a',
    remote: repository.remote('a'),
    kube: cluster.api('agent'),
  };
  const start = (kube = options.kube) => {
    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    void new Agent({ ...options, kube }).run(stop.signal);
    return stop;
  };
  return { repository, cluster, release, start, options };
}
