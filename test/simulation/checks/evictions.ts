import type { App } from '../history/history.js';
import type { Write } from '../model/cluster.js';
import type { Site } from '../world/site.js';
import { type AppState, type Source, appIn, keyOfApp } from '../world/source.js';
import type { World } from '../world/world.js';
import { type Decision, type Journal, type Release, isAgent, formatPosition } from './journal.js';
import { type ShownStatus, isHealthy } from './status.js';

const MILESTONES = {
  ClusterUnreachable: 'evictions from a silent cluster',
  Draining: 'evictions from a drained cluster',
  ApplicationFailure: 'evictions of an unhealthy workload',
} as const;

/** The parts of the source whose change can end an eviction, or move a workload without an eviction. */
const circumstancesOf = (source: Source, { name }: App) => JSON.stringify([appIn(source, name), source.clusters]);

/**
 * Checks that each eviction has a real cause that the policy accepts, and that the old copy is removed as the policy's
 * purge mode says.
 */
export class EvictionCheck {
  readonly #seen = new Set<string>();
  /** The Deployments that have ever been unhealthy, as `CLUSTER KEY`. */
  readonly #wasUnhealthy = new Set<string>();

  constructor(
    private readonly world: World,
    private readonly journal: Journal,
  ) {
    world.on('status', (shown: ShownStatus, decision: Decision) => this.#checkCauses(shown, decision));
    journal.on('write', (write: Write, site: Site) => {
      const { key, after } = write;
      if (after?.kind !== 'Deployment') return;
      if (!isHealthy(after)) this.#wasUnhealthy.add(`${site.name} ${key}`);
      if (isAgent(write.actor) && !write.before) this.#checkDirectly(site.appAt(key), site);
    });
    journal.on('release', (release: Release, previous?: Release) => previous && this.#checkNever(release, previous));
  }

  #checkCauses({ fleet }: ShownStatus, decision: Decision): void {
    for (const [key, { resource, evictions = [] }] of fleet.ledger.bindings) {
      for (const { clusters, reason, sequence } of evictions.filter((each) => each.sequence === decision.sequence)) {
        for (const cluster of clusters.names) {
          const id = `${key} ${cluster} ${decision.epoch} ${sequence}`;
          if (this.#seen.has(id)) continue;
          this.#seen.add(id);
          const problem = this.#problemWith(reason, appIn(decision.source, resource.name), cluster, decision);
          if (!problem) this.world.count(MILESTONES[reason]);
          else
            this.world.violate(
              'failover',
              `Decision ${formatPosition(decision)} evicts ${resource.name} from ${cluster} for ${reason}, though ${problem}`,
            );
        }
      }
    }
  }

  #problemWith(reason: string, app: AppState, cluster: string, { source }: Decision): string | false {
    if (reason === 'Draining') return !source.drained.includes(cluster) && 'the cluster is not drained';
    if (reason === 'ClusterUnreachable') return !app.failover && 'its policy has no cluster failover';
    if (reason !== 'ApplicationFailure' || !app.appFailover) return 'its policy has no application failover';
    return !this.#wasUnhealthy.has(`${cluster} ${keyOfApp(app)}`) && 'the workload was never unhealthy there';
  }

  /** Whether only evictions can have moved the app: there was no edit, join or unjoin, and no decision was lost. */
  #isUndisturbed(app: App): boolean {
    const { decisions } = this.journal;
    const first = circumstancesOf(decisions[0].source, app);
    return decisions.every(
      (each, index) =>
        each.parent === decisions[index - 1] && !each.isRecovery && circumstancesOf(each.source, app) === first,
    );
  }

  /** With purge mode Directly, a workload must not be created in its new cluster while the old cluster still has it. */
  #checkDirectly(app: App, site: Site): void {
    if (app.purge !== 'Directly' || app.terms !== 'ordered' || !app.failover || !this.#isUndisturbed(app)) return;
    const rival = [...this.world.sites.values()].find(
      (other) => other !== site && !other.readSinceReset && other.managed(app).length > 0,
    );
    if (rival && !site.readSinceReset)
      this.world.violate(
        'failover',
        `${app.name} starts on ${site.name} while ${rival.name} still has it, though its purge mode is Directly`,
      );
  }

  /** With purge mode Never, a copy that was evicted only for being unhealthy must stay on its work branch. */
  #checkNever({ cluster, decision, works }: Release, previous: Release): void {
    for (const app of this.world.history.apps) {
      const key = keyOfApp(app);
      if (app.purge !== 'Never' || app.terms !== 'ordered' || works.has(key) || !previous.works.has(key)) continue;
      const hasOtherCause =
        app.failover || this.journal.decisions.some(({ source }) => source.drained.includes(cluster));
      if (!hasOtherCause && this.#isUndisturbed(app))
        this.world.violate(
          'failover',
          `Decision ${formatPosition(decision)} deletes ${app.name} from ${cluster}, though its purge mode is Never`,
        );
    }
  }
}
