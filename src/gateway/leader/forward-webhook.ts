import { once } from 'node:events';
import { type IncomingHttpHeaders, type IncomingMessage, request } from 'node:http';
import type { Route } from '../../runtime/http-server.js';
import type { Logger } from '../../runtime/logger.js';
import type { HubAddress } from './holder.js';

const FORWARDED = 'x-gitmada-forwarded';
const EVENT_HEADERS = /^(content-type|x-(hub|github|gitea|gitlab)-.*)$/;
const TIMEOUT_MS = 5000;

/**
 * The webhook route of `--listen`, for a hub that may be a standby. A push that `route` accepts is passed on to the active
 * hub, so nothing from a stranger is.
 */
export function forwardingWebhook(route: Route, activeHub: () => HubAddress | undefined, logger: Logger): Route {
  return {
    ...route,
    async handle({ headers, body }) {
      const reply = await route.handle({ headers, body });
      const { host, webhookPort: port } = activeHub() ?? {};
      if (reply.status !== 202 || port === undefined || FORWARDED in headers) return reply;
      try {
        await post({ host, port, path: route.path }, headers, body);
        return reply;
      } catch (err) {
        logger.warn({ err }, 'Could not forward a webhook to the active hub, which finds the push at its next poll');
        return { status: 502, body: 'This hub is a standby, and could not pass the webhook to the active one.\n' };
      }
    },
  };
}

async function post(
  target: { host?: string; port: number; path: string },
  received: IncomingHttpHeaders,
  body: Buffer,
): Promise<void> {
  const kept = Object.entries(received).filter(([name]) => EVENT_HEADERS.test(name));
  const headers = { ...Object.fromEntries(kept), [FORWARDED]: 'true' };
  const sent = request({ ...target, method: 'POST', headers, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const [response] = (await once(sent.on('error', () => undefined).end(body), 'response')) as [IncomingMessage];
  response.destroy();
  if (response.statusCode !== 202) throw new Error(`The active hub answered with status ${response.statusCode}`);
}
