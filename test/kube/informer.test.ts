import { expect, it } from 'vitest';
import { CONFIG_MAPS } from '../../src/kube/builtin-types.js';
import { Informer } from '../../src/kube/informer.js';

/** The backoff delays of an informer whose watches fail after these durations. */
function backoffsAfter(watchesMs) {
  const delays = [];
  let time = 0;
  return new Promise((resolve) => {
    const sleep = async (ms) => {
      if (delays.push(Math.round(ms)) < watchesMs.length) return;
      informer.stop();
      resolve(delays);
    };
    const kube = {
      list: () => [{ resourceVersion: '1', items: [] }],
      watch() {
        time += watchesMs[delays.length];
        throw new Error('read ECONNRESET');
      },
    };
    const clock = { elapsed: () => time, random: () => 0.5, sleep };
    const informer = new Informer({ kube, clock, query: { type: CONFIG_MAPS }, onError: () => undefined });
  });
}

it('watches again at once when a load balancer cuts each watch after a minute', async () => {
  expect(await backoffsAfter([60_000, 60_000, 60_000, 60_000])).toEqual([200, 200, 200, 200]);
});

it('backs off while watches are cut early, and forgets that once one has lasted', async () => {
  expect(await backoffsAfter([0, 1000, 1000, 60_000, 0])).toEqual([200, 400, 800, 200, 400]);
});
