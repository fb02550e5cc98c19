import { describeKey } from '../../api/kubernetes/identity.js';
import { hasReason } from '../../kube/errors.js';
import { type DesiredObject, type ServedObject, isServed, newEntry } from '../desired/desired-state.js';
import type { HandlerContext, PendingWrite } from '../handlers/handler.js';
import { handlerOf } from '../handlers/handlers.js';
import { Superseded } from '../leader/superseded.js';
import { DependencyWaits } from '../ordering/dependency-waits.js';
import type { Outcome } from '../schedule/limiter.js';
import { type Scheduling, type Stage, withFreshLookups } from '../schedule/scheduling.js';
import { serverFaultOf } from '../schedule/server-fault.js';
import type { Step } from '../schedule/tasks.js';
import { holdsSealedValues } from '../sealed/marks.js';
import { ApplyLog, emit } from './apply-log.js';
import { describeFailure } from './failures.js';
import { type ApplyResult, notApplied, unknownKind } from './results.js';
import { interleaveKinds, isInterceptor } from './stages.js';
import type { UnchangedStatuses } from './unchanged-status.js';

type Prepared = readonly [ServedObject, PendingWrite];

/** Applies the objects of the work commit through their handlers. */
export class Applier {
  readonly log: ApplyLog;
  readonly dependencies: DependencyWaits;
  /** How many writes have succeeded so far. */
  writes = 0;

  constructor(
    private readonly scheduling: Scheduling,
    private readonly unchanged: UnchangedStatuses,
  ) {
    this.log = new ApplyLog(scheduling.waits);
    this.dependencies = new DependencyWaits(this.log, scheduling);
  }

  /**
   * Applies one stage, which is a group of objects that need no order among themselves. Finds out which need a
   * write, gives each of those an inventory entry, and then makes the writes. An object whose read or write is slow goes
   * through the same steps by itself, after this has returned.
   */
  async run(objects: readonly DesiredObject[], stage: Stage): Promise<void> {
    const { tasks } = this.scheduling;
    const pending: Prepared[] = [];
    let isCollecting = true;
    const read = (desired: DesiredObject): Step =>
      this.#step(desired, 'read', async (isStale) => {
        const current = isStale ? withFreshLookups(stage) : stage;
        const prepared = await this.#prepare(desired, current);
        if (!isPrepared(prepared)) return prepared;
        if (!isCollecting) return this.#writeStep(prepared, current);
        pending.push(prepared);
        return 'Answered';
      });
    // An object that is known to need a slow write is read only when its turn comes. Otherwise each commit would cost a
    // read of every such object.
    const first = (desired: DesiredObject): Step =>
      this.log.isRetry(desired) && tasks.limiter.isSlow('write', desired.key)
        ? this.#step(desired, 'write', () => this.#prepareAndWrite(desired, withFreshLookups(stage)))
        : read(desired);
    const edited = new Set(objects.filter((desired) => this.#isEdited(desired, stage.context)));
    await tasks.run(objects.filter((desired) => !edited.has(desired)).map(first), stage.pass);
    isCollecting = false;
    if (pending.length + edited.size === 0 || stage.pass.shouldStop()) return;

    // If the inventory cannot be stored, each pending object fails below with that error, and nothing is written.
    const stored = storeEntries(pending, stage.context);
    await stored.catch((error: unknown) => {
      if (error instanceof Superseded) throw error;
    });
    const steps = [
      ...pending.map((each) => this.#writeStep(each, stage, stored)),
      ...[...edited].map((desired) => this.#editStep(desired, stage, stored)),
    ];
    await tasks.run(
      interleaveKinds(steps, ({ key }) => key),
      stage.pass,
    );
  }

  /**
   * Whether the commit changes an object that the agent has applied before. Such an object has its inventory entry, so
   * it is read only right before its write. If the first writes hang, the stage then ends without reading all the rest.
   */
  #isEdited(desired: DesiredObject, { inventory }: HandlerContext): boolean {
    const applied = inventory.get(desired.key)?.applied;
    return applied !== undefined && applied.digest !== desired.digest && !this.log.currentResultOf(desired);
  }

  #step(desired: DesiredObject, verb: Step['verb'], run: Step['run']): Step {
    return { key: desired.key, verb, isRetry: this.log.isRetry(desired), run };
  }

  #writeStep(prepared: Prepared, stage: Stage, stored?: Promise<void>): Step {
    const [desired, write] = prepared;
    const run: Step['run'] = (isStale) =>
      isStale ? this.#prepareAndWrite(desired, withFreshLookups(stage)) : this.#tryWrite(prepared, stage, stored);
    return { ...this.#step(desired, 'write', run), probe: (signal) => probe(desired, stage.context, signal, write) };
  }

  #editStep(desired: DesiredObject, stage: Stage, stored: Promise<void>): Step {
    // A slow deletion for an earlier commit may have ended since the stage began, and removed the object's entry.
    const run: Step['run'] = (isStale) =>
      isStale || !stage.context.inventory.get(desired.key)
        ? this.#prepareAndWrite(desired, withFreshLookups(stage))
        : this.#prepareAndWrite(desired, stage, stored);
    return { ...this.#step(desired, 'write', run), probe: (signal) => probe(desired, stage.context, signal) };
  }

  async #prepareAndWrite(desired: DesiredObject, stage: Stage, stored?: Promise<void>): Promise<Outcome> {
    const prepared = await this.#prepare(desired, stage);
    if (isPrepared(prepared)) return this.#tryWrite(prepared, stage, stored);
    return prepared === 'Answered' ? 'NotSent' : prepared;
  }

  /** Returns the object's write if that may go ahead now. Otherwise records the object's result. */
  async #prepare(desired: DesiredObject, stage: Stage): Promise<Prepared | Outcome> {
    const { context, pass } = stage;
    if (!isServed(desired)) {
      // The dependency may be what brings the kind's CRD.
      if (this.dependencies.holds(desired, context)) this.dependencies.park(desired);
      else this.#finish(desired, unknownKind(desired, context.catalog), context);
      return 'NotSent';
    }
    try {
      const step = await handlerOf(desired.key).prepare(desired, context);
      if (pass.shouldStop()) return 'Answered';
      const write = await this.#writeOf(desired, step, context);
      const mustWait =
        write && (this.#deferWrite(desired, write, context) || this.#waitForOthers(desired, write, stage));
      return write && !mustWait ? [desired, write] : 'Answered';
    } catch (error) {
      const fault = serverFaultOf(error, desired.key, holdsSealedValues(desired.work.manifest));
      if (!pass.shouldStop()) {
        this.log.record(desired, failure(desired, error), context, fault);
        this.scheduling.queue.requeue(desired.key);
      }
      return fault ?? 'Answered';
    }
  }

  /** An update that waits for a dependency gives way to a repair of the earlier revision. Records a step that is no write. */
  async #writeOf(
    desired: ServedObject,
    step: ApplyResult | PendingWrite,
    context: HandlerContext,
  ): Promise<PendingWrite | undefined> {
    // The ConfigMap that a workload waits for may itself wait for a dependency.
    const before = 'run' in step ? step.before : step.report.reason === 'WaitingForConfig' && step;
    if (before && this.dependencies.holds(desired, context, before))
      return this.dependencies.repairOf(desired, before, context);
    if ('run' in step) return step;
    this.#finish(desired, step, context);
    return undefined;
  }

  /** Returns true if the object is in a backoff, so that its write has to wait. */
  #deferWrite(desired: DesiredObject, { before }: PendingWrite, context: HandlerContext): boolean {
    const cause = this.scheduling.queue.deferWrite(desired.key, before.uid);
    if (cause === 'Contested') {
      const message =
        `Something in the cluster keeps changing ${describeKey(desired.key)}, so repairs are backing off. ` +
        'Find the other writer in its managedFields, and stop it or remove the field from the manifest.';
      this.log.record(desired, notApplied(desired, cause, message, before), context);
    }
    return cause !== undefined;
  }

  /** Returns true if the write has to wait for an object that an earlier stage has left behind. */
  #waitForOthers(desired: ServedObject, write: PendingWrite, { context, prerequisites }: Stage): boolean {
    const { waits, queue } = this.scheduling;
    const { key, work } = desired;
    // A repair brings back only what was there before, and a Job's configuration matters only before it is claimed.
    const isClaimedOrClosed = work.share && (write.before.report.share || work.share.phase !== 'Open');
    if (isClaimedOrClosed || wasAppliedBefore(desired, write, context)) return false;
    const blocker = waits.find(key, () =>
      /* mutant: write-prerequisites */ prerequisites.ofWrite(desired, write.kind === 'Create'),
    );
    if (!blocker) return false;
    const message = `Applying ${describeKey(key)} waits until ${describeKey(blocker)}, which it needs, is applied.`;
    this.log.record(desired, notApplied(desired, 'Blocked', message, write.before), context);
    waits.add(key, blocker);
    queue.forget(key);
    return true;
  }

  /** `stored` settles when the object's inventory entry is stored. Without it, this stores the entry. */
  async #tryWrite(prepared: Prepared, { context, pass }: Stage, stored?: Promise<void>): Promise<Outcome> {
    const [desired, write] = prepared;
    try {
      await (stored ?? storeEntries([prepared], context));
      await this.#write(desired, write, context);
      return 'Answered';
    } catch (error) {
      const fault = serverFaultOf(error, desired.key, holdsSealedValues(desired.work.manifest));
      if (pass.shouldStop()) return fault ?? 'NotSent';
      this.log.record(desired, failure(desired, error, write.before), context, fault);
      this.scheduling.queue.recordFailure(desired.key, write.before.uid);
      return fault ?? 'Answered';
    }
  }

  async #write(desired: ServedObject, write: PendingWrite, context: HandlerContext): Promise<void> {
    const { queue, waits, onInterceptorChanged } = this.scheduling;
    const { key } = desired;
    const isReapplied = wasAppliedBefore(desired, write, context);
    const result = await write.run();
    const isRepair = isReapplied && !result.retained;
    const notice = write.noticeOf(result, isRepair);
    if (notice) {
      this.writes++;
      queue.recordWrite(key, isRepair);
      waits.noteSuccess(key);
      if (isInterceptor(key)) onInterceptorChanged();
      context.options.logger.info({ resource: describeKey(key) }, notice.log);
      emit(notice.event, desired, result, context);
    }
    // The log emits an Event when an object's result differs from its previous result. The first reconcile pass has no
    // previous result, so compare with the state from just before the write. Otherwise `--once` would never record that
    // a Job was withdrawn.
    if (!this.log.results.has(key))
      emit(handlerOf(key).eventOnChange?.(key, write.before, result), desired, result, context);
    this.#finish(desired, result, context);
  }

  /** Records a result, and requeues the object unless an informer will announce its next change. */
  #finish(desired: DesiredObject, result: ApplyResult, context: HandlerContext): void {
    const { queue } = this.scheduling;
    const { key } = desired;
    this.log.record(desired, this.unchanged.apply(key, result, context.inventory.get(key)), context);
    this.dependencies.earlier.note(desired, context);
    if (result.watched) queue.forget(key);
    else queue.requeue(key);
  }
}

/** Sends the object's write as a dry run. False if it needs no write, or cannot have a dry run. */
async function probe(
  desired: DesiredObject,
  context: HandlerContext,
  signal: AbortSignal,
  prepared?: PendingWrite,
): Promise<boolean> {
  if (!isServed(desired)) return false;
  const write = prepared ?? (await handlerOf(desired.key).prepare(desired, context));
  if (!('run' in write) || (await context.lookups.namespaceOf(desired.key)) === 'Missing') return false;
  signal.throwIfAborted();
  await write.preview(signal);
  return true;
}

function isPrepared(value: Prepared | Outcome): value is Prepared {
  return Array.isArray(value);
}

function wasAppliedBefore(
  { key, digest }: ServedObject,
  { kind }: PendingWrite,
  { inventory }: HandlerContext,
): boolean {
  return kind === 'Repair' || inventory.get(key)?.applied?.digest === digest;
}

/** Stores an inventory entry for each object before it is written, so that a crash cannot leave an untracked object. */
function storeEntries(pending: readonly Prepared[], { inventory, desiredState }: HandlerContext): Promise<void> {
  // When a failed create or adoption is retried, the object's entry is already stored, so `flush` would write nothing.
  // If the cluster was wiped in between, the object would then have no stored entry. So a retry calls `confirm`, which
  // reads the inventory back and rewrites any missing part.
  let isRetry = false;
  for (const [desired, { kind }] of pending) {
    const entry = inventory.get(desired.key);
    if (!entry) inventory.set(desired.key, newEntry(desired, desiredState.snapshot.stamp));
    else isRetry ||= entry.uid === undefined && (kind === 'Create' || kind === 'Adopt');
  }
  return /* mutant: is-retry */ isRetry ? inventory.confirm() : /* mutant: flush-before-apply */ inventory.flush();
}

function failure(desired: DesiredObject, error: unknown, before?: ApplyResult): ApplyResult {
  const { key } = desired;
  const reason = hasReason(error, 'NotServed') ? 'UnknownKind' : 'ApplyFailed';
  const text = describeFailure(error, key, holdsSealedValues(desired.work.manifest));
  return notApplied(desired, reason, `Cannot apply ${describeKey(key)}: ${text}`, before);
}
