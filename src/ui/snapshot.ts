import { identityOf } from '../api/kubernetes/identity.js';
import type { ClusterSet } from '../api/ledger/cluster-set.js';
import { ensure } from '../base/collections.js';
import { overviewOf } from '../status/overview/overview.js';
import { describeCounts, describeHeadline } from '../status/overview/text.js';
import type { FleetObservation } from '../status/read/watcher.js';
import { describeResources, nameClusters } from '../status/subjects.js';
import type { GridSnapshot } from './protocol.js';

const NOTICE_LIMIT = 40;

export function snapshotOf(observation: FleetObservation): GridSnapshot {
  const overview = overviewOf(observation);
  const { progress, concerns, decision, rollouts } = overview;
  const declared = new Map(observation.source.clusters.map((cluster) => [cluster.name, cluster]));
  const clusters = overview.clusters.map(({ name, state }) => {
    const { labels, spec: { region, provider } = {} } = declared.get(name) ?? {};
    return {
      name,
      state,
      heardAt: observation.lastHeard.get(name),
      labels: { ...(region && { region }), ...(provider && { provider }), ...labels },
    };
  });
  const sets = new Map<ClusterSet, number>();
  const messages = new Map<string, number>();
  const indexIn = <Key>(table: Map<Key, number>, key: Key): number => ensure(table, key, () => table.size);
  const resources = observation.statuses.map(({ key, binding, groups }) => {
    const { kind, namespace, name } = identityOf(key);
    const counted = binding?.run === undefined ? (binding?.released ?? []) : [];
    return {
      key,
      kind,
      namespace,
      name,
      groups: groups.map(
        (group) => [group.state, indexIn(sets, group.clusters), indexIn(messages, group.message)] as const,
      ),
      replicas: counted.flatMap((group) =>
        group.replicas === undefined ? [] : [[group.replicas, indexIn(sets, group.clusters)] as const],
      ),
    };
  });
  const columns = new Map(clusters.map(({ name }, index) => [name, index]));
  return {
    headline: describeHeadline(overview),
    state: progress.failed ? 'Failed' : progress.healthy ? 'Healthy' : 'Progressing',
    counts: describeCounts(progress),
    sequence: decision.sequence,
    clusters,
    sets: [...sets.keys()].map((set) => bitsOf(set, columns)),
    messages: [...messages.keys()],
    resources,
    rollouts: rollouts.map(({ name, state, stage, message }) => ({
      state,
      subject: [name, stage].filter(Boolean).join(' · '),
      message,
    })),
    notices: concerns.slice(0, NOTICE_LIMIT).map(({ state, message, resources: keys, clusters: names }) => ({
      state,
      subject: [describeResources(keys), nameClusters(names)].filter(Boolean).join(' on '),
      message,
      resource: keys[0],
      cluster: keys.length === 0 || names.length === 1 ? names[0] : undefined,
    })),
    noticesLeftOut: Math.max(0, concerns.length - NOTICE_LIMIT),
  };
}

/** Encodes a set of clusters as a base64 bitmap, with one bit for each column. */
function bitsOf({ names }: ClusterSet, columns: ReadonlyMap<string, number>): string {
  const bits = Buffer.alloc(Math.ceil(columns.size / 8));
  for (const name of names) {
    const index = columns.get(name);
    if (index !== undefined) bits[index >> 3] = (bits[index >> 3] ?? 0) | (1 << (index & 7));
  }
  return bits.toString('base64');
}
