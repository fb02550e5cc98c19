import type { SourceLocation } from '../diagnostics.js';
import type { Condition, Taint } from './cluster.js';
import type { ClusterAffinity } from './policy.js';

export interface ConditionMatch {
  readonly conditionType: string;
  readonly operator: 'In' | 'NotIn';
  readonly statusValues: readonly Condition['status'][];
}

/** Adds taints to clusters, and removes them, according to the conditions that the clusters report. */
export interface ClusterTaintPolicy {
  readonly name: string;
  readonly targetClusters?: ClusterAffinity;
  readonly addOnConditions?: readonly ConditionMatch[];
  readonly removeOnConditions?: readonly ConditionMatch[];
  readonly taints: readonly Omit<Taint, 'timeAdded'>[];
  readonly location: SourceLocation;
}
