// These wait in real time, and so run side by side. They count events and bytes, which a slow machine does not change.
import { randomBytes } from 'node:crypto';
import { type TestContext, beforeAll, describe, it, vi } from 'vitest';
import { GATEWAY_HEARTBEAT_SECONDS } from '../../../src/api/protocol/heartbeat-period.js';
import { temporaryFolder } from '../../git/fixtures.js';
import { issueCertificate } from '../../git/links.js';
import { startNginx } from '../../support/nginx.js';
import { tool } from '../../support/tools.js';
import { servedGateway } from './served-gateway.js';
import { type SiteLinkSettings, siteLink } from './site-link.js';

const folder = temporaryFolder();
const certificate = issueCertificate(folder, 'gateway');
const { ca } = certificate;
const until = (condition: () => unknown) => vi.waitUntil(condition, { timeout: 90_000, interval: 50 });

const POLLS_A_DAY = 86_400 / GATEWAY_HEARTBEAT_SECONDS;
/** nginx closes a connection after 1,000 requests, and a handshake with a public chain takes up to this much. */
const HANDSHAKE_BYTES_A_DAY = (POLLS_A_DAY / 1000) * 8000;

async function linkTo({ onTestFinished }: TestContext, port: number, settings?: SiteLinkSettings) {
  const link = await siteLink(port, settings);
  onTestFinished(link.stop);
  return Object.assign(link, { url: `https://127.0.0.1:${link.port}` });
}

beforeAll(() => tool('nginx'), 600_000);

vi.setConfig({ maxConcurrency: 8 });

describe.concurrent('an agent', () => {
  it.for([
    ['with no proxy', undefined, undefined],
    ['behind nginx', '', ''],
    ['behind nginx, which keeps a prefix', '/gitmada', ''],
    ['behind nginx, which strips a prefix', '/gitmada', '/'],
  ])('%s follows a restart of the hub, and is idle on under 5 MB a day', async ([, prefix, upstreamPath], test) => {
    const isDirect = prefix === undefined;
    const gateway = await servedGateway(test, {
      heartbeatSeconds: 1,
      ca,
      certificate: isDirect ? certificate : undefined,
    });
    const location = `location ${prefix}/ { proxy_pass ${gateway.url}${upstreamPath}; }`;
    const nginx = isDirect ? undefined : await startNginx(folder, certificate, location);
    test.onTestFinished(async () => void (await nginx?.stop()));
    const link = await linkTo(test, (nginx ?? gateway).port);
    gateway.startAgent(link.url + (prefix ?? ''));
    await until(() => gateway.reported() === 1);
    await gateway.restart();
    gateway.release('second');
    await until(() => gateway.reported() === 2);

    // The median, since a busy machine can make the agent send a spare poll.
    const costs = [];
    for (let poll = 0; poll < 5; poll++) {
      const [bytes, heartbeats] = [link.bytes, gateway.heartbeats.length];
      await until(() => gateway.heartbeats.length > heartbeats);
      costs.push((link.bytes - bytes) / (gateway.heartbeats.length - heartbeats));
    }
    const typical = costs.toSorted((a, b) => a - b)[2];
    test.expect(typical).toBeGreaterThan(150);
    test.expect(typical * POLLS_A_DAY + HANDSHAKE_BYTES_A_DAY).toBeLessThan(5e6);
  });

  it.for(['silently', 'with a reset'] as const)(
    'shortens its polls for a proxy that cuts idle connections %s',
    async (how, test) => {
      const gateway = await servedGateway(test, { heartbeatSeconds: 3, ca, certificate });
      const link = await linkTo(test, gateway.port, { idleCut: { afterMs: 2500, how } });
      gateway.startAgent(link.url);
      await until(() => gateway.logs.some((line) => line.includes('cuts idle connections')));
      gateway.release('second');
      await until(() => gateway.reported() === 2);
      test.expect(link.cuts).toBeGreaterThanOrEqual(2);
    },
  );

  it('sends heartbeats while a fetch fills a link of 64 kbit/s', async (test) => {
    const gateway = await servedGateway(test, { heartbeatSeconds: 2, ca, certificate });
    const link = await linkTo(test, gateway.port, { bitsPerSecond: 64_000, windowBytes: 8192 });
    gateway.startAgent(link.url);
    await until(() => gateway.reported() === 1);
    const [bytes, heartbeats] = [link.bytes, gateway.heartbeats.length];
    gateway.release(randomBytes(64_000).toString('base64'));
    await until(() => gateway.reported() === 2);
    test.expect(link.bytes - bytes).toBeGreaterThan(64_000);
    // One follows the change, and one the report. The rest went out during the eight seconds of the fetch.
    test.expect(gateway.heartbeats.length - heartbeats).toBeGreaterThanOrEqual(4);
  });
});
