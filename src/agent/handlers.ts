import { applyHandler } from './apply.js';
import { cronJobHandler } from './cron-jobs.js';
import { DEPENDENT_TYPES } from './dependents.js';
import type { Handler, HandlerFor } from './handler.js';
import { shareHandler } from './shares/handler.js';
import { groupKindAt } from './stages.js';
import { workloadHandler } from './workloads.js';

const BY_KIND = new Map<string, Handler>([
  ['Job.batch', shareHandler],
  ['CronJob.batch', cronJobHandler],
]);

export const builtinHandlerFor: HandlerFor = (key) => {
  const kind = groupKindAt(key);
  return BY_KIND.get(kind) ?? (DEPENDENT_TYPES.has(kind) ? workloadHandler : applyHandler);
};
