import { withoutTrailingSlash } from '../../base/urls.js';

/** The versions of the protocol that this program speaks. docs/internals/gateway-protocol.md describes them. */
export const PROTOCOL_VERSIONS = [1];

/** The gateway gives up on a slower transfer. A quarter of 64 kbit/s, since a site's link carries other traffic too. */
export const SLOWEST_BYTES_PER_SECOND = 2048;

/** Paths under the gateway's URL. The poll's is one letter, because an idle agent sends it 10,800 times a day. */
export const ENDPOINTS = {
  poll: 'p',
  signIn: 'sign-in',
  probe: 'probe',
  fetch: 'git-upload-pack',
  push: 'git-receive-pack',
  fetchRefs: 'info/refs?service=git-upload-pack',
} as const;

export type Endpoint = (typeof ENDPOINTS)[keyof typeof ENDPOINTS];

const ALL: readonly Endpoint[] = Object.values(ENDPOINTS);

/**
 * The endpoint that a request's path and query end in. What comes before it is ignored, because a proxy may keep or
 * strip the path of the gateway's URL.
 */
export function endpointOf(target: string): Endpoint | undefined {
  return ALL.find((endpoint) => target.endsWith(`/${endpoint}`));
}

export function endpointUrl(gateway: string, endpoint: Endpoint): URL {
  return new URL(`${withoutTrailingSlash(gateway)}/${endpoint}`);
}
