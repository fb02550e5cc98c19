import type { Source, Template } from '../../../api/source/source.js';
import type { HookPlan, HookStep } from './hook-plan.js';
import type { InstalledHooks } from './removal/section.js';
import type { SyncPlan } from './sync/plan.js';

/** The result of `planHooks`. */
export interface PlannedHooks {
  /** The source with each record filled in for its clusters, and with a template for each hook Job that is due. */
  readonly sourceWithHooks: Source;
  /** Each Chart's record ConfigMap as it is in the source, before the per-cluster data is filled in. */
  readonly records: readonly Template[];
  readonly plans: readonly HookPlan[];
  /** The steps that are due for each group of the ledger's `deleteHooks` whose removal is under way. */
  readonly removalSteps: ReadonlyMap<InstalledHooks, readonly HookStep[]>;
  readonly syncs: readonly SyncPlan[];
  /** No cluster will ever report a hook as done. So nothing is held, and the output shows the final state. */
  readonly isOffline: boolean;
}

/** For the context of a gate that needs the result of `planHooks`. */
export interface WithHookPlans {
  readonly hooks: PlannedHooks;
}
