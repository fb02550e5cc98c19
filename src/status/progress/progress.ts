import { formatDiagnostic } from '../../api/diagnostics.js';
import { type ResourceKey, describeResource, identityOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { sum } from '../../base/collections.js';
import type { FleetStatus } from '../fleet-status.js';
import { type StatusGroup, bySeverity, hasNoStatus, outagesFirst } from './placement-status.js';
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
    /** The part of `healthy` whose kinds have no status, so that nothing shows whether they work. */
    readonly noStatus: number;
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

export type ResourceGroup = StatusGroup & { readonly key: ResourceKey };

export interface ProgressScope {
  /** Count only these clusters. Default: all. */
  readonly clusters?: ClusterSet;
  readonly silent?: ClusterSet;
  readonly statuses?: readonly ResourceStatus[];
  /** The Rollouts whose halt counts even if it holds nothing back. Default: all. */
  readonly rollouts?: readonly string[];
  /** Clusters that must report even if they have nothing to run. Default: all of `clusters`, if none ever has. */
  readonly awaited?: ClusterSet;
}

export function withDefaults(fleet: FleetStatus, scope: ProgressScope): Required<ProgressScope> {
  const {
    clusters = fleet.clusters,
    silent = silentClusters(fleet),
    statuses = resourceStatusesOf(fleet, silent),
    rollouts = [...fleet.ledger.rollouts.keys()],
    awaited = neverReported(fleet, clusters) === clusters ? clusters : ClusterSet.EMPTY,
  } = scope;
  return { clusters, silent, statuses, rollouts, awaited };
}

export function neverReported({ ledger, reports }: FleetStatus, clusters: ClusterSet): ClusterSet {
  return clusters.filter((name) => !reports.has(name) && ledger.members.get(name)?.liveness === 'NeverReported');
}

/** The progress of the newest commit that the hub has seen. If the hub refused that commit, it has failed. */
export function progressOf(fleet: FleetStatus, scope: ProgressScope = {}): CommitProgress {
  return withRefusal(progressOfDecided(fleet, scope), fleet.ledger);
}

export function withRefusal<Progress extends CommitProgress>(progress: Progress, { refused }: Ledger): Progress {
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
  return assess(fleet, withDefaults(fleet, scope)).progress;
}

export interface Assessment {
  readonly progress: CommitProgress;
  /** The group that the progress's reason describes, if it describes one. */
  readonly worst?: ResourceGroup;
}

export function assess(
  fleet: FleetStatus,
  { clusters, silent, statuses, rollouts, awaited }: Required<ProgressScope>,
): Assessment {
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
    noStatus: count(hasNoStatus),
    failed: count(({ state }) => state === 'Failed'),
  };
  const open = groups.filter(({ state }) => state !== 'Healthy');
  const [worst] = open.sort(
    (a, b) =>
      Number(b.final ?? false) - Number(a.final ?? false) ||
      outagesFirst(a, b) ||
      bySeverity(a, b) ||
      b.clusters.size - a.clusters.size,
  );
  const halt = describeHalt(fleet.ledger, rollouts, open);
  const final = halt !== undefined || (worst?.final ?? false);
  // A permanent failure of a resource is the likely cause of a halt, and so says more than the halt does.
  const described = halt === undefined || (worst?.final && worst.state === 'Failed') ? worst : undefined;
  const progress = {
    commit: fleet.ledger.source?.commit,
    placements,
    clusters: {
      total: clusters.size,
      done: clusters.minus(clustersOf(open)).minus(silent).size,
      silent: clusters.intersect(silent).size,
    },
    applied: placements.applied === placements.wanted && awaited.size === 0,
    healthy: !worst && awaited.size === 0,
    failed: final || placements.failed > 0,
    final,
    reason: oneLine(described ? describeGroup(described) : (halt ?? describeNoProblem(awaited, placements.noStatus))),
  };
  return { progress, worst: described };
}

function describeNoProblem(awaited: ClusterSet, noStatus: number): string {
  if (awaited.size > 0)
    return `No agent has reported from ${awaited.toString()} yet. Run "gitmada join" to install one`;
  return noStatus > 0
    ? 'Everything is applied, and healthy where it has a status'
    : 'Everything is applied and healthy';
}

/**
 * Describes a halted Rollout that affects `open`, the groups that are not healthy. It does so if it holds a change
 * back, or if a cluster that it has already updated is not healthy. The second test catches a halt in the last stage,
 * where no cluster is left to hold back.
 */
function describeHalt(
  { rollouts }: Ledger,
  names: readonly string[],
  open: readonly StatusGroup[],
): string | undefined {
  const notHealthy = clustersOf(open);
  const holds = (name: string): boolean =>
    open.some(({ reason, message }) => reason === 'Halted' && message.startsWith(`Rollout ${name} `));
  const halted = [...rollouts.values()].find(
    ({ name, state, admitted }) =>
      state === 'Halted' &&
      ((names.includes(name) && clustersOf(admitted).intersect(notHealthy).size > 0) || holds(name)),
  );
  return halted && `Rollout ${halted.name} is halted at stage ${halted.stageName}. ${halted.message}`;
}

export function describeGroup({ key, clusters, state, applied, message }: ResourceGroup): string {
  const where = clusters.size > 0 ? ` on ${clusters.toString()}` : '';
  // A Job's failure lasts until the source changes, so say how to clear it.
  const isFailedJob = state === 'Failed' && applied;
  const text = isFailedJob
    ? `${message.replace(/\.$/, '')}. Remove the Job, or change its ${ANNOTATIONS.run}`
    : message;
  return `${describeResource(identityOf(key))}${where}: ${text}`;
}

const oneLine = (text: string): string => text.replace(/\s+/g, ' ');
