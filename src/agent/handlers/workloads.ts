import { applyHandler } from '../apply/apply.js';
import { describeUncollected } from '../prune/dependents.js';
import { orphanedSelectorOf } from '../recreate/create-new.js';
import { deleteOrphans } from '../recreate/orphans.js';
import type { Handler } from './handler.js';

/**
 * The deletion of a workload is reported as pending until the garbage collector has begun to delete its ReplicaSets or
 * pods.
 */
export const workloadHandler: Handler = {
  ...applyHandler,

  async cleanUp(key, uids, entry, { kube, lookups }) {
    const selector = entry.cascade === 'Orphan' ? undefined : orphanedSelectorOf(entry);
    if (selector) await deleteOrphans(key, selector, kube);
    const message = await describeUncollected(key, uids, lookups);
    return message ? [{ key, reason: 'Terminating', message }] : [];
  },
};
