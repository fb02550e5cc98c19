import type { ResourceKey } from '../api/kubernetes/identity.js';
import { type Binding, objectKeyOf } from '../api/ledger/ledger.js';
import type { WorkReport } from '../api/protocol/report.js';
import { ensure, groupBy, sum } from '../base/collections.js';
import type { ShareStatus } from '../status/features/jobs.js';
import { liveReplicas } from '../status/progress/live-replicas.js';
import type { FleetObservation } from '../status/read/watcher.js';
import type { LiveCount, LiveCounts } from './protocol.js';

type Observed = Pick<FleetObservation, 'fleet' | 'silent'>;

/** Returns a function that tells what one cluster reports about the resource's pods, or about the Job's completions. */
export function counterOf(observed: Observed, key: ResourceKey): (cluster: string) => LiveCount | undefined {
  const { fleet } = observed;
  const binding = fleet.ledger.bindings.get(key);
  const run = fleet.runOf(binding);
  if (!binding) return () => undefined;
  if (!run) return (cluster) => podCount(observed, binding, cluster);
  const shares = groupBy(fleet.shares(run), ({ cluster }) => cluster);
  return (cluster) => completionCount(observed, cluster, shares.get(cluster));
}

/** The counts of some cells. Cells with equal counts are listed together. */
export function liveCounts(observed: Observed, keys: readonly ResourceKey[], clusters: readonly string[]): LiveCounts {
  const counts = new Map<string, LiveCount & { cells: Map<ResourceKey, string[]> }>();
  for (const key of keys) {
    const countOn = counterOf(observed, key);
    for (const cluster of clusters) {
      const count = countOn(cluster);
      const cells =
        count && ensure(counts, count.long, () => ({ ...count, cells: new Map<ResourceKey, string[]>() })).cells;
      if (cells) ensure(cells, key, (): string[] => []).push(cluster);
    }
  }
  return [...counts.values()].map((count) => ({ ...count, cells: [...count.cells] }));
}

/** Nothing tells whether a leaving cluster has fallen silent, so its counts are not called live either. */
function qualified({ fleet, silent }: Observed, cluster: string, count: LiveCount): LiveCount {
  const isLive = fleet.clusters.has(cluster) && !silent.has(cluster);
  return isLive ? count : { short: '', long: `${count.long}, at the last report` };
}

function completionCount(
  observed: Observed,
  cluster: string,
  shares: readonly ShareStatus[] | undefined,
): LiveCount | undefined {
  if (!shares) return undefined;
  const short = `${sum(shares.map(({ succeeded }) => succeeded))}/${sum(shares.map(({ completions }) => completions))}`;
  return qualified(observed, cluster, { short, long: `${short} completions` });
}

function podCount(observed: Observed, binding: Binding, cluster: string): LiveCount | undefined {
  const group = binding.released.find(({ clusters }) => clusters.has(cluster));
  if (!group) return undefined;
  const assigned = group.replicas;
  const entry = observed.fleet.reportOf(cluster)?.works.get(objectKeyOf(binding, group));
  const count = entry && reportedCount(entry, assigned, binding);
  if (!count) return assigned === undefined ? undefined : { short: '', long: `${assigned} assigned, no live count` };
  const isCurrent = entry.work === group.work.id;
  return qualified(observed, cluster, isCurrent ? count : { ...count, long: `${count.long}, before the update` });
}

function reportedCount(entry: WorkReport, assigned: number | undefined, { resource }: Binding): LiveCount | undefined {
  const live = liveReplicas(entry, assigned, resource);
  if (!live) return undefined;
  const { ready, wanted } = live;
  // An older agent does not say how many pods an unhealthy workload wants, and an autoscaler may have changed that.
  if (entry.wanted === undefined && entry.health !== 'Healthy' && assigned !== undefined)
    return { short: `${ready}/?`, long: `${ready} ready (${assigned} assigned)` };
  const short = `${ready}/${wanted}`;
  return { short, long: `${short} ready${(assigned ?? wanted) === wanted ? '' : ` (${assigned} assigned)`}` };
}
