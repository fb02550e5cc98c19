import { sum } from '../../../src/base/collections.js';
import type { LiveObject } from '../../../src/kube/api.js';
import { WORK_REFS, workRef } from '../../../src/state/refs.js';
import type { App } from '../history/history.js';
import type { Write } from '../model/cluster.js';
import { MINUTE } from '../runtime/scheduler.js';
import { leftoverIn } from '../world/hand-edits.js';
import { type Site, isOurs } from '../world/site.js';
import {
  type AppState,
  OVERRIDE,
  REVISION,
  type Source,
  type Wanted,
  appIn,
  isMovable,
  keyOfApp,
  namedBy,
  overrideOn,
  parentsOf,
  placementOf,
  policyWants,
  strongest,
  wants,
} from '../world/source.js';
import { hasDriftedToleration } from '../world/tuning.js';
import { SOURCE_REF } from '../world/user.js';
import type { World } from '../world/world.js';
import { TEXT_OF } from './causes.js';
import { fallbackProblems } from './admission.js';
import type { JobCheck } from './jobs.js';
import { type Decision, type Journal, isAgent } from './journal.js';
import type { Reasons } from './reasons.js';
import { type StatusCheck, isHealthy } from './status.js';

/** A way in which the fleet differs from its source. */
interface Gap {
  readonly app: App;
  /** Absent if the gap concerns the app as a whole. */
  readonly cluster?: string;
  readonly what: string;
}

const revisionOf = ({ metadata }: LiveObject) => metadata.annotations?.[REVISION];
const replicasOn = (sites: readonly Site[], app: App) =>
  sum(sites.flatMap((site) => site.managed(app)).map(({ spec }) => spec.replicas));

/**
 * Checks convergence: after the faults stop, each cluster has exactly what the source asks for, or the status gives a
 * true reason for the difference.
 */
export class TargetCheck {
  /** Whether the last call of `problems` found gaps, including those that the status explains. */
  isWaiting = false;
  /**
   * The UIDs of objects that are missing from the inventory, because their cluster was reset while they were being
   * created or removed.
   */
  readonly #strays = new Set<string>();
  /** For each UID, when an agent deleted or orphaned the object. */
  readonly #removedAt = new Map<string, number>();
  /** For each cluster, the index of the last decision in which it was Reporting. */
  readonly #reportedAt = new Map<string, number>();
  /** Clusters that were wiped or restored when they had no work branch. */
  readonly #resetWhileOut = new Set<string>();
  #isSecondFleet = false;

  constructor(
    private readonly world: World,
    private readonly journal: Journal,
    private readonly status: StatusCheck,
    private readonly jobs: JobCheck,
    private readonly reasons: Reasons,
  ) {
    world.on('cluster-reset', ({ name, model }: Site) => {
      if (!journal.current?.source.clusters.includes(name)) this.#resetWhileOut.add(name);
      for (const { metadata } of model.objects())
        if (world.scheduler.now - (this.#removedAt.get(metadata.uid) ?? -Infinity) <= MINUTE)
          this.#strays.add(metadata.uid);
    });
    const hasNoWorkBranch = () => ![...world.branches.refs.keys()].some((ref) => ref.startsWith(WORK_REFS));
    let startedNewLedger = false;
    journal.on('decision', ({ index, parent, isRecovery, source }: Decision) => {
      for (const name of source.clusters) this.#resetWhileOut.delete(name);
      if (index === 0 || parent || isRecovery) return;
      startedNewLedger = true;
      this.#isSecondFleet = hasNoWorkBranch();
    });
    // A hub with stale reads may see no work branch, and a fault may delete the last one before its reads catch up.
    world.branches.onRef(({ actor }) => {
      this.#isSecondFleet ||= startedNewLedger && actor === 'nemesis' && hasNoWorkBranch();
    });
    world.on('status', ({ fleet }, { index }: Decision) => {
      for (const { name, liveness } of fleet.ledger.members.values())
        if (liveness === 'Reporting') this.#reportedAt.set(name, index);
    });
    journal.on('write', ({ actor, verb, key, before, after }: Write, site: Site) => {
      if (!isAgent(actor)) return;
      if (before && (verb === 'delete' || (isOurs(before) && after && !isOurs(after))))
        this.#removedAt.set(before.metadata.uid, world.scheduler.now);
      if (!before && after && site.appAt(key) && site.readSinceReset?.has(key) === false)
        this.#strays.add(after.metadata.uid);
    });
  }

  /** The violations that there would be if the fleet stayed as it is now. */
  problems(): string[] {
    const { world } = this;
    const undecided = this.#undecided();
    if (undecided) return [undecided];
    const { source } = this.journal.current;
    const gaps = world.history.apps.flatMap((app) => this.#gapsOf(app, source));
    this.isWaiting = gaps.length > 0;
    return [
      ...this.#unexplained(gaps, source),
      ...[...world.sites.values()].flatMap((site) => this.#problemsOn(site, source, gaps)),
      ...[...world.sites.values()].flatMap((site) => fallbackProblems(site, this.status)),
    ];
  }

  /** A problem for each workload that should have failed over from a dead cluster, and lacks replicas elsewhere. */
  stranded(): string[] {
    const { world } = this;
    const movable = world.history.apps.filter((app) => app.kind === 'Deployment' && app.failover && isMovable(app));
    if (movable.length === 0) return [];
    const undecided = this.#undecided();
    if (undecided) return [undecided];
    const { source } = this.journal.current;
    const sites = source.clusters.map((name) => world.sites.get(name));
    const dead = sites.filter(({ isDead }) => isDead);
    // The hub treats a cluster that has not reported since it joined as being set up, and never marks it Silent.
    if (dead.some(({ name }) => !this.#hasReportedSinceItJoined(name))) return [];
    if (sites.some(({ name }) => this.#awaitsAdoption(name))) return [];
    const gaps = movable.flatMap(({ name }) => {
      const app = appIn(source, name);
      if (!app || this.reasons.destinationsOf(app, source).length === 0) return [];
      const replicas = replicasOn(
        sites.filter(({ isDead }) => !isDead),
        app,
      );
      if (replicas < app.replicas)
        return { app, what: `has ${replicas} of ${app.replicas} replicas on living clusters` };
      if (replicasOn(dead, app) > 0) world.countOnce('dead clusters that were left', name);
      return [];
    });
    return this.#unexplained(gaps, source);
  }

  #hasReportedSinceItJoined(cluster: string): boolean {
    const out = this.journal.decisions.findLastIndex(({ source }) => !source.clusters.includes(cluster));
    return this.#reportedAt.get(cluster) > out;
  }

  #undecided(): string | undefined {
    const { world, journal } = this;
    const tip = world.user.sources.get(world.repository.refs.get(SOURCE_REF));
    const source = journal.current?.source;
    if (!source || (!tip.broken && source !== tip)) return 'The hub has not decided on the tip of the source';
    if (Boolean(tip.broken) !== Boolean(this.status.shown.fleet.ledger.refused))
      return 'The status is wrong about whether the tip of the source is broken';
    return undefined;
  }

  #unexplained(gaps: readonly Gap[], source: Source): string[] {
    return gaps
      .filter(({ app, cluster }) => !this.reasons.explains(app, cluster, source))
      .map(({ app, cluster, what }) => {
        const reasons = [...new Set(this.reasons.given(app, cluster).map(({ reason }) => reason))];
        return `${app.name}${cluster ? ` on ${cluster}` : ''} ${what}, and the status says: ${reasons.join(', ') || 'nothing'}`;
      });
  }

  /**
   * Whether the cluster waits for --adopt-fleet. That is allowed if the ledger was lost while no cluster had a work
   * branch, so that the hub started a new fleet.
   */
  #awaitsAdoption(cluster: string): boolean {
    return (
      this.#isSecondFleet &&
      this.status.shown.fleet.reports.get(cluster)?.refusal?.reason === 'OtherFleet' &&
      this.world.allow('clusters of a fleet whose every trace was lost', cluster)
    );
  }

  /** Whether the cluster may keep its objects, because it was forgotten or a fault erased it from the ledger. */
  #isAbandoned(site: Site): boolean {
    const { world, journal } = this;
    const { name } = site;
    if (this.#awaitsAdoption(name)) return true;
    if (this.status.shown.fleet.ledger.members.has(name)) return false;
    const joined = journal.decisions.findLastIndex(({ source }) => source.clusters.includes(name));
    const isUndone = joined >= 0 && !journal.path(journal.decisions[joined], journal.current);
    if (world.branches.refs.has(workRef(name))) {
      // Only the lost ledger recorded which state repository holds the refs of a leaving cluster.
      const isOutOfSight = Boolean(world.history.setup.stateRepo) && isUndone;
      return isOutOfSight && world.allow('leaving clusters whose state repository a lost ledger named', name);
    }
    if (this.#isForgotten(name, joined)) return true;
    const hasLeftovers =
      world.history.apps.some((app) => site.managed(app).length > 0) || site.model.objects('Pod').length > 0;
    return (
      hasLeftovers &&
      (isUndone || this.#resetWhileOut.has(name)) &&
      world.allow('clusters whose departure a backup undid', name)
    );
  }

  /** A forgotten cluster stays forgotten if it rejoined and left again before its agent accepted any new commit. */
  #isForgotten(name: string, joined: number): boolean {
    const { decisions, acceptances } = this.journal;
    const forgotten = decisions.findLastIndex(
      ({ source, granting }) =>
        !source.clusters.includes(name) &&
        granting.some(({ clusters, how }) => how === 'forget' && clusters.includes(name)),
    );
    if (forgotten < 0) return false;
    return forgotten > joined || !acceptances.get(name)?.some(({ release }) => release.decision.index > forgotten);
  }

  #gapsOf(app: App, source: Source): Gap[] {
    const current = appIn(source, app.name);
    const sites = [...this.world.sites.values()].filter((site) => !this.#isAbandoned(site));
    const gaps = sites.flatMap((site) =>
      this.#gapsOn(site, app, source).map((what) => ({ app, cluster: site.name, what })),
    );
    if (!current || placementOf(source, current).some((name) => this.#awaitsAdoption(name))) return gaps;
    const what = this.#gapInTotal(
      current,
      sites.filter(({ name }) => source.clusters.includes(name)),
    );
    return what ? [...gaps, { app, what }] : gaps;
  }

  #gapInTotal(app: AppState, sites: readonly Site[]): string | false {
    if (app.kind === 'Job') {
      const run = [...this.status.shown.fleet.ledger.runs.values()].find(
        ({ resource, token }) => resource.name === app.name && token === app.revision,
      );
      const done = this.jobs.succeeded(app.name, app.revision);
      return run?.outcome !== 'Complete' && `is ${run?.outcome ?? 'unfinished'} after ${done} successes`;
    }
    if (!isMovable(app)) return false;
    const having = sites.filter((site) => site.managed(app).length > 0);
    if (app.kind !== 'Deployment') return having.length !== 1 && `has ${having.length} copies, not one`;
    if (app.terms === 'overflow' && having.some(({ name }) => name !== namedBy(app)[0]))
      this.world.countOnce('replicas that overflowed', app.name);
    const replicas = replicasOn(sites, app);
    return replicas !== app.replicas && `has ${replicas} replicas, not ${app.replicas}`;
  }

  /** Like `wants`, but a dependency is expected wherever the scheduler has actually put its Deployment. */
  #wanted(source: Source, name: string, cluster: string): Wanted {
    const app = appIn(source, name);
    if (!app) return 'no';
    const brought = parentsOf(source, name, cluster).map((parent): Wanted => {
      const wanted = policyWants(source, parent, cluster);
      if (wanted === 'yes') return wanted;
      // A Deployment that is waiting, or cannot be scheduled, may stay where it is.
      if (this.reasons.explains(parent, cluster, source)) return 'maybe';
      return this.world.sites.get(cluster).managed(parent).length > 0 ? 'yes' : 'no';
    });
    return strongest([policyWants(source, app, cluster), ...brought]);
  }

  #isStray({ metadata: { uid } }: LiveObject): boolean {
    return this.#strays.has(uid) && this.world.allow('objects being made or removed as their cluster was reset', uid);
  }

  #hasStray(site: Site, app: App, source: Source): boolean {
    return (
      wants(source, app.name, site.name) !== 'yes' &&
      !this.journal.lastRelease(site.name)?.works.has(keyOfApp(app)) &&
      site.managed(app).some((object) => this.#isStray(object))
    );
  }

  #gapsOn(site: Site, app: App, source: Source): string[] {
    const current = appIn(source, app.name);
    const objects = site.managed(app);
    if (this.#hasStray(site, app, source)) return [];
    // A finished Job stays in the cluster where it ran, so that its logs can be read.
    if (app.kind === 'Job')
      return objects.flatMap((job) => {
        if (job.metadata.annotations['gitmada.io/unreleased'] && this.#isStray(job)) return [];
        if (revisionOf(job) !== current?.revision || !source.clusters.includes(site.name)) return 'is left over';
        return job.metadata.finalizers?.length || job.metadata.deletionTimestamp ? 'has not ended' : [];
      });
    const wanted = this.#wanted(source, app.name, site.name);
    const [object] = objects;
    if (!object) return wanted === 'yes' ? ['is missing'] : [];
    if (wanted === 'no' || object.metadata.deletionTimestamp) return ['is left over'];
    return [this.#differenceOf(object, current, site, source) ?? []].flat();
  }

  #differenceOf(object: LiveObject, app: AppState, { name }: Site, source: Source): string | undefined {
    if (revisionOf(object) !== app.revision) return `is at ${revisionOf(object)}, not ${app.revision}`;
    const leftover = hasDriftedToleration(object) ? 'has drifted beside an ignored field' : leftoverIn(object);
    if (leftover) return leftover;
    const override = object.metadata.annotations[OVERRIDE];
    if (override !== overrideOn(app, name)) return override ? 'still has its override' : 'lacks its override';
    if (!app.divided && object.spec?.replicas !== app.replicas) return `has ${object.spec.replicas} replicas`;
    if (!isMovable(app)) return undefined;
    // A copy that no other cluster can take stays in place, and the status gives no reason for that.
    const mayGo = app.divided || this.reasons.destinationsOf(app, source).some((other) => other !== name);
    if (mayGo && source.drained.includes(name)) return 'has not been drained';
    return mayGo && app.appFailover && !isHealthy(object) ? 'has not left, though it is unhealthy' : undefined;
  }

  #problemsOn(site: Site, source: Source, gaps: readonly Gap[]): string[] {
    const { name, model } = site;
    if (this.#isAbandoned(site)) return [];
    const jobs = new Set(model.objects('Job.batch').map(({ metadata }) => metadata.uid));
    const problems = model
      .objects('Pod')
      .filter(({ metadata }) => !jobs.has(metadata.ownerReferences?.[0]?.uid) || metadata.finalizers?.length)
      .map(({ metadata }) => `The pod ${metadata.name} is left over on ${name}, without a Job or with a finalizer`);
    const member = this.status.shown.fleet.ledger.members.get(name);
    if (member?.leaving && !this.#mayKeepLeaving(site)) problems.push(`${name} never finishes leaving`);
    if (!member && this.world.branches.refs.has(workRef(name)))
      problems.push(`The work branch of ${name} still exists, though the cluster is not a member`);
    if (!source.clusters.includes(name)) return problems;
    if (member.liveness !== 'Reporting') problems.push(`${name} is shown as ${member.liveness}`);
    const settled = this.world.history.apps.filter(
      (app) => app.kind !== 'Job' && !gaps.some((gap) => gap.app === app) && !this.#hasStray(site, app, source),
    );
    return [...problems, ...settled.flatMap((app) => this.#statusMismatch(app, site, source) ?? [])];
  }

  #mayKeepLeaving({ name, model }: Site): boolean {
    const { fleet } = this.status.shown;
    if ([...fleet.ledger.bindings.values()].some(({ waits }) => waits.some(({ clusters }) => clusters.has(name))))
      return true;
    // A share with nowhere else to go stays on a cluster that has left, and a conflict can keep it from ending.
    const blocked = [...(fleet.reports.get(name)?.works ?? [])].find(
      ([key, { reason }]) =>
        key.startsWith('batch/Job/') && reason === 'Conflict' && model.get(key) && !isOurs(model.get(key)),
    );
    return Boolean(blocked) && this.world.allow('clusters that keep leaving while a share is in conflict', name);
  }

  /** Describes how the status differs from the object's real health, if it does. */
  #statusMismatch(app: App, site: Site, source: Source): string | undefined {
    const groups = this.status.shown.statuses.find(({ key }) => key === keyOfApp(app))?.groups ?? [];
    const group = groups.find(({ clusters }) => clusters.has(site.name));
    if (group?.reason && this.reasons.isTrue({ reason: group.reason, cluster: site.name }, app, source))
      return undefined;
    const [object] = site.managed(app);
    const actual = object && (isHealthy(object) ? 'Healthy' : 'Unhealthy');
    const trouble = object?.kind === 'Deployment' && actual === 'Unhealthy' && site.model.troubleOf(object);
    if (group?.state === actual && (!trouble || group.message.includes(TEXT_OF[trouble]))) return undefined;
    return `${app.name} on ${site.name} is ${actual ?? 'absent'}, and is shown as ${group?.state} ${group?.reason}`;
  }
}
