import { plural } from '../base/words.js';
import type { Overview } from '../status/overview/overview.js';
import { describeCounts, describeHeadline, isPartOfFleet } from '../status/overview/text.js';
import { isProblem } from '../status/progress/placement-status.js';
import type { GridSnapshot } from './protocol.js';

/**
 * The words are those of `gitmada status`, and judge the commit by what it changed. The sign beside them is for the
 * whole fleet, so that a good commit does not turn the page green above an older problem.
 */
export function headlineOf(overview: Overview): Pick<GridSnapshot, 'headline' | 'state' | 'counts' | 'outage'> {
  const { commit, progress, concerns } = overview;
  const whole = describeCounts(progress);
  const down = concerns.filter(({ impact }) => impact === 'Outage');
  const count = (field: 'resources' | 'clusters'): number => new Set(down.flatMap((each) => each[field])).size;
  const outage = `Outage of ${plural(count('resources'), 'workload')} on ${plural(count('clusters'), 'cluster')}`;
  return {
    headline: describeHeadline(overview),
    state: down.length > 0 ? 'Outage' : stateOf(overview),
    counts: isPartOfFleet(overview) ? [`This commit: ${describeCounts(commit)}`, `Whole fleet: ${whole}`] : [whole],
    outage: down.length > 0 ? outage : undefined,
  };
}

function stateOf({ commit, progress, concerns }: Overview): string {
  if (commit.failed || progress.failed) return 'Failed';
  const isDone = progress.healthy && !concerns.some(({ reason }) => reason === 'HubBehind');
  return concerns.find(isProblem)?.state ?? (isDone ? 'Healthy' : 'Progressing');
}
