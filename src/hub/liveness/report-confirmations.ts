import type { Oid } from '../../git/objects/codec.js';
import { statusRef } from '../../state/refs.js';

/**
 * The gateway acknowledges most reports before they are on the git host. So the report that a hub has read from there
 * may be older than one that was acknowledged and lost. This knows which reports their agents have confirmed since.
 */
export class ReportConfirmations {
  /** By cluster: the status commit that its agent last pushed, or said it has. */
  readonly #commits = new Map<string, Oid | undefined>();
  #lastConfirmed: ReadonlySet<string> = new Set();

  constructor(private readonly statusOf: (cluster: string) => Oid | undefined) {}

  confirm(cluster: string): void {
    this.#commits.set(cluster, this.statusOf(cluster));
  }

  /** Whether the report that the gateway serves now is confirmed. It may have dropped one, after a lost push. */
  has(cluster: string): boolean {
    return this.#commits.has(cluster) && this.#commits.get(cluster) === this.statusOf(cluster);
  }

  forget(cluster: string): void {
    this.#commits.delete(cluster);
  }

  forgetAll(): void {
    this.#commits.clear();
    this.#lastConfirmed = new Set();
  }

  /**
   * The clusters whose reports at `refs` are confirmed. A report that arrived after `refs` were read does not confirm
   * the one before it, but nor does it put that one in doubt. Forgets all clusters but the given ones.
   */
  among(clusters: Iterable<string>, refs: ReadonlyMap<string, Oid>): ReadonlySet<string> {
    const names = new Set(clusters);
    for (const name of this.#commits.keys()) if (!names.has(name)) this.#commits.delete(name);
    const isConfirmed = (name: string): boolean =>
      this.has(name) && (this.#lastConfirmed.has(name) || refs.get(statusRef(name)) === this.#commits.get(name));
    return (this.#lastConfirmed = new Set([...names].filter(isConfirmed)));
  }
}
