import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { diagnose } from '../../../src/admin/doctor/diagnose.js';
import { checkAddress, checkTls } from '../../../src/admin/doctor/gateway/address.js';
import { checkSignOfLife } from '../../../src/admin/doctor/gateway/hub.js';
import { checkHolder } from '../../../src/admin/doctor/gateway/lease.js';
import { checkLongPoll } from '../../../src/admin/doctor/gateway/site.js';
import { Inspection } from '../../../src/admin/doctor/inspection.js';
import { formatFindings } from '../../../src/cli/commands/doctor.js';
import { generateSigningKey, parseSigningKey } from '../../../src/crypto/ssh-keys.js';
import { GatewayServer } from '../../../src/gateway/http/server.js';
import { probeAnswer } from '../../../src/gateway/protocol/probe.js';
import { Network } from '../../../src/net/network.js';
import { systemClock } from '../../../src/runtime/clock.js';
import { temporaryFolder } from '../../git/fixtures.js';
import { issueCertificate, tlsFront } from '../../git/links.js';
import { HubRig } from '../../hub/rig.js';
import { cluster, configMap, policy } from '../../support/manifests.js';

const FOLDER = temporaryFolder();
const DAY = 86_400_000;

function sshKey(name) {
  const { publicKey, privateText } = generateSigningKey(name);
  const [file, list] = [join(FOLDER, name), join(FOLDER, `${name}.pub`)];
  writeFileSync(file, privateText, { mode: 0o600 });
  writeFileSync(list, publicKey, { mode: 0o644 });
  return { publicKey, file, list, keys: { signing: () => parseSigningKey(privateText), hub: () => [publicKey] } };
}
const [hubKey, siteKey] = [sshKey('hub'), sshKey('site')];
const site = (name, annotations = {}) =>
  cluster(name, {
    annotations: { 'gitmada.io/agent-keys': siteKey.publicKey, 'gitmada.io/heartbeat': '1s', ...annotations },
  });

/** A real hub and its server. The Fleet names that server. */
async function served(clusters, spec = {}, before = undefined) {
  const rig = await HubRig.create({ time: Date.now() });
  const hub = rig.hub({ keys: hubKey.keys, gateway: {} });
  const address = { host: '127.0.0.1', port: 0, instance: 'one' };
  const server = await GatewayServer.start({
    ...address,
    service: hub.gateway,
    clock: systemClock,
    logger: { warn() {} },
  });
  onTestFinished(() => server.close());
  const fleet = { apiVersion: 'gitmada.io/v1alpha1', kind: 'Fleet', metadata: { name: 'fleet' } };
  await before?.(rig, hub);
  await rig.commit([
    { ...fleet, spec: { gateway: server.url, ...spec } },
    ...clusters,
    policy('all'),
    configMap('app'),
  ]);
  await hub.step();
  return { rig, hub, url: server.url };
}

/** What doctor says, apart from the checks that need Kubernetes. */
async function doctor(repo, flags) {
  const defaults = { branch: 'main', path: '.', interval: 10_000, kubeconfig: join(FOLDER, 'none') };
  const findings = await diagnose({ repo, ...defaults, ...flags });
  for (const { status, mend } of findings) expect(mend === undefined).toBe(status === 'ok');
  return formatFindings(findings.filter(({ check }) => check !== 'kubernetes'));
}

describe("from the hub's end", () => {
  it('has no warning about heartbeats or their refs, even on a host that takes only branches', async () => {
    const { rig } = await served([site('a'), site('b')], { pushesPerMinute: 6 });
    await rig.git('config', 'receive.hideRefs', 'refs/gitmada');
    const said = await doctor(rig.path, { signingKey: hubKey.file });
    expect(said).toContain('0 failures, 0 warnings');
    expect(said).toMatch(/ok +git.protection.*gitmada\/state/);
    expect(said).toContain('The gateway serves 2 clusters.');
  });

  it('names a cluster without a key, and a budget that is too small', async () => {
    const { rig } = await served([site('a'), cluster('b')], { pushesPerMinute: 2 });
    const said = await doctor(rig.path, { signingKey: hubKey.file });
    expect(said).toMatch(/warning +gateway.budget.*at most 2 times/);
    expect(said).toMatch(/FAILURE +(gateway.clusters.*cannot sign in: b\.)\n.*gitmada join/);
    expect(said).not.toContain('keys.agents');
  });

  it('names a cluster that has still to move, and checks its agent where it is', async () => {
    const { rig } = await served([cluster('a')], {}, async (rig, hub) => {
      await rig.commit([cluster('a'), policy('all'), configMap('app')]);
      await hub.step();
      await rig.report('a');
      await hub.step();
    });
    expect(await doctor(rig.path, { signingKey: hubKey.file })).toMatch(
      /warning +gateway.clusters +a: The move to the gateway needs a key[^]*0 failures/,
    );
    const said = await doctor(rig.path, { cluster: 'a', signingKey: siteKey.file, hubKeys: hubKey.list });
    expect(said).toMatch(/ok +work/);
    expect(said).not.toContain('gateway.');
  });

  it('goes on checking the gateway while a cluster moves off it', async () => {
    const { rig, hub } = await served([site('a')]);
    await rig.commit([site('a'), policy('all'), configMap('app')]);
    hub.expectPush();
    await hub.step();
    const said = await doctor(rig.path, { signingKey: hubKey.file });
    expect(said).toMatch(/ok +gateway.url[^]*warning +gateway.clusters +a: The move to the source's repository/);
  });

  it("says that the gateway's URL is not the source's", async () => {
    const said = await doctor((await served([])).url, {});
    expect(said).toMatch(/FAILURE +git.read.*Give the URL of the source's repository/);
    expect(said).not.toMatch(/token is needed|token is wrong|Pass a credential/);
  });

  it.each([
    [{ gateway: 'id', time: -60_000, watchedAt: -60_000 }, 'ok', /60s ago/],
    [{ gateway: 'id', time: -600_000, watchedAt: -600_000 }, 'failure', /10m ago. Status in git is stale/],
    [{ gateway: 'id', time: -1000, watchedAt: -600_000 }, 'warning', /cannot tell which clusters/],
    [{ time: -1000 }, 'warning', /without --gateway/],
    [undefined, 'failure', /No hub has pushed/],
  ])('judges the sign of life %j', (stamp, status, message) => {
    const finding = checkSignOfLife({ commit: stamp && 'commit', stamp }, 0);
    expect(finding).toMatchObject({ status, message: expect.stringMatching(message) });
  });
});

it.each([
  ['renewed', (ms) => ({ holder: 'hub-1', version: String(Math.floor(ms / 2000)) }), 'ok', /hub-1 holds/],
  ['left by a dead hub', () => ({ holder: 'hub-1', version: '1' }), 'warning', /hub-1 .* has not renewed/],
  ['released', (ms) => ({ holder: ms ? undefined : 'hub-1', version: String(ms) }), 'warning', /No hub holds/],
  ['missing', () => undefined, 'warning', /No hub holds/],
])('judges a Lease that is %s', async (_, at, status, message) => {
  let ms = 0;
  const clock = { elapsed: () => ms, sleep: async (more) => void (ms += more) };
  const finding = await checkHolder({ read: async () => at(ms) }, 'ops/hub', clock);
  expect(finding).toMatchObject({ status, message: expect.stringMatching(message) });
});

describe("from a site's end", () => {
  const flags = { cluster: 'a', signingKey: siteKey.file, hubKeys: hubKey.list };

  it('checks the URL of a gateway that it cannot connect to, and asks for no access to git', async () => {
    const { port } = await tlsFront(new URL((await served([])).url).port, issueCertificate(FOLDER, 'untrusted'));
    const said = await doctor(`https://127.0.0.1:${port}`, flags);
    expect(said).toMatch(/FAILURE +gateway.tls.*\n.*git.caConfigMap/);
    expect(said).not.toMatch(/git\.read|source repository/);
  });

  it('signs in, reads, pushes and polls, with no heartbeat and no change', async () => {
    const { hub, url } = await served([site('a')]);
    const [heartbeat, before] = [vi.spyOn(hub.gateway, 'heartbeat'), hub.gateway.tipsOf('a')];
    const said = await doctor(url, flags);
    expect(said).toMatch(
      /ok +gateway.sign-in[^]*ok +work[^]*ok +gateway.push[^]*ok +gateway.poll[^]*0 failures, 0 warnings/,
    );
    expect([heartbeat.mock.calls, hub.gateway.tipsOf('a')]).toEqual([[], before]);
  });

  it('says why it cannot sign in, also if it is given the source', async () => {
    const { rig, url } = await served([site('a')]);
    expect(await doctor(url, { ...flags, signingKey: undefined })).toMatch(/FAILURE +gateway.sign-in.*--signing-key/);
    for (const repo of [url, rig.path])
      expect(await doctor(repo, { ...flags, signingKey: hubKey.file })).toMatch(
        /FAILURE +gateway.sign-in.*refused the key/,
      );
  });

  it('follows an agent that has moved, and leaves its old --repo alone', async () => {
    const { url } = await served([site('a')]);
    const repo = join(FOLDER, 'deleted.git');
    const { findings, work } = await Inspection.of({ ...flags, repo }, siteKey.keys.signing, { flag: repo, url });
    expect(work.works.size).toBe(1);
    expect(formatFindings(findings)).toMatch(/needs --repo http:[^]*0 failures, 1 warning/);
  });

  it('tells a poll that is cut from one that keeps ending early', async () => {
    const clock = { elapsed: () => 0 };
    const cut = { poll: () => Promise.reject(new Error('HTTP 504.')) };
    expect(await checkLongPoll(cut, 8, clock)).toMatchObject({
      status: 'warning',
      message: expect.stringMatching(/held for 8 s.*504/),
    });
    expect(await checkLongPoll({ poll: async () => ({}) }, 8, clock)).toMatchObject({ status: 'skipped' });
  });
});

describe('the public URL', () => {
  const answer = (probe) => (_, response) =>
    response.end(probeAnswer({ instance: 'a', ready: true, versions: [1], ...probe }));
  async function listen(handler, onLargeBody = handler) {
    const server = createServer(handler).on('checkContinue', onLargeBody);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void (server.close(), server.closeAllConnections()));
    return server.address().port;
  }
  const said = async (url, ca) =>
    formatFindings(await checkAddress(url, new Network({ authorities: async () => ca }), Date.now()));

  let instances = 0;
  it.each([
    [/FAILURE.*does not answer as a gateway.*HTTP 404/, (_, response) => response.writeHead(404).end()],
    [/FAILURE.*has not read its state/, answer({ ready: false })],
    [/warning.*Several hubs are active/, (...exchange) => answer({ instance: `hub-${instances++ % 2}` })(...exchange)],
    [/warning +gateway.body-size/, answer(), (_, response) => response.writeHead(413).end()],
  ])('can give %s', async (pattern, ...handlers) => {
    expect(await said(`http://127.0.0.1:${await listen(...handlers)}`)).toMatch(pattern);
  });

  it("checks the certificate's authority and name, and says when it expires", async () => {
    const certificate = issueCertificate(FOLDER, 'gateway');
    const { port } = await tlsFront(await listen(answer()), certificate);
    expect(await said(`https://127.0.0.1:${port}`)).toMatch(/FAILURE +gateway.tls.*\n.*private CA/);
    expect(await said(`https://localhost:${port}`, certificate.ca)).toMatch(/FAILURE +gateway.tls.*\n.*host name/);
    expect(await said(`https://127.0.0.1:${port}`, certificate.ca)).toMatch(/ok +gateway.tls.*expires in/);
  });

  it.each([
    [90, 30, 'ok'],
    [90, 10, 'warning'],
    [6, 2, 'ok'],
    [6, 1, 'warning'],
  ])('a certificate for %i days with %i left is %s', (life, left, status) => {
    const [valid_from, valid_to] = [left - life, left].map((days) => new Date(days * DAY).toUTCString());
    expect(checkTls('https://gateway.test', { valid_from, valid_to }, 0)).toMatchObject([{ status }]);
  });

  it('needs TLS, except on loopback', () => {
    expect([checkTls('http://gateway.test'), checkTls('http://127.0.0.1')]).toMatchObject([
      [{ status: 'warning' }],
      [],
    ]);
  });
});
