import { parseQuantity } from '../api/kubernetes/quantity.js';
import type { ClusterStatus, ResourceList } from '../api/source/cluster.js';
import { ensure } from '../base/collections.js';
import type { FleetView } from './fleet-view.js';
import { TieBalancer } from './tie-balancer.js';

/** Replicas that are assigned to a cluster, but whose pods its last capacity report does not include yet. */
export interface Reservation {
  readonly cluster: string;
  readonly replicas: number;
  readonly request: ResourceList | undefined;
}

/** CPU in millicores, the rest in whole units. */
type Units = Map<string, number>;

function toUnits(list: ResourceList | undefined): Units {
  return new Map(
    Object.entries(list ?? {}).map(([name, quantity]) => {
      const milli = parseQuantity(quantity) ?? 0n;
      return [name, Number(name === 'cpu' ? milli : (milli + 999n) / 1000n)];
    }),
  );
}

function unused(summary: ClusterStatus['resourceSummary']): Units {
  const left = toUnits(summary?.allocatable);
  for (const [name, amount] of [...toUnits(summary?.allocated), ...toUnits(summary?.allocating)]) {
    left.set(name, (left.get(name) ?? 0) - amount);
  }
  return left;
}

type PodRequests = readonly { readonly name: string; readonly amount: number }[];

const parsedRequests = new WeakMap<ResourceList, PodRequests>();
const NO_REQUEST: ResourceList = {};

function podRequestsOf(request: ResourceList = NO_REQUEST): PodRequests {
  return ensure(parsedRequests, request, () =>
    Array.from(
      new Map([['pods', 1] as const, ...toUnits(request)].filter(([, amount]) => amount > 0)),
      ([name, amount]) => ({ name, amount }),
    ),
  );
}

/**
 * Each cluster's free capacity, less the replicas that this decision has assigned so far. Reservations are evaluated on
 * the first call of `free`, so a fleet that never schedules by capacity pays nothing.
 */
export class CapacityTracker {
  /**
   * Counts the replicas that static weights have given each cluster in this decision. Such division ignores capacity,
   * so the counts are used to spread ties evenly between clusters.
   */
  readonly ties = new TieBalancer();
  readonly #left = new Map<string, Units>();
  #pending: (() => Iterable<Reservation>)[];

  constructor(
    private readonly fleet: FleetView,
    outstanding: () => Iterable<Reservation>,
  ) {
    this.#pending = [outstanding];
  }

  reserve(reservations: () => Iterable<Reservation>): void {
    this.#pending.push(reservations);
  }

  /** How many more replicas fit in a cluster. Zero if the cluster has not reported its capacity. */
  free(cluster: string, request: ResourceList | undefined): number {
    this.#subtractPending();
    const left = this.#leftIn(cluster);
    let fit = Infinity;
    for (const { name, amount } of podRequestsOf(request))
      fit = Math.min(fit, Math.floor((left.get(name) ?? 0) / amount));
    return Math.max(0, fit);
  }

  #leftIn(cluster: string): Units {
    return ensure(this.#left, cluster, () => unused(this.fleet.get(cluster).status?.resourceSummary));
  }

  #subtractPending(): void {
    if (this.#pending.length === 0) return;
    for (const reservations of this.#pending.splice(0)) {
      for (const { cluster, replicas, request } of reservations()) {
        if (!this.fleet.all.has(cluster)) continue;
        const left = this.#leftIn(cluster);
        for (const { name, amount } of podRequestsOf(request))
          left.set(name, (left.get(name) ?? 0) - amount * replicas);
      }
    }
  }
}
