import { type App, isFault } from '../history/history.js';
import type { Write } from '../model/cluster.js';
import type { Site } from '../world/site.js';
import { APP, REVISION, type Source, appIn, keyOfApp, policyWants } from '../world/source.js';
import type { World } from '../world/world.js';
import { type Journal, isAgent } from './journal.js';
import { type StatusCheck, isHealthy } from './status.js';

const revisionOf = (object): string | undefined => object?.metadata.annotations?.[REVISION];
const follows = (app: App, other: App) => app.dependsOn?.includes(other.name) || app.wave > other.wave;

/** Faults that leave an agent's inventory as it is, so that the agent knows what it has applied. */
const HARMLESS = ['drift', 'delete-by-hand', 'make-unhealthy', 'make-healthy'];

/**
 * Checks that no revision is written before its dependencies have been healthy at theirs, and that dependents are
 * deleted first. It also tells whether a wait is justified, from which `TargetCheck` learns that all others end.
 */
export class OrderCheck {
  /** `CLUSTER APP REVISION` of everything that has been healthy, or has succeeded. */
  readonly #healthy = new Set<string>();
  /** By `CLUSTER APP`, the revision that an agent wrote last, unless the agent has deleted the object since. */
  readonly #written = new Map<string, string | undefined>();

  constructor(
    private readonly world: World,
    private readonly journal: Journal,
    private readonly status: StatusCheck,
  ) {
    if (!world.history.apps.some(({ dependsOn, wave }) => dependsOn ?? wave)) return;
    world.on('site', ({ name, model }: Site) =>
      model.onPod(({ event, pod }) => {
        if (event === 'Succeeded') this.#healthy.add(`${name} ${pod.metadata.annotations[APP]} ${revisionOf(pod)}`);
      }),
    );
    journal.on('write', (write: Write, site: Site) => {
      const { actor, verb, before, after } = write;
      const app = world.history.apps.find(({ name }) => name === (after ?? before)?.metadata.labels?.[APP]);
      if (!app || (after ?? before).kind !== app.kind) return;
      if (after && app.kind !== 'Job' && isHealthy(after))
        this.#healthy.add(`${site.name} ${app.name} ${revisionOf(after)}`);
      if (!isAgent(actor)) return;
      this.#written.set(`${site.name} ${app.name}`, verb === 'delete' ? undefined : revisionOf(after));
      if (verb === 'delete') this.#checkDeletion(app, site);
      else if (after && revisionOf(after) !== revisionOf(before)) this.#checkWrite(app, revisionOf(after), site);
    });
  }

  /** Whether a dependency is not healthy at the source's revision, and the app has more to do than undo drift. */
  mayWait(app: App, cluster: string, source: Source): boolean {
    const { setup, steps } = this.world.history;
    const remembers = !setup.flaky && steps.every((step) => !isFault(step) || HARMLESS.includes(step.do));
    const written = this.#written.get(`${cluster} ${app.name}`);
    const isApplied = written === appIn(source, app.name)?.revision;
    // An object that is deleted by hand comes back at its earlier revision, and only then waits.
    const isLost =
      written !== undefined && app.kind !== 'Job' && this.world.sites.get(cluster)?.managed(app).length === 0;
    const isUnmet = (other: App) => !this.#isHealthyNow(other, cluster, source);
    const waits =
      !(remembers && (isApplied || isLost)) && source.apps.some((other) => follows(app, other) && isUnmet(other));
    if (waits) this.world.countOnce('waits for a dependency that lasted', `${app.name} ${cluster}`);
    return waits;
  }

  /** Whether a dependent is left, so that the app cannot be deleted. That one has to account for itself. */
  hasDependents(app: App): boolean {
    const { history, sites } = this.world;
    const { bindings } = this.status.shown.fleet.ledger;
    const isLeft = (other: App) =>
      bindings.get(keyOfApp(other))?.released.length > 0 ||
      [...sites.values()].some((site) => site.managed(other).length > 0);
    return history.apps.some((other) => follows(other, app) && isLeft(other));
  }

  #isHealthyNow(app: App, cluster: string, source: Source): boolean {
    const current = appIn(source, app.name);
    if (!current) return app.wave !== undefined;
    const { fleet } = this.status.shown;
    const binding = fleet.ledger.bindings.get(keyOfApp(app));
    if (app.kind === 'Job') return fleet.runOf(binding)?.outcome === 'Complete';
    // Only the scheduler knows whether a drained cluster keeps the app.
    const placed = binding.target.flatMap(({ clusters }) => clusters.names);
    const awaited = placed.includes(cluster) ? [cluster] : app.wave === undefined ? placed : [];
    const isUp = (name: string) =>
      this.world.sites
        .get(name)
        .managed(app)
        .some((object) => revisionOf(object) === current.revision && isHealthy(object));
    return (placed.length > 0 || app.wave !== undefined) && awaited.every(isUp);
  }

  /**
   * An agent may be far behind, and the hub may hold a newer revision while it releases that of the dependency. So any
   * decision counts, from the first that asked for the revision.
   */
  #checkWrite(app: App, revision: string, site: Site): void {
    const all = this.journal.decisions.map(({ source }) => source);
    const sources = all.slice(all.findIndex((each) => appIn(each, app.name)?.revision === revision));
    const earlier = this.world.history.apps.filter((other) => follows(app, other));
    if (earlier.length === 0) return;
    if (sources.some((source) => earlier.every((other) => this.#wasHealthy(other, site.name, source))))
      return this.world.count('writes after a dependency');
    this.world.violate(
      'ordering',
      `${app.name} ${revision} was written on ${site.name} before ${earlier.map(({ name }) => name)} was healthy`,
    );
  }

  #wasHealthy(app: App, cluster: string, source: Source): boolean {
    const current = appIn(source, app.name);
    // A Rollout keeps a cluster on earlier revisions of all Deployments, which then go by each other.
    const isStaged = this.world.history.setup.rollout && app.kind === 'Deployment';
    const wasOn = (name: string) =>
      [...this.#healthy].some((each) =>
        isStaged ? each.startsWith(`${name} ${app.name} `) : each === `${name} ${app.name} ${current?.revision}`,
      );
    if (current && app.kind !== 'Job' && policyWants(source, current, cluster) === 'yes') return wasOn(cluster);
    return app.wave !== undefined || [...this.world.sites.keys()].some(wasOn);
  }

  #checkDeletion(app: App, site: Site): void {
    const source = this.journal.acceptances.get(site.name)?.at(-1).release.decision.source;
    // A Job is also deleted to make room for its next run, and a dependency may move while its dependent stays.
    if (!source || app.kind === 'Job' || appIn(source, app.name)) return;
    const dependents = this.world.history.apps.filter((other) => follows(other, app));
    if (dependents.length === 0) return;
    const left = dependents.find((other) => site.managed(other).length > 0);
    if (!left) return this.world.count('deletions after those of the dependents');
    // A restored cluster has objects that neither its agent nor the hub knows of.
    if (!site.readSinceReset)
      this.world.violate('ordering', `${app.name} was deleted on ${site.name} before ${left.name}`);
  }
}
