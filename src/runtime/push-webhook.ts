import { createHash, createHmac, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { HttpReply, Route } from './http-server.js';
import type { Logger } from './logger.js';

export interface WebhookReceiver {
  readonly secret: () => Promise<string | undefined>;
  readonly logger: Logger;
}

/** Usual pushes take some kilobytes. One whose webhook is refused is found by the next poll. */
const MAX_BODY_BYTES = 2 * 2 ** 20;

/** A webhook only says when to look. What was pushed is always read from the repository. */
export function pushWebhook(
  { secret, logger }: WebhookReceiver,
  onPush: (ref: string, isFromGitLab: boolean) => HttpReply,
): Route {
  return {
    method: 'POST',
    path: '/webhook',
    maxBodyBytes: MAX_BODY_BYTES,
    async handle({ headers, body }) {
      const key = await secret();
      if (!key || !isAuthentic(headers, body, key)) {
        logger.debug('Refused a webhook without the right secret');
        return { status: 401, body: 'The secret is missing or wrong.\n' };
      }
      const event = headers['x-gitea-event'] ?? headers['x-github-event'] ?? headers['x-gitlab-event'];
      if (event !== 'push' && event !== 'Push Hook') return { status: 200, body: 'Ignored: not a push.\n' };
      const ref = pushedRef(body);
      return ref === undefined
        ? { status: 400, body: 'The body is not JSON that names a ref.\n' }
        : onPush(ref, event === 'Push Hook');
    },
  };
}

/** GitHub and Gitea sign the body. GitLab sends the secret itself. */
function isAuthentic(headers: IncomingHttpHeaders, body: Buffer, secret: string): boolean {
  const signature = createHmac('sha256', secret).update(body).digest('hex');
  return (
    matches(headers['x-hub-signature-256'], `sha256=${signature}`) ||
    matches(headers['x-gitea-signature'], signature) ||
    matches(headers['x-gitlab-token'], secret)
  );
}

/** Compares digests, so that the time taken tells nothing, not even the length. Node reads headers as Latin-1. */
function matches(header: string | string[] | undefined, expected: string): boolean {
  const hash = (bytes: Buffer): Buffer => createHash('sha256').update(bytes).digest();
  return (
    typeof header === 'string' && timingSafeEqual(hash(Buffer.from(header, 'latin1')), hash(Buffer.from(expected)))
  );
}

/** GitHub's default is a form, with the JSON in one field. */
function pushedRef(body: Buffer): string | undefined {
  const text = body.toString();
  try {
    const json = text.startsWith('{') ? text : (new URLSearchParams(text).get('payload') ?? text);
    const { ref } = JSON.parse(json) as { ref?: unknown };
    return typeof ref === 'string' ? ref : undefined;
  } catch {
    return undefined;
  }
}
