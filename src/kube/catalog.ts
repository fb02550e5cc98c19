import { groupKindOf, groupOf } from '../api/kubernetes/identity.js';
import { groupBy } from '../base/collections.js';
import type { DiscoveryResult, ResourceType } from './api.js';

interface Kind {
  readonly apiVersion: string;
  readonly kind: string;
}

/** The kinds that a cluster serves, as found by discovery. The equivalent of client-go's RESTMapper. */
export class Catalog {
  readonly types: readonly ResourceType[];
  readonly #minorVersion: number;
  readonly #unavailable: readonly string[];
  readonly #byGroupKind: ReadonlyMap<string, readonly ResourceType[]>;

  /**
   * An API version that did not respond keeps its kinds from the `earlier` catalog, so an outage does not look like a
   * removal. `version` is the server's, such as `v1.29.4+k3s1`.
   */
  constructor({ types, unavailable }: DiscoveryResult, earlier?: Catalog, version = '') {
    this.#minorVersion = Number(/^v?1\.(\d+)/.exec(version)?.[1] ?? Infinity);
    this.types = [...types, ...(earlier?.types ?? []).filter(({ apiVersion }) => unavailable.includes(apiVersion))];
    this.#unavailable = unavailable;
    this.#byGroupKind = groupBy(this.types, groupKindOf);
  }

  /** Whether the server is older than Kubernetes 1.`minor`. A version that cannot be read counts as new. */
  isOlderThan(minor: number): boolean {
    return this.#minorVersion < minor;
  }

  /** Finds the kind in exactly this API version. */
  find(kind: Kind): ResourceType | undefined {
    return this.versionsOf(kind).find(({ apiVersion }) => apiVersion === kind.apiVersion);
  }

  /** Finds the kind in this API version, or else in the server's preferred version. */
  findAny(kind: Kind): ResourceType | undefined {
    return this.find(kind) ?? this.versionsOf(kind)[0];
  }

  versionsOf(kind: Kind): readonly ResourceType[] {
    return this.#byGroupKind.get(groupKindOf(kind)) ?? [];
  }

  /**
   * Whether a version of the kind's API group did not respond. If so, the kind may exist even though the catalog lacks
   * it.
   */
  isPartial({ apiVersion }: Kind): boolean {
    return this.#unavailable.some((unavailable) => groupOf(unavailable) === groupOf(apiVersion));
  }
}
