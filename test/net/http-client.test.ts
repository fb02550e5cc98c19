import { gzipSync } from 'node:zlib';
import { expect, it, onTestFinished } from 'vitest';
import { sendHttp } from '../../src/net/http-client.js';
import { Network } from '../../src/net/network.js';
import { serve } from '../git/fixtures.js';

const send = (url: string, options = {}, network = new Network()) =>
  sendHttp(network, { url: new URL(url), headers: {}, stallTimeoutMs: 60_000, maxResponseBytes: 1000, ...options });

it('sends the body of a DELETE', async () => {
  const url = await serve((_, response, body) => response.end(body));
  expect(String((await send(url, { method: 'DELETE', body: Buffer.from('options') })).body)).toBe('options');
});

it('does not take a reset for the end of a body that has no stated length', async () => {
  let socket;
  const url = await serve((request) => (socket = request.socket).write('HTTP/1.1 200 OK\r\n\r\nstart'));
  // The throttle is told of the headers, which is the moment to reset the connection.
  const network = new Network();
  network.throttle.record = () => socket.resetAndDestroy();
  await expect(send(url, {}, network)).rejects.toMatchObject({ reason: 'Unreachable', received: Buffer.from('start') });
});

it.each([
  ['plain', {}, Buffer.alloc(1001)],
  ['gzipped', { 'content-encoding': 'gzip' }, gzipSync(Buffer.alloc(1001))],
])('refuses a %s body over the limit', async (_, headers, body) => {
  const url = await serve((_, response) => response.writeHead(200, headers).end(body));
  await expect(send(url)).rejects.toMatchObject({ reason: 'TooLarge' });
});

it('ends a response that trickles on past the overall timeout', async () => {
  const url = await serve((_, response) => {
    const timer = setInterval(() => response.write('.'), 10);
    onTestFinished(() => clearInterval(timer));
  });
  await expect(send(url, { timeoutMs: 50 })).rejects.toThrow('did not finish responding within 0.05 s');
});
