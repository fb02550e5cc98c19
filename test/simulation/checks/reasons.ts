import { ensure } from '../../../src/base/collections.js';
import { shareIdOf } from '../../../src/decide/features/jobs/identity.js';
import type { App } from '../history/history.js';
import { type Site, isBad, isOurs } from '../world/site.js';
import {
  APP,
  type AppState,
  REVISION,
  type Source,
  appIn,
  homeOf,
  hookOf,
  keyOfApp,
  namedBy,
  parentsOf,
  placementOf,
  wants,
} from '../world/source.js';
import type { World } from '../world/world.js';
import { DEFAULT_BUDGET } from './budget.js';
import type { Damage } from './damage.js';
import { approves } from './deletions.js';
import { usersIn } from './in-use.js';
import type { Decision, Journal } from './journal.js';
import type { OrderCheck } from './ordering.js';
import type { Replacements } from './replacements.js';
import type { StatusCheck } from './status.js';

/** A reason that the status gives for an app differing from the source, on one cluster or as a whole. */
export interface Reason {
  readonly reason: string;
  readonly cluster?: string;
}

interface ReasonContext {
  readonly app: App;
  /** The app in the current source. Undefined if it has been removed. */
  readonly current: AppState | undefined;
  readonly cluster: string | undefined;
  readonly source: Source;
}

/** How many replicas of a `large` app fit in a cluster. */
const ROOM = 2;

const isOccupied = (site: Site, app: App) => site.objectsOf(app).some((object) => !isOurs(object));

/**
 * Verifies the reasons in the status. A valid reason is true, and needs a person to resolve it. A transient reason,
 * such as "not applied yet", is never valid.
 */
export class Reasons {
  /** The number of failed pods, keyed by `APP REVISION`. */
  readonly #failedPods = new Map<string, number>();
  /** For each cluster, the sources that were current while a Deployment was being evicted from it. */
  readonly #evictedUnder = new Map<string, Set<Source>>();

  readonly #tests: Record<string, (context: ReasonContext) => boolean> = {
    Conflict: ({ app, cluster }) =>
      isOccupied(this.world.sites.get(cluster), app) && (!app.overwrite || app.kind === 'Job'),
    ClusterLeft: (context) => !context.source.clusters.includes(context.cluster) && this.#lacksApproval(context),
    HoldsData: (context) =>
      ['Namespace', 'PersistentVolumeClaim'].includes(context.app.kind) && this.#lacksApproval(context),
    LastCopy: (context) => context.current !== undefined && this.#lacksApproval(context),
    OverBudget: (context) => this.#mayHaveReachedBudget(context) && this.#lacksApproval(context),
    Recovered: (context) => this.journal.current.epoch > 1 && this.#lacksApproval(context),
    Inhabited: ({ app, cluster }) =>
      this.#contentsOf(app).some((each) => this.world.sites.get(cluster).objectsOf(each).length > 0),
    AwaitingDependency: ({ app, cluster, source }) => this.order.mayWait(app, cluster, source),
    DependencyFailed: (context) => this.#tests.AwaitingDependency(context),
    DependencyNotPlaced: (context) => this.#tests.AwaitingDependency(context),
    AwaitingDependents: ({ app }) => this.order.hasDependents(app),
    Waiting: ({ app, cluster, source }) =>
      this.order.hasDependents(app) || this.#contentsOf(app).some(({ name }) => wants(source, name, cluster) === 'yes'),
    Referenced: ({ app, cluster }) =>
      usersIn(this.journal.lastRelease(cluster), app, this.world.history.apps).length > 0,
    NoClusterFit: (context) => this.#hasNowhereToGo(context) || this.#hasPassedItsLastTerm(context),
    Unschedulable: (context) => this.#hasNowhereToGo(context),
    NoDestination: (context) => this.#hasNowhereToGo(context),
    Halted: (context) => this.#waitsForLaterStage(context) || this.#mayHaveHalted(context),
    AwaitingReplacement: (context) => this.#isReplacementStuck(context),
    Companion: ({ app, cluster, source }) =>
      source.apps.some((other) => other.name === app.policy && this.explains(other, cluster, source)),
    Kept: ({ current, cluster }) => current?.purge === 'Never' && this.#isBarred(current, cluster),
    AwaitingPurge: (context) => context.app.purge === 'Directly' && this.#isOldCopyStuck(context),
    NoRecipient: (context) => this.#lacksKey(context),
    // The Work of a Secret that can be neither sealed nor sent in the clear has no values.
    ApplyFailed: (context) =>
      this.#lacksKey(context) ||
      this.replacements.fails(context.app, this.world.sites.get(context.cluster), context.source),
    WaitingForConfig: ({ app, cluster, source }) => this.explains(appIn(source, app.uses[0]), cluster, source),
    NeedsApproval: (context) => this.#tests.Recreate(context),
    Recreate: ({ app, cluster, source }) =>
      this.replacements.awaitsApproval(app, this.world.sites.get(cluster), source),
    FailsElsewhere: (context) => this.#lacksKey({ ...context, cluster: this.world.history.setup.keyless }),
    NoPolicy: (context) => this.#wasRecoveredWithoutPolicy(context),
    HookFailed: (context) => this.#mayHaveLostHook(context),
    JobFailed: (context) => this.#mayHaveFailed(context),
  };

  constructor(
    private readonly world: World,
    private readonly journal: Journal,
    private readonly status: StatusCheck,
    private readonly damage: Damage,
    private readonly replacements: Replacements,
    private readonly order: OrderCheck,
  ) {
    world.on('site', ({ model }: Site) =>
      model.onPod(({ event, pod: { metadata } }) => {
        const run = `${metadata.annotations[APP]} ${metadata.annotations[REVISION]}`;
        if (event === 'Failed') this.#failedPods.set(run, (this.#failedPods.get(run) ?? 0) + 1);
      }),
    );
    world.on('status', ({ fleet }, { source }: Decision) => {
      for (const { resource, evictions = [], waits } of fleet.ledger.bindings.values()) {
        const leaving = [...evictions, ...waits.filter(({ gate }) => gate === 'Eviction')];
        for (const name of resource.kind === 'Deployment' ? leaving.flatMap(({ clusters }) => clusters.names) : [])
          ensure(this.#evictedUnder, name, () => new Set()).add(source);
      }
    });
  }

  /**
   * The reasons that the status gives for an app. Those for a cluster that has left are read from the ledger, as
   * `gitmada get deletions` does.
   */
  given(app: App, cluster?: string): Reason[] {
    const { fleet, statuses } = this.status.shown;
    const key = keyOfApp(app);
    const isAbout = (other: string) => other === key || (app.kind === 'Job' && other.startsWith(`${key}-`));
    const groups = statuses.filter((each) => isAbout(each.key)).flatMap((each) => each.groups);
    const reasons = [...groups, ...(fleet.ledger.bindings.get(key)?.waits ?? [])].flatMap(({ reason, clusters }) =>
      clusters.size === 0 ? { reason } : clusters.names.map((name) => ({ reason, cluster: name })),
    );
    return reasons.filter((each) => !cluster || !each.cluster || each.cluster === cluster);
  }

  explains(app: App, cluster: string | undefined, source: Source): boolean {
    return this.given(app, cluster).some((reason) => this.isTrue(reason, app, source));
  }

  isTrue({ reason, cluster }: Reason, app: App, source: Source): boolean {
    return this.#tests[reason]?.({ app, current: appIn(source, app.name), cluster, source }) ?? false;
  }

  /** The clusters in the app's placement that could run it now. */
  destinationsOf(app: App, source: Source): string[] {
    return placementOf(source, app).filter(
      (name) => !source.drained.includes(name) && !this.world.sites.get(name).isDead && !this.#isBarred(app, name),
    );
  }

  #contentsOf({ name }: App): App[] {
    return this.world.history.apps.filter(({ namespace }) => namespace === name);
  }

  /** Whether application failover has evicted the app from this cluster. `EvictionCheck` verifies the cause. */
  #isBarred(app: App, cluster: string): boolean {
    const { evictions = [] } = this.status.shown.fleet.ledger.bindings.get(keyOfApp(app)) ?? {};
    return evictions.some(({ reason, clusters }) => reason === 'ApplicationFailure' && clusters.has(cluster));
  }

  #isUnhealthy(app: App, cluster: string): boolean {
    const site = this.world.sites.get(cluster);
    return site.unhealthy.has(app.name) || site.managed(app).some(isBad);
  }

  #hasNowhereToGo({ current, source }: ReasonContext): boolean {
    if (!current) return true;
    const usable = this.destinationsOf(current, source).filter(
      (name) => !(current.appFailover && this.#isUnhealthy(current, name)),
    );
    return usable.length === 0 || Boolean(current.large && current.replicas > ROOM * usable.length);
  }

  /**
   * As in Karmada, only an eviction or a rebalance returns to an earlier affinity term. So a workload can have no
   * cluster after the cluster of its current term leaves the fleet.
   */
  #hasPassedItsLastTerm({ current, source }: ReasonContext): boolean {
    if (current.terms !== 'ordered') return false;
    const terms = namedBy(current);
    const { schedule } = this.status.shown.fleet.ledger.bindings.get(keyOfApp(current));
    const inUse = terms.findIndex((name) => schedule.affinityName === `on-${name}`);
    return (
      inUse > 0 &&
      !source.clusters.includes(terms[inUse]) &&
      this.destinationsOf(current, source).every((name) => terms.indexOf(name) < inUse) &&
      this.world.allow('workloads that stay on the term of a cluster that has left', current.name)
    );
  }

  #lacksKey({ app, cluster, source }: ReasonContext): boolean {
    const { keyless, stateRepo } = this.world.history.setup;
    const inGit = [...this.status.shown.fleet.ledger.members.keys()].filter((name) => homeOf(source, name) === 'git');
    const isShared = Boolean(stateRepo) && inGit.includes(cluster) && inGit.length > 1;
    return (
      app.kind === 'Secret' &&
      cluster === keyless &&
      wants(source, app.name, cluster) !== 'no' &&
      (!app.plain || isShared)
    );
  }

  /** A recovery cannot tell a dependency from a resource whose policy was deleted, and such a resource stays. */
  #wasRecoveredWithoutPolicy({ app, cluster }: ReasonContext): boolean {
    const { decisions, releases } = this.journal;
    const recovery = decisions.findLastIndex(({ isRecovery }) => isRecovery);
    const wasThere = releases.some(
      (each) => each.cluster === cluster && each.decision.index < recovery && each.works.has(keyOfApp(app)),
    );
    return (
      Boolean(app.unclaimed) &&
      wasThere &&
      this.world.allow('dependencies that stay since the ledger was recovered', `${app.name} ${cluster}`)
    );
  }

  #mayHaveReachedBudget({ cluster }: ReasonContext): boolean {
    const { apps, setup } = this.world.history;
    const mayHaveLeft = ({ name, kind }: App) =>
      kind === 'Job' || this.journal.decisions.some(({ source }) => wants(source, name, cluster) !== 'yes');
    return apps.filter(mayHaveLeft).length >= (setup.budget ?? DEFAULT_BUDGET);
  }

  /** An approval covers the deletions that are pending when the hub first sees it, for as long as they stay pending. */
  #lacksApproval({ app, cluster, source }: ReasonContext): boolean {
    // A workload that fits nowhere else stays where it is, with its dependencies, so no deletion is pending.
    const mayStay = (each: Source) =>
      each.clusters.includes(cluster) &&
      appIn(each, app.name) &&
      [app, ...parentsOf(each, app.name, cluster)].some(({ dynamic }) => dynamic);
    const isPending = (each: Source) =>
      app.kind === 'Job' ? each === source : wants(each, app.name, cluster) === 'no' && !mayStay(each);
    let approving: Decision | undefined;
    for (let each = this.journal.current; each && isPending(each.source); each = each.parent) {
      if (approves(each, app, cluster)) approving ??= each;
      if (each.isRecovery) break;
    }
    if (!approving) return true;
    if (app.kind !== 'Job') return this.#arrivedSince(approving, app, cluster);
    if (!appIn(source, app.name)) return false;
    const before = this.journal.releases.findLast(
      (each) => each.cluster === cluster && each.decision.index <= approving.index,
    );
    const shares = [...(before?.works.values() ?? [])].filter(({ share }) => share?.job === app.name);
    if (shares.length > 0 && shares.every(({ share }) => share.phase === 'Closed')) return false;
    return this.world.allow('approvals that came before their Job had ended', `${app.name} ${cluster}`);
  }

  /**
   * Whether the app reached the cluster only after the approval, which then cannot cover its deletion. That happens
   * when a Rollout gives a cluster an earlier revision, together with that revision's dependencies.
   */
  #arrivedSince({ index }: Decision, app: App, cluster: string): boolean {
    const key = keyOfApp(app);
    const arrival = this.journal.releases.findLast(
      (each) => each.cluster === cluster && each.works.has(key) && !each.previous?.works.has(key),
    );
    return Boolean(arrival?.previous) && arrival.decision.index >= index;
  }

  /** The first stage, which is cluster a, needs a revision of a Deployment that only a later stage would bring. */
  #waitsForLaterStage({ source }: ReasonContext): boolean {
    const needed = source.apps.flatMap(({ name, kind, dependsOn = [] }) =>
      kind === 'Deployment' && wants(source, name, 'a') !== 'no' ? dependsOn : [],
    );
    const lacks = (cluster: string, app: AppState) =>
      !this.world.sites
        .get(cluster)
        .managed(app)
        .some(({ metadata }) => metadata.annotations[REVISION] === app.revision);
    return needed
      .flatMap((name) => appIn(source, name) ?? [])
      .filter((app) => app.kind === 'Deployment' && wants(source, app.name, 'a') === 'no')
      .some((app) => placementOf(source, app).some((cluster) => lacks(cluster, app)));
  }

  #mayHaveHalted({ source }: ReasonContext): boolean {
    const { world } = this;
    const deployments = world.history.apps.filter(({ kind }) => kind === 'Deployment');
    const contentOf = ({ apps }: Source) =>
      JSON.stringify(
        apps.filter(({ kind }) => kind === 'Deployment').map((app) => [app.absent || app.revision, app.overriddenOn]),
      );
    const admitted = [...this.status.shown.fleet.ledger.rollouts.values()].flatMap((rollout) => rollout.admitted);
    const isFailing = (name: string) =>
      world.sites.get(name).isDead ||
      deployments.some((app) => isOccupied(world.sites.get(name), app) || this.#isUnhealthy(app, name));
    if (admitted.some(({ clusters }) => clusters.names.some(isFailing))) return true;
    const evicted = admitted.flatMap(({ mark, clusters }) => (mark === 'Evicted' ? clusters.names : []));
    const cause = evicted.find((name) =>
      [...(this.#evictedUnder.get(name) ?? [])].some((each) => contentOf(each) === contentOf(source)),
    );
    return cause !== undefined && world.allow('halts that outlast a failover', cause);
  }

  /** The grace period of a move does not run while the replacement is held back or its cluster is silent. */
  #isReplacementStuck({ app, current, source }: ReasonContext): boolean {
    const holding = this.given(app).filter(({ reason }) =>
      [
        'Halted',
        'HookFailed',
        'AwaitingPurge',
        'AwaitingDependency',
        'DependencyFailed',
        'DependencyNotPlaced',
      ].includes(reason),
    );
    const isDead = (name: string) => this.world.sites.get(name).isDead;
    return holding.some((reason) => this.isTrue(reason, app, source)) || placementOf(source, current).some(isDead);
  }

  /** The old copy cannot be purged while its agent is down, or while its deletion waits for an approval. */
  #isOldCopyStuck({ app, source }: ReasonContext): boolean {
    const { evictions = [] } = this.status.shown.fleet.ledger.bindings.get(keyOfApp(app));
    const old = evictions.flatMap(({ clusters, purged }) => (purged ? [] : clusters.names));
    const held = this.given(app).filter(
      ({ reason, cluster }) => reason !== 'AwaitingPurge' && reason !== 'AwaitingReplacement' && old.includes(cluster),
    );
    return (
      old.some((name) => this.world.sites.get(name).isDead) || held.some((reason) => this.isTrue(reason, app, source))
    );
  }

  /** The hook's pods succeed, so only a fault can end its Job in another way. */
  #mayHaveLostHook({ app, cluster }: ReasonContext): boolean {
    const runs = [...this.status.shown.fleet.ledger.runs.values()].filter(
      ({ resource, removedAt }) => resource.name.startsWith(hookOf(app).name) && removedAt === undefined,
    );
    return runs.some(
      (run) =>
        run.sealed ||
        run.shares.some(
          (share) => share.cluster === cluster && share.state !== 'Complete' && this.damage.mayBeLost(run, share),
        ),
    );
  }

  #mayHaveFailed({ app }: ReasonContext): boolean {
    const { world, damage } = this;
    const { fleet } = this.status.shown;
    const run = fleet.runOf(fleet.ledger.bindings.get(keyOfApp(app)));
    const inState = (state: string) => run.shares.filter((share) => share.state === state);
    if (run?.outcome === 'Failed') {
      if (this.#failedPods.get(`${app.name} ${run.token}`) > run.backoffLimit) return true;
      const isDamaged = inState('Failed').some((share) => damage.to(share.cluster, shareIdOf(run, share)).has('job'));
      return isDamaged && world.allow('runs that failed after their Job was deleted or restored', run.id);
    }
    if (run?.outcome === 'Lost')
      return (
        inState('Lost').every((share) => damage.mayBeLost(run, share)) &&
        world.allow('shares lost with their Job, cluster or ledger', run.id)
      );
    const asks = this.journal.decisions.map(({ source }) => appIn(source, app.name)?.revision === run?.token);
    return run?.outcome === 'Cancelled' && asks.includes(false, asks.indexOf(true));
  }
}
