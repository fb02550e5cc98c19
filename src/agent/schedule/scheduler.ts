import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { ensure } from '../../base/collections.js';
import type { Clock } from '../../runtime/clock.js';
import { Applier } from '../apply/applier.js';
import { APPLY_STAGES, WORKLOAD_STAGE, applyStage, inStages, removalStage } from '../apply/stages.js';
import { UnchangedStatuses } from '../apply/unchanged-status.js';
import type { DesiredState } from '../desired/desired-state.js';
import type { HandlerContext } from '../handlers/handler.js';
import { Lookups } from '../live/lookups.js';
import type { AgentOptions } from '../options.js';
import { Pruner } from '../prune/pruner.js';
import { collectReports } from '../reconcile-result.js';
import { isApplied } from '../restart/handler.js';
import { WorkQueue } from '../work-queue.js';
import { Prerequisites } from './prerequisites.js';
import { type Stage, withFreshLookups } from './scheduling.js';
import { StallTimer } from './stall-reports.js';
import { type TaskListeners, Tasks } from './tasks.js';
import { Waits } from './waits.js';

/** The API server sees a change to a webhook within milliseconds, and one to an admission policy within a second. */
const INTERCEPTOR_DELAY_MS = 1500;

/**
 * Takes the objects of a pass through their stages: first the applies, and then the removals. A stage ends when each of
 * its objects is done or is slow. From then on, a slow object holds up only the objects that need it.
 */
export class Scheduler {
  readonly queue: WorkQueue;
  readonly tasks: Tasks;
  readonly applier: Applier;
  readonly pruner: Pruner;
  readonly #clock: Clock;
  readonly #waits: Waits;
  readonly #stallTimer: StallTimer;
  readonly #unchanged: UnchangedStatuses;
  readonly #prerequisites = new WeakMap<DesiredState, Prerequisites>();
  #context: HandlerContext | undefined;
  #passes = 0;
  /** The count of removals when the last pass began. */
  #removalsSeen = 0;
  /** When to retry what has failed or is slow, because an interceptor has changed. */
  #retryAt = Infinity;

  constructor({ clock, kube }: AgentOptions, listeners: TaskListeners) {
    this.#clock = clock;
    const queue = (this.queue = new WorkQueue(clock));
    const tasks = (this.tasks = new Tasks(clock, () => kube.isThrottled?.() ?? false, listeners));
    const waits = (this.#waits = new Waits(tasks, (key) => this.#hasChange(key)));
    const onInterceptorChanged = (): void => {
      if (queue.hasFailures || waits.hasFaults || tasks.limiter.hasSlowGroups)
        this.#retryAt = clock.elapsed() + INTERCEPTOR_DELAY_MS;
    };
    const scheduling = { queue, tasks, waits, onInterceptorChanged };
    this.#unchanged = new UnchangedStatuses(clock);
    this.applier = new Applier(scheduling, this.#unchanged);
    this.pruner = new Pruner(scheduling, this.applier.log.results);
    this.#stallTimer = new StallTimer(clock, tasks);
  }

  /** Whether requests are running, retries are about to start, or a controller still has time to update a status. */
  get isBusy(): boolean {
    return this.tasks.limiter.oldestStart !== undefined || this.#retryAt < Infinity || this.#unchanged.isWaiting;
  }

  /** The time until a pass would have something to do or to report, apart from the objects in `queue`. */
  msUntilDue(): number {
    return Math.min(this.#stallTimer.msUntilDue(), this.#unchanged.msUntilDue(), this.#retryAt - this.#clock.elapsed());
  }

  /** Sets which objects are listed and which await removal, and forgets all others. */
  track(listed: DesiredState['objects'], dropped: readonly ResourceKey[]): void {
    const { results } = this.applier.log;
    for (const key of [...results.keys()].filter((each) => !listed.has(each))) {
      results.delete(key);
      this.applier.dependencies.earlier.forget(key);
      this.#forget(key);
    }
    const wereDropped = [...this.pruner.pending.keys()];
    this.pruner.track(dropped);
    for (const key of wereDropped.filter((each) => !this.pruner.pending.has(each))) this.#waits.note(key);
  }

  /** Handles the objects that are `due`, and those that no longer have to wait. */
  async run(due: Set<ResourceKey>, context: HandlerContext, shouldStop: () => boolean): Promise<void> {
    const { desiredState } = (this.#context = context);
    const pass = { number: ++this.#passes, shouldStop };
    const prerequisites = ensure(this.#prerequisites, desiredState, () => new Prerequisites(desiredState));
    const stage = { pass, prerequisites, context };
    for (const key of [...this.#endBackoffs(), ...this.#unchanged.takeDue(), ...this.#takeEndedStalls()]) due.add(key);

    // Each round may make healthy what others wait for, so a chain of dependencies can end within one pass.
    for (let round = due; ;) {
      await this.#apply(round, stage);
      const released = this.applier.dependencies.takeReleased(context);
      for (const key of [...round, ...released]) due.add(key);
      if (released.length === 0 || shouldStop()) break;
      round = new Set(released);
      // These may have kept an object that their earlier versions need from being deleted.
      for (const key of this.pruner.pending.keys()) if (this.pruner.isWaiting(key)) due.add(key);
    }
    // Likewise, each deletion may let that of a dependency go ahead.
    const isOrdered = desiredState.snapshot.order !== undefined;
    for (let round = due; ; round = new Set()) {
      const { removals } = this.pruner;
      await this.#remove(round, stage);
      for (const key of round) due.add(key);
      if (!isOrdered || this.pruner.removals === removals || shouldStop()) break;
    }
    this.tasks.limiter.sweep();
  }

  async #apply(due: Set<ResourceKey>, { context, ...rest }: Stage): Promise<void> {
    const { desiredState, inventory, kube } = context;
    for (const stage of APPLY_STAGES) {
      for (const key of this.#waits.released()) due.add(key);
      if (stage === WORKLOAD_STAGE) for (const key of this.#dueToRestart(context)) due.add(key);
      const objects = [...due].flatMap((key) => (applyStage(key) === stage && desiredState.objects.get(key)) || []);
      const newObjects = objects.flatMap(({ key, address }) => (address && !inventory.get(key) ? [address] : []));
      await this.applier.run(objects, { ...rest, context: { ...context, lookups: new Lookups(kube, newObjects) } });
    }
  }

  async #remove(due: Set<ResourceKey>, stage: Stage): Promise<void> {
    const { pruner } = this;
    const removalsBefore = this.#removalsSeen;
    // A removal that ends in the background during this pass may be too late for some stages, so the next pass sees it.
    const removalsSeen = pruner.removals;
    const hadStalls = this.tasks.hasStalls;
    for (const pending of inStages(pruner.pending.keys(), removalStage)) {
      for (const key of this.#waits.released()) due.add(key);
      const mayBeUnblocked = (key: ResourceKey): boolean => pruner.removals > removalsBefore && pruner.isWaiting(key);
      const keys = pending.filter((key) => due.has(key) || mayBeUnblocked(key));
      if (keys.length > 0) await pruner.run(keys, withFreshLookups(stage));
    }
    // A dependency may be of an earlier stage than its dependent, so it needs a further look.
    const mayHaveMissed = hadStalls || this.tasks.hasStalls || stage.context.desiredState.snapshot.order !== undefined;
    this.#removalsSeen = mayHaveMissed ? removalsSeen : pruner.removals;
  }

  /** Whether the result of the pass should wait for slow requests that may be about to end. Call once per pass. */
  shouldWithholdResult(): boolean {
    // A Job starts only once a report has announced it.
    const hasStartingJob = (): boolean =>
      [...this.applier.log.results.values()].some(({ report }) => report.reason === 'Starting');
    return this.#stallTimer.shouldWithhold(this.tasks.hasStalls && hasStartingJob());
  }

  /** The state of every object, in which those whose requests have not ended are pending. */
  collectReports(context: HandlerContext): ReturnType<typeof collectReports> {
    const { applier, pruner } = this;
    for (const stall of /* mutant: stalls-in-reports */ this.tasks.stalls()) {
      const state = { fault: stall.fault, isOverdue: this.#stallTimer.isOverdue(stall) };
      const desired = context.desiredState.objects.get(stall.key);
      if (desired) applier.log.recordStall(desired, state, context);
      else if (pruner.pending.has(stall.key)) pruner.recordStall(stall.key, state, context);
    }
    return collectReports(applier.log.results, pruner.pending, context);
  }

  /** A step may record its result just before a report takes it for a stall, and then nothing would correct that. */
  #takeEndedStalls(): ResourceKey[] {
    const { stalled } = this.applier.log;
    const ended = [...stalled].filter((key) => !this.tasks.stallOf(key));
    for (const key of ended) stalled.delete(key);
    return ended;
  }

  /** Ends the backoff of the objects whose failure may have just been fixed, and returns them. */
  #endBackoffs(): ResourceKey[] {
    const keys = this.#waits.takeRecovered();
    if (this.#clock.elapsed() >= this.#retryAt) {
      this.#retryAt = Infinity;
      keys.push(...this.queue.failedKeys(), ...this.#waits.faultyKeys());
      this.tasks.limiter.forgetSlowGroups();
    }
    for (const key of keys) this.queue.forget(key);
    return keys;
  }

  /** The workloads that have waited for a ConfigMap or Secret which is now applied. */
  *#dueToRestart(context: HandlerContext): Iterable<ResourceKey> {
    for (const [key, { awaitsConfig }] of this.applier.log.results)
      if (awaitsConfig?.some((other) => isApplied(other, context))) yield key;
  }

  #forget(key: ResourceKey): void {
    this.queue.forget(key);
    this.#waits.note(key);
  }

  #hasChange(key: ResourceKey): boolean {
    const context = this.#context;
    return context?.inventory.get(key)?.applied?.digest !== context?.desiredState.objects.get(key)?.digest;
  }
}
