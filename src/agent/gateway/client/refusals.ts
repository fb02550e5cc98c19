// What to tell an operator about an answer that is not the expected one. It may come from the gateway, or from any proxy
// on the way.
import { REASON_HEADER, type RefusalReason, parseRefusalReason } from '../../../gateway/protocol/refusals.js';
import { GitError, type GitErrorReason } from '../../../git/errors.js';
import { sanitize } from '../../../git/protocol/sanitize.js';
import { type HttpResponse, contentTypeOf } from '../../../net/http-client.js';
import { retryAfterMs } from '../../../net/retry-after.js';
import { RetryAfter } from '../errors.js';

const LONGEST_TEXT = 500;

export const reasonOf = ({ headers }: HttpResponse): RefusalReason | undefined =>
  parseRefusalReason(headers[REASON_HEADER]);

export function refusalOf(response: HttpResponse): GitError {
  const { status, headers } = response;
  const [reason, hint] = explain(response);
  const waitMs = retryAfterMs(headers, Date.now());
  const message = sanitize({ redact: (text) => text }, `HTTP ${status}.${quote(response)} ${hint}`);
  return new GitError(reason, message, waitMs === undefined ? undefined : { cause: new RetryAfter(waitMs) });
}

function quote(response: HttpResponse): string {
  if (contentTypeOf(response) === 'text/html') {
    const title = /<title>([^<]{1,100})</i.exec(response.body.toString('utf8', 0, 4096))?.[1]?.trim();
    return title ? ` The page's title is "${title}".` : '';
  }
  const text = contentTypeOf(response) === 'text/plain' ? response.body.toString('utf8', 0, LONGEST_TEXT).trim() : '';
  return text && ` The ${response.headers[REASON_HEADER] ? 'gateway' : 'server'} says: ${text.replace(/\.?$/, '.')}`;
}

type Explanation = readonly [GitErrorReason, string];

/** These follow the gateway's own text. */
const FROM_GATEWAY: Readonly<Partial<Record<RefusalReason, Explanation>>> = {
  NotReady: ['Unreachable', "The hub is not ready. If this lasts, check the hub's log and the git host."],
  Pending: ['Unreachable', "If this lasts, check the git host and the hub's log."],
  TooLarge: ['TooLarge', 'See the limits of the gateway in docs/reference/limits.md.'],
  NotFound: ['NotFound', "Check the gateway's URL, and how any proxy rewrites its path."],
  BadRequest: ['Protocol', 'Check that no proxy changes the requests.'],
};

const FROM_PROXY: Readonly<Record<number, Explanation>> = {
  401: ['Unauthorized', 'A proxy asks for a login of its own. Let requests to the gateway through without one.'],
  403: ['Unauthorized', 'A proxy or firewall refused the request. Check its rules.'],
  404: ['NotFound', "This address no longer leads to the gateway. Check the Ingress, and the hub's --gateway."],
  407: ['Unreachable', 'Check the user and password in HTTP_PROXY.'],
  408: ['Unreachable', 'A proxy gave up waiting for the request. Check the network link.'],
  413: [
    'TooLarge',
    "A proxy does not accept a request this large. Raise its limit, such as nginx's client_max_body_size, to 17 MiB.",
  ],
  429: ['Unreachable', 'A proxy is rate-limiting requests. Raise its limit.'],
  504: ['Unreachable', "A proxy gave up waiting for the hub. Check the hub's log, and the proxy's read timeout."],
};

function explain(response: HttpResponse): Explanation {
  const { status, headers } = response;
  if (headers[REASON_HEADER] !== undefined) {
    const reason = reasonOf(response);
    return (reason && FROM_GATEWAY[reason]) ?? ['Unreachable', "If this lasts, check the hub's log."];
  }
  const known = FROM_PROXY[status];
  if (known) return known;
  if (status >= 500) return ['Unreachable', 'A proxy cannot reach the hub. Check that the hub is running and ready.'];
  if (headers.location !== undefined)
    return [
      'Protocol',
      `The server redirects to ${headers.location.split('?')[0]}. Use the gateway's final URL, and check that no login page is in the way.`,
    ];
  return ['Protocol', 'The answer did not come from the gateway. Check that no login page or proxy is in the way.'];
}
