import type { DiagnosticCode } from '../../../api/diagnostic-codes.js';
import { type Diagnostic, warningAt } from '../../../api/diagnostics.js';
import { type Manifest, type ResourceKey, describeResource, refOf } from '../../../api/kubernetes/identity.js';
import { describePolicy } from '../../../api/source/policy.js';
import type { Source, Template } from '../../../api/source/source.js';
import { selectorPrecision } from '../../../scheduler/claim.js';
import type { FleetView } from '../../../scheduler/fleet-view.js';
import { cachedPerObject } from '../../model/derived.js';
import { primaryManifest } from '../../model/manifests.js';
import { claimOf } from '../../place/claims.js';
import { isJob } from '../jobs/identity.js';
import { cronOriginOf, jobOf } from './fired-jobs.js';
import { CronPolicyIndex, duplicationProblem } from './policies.js';
import { type CronProblem, type CronSpec, cronSpecOf, isCronJob, isFleetCronJob } from './spec.js';

interface CronIndex {
  readonly cronJobs: readonly Template[];
  /** By CronJob: a Job in the source that is named like one of that CronJob's runs. */
  readonly clashes: ReadonlyMap<ResourceKey, Template>;
  readonly policies: CronPolicyIndex;
}

export const cronIndexOf = cachedPerObject((source: Source): CronIndex => {
  const templates = [...source.templates.values()];
  const clashes = templates.flatMap((template) => {
    const manifest = primaryManifest(template);
    const origin = isJob(manifest) ? cronOriginOf(refOf(manifest)) : undefined;
    return origin ? [[origin.cronJob, template] as const] : [];
  });
  const cronJobs = templates.filter((template) => isCronJob(primaryManifest(template)));
  return { cronJobs, clashes: new Map(clashes), policies: new CronPolicyIndex(source) };
});

/** A fleet CronJob's spec, or why it cannot be fired. Undefined if no policy selects it, which placement reports. */
export function firableSpec(template: Template, source: Source, fleet: FleetView): CronSpec | CronProblem | undefined {
  const { clashes, policies } = cronIndexOf(source);
  const invalid = template.variants.map((variant) => cronSpecOf(variant.manifest)).find((each) => 'code' in each);
  if (invalid) return invalid;
  const clash = clashes.get(template.key)?.variants[0];
  if (clash) {
    const { file, line } = clash.location;
    const message = `the Job ${clash.manifest.metadata.name} (${file}:${line}) is named like one of the Jobs that this CronJob creates. Rename the Job or the CronJob`;
    return { code: 'JobNameClash', message };
  }
  const manifest = primaryManifest(template);
  const policy = policies.policiesFor(manifest)[0]?.policy;
  return policy && (duplicationProblem(jobOf(manifest), claimOf(policy), fleet) ?? cronSpecOf(manifest));
}

/** Warnings about a fleet CronJob that can be fired. */
export function checkFleetCronJob(
  { variants: [{ manifest, location }] }: Template,
  { schedule }: CronSpec,
  { overrides }: Source,
  now: number,
): Diagnostic[] {
  const { name, namespace } = manifest.metadata;
  const warning = (code: DiagnosticCode, message: string): Diagnostic =>
    warningAt(location, code, `${describeResource(refOf(manifest))}: ${message}.`);
  const warnings = overrides.flatMap((policy) => {
    const selects = (object: Manifest): boolean =>
      policy.resourceSelectors.some((selector) => selectorPrecision(selector, object) > 0);
    if ((policy.namespace ?? namespace) !== namespace || !selects(manifest) || selects(jobOf(manifest))) return [];
    const message = `${describePolicy(policy, 'OverridePolicy')} selects it, but clusters get only its Jobs. Select the Job ${name} instead`;
    return warning('OverrideSkipsRuns', message);
  });
  if (schedule.next(now) !== undefined) return warnings;
  return [
    warning('NeverFires', 'its schedule names no day in the next five years. Correct spec.schedule'),
    ...warnings,
  ];
}

/** A manifest, followed by the Job that the hub makes of it if it is a fleet CronJob. Policies may select that Job. */
export function withFleetJob(manifest: Manifest): Manifest[] {
  return isFleetCronJob(manifest) ? [manifest, jobOf(manifest)] : [manifest];
}
