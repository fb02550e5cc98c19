import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { GitError } from '../../git/errors.js';
import { SSH_PORT, type SshLocation } from '../../git/location.js';
import type { SshAccess } from '../../git/remote.js';

const DEFAULT_KEYS = ['~/.ssh/id_ed25519', '~/.ssh/id_ecdsa', '~/.ssh/id_rsa'];
const USER_KNOWN_HOSTS = '~/.ssh/known_hosts';
const GLOBAL_KNOWN_HOSTS = '/etc/ssh/ssh_known_hosts';

export function usersKnownHosts(env: NodeJS.ProcessEnv): string {
  return readIfPresent(USER_KNOWN_HOSTS, env);
}

/**
 * The settings that this user's `ssh` command would use: ~/.ssh/config, ssh-agent, the default keys and the known
 * hosts.
 */
export async function usersSshAccess(location: SshLocation, env: NodeJS.ProcessEnv): Promise<SshAccess> {
  const config = await readConfig(location, env);
  const all = (name: string): string[] | undefined =>
    config[name] === undefined ? undefined : [config[name]].flat().map((value) => value.replace(/^"(.*)"$/, '$1'));
  const first = (name: string): string | undefined => all(name)?.[0];
  if ([first('proxyjump'), first('proxycommand')].some((value) => value !== undefined && value !== 'none')) {
    const hint = 'Use HTTPS_PROXY and --ssh-key-file, or an https URL.';
    throw new GitError('Unsupported', `ProxyJump and ProxyCommand in ~/.ssh/config are not supported. ${hint}`);
  }
  const knownHosts = [
    ...(all('userknownhostsfile') ?? [USER_KNOWN_HOSTS]),
    ...(all('globalknownhostsfile') ?? [GLOBAL_KNOWN_HOSTS]),
  ].flatMap((files) => files.split(/\s+/).filter((file) => file !== 'none'));
  const agent = first('identityagent') ?? 'SSH_AUTH_SOCK';
  return {
    host: (first('hostname') ?? '%h').replaceAll('%h', location.host).toLowerCase(),
    port: location.port ?? (Number(first('port')) || SSH_PORT),
    username: location.username || first('user') || env.USER || env.USERNAME || 'git',
    keys: (all('identityfile') ?? DEFAULT_KEYS).map((file) => readIfPresent(file, env)).filter(Boolean),
    agentSocket: agent === 'SSH_AUTH_SOCK' ? env.SSH_AUTH_SOCK : agent === 'none' ? undefined : expand(agent, env),
    knownHosts: knownHosts.map((file) => readIfPresent(file, env)).join('\n'),
  };
}

async function readConfig({ host }: SshLocation, env: NodeJS.ProcessEnv): Promise<Record<string, string | string[]>> {
  const text = readIfPresent('~/.ssh/config', env);
  if (!text) return {};
  // `Match exec` is disabled, because it would pass the host name, which may come from the source, to a shell.
  return (await import('ssh-config')).parse(text).compute(host, { ignoreCase: true, matchExec: false });
}

function expand(path: string, env: NodeJS.ProcessEnv): string | undefined {
  const home = env.HOME ?? env.USERPROFILE;
  const [, inHome] = /^(?:~|%d)\/(.*)$/.exec(path) ?? [];
  return inHome === undefined ? path : home && join(home, inHome);
}

function readIfPresent(path: string, env: NodeJS.ProcessEnv): string {
  try {
    return readFileSync(expand(path, env) ?? '', 'utf8');
  } catch {
    return '';
  }
}
