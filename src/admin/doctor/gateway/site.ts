// The checks from a site that has signed in to the gateway. None is a heartbeat, and none moves a branch.
import { pollTiming } from '../../../agent/gateway/timing.js';
import { checkPushAccess } from '../../../agent/standby/push-check.js';
import { messageOf } from '../../../api/diagnostics.js';
import type { GatewayLink } from '../../../git/gateway-link.js';
import type { Remote } from '../../../git/remote.js';
import { type Clock, systemClock } from '../../../runtime/clock.js';
import type { CommitKeys } from '../../../state/trust.js';
import type { WorkSnapshot } from '../../../state/work-branch.js';
import { type Finding, failure, ok, skipped, warning } from '../finding.js';

/** A poll ends early whenever the running agent reports. */
const POLL_ATTEMPTS = 3;

interface Site {
  readonly remote: Remote;
  readonly cluster: string;
  readonly keys: CommitKeys;
  readonly work: WorkSnapshot;
}

export async function checkSite(site: Site): Promise<Finding[]> {
  const { remote, work } = site;
  if (!remote.gateway) return [];
  return [await checkPush(site), await checkLongPoll(remote.gateway, work.settings.heartbeatSeconds, systemClock)];
}

async function checkPush({ work, ...site }: Site): Promise<Finding> {
  try {
    await checkPushAccess({ ...site, clock: systemClock }, work.commit, new AbortController().signal);
    return ok('gateway.push', 'A push reaches the gateway.');
  } catch (error) {
    return failure(
      'gateway.push',
      messageOf(error),
      'Have every proxy pass POST requests on, with their bodies unchanged.',
    );
  }
}

/** Holds a poll for as long as the agent does. */
export async function checkLongPoll(
  link: GatewayLink,
  heartbeatSeconds: number,
  clock: Pick<Clock, 'elapsed'>,
): Promise<Finding> {
  const { holdMs, giveUpMs } = pollTiming(heartbeatSeconds * 1000);
  const seconds = holdMs / 1000;
  let known = {};
  try {
    // The first poll only learns the tips.
    for (let attempt = 0; attempt <= POLL_ATTEMPTS; attempt++) {
      const start = clock.elapsed();
      known = await link.poll({ known, holdMs }, AbortSignal.timeout(holdMs + giveUpMs));
      if (clock.elapsed() - start > 0.9 * holdMs) return ok('gateway.poll', `A poll can be held for ${seconds} s.`);
    }
  } catch (error) {
    const message = `A poll could not be held for ${seconds} s, so the agent must poll more often. ${messageOf(error)}`;
    return warning('gateway.poll', message, 'Raise the idle and read timeouts of every proxy on the way to 60 s.');
  }
  const message = "No poll was held for long, because the cluster's branches kept changing.";
  return skipped('gateway.poll', message, 'Run doctor again when the cluster is steady.');
}
