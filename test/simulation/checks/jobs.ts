import type { Run, Share } from '../../../src/api/protocol/jobs.js';
import { ensure, sum } from '../../../src/base/collections.js';
import { shareIdOf } from '../../../src/decide/features/jobs/identity.js';
import type { LiveObject } from '../../../src/kube/api.js';
import { LEDGER_REF, STATUS_REFS, statusRef } from '../../../src/state/refs.js';
import type { App } from '../history/history.js';
import type { Milestone } from '../outcome.js';
import type { Site } from '../world/site.js';
import { APP, REVISION, appIn, isHook, placementOf } from '../world/source.js';
import type { World } from '../world/world.js';
import { type Damage, SHARE } from './damage.js';
import type { Decision, Journal, Release } from './journal.js';
import type { ShownStatus } from './status.js';

const JOB_UID = 'batch.kubernetes.io/controller-uid';

interface Success {
  readonly cluster: string;
  readonly jobUid: string;
  readonly share: string;
  readonly index: string | undefined;
  /** An allowance covers this success, so it does not count as a repeat. */
  isExcused?: boolean;
}

class ActualRun {
  readonly successes: Success[] = [];
  /**
   * For each share that a Force handover withdrew, the completions that it had not reported. Those may run twice. The
   * key is the share's cluster, membership and ordinal.
   */
  readonly forced = new Map<string, number>();
  /** One entry for each loss of the hub's record of the run. It tells whether the clusters' records are lost too. */
  readonly losses: (() => boolean)[] = [];
  isShownComplete = false;
}

/** Counts the pods that really exited with 0, and compares the count with the completions that the source requested. */
export class JobCheck {
  readonly #runs = new Map<string, ActualRun>();
  /** The UIDs of unfinished Jobs that a cluster's backup restored. They are allowed to repeat completions. */
  readonly #restored = new Set<string>();
  /** The UIDs of the Jobs that a status branch has named. */
  readonly #claimed = new Set<string>();
  /** For each Job UID, the highest number of successes that the status has shown. */
  readonly #mostShown = new Map<string, number>();
  /** The share id of each Job UID. */
  readonly #shares = new Map<string, string>();
  /** The successes that each status commit reports for each share, keyed by `COMMIT SHARE_ID`. */
  readonly #reported = new Map<string, number>();
  /** For each ledger commit, the last listings of the status refs that the hub received before pushing it. */
  readonly #listings = new Map<string, readonly ReadonlyMap<string, string>[]>();

  constructor(
    private readonly world: World,
    private readonly journal: Journal,
    private readonly damage: Damage,
  ) {
    journal.on('write', ({ after }) => {
      if (after?.metadata.annotations?.[SHARE]) this.#shares.set(after.metadata.uid, after.metadata.annotations[SHARE]);
    });
    world.on('deciding', (commit: string, listings) => this.#listings.set(commit, listings));
    world.on('status', ({ fleet }: ShownStatus) => {
      for (const cluster of fleet.clusters.names) {
        const commit = world.branches.refs.get(statusRef(cluster));
        for (const [, { share }] of fleet.reportOf(cluster)?.works ?? [])
          if (share) this.#reported.set(`${commit} ${share.id}`, share.succeeded ?? 0);
      }
    });
    world.on('site', (site: Site) =>
      site.model.onPod(({ event, pod }) => {
        if (event === 'Started') this.#onStart(pod);
        if (event === 'Succeeded' && !isHook(pod)) this.#onSuccess(pod, site);
      }),
    );
    world.branches.onRef(({ ref, to }) => {
      if (
        !to ||
        !ref.startsWith(STATUS_REFS) ||
        !world.history.apps.some(({ kind, hasHook }) => kind === 'Job' || hasHook)
      )
        return;
      const text = Object.values(world.repository.files(to)).join();
      for (const [uid] of text.matchAll(/\w-uid-\d+/g)) this.#claimed.add(uid);
    });
    journal.on(
      'decision',
      (decision: Decision) => decision.parent !== journal.decisions.at(-2) && this.#onFork(decision),
    );
    world.on('rewind', (refs: string[]) => {
      if (refs.includes(LEDGER_REF)) for (const actual of this.#runs.values()) actual.isShownComplete = false;
    });
    world.on('cluster-reset', ({ model }: Site) => {
      for (const job of model.objects('Job.batch'))
        if (!job.status?.completionTime) this.#restored.add(job.metadata.uid);
      // A restored Job has no record of the successes that came after the backup. Excuse those that were unreported.
      const successes = [...this.#runs.values()].flatMap((actual) => actual.successes);
      for (const uid of model.objects('Job.batch').map(({ metadata }) => metadata.uid)) {
        const own = this.#restored.has(uid) ? successes.filter(({ jobUid }) => jobUid === uid) : [];
        for (const success of own.slice(this.#mostShown.get(uid) ?? 0)) success.isExcused = true;
      }
    });
  }

  succeeded(name: string, revision: string): number {
    return this.#actualRun(name, revision).successes.length;
  }

  /** Compares a run, as the status shows it, with the pods that really succeeded. */
  compare(run: Run, shown: readonly { uid?: string; succeeded: number }[]): void {
    const { resource, token, shares, outcome, completions } = run;
    const { name } = resource;
    // `checkSyncHooks` judges the runs of hooks.
    if (!this.world.history.apps.some((app) => app.name === name)) return;
    const shownSuccesses = sum(shown.map(({ succeeded }) => succeeded));
    const { world } = this;
    const actual = this.#actualRun(name, token);
    const real = actual.successes.length;
    if (shownSuccesses > real || (outcome === 'Complete' && real < completions))
      world.violate(
        'status',
        `${name} ${token} is shown ${outcome ?? 'running'} with ${shownSuccesses} successes, but ${real} pods succeeded`,
      );
    actual.isShownComplete = outcome === 'Complete';
    for (const { uid, succeeded } of shown)
      this.#mostShown.set(uid, Math.max(this.#mostShown.get(uid) ?? 0, succeeded));

    const once = (milestone: Milestone, share = '') => world.countOnce(milestone, `${name} ${token} ${share}`);
    if (outcome === 'Complete') once('runs completed');
    if (outcome === 'Complete' && shares.some(({ state, uid }) => state === 'Withdrawn' && uid))
      once('Job handovers completed');
    for (const share of shares) {
      const id = `${share.cluster} ${share.membershipId} ${share.ordinal}`;
      if (share.state === 'Lost') once('shares lost', id);
      if (share.state !== 'Forced') continue;
      once('shares forced', id);
      if (!this.#versionsOf(name, token).some(({ app }) => app.handover === 'Force')) continue;
      // After the ledger is rewound, the hub may force the same share again while knowing of fewer successes.
      const { parent } = this.journal.current;
      if (!actual.forced.has(id) || parent !== this.journal.decisions.at(-2))
        actual.forced.set(id, Math.max(actual.forced.get(id) ?? 0, share.completions - this.#reportedOf(run, share)));
    }
  }

  /**
   * How many of the share's successes the hub knew of when it made the current decision. For an Indexed Job this is 0,
   * because such a Job is run again in full.
   */
  #reportedOf(run: Run, share: Share): number {
    const listings = this.#listings.get(this.journal.current.commit);
    const id = shareIdOf(run, share);
    if (run.whole || listings.length === 0) return 0;
    return Math.min(...listings.map((refs) => this.#reported.get(`${refs.get(statusRef(share.cluster))} ${id}`) ?? 0));
  }

  /**
   * Records the runs that a hub forgot when it continued from an older ledger, or from none. A recovery still knows the
   * runs that are in the source. A hub that did not notice the loss knows none of the lost decisions.
   */
  #onFork(decision: Decision): void {
    const undone = this.journal.undoneBefore(decision);
    const { releases } = this.journal;
    const lost = releases.filter((release) => undone.includes(release.decision));
    // A share that is open in the backup may since have run and been removed, together with its claim.
    const restored = decision.isRecovery
      ? []
      : lost.flatMap(
          ({ cluster }) => releases.findLast((each) => each.cluster === cluster && !lost.includes(each)) ?? [],
        );
    const sharesOf = ({ works }: Release) =>
      [...works.values()].filter(({ share, manifest }) => share && !isHook(manifest));
    const open = restored.flatMap((release) =>
      sharesOf(release).filter(
        ({ share }) => share.phase === 'Open' && this.damage.to(release.cluster, share.id).has('status'),
      ),
    );
    const jobs = [...lost.flatMap(sharesOf), ...open].map(({ manifest }) => manifest.metadata);
    const runs = jobs.map(({ labels, annotations }) => [labels[APP], annotations[REVISION]]);
    const unknown = runs.filter(
      ([name, revision]) => !decision.isRecovery || appIn(decision.source, name)?.revision !== revision,
    );
    for (const actual of new Set(unknown.map(([name, revision]) => this.#actualRun(name, revision)))) {
      const done = [...actual.successes];
      actual.losses.push(() => !decision.isRecovery || done.some((success) => this.#isUnreported(success)));
    }
  }

  /** An agent reports the runs that it has started, unless it lost its records or its cluster left the fleet. */
  #isUnreported({ cluster, share }: Success): boolean {
    const damageKinds = this.damage.to(cluster, share);
    return damageKinds.has('job') || damageKinds.has('status') || damageKinds.has('unjoin');
  }

  #actualRun(name: string, revision: string): ActualRun {
    return ensure(this.#runs, `${name} ${revision}`, () => new ActualRun());
  }

  /** The Job and its number of clusters, for each decision whose source had this revision of the Job. */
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
    const actual = this.#actualRun(name, revision);
    const jobUid = labels[JOB_UID];
    const index = annotations['batch.kubernetes.io/job-completion-index'];
    const success = {
      cluster: site.name,
      jobUid,
      share: this.#shares.get(jobUid),
      index,
      isExcused: this.#restored.has(jobUid),
    };
    actual.successes.push(success);
    const about = `${name} ${revision} ${actual.successes.length}`;
    world.count('completions');
    world.note(`a pod of ${name} ${revision} succeeds on ${site.name}`);
    if (success.isExcused) return void world.allow('completions of a Job that came back with a backup', about);

    const versions = this.#versionsOf(name, revision);
    const { divided, everyCluster, indexed, replicas } = versions[0].app;
    // A duplicated Job has as many copies as its policy ever had clusters at once.
    const copies = divided || everyCluster ? 1 : Math.max(...versions.map(({ clusters }) => clusters));
    const alike = actual.successes.filter(
      (other) => !other.isExcused && other.index === index && (!everyCluster || other.cluster === site.name),
    );
    const asked = copies * (indexed ? 1 : replicas);
    const forced = indexed ? actual.forced.size : sum(actual.forced.values());
    // A claim is recorded on the status branch and in the cluster. If both are rewound, no record of it remains.
    const damageKinds = alike.map(({ cluster, share }) => this.damage.to(cluster, share));
    const lostClaims = damageKinds.some((each) => each.has('job') && each.has('status'));
    const forgotten = asked * (actual.losses.filter((isTotal) => isTotal()).length + Number(lostClaims));
    if (alike.length > asked + forced + forgotten) {
      const what = indexed ? `Index ${index} of ${name} ${revision}` : `${name} ${revision}`;
      const where = alike.map(({ jobUid }) => jobUid).join(', ');
      world.violate('jobs', `${what} has succeeded ${alike.length} times, and ${asked} were asked for: ${where}`);
    } else if (alike.length > asked + forced)
      world.allow('completions repeated after every record of them was lost', about);
    else if (alike.length > asked) world.allow('completions repeated under Force', about);
    else if (actual.isShownComplete && !everyCluster && forced + forgotten === 0)
      world.violate('jobs', `${name} ${revision} ran on ${site.name} after it was shown complete`);
  }
}
