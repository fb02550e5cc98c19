import { describe, expect, it } from 'vitest';
import { RetryAfter } from '../../../src/agent/gateway/errors.js';
import { KubeError } from '../../../src/kube/errors.js';
import { statusRef, workRef } from '../../../src/state/refs.js';
import { readCommitOrder } from '../../../src/state/serial.js';
import { signerOf } from '../../../src/state/trust.js';
import { clock } from '../timer-clock.js';
import { newKey } from './served-gateway.js';
import { JOB, WEB, aJob, hang, pass, settledGateway, unreachable, virtualGateway, web } from './virtual-gateway.js';

const fail =
  (error = unreachable()) =>
  () =>
    Promise.reject(error);
const slowly = (send) => clock.sleep(500).then(send);
const count = (names: string[], name: string) => names.filter((each) => each === name).length;
const imageIn = (cluster) => cluster.get(WEB).spec.template.spec.containers[0].image;

describe('a waiting agent', () => {
  it.for([
    [2, 30],
    [8, 8],
    [300, 3],
  ])('with a period of %i s sends only polls, each with a heartbeat', async ([period, polls]) => {
    const rig = await settledGateway(period);
    const names = await rig.requestsDuring(() => pass(60));
    expect(new Set(names)).toEqual(new Set(['poll']));
    expect(polls - names.length).toBeOneOf([0, 1]);
    expect(rig.longestSilence()).toBeLessThanOrEqual(Math.min(period, 25) + 0.1);
    expect(rig.heartbeats.at(-1).hasCurrentReport).toBe(true);
  });

  it('applies a commit at once, and reports it with one fetch and one push, even if the hub asks for turns', async () => {
    const rig = await settledGateway();
    const names = await rig.requestsDuring(async () => {
      rig.release([web(2)], { takesTurns: true });
      await pass(0.1);
      expect(imageIn(rig.cluster)).toBe('web:2');
      await pass(0.4);
      expect(rig.report().accepted.sequence).toBe(2);
      await pass(1);
    });
    expect(names.filter((name) => name !== 'poll')).toEqual(['fetch', 'push']);
    expect(count(names, 'poll')).toBe(2);
  });

  it('signs its report again within a period of getting a new key', async () => {
    const rig = virtualGateway();
    let key = newKey();
    rig.release([web()]);
    rig.start('agent', { keys: { signing: () => key } });
    await pass(10);
    key = newKey();
    await pass(9);
    expect(signerOf(rig.repository.store.read(rig.tips().status).data)).toEqual({ key: key.publicKey });
  });

  it('confirms an unchanged report soon after a restart, whatever the period', async () => {
    const rig = await settledGateway(300);
    rig.agent.stop();
    const { status } = rig.tips();
    rig.faults.fetch = slowly;
    rig.start('next');
    await pass(5);
    expect(rig.tips().status).toBe(status);
    expect(rig.heartbeats.at(-1)).toMatchObject({ from: 'next', hasCurrentReport: true });
  });

  it('keeps a shorter period at once', async () => {
    const rig = await settledGateway(300);
    const since = clock.elapsed() + 600;
    rig.faults.fetch = slowly;
    rig.release([web()], { heartbeatSeconds: 2 });
    rig.faults.push = (_, signal) => hang(signal);
    await pass(20);
    expect(rig.longestSilence(since)).toBeLessThanOrEqual(2.1);
  });
});

describe('heartbeats', () => {
  it.for(['fetch', 'push'])('go on while a %s hangs', async (name) => {
    const rig = await settledGateway();
    rig.faults[name] = (_, signal) => hang(signal);
    rig.release([web(2)]);
    await pass(60);
    expect(rig.longestSilence()).toBeLessThanOrEqual(8.1);
    expect(rig.heartbeats.at(-1).hasCurrentReport).toBe(name === 'fetch');
  });

  it.for([2, 8])('with a period of %i s go on while a download delays every answer by 3 periods', async (period) => {
    const rig = await settledGateway(period);
    rig.faults.poll = async (send) => {
      const tips = await send();
      await clock.sleep(3 * period * 1000);
      return tips;
    };
    await pass(10 * period);
    expect(rig.longestSilence()).toBeLessThanOrEqual(1.5 * period + 0.1);
  });

  it.for([2, 8])('with a period of %i s outlast a connection that drops a request silently', async (period) => {
    const rig = await settledGateway(period);
    rig.faults.poll = (_, signal) => (delete rig.faults.poll, hang(signal));
    await pass(6 * period);
    expect(rig.longestSilence()).toBeGreaterThan(2 * period);
    expect(rig.longestSilence()).toBeLessThanOrEqual(2.5 * period);
  });

  it('stop while the gateway refuses the report, and start again with it', async () => {
    const rig = await settledGateway();
    rig.repository.accepts = () => false;
    rig.release([web(2)]);
    await pass(40);
    expect(rig.longestSilence()).toBeGreaterThan(32);
    rig.repository.accepts = () => true;
    await pass(8);
    expect(rig.heartbeats.at(-1)).toMatchObject({ hasCurrentReport: true });
    expect(clock.elapsed() - rig.heartbeats.at(-1).at).toBeLessThan(8000);
  });

  it('stop without a work branch', async () => {
    const rig = await settledGateway();
    rig.repository.setRef(workRef('a'), undefined);
    await pass(40);
    expect(rig.longestSilence()).toBeGreaterThan(39);
  });

  it('stop when the API server is gone, and do not come from a standby beside a leader', async () => {
    const rig = virtualGateway();
    rig.release([web()]);
    let isDown = false;
    const kubeOf = (name) =>
      new Proxy(rig.cluster.api(name), {
        get: (api, member) =>
          isDown && typeof api[member] === 'function'
            ? fail(new KubeError(503, 'ServiceUnavailable', 'down'))
            : api[member],
      });
    rig.start('first', { kube: kubeOf('first') });
    await pass(5);
    const second = rig.start('second', { kube: kubeOf('second') });
    await pass(5);
    expect(second.readiness).toEqual({ ready: true, why: expect.stringContaining('Standing by') });
    const before = rig.heartbeats.length;
    expect(new Set(await rig.requestsDuring(() => pass(130)))).toEqual(new Set(['poll']));
    isDown = true;
    await pass(60);
    expect(rig.longestSilence()).toBeGreaterThanOrEqual(45);
    expect(new Set(rig.heartbeats.slice(before).map(({ from }) => from))).toEqual(new Set(['first']));
  });

  it('come from --once after its report', async () => {
    const rig = virtualGateway();
    rig.release([web()]);
    const failures = rig.agentOf().runOnce(new AbortController().signal);
    await pass(20);
    expect(await failures).toEqual([]);
    expect(rig.heartbeats).toMatchObject([{ hasCurrentReport: true }]);
    expect([...rig.repository.refs.keys()]).toEqual([workRef('a'), statusRef('a')]);
  });

  it('come from an agent that refuses its first commit, with its refusal', async () => {
    const rig = virtualGateway();
    rig.release([web()]);
    rig.start('agent', { keys: { hub: () => [] } });
    await pass(60);
    expect(rig.report().refusal.reason).toBe('Unsigned');
    expect(rig.longestSilence()).toBeLessThanOrEqual(8.1);
  });
});

describe('a Job', () => {
  it('stays suspended while its claim gets no yes, with an Event and with heartbeats', async () => {
    const rig = await settledGateway();
    rig.faults.push = fail(unreachable('The git host is down.'));
    rig.release([aJob()]);
    await pass(120);
    expect(rig.cluster.get(JOB).spec.suspend).toBe(true);
    expect(rig.events.filter(({ reason }) => reason === 'JobWaiting')).toMatchObject([
      { subject: { kind: 'Job', name: 'j' }, message: expect.stringMatching(/stays suspended.*git host is down/) },
    ]);
    expect(rig.longestSilence()).toBeLessThanOrEqual(8.1);
    expect(rig.heartbeats.at(-1).hasCurrentReport).toBe(false);

    delete rig.faults.push;
    await pass(7);
    expect(rig.cluster.get(JOB).spec.suspend).toBe(false);
  });

  it.for(['hangs', 'fails'])('starts as soon as its claim lands, if the push %s', async (how) => {
    const rig = await settledGateway();
    let land;
    rig.faults.push = (_send, signal, [store, request]) => {
      land = rig.repository.preparePush('a', store, request);
      return how === 'hangs' ? hang(signal) : Promise.reject(unreachable());
    };
    rig.release([aJob()]);
    await pass(30);
    expect(rig.cluster.get(JOB).spec.suspend).toBe(true);
    land();
    await pass(0.5);
    expect(rig.cluster.get(JOB).spec.suspend).toBe(false);
  });
});

describe('after a crash of the hub', () => {
  it('a lost report is sent again at once, with a higher serial and the same counts', async () => {
    const rig = await settledGateway();
    const { cluster, repository } = rig;
    const succeed = async () => {
      cluster.settle();
      cluster.finishPod(cluster.runningPods()[0], 'Succeeded');
      cluster.settle();
      await pass(2);
    };
    rig.release([aJob({ completions: 5 })]);
    await pass(2);
    await succeed();
    const durable = repository.snapshot();
    await succeed();
    const lost = rig.tips().status;
    expect(rig.report().works.get(JOB).share.succeeded).toBe(2);

    rig.faults.all = fail();
    await pass(20);
    repository.restore(durable);
    const before = rig.heartbeats.length;
    delete rig.faults.all;
    await pass(7);
    expect(rig.report().works.get(JOB).share).toMatchObject({ state: 'Claimed', succeeded: 2 });
    const serialOf = (commit) => readCommitOrder(repository.store, commit).serial;
    expect(serialOf(rig.tips().status)).toBeGreaterThan(serialOf(lost));
    const [first, ...rest] = rig.heartbeats.slice(before);
    expect([first, ...rest].map(({ hasCurrentReport }) => hasCurrentReport)).toEqual([false, false, true]);
    expect(rest.at(-1).at - first.at).toBeLessThan(1000);
  });

  it.for([
    [2, undefined, 1.5],
    [8, undefined, 6],
    [8, 15, 16.5],
    [8, 3600, 24],
    [300, undefined, 18.75],
  ])('an agent with a period of %i s and Retry-After %s tries every %d s', async ([period, retryAfter, seconds]) => {
    const rig = await settledGateway(period);
    rig.faults.all = fail(unreachable('HTTP 503.', retryAfter && new RetryAfter(retryAfter * 1000)));
    await pass(100);
    const names = await rig.requestsDuring(() => pass(10 * seconds));
    expect(names).toEqual(Array(10).fill('poll'));
  });
});

describe('a proxy that cuts idle connections', () => {
  it.for([
    ['silently', 8, 5],
    ['with a reset', 8, 5],
    ['silently', 300, 10],
    ['with a reset', 300, 10],
  ] as const)('%s, with a period of %i s, after %i s, soon cuts none', async ([how, period, idleSeconds]) => {
    const rig = await settledGateway(period);
    let cuts = 0;
    rig.faults.poll = async (send, signal) => {
      const tips = await Promise.race([send(), clock.sleep(idleSeconds * 1000)]);
      if (tips) return tips;
      cuts++;
      return how === 'silently' ? hang(signal) : Promise.reject(unreachable());
    };
    await pass(120);
    expect(cuts).toBeOneOf([2, 3]);
    const before = cuts;
    await pass(60);
    expect(cuts).toBe(before);
    expect(rig.longestSilence()).toBeLessThan(1.5 * period);
  });
});

describe('reports', () => {
  it('tell each change of health within a second, until the workload counts as flapping', async () => {
    const rig = await settledGateway(2);
    const shown = [];
    const flap = async (times) => {
      for (let change = 0; change < times; change++) {
        rig.cluster.setHealthy(WEB, change % 2 === 1);
        rig.cluster.settle();
        await pass(1);
        shown.push(rig.report().works.get(WEB).health === 'Healthy');
        await pass(14);
      }
    };
    await flap(6);
    expect(shown).toEqual([false, true, false, true, false, false]);
    expect(count(await rig.requestsDuring(() => flap(16)), 'push')).toBeLessThanOrEqual(1);
  });

  it("tell a Job's counts once a minute after a burst, and its outcome at once", async () => {
    const rig = await settledGateway(2);
    const { cluster } = rig;
    const succeed = async (times) => {
      for (let pod = 0; pod < times; pod++) {
        cluster.settle();
        cluster.finishPod(cluster.runningPods()[0], 'Succeeded');
        cluster.settle();
        await pass(pod === times - 1 ? 1 : 6);
      }
    };
    rig.release([aJob({ completions: 36 })]);
    await pass(2);
    await succeed(15);
    expect(count(await rig.requestsDuring(() => succeed(20)), 'push')).toBe(2);
    await succeed(1);
    expect(rig.report().works.get(JOB).share).toMatchObject({ state: 'Complete', succeeded: 36 });
  });
});
