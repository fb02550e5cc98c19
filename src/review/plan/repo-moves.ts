import type { Ledger, Member } from '../../api/ledger/ledger.js';
import type { Report } from '../../api/protocol/report.js';
import { groupBy } from '../../base/collections.js';
import { describeRepo, moveWaits } from '../../status/features/moves.js';
import type { PlanItem } from './types.js';

const destinationOf = ({ move, stateRepo }: Member): string | undefined => (move ? move.to : stateRepo);

/** The clusters that get another state repository, and what is already known to hold them up. */
export function repoMoves(before: Ledger, after: Ledger, reports: ReadonlyMap<string, Report>): PlanItem[] {
  const changed = [...after.members.values()].flatMap((member) => {
    const old = before.members.get(member.name);
    return old && !member.leaving && destinationOf(old) !== destinationOf(member) ? [{ old, member }] : [];
  });
  const moves = [...groupBy(changed, ({ old, member }) => describeMove(old, member))].map(([message, alike]) => ({
    clusters: alike.map(({ member }) => member.name),
    reason: 'ClusterMoves',
    message,
  }));
  const members = changed.map(({ member }) => member);
  const held = moveWaits(after, reports, members).filter(({ needsAction }) => needsAction);
  return [...moves, ...held.map(({ clusters, reason, message }) => ({ clusters, reason, message }))];
}

function describeMove(old: Member, member: Member): string {
  const [from, to] = [describeRepo(old.stateRepo), describeRepo(destinationOf(member))];
  if (from === to) return `The cluster stays on ${to}, and its move is called off`;
  return (member.move ?? member.movedFrom)
    ? `The cluster moves from ${from} to ${to}, once its agent can use that. Nothing restarts`
    : `The cluster moves from ${from} to ${to} at once. Restart its agent with the new --repo`;
}
