import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test, vi } from 'vitest';
import { watchCertificate } from '../../../src/gateway/http/certificate.js';
import { gatewayServerMetrics } from '../../../src/gateway/http/metrics.js';
import { ENDPOINTS } from '../../../src/gateway/protocol/endpoints.js';
import { parsePollAnswer } from '../../../src/gateway/protocol/poll.js';
import { encodeFetch } from '../../../src/git/protocol/v2.js';
import { Metrics } from '../../../src/runtime/metrics.js';
import { temporaryFolder } from '../../git/fixtures.js';
import { issueCertificate } from '../../git/links.js';
import { KEYS, head, startGateway, until } from './rig.js';

const folder = temporaryFolder();

test('an idle poll is answered with no header at all, on a connection that stays open', async () => {
  const { signIn, connect } = await startGateway();
  const a = await signIn('a');
  const header = a.pollHeader({ holdMs: 100 });
  expect(header).toHaveLength(58);
  const raw = await connect(head(ENDPOINTS.poll, header));
  await until(() => raw.received);
  raw.socket.write(head(ENDPOINTS.poll, a.pollHeader()));
  await until(() => raw.received.length > 20);
  expect(raw.received).toBe('HTTP/1.1 204 OK\r\n\r\n'.repeat(2));
});

test('a poll is answered as soon as either tip differs, and not for a change of nothing', async () => {
  const { signIn, service } = await startGateway();
  const a = await signIn('a');
  expect(parsePollAnswer((await a.poll({ known: {}, holdMs: 50_000 })).body)).toEqual(service.tips.a);
  for (const tip of ['work', 'status']) {
    const { reply } = await a.hold();
    service.changed();
    service.tips.a[tip] = service.tips.b.work;
    service.changed();
    expect(parsePollAnswer((await reply).body)).toEqual(service.tips.a);
  }
});

test('a heartbeat vouches for the report only if the agent has sent its latest, and the hub has that one', async () => {
  const { signIn, service } = await startGateway();
  const a = await signIn('a');
  await a.push();
  await a.poll({ isHeartbeat: false, isReportSent: true });
  await a.poll({ isHeartbeat: true, isReportSent: true });
  await a.poll({ isHeartbeat: true });
  await a.poll({ isHeartbeat: true, isReportSent: true, known: { status: service.tips.a.work } });
  expect(service.heartbeats).toEqual(
    [true, false, false].map((hasCurrentReport) => ({
      cluster: 'a',
      hasCurrentReport,
      url: 'https://gateway.example.com',
    })),
  );
});

test('a fetch may be compressed, but not from more than the limit', async () => {
  const { signIn, service } = await startGateway();
  const a = await signIn('a');
  const fetch = (body) => a.git(ENDPOINTS.fetch, gzipSync(body), { 'content-encoding': 'gzip' });
  const request = encodeFetch([service.tips.a.work], []);
  expect((await fetch(request)).body.toString()).toContain('PACK');
  expect((await fetch(Buffer.concat([request, Buffer.alloc(2 ** 20)]))).body.toString()).toContain('holds more than');
  expect((await a.git(ENDPOINTS.fetch, Buffer.from('<b>'))).reason).toBe('BadRequest');
});

test('a push that waits for the git host, or fails there, is told to ask again, and frees its memory', async () => {
  const { signIn, service, server } = await startGateway({ limits: { pushWaitMs: 50 } });
  const a = await signIn('a');
  const pending = { status: 503, reason: 'Pending', headers: { 'retry-after': '1' } };
  let signal: AbortSignal;
  service.pushStatus = (_, __, given) => new Promise(() => (signal = given));
  expect(await a.push()).toMatchObject(pending);
  expect(signal.aborted).toBe(true);
  service.pushStatus = () => Promise.reject(new Error('https://git.internal is down'));
  const failed = await a.push();
  expect(failed).toMatchObject(pending);
  expect(failed.body.toString()).not.toContain('internal');
  await until(() => server.usage.bufferedBytes === 0);
});

test('closing answers the polls, waits for no client, and frees the port', async () => {
  const { signIn, server, connect, service, port } = await startGateway();
  const { reply } = await (await signIn('a')).hold();
  const silent = await connect('POST /p HTTP/1.1\r\n');
  await expect(startGateway({ port })).rejects.toThrow(`cannot listen on 127.0.0.1:${port}. The port is in use`);
  await server.close();
  expect((await reply).reason).toBe('Stopping');
  await until(() => silent.isClosed);
  expect(service.listeners.size).toBe(0);
  await (await startGateway({ port })).expectUnharmed();
});

test('a new certificate is served without a restart, and a bad one keeps the last', async () => {
  const [first, second] = ['first', 'second'].map((name) => issueCertificate(folder, name));
  const [certFile, keyFile] = [join(folder, 'tls.crt'), join(folder, 'tls.key')];
  const warnings = [];
  const logger: any = { info: () => undefined, warn: ({ err }) => warnings.push(err.message) };
  const clock = { now: Date.now };
  const watch = () => watchCertificate({ certFile, keyFile }, clock, logger);
  expect(watch).toThrow(/--gateway-cert-file .*tls.crt: ENOENT/);
  writeFileSync(certFile, first.key);
  writeFileSync(keyFile, first.cert);
  expect(watch).toThrow('The file has no certificate');
  writeFileSync(certFile, `\uFEFF${first.cert.toString().replaceAll('\n', '\r\n')}`);
  expect(watch).toThrow('The file has no private key');
  writeFileSync(keyFile, first.key);

  let { ca } = first;
  const { expectUnharmed } = await startGateway({ certificate: watch() }, () => ca);
  // The files are looked at once a second.
  const now = performance.now.bind(performance);
  let ahead = 0;
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => now() + ahead);
  onTestFinished(() => spy.mockRestore());
  await expectUnharmed();
  copyFileSync(join(folder, 'second.pem'), certFile);
  ahead += 1000;
  await expectUnharmed();
  expect(warnings).toEqual([expect.stringContaining('The key does not belong')]);
  copyFileSync(join(folder, 'second.key'), keyFile);
  ahead += 1000;
  ca = second.ca;
  await expectUnharmed();
});

test('no caller can add a series to the metrics', async () => {
  const metrics = new Metrics('hub');
  const observer = gatewayServerMetrics(metrics, () => gateway.server);
  const gateway = await startGateway({ observer });
  await gateway.send('made-up');
  await gateway.trySignIn('made-up', KEYS.other);
  await gateway.signIn('a');
  const { body } = await metrics.route.handle(undefined);
  expect(body).toContain('gitmada_gateway_requests_total{endpoint="other",result="NotFound"} 1');
  expect(body).toContain('gitmada_gateway_requests_total{endpoint="signIn",result="KeyRefused"} 1');
  expect(body).toContain('gitmada_gateway_sessions 1');
  expect(body).not.toContain('made-up');
});
