import type { FleetState } from '../../fleet/fleet-state.js';

/** Why a cluster's present state cannot be known, whatever it last said. */
export interface ReadFailure {
  readonly reason: 'StateRepoDown' | 'ReportUnreadable';
  readonly message: string;
}

/** By cluster. An outage comes first, since what was read before it may have been mended since. */
export function readFailuresOf({
  unreadable,
  outages,
}: Pick<FleetState, 'unreadable' | 'outages'>): Map<string, ReadFailure> {
  const spots = new Map<string, ReadFailure>();
  for (const [cluster, why] of unreadable)
    spots.set(cluster, { reason: 'ReportUnreadable', message: `Its report is ignored: ${why}` });
  for (const [cluster, why] of outages)
    spots.set(cluster, { reason: 'StateRepoDown', message: `Its state repository cannot be read: ${why}` });
  return spots;
}
