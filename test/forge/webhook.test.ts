import { createHmac } from 'node:crypto';
import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { agentWebhook } from '../../src/agent/webhook.js';
import { webhookRoute } from '../../src/hub/webhook.js';
import { parseListenAddress, startHttpServer } from '../../src/runtime/http-server.js';
import { poll } from '../../src/runtime/poll.js';
import { Trigger } from '../../src/runtime/trigger.js';

const logger = pino({ level: 'silent' });
const sign = (body, secret) => createHmac('sha256', secret).update(body).digest('hex');
const HEADERS = {
  github: (body, secret) => ({ 'x-github-event': 'push', 'x-hub-signature-256': `sha256=${sign(body, secret)}` }),
  gitea: (body, secret) => ({ 'x-gitea-event': 'push', 'x-gitea-signature': sign(body, secret) }),
  gitlab: (_, secret) => ({ 'x-gitlab-event': 'Push Hook', 'x-gitlab-token': secret }),
};
const push = (ref) => JSON.stringify({ ref });
const MAIN = push('refs/heads/main');

async function listen(secret = 'right', cluster = undefined) {
  const rings = [];
  const alarm = { fire: (ms) => rings.push(ms) };
  const receiver = { secret: async () => secret, logger };
  const routes = [
    cluster ? agentWebhook(receiver, cluster, alarm) : webhookRoute({ ...receiver, branch: 'main', alarm }),
  ];
  const server = await startHttpServer({ host: '127.0.0.1', port: 0, routes, logger });
  onTestFinished(() => server.close());
  const send = async (body, headers = HEADERS.github(body, 'right')) =>
    (await fetch(`${server.url}/webhook`, { method: 'POST', body, headers, duplex: 'half' })).status;
  return { ...server, rings, send };
}

test.each(Object.keys(HEADERS))('a push from %s wakes the hub only with the right secret', async (kind) => {
  const { send, rings } = await listen();
  for (const wrong of ['wrong', 'righ', 'right2', '']) expect(await send(MAIN, HEADERS[kind](MAIN, wrong))).toBe(401);
  expect(rings).toEqual([]);
  expect(await send(MAIN, HEADERS[kind](MAIN, 'right'))).toBe(202);
  expect(rings).toEqual([250]);
});

test('an unsigned or altered body is refused, and so is everything while the secret is empty', async () => {
  const { send } = await listen();
  expect(await send(MAIN, { 'x-github-event': 'push' })).toBe(401);
  expect(await send(`${MAIN} `, HEADERS.github(MAIN, 'right'))).toBe(401);
  expect(await (await listen('')).send(MAIN, HEADERS.gitlab(MAIN, ''))).toBe(401);
});

test("the hub's own refs, heartbeats, other branches and pings wake nothing, and reports wait their turn", async () => {
  const { send, rings } = await listen();
  for (const ref of ['heads/gitmada/ledger', 'heads/gitmada/work/a', 'gitmada/heartbeat/a', 'heads/main2', 'tags/main'])
    expect(await send(push(`refs/${ref}`))).toBe(200);
  expect(await send('{}', { ...HEADERS.github('{}', 'right'), 'x-github-event': 'ping' })).toBe(200);
  expect(await send('{"ref":')).toBe(400);
  expect(await send(push('refs/heads/gitmada/status/a'))).toBe(202);
  expect(await send(new URLSearchParams({ payload: MAIN }).toString())).toBe(202);
  expect(rings).toEqual([3000, 250]);
});

test('an agent is woken only by a push to its own work branch, with the right secret', async () => {
  const { send, rings } = await listen('right', 'a');
  const own = push('refs/heads/gitmada/work/a');
  expect(await send(own, HEADERS.github(own, 'wrong'))).toBe(401);
  for (const branch of ['main', 'gitmada/work/ab', 'gitmada/status/a'])
    expect(await send(push(`refs/heads/${branch}`))).toBe(200);
  expect(rings).toEqual([]);
  expect(await send(own)).toBe(202);
  expect(rings).toEqual([250]);
});

test('a long body is refused whether or not it states its length, and the server carries on', async () => {
  const { send, url } = await listen();
  const long = MAIN + ' '.repeat(3 * 2 ** 20);
  expect(await send(long)).toBe(413);
  expect(await send(new Blob([long]).stream(), HEADERS.github(long, 'right'))).toBe(413);
  expect([(await fetch(`${url}/webhook`)).status, (await fetch(url)).status]).toEqual([405, 404]);
  expect(await send(MAIN)).toBe(202);
  await expect(startHttpServer({ ...parseListenAddress(url.slice(7)), routes: [], logger })).rejects.toThrow(
    'Cannot listen on 127.0.0.1',
  );
});

test('an address to listen on has a host and a port', () => {
  expect(parseListenAddress('[::1]:80')).toEqual({ host: '::1', port: 80 });
  for (const text of ['8080', ':80', 'a:65536', '::1:80', 'http://a:80']) expect(parseListenAddress(text)).toBeFalsy();
});

test('an alarm wakes the loop at once, loses no ring that comes during a step, and makes one step of a burst', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const start = Date.now();
  const sleep = (ms, signal) =>
    new Promise((resolve) => {
      setTimeout(resolve, ms);
      signal?.addEventListener('abort', resolve);
    });
  const clock = { elapsed: () => Date.now() - start, random: () => 0.5, sleep };
  const [alarm, stop, steps] = [new Trigger(clock), new AbortController(), []];
  const step = async () => {
    steps.push(clock.elapsed());
    await sleep(100);
  };
  const loop = poll(step, {
    intervalMs: 60_000,
    clock,
    trigger: alarm,
    signal: stop.signal,
    onError: expect.unreachable,
  });
  for (const at of [5000, 5010, 5020, 5200]) setTimeout(() => alarm.fire(250), at);
  for (let at = 20_000; at < 26_000; at += 10) setTimeout(() => alarm.fire(3000), at);
  await vi.advanceTimersByTimeAsync(90_000);
  stop.abort();
  await loop;
  expect(steps.map((at) => Math.floor(at / 50) * 50)).toEqual([0, 5000, 5350, 20_000, 23_100, 26_200, 86_300]);
});
