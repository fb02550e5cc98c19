import { sendHttp } from '../net/http-client.js';
import type { Network } from '../net/network.js';
import { ENDPOINTS, endpointUrl } from './protocol/endpoints.js';
import { type Probe, parseProbeAnswer } from './protocol/probe.js';

const TIMEOUT_MS = 5000;
const MAX_RESPONSE_BYTES = 2 ** 20;

/**
 * Asks which hub answers at a gateway's URL, and throws if none does. It is a POST, which no proxy caches, on a
 * connection that is not kept, so that the next probe may take another way through a load balancer.
 */
export async function probeGateway(network: Network, url: string, signal?: AbortSignal): Promise<Probe> {
  const { status, body } = await sendHttp(network, {
    url: endpointUrl(url, ENDPOINTS.probe),
    headers: { connection: 'close' },
    body: Buffer.alloc(0),
    idempotent: true,
    ownBackoff: true,
    timeoutMs: TIMEOUT_MS,
    stallTimeoutMs: TIMEOUT_MS,
    maxResponseBytes: MAX_RESPONSE_BYTES,
    signal,
  });
  const probe = status === 200 ? parseProbeAnswer(body) : undefined;
  if (!probe) throw new Error(`Something other than a gateway answered, with HTTP ${status}.`);
  return probe;
}
