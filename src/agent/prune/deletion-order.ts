import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { ensure } from '../../base/collections.js';
import { stringAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';
import { CRDS } from '../../kube/builtin-types.js';
import type { ApplyResult } from '../apply/results.js';
import { CONTROLLER_PARTS, CRD, groupKindAt, hasOutsideController } from '../apply/stages.js';
import type { HandlerContext } from '../handlers/handler.js';
import type { InventoryEntry } from '../inventory.js';
import { RemovalOrder } from '../ordering/removal-order.js';

/**
 * The keys of the Namespace and the CRD whose deletion would also delete this object. The keys are built from names
 * alone, so either may match no real object.
 */
export function containersOf(key: ResourceKey, plural: string | undefined): ResourceKey[] {
  const { group, namespace } = identityOf(key);
  return [`/Namespace//${namespace}`, `apiextensions.k8s.io/${CRDS.kind}//${plural}.${group}`];
}

const withoutGroup = (key: ResourceKey): string => key.slice(key.indexOf('/'));

/**
 * An index of which objects block the deletion of which others. An object is "listed" if the work commit has it, and
 * "dropped" if it has left the commit and awaits removal. Build a new index for each stage of removals.
 */
export class DeletionOrder {
  /** The order that depends-on and sync waves ask for. */
  readonly declared: RemovalOrder;
  /** For a Namespace's key, a CRD's key or a `Kind.group`: one listed object that needs it. */
  readonly #listedUsers = new Map<string, ResourceKey>();
  readonly #listedUids = new Set<string>();
  /**
   * Listed objects whose UID is unknown, by kind, namespace and name. One object can be served in two API groups, so
   * such an object may be the same as a dropped one whose manifest has only moved to the other group.
   */
  readonly #listedWithoutUid = new Map<string, ResourceKey>();
  /** For a Namespace's or a CRD's key: one dropped object that is still in it. */
  readonly #droppedContents = new Map<ResourceKey, ResourceKey>();
  /**
   * For each hub decision that removed objects from the work commit: one of those objects that still exists and may
   * need an operator to clear its finalizers, such as a custom resource.
   */
  readonly #droppedWithOperator = new Map<string, ResourceKey>();
  /** The same, among the objects whose deletion does not wait for a dependent's. */
  readonly #unblockedWithOperator = new Map<string, ResourceKey>();

  constructor(
    { desiredState, inventory }: Pick<HandlerContext, 'desiredState' | 'inventory'>,
    dropped: Iterable<ResourceKey>,
    results: ReadonlyMap<ResourceKey, ApplyResult>,
  ) {
    for (const { key, address } of desiredState.objects.values()) {
      for (const needed of [...containersOf(key, address?.type.plural), groupKindAt(key)]) {
        ensure(this.#listedUsers, needed, () => key);
      }
      const uid = results.get(key)?.uid;
      if (uid) this.#listedUids.add(uid);
      else this.#listedWithoutUid.set(withoutGroup(key), key);
    }
    const sorted = [...dropped].filter((key) => inventory.get(key)).sort();
    this.declared = new RemovalOrder(desiredState, sorted, results);
    for (const key of sorted) {
      const entry = inventory.get(key);
      if (!entry) continue;
      for (const container of containersOf(key, entry.plural)) ensure(this.#droppedContents, container, () => key);
      if (!entry.dropped || !hasOutsideController(key)) continue;
      ensure(this.#droppedWithOperator, entry.dropped, () => key);
      if (!this.declared.dependentOf(key)) ensure(this.#unblockedWithOperator, entry.dropped, () => key);
    }
  }

  /** Whether the work commit still lists the object with this UID, under another key such as a second API group. */
  isListed(uid: string): boolean {
    return this.#listedUids.has(uid);
  }

  /** An object that is still in the work commit, and that deleting `key` would or might delete too. */
  listedUserOf(key: ResourceKey, object: LiveObject): ResourceKey | undefined {
    const definedKind = `${stringAt(object, 'spec', 'names', 'kind')}.${stringAt(object, 'spec', 'group')}`;
    return (
      this.#listedUsers.get(key) ??
      (groupKindAt(key) === CRD ? this.#listedUsers.get(definedKind) : undefined) ??
      this.#listedWithoutUid.get(withoutGroup(key))
    );
  }

  /**
   * A dropped object that must be gone before this one is deleted. Contents go before their Namespace or CRD. Custom
   * resources go before the workloads and RBAC that were dropped with them, which may be the operator that has to clear
   * their finalizers. Dependents go before their dependencies, even where those are custom resources.
   */
  predecessorOf(key: ResourceKey, { dropped = '' }: InventoryEntry): ResourceKey | undefined {
    const mayBeOperator = CONTROLLER_PARTS.includes(groupKindAt(key));
    const withOperator = this.declared.mayGoFirst(key) ? this.#unblockedWithOperator : this.#droppedWithOperator;
    return (
      this.#droppedContents.get(key) ??
      /* mutant: dependents-first */ this.declared.dependentOf(key) ??
      (mayBeOperator ? withOperator.get(dropped) : undefined)
    );
  }
}
