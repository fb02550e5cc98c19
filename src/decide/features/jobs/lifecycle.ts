import { ClusterSet } from '../../../api/ledger/cluster-set.js';
import { type Run, isActive } from '../../../api/protocol/jobs.js';
import type { Template } from '../../../api/source/source.js';
import { type ReleaseRules, STANDARD_RELEASE_RULES } from '../../model/desired-binding.js';
import { primaryManifest } from '../../model/manifests.js';
import { type Lifecycle, STANDARD_LIFECYCLE } from '../../place/lifecycle.js';
import { isJob } from './identity.js';
import type { JobRuns } from './runs.js';
import { jobRequest } from './scheduling.js';
import { placeShares } from './shares.js';

const JOB_RULES: ReleaseRules = {
  ...STANDARD_RELEASE_RULES,
  // A cluster that has started its share of the Job may finish it, but a cluster that was offline must not start it now.
  asSkippedHook: (work) =>
    work.share?.phase === 'Open' && !work.share.withdraw
      ? { ...work, share: { ...work.share, withdraw: 'IfUnstarted' } }
      : work,
};

/**
 * A Job moves by handing its remaining completions over to another cluster. Once its run is over, it is normal for the
 * Job to be placed on no cluster.
 */
const RUN_RULES: ReleaseRules = { ...JOB_RULES, moves: 'Handover', mayBeUnplaced: true };

/**
 * A Job runs once. The scheduler chooses its clusters, and each of them gets a share of the run as a Work of its own.
 */
export function jobLifecycle(runs: JobRuns): Lifecycle {
  const runOf = (template: Template): Run => runs.runOf(template.key, primaryManifest(template)).run;
  return {
    ...STANDARD_LIFECYCLE,
    handles: isJob,
    hasWorkPerCluster: true,
    isFinished: (template) => runOf(template).outcome !== undefined,
    // A Job's released Works include finished shares, which say nothing about where the rest should run.
    stillRunning: () => [],
    request(template, request, { fleet }) {
      const run = runOf(template);
      const alsoOn = ClusterSet.of(run.shares.filter(isActive).map(({ cluster }) => cluster));
      return { request: jobRequest(request, primaryManifest(template), run, fleet), alsoOn };
    },
    render: (placement, context) => placeShares(placement, runs, context),
    releaseRules: ({ run }) => (run === undefined ? JOB_RULES : RUN_RULES),
  };
}
