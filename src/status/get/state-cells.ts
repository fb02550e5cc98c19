import { describeResource } from '../../api/kubernetes/identity.js';
import { sum } from '../../base/collections.js';
import { plural } from '../../base/words.js';
import type { ClusterItem } from '../../kinds/interpreter.js';
import { type ClusterState, isFailing, reasonText, stateText } from '../objects/cluster-states.js';
import { hasNoStatus } from '../progress/placement-status.js';
import type { Cells } from './cells.js';

/**
 * On how many of its clusters a resource is applied, and on how many it is healthy. `reported` are the states that the
 * clusters report. What has no status is neither healthy nor unhealthy, so it is not counted.
 */
export function countCells(items: readonly ClusterItem[], reported: readonly ClusterState[]): Cells {
  const count = (states: readonly ClusterState[]): number => sum(states.map(({ clusters }) => clusters.size));
  const noStatus = count(reported.filter(hasNoStatus));
  const healthy = count(reported.filter(({ state }) => state === 'Healthy')) - noStatus;
  return {
    APPLIED: `${items.filter(({ applied }) => applied).length}/${items.length}`,
    HEALTHY: noStatus > 0 && noStatus === items.length ? '-' : `${healthy}/${items.length - noStatus}`,
  };
}

/**
 * The worst of a resource's states, which must come worst first. `fromHub` says why the hub keeps the resource from
 * running, and is shown unless the resource is failing on a cluster.
 */
export function stateCells(
  states: readonly ClusterState[],
  fromHub = '',
): Record<'STATE' | 'REASON' | 'MESSAGE', string> {
  const [worst, ...others] = states;
  if (!worst) return { STATE: '', REASON: '', MESSAGE: fromHub };
  const STATE = stateText(worst);
  if (worst.state === 'Healthy' || worst.reason === 'Running') return { STATE, REASON: '', MESSAGE: fromHub };
  const more = others.filter(isFailing).length;
  const own = describeState(worst) + (more > 0 ? ` (and ${plural(more, 'other problem')})` : '');
  return {
    STATE,
    REASON: reasonText(worst),
    MESSAGE: isFailing(worst) && worst.clusters.size > 0 ? own : fromHub || own,
  };
}

export function describeState({ resource, clusters, message }: ClusterState): string {
  const subject = [resource && describeResource(resource), clusters.toString()].filter(Boolean).join(' on ');
  return subject ? `${subject}: ${message}` : message;
}
