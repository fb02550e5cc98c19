import { createHmac } from 'node:crypto';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { agentWebhook } from '../../src/agent/webhook.js';
import { webhookRoute } from '../../src/hub/webhook.js';
import { parseListenAddress, startHttpServer } from '../../src/runtime/http-server.js';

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
  const delays = [];
  const trigger = { fire: (ms) => delays.push(ms) };
  const receiver = { secret: async () => secret, logger };
  const routes = [
    cluster ? agentWebhook(receiver, cluster, trigger) : webhookRoute({ ...receiver, branch: 'main', trigger }),
  ];
  const server = await startHttpServer({ host: '127.0.0.1', port: 0, routes, logger });
  onTestFinished(() => server.close());
  const send = async (body, headers = HEADERS.github(body, 'right')) =>
    (await fetch(`${server.url}/webhook`, { method: 'POST', body, headers, duplex: 'half' })).status;
  return { ...server, delays, send };
}

test.each(Object.keys(HEADERS))('a push from %s wakes the hub only with the right secret', async (kind) => {
  const { send, delays } = await listen();
  for (const wrong of ['wrong', 'righ', 'right2', '']) expect(await send(MAIN, HEADERS[kind](MAIN, wrong))).toBe(401);
  expect(delays).toEqual([]);
  expect(await send(MAIN, HEADERS[kind](MAIN, 'right'))).toBe(202);
  expect(delays).toEqual([250]);
});

test('an unsigned or altered body is refused, and so is everything while the secret is empty', async () => {
  const { send } = await listen();
  expect(await send(MAIN, { 'x-github-event': 'push' })).toBe(401);
  expect(await send(`${MAIN} `, HEADERS.github(MAIN, 'right'))).toBe(401);
  expect(await (await listen('')).send(MAIN, HEADERS.gitlab(MAIN, ''))).toBe(401);
});

test("the hub's own refs, heartbeats, other branches and pings wake nothing, and reports wake it after a delay", async () => {
  const { send, delays } = await listen();
  for (const ref of ['heads/gitmada/ledger', 'heads/gitmada/work/a', 'gitmada/heartbeat/a', 'heads/main2', 'tags/main'])
    expect(await send(push(`refs/${ref}`))).toBe(200);
  expect(await send('{}', { ...HEADERS.github('{}', 'right'), 'x-github-event': 'ping' })).toBe(200);
  expect(await send('{"ref":')).toBe(400);
  expect(await send(push('refs/heads/gitmada/status/a'))).toBe(202);
  expect(await send(new URLSearchParams({ payload: MAIN }).toString())).toBe(202);
  expect(delays).toEqual([3000, 250]);
});

test('an agent is woken only by a push to its own work branch, with the right secret', async () => {
  const { send, delays } = await listen('right', 'a');
  const own = push('refs/heads/gitmada/work/a');
  expect(await send(own, HEADERS.github(own, 'wrong'))).toBe(401);
  for (const branch of ['main', 'gitmada/work/ab', 'gitmada/status/a'])
    expect(await send(push(`refs/heads/${branch}`))).toBe(200);
  expect(delays).toEqual([]);
  expect(await send(own)).toBe(202);
  expect(delays).toEqual([250]);
});

test('a long body is refused whether or not it states its length, and the server carries on', async () => {
  const { send, url } = await listen();
  const long = MAIN + ' '.repeat(3 * 2 ** 20);
  expect(await send(long)).toBe(413);
  expect(await send(new Blob([long]).stream(), HEADERS.github(long, 'right'))).toBe(413);
  expect((await fetch(`${url}/webhook`)).status).toBe(405);
  expect((await fetch(url)).status).toBe(404);
  expect(await send(MAIN)).toBe(202);
  await expect(startHttpServer({ ...parseListenAddress(url.slice(7)), routes: [], logger })).rejects.toThrow(
    'Cannot listen on 127.0.0.1',
  );
});

test('an address to listen on has a host and a port', () => {
  expect(parseListenAddress('[::1]:80')).toEqual({ host: '::1', port: 80 });
  for (const text of ['8080', ':80', 'a:65536', '::1:80', 'http://a:80']) expect(parseListenAddress(text)).toBeFalsy();
});
