// The proxy-from-env library is not used. Unlike git and kubectl, it does not apply `NO_PROXY=example.com` to
// subdomains, and it does not understand the CIDR ranges that clusters commonly list.
import { BlockList, isIP } from 'node:net';
import { NetworkError } from './errors.js';

export interface Endpoint {
  /** A host name or IP address. An IPv6 address has no brackets. */
  readonly host: string;
  readonly port: number;
}

const LOOPBACK = 'localhost,127.0.0.0/8,::1';

/** Returns the proxy that the environment names for a connection, if any. ssh connections use the `https` settings. */
export function proxyFor(env: NodeJS.ProcessEnv, scheme: 'http' | 'https', to: Endpoint): URL | undefined {
  const variable = (name: string): string => (env[name.toLowerCase()] || env[name] || '').trim();
  const name = `${scheme.toUpperCase()}_PROXY`;
  const value = variable(name);
  const exempt = `${LOOPBACK},${variable('NO_PROXY')}`.toLowerCase().split(/[\s,]+/);
  if (!value || exempt.some((entry) => entry !== '' && covers(entry, to))) return undefined;
  const url = value.includes('://') ? value : `http://${value}`;
  if (/^https?:\/\/[^/?#]+\/?$/i.test(url) && URL.canParse(url)) return new URL(url);
  // The error does not quote the value, which may contain a password.
  throw new NetworkError('InvalidUrl', `${name} must look like http://host:port or https://user:password@host:port.`);
}

function covers(entry: string, { host, port }: Endpoint): boolean {
  if (entry === '*') return true;
  const [, withPort, onlyPort] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (onlyPort !== undefined && Number(onlyPort) !== port) return false;
  const [name = '', bits] = withoutBrackets(withPort ?? entry).split('/');
  const version = isIP(name);
  if (version === 0) return !isIP(host) && `.${host}`.endsWith(`.${name.replace(/^\*?\./, '')}`);

  const [family, allBits] = version === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  if (isIP(host) !== version || (bits !== undefined && !(/^\d+$/.test(bits) && Number(bits) <= allBits))) return false;
  const range = new BlockList();
  range.addSubnet(name, Number(bits ?? allBits), family);
  return range.check(host, family);
}

export function withoutBrackets(host: string): string {
  return host.replace(/^\[(.*)\]$/, '$1');
}
