import type { Route } from '../runtime/http-server.js';
import { type WebhookReceiver, pushWebhook } from '../runtime/push-webhook.js';
import type { Trigger } from '../runtime/trigger.js';
import { WORK_REFS, workRef } from '../state/refs.js';

/** The least time between two polls that webhooks cause. */
const POLL_GAP_MS = 250;
/** A longer gap for a push to another cluster's branch, which only sometimes means that ours has changed too. */
const POLL_GAP_FOR_OTHER_BRANCH_MS = 3000;

/** The route on which a forge announces pushes, so that the agent need not wait for its next poll. */
export function agentWebhook(receiver: WebhookReceiver, cluster: string, pollTrigger: Pick<Trigger, 'fire'>): Route {
  return pushWebhook(receiver, (ref, isFromGitLab) => {
    if (ref === workRef(cluster)) pollTrigger.fire(POLL_GAP_MS);
    // GitLab sends no webhook for a push of many branches. So the hub pushes the last work branch separately, and the
    // webhook for that branch means that any of them may have changed.
    else if (isFromGitLab && ref.startsWith(WORK_REFS)) pollTrigger.fire(POLL_GAP_FOR_OTHER_BRANCH_MS);
    else return { status: 200, body: "Ignored: not this cluster's work branch.\n" };
    return { status: 202, body: 'The agent will poll its work branch.\n' };
  });
}
