import { ClusterSet } from '../../api/ledger/cluster-set.js';
import { plural } from '../../base/words.js';
import { describeMoveWait, moveWaits } from '../features/moves.js';
import type { FleetStatus } from '../fleet-status.js';

/**
 * For `wait --for moved`: have these clusters reported from the repository that the source names? The refs that they
 * left behind do not matter, since no agent uses them.
 */
export function checkMoves(
  { ledger, reports }: FleetStatus,
  clusters: ClusterSet,
): { outcome: 'Done' | 'Waiting'; message: string; notes: string[] } {
  const members = clusters.names.flatMap((name) => ledger.members.get(name) ?? []);
  const waits = moveWaits(ledger, reports, members).filter(({ reason }) => reason !== 'MoveCleanup');
  const left = waits.flatMap((wait) => wait.clusters).length;
  return {
    outcome: left === 0 ? 'Done' : 'Waiting',
    message: `${clusters.size - left} of ${plural(clusters.size, 'cluster')} on the state repository that the source names`,
    notes: waits.map((wait) => `On ${ClusterSet.of(wait.clusters).toString()}: ${describeMoveWait(wait)}`),
  };
}
