import { formatDiagnostic } from '../../api/diagnostics.js';
import { type ResourceKey, describeResource, identityOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { type ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { sum } from '../../base/collections.js';
import type { FleetStatus } from '../fleet-status.js';
import { type StatusGroup, bySeverity } from './placement-status.js';
import { type ResourceStatus, resourceStatusesOf, silentClusters } from './resource-status.js';

/**
 * How far the fleet has got in applying one source commit. `gitmada status` prints this as JSON, so fields must not
 * change.
 */
export interface CommitProgress {
  readonly commit?: string;
  /**
   * A placement is one resource on one cluster. A pending deletion counts as one too, and so does a resource that
   * cannot be scheduled anywhere.
   */
  readonly placements: {
    readonly wanted: number;
    readonly applied: number;
    readonly healthy: number;
    readonly failed: number;
  };
  /** A cluster is done when it is reporting and every resource on it is healthy. */
  readonly clusters: { readonly total: number; readonly done: number; readonly silent: number };
  /** Every placement is applied. A Job that was created and then failed counts as applied. */
  readonly applied: boolean;
  readonly healthy: boolean;
  /** A placement has failed, or a Rollout or a Chart has halted. */
  readonly failed: boolean;
  /** Only a new commit can fix the failure. False for a failed apply, which the agent retries. */
  readonly final: boolean;
  /**
   * One line that describes the worst problem, or says that there is none. It may quote text from manifests and API
   * servers, so escape it for display.
   */
  readonly reason: string;
}

type ResourceGroup = StatusGroup & { readonly key: ResourceKey };

export interface ProgressScope {
  /** Count only these clusters. Default: all. */
  readonly clusters?: ClusterSet;
  readonly silent?: ClusterSet;
  readonly statuses?: readonly ResourceStatus[];
}

/** The progress of the newest commit that the hub has seen. If the hub refused that commit, it has failed. */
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

/** The progress of the last commit that the hub accepted, even if it has refused a newer one. */
export function progressOfDecided(fleet: FleetStatus, scope: ProgressScope = {}): CommitProgress {
  const {
    clusters = fleet.clusters,
    silent = silentClusters(fleet),
    statuses = resourceStatusesOf(fleet, silent),
  } = scope;
  const groups = statuses
    // A Job that a CronJob fired is not part of any commit, so it must not keep the commit pending or fail it.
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
  const halt = describeHalt(fleet.ledger, open);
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
    reason: describeWorst(worst, halt),
  };
}

function describeWorst(worst: ResourceGroup | undefined, halt: string | undefined): string {
  if (!worst) return 'Everything is applied and healthy';
  // A permanent failure of a resource is the likely cause of a halt, and so says more than the halt does.
  const isPermanentFailure = worst.final && worst.state === 'Failed';
  return oneLine(halt === undefined || isPermanentFailure ? describeGroup(worst) : halt);
}

/**
 * Describes a halted Rollout that affects `open`, the groups that are not healthy. It does so if it holds a change
 * back, or if a cluster that it has already updated is not healthy. The second test catches a halt in the last stage,
 * where no cluster is left to hold back.
 */
function describeHalt({ rollouts }: Ledger, open: readonly StatusGroup[]): string | undefined {
  const notHealthy = clustersOf(open);
  const halted = [...rollouts.values()].find(
    ({ state, admitted }) =>
      state === 'Halted' &&
      (clustersOf(admitted).intersect(notHealthy).size > 0 || open.some(({ reason }) => reason === 'Halted')),
  );
  return halted && `Rollout ${halted.name} is halted at stage ${halted.stageName}. ${halted.message}`;
}

function describeGroup({ key, clusters, reason, message }: ResourceGroup): string {
  const where = clusters.size > 0 ? ` on ${clusters.toString()}` : '';
  // A failed Job also fails every later commit, whose author may not know the Job. So say how to clear the failure.
  const text =
    reason === 'JobFailed'
      ? `${message.replace(/\.$/, '')}. Remove the Job, or change its ${ANNOTATIONS.run}`
      : message;
  return `${describeResource(identityOf(key))}${where}: ${text}`;
}

const oneLine = (text: string): string => text.replace(/\s+/g, ' ');
