import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { applyHandler } from '../apply/apply.js';
import { groupKindAt } from '../apply/stages.js';
import { DEPENDENT_TYPES } from '../prune/dependents.js';
import { cronJobHandler } from './cron-jobs.js';
import type { Handler } from './handler.js';
import { jobHandler } from './jobs/handler.js';
import { sparingOwnPod } from './own-deployment.js';
import { workloadHandler } from './workloads.js';

const BY_KIND = new Map<string, Handler>([
  ['Job.batch', jobHandler],
  ['CronJob.batch', cronJobHandler],
  ['Deployment.apps', sparingOwnPod(workloadHandler)],
]);

export function handlerOf(key: ResourceKey): Handler {
  const kind = groupKindAt(key);
  return BY_KIND.get(kind) ?? (DEPENDENT_TYPES.has(kind) ? workloadHandler : applyHandler);
}
