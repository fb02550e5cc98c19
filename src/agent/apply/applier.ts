import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { hasReason } from '../../kube/errors.js';
import { describeKey } from '../describe.js';
import { type DesiredObject, type ServedObject, isServed, newEntry } from '../desired/desired-state.js';
import type { HandlerContext, PendingWrite } from '../handlers/handler.js';
import { handlerOf } from '../handlers/handlers.js';
import { Superseded } from '../leader/superseded.js';
import { forEachUntil } from '../parallel.js';
import { type AgentEvent, subjectAt } from '../report/events.js';
import type { WorkQueue } from '../work-queue.js';
import { describeFailure } from './failures.js';
import { type ApplyResult, isFailure, notApplied, unknownKind } from './results.js';
import { interleaveKinds } from './stages.js';

type PendingWrites = readonly (readonly [ServedObject, PendingWrite])[];

/** Applies the objects of the work commit through their handlers, and keeps the latest result for each. */
export class Applier {
  readonly results = new Map<ResourceKey, ApplyResult>();
  /** How many writes have succeeded so far. */
  writes = 0;

  constructor(private readonly queue: WorkQueue) {}

  /**
   * Applies one stage, which is a group of objects that need no order among themselves. Reads them all, gives each
   * object that needs a write an inventory entry, and then makes the writes.
   */
  async run(objects: readonly DesiredObject[], context: HandlerContext, shouldStop: () => boolean): Promise<void> {
    const pending = await this.#prepare(objects, context, shouldStop);
    if (pending.length === 0 || shouldStop()) return;

    // If the inventory cannot be stored, each pending object fails below with that error, and nothing is written.
    const stored = storeEntries(pending, context);
    await stored.catch((error: unknown) => {
      if (error instanceof Superseded) throw error;
    });

    const ordered = interleaveKinds(pending, ([{ key }]) => key);
    await forEachUntil(ordered, shouldStop, async ([desired, write]) => {
      try {
        await stored;
        await this.#write(desired, write, context);
      } catch (error) {
        if (shouldStop()) return;
        this.#record(desired, failure(desired, error, write.before), context);
        this.queue.recordFailure(desired.key, write.before.uid);
      }
    });
  }

  /** Records the result of each object that needs no write, and returns the writes that may go ahead now. */
  async #prepare(
    objects: readonly DesiredObject[],
    context: HandlerContext,
    shouldStop: () => boolean,
  ): Promise<PendingWrites> {
    const pending: [ServedObject, PendingWrite][] = [];
    await forEachUntil(objects, shouldStop, async (desired) => {
      if (!isServed(desired)) return this.#finish(desired, unknownKind(desired, context.catalog), context);
      try {
        const step = await handlerOf(desired.key).prepare(desired, context);
        if (!('run' in step)) this.#finish(desired, step, context);
        else if (!this.#deferWrite(desired, step, context)) pending.push([desired, step]);
      } catch (error) {
        if (!shouldStop()) this.#finish(desired, failure(desired, error), context);
      }
    });
    return pending;
  }

  /** Returns true if the object is in a backoff, so that its write has to wait. */
  #deferWrite(desired: DesiredObject, { before }: PendingWrite, context: HandlerContext): boolean {
    const cause = this.queue.deferWrite(desired.key, before.uid);
    if (cause === 'Contested') {
      const message =
        `Something in the cluster keeps changing ${describeKey(desired.key)}, so repairs are backing off. ` +
        'Find the other writer in its managedFields, and stop it or remove the field from the manifest.';
      this.#record(desired, notApplied(desired, cause, message, before), context);
    }
    return cause !== undefined;
  }

  async #write(desired: ServedObject, write: PendingWrite, context: HandlerContext): Promise<void> {
    const { key } = desired;
    const wasAppliedBefore = write.kind === 'Repair' || context.inventory.get(key)?.applied?.digest === desired.digest;
    const result = await write.run();
    const isRepair = wasAppliedBefore && !result.retained;
    const notice = write.noticeOf(result, isRepair);
    if (notice) {
      this.writes++;
      this.queue.recordWrite(key, isRepair);
      context.options.logger.info({ resource: describeKey(key) }, notice.log);
      emit(notice.event, desired, result, context);
    }
    // `#record` emits an Event when an object's result differs from its previous result. The first reconcile pass has
    // no previous result, so compare with the state from just before the write. Otherwise `--once` would never record
    // that a Job was withdrawn.
    if (!this.results.has(key))
      emit(handlerOf(key).eventOnChange?.(key, write.before, result), desired, result, context);
    this.#finish(desired, result, context);
  }

  /** Records a result, and requeues the object unless an informer will announce its next change. */
  #finish(desired: DesiredObject, result: ApplyResult, context: HandlerContext): void {
    this.#record(desired, result, context);
    if (result.watched) this.queue.forget(desired.key);
    else this.queue.requeue(desired.key);
  }

  /** Keeps the result for the next report. A failure is logged only if it differs from the object's previous one. */
  #record(desired: DesiredObject, result: ApplyResult, context: HandlerContext): void {
    const { key } = desired;
    const before = this.results.get(key);
    const { reason, message } = result.report;
    if (isFailure(result.report) && before?.report.message !== message) {
      // Log the report's message and never the original error, which may quote the values of a Secret.
      context.options.logger.warn({ resource: describeKey(key), reason, err: new Error(message) }, 'Not applied');
      emit({ reason: 'ApplyFailed', message: `${reason}: ${message}` }, desired, result, context);
    }
    if (before) emit(handlerOf(key).eventOnChange?.(key, before, result), desired, result, context);
    this.results.set(key, result);
  }
}

/** Stores an inventory entry for each object before it is written, so that a crash cannot leave an untracked object. */
function storeEntries(pending: PendingWrites, { inventory, desiredState }: HandlerContext): Promise<void> {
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

function emit(
  event: AgentEvent | undefined,
  { key, work }: DesiredObject,
  { uid }: ApplyResult,
  { options }: HandlerContext,
): void {
  if (event) options.onEvent?.({ ...event, subject: subjectAt(key, work.manifest.apiVersion, uid) });
}

function failure(desired: DesiredObject, error: unknown, before?: ApplyResult): ApplyResult {
  const { key } = desired;
  const reason = hasReason(error, 'NotServed') ? 'UnknownKind' : 'ApplyFailed';
  return notApplied(desired, reason, `Cannot apply ${describeKey(key)}: ${describeFailure(error, key)}`, before);
}
