import { randomUUID } from 'node:crypto';
import { ModelCluster } from '../simulation/model/cluster.js';
import { keyAt } from '../simulation/model/server.js';
import type { Subject } from './subject.js';

const LONGEST_WAIT_SECONDS = 5;

/**
 * The model returns its stored objects without copying them. Freezing them makes a case fail if anything mutates one.
 */
function freeze(value: unknown): void {
  if (typeof value === 'object' && value !== null && !Object.isFrozen(value)) {
    Object.values(Object.freeze(value)).forEach(freeze);
  }
}

export function modelSubject(): Subject {
  let time = Date.parse('2026-01-01T00:00:00Z');
  const cluster = new ModelCluster({ clock: { now: () => time }, newId: randomUUID });
  const events = [];
  cluster.onWrite(({ after }) => freeze(after));
  cluster.onPod((event) => events.push(event));
  return {
    kube: cluster.api('gitmada-agent'),
    async until(check) {
      for (let second = 0; ; second++, time += 1000) {
        cluster.settle();
        try {
          return await check();
        } catch (error) {
          if (second === LONGEST_WAIT_SECONDS) throw error;
        }
      }
    },
    rest: async () => void cluster.settle(),
    finishPod: async (pod, outcome) => cluster.finishPod(pod, outcome),
    podEvents: (namespace) =>
      events.filter(({ pod }) => pod.metadata.namespace === namespace).map(({ event }) => event),
    deleteByDefault: async (address) => cluster.delete('admin', keyAt(address)),
    compact: () => cluster.compact(),
  };
}
