// Looks up the names in the two depends-on annotations.
import { type DependencyName, formatDependencies, parseDependency } from '../../../api/kubernetes/depends-on.js';
import { syncPhasesOf } from '../../../api/kubernetes/foreign-hooks.js';
import { type Identity, type ResourceKey, identityOf, keyOfManifest } from '../../../api/kubernetes/identity.js';
import { chartKeyOf } from '../../../api/protocol/order.js';
import { chartOf } from '../../../api/source/chart.js';
import type { Source } from '../../../api/source/source.js';
import { ensure, groupBy } from '../../../base/collections.js';
import { didYouMean } from '../../../base/suggest.js';
import { type KnownKind, kindsNamed, knownKinds } from '../../../kinds/kind-names.js';
import { cachedPerObject } from '../../model/derived.js';

/** `problem` completes "… depends on X, which ". */
export type Lookup = { readonly key: ResourceKey } | { readonly problem: string };

interface Named extends Identity {
  readonly key: ResourceKey;
  /** Why nothing can depend on it. */
  readonly problem?: string;
}

const CHART = identityOf(chartKeyOf('/'));
const NEW_NAME = 'is a hook, and gets a new name for each run';

class SourceNames {
  readonly #all: ReadonlyMap<ResourceKey, Named>;
  readonly #byName: ReadonlyMap<string, Named[]>;
  readonly #kinds: readonly KnownKind[];
  readonly #found = new Map<string, Lookup>();

  constructor(source: Source) {
    const named = (key: ResourceKey, problem?: string): Named => ({ ...identityOf(key), key, problem });
    const templates = [...source.templates.values()];
    const helmHooks = templates.flatMap(({ variants }) => variants.flatMap(({ hooks = [] }) => hooks));
    const all = [
      ...helmHooks.map(({ manifest }) =>
        named(
          keyOfManifest(manifest),
          `${NEW_NAME}. Depend on its Chart, ${chartOf(manifest)?.replace('/', '/Chart/')}`,
        ),
      ),
      ...(source.chartOrder ?? []).map(({ chart }) => named(chartKeyOf(chart))),
      ...templates.map(({ key, variants }) => {
        const isHook = variants.every(({ manifest }) => syncPhasesOf(manifest).length > 0);
        return named(key, isHook ? `${NEW_NAME}. Depend on an object that comes after the hook` : undefined);
      }),
    ];
    this.#all = new Map(all.map((each) => [each.key, each]));
    this.#byName = groupBy(this.#all.values(), ({ name }) => name);
    this.#kinds = knownKinds(source, [CHART]);
  }

  has(key: ResourceKey): boolean {
    return this.#all.has(key);
  }

  /** An entry of `gitmada.io/depends-on`. `namespace` is that of the object or Chart that has the annotation. */
  find(entry: string, namespace: string | undefined): Lookup {
    return ensure(this.#found, `${namespace} ${entry}`, () => {
      const name = parseDependency(entry);
      if (!name) return { problem: 'is neither KIND/NAME nor NAMESPACE/KIND/NAME. Correct it' };
      return this.#find({ ...name, namespace: name.namespace ?? namespace });
    });
  }

  /** An entry of cli-utils' annotation: `GROUP/namespaces/NAMESPACE/KIND/NAME` or `GROUP/KIND/NAME`. */
  findForCliUtils(entry: string): Lookup {
    const [, group, namespace = '', kind, name] =
      /^([^/]*)\/(?:namespaces\/([^/]+)\/)?([^/]+)\/([^/]+)$/.exec(entry) ?? [];
    if (group === undefined)
      return { problem: 'is neither GROUP/namespaces/NAMESPACE/KIND/NAME nor GROUP/KIND/NAME. Correct it' };
    const found = this.#all.get(`${group}/${kind}/${namespace}/${name}`);
    return found ? lookupOf(found) : { problem: 'is not in the source. Add it, or remove the entry' };
  }

  #find(wanted: DependencyName): Lookup {
    const kinds = kindsNamed(wanted.kind, this.#kinds);
    if (kinds.length === 0) {
      const hint = didYouMean(
        wanted.kind.toLowerCase(),
        this.#kinds.flatMap(({ names }) => names),
      );
      return { problem: `has a kind that the source does not know.${hint} Correct it` };
    }
    const isOfKind = (each: Identity): boolean =>
      kinds.some(({ group, kind }) => group === each.group && kind === each.kind);
    const alike = (this.#byName.get(wanted.name) ?? []).filter(isOfKind);
    const matches = alike.filter(({ namespace }) => namespace === '' || namespace === wanted.namespace);
    // As with kubectl and `gitmada get`, the core group wins, and so does gitmada's own Chart.
    const preferred = matches.find(({ group }) => group === '' || group === CHART.group);
    const [match, other] = preferred ? [preferred] : matches;
    if (match && other)
      return {
        problem: `is in several API groups. Write ${match.kind}.${match.group} or ${other.kind}.${other.group}`,
      };
    if (match) return lookupOf(match);
    return { problem: `is not in the source.${this.#hint(wanted, alike[0], isOfKind)} Add it, or remove the entry` };
  }

  #hint(wanted: DependencyName, elsewhere: Named | undefined, isOfKind: (each: Identity) => boolean): string {
    const sameName =
      elsewhere ?? this.#byName.get(wanted.name)?.find(({ namespace }) => namespace === wanted.namespace);
    if (sameName) return ` Did you mean "${formatDependencies([sameName])}"?`;
    const near = [...this.#all.values()].filter(
      (each) => isOfKind(each) && ['', wanted.namespace].includes(each.namespace),
    );
    return didYouMean(
      wanted.name,
      near.map(({ name }) => name),
    );
  }
}

const lookupOf = ({ key, problem }: Named): Lookup => (problem === undefined ? { key } : { problem });

export type { SourceNames };

/** The names of a source as it was committed. */
export const namesIn = cachedPerObject((source: Source) => new SourceNames(source));
