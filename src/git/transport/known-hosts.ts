// The known_hosts format of sshd(8). ssh2 leaves host keys to its caller.
import { createHash, createHmac } from 'node:crypto';
import type { Endpoint } from '../../net/proxy-settings.js';
import { SSH_PORT } from '../location.js';

export interface HostKey {
  readonly type: string;
  readonly blob: Buffer;
}

export interface HostKeys {
  /** As a line for this server would begin. */
  readonly name: string;
  readonly trusted: readonly HostKey[];
  readonly revoked: readonly HostKey[];
}

/** What a known_hosts text says of one server. Lines that cannot be read are skipped, as OpenSSH does. */
export function hostKeysFor(text: string, { host, port }: Endpoint): HostKeys {
  const name = port === SSH_PORT ? host : `[${host}]:${port}`;
  const lines = text.split('\n').flatMap((line) => {
    const [, marker = '', hosts, type, key] = /^\s*(?:(@\S+)\s+)?([^#@\s]\S*)\s+(\S+)\s+(\S+)/.exec(line) ?? [];
    return hosts && type && key ? [{ marker, hosts, type, blob: Buffer.from(key, 'base64') }] : [];
  });
  const listed = (marker: string, as: string): HostKey[] =>
    lines.filter((line) => line.marker === marker && namesHost(line.hosts, as));

  const revoked = [...listed('@revoked', name), ...listed('@revoked', host)];
  // OpenSSH too falls back to the name without a port, so it never adds a line for a key that it finds there.
  const own = listed('', name);
  const trusted = (own.length > 0 ? own : listed('', host)).filter(({ blob }) => !hasKey(revoked, blob));
  return { name, trusted, revoked };
}

export function hasKey(keys: readonly HostKey[], blob: Buffer): boolean {
  return keys.some((key) => key.blob.equals(blob));
}

/** As `ssh-keygen -l` prints it. */
export function fingerprintOf(blob: Buffer): string {
  return `SHA256:${createHash('sha256').update(blob).digest('base64').replace(/=+$/, '')}`;
}

function namesHost(hosts: string, name: string): boolean {
  const [, salt, hash] = /^\|1\|([^|]+)\|(.+)$/.exec(hosts) ?? [];
  if (salt) return createHmac('sha1', Buffer.from(salt, 'base64')).update(name).digest('base64') === hash;
  const matching = hosts
    .split(',')
    .filter((pattern) => fits(name.toLowerCase(), pattern.replace(/^!/, '').toLowerCase()));
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith('!'));
}

/** With `*` and `?`. Only the last star is ever gone back to, where a regular expression would try them all in turn. */
function fits(name: string, pattern: string): boolean {
  let [at, item] = [0, 0];
  let star: { at: number; item: number } | undefined;
  while (at < name.length) {
    if (pattern[item] === '*') star = { at, item: ++item };
    else if (pattern[item] === '?' || pattern[item] === name[at]) [at, item] = [at + 1, item + 1];
    else if (star) [at, item] = [++star.at, star.item];
    else return false;
  }
  return !/[^*]/.test(pattern.slice(item));
}
