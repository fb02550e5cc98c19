import { sameJson } from '../../base/json.js';
import type { PublicKey } from '../../crypto/ssh-keys.js';
import type { StateBranch } from '../../fleet/state-branch-reader.js';
import type { ClusterTips } from '../../git/gateway-link.js';
import { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { type PushResult, stale } from '../../git/remote.js';
import type { Clock } from '../../runtime/clock.js';
import { type ClusterCommits, allCommits } from '../../state/state-branch.js';
import { distrust } from '../../state/trust.js';
import type { GatewayService, Heartbeat, StatusPush } from '../service.js';
import { JobRecords } from './job-records.js';
import { type Refusal, Suspects } from './suspects.js';
import { UnlandedReports } from './unlanded-reports.js';

/** A hub that has just become active waits this long for the git host, and then serves what it read as a standby. */
const TAKEOVER_READ_MS = 5000;
/** How many past commits of the branch are remembered, to recognize a host that has gone back to one. */
const REMEMBERED_COMMITS = 2000;

export interface HeardHeartbeat extends Heartbeat {
  /** The agent's latest report has arrived, and waits for the git host. */
  readonly isReportHeld?: boolean;
}

interface RepositoryOptions {
  readonly clock: Clock;
  readonly isStandby?: boolean;
  readonly onHeartbeat?: (cluster: string, heartbeat: HeardHeartbeat) => void;
  /** There is a new report to push, or to decide from. */
  readonly onChange: () => void;
  /** A cluster's report has been accepted, and the next `follow` will have it. */
  readonly onReport?: (cluster: string) => void;
}

/** The reports for one push. */
export interface ReportBatch {
  /** By cluster. */
  readonly commits: ReadonlyMap<string, Oid>;
  /** An agent is waiting for one of them to land. */
  readonly isAwaited: boolean;
  /** The host may refuse one of them, so they go in a push of their own. */
  readonly isTrial: boolean;
}

export const NO_REPORTS: ReportBatch = { commits: new Map(), isAwaited: false, isTrial: false };

/**
 * The repository that agents see: what has landed on `gitmada/state`, and the reports that have been acknowledged since.
 * It makes no request itself. The hub tells it what the host has, and takes its reports there.
 */
export class GatewayRepository implements GatewayService {
  readonly store = new ObjectStore();
  readonly #jobs = new JobRecords(this.store);
  readonly #unlanded = new UnlandedReports();
  readonly #suspects = new Suspects();
  readonly #listeners = new Map<string, Set<() => void>>();
  readonly #pastCommits = new Set<Oid>();
  #landed?: StateBranch;
  #keys?: ReadonlyMap<string, readonly PublicKey[]>;
  #isActive: boolean;
  #hasDropped = false;
  /** Set from becoming active until the next read of the host ends. */
  #takeover?: { readonly at: number };
  #inFlight?: { readonly batch: ReportBatch; readonly ended: Promise<unknown> };

  constructor(private readonly options: RepositoryOptions) {
    this.#isActive = !options.isStandby;
  }

  get isReady(): boolean {
    // The hub that was active before may have served newer commits than a standby has read.
    const isTakingOver = this.#takeover && this.options.clock.elapsed() - this.#takeover.at < TAKEOVER_READ_MS;
    return this.#isActive && this.#landed !== undefined && this.#keys !== undefined && !isTakingOver;
  }

  get isActive(): boolean {
    return this.#isActive;
  }

  /** A standby serves nothing. It drops the reports that have not landed, and their agents send them to the active hub. */
  setActive(isActive: boolean): void {
    if (isActive === this.#isActive) return;
    this.#isActive = isActive;
    if (isActive) return void (this.#takeover = { at: this.options.clock.elapsed() });
    for (const cluster of this.#unlanded.clusters) this.#drop(cluster, 'stale: this hub is no longer the active one');
  }

  keysOf(cluster: string): readonly PublicKey[] | undefined {
    return this.#keys?.get(cluster);
  }

  tipsOf(cluster: string): ClusterTips {
    const landed = this.#landed?.clusters.get(cluster);
    const unlanded = /* mutant: pending-invisible */ this.#unlanded.acknowledgedOf(cluster);
    return { work: landed?.work, status: unlanded ?? landed?.status };
  }

  commitsOf(cluster: string): readonly Oid[] {
    return allCommits({ ...this.tipsOf(cluster), earlier: this.#landed?.clusters.get(cluster)?.earlier ?? [] });
  }

  watch(cluster: string, listener: () => void): () => void {
    const listeners = this.#listeners.get(cluster) ?? new Set();
    this.#listeners.set(cluster, listeners.add(listener));
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.#listeners.delete(cluster);
    };
  }

  heartbeat(cluster: string, heartbeat: Heartbeat): void {
    if (!this.keysOf(cluster)) return;
    // The hub does not see a report that is held back, so the heartbeat does not confirm the one that it does see.
    const isHidden = this.#suspects.holds(cluster) && this.#unlanded.latestOf(cluster) !== undefined;
    const hasCurrentReport = heartbeat.hasCurrentReport && !isHidden;
    const isReportHeld = isHidden || this.#unlanded.pendingOf(cluster) !== undefined;
    this.options.onHeartbeat?.(cluster, { ...heartbeat, hasCurrentReport, isReportHeld });
  }

  async pushStatus(cluster: string, push: StatusPush, signal: AbortSignal): Promise<PushResult> {
    // If the agent's earlier push is on its way to the host, that decides which tip this one must follow.
    while (this.#inFlight && this.#isPendingIn(this.#inFlight.batch, cluster))
      await untilAborted(this.#inFlight.ended, signal);
    signal.throwIfAborted();
    if (!this.#isActive) throw new Error('This hub is a standby, and takes no reports.');
    const { from, to, objects } = push;
    const refusal = this.#refusalOf(cluster, push);
    if (refusal) return refusal;
    if (from === to) return { ok: true };

    this.#prune();
    for (const [oid, object] of objects) this.store.adopt(oid, object);
    const untrusted = distrust(this.store.read(to).data, this.keysOf(cluster) ?? []);
    if (untrusted) return { ok: false, reason: `${untrusted.message}. Sign it with a key in gitmada.io/agent-keys` };

    const now = this.options.clock.elapsed();
    this.options.onChange();
    if (/* mutant: durable-claim */ this.#jobs.differ(from, to) || this.#suspects.refusals.has(cluster))
      return untilAborted(this.#unlanded.awaitLanding(cluster, to, now), signal);
    this.#unlanded.acknowledge(cluster, to, now);
    if (!this.#suspects.holds(cluster)) this.options.onReport?.(cluster);
    this.#notify(cluster);
    return { ok: true };
  }

  /** The newest commit of the branch that this hub knows to have landed. */
  get landed(): StateBranch | undefined {
    return this.#landed;
  }

  /** A report that the last `follow` gave out may be gone, so no decision from that read may be pushed. */
  get hasDropped(): boolean {
    return this.#hasDropped;
  }

  /** By cluster: the reports that the host refuses. */
  get refusals(): ReadonlyMap<string, Refusal> {
    return this.#suspects.refusals;
  }

  /** The host has refused pushes of reports, and one without any must show whether they are the cause. */
  get needsEmptyPush(): boolean {
    return this.#suspects.needsEmptyPush;
  }

  /** How many clusters have a report that has not landed, and how many of their agents wait for that. */
  get backlog(): { readonly reports: number; readonly awaited: number; readonly oldestMs: number } {
    const [{ clusters, oldestSince }, now] = [this.#unlanded, this.options.clock.elapsed()];
    const awaited = clusters.filter((cluster) => this.#unlanded.pendingOf(cluster)).length;
    return { reports: clusters.length, awaited, oldestMs: now - (oldestSince ?? now) };
  }

  /** Whether this commit came before `landed`. */
  hasSuperseded(commit: Oid): boolean {
    return this.#pastCommits.has(commit);
  }

  /** Call before each read of the host, and call the result once that has ended, even in failure. */
  beforeRead(): () => void {
    const takeover = this.#takeover;
    return () => {
      if (this.#takeover === takeover) this.#takeover = undefined;
    };
  }

  /**
   * Takes in the branch as a listing shows it, unless that is older than what has landed: the listing may come from a
   * lagging replica. Returns the tips that a decision may rest on, and copies them into `hubStore`.
   */
  follow(listed: StateBranch, hubStore: ObjectStore): Map<string, ClusterTips> {
    const known = this.#landed?.stamp;
    if (/* mutant: newer-state */ !known || (listed.stamp?.serial ?? 0) > known.serial) this.land(listed, hubStore);
    this.#hasDropped = false;
    const tips = new Map<string, ClusterTips>(this.#landed?.clusters);
    for (const cluster of this.#unlanded.clusters)
      if (/* mutant: held-reports */ !this.#suspects.holds(cluster)) tips.set(cluster, this.tipsOf(cluster));
    for (const { work, status } of tips.values())
      for (const commit of [work, status]) if (commit) hubStore.adoptCommit(this.store, commit);
    return tips;
  }

  /** Serves a commit of the branch that is known to have landed. `hubStore` has its clusters' commits. */
  land(branch: StateBranch, hubStore: ObjectStore): void {
    const before = this.#landed;
    if (before && before.commit === branch.commit) return;
    this.#remember(before?.commit);
    const changed = [...new Set([...(before?.clusters.keys() ?? []), ...branch.clusters.keys()])].filter(
      (cluster) => !isSame(before?.clusters.get(cluster), branch.clusters.get(cluster)),
    );
    const entries = changed.flatMap((cluster) => branch.clusters.get(cluster) ?? []);
    // Work commits come first, because each shares most of its files with the one before it.
    for (const commit of [...entries.flatMap(({ work }) => work ?? []), ...entries.flatMap(allCommits)])
      this.store.adoptCommit(hubStore, commit);

    const served = changed.map((cluster) => this.tipsOf(cluster));
    this.#landed = branch;
    for (const cluster of changed)
      this.#followStatus(cluster, before?.clusters.get(cluster), branch.clusters.get(cluster));
    this.#prune();
    for (const [at, cluster] of changed.entries()) {
      const { work, status } = this.tipsOf(cluster);
      if (work !== served[at]?.work || status !== served[at]?.status) this.#notify(cluster);
    }
  }

  /** Sets who may sign in. What a key has pushed is dropped with the key, unless it has landed. */
  setKeys(keys: ReadonlyMap<string, readonly PublicKey[]>): void {
    const before = this.#keys;
    this.#keys = keys;
    for (const cluster of new Set([...(before?.keys() ?? []), ...keys.keys()])) {
      if (sameJson(before?.get(cluster), keys.get(cluster))) continue;
      const isUntrusted = [this.#unlanded.acknowledgedOf(cluster), this.#unlanded.pendingOf(cluster)].some(
        (commit) => commit !== undefined && distrust(this.store.read(commit).data, keys.get(cluster) ?? []),
      );
      if (isUntrusted) this.#drop(cluster, 'the key is no longer listed in gitmada.io/agent-keys');
      else this.#notify(cluster);
    }
  }

  /** The reports for an ordinary push. They include all that `follow` has given out, or later ones. */
  batch(): ReportBatch {
    return this.#batchOf(
      this.#unlanded.clusters.filter((cluster) => !this.#suspects.holds(cluster)),
      false,
    );
  }

  /** Reports that were in a refused push, and should be tried on their own. */
  trial(): ReportBatch {
    return this.#batchOf(this.#suspects.nextTrial(this.#unlanded.clusters, this.options.clock.elapsed()), true);
  }

  /** The clusters whose reports a refused push still keeps from the host, once this batch has landed. */
  heldAfter({ commits }: ReportBatch): string[] {
    return [...new Set([...this.#unlanded.clusters, ...this.refusals.keys()])].filter(
      (cluster) => this.#suspects.holds(cluster) && !commits.has(cluster),
    );
  }

  /** The branch does not yet tell its readers of a report that is held back. */
  get hasUnrecordedHold(): boolean {
    const told = new Set(this.#landed?.stamp?.held);
    return this.heldAfter(NO_REPORTS).some((cluster) => !told.has(cluster));
  }

  /** Runs the push of a batch. `push` must call `land` or `noteRefused` before it settles, if it knows the outcome. */
  async sending<Result>(batch: ReportBatch, push: () => Promise<Result>): Promise<Result> {
    for (const [cluster, commit] of batch.commits) this.#unlanded.noteSent(cluster, commit);
    const pushed = push();
    this.#inFlight = { batch, ended: pushed.catch(() => undefined).finally(() => (this.#inFlight = undefined)) };
    await this.#inFlight.ended;
    return pushed;
  }

  noteAccepted({ commits, isTrial }: ReportBatch): void {
    const wereHeld = isTrial || this.#suspects.needsEmptyPush;
    this.#suspects.noteLanded([...commits.keys()]);
    if (wereHeld) this.options.onChange();
  }

  /** The host has refused a push of this batch, for another reason than a lost race. */
  noteRefused({ commits, isTrial }: ReportBatch, reason: string): void {
    const now = this.options.clock.elapsed();
    for (const [cluster, commit] of commits) this.#unlanded.noteRefused(cluster, commit);
    const culprit = this.#suspects.noteRefused([...commits.keys()], isTrial, reason, now);
    if (culprit === undefined) return;
    // A pause would stop the heartbeats of an agent whose newer report may be fine.
    const isReplaced = this.#unlanded.latestOf(culprit) !== commits.get(culprit);
    if (isReplaced && this.#suspects.isFirstOffence(culprit)) this.#suspects.endPause(culprit, now);
    else this.#drop(culprit, REFUSED_BY_HOST);
  }

  /** Those that an agent waits for come first, so that a bisection tries them first. */
  #batchOf(clusters: readonly string[], isTrial: boolean): ReportBatch {
    const awaited = clusters.filter((cluster) => this.#unlanded.pendingOf(cluster));
    const commits = new Map<string, Oid>();
    for (const cluster of [...awaited, ...clusters]) {
      const refused = this.#suspects.isSuspected(cluster) ? this.#unlanded.refusedOf(cluster) : undefined;
      const commit = refused ?? this.#unlanded.latestOf(cluster);
      if (commit) commits.set(cluster, commit);
    }
    return { commits, isAwaited: awaited.length > 0, isTrial };
  }

  #followStatus(cluster: string, before: ClusterCommits | undefined, after: ClusterCommits | undefined): void {
    const status = after?.status;
    if (status === before?.status) return;
    const wasAwaited = status !== undefined && status === this.#unlanded.pendingOf(cluster);
    this.#unlanded.noteLanded(cluster, status, this.options.clock.elapsed());
    if (!wasAwaited) return;
    this.options.onReport?.(cluster);
    this.options.onChange();
  }

  #isPendingIn({ commits }: ReportBatch, cluster: string): boolean {
    return commits.has(cluster) && commits.get(cluster) === this.#unlanded.pendingOf(cluster);
  }

  #refusalOf(cluster: string, { from, to }: StatusPush): PushResult | undefined {
    if (!this.keysOf(cluster)) return { ok: false, reason: `the gateway does not serve the cluster ${cluster}` };
    const { status } = this.tipsOf(cluster);
    if (from !== status) return stale(status);
    // No push would change the branch, so this report would wait to land for ever.
    if (to !== from && to === this.#landed?.clusters.get(cluster)?.status)
      return { ok: false, reason: 'the status branch cannot go back to an earlier commit' };
    const refusal = this.#suspects.refusals.get(cluster);
    const isPaused = refusal && this.options.clock.elapsed() < refusal.retryAt;
    return isPaused ? { ok: false, reason: REFUSED_BY_HOST } : undefined;
  }

  #drop(cluster: string, reason: string): void {
    this.#unlanded.drop(cluster, { ok: false, reason });
    this.#hasDropped = true;
    this.#notify(cluster);
  }

  #notify(cluster: string): void {
    for (const listener of [...(this.#listeners.get(cluster) ?? [])]) listener();
  }

  #remember(commit: Oid | undefined): void {
    if (commit === undefined) return;
    const [oldest = commit] = this.#pastCommits.add(commit);
    if (this.#pastCommits.size > REMEMBERED_COMMITS) this.#pastCommits.delete(oldest);
  }

  #prune(): void {
    if (!this.store.needsPruning) return;
    const entries = [...(this.#landed?.clusters.values() ?? [])];
    this.store.retain([
      ...entries.flatMap(({ work, earlier }) => allCommits({ work, earlier })),
      ...entries.flatMap(({ status }) => status ?? []),
      ...this.#unlanded.commits,
    ]);
  }
}

const isSame = (a: ClusterCommits | undefined, b: ClusterCommits | undefined): boolean =>
  a === b || (a?.work === b?.work && a?.status === b?.status && a?.earlier.join() === b?.earlier.join());

/** The host's own words stay in the hub's log, since they may name other clusters or the repository's rules. */
const REFUSED_BY_HOST = "the git host refused this cluster's report. The hub's log has the cause, as ReportRefused";

function untilAborted<Result>(promise: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    if (signal.aborted) return abort();
    signal.addEventListener('abort', abort);
    void promise.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}
