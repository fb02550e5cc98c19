import { type ResourceKey, type ResourceRef, describeResource, groupKindOf } from '../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Binding, Ledger } from '../../api/ledger/ledger.js';
import { secretContentsOf } from '../../api/protocol/secrets.js';
import type { WorkFile } from '../../api/protocol/work.js';
import { ensure, sum } from '../../base/collections.js';
import type { FleetView } from '../../scheduler/fleet-view.js';
import { bytesOf } from '../../state/work-file.js';
import { isJob } from '../features/jobs/identity.js';
import { sealedBytes, sealedCopies } from './sealable.js';

/** Of all different Works. The hub holds each twice, and both versions while they change, within its chart's 2 GiB. */
export const MAX_WORKS_BYTES = 256 * 2 ** 20;
/** A fleet at the limit must still take a new image, or fail over. */
const FREE_GROWTH_BYTES = 64 * 2 ** 10;
/** What such small growth may add up to. Past it, a resource may only double, and a new one has no room. */
const RESERVE_BYTES = 32 * 2 ** 20;

/** A small Work takes far more memory than its text: its objects, and its entries in the ledger and in a work branch. */
const OVERHEAD_BYTES = 768;

export const roomOf = (work: WorkFile): number => bytesOf(work) + OVERHEAD_BYTES;

type Pieces = readonly { readonly clusters: ClusterSet; readonly work?: WorkFile }[];

const distinctSizes = new WeakMap<Pieces, number>();

/** The size of the different Works among these. */
function distinctBytes(pieces: Pieces): number {
  return ensure(distinctSizes, pieces, () =>
    sum([...new Set(pieces.map(({ work }) => work))].map((work) => (work ? roomOf(work) : 0))),
  );
}

/** What some Works add to the ledger. A Job's Work is written anew for each cluster, and a Secret's for each key. */
export function storedBytes(resource: ResourceRef, pieces: Pieces, fleet: FleetView): number {
  const total = (each: (work: WorkFile, clusters: ClusterSet) => number): number =>
    sum(pieces.map(({ clusters, work }) => (work ? each(work, clusters) : 0)));
  if (isJob(resource)) return total((work, { size }) => roomOf(work) * size);
  if (groupKindOf(resource) !== 'Secret') return distinctBytes(pieces);
  return total((work, clusters) => {
    const copies = secretContentsOf(work).isSealable ? sealedCopies(clusters, fleet) : 0;
    return roomOf(work) + copies * sealedBytes(bytesOf(work));
  });
}

/**
 * Keeps the Works within MAX_WORKS_BYTES. Each resource starts with the room that it has in the ledger, so the one that
 * is refused is one that has grown.
 */
export class SizeBudget {
  readonly #rendered = new Map<ResourceKey, number>();
  #total: number;

  constructor(
    private readonly bindings: Ledger['bindings'],
    private readonly fleet: FleetView,
  ) {
    this.#total = sum([...bindings.values()].map((binding) => this.#releasedBytes(binding)));
  }

  /** How much more may be rendered for a resource. */
  roomFor(key: ResourceKey): number {
    const released = this.#releasedBytes(this.bindings.get(key));
    const others = this.#total - (this.#rendered.get(key) ?? released);
    const hasReserve = others < MAX_WORKS_BYTES + RESERVE_BYTES;
    const growth = Math.min(FREE_GROWTH_BYTES, hasReserve ? Infinity : released);
    return Math.max(released + growth, MAX_WORKS_BYTES - others) - (this.#rendered.get(key) ?? 0);
  }

  spend(key: ResourceKey, bytes: number): void {
    const earlier = this.#rendered.get(key);
    this.#total += bytes - (earlier === undefined ? this.#releasedBytes(this.bindings.get(key)) : 0);
    this.#rendered.set(key, bytes + (earlier ?? 0));
  }

  #releasedBytes(binding: Binding | undefined): number {
    return binding ? storedBytes(binding.resource, binding.released, this.fleet) : 0;
  }
}

export function describeExcess(resource: ResourceRef): string {
  const isPerCluster = isJob(resource) || groupKindOf(resource) === 'Secret';
  const fix = isPerCluster
    ? `Each cluster gets its own copy of a ${resource.kind}. Make it smaller, or place it on fewer clusters`
    : 'An override that differs by cluster makes a whole copy for each. Let such overrides select fewer objects, and no large ones';
  return `${describeResource(resource)} would take the fleet's Works past ${MAX_WORKS_BYTES / 2 ** 20} MiB, so its clusters keep what they have. ${fix}.`;
}

/** Adds up the different results of each step of rendering, so that it can stop as soon as one takes too much room. */
export class Meter {
  peak = 0;
  #bytes = 0;
  readonly #counted = new Set<object>();

  constructor(private readonly room: number) {}

  get isOver(): boolean {
    return this.peak > this.room;
  }

  add(result: object, bytes: number): void {
    if (this.#counted.size < this.#counted.add(result).size) this.peak = Math.max(this.peak, (this.#bytes += bytes));
  }

  restart(): void {
    this.#bytes = 0;
    this.#counted.clear();
  }
}
