import { type Manifest, keyOfManifest } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import type { Claim } from '../../../api/ledger/ledger.js';
import { affinitiesOf } from '../../../api/source/affinity.js';
import { describePolicy } from '../../../api/source/policy.js';
import type { Source } from '../../../api/source/source.js';
import { type MatchingPolicy, PolicyIndex } from '../../../scheduler/claim.js';
import { strategyOf } from '../../../scheduler/divide.js';
import type { FleetView } from '../../../scheduler/fleet-view.js';
import { isJob } from '../jobs/identity.js';
import { runsOnEveryCluster } from '../jobs/runs.js';
import { asSelected, jobOf } from './fired-jobs.js';
import { type CronProblem, isFleetCronJob } from './spec.js';

/** A fleet CronJob's runs go by the policy that selects them as Jobs, or else by the one that selects the CronJob. */
export class CronPolicyIndex extends PolicyIndex {
  constructor(private readonly source: Source) {
    super(source.policies);
  }

  override policiesFor(manifest: Manifest): MatchingPolicy[] {
    if (isFleetCronJob(manifest)) return this.#ofRun(jobOf(manifest), manifest);
    const template = isJob(manifest) ? this.source.templates.get(keyOfManifest(manifest)) : undefined;
    if (!template?.firedBy) return super.policiesFor(manifest);
    return this.#ofRun(asSelected(template).variants[0].manifest, template.firedBy.variants[0].manifest);
  }

  #ofRun(job: Manifest, cronJob: Manifest): MatchingPolicy[] {
    const asJob = super.policiesFor(job);
    return asJob.length > 0 ? asJob : super.policiesFor(cronJob);
  }
}

/** Set if the policy would give one tick to several clusters, and the Job does not ask for that. */
export function duplication(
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
  const mend = `Give it replicaScheduling.replicaSchedulingType: Divided, or annotate the CronJob ${ANNOTATIONS.jobScope}: EveryCluster`;
  return {
    code: 'DuplicatedRuns',
    message: `${describePolicy(policy)} would run each tick on all of ${clusters.toString()}. ${mend}`,
  };
}
