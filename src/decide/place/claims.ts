import type { DiagnosticCode } from '../../api/diagnostic-codes.js';
import { type Manifest, keyOf } from '../../api/kubernetes/identity.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import type { Binding, Claim } from '../../api/ledger/ledger.js';
import { type PropagationPolicy, describePolicy } from '../../api/source/policy.js';
import type { Source, Template } from '../../api/source/source.js';
import { ensure } from '../../base/collections.js';
import { digest, digestCached, numberAt } from '../../base/json.js';
import type { PolicyIndex } from '../../scheduler/claim.js';

/** Which policy governs a template in this decision, or why none may act on it. */
export interface PolicyMatch {
  readonly claim?: Claim;
  /** The digest to record for the template. */
  readonly template?: string;
  /** Its Works stay as they are. */
  readonly frozen?: boolean;
  readonly wait?: { readonly reason: DiagnosticCode; readonly message: string };
}

export const claimOf = ({ namespace, name, spec }: PropagationPolicy): Claim => ({ policy: { namespace, name }, spec });

const userDigests = new WeakMap<Template['variants'][0], string>();

/** Karmada's own labels and annotations are no change by the user, so they do not wake a lazy policy. */
function userDigest(variant: Template['variants'][0]): string {
  return ensure(userDigests, variant, () => {
    const { labels, annotations, ...metadata } = variant.manifest.metadata;
    const users = (map: Record<string, string> = {}): [string, string][] =>
      Object.entries(map)
        .filter(([key]) => !key.includes('.karmada.io') || key === LABELS.skipAutoPropagation)
        .sort();
    return digest([{ ...variant.manifest, metadata }, users(labels), users(annotations)]);
  });
}

export function matchPolicy(
  template: Template,
  previous: Pick<Binding, 'claim' | 'template'> | undefined,
  policies: PolicyIndex,
  source: Source,
): PolicyMatch {
  const [variant, ...others] = template.variants;
  const current = others.length === 0 ? userDigest(variant) : digest(template.variants.map(userDigest));
  const policy = policies.policiesFor(variant.manifest)[0]?.policy;
  if (!policy) {
    // The old claim stays for its dependencies' sake. Only a policy can suspend.
    const claim = previous?.claim && withoutSuspension(previous.claim);
    const message =
      'No policy selects it any more, so it stays as it is. Select it again, or remove it from the source';
    return { claim, template: current, frozen: true, wait: { reason: 'NoPolicy', message } };
  }

  const obstacle = obstacleTo(policy, source);
  if (obstacle) return { claim: previous?.claim, template: previous?.template, frozen: true, wait: obstacle };

  const claim = claimOf(policy);
  const unchanged = previous?.claim !== undefined && digestCached(previous.claim.spec) === digestCached(claim.spec);
  if (policy.spec.activationPreference === 'Lazy' && previous?.template === current && !unchanged) {
    const message = `${describePolicy(policy)} is lazy: it takes effect when the resource next changes`;
    return {
      claim: previous.claim,
      template: current,
      frozen: !previous.claim,
      wait: { reason: 'LazyActivation', message },
    };
  }
  return { claim, template: current };
}

/** A removed template is still governed, by way of its last Work, so that a policy can hold or soften its deletion. */
export function claimOfRemoved({ released, claim }: Binding, policies: PolicyIndex): Claim | undefined {
  const manifest: Manifest | undefined = released[0]?.work.work.manifest;
  const policy = manifest && policies.policiesFor(manifest)[0]?.policy;
  return policy ? claimOf(policy) : claim && withoutSuspension(claim);
}

function withoutSuspension(claim: Claim): Claim {
  return claim.spec.suspension ? { ...claim, spec: { ...claim.spec, suspension: undefined } } : claim;
}

/** The value of the PriorityClass that orders a policy's resources; undefined if the source lacks it. */
export function schedulePriority({ schedulePriority: wanted }: Claim['spec'], source: Source): number | undefined {
  if (!wanted) return 0;
  const key = keyOf({ apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', name: wanted.priorityClassName });
  const manifest = source.templates.get(key)?.variants[0].manifest;
  return manifest ? (numberAt(manifest, 'value') ?? 0) : SYSTEM_PRIORITIES.get(wanted.priorityClassName);
}

const SYSTEM_PRIORITIES = new Map([
  ['system-cluster-critical', 2_000_000_000],
  ['system-node-critical', 2_000_001_000],
]);

function obstacleTo(policy: PropagationPolicy, source: Source): PolicyMatch['wait'] {
  const { schedulerName = 'default-scheduler', schedulePriority: priority } = policy.spec;
  const name = describePolicy(policy);
  if (schedulerName !== 'default-scheduler') {
    return {
      reason: 'OtherScheduler',
      message: `${name} names the scheduler "${schedulerName}", and there is only "default-scheduler"`,
    };
  }
  if (schedulePriority(policy.spec, source) === undefined) {
    return {
      reason: 'MissingPriorityClass',
      message: `${name} needs the PriorityClass ${priority?.priorityClassName}. Add it to the source`,
    };
  }
  const missing = policy.spec.dependentOverrides
    ?.map((override) => describePolicy({ namespace: policy.namespace, name: override }, 'OverridePolicy'))
    .filter((override) => !overrideNames(source).has(override));
  if (missing?.length) {
    return {
      reason: 'MissingOverride',
      message: `${name} waits for ${missing.join(' and ')}. Add that to the source, or take it out of dependentOverrides`,
    };
  }
  return undefined;
}

const namesOfOverrides = new WeakMap<Source['overrides'], ReadonlySet<string>>();

function overrideNames({ overrides }: Source): ReadonlySet<string> {
  return ensure(
    namesOfOverrides,
    overrides,
    () => new Set(overrides.map((each) => describePolicy(each, 'OverridePolicy'))),
  );
}
