import type { GatewayLimits } from './limits.js';

/** A request that keeps data in memory. */
export interface Holder {
  readonly cluster: string;
  /** Ends the request, to make room for a smaller one. */
  evict(): void;
}

/** A cluster with a large transfer under way may still make small ones. */
const SMALL_BYTES = 2 ** 20;

/**
 * Bounds the bytes that transfers keep in memory. When they are used up, the largest transfer is ended for one of less
 * than half its size. So large or stalled transfers cannot keep out the ordinary ones, and equals do not end each other.
 */
export class Buffers {
  readonly #sizes = new Map<Holder, number>();
  readonly #byCluster = new Map<string, number>();
  #total = 0;

  constructor(private readonly limits: Pick<GatewayLimits, 'bufferBytes' | 'clusterBufferBytes'>) {}

  get total(): number {
    return this.#total;
  }

  /** Sets what `holder` keeps to `bytes`, if there is room. */
  hold(holder: Holder, bytes: number): boolean {
    this.release(holder);
    const others = this.#byCluster.get(holder.cluster) ?? 0;
    if (others > 0 && bytes > SMALL_BYTES && others + bytes > this.limits.clusterBufferBytes) return false;
    if (this.#total + bytes > this.limits.bufferBytes && !this.#evictFor(bytes)) return false;
    this.#sizes.set(holder, bytes);
    this.#add(holder.cluster, bytes);
    return true;
  }

  release(holder: Holder): void {
    this.#add(holder.cluster, -(this.#sizes.get(holder) ?? 0));
    this.#sizes.delete(holder);
  }

  #add(cluster: string, bytes: number): void {
    const held = (this.#byCluster.get(cluster) ?? 0) + bytes;
    if (held > 0) this.#byCluster.set(cluster, held);
    else this.#byCluster.delete(cluster);
    this.#total += bytes;
  }

  #evictFor(bytes: number): boolean {
    let [largest, size]: [Holder | undefined, number] = [undefined, 2 * bytes];
    for (const [holder, held] of this.#sizes) if (held > size) [largest, size] = [holder, held];
    if (!largest) return false;
    this.release(largest);
    largest.evict();
    return true;
  }
}
