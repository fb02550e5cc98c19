import { ARGO_HOOK, type SyncPhase, syncPhasesOf } from '../../../../api/kubernetes/foreign-hooks.js';
import { type Manifest, type ResourceKey, describeResource, refOf } from '../../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../../api/kubernetes/well-known.js';
import { type ClusterSet, clustersOf } from '../../../../api/ledger/cluster-set.js';
import type { Ledger } from '../../../../api/ledger/ledger.js';
import type { PropagationPolicy } from '../../../../api/source/policy.js';
import type { Source, Template } from '../../../../api/source/source.js';
import { groupBy } from '../../../../base/collections.js';
import { PolicyIndex } from '../../../../scheduler/claim.js';
import type { ObservedClusters } from '../../../members/clusters.js';
import { primaryManifest, workManifest } from '../../../model/manifests.js';
import type { JobRuns } from '../../jobs/runs.js';
import { addTemplate, excluding } from '../hook-objects.js';
import type { HookStep } from '../hook-plan.js';
import { hookJobOf, jobProgress, templateFor } from '../hook-sequence.js';
import { userOf } from '../users.js';
import type { SyncState } from './section.js';
import { type SyncHook, type SyncUnit, unitsOf } from './units.js';

interface SyncInputs extends Pick<ObservedClusters, 'fleet' | 'reports'> {
  readonly ledger: Ledger;
  readonly runs: JobRuns;
}

/** One Job of a sync that some clusters are in. */
export interface SyncJob extends NonNullable<HookStep['job']> {
  readonly template: Template;
  readonly clusters: ClusterSet;
  readonly phase: SyncPhase;
  readonly description: string;
}

export interface PlannedSyncHook extends SyncHook {
  readonly policy: PropagationPolicy | undefined;
  /** The clusters that the variant is for. */
  readonly scope: ClusterSet;
  readonly states: readonly SyncState[];
  /** The clusters on which the hook ran as an ordinary Job or Pod, as it did in earlier releases of gitmada. */
  readonly ranOn: ClusterSet;
}

export interface SyncPlan extends SyncUnit {
  readonly hooks: readonly PlannedSyncHook[];
  readonly jobs: readonly SyncJob[];
}

/** Replaces each sync hook in `templates` by the Jobs of the syncs that the ledger records. The gate begins those. */
export function planSyncs(source: Source, templates: Map<ResourceKey, Template>, inputs: SyncInputs): SyncPlan[] {
  const units = unitsOf(source);
  if (units.length === 0) return [];
  const policies = new PolicyIndex(source.policies);
  const plans = units.map((unit): SyncPlan => {
    const hooks = unit.hooks.map((hook) => plannedHook(hook, source, policies, inputs));
    return { ...unit, hooks, jobs: hooks.flatMap((hook) => jobsOf(hook, unit, inputs)) };
  });
  const hooks = plans.flatMap((plan) => plan.hooks);
  for (const [key, alike] of groupBy(hooks, (hook) => hook.key)) {
    const template = templates.get(key);
    const rest = template && remainderOf(ofOneUser(template, inputs), alike, inputs);
    if (rest) templates.set(key, rest);
    else templates.delete(key);
  }
  for (const { template } of plans.flatMap(({ jobs }) => jobs)) addTemplate(templates, template);
  return plans;
}

function plannedHook(
  hook: SyncHook,
  source: Source,
  policies: PolicyIndex,
  { ledger, fleet, runs }: SyncInputs,
): PlannedSyncHook {
  const { key, variant } = hook;
  const scope = fleet.matching(variant.targetCluster);
  // Several Charts may have a hook of this name. A hook's digest includes its Chart, and so tells their states apart.
  const others = source.templates
    .get(key)
    ?.variants.filter(({ manifest }) => userOf(manifest) !== userOf(variant.manifest));
  const states = (ledger.syncs?.get(key)?.states ?? [])
    .filter((state) => !others?.some(({ digest }) => digest === state.hook))
    .sort((a, b) => Number(b.hook === variant.digest) - Number(a.hook === variant.digest))
    .map((state) => ({ ...state, clusters: state.clusters.intersect(scope) }))
    .filter(({ clusters }) => clusters.size > 0);
  const binding = ledger.bindings.get(key);
  const run = runs.observed.get(binding?.run ?? '') ?? runs.find(variant.manifest);
  // A divided run is the whole fleet's, even while it is unfinished.
  const ranOn = run?.shares.length && (run.outcome || run.divided) ? scope : clustersOf(binding?.released ?? []);
  return { ...hook, policy: policies.policiesFor(variant.manifest)[0]?.policy, scope, states, ranOn };
}

function jobsOf({ job, variant, states }: PlannedSyncHook, unit: SyncUnit, inputs: SyncInputs): SyncJob[] {
  const fix = `Fix the ${unit.name.split(' ')[0]}, or to try again give the hook's annotation ${ANNOTATIONS.run} a new value`;
  // A hook that has been edited since must not start under the token of the earlier sync.
  const current = states.filter(({ hook }) => hook === variant.digest);
  return [...groupBy(current, ({ token }) => token)].flatMap(([token, alike]) => {
    if (token === undefined) return [];
    const clusters = clustersOf(alike);
    return syncPhasesOf(job).map((phase) => {
      const manifest = hookJobOf(inPhase(job, phase), phase, token);
      const hook = `${phase} hook ${describeResource(refOf(manifest))} of ${unit.name}`;
      const progress = jobProgress(manifest, hook, { ...inputs, clusters, fix });
      return {
        ...progress,
        template: templateFor({ ...variant, manifest }, clusters),
        clusters,
        phase,
        description: `the ${hook}`,
      };
    });
  });
}

/** A hook of several phases runs once in each. */
function inPhase(job: Manifest, phase: SyncPhase): Manifest {
  return { ...job, metadata: { ...job.metadata, annotations: { ...job.metadata.annotations, [ARGO_HOOK]: phase } } };
}

/** An ordinary Job has one run, and so one owner: the Chart or file whose Job the clusters have. */
function ofOneUser(template: Template, { ledger }: SyncInputs): Template {
  if (!template.isShared) return template;
  const [group] = ledger.bindings.get(template.key)?.released ?? [];
  const user = userOf(group ? workManifest(group) : primaryManifest(template));
  const [first = template.variants[0], ...others] = template.variants.filter(
    ({ manifest }) => userOf(manifest) === user,
  );
  return { key: template.key, variants: [first, ...others] };
}

/**
 * What stays of the template as it is written: the variants that are no hooks, and the ordinary Job of a cluster that
 * has had no sync since, which may still be running. A hook that no policy selects stays too, to be warned of.
 */
function remainderOf(
  template: Template,
  hooks: readonly PlannedSyncHook[],
  { ledger, fleet }: SyncInputs,
): Template | undefined {
  if (hooks.every(({ policy }) => !policy)) return template;
  const released = clustersOf(ledger.bindings.get(template.key)?.released ?? []);
  let isNeeded = template.variants.some((variant) => hooks.every((hook) => hook.variant !== variant));
  const variants = template.variants.map((variant) => {
    const hook = hooks.find((each) => each.variant === variant);
    if (!hook) return variant;
    const superseded = hook.states.filter((state) => state.token !== undefined || state.hook !== variant.digest);
    const kept = released.intersect(hook.scope).minus(clustersOf(superseded));
    isNeeded ||= kept.size > 0;
    return excluding(variant, fleet.all.minus(kept).names);
  });
  return isNeeded ? { ...template, variants: variants as unknown as Template['variants'] } : undefined;
}
