import { type ResourceKey, describeResource, identityOf } from '../../api/kubernetes/identity.js';
import type { DeletionReport } from '../../api/protocol/report.js';
import { hasReason } from '../../kube/errors.js';
import { inParallel } from '../../runtime/concurrency.js';
import { describeFailure } from '../apply/failures.js';
import { inStages, removalStage } from '../apply/stages.js';
import type { HandlerContext, ApplyResult } from '../handlers/handler.js';
import { handlerOf } from '../handlers/handlers.js';
import { Lookups } from '../live/lookups.js';
import { subjectAt } from '../report/events.js';
import type { WorkQueue } from '../work-queue.js';
import { RemovalPlanner } from './removal-plan.js';
import { remove } from './removal.js';

/** Removes what the commit no longer lists, and remembers what is still there. */
export class Pruner {
  /** Each dropped entry, with what there is to say about it. */
  readonly pending = new Map<ResourceKey, readonly DeletionReport[]>();
  /** Entries removed so far. */
  removals = 0;

  constructor(private readonly pacing: WorkQueue) {}

  track(dropped: readonly ResourceKey[]): void {
    const earlier = new Map(this.pending);
    this.pending.clear();
    for (const key of dropped) this.pending.set(key, earlier.get(key) ?? []);
  }

  async run(
    due: ReadonlySet<ResourceKey>,
    outcomes: ReadonlyMap<ResourceKey, ApplyResult>,
    base: HandlerContext,
    stop: () => boolean,
  ): Promise<void> {
    const removalsBefore = this.removals;
    const isUnblocked = (key: ResourceKey): boolean =>
      this.removals > removalsBefore && this.pending.get(key)?.[0]?.reason === 'Waiting';
    for (const stage of inStages(this.pending.keys(), removalStage)) {
      const keys = stage.filter((key) => due.has(key) || isUnblocked(key));
      if (keys.length === 0) continue;
      const context = { ...base, lookups: new Lookups(base.kube) };
      const planner = new RemovalPlanner(context, this.pending.keys(), outcomes);
      await inParallel(keys, stop, async (key) => {
        const handler = (context.options.handlerFor ?? handlerOf)(key);
        try {
          this.#note(key, await remove(key, planner, handler, context), context);
        } catch (error) {
          const reason = hasReason(error, 'NotServed') ? 'UnknownKind' : 'DeleteFailed';
          if (!stop()) this.#note(key, [{ key, reason, message: describeFailure(error, key) }], context);
        }
      });
    }
  }

  #note(key: ResourceKey, reports: readonly DeletionReport[], { options, inventory }: HandlerContext): void {
    const [report] = reports;
    if (!report) {
      this.removals++;
      this.pending.delete(key);
      return this.pacing.forget(key);
    }
    if (report.reason === 'DeleteFailed' && report.message !== this.pending.get(key)?.[0]?.message) {
      options.logger.warn(`Cannot delete ${describeResource(identityOf(key))}: ${report.message}`);
      const entry = inventory.get(key);
      const subject = entry && subjectAt(key, entry.apiVersion, entry.uid);
      options.onEvent?.({ reason: 'DeleteFailed', message: report.message ?? '', subject });
    }
    this.pending.set(key, reports);
    this.pacing.requeue(key);
  }
}
