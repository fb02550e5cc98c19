import { GitError } from '../../git/errors.js';
import { TimeoutError, withTimeout } from '../../runtime/timeout.js';
import type { AgentOptions } from '../options.js';
import type { ClusterTips, GatewayLink, GatewayPoll } from '../../git/gateway-link.js';

/** One poll, which fails if its answer is not there `giveUpMs` after the end of its hold. */
export function timedPoll(
  { remote, clock }: Pick<AgentOptions, 'remote' | 'clock'>,
  { gateway, request, giveUpMs }: { gateway: GatewayLink; request: GatewayPoll; giveUpMs: number },
  signal?: AbortSignal,
): Promise<ClusterTips> {
  const limitMs = request.holdMs + giveUpMs;
  const send = (limit: AbortSignal): Promise<ClusterTips> =>
    gateway.poll(request, limit).catch((error: unknown) => {
      if (!(limit.reason instanceof TimeoutError)) throw error;
      throw new GitError('Unreachable', `The gateway ${remote.url} does not answer. Check the network link to it.`);
    });
  return withTimeout(limitMs, clock, send, signal);
}
