import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Binding } from '../../api/ledger/ledger.js';
import { isCauseReason } from '../../api/protocol/cause-reasons.js';
import type { Run } from '../../api/protocol/jobs.js';
import type { ClusterItem } from '../../kinds/interpreter.js';
import { findCondition } from '../../kinds/status-fields.js';
import {
  HEALTHY,
  PENDING,
  type PlacementStatus,
  RUNNING,
  type StatusGroup,
  bySeverity,
  placementStatus,
  withUpgradeHint,
} from './placement-status.js';
import { StatusGrouper } from './status-groups.js';

/**
 * The status of a Job on each cluster. If all of a cluster's shares have ended, their outcome in the ledger gives the
 * status. If a share is still active, the status comes from `reported`: the agents' reports on the Job's Works.
 */
export function groupsOfRun(
  binding: Binding,
  { outcome }: Run,
  items: readonly ClusterItem[],
  reported: readonly StatusGroup[],
  givesReasons: (cluster: string) => boolean,
): StatusGroup[] {
  const grouper = new StatusGrouper();
  const worstFirst = reported.toSorted(bySeverity);
  for (const item of items) {
    const { clusterName, health } = item;
    if (health === 'Unhealthy') grouper.add(clusterName, failureOf(item, givesReasons(clusterName)));
    else grouper.add(clusterName, health === 'Healthy' || outcome ? HEALTHY : statusOfActiveShare(item, worstFirst));
  }
  const groups = grouper.groups();
  if (!outcome || outcome === 'Complete' || binding.removed || groups.some(({ state }) => state === 'Failed'))
    return groups;
  // The run did not complete, but no cluster shows a failure: the cluster that failed may have left the fleet.
  return [...groups, { ...jobFailure(`The Job's run ended as ${outcome}`), clusters: ClusterSet.EMPTY }];
}

/** What an agent says about a Job that the ledger counts as running, besides the causes that it finds in pods. */
const OWN_REASONS: readonly string[] = ['Paused', 'BackoffLimitExceeded', 'DeadlineExceeded', 'JobFailed'];

function statusOfActiveShare(
  { clusterName, applied }: ClusterItem,
  worstFirst: readonly StatusGroup[],
): PlacementStatus {
  const group = worstFirst.find(
    (each) => each.clusters.has(clusterName) && (each.state === 'Silent' || each.applied === applied),
  );
  const { clusters, ...status } = group ?? { ...PENDING, clusters: ClusterSet.EMPTY };
  if (!applied || status.state === 'Silent') return status;
  return isCauseReason(status.reason) || OWN_REASONS.includes(status.reason) ? status : RUNNING;
}

function failureOf({ appliedMessage = 'The Job failed', status }: ClusterItem, givesReasons: boolean): PlacementStatus {
  const failure = jobFailure(appliedMessage);
  // A share that was lost or never started has no cause for a newer agent to find.
  return givesReasons || findCondition(status, 'Failed')?.reason !== 'JobFailed' ? failure : withUpgradeHint(failure);
}

const jobFailure = (message: string): PlacementStatus => ({
  ...placementStatus('Failed', true, 'JobFailed', message),
  final: true,
});
