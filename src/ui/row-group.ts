import type { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Look } from './protocol.js';

/** The clusters on which a resource looks the same. The set is empty for a status of the whole resource. */
export interface RowGroup {
  readonly look: Look;
  readonly reason: string;
  readonly message: string;
  readonly clusters: ClusterSet;
}

const WORST_FIRST: readonly Look[] = [
  'Outage',
  'Failed',
  'Unhealthy',
  'UpdateStuck',
  'Held',
  'NotPlaced',
  'Deleting',
  'Leaving',
  'ToDelete',
  'Kept',
  'Silent',
  'Pending',
  'Progressing',
  'Healthy',
  'NoStatus',
];

export const worstFirst = (a: Pick<RowGroup, 'look'>, b: Pick<RowGroup, 'look'>): number =>
  WORST_FIRST.indexOf(a.look) - WORST_FIRST.indexOf(b.look);

export const isFine = ({ look }: Pick<RowGroup, 'look'>): boolean => look === 'Healthy' || look === 'NoStatus';
