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

/** One override rule, with the values of its `${cluster.…}` variables on the clusters that it matched. */
export interface MatchedRule {
  readonly policy: OverridePolicy;
  readonly index: number;
  readonly rule: OverrideRule;
  /** The value of each variable, by name. It is undefined if the clusters lack that label, annotation or field. */
  readonly values: ReadonlyMap<string, string | undefined>;
}

/** Clusters that match the same rules with the same variable values, and so can share one rendering of the resource. */
export interface OverrideGroup {
  readonly clusters: ClusterSet;
  readonly steps: readonly MatchedRule[];
  /**
   * A cache key for the result of applying `steps`. It covers what the rules do, and not their policies' names or
   * files.
   */
  readonly digest: string;
}

/**
 * Selectors are indexed by the name that they require, or else by their first label, so that few are tried per object.
 */
function indexKeyOf({ name, labelSelector }: Partial<ResourceSelector>): string {
  return name ? `/${name}` : (Object.entries(labelSelector?.matchLabels ?? {})[0]?.join('=') ?? '');
}

/**
 * Finds the override rules for a resource, in one decision. Resources with the same policies and clusters share a
 * result.
 */
export class OverrideIndex {
  /** A hash of the policies, their locations and the clusters. Two indexes with equal digests give equal results. */
  readonly digest: string;
  /** The namespaces that have policies, and '' if there are cluster-scoped ones. */
  readonly scopes: ReadonlySet<string>;
  readonly #byIndexKey: Map<string, { policy: OverridePolicy }[]>;
  readonly #groups = new Map<string, OverrideGroup[]>();
  readonly #variables = new Map<OverrideRule, string[]>();

  constructor(
    policies: readonly OverridePolicy[],
    private readonly fleet: FleetView,
  ) {
    const entries = policies.flatMap((policy) =>
      (policy.resourceSelectors.length > 0 ? policy.resourceSelectors : [{}]).map((selector) => ({
        policy,
        indexKey: `${policy.namespace ?? ''} ${indexKeyOf(selector)}`,
      })),
    );
    this.#byIndexKey = groupBy(entries, ({ indexKey }) => indexKey);
    this.scopes = new Set(policies.map(({ namespace = '' }) => namespace));
    this.digest = digest([fleet.digest, policies.map(digestCached)]);
  }

  /**
   * Groups the clusters by the rules that one namespace's policies apply to the object. '' means the
   * ClusterOverridePolicies.
   */
  groupClusters(manifest: Manifest, namespace: string, clusters: ClusterSet): OverrideGroup[] {
    const policies = this.#selecting(manifest, namespace);
    const key = `${clusters.id} ${namespace} ${policies.map(({ name }) => name).join()}`;
    return ensure(this.#groups, key, () => this.#split(policies, clusters));
  }

  /**
   * The policies that select the object, in the order of application: the most precise selector goes last, so it wins.
   */
  #selecting(manifest: Manifest, namespace: string): OverridePolicy[] {
    if (this.#byIndexKey.size === 0) return [];
    const indexKeys = selectableAs(manifest).flatMap(({ metadata: { name, labels = {} } }) => [
      '',
      `/${name}`,
      ...Object.entries(labels).map((label) => label.join('=')),
    ]);
    const policies = new Set(
      indexKeys
        .flatMap((indexKey) => this.#byIndexKey.get(`${namespace} ${indexKey}`) ?? [])
        .map(({ policy }) => policy),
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
    const byCluster = new Map(
      clusters.names.map((name) => [name, { name, steps: [] as MatchedRule[], signature: '' }]),
    );
    for (const policy of policies) {
      policy.rules.forEach((rule, index) => {
        const variables = policy.substitute ? ensure(this.#variables, rule, () => variablesIn(rule.overriders)) : [];
        for (const name of clusters.intersect(this.fleet.matching(rule.targetCluster)).names) {
          const matches = byCluster.get(name);
          if (!matches) continue;
          const values = new Map(variables.map((variable) => [variable, variableOf(this.fleet.get(name), variable)]));
          matches.steps.push({ policy, index, rule, values });
          matches.signature += JSON.stringify([policy.name, index, ...values.values()]);
        }
      });
    }
    return [...groupBy(byCluster.values(), ({ signature }) => signature).values()].map((alike) => {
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
