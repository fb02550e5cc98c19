import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { reservePorts } from '../../src/sandbox/ports.js';
import { run, startDaemon, waitUntilReady } from '../../src/sandbox/process.js';
import { tool } from '../support/tools.js';

export async function newKey(dir: string, name: string, type = 'ed25519', passphrase = '') {
  const file = join(dir, name);
  const size = type === 'rsa' ? ['-b', '2048'] : [];
  await run(await tool('ssh-keygen'), ['-q', '-t', type, ...size, '-N', passphrase, '-C', name, '-f', file]);
  return { file, public: readFileSync(`${file}.pub`, 'utf8').trim() };
}

/**
 * Run as root, sshd needs an account and a folder for privilege separation. Debian's package creates them, and conda's
 * does not.
 */
async function findSshd() {
  if (process.getuid!() !== 0) return tool('sshd');
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
  const apt = (...args: string[]) => run('apt-get', ['-o', 'DPkg::Lock::Timeout=300', ...args], { env });
  const install = () => apt('install', '--yes', '--no-install-recommends', 'openssh-server');
  if (!existsSync('/usr/sbin/sshd')) await install().catch(() => apt('update').then(install));
  mkdirSync('/run/sshd', { recursive: true, mode: 0o755 });
  return '/usr/sbin/sshd';
}

/** OpenSSH on loopback, with its own settings and keys. It runs nothing but git's two server programs. */
export async function startSshd(dir: string, { speaksV2 = true } = {}) {
  const [program, ports] = [await findSshd(), await reservePorts()];
  const [ed25519, rsa, user] = await Promise.all([
    newKey(dir, 'host'),
    newKey(dir, 'host-rsa', 'rsa'),
    newKey(dir, 'user'),
  ]);
  const port = ports.apiServer;
  const settings = `
    ListenAddress 127.0.0.1:${port}
    HostKey ${ed25519.file}
    HostKey ${rsa.file}
    AuthorizedKeysFile ${user.file}.pub
    AuthenticationMethods publickey
    ${speaksV2 ? 'AcceptEnv GIT_PROTOCOL' : ''}
    SetEnv HOME=${dir} GIT_CONFIG_NOSYSTEM=1
    ForceCommand git-shell -c "$SSH_ORIGINAL_COMMAND"
    DisableForwarding yes
    PermitUserRC no
    PidFile none
    StrictModes no
  `;
  // Newer versions lock out an address after failed logins, which these tests make on purpose.
  const isLenient = await run(program, [
    '-t',
    '-f',
    '/dev/null',
    '-h',
    ed25519.file,
    '-o',
    'PerSourcePenalties=no',
  ]).then(
    () => 'PerSourcePenalties no\n',
    () => '',
  );
  writeFileSync(join(dir, 'sshd_config'), settings + isLenient);
  const logFile = join(dir, 'sshd.log');
  const daemon = startDaemon(program, ['-D', '-e', '-f', join(dir, 'sshd_config')], { logFile, env: {} });
  await waitUntilReady({ sshd: daemon }, async () => (await daemon.log()).includes('Server listening'));
  return {
    port,
    username: userInfo().username,
    hostKeys: { ed25519: ed25519.public, rsa: rsa.public },
    keyFile: user.file,
    stop: () => daemon.stop().finally(() => ports.release()),
  };
}
