import { applyHandler } from '../apply/apply.js';
import { describeUncollected } from '../prune/dependents.js';
import type { Handler } from './handler.js';

/**
 * The deletion of a workload is reported as pending until the garbage collector has begun to delete its ReplicaSets or
 * pods.
 */
export const workloadHandler: Handler = {
  ...applyHandler,

  async cleanUp(key, uids, _entry, { lookups }) {
    const message = await describeUncollected(key, uids, lookups);
    return message ? [{ key, reason: 'Terminating', message }] : [];
  },
};
