import { type ResourceKey, identityOf } from '../api/kubernetes/identity.js';
import type { KubeApi } from '../kube/api.js';
import { fence } from '../kube/fence.js';
import { Watchdog } from '../runtime/health.js';
import { Trigger } from '../runtime/trigger.js';
import type { WorkSnapshot } from '../state/work-branch.js';
import { CommitResolver, type Resolution } from './desired/commit-resolver.js';
import type { DesiredState } from './desired/desired-state.js';
import type { HandlerContext } from './handlers/handler.js';
import { PushedShares } from './handlers/jobs/pushed-shares.js';
import type { Inventory } from './inventory.js';
import type { ClusterDiscovery } from './live/discovery.js';
import { Lookups } from './live/lookups.js';
import type { AgentOptions } from './options.js';
import { type ReconcileResult, countUnfinished } from './reconcile-result.js';
import { saveInventory } from './save-inventory.js';
import { Scheduler } from './schedule/scheduler.js';

/**
 * Makes the cluster match the accepted work commit. Each pass handles only the "dirty" objects: those that a new
 * commit, a watch event or the end of a backoff has marked. A pass does not wait for requests that hang. They go on in
 * the background, and their end starts another pass.
 */
export class Reconciler {
  readonly pushedShares = new PushedShares((keys) => this.#markSharesDirty(keys));
  readonly watchdog: Watchdog;
  readonly #wakeUp: Trigger;
  readonly #resolver: CommitResolver;
  readonly #scheduler: Scheduler;
  readonly #probedJobs = new Set<string>();
  readonly #dirty = new Set<ResourceKey>();
  readonly #beforeNextPass: (() => void)[] = [];
  #accepted: WorkSnapshot | undefined;
  #isResyncRequested = false;
  #hasShareChanges = false;
  /** A request for an earlier commit has ended since the pass began, so the pass may have missed what it did. */
  #hasLateRequest = false;
  /** A slow request has ended since the pass began, so objects that waited for it may need another pass. */
  #hasEndedRequest = false;
  /** The last pass returned no result and did not store the inventory, because slow requests were about to end. */
  #isWithheld = false;

  constructor(
    private readonly kube: KubeApi,
    private readonly inventory: Inventory,
    private readonly options: AgentOptions,
  ) {
    this.watchdog = new Watchdog(options.clock);
    this.#wakeUp = new Trigger(options.clock);
    this.#resolver = new CommitResolver(kube, inventory, options, {
      changed: (key) => this.#markDirty([key]),
      namespaceChanged: (name) => this.#markDirty(this.#keys().filter((key) => identityOf(key).namespace === name)),
      loaded: () => this.#wakeUp.fire(),
    });
    this.#scheduler = new Scheduler(options, {
      interrupted: (key) => this.#markDirty([key]),
      ended: (isSuperseded) => {
        this.#hasEndedRequest = true;
        this.#hasLateRequest ||= isSuperseded;
        this.#wakeUp.fire();
      },
    });
  }

  /** How many writes and removals have succeeded so far. */
  get changeCount(): number {
    return this.#scheduler.applier.writes + this.#scheduler.pruner.removals;
  }

  /**
   * Whether a Job's start, pod counts or outcome has reached the status branch since the last pass began. That Job may
   * then be ready for its next step.
   */
  get hasShareChanges(): boolean {
    return this.#hasShareChanges;
  }

  /**
   * Switches to a new commit. Nothing more is written for the previous commit. `beforePass` runs after a pass over that
   * commit has stopped, and before the next one begins.
   */
  enforce(snapshot: WorkSnapshot, beforePass?: () => void): void {
    if (beforePass) this.#beforeNextPass.push(beforePass);
    this.#accepted = snapshot;
    this.#scheduler.tasks.cancelQueued();
    this.#wakeUp.fire();
  }

  /** Makes the next pass list every managed object again, in case a watch has missed an event. */
  resync(): void {
    this.#isResyncRequested = true;
    this.#wakeUp.fire();
  }

  /**
   * If a waiting object needs a revision that this process has not seen, looks for that among these earlier commits.
   * Returns whether there is anything new for a pass.
   */
  async findEarlierRevisions(history: AsyncIterable<WorkSnapshot>): Promise<boolean> {
    const { earlier } = this.#scheduler.applier.dependencies;
    if (!earlier.hasMissing) return false;
    this.#markDirty(await earlier.search(history));
    return true;
  }

  /** Ends every backoff, so that the next pass retries all objects that are waiting. */
  retryNow(): void {
    this.#markDirty(this.#scheduler.queue.reset());
  }

  /** Resolves when a pass would have something to do. */
  waitForWork(signal: AbortSignal): Promise<void> {
    const scheduler = this.#scheduler;
    const waitMs = Math.min(
      scheduler.queue.msUntilDue(),
      scheduler.msUntilDue(),
      this.#resolver.discovery.msUntilDue(),
    );
    return this.#wakeUp.wait(waitMs, signal);
  }

  /** Waits for the requests that passes have left running, and stores what they did. Call before giving up the Lease. */
  async drain(): Promise<void> {
    const { tasks } = this.#scheduler;
    if (!tasks.hasStalls && !this.#isWithheld) return;
    await tasks.drain();
    await saveInventory(this.inventory, this.options);
  }

  stop(): void {
    this.#scheduler.tasks.cancelQueued();
    this.#resolver.cache.stop();
  }

  /**
   * Returns nothing if a newer commit or the signal interrupted the pass. A partial result must not be reported, since
   * it could tell the hub that no deletion is pending. Also returns nothing while slow requests may be about to end.
   */
  pass(signal: AbortSignal): Promise<ReconcileResult | undefined> {
    for (const key of this.#scheduler.queue.due()) this.#dirty.add(key);
    return this.watchdog.watch(() => this.#pass(signal));
  }

  /**
   * A pass that also waits for its slow requests and for `UnchangedStatus` to end, for `--once`. If requests get no
   * answer for `giveUpAfterMs`, the objects that are queued behind them are not tried. It also ends once no further object
   * has been finished for `timeoutMs`, as when a controller keeps undoing a slow write.
   */
  async passToEnd(
    { giveUpAfterMs, timeoutMs }: { giveUpAfterMs: number; timeoutMs: number },
    signal: AbortSignal,
  ): Promise<ReconcileResult> {
    const scheduler = this.#scheduler;
    scheduler.tasks.limiter.giveUpAfterMs = giveUpAfterMs;
    const { clock } = this.options;
    let [fewestUnfinished, deadline] = [Infinity, Infinity];
    let result = await this.pass(signal);
    for (;;) {
      signal.throwIfAborted();
      const unfinished = result ? countUnfinished(result) : Infinity;
      if (unfinished < fewestUnfinished) [fewestUnfinished, deadline] = [unfinished, clock.elapsed() + timeoutMs];
      const isBusy = scheduler.isBusy || this.#hasEndedRequest || this.#resolver.discovery.isRunning;
      if (result && (!isBusy || clock.elapsed() > deadline)) return result;
      await this.#wakeUp.wait(scheduler.msUntilDue(), signal);
      result = await this.watchdog.watch(() => this.#pass(signal));
    }
  }

  async #pass(signal: AbortSignal): Promise<ReconcileResult | undefined> {
    for (const callback of this.#beforeNextPass.splice(0)) callback();
    const snapshot = this.#accepted;
    const shouldStop = (): boolean => {
      // This runs before each object, which shows the liveness probe that a slow pass is not stuck.
      this.watchdog.markProgress();
      return signal.aborted || this.#accepted !== snapshot;
    };
    const wereSharesKnown = this.pushedShares.known;
    this.#hasShareChanges = this.#hasEndedRequest = false;
    const discovery = await this.#refresh(snapshot, signal);
    const { status, catalog } = discovery;
    if (!snapshot) return { stamp: undefined, status, works: new Map(), deletions: [] };
    if (this.#hasLateRequest) this.#resolver.invalidate();
    this.#hasLateRequest = false;
    const desiredState = await this.#resolver.resolve(snapshot, catalog, (changes) => this.#track(changes), signal);

    const scheduler = this.#scheduler;
    const context = this.#context(desiredState, discovery);
    const awaitingList = new Set([...this.#dirty].filter((key) => this.#awaitsList(key, context)));
    const due = new Set([...this.#dirty].filter((key) => !awaitingList.has(key)));
    for (const key of due) this.#dirty.delete(key);
    let isComplete = false;
    let inventoryError;
    try {
      await scheduler.run(due, context, shouldStop);
      this.#isWithheld = !shouldStop() && scheduler.shouldWithholdResult();
      if (!this.#isWithheld) inventoryError = await saveInventory(this.inventory, this.options);
      isComplete = !shouldStop();
    } finally {
      if (!isComplete) this.#markDirty(due);
    }
    if (this.#resolver.hasWatchesToStart) this.#wakeUp.fire();
    const isListing = awaitingList.size > 0 || context.cache.isListingRelatedKinds;
    if (!isComplete || isListing || this.#isWithheld || this.#hasLateRequest) return undefined;

    const reports = scheduler.collectReports(context);
    const isProvisional = !wereSharesKnown && reports.shares.size > 0;
    return { stamp: snapshot.stamp, status, ...reports, inventoryError, isProvisional };
  }

  /** Restarts the informers if a resync or new Lua rules call for it, and returns the kinds that the cluster serves. */
  async #refresh(snapshot: WorkSnapshot | undefined, signal: AbortSignal): Promise<ClusterDiscovery> {
    if (this.#isResyncRequested) {
      await this.inventory.verify();
      this.#isResyncRequested = false;
      this.#resolver.reset();
    }
    const { applier, pruner } = this.#scheduler;
    const lacksKind = [...this.#dirty].some(
      (key) => (applier.log.results.get(key)?.report ?? pruner.pending.get(key)?.[0])?.reason === 'UnknownKind',
    );
    return this.#resolver.refresh(snapshot, { lacksKind, hasDropped: pruner.pending.size > 0 }, signal);
  }

  #track({ changed, dropped, isNewCommit }: Resolution): void {
    this.#scheduler.track(this.#resolver.desiredState?.objects ?? new Map(), dropped);
    this.#markDirty(changed);
    // Each pending deletion needs an attempt before the next report, or the report would leave it out.
    this.#markDirty(dropped.filter((key) => isNewCommit || this.#scheduler.pruner.pending.get(key)?.length === 0));
    if (isNewCommit) this.retryNow();
  }

  /**
   * Whether the object is left for a later pass, because the first list of its kind has not ended. That list most likely
   * shows that the object needs nothing, and so saves a read.
   */
  #awaitsList(key: ResourceKey, { desiredState, inventory, cache }: HandlerContext): boolean {
    const desired = desiredState.objects.get(key);
    if (!desired?.address || !cache.isListing(desired.address.type)) return false;
    return inventory.get(key)?.applied?.digest === desired.digest && !this.#scheduler.applier.log.isRetry(desired);
  }

  #keys(): ResourceKey[] {
    return [...(this.#resolver.desiredState?.objects.keys() ?? []), ...this.#scheduler.pruner.pending.keys()];
  }

  #markDirty(keys: Iterable<ResourceKey>): void {
    for (const key of keys) {
      if (!this.#resolver.desiredState?.objects.has(key) && !this.#scheduler.pruner.pending.has(key)) continue;
      this.#dirty.add(key);
      this.#wakeUp.fire();
    }
  }

  /** Marks the Jobs of these Works dirty, or all Jobs if `workKeys` is undefined. */
  #markSharesDirty(workKeys: readonly ResourceKey[] | undefined): void {
    if (workKeys?.length === 0) return;
    const changed = workKeys && new Set(workKeys);
    for (const { key, workKey, work } of this.#resolver.desiredState?.objects.values() ?? []) {
      if (!work.share || changed?.has(workKey) === false) continue;
      this.#hasShareChanges = true;
      this.#markDirty([key]);
    }
  }

  #context(desiredState: DesiredState, { catalog }: ClusterDiscovery): HandlerContext {
    const { inventory, options } = this;
    const { scaled, cache, rules } = this.#resolver;
    // Check the commit right before each write. While a read was in flight, a newer commit may have been accepted that
    // brings back an object that is about to be deleted, or withdraws a Job.
    const kube = fence(this.kube, () => {
      if (/* mutant: newer-commit */ this.#accepted !== desiredState.snapshot)
        throw new Error('The write was cancelled, because a newer work commit has been accepted.');
    });
    return {
      kube,
      inventory,
      options,
      catalog,
      desiredState,
      scaled,
      cache,
      lookups: new Lookups(kube),
      rules,
      pushedShares: this.pushedShares,
      probedJobs: this.#probedJobs,
    };
  }
}
