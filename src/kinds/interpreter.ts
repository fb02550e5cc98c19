import { type Manifest, groupKindOf } from '../api/kubernetes/identity.js';
import { type LabelSelector, matchesLabels } from '../api/kubernetes/selectors.js';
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

/** An object, or with `labelSelector` several, that another needs beside it. */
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
  // A rule may give a cluster-scoped object the namespace of its user.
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

/** What we know about kinds. No method changes its arguments. One that throws fails only the resource that it was given. */
export interface Interpreter {
  /** The same rules, with scripts seeing this time, in milliseconds since 1970. Until then they see 0. */
  at(now: number): Interpreter;
  /** Undefined for a kind that has no replicas. An absent count takes the API server's default. */
  replicas(template: Manifest): Replicas | undefined;
  /** A count that the template leaves out stays out, so that an autoscaler can own it. */
  reviseReplicas(template: Manifest, count: number): Manifest;
  dependencies(template: Manifest): Dependency[];
  /** Whether `dependencies` may name objects outside the namespace of one of this kind. Only a script's can. */
  refersAcrossNamespaces(kind: Pick<Manifest, 'apiVersion' | 'kind'>): boolean;
  /** Whether `retain` can change this object, so that the live one must be read before it is applied. */
  retains(manifest: Manifest): boolean;
  /** What to apply, given what is live. */
  retain(desired: Manifest, live: Manifest): Manifest;
  /** Throws, with the reason, if a script fails. The health is then Unknown. */
  health(live: Manifest): Health;
  /** The part of a live object's status that is worth a commit. */
  reflectStatus(live: Manifest): JsonObject | undefined;
  /** The template's status over all its clusters, or undefined for a kind that has none. */
  aggregateStatus(template: Manifest, items: readonly ClusterItem[]): JsonObject | undefined;
}

/** A script that does not compile, or does not define its function. Every call to it throws. */
export interface RuleProblem {
  readonly rule: LuaRule;
  readonly message: string;
  /** Within the script. */
  readonly line?: number;
}

export interface LoadedInterpreter {
  readonly interpreter: Interpreter;
  readonly problems: RuleProblem[];
}
