import { statusRef } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import type { App, Fault } from '../history/history.js';
import type { Write } from '../model/cluster.js';
import { SECOND } from '../runtime/scheduler.js';
import { AGENT_NAMESPACE } from '../world/daemons.js';
import { fixedOf } from '../world/immutable.js';
import { OTHER_USER, type Site, isOurs } from '../world/site.js';
import { REVISION, apiVersionOf, keyOfApp, namespaceOf, refersTo } from '../world/source.js';
import type { World } from '../world/world.js';
import { type Acceptance, type Journal, isAgent } from './journal.js';

/** A change takes up to a second at the simulation's latencies, and a hanging webhook may add two. */
const LONGEST_DELAY_MS = 3 * SECOND;

const revisionOf = (object) => object?.metadata.annotations?.[REVISION];

/**
 * Checks that a webhook that hangs holds up what depends on the objects that it covers, and nothing else. Any other
 * fault could excuse a delay, so the checks end with the first one.
 */
export class IsolationCheck {
  #isCalm: boolean;
  /** The clusters in which a webhook has begun to hang. */
  readonly #hanging = new Set<string>();

  constructor(
    private readonly world: World,
    private readonly journal: Journal,
  ) {
    const { slow, flaky } = world.history.setup;
    this.#isCalm = !slow && !flaky;
    world.on('fault', (fault: Fault) => this.#onFault(fault));
    journal.on('acceptance', (_: Acceptance, site: Site) => {
      for (const app of world.history.apps) this.#expectSoon(app, site);
    });
    journal.on('write', (write: Write, site: Site) => this.#onWrite(write, site));
    world.branches.onServed(({ ref, to }) => {
      for (const site of world.sites.values()) if (to && ref === statusRef(site.name)) this.#onReport(to, site);
    });
  }

  #onFault(fault: Fault): void {
    const isLocalHang =
      fault.do === 'admission' &&
      fault.how.startsWith('hang') &&
      (fault.namespace ? fault.namespace !== AGENT_NAMESPACE : fault.covers?.join() === 'Namespace');
    if (isLocalHang) this.#hanging.add(fault.cluster);
    else if (fault.do !== 'drift') this.#isCalm = false;
  }

  #applies(site: Site): boolean {
    return this.#isCalm && this.#hanging.has(site.name);
  }

  #isCovered(app: App, site: Site): boolean {
    const type = { apiVersion: apiVersionOf(app), kind: app.kind, plural: '', namespaced: true };
    return site.admission.verdictOn({ type, namespace: namespaceOf(app), name: app.name }) !== undefined;
  }

  #manifestOf(app: App, site: Site) {
    return this.journal.acceptances.get(site.name)?.at(-1)?.release.works.get(keyOfApp(app))?.manifest;
  }

  /** An object that the agent manages, and that neither hangs nor needs anything that may, must follow its Work. */
  #expectSoon(app: App, site: Site): void {
    const { world } = this;
    const live = () => site.model.get(keyOfApp(app));
    const wanted = revisionOf(this.#manifestOf(app, site));
    if (!this.#applies(site) || !wanted || app.kind === 'Job' || app.namespace || app.uses) return;
    if (app.dependsOn ?? app.wave ?? app.hasHook) return;
    if (!live() || !isOurs(live()) || live().metadata.deletionTimestamp || revisionOf(live()) === wanted) return;
    // A change to an immutable field is refused, or waits for an approval, whether or not a webhook hangs.
    if (fixedOf(live()) !== fixedOf(this.#manifestOf(app, site))) return;
    if (this.#isCovered(app, site) || !world.history.apps.some((other) => this.#isCovered(other, site))) return;
    world.scheduler.after(LONGEST_DELAY_MS, () => {
      if (!this.#applies(site) || revisionOf(this.#manifestOf(app, site)) !== wanted) return;
      world.count('changes beside a hanging webhook');
      if (revisionOf(live()) !== wanted)
        world.violate('isolation', `${app.name} in ${site.name} waits for a webhook that hangs on other objects`);
    });
  }

  #onWrite({ actor, verb, key, before, after }: Write, site: Site): void {
    const { world } = this;
    const app = site.appAt(key);
    if (!app || !this.#applies(site)) return;
    if (actor === OTHER_USER) return this.#expectSoon(app, site);
    if (!isAgent(actor)) return;
    const neighbours = world.history.apps.filter((other) => !app.namespace && !other.namespace);
    const liveOf = (other: App) => site.model.get(keyOfApp(other));
    const isHeldUp = (other: App) =>
      this.#isCovered(other, site) &&
      this.#manifestOf(other, site) &&
      revisionOf(liveOf(other)) !== revisionOf(this.#manifestOf(other, site));

    const isRollout =
      app.kind === 'Deployment' && after && ![revisionOf(after), 'drifted'].includes(revisionOf(before));
    const isConfiguration = ({ kind }: App) => kind === 'ConfigMap' || kind === 'Secret';
    const stale =
      isRollout && neighbours.find((used) => isConfiguration(used) && refersTo(after, used.name) && isHeldUp(used));
    if (stale) world.violate('isolation', `${app.name} in ${site.name} rolls out before ${stale.name}, which it uses`);

    const user =
      verb === 'delete' &&
      neighbours.find((other) => liveOf(other) && refersTo(liveOf(other), app.name) && isHeldUp(other));
    if (user) world.violate('isolation', `${app.name} in ${site.name} is deleted while ${user.name} still uses it`);
  }

  #onReport(commit: string, site: Site): void {
    if (!this.#applies(site)) return;
    const { world, journal } = this;
    const { accepted, deletions } = readReport(world.branches.store, commit);
    const { release } = journal.acceptances.get(site.name)?.at(-1) ?? {};
    if (!release || release.decision.commit !== accepted?.ledgerCommit) return;
    for (const app of world.history.apps.filter((each) => each.kind !== 'Job' && !this.#manifestOf(each, site))) {
      if (site.managed(app).length === 0 || !this.#isCovered(app, site)) continue;
      if (!deletions.some(({ key }) => key === keyOfApp(app)))
        world.violate('isolation', `The report of ${site.name} leaves out the deletion of ${app.name}, which hangs`);
    }
  }
}
