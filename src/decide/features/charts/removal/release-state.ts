// What a decision is about to do to one Chart's objects. Delete hooks destroy things, so whatever is in doubt here
// counts against running them.
import { type ResourceKey, groupKindOf } from '../../../../api/kubernetes/identity.js';
import { keepMarkOf } from '../../../../api/kubernetes/keep-marks.js';
import { ClusterSet, clustersOf } from '../../../../api/ledger/cluster-set.js';
import type { ReleasedGroup } from '../../../../api/ledger/ledger.js';
import { chartOf, isDeleteHook, isHelmHook, isHookRun, recordNameOf } from '../../../../api/source/chart.js';
import { ensure } from '../../../../base/collections.js';
import { ReferenceIndex } from '../../../gates/reference-index.js';
import type { PassContext } from '../../../model/context.js';
import { evictedFrom } from '../../../model/evictions.js';
import { workManifest } from '../../../model/manifests.js';
import type { PendingChanges } from '../../../model/pending-changes.js';
import { changesBetween } from '../../../model/work-changes.js';
import { sameRevision } from '../../../render/rescale.js';
import { isJob } from '../../jobs/identity.js';
import { sharedOn, userOf, worksOf } from '../users.js';
import { chartRef } from './section.js';

/** A resource that a Chart has, or is to have, on some clusters. The Jobs of hooks are left out. */
export interface ReleaseObject {
  readonly pending: PendingChanges;
  /** The Chart's Works at present. */
  readonly before: readonly ReleasedGroup[];
  /** `helm uninstall` leaves the object in place, or the hooks cannot run without it. So it is deleted after them. */
  readonly goesLast: boolean;
  /** The object shows that the release is there. A Job does not, because it keeps its Work once it has finished. */
  readonly isOrdinary: boolean;
}

/** Why the deletion of a release has to wait on some clusters. */
export interface Obstacle {
  readonly clusters: ClusterSet;
  readonly message: string;
}

const LAST_KINDS = ['Namespace', 'CustomResourceDefinition.apiextensions.k8s.io'];

export function objectsByChart(resources: readonly PendingChanges[]): Map<string, ReleaseObject[]> {
  const byChart = new Map<string, ReleaseObject[]>();
  for (const pending of resources) {
    const { before, wanted, binding } = pending;
    const manifests = [...before, ...wanted].map(workManifest).filter((each) => chartOf(each) && !isHookRun(each));
    for (const chart of new Set([...manifests.map(userOf), ...(binding.users ?? []).map(({ name }) => name)])) {
      const goesLast =
        LAST_KINDS.includes(groupKindOf(binding.resource)) ||
        manifests.some((each) => chartOf(each) === chart && isHelmHook(each));
      const isRecord = binding.resource.name === recordNameOf(chartRef(chart).name);
      const isOrdinary = !goesLast && !isRecord && !isJob(binding.resource);
      const object = { pending, before: worksOf(before, chart), goesLast, isOrdinary };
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
  readonly #ordinary: readonly ReleaseObject[];
  /** The clusters that are to have one of the Chart's ordinary objects. */
  readonly wanted: ClusterSet;

  constructor(
    readonly chart: string,
    readonly objects: readonly ReleaseObject[],
    private readonly context: PassContext,
  ) {
    this.#ordinary = objects.filter(({ isOrdinary }) => isOrdinary);
    this.wanted = this.#where(({ pending: { wanted, binding } }) => {
      const asUser = binding.users?.find(({ name }) => name === chart)?.schedule?.assignments ?? [];
      return clustersOf([...worksOf(wanted, chart), ...asUser]);
    });
  }

  #where(clusters: (object: ReleaseObject) => ClusterSet): ClusterSet {
    return ClusterSet.union(this.#ordinary.map(clusters));
  }

  /** The clusters that have one of the Chart's ordinary objects after this decision. */
  get installed(): ClusterSet {
    return this.#where(({ pending }) => clustersOf(worksOf(pending.released, this.chart)));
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
    return this.#ordinary.filter(({ before }) => before.length > 0).map(({ pending }) => pending.key);
  }

  get policy(): PendingChanges['binding']['claim'] {
    return this.#ordinary.find(({ pending }) => pending.binding.claim)?.pending.binding.claim;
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
    const deleted = this.#where(({ pending, before }) =>
      clustersOf(before.filter(({ work }) => !work.work.preserveOnDeletion)).minus(stayingOn(pending)),
    );
    // With a conflict, the objects are those of a release that gitmada has not adopted.
    const isOurs = (cluster: string): boolean =>
      this.#ordinary.some(({ pending }) => reports.get(cluster)?.works.get(pending.key)?.applied) &&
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
    return this.#ordinary.some(({ pending }) => works?.get(pending.key)?.reason === reason);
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
