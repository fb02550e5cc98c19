import { type ResourceKey, describeKey } from '../../api/kubernetes/identity.js';
import { hasReason } from '../../kube/errors.js';
import { describeFailure } from '../apply/failures.js';
import type { AgentDeletionReport, ApplyResult } from '../apply/results.js';
import { isInterceptor } from '../apply/stages.js';
import type { HandlerContext } from '../handlers/handler.js';
import { subjectAt } from '../report/events.js';
import type { Outcome } from '../schedule/limiter.js';
import { type Scheduling, type Stage, withFreshLookups } from '../schedule/scheduling.js';
import { type ServerFault, serverFaultOf } from '../schedule/server-fault.js';
import { describeSlowRequest, describeUnanswered } from '../schedule/stall-reports.js';
import type { Step } from '../schedule/tasks.js';
import { RemovalPlanner } from './removal-plan.js';
import { remove } from './removal.js';

/** Deletes or orphans the objects that the work commit no longer lists, and tracks those that are not gone yet. */
export class Pruner {
  /**
   * Each object that awaits removal, with the reports on why it is still there. Its list of reports is empty until the
   * first attempt to remove it.
   */
  readonly pending = new Map<ResourceKey, readonly AgentDeletionReport[]>();
  /** How many removals have completed so far. */
  removals = 0;

  /** `results` are the latest results of the objects that the work commit lists. */
  constructor(
    private readonly scheduling: Scheduling,
    private readonly results: ReadonlyMap<ResourceKey, ApplyResult>,
  ) {}

  /** Sets which objects await removal. An object that was already waiting keeps its reports. */
  track(dropped: readonly ResourceKey[]): void {
    const earlier = new Map(this.pending);
    this.pending.clear();
    for (const key of dropped) this.pending.set(key, earlier.get(key) ?? []);
  }

  /** Whether the object was last found to wait for another one, so that any removal may have unblocked it. */
  isWaiting(key: ResourceKey): boolean {
    return this.pending.get(key)?.[0]?.reason === 'Waiting' && !this.scheduling.tasks.stallOf(key);
  }

  /** Removes the objects of one stage. A slow removal goes on after this has returned. */
  async run(keys: readonly ResourceKey[], stage: Stage): Promise<void> {
    const { tasks, waits } = this.scheduling;
    const plannerOf = ({ context }: Stage): RemovalPlanner =>
      new RemovalPlanner(context, this.pending.keys(), this.results);
    const planner = plannerOf(stage);
    const steps = keys.map((key): Step => ({
      key,
      verb: 'delete',
      isRetry: waits.faultOf(key) !== undefined,
      run: (isStale) => {
        const current = isStale ? withFreshLookups(stage) : stage;
        return this.#tryRemoval(key, isStale ? plannerOf(current) : planner, current);
      },
    }));
    await tasks.run(steps, stage.pass);
  }

  /** Records that the requests for an object are still running or queued, so that the report shows it as pending. */
  recordStall(
    key: ResourceKey,
    { fault, isOverdue }: { fault: ServerFault | undefined; isOverdue: boolean },
    context: HandlerContext,
  ): void {
    const [shown] = this.pending.get(key) ?? [];
    const lacksCause = shown?.message === describeUnanswered('delete', key, undefined);
    if (shown && shown.reason !== 'Waiting' && !(lacksCause && fault)) return;
    const report: AgentDeletionReport =
      fault || isOverdue
        ? { key, reason: 'DeleteFailed', message: describeUnanswered('delete', key, fault) }
        : { key, reason: 'Waiting', message: describeSlowRequest('Deleting', key) };
    this.#record(key, [report], context, fault);
  }

  async #tryRemoval(key: ResourceKey, planner: RemovalPlanner, stage: Stage): Promise<Outcome> {
    const { context, pass } = stage;
    const { queue, waits } = this.scheduling;
    let blocker: ResourceKey | undefined;
    try {
      const reports = await remove(key, planner, context, () => (blocker = this.#blockerOf(key, stage)));
      if (reports.length === 0) {
        this.#forget(key);
        return 'Answered';
      }
      if (pass.shouldStop()) return 'NotSent';
      this.#record(key, reports, context);
      if (blocker) waits.add(key, blocker);
      queue.requeue(key);
      return reports[0]?.reason === 'Terminating' ? 'Answered' : 'NotSent';
    } catch (error) {
      const isSealed = context.inventory.get(key)?.sealed;
      const fault = serverFaultOf(error, key, isSealed);
      if (pass.shouldStop()) return fault ?? 'NotSent';
      this.#record(key, [failure(key, error, isSealed)], context, fault);
      queue.requeue(key);
      return fault ?? 'Answered';
    }
  }

  /** An object that an earlier stage has left behind, and that must be written or removed before this one is deleted. */
  #blockerOf(key: ResourceKey, { context, prerequisites }: Stage): ResourceKey | undefined {
    const isNew = (other: ResourceKey): boolean => context.inventory.get(other)?.uid === undefined;
    return this.scheduling.waits.find(key, () =>
      /* mutant: removal-prerequisites */ prerequisites.ofRemoval(key, this.pending.keys(), isNew),
    );
  }

  #forget(key: ResourceKey): void {
    const { queue, waits, onInterceptorChanged } = this.scheduling;
    this.removals++;
    this.pending.delete(key);
    queue.forget(key);
    waits.noteSuccess(key);
    waits.note(key);
    if (isInterceptor(key)) onInterceptorChanged();
  }

  #record(
    key: ResourceKey,
    reports: readonly AgentDeletionReport[],
    { options, inventory }: HandlerContext,
    fault?: ServerFault,
  ): void {
    this.scheduling.waits.note(key, fault);
    const shown = this.pending.get(key)?.[0]?.message;
    // The report already shows that objects like this one fail in this way.
    if (fault && shown === describeUnanswered('delete', key, fault)) return;
    const { reason, message = '' } = reports[0] ?? {};
    if (reason === 'DeleteFailed' && message !== shown) {
      // Log the report's message and never the original error, which may quote the values of a Secret.
      options.logger.warn({ resource: describeKey(key), reason, err: new Error(message) }, 'Not deleted');
      const entry = inventory.get(key);
      options.onEvent?.({ reason, message, subject: entry && subjectAt(key, entry.apiVersion, entry.uid) });
    }
    this.pending.set(key, reports);
  }
}

function failure(key: ResourceKey, error: unknown, isSealed?: boolean): AgentDeletionReport {
  const reason = hasReason(error, 'NotServed') ? 'UnknownKind' : 'DeleteFailed';
  return { key, reason, message: `Cannot delete ${describeKey(key)}: ${describeFailure(error, key, isSealed)}` };
}
