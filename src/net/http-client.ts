// isomorphic-git's HTTP client is not used: it never settles when the connection drops inside a gzipped response, and
// it inflates without a limit.
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { finished } from 'node:stream/promises';
import { constants, gunzipSync } from 'node:zlib';
import { systemClock } from '../runtime/clock.js';
import { TimeoutError, withTimeout } from '../runtime/timeout.js';
import { NetworkError, connectionFailed } from './errors.js';
import { type HttpStreamRequest, openHttpStream } from './http-stream.js';
import type { Network } from './network.js';
import { ResponseBuffer, responseTooLarge } from './response-buffer.js';

export interface HttpRequest extends HttpStreamRequest {
  readonly url: URL;
  /** Applies to the body both before and after decompression. */
  readonly maxResponseBytes: number;
  /** A limit on the whole exchange. Default: none, so a transfer may take any time as long as it does not stall. */
  readonly timeoutMs?: number;
  /** The caller handles rate limits itself, so a 429 to this request does not pause other requests to the host. */
  readonly ownBackoff?: boolean;
}

export interface HttpResponse {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

export function contentTypeOf({ headers }: HttpResponse): string | undefined {
  return headers['content-type']?.split(';')[0]?.trim().toLowerCase();
}

/**
 * Sends one request through the network's proxies and CAs, and reads the whole response. Any status is a result.
 * Redirects are not followed, because each caller has its own rule for where a credential may go.
 */
export async function sendHttp(network: Network, request: HttpRequest): Promise<HttpResponse> {
  const { timeoutMs } = request;
  if (timeoutMs === undefined) return exchange(network, request);
  const limited = (signal: AbortSignal): Promise<HttpResponse> =>
    exchange(network, { ...request, signal }).catch((error: unknown) => {
      if (!(signal.reason instanceof TimeoutError)) throw error;
      throw new NetworkError('Unreachable', `The server did not finish responding within ${timeoutMs / 1000} s.`);
    });
  return withTimeout(timeoutMs, systemClock, limited, request.signal);
}

async function exchange(network: Network, request: HttpRequest): Promise<HttpResponse> {
  const { url, maxResponseBytes } = request;
  const route = await network.route(url, request);
  network.throttle.check(url.origin);
  const response = await openHttpStream(route, {
    ...request,
    headers: request.isTerse ? request.headers : { ...request.headers, 'accept-encoding': 'gzip' },
  }).catch((cause: Error) => {
    throw connectionFailed(cause);
  });
  const { statusCode: status = 0, headers } = response;
  if (!request.ownBackoff) network.throttle.record(url.origin, status, headers);
  const body = await readBody(response, maxResponseBytes);
  try {
    return { status, headers, body: decompress(body, headers, maxResponseBytes) };
  } catch (cause) {
    if (cause instanceof RangeError) throw responseTooLarge(maxResponseBytes);
    throw new NetworkError('Protocol', "The server's compressed response is damaged or was cut off.", { cause });
  }
}

async function readBody(response: IncomingMessage, maxBytes: number): Promise<Buffer> {
  const buffer = new ResponseBuffer(maxBytes);
  response.on('data', (chunk: Buffer) => {
    if (!response.destroyed && !buffer.add(chunk)) response.destroy(responseTooLarge(maxBytes));
  });
  try {
    await finished(response);
    return buffer.received;
  } catch (cause) {
    const error =
      cause instanceof NetworkError
        ? cause
        : new NetworkError('Unreachable', "The server's response was cut off.", { cause });
    const received = response.statusCode === 200 ? decompressStart(buffer.received, response, maxBytes) : undefined;
    throw new NetworkError(error.reason, error.message, { cause: error.cause, received });
  }
}

function decompress(
  body: Buffer,
  headers: IncomingHttpHeaders,
  maxBytes: number,
  finishFlush = constants.Z_FINISH,
): Buffer {
  if (!/^(x-)?gzip$/i.test(headers['content-encoding'] ?? '') || body.length === 0) return body;
  return gunzipSync(body, { maxOutputLength: maxBytes, finishFlush });
}

/** As much as can be recovered from a truncated body. */
function decompressStart(start: Buffer, { headers }: IncomingMessage, maxBytes: number): Buffer | undefined {
  try {
    return decompress(start, headers, maxBytes, constants.Z_SYNC_FLUSH);
  } catch {
    return undefined;
  }
}
