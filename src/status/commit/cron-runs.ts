import { isAboutRun } from '../../api/protocol/health-state.js';
import { NO_STATUS } from '../progress/placement-status.js';
import type { ResourceStatus } from '../progress/resource-status.js';
import type { Division } from './coverage.js';

/**
 * Sets the failed and stuck runs of CronJobs `outside`, and leaves just that those CronJobs are applied. A commit cannot
 * wait for a run: the next one may be a month away.
 */
export function withoutCronRuns(statuses: readonly ResourceStatus[]): Division {
  const outside: ResourceStatus[] = [];
  const inside = statuses.map((status) => {
    if (!status.groups.some(isAboutRun)) return status;
    outside.push({ ...status, groups: status.groups.filter(isAboutRun) });
    const groups = status.groups.map((group) =>
      isAboutRun(group) ? { ...NO_STATUS, clusters: group.clusters } : group,
    );
    return { ...status, groups };
  });
  return { inside, outside };
}
