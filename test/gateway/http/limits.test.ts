import { randomBytes } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Buffers } from '../../../src/gateway/http/buffers.js';
import { GATEWAY_LIMITS } from '../../../src/gateway/http/limits.js';
import { ENDPOINTS } from '../../../src/gateway/protocol/endpoints.js';
import { encodeFetch } from '../../../src/git/protocol/v2.js';
import { commitFiles, temporaryFolder } from '../../git/fixtures.js';
import { issueCertificate } from '../../git/links.js';
import { head, pushBody, startGateway, until } from './rig.js';

const MIB = 2 ** 20;
const folder = temporaryFolder();
const times = <Item>(length: number, make: () => Promise<Item>) => Promise.all(Array.from({ length }, make));

test("a stranger's body is not read, and neither is one that is declared too large", async () => {
  const gateway = await startGateway();
  const a = await gateway.signIn('a');
  const body = Buffer.alloc(32 * MIB);
  const heads = {
    401: head(ENDPOINTS.push, 'none', body.length),
    413: a.head(ENDPOINTS.push, body),
    404: 'POST / HTTP/1.1\r\nhost: x\r\ntransfer-encoding: chunked\r\n\r\n2000000\r\n',
  };
  const attempts = Object.entries(heads).map(async ([status, text]) => {
    const raw = await gateway.connect(text);
    const error = await new Promise((resolve) => raw.socket.write(body, resolve));
    await until(() => raw.isClosed);
    expect(raw.received).toContain(`HTTP/1.1 ${status}`);
    expect(error ?? raw.socket.errored).toBeInstanceOf(Error);
  });
  await Promise.all([...attempts, gateway.expectUnharmed()]);
  expect(
    (await a.git(ENDPOINTS.fetch, Buffer.alloc(GATEWAY_LIMITS.fetchBytes + 1), { expect: '100-continue' })).status,
  ).toBe(413);
  expect((await gateway.send(ENDPOINTS.probe, { long: 'x'.repeat(GATEWAY_LIMITS.headerBytes) })).status).toBe(431);
});

test('a connection without a sign-in is closed in time whatever it sends, and one with a sign-in is not', async () => {
  const { connect, signIn } = await startGateway({ limits: { anonymousMs: 1500 } });
  const { cert, key } = issueCertificate(folder, 'gateway');
  const certificate = { cert: cert.toString(), key: key.toString(), expiresAt: 0 };
  const tls = await startGateway({ limits: { anonymousMs: 1500 }, certificate: () => certificate });
  const a = await signIn('a');
  const agent = await connect(head(ENDPOINTS.poll, a.pollHeader()));
  const [slow, asking] = [await connect('POST /p HTTP/1.1\r\n'), await connect(head(ENDPOINTS.probe))];
  const strangers = [slow, asking, await connect(), await tls.connect(), await tls.connect('\x16\x03\x01\x02\x00')];
  await until(() => {
    slow.socket.write('a');
    return strangers.every(({ isClosed }) => isClosed);
  });
  expect(agent.isClosed).toBe(false);
});

test('when strangers fill every place, the oldest and newest of them stay, and agents still get in', async () => {
  const gateway = await startGateway({ limits: { anonymousConnections: 5 } });
  const { reply } = await (await gateway.signIn('a')).hold();
  const strangers = [];
  for (let count = 0; count < 20; count++) strangers.push(await gateway.connect());
  await until(() => strangers.slice(2, 17).every(({ isClosed }) => isClosed));
  expect(gateway.server.usage.connections.anonymous).toBe(5);
  await gateway.expectUnharmed();
  await gateway.server.close();
  expect((await reply).reason).toBe('Stopping');
});

test('pipelined requests end their connection', async () => {
  const gateway = await startGateway();
  const a = await gateway.signIn('a');
  const polls = [1, 2].map(() => head(ENDPOINTS.poll, a.pollHeader({ isHeartbeat: true, holdMs: 50_000 })));
  const raws = [await gateway.connect(polls.join('')), await gateway.connect(head(ENDPOINTS.probe).repeat(500))];
  await until(() => raws.every(({ isClosed }) => isClosed));
  expect([gateway.closed, gateway.service.heartbeats.length]).toEqual([['Pipelined', 'Pipelined'], 1]);
  await gateway.expectUnharmed();
});

test.each([
  ['no host', 'GET / HTTP/1.1\r\n\r\n'],
  ['an unknown expectation', 'GET / HTTP/1.1\r\nhost: x\r\nexpect: x\r\n\r\n'],
])('pipelined requests with %s, which Node would answer by itself, end their connection too', async (_, request) => {
  const { connect, closed } = await startGateway();
  const raw = await connect(request.repeat(3));
  await until(() => raw.isClosed || raw.received.split('HTTP/1.1').length > 3);
  expect(closed).toEqual(['Pipelined']);
});

test('a request behind the last answer of its connection is not served, and holds no memory', async () => {
  const { signIn, connect, server, closed } = await startGateway();
  const a = await signIn('a');
  const last = `POST /p HTTP/1.0\r\nconnection: keep-alive\r\nauthorization: ${a.pollHeader()}\r\n\r\n`;
  const raw = await connect(last + a.head(ENDPOINTS.push, Buffer.alloc(MIB)));
  await until(() => raw.isClosed && server.usage.connections.signedIn === 0);
  expect([raw.received.slice(9, 12), server.usage.bufferedBytes, closed]).toEqual(['204', 0, ['Pipelined']]);
});

test("past a cluster's limits its oldest poll, transfer and idle connection end, and no other cluster's", async () => {
  const gateway = await startGateway({ limits: { polls: 2, transfers: 2, clusterConnections: 6 } });
  const { connect, server, closed } = gateway;
  const [a, b] = [await gateway.signIn('a'), await gateway.signIn('b')];
  const other = await b.hold();
  const polls = [await a.hold(), await a.hold(), await a.hold()];
  expect((await polls[0].reply).status).toBe(204);

  const body = pushBody('a', undefined, { report: 'x' });
  const uploads = [];
  for (const count of [1, 2, 3]) {
    uploads.push(await connect(a.head(ENDPOINTS.push, body)));
    await until(() => (count < 3 ? server.usage.bufferedBytes === count * body.length : uploads[0].received));
  }
  expect(uploads.map(({ received }) => received.slice(9, 12))).toEqual(['429', '', '']);

  await times(10, () => connect(head(ENDPOINTS.poll, a.pollHeader())));
  await until(() => closed.length >= 9 && server.usage.connections.signedIn === 7);
  await gateway.expectUnharmed();
  await server.close();
  for (const { reply } of [other, ...polls.slice(1)]) expect((await reply).reason).toBe('Stopping');
});

test('a cluster over its request rate has to wait, and its heartbeats still count', async () => {
  const gateway = await startGateway({ limits: { requests: { perSecond: 0.5, burst: 3 } } });
  const a = await gateway.signIn('a');
  const replies = await times(5, () => a.poll({ isHeartbeat: true }));
  expect(replies.map(({ status }) => status).sort()).toEqual([204, 204, 204, 429, 429]);
  expect(await a.fetch()).toMatchObject({ status: 429, headers: { 'retry-after': '2' } });
  expect(gateway.service.heartbeats).toHaveLength(5);
  expect(gateway.log).toMatchObject([{ cluster: 'a', limit: 'requests' }]);
  await gateway.expectUnharmed();
  gateway.clock.time += 2000;
  expect((await a.fetch()).status).toBe(200);
});

test('bytes in count as unpacked, and bytes out and time count too, while polls go on', async () => {
  const rate = { perSecond: 1000, burst: 10_000 };
  const gateway = await startGateway({ limits: { bytesIn: rate, bytesOut: rate } });
  const { service, clock } = gateway;
  const a = await gateway.signIn('a');
  const limitOf = ({ body }) => /limit (\w+)\./.exec(body.toString())?.[1];
  expect([await a.push('x'.repeat(20_000)), await a.push()].map(limitOf)).toEqual([undefined, 'bytesIn']);
  service.tips.a.work = commitFiles(service.store, { large: randomBytes(20_000).toString('hex') });
  expect([await a.fetch(), await a.fetch()].map(limitOf)).toEqual([undefined, 'bytesOut']);
  await gateway.expectUnharmed();

  clock.time += 60_000;
  const { commitsOf } = service;
  service.commitsOf = (cluster) => ((clock.time += cluster === 'a' ? 6000 : 0), commitsOf(cluster));
  expect([await a.fetch(), await a.push()].map(limitOf)).toEqual([undefined, 'packMs']);
  expect((await a.poll()).status).toBe(204);
  await gateway.expectUnharmed();
});

test('what a cluster adds to the git host is limited, and small changes to a large report add little', async () => {
  const gateway = await startGateway({ limits: { bytesStored: { perSecond: 100, burst: 40_000 } } });
  const a = await gateway.signIn('a');
  const noise = () => randomBytes(20_000).toString('base64');
  const report = noise();
  for (let change = 0; change < 10; change++) expect((await a.push(report + change)).status).toBe(200);
  expect((await a.push(noise())).status).toBe(200);
  expect((await a.push()).body.toString()).toContain('limit bytesStored');
  expect([(await a.poll()).status, (await a.fetch()).status]).toEqual([204, 200]);
  await gateway.expectUnharmed();
  gateway.clock.time += 100_000;
  expect((await a.push()).status).toBe(200);
});

test('an upload may take long if it keeps the slowest rate, and is ended if it only drips', async () => {
  const { signIn, connect, server } = await startGateway({
    limits: { uploadStallMs: 1500, slowestBytesPerSecond: 500 },
  });
  const a = await signIn('a');
  const body = pushBody('a', undefined, { report: randomBytes(4000).toString('hex') });
  const upload = async (step: number) => {
    const raw = await connect(a.head(ENDPOINTS.push, body));
    for (let at = 0; !raw.received; at += step) {
      raw.socket.write(body.subarray(at, at + step));
      await delay(50);
    }
    return raw.received.slice(9, 12);
  };
  expect(await Promise.all([upload(100), upload(1)])).toEqual(['200', '408']);
  await until(() => server.usage.bufferedBytes === 0);
});

test('a client that stops reading loses its download, at once if another cluster needs the memory', async () => {
  const gateway = await startGateway({
    limits: { bufferBytes: 13 * MIB, uploadStallMs: 2000, downloadStallMs: 2000 },
  });
  const { service, server } = gateway;
  // More than the kernel's buffers take.
  const large = service.store.writeBlob(randomBytes(12 * MIB));
  const tree = service.store.writeTree([{ name: 'large', mode: '100644', oid: large }]);
  const author = { name: 'hub', email: 'hub@example.com' };
  service.tips.a.work = service.store.writeCommit({ tree, parents: [], message: 'm\n', author, time: 0 });
  const [a, b] = [await gateway.signIn('a'), await gateway.signIn('b')];
  const request = encodeFetch([service.tips.a.work], []);
  const stall = async () => {
    const raw = await gateway.connect(a.head(ENDPOINTS.fetch, request) + request.toString());
    raw.socket.pause();
    await until(() => server.usage.bufferedBytes > 12 * MIB);
  };
  await stall();
  await until(() => server.usage.bufferedBytes === 0);
  await stall();
  expect((await b.push('x'.repeat(2 * MIB))).status).toBe(200);
  expect(server.usage.bufferedBytes).toBeLessThan(MIB);
  expect((await a.fetch()).body.length).toBeGreaterThan(12 * MIB);
});

test('clusters that hold all the memory keep out only transfers of about their own size', () => {
  const buffers = new Buffers(GATEWAY_LIMITS);
  const evicted = [];
  const hold = (cluster: string, mib: number) =>
    buffers.hold({ cluster, evict: () => evicted.push(cluster) }, mib * MIB);
  expect([hold('0', 16), hold('0', 16), hold('0', 0)]).toEqual([true, false, true]);
  for (let cluster = 1; cluster < 16; cluster++) expect(hold(String(cluster), 16)).toBe(true);
  expect([hold('large', 9), evicted]).toEqual([false, []]);
  for (let cluster = 0; cluster < 200; cluster++) expect(hold(`ordinary-${cluster}`, 1)).toBe(true);
  expect(evicted).toHaveLength(13);
  expect(buffers.total).toBeLessThanOrEqual(GATEWAY_LIMITS.bufferBytes);
});

test('strangers end a slow webhook only by sending more than all webhooks may hold', async () => {
  const webhook = {
    method: 'POST',
    path: '/webhook',
    handle: ({ body }) => ({ status: 202, body: body.toString() }),
  } as const;
  const { connect, send } = await startGateway({ webhook, limits: { webhookBufferBytes: 2000, webhookBytes: 1000 } });
  const real = await connect(`${head('webhook', 'none', 4)}re`);
  await times(40, () => connect(`${head('webhook', 'none', 1000)}x`));
  await send(ENDPOINTS.probe);
  real.socket.write('al');
  await until(() => real.received);
  expect(real.received).toMatch(/^HTTP\/1.1 202.*real$/s);

  const stalled = await times(10, () => connect(head('webhook', 'none', 1000) + 'x'.repeat(999)));
  await until(() => stalled.filter(({ received }) => received.includes('Busy')).length === 8);
  const event = Buffer.from('{"ref":"main"}');
  for (const headers of [{}, { 'transfer-encoding': 'chunked' }]) {
    expect(await send('prefix/webhook', headers, event)).toMatchObject({ status: 202, body: event });
    expect((await send('webhook', headers, Buffer.alloc(1001))).status).toBe(413);
  }
});
