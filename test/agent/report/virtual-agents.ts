// Real agents on model clusters and a repository in memory, in virtual time.
import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { pino } from 'pino';
import { afterEach, beforeEach, onTestFinished, vi } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { heartbeatRef, statusRef, workRef } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import { writeWorkCommit, writeWorkTree } from '../../../src/state/work-branch.js';
import { encodeWork } from '../../../src/state/work-file.js';
import { ModelCluster } from '../../simulation/model/cluster.js';
import { MemoryRepository } from '../../simulation/model/repository.js';
import { deployment } from '../../support/manifests.js';
import { clock } from '../timer-clock.js';

export const keyOf = (name) => `apps/Deployment/default/${name}`;
export const WEB = keyOf('web');

export function useVirtualTime() {
  beforeEach(() => void vi.useFakeTimers({ now: Date.parse('2030-01-01T00:00:00Z') }));
  afterEach(() => void vi.useRealTimers());
}

/** They all start in one instant, and so poll in step. Each cluster has a Deployment for each of `apps`. */
export function startAgents(
  count,
  heartbeatSeconds,
  settings = {},
  { apps = ['web'], intervalMs = 10_000, metadata = {} } = {},
) {
  const repository = new MemoryRepository();
  const { store } = repository;
  const names = Array.from({ length: count }, (_, index) => `edge-${index}`);
  const clusters = names.map(() => new ModelCluster({ clock, newId: randomUUID }));
  const [pushes, heartbeats] = [[], new Map(names.map((name) => [heartbeatRef(name), [0]]))];
  repository.onRef(({ ref }) => heartbeats.get(ref)?.push(clock.elapsed()));

  function release(sequence) {
    const works = apps.map((app) => {
      const manifest = deployment(app, 1, {
        image: `web:${sequence}`,
        metadata: { namespace: 'default', ...metadata },
      });
      return encodeWork({ manifest, conflictResolution: 'Abort', preserveOnDeletion: false, suspended: false });
    });
    const tree = writeWorkTree(store, { heartbeatSeconds, ...settings }, works);
    for (const cluster of names) {
      const stamp = { fleetId: 'fleet', cluster, membershipId: 'first', epoch: 1, sequence, ledgerCommit: 'abc' };
      repository.setRef(
        workRef(cluster),
        writeWorkCommit(store, { tree, stamp, previous: undefined, now: clock.now() }),
      );
    }
  }
  release(1);

  let stop: AbortController | undefined;
  onTestFinished(() => stop.abort());
  /** Stops the agents if they run, and starts new ones. */
  async function restart() {
    if (stop) await (stop.abort(), vi.advanceTimersByTimeAsync(1));
    stop = new AbortController();
    setMaxListeners(0, stop.signal);
    const common = { clock, logger: pino({ level: 'silent' }), namespace: 'default', intervalMs };
    names.forEach((cluster, index) => {
      const plain = repository.remote(cluster);
      // The check of push access at each start is a push that is meant to be refused.
      const push = async (...args) => {
        const results = await plain.push(...args);
        if ([...results.values()].some(({ ok }) => ok)) pushes.push(clock.elapsed());
        return results;
      };
      const remote = { ...plain, push };
      const lease = { durationSeconds: 900, renewMs: 120_000 };
      void new Agent({ ...common, cluster, remote, lease, kube: clusters[index].api('agent') }).run(stop.signal);
    });
  }
  void restart();

  /** `each` is called before every second, with that second's number. */
  async function pass(seconds, each = undefined) {
    for (let second = 0; second < seconds; second++) {
      await each?.(second);
      await vi.advanceTimersByTimeAsync(1000);
      for (const cluster of clusters) cluster.settle();
    }
  }
  function report(name = names[0]) {
    const tip = repository.refs.get(statusRef(name));
    return tip && readReport(store, tip);
  }
  const shown = () =>
    new Set(
      names.map((name) => report(name)).map((each) => `${each?.accepted.sequence} ${each?.works.get(WEB).health}`),
    );
  return { repository, clusters, pushes, heartbeats, release, restart, pass, report, shown };
}
