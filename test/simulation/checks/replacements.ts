import type { Work } from '../../../src/api/protocol/work.js';
import type { LiveObject } from '../../../src/kube/api.js';
import type { App } from '../history/history.js';
import type { Write } from '../model/cluster.js';
import { fixedOf } from '../world/immutable.js';
import { type Site, isOurs } from '../world/site.js';
import { REVISION, type Source, appIn, keyOfApp, wants } from '../world/source.js';
import type { World } from '../world/world.js';
import { approves } from './deletions.js';
import { type Decision, type Journal, type Release, isAgent } from './journal.js';
import type { ShownStatus } from './status.js';

const revisionIn = ({ source }: Decision, { name }: App) => appIn(source, name)?.revision;
const mayBeReplaced = (app: App) => (app.recreate || app.kind === 'RoleBinding') && !app.keep && !app.preserve;
const holdsData = ({ kind }: App) => kind === 'PersistentVolumeClaim';

/** Knows when an agent may delete an object that its work commit still lists, and when it may leave one unchanged. */
export class Replacements {
  /** The UID that each approval was used for, by `DECISION CLUSTER APP`. */
  readonly #usedFor = new Map<string, string>();
  /** The id of the Work that last replaced an object, by `CLUSTER APP`, until the new object is created. */
  readonly #replacing = new Map<string, Work & { id: string }>();
  /** For the UID of each new object, the id of the Work that it was created from. */
  readonly #madeFrom = new Map<string, string>();
  /** The approval that an agent has to act on, by `CLUSTER APP`: one that came while the status asked for it. */
  readonly #owed = new Map<string, { decision: Decision; uid: string }>();
  /** The UID of each object that the status says needs approval, by `CLUSTER APP`. */
  readonly #asking = new Map<string, string>();
  /** The UIDs of new objects whose agent may have lost the record of making them, to a crash or a reset. */
  readonly #unrecorded = new Set<string>();

  constructor(
    private readonly world: World,
    private readonly journal: Journal,
  ) {
    const apps = world.history.apps.filter(({ fixed }) => fixed);
    journal.on('write', ({ actor, key, before, after }: Write, site: Site) => {
      const place = `${site.name} ${site.appAt(key)?.name}`;
      if (before || !after || !this.#replacing.has(place) || !isAgent(actor)) return;
      // After a crash between the two steps, the new object may come from a later Work than the one that it was deleted for.
      const { id, manifest } = this.#replacing.get(place);
      if (manifest.metadata.annotations[REVISION] === after.metadata.annotations[REVISION])
        this.#madeFrom.set(after.metadata.uid, id);
      this.#unrecorded.add(after.metadata.uid);
      this.#replacing.delete(place);
    });
    world.on('cluster-reset', () => [this.#owed, this.#asking, this.#madeFrom].forEach((each) => each.clear()));
    world.on('status', ({ fleet }: ShownStatus) => {
      for (const app of apps) {
        for (const site of world.sites.values()) {
          const entry = fleet.reportOf(site.name)?.works.get(keyOfApp(app));
          const isAsked = fleet.ledger.bindings
            .get(keyOfApp(app))
            ?.waits.some(({ reason, clusters }) => reason === 'Recreate' && clusters.has(site.name));
          const isCurrent = entry?.work === journal.lastRelease(site.name)?.works.get(keyOfApp(app))?.id;
          this.#asking.set(`${site.name} ${app.name}`, isAsked && isCurrent ? entry?.immutableUid : undefined);
          if (entry?.applied && isCurrent) this.#unrecorded.delete(site.objectsOf(app)[0]?.metadata.uid);
        }
      }
    });
    journal.on('decision', (decision: Decision) => {
      for (const app of apps) {
        for (const cluster of decision.source.clusters.filter((name) => approves(decision, app, name))) {
          const uid = this.#asking.get(`${cluster} ${app.name}`);
          if (uid && decision.parent && revisionIn(decision.parent, app) === revisionIn(decision, app))
            this.#owed.set(`${cluster} ${app.name}`, { decision, uid });
        }
      }
    });
  }

  /** Why the agent was wrong to delete this object in order to create it again. Undefined if it was right. The commits that were in force from `since` on count. */
  problemWith(app: App, object: LiveObject, cluster: string, since: number): string | undefined {
    const accepted = this.journal.acceptances.get(cluster) ?? [];
    const problems = [];
    for (const [index, { release }] of [...accepted.entries()].reverse()) {
      if ((accepted[index + 1]?.at ?? Infinity) < since) break;
      const work = release.works.get(keyOfApp(app));
      if (!work || fixedOf(work.manifest) === fixedOf(object)) continue;
      const problem = this.#problemUnder(release, work, app, object);
      if (problem) problems.push(problem);
      else return this.#note(app, work, cluster);
    }
    return problems[0] ?? 'which the accepted commit still lists';
  }

  #note(app: App, work: Work & { id: string }, cluster: string): undefined {
    this.#replacing.set(`${cluster} ${app.name}`, work);
    this.world.count(holdsData(app) ? 'claims replaced with an approval' : 'objects replaced');
  }

  #problemUnder(release: Release, work: Work & { id: string }, app: App, object: LiveObject): string | undefined {
    const { uid } = object.metadata;
    if (!mayBeReplaced(app)) return 'to change an immutable field, though it is kept or does not ask for that';
    if (fixedOf(work.manifest) === 'denied') return 'though its replacement cannot be created';
    if (this.#madeFrom.get(uid) === work.id && !this.#unrecorded.has(uid))
      return 'which it had itself created from the same Work';
    if (!holdsData(app)) return undefined;
    const revision = work.manifest.metadata.annotations[REVISION];
    for (let each = release.decision; each && revisionIn(each, app) === revision; each = each.parent) {
      const use = `${each.index} ${release.cluster} ${app.name}`;
      if (approves(each, app, release.cluster) && (this.#usedFor.get(use) ?? uid) === uid)
        return void this.#usedFor.set(use, uid);
      if (each.isRecovery) break;
    }
    return 'to change an immutable field, without an unused approval of that change';
  }

  /** Whether the update truly fails, because of an immutable field that the agent may not or cannot change. */
  fails(app: App, site: Site, source: Source): boolean {
    const wanted = appIn(source, app.name)?.fixed ?? fixedOf(this.#workOf(app, site)?.manifest ?? {});
    const [object] = site.objectsOf(app);
    if (!app.fixed || (object && fixedOf(object) === wanted)) return false;
    if (wanted === 'denied') return true;
    return Boolean(object) && (!mayBeReplaced(app) || (wanted === 'mutated' && fixedOf(object) === 'changed'));
  }

  /** Whether the claim truly waits for an approval to be replaced. */
  awaitsApproval(app: App, site: Site, source: Source): boolean {
    const [object] = site.objectsOf(app);
    const work = this.#workOf(app, site);
    if (!holdsData(app) || !mayBeReplaced(app) || !object || !work) return false;
    if (fixedOf(object) === fixedOf(work.manifest) || (!isOurs(object) && !app.overwrite)) return false;
    const owed = this.#owed.get(`${site.name} ${app.name}`);
    const since = owed?.uid === object.metadata.uid && this.journal.path(owed.decision, this.journal.current);
    const stillCounts = (each: Decision) =>
      !each.isRecovery &&
      revisionIn(each, app) === appIn(source, app.name)?.revision &&
      wants(each.source, app.name, site.name) === 'yes';
    return !(since && since.every(stillCounts));
  }

  #workOf(app: App, site: Site) {
    return this.journal.lastRelease(site.name)?.works.get(keyOfApp(app));
  }
}
