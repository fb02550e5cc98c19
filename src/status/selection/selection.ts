// `-n`, `-l`, `--cluster` and `KIND/NAME` of `gitmada status` and `gitmada wait`.
import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { type LabelQuery, matchesQuery } from '../../api/kubernetes/label-query.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import { didYouMean } from '../../base/suggest.js';
import { UsageError } from '../../base/usage-error.js';
import { shortList } from '../../base/words.js';
import { resolveList } from '../get/kind-names.js';
import { unplacedResources } from '../overview/unplaced.js';
import { placementStatus } from '../progress/placement-status.js';
import type { ResourceStatus } from '../progress/resource-status.js';
import type { FleetObservation } from '../read/watcher.js';
import { type Candidate, SelectionError, candidatesOf, namesOfKind } from './candidates.js';

export interface KindAndName {
  /** The kind, as the user wrote it. */
  readonly word: string;
  readonly name: string;
}

/** A resource must be one of `names`, if there are any, and meet every other condition. */
export interface Selection {
  readonly names?: readonly KindAndName[];
  readonly namespace?: string;
  readonly selector?: LabelQuery;
  readonly clusters?: readonly string[];
}

/** The part of the fleet that a selection chooses. */
export interface Selected {
  /** Such as `deploy/web on eu-1`. */
  readonly description: string;
  readonly statuses: readonly ResourceStatus[];
  readonly clusters: ClusterSet;
  readonly rollouts: readonly string[];
}

export function parseKindAndName(text: string): KindAndName {
  const [word = '', name = '', ...rest] = text.split('/');
  if (word !== '' && name !== '' && rest.length === 0) return { word, name };
  throw new UsageError(`"${text}" is not KIND/NAME. Write deploy/web, for example, and give the namespace with -n.`);
}

/**
 * Undefined if the selection is the whole fleet. Throws a SelectionError if it matches nothing. A resource that was
 * deleted by the commit `since`, or by a later one, still matches. The default is the commit in force.
 */
export function select(observation: FleetObservation, given: Selection, since?: string): Selected | undefined {
  const selection = withClustersApart(given);
  const { names, namespace, selector } = selection;
  const choosesResources = names.length > 0 || namespace !== undefined || selector.length > 0;
  if (!choosesResources && selection.clusters.length === 0) return undefined;
  const asked = chosenClusters(selection.clusters, observation.fleet.clusters);
  const description = describe(selection);
  const candidates = candidatesOf(observation, since);
  const chosen = choosesResources ? chosenResources(candidates, selection, observation) : candidates;
  const everywhere = statusesOf(chosen, selection, observation);
  const statuses = everywhere.flatMap((status) => onClusters(status, asked));
  if (choosesResources && statuses.length === 0 && everywhere.length > 0) {
    const others = clustersOf(everywhere.flatMap(({ groups }) => groups));
    throw new SelectionError(`Nothing matches ${description}. It is placed on ${others.toString()}.`);
  }
  const keys = new Set(statuses.map(({ key }) => key));
  return {
    description,
    statuses,
    clusters: choosesResources ? clustersOf(statuses.flatMap(({ groups }) => groups)) : asked,
    rollouts: [...new Set(chosen.flatMap(({ key, rollout }) => (rollout && keys.has(key) ? rollout : [])))],
  };
}

type FullSelection = Required<Omit<Selection, 'namespace'>> & Pick<Selection, 'namespace'>;

/** `cluster/eu-1` means `--cluster eu-1`. */
function withClustersApart({ names = [], namespace, selector = [], clusters = [] }: Selection): FullSelection {
  const isCluster = ({ word }: KindAndName): boolean => resolveList(word) === 'clusters';
  return {
    names: names.filter((each) => !isCluster(each)),
    namespace,
    selector,
    clusters: [...clusters, ...names.filter(isCluster).map(({ name }) => name)],
  };
}

function describe({ names, namespace, selector, clusters }: FullSelection): string {
  const listed = shortList(
    names.map(({ word, name }) => `${word}/${name}`),
    3,
  );
  const parts = [
    names.length === 1 ? listed : names.length > 1 ? `each of ${listed}` : 'everything',
    selector.length > 0 && 'with those labels',
    namespace !== undefined && `in the namespace ${namespace}`,
    clusters.length > 0 && `on ${ClusterSet.of(clusters).toString()}`,
  ];
  return parts.filter(Boolean).join(' ');
}

function chosenClusters(names: readonly string[], all: ClusterSet): ClusterSet {
  const unknown = names.find((name) => !all.has(name));
  if (unknown === undefined) return names.length > 0 ? ClusterSet.of(names) : all;
  throw new SelectionError(`The fleet has no cluster "${unknown}".${didYouMean(unknown, all.names)}`);
}

function chosenResources(
  candidates: readonly Candidate[],
  { names, namespace, selector }: FullSelection,
  observation: FleetObservation,
): Candidate[] {
  const keys = new Set(names.flatMap((each) => keysNamed(each, namespace, candidates, observation)));
  const found = candidates.filter((each) =>
    names.length > 0 ? keys.has(each.key) : namespace === undefined || namespacesOf(each).includes(namespace),
  );
  if (found.length === 0 && namespace !== undefined) {
    const hint = didYouMean(namespace, candidates.flatMap(namespacesOf));
    throw new SelectionError(`The fleet has nothing in the namespace "${namespace}".${hint}`);
  }
  const labelled = selector.length > 0 ? found.filter((each) => hasLabels(each, selector)) : found;
  if (labelled.length > 0) return labelled;
  const where = namespace === undefined ? '' : ` in the namespace ${namespace}`;
  throw new SelectionError(`No resource${where} matches the label selector.${suggestLabels(selector, found)}`);
}

/** As in kubectl, a name of a cluster-scoped kind ignores `-n`. Without `-n`, the name matches in every namespace. */
function keysNamed(
  { word, name }: KindAndName,
  namespace: string | undefined,
  candidates: readonly Candidate[],
  observation: FleetObservation,
): ResourceKey[] {
  const all = namesOfKind(word, candidates, observation);
  const named = all.filter((each) => each.name === name);
  const found = named.filter((each) => namespace === undefined || [namespace, ''].includes(each.namespace));
  if (found.length > 0) return found.map(({ key }) => key);
  const where = namespace === undefined ? '' : ` in the namespace ${namespace}`;
  const hint = named[0]
    ? ` Did you mean -n ${named[0].namespace}?`
    : didYouMean(
        name,
        all.map((each) => each.name),
      ) || ` "gitmada get ${word}" lists the names.`;
  throw new SelectionError(`The fleet has no ${word}/${name}${where}.${hint}`);
}

/** A resource is in its own namespace and its Chart's. A Namespace is in itself. */
function namespacesOf({ group, kind, namespace, name, chart }: Candidate): string[] {
  const own = group === '' && kind === 'Namespace' ? name : namespace;
  return [own, chart?.metadata.namespace ?? ''].filter(Boolean);
}

const labelSetsOf = ({ manifest, chart }: Candidate): Record<string, string>[] =>
  [manifest, chart].filter((each) => each !== undefined).map(({ metadata }) => metadata.labels ?? {});

/** A resource has its own labels and its Chart's. So a term that excludes a label must hold for both. */
function hasLabels(candidate: Candidate, selector: LabelQuery): boolean {
  const sets = labelSetsOf(candidate);
  const holds = (term: LabelQuery[number]): boolean => {
    const matches = (labels: Record<string, string>): boolean => matchesQuery([term], labels);
    return term.operator === 'NotIn' || term.operator === 'DoesNotExist' ? sets.every(matches) : sets.some(matches);
  };
  return sets.length > 0 && selector.every(holds);
}

function suggestLabels(selector: LabelQuery, candidates: readonly Candidate[]): string {
  const labels = candidates.flatMap(labelSetsOf).flatMap((each) => Object.entries(each));
  const missed = selector.find((term) => !candidates.some((each) => hasLabels(each, [term])));
  const value = missed && 'values' in missed ? missed.values?.[0] : undefined;
  const known = new Set(labels.map((pair) => (value === undefined ? pair[0] : pair.join('='))));
  const hint = missed && didYouMean(value === undefined ? missed.key : `${missed.key}=${value}`, [...known]);
  return hint ? hint : ` The labels in use include ${shortList([...known].sort(), 5) || 'none'}.`;
}

function statusesOf(
  chosen: readonly Candidate[],
  { names, namespace, selector }: FullSelection,
  { statuses, source, fleet }: FleetObservation,
): ResourceStatus[] {
  const keys = new Set(chosen.map(({ key }) => key));
  const isNamed = (key: ResourceKey): boolean => names.some(({ name }) => name === identityOf(key).name);
  const found = statuses.flatMap((status) => {
    const { key, binding } = status;
    if (binding?.firedBy === undefined) return keys.has(key) ? status : [];
    // A Job that a CronJob fired is shown with that CronJob, but counts only if it is asked for by name.
    if (keys.has(key) && isNamed(key)) return { ...status, binding: { ...binding, firedBy: undefined } };
    return keys.has(key) || keys.has(binding.firedBy) ? status : [];
  });
  if (names.length === 0 && namespace === undefined && selector.length === 0) return found;
  // Nothing would be left to wait for, so a resource that goes to no cluster must not pass for healthy.
  const unplaced = unplacedResources(source, fleet.ledger).filter(
    ({ key }) => keys.has(key) && (names.length > 0 || found.every(({ binding }) => binding?.everywhere)),
  );
  return [
    ...found,
    ...unplaced.map(({ key, message }) => ({
      key,
      groups: [{ ...placementStatus('Held', false, 'NotPlaced', message), final: true, clusters: ClusterSet.EMPTY }],
    })),
  ];
}

function onClusters(status: ResourceStatus, clusters: ClusterSet): ResourceStatus[] {
  const groups = status.groups.flatMap((group) => {
    const kept = group.clusters.intersect(clusters);
    return kept.size > 0 || group.clusters.size === 0 ? { ...group, clusters: kept } : [];
  });
  return groups.length > 0 ? [{ ...status, groups }] : [];
}
