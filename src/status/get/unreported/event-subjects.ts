import { type ResourceKey, identityOf, keyOf } from '../../../api/kubernetes/identity.js';
import { matchesQuery } from '../../../api/kubernetes/label-query.js';
import type { Binding } from '../../../api/ledger/ledger.js';
import { chartParts } from '../../objects/chart-parts.js';
import { resolveKind, resolveList } from '../kind-names.js';
import type { ListingContext } from '../row.js';
import type { RowQuery } from '../select.js';
import { unreportedKind } from './kinds.js';
import { ownersOf, podLabels } from './workloads.js';

/** The resources that `get events` is asked about. */
export interface EventSubjects {
  readonly bindings: readonly Binding[];
  /** Also true for a resource that has been deleted. It has no binding, but its key tells its kind and name. */
  readonly has: (key: ResourceKey) => boolean;
}

/** The query's name is `NAME` or `KIND/NAME`, of a resource, a Chart or a pod. */
export function eventSubjects(query: RowQuery, { fleet, source }: ListingContext): EventSubjects {
  const { namespace, selector } = query;
  const [, word, name] = /^(?:([^/]+)\/)?(.+)$/s.exec(query.name ?? '') ?? [];
  const isChart = word !== undefined && resolveList(word) === 'charts';
  const kind = word === undefined || isChart || unreportedKind(word, source) ? undefined : resolveKind(word, source);
  const fits = (key: ResourceKey): boolean => {
    const identity = identityOf(key);
    const isOfKind = !kind || (identity.kind === kind.kind && identity.group === kind.group);
    return !isChart && isOfKind && (namespace ?? identity.namespace) === identity.namespace;
  };
  const candidates = [...fleet.ledger.bindings]
    .filter(([key, binding]) => fits(key) && (!selector || matchesQuery(selector, podLabels(binding, source))))
    .map(([, binding]) => binding);
  const ofCharts = (name !== undefined && (isChart || word === undefined) ? chartParts(source, fleet.ledger) : [])
    .filter((chart) => chart.name === name && (namespace ?? chart.namespace) === chart.namespace)
    .flatMap(({ bindings }) => bindings);
  const bindings = name === undefined ? candidates : [...ownersOf(name, candidates), ...ofCharts];
  const keys = new Set(bindings.map(({ resource }) => keyOf(resource)));
  const isNamed = (key: ResourceKey): boolean => name === undefined || identityOf(key).name === name;
  return { bindings, has: (key) => keys.has(key) || (!selector && fits(key) && isNamed(key)) };
}
