import { describe, expect, it } from 'vitest';
import { KubeError } from '../../../src/kube/errors.js';
import { clock } from '../timer-clock.js';
import { hang, pass, settledGateway, virtualGateway, web } from './virtual-gateway.js';

const never = () => new Promise(() => undefined);
const down = () => Promise.reject(new KubeError(503, 'ServiceUnavailable', 'down'));

/** A settled agent whose calls to the API server go to `fault.kube` while that is set. */
async function withFaultyKube(period = 8) {
  const rig = virtualGateway(period);
  const fault: { kube?: () => Promise<unknown> } = {};
  const kubeOf = (name) =>
    new Proxy(rig.cluster.api(name), {
      get: (api, member) => (fault.kube && typeof api[member] === 'function' ? fault.kube : api[member]),
    });
  rig.release([web()]);
  const agent = rig.start('first', { kube: kubeOf('first') });
  await pass(10);
  /** The agent stops, and its Lease stays behind. */
  const crash = async () => {
    fault.kube = down;
    agent.stop();
    await pass(3);
    delete fault.kube;
  };
  return { ...rig, fault, agent, kubeOf, crash };
}

describe('heartbeats go on', () => {
  it.for([2, 8])("with a period of %i s while a restarted agent waits for the old one's Lease", async (period) => {
    const rig = await withFaultyKube(period);
    await rig.crash();
    const next = rig.start('next');
    await pass(14);
    expect(next.role).toBe('Standby');
    expect(rig.heartbeats.at(-1)).toMatchObject({ from: 'next', hasCurrentReport: false });
    await pass(10);
    expect(rig.heartbeats.at(-1)).toMatchObject({ from: 'next', hasCurrentReport: true });
    expect(rig.longestSilence()).toBeLessThanOrEqual(Math.max(period, 3) + 0.1);
  });

  it('from a standby, soon after the leader has crashed', async () => {
    const rig = await withFaultyKube(2);
    rig.start('second');
    await pass(10);
    await rig.crash();
    await pass(20);
    expect(rig.longestSilence()).toBeLessThanOrEqual(6);
  });

  it.for([2, 8])('with a period of %i s while a new pod fetches its first commit', async (period) => {
    const rig = await settledGateway(period);
    rig.agent.stop();
    rig.faults.fetch = (_, signal) => hang(signal);
    rig.start('next');
    await pass(40);
    expect(rig.longestSilence()).toBeLessThanOrEqual(period + 0.1);
  });

  it('until the end of an agent that is stopped, so that the next has all four periods to start', async () => {
    const rig = await settledGateway();
    const stoppedAt = clock.elapsed();
    rig.agent.stop();
    await pass(1);
    expect(rig.heartbeats.at(-1).at).toBeGreaterThanOrEqual(stoppedAt);
  });

  it('right after a short outage of the API server', async () => {
    const rig = await withFaultyKube();
    rig.fault.kube = down;
    await pass(27);
    const backAt = clock.elapsed();
    delete rig.fault.kube;
    await pass(3);
    expect(rig.heartbeats.at(-1).at).toBeGreaterThan(backAt);
  });
});

describe('a standby sends no heartbeat', () => {
  it('for a leader that runs, but is not heard', async () => {
    const rig = virtualGateway();
    rig.release([web()]);
    rig.start('first', { remote: rig.repository.remote('a') });
    await pass(10);
    rig.start('second');
    await pass(4);
    const { length } = rig.heartbeats;
    await pass(20);
    expect(rig.heartbeats).toHaveLength(length);
  });

  it('in a cluster that has never accepted a commit, which the last report cannot be about', async () => {
    const rig = virtualGateway();
    rig.release([web()]);
    rig.faults.fetch = (_, signal) => hang(signal);
    rig.start();
    await pass(20);
    expect(rig.heartbeats).toEqual([]);
  });

  it('while the API server does not answer', async () => {
    const rig = await withFaultyKube();
    await rig.crash();
    rig.start('next', { kube: rig.kubeOf('next') });
    await pass(3);
    rig.fault.kube = never;
    await pass(40);
    expect(rig.longestSilence()).toBeGreaterThan(32);
  });
});
