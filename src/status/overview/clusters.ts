import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import { ensure, groupBy } from '../../base/collections.js';
import { isoTime } from '../../base/time.js';
import {
  PLACEMENT_STATES,
  type PlacementState,
  type PlacementStatus,
  hasNoStatus,
} from '../progress/placement-status.js';
import type { FleetObservation } from '../read/watcher.js';
import { clusterProblem } from './concerns.js';

export interface ClusterSummary {
  readonly name: string;
  readonly state: PlacementState | 'Leaving';
  /** When the cluster last reported or sent a heartbeat, by the cluster's own clock. */
  readonly lastHeard?: string;
  readonly wanted: number;
  readonly applied: number;
  readonly healthy: number;
  /** The part of `healthy` whose kinds have no status. */
  readonly noStatus: number;
}

interface Tally {
  /** The index in `PLACEMENT_STATES` of the worst state that a resource has on the cluster. */
  rank: number;
  wanted: number;
  applied: number;
  healthy: number;
  noStatus: number;
}

/** One summary for each member cluster, worst first. */
export function summarizeClusters(observation: FleetObservation): ClusterSummary[] {
  const { fleet, statuses, lastHeard } = observation;
  const tallies = new Map<string, Tally>();
  const tallyOf = (name: string): Tally =>
    ensure(tallies, name, () => ({
      rank: PLACEMENT_STATES.indexOf('Healthy'),
      wanted: 0,
      applied: 0,
      healthy: 0,
      noStatus: 0,
    }));
  // Most resources share one set of clusters, so count per set first, and visit the names of each set only once.
  const bySet: Map<ClusterSet, PlacementStatus[]> = groupBy(
    statuses.flatMap(({ groups }) => groups),
    ({ clusters }) => clusters,
  );
  for (const [clusters, groups] of bySet) {
    const rank = groups.reduce((worst, { state }) => Math.min(worst, PLACEMENT_STATES.indexOf(state)), Infinity);
    const applied = groups.filter((group) => group.applied).length;
    const healthy = groups.filter(({ state }) => state === 'Healthy').length;
    const noStatus = groups.filter(hasNoStatus).length;
    for (const tally of clusters.names.map(tallyOf)) {
      tally.rank = Math.min(tally.rank, rank);
      tally.wanted += groups.length;
      tally.applied += applied;
      tally.healthy += healthy;
      tally.noStatus += noStatus;
    }
  }
  const order = ({ state }: ClusterSummary): number =>
    state === 'Leaving' ? PLACEMENT_STATES.indexOf('Silent') + 0.5 : PLACEMENT_STATES.indexOf(state);
  return [...fleet.ledger.members.values()]
    .map((member): ClusterSummary => {
      const { rank, ...counts } = tallyOf(member.name);
      const own = clusterProblem(member, observation)?.state;
      const heardAt = lastHeard.get(member.name);
      const worst = PLACEMENT_STATES.find((state, index) => state === own || index === rank) ?? 'Healthy';
      return {
        name: member.name,
        state: own === 'Leaving' || own === 'Silent' ? own : worst,
        lastHeard: heardAt === undefined ? undefined : isoTime(heardAt),
        ...counts,
      };
    })
    .sort((a, b) => order(a) - order(b));
}
