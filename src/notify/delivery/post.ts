// One request to a receiver. A webhook's URL is a secret, even its host, and errors and answers often quote it. So a
// failure is described only with our own words and with codes from fixed lists.
import { STATUS_CODES } from 'node:http';
import { NetworkError } from '../../net/errors.js';
import { type HttpResponse, sendHttp } from '../../net/http-client.js';
import type { Network } from '../../net/network.js';
import { retryAfterMs, serverTime } from '../../net/retry-after.js';
import type { DeliveryFailure } from '../record/record.js';
import type { Endpoint } from './credentials.js';

const TIMEOUT_MS = 15_000;
const MAX_RESPONSE_BYTES = 2 ** 20;

export interface Payload {
  readonly body: string;
  readonly headers?: Readonly<Record<string, string>>;
  /** Is told the time by the receiver's clock, if the answer has one. */
  readonly onTime?: (time: number) => void;
}

export interface PostFailure extends DeliveryFailure {
  /** The receiver refuses this payload, and may take others. */
  readonly isRejected?: boolean;
  readonly retryAfterMs?: number;
}

/** Resolves to undefined if the receiver took the payload. Never rejects. */
export type Post = (endpoint: Endpoint, payload: Payload, signal: AbortSignal) => Promise<PostFailure | undefined>;

export function postThrough(network: Network): Post {
  return async ({ url, authorization }, { body, headers, onTime }, signal) => {
    try {
      const response = await sendHttp(network, {
        url,
        headers: { 'content-type': 'application/json', ...headers, ...(authorization && { authorization }) },
        body: Buffer.from(body),
        idempotent: false,
        ownBackoff: true,
        timeoutMs: TIMEOUT_MS,
        stallTimeoutMs: 2 * TIMEOUT_MS,
        maxResponseBytes: MAX_RESPONSE_BYTES,
        signal,
      });
      const time = serverTime(response.headers, 0);
      if (time > 0) onTime?.(time);
      return failureOf(response);
    } catch (error) {
      return { message: describeError(error) };
    }
  };
}

/** The errors that Slack documents for incoming webhooks, which it sends as the whole body. */
const SLACK_ERRORS =
  /^(invalid_(payload|token|blocks)|no_(service(_id)?|team|text|active_hooks)|channel_(not_found|is_archived)|user_not_found|action_prohibited|team_disabled|posting_to_general_channel_denied)$/;

function failureOf({ status, headers, body }: HttpResponse): PostFailure | undefined {
  if (status >= 200 && status < 300) return undefined;
  const code = SLACK_ERRORS.exec(body.subarray(0, 100).toString().trim())?.[0];
  const answer = `The receiver answered HTTP ${status} (${code ?? STATUS_CODES[status] ?? 'unknown'})`;
  if (status >= 500 || status === 408 || status === 425 || status === 429)
    return { message: `${answer}. The hub keeps trying`, retryAfterMs: retryAfterMs(headers, Date.now()) };
  if (status < 400)
    return { message: `${answer}, and redirects are not followed. Give the Notifier the final URL`, isPermanent: true };
  const isRejected = [400, 413, 422].includes(status) && code !== 'invalid_token';
  return {
    message: `${answer}. Check the receiver, and the Notifier's type and credentials`,
    isPermanent: true,
    isRejected,
  };
}

function describeError(error: unknown): string {
  if (!(error instanceof NetworkError)) return 'The request could not be made. Check --ca-file and the proxy settings';
  const proxyStatus = /^The proxy \S+ answered HTTP (\d+)/.exec(error.message)?.[1];
  if (proxyStatus) return `The proxy answered HTTP ${proxyStatus}. Check its rules, HTTPS_PROXY and NO_PROXY`;
  if (error.reason === 'InvalidUrl') return 'A proxy variable is malformed. Check HTTPS_PROXY and HTTP_PROXY';
  if (error.reason !== 'Unreachable') return "The receiver's answer is damaged or too large. Check the Notifier's URL";
  const code = /^[A-Z_\d]{4,60}$/.exec(String((error.cause as NodeJS.ErrnoException | undefined)?.code))?.[0];
  if (code === undefined) return `The receiver did not answer within ${TIMEOUT_MS / 1000} s. The hub keeps trying`;
  const next = /SELF_SIGNED|UNABLE_TO_/.test(code)
    ? 'To trust a private CA, name its file with --ca-file'
    : 'The hub keeps trying';
  return `The receiver cannot be reached (${code}). ${next}`;
}
