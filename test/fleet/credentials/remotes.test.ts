import { generateKeyPairSync, verify } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { UsageError } from '../../../src/base/usage-error.js';
import { remotesFrom } from '../../../src/fleet/credentials/remotes.js';
import { GitHubApp } from '../../../src/git/credentials/github-app.js';
import type { Remote } from '../../../src/git/remote.js';
import { Network } from '../../../src/net/network.js';
import { systemClock } from '../../../src/runtime/clock.js';
import { answerAsGit, serve, temporaryFolder } from '../../git/fixtures.js';

const root = temporaryFolder();
const write = (name: string, text: string | Buffer) => (writeFileSync(join(root, name), text), join(root, name));

/** A git host. `loginOf` gives what a remote's next request signs in with. */
async function host() {
  let login: string;
  const url = await serve((request, response) => {
    if (request.url!.includes('/renamed/')) {
      return response.writeHead(301, { location: request.url!.replace('/renamed/', '/new/') }).end();
    }
    login = Buffer.from(request.headers.authorization?.slice(6) ?? '', 'base64').toString();
    return answerAsGit(request, response, '0000');
  });
  return { url, loginOf: (remote: Remote) => remote.listRefs(['HEAD']).then(() => login) };
}

describe("the flags' credential", () => {
  it.each([
    [undefined, '/ops/fleet', true],
    [undefined, '/ops/fleet.git/', true],
    [undefined, '/ops/fleet.git/inner', false],
    [undefined, '/ops/state.git', false],
    ['/ops', '/ops/state.git', true],
    ['/ops/', '/ops/sites/a.git', true],
    ['/ops', '/ops-evil/state.git', false],
    ['/ops', '/ops/../evil/state.git', false],
    ['/ops', '/ops/%2e%2e/evil.git', false],
    ['/ops', '/ops/a%2F..%2F..%2Fevil.git', false],
    ['/ops', '/ops/..;/evil.git', false],
    ['/', '/any/thing.git', true],
  ])('with the prefix %s, goes to %s: %s', async (prefix, path, isSent) => {
    const { url, loginOf } = await host();
    const credentialPrefix = prefix && url + prefix;
    const remotes = remotesFrom({ repo: `${url}/ops/fleet.git`, token: 't', username: 'u', credentialPrefix }, {});
    expect(await loginOf(remotes.open(url + path))).toBe(isSent ? 'u:t' : '');
    expect(remotes.hasCredential(url + path)).toBe(isSent);
  });

  it.each([
    'http://git.test/ops/a',
    'https://git.test:8443/ops/a',
    'https://git.test.evil.test/ops/a',
    'https://git.test@evil.test/ops/a',
    'git@git.test:ops/a',
  ])('is not for %s', (url) => {
    const flags = { repo: 'https://git.test/ops/fleet', token: 't', credentialPrefix: 'https://git.test/ops' };
    expect(remotesFrom(flags, {}).hasCredential(url)).toBe(false);
  });

  it('follows a redirect only within its prefix, also when it came in the URL', async () => {
    const { url, loginOf } = await host();
    const repo = `${url.replace('//', '//u:t@')}/ops/renamed`;
    expect(await loginOf(remotesFrom({ repo }, {}).main)).toBe('');
    expect(await loginOf(remotesFrom({ repo, credentialPrefix: `${url}/ops` }, {}).main)).toBe('u:t');
  });

  it('for ssh is scoped alike in both forms of address', () => {
    const flags = { repo: 'git@git.test:ops/fleet', sshKeyFile: 'key', credentialPrefix: 'ssh://git.test/ops' };
    const urls = [
      'ssh://git@GIT.test:22/ops/a',
      'git@git.test:ops/a',
      'git@git.test:ops/../a',
      'ssh://git.test:2/ops/a',
    ];
    expect(urls.map(remotesFrom(flags, {}).hasCredential)).toEqual([true, true, false, false]);
  });

  it("is a person's own ssh keys only on the server of --repo", () => {
    const urls = ['git@git.test:other/a', 'git@elsewhere.test:ops/a'];
    expect(urls.map(remotesFrom({ repo: 'git@git.test:ops/fleet' }, {}).hasCredential)).toEqual([true, false]);
  });
});

describe('an address in the source', () => {
  it.each(['/etc', '../x', 'file:///etc', '--help', 'ext::sh -c id', 'h:-x', '-h:x', 'https://u:p@git.test/a'])(
    'cannot be %j',
    (url) => {
      const remotes = remotesFrom({ repo: 'https://git.test/fleet' }, {});
      expect(() => remotes.open(url)).toThrow(expect.objectContaining({ name: 'GitError' }));
      expect(remotes.hasCredential(url)).toBe(false);
    },
  );

  it('may be local beside a local --repo, which opens once', () => {
    const remotes = remotesFrom({ repo: root }, {});
    expect(remotes.open(`file://${root}/`)).toBe(remotes.main);
    expect(remotes.open(join(root, 'state')).url).toBe(join(root, 'state'));
  });
});

describe('the credentials file', () => {
  it('gives the longest prefix, and is read again, as are its tokens', async () => {
    const { url, loginOf } = await host();
    write('wide', 'wide\n');
    write('narrow', Buffer.from('\uFEFFnarrow\r\n', 'utf16le'));
    const wide = `- {prefix: "${url}", tokenFile: wide, username: w}\n`;
    const credentialsFile = write('list.yaml', wide);
    const remotes = remotesFrom({ repo: `${url}/fleet`, token: 'own', credentialsFile }, {});
    const site = remotes.open(`${url}/sites/a`);
    expect([await loginOf(remotes.main), await loginOf(site)]).toEqual(['x-access-token:own', 'w:wide']);
    write('list.yaml', `${wide}- {prefix: "${url}/sites", tokenFile: narrow, username: s}\n`);
    expect(await loginOf(site)).toBe('s:narrow');
    write('narrow', 'newer');
    expect(await loginOf(site)).toBe('s:newer');
    write('list.yaml', '- [');
    await expect(loginOf(site)).rejects.toThrow('list.yaml:1');
    expect(remotes.hasCredential(site.url)).toBe(true);
  });

  it.each([
    ['prefix: https://a.test', /:1: .*List entries/],
    ['- prefix: https://a.test\n  token: hunter2', /:2: .*"token".*tokenFile/],
    ['- prefix: https://a.test', /:1: .*either a tokenFile/],
    ['- prefix: https://u:hunter2@a.test\n  tokenFile: t', /:1: .*no password/],
    ['- prefix: a.test/ops\n  tokenFile: t', /:1: Write a prefix like/],
    ['- prefix: ssh://a.test\n  tokenFile: t', /:1: .*takes an sshKeyFile/],
    ['- prefix: https://a.test\n  githubApp:\n    id: 1', /githubApp.keyFile/],
    ['- {prefix: "https://a.test", tokenFile: t}\n- {prefix: "https://a.test/", tokenFile: u}', /:2: .*twice/],
  ])('refuses %j', (text, message) => {
    const open = () => remotesFrom({ repo: root, credentialsFile: write('bad.yaml', text) }, {});
    expect(open).toThrow(UsageError);
    expect(open).toThrow(message);
    expect(open).not.toThrow('hunter2');
  });
});

describe('a GitHub App', () => {
  const newKey = () => generateKeyPairSync('rsa', { modulusLength: 2048 });
  const [key, otherKey] = [newKey(), newKey()];
  const pem = ({ privateKey }: typeof key) => privateKey.export({ type: 'pkcs1', format: 'pem' }).toString();
  const MINUTE = 60_000;

  /** Checks a JWT by the rules in GitHub's documentation, and gives tokens that last an hour. */
  async function github() {
    const state = { aheadMs: 0, issued: 0, isDown: false };
    const url = await serve((request, response) => {
      const now = Date.now() + state.aheadMs;
      const answer = (status: number, body = {}) =>
        response.writeHead(status, { date: new Date(now).toUTCString() }).end(JSON.stringify(body));
      if (!request.url!.startsWith('/api/v3/')) {
        const expected = `Basic ${Buffer.from(`x-access-token:ghs_${state.issued}`).toString('base64')}`;
        return request.headers.authorization === expected ? answerAsGit(request, response, '0000') : answer(401);
      }
      if (state.isDown) return answer(502);
      const [header, claims, signature] = request.headers.authorization!.replace('Bearer ', '').split('.');
      const [{ alg }, { iss, iat, exp }] = [header, claims].map((part) =>
        JSON.parse(`${Buffer.from(part, 'base64url')}`),
      );
      const isSigned = verify(
        'sha256',
        Buffer.from(`${header}.${claims}`),
        key.publicKey,
        Buffer.from(signature, 'base64url'),
      );
      const isCurrent = iat * 1000 <= now && now < exp * 1000 && exp * 1000 <= now + 10 * MINUTE;
      if (!isSigned || alg !== 'RS256' || iss !== 'Iv1.abc' || !isCurrent) return answer(401);
      const call = `${request.method} ${request.url!.slice('/api/v3'.length)}`;
      if (call === 'GET /repos/ops/fleet/installation') return answer(200, { id: 7 });
      if (call !== 'POST /app/installations/7/access_tokens') return answer(404);
      return answer(201, { token: `ghs_${++state.issued}`, expires_at: new Date(now + 60 * MINUTE).toISOString() });
    });
    return Object.assign(state, { repo: `${url}/ops/fleet.git` });
  }

  it('signs in from flags, with one token for many requests, and reads its key again', async () => {
    const server = await github();
    const flags = { repo: server.repo, githubAppId: 'Iv1.abc', githubAppKeyFile: write('app.pem', 'nonsense') };
    const { main } = remotesFrom(flags, {});
    await expect(main.listRefs(['HEAD'])).rejects.toThrow('not an RSA private key');
    write('app.pem', pem(otherKey));
    await expect(main.listRefs(['HEAD'])).rejects.toThrow("Check the App's ID and key");
    write('app.pem', pem(key));
    await Promise.all([1, 2, 3].map(() => main.listRefs(['HEAD'])));
    expect(server.issued).toBe(1);
    const elsewhere = remotesFrom({ ...flags, repo: server.repo.replace('fleet', 'other') }, {}).main;
    await expect(elsewhere.listRefs(['HEAD'])).rejects.toThrow('installed on the repository');
  });

  it('renews early, rides out an outage, replaces a refused token, and needs no true clock', async () => {
    const server = await github();
    const clock = {
      ...systemClock,
      now: () => Date.now() + server.aheadMs - 300 * MINUTE,
      elapsed: () => server.aheadMs,
    };
    const app = new GitHubApp({ id: 'Iv1.abc', privateKey: pem(key), installationId: '7' }, new Network(), clock);
    const at = (minutes: number) => ((server.aheadMs = minutes * MINUTE), app.login(server.repo));
    for (const [minutes, password] of [
      [0, 'ghs_1'],
      [45, 'ghs_1'],
      [52, 'ghs_2'],
    ] as const) {
      expect(await at(minutes)).toMatchObject({ password });
    }
    server.isDown = true;
    expect(await at(110)).toMatchObject({ password: 'ghs_2' });
    await expect(at(113)).rejects.toMatchObject({ reason: 'Unreachable' });
    server.isDown = false;
    (await at(113)).refused!();
    const login = await at(115);
    expect(login.password).toBe('ghs_3');
    login.refused!();
    expect(await at(115)).toMatchObject({ password: 'ghs_4' });
  });

  it.each([
    [{ githubAppId: '1' }, 'needs both'],
    [{ githubAppId: '1', githubAppKeyFile: 'k', token: 't' }, 'not both'],
    [{ githubAppId: '1', githubAppKeyFile: 'k', githubAppInstallationId: '../x' }, '--github-app-installation-id'],
  ])('is refused as %j', (flags, message) => {
    expect(() => remotesFrom({ repo: 'https://git.test/a/b', ...flags }, {})).toThrow(message);
  });
});
