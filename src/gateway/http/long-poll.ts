import { type ReceivedPoll, pollAnswer } from '../protocol/poll.js';
import type { GatewayService } from '../service.js';
import type { HubSession } from './cluster.js';
import type { Exchange } from './exchange.js';

export function passOnHeartbeat(service: GatewayService, { cluster, url }: HubSession, poll: ReceivedPoll): void {
  if (!poll.isHeartbeat) return;
  const hasCurrentReport = poll.isReportSent && poll.knowsStatus(service.tipsOf(cluster.name).status);
  service.heartbeat(cluster.name, { hasCurrentReport, url: url || undefined });
}

/** Answers with the tips as soon as they differ from those that the agent knows, and otherwise when the hold is over. */
export function holdPoll(service: GatewayService, session: HubSession, exchange: Exchange, poll: ReceivedPoll): void {
  const onChange = (): void => {
    const tips = service.tipsOf(session.cluster.name);
    if (!poll.knowsWork(tips.work) || !poll.knowsStatus(tips.status)) exchange.answerJson(pollAnswer(tips));
  };
  const release = (): void => exchange.answerEmpty();
  onChange();
  if (poll.holdMs === 0) release();
  if (!exchange.isOpen) return;
  const timer = setTimeout(release, poll.holdMs);
  exchange.onEnd(() => clearTimeout(timer));
  session.cluster.add('polls', { session, exchange, onChange, displace: release });
}
