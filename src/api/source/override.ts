import type { Json } from '../../base/json.js';
import type { SourceLocation } from '../diagnostics.js';
import type { ClusterAffinity, PolicyRef, ResourceSelector } from './policy.js';

export type OverrideOperator = 'add' | 'remove' | 'replace';

export interface ImageOverrider {
  readonly component: 'Registry' | 'Repository' | 'Tag';
  readonly operator: OverrideOperator;
  readonly value?: string;
  readonly predicate?: { readonly path: string };
}

export interface ArgumentsOverrider {
  readonly containerName: string;
  readonly operator: 'add' | 'remove';
  readonly value?: readonly string[];
}

export interface MetadataOverrider {
  readonly operator: OverrideOperator;
  readonly value: Readonly<Record<string, string>>;
}

export interface Patch {
  /** A JSON Pointer. */
  readonly path: string;
  readonly operator: OverrideOperator;
  /** The value to add or replace with. If it is absent, the patch writes null. */
  readonly value?: Json;
}

export interface SubPatch extends Omit<Patch, 'path'> {
  readonly subPath: string;
}

export interface FieldOverrider {
  readonly fieldPath: string;
  readonly json?: readonly SubPatch[];
  readonly yaml?: readonly SubPatch[];
}

export interface Overriders {
  readonly imageOverrider?: readonly ImageOverrider[];
  readonly commandOverrider?: readonly ArgumentsOverrider[];
  readonly argsOverrider?: readonly ArgumentsOverrider[];
  readonly labelsOverrider?: readonly MetadataOverrider[];
  readonly annotationsOverrider?: readonly MetadataOverrider[];
  readonly fieldOverrider?: readonly FieldOverrider[];
  readonly plaintext?: readonly Patch[];
}

export interface OverrideRule {
  /** The clusters that the rule applies to. Absent means every cluster. */
  readonly targetCluster?: ClusterAffinity;
  readonly overriders: Overriders;
  /** For messages: the line in the source file of each entry of `overriders`, under a key such as `plaintext[0]`. */
  readonly lines: Readonly<Record<string, number>>;
  readonly location: SourceLocation;
}

/**
 * An OverridePolicy or ClusterOverridePolicy. The deprecated `spec.overriders` and `spec.targetCluster` are converted
 * to a single rule.
 */
export interface OverridePolicy extends PolicyRef {
  /**
   * An empty list selects every resource in the policy's namespace, or every resource at all for a cluster-scoped
   * policy.
   */
  readonly resourceSelectors: readonly ResourceSelector[];
  readonly rules: readonly OverrideRule[];
  /** Whether variables such as `${cluster.name}` are substituted in the overriders' values. */
  readonly substitute: boolean;
  /** Image overriders without a predicate cover init containers and CronJobs too. */
  readonly allImages: boolean;
  readonly location: SourceLocation;
}

/** One rule that was applied to a resource, and where it is written. */
export interface AppliedOverride extends SourceLocation {
  readonly policy: PolicyRef;
  /** The rule's index in the policy's `overrideRules`. */
  readonly rule: number;
}
