import { parseQuantity } from '../api/kubernetes/quantity.js';
import type { ClusterStatus, ResourceList } from '../api/source/cluster.js';
import { ensure } from '../base/collections.js';
import type { FleetView } from './fleet-view.js';
import { TieBalancer } from './tie-balancer.js';

/** Replicas that a cluster has been given and that its reported capacity does not show yet. */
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

type Need = readonly { readonly name: string; readonly amount: number }[];

const needs = new WeakMap<ResourceList, Need>();
const NO_REQUEST: ResourceList = {};

function needOf(request: ResourceList = NO_REQUEST): Need {
  return ensure(needs, request, () =>
    Array.from(
      new Map([['pods', 1] as const, ...toUnits(request)].filter(([, amount]) => amount > 0)),
      ([name, amount]) => ({ name, amount }),
    ),
  );
}

/** The room left in each cluster as one decision hands it out. It does no work until someone asks for room. */
export class CapacityTracker {
  /** What static weights, which ask for no room, have handed out. */
  readonly ties = new TieBalancer();
  readonly #left = new Map<string, Units>();
  #unbooked: (() => Iterable<Reservation>)[];

  constructor(
    private readonly fleet: FleetView,
    outstanding: () => Iterable<Reservation>,
  ) {
    this.#unbooked = [outstanding];
  }

  reserve(reservations: () => Iterable<Reservation>): void {
    this.#unbooked.push(reservations);
  }

  /** How many more replicas fit. None do in a cluster that has reported no capacity. */
  free(cluster: string, request: ResourceList | undefined): number {
    this.#book();
    const left = this.#leftIn(cluster);
    let fit = Infinity;
    for (const { name, amount } of needOf(request)) fit = Math.min(fit, Math.floor((left.get(name) ?? 0) / amount));
    return Math.max(0, fit);
  }

  #leftIn(cluster: string): Units {
    return ensure(this.#left, cluster, () => unused(this.fleet.get(cluster).status?.resourceSummary));
  }

  #book(): void {
    if (this.#unbooked.length === 0) return;
    for (const reservations of this.#unbooked.splice(0)) {
      for (const { cluster, replicas, request } of reservations()) {
        if (!this.fleet.all.has(cluster)) continue;
        const left = this.#leftIn(cluster);
        for (const { name, amount } of needOf(request)) left.set(name, (left.get(name) ?? 0) - amount * replicas);
      }
    }
  }
}
