import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { remotesFrom } from '../../src/fleet/credentials/remotes.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { openRemote } from '../../src/git/open.js';
import type { Remote } from '../../src/git/remote.js';
import { run, startDaemon, waitUntilReady } from '../../src/sandbox/process.js';
import { git, noisyFiles, roundTrip, temporaryFolder } from '../git/fixtures.js';
import { FAR_HOST, badLink, forwardProxy, issueCertificate, tlsFront } from '../git/links.js';
import { startGitea } from '../support/gitea.js';
import { tool } from '../support/tools.js';
import { newKey, startSshd } from './transports-sshd.js';

const dir = temporaryFolder();
const write = (name: string, text: string) => (writeFileSync(join(dir, name), text), join(dir, name));
const list = (remote: Remote) => remote.listRefs(['refs/heads/']);

describe('OpenSSH', () => {
  const path = join(dir, "it's a $(fleet)!.git");
  let sshd: Awaited<ReturnType<typeof startSshd>>;
  let stranger: Awaited<ReturnType<typeof newKey>>;
  beforeAll(async () => {
    [sshd, stranger] = await Promise.all([startSshd(dir), newKey(dir, 'stranger'), git(dir, 'init', '--bare', path)]);
  });
  afterAll(() => sshd?.stop());

  const urlOf = (port = sshd.port, to = path) => `ssh://${sshd.username}@127.0.0.1:${port}${to}`;
  const flagsFor = (repo: string, knownHosts = `* ${sshd.hostKeys.ed25519}`) => ({
    repo,
    sshKeyFile: sshd.keyFile,
    knownHostsFile: write('known_hosts', knownHosts),
  });

  it('serves many requests on one connection, which is made again after a cut', async () => {
    const link = await badLink(sshd.port);
    const { main } = remotesFrom(flagsFor(urlOf(link.port)), {});
    await roundTrip(main);
    await Promise.all(Array.from({ length: 14 }, () => list(main)));
    expect(link.sockets.size).toBe(1);
    link.cut();
    expect((await list(main)).size).toBe(1);
    expect(link.sockets.size).toBe(2);
  });

  it('works without AcceptEnv, in protocol v0', async () => {
    const home = join(dir, 'plain');
    mkdirSync(home);
    const plain = await startSshd(home, { speaksV2: false });
    onTestFinished(() => plain.stop());
    const repository = join(home, 'fleet.git');
    await git(home, 'init', '--bare', repository);
    const flags = flagsFor(urlOf(plain.port, repository), `* ${plain.hostKeys.ed25519}`);
    const { main } = remotesFrom({ ...flags, sshKeyFile: plain.keyFile }, {});
    expect((await list(main)).size).toBe(0);
    await roundTrip(main);
    expect(await main.features!()).toMatchObject({ protocolVersion: 0 });
  });

  it('is believed by any listed key, and not once that is removed or revoked', async () => {
    const name = `[127.0.0.1]:${sshd.port}`;
    const { ed25519, rsa } = sshd.hostKeys;
    const flags = flagsFor(urlOf(), `# keys\n${name} ${stranger.public}\r\nother,${name} ${ed25519}\n`);
    const { main } = remotesFrom(flags, {});
    await run(await tool('ssh-keygen'), ['-H', '-f', flags.knownHostsFile]);
    expect(readFileSync(flags.knownHostsFile, 'utf8')).not.toContain('127.0.0.1');
    await list(main);
    const [, fingerprint] = (await run(await tool('ssh-keygen'), ['-lf', join(dir, 'host.pub')])).split(' ');
    for (const [text, problem] of [
      [`${name} ${stranger.public}`, `${fingerprint} of ${name} is not among the known ones`],
      [`${name} ${stranger.public}\n${name} ${ed25519}\n@revoked * ${ed25519}`, 'is revoked'],
      [`[127.0.0.1]:1 ${ed25519}`, 'No host key is known'],
      [`*,!*127.0.0.?* ${ed25519}\n@cert-authority * ${ed25519}`, 'No host key is known'],
    ]) {
      write('known_hosts', text);
      await expect(list(main)).rejects.toMatchObject({
        reason: 'Unauthorized',
        message: expect.stringContaining(problem),
      });
    }
    write('known_hosts', `${name} ${rsa}`);
    await list(main);
  });

  it('says what is wrong with a key or a path, and takes a replaced key', async () => {
    const sshKeyFile = (await newKey(dir, 'locked', 'ed25519', 'a passphrase')).file;
    const remotes = remotesFrom({ ...flagsFor(urlOf()), sshKeyFile, credentialPrefix: urlOf(sshd.port, dir) }, {});
    await expect(list(remotes.main)).rejects.toThrow('has a passphrase');
    copyFileSync(stranger.file, sshKeyFile);
    await expect(list(remotes.main)).rejects.toThrow('accepts none of the ssh keys');
    copyFileSync(sshd.keyFile, sshKeyFile);
    await list(remotes.main);
    await expect(list(remotes.open(urlOf(sshd.port, `${dir}/none`)))).rejects.toMatchObject({ reason: 'NotFound' });
    await expect(list(remotes.open(urlOf(sshd.port, '/elsewhere')))).rejects.toThrow(
      'There is no ssh key for this repository',
    );
  });

  it('is reached through a proxy, by an scp-like address', async () => {
    const certificate = issueCertificate(dir, 'proxy');
    const proxy = await forwardProxy(sshd.port, { login: 'me:pass', certificate, withGreeting: true });
    const flags = flagsFor(`${sshd.username}@${FAR_HOST}:${path}`, `${FAR_HOST} ${sshd.hostKeys.ed25519}`);
    const env = { HTTPS_PROXY: `https://me:pass@${proxy.host}` };
    await roundTrip(remotesFrom({ ...flags, caFile: certificate.caFile }, env).main);
    expect(proxy.asked).toEqual([`CONNECT ${FAR_HOST}:22`]);
  });

  it("takes a person's ~/.ssh and ssh-agent", async () => {
    const [HOME, SSH_AUTH_SOCK] = [join(dir, 'home'), join(dir, 'agent.sock')];
    mkdirSync(join(HOME, '.ssh'), { recursive: true });
    const settings = `HostName 127.0.0.1\nPort ${sshd.port}\nUser ${sshd.username}\nGlobalKnownHostsFile none`;
    write('home/.ssh/config', `Host work.invalid\n${settings}\nMatch exec "touch ${dir}/ran"\nUser other\n`);
    write('home/.ssh/known_hosts', `[127.0.0.1]:${sshd.port} ${sshd.hostKeys.ed25519}`);
    const repo = `work.invalid:${path}`;
    copyFileSync(sshd.keyFile, join(HOME, '.ssh/id_ed25519'));
    // The agent is not running yet.
    await list(remotesFrom({ repo }, { HOME, SSH_AUTH_SOCK }).main);

    copyFileSync(stranger.file, join(HOME, '.ssh/id_ed25519'));
    const bin = dirname(await tool('ssh'));
    const agent = startDaemon(join(bin, 'ssh-agent'), ['-D', '-a', SSH_AUTH_SOCK], {
      logFile: join(dir, 'agent.log'),
      env: {},
    });
    onTestFinished(() => agent.stop());
    const add = () => run(join(bin, 'ssh-add'), [sshd.keyFile], { env: { SSH_AUTH_SOCK } });
    await waitUntilReady({ agent }, () => add().then(() => true));
    await list(remotesFrom({ repo }, { HOME, SSH_AUTH_SOCK }).main);
    expect(existsSync(join(dir, 'ran'))).toBe(false);
  });

  it('gets a commit through a link that cuts and stalls', async () => {
    const commit = await roundTrip(openRemote(path), noisyFiles(200, 1000));
    const link = await badLink(sshd.port, { bytesPerConnection: 90_000, faults: ['stall', 'cut', 'cut', 'cut'] });
    const keys = [readFileSync(sshd.keyFile, 'utf8')];
    const access = { host: '127.0.0.1', port: link.port, username: sshd.username, keys };
    const ssh = async () => ({ ...access, knownHosts: `* ${sshd.hostKeys.ed25519}` });
    const [remote, store] = [openRemote(urlOf(link.port), { ssh, stallTimeoutMs: 2000 }), new ObjectStore()];
    await expect
      .poll(() => remote.fetch(store, { wants: [commit], haves: [] }).then(() => store.hasWholeCommit(commit)), {
        timeout: 60_000,
      })
      .toBe(true);
    expect(link.breaks).toBeGreaterThan(1);
  });
});

describe('Gitea', () => {
  let gitea, ops;
  beforeAll(async () => {
    gitea = await startGitea();
    ops = await gitea.addUser('ops');
    await ops.api('POST', '/user/repos', { name: 'fleet', private: true });
  });
  afterAll(() => gitea?.stop());

  it('is reached by a replaced token, a proxy and a private CA, over a link that cuts', async () => {
    const certificate = issueCertificate(dir, 'gitea');
    const front = await tlsFront(Number(new URL(gitea.url).port), certificate);
    const link = await badLink(front.port);
    const env = { HTTPS_PROXY: (await forwardProxy(link.port)).host };
    const flags = { repo: `https://${FAR_HOST}/ops/fleet.git`, caFile: certificate.caFile };
    const { main } = remotesFrom({ ...flags, tokenFile: write('token', 'expired') }, env);
    await expect(list(main)).rejects.toMatchObject({ reason: 'Unauthorized' });
    write('token', `${ops.token}\n`);
    const commit = await roundTrip(main, noisyFiles(200, 1000));

    link.cut();
    link.bytesPerConnection = 60_000;
    const store = new ObjectStore();
    await main.fetch(store, { wants: [commit], haves: [] });
    expect(store.hasWholeCommit(commit)).toBe(true);
    expect(link.breaks).toBeGreaterThan(2);
  });
});
