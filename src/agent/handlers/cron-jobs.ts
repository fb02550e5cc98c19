import { identityOf, keyOfManifest } from '../../api/kubernetes/identity.js';
import type { DeletionReport } from '../../api/protocol/report.js';
import { JOBS } from '../../kube/builtin-types.js';
import { applyHandler } from '../apply/apply.js';
import { collect } from '../live/lookups.js';
import { terminationOf } from '../live/observation.js';
import type { Handler } from './handler.js';
import { ownerUids } from './jobs/pods.js';

/** A CronJob is gone once its Jobs are. */
export const cronJobHandler: Handler = {
  ...applyHandler,

  async cleanUp(key, uids, entry, { kube }) {
    if (entry.cascade === 'Orphan' || uids.length === 0) return [];
    const jobs = await collect(kube, { type: JOBS, namespace: identityOf(key).namespace }, (job): DeletionReport[] =>
      ownerUids(job).some((uid) => uids.includes(uid))
        ? [{ key: keyOfManifest(job), reason: 'Terminating', ...terminationOf(job) }]
        : [],
    );
    if (jobs.length === 0) return [];
    return [{ key, reason: 'Terminating', message: 'The CronJob is gone, and its Jobs are being deleted.' }, ...jobs];
  },
};
