import { ensure, sum } from '../../../src/api/collections.js';
import type { Run } from '../../../src/api/jobs.js';
import type { LiveObject } from '../../../src/kube/api.js';
import { STATUS_REFS, statusRef } from '../../../src/state/refs.js';
import type { App } from '../history/history.js';
import type { Site } from '../world/site.js';
import { APP, REVISION, appIn, placementOf } from '../world/source.js';
import type { World } from '../world/world.js';
import type { Decision, Journal, Release } from './journal.js';

const JOB_UID = 'batch.kubernetes.io/controller-uid';

interface Success {
  readonly cluster: string;
  readonly jobUid: string;
  readonly index: string | undefined;
  /** It is not held against the product. */
  isExcused?: boolean;
}

class RunTruth {
  readonly successes: Success[] = [];
  /** By cluster, membership and ordinal: the completions of shares that Force took back. Each may be done twice. */
  readonly forced = new Map<string, number>();
  /** How often every record of the run was destroyed. Each time it may be done once more. */
  forgotten = 0;
  isShownComplete = false;
}

/** Counts the pods that really exited 0, and holds them against what the source asked for. */
export class JobCheck {
  readonly #runs = new Map<string, RunTruth>();
  /** The stated exception: Jobs that came back unfinished with a cluster's backup. */
  readonly #restored = new Set<string>();
  /** The UIDs of the Jobs that a status branch has named. */
  readonly #claimed = new Set<string>();
  /** By Job UID: the successes that the status has shown. */
  readonly #mostShown = new Map<string, number>();
  readonly #lostRefs = new Set<string>();
  readonly #resetClusters = new Set<string>();
  readonly #counted = new Set<string>();

  constructor(
    private readonly world: World,
    private readonly journal: Journal,
  ) {
    world.on('site', (site: Site) =>
      site.model.onPod(({ event, pod }) => {
        if (event === 'Started') this.#onStart(pod);
        if (event === 'Succeeded') this.#onSuccess(pod, site);
      }),
    );
    world.stateRepository.onRef(({ ref, to }) => {
      if (!to || !ref.startsWith(STATUS_REFS) || !world.history.apps.some(({ kind }) => kind === 'Job')) return;
      const text = Object.values(world.stateRepository.files(to)).join();
      for (const [uid] of text.matchAll(/\w-uid-\d+/g)) this.#claimed.add(uid);
    });
    journal.on(
      'decision',
      (decision: Decision) => decision.parent !== journal.decisions.at(-2) && this.#onFork(decision),
    );
    world.on('rewind', (refs: string[]) => {
      for (const truth of this.#runs.values()) truth.isShownComplete = false;
      for (const ref of refs) this.#lostRefs.add(ref);
    });
    world.on('cluster-reset', ({ model, name }: Site) => {
      this.#resetClusters.add(name);
      for (const job of model.objects('Job.batch'))
        if (!job.status?.completionTime) this.#restored.add(job.metadata.uid);
      // What such a Job did after the backup, and had not reported, is lost with it.
      const successes = [...this.#runs.values()].flatMap((truth) => truth.successes);
      for (const uid of model.objects('Job.batch').map(({ metadata }) => metadata.uid)) {
        const own = this.#restored.has(uid) ? successes.filter(({ jobUid }) => jobUid === uid) : [];
        for (const success of own.slice(this.#mostShown.get(uid) ?? 0)) success.isExcused = true;
      }
    });
  }

  succeeded(name: string, revision: string): number {
    return this.#truthOf(name, revision).successes.length;
  }

  /** Holds a run as the status shows it against the truth. */
  compare(
    { resource: { name }, token, shares, outcome, completions }: Run,
    shown: readonly { uid?: string; succeeded: number }[],
  ): void {
    const shownSuccesses = sum(shown.map(({ succeeded }) => succeeded));
    const { world } = this;
    const truth = this.#truthOf(name, token);
    const real = truth.successes.length;
    if (shownSuccesses > real || (outcome === 'Complete' && real < completions))
      world.violate(
        'status',
        `${name} ${token} is shown ${outcome ?? 'running'} with ${shownSuccesses} successes, and had ${real}`,
      );
    truth.isShownComplete = outcome === 'Complete';
    for (const { uid, succeeded } of shown)
      this.#mostShown.set(uid, Math.max(this.#mostShown.get(uid) ?? 0, succeeded));

    const once = (milestone: Parameters<World['count']>[0], share = '') => {
      const id = `${milestone} ${name} ${token} ${share}`;
      if (!this.#counted.has(id)) world.count(milestone);
      this.#counted.add(id);
    };
    if (outcome === 'Complete') once('runs completed');
    if (outcome === 'Complete' && shares.some(({ state, uid }) => state === 'Withdrawn' && uid))
      once('Job handovers completed');
    for (const share of shares) {
      const id = `${share.cluster} ${share.membershipId} ${share.ordinal}`;
      if (share.state === 'Lost') once('shares lost', id);
      if (share.state !== 'Forced') continue;
      once('shares forced', id);
      if (this.#versionsOf(name, token).some(({ app }) => app.handover === 'Force'))
        truth.forced.set(id, share.completions);
    }
  }

  /**
   * A hub has gone on from an older ledger, or from none. A recovery knows of the runs in the source. A hub that found
   * no sign of the loss knows of nothing that was decided meanwhile.
   */
  #onFork(decision: Decision): void {
    const undone = this.journal.undoneBefore(decision);
    const { releases } = this.journal;
    const lost = releases.filter((release) => undone.includes(release.decision));
    // A share that the backup shows as open may since have been run and removed, with its claim.
    const restored = decision.isRecovery
      ? []
      : lost.flatMap(({ cluster }) =>
          this.#lostRefs.has(statusRef(cluster))
            ? (releases.findLast((each) => each.cluster === cluster && !lost.includes(each)) ?? [])
            : [],
        );
    const sharesOf = ({ works }: Release) => [...works.values()].filter(({ share }) => share);
    const open = restored.flatMap(sharesOf).filter(({ share }) => share.phase === 'Open');
    const jobs = [...lost.flatMap(sharesOf), ...open].map(({ manifest }) => manifest.metadata);
    const runs = jobs.map(({ labels, annotations }) => [labels[APP], annotations[REVISION]]);
    const unknown = runs.filter(
      ([name, revision]) => !decision.isRecovery || appIn(decision.source, name)?.revision !== revision,
    );
    for (const truth of new Set(unknown.map(([name, revision]) => this.#truthOf(name, revision)))) truth.forgotten++;
  }

  #truthOf(name: string, revision: string): RunTruth {
    return ensure(this.#runs, `${name} ${revision}`, () => new RunTruth());
  }

  /** The run, in each source that a hub has decided from. */
  #versionsOf(name: string, revision: string): { app: App; clusters: number }[] {
    return this.journal.decisions.flatMap(({ source }) => {
      const app = appIn(source, name);
      return app?.revision === revision ? { app, clusters: placementOf(source, app).length } : [];
    });
  }

  #onStart({ metadata: { name, labels } }: LiveObject): void {
    if (!this.#claimed.has(labels[JOB_UID]))
      this.world.violate('jobs', `The pod ${name} started before its Job was claimed in git`);
  }

  #onSuccess({ metadata: { annotations, labels } }: LiveObject, site: Site): void {
    const { world } = this;
    const [name, revision] = [annotations[APP], annotations[REVISION]];
    const truth = this.#truthOf(name, revision);
    const jobUid = labels[JOB_UID];
    const index = annotations['batch.kubernetes.io/job-completion-index'];
    const success = { cluster: site.name, jobUid, index, isExcused: this.#restored.has(jobUid) };
    truth.successes.push(success);
    world.count('completions');
    world.note(`a pod of ${name} ${revision} succeeds on ${site.name}`);
    if (success.isExcused) return world.count('exempt: completions of a Job that came back with a backup');

    const versions = this.#versionsOf(name, revision);
    const { divided, everyCluster, indexed, replicas } = versions[0].app;
    // A duplicated Job has as many copies as its policy ever had clusters at once.
    const copies = divided || everyCluster ? 1 : Math.max(...versions.map(({ clusters }) => clusters));
    const alike = truth.successes.filter(
      (other) => !other.isExcused && other.index === index && (!everyCluster || other.cluster === site.name),
    );
    const asked = copies * (indexed ? 1 : replicas);
    const forced = indexed ? truth.forced.size : sum(truth.forced.values());
    // A claim is on the status branch and in the cluster. If both are set back, nothing shows that it was made.
    const lostClaims = alike.some(
      ({ cluster }) => this.#resetClusters.has(cluster) && this.#lostRefs.has(statusRef(cluster)),
    );
    const forgotten = asked * (truth.forgotten + Number(lostClaims));
    if (alike.length > asked + forced + forgotten) {
      const what = indexed ? `Index ${index} of ${name} ${revision}` : `${name} ${revision}`;
      const where = alike.map(({ jobUid }) => jobUid).join(', ');
      world.violate('jobs', `${what} has succeeded ${alike.length} times, and ${asked} were asked for: ${where}`);
    } else if (alike.length > asked + forced)
      world.count('exempt: completions repeated after every record of them was lost');
    else if (alike.length > asked) world.count('exempt: completions repeated under Force');
    else if (truth.isShownComplete && !everyCluster && forced + forgotten === 0)
      world.violate('jobs', `${name} ${revision} ran on ${site.name} after it was shown complete`);
  }
}
