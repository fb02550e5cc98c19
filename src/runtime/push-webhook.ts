import { createHash, createHmac, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { HttpReply, Route } from './http-server.js';
import type { Logger } from './logger.js';

export interface WebhookReceiver {
  readonly secret: () => Promise<string | undefined>;
  readonly logger: Logger;
}

/** A typical push event is a few kilobytes. If a larger one is refused, the next poll still finds the push. */
const MAX_BODY_BYTES = 2 * 2 ** 20;

/**
 * The route for push webhooks from GitHub, GitLab and Gitea. A webhook only triggers a poll: the commits are always
 * read from the repository.
 */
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
        logger.debug('Refused a webhook whose secret is missing or wrong');
        return { status: 401, body: 'The webhook secret is missing or wrong.\n' };
      }
      const event = headers['x-gitea-event'] ?? headers['x-github-event'] ?? headers['x-gitlab-event'];
      if (event !== 'push' && event !== 'Push Hook') return { status: 200, body: 'Ignored: not a push.\n' };
      const ref = pushedRef(body);
      return ref === undefined
        ? { status: 400, body: 'The body is not a push event: expected JSON with a "ref" field.\n' }
        : onPush(ref, event === 'Push Hook');
    },
  };
}

/** GitHub and Gitea send an HMAC of the body. GitLab sends the secret itself. */
function isAuthentic(headers: IncomingHttpHeaders, body: Buffer, secret: string): boolean {
  const signature = createHmac('sha256', secret).update(body).digest('hex');
  return (
    matches(headers['x-hub-signature-256'], `sha256=${signature}`) ||
    matches(headers['x-gitea-signature'], signature) ||
    matches(headers['x-gitlab-token'], secret)
  );
}

/**
 * Compares in constant time, so that response times reveal nothing of the secret. Hashing both sides first also hides
 * the secret's length. Node decoded the header as Latin-1, so encoding it that way gives back the bytes that were sent.
 */
function matches(header: string | string[] | undefined, expected: string): boolean {
  const hash = (bytes: Buffer): Buffer => createHash('sha256').update(bytes).digest();
  return (
    typeof header === 'string' && timingSafeEqual(hash(Buffer.from(header, 'latin1')), hash(Buffer.from(expected)))
  );
}

/** Reads the ref from a JSON body, or from a form with the JSON in its `payload` field, which is GitHub's default. */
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
