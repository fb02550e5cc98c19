// A real agent on a model cluster, and a gateway whose faults a test sets, in virtual time.
import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { pino } from 'pino';
import { onTestFinished, vi } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { sameTips, tipsIn } from '../../../src/agent/gateway/tips.js';
import { GitError } from '../../../src/git/errors.js';
import { statusRef } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import { encodeWork } from '../../../src/state/work-file.js';
import { ModelCluster } from '../../simulation/model/cluster.js';
import { MemoryRepository } from '../../simulation/model/repository.js';
import { deployment, job } from '../../support/manifests.js';
import { clock } from '../timer-clock.js';
import { workBranchIn } from '../work-branch.js';

export const WEB = 'apps/Deployment/default/web';
export const JOB = 'batch/Job/default/j';
export const pass = (seconds: number) => vi.advanceTimersByTimeAsync(seconds * 1000);
export const unreachable = (message = 'HTTP 503.', cause = undefined) =>
  new GitError('Unreachable', message, { cause });
/** Never answers, as on a connection that a NAT has dropped. */
export const hang = (signal: AbortSignal) =>
  new Promise<never>((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));

const workOf = (manifest, share = undefined) =>
  encodeWork({ manifest, share, conflictResolution: 'Abort', preserveOnDeletion: false, suspended: false });
const metadata = { namespace: 'default' };
export const web = (version = 1) => workOf(deployment('web', 1, { image: `web:${version}`, metadata }));
export const aJob = (spec = {}) => {
  const manifest = job('j', { metadata });
  return workOf(
    { ...manifest, spec: { ...manifest.spec, ...spec } },
    { id: `${'0'.repeat(20)}-0`, job: 'j', phase: 'Open' },
  );
};

export function virtualGateway(heartbeatSeconds = 8) {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const [repository, cluster] = [new MemoryRepository(), new ModelCluster({ clock, newId: randomUUID })];
  const publish = workBranchIn(repository, clock);
  const plain = repository.remote('a');
  const waiting = new Set<AbortController>();
  repository.onRef(() => waiting.forEach((each) => each.abort()));
  const tips = () => tipsIn('a', repository.refs);

  const requests: { name: string; at: number }[] = [];
  const heartbeats: { at: number; hasCurrentReport: boolean; from: string }[] = [];
  const events = [];
  /** Each gets the request as a function, its signal and its arguments. `all` stands in for any that is not set. */
  const faults: Partial<Record<'all' | 'poll' | 'listRefs' | 'fetch' | 'push', (send, signal, args) => unknown>> = {};

  const remoteOf = (from: string) => {
    const poll = async ({ known, holdMs, heartbeat }, signal) => {
      const hasCurrentReport = heartbeat?.hasCurrentReport && known.status === tips().status;
      if (heartbeat) heartbeats.push({ at: clock.elapsed(), hasCurrentReport, from });
      const changed = new AbortController();
      waiting.add(changed);
      if (holdMs > 0 && sameTips(known, tips())) await clock.sleep(holdMs, changed.signal);
      waiting.delete(changed);
      signal.throwIfAborted();
      return tips();
    };
    const counted =
      (name, call) =>
      async (...args) => {
        requests.push({ name, at: clock.elapsed() });
        const fault = faults[name] ?? faults.all;
        return fault ? fault(() => call(...args), args.at(-1), args) : call(...args);
      };
    const git = Object.fromEntries(['listRefs', 'fetch', 'push'].map((name) => [name, counted(name, plain[name])]));
    return { ...plain, ...git, gateway: { poll: counted('poll', poll) } };
  };

  let agents = 0;
  const agentOf = (name = 'agent', changes = {}) => {
    // An agent's identity in the Lease is a random number.
    const random = 0.5 + ++agents / 1e9;
    return new Agent({
      clock: { ...clock, random: () => random },
      logger: pino({ level: 'silent' }),
      namespace: 'default',
      intervalMs: 10_000,
      cluster: 'a',
      remote: remoteOf(name),
      kube: cluster.api(name),
      onEvent: (event) => events.push(event),
      ...changes,
    });
  };
  const start = (...args: Parameters<typeof agentOf>) => {
    const [agent, stop] = [agentOf(...args), new AbortController()];
    setMaxListeners(0, stop.signal);
    onTestFinished(() => stop.abort());
    void agent.run(stop.signal);
    return Object.assign(agent, { stop: () => stop.abort() });
  };

  return {
    ...{ repository, cluster, requests, heartbeats, events, faults, tips, agentOf, start },
    release: (works, settings = {}) => publish(works, { heartbeatSeconds, ...settings }, {}),
    report: () => readReport(repository.store, repository.refs.get(statusRef('a'))),
    /** The names of the requests that are sent while `action` runs. */
    async requestsDuring(action: () => Promise<unknown>) {
      const before = requests.length;
      await action();
      return requests.slice(before).map(({ name }) => name);
    },
    /** The longest time without a heartbeat, from the last one before `since` until now, in seconds. */
    longestSilence(since = 0) {
      const times = [...heartbeats.map(({ at }) => at), clock.elapsed()];
      return Math.max(...times.slice(1).map((at, index) => (at > since ? at - times[index] : 0))) / 1000;
    },
  };
}

/** An agent that has reported a healthy Deployment. */
export async function settledGateway(heartbeatSeconds = 8) {
  const rig = virtualGateway(heartbeatSeconds);
  rig.release([web()]);
  const agent = rig.start();
  await pass(3);
  rig.cluster.settle();
  await pass(7);
  return { ...rig, agent };
}
