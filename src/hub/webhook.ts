import type { Route } from '../runtime/http-server.js';
import { type WebhookReceiver, pushWebhook } from '../runtime/push-webhook.js';
import type { Trigger } from '../runtime/trigger.js';
import { STATUS_REFS } from '../state/refs.js';

export interface WebhookOptions extends WebhookReceiver {
  readonly branch: string;
  readonly trigger: Pick<Trigger, 'fire'>;
  /** Called for each push that wakes the hub. See `Hub.expectPush`. */
  readonly onPush?: () => void;
}

/** The shortest pause between two steps when a webhook announces a push to the source branch. */
const SOURCE_PUSH_DELAY_MS = 250;
/**
 * The shortest pause between two steps when a webhook announces a push to a status branch. It is longer, because a
 * large fleet pushes reports all the time.
 */
const REPORT_PUSH_DELAY_MS = 3000;

/** The hub's /webhook route: a push to the source branch or to a status branch starts the next step early. */
export function webhookRoute(options: WebhookOptions): Route {
  const { branch, trigger, logger } = options;
  return pushWebhook(options, (ref) => {
    if (ref === `refs/heads/${branch}`) {
      logger.info({ ref }, 'Woken by a webhook');
      trigger.fire(SOURCE_PUSH_DELAY_MS);
    } else if (ref.startsWith(STATUS_REFS)) trigger.fire(REPORT_PUSH_DELAY_MS);
    else return { status: 200, body: 'Ignored: neither the source branch nor a report.\n' };
    options.onPush?.();
    return { status: 202, body: 'The hub will read the repository.\n' };
  });
}
