import { type Manifest, describeResource, refOf } from '../../api/kubernetes/identity.js';
import type { ResourceSelector } from '../../api/source/policy.js';
import { ensure } from '../../base/collections.js';
import { stringAt } from '../../base/json.js';
import { suggest } from '../../base/suggest.js';
import { selectorPrecision } from '../../scheduler/claim.js';

/**
 * Suggesting a name for a misspelt selector reads the name of every object of the kind, so only this many such searches
 * are made for one source.
 */
const NAME_SEARCHES = 10;
/**
 * A near miss is an object that a selector would match, but for one field. The searches for them may test this many
 * objects in total. After that, each search tests only TRIES_OVER_BUDGET objects.
 */
const TRIES = 200_000;
const TRIES_OVER_BUDGET = 3;
const MAX_LABELS = 20;

/** An index that finds the objects which a selector matches, and the objects which it nearly matches. */
export class TemplateFinder {
  #nameSearches = NAME_SEARCHES;
  #tries = TRIES;

  static of(manifests: readonly Manifest[]): TemplateFinder {
    const byTrait = new Map<string, Manifest[]>();
    for (const manifest of manifests) {
      const { namespace, name, labels = {} } = manifest.metadata;
      const traits = [
        `apiVersion ${manifest.apiVersion}`,
        `kind ${manifest.kind}`,
        `namespace ${namespace ?? ''}`,
        `name ${name}`,
        ...Object.entries(labels).flatMap(([key, value]) => [`label ${key}`, `label ${key}=${value}`]),
      ];
      for (const trait of traits) ensure(byTrait, trait, (): Manifest[] => []).push(manifest);
    }
    return new TemplateFinder(manifests, byTrait, new Set(manifests.map(({ kind }) => kind)));
  }

  private constructor(
    private readonly manifests: readonly Manifest[],
    /** The objects that have each trait, such as a given name or label. */
    private readonly byTrait: ReadonlyMap<string, readonly Manifest[]>,
    private readonly kinds: ReadonlySet<string>,
  ) {}

  find(selector: ResourceSelector): Manifest | undefined {
    return this.#candidates(selector).find((manifest) => selectorPrecision(selector, manifest) > 0);
  }

  /** One sentence for each object found that would match, but for one field of the selector. */
  nearMisses(selector: ResourceSelector): string[] {
    const near = (change: Partial<ResourceSelector>, difference: (found: Manifest) => string): string[] => {
      const found = this.#findWithinBudget({ ...selector, ...change });
      return found ? [`${describeResource(refOf(found))} ${difference(found)}.`] : [];
    };
    const kind = this.kinds.has(selector.kind) ? undefined : suggest(selector.kind, this.kinds);
    const misses = [
      ...near({ apiVersion: '*' }, ({ apiVersion }) => `has apiVersion ${apiVersion}`),
      ...(kind === undefined ? [] : near({ kind }, () => `spells its kind "${kind}"`)),
      ...near({ namespace: undefined }, ({ metadata }) =>
        metadata.namespace === undefined
          ? 'has no namespace, so only a cluster-scoped policy can select it, with a selector that has no namespace'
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
    return (this.#tries > 0 ? candidates : candidates.slice(0, TRIES_OVER_BUDGET)).find((manifest) => {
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

  /** The shortest indexed list that is sure to include every match. The caller still has to test each object. */
  #candidates({ apiVersion, kind, namespace, name, labelSelector }: ResourceSelector): readonly Manifest[] {
    const having = (trait: string): readonly Manifest[] => this.byTrait.get(trait) ?? [];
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

/**
 * Looser versions of a selector: for each of its labels, one that accepts any value, and one that wants the label
 * absent.
 */
function relaxedLabels({
  name,
  labelSelector,
}: ResourceSelector): (Pick<ResourceSelector, 'labelSelector'> & { key: string })[] {
  const { matchLabels = {}, matchExpressions = [] } = (name ? undefined : labelSelector) ?? {};
  const keys = [...new Set([...Object.keys(matchLabels), ...matchExpressions.map(({ key }) => key)])];
  // Skip `DoesNotExist` for a selector with only one label: every object without that label would count as a near miss.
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
