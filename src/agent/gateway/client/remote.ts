import { ENDPOINTS, SLOWEST_BYTES_PER_SECOND } from '../../../gateway/protocol/endpoints.js';
import { parsePollAnswer } from '../../../gateway/protocol/poll.js';
import { GitError, causeOf } from '../../../git/errors.js';
import type { ClusterTips, GatewayPoll } from '../../../git/gateway-link.js';
import { LIMITS } from '../../../git/limits.js';
import { WireRemote } from '../../../git/protocol/wire-remote.js';
import { refFilter } from '../../../git/ref-names.js';
import type { Remote } from '../../../git/remote.js';
import type { GitTransport } from '../../../git/transport/types.js';
import { contentTypeOf } from '../../../net/http-client.js';
import { DEFAULT_STALL_TIMEOUT_MS } from '../../../net/network.js';
import { refsOf } from '../tips.js';
import { type GatewayAccess, type GatewayCall, GatewayConnection, SHORT_STALL_MS } from './connection.js';
import { refusalOf } from './refusals.js';

/** A gateway over HTTP. No request is sent until the first call. */
export function openGateway(access: GatewayAccess): Remote {
  const { url, cluster } = access;
  const connection = new GatewayConnection(access);
  const git = new WireRemote(url, gitTransport(connection));
  const poll = (request: GatewayPoll, signal?: AbortSignal): Promise<ClusterTips> =>
    sendPoll(connection, request, signal).catch((error: unknown) => {
      signal?.throwIfAborted();
      if (!(error instanceof GitError)) throw error;
      throw new GitError(error.reason, `Could not poll the gateway ${url}. ${error.message}`, causeOf(error));
    });
  return {
    url,
    gateway: { poll },
    // A poll that is not held is the smallest way to list the two branches.
    async listRefs(names, signal) {
      const isRequested = refFilter(names);
      const refs = refsOf(cluster, await poll({ known: {}, holdMs: 0 }, signal));
      return new Map([...refs].filter(([ref]) => isRequested(ref)));
    },
    fetch: (...args) => git.fetch(...args),
    push: (...args) => git.push(...args),
  };
}

async function sendPoll(
  connection: GatewayConnection,
  { known, holdMs, heartbeat }: GatewayPoll,
  signal: AbortSignal | undefined,
): Promise<ClusterTips> {
  const poll = { known, holdMs, isHeartbeat: heartbeat !== undefined, isReportSent: heartbeat?.hasCurrentReport };
  const call = { method: 'POST', endpoint: ENDPOINTS.poll, stallTimeoutMs: holdMs + SHORT_STALL_MS } as const;
  const response = await connection.send(call, (session) => session.authorizePoll(poll), signal);
  if (response.status === 204) return known;
  const tips = response.status === 200 ? parsePollAnswer(response.body) : undefined;
  if (!tips) throw refusalOf(response);
  return tips;
}

/**
 * The gateway holds a Job's claim until that is on the git host. And the kernel or a proxy may take a whole body at once,
 * so the connection looks idle while a slow link carries it.
 */
export function pushStallMs(bytes: number): number {
  return DEFAULT_STALL_TIMEOUT_MS + Math.floor(bytes / SLOWEST_BYTES_PER_SECOND) * 1000;
}

function gitTransport(connection: GatewayConnection): GitTransport {
  const send = async (call: GatewayCall, expectedType: string, signal?: AbortSignal): Promise<Buffer> => {
    const { method, endpoint, body } = call;
    const headers = { ...call.headers, 'git-protocol': 'version=2' };
    const response = await connection.send(
      { ...call, headers, maxResponseBytes: LIMITS.responseBytes },
      (session) => session.authorize(method, endpoint, body),
      signal,
    );
    if (response.status !== 200 || contentTypeOf(response) !== expectedType) throw refusalOf(response);
    return response.body;
  };
  return {
    request(service, body, signal) {
      const headers = { 'content-type': `application/x-${service}-request` };
      const stallTimeoutMs = service === 'git-receive-pack' ? pushStallMs(body.length) : SHORT_STALL_MS;
      const call = { method: 'POST', endpoint: service, headers, body, stallTimeoutMs } as const;
      return send(call, `application/x-${service}-result`, signal);
    },
    // Only a host without protocol version 2 is asked about receive-pack.
    advertise(_service, signal) {
      const call = { method: 'GET', endpoint: ENDPOINTS.fetchRefs, stallTimeoutMs: SHORT_STALL_MS } as const;
      return send(call, 'application/x-git-upload-pack-advertisement', signal);
    },
    redact: (text) => text,
  };
}
