import { type Manifest, keyOfManifest } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import type { Claim } from '../../../api/ledger/ledger.js';
import { affinitiesOf } from '../../../api/source/affinity.js';
import { describePolicy } from '../../../api/source/policy.js';
import type { Source } from '../../../api/source/source.js';
import { type MatchingPolicy, PolicyIndex } from '../../../scheduler/claim.js';
import { strategyOf } from '../../../scheduler/divide.js';
import type { FleetView } from '../../../scheduler/fleet-view.js';
import { primaryManifest } from '../../model/manifests.js';
import { asSelected, runsOnEveryCluster } from '../jobs/annotations.js';
import { isJob } from '../jobs/identity.js';
import { jobOf } from './fired-jobs.js';
import { type CronProblem, isFleetCronJob } from './spec.js';

/**
 * A policy index that knows about fleet CronJobs. Their runs follow the policy that selects them as Jobs or, if none
 * does, the policy that selects the CronJob.
 */
export class CronPolicyIndex extends PolicyIndex {
  constructor(private readonly source: Source) {
    super(source.policies);
  }

  override policiesFor(manifest: Manifest): MatchingPolicy[] {
    if (isFleetCronJob(manifest)) return this.#ofRun(jobOf(manifest), manifest);
    const template = isJob(manifest) ? this.source.templates.get(keyOfManifest(manifest)) : undefined;
    if (!template?.firedBy) return super.policiesFor(manifest);
    return this.#ofRun(primaryManifest(asSelected(template)), primaryManifest(template.firedBy));
  }

  #ofRun(job: Manifest, cronJob: Manifest): MatchingPolicy[] {
    const asJob = super.policiesFor(job);
    return asJob.length > 0 ? asJob : super.policiesFor(cronJob);
  }
}

/**
 * Returns a problem if the policy would run one tick on several clusters, and the Job is not annotated `EveryCluster`.
 */
export function duplicationProblem(
  job: Manifest,
  { policy, spec: { placement } }: Claim,
  fleet: FleetView,
): CronProblem | undefined {
  if (runsOnEveryCluster(job) || strategyOf(placement) !== 'Duplicated') return undefined;
  const { spreadConstraints = [] } = placement;
  const single = spreadConstraints.some(
    ({ spreadByField = 'cluster', spreadByLabel, maxGroups }) =>
      spreadByField === 'cluster' && !spreadByLabel && maxGroups === 1,
  );
  const clusters = affinitiesOf(placement)
    .map((affinity) => fleet.matching(affinity))
    .find(({ size }) => size > 1);
  if (single || !clusters) return undefined;
  const fix = `Give the policy replicaScheduling.replicaSchedulingType: Divided, or annotate the CronJob ${ANNOTATIONS.jobScope}: EveryCluster`;
  return {
    code: 'DuplicatedRuns',
    message: `${describePolicy(policy)} would run each tick on all of ${clusters.toString()}. ${fix}`,
  };
}
