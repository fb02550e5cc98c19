import { type ResourceKey, keyOf } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { ChangeExtent, CommitChanges } from '../../api/ledger/commit-changes.js';
import { chartOf, isHookRun, recordNameOf } from '../../api/source/chart.js';
import { ensure } from '../../base/collections.js';
import type { HookOrigin } from '../../decide/features/charts/hook-origins.js';
import { cachedPerObject } from '../../decide/model/derived.js';
import { workManifest } from '../../decide/model/manifests.js';
import type { StatusGroup } from '../progress/placement-status.js';
import type { ResourceStatus } from '../progress/resource-status.js';

/** A record's entries, by the key of their resource. */
export const extentsOf = cachedPerObject((record: CommitChanges): ReadonlyMap<ResourceKey, ChangeExtent[]> => {
  const extents = new Map<ResourceKey, ChangeExtent[]>();
  for (const { resources, ...extent } of record.changed)
    for (const key of resources) ensure(extents, key, (): ChangeExtent[] => []).push(extent);
  return extents;
});

/** Statuses, divided into those that a commit answers for and the rest. */
export interface Division {
  readonly inside: readonly ResourceStatus[];
  readonly outside: readonly ResourceStatus[];
}

/** Says which placements one commit answers for, and which of those a later commit has changed again. */
export class Coverage {
  readonly #joinedLater: ClusterSet;

  constructor(
    readonly record: CommitChanges,
    readonly later: readonly CommitChanges[],
    private readonly hookOrigins: ReadonlyMap<ResourceKey, HookOrigin>,
  ) {
    this.#joinedLater = ClusterSet.union(later.flatMap(({ joined }) => joined ?? []));
  }

  /** `inside` is what the commit changed, even if a later commit has changed it again. */
  divide(statuses: readonly ResourceStatus[]): Division {
    return divide(statuses, (status) => this.#partOf(status));
  }

  /** `inside` is what a later commit has changed. */
  divideByLater(statuses: readonly ResourceStatus[]): Division {
    return divide(statuses, (status) => {
      const extents = this.#laterExtents(status);
      return extents.length > 0 ? { clusters: reach(extents, status), isWhole: true } : undefined;
    });
  }

  /** The first later commit that changed one of these resources. */
  overwriterOf(keys: readonly ResourceKey[]): string | undefined {
    return this.later.find((each) => keys.some((key) => extentsOf(each).get(key)?.some(isDirect)))?.commit;
  }

  /** The resources that the commit itself changed or, if there are none, those that it affected. */
  get keys(): ResourceKey[] {
    const { changed } = this.record;
    return (changed.some(isDirect) ? changed.filter(isDirect) : changed).flatMap(({ resources }) => resources);
  }

  #partOf(status: ResourceStatus): Part | undefined {
    const { everything, joined = ClusterSet.EMPTY } = this.record;
    // A Job that a CronJob fired is not part of any commit.
    if (status.binding?.firedBy !== undefined) return undefined;
    if (everything) return { isWhole: true };
    const own = this.#extentsIn(this.record, status);
    if (own.length === 0) return joined.size > 0 ? { clusters: joined, isWhole: false } : undefined;
    const reached = reach(own, status);
    // A later commit answers for the clusters that it adds, unless the resource runs nowhere else by now.
    const older = reached.minus(this.#joinedLater);
    // If a later commit removes the resource, this one is live only once that is done.
    const removedLater = this.#laterExtents(status).flatMap(({ removed }) =>
      removed ? own.map(({ except = ClusterSet.EMPTY }) => removed.minus(except)) : [],
    );
    const isElsewhere = older.intersect(wantedOn(status)).size > 0;
    return { clusters: ClusterSet.union([isElsewhere ? older : reached, joined, ...removedLater]), isWhole: true };
  }

  #laterExtents(status: ResourceStatus): ChangeExtent[] {
    return this.later.flatMap((each) => this.#extentsIn(each, status)).filter(isDirect);
  }

  /** The Job of a hook also belongs to the commits that changed its objects before it began. */
  #extentsIn(record: CommitChanges, status: ResourceStatus): readonly ChangeExtent[] {
    const [own, origin] = [extentsFor(record, status), this.hookOrigins.get(status.key)];
    if (!origin || (origin.since ?? Infinity) < record.sequence) return own;
    return [...own, ...origin.keys.flatMap((key) => extentsOf(record).get(key) ?? [])];
  }
}

const isDirect = ({ indirect }: ChangeExtent): boolean => !indirect;

/** A hook's Job is created after the commit, and belongs to the commit that changed its Chart's record. */
function extentsFor(record: CommitChanges, { key, binding }: ResourceStatus): readonly ChangeExtent[] {
  const group = binding?.run === undefined ? undefined : binding.released[0];
  const manifest = group && workManifest(group);
  const [namespace, name] = (manifest && isHookRun(manifest) ? chartOf(manifest) : undefined)?.split('/') ?? [];
  const owner =
    name === undefined ? key : keyOf({ apiVersion: 'v1', kind: 'ConfigMap', namespace, name: recordNameOf(name) });
  return extentsOf(record).get(owner) ?? [];
}

/** A Job's shares move between clusters, and each of them is part of the run. */
function wantedOn({ binding, groups }: ResourceStatus): ClusterSet {
  return clustersOf(binding?.run === undefined ? (binding?.target ?? []) : groups);
}

function reach(extents: readonly ChangeExtent[], status: ResourceStatus): ClusterSet {
  const wanted = wantedOn(status);
  return ClusterSet.union(
    extents.flatMap(({ except = ClusterSet.EMPTY, removed = ClusterSet.EMPTY }) => [wanted.minus(except), removed]),
  );
}

/** Some of a resource's placements. */
interface Part {
  /** Default: all. */
  readonly clusters?: ClusterSet;
  /** Includes the statuses that are about no cluster, such as a failure to schedule. */
  readonly isWhole: boolean;
}

export function divide(
  statuses: readonly ResourceStatus[],
  partOf: (status: ResourceStatus) => Part | undefined,
): Division {
  const [inside, outside]: [ResourceStatus[], ResourceStatus[]] = [[], []];
  for (const status of statuses) {
    const part = partOf(status);
    if (!part?.clusters) {
      (part ? inside : outside).push(status);
      continue;
    }
    const { clusters, isWhole } = part;
    const [within, without]: [StatusGroup[], StatusGroup[]] = [[], []];
    for (const group of status.groups) {
      const [ours, theirs] = [group.clusters.intersect(clusters), group.clusters.minus(clusters)];
      if (group.clusters.size === 0) (isWhole ? within : without).push(group);
      if (ours.size > 0) within.push({ ...group, clusters: ours });
      if (theirs.size > 0) without.push({ ...group, clusters: theirs });
    }
    if (within.length > 0) inside.push({ ...status, groups: within });
    if (without.length > 0) outside.push({ ...status, groups: without });
  }
  return { inside, outside };
}
