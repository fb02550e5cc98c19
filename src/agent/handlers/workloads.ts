import { applyHandler } from '../apply/apply.js';
import { describeUncollected } from '../prune/dependents.js';
import type { Handler } from './handler.js';

/** A workload is gone once the garbage collector has taken up what it made. */
export const workloadHandler: Handler = {
  ...applyHandler,

  async cleanUp(key, uids, _entry, { lookups }) {
    const message = await describeUncollected(key, uids, lookups);
    return message ? [{ key, reason: 'Terminating', message }] : [];
  },
};
