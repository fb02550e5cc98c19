import { formatDiagnostic } from '../../api/diagnostics.js';
import { describeResource, identityOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { type ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { sum } from '../../base/collections.js';
import type { FleetStatus } from '../fleet-status.js';
import {
  type ResourceStatus,
  type StatusGroup,
  bySeverity,
  silentClusters,
  resourceStatusesOf,
} from './resource-status.js';

/** How far the fleet has got with one source commit. */
export interface CommitProgress {
  readonly commit?: string;
  /** A placement is one resource on one cluster. A deletion still to come counts as one, and so does what has no cluster. */
  readonly placements: {
    readonly wanted: number;
    readonly applied: number;
    readonly healthy: number;
    readonly failed: number;
  };
  /** A cluster is done when it reports, and all that it should run is healthy. */
  readonly clusters: { readonly total: number; readonly done: number; readonly silent: number };
  /** Nothing is held, waiting or still to be applied. A Job that then failed was applied all the same. */
  readonly applied: boolean;
  readonly healthy: boolean;
  /** A placement has failed, or a Rollout or a Chart has halted. */
  readonly failed: boolean;
  /** Only another commit can mend the failure. Agents try a failed apply again. */
  readonly final: boolean;
  /** One line: the worst thing in the way, or that nothing is. It holds users' text. */
  readonly reason: string;
}

export interface ProgressScope {
  /** Only these clusters count. */
  readonly clusters?: ClusterSet;
  readonly silent?: ClusterSet;
  readonly statuses?: readonly ResourceStatus[];
}

/** For the newest commit that the hub has seen: the one that it refuses, if any, and else the one that it decided from. */
export function progressOf(fleet: FleetStatus, scope: ProgressScope = {}): CommitProgress {
  const { refused } = fleet.ledger;
  const progress = progressOfDecided(fleet, scope);
  if (!refused) return progress;
  return {
    ...progress,
    commit: refused.commit,
    applied: false,
    healthy: false,
    failed: true,
    final: true,
    reason: describeSourceRefusal(refused),
  };
}

export function describeSourceRefusal({ diagnostics: [first, ...others] }: NonNullable<Ledger['refused']>): string {
  const more = others.length > 0 ? ` (and ${others.length} more)` : '';
  return oneLine(`The hub refuses the source${first ? `: ${formatDiagnostic(first)}` : ''}${more}`);
}

/** For the commit that the hub decided from, whatever it thinks of a newer one. */
export function progressOfDecided(fleet: FleetStatus, scope: ProgressScope = {}): CommitProgress {
  const {
    clusters = fleet.clusters,
    silent = silentClusters(fleet),
    statuses: standings = resourceStatusesOf(fleet, silent),
  } = scope;
  const groups = standings
    // What a CronJob fires belongs to no commit.
    .filter(({ binding }) => binding?.firedBy === undefined)
    .flatMap(({ key, groups }) =>
      groups.flatMap((group) => {
        const counted = clusters === fleet.clusters ? group.clusters : group.clusters.intersect(clusters);
        return counted.size > 0 || group.clusters.size === 0 ? { ...group, key, clusters: counted } : [];
      }),
    );
  const count = (keep: (group: StatusGroup) => boolean): number =>
    sum(groups.filter(keep).map((group) => group.clusters.size || 1));
  const placements = {
    wanted: count(() => true),
    applied: count(({ applied }) => applied),
    healthy: count(({ state }) => state === 'Healthy'),
    failed: count(({ state }) => state === 'Failed'),
  };
  const open = groups.filter(({ state }) => state !== 'Healthy');
  const [worst] = open.sort(
    (a, b) =>
      Number(b.final ?? false) - Number(a.final ?? false) || bySeverity(a, b) || b.clusters.size - a.clusters.size,
  );
  const halt = haltOf(fleet.ledger, open);
  const final = halt !== undefined || (worst?.final ?? false);
  return {
    commit: fleet.ledger.source?.commit,
    placements,
    clusters: {
      total: clusters.size,
      done: clusters.minus(clustersOf(open)).minus(silent).size,
      silent: clusters.intersect(silent).size,
    },
    applied: placements.applied === placements.wanted,
    healthy: !worst,
    failed: final || placements.failed > 0,
    final,
    reason: worst
      ? oneLine(halt !== undefined && !(worst.final && worst.state === 'Failed') ? halt : describeGroup(worst))
      : 'Everything is applied and healthy',
  };
}

/** In its last stage a halted Rollout holds nothing back, so the clusters that it has reached count too. */
function haltOf({ rollouts }: Ledger, open: readonly StatusGroup[]): string | undefined {
  const unwell = clustersOf(open);
  const halted = [...rollouts.values()].find(
    ({ state, admitted }) =>
      state === 'Halted' &&
      (clustersOf(admitted).intersect(unwell).size > 0 || open.some(({ reason }) => reason === 'Halted')),
  );
  return halted && `Rollout ${halted.name} is halted at stage ${halted.stageName}. ${halted.message}`;
}

function describeGroup({ key, clusters, reason, message }: StatusGroup & { key: string }): string {
  const where = clusters.size > 0 ? ` on ${clusters.toString()}` : '';
  // It fails every later commit too, whose author may know nothing of it.
  const mend = reason === 'JobFailed' ? `. Remove it, or change its ${ANNOTATIONS.run}` : '';
  return `${describeResource(identityOf(key))}${where}: ${mend ? message.replace(/\.$/, '') : message}${mend}`;
}

const oneLine = (text: string): string => text.replace(/\s+/g, ' ');
