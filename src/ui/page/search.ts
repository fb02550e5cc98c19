// The page's search. Commas separate alternatives, and all words of an alternative must match. A word may match the
// resource, the cluster or the cause of a cell.
import type { CellGroup, ClusterColumn, GridSnapshot, ResourceRow } from '../protocol.js';
import { ALL, type ClusterBits, NONE, bitsWhere } from './cluster-bits.js';
import { LOOKS, stateOf } from './looks.js';
import { nameOf } from './words.js';

/** What one word matches. */
interface Term {
  readonly rows: ReadonlySet<ResourceRow>;
  readonly clusters: ClusterBits;
  readonly causes: ReadonlySet<CellGroup>;
}

type Searched = Pick<GridSnapshot, 'resources' | 'clusters' | 'texts' | 'kinds'>;

/** A shorter word is a part of too many names. If it is a whole name, it stands for that alone. */
const SHORTEST_PART = 3;

const lower = (text = ''): string => text.toLowerCase();

const alternativesOf = (query: string): string[][] =>
  lower(query)
    .split(',')
    .map((part) => part.split(/\s+/).filter(Boolean))
    .filter((words) => words.length > 0);

export const labelOf = ({ labels }: ClusterColumn, key: string): string =>
  Object.hasOwn(labels, key) ? (labels[key] ?? '') : '';

export class Search {
  readonly #alternatives: readonly (readonly Term[])[];
  readonly #words: readonly string[];

  constructor(snapshot: Searched, query: string) {
    const alternatives = alternativesOf(query);
    this.#alternatives = alternatives.map((words) => words.map((word) => termOf(word, snapshot)));
    this.#words = alternatives.flat();
  }

  get isEmpty(): boolean {
    return this.#words.length === 0;
  }

  /** The clusters on which the row matches, given that it has one of these statuses. */
  clustersFor(row: ResourceRow | undefined, groups: readonly CellGroup[]): ClusterBits {
    if (this.isEmpty) return ALL;
    const bitsOf = ({ rows, causes, clusters }: Term): ClusterBits =>
      (row && rows.has(row)) || groups.some((group) => causes.has(group)) ? ALL : clusters;
    return this.#alternatives.reduce((any, terms) => any | terms.reduce((all, term) => all & bitsOf(term), ALL), NONE);
  }

  /** A word is the row's whole name, so the row is more likely what was meant than one that only contains the word. */
  names({ key }: ResourceRow): boolean {
    return this.#words.some((word) => lower(key).endsWith(`/${word.slice(word.lastIndexOf('/') + 1)}`));
  }
}

/** The same search, over clusters alone. */
export const searchClusters = (clusters: GridSnapshot['clusters'], query: string): ClusterBits =>
  new Search({ clusters, resources: [], texts: [], kinds: {} }, query).clustersFor(undefined, []);

const isEmpty = ({ rows, clusters, causes }: Term): boolean => rows.size + causes.size === 0 && clusters === NONE;

function termOf(word: string, snapshot: Searched): Term {
  if (word.includes('=')) return labelTerm(word, snapshot);
  if (word.includes('/')) return orInMessages(pathTerm(word, snapshot), word, snapshot);
  const exact = wordTerm(word, snapshot, (text) => lower(text) === word);
  // `edge-1` is not meant to find `edge-10` too.
  const namesCluster = snapshot.clusters.some((each) => [each.name, lower(labelOf(each, 'region'))].includes(word));
  if (namesCluster || (word.length < SHORTEST_PART && !isEmpty(exact))) return exact;
  return orInMessages(
    wordTerm(word, snapshot, (text) => lower(text).includes(word)),
    word,
    snapshot,
  );
}

function wordTerm(word: string, snapshot: Searched, matches: (text: string) => boolean): Term {
  const { clusters, texts } = snapshot;
  const isRow = ({ key }: ResourceRow): boolean => {
    const { kind, namespace, name } = nameOf(key);
    return [name, namespace, kind].some(matches) || isKind(word, key, snapshot);
  };
  const isCluster = (cluster: ClusterColumn): boolean =>
    [cluster.name, labelOf(cluster, 'region')].some(matches) ||
    Object.values(cluster.labels)
      .map((each) => lower(each))
      .includes(word);
  // A state matches from its start only, so that "healthy" does not find Unhealthy.
  const isCause = ([look, , reason]: CellGroup): boolean => {
    const states = [look, stateOf(look), ...LOOKS[look].label.split(' ')];
    const code = texts[reason] ?? '';
    if (word.length < SHORTEST_PART) return false;
    return states.some((state) => lower(state) === word) || (matches(code) && code !== stateOf(look));
  };
  return {
    rows: rowsWhere(snapshot, isRow),
    clusters: bitsWhere(clusters, isCluster),
    causes: causesWhere(snapshot, isCause),
  };
}

/** `KIND/NAME`, `NAMESPACE/NAME`, `KIND/NAMESPACE/NAME` or `cluster/NAME`. The name may be a part of the real one. */
function pathTerm(word: string, snapshot: Searched): Term {
  const [first = '', ...rest] = word.split('/');
  const part = rest.pop() ?? '';
  const isRow = ({ key }: ResourceRow): boolean => {
    const { namespace, name } = nameOf(lower(key));
    if (!name.includes(part)) return false;
    if (rest.length === 0) return isKind(first, key, snapshot) || namespace === first;
    return lower(key) === word || (isKind(first, key, snapshot) && rest.join('/') === namespace);
  };
  const clusters = ['cluster', 'clusters'].includes(first)
    ? termOf(part, { ...snapshot, resources: [] }).clusters
    : NONE;
  return { rows: rowsWhere(snapshot, isRow), clusters, causes: new Set() };
}

/** `key=value` for resources and clusters. `key=` finds the clusters without that label. */
function labelTerm(word: string, snapshot: Searched): Term {
  const isLabelled = ({ labels }: ClusterColumn): boolean => {
    const pairs = Object.entries(labels).flatMap(([key, value]) => (value ? lower(`${key}=${value}`) : []));
    return word.endsWith('=') ? !pairs.some((pair) => pair.startsWith(word)) : pairs.includes(word);
  };
  const rows = rowsWhere(snapshot, ({ labels }) => labels.some((index) => lower(snapshot.texts[index]) === word));
  return { rows, clusters: bitsWhere(snapshot.clusters, isLabelled), causes: new Set() };
}

/** Messages are searched last, because "web" is meant to find the Deployment and not every failing webhook. */
function orInMessages(term: Term, word: string, snapshot: Searched): Term {
  if (!isEmpty(term)) return term;
  const found = snapshot.texts.map((text) => lower(text).includes(word));
  return { ...term, causes: causesWhere(snapshot, ([, , , message]) => found[message] === true) };
}

/** Whether kubectl takes the word for the resource's kind: `deploy`, `Deployment` or `deployments.apps`. */
function isKind(word: string, key: string, { kinds }: Searched): boolean {
  const { group, kind } = nameOf(key);
  const names = kinds[`${group}/${kind}`] ?? [lower(kind)];
  return names.some((name) => word === name || word === `${name}.${group}`);
}

const rowsWhere = ({ resources }: Searched, test: (row: ResourceRow) => boolean): Set<ResourceRow> =>
  new Set(resources.filter(test));

const causesWhere = ({ resources }: Searched, test: (group: CellGroup) => boolean): Set<CellGroup> =>
  new Set(resources.flatMap(({ groups }) => groups.filter(test)));
