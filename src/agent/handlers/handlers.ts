import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { applyHandler } from '../apply/apply.js';
import { groupKindAt } from '../apply/stages.js';
import { DEPENDENT_TYPES } from '../prune/dependents.js';
import { restartingOnChange } from '../restart/handler.js';
import { openingSealed } from '../sealed/handler.js';
import { cronJobHandler } from './cron-jobs.js';
import type { Handler } from './handler.js';
import { jobHandler } from './jobs/handler.js';
import { sparingOwnPod } from './own-deployment.js';
import { workloadHandler } from './workloads.js';

const WORKLOADS = openingSealed(restartingOnChange(workloadHandler));
const OTHERS = openingSealed(restartingOnChange(applyHandler));
const BY_KIND = new Map<string, Handler>([
  ['Job.batch', openingSealed(jobHandler)],
  ['CronJob.batch', openingSealed(cronJobHandler)],
  ['Deployment.apps', sparingOwnPod(WORKLOADS)],
]);

export function handlerOf(key: ResourceKey): Handler {
  const kind = groupKindAt(key);
  return BY_KIND.get(kind) ?? (DEPENDENT_TYPES.has(kind) ? WORKLOADS : OTHERS);
}
