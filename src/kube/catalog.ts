import { groupKindOf, groupOf } from '../api/kubernetes/identity.js';
import { groupBy } from '../base/collections.js';
import type { DiscoveryResult, ResourceType } from './api.js';

interface Kind {
  readonly apiVersion: string;
  readonly kind: string;
}

/** The kinds that a cluster serves. */
export class Catalog {
  readonly types: readonly ResourceType[];
  readonly #unavailable: readonly string[];
  readonly #byGroupKind: ReadonlyMap<string, readonly ResourceType[]>;

  /** An API version that did not answer keeps the kinds that it had in `earlier`. */
  constructor({ types, unavailable }: DiscoveryResult, earlier?: Catalog) {
    this.types = [...types, ...(earlier?.types ?? []).filter(({ apiVersion }) => unavailable.includes(apiVersion))];
    this.#unavailable = unavailable;
    this.#byGroupKind = groupBy(this.types, groupKindOf);
  }

  /** The kind in exactly this version. */
  find(kind: Kind): ResourceType | undefined {
    return this.versionsOf(kind).find(({ apiVersion }) => apiVersion === kind.apiVersion);
  }

  /** The kind in this version, or else in the one that the server prefers. */
  findAny(kind: Kind): ResourceType | undefined {
    return this.find(kind) ?? this.versionsOf(kind)[0];
  }

  versionsOf(kind: Kind): readonly ResourceType[] {
    return this.#byGroupKind.get(groupKindOf(kind)) ?? [];
  }

  /** Whether part of the kind's group did not answer, so that the kind may exist without being listed. */
  isPartial({ apiVersion }: Kind): boolean {
    return this.#unavailable.some((unavailable) => groupOf(unavailable) === groupOf(apiVersion));
  }
}
