// isomorphic-git's HTTP client is not used: it never settles when the connection drops inside a gzipped answer, and it
// inflates without a limit.
import http, { type IncomingHttpHeaders, type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { constants, gunzipSync } from 'node:zlib';
import { TruncatedResponse, GitError } from '../git/errors.js';
import { LIMITS } from '../git/limits.js';
import { type Network, type StallOptions, connectionFailed } from './network.js';
import { ResponseBuffer, answerTooLarge } from './response-buffer.js';

export interface HttpRequest extends StallOptions {
  readonly url: URL;
  readonly headers: OutgoingHttpHeaders;
  /** Default: POST with a body, and GET without one. */
  readonly method?: string;
  readonly body: Buffer | undefined;
  /** Whether it does no harm to send it twice. */
  readonly repeatable: boolean;
  /** The caller waits out rate limits by itself, so one that it meets pauses no other request. */
  readonly ownBackoff?: boolean;
  readonly maxAnswerBytes?: number;
}

export interface HttpResponse {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

/** One exchange, read to its end. Redirects are the caller's business. */
export async function sendHttp(network: Network, request: HttpRequest): Promise<HttpResponse> {
  const route = await network.route(request.url, request);
  network.throttle.check(request.url.origin);
  const answer = await exchange(network, route, request);
  try {
    return { ...answer, body: decompress(answer.body, answer.headers, request) };
  } catch (cause) {
    if (cause instanceof RangeError) throw new GitError('TooLarge', answerTooLarge(limitOf(request)));
    throw new GitError('Protocol', 'The compressed answer is damaged or was cut off.', { cause });
  }
}

function exchange(network: Network, route: RequestOptions, request: HttpRequest): Promise<HttpResponse> {
  const { url, headers, body, repeatable, stallTimeoutMs, signal } = request;
  return new Promise((resolve, reject) => {
    const outgoing = (route.protocol === 'https:' ? https : http).request({
      ...route,
      method: request.method ?? (body ? 'POST' : 'GET'),
      headers: { ...(route.headers as OutgoingHttpHeaders), ...headers, 'accept-encoding': 'gzip' },
      timeout: stallTimeoutMs,
      signal,
    });
    const collected = new ResponseBuffer(limitOf(request));
    let answer: IncomingMessage | undefined;
    let failed = false;
    const fail = (error: GitError): void => {
      if (failed) return;
      failed = true;
      const isPartial = answer?.statusCode === 200 && ['Unreachable', 'TooLarge'].includes(error.reason);
      reject(answer && isPartial ? cutOff(error, collected.received, answer.headers, request) : error);
      outgoing.destroy();
    };
    // Node counts bytes that move in either direction as activity, so a slow upload is no stall.
    outgoing.on('timeout', () => fail(new GitError('Unreachable', `Nothing arrived for ${stallTimeoutMs / 1000} s.`)));
    outgoing.on('error', (cause: NodeJS.ErrnoException) => {
      // The server may close an idle connection just as we pick it up.
      const wasIdle = outgoing.reusedSocket && (cause.code === 'ECONNRESET' || cause.code === 'EPIPE');
      if (repeatable && wasIdle && !failed && !answer) resolve(exchange(network, route, request));
      else fail(connectionFailed(cause));
    });
    outgoing.on('response', (incoming) => {
      answer = incoming;
      const status = incoming.statusCode ?? 0;
      if (!request.ownBackoff) network.throttle.note(url.origin, status, incoming.headers);
      incoming.on('data', (chunk: Buffer) => {
        if (!collected.add(chunk)) fail(new GitError('TooLarge', answerTooLarge(limitOf(request))));
      });
      incoming.on('error', (cause) => fail(new GitError('Unreachable', 'The answer was cut off.', { cause })));
      incoming.on('end', () => resolve({ status, headers: incoming.headers, body: collected.received }));
    });
    outgoing.end(body);
  });
}

const limitOf = ({ maxAnswerBytes = LIMITS.responseBytes }: HttpRequest): number => maxAnswerBytes;

function decompress(
  body: Buffer,
  headers: IncomingHttpHeaders,
  request: HttpRequest,
  finishFlush = constants.Z_FINISH,
): Buffer {
  if (!/^(x-)?gzip$/i.test(headers['content-encoding'] ?? '') || body.length === 0) return body;
  return gunzipSync(body, { maxOutputLength: limitOf(request), finishFlush });
}

function cutOff(error: GitError, received: Buffer, headers: IncomingHttpHeaders, request: HttpRequest): GitError {
  try {
    return new TruncatedResponse(error.message, decompress(received, headers, request, constants.Z_SYNC_FLUSH), {
      cause: error.cause,
      reason: error.reason,
    });
  } catch {
    return error;
  }
}
