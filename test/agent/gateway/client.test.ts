import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { type RequestListener, createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { pino } from 'pino';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { dryRun } from '../../../src/agent/dry-run/dry-run.js';
import { pushStallMs } from '../../../src/agent/gateway/client/remote.js';
import { PossibleGatewayError } from '../../../src/agent/gateway/errors.js';
import { openAgentRemote } from '../../../src/agent/gateway/open.js';
import { retryDelayMs } from '../../../src/agent/gateway/timing.js';
import { reportCapabilities } from '../../../src/agent/report/first-report.js';
import { openRepo } from '../../../src/cli/commands/agent.js';
import { generateSigningKey } from '../../../src/crypto/ssh-keys.js';
import { GitMetrics } from '../../../src/fleet/git-metrics.js';
import { GATEWAY_LIMITS } from '../../../src/gateway/http/limits.js';
import { openRemote } from '../../../src/git/open.js';
import { systemClock } from '../../../src/runtime/clock.js';
import { Watchdog } from '../../../src/runtime/health.js';
import { Metrics } from '../../../src/runtime/metrics.js';
import { statusRef, workRef } from '../../../src/state/refs.js';
import { signerOf } from '../../../src/state/trust.js';
import { temporaryFolder } from '../../git/fixtures.js';
import { FAR_HOST, forwardProxy, issueCertificate } from '../../git/links.js';
import { newKey, servedGateway } from './served-gateway.js';

const folder = temporaryFolder();
const { signal } = new AbortController();
const list = (remote) => remote.listRefs([workRef('a')], signal);
const HEARTBEAT = { known: {}, holdMs: 0, heartbeat: { hasCurrentReport: false } };

async function listen(answer: RequestListener, port = 0) {
  const server = createServer(answer);
  await once(server.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

describe('a URL that is no gateway', () => {
  it('gets the same requests as before, and its 401 is explained as before', async () => {
    const seen = [];
    const url = await listen((request, response) => {
      seen.push([request.method, request.url, request.rawHeaders]);
      response.writeHead(401, { 'www-authenticate': 'Basic realm="Gitmada"' }).end();
    });
    const options = { token: async () => 'secret', cluster: 'a', signing: newKey };
    const [before, now] = [openRemote(url, options), openAgentRemote(url, options)];
    const error = await list(before).catch((error) => error);
    await expect(list(now)).rejects.toThrow(error);
    expect(seen).toEqual([seen[0], seen[0]]);
    expect(now.gateway).toBeUndefined();
  });

  it('may be one whose hub is down, unless the agent has a token for it', async () => {
    const url = await listen((_, response) => response.writeHead(503).end());
    const failureOf = (token) => list(openAgentRemote(url, { token, cluster: 'a', signing: newKey })).catch((e) => e);
    expect(await failureOf(undefined)).toBeInstanceOf(PossibleGatewayError);
    expect(await failureOf(async () => 'secret')).not.toBeInstanceOf(PossibleGatewayError);
  });
});

describe('signing in', () => {
  it('takes one request after the first 401, and is repeated unnoticed after a restart of the hub', async (test) => {
    const gateway = await servedGateway(test);
    const remote = gateway.open();
    expect([...(await list(remote)).keys()]).toEqual([workRef('a')]);
    await gateway.restart();
    await remote.gateway.poll(HEARTBEAT, signal);
    await vi.waitFor(() =>
      expect(gateway.requests).toEqual(['/git-upload-pack', '/sign-in', '/p', '/p', '/sign-in', '/p']),
    );
    expect(gateway.heartbeats).toHaveLength(1);
  });

  it.for<[string, object, RegExp]>([
    ['no signing key', { signing: undefined }, /This is a gateway.*Give --signing-key/],
    ['a key that is not listed', { signing: newKey }, /agent-keys lists "ssh-ed25519 /],
    ['an unknown cluster', { cluster: 'b' }, /Cluster b\. Check that the source has this Cluster/],
  ])('with %s says what to do', async ([, changes, message], test) => {
    const gateway = await servedGateway(test);
    await expect(list(gateway.open(gateway.url, changes))).rejects.toMatchObject({
      reason: 'Unauthorized',
      message: expect.stringMatching(message),
    });
  });

  it('waits as long as a hub that is not ready asks', async (test) => {
    const gateway = await servedGateway(test);
    gateway.service.isReady = false;
    const error = await list(gateway.open()).catch((error) => error);
    expect(error).toMatchObject({ reason: 'Unreachable', message: expect.stringContaining('The hub is not ready') });
    expect(retryDelayMs(1, error, 8000, { random: () => 0 })).toBe(1000);
  });

  it('is repeated with the new key if the old one is removed while a poll is held', async (test) => {
    const gateway = await servedGateway(test);
    let { key } = gateway;
    const remote = gateway.open(gateway.url, { signing: () => key });
    const known = { work: (await list(remote)).get(workRef('a')) };
    const poll = remote.gateway.poll({ ...HEARTBEAT, known, holdMs: 25_000 }, signal);
    await vi.waitUntil(() => gateway.heartbeats.length === 1, 20_000);
    gateway.listKeys((key = newKey()));
    gateway.release('second');
    expect((await poll).work).toBe(gateway.repository.refs.get(workRef('a')));
  });

  it('falls back to the last key that worked, so that the agent can fetch the revert of a wrong one', async (test) => {
    const gateway = await servedGateway(test);
    let { key } = gateway;
    const remote = gateway.open(gateway.url, { signing: () => key });
    await list(remote);
    key = newKey();
    await gateway.restart();
    expect((await list(remote)).size).toBe(1);
    gateway.listKeys(newKey());
    await expect(list(remote)).rejects.toThrow(key.publicKey);
  });
});

it.for<[number, object, string, RegExp]>([
  [502, {}, 'Unreachable', /title is "Oops"\. A proxy cannot reach the hub/],
  [200, {}, 'Protocol', /title is "Oops"\. The answer did not come from the gateway/],
  [401, { 'www-authenticate': 'Basic' }, 'Unauthorized', /A proxy asks for a login/],
  [403, {}, 'Unauthorized', /A proxy or firewall refused/],
  [413, {}, 'TooLarge', /client_max_body_size/],
  [302, { location: 'https://login.invalid/?state=secret' }, 'Protocol', /redirects to https:\/\/login\.invalid\/\. /],
])("a proxy's page with status %i is explained", async ([status, headers, reason, message], test) => {
  const gateway = await servedGateway(test);
  const remote = gateway.open();
  await list(remote);
  await gateway.stop();
  const page = { 'content-type': 'text/html', ...headers };
  await listen((_, response) => response.writeHead(status, page).end('<title>Oops</title>'), gateway.port);
  await expect(list(remote)).rejects.toMatchObject({ reason, message: expect.stringMatching(message) });
});

it('a push waits for as long as the gateway lets its body take', () => {
  const { pushBytes, slowestBytesPerSecond, pushWaitMs } = GATEWAY_LIMITS;
  for (const bytes of [0, pushBytes])
    expect(pushStallMs(bytes)).toBeGreaterThan((bytes / slowestBytesPerSecond) * 1000 + pushWaitMs);
});

describe('through a gateway', () => {
  it('a running agent changes its key', async (test) => {
    const gateway = await servedGateway(test, { heartbeatSeconds: 1 });
    const { repository } = gateway;
    let { key } = gateway;
    const signing = () => key;
    const agent = gateway.startAgent(gateway.url, {
      keys: { signing },
      remote: gateway.open(gateway.url, { signing }),
    });
    const signer = () => signerOf(repository.store.read(repository.refs.get(statusRef('a'))).data);
    await vi.waitFor(() => expect(gateway.reported()).toBe(1), 30_000);
    expect(agent.readiness.ready).toBe(true);

    key = newKey();
    gateway.listKeys(key);
    await vi.waitFor(() => expect(signer()).toEqual({ key: key.publicKey }), 15_000);
    const before = gateway.heartbeats.length;
    await vi.waitFor(() => expect(gateway.heartbeats.length).toBeGreaterThan(before), 30_000);
  });

  it('--report-capabilities and --dry-run work, and send no heartbeat', async (test) => {
    const gateway = await servedGateway(test);
    await reportCapabilities(gateway.optionsFor(), signal);
    expect(gateway.repository.refs.has(statusRef('a'))).toBe(true);
    expect(await dryRun(gateway.optionsFor(), signal)).toMatchObject([{ action: 'create' }]);
    expect(gateway.heartbeats).toEqual([]);
  });

  it('HTTPS_PROXY, --ca-file with its fallback, and the metrics work as for git', async (test) => {
    const certificate = issueCertificate(folder, 'gateway');
    const gateway = await servedGateway(test, { certificate });
    const proxy = await forwardProxy(gateway.port);
    for (const name of ['HTTPS_PROXY', 'https_proxy']) vi.stubEnv(name, `http://${proxy.host}`);
    for (const name of ['NO_PROXY', 'no_proxy']) vi.stubEnv(name, '');
    onTestFinished(() => void vi.unstubAllEnvs());
    const [pair, signingKey] = [generateSigningKey('test'), join(folder, 'signing-key')];
    writeFileSync(signingKey, pair.privateText);
    gateway.listKeys(pair);

    const flags = { repo: `https://${FAR_HOST}/gateway`, cluster: 'a', caFile: certificate.caFile, signingKey };
    const opened = openRepo(flags, pino({ level: 'silent' }));
    const metrics = new Metrics('agent');
    const remote = new GitMetrics(metrics, new Watchdog(systemClock), systemClock).metered(opened.remote);
    await list(remote);
    expect(proxy.asked).toContain(`CONNECT ${FAR_HOST}:443`);

    writeFileSync(certificate.caFile, issueCertificate(folder, 'wrong').ca);
    await remote.gateway.poll(HEARTBEAT, signal);
    expect(opened.credentialProblem()).toContain('only the previous one works');
    const { body: text } = await metrics.route.handle({ headers: {}, body: Buffer.alloc(0) });
    expect(text).toMatch(/git_requests_total\{operation="poll",result="Ok"\} 2/);
    expect(text).toMatch(/git_last_push_timestamp_seconds\{.*\} [1-9]/);
  });
});
