import { errorAt, warningAt } from '../api/diagnostics.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import { groupBy } from '../base/collections.js';
import type { FleetState } from '../fleet/fleet-state.js';
import type { HubDiagnostic } from './hub-log.js';

/** The problems that one read found with clusters' state repositories, reports and heartbeats. */
export function clusterDiagnostics({ reports, unreadable, outages, replayed }: FleetState): HubDiagnostic[] {
  return [
    ...outageErrors(outages),
    ...[...unreadable].map(([cluster, why]) => ({
      ...warningAt(undefined, 'UnreadableReport', `The status branch of ${cluster} is ignored: ${why}`),
      cluster,
    })),
    ...[...(replayed ?? [])].map(([cluster, ref]) => {
      const message = `The ${ref} ref of ${cluster} has gone back to an earlier commit, which is ignored. Unless the repository was restored or that cluster's clock was set back, check who can write to the repository.`;
      return { ...warningAt(undefined, 'ReplayedCommit', message), cluster };
    }),
    ...[...reports].flatMap(([cluster, { refusal }]) => {
      if (!refusal) return [];
      const message = `The agent of ${cluster} refuses its work branch: ${refusal.message}`;
      return [{ ...warningAt(undefined, 'WorkRefused', message), cluster }];
    }),
  ];
}

/**
 * Returns one error for each distinct failure, naming all its clusters, since many clusters may share a state
 * repository.
 */
function outageErrors(outages: FleetState['outages']): HubDiagnostic[] {
  return [...groupBy(outages, ([, why]) => why)].map(([why, affected]) => {
    const clusters = ClusterSet.of(affected.map(([name]) => name));
    const message = `No changes are sent to ${clusters.toString()} until the state repository can be read again. ${why}`;
    return {
      ...errorAt(undefined, 'StateRepoDown', message),
      ...(clusters.size === 1 && { cluster: clusters.names[0] }),
    };
  });
}
