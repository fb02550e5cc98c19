import { type ResourceKey, identityOf } from '../api/kubernetes/identity.js';
import type { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Source } from '../api/source/source.js';
import { ensure } from '../base/collections.js';
import { cachedPerObject } from '../decide/model/derived.js';
import { primaryManifest } from '../decide/model/manifests.js';
import { knownKinds } from '../kinds/kind-names.js';
import { overviewOf } from '../status/overview/overview.js';
import type { FleetObservation } from '../status/read/watcher.js';
import { headlineOf } from './headline.js';
import type { GridSnapshot } from './protocol.js';
import { worstFirst } from './row-group.js';
import { rowsOf } from './rows.js';

export function snapshotOf(observation: FleetObservation, overview = overviewOf(observation)): GridSnapshot {
  const { source, lastHeard } = observation;
  const declared = new Map(source.clusters.map((cluster) => [cluster.name, cluster]));
  const down = new Set(overview.concerns.flatMap(({ impact, clusters }) => (impact === 'Outage' ? clusters : [])));
  const clusters = overview.clusters.map(({ name, state }) => {
    const { labels, spec: { region, provider } = {} } = declared.get(name) ?? {};
    return {
      name,
      state: down.has(name) ? ('Outage' as const) : state,
      heardAt: lastHeard.get(name),
      labels: { ...(region && { region }), ...(provider && { provider }), ...labels },
    };
  });
  const sets = new Map<ClusterSet, number>();
  const texts = new Map<string, number>();
  const indexIn = <Key>(table: Map<Key, number>, key: Key): number => ensure(table, key, () => table.size);
  const rows = rowsOf(observation);
  const resources = [...rows].map(([key, groups]) => ({
    key,
    labels: labelsOf(source, key).map((label) => indexIn(texts, label)),
    groups: groups
      .toSorted(worstFirst)
      .map(
        ({ look, clusters: set, reason, message }) =>
          [look, indexIn(sets, set), indexIn(texts, reason), indexIn(texts, message)] as const,
      ),
  }));
  const columns = new Map(clusters.map(({ name }, index) => [name, index]));
  return {
    ...headlineOf(overview),
    sequence: overview.decision.sequence,
    clusters,
    sets: [...sets.keys()].map((set) => bitsOf(set, columns)),
    texts: [...texts.keys()],
    kinds: kindNames(source, [...rows.keys()]),
    resources,
  };
}

function labelsOf({ templates }: Source, key: ResourceKey): string[] {
  const template = templates.get(key);
  return Object.entries((template && primaryManifest(template).metadata.labels) ?? {}).map((pair) => pair.join('='));
}

const kindsOf = cachedPerObject((source: Source) => knownKinds(source));

function kindNames(source: Source, keys: readonly ResourceKey[]): GridSnapshot['kinds'] {
  const used = new Set(keys.map(identityOf).map(({ group, kind }) => `${group}/${kind}`));
  const entries = kindsOf(source).map(({ group, kind, names }) => [`${group}/${kind}`, names] as const);
  return Object.fromEntries(entries.filter(([kind]) => used.has(kind)));
}

/** Encodes a set of clusters as a base64 bitmap, with one bit for each column. */
function bitsOf({ names }: ClusterSet, columns: ReadonlyMap<string, number>): string {
  const bits = Buffer.alloc(Math.ceil(columns.size / 8));
  for (const name of names) {
    const index = columns.get(name);
    if (index !== undefined) bits[index >> 3] = (bits[index >> 3] ?? 0) | (1 << (index & 7));
  }
  return bits.reverse().toString('base64');
}
