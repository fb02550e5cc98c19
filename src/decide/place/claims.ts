import {
  type Manifest,
  type ResourceKey,
  type ResourceRef,
  describeResource,
  keyOf,
  refOf,
} from '../../api/kubernetes/identity.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import type { Binding, Claim } from '../../api/ledger/ledger.js';
import { type PropagationPolicy, describePolicy } from '../../api/source/policy.js';
import type { Source, Template, Variant } from '../../api/source/source.js';
import { digest, digestCached, numberAt } from '../../base/json.js';
import { definedGroupKind } from '../../kinds/definitions.js';
import type { PolicyIndex } from '../../scheduler/claim.js';
import { cachedPerObject } from '../model/derived.js';
import { primaryManifest, workManifest } from '../model/manifests.js';
import { defineWaits } from '../model/waits.js';

export const policyWaits = defineWaits({
  name: 'Policy',
  summary: 'No policy can act on the resource at present, so the resource stays as it is.',
  reasons: {
    NoPolicy: 'The resource was placed before, but no policy selects it any more.',
    LazyActivation: 'The policy has activationPreference: Lazy, and takes effect when the resource next changes.',
    OtherScheduler: 'The policy names a scheduler other than default-scheduler.',
    MissingPriorityClass: "The PriorityClass that the policy's schedulePriority names is not in the source.",
    MissingOverride: "An override policy that the policy's dependentOverrides names is not in the source.",
  },
});

interface PolicyProblem {
  readonly reason: keyof typeof policyWaits.reasons;
  readonly message: string;
}

/** Which policy governs a template in this decision, or why none may act on it. */
export interface PolicyMatch {
  readonly claim?: Claim;
  /** The digest to record in the binding, by which a lazy policy notices that the template has changed. */
  readonly templateDigest?: string;
  /** The resource keeps the Works that it has. */
  readonly isFrozen?: boolean;
  readonly problem?: PolicyProblem;
}

export interface ClaimedTemplate extends PolicyMatch {
  readonly template: Template;
  readonly resource: ResourceRef;
  /** Resources with a higher priority are scheduled first. */
  readonly priority: number;
  /** If the template is a CustomResourceDefinition: the kind that it defines. */
  readonly definedKind: string | undefined;
}

/** Finds the policy of every template. */
export function claimTemplates(
  source: Source,
  { policies }: { readonly policies: PolicyIndex },
  previous: ReadonlyMap<ResourceKey, Pick<Binding, 'claim' | 'template'>>,
): ClaimedTemplate[] {
  return [...source.templates.values()].map((template) => {
    const manifest = primaryManifest(template);
    const { claim, templateDigest, isFrozen, problem } = matchPolicy(
      template,
      previous.get(template.key),
      policies,
      source,
    );
    const priority = (claim && schedulePriority(claim.spec, source)) ?? 0;
    const definedKind = definedGroupKind(manifest);
    return { template, resource: refOf(manifest), claim, templateDigest, isFrozen, problem, priority, definedKind };
  });
}

export const claimOf = ({ namespace, name, spec }: PropagationPolicy): Claim => ({ policy: { namespace, name }, spec });

function matchPolicy(
  template: Template,
  previous: Pick<Binding, 'claim' | 'template'> | undefined,
  policies: PolicyIndex,
  source: Source,
): PolicyMatch {
  const { variants } = template;
  const manifest = primaryManifest(template);
  const templateDigest = variants.length === 1 ? userDigest(variants[0]) : digest(variants.map(userDigest));
  if (variants[0].claim) return { claim: variants[0].claim, templateDigest };
  const policy = policies.policiesFor(manifest)[0]?.policy;
  const lastClaim = previous?.claim;
  if (!policy) {
    // Keep the last policy's spec (the claim), so that the resource's dependencies stay propagated. Its `suspension` is
    // dropped, since a policy that no longer applies must not go on suspending the resource.
    const message = `No policy selects ${describeResource(refOf(manifest))} any more, so it stays as it is. Select it again, or remove it from the source`;
    const claim = lastClaim && withoutSuspension(lastClaim);
    return { claim, templateDigest, isFrozen: true, problem: { reason: 'NoPolicy', message } };
  }

  const problem = problemWith(policy, manifest, source);
  if (problem) return { claim: lastClaim, templateDigest: previous?.template, isFrozen: true, problem };

  const isLazy = policy.spec.activationPreference === 'Lazy' && previous?.template === templateDigest;
  if (isLazy && (!lastClaim || digestCached(lastClaim.spec) !== digestCached(policy.spec))) {
    const message = `${describePolicy(policy)} has activationPreference: Lazy, so it takes effect when ${describeResource(refOf(manifest))} next changes`;
    return { claim: lastClaim, templateDigest, isFrozen: !lastClaim, problem: { reason: 'LazyActivation', message } };
  }
  return { claim: claimOf(policy), templateDigest };
}

/**
 * A digest of the manifest, by which a policy with `activationPreference: Lazy` notices an edit. It leaves out the
 * labels and annotations that Karmada adds, because a change in those is not an edit by the user.
 */
const userDigest = cachedPerObject(({ manifest }: Variant): string => {
  const { labels, annotations, ...metadata } = manifest.metadata;
  const byUser = (map: Record<string, string> = {}): [string, string][] =>
    Object.entries(map)
      .filter(([key]) => !key.includes('.karmada.io') || key === LABELS.skipAutoPropagation)
      .sort();
  return digest([{ ...manifest, metadata }, byUser(labels), byUser(annotations)]);
});

/**
 * The policy for a resource that has been removed from the source. Selectors are matched against its last released
 * Work, so that a policy can still suspend the deletion or preserve the object.
 */
export function claimOfRemoved({ released: [group], claim }: Binding, policies: PolicyIndex): Claim | undefined {
  const policy = group && policies.policiesFor(workManifest(group))[0]?.policy;
  return policy ? claimOf(policy) : claim && withoutSuspension(claim);
}

function withoutSuspension(claim: Claim): Claim {
  return claim.spec.suspension ? { ...claim, spec: { ...claim.spec, suspension: undefined } } : claim;
}

/** The PriorityClasses that every cluster has, and that the source therefore need not hold. */
const SYSTEM_PRIORITIES = new Map([
  ['system-cluster-critical', 2_000_000_000],
  ['system-node-critical', 2_000_001_000],
]);

/** The value of the PriorityClass that a policy names. Undefined if the source lacks that class. */
function schedulePriority({ schedulePriority: wanted }: Claim['spec'], source: Source): number | undefined {
  if (!wanted) return 0;
  const key = keyOf({ apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', name: wanted.priorityClassName });
  const template = source.templates.get(key);
  return template
    ? (numberAt(primaryManifest(template), 'value') ?? 0)
    : SYSTEM_PRIORITIES.get(wanted.priorityClassName);
}

/** Why a policy may not act on a manifest, if there is a reason. */
function problemWith(policy: PropagationPolicy, manifest: Manifest, source: Source): PolicyProblem | undefined {
  const { schedulerName = 'default-scheduler', schedulePriority: priority, dependentOverrides } = policy.spec;
  const because = (reason: PolicyProblem['reason'], text: string): PolicyProblem => ({
    reason,
    message: `${describeResource(refOf(manifest))} is not scheduled: ${describePolicy(policy)} ${text}`,
  });
  if (schedulerName !== 'default-scheduler')
    return because(
      'OtherScheduler',
      `names the scheduler "${schedulerName}", and there is only "default-scheduler". Remove schedulerName`,
    );
  if (schedulePriority(policy.spec, source) === undefined)
    return because(
      'MissingPriorityClass',
      `needs the PriorityClass ${priority?.priorityClassName}. Add it to the source`,
    );
  const missing = dependentOverrides
    ?.filter((name) => !source.overrides.some((each) => each.name === name && each.namespace === policy.namespace))
    .map((name) => describePolicy({ namespace: policy.namespace, name }, 'OverridePolicy'));
  if (!missing?.length) return undefined;
  return because(
    'MissingOverride',
    `waits for ${missing.join(' and ')}. Add each missing override policy to the source, or take it out of dependentOverrides`,
  );
}
