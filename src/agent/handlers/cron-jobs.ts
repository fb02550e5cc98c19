import { describeKey, identityOf, keyOfManifest } from '../../api/kubernetes/identity.js';
import { JOBS } from '../../kube/builtin-types.js';
import { applyHandler } from '../apply/apply.js';
import type { AgentDeletionReport } from '../apply/results.js';
import { collect } from '../live/lookups.js';
import { terminationOf } from '../live/observation.js';
import type { Handler } from './handler.js';
import { ownerUids } from './jobs/pods.js';

/** The deletion of a CronJob is reported as pending until its Jobs are gone too. */
export const cronJobHandler: Handler = {
  ...applyHandler,

  async cleanUp(key, uids, entry, { kube }) {
    if (entry.cascade === 'Orphan' || uids.length === 0) return [];
    const jobs = await collect(
      kube,
      { type: JOBS, namespace: identityOf(key).namespace },
      (job): AgentDeletionReport[] =>
        ownerUids(job).some((uid) => uids.includes(uid))
          ? [{ key: keyOfManifest(job), reason: 'Terminating', ...terminationOf(job) }]
          : [],
    );
    if (jobs.length === 0) return [];
    const message = `${describeKey(key)} is gone, and its Jobs are being deleted.`;
    return [{ key, reason: 'Terminating', message }, ...jobs];
  },
};
