import { isIPv6 } from 'node:net';
import { resolve } from 'node:path';
import { unescape } from 'node:querystring';
import { fileURLToPath } from 'node:url';
import { GitError } from './errors.js';

export interface HttpLocation {
  readonly kind: 'http';
  /** The URL without credentials or a trailing slash. */
  readonly url: string;
  readonly username: string;
  readonly password: string;
}

export interface SshLocation {
  readonly kind: 'ssh';
  readonly url: string;
  /** Empty if the address has no user name. */
  readonly username: string;
  /** In lower case. An IPv6 address has no brackets. */
  readonly host: string;
  readonly port: number | undefined;
  /** The path to send to the server: absolute, or relative to the user's home folder. */
  readonly path: string;
}

export interface LocalLocation {
  readonly kind: 'local';
  /** An absolute path. */
  readonly path: string;
}

/** A repository that is reached over the network, and so may need a credential. */
export type ServerLocation = HttpLocation | SshLocation;
export type RepoLocation = ServerLocation | LocalLocation;

export const SSH_PORT = 22;
const LONGEST_ADDRESS = 2048;
const SSH_URL = /^[^:]+:\/\/(?:([^/]*)@)?(\[[^\]/]*\]|[^/:]*)(?::(\d+))?(\/.*)?$/;
const SCP_LIKE = /^(?:([^:]*)@)?(\[[^\]]*\]|[^:]*):(.*)$/;

/** Parses a repository address as git does. Errors never quote the address, because it may contain a credential. */
export function parseLocation(text: string): RepoLocation {
  if (text.trim() === '' || /\p{Cc}/u.test(text)) throw invalid('is empty or has a control character');
  if (text.length > LONGEST_ADDRESS) throw invalid(`is longer than ${LONGEST_ADDRESS} characters`);
  const [, given, separator] = /^([a-z][a-z0-9+.-]*)(:\/\/|::)/i.exec(text) ?? [];
  if (given === undefined) return isScpLike(text) ? parseScpLike(text) : { kind: 'local', path: resolve(text) };
  const scheme = given.toLowerCase() + separator;
  if (scheme === 'http://' || scheme === 'https://') return parseHttp(text);
  if (scheme === 'ssh://' || scheme === 'git+ssh://') return parseSshUrl(text);
  if (scheme === 'file://') return parseFile(text);
  throw new GitError('Unsupported', `Git over ${scheme} is not supported. Use an https or ssh URL, or a local path.`);
}

/**
 * Git's test for the scp-like form `host:path`: a colon before any slash, unless the colon follows a Windows drive
 * letter.
 */
function isScpLike(text: string): boolean {
  return /^[^/]*:/.test(text) && !/^[a-z]:[\\/]/i.test(text);
}

function parseHttp(text: string): HttpLocation {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  // A password with an unescaped "/" can still parse as a URL, with the rest of the password in the path. Reject that,
  // because the path gets logged.
  if (!url || url.pathname.includes('@') || url.search || url.hash) {
    throw invalid('must look like https://host/path, with any "/", "@", "?" or "#" in a password percent-encoded');
  }
  return {
    kind: 'http',
    url: url.origin + url.pathname.replace(/\/+$/, ''),
    username: unescape(url.username),
    password: unescape(url.password),
  };
}

function parseSshUrl(text: string): SshLocation {
  const [, user = '', host = '', port, path = ''] = SSH_URL.exec(text) ?? [];
  const url = text.replace(/^[^:]+/, 'ssh');
  return sshLocation(url, unescape(user), host, unescape(path).replace(/^\/~/, '~'), port ? Number(port) : undefined);
}

function parseScpLike(text: string): SshLocation {
  const [, user = '', host = '', path = ''] = SCP_LIKE.exec(text) ?? [];
  return sshLocation(text, user, host, path);
}

function sshLocation(url: string, username: string, given: string, path: string, port?: number): SshLocation {
  const host = given.replace(/^\[(.*)\]$/, '$1').toLowerCase();
  const isValid =
    /^(\w[\w.@+-]*)?$/.test(username) &&
    (/^\w[\w.-]*$/.test(host) || isIPv6(host)) &&
    (port === undefined || (port > 0 && port < 65_536)) &&
    // The server would read a leading "-" as an option. An "@" in the path is probably the end of a misplaced password.
    !/^-|[@\p{Cc}]/u.test(path);
  if (!isValid) throw invalid('must look like ssh://user@host:port/path or user@host:path, with no password');
  return { kind: 'ssh', url: url.replace(/([^:/])\/+$/, '$1'), username, host, port, path };
}

function parseFile(text: string): RepoLocation {
  try {
    return { kind: 'local', path: resolve(fileURLToPath(text)) };
  } catch {
    throw invalid('must look like file:///absolute/path');
  }
}

function invalid(why: string): GitError {
  return new GitError('InvalidUrl', `The repository's address ${why}.`);
}
