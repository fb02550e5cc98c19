// Sets of clusters. A repository often selects clusters by labels without listing them, and the new source should go on
// doing so. So sets are intersected and subtracted as selectors, not as lists of names.
import type { LabelSelector, Requirement } from '../../api/kubernetes/selectors.js';
import type { ClusterAffinity } from '../../api/source/policy.js';
import { groupBy } from '../../base/collections.js';

/** Requirements that must all hold. The key `NAME` stands for the cluster's name. */
type Term = readonly Requirement[];
/** The clusters that meet any of the terms. No cluster meets two, because it would get each object twice. */
export type Target = readonly Term[];

const NAME = '';
export const EVERY_CLUSTER: Target = [[]];

export const named = (...names: string[]): Target => [[{ key: NAME, operator: 'In', values: names }]];

export function selectedBy({ matchLabels = {}, matchExpressions = [] }: LabelSelector): Target {
  const equal = Object.entries(matchLabels).map(([key, value]): Requirement => ({
    key,
    operator: 'In',
    values: [value],
  }));
  return simplify([...equal, ...matchExpressions]);
}

/** The requirements on one key, as at most two. Undefined if they contradict each other. */
function simplifyKey(key: string, all: Term): Term | undefined {
  const having = (wanted: Requirement['operator']): Requirement[] => all.filter(({ operator }) => operator === wanted);
  const [first, ...others] = having('In');
  const banned = [...new Set(having('NotIn').flatMap(({ values = [] }) => values))];
  const exists = having('Exists').slice(0, 1);
  if (having('DoesNotExist').length > 0)
    return first || exists.length > 0 ? undefined : [{ key, operator: 'DoesNotExist' }];
  if (!first) return banned.length > 0 ? [...exists, { key, operator: 'NotIn', values: banned }] : exists;
  const values = (first.values ?? []).filter(
    (value) => !banned.includes(value) && others.every((other) => other.values?.includes(value)),
  );
  return values.length > 0 ? [{ key, operator: 'In', values }] : undefined;
}

function simplify(term: Term): Target {
  const parts = [...groupBy(term, ({ key }) => key)].map(([key, all]) => simplifyKey(key, all));
  return parts.includes(undefined) ? [] : [parts.flatMap((part) => part ?? [])];
}

export function intersect(first: Target, second: Target): Target {
  return first.flatMap((a) => second.flatMap((b) => simplify([...a, ...b])));
}

export const overlaps = (first: Target, second: Target): boolean => intersect(first, second).length > 0;

const OPPOSITE = { In: 'NotIn', NotIn: 'In', Exists: 'DoesNotExist', DoesNotExist: 'Exists' } as const;
const MAX_TERMS = 10_000;

export function subtract(from: Target, taken: Target): Target {
  return taken.reduce((rest: Target, term) => {
    if (rest.length > MAX_TERMS) throw new Error('The cluster selectors overlap in too many ways. Simplify them.');
    // A cluster is outside a term if it fails the first requirement, or meets that and fails the second, and so on.
    const outside = term.map((each, index) => [
      ...term.slice(0, index),
      { ...each, operator: OPPOSITE[each.operator] },
    ]);
    return rest.flatMap((kept) => (overlaps([kept], [term]) ? intersect([kept], outside) : [kept]));
  }, from);
}

export function union(targets: readonly Target[]): Target {
  const terms = targets.reduce((all: Target, target) => [...all, ...subtract(target, all)], []);
  // Terms that differ only in the values of their single key read better as one.
  const keyOf = (term: Term): unknown => (term.length === 1 && term[0]?.operator === 'In' ? term[0].key : term);
  const joined = [...groupBy(terms, keyOf)].map(([key, alike]): Term => {
    const values = alike.flatMap(([only]) => only?.values ?? []);
    return typeof key === 'string' ? [{ key, operator: 'In', values }] : (key as Term);
  });
  return subtract(EVERY_CLUSTER, joined).length === 0 ? EVERY_CLUSTER : joined;
}

/** The names of the clusters, if the target lists them all. */
export function namesOf(target: Target): string[] | undefined {
  const lists = target.map(([only, more]) => !more && only?.key === NAME && only.operator === 'In' && only.values);
  return lists.every(Array.isArray) ? lists.flat() : undefined;
}

export function affinitiesOf(target: Target): ClusterAffinity[] {
  return target.map((term) => {
    const names = (wanted: Requirement['operator']): string[] | undefined =>
      term.find(({ key, operator }) => key === NAME && operator === wanted)?.values?.toSorted();
    const labels = term.filter(({ key }) => key !== NAME);
    const equal = labels.filter(({ operator, values }) => operator === 'In' && values?.length === 1);
    const rest = labels.filter((each) => !equal.includes(each));
    const labelSelector = {
      ...(equal.length > 0 && {
        matchLabels: Object.fromEntries(equal.map(({ key, values }) => [key, values?.[0] ?? ''])),
      }),
      ...(rest.length > 0 && { matchExpressions: rest }),
    };
    return { clusterNames: names('In'), exclude: names('NotIn'), ...(labels.length > 0 && { labelSelector }) };
  });
}
