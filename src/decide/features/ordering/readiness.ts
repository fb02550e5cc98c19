// Whether a dependency is healthy, as far as the hub can tell from the reports.
import { type ResourceKey, describeKey } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import { type ReleasedGroup, type Wait, objectKeyOf } from '../../../api/ledger/ledger.js';
import { hasFailedAsDependency, healthStateOf } from '../../../api/protocol/health-state.js';
import { type Run, isHandedBack } from '../../../api/protocol/jobs.js';
import type { WorkReport } from '../../../api/protocol/report.js';
import { ensure } from '../../../base/collections.js';
import { MESSAGE_LIMIT, oneLine, shorten } from '../../../kinds/stable-message.js';
import type { PassContext } from '../../model/context.js';
import { cachedPerObject } from '../../model/derived.js';
import type { PendingChanges } from '../../model/pending-changes.js';
import { triggersOfWork } from '../../model/restarts.js';
import { changesBetween } from '../../model/work-changes.js';
import { sameRevision } from '../../render/rescale.js';
import type { OrderGraph } from './graph.js';
import { stallsOf } from './parts.js';

export interface Obstacle {
  readonly reason: 'AwaitingDependency' | 'DependencyFailed' | 'DependencyNotPlaced';
  /** A sentence without its final period. */
  readonly why: string;
}

/** What sort of change is asking. */
export interface Asker {
  /** It brings an earlier revision, as to a cluster that a Rollout has not reached, and so goes by what is released. */
  readonly isOutdated?: boolean;
  /** It brings a revision that other clusters already have, as in a failover. Silent clusters cannot stop that. */
  readonly isMove?: boolean;
}

const awaiting = (why: string): Obstacle => ({ reason: 'AwaitingDependency', why });

/** The clusters that have nothing left to do for a run. */
export const succeededOn = cachedPerObject(({ shares }: Run): ClusterSet => {
  const latest = new Map(shares.map((share) => [share.cluster, share]));
  return ClusterSet.of(latest.keys()).filter((name) => {
    const share = latest.get(name);
    return share !== undefined && (share.state === 'Complete' || isHandedBack(share));
  });
});

/** Remembers its answers. Holding a change later cannot make one wrong, since that change is not healthy either way. */
export class Readiness {
  readonly #answers = new Map<string, { obstacle?: Obstacle }>();
  readonly #placed = new Map<ResourceKey, ClusterSet>();
  readonly #held = new Map<PendingChanges, readonly Pick<Wait, 'clusters' | 'gate'>[]>();
  readonly #released = new Map<PendingChanges, ReadonlyMap<string, ReleasedGroup>>();

  constructor(
    private readonly graph: OrderGraph,
    private readonly resources: ReadonlyMap<ResourceKey, PendingChanges>,
    private readonly context: PassContext,
  ) {}

  /** The clusters on which the dependency can be judged alone. A Job that is divided succeeds only as a whole. */
  localOn(need: ResourceKey): ClusterSet {
    return ensure(this.#placed, need, () => {
      const clusters = clustersOf(this.graph.membersOf(need));
      if (this.graph.runOf(need)?.divided && clusters.size > 1) return ClusterSet.EMPTY;
      return ClusterSet.union([clusters, this.graph.unrendered.get(need) ?? ClusterSet.EMPTY]);
    });
  }

  /** The clusters that lack the resource's latest revision, each with the gate that keeps it from them. */
  heldOn(pending: PendingChanges): readonly Pick<Wait, 'clusters' | 'gate'>[] {
    return ensure(this.#held, pending, () => {
      const { waits, wanted } = pending;
      if (waits.length === 0) return [];
      const isRevision = changesBetween(pending.released, wanted).filter(
        ({ from, to }) => to && !sameRevision(from, to, this.context.interpreter),
      );
      const behind = clustersOf(isRevision);
      return [
        ...stallsOf(pending),
        ...waits.map(({ gate, clusters }) => ({ gate, clusters: clusters.intersect(behind) })),
      ];
    });
  }

  on(need: ResourceKey, cluster: string, asker: Asker): Obstacle | undefined {
    return this.#remember(`${need} ${cluster} ${asker.isOutdated}`, () => {
      if (this.graph.unrendered.get(need)?.has(cluster)) return awaiting(`${describeKey(need)} is not rendered`);
      const members = this.graph.membersOf(need).filter(({ clusters }) => clusters.has(cluster));
      return worstOf(members, ({ key }) => this.#ofResource(key, cluster, asker, ''));
    });
  }

  /** Why the dependency is not healthy on all of its clusters. */
  everywhere(need: ResourceKey, asker: Asker = {}): Obstacle | undefined {
    return this.#remember(`${need} * ${asker.isOutdated} ${asker.isMove}`, () => {
      const members = this.graph.membersOf(need);
      const run = this.graph.runOf(need);
      if (run?.outcome === 'Complete' && clustersOf(members).size === 0) return undefined;
      // A fleet CronJob is in no cluster, and has no health to wait for.
      if (this.resources.get(need)?.rules.runsOnHub) return undefined;
      if (clustersOf(members).size === 0) {
        const why = `${describeKey(need)} is placed on no cluster. See "gitmada explain" for the cause`;
        return { reason: 'DependencyNotPlaced', why };
      }
      const obstacle = worstOf(members, ({ key, clusters }) => this.#ofClusters(key, clusters, asker));
      const isUnfinished = run && run.outcome !== 'Complete' && !asker.isOutdated;
      return obstacle ?? (isUnfinished ? awaiting(`${describeKey(need)} has not succeeded yet`) : undefined);
    });
  }

  #remember(question: string, answer: () => Obstacle | undefined): Obstacle | undefined {
    return ensure(this.#answers, question, () => ({ obstacle: answer() })).obstacle;
  }

  #ofClusters(key: ResourceKey, clusters: ClusterSet, asker: Asker): Obstacle | undefined {
    const obstacleOn = (cluster: string): Obstacle | undefined =>
      this.#ofResource(key, cluster, asker, ` on ${cluster}`);
    const maySkipSilent = asker.isMove && !this.graph.runOf(key) && clusters.names.some((name) => !obstacleOn(name));
    return worstOf((maySkipSilent ? clusters.intersect(this.context.reporting) : clusters).names, obstacleOn);
  }

  #ofResource(key: ResourceKey, cluster: string, asker: Asker, where: string): Obstacle | undefined {
    const pending = this.resources.get(key);
    const [run, name] = [this.graph.runOf(key), `${describeKey(key)}${where}`];
    const group = pending && this.#releasedOf(pending).get(cluster);
    if (!pending || !group || (!asker.isOutdated && this.heldOn(pending).some(({ clusters }) => clusters.has(cluster))))
      return awaiting(`The hub has not released the latest revision of ${name}. Its status says why`);
    if (run && succeededOn(run).has(cluster)) return undefined;
    const report = this.#reportAbout(pending, group, cluster);
    if (report?.applied && report.health === 'Healthy')
      return this.#doubtAbout(name, cluster) ?? this.#ofTriggers(group, cluster, asker, where);
    if (this.context.reporting.has(cluster)) return obstacleIn(report, name, run !== undefined);
    return awaiting(`${name} is not known to be healthy, because that cluster is not reporting`);
  }

  #doubtAbout(name: string, cluster: string): Obstacle | undefined {
    const isInDoubt = this.context.unconfirmed.has(cluster);
    return isInDoubt ? awaiting(`The agent has yet to confirm to this hub that ${name} is healthy`) : undefined;
  }

  /** A workload that restarts for a new ConfigMap keeps its Work. Until that is applied, its health is the old one. */
  #ofTriggers({ work }: ReleasedGroup, cluster: string, asker: Asker, where: string): Obstacle | undefined {
    const placed = triggersOfWork(work).filter((key) => this.localOn(key).has(cluster));
    return worstOf(placed, (key) => this.#ofResource(key, cluster, asker, where));
  }

  #releasedOf(pending: PendingChanges): ReadonlyMap<string, ReleasedGroup> {
    return ensure(this.#released, pending, () => {
      // Of a Job's shares on one cluster, the open one counts.
      const isOpen = ({ work }: ReleasedGroup): number => Number(work.work.share?.phase !== 'Closed');
      const groups = pending.released.toSorted((a, b) => isOpen(a) - isOpen(b));
      return new Map(groups.flatMap((group) => group.clusters.names.map((name) => [name, group] as const)));
    });
  }

  #reportAbout({ binding }: PendingChanges, group: ReleasedGroup, cluster: string): WorkReport | undefined {
    const report = this.context.reports.get(cluster)?.works.get(objectKeyOf(binding, group));
    const { share } = group.work.work;
    const isCurrent = report?.work === group.work.id || (share !== undefined && report?.share?.id === share.id);
    return /* mutant: reported-revision */ isCurrent ? report : undefined;
  }
}

/** Only a failure is quoted. Other messages change as pods start, and each new text would cost a push. */
function obstacleIn(report: WorkReport | undefined, name: string, isJob: boolean): Obstacle {
  const hasFailed = report !== undefined && (hasFailedAsDependency(report) || report.reason === 'DependencyFailed');
  const isStuck = report?.applied ? healthStateOf(report) === 'Unhealthy' : report !== undefined && !report.share;
  const message = hasFailed || isStuck ? report?.message : undefined;
  const why = message
    ? `${name}: ${shorten(oneLine(message), 2 * MESSAGE_LIMIT).replace(/\.$/, '')}`
    : `${name} ${hasFailed ? 'has failed' : isJob ? 'has not succeeded yet' : 'is not healthy yet'}`;
  return { reason: hasFailed ? 'DependencyFailed' : 'AwaitingDependency', why };
}

/** The first failure, or else the first obstacle. */
function worstOf<Item>(items: readonly Item[], obstacleOf: (item: Item) => Obstacle | undefined): Obstacle | undefined {
  let first: Obstacle | undefined;
  for (const item of items) {
    const obstacle = obstacleOf(item);
    if (obstacle?.reason === 'DependencyFailed') return obstacle;
    first ??= obstacle;
  }
  return first;
}
