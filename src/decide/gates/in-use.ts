import { messageOf } from '../../api/diagnostics.js';
import {
  type Manifest,
  type ResourceKey,
  describeResource,
  groupKindOf,
  keyOf,
  refOf,
} from '../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { ReleasedGroup } from '../../api/ledger/ledger.js';
import { ensure, groupBy } from '../../base/collections.js';
import { definedGroupKind } from '../../kinds/definitions.js';
import { type Dependency, type Interpreter, matchesDependency } from '../../kinds/interpreter.js';
import type { ReleaseContext } from '../model/context.js';
import type { PendingChanges, WorkDeletion } from '../model/pending-changes.js';

/** Holds each deletion of something that a Work which stays on that cluster refers to, lives in, or is of the kind of. */
export function holdWhatIsInUse(passages: readonly PendingChanges[], { interpreter }: ReleaseContext): void {
  const deleting = passages.filter(({ deletions }) => deletions.length > 0);
  if (deleting.length === 0) return;
  // What is held stays, and may in turn use something else.
  for (let held = true; held;) {
    held = false;
    const users = new Users(passages, interpreter);
    for (const passage of deleting) {
      for (const deletion of passage.deletions) held = holdIfUsed(passage, deletion, users) || held;
    }
  }
}

function holdIfUsed(passage: PendingChanges, deletion: WorkDeletion, users: Users): boolean {
  const { manifest, preserveOnDeletion } = deletion.from.work.work;
  let rest = deletion;
  for (const { user, clusters, reason, verb } of preserveOnDeletion ? [] : users.of(manifest, passage)) {
    const message = heldBy(user) + verb;
    rest = passage.hold(rest, { clusters, gate: 'InUse', reason, message });
    if (rest.clusters.size === 0) break;
  }
  return rest !== deletion;
}

const heldBy = ({ proposal }: PendingChanges): string =>
  `It is not deleted while ${describeResource(proposal.binding.resource)} `;

/** The kinds that a pod refers to. */
const POD_NEEDS = new Set(['ConfigMap', 'Secret', 'ServiceAccount', 'PersistentVolumeClaim']);

/** For a user whose rule fails: whether it needed this resource before, or a pod in its namespace could. */
function mayNeed(user: PendingChanges, { proposal: { binding, previous } }: PendingChanges): boolean {
  const { resource } = user.proposal.binding;
  if (binding.resource.namespace === resource.namespace && POD_NEEDS.has(groupKindOf(binding.resource))) return true;
  const { requiredBy = [], waits = [] } = previous ?? {};
  return (
    requiredBy.some((each) => keyOf(each.resource) === keyOf(resource)) ||
    waits.some(({ gate, message }) => gate === 'InUse' && message.startsWith(heldBy(user)))
  );
}

interface Staying extends ReleasedGroup {
  readonly user: PendingChanges;
}

interface Use {
  readonly user: PendingChanges;
  readonly clusters: ClusterSet;
  readonly reason: string;
  readonly verb: string;
}

interface Reference {
  readonly staying: Staying;
  readonly dependency: Dependency;
}

/** By the key of the object that is referred to. A reference by labels has '' for a name. */
type References = Map<ResourceKey, Reference[]>;

/** The Works that stay. Only those that could refer to something deleted are parsed. */
class Users {
  readonly #all: Staying[];
  readonly #byNamespace: Map<string | undefined, Staying[]>;
  readonly #withinNamespace = new Map<string | undefined, References>();
  readonly #acrossNamespaces: References;
  /** Those whose dependency rule fails, with its error. */
  readonly #failing = new Map<Staying, string>();

  constructor(
    passages: readonly PendingChanges[],
    private readonly interpreter: Interpreter,
  ) {
    this.#all = passages.flatMap((user) => user.released.map((group) => ({ ...group, user })));
    this.#byNamespace = groupBy(this.#all, ({ user }) => user.proposal.binding.resource.namespace);
    this.#acrossNamespaces = this.#index(
      this.#all.filter(({ user }) => interpreter.refersAcrossNamespaces(user.proposal.binding.resource)),
    );
  }

  *of(manifest: Manifest, passage: PendingChanges): Generator<Use> {
    const { name, namespace } = manifest.metadata;
    if (groupKindOf(manifest) === 'Namespace') {
      for (const staying of this.#byNamespace.get(name) ?? [])
        yield { ...staying, reason: 'Inhabited', verb: 'lives in it' };
    }
    const kind = definedGroupKind(manifest);
    for (const staying of kind ? this.#all : []) {
      if (groupKindOf(staying.user.proposal.binding.resource) === kind)
        yield { ...staying, reason: 'Instantiated', verb: 'is of its kind' };
    }
    const local = ensure(this.#withinNamespace, namespace, () => this.#index(this.#byNamespace.get(namespace) ?? []));
    const keys = [name, ''].map((each) => keyOf({ ...refOf(manifest), name: each }));
    const references = [local, /* mutant: across-namespaces */ this.#acrossNamespaces].flatMap((index) =>
      keys.flatMap((key) => index.get(key) ?? []),
    );
    for (const { staying, dependency } of references) {
      if (matchesDependency(manifest, dependency)) yield { ...staying, reason: 'Referenced', verb: 'refers to it' };
    }
    yield* this.#possibleUses(passage);
  }

  *#possibleUses(passage: PendingChanges): Generator<Use> {
    for (const [staying, error] of this.#failing) {
      const verb = `may refer to it. Fix the rule that is to tell: ${error}`;
      if (mayNeed(staying.user, passage)) yield { ...staying, reason: 'RuleFailed', verb };
    }
  }

  #index(users: readonly Staying[]): References {
    const references: References = new Map();
    for (const staying of users) {
      for (const dependency of this.#dependencies(staying)) {
        // A rule may give a cluster-scoped object the namespace of its user.
        for (const namespace of new Set([dependency.namespace, undefined])) {
          const key = keyOf({ ...dependency, namespace, name: dependency.name ?? '' });
          ensure(references, key, () => []).push({ staying, dependency });
        }
      }
    }
    return references;
  }

  #dependencies(staying: Staying): Dependency[] {
    const { manifest } = staying.work.work;
    try {
      return this.interpreter.dependencies(manifest);
    } catch (error) {
      this.#failing.set(staying, messageOf(error));
      return [];
    }
  }
}
