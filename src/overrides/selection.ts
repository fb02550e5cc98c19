import type { Manifest } from '../api/kubernetes/identity.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import { selectableAs } from '../api/source/chart.js';
import { variableOf, variablesIn } from '../api/source/override-variables.js';
import type { OverridePolicy, OverrideRule } from '../api/source/override.js';
import type { ResourceSelector } from '../api/source/policy.js';
import { ensure, groupBy } from '../base/collections.js';
import { compareText, digest, digestCached } from '../base/json.js';
import { bestPrecision } from '../scheduler/claim.js';
import type { FleetView } from '../scheduler/fleet-view.js';

/** A rule, as it applies to some clusters. */
export interface MatchedRule {
  readonly policy: OverridePolicy;
  readonly index: number;
  readonly rule: OverrideRule;
  /** What each of its variables is on those clusters; undefined where they lack it. */
  readonly values: ReadonlyMap<string, string | undefined>;
}

/** Clusters that a resource's overrides treat alike. */
export interface OverrideGroup {
  readonly clusters: ClusterSet;
  readonly steps: readonly MatchedRule[];
  /** Of all that the steps do, and not of where they are written. */
  readonly digest: string;
}

/** What an object must have for a selector to be worth trying on it. */
function slotOf({ name, labelSelector }: Partial<ResourceSelector>): string {
  return name ? `/${name}` : (Object.entries(labelSelector?.matchLabels ?? {})[0]?.join('=') ?? '');
}

/** Which override rules apply to what, in one decision. Resources with the same policies and clusters share the answer. */
export class OverrideIndex {
  /** Of the policies, with where they are written, and of the fleet. While it stands, so does every answer. */
  readonly digest: string;
  /** The namespaces that have policies, and '' if there are cluster-scoped ones. */
  readonly scopes: ReadonlySet<string>;
  readonly #bySlot: Map<string, { policy: OverridePolicy }[]>;
  readonly #treatments = new Map<string, OverrideGroup[]>();
  readonly #variables = new Map<OverrideRule, string[]>();

  constructor(
    policies: readonly OverridePolicy[],
    private readonly fleet: FleetView,
  ) {
    const entries = policies.flatMap((policy) =>
      (policy.resourceSelectors.length > 0 ? policy.resourceSelectors : [{}]).map((selector) => ({
        policy,
        slot: `${policy.namespace ?? ''} ${slotOf(selector)}`,
      })),
    );
    this.#bySlot = groupBy(entries, ({ slot }) => slot);
    this.scopes = new Set(policies.map(({ namespace = '' }) => namespace));
    this.digest = digest([fleet.digest, policies.map(digestCached)]);
  }

  /** Splits the clusters by what the policies of one namespace do to the object. '' stands for the cluster-scoped ones. */
  groupClusters(manifest: Manifest, namespace: string, clusters: ClusterSet): OverrideGroup[] {
    const policies = this.#selecting(manifest, namespace);
    const key = `${clusters.id} ${namespace} ${policies.map(({ name }) => name).join()}`;
    return ensure(this.#treatments, key, () => this.#split(policies, clusters));
  }

  /** The less precise first, then by name, so that the later wins. */
  #selecting(manifest: Manifest, namespace: string): OverridePolicy[] {
    if (this.#bySlot.size === 0) return [];
    const slots = selectableAs(manifest).flatMap(({ metadata: { name, labels = {} } }) => [
      '',
      `/${name}`,
      ...Object.entries(labels).map((label) => label.join('=')),
    ]);
    const policies = new Set(
      slots.flatMap((slot) => this.#bySlot.get(`${namespace} ${slot}`) ?? []).map(({ policy }) => policy),
    );
    return [...policies]
      .map((policy) => ({
        policy,
        precision: policy.resourceSelectors.length > 0 ? bestPrecision(policy.resourceSelectors, manifest) : 1,
      }))
      .filter(({ precision }) => precision > 0)
      .sort((a, b) => a.precision - b.precision || compareText(a.policy.name, b.policy.name))
      .map(({ policy }) => policy);
  }

  #split(policies: readonly OverridePolicy[], clusters: ClusterSet): OverrideGroup[] {
    if (policies.length === 0) return [{ clusters, steps: [], digest: '' }];
    const courses = new Map(clusters.names.map((name) => [name, { name, steps: [] as MatchedRule[], signature: '' }]));
    for (const policy of policies) {
      policy.rules.forEach((rule, index) => {
        const variables = policy.substitute ? ensure(this.#variables, rule, () => variablesIn(rule.overriders)) : [];
        for (const name of clusters.intersect(this.fleet.matching(rule.targetCluster)).names) {
          const course = courses.get(name);
          if (!course) continue;
          const values = new Map(variables.map((variable) => [variable, variableOf(this.fleet.get(name), variable)]));
          course.steps.push({ policy, index, rule, values });
          course.signature += JSON.stringify([policy.name, index, ...values.values()]);
        }
      });
    }
    return [...groupBy(courses.values(), ({ signature }) => signature).values()].map((alike) => {
      const steps = alike[0]?.steps ?? [];
      const effects = steps.map(({ policy, rule, values }) => [
        digestCached(rule.overriders),
        policy.substitute,
        policy.allImages,
        [...values],
      ]);
      return { clusters: ClusterSet.of(alike.map(({ name }) => name)), steps, digest: digest(effects) };
    });
  }
}
