import { messageOf } from '../api/diagnostics.js';
import { type ResourceKey, identityOf } from '../api/kubernetes/identity.js';
import type { KubeApi, ObjectAddress, ResourceType } from '../kube/api.js';
import { fence } from '../kube/fence.js';
import { Watchdog } from '../runtime/health.js';
import { Trigger } from '../runtime/trigger.js';
import type { WorkSnapshot } from '../state/work-branch.js';
import { Applier } from './apply/applier.js';
import { applyStage, inStages } from './apply/stages.js';
import { type DesiredState, buildDesiredState } from './desired/desired-state.js';
import type { HandlerContext } from './handlers/handler.js';
import { PushedShares } from './handlers/jobs/pushed-shares.js';
import type { Inventory } from './inventory.js';
import { Superseded } from './leader/superseded.js';
import { scaledByListed } from './live/autoscalers.js';
import { ClusterCache } from './live/cluster-cache.js';
import { type ClusterDiscovery, DiscoveryCache } from './live/discovery.js';
import { KindRules } from './live/kind-rules.js';
import { Lookups } from './live/lookups.js';
import { kindsToWatch } from './live/watched-kinds.js';
import type { AgentOptions } from './options.js';
import { markDropped } from './prune/dropped-entries.js';
import { Pruner } from './prune/pruner.js';
import { type ReconcileResult, collectReports } from './reconcile-result.js';
import { WorkQueue } from './work-queue.js';

/**
 * Makes the cluster match the accepted work commit. Each pass handles only the "dirty" objects: those that a new
 * commit, a watch event or the end of a backoff has marked.
 */
export class Reconciler {
  readonly pushedShares = new PushedShares((keys) => this.#markSharesDirty(keys));
  readonly watchdog: Watchdog;
  readonly #wakeUp: Trigger;
  readonly #rules: KindRules;
  readonly #cache: ClusterCache;
  readonly #discovery: DiscoveryCache;
  readonly #queue: WorkQueue;
  readonly #applier: Applier;
  readonly #pruner: Pruner;
  readonly #probedJobs = new Set<string>();
  readonly #dirty = new Set<ResourceKey>();
  readonly #beforeNextPass: (() => void)[] = [];
  #accepted: WorkSnapshot | undefined;
  #desiredState: DesiredState | undefined;
  /** All kinds that need a watch. Set only while some of those watches are put off until the next pass. */
  #kindsToWatchNext: readonly ResourceType[] | undefined;
  #scaled = new Set<ResourceKey>();
  #isResyncRequested = false;
  #hasShareChanges = false;

  constructor(
    private readonly kube: KubeApi,
    private readonly inventory: Inventory,
    private readonly options: AgentOptions,
  ) {
    this.watchdog = new Watchdog(options.clock);
    this.#wakeUp = new Trigger(options.clock);
    this.#queue = new WorkQueue(options.clock);
    this.#applier = new Applier(this.#queue);
    this.#pruner = new Pruner(this.#queue);
    this.#rules = new KindRules(options.clock);
    this.#discovery = new DiscoveryCache(kube, options);
    this.#cache = new ClusterCache(kube, options, this.#rules, {
      changed: (key) => this.#markDirty([key]),
      namespaceChanged: (name) => this.#markDirty(this.#keys().filter((key) => identityOf(key).namespace === name)),
    });
  }

  /** How many writes and removals have succeeded so far. */
  get changeCount(): number {
    return this.#applier.writes + this.#pruner.removals;
  }

  /**
   * Whether a Job's start, pod counts or outcome has reached the status branch since the last pass began. That Job may
   * then be ready for its next step.
   */
  get hasShareChanges(): boolean {
    return this.#hasShareChanges;
  }

  /**
   * Switches to a new commit. A running pass over the previous commit stops at its next object or write. `beforePass`
   * runs after that pass has stopped, and before the next one begins.
   */
  enforce(snapshot: WorkSnapshot, beforePass?: () => void): void {
    if (beforePass) this.#beforeNextPass.push(beforePass);
    this.#accepted = snapshot;
    this.#wakeUp.fire();
  }

  /** Makes the next pass list every managed object again, in case a watch has missed an event. */
  resync(): void {
    this.#isResyncRequested = true;
    this.#wakeUp.fire();
  }

  /** Ends every backoff, so that the next pass retries all objects that are waiting. */
  retryNow(): void {
    this.#markDirty(this.#queue.reset());
  }

  /** Resolves when a pass would have something to do. */
  waitForWork(signal: AbortSignal): Promise<void> {
    return this.#wakeUp.wait(Math.min(this.#queue.msUntilDue(), this.#discovery.msUntilDue()), signal);
  }

  stop(): void {
    this.#cache.stop();
  }

  /**
   * Returns nothing if a newer commit or the signal interrupted the pass. A partial result must not be reported, since
   * it could tell the hub that no deletion is pending.
   */
  pass(signal: AbortSignal): Promise<ReconcileResult | undefined> {
    return this.watchdog.watch(() => this.#pass(signal));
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
    this.#hasShareChanges = false;
    await this.#refreshCache(snapshot, signal);

    const earlierDiscovery = this.#discovery.last;
    const discovery = await this.#discovery.get({ refresh: this.#needsDiscovery(snapshot) });
    const { status } = discovery;
    if (!snapshot) return { stamp: undefined, status, works: new Map(), deletions: [] };
    const desiredState =
      discovery === earlierDiscovery && this.#desiredState?.snapshot === snapshot
        ? this.#desiredState
        : await this.#updateDesiredState(snapshot, discovery, signal);

    const due = new Set(this.#dirty);
    this.#dirty.clear();
    let isComplete = false;
    let inventoryError;
    try {
      await this.#applyAndPrune(due, desiredState, discovery, shouldStop);
      inventoryError = await this.#saveInventory();
      isComplete = !shouldStop();
    } finally {
      if (!isComplete) this.#markDirty(due);
    }
    if (this.#kindsToWatchNext) this.#wakeUp.fire();
    if (!isComplete) return undefined;

    const reports = collectReports(this.#applier.results, this.#pruner.pending, this.#context(desiredState, discovery));
    const isProvisional = !wereSharesKnown && reports.shares.size > 0;
    return { stamp: snapshot.stamp, status, ...reports, inventoryError, isProvisional };
  }

  /** Restarts the informers if a resync or new Lua rules call for it, and starts those that the last pass put off. */
  async #refreshCache(snapshot: WorkSnapshot | undefined, signal: AbortSignal): Promise<void> {
    if (this.#isResyncRequested) {
      await this.inventory.verify();
      this.#isResyncRequested = false;
      this.#clearCache();
      this.#discovery.expire();
    }
    const isNewCommit = snapshot !== this.#desiredState?.snapshot;
    // If the commit changes the Lua rules, empty the cache, whose health and status values came from the old rules.
    if (isNewCommit && (await this.#rules.load(snapshot?.settings.rules))) this.#clearCache();
    for (const key of this.#queue.due()) this.#dirty.add(key);

    const kinds = this.#desiredState && this.#kindsToWatchNext;
    this.#kindsToWatchNext = undefined;
    if (kinds) await this.#cache.watchKinds(kinds, signal);
  }

  #clearCache(): void {
    this.#cache.stop();
    this.#desiredState = undefined;
  }

  /** Whether API discovery must be repeated before its period is over. */
  #needsDiscovery(snapshot: WorkSnapshot | undefined): boolean {
    const lacksKind = (key: ResourceKey): boolean =>
      (this.#applier.results.get(key)?.report ?? this.#pruner.pending.get(key)?.[0])?.reason === 'UnknownKind';
    return this.#mayUseOtherKinds(snapshot) || [...this.#dirty].some(lacksKind);
  }

  /**
   * Whether a new commit may involve kinds that the last API discovery did not find. False for a commit that only edits
   * existing objects in served versions, so that such a commit need not wait for discovery.
   */
  #mayUseOtherKinds(snapshot: WorkSnapshot | undefined): boolean {
    const earlier = this.#desiredState?.snapshot;
    if (snapshot === earlier) return false;
    if (!snapshot || snapshot.works.size !== earlier?.works.size || this.#pruner.pending.size > 0) return true;
    for (const [key, { work }] of snapshot.works) {
      if (!earlier.works.has(key) || !this.#discovery.last?.catalog.find(work.manifest)) return true;
    }
    return false;
  }

  /**
   * Resolves the commit against the kinds that the cluster serves, marks the changed objects dirty, and starts watches.
   */
  async #updateDesiredState(
    snapshot: WorkSnapshot,
    { catalog }: ClusterDiscovery,
    signal: AbortSignal,
  ): Promise<DesiredState> {
    const { inventory } = this;
    const earlier = this.#desiredState;
    const desiredState = (this.#desiredState = buildDesiredState(snapshot, catalog, earlier));
    const { objects } = desiredState;
    const dropped = markDropped({ inventory, desiredState });
    this.#pruner.track(dropped);
    for (const key of this.#applier.results.keys()) {
      if (objects.has(key)) continue;
      this.#applier.results.delete(key);
      this.#queue.forget(key);
    }

    const scaledBefore = this.#scaled;
    this.#scaled = scaledByListed(desiredState);
    this.#markDirty([...scaledBefore].filter((key) => !this.#scaled.has(key)));
    const changed = [...objects.values()].filter((desired) => desired !== earlier?.objects.get(desired.key));
    this.#markDirty(changed.map(({ key }) => key));
    if (snapshot !== earlier?.snapshot) this.#markDirty([...dropped, ...this.#queue.reset()]);

    const { now, later } = kindsToWatch({ desiredState, inventory, catalog }, dropped);
    this.#kindsToWatchNext = later.length > 0 ? [...now, ...later] : undefined;
    await this.#cache.watchKinds(now, signal);
    return desiredState;
  }

  async #applyAndPrune(
    due: ReadonlySet<ResourceKey>,
    desiredState: DesiredState,
    discovery: ClusterDiscovery,
    shouldStop: () => boolean,
  ): Promise<void> {
    for (const stage of inStages(due, applyStage)) {
      const objects = stage.flatMap((key) => desiredState.objects.get(key) ?? []);
      const newObjects = objects.flatMap(({ key, address }) => (address && !this.inventory.get(key) ? [address] : []));
      await this.#applier.run(objects, this.#context(desiredState, discovery, newObjects), shouldStop);
    }
    await this.#pruner.run(due, this.#applier.results, this.#context(desiredState, discovery), shouldStop);
  }

  /**
   * Stores the inventory. Returns the text of a failure instead of throwing, so that the pass is still reported and
   * shows which objects are blocked.
   */
  async #saveInventory(): Promise<string | undefined> {
    try {
      await this.inventory.flush();
      this.inventory.started.assertStored();
      return undefined;
    } catch (err) {
      if (err instanceof Superseded) throw err;
      const { logger, namespace } = this.options;
      logger.warn(
        { err, namespace },
        'Cannot store the inventory. New objects wait until its ConfigMaps can be written',
      );
      return `Cannot store the inventory: ${messageOf(err)}`;
    }
  }

  #keys(): ResourceKey[] {
    return [...(this.#desiredState?.objects.keys() ?? []), ...this.#pruner.pending.keys()];
  }

  #markDirty(keys: Iterable<ResourceKey>): void {
    for (const key of keys) {
      if (!this.#desiredState?.objects.has(key) && !this.#pruner.pending.has(key)) continue;
      this.#dirty.add(key);
      this.#wakeUp.fire();
    }
  }

  /** Marks the Jobs of these Works dirty, or all Jobs if `workKeys` is undefined. */
  #markSharesDirty(workKeys: readonly ResourceKey[] | undefined): void {
    if (workKeys?.length === 0) return;
    const changed = workKeys && new Set(workKeys);
    for (const { key, workKey, work } of this.#desiredState?.objects.values() ?? []) {
      if (!work.share || changed?.has(workKey) === false) continue;
      this.#hasShareChanges = true;
      this.#markDirty([key]);
    }
  }

  #context(
    desiredState: DesiredState,
    { catalog }: ClusterDiscovery,
    newObjects?: readonly ObjectAddress[],
  ): HandlerContext {
    const { inventory, options } = this;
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
      scaled: this.#scaled,
      cache: this.#cache,
      lookups: new Lookups(kube, newObjects),
      rules: this.#rules,
      pushedShares: this.pushedShares,
      probedJobs: this.#probedJobs,
    };
  }
}
