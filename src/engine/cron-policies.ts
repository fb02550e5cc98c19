import { affinitiesOf } from '../api/affinity.js';
import { type Manifest, keyOfManifest } from '../api/identity.js';
import type { Claim } from '../api/ledger.js';
import { describePolicy } from '../api/policy.js';
import type { Source } from '../api/source.js';
import { ANNOTATIONS } from '../api/well-known.js';
import { type Contender, PolicyIndex } from '../placement/claim.js';
import { strategyOf } from '../placement/divide.js';
import type { FleetView } from '../placement/fleet-view.js';
import { asSelected, jobOf } from '../release/cron/fired-jobs.js';
import { type CronProblem, isFleetCronJob } from '../release/cron/spec.js';
import { runsOnEveryCluster } from '../release/jobs/book.js';
import { isJob } from '../release/jobs/identity.js';

/** A fleet CronJob's runs go by the policy that selects them as Jobs, or else by the one that selects the CronJob. */
export class CronPolicyIndex extends PolicyIndex {
  constructor(private readonly source: Source) {
    super(source.policies);
  }

  override contenders(manifest: Manifest): Contender[] {
    if (isFleetCronJob(manifest)) return this.#ofRun(jobOf(manifest), manifest);
    const template = isJob(manifest) ? this.source.templates.get(keyOfManifest(manifest)) : undefined;
    if (!template?.firedBy) return super.contenders(manifest);
    return this.#ofRun(asSelected(template).variants[0].manifest, template.firedBy.variants[0].manifest);
  }

  #ofRun(job: Manifest, cronJob: Manifest): Contender[] {
    const asJob = super.contenders(job);
    return asJob.length > 0 ? asJob : super.contenders(cronJob);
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
