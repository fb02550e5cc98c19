// Reads the known_hosts format of sshd(8). The ssh2 library leaves host key verification to its caller.
import { createHash, createHmac } from 'node:crypto';
import type { Endpoint } from '../../net/proxy-settings.js';
import { SSH_PORT } from '../location.js';

export interface HostKey {
  readonly type: string;
  readonly blob: Buffer;
}

export interface HostKeys {
  /** The server's name as known_hosts writes it: `host`, or `[host]:port`. */
  readonly name: string;
  readonly trusted: readonly HostKey[];
  readonly revoked: readonly HostKey[];
}

/** Finds one server's keys in a known_hosts file. Malformed lines are skipped, as in OpenSSH. */
export function hostKeysFor(text: string, { host, port }: Endpoint): HostKeys {
  const name = port === SSH_PORT ? host : `[${host}]:${port}`;
  const lines = text.split('\n').flatMap((line) => {
    const [, marker = '', hosts, type, key] = /^\s*(?:(@\S+)\s+)?([^#@\s]\S*)\s+(\S+)\s+(\S+)/.exec(line) ?? [];
    return hosts && type && key ? [{ marker, hosts, type, blob: Buffer.from(key, 'base64') }] : [];
  });
  const listed = (marker: string, as: string): HostKey[] =>
    lines.filter((line) => line.marker === marker && matchesHost(line.hosts, as));

  const revoked = [...listed('@revoked', name), ...listed('@revoked', host)];
  // If no line names `[host]:port`, use the lines for the bare host. OpenSSH does the same, so a user's working
  // known_hosts file may have only those.
  const own = listed('', name);
  const trusted = (own.length > 0 ? own : listed('', host)).filter(({ blob }) => !hasKey(revoked, blob));
  return { name, trusted, revoked };
}

export function hasKey(keys: readonly HostKey[], blob: Buffer): boolean {
  return keys.some((key) => key.blob.equals(blob));
}

/** The key's fingerprint, as `ssh-keygen -l` prints it. */
export function fingerprintOf(blob: Buffer): string {
  return `SHA256:${createHash('sha256').update(blob).digest('base64').replace(/=+$/, '')}`;
}

function matchesHost(hosts: string, name: string): boolean {
  const [, salt, hash] = /^\|1\|([^|]+)\|(.+)$/.exec(hosts) ?? [];
  if (salt) return createHmac('sha1', Buffer.from(salt, 'base64')).update(name).digest('base64') === hash;
  const matching = hosts
    .split(',')
    .filter((pattern) => matchesGlob(name.toLowerCase(), pattern.replace(/^!/, '').toLowerCase()));
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith('!'));
}

/**
 * Matches a pattern with `*` and `?`. Backtracks only to the last star, whereas a regular expression could take
 * exponential time.
 */
function matchesGlob(name: string, pattern: string): boolean {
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
