import { sum } from '../../../src/api/collections.js';
import type { LiveObject } from '../../../src/kube/api.js';
import { WORK_REFS, workRef } from '../../../src/state/refs.js';
import type { App } from '../history/history.js';
import type { Write } from '../model/cluster.js';
import { MINUTE } from '../runtime/scheduler.js';
import { FLEET_LABEL, STRANGER, type Site, isBad } from '../world/site.js';
import { APP, REVISION, type Source, appIn, keyOfApp, placementOf, wants } from '../world/source.js';
import { SOURCE_REF } from '../world/user.js';
import type { World } from '../world/world.js';
import { approves } from './deletions.js';
import type { JobCheck } from './jobs.js';
import { type Decision, type Journal, isAgent } from './journal.js';
import { type StatusCheck, isHealthy } from './status.js';

/** A way in which the fleet differs from its source. */
interface Gap {
  readonly app: App;
  /** Absent if it is about the app as a whole. */
  readonly cluster?: string;
  readonly what: string;
}

const isOurs = ({ metadata }: LiveObject) => metadata.labels?.[FLEET_LABEL] !== undefined;
const revisionOf = ({ metadata }: LiveObject) => metadata.annotations?.[REVISION];

/** Once faults have stopped, each cluster has just what the source asks for, or the status gives a true reason why not. */
export class TargetCheck {
  /** Whether the last look found gaps that have a reason. */
  isWaiting = false;
  /** Clusters on which something happened that the promises allow to cost a Job its outcome. */
  readonly #harmed = new Set<string>();
  /** Clusters whose inventory was lost or set back. */
  readonly #reset = new Set<string>();
  /** Objects whose creation or removal was under way as their cluster was reset, which left them out of its inventory. */
  readonly #strays = new Set<string>();
  /** By UID: when an agent deleted it, or let it go. */
  readonly #removedAt = new Map<string, number>();
  readonly #failedPods = new Map<string, number>();
  readonly #setBack = new Set<string>();
  #wasRewound = false;
  #isSecondFleet = false;

  constructor(
    private readonly world: World,
    private readonly journal: Journal,
    private readonly status: StatusCheck,
    private readonly jobs: JobCheck,
  ) {
    world.on('cluster-reset', ({ name }: Site) => (this.#harmed.add(name), this.#reset.add(name)));
    world.stateRepository.onRef(({ ref, actor }) => actor === 'vandal' && this.#setBack.add(ref));
    world.on('cluster-reset', ({ model }: Site) => {
      for (const { metadata } of model.objects()) {
        if (world.scheduler.now - (this.#removedAt.get(metadata.uid) ?? -Infinity) > MINUTE) continue;
        this.#strays.add(metadata.uid);
        world.count('exempt: objects being made or removed as their cluster was reset');
      }
    });
    world.on('rewind', () => (this.#wasRewound = true));
    const hasNoWorkBranch = () => ![...world.stateRepository.refs.keys()].some((ref) => ref.startsWith(WORK_REFS));
    let isBegunAnew = false;
    journal.on('decision', ({ index, parent, isRecovery }: Decision) => {
      if (index === 0 || parent || isRecovery) return;
      isBegunAnew = true;
      this.#isSecondFleet = hasNoWorkBranch();
    });
    // A hub whose reads are stale may be shown no work branch, and the last one may go before it is shown the truth.
    world.stateRepository.onRef(({ actor }) => {
      this.#isSecondFleet ||= isBegunAnew && actor === 'vandal' && hasNoWorkBranch();
    });
    world.on('site', ({ model }: Site) =>
      model.onPod(({ event, pod }) => {
        const name = pod.metadata.annotations[APP];
        if (event === 'Failed') this.#failedPods.set(name, (this.#failedPods.get(name) ?? 0) + 1);
      }),
    );
    journal.on('write', ({ actor, verb, key, before, after }: Write, site: Site) => {
      if (isAgent(actor) && before && (verb === 'delete' || (isOurs(before) && after && !isOurs(after))))
        this.#removedAt.set(before.metadata.uid, world.scheduler.now);
      if (actor === STRANGER && verb === 'delete') this.#harmed.add(site.name);
      if (!isAgent(actor) || before || !after || !site.appAt(key) || site.readSinceReset?.has(key) !== false) return;
      this.#strays.add(after.metadata.uid);
      world.count('exempt: objects being made or removed as their cluster was reset');
    });
  }

  /** All that is wrong, if the fleet were to stay as it is. */
  problems(): string[] {
    const { world, journal } = this;
    const { shown } = this.status;
    const tip = world.user.sources.get(world.repository.refs.get(SOURCE_REF));
    const source = journal.current?.source;
    if (!source || (!tip.broken && source !== tip)) return ['The hub has not decided on the tip of the source'];
    if (Boolean(tip.broken) !== Boolean(shown.fleet.ledger.refused))
      return ['The status is wrong about a broken commit'];

    const gaps = world.history.apps.flatMap((app) => this.#gapsOf(app, source));
    this.isWaiting = gaps.length > 0;
    return [
      ...gaps.filter((gap) => !this.#isExplained(gap, source)).map((gap) => this.#describe(gap)),
      ...[...world.sites.values()].flatMap((site) => this.#problemsOn(site, source, gaps)),
    ];
  }

  /** The ledger was lost while no cluster had a branch, so the hub began a new fleet. The status asks for --adopt-fleet. */
  #awaitsAdoption(cluster: string): boolean {
    if (!this.#isSecondFleet || this.status.shown.fleet.reports.get(cluster)?.refusal?.reason !== 'OtherFleet')
      return false;
    this.world.reached.set('exempt: clusters of a fleet whose every trace was lost', 1);
    return true;
  }

  #leftAs(cluster: string, ...ways: string[]): boolean {
    return this.journal.decisions.some(({ granting }) =>
      granting.some(({ clusters, how }) => clusters.includes(cluster) && ways.includes(how)),
    );
  }

  /** A cluster that was forgotten, or of which a backup knows nothing, keeps what it has and is nobody's concern. */
  #isAbandoned(cluster: string): boolean {
    const { world } = this;
    if (this.#awaitsAdoption(cluster)) return true;
    if (this.status.shown.fleet.ledger.members.has(cluster)) return false;
    if (!world.stateRepository.refs.has(workRef(cluster)))
      return this.#leftAs(cluster, 'forget') || this.#wasRewound || this.#reset.has(cluster);
    // Only the ledger knew in which state repository a cluster that was leaving has its refs.
    const isOutOfSight = Boolean(world.history.setup.stateRepo) && this.#wasRewound;
    if (isOutOfSight) world.reached.set('exempt: leaving clusters whose state repository a lost ledger named', 1);
    return isOutOfSight;
  }

  #gapsOf(app: App, source: Source): Gap[] {
    const current = appIn(source, app.name);
    const sites = [...this.world.sites.values()].filter(({ name }) => !this.#isAbandoned(name));
    const gaps = sites.flatMap((site) =>
      this.#gapsOn(site, app, source).map((what) => ({ app, cluster: site.name, what })),
    );
    if (current && placementOf(source, current).some((name) => this.#awaitsAdoption(name))) return gaps;
    if (current?.kind === 'Job') {
      const run = [...this.status.shown.fleet.ledger.runs.values()].find(
        ({ resource, token }) => resource.name === app.name && token === current.revision,
      );
      const done = this.jobs.succeeded(app.name, current.revision);
      if (run?.outcome !== 'Complete')
        gaps.push({ app, what: `is ${run?.outcome ?? 'unfinished'} after ${done} successes` });
    } else if (current?.divided) {
      const objects = sites
        .filter(({ name }) => source.clusters.includes(name))
        .flatMap((site) => site.objectsOf(app).filter(isOurs));
      const replicas = sum(objects.map(({ spec }) => spec.replicas));
      if (replicas !== current.replicas) gaps.push({ app, what: `has ${replicas} replicas, not ${current.replicas}` });
    }
    return gaps;
  }

  #hasStray(site: Site, app: App, source: Source): boolean {
    const isStray = (object: LiveObject) => isOurs(object) && this.#strays.has(object.metadata.uid);
    return wants(source, app.name, site.name) === 'no' && site.objectsOf(app).some(isStray);
  }

  #gapsOn(site: Site, app: App, source: Source): string[] {
    const current = appIn(source, app.name);
    const wanted = wants(source, app.name, site.name);
    const objects = site.objectsOf(app).filter(isOurs);
    if (this.#hasStray(site, app, source)) return [];
    // A Job that has ended stays for its logs, wherever it ran.
    if (app.kind === 'Job')
      return objects.flatMap((job) => {
        if (this.#strays.has(job.metadata.uid) && job.metadata.annotations['gitmada.io/unreleased']) return [];
        if (revisionOf(job) !== current?.revision || !source.clusters.includes(site.name)) return 'is left over';
        return job.metadata.finalizers?.length || job.metadata.deletionTimestamp ? 'has not ended' : [];
      });
    const [object] = objects;
    if (!object) return wanted === 'yes' ? ['is missing'] : [];
    if (wanted === 'no' || object.metadata.deletionTimestamp) return ['is left over'];
    if (revisionOf(object) !== current.revision) return [`is at ${revisionOf(object)}, not ${current.revision}`];
    if (app.divided) return source.drained.includes(site.name) ? ['has not been drained'] : [];
    return object.spec?.replicas === current.replicas ? [] : [`has ${object.spec.replicas} replicas`];
  }

  /** The reasons that the status gives. Those for a cluster that has left are in the ledger alone, for `get deletions`. */
  #reasonsFor({ app, cluster }: Gap): { reason: string; cluster?: string }[] {
    const { fleet, standings } = this.status.shown;
    const key = keyOfApp(app);
    const groups = standings.filter((each) => each.key.startsWith(key)).flatMap((each) => each.groups);
    const reasons = [...groups, ...(fleet.ledger.bindings.get(key)?.waits ?? [])].flatMap(({ reason, clusters }) =>
      clusters.size === 0 ? { reason } : clusters.names.map((name) => ({ reason, cluster: name })),
    );
    return reasons.filter((each) => !cluster || !each.cluster || each.cluster === cluster);
  }

  #isExplained(gap: Gap, source: Source): boolean {
    return this.#reasonsFor(gap).some(({ reason, cluster }) => this.#isTrue(reason, gap.app, cluster, source));
  }

  /** Whether a reason holds in fact, and is one that only a person can end. "Not applied yet" is neither. */
  #isTrue(reason: string, app: App, cluster: string | undefined, source: Source): boolean {
    const { world, journal } = this;
    const current = appIn(source, app.name);
    const sites = [...world.sites.values()];
    const isOccupied = (site: Site, by: App) => site.objectsOf(by).some((object) => !isOurs(object));
    switch (reason) {
      case 'Conflict':
        return isOccupied(world.sites.get(cluster), app) && (!app.overwrite || app.kind === 'Job');
      case 'ClusterLeft':
      case 'HoldsData':
      case 'LastCopy':
      case 'OverBudget':
      case 'Recovered': {
        let first = journal.current;
        while (first.parent?.source === source) first = first.parent;
        // An approval grants only what is pending, and a Job's deletion is not until it has ended.
        return !approves(first, app, cluster) || app.kind === 'Job' || this.#wasRewound;
      }
      case 'Inhabited':
        return world.history.apps.some(
          (other) => other.namespace === app.name && world.sites.get(cluster).objectsOf(other).length > 0,
        );
      case 'Waiting':
        return world.history.apps.some(
          (other) => other.namespace === app.name && wants(source, other.name, cluster) === 'yes',
        );
      case 'NoClusterFit':
      case 'Unschedulable':
      case 'NoDestination':
        return !current || placementOf(source, current).every((name) => source.drained.includes(name));
      case 'Halted':
        // A halt outlasts a failover from the cluster that caused it.
        if ([...this.status.shown.fleet.ledger.bindings.values()].some(({ evictions }) => evictions?.length))
          return true;
        return world.history.apps.some(
          (other) =>
            other.kind === 'Deployment' &&
            sites.some((site) => isOccupied(site, other) || site.objectsOf(other).some(isBad)),
        );
      case 'AwaitingReplacement': {
        const isHalted = this.#reasonsFor({ app, what: '' }).some((each) => each.reason === 'Halted');
        return isHalted && this.#isTrue('Halted', app, cluster, source);
      }
      case 'JobFailed':
        return this.#mayHaveFailed(app, source);
      default:
        return false;
    }
  }

  #mayHaveFailed(app: App, source: Source): boolean {
    const { fleet } = this.status.shown;
    const run = fleet.runOf(fleet.ledger.bindings.get(keyOfApp(app)));
    const wasRemoved = this.journal.decisions.some(
      (each) => appIn(each.source, app.name)?.revision !== appIn(source, app.name)?.revision || !each.parent,
    );
    const mayBeLost = (cluster: string) =>
      this.#wasRewound || this.#harmed.has(cluster) || this.#leftAs(cluster, 'keep', 'forget');
    if (run?.outcome === 'Failed') return this.#failedPods.get(app.name) > run.backoffLimit || this.#harmed.size > 0;
    if (run?.outcome === 'Lost')
      return run.shares.every(({ state, cluster }) => state !== 'Lost' || mayBeLost(cluster));
    return run?.outcome === 'Cancelled' && wasRemoved;
  }

  #describe(gap: Gap): string {
    const reasons = [...new Set(this.#reasonsFor(gap).map(({ reason }) => reason))];
    return `${gap.app.name}${gap.cluster ? ` on ${gap.cluster}` : ''} ${gap.what}, and the status says: ${reasons.join(', ') || 'nothing'}`;
  }

  /** A cluster's backup may bring back what it ran before it last joined, which its agent takes for another's. */
  #mayLetGo(cluster: string): boolean {
    if (this.#wasRewound || this.#setBack.has(workRef(cluster)) || this.#leftAs(cluster, 'keep', 'forget')) return true;
    const joins = new Set(this.journal.decisions.flatMap(({ joined }) => joined.get(cluster) ?? []));
    return this.#reset.has(cluster) && joins.size > 1;
  }

  /** Orphans, and a status that lags behind for good. */
  #problemsOn(site: Site, source: Source, gaps: readonly Gap[]): string[] {
    const { name, model } = site;
    const { fleet, standings } = this.status.shown;
    if (this.#isAbandoned(name)) return [];
    const problems = [];
    const jobs = new Set(model.objects('Job.batch').map(({ metadata }) => metadata.uid));
    for (const { metadata } of model.objects('Pod'))
      if (!jobs.has(metadata.ownerReferences?.[0]?.uid) || metadata.finalizers?.length)
        problems.push(`The pod ${metadata.name} is left on ${name}`);
    // A share with nowhere else to go stays on a cluster that has left, and a conflict can keep it from ending.
    const isInConflict = [...(fleet.reports.get(name)?.works ?? [])].some(
      ([key, { reason }]) => key.startsWith('batch/Job/') && reason === 'Conflict',
    );
    const hasForeignJob = isInConflict && model.objects('Job.batch').some((job) => !isOurs(job));
    const member = fleet.ledger.members.get(name);
    if (
      member?.leaving &&
      !hasForeignJob &&
      ![...fleet.ledger.bindings.values()].some(({ waits }) => waits.some(({ clusters }) => clusters.has(name)))
    )
      problems.push(`${name} never finishes leaving`);
    if (!source.clusters.includes(name)) return problems;
    if (member.liveness !== 'Reporting') problems.push(`${name} is shown as ${member.liveness}`);

    for (const app of this.world.history.apps) {
      const objects = site.objectsOf(app);
      const mayBeLetGo = app.preserve || this.#mayLetGo(name);
      // The agent makes a Namespace without our label for what is to live in it.
      if (
        !mayBeLetGo &&
        objects.some((object) => !isOurs(object) && ![STRANGER, undefined].includes(revisionOf(object)))
      )
        problems.push(`${app.name} on ${name} was let go for no reason`);
      if (app.kind === 'Job' || gaps.some((gap) => gap.app === app) || this.#hasStray(site, app, source)) continue;
      const groups = standings.find(({ key }) => key === keyOfApp(app))?.groups ?? [];
      const standing = groups.find(({ clusters }) => clusters.has(name));
      if (standing?.reason && this.#isTrue(standing.reason, app, name, source)) continue;
      const [object] = objects.filter(isOurs);
      const truth = object && (isHealthy(object) ? 'Healthy' : 'Unhealthy');
      if (standing?.state !== truth)
        problems.push(
          `${app.name} on ${name} is ${truth ?? 'absent'}, and is shown as ${standing?.state} ${standing?.reason}`,
        );
    }
    return problems;
  }
}
