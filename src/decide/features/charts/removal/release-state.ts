// What a decision is about to do to one Chart's objects. Delete hooks destroy things, so whatever is in doubt here
// counts against running them.
import { type ResourceKey, groupKindOf, identityOf } from '../../../../api/kubernetes/identity.js';
import { keepMarkOf } from '../../../../api/kubernetes/keep-marks.js';
import { ClusterSet, clustersOf } from '../../../../api/ledger/cluster-set.js';
import type { ReleasedGroup } from '../../../../api/ledger/ledger.js';
import { chartOf, chartRef, isDeleteHook, isHelmHook, isHookRun, recordNameOf } from '../../../../api/source/chart.js';
import type { Source } from '../../../../api/source/source.js';
import { ensure } from '../../../../base/collections.js';
import { ReferenceIndex } from '../../../gates/reference-index.js';
import type { PassContext } from '../../../model/context.js';
import { cachedPerObject } from '../../../model/derived.js';
import { evictedFrom } from '../../../model/evictions.js';
import { workManifest } from '../../../model/manifests.js';
import type { PendingChanges } from '../../../model/pending-changes.js';
import { changesBetween } from '../../../model/work-changes.js';
import { sameRevision } from '../../../render/rescale.js';
import { sharedOn, userOf, worksOf } from '../users.js';

/** A resource that a Chart has, or is to have, on some clusters. The Jobs of hooks are left out. */
export interface ReleaseObject {
  readonly pending: PendingChanges;
  /** The Chart's Works at present. */
  readonly before: readonly ReleasedGroup[];
  /** `helm uninstall` leaves the object in place, or the hooks cannot run without it. So it is deleted after them. */
  readonly goesLast: boolean;
  readonly rank: Rank;
}

/**
 * How well an object shows that its release is on a cluster, best first. A CRD or the Chart's record may be there before
 * the release is, and a Job keeps its Work once it has finished. So those count only in a Chart that has nothing better.
 */
export const RANK = { ordinary: 0, early: 1, job: 2, none: 3 } as const;
type Rank = (typeof RANK)[keyof typeof RANK];

/** Why the deletion of a release has to wait on some clusters. */
export interface Obstacle {
  readonly clusters: ClusterSet;
  readonly message: string;
}

const CRD = 'CustomResourceDefinition.apiextensions.k8s.io';
const LAST_KINDS = ['Namespace', CRD];

function rankOf(key: ResourceKey, chart: string, isHook = false): Rank {
  const { group, kind, name } = identityOf(key);
  const groupKind = group === '' ? kind : `${kind}.${group}`;
  if (isHook || groupKind === 'Namespace') return RANK.none;
  if (groupKind === CRD || name === recordNameOf(chartRef(chart).name)) return RANK.early;
  return groupKind === 'Job.batch' ? RANK.job : RANK.ordinary;
}

/** By Chart: the best rank among all that it renders, even if no cluster has that object. */
const renderedRanks = cachedPerObject((templates: Source['templates']): ReadonlyMap<string, number> => {
  const ranks = new Map<string, number>();
  for (const [key, { variants }] of templates)
    for (const { manifest } of variants) {
      if (!chartOf(manifest) || isHookRun(manifest)) continue;
      const chart = userOf(manifest);
      const rank = rankOf(key, chart, isHelmHook(manifest));
      ranks.set(chart, Math.min(rank, ranks.get(chart) ?? rank));
    }
  return ranks;
});

export function objectsByChart(resources: readonly PendingChanges[]): Map<string, ReleaseObject[]> {
  const byChart = new Map<string, ReleaseObject[]>();
  for (const pending of resources) {
    const { before, wanted, binding } = pending;
    const manifests = [...before, ...wanted].map(workManifest).filter((each) => chartOf(each) && !isHookRun(each));
    for (const chart of new Set([...manifests.map(userOf), ...(binding.users ?? []).map(({ name }) => name)])) {
      const isHook = manifests.some((each) => chartOf(each) === chart && isHelmHook(each));
      const goesLast = isHook || LAST_KINDS.includes(groupKindOf(binding.resource));
      const rank = rankOf(pending.key, chart, isHook);
      const object = { pending, before: worksOf(before, chart), goesLast, rank };
      ensure(byChart, chart, (): ReleaseObject[] => []).push(object);
    }
  }
  return byChart;
}

const DAEMON_SET = 'DaemonSet.apps';
const isWorkload = (group: ReleasedGroup): boolean =>
  group.replicas !== undefined || groupKindOf(workManifest(group)) === DAEMON_SET;

/** The clusters on which an object stays for another reason than a delete hook. */
const stayingOn = ({ wanted }: PendingChanges): ClusterSet =>
  clustersOf(wanted.filter((group) => !isDeleteHook(workManifest(group))));

export class ReleaseState {
  /** The objects that show where the release is. */
  readonly #main: readonly ReleaseObject[];
  /** The clusters that are to have one of the Chart's main objects. */
  readonly wanted: ClusterSet;

  constructor(
    readonly chart: string,
    readonly objects: readonly ReleaseObject[],
    private readonly context: PassContext,
  ) {
    // These are gone by the time that the `post-delete` hooks run, and what is left must not take their place.
    const removed = context.ledger.deleteHooks?.get(chart)?.groups.flatMap(({ removal }) => removal?.keys ?? []) ?? [];
    const rendered = renderedRanks(context.source.templates).get(chart) ?? RANK.job;
    const best = Math.min(
      RANK.job,
      rendered,
      ...removed.map((key) => rankOf(key, chart)),
      ...objects.map(({ rank }) => rank),
    );
    this.#main = objects.filter(({ rank }) => rank === best);
    this.wanted = this.#where(({ pending: { wanted, binding } }) => {
      const asUser = binding.users?.find(({ name }) => name === chart)?.schedule?.assignments ?? [];
      return clustersOf([...worksOf(wanted, chart), ...asUser]);
    });
  }

  #where(clusters: (object: ReleaseObject) => ClusterSet): ClusterSet {
    return ClusterSet.union(this.#main.map(clusters));
  }

  /** The clusters that have one of the Chart's main objects after this decision. */
  get installed(): ClusterSet {
    return this.#where(({ pending }) => clustersOf(worksOf(pending.released, this.chart)));
  }

  /** No cluster is to keep the main objects. Once they are gone, objects of a lower rank may take their place. */
  get isLeaving(): boolean {
    return this.#main.length > 0 && this.wanted.size === 0;
  }

  /** The clusters that a gate keeps on an earlier revision. */
  get behind(): ClusterSet {
    return this.#where(({ pending: { released, wanted, waits } }) => {
      const held = waits.length > 0 ? changesBetween(released, wanted) : [];
      return clustersOf(held.filter(({ from, to }) => from && to && !sameRevision(from, to, this.context.interpreter)));
    });
  }

  /** The objects that the `post-delete` hooks wait for. */
  get keys(): ResourceKey[] {
    return this.#main
      .filter(({ goesLast, before }) => !goesLast && before.length > 0)
      .map(({ pending }) => pending.key);
  }

  get policy(): PendingChanges['binding']['claim'] {
    return this.#main.find(({ pending }) => pending.binding.claim)?.pending.binding.claim;
  }

  /** The clusters on which the application lives on: it is preserved, taken over, or moved away by a failover. */
  get survives(): ClusterSet {
    return this.#where(({ pending, before }) => {
      const { binding, previous } = pending;
      const preserved = before.filter(
        (group) =>
          binding.claim?.spec.preserveResourcesOnDeletion ||
          (group.work.work.preserveOnDeletion && (isWorkload(group) || !keepMarkOf(workManifest(group)))),
      );
      // An object that another Chart has been using all along is not taken over, unless it is what runs the release.
      const lent = sharedOn(previous).minus(clustersOf(before.filter(isWorkload)));
      const takenOver = clustersOf(before).intersect(stayingOn(pending)).minus(lent);
      return ClusterSet.union([clustersOf(preserved), takenOver, evictedFrom(binding)]);
    });
  }

  /** Those of `clusters` from which the release is really removed, and whose agents have had it in their care. */
  removedFrom(clusters: ClusterSet): ClusterSet {
    const { reports } = this.context;
    const deleted = this.#where(({ pending, before, rank }) =>
      // A Job also leaves a cluster when it is handed over, or when its next run goes elsewhere.
      rank === RANK.job && !pending.binding.removed
        ? ClusterSet.EMPTY
        : clustersOf(before.filter(({ work }) => !work.work.preserveOnDeletion)).minus(stayingOn(pending)),
    );
    // With a conflict, the objects are those of a release that gitmada has not adopted.
    const isOurs = (cluster: string): boolean =>
      this.#main.some(({ pending }) => reports.get(cluster)?.works.get(pending.key)?.applied) &&
      !this.#reports(cluster, 'Conflict');
    return clusters.intersect(deleted).minus(this.#emptied).filter(isOurs);
  }

  /** Where the Chart is still in the source and renders none of its objects any more. For Helm that is an upgrade. */
  get #emptied(): ClusterSet {
    const { source, fleet } = this.context;
    const clustersFor = (scoped: readonly { targetCluster?: Parameters<typeof fleet.matching>[0] }[]): ClusterSet =>
      ClusterSet.union(scoped.map(({ targetCluster }) => fleet.matching(targetCluster)));
    const stillRendered = this.#where(({ pending, before }) => {
      const variants = source.templates.get(pending.key)?.variants ?? [];
      return clustersFor(variants.filter(({ manifest }) => userOf(manifest) === this.chart)).intersect(
        clustersOf(before),
      );
    });
    return clustersFor(source.releases?.filter(({ chart }) => chart === this.chart) ?? []).minus(stillRendered);
  }

  #reports(cluster: string, reason: string): boolean {
    const works = this.context.reports.get(cluster)?.works;
    return this.#main.some(({ pending }) => works?.get(pending.key)?.reason === reason);
  }

  /** The deletions that an earlier gate holds, or that `gitmada.io/hold` in the cluster would. */
  heldOn(clusters: ClusterSet): Obstacle[] {
    const byGates = this.objects.flatMap(({ pending, before }) => {
      const held = clustersOf(before)
        .intersect(clusters)
        .minus(clustersOf([...pending.wanted, ...pending.deletions]));
      const message = `the deletion of ${pending.subject} is held`;
      return held.size > 0 ? { clusters: held, message } : [];
    });
    const message = 'an object of the Chart is annotated gitmada.io/hold in the cluster';
    return [...byGates, { clusters: clusters.filter((cluster) => this.#reports(cluster, 'Held')), message }];
  }

  /** The deletions that the last gate is going to hold, because a resource from outside the Chart needs the object. */
  usedOn(clusters: ClusterSet, resources: readonly PendingChanges[]): Obstacle[] {
    if (clusters.size === 0) return [];
    const index = ReferenceIndex.of(resources, this.context.interpreter);
    return this.objects.flatMap(({ pending }) =>
      pending.objectDeletions.flatMap((deletion) => {
        const manifest = workManifest(deletion.from);
        return [...index.instancesOf(manifest), ...index.referringTo(manifest)]
          .filter((work) => chartOf(workManifest(work)) !== this.chart)
          .map((work) => ({
            clusters: work.clusters.intersect(deletion.clusters).intersect(clusters),
            message: `${work.user.subject} still needs ${pending.subject}`,
          }));
      }),
    );
  }
}
