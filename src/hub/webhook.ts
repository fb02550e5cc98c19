import type { Route } from '../runtime/http-server.js';
import { type WebhookReceiver, pushWebhook } from '../runtime/push-webhook.js';
import type { Trigger } from '../runtime/trigger.js';
import { STATUS_REFS } from '../state/refs.js';

export interface WebhookOptions extends WebhookReceiver {
  readonly branch: string;
  readonly alarm: Pick<Trigger, 'fire'>;
}

const REST_BEFORE_SOURCE_MS = 250;
/** Longer, since a large fleet reports without pause. */
const REST_BEFORE_REPORTS_MS = 3000;

export function webhookRoute(options: WebhookOptions): Route {
  const { branch, alarm, logger } = options;
  return pushWebhook(options, (ref) => {
    if (ref === `refs/heads/${branch}`) {
      logger.info({ ref }, 'Woken by a webhook');
      alarm.fire(REST_BEFORE_SOURCE_MS);
    } else if (ref.startsWith(STATUS_REFS)) alarm.fire(REST_BEFORE_REPORTS_MS);
    else return { status: 200, body: 'Ignored: neither the source branch nor a report.\n' };
    return { status: 202, body: 'The hub will look.\n' };
  });
}
