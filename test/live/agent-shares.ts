import { expect } from 'vitest';
import type { Remote } from '../../src/git/remote.js';
import { statusRef } from '../../src/state/refs.js';
import { CLUSTER, type AgentRig, until } from './agent-rig.js';

export const FINALIZER = 'gitmada.io/outcome';

/** A Job whose pods have the given simulated behavior. With `run`, a pod runs until the test calls `finish`. */
export function jobOf(r: AgentRig, name: string, spec = {}, behavior = 'run', metadata = {}) {
  const job = r.job(name, spec, metadata);
  const annotations = { 'sandbox.gitmada.io/behavior': behavior, 'sandbox.gitmada.io/after': '50ms' };
  job.spec.template.metadata = { annotations };
  return job;
}

export function share(manifest: any, spec = {}, settings = {}) {
  const { name } = manifest.metadata;
  return { manifest, share: { id: `${name}-0`, job: name, phase: 'Open', ...spec }, ...settings };
}

export const shareStatus = async (r: AgentRig, job: any) => (await r.reportOn(job))?.share;

export const waitForShare = (r: AgentRig, job: any, expected: object) =>
  until(async () => expect(await shareStatus(r, job)).toMatchObject(expected));

/** The names of the Job's pods that have this event in the kubelet's journal. */
export const podsInJournal = (r: AgentRig, job: any, event = 'Started') =>
  r.member.kubelet
    .journal()
    .filter((entry) => entry.namespace === r.ns && entry.labels['job-name'] === job.metadata.name)
    .filter((entry) => entry.event === event)
    .map(({ name }) => name);

export const podsOf = async (r: AgentRig, job: any) =>
  (await r.list('pods')).filter(({ metadata }) => metadata.labels['job-name'] === job.metadata.name);

export const podNamed = (r: AgentRig, name: string) => r.object('v1', 'Pod', name);

/** Waits until exactly `count` pods of the Job are running, and returns their names. */
export const waitForRunningPods = (r: AgentRig, job: any, count: number) =>
  until(async () => {
    const pods = (await podsOf(r, job)).filter(({ status }) => status.phase === 'Running');
    expect(pods).toHaveLength(count);
    return pods.map(({ metadata }): string => metadata.name);
  });

export const finish = (r: AgentRig, pod: string, how: 'Succeeded' | 'Failed' = 'Succeeded') =>
  r.member.kubelet.finish(r.ns, pod, how);

export const waitForJob = (r: AgentRig, job: any, expected: object) =>
  until(async () => expect(await r.get(job)).toMatchObject(expected));

export const waitUntilGone = (r: AgentRig, job: any) =>
  until(async () => expect([await r.get(job), await podsOf(r, job)]).toEqual([undefined, []]));

export const remoteWith = ({ remote }: AgentRig, overrides: Partial<Remote>): Remote => ({
  url: remote.url,
  listRefs: (...args) => remote.listRefs(...args),
  fetch: (...args) => remote.fetch(...args),
  push: (...args) => remote.push(...args),
  ...overrides,
});

export const linkDown = () => Promise.reject(new Error('The link is down'));

export const dropStatus = (r: AgentRig) => r.setRef(statusRef(CLUSTER), undefined);

export const dropInventory = (r: AgentRig) =>
  r.delete(r.configMap('gitmada-inventory-0', {}, { namespace: r.systemNamespace }));

/**
 * Runs the agent once, and simulates a crash at its nth write to the cluster or to git. That write takes effect but its
 * response is lost, and later writes fail. Returns false if the agent made fewer writes.
 */
export async function crashAt(r: AgentRig, nth: number) {
  let writes = 0;
  const guarded =
    (write: (...args: any[]) => Promise<any>) =>
    async (...args: any[]) => {
      // Lease writes still succeed, so that the next agent need not wait for the Lease to expire.
      if (args[0].type?.kind === 'Lease') return write(...args);
      if (writes >= nth) return linkDown();
      const isLast = ++writes === nth;
      const answer = await write(...args);
      return isLast ? linkDown() : answer;
    };
  const { kube } = r;
  await r
    .once({
      kube: { ...kube, create: guarded(kube.create), patch: guarded(kube.patch), delete: guarded(kube.delete) },
      remote: remoteWith(r, { push: guarded(r.remote.push.bind(r.remote)) }),
      settleTimeoutMs: 3000,
    })
    .catch((error) => expect(writes, error.message).toBe(nth));
  return writes === nth;
}
