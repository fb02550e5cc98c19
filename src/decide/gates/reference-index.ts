import { messageOf } from '../../api/diagnostics.js';
import { type Manifest, type ResourceKey, groupKindOf, keyOf, refOf } from '../../api/kubernetes/identity.js';
import type { ReleasedGroup } from '../../api/ledger/ledger.js';
import { isHookRun } from '../../api/source/chart.js';
import { ensure, groupBy } from '../../base/collections.js';
import { definedGroupKind } from '../../kinds/definitions.js';
import { type Dependency, type Interpreter, matchesDependency } from '../../kinds/interpreter.js';
import { workManifest } from '../model/manifests.js';
import type { PendingChanges } from '../model/pending-changes.js';

/** A Work that stays on its clusters, and the resource that it belongs to. */
export interface StayingWork extends ReleasedGroup {
  readonly user: PendingChanges;
}

interface Reference {
  readonly work: StayingWork;
  readonly dependency: Dependency;
}

/** Keyed by the object that is referred to. In the key of a reference by label selector, the name is ''. */
type References = Map<ResourceKey, Reference[]>;

/**
 * Finds the Works that need an object. Parsing Works is slow, so a namespace is indexed only when it is asked about.
 */
export class ReferenceIndex {
  readonly #withinNamespace = new Map<string | undefined, References>();
  #acrossNamespaces: References = new Map();
  /** The Works indexed so far whose dependency rule fails, each with its error. */
  readonly failures = new Map<StayingWork, string>();

  static of(resources: readonly PendingChanges[], interpreter: Interpreter): ReferenceIndex {
    const all = resources.flatMap((user) => user.released.map((group) => ({ ...group, user })));
    const byNamespace = groupBy(all, ({ user }) => user.binding.resource.namespace);
    const index = new ReferenceIndex(all, byNamespace, interpreter);
    index.#acrossNamespaces = index.#index(
      all.filter(({ user }) => interpreter.refersAcrossNamespaces(user.binding.resource)),
    );
    return index;
  }

  private constructor(
    private readonly all: readonly StayingWork[],
    private readonly byNamespace: ReadonlyMap<string | undefined, StayingWork[]>,
    private readonly interpreter: Interpreter,
  ) {}

  /** If the manifest is a Namespace: the Works in that namespace. */
  containedIn(manifest: Manifest): readonly StayingWork[] {
    return groupKindOf(manifest) === 'Namespace' ? (this.byNamespace.get(manifest.metadata.name) ?? []) : [];
  }

  /** If the manifest is a CRD: the Works of the kind that it defines. */
  instancesOf(manifest: Manifest): StayingWork[] {
    const kind = definedGroupKind(manifest);
    return kind ? this.all.filter(({ user }) => groupKindOf(user.binding.resource) === kind) : [];
  }

  referringTo(manifest: Manifest): StayingWork[] {
    const { name, namespace } = manifest.metadata;
    const local = ensure(this.#withinNamespace, namespace, () => this.#index(this.byNamespace.get(namespace) ?? []));
    const keys = [name, ''].map((each) => keyOf({ ...refOf(manifest), name: each }));
    return [local, /* mutant: across-namespaces */ this.#acrossNamespaces]
      .flatMap((references) => keys.flatMap((key) => references.get(key) ?? []))
      .filter(({ dependency }) => matchesDependency(manifest, dependency))
      .map(({ work }) => work);
  }

  #index(works: readonly StayingWork[]): References {
    const references: References = new Map();
    for (const work of works) {
      for (const dependency of this.#dependenciesOf(work)) {
        // A Lua rule may give a cluster-scoped dependency the namespace of the object that refers to it. So index each
        // dependency both with and without its namespace.
        for (const namespace of new Set([dependency.namespace, undefined])) {
          const key = keyOf({ ...dependency, namespace, name: dependency.name ?? '' });
          ensure(references, key, () => []).push({ work, dependency });
        }
      }
    }
    return references;
  }

  #dependenciesOf(work: StayingWork): Dependency[] {
    const manifest = workManifest(work);
    // A hook's Job stays for its logs, and needs nothing once it has ended.
    if (work.work.work.share?.phase === 'Closed' && isHookRun(manifest)) return [];
    try {
      return this.interpreter.dependencies(manifest);
    } catch (error) {
      this.failures.set(work, messageOf(error));
      return [];
    }
  }
}
