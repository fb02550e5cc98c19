import { type Manifest, describeResource, refOf } from '../../api/kubernetes/identity.js';
import type { ResourceSelector } from '../../api/source/policy.js';
import { ensure } from '../../base/collections.js';
import { stringAt } from '../../base/json.js';
import { suggest } from '../../base/suggest.js';
import { selectorPrecision } from '../../scheduler/claim.js';

/** A search for similar names reads every name of a kind, so only this many are made. */
const NAME_SEARCHES = 10;
/** Once the other searches have tried this many objects between them, each tries only a few. */
const TRIES = 200_000;
const FEW = 3;
const MAX_LABELS = 20;

/** Finds the objects of a selector without trying each one, and those that it nearly selects. */
export class TemplateFinder {
  /** The objects that have each trait, such as a name or a label. */
  readonly #byTrait = new Map<string, Manifest[]>();
  readonly #kinds: ReadonlySet<string>;
  #nameSearches = NAME_SEARCHES;
  #tries = TRIES;

  constructor(private readonly manifests: readonly Manifest[]) {
    this.#kinds = new Set(manifests.map(({ kind }) => kind));
    for (const manifest of manifests) {
      const { namespace, name, labels = {} } = manifest.metadata;
      const traits = [
        `apiVersion ${manifest.apiVersion}`,
        `kind ${manifest.kind}`,
        `namespace ${namespace ?? ''}`,
        `name ${name}`,
        ...Object.entries(labels).flatMap(([key, value]) => [`label ${key}`, `label ${key}=${value}`]),
      ];
      for (const trait of traits) ensure(this.#byTrait, trait, (): Manifest[] => []).push(manifest);
    }
  }

  find(selector: ResourceSelector): Manifest | undefined {
    return this.#candidates(selector).find((manifest) => selectorPrecision(selector, manifest) > 0);
  }

  /** Sentences on objects that differ from the selector in one respect. */
  nearMisses(selector: ResourceSelector): string[] {
    const near = (change: Partial<ResourceSelector>, difference: (found: Manifest) => string): string[] => {
      const found = this.#findWithinBudget({ ...selector, ...change });
      return found ? [`${describeResource(refOf(found))} ${difference(found)}.`] : [];
    };
    const kind = this.#kinds.has(selector.kind) ? undefined : suggest(selector.kind, this.#kinds);
    const misses = [
      ...near({ apiVersion: '*' }, ({ apiVersion }) => `has apiVersion ${apiVersion}`),
      ...(kind === undefined ? [] : near({ kind }, () => `spells its kind "${kind}"`)),
      ...near({ namespace: undefined }, ({ metadata }) =>
        metadata.namespace === undefined
          ? 'has no namespace, so it takes a cluster-scoped policy that names none'
          : 'is in another namespace',
      ),
      ...relaxedLabels(selector)
        .flatMap(({ key, labelSelector }) =>
          near({ labelSelector }, ({ metadata }) => {
            const value = stringAt(metadata.labels, key);
            return value === undefined ? `lacks the label ${key}` : `has the label ${key}=${value}`;
          }),
        )
        .slice(0, 2),
    ];
    const name = misses.length === 0 ? this.#similarName(selector) : undefined;
    return name === undefined ? misses : near({ name }, () => 'has a similar name');
  }

  #findWithinBudget(selector: ResourceSelector): Manifest | undefined {
    const candidates = this.#candidates(selector);
    return (this.#tries > 0 ? candidates : candidates.slice(0, FEW)).find((manifest) => {
      this.#tries--;
      return selectorPrecision(selector, manifest) > 0;
    });
  }

  #similarName({ name, labelSelector, ...rest }: ResourceSelector): string | undefined {
    if (name === undefined || this.#nameSearches-- <= 0) return undefined;
    const others = this.#candidates(rest).filter((manifest) => selectorPrecision(rest, manifest) > 0);
    return suggest(
      name,
      others.map(({ metadata }) => metadata.name),
    );
  }

  /** The shortest list that holds every match. */
  #candidates({ apiVersion, kind, namespace, name, labelSelector }: ResourceSelector): readonly Manifest[] {
    const having = (trait: string): readonly Manifest[] => this.#byTrait.get(trait) ?? [];
    const { matchLabels = {}, matchExpressions = [] } = (name ? undefined : labelSelector) ?? {};
    return [
      ...Object.entries({ apiVersion, kind, namespace, name }).flatMap(([field, value]) =>
        value === undefined || (value === '*' && field !== 'name') ? [] : [having(`${field} ${value}`)],
      ),
      ...Object.entries(matchLabels).map(([key, value]) => having(`label ${key}=${value}`)),
      ...matchExpressions.flatMap(({ key, operator, values = [] }) => {
        if (operator === 'In')
          return [([] as Manifest[]).concat(...values.map((value) => having(`label ${key}=${value}`)))];
        return operator === 'Exists' ? [having(`label ${key}`)] : [];
      }),
    ].reduce((shortest, list) => (list.length < shortest.length ? list : shortest), this.manifests);
  }
}

/** For each label that a selector asks about, the selector with any value of it, and then without it. */
function relaxedLabels({
  name,
  labelSelector,
}: ResourceSelector): (Pick<ResourceSelector, 'labelSelector'> & { key: string })[] {
  const { matchLabels = {}, matchExpressions = [] } = (name ? undefined : labelSelector) ?? {};
  const keys = [...new Set([...Object.keys(matchLabels), ...matchExpressions.map(({ key }) => key)])];
  // With one label, every object that lacks it would count as near.
  const operators = keys.length > 1 ? (['Exists', 'DoesNotExist'] as const) : (['Exists'] as const);
  return operators.flatMap((operator) =>
    keys.slice(0, MAX_LABELS).map((key) => ({
      key,
      labelSelector: {
        matchLabels: Object.fromEntries(Object.entries(matchLabels).filter(([other]) => other !== key)),
        matchExpressions: [...matchExpressions.filter((other) => other.key !== key), { key, operator }],
      },
    })),
  );
}
