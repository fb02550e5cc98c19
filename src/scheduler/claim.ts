import type { Manifest } from '../api/kubernetes/identity.js';
import { matchesLabels } from '../api/kubernetes/selectors.js';
import { LABELS } from '../api/kubernetes/well-known.js';
import { isHookRun, isTemporaryHook, selectableAs } from '../api/source/chart.js';
import type { PropagationPolicy, ResourceSelector } from '../api/source/policy.js';
import { ensure, groupBy } from '../base/collections.js';
import { compareText } from '../base/json.js';

/** How closely a selector names a template: 3 by name, 2 by labels, 1 by kind, 0 not at all. */
export function selectorPrecision(selector: ResourceSelector, { apiVersion, kind, metadata }: Manifest): number {
  if (selector.kind !== '*' && selector.kind !== kind) return 0;
  if (selector.apiVersion !== '*' && selector.apiVersion !== apiVersion) return 0;
  if (selector.namespace && selector.namespace !== metadata.namespace) return 0;
  if (selector.name) return selector.name === metadata.name ? 3 : 0;
  if (selector.labelSelector) return matchesLabels(selector.labelSelector, metadata.labels) ? 2 : 0;
  return 1;
}

/**
 * The precision of the closest selector. A selector that matches a Chart also matches every object that the Chart
 * renders.
 */
export function bestPrecision(selectors: readonly ResourceSelector[], template: Manifest): number {
  return selectableAs(template).reduce((best, each) => Math.max(best, closest(selectors, each)), 0);
}

function closest(selectors: readonly ResourceSelector[], object: Manifest): number {
  return selectors.reduce((best, selector) => Math.max(best, selectorPrecision(selector, object)), 0);
}

export interface MatchingPolicy {
  readonly policy: PropagationPolicy;
  readonly precision: number;
  /** The precision comes from a selector for the resource's Chart, and not for the resource itself. */
  readonly byChart?: boolean;
}

function comparePolicies(a: MatchingPolicy, b: MatchingPolicy): number {
  const clusterWide = ({ policy }: MatchingPolicy): number => Number(policy.namespace === undefined);
  return (
    clusterWide(a) - clusterWide(b) ||
    b.policy.spec.priority - a.policy.spec.priority ||
    b.precision - a.precision ||
    Number(a.byChart ?? false) - Number(b.byChart ?? false) ||
    compareText(a.policy.name, b.policy.name)
  );
}

/** Finds the policies of a template without trying each one: fleets often have a policy for every workload. */
export class PolicyIndex {
  readonly #byName: Map<string, { policy: PropagationPolicy }[]>;

  constructor(policies: readonly PropagationPolicy[]) {
    const entries = policies.flatMap((policy) =>
      policy.spec.resourceSelectors.map(({ name }) => ({
        policy,
        indexKey: `${policy.namespace ?? ''}/${name ?? ''}`,
      })),
    );
    this.#byName = groupBy(entries, ({ indexKey }) => indexKey);
  }

  /**
   * Every policy that selects the template, the winner first. The order depends neither on earlier commits nor on file
   * order.
   */
  policiesFor(template: Manifest): MatchingPolicy[] {
    if (template.metadata.labels?.[LABELS.claimedBy] !== undefined) return [];
    const [itself = template, chart] = selectableAs(template);
    const indexKeys = selectableAs(template).flatMap(({ metadata: { namespace = '', name } }) => [
      `${namespace}/${name}`,
      `${namespace}/`,
      `/${name}`,
      '/',
    ]);
    const policies = new Set(
      indexKeys.flatMap((indexKey) => this.#byName.get(indexKey) ?? []).map(({ policy }) => policy),
    );
    return [...policies]
      .map((policy): MatchingPolicy => {
        const [own, ofChart] = [
          closest(policy.spec.resourceSelectors, itself),
          chart ? closest(policy.spec.resourceSelectors, chart) : 0,
        ];
        const effective = isHookRun(template) || isTemporaryHook(template) ? forHooks(policy) : policy;
        return ofChart > own
          ? { policy: effective, precision: ofChart, byChart: true }
          : { policy: effective, precision: own };
      })
      .filter((match) => match.precision > 0)
      .sort(comparePolicies);
  }
}

const hookPolicies = new WeakMap<PropagationPolicy, PropagationPolicy>();

/**
 * The policy as it applies to a Helm hook. A hook must run on every cluster that has its chart, and the hook's template
 * already names those clusters. So the placement and failover rules are dropped, and every taint is tolerated.
 */
function forHooks(policy: PropagationPolicy): PropagationPolicy {
  return ensure(hookPolicies, policy, () => {
    const { failover, activationPreference, ...spec } = policy.spec;
    return { ...policy, spec: { ...spec, placement: { clusterTolerations: [{ operator: 'Exists' }] } } };
  });
}

/** Whether this is a Namespace that goes to every cluster without a policy. */
export function isAutoPropagated({ apiVersion, kind, metadata: { name, labels } }: Manifest): boolean {
  if (apiVersion !== 'v1' || kind !== 'Namespace') return false;
  if (/^(default|kube-.*|karmada-(system|cluster|es-.*))$/.test(name)) return false;
  return labels?.[LABELS.skipAutoPropagation]?.toLowerCase() !== 'true';
}
