import { SSH_PORT, type ServerLocation } from '../location.js';

/** Path segments that some servers decode to ".." or to several segments, which would escape the prefix. */
const AMBIGUOUS = /^(\.|%2e){2}|%2f|%5c|%25|\\/i;

export function serverOriginOf(address: ServerLocation): string {
  return address.kind === 'http' ? new URL(address.url).origin : `ssh://${address.host}:${address.port ?? SSH_PORT}`;
}

function segmentsOf(address: ServerLocation): string[] {
  return (address.kind === 'http' ? new URL(address.url).pathname : address.path).split('/').filter(Boolean);
}

/**
 * Returns how many path segments the address has beyond the prefix, or undefined if the address is not under the
 * prefix. Compares origins and whole segments, and ignores a trailing ".git". An ssh prefix that names a user matches
 * only that user.
 */
export function depthUnder(address: ServerLocation, prefix: ServerLocation): number | undefined {
  if (serverOriginOf(address) !== serverOriginOf(prefix)) return undefined;
  if (prefix.kind === 'ssh' && prefix.username && prefix.username !== address.username) return undefined;
  const [inner, outer] = [segmentsOf(address), segmentsOf(prefix)];
  const bare = (segments: string[]): string => segments.join('/').replace(/\.git$/, '');
  if (bare(inner) === bare(outer)) return 0;
  const rest = inner.slice(outer.length);
  const isUnder = outer.every((segment, index) => segment === inner[index]);
  return isUnder && !rest.some((segment) => AMBIGUOUS.test(segment)) ? rest.length : undefined;
}
