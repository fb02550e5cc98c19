import type { FleetState } from '../../fleet/fleet-state.js';

/** Why a cluster's status branch cannot be used right now. Its last report may be out of date, so it is not trusted. */
export interface ReadFailure {
  readonly reason: 'StateRepoDown' | 'ReportUnreadable';
  readonly message: string;
}

/**
 * The failures by cluster name. If a cluster has both kinds, the outage wins: its unreadable report was fetched before
 * the outage, and may have been fixed since.
 */
export function readFailuresOf({
  unreadable,
  outages,
}: Pick<FleetState, 'unreadable' | 'outages'>): Map<string, ReadFailure> {
  const failures = new Map<string, ReadFailure>();
  for (const [cluster, why] of unreadable)
    failures.set(cluster, { reason: 'ReportUnreadable', message: `The cluster's report is ignored: ${why}` });
  for (const [cluster, why] of outages)
    failures.set(cluster, {
      reason: 'StateRepoDown',
      message: `The cluster's state repository cannot be read: ${why}`,
    });
  return failures;
}
