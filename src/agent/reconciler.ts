import { messageOf } from '../api/diagnostics.js';
import { type ResourceKey, identityOf } from '../api/kubernetes/identity.js';
import type { WorkReport } from '../api/protocol/report.js';
import { compareText } from '../base/json.js';
import type { ObjectAddress, KubeApi, ResourceType } from '../kube/api.js';
import { fence } from '../kube/fence.js';
import { Watchdog } from '../runtime/health.js';
import { Trigger } from '../runtime/trigger.js';
import type { WorkSnapshot } from '../state/work-branch.js';
import { Applier, notApplied } from './apply/applier.js';
import { applyStage, inStages } from './apply/stages.js';
import { type DesiredState, buildDesiredState } from './desired/desired-state.js';
import type { HandlerContext } from './handlers/handler.js';
import { PushedShares } from './handlers/jobs/pushed-shares.js';
import { shareStatusOf } from './handlers/jobs/reading.js';
import type { Inventory } from './inventory.js';
import { Superseded } from './leader/lease.js';
import { scaledByListed } from './live/autoscalers.js';
import { ClusterCache } from './live/cluster-cache.js';
import { type ClusterDiscovery, discoverCluster } from './live/discovery.js';
import { KindRules } from './live/kind-rules.js';
import { Lookups } from './live/lookups.js';
import { kindsToWatch } from './live/watched-kinds.js';
import type { AgentOptions } from './options.js';
import { Pruner } from './prune/pruner.js';
import { markDropped } from './prune/removal-plan.js';
import type { ReconcileResult } from './reconcile-result.js';
import { WorkQueue } from './work-queue.js';

const SURVEY_PERIOD_MS = 60_000;

/** Makes the cluster match one accepted commit, in passes over the objects that may have changed. */
export class Reconciler {
  readonly slots = new PushedShares((keys) => this.#touchShares(keys));
  readonly watchdog: Watchdog;
  readonly #bell: Trigger;
  readonly #rules: KindRules;
  readonly #askedJobs = new Set<string>();
  readonly #view: ClusterCache;
  readonly #pacing: WorkQueue;
  readonly #applier: Applier;
  readonly #pruner: Pruner;
  readonly #dirty = new Set<ResourceKey>();
  readonly #preparations: (() => void)[] = [];
  #wanted: WorkSnapshot | undefined;
  #listing: DesiredState | undefined;
  /** Set while some are not watched yet. */
  #kindsToWatchNext: readonly ResourceType[] | undefined;
  #scaled = new Set<ResourceKey>();
  #survey: ClusterDiscovery | undefined;
  #surveyDueAt = -Infinity;
  #resyncAsked = false;
  #shareNews = false;

  constructor(
    private readonly kube: KubeApi,
    private readonly inventory: Inventory,
    private readonly options: AgentOptions,
  ) {
    this.watchdog = new Watchdog(options.clock);
    this.#bell = new Trigger(options.clock);
    this.#pacing = new WorkQueue(options.clock);
    this.#applier = new Applier(this.#pacing);
    this.#pruner = new Pruner(this.#pacing);
    this.#rules = new KindRules(options.clock);
    this.#view = new ClusterCache(kube, options, this.#rules, {
      changed: (key) => this.#touch([key]),
      namespaceChanged: (name) => this.#touch(this.#keys().filter((key) => identityOf(key).namespace === name)),
    });
  }

  /** Grows with each object written or removed. */
  get progress(): number {
    return this.#applier.writes + this.#pruner.removals;
  }

  /** Whether a Job's slot on the status branch has changed since the last pass began. */
  get hasShareNews(): boolean {
    return this.#shareNews;
  }

  /** A pass over an older commit stops at its next object or write. `prepare` runs once it has, and before the next begins. */
  want(snapshot: WorkSnapshot, prepare?: () => void): void {
    if (prepare) this.#preparations.push(prepare);
    this.#wanted = snapshot;
    this.#bell.fire();
  }

  /** Has the next pass list everything anew, in case a watch missed something. */
  resync(): void {
    this.#resyncAsked = true;
    this.#bell.fire();
  }

  /** Has the next pass try all that is waiting. */
  retryNow(): void {
    this.#touch(this.#pacing.reset());
  }

  /** Resolves when a pass has something to do. */
  idle(signal: AbortSignal): Promise<void> {
    return this.#bell.wait(
      Math.min(this.#pacing.msUntilDue(), this.#surveyDueAt - this.options.clock.elapsed()),
      signal,
    );
  }

  stop(): void {
    this.#view.stop();
  }

  /** Gives no findings if it was cut short: half a pass would pass for a cluster with nothing left to delete. */
  pass(signal: AbortSignal): Promise<ReconcileResult | undefined> {
    return this.watchdog.watch(() => this.#pass(signal));
  }

  async #pass(signal: AbortSignal): Promise<ReconcileResult | undefined> {
    for (const prepare of this.#preparations.splice(0)) prepare();
    const snapshot = this.#wanted;
    const stop = (): boolean => {
      // It is asked before each object, so a pass that is slow still shows that it moves.
      this.watchdog.markProgress();
      return signal.aborted || this.#wanted !== snapshot;
    };
    const slotsKnown = this.slots.known;
    this.#shareNews = false;
    if (this.#resyncAsked) await this.#startOver();
    const isNew = snapshot !== this.#listing?.snapshot;
    // What the watches hold was judged by the old rules.
    if (isNew && (await this.#rules.load(snapshot?.settings.rules))) this.#forgetView();
    for (const key of this.#pacing.due()) this.#dirty.add(key);

    const kinds = this.#listing && this.#kindsToWatchNext;
    this.#kindsToWatchNext = undefined;
    if (kinds) await this.#view.watchKinds(kinds, signal);

    const earlier = this.#survey;
    const survey = await this.#surveyIfDue(snapshot);
    if (!snapshot) return { stamp: undefined, status: survey.status, works: new Map(), deletions: [] };
    const listing =
      survey === earlier && this.#listing?.snapshot === snapshot
        ? this.#listing
        : await this.#list(snapshot, survey, signal);

    const due = new Set(this.#dirty);
    this.#dirty.clear();
    let whole = false;
    let unsaved;
    try {
      for (const stage of inStages(due, applyStage)) {
        const targets = stage.flatMap((key) => listing.objects.get(key) ?? []);
        const newcomers = targets.flatMap(({ key, address }) => (address && !this.inventory.get(key) ? [address] : []));
        await this.#applier.run(targets, this.#context(listing, survey, newcomers), stop);
      }
      await this.#pruner.run(due, this.#applier.results, this.#context(listing, survey), stop);
      unsaved = await this.#saveInventory();
      whole = !stop();
    } finally {
      if (!whole) this.#touch(due);
    }
    if (this.#kindsToWatchNext) this.#bell.fire();
    if (!whole) return undefined;
    const findings = this.#findings(listing, survey);
    return { ...findings, inventoryError: unsaved, provisional: !slotsKnown && Boolean(findings.shares?.size) };
  }

  /** A failure must not keep the findings, which show what it held up, from being reported. */
  async #saveInventory(): Promise<string | undefined> {
    try {
      await this.inventory.flush();
      this.inventory.started.assertStored();
      return undefined;
    } catch (error) {
      if (error instanceof Superseded) throw error;
      const problem = `Cannot store the inventory: ${messageOf(error)}`;
      this.options.logger.warn(problem);
      return problem;
    }
  }

  #keys(): ResourceKey[] {
    return [...(this.#listing?.objects.keys() ?? []), ...this.#pruner.pending.keys()];
  }

  #touch(keys: Iterable<ResourceKey>): void {
    for (const key of keys) {
      if (!this.#listing?.objects.has(key) && !this.#pruner.pending.has(key)) continue;
      this.#dirty.add(key);
      this.#bell.fire();
    }
  }

  #touchShares(workKeys: readonly ResourceKey[] | undefined): void {
    if (workKeys?.length === 0) return;
    const changed = workKeys && new Set(workKeys);
    for (const { key, workKey, work } of this.#listing?.objects.values() ?? []) {
      if (!work.share || changed?.has(workKey) === false) continue;
      this.#shareNews = true;
      this.#touch([key]);
    }
  }

  async #startOver(): Promise<void> {
    await this.inventory.verify();
    this.#resyncAsked = false;
    this.#forgetView();
    this.#surveyDueAt = -Infinity;
  }

  #forgetView(): void {
    this.#view.stop();
    this.#listing = undefined;
  }

  async #surveyIfDue(snapshot: WorkSnapshot | undefined): Promise<ClusterDiscovery> {
    const { clock, logger } = this.options;
    const lacksKind = (key: ResourceKey): boolean =>
      (this.#applier.results.get(key)?.report ?? this.#pruner.pending.get(key)?.[0])?.reason === 'UnknownKind';
    const isDue =
      clock.elapsed() >= this.#surveyDueAt || this.#needsOtherKinds(snapshot) || [...this.#dirty].some(lacksKind);
    if (this.#survey && !isDue) return this.#survey;
    try {
      this.#survey = await discoverCluster(this.kube, this.#survey);
    } catch (error) {
      if (!this.#survey) throw error;
      logger.warn(`Cannot read the cluster's APIs, and keeps those it knew: ${messageOf(error)}`);
    }
    this.#surveyDueAt = clock.elapsed() + SURVEY_PERIOD_MS;
    return this.#survey;
  }

  /** A commit that only edits objects, in versions that are served, does not wait for discovery. */
  #needsOtherKinds(snapshot: WorkSnapshot | undefined): boolean {
    const earlier = this.#listing?.snapshot;
    if (snapshot === earlier) return false;
    if (!snapshot || snapshot.works.size !== earlier?.works.size || this.#pruner.pending.size > 0) return true;
    for (const [key, { work }] of snapshot.works) {
      if (!earlier.works.has(key) || !this.#survey?.catalog.find(work.manifest)) return true;
    }
    return false;
  }

  /** Lays a commit over the kinds that the cluster serves, and marks what that changes. */
  async #list(snapshot: WorkSnapshot, { catalog }: ClusterDiscovery, signal: AbortSignal): Promise<DesiredState> {
    const { inventory } = this;
    const earlier = this.#listing;
    const listing = (this.#listing = buildDesiredState(snapshot, catalog, earlier));
    const dropped = markDropped({ inventory, desiredState: listing });
    this.#pruner.track(dropped);
    for (const key of this.#applier.results.keys()) {
      if (listing.objects.has(key)) continue;
      this.#applier.results.delete(key);
      this.#pacing.forget(key);
    }

    const scaledBefore = this.#scaled;
    this.#scaled = scaledByListed(listing);
    this.#touch([...scaledBefore].filter((key) => !this.#scaled.has(key)));
    this.#touch([...listing.objects.values()].filter((t) => t !== earlier?.objects.get(t.key)).map(({ key }) => key));
    if (snapshot !== earlier?.snapshot) this.#touch([...dropped, ...this.#pacing.reset()]);

    const { now, later } = kindsToWatch({ desiredState: listing, dropped, inventory, catalog });
    this.#kindsToWatchNext = later.length > 0 ? [...now, ...later] : undefined;
    await this.#view.watchKinds(now, signal);
    return listing;
  }

  #context(listing: DesiredState, { catalog }: ClusterDiscovery, newcomers?: readonly ObjectAddress[]): HandlerContext {
    const { inventory, options } = this;
    // While a read is on its way, a commit may be accepted that wants an object back, or a Job not to start.
    const kube = fence(this.kube, () => {
      if (/* mutant: newer-commit */ this.#wanted !== listing.snapshot)
        throw new Error('A newer commit has been accepted.');
    });
    return {
      kube,
      inventory,
      options,
      catalog,
      desiredState: listing,
      scaled: this.#scaled,
      cache: this.#view,
      lookups: new Lookups(kube, newcomers),
      rules: this.#rules,
      pushedShares: this.slots,
      probedJobs: this.#askedJobs,
    };
  }

  #findings({ snapshot, objects: targets, duplicates }: DesiredState, { status }: ClusterDiscovery): ReconcileResult {
    const works = new Map<ResourceKey, WorkReport>();
    const shares = new Map<ResourceKey, string>();
    for (const target of targets.values()) {
      const { key, workKey, work } = target;
      const report = this.#applier.results.get(key)?.report;
      if (work.share) shares.set(workKey, work.share.id);
      // Whatever became of the last attempt, the slot stays.
      const share = work.share && shareStatusOf(target, { inventory: this.inventory, pushedShares: this.slots });
      if (report) works.set(workKey, work.share ? { ...report, share } : report);
    }
    for (const target of duplicates) {
      const message = `In this cluster it is the same object as ${targets.get(target.key)?.workKey}. Remove one of them.`;
      works.set(target.workKey, notApplied(target, 'Duplicate', message).report);
    }

    const deletions = [...this.#pruner.pending.values()].flat();
    for (const [key, { owner, ...termination }] of this.#view.terminatingJobs) {
      if (targets.has(owner) && this.inventory.get(owner))
        deletions.push({ key, reason: 'Terminating', ...termination });
    }
    return {
      stamp: snapshot.stamp,
      status,
      works,
      shares,
      deletions: deletions.sort((a, b) => compareText(a.key, b.key)),
    };
  }
}
