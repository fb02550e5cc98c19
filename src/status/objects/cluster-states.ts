// How `get` and `explain` show a resource's status: in the words of `status`, with the pods that are ready.
import { type ResourceKey, type ResourceRef, keyOf } from '../../api/kubernetes/identity.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import { type Binding, objectKeyOf } from '../../api/ledger/ledger.js';
import { ensure, sum } from '../../base/collections.js';
import { firedKeyOf } from '../../decide/features/cronjobs/fired-jobs.js';
import type { FleetStatus } from '../fleet-status.js';
import { type LiveReplicas, liveReplicas } from '../progress/live-replicas.js';
import { type StatusGroup, bySeverity, hasNoStatus } from '../progress/placement-status.js';
import { groupsOfBinding, silentClusters } from '../progress/resource-status.js';
import type { LiveFleet } from '../read/read-fleet.js';
import { overdueClusters } from '../read/watcher.js';

/** The clusters on which a resource has one state for one reason. `ready` and `wanted` are their totals. */
export interface ClusterState extends Pick<StatusGroup, 'clusters' | 'state' | 'reason' | 'message' | 'impact'> {
  /** Absent if one of the clusters has no current count. */
  readonly ready?: number;
  readonly wanted?: number;
  /** Set if the state is that of a Chart's resource or a CronJob's Job. */
  readonly resource?: ResourceRef;
}

/** Reads the states of a fleet's resources, on every cluster or only on `clusters`. */
export class ClusterStates {
  readonly silent: ClusterSet;
  readonly #fleet: FleetStatus;
  readonly #only: ClusterSet | undefined;
  readonly #known = new Map<Binding, ClusterState[]>();

  constructor(live: Pick<LiveFleet, 'fleet'> & Partial<Pick<LiveFleet, 'heartbeats'>>, now: number, cluster?: string) {
    const { fleet, heartbeats = new Map<string, number>() } = live;
    this.#fleet = fleet;
    this.silent = silentClusters(fleet, overdueClusters({ fleet, heartbeats }, now));
    this.#only = cluster === undefined ? undefined : ClusterSet.of([cluster]);
  }

  /** Worst first. A CronJob that the hub fires has the problems of its Jobs. */
  of(binding: Binding | undefined): ClusterState[] {
    return binding ? ensure(this.#known, binding, () => this.#read(binding)) : [];
  }

  #read(binding: Binding): ClusterState[] {
    const own = groupsOfBinding(this.#fleet, binding, this.silent).flatMap((group) => {
      const { state, reason, message, impact } = group;
      const clusters = this.#only ? group.clusters.intersect(this.#only) : group.clusters;
      if (clusters.size === 0 && group.clusters.size > 0) return [];
      return { clusters, state, reason, message, impact, ...this.replicasOn(binding, clusters) };
    });
    return worstFirst([...own, ...this.#ofFiredJobs(keyOf(binding.resource))]);
  }

  /** What the clusters report on the Works that they have, even if a gate holds a newer one back. */
  reported(binding: Binding): ClusterState[] {
    const isHeld = binding.waits.length > 0 || (binding.schedule?.reason ?? 'Success') !== 'Success';
    const states = isHeld ? this.#read({ ...binding, waits: [], schedule: undefined }) : this.of(binding);
    return states.filter(({ resource }) => !resource);
  }

  /** The states of a resource that is a part of another. */
  ofPart(binding: Binding | undefined): ClusterState[] {
    return this.of(binding).map((each) => ({ resource: binding?.resource, ...each }));
  }

  /** A cluster without a current report counts with the replicas that the hub has assigned to it. */
  replicasOn(binding: Binding, clusters: ClusterSet): Partial<LiveReplicas> {
    if (this.#fleet.runOf(binding)) return {};
    const counts = binding.released.flatMap((group) => {
      const key = objectKeyOf(binding, group);
      return group.clusters.intersect(clusters).names.map((cluster): Partial<LiveReplicas> => {
        const entry = this.silent.has(cluster) ? undefined : this.#fleet.reportOf(cluster)?.works.get(key);
        const isCurrent = entry?.work === group.work.id;
        return (isCurrent && liveReplicas(entry, group.replicas, binding.resource)) || { wanted: group.replicas };
      });
    });
    if (counts.every(({ wanted }) => wanted === undefined)) return {};
    const isKnown = counts.every(({ ready }) => ready !== undefined);
    return {
      ready: isKnown ? sum(counts.map(({ ready = 0 }) => ready)) : undefined,
      wanted: sum(counts.map(({ wanted = 0 }) => wanted)),
    };
  }

  /** A failed run counts until a later one has ended. */
  #ofFiredJobs(key: ResourceKey): ClusterState[] {
    const { crons, bindings } = this.#fleet.ledger;
    const jobs = (crons.get(key)?.jobs ?? []).map((job) => bindings.get(firedKeyOf(job)));
    const hasEnded = (job: Binding | undefined): boolean => this.#fleet.runOf(job)?.outcome !== undefined;
    return [...jobs.filter((job) => !hasEnded(job)), jobs.findLast(hasEnded)]
      .flatMap((job) => this.ofPart(job))
      .filter(isFailing);
  }
}

/** Within a state, an outage comes first, and then what affects the most clusters. */
export function worstFirst(states: readonly ClusterState[]): ClusterState[] {
  const isOutage = ({ impact }: ClusterState): number => Number(impact === 'Outage');
  return states.toSorted(
    (a, b) =>
      bySeverity(a, b) ||
      isOutage(b) - isOutage(a) ||
      Number(hasNoStatus(a)) - Number(hasNoStatus(b)) ||
      b.clusters.size - a.clusters.size,
  );
}

type Stated = Pick<ClusterState, 'state' | 'reason'>;

export const isFailing = ({ state }: Stated): boolean => state === 'Failed' || state === 'Unhealthy';

export const stateText = (each: Stated): string => (hasNoStatus(each) ? 'no status' : each.state);

/** A reason that only repeats the state is left out of text. */
export const reasonText = ({ state, reason }: Stated): string =>
  state === 'Healthy' || reason === state ? '' : reason;

/** `2/3`, or `?/3` if the number of ready pods is not known. */
export const readyText = ({ ready, wanted }: Partial<LiveReplicas>): string =>
  wanted === undefined ? '' : `${ready ?? '?'}/${wanted}`;

/** The field `status.clusterStates` of `gitmada get -o json`. */
export function statesView(states: readonly ClusterState[]): object[] | undefined {
  if (states.length === 0) return undefined;
  return states.map((each) => ({ ...each, clusters: each.clusters.names, message: each.message || undefined }));
}
