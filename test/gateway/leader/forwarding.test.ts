import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, type Socket, connect, createServer } from 'node:net';
import { buffer } from 'node:stream/consumers';
import pino from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { leaseFrom } from '../../../src/cli/lease-flags.js';
import { forwardingWebhook } from '../../../src/gateway/leader/forward-webhook.js';
import { isListening, startForwarder } from '../../../src/gateway/leader/forwarder.js';
import { startHttpServer } from '../../../src/runtime/http-server.js';
import { pushWebhook } from '../../../src/runtime/push-webhook.js';
import { reservePorts } from '../../../src/sandbox/ports.js';

const host = '127.0.0.1';
const logger = pino({ level: 'silent' });

async function standbyFor(onConnection: (socket: Socket) => void) {
  const server = createServer(onConnection).listen(0, host);
  const [ports] = await Promise.all([reservePorts(), once(server, 'listening')]);
  const active = { host, gatewayPort: (server.address() as AddressInfo).port };
  const [port, onUnreachable] = [ports.apiServer, vi.fn()];
  const forwarder = await startForwarder({ host, port, active, onUnreachable, logger });
  onTestFinished(() => forwarder.close().then(() => void (server.close(), ports.release())));
  return { server, active, forwarder, onUnreachable, dial: () => connect(port, host).on('error', () => {}) };
}

test('a standby passes on every byte, and the end of the connection', async () => {
  const sent = randomBytes(4 * 2 ** 20);
  const { dial } = await standbyFor((socket) => socket.once('data', () => socket.end(sent)));
  const client = dial();
  client.write('request');
  expect((await buffer(client)).equals(sent)).toBe(true);
});

test('a standby closes its connections when its role ends, and notices a hub that is gone', async () => {
  const { server, active, forwarder, onUnreachable, dial } = await standbyFor((socket) => socket.resume());
  dial();
  const [upstream] = await once(server, 'connection');
  expect(await isListening(active)).toBe(true);
  server.close();
  await once(dial().resume(), 'close');
  expect([onUnreachable.mock.calls.length, await isListening(active)]).toEqual([1, false]);
  await Promise.all([once(upstream, 'close'), forwarder.close()]);
});

test('a webhook is forwarded only if it is authentic, and only once', async () => {
  const woken: number[] = [];
  const ports: number[] = [];
  for (const index of [0, 1]) {
    const route = pushWebhook({ secret: async () => 'secret', logger }, () => {
      woken.push(index);
      return { status: 202, body: '' };
    });
    const other = () => ({ host, gatewayPort: 1, webhookPort: ports[1 - index] });
    const server = await startHttpServer({ host, port: 0, routes: [forwardingWebhook(route, other, logger)], logger });
    onTestFinished(() => server.close());
    ports.push(Number(new URL(server.url).port));
  }
  const post = async (token: string): Promise<number> => {
    const headers = { 'x-gitlab-token': token, 'x-gitlab-event': 'Push Hook' };
    const init = { method: 'POST', headers, body: '{"ref":"refs/heads/main"}' };
    return (await fetch(`http://${host}:${ports[0]}/webhook`, init)).status;
  };
  expect([await post('wrong'), await post('secret'), woken]).toEqual([401, 202, [0, 1]]);
});

test.each([
  [{ lease: 'ns/hub', advertiseAddress: host }, undefined, '--lease needs --gateway'],
  [{ lease: 'hub', advertiseAddress: host }, 8443, 'give a namespace and a name'],
  [{ lease: 'ns/hub' }, 8443, 'needs --advertise-address'],
  [{ lease: 'ns/hub', advertiseAddress: '0.0.0.0' }, 8443, 'needs --advertise-address'],
  [{ lease: 'ns/hub', advertiseAddress: 'hub.ns.svc' }, 8443, 'needs --advertise-address'],
])('the flags %j are refused', (flags, port, message) => {
  expect(() => leaseFrom(flags, port)).toThrow(message);
});
