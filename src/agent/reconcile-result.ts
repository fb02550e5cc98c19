import { type ResourceKey, describeResource, identityOf } from '../api/kubernetes/identity.js';
import type { DeletionReport, WorkReport } from '../api/protocol/report.js';
import type { WorkStamp } from '../api/protocol/work.js';
import type { ClusterStatus } from '../api/source/cluster.js';
import { isFailure } from './apply/applier.js';
import { CRD, groupKindAt } from './apply/stages.js';
import type { ListedShares } from './handlers/jobs/pushed-shares.js';

/** The cluster as a whole pass left it. */
export interface ReconcileResult {
  /** Of the commit that the pass enforced, if there was one. */
  readonly stamp: WorkStamp | undefined;
  readonly status: ClusterStatus;
  readonly works: ReadonlyMap<ResourceKey, WorkReport>;
  readonly deletions: readonly DeletionReport[];
  /** Absent while no commit is in force. */
  readonly shares?: ListedShares;
  /** The pass began before the status branch was read, so what it says of Jobs is not worth reporting. */
  readonly provisional?: boolean;
  /** Why the inventory could not be stored, if it could not. The next pass tries again. */
  readonly inventoryError?: string;
}

export function failuresIn({ works, deletions }: ReconcileResult): string[] {
  // A daemon waits for the garbage collector. A single run that has given up on it leaves the workload missing.
  const isUndone = (report: WorkReport): boolean => isFailure(report) || report.reason === 'Collecting';
  return [
    ...[...works].filter(([, report]) => isUndone(report)).map(([key, { message }]) => ({ key, message })),
    ...deletions.filter(({ reason }) => reason === 'DeleteFailed' || reason === 'UnknownKind'),
  ].map(({ key, message }) => `${describeResource(identityOf(key))}: ${message}`);
}

const SETTLING = ['Terminating', 'Collecting', 'Withdrawing', 'Busy'];

/** Whether a deletion or a withdrawal is under way, or a kind is missing whose group a CRD of this commit defines. */
export function isSettling({ works, deletions }: ReconcileResult): boolean {
  const reports = [...works];
  const definedGroups = reports
    .filter(([key, { applied }]) => applied && groupKindAt(key) === CRD)
    .map(([key]) => identityOf(key).name.replace(/^[^.]*\./, ''));
  return (
    deletions.some(({ reason }) => reason === 'Terminating') ||
    reports.some(([key, { reason }]) =>
      reason === 'UnknownKind' ? definedGroups.includes(identityOf(key).group) : SETTLING.includes(reason ?? ''),
    )
  );
}
