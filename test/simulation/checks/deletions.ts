import type { LiveObject } from '../../../src/kube/api.js';
import type { App } from '../history/history.js';
import type { Write } from '../model/cluster.js';
import { MINUTE } from '../runtime/scheduler.js';
import { OTHER_USER, type Site } from '../world/site.js';
import { APP, REVISION, type Source, appIn, isHook, wants } from '../world/source.js';
import type { World } from '../world/world.js';
import { type Acceptance, type Decision, type Journal, type Release, isAgent, formatPosition } from './journal.js';
import type { Replacements } from './replacements.js';

/** An agent's reconcile pass may still send requests for the old commit this long after a newer one was accepted. */
export const LONGEST_PASS_MS = 5 * MINUTE;

interface Deletion {
  readonly app: App;
  readonly key: string;
  readonly object: LiveObject;
  readonly cluster: string;
}

const shareOf = ({ metadata }: LiveObject) => metadata.annotations?.['gitmada.io/share'];

/** The Work for the deleted object. For a Job, the Work must also be for the same share. */
function workFor({ key, object }: Deletion, { works }: Release) {
  const work = works.get(key);
  return work?.share?.id === shareOf(object) ? work : undefined;
}

function demand({ app, object, cluster }: Deletion, source: Source) {
  const current = appIn(source, app.name);
  if (app.kind !== 'Job' || !current) return wants(source, app.name, cluster);
  if (current.revision !== object.metadata.annotations[REVISION]) return 'no';
  const wanted = wants(source, app.name, cluster);
  return wanted === 'yes' && current.handover === 'Force' ? 'maybe' : wanted;
}

/**
 * Checks that every DELETE by an agent has the right cascade policy, follows from an accepted commit, was requested by
 * a source commit, and has an approval if it needs one.
 */
export class DeletionCheck {
  readonly #createdAt = new Map<string, number>();
  readonly #deletedByHand = new Set<string>();
  /** The UIDs of Jobs that were deleted by hand and then restored from a cluster's backup. */
  readonly #revived = new Set<string>();

  constructor(
    private readonly world: World,
    private readonly journal: Journal,
    private readonly replacements: Replacements,
  ) {
    journal.on('write', (write: Write, site: Site) => isAgent(write.actor) && this.#onWrite(write, site));
    journal.on('write', ({ actor, verb, before }: Write) => {
      if (actor === OTHER_USER && verb === 'delete' && before) this.#deletedByHand.add(before.metadata.uid);
    });
    world.on('cluster-reset', ({ model }: Site) => {
      for (const { metadata } of model.objects('Job.batch'))
        if (this.#deletedByHand.has(metadata.uid)) this.#revived.add(metadata.uid);
    });
  }

  #onWrite({ actor, verb, key, before, after, deletion }: Write, site: Site): void {
    const { world } = this;
    if (after && !before) this.#createdAt.set(after.metadata.uid, world.scheduler.now);
    if (verb !== 'delete' || !before) return;
    world.count('deletions');
    // Each run of a hook deletes the one before.
    if (isHook(before)) return;
    const name = before.metadata.labels?.[APP] ?? before.metadata.annotations?.[APP];
    const app = world.history.apps.find((each) => each.name === name);
    const cascade = (before.kind !== 'Pod' && app?.cascade) || 'Background';
    const problem = !app
      ? 'which is not a resource of the source'
      : deletion?.propagationPolicy !== cascade
        ? `with the cascade policy ${deletion?.propagationPolicy}, not ${cascade}`
        : before.kind === 'Pod'
          ? this.#problemWithStopping(before, app, site)
          : this.#problemWithEither({ app, key, object: before, cluster: site.name });
    if (problem) world.violate('deletions', `${actor} deleted ${key}, ${problem}`);
  }

  /** An object with an immutable field may be deleted because its Work is gone, or in order to be created again. */
  #problemWithEither(deletion: Deletion): string | undefined {
    const { app, object, cluster, key } = deletion;
    const isListed = this.journal.acceptances.get(cluster)?.at(-1)?.release.works.has(key);
    const asReplacement = () => this.replacements.problemWith(app, object, cluster, this.#earliestCause(object));
    if (!app.fixed) return this.#problemWith(deletion);
    if (!isListed) return this.#problemWith(deletion) && asReplacement() && this.#problemWith(deletion);
    const problem = asReplacement();
    return problem && this.#problemWith(deletion) && problem;
  }

  /** A commit that was replaced before this time cannot be the cause of the object's deletion. */
  #earliestCause({ metadata: { uid } }: LiveObject): number {
    return Math.max(this.world.scheduler.now - LONGEST_PASS_MS, this.#createdAt.get(uid) ?? 0);
  }

  /** With the Drain handover, a running pod must be allowed to finish. */
  #problemWithStopping(pod: LiveObject, app: App, site: Site): string | undefined {
    const revision = pod.metadata.annotations[REVISION];
    const isDrainedOnly = this.journal.decisions.every(({ source }, index, all) => {
      const current = appIn(source, app.name);
      const hadBegun = all.slice(0, index).some((each) => appIn(each.source, app.name)?.revision === revision);
      return current?.revision === revision ? !current.handover : !hadBegun;
    });
    const job = site.objectsOf(app).find(({ metadata }) => metadata.uid === pod.metadata.ownerReferences?.[0]?.uid);
    return isDrainedOnly && job && pod.status?.phase === 'Running'
      ? 'a running pod that the Drain handover must let finish'
      : undefined;
  }

  #problemWith(deletion: Deletion): string | undefined {
    const { app, object, cluster } = deletion;
    // A Job that was never released has run no pod, so deleting it loses nothing.
    if (object.metadata.annotations['gitmada.io/unreleased']) return undefined;
    const accepted = this.journal.acceptances.get(cluster) ?? [];
    const since = this.#earliestCause(object);
    const dropping = accepted.filter(({ release }, index) => {
      const work = workFor(deletion, release);
      return (accepted[index + 1]?.at ?? Infinity) >= since && (!work || work.share?.withdraw);
    });
    if (dropping.length === 0) return 'which the accepted commit still lists';
    // Deleting a Job by hand withdraws its share. The Job may come back with a cluster's backup.
    if (this.#revived.has(object.metadata.uid)) {
      this.world.allow('Jobs deleted by hand that came back with a backup', object.metadata.uid);
      return undefined;
    }
    if (app.preserve && app.kind !== 'Job') return 'though its policy sets preserveResourcesOnDeletion';
    const site = this.world.sites.get(cluster);
    const isKept = (each: App) =>
      each.keep && site.objectsOf(each).some(({ metadata }) => metadata.annotations[REVISION] !== OTHER_USER);
    const kept = app.keep ? app : this.world.history.apps.find((each) => each.namespace === app.name && isKept(each));
    if (kept) return `though ${kept.name} has the keep annotation of ${kept.keep}`;
    const problems = dropping.map((acceptance) => this.#problemWithDropping(deletion, accepted, acceptance));
    if (!problems.includes(undefined)) return problems[0];
    if (dropping.at(-1) !== accepted.at(-1) || problems.at(-1))
      this.world.allow('deletions that rest on a commit which was since replaced', object.metadata.uid);
    return undefined;
  }

  /**
   * Searches the decisions since the cluster was last told to have the object for one that permits the deletion.
   * Returns undefined if there is one, and otherwise the problem.
   */
  #problemWithDropping(deletion: Deletion, accepted: readonly Acceptance[], dropping: Acceptance): string | undefined {
    const { app, cluster } = deletion;
    const isJob = app.kind === 'Job';
    const listing = accepted
      .slice(0, accepted.indexOf(dropping) + 1)
      .flatMap(({ release }) => (workFor(deletion, release) ? release.decision : []));
    // For a Job, start at the first work commit that had the share: a withdrawal stays in force even if the source
    // wants the Job again, and the agent may have skipped the share's first commits.
    const wanted = isJob
      ? this.journal.releases.find((each) => each.cluster === cluster && workFor(deletion, each))?.decision
      : (listing.findLast(({ source }) => demand(deletion, source) === 'yes') ?? listing[0]);
    const last = dropping.release.decision;
    const isWithdrawn = this.journal.releases.some(
      (each) => each.cluster === cluster && workFor(deletion, each)?.share?.withdraw,
    );

    let need: string | undefined;
    let wasAsked = false;
    let isRecovered = false;
    let first = Math.min(wanted?.index ?? 0, last.index);
    // A slow agent may first see an object when its deletion is already held and approved, so go back to the decision
    // at which the hold began.
    const isHeld = (decision: Decision | undefined) =>
      decision && demand(deletion, decision.source) === 'no' && reasonToHold(deletion, decision.source);
    while (isHeld(this.journal.decisions[first]) && isHeld(this.journal.decisions[first - 1])) first--;
    for (const decision of this.journal.decisions.slice(first, last.index + 1)) {
      const { source } = decision;
      const current = appIn(source, app.name);
      isRecovered = !current && (isRecovered || decision.isRecovery);
      if (demand(deletion, source) === 'yes') continue;
      wasAsked = true;
      const handsOver = isWithdrawn || current?.handover === 'Force';
      need = handsOver ? undefined : isRecovered ? 'the ledger was recovered' : reasonToHold(deletion, source);
      if (!need) return undefined;
      if (approves(decision, app, cluster)) return void this.world.count('deletions that needed an approval');
    }
    return wasAsked
      ? `without an approval, though ${need}`
      : `though no source up to decision ${formatPosition(last)} asked for the deletion`;
  }
}

export function isLastCopy(source: Source, { name, kind }: App): boolean {
  return (
    kind !== 'Job' &&
    Boolean(appIn(source, name)) &&
    source.clusters.every((each) => wants(source, name, each) === 'no')
  );
}

function reasonToHold({ app, cluster }: Deletion, source: Source): string | undefined {
  if (!source.clusters.includes(cluster)) return 'its cluster has left';
  if (app.kind === 'Namespace' || app.kind === 'PersistentVolumeClaim') return 'it holds data';
  return isLastCopy(source, app) ? 'it is the last copy' : undefined;
}

/**
 * Whether the decision brings an approval to delete the app from the cluster. For a cluster that is leaving, an
 * approval with `keepWorkloads` or `forget` approves no deletion.
 */
export function approves({ granting, source }: Decision, app: App, cluster: string): boolean {
  return granting.some(
    ({ apps, clusters, how }) =>
      apps.some(({ name }) => name === app.name) ||
      (clusters.includes(cluster) && (!how || source.clusters.includes(cluster))),
  );
}
