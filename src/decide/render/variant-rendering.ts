import { messageOf } from '../../api/diagnostics.js';
import { isSkippedHook, unsupportedHookOf } from '../../api/kubernetes/foreign-hooks.js';
import { type Manifest, type ResourceRef, describeResource } from '../../api/kubernetes/identity.js';
import { keepMarkOf } from '../../api/kubernetes/keep-marks.js';
import { OBJECT_LIMITS, type ObjectSize, measureObject } from '../../api/kubernetes/object-limits.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Assignment } from '../../api/ledger/ledger.js';
import type { Work } from '../../api/protocol/work.js';
import type { AppliedOverride } from '../../api/source/override.js';
import { describePolicy } from '../../api/source/policy.js';
import type { Source, Template, Variant } from '../../api/source/source.js';
import { SweptCache, concatenated } from '../../base/collections.js';
import { digestCached } from '../../base/json.js';
import { type OverrideFailure, applyRules, pruneOverridden } from '../../overrides/apply.js';
import { type MatchedRule, OverrideIndex } from '../../overrides/selection.js';
import type { FleetView } from '../../scheduler/fleet-view.js';
import { encodeWork } from '../../state/work-file.js';
import { type CachedRendering, type OverrideOutcome, VariantCache } from '../model/cache.js';
import { cachedPerObject } from '../model/derived.js';
import type { RenderedGroup } from '../model/placement.js';
import { type RenderError, renderError } from '../model/render-errors.js';
import type { RenderContext, WorkOptions } from './context.js';
import { failBrokenTokens, failWithoutKey } from './sealable.js';
import { SizeMeter, workSize } from './size-budget.js';

/** One variant of a template, to be rendered for some clusters that all get the same number of replicas. */
export interface VariantRequest extends Assignment {
  readonly resource: ResourceRef;
  readonly template: Template;
  readonly variant: Variant;
  /** The policy divides replicas, so `replicas` has to be written into the manifest. */
  readonly isDivided: boolean;
  readonly options: WorkOptions;
  /** The most space that the distinct Works may take. */
  readonly maxBytes: number;
}

/** Clusters to which the same override rules have applied so far, and the manifest that results. */
interface OverrideBranch {
  readonly clusters: ClusterSet;
  /** The key of `outcome` in the variant's cache. */
  readonly key: string;
  readonly outcome: OverrideOutcome;
  readonly rules: readonly MatchedRule[];
}

export const overrideIndexOf = cachedPerObject((fleet: FleetView) =>
  cachedPerObject((overrides: Source['overrides']) => new OverrideIndex(overrides, fleet)),
);

/** Returns one group for each distinct result among the clusters, or undefined if those need more than `maxBytes`. */
export function renderVariant(request: VariantRequest, context: RenderContext): readonly RenderedGroup[] | undefined {
  const { resource, variant, clusters, replicas, options, maxBytes } = request;
  const { location } = variant;
  const index = overrideIndexOf(context.fleet)(context.source.overrides);
  try {
    const base = baseManifestOf(request, context);
    const variantKey = `${base.key} ${options.conflictResolution} ${options.preserveOnDeletion}`;
    const cache = context.cache.variants.get(variantKey, () => new VariantCache());
    const key = [clusters.id, replicas, skipsOverrides(request), index.digest, location.line, location.file].join(' ');
    const cached = cache.renderings.get(key, () => ({ bytes: 0 }));
    if (!cached.groups && cached.bytes <= maxBytes)
      Object.assign(cached, renderAfresh(request, base.make, index, cache));
    if (!cached.groups || cached.bytes > maxBytes) return undefined;
    return failWithoutKey(failBrokenTokens(cached.groups, location), location, context);
  } catch (error) {
    const message = `${describeResource(resource)}: ${messageOf(error)}`;
    return [{ clusters, replicas, error: renderError(location, 'RenderFailed', message) }];
  }
}

/** As in Karmada, overrides do not apply to the ResourceQuotas that a FederatedResourceQuota generates. */
const skipsOverrides = ({ template, variant }: VariantRequest): boolean =>
  template.direct === true && variant.manifest.kind === 'ResourceQuota';

/**
 * The manifest before overrides, with the clusters' replica count, and a cache key for everything that it depends on.
 */
function baseManifestOf(
  { variant: { manifest, digest }, replicas, isDivided }: VariantRequest,
  { source, interpreter }: RenderContext,
): { key: string; make: () => Manifest } {
  if (!isDivided || replicas === undefined) return { key: digest, make: () => manifest };
  const make = (): Manifest => interpreter.reviseReplicas(manifest, replicas);
  // A Lua rule can read the clock through `os`. Its result may then differ each time, so only the result is a safe key.
  if (source.rules.some(({ kind, script }) => kind === manifest.kind && /\bos\b/.test(script))) {
    const revised = make();
    return { key: digestCached(revised), make: () => revised };
  }
  return { key: `${digest}*${replicas}*${digestCached(source.rules)}`, make };
}

/** Applies the ClusterOverridePolicies, then the OverridePolicies of the object's namespace, then encodes the Works. */
function renderAfresh(
  request: VariantRequest,
  makeManifest: () => Manifest,
  index: OverrideIndex,
  cache: VariantCache,
): CachedRendering {
  cache.hasRendered = true;
  const outcome = cache.outcomes.get('', () => ({ manifest: makeManifest() }));
  const scopes = skipsOverrides(request) ? [] : [...new Set(['', request.variant.manifest.metadata.namespace ?? ''])];
  const meter = new SizeMeter(request.maxBytes);
  let branches: OverrideBranch[] = [{ clusters: request.clusters, key: '', outcome, rules: [] }];
  for (const scope of scopes.filter((each) => index.scopes.has(each))) {
    meter.startStep();
    branches = concatenated(branches, (branch) => applyOverrides(branch, scope, index, cache, meter));
  }
  meter.startStep();
  const groups = concatenated(branches, (branch) => (meter.isOver ? [] : [groupOfBranch(branch, request, meter)]));
  if (meter.isOver) cache.outcomes = new SweptCache();
  return { groups: meter.isOver ? undefined : groups, bytes: meter.peak };
}

const sizeOf = (outcome: OverrideOutcome & { manifest: Manifest }): ObjectSize =>
  (outcome.size ??= measureObject(outcome.manifest));

/** Applies the override policies of one scope, which is a namespace or '' for the cluster-scoped policies. */
function applyOverrides(
  branch: OverrideBranch,
  scope: string,
  index: OverrideIndex,
  cache: VariantCache,
  meter: SizeMeter,
): OverrideBranch[] {
  if ('failure' in branch.outcome) return [branch];
  const { manifest } = branch.outcome;
  return index.groupClusters(manifest, scope, branch.clusters).map(({ clusters, steps, digest }) => {
    if (steps.length === 0 || meter.isOver) return { ...branch, clusters };
    const key = branch.key ? `${branch.key}+${digest}` : digest;
    const outcome = cache.outcomes.get(key, () => applyRules(manifest, steps));
    if ('manifest' in outcome) {
      const { bytes, excess } = sizeOf(outcome);
      // An object that is too large for an API server gets no Work. Count it as no more than that limit, so that the
      // user sees the precise error ObjectTooLarge, and not WorksTooLarge for the whole fleet.
      meter.add(outcome.manifest, excess ? OBJECT_LIMITS.contentBytes : bytes);
    }
    const applied = 'failure' in outcome ? steps.slice(0, outcome.failure.step + 1) : steps;
    return { clusters, key, outcome, rules: branch.rules.length > 0 ? [...branch.rules, ...applied] : applied };
  });
}

function groupOfBranch(
  { clusters, outcome, rules }: OverrideBranch,
  { resource, variant, replicas, options }: VariantRequest,
  meter: SizeMeter,
): RenderedGroup {
  const overrides = rules.length > 0 ? appliedOverridesOf(rules) : undefined;
  if ('failure' in outcome)
    return { clusters, replicas, overrides, error: overrideError(resource, clusters, rules, outcome.failure) };
  const { excess } = sizeOf(outcome);
  if (excess) {
    const message = `${describeResource(resource)} ${excess}.`;
    return { clusters, replicas, overrides, error: renderError(variant.location, 'ObjectTooLarge', message) };
  }
  const hook = overrides && !isSkippedHook(variant.manifest) ? unsupportedHookOf(outcome.manifest) : undefined;
  if (hook?.isSkipped) {
    const message = `${describeResource(resource)} is not applied on ${clusters.toString()}: an override annotates it ${hook.annotation}: ${hook.events.join(',')}, which marks a hook that gitmada never runs. Remove that annotation from the override. To keep the object off a cluster, exclude the cluster in its propagation policy.`;
    return { clusters, replicas, overrides, error: renderError(variant.location, 'HookNotRun', message) };
  }
  outcome.work ??= encodeWork(workOf(overrides ? pruneOverridden(outcome.manifest) : outcome.manifest, options));
  meter.add(outcome.work, workSize(outcome.work));
  return { clusters, replicas, overrides, work: outcome.work };
}

/** Annotations on the object take precedence over the policy's options. */
function workOf(manifest: Manifest, options: WorkOptions): Work {
  const annotated = manifest.metadata.annotations?.[ANNOTATIONS.conflictResolution];
  const conflictResolution =
    annotated === 'overwrite' ? 'Overwrite' : annotated === 'abort' ? 'Abort' : options.conflictResolution;
  const isKept = keepMarkOf(manifest) !== undefined;
  return { manifest, conflictResolution, preserveOnDeletion: options.preserveOnDeletion || isKept, suspended: false };
}

const appliedOverridesOf = cachedPerObject((rules: readonly MatchedRule[]): AppliedOverride[] =>
  rules.map(({ policy: { namespace, name }, index, rule }) => ({
    policy: { namespace, name },
    rule: index,
    ...rule.location,
  })),
);

/**
 * The last of `rules` is the one that failed. The message repeats the file and line, because a wait has no location.
 */
function overrideError(
  resource: ResourceRef,
  clusters: ClusterSet,
  rules: readonly MatchedRule[],
  { entry, reason }: OverrideFailure,
): RenderError {
  const { policy, rule } = rules.at(-1) as MatchedRule;
  const location = { file: rule.location.file, line: rule.lines[entry] ?? rule.location.line };
  const culprit = `${entry} of ${describePolicy(policy, 'OverridePolicy')} (${location.file}:${location.line})`;
  const message = `${describeResource(resource)} on ${clusters.toString()}: ${culprit} fails: ${reason}`;
  return renderError(location, 'OverrideFailed', message);
}
