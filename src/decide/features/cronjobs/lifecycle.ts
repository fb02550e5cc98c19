import { describeResource, keyOf, refOf } from '../../../api/kubernetes/identity.js';
import { ClusterSet } from '../../../api/ledger/cluster-set.js';
import type { Binding } from '../../../api/ledger/ledger.js';
import type { Run } from '../../../api/protocol/jobs.js';
import type { Template } from '../../../api/source/source.js';
import type { PassContext } from '../../model/context.js';
import { type ReleaseRules, STANDARD_RELEASE_RULES } from '../../model/desired-binding.js';
import { primaryManifest } from '../../model/manifests.js';
import { type DeclaredWait, defineWaits } from '../../model/waits.js';
import { policyWaits } from '../../place/claims.js';
import { type Lifecycle, STANDARD_LIFECYCLE } from '../../place/lifecycle.js';
import type { CronFiring } from './firing.js';
import { duplicationProblem } from './policies.js';
import { type CronProblem, isCronJob, isFleetCronJob } from './spec.js';

export const invalidCronJobWaits = defineWaits({
  name: policyWaits.name,
  summary: 'A fleet CronJob cannot be fired. Its Jobs, and any copies of it in clusters, stay as they are.',
  reasons: {
    InvalidCronJob: "The CronJob's name is too long, or its spec has an unknown field or a bad value.",
    InvalidSchedule: "The CronJob's spec.schedule cannot be parsed, or fires more often than once a minute.",
    InvalidTimeZone: "The CronJob's spec.timeZone is not a known time zone.",
    JobNameClash: "A Job in the source is named like one of the CronJob's runs.",
    DuplicatedRuns: 'The policy would run each tick on several clusters, and the CronJob does not ask for that.',
  } satisfies Record<CronProblem['code'], string>,
});

function waitForFix(template: Template, problem: CronProblem | undefined): DeclaredWait | undefined {
  if (!problem) return undefined;
  const message = `${describeResource(refOf(primaryManifest(template)))}: ${problem.message}`;
  return invalidCronJobWaits.wait(problem.code, ClusterSet.EMPTY, message);
}

/** Two copies of a CronJob would both fire, so the old one must be gone before the new one is created. */
const IN_CLUSTER_RULES: ReleaseRules = { ...STANDARD_RELEASE_RULES, moves: 'BreakBeforeMake' };
const ON_HUB_RULES: ReleaseRules = { ...IN_CLUSTER_RULES, runsOnHub: true };

/** An ordinary CronJob is placed like any other object. A fleet CronJob goes to no cluster, since the hub fires it. */
export function cronJobLifecycle({ problems }: CronFiring): Lifecycle {
  return {
    ...STANDARD_LIFECYCLE,
    handles: isCronJob,
    runsOnHub: (template) => isFleetCronJob(primaryManifest(template)),
    obstacleTo: (template) => waitForFix(template, problems.get(template.key)),
    releaseRules({ resource }, { source }) {
      const template = source.templates.get(keyOf(resource));
      return template && isFleetCronJob(primaryManifest(template)) ? ON_HUB_RULES : IN_CLUSTER_RULES;
    },
  };
}

/** Extends the lifecycle of Jobs with the rules for Jobs that the hub has fired. */
export function withFiredJobRules(jobs: Lifecycle): Lifecycle {
  return {
    ...jobs,
    // Since the Job was fired, its policy may have been edited to run it on several clusters. The Job then only waits.
    // The error is reported once, on the CronJob.
    obstacleTo: (template, claim, { fleet }) =>
      template.firedBy && claim && waitForFix(template, duplicationProblem(primaryManifest(template), claim, fleet)),
    releaseRules(binding, context) {
      const rules = jobs.releaseRules(binding, context);
      if (binding.firedBy === undefined) return rules;
      // Preserved Jobs would pile up in the cluster, one for each tick.
      return { ...rules, canBePreserved: false, isDisposable: hasLiveCronJob(binding, context) };
    },
  };
}

/** While the CronJob of a fired Job is in the source, deleting that Job is just what the history limits ask for. */
function hasLiveCronJob(binding: Pick<Binding, 'firedBy'> | undefined, { source }: PassContext): boolean {
  return binding?.firedBy !== undefined && source.templates.has(binding.firedBy);
}

/**
 * Tells whether a removed Job was deleted by its CronJob, as under the history limits. The ledger need not remember
 * such a run, because the CronJob's record of fired ticks already keeps it from running again.
 */
export function isPrunedRun(context: PassContext): (run: Run) => boolean {
  return ({ resource }) => hasLiveCronJob(context.ledger.bindings.get(keyOf(resource)), context);
}
