import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { afterAll, beforeAll, describe, expect, it, vi } from 'vitest';
import { remotesFrom } from '../../src/fleet/credentials/remotes.js';
import { openRemote } from '../../src/git/open.js';
import type { Remote } from '../../src/git/remote.js';
import { Network } from '../../src/net/network.js';
import { proxyFor } from '../../src/net/proxy-settings.js';
import { systemClock } from '../../src/runtime/clock.js';
import { type GitServer, startGitServer } from '../../src/sandbox/git-server.js';
import { answerAsGit, roundTrip, serve, temporaryFolder } from '../git/fixtures.js';
import { FAR_HOST, badLink, forwardProxy, issueCertificate, tlsFront } from '../git/links.js';

const root = temporaryFolder();
const [certificate, stranger] = ['ours', 'stranger'].map((name) => issueCertificate(root, name));
const token = 'hunter2';
const list = (remote: Remote) => remote.listRefs(['refs/heads/']);
let server: GitServer;
beforeAll(async () => {
  server = await startGitServer({ root, token });
  await server.createRepository('fleet');
});
afterAll(() => server.stop());

describe('a private CA', () => {
  it('is trusted for just as long as its file names it', async () => {
    const repo = `https://127.0.0.1:${(await tlsFront(server.port, certificate)).port}/fleet.git`;
    await expect(list(remotesFrom({ repo, token }, {}).main)).rejects.toThrow('--ca-file');
    const caFile = join(root, 'rotating.pem');
    const { main } = remotesFrom({ repo, token, caFile }, {});
    writeFileSync(caFile, stranger.ca + certificate.ca);
    await roundTrip(main);
    writeFileSync(caFile, stranger.ca);
    await expect(list(main)).rejects.toThrow('--ca-file');
    writeFileSync(caFile, 'nonsense');
    await expect(list(main)).rejects.toThrow('holds no certificate');
  });
});

describe('an intermediate CA', () => {
  const [intermediate, sibling] = ['intermediate', 'sibling'].map((name) => issueCertificate(root, name, 'ours'));
  const flags = { token, caFile: intermediate.caFile };

  it('is trusted without its root, and its siblings are not', async () => {
    const repoWith = async (shown) => `https://127.0.0.1:${(await tlsFront(server.port, shown)).port}/fleet.git`;
    await roundTrip(remotesFrom({ ...flags, repo: await repoWith(intermediate) }, {}).main);
    const chain = { ...sibling, cert: sibling.cert + sibling.ca + certificate.ca };
    await expect(list(remotesFrom({ ...flags, repo: await repoWith(chain) }, {}).main)).rejects.toThrow('--ca-file');
  });

  it.each(['http', 'https'])('is trusted through a proxy over %s', async (scheme) => {
    const front = await tlsFront(server.port, intermediate);
    const proxy = await forwardProxy(front.port, scheme === 'https' ? { certificate: intermediate } : {});
    const env = { HTTPS_PROXY: `${scheme}://${proxy.host}` };
    await roundTrip(remotesFrom({ ...flags, repo: `https://${FAR_HOST}/fleet.git` }, env).main);
  });
});

describe('a proxy', () => {
  const repo = `https://${FAR_HOST}/fleet.git`;
  const flags = { repo, token, caFile: certificate.caFile };

  it.each(['http', 'https'])('over %s carries https in one tunnel', async (scheme) => {
    const front = await tlsFront(server.port, certificate);
    const proxy = await forwardProxy(front.port, { login: 'me:p@ss', ...(scheme === 'https' && { certificate }) });
    await roundTrip(remotesFrom(flags, { HTTPS_PROXY: `${scheme}://me:p%40ss@${proxy.host}` }).main);
    expect(proxy.asked).toEqual([`CONNECT ${FAR_HOST}:443`]);
  });

  it.each(['http', 'https'])('over %s is handed plain http', async (scheme) => {
    const proxy = await forwardProxy(server.port, { login: 'me:pass', ...(scheme === 'https' && { certificate }) });
    const env = { http_proxy: `${scheme}://me:pass@${proxy.host}` };
    await list(remotesFrom({ ...flags, repo: `http://${FAR_HOST}/fleet.git` }, env).main);
    expect(proxy.asked).toEqual([`POST http://${FAR_HOST}/fleet.git/git-upload-pack`]);
  });

  it("does not turn off the check of the host's certificate", async () => {
    const proxy = await forwardProxy((await tlsFront(server.port, certificate)).port);
    const env = { HTTPS_PROXY: proxy.host };
    await expect(list(remotesFrom({ ...flags, caFile: stranger.caFile }, env).main)).rejects.toThrow('--ca-file');
    await expect(list(remotesFrom({ ...flags, repo: 'https://other.invalid/r' }, env).main)).rejects.toThrow(
      'altnames',
    );
  });

  it('that refuses is named, without its password', async () => {
    const proxy = await forwardProxy(server.port, { login: 'me:pass' });
    const { main } = remotesFrom(flags, { HTTPS_PROXY: `http://me:wrong-word@${proxy.host}` });
    const shown = inspect([main, await list(main).catch((error) => error)], { depth: null });
    expect(shown).toContain(`The proxy ${proxy.host} answered HTTP 407`);
    expect(shown).not.toMatch(/wrong-word|hunter2/);
  });

  it('that stays silent is given up, and its connection closed', async () => {
    const link = await badLink(server.port, { bitsPerSecond: 0 });
    const network = new Network({ env: { HTTPS_PROXY: `127.0.0.1:${link.port}` } });
    await expect(list(openRemote(repo, { network, stallTimeoutMs: 200 }))).rejects.toThrow('was not made within');
    await expect(openRemote(repo, { network }).listRefs(['HEAD'], AbortSignal.timeout(200))).rejects.toThrow('aborted');
    await vi.waitFor(() => expect([...link.sockets].filter((socket) => !socket.destroyed)).toEqual([]), 30_000);
  });

  it.each([
    ['', 'git.example.com', true],
    ['', 'localhost', false],
    ['', '127.0.0.1', false],
    ['*', 'git.example.com', false],
    ['a.test, Example.com', 'git.example.com', false],
    ['.example.com', 'example.com', false],
    ['*.example.com', 'git.example.com', false],
    ['example.com', 'badexample.com', true],
    ['example.com:443', 'example.com', false],
    ['example.com:22', 'example.com', true],
    ['10.0.0.0/8', '10.1.2.3', false],
    ['10.0.0.0/8,2.3,11.0.0.0/99', '11.1.2.3', true],
    ['fd00::/8', 'fd12::1', false],
    ['[fd12::1]:443', 'fd12::1', false],
  ])('with NO_PROXY=%j, is used for %s: %s', (NO_PROXY, host, isUsed) => {
    const proxy = proxyFor({ HTTPS_PROXY: 'proxy.test:3128', NO_PROXY }, 'https', { host, port: 443 });
    expect(proxy?.href).toBe(isUsed ? 'http://proxy.test:3128/' : undefined);
  });

  it('of an unknown kind is refused, not bypassed', () => {
    const choose = () => proxyFor({ HTTPS_PROXY: 'socks5://me:hunter2@proxy.test' }, 'https', { host: 'a', port: 1 });
    expect(choose).toThrow(/^HTTPS_PROXY must look like (?!.*hunter2)/);
  });
});

describe('a host that rate-limits', () => {
  const date = 'Mon, 01 Jan 2001 00:00:00 GMT';
  it.each([
    [429, { 'retry-after': '30' }, 30],
    [503, { 'retry-after': 'Mon, 01 Jan 2001 00:02:00 GMT', date }, 120],
    [403, { 'retry-after': '5' }, 5],
    [429, {}, 60],
    [429, { 'retry-after': '-1' }, 60],
    [429, { 'retry-after': '9'.repeat(400) }, 900],
  ])('with %i %j gets no request for any repository meanwhile', async (status, headers, seconds) => {
    let [elapsed, requests] = [0, 0];
    const url = await serve((request, response) =>
      ++requests === 1 ? response.writeHead(status, headers).end() : answerAsGit(request, response, '0000'),
    );
    const network = new Network({ clock: { ...systemClock, elapsed: () => elapsed } });
    const [one, other] = ['one', 'other'].map((name) => openRemote(`${url}/${name}`, { network }));
    await expect(list(one)).rejects.toMatchObject({ reason: 'Unreachable' });
    elapsed = seconds * 1000 - 1;
    for (const remote of [one, other]) await expect(list(remote)).rejects.toThrow('for another 1 s');
    expect(requests).toBe(1);
    elapsed++;
    expect(await list(one)).toEqual(new Map());
  });
});
