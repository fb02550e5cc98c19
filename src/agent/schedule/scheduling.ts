import type { HandlerContext } from '../handlers/handler.js';
import { Lookups } from '../live/lookups.js';
import type { WorkQueue } from '../work-queue.js';
import type { Prerequisites } from './prerequisites.js';
import type { Pass, Tasks } from './tasks.js';
import type { Waits } from './waits.js';

/** What the applier and the pruner share to decide when each object is handled. */
export interface Scheduling {
  readonly queue: WorkQueue;
  readonly tasks: Tasks;
  readonly waits: Waits;
  /** Called when a webhook configuration, admission policy or APIService has been written or removed. */
  readonly onInterceptorChanged: () => void;
}

/** One stage of a pass. */
export interface Stage {
  readonly pass: Pass;
  readonly context: HandlerContext;
  readonly prerequisites: Prerequisites;
}

/** The stage for a step that runs late, and must not rely on what other steps have read. */
export function withFreshLookups(stage: Stage): Stage {
  return { ...stage, context: { ...stage.context, lookups: new Lookups(stage.context.kube) } };
}
