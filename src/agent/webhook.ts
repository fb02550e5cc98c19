import type { Route } from '../runtime/http-server.js';
import { type WebhookReceiver, pushWebhook } from '../runtime/push-webhook.js';
import type { Trigger } from '../runtime/trigger.js';
import { WORK_REFS, workRef } from '../state/refs.js';

const REST_BEFORE_POLL_MS = 250;
/** Longer, since most such pushes are for other clusters. */
const REST_AFTER_OTHERS_MS = 3000;

/** For an agent that the forge can reach. Without it, a change waits for the next poll. */
export function agentWebhook(receiver: WebhookReceiver, cluster: string, alarm: Pick<Trigger, 'fire'>): Route {
  return pushWebhook(receiver, (ref, isFromGitLab) => {
    if (ref === workRef(cluster)) alarm.fire(REST_BEFORE_POLL_MS);
    // GitLab sends no webhook for a push of many branches. The hub pushes the last one alone, to stand for them all.
    else if (isFromGitLab && ref.startsWith(WORK_REFS)) alarm.fire(REST_AFTER_OTHERS_MS);
    else return { status: 200, body: "Ignored: not this cluster's work branch.\n" };
    return { status: 202, body: 'The agent will look.\n' };
  });
}
