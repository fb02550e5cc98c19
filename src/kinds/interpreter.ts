import { type Manifest, groupKindOf } from '../api/kubernetes/identity.js';
import { type LabelSelector, matchesLabels } from '../api/kubernetes/selectors.js';
import type { HealthVerdict } from '../api/protocol/health-reasons.js';
import type { Health } from '../api/protocol/report.js';
import type { ResourceList } from '../api/source/cluster.js';
import type { LuaRule } from '../api/source/rules.js';
import type { JsonObject } from '../base/json.js';

/** What one replica needs, in the shape of Karmada's `replicaRequirements`. */
export interface ReplicaRequirements {
  readonly resourceRequest?: ResourceList;
  readonly nodeClaim?: JsonObject;
}

export interface Replicas {
  readonly count: number;
  readonly requirements?: ReplicaRequirements;
}

/** An object that a resource needs on the same cluster, or several objects if `labelSelector` is set. */
export interface Dependency {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly labelSelector?: LabelSelector;
}

export function matchesDependency(manifest: Manifest, dependency: Dependency): boolean {
  const { namespace, name, labels } = manifest.metadata;
  if (groupKindOf(manifest) !== groupKindOf(dependency)) return false;
  // Compare namespaces only if the manifest has one. A dependency from a Lua rule defaults to the namespace of the
  // resource that needs it, even when the dependency is cluster-scoped.
  if (namespace !== undefined && namespace !== dependency.namespace) return false;
  return dependency.name ? dependency.name === name : matchesLabels(dependency.labelSelector ?? {}, labels);
}

/** One cluster's entry in a binding's `aggregatedStatus`. */
export interface ClusterItem {
  readonly clusterName: string;
  readonly applied: boolean;
  readonly appliedMessage?: string;
  readonly health: Health;
  readonly status?: JsonObject;
}

/**
 * Karmada's resource interpreter: everything that depends on an object's kind. No method mutates its arguments. An
 * error from a method fails only the one resource that it was called for.
 */
export interface Interpreter {
  /** The same interpreter, in which Lua's `os.time()` gives this time (milliseconds since 1970). The default is 0. */
  at(now: number): Interpreter;
  /** Undefined for a kind that has no replicas. An absent count takes the API server's default. */
  replicas(template: Manifest): Replicas | undefined;
  /**
   * Returns the template with this replica count. If the template has no count and `count` equals the API server's
   * default, the field stays absent, so that an autoscaler can own it.
   */
  reviseReplicas(template: Manifest, count: number): Manifest;
  dependencies(template: Manifest): Dependency[];
  /** Whether an object of this kind may depend on objects outside its own namespace. Only a Lua rule can name those. */
  refersAcrossNamespaces(kind: Pick<Manifest, 'apiVersion' | 'kind'>): boolean;
  /** Whether the object's kind has a retention rule. If so, the agent must read the live object before each apply. */
  retains(manifest: Manifest): boolean;
  /** The manifest to apply: `desired`, with the fields that a retention rule copies from the live object. */
  retain(desired: Manifest, live: Manifest): Manifest;
  /** Throws if a Lua rule fails. The caller then reports the health as Unknown, with the error's message. */
  health(live: Manifest): HealthVerdict;
  /**
   * The part of a live object's status that the agent reports. Every change to it costs a commit, so noisy fields are
   * dropped.
   */
  reflectStatus(live: Manifest): JsonObject | undefined;
  /** The status of a resource summed over its clusters, or undefined for a kind that has no rule for that. */
  aggregateStatus(template: Manifest, items: readonly ClusterItem[]): JsonObject | undefined;
}

/** A script that does not compile, or does not define its function. Every call to it throws. */
export interface RuleProblem {
  readonly rule: LuaRule;
  readonly message: string;
  /** The line number, counted within the script. */
  readonly line?: number;
}

export interface LoadedInterpreter {
  readonly interpreter: Interpreter;
  readonly problems: RuleProblem[];
}
