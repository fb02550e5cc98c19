import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { hasReason } from '../../kube/errors.js';
import { describeFailure } from '../apply/failures.js';
import type { AgentDeletionReport, ApplyResult } from '../apply/results.js';
import { inStages, removalStage } from '../apply/stages.js';
import { describeKey } from '../describe.js';
import type { HandlerContext } from '../handlers/handler.js';
import { Lookups } from '../live/lookups.js';
import { forEachUntil } from '../parallel.js';
import { subjectAt } from '../report/events.js';
import type { WorkQueue } from '../work-queue.js';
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

  constructor(private readonly queue: WorkQueue) {}

  /** Sets which objects await removal. An object that was already waiting keeps its reports. */
  track(dropped: readonly ResourceKey[]): void {
    const earlier = new Map(this.pending);
    this.pending.clear();
    for (const key of dropped) this.pending.set(key, earlier.get(key) ?? []);
  }

  /** Removes the entries that are `due`, and retries those that may have been waiting for one of these removals. */
  async run(
    due: ReadonlySet<ResourceKey>,
    results: ReadonlyMap<ResourceKey, ApplyResult>,
    passContext: HandlerContext,
    shouldStop: () => boolean,
  ): Promise<void> {
    const removalsBefore = this.removals;
    const mayBeUnblocked = (key: ResourceKey): boolean =>
      this.removals > removalsBefore && this.pending.get(key)?.[0]?.reason === 'Waiting';
    for (const stage of inStages(this.pending.keys(), removalStage)) {
      const keys = stage.filter((key) => due.has(key) || mayBeUnblocked(key));
      if (keys.length === 0) continue;
      const context = { ...passContext, lookups: new Lookups(passContext.kube) };
      const planner = new RemovalPlanner(context, this.pending.keys(), results);
      await forEachUntil(keys, shouldStop, async (key) => {
        try {
          this.#record(key, await remove(key, planner, context), context);
        } catch (error) {
          if (!shouldStop()) this.#record(key, [failure(key, error)], context);
        }
      });
    }
  }

  #record(key: ResourceKey, reports: readonly AgentDeletionReport[], { options, inventory }: HandlerContext): void {
    const [report] = reports;
    if (!report) {
      this.removals++;
      this.pending.delete(key);
      return this.queue.forget(key);
    }
    if (report.reason === 'DeleteFailed' && report.message !== this.pending.get(key)?.[0]?.message) {
      const { reason, message = '' } = report;
      // Log the report's message and never the original error, which may quote the values of a Secret.
      options.logger.warn({ resource: describeKey(key), reason, err: new Error(message) }, 'Not deleted');
      const entry = inventory.get(key);
      options.onEvent?.({ reason, message, subject: entry && subjectAt(key, entry.apiVersion, entry.uid) });
    }
    this.pending.set(key, reports);
    this.queue.requeue(key);
  }
}

function failure(key: ResourceKey, error: unknown): AgentDeletionReport {
  const reason = hasReason(error, 'NotServed') ? 'UnknownKind' : 'DeleteFailed';
  return { key, reason, message: `Cannot delete ${describeKey(key)}: ${describeFailure(error, key)}` };
}
