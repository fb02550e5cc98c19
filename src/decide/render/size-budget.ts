import { type ResourceKey, describeResource, groupKindOf } from '../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Binding, Ledger } from '../../api/ledger/ledger.js';
import { mayBeSealed, secretContentsOf } from '../../api/protocol/work-contents.js';
import type { WorkFile } from '../../api/protocol/work.js';
import { sum } from '../../base/collections.js';
import type { FleetView } from '../../scheduler/fleet-view.js';
import { bytesOf } from '../../state/work-file.js';
import { cachedPerObject } from '../model/derived.js';
import type { ResourcePlacement } from '../model/placement.js';
import { sealedBytes, sealedCopies } from './sealable.js';

/**
 * The limit on the total size of all distinct Works. The hub has to stay within the 2 GiB of memory that its Helm chart
 * gives it, while it holds each Work twice, and both the old and the new version of a Work that is changing.
 */
export const MAX_WORKS_BYTES = 256 * 2 ** 20;
/**
 * Each resource may grow by this much even past MAX_WORKS_BYTES, so that a fleet at the limit can still change an image
 * or move a workload.
 */
const FREE_GROWTH_BYTES = 64 * 2 ** 10;
/**
 * How far FREE_GROWTH_BYTES may take all resources together past MAX_WORKS_BYTES. Beyond that, a resource's growth is
 * also capped at its present size, so a new resource is refused.
 */
const RESERVE_BYTES = 32 * 2 ** 20;
/**
 * A small Work takes far more memory than its text: its parsed form, and its entries in the ledger and a work branch.
 */
const OVERHEAD_BYTES = 768;

/** The size that one Work counts as. */
export const workSize = (work: WorkFile): number => bytesOf(work) + OVERHEAD_BYTES;

type SizedResource = Pick<ResourcePlacement, 'resource' | 'hasWorkPerCluster'>;
type Groups = readonly { readonly clusters: ClusterSet; readonly work?: WorkFile }[];

const distinctBytes = cachedPerObject((groups: Groups): number =>
  sum([...new Set(groups.map(({ work }) => work))].map((work) => (work ? workSize(work) : 0))),
);

/** How much some Works of a resource add to the ledger. A sealed one has a copy for each cluster with a key. */
export function storedBytes({ resource, hasWorkPerCluster }: SizedResource, groups: Groups, fleet: FleetView): number {
  const total = (each: (work: WorkFile, clusters: ClusterSet) => number): number =>
    sum(groups.map(({ clusters, work }) => (work ? each(work, clusters) : 0)));
  const sealed = total((work, clusters) =>
    mayBeSealed(resource, work) && secretContentsOf(work).isSealable
      ? sealedCopies(clusters, fleet) * sealedBytes(bytesOf(work))
      : 0,
  );
  return sealed + (hasWorkPerCluster ? total((work, { size }) => workSize(work) * size) : distinctBytes(groups));
}

/**
 * Keeps all Works within MAX_WORKS_BYTES during one round of rendering. Each resource starts with the size that it has
 * in the ledger, so a resource is refused only if it has grown itself.
 */
export class SizeBudget {
  readonly #renderedBytes = new Map<ResourceKey, number>();

  static of(bindings: Ledger['bindings'], sizeOf: (binding: Binding) => number): SizeBudget {
    const releasedBytes = new Map<ResourceKey, number>();
    for (const [key, binding] of bindings) releasedBytes.set(key, sizeOf(binding));
    return new SizeBudget(releasedBytes, sum(releasedBytes.values()));
  }

  private constructor(
    private readonly releasedBytes: ReadonlyMap<ResourceKey, number>,
    private total: number,
  ) {}

  /** How many more bytes may be rendered for a resource. */
  availableTo(key: ResourceKey): number {
    const released = this.releasedBytes.get(key) ?? 0;
    const others = this.total - (this.#renderedBytes.get(key) ?? released);
    const hasReserve = others < MAX_WORKS_BYTES + RESERVE_BYTES;
    const growth = Math.min(FREE_GROWTH_BYTES, hasReserve ? Infinity : released);
    return Math.max(released + growth, MAX_WORKS_BYTES - others) - (this.#renderedBytes.get(key) ?? 0);
  }

  /**
   * Counts `bytes` of newly rendered Works. The first call for a resource takes the place of the size that the resource
   * had in the ledger, and later calls add to it.
   */
  spend(key: ResourceKey, bytes: number): void {
    const earlier = this.#renderedBytes.get(key);
    this.total += bytes - (earlier === undefined ? (this.releasedBytes.get(key) ?? 0) : 0);
    this.#renderedBytes.set(key, bytes + (earlier ?? 0));
  }
}

export function describeExcess({ resource, hasWorkPerCluster }: SizedResource): string {
  const fix =
    hasWorkPerCluster || groupKindOf(resource) === 'Secret'
      ? `Each cluster gets its own copy of a ${resource.kind}. Make it smaller, or place it on fewer clusters`
      : 'An override that differs by cluster stores a whole copy of the object for each cluster. Narrow the resourceSelectors of such overrides to fewer and smaller objects';
  return `${describeResource(resource)} would take the fleet's Works past ${MAX_WORKS_BYTES / 2 ** 20} MiB, so its clusters keep what they have. ${fix}.`;
}

/** Adds up the distinct results of one step of rendering, so that rendering can stop before it uses too much memory. */
export class SizeMeter {
  /** The largest total of any step so far. */
  peak = 0;
  #bytes = 0;
  readonly #counted = new Set<object>();

  constructor(private readonly maxBytes: number) {}

  get isOver(): boolean {
    return this.peak > this.maxBytes;
  }

  add(result: object, bytes: number): void {
    if (this.#counted.has(result)) return;
    this.#counted.add(result);
    this.#bytes += bytes;
    this.peak = Math.max(this.peak, this.#bytes);
  }

  startStep(): void {
    this.#bytes = 0;
    this.#counted.clear();
  }
}
