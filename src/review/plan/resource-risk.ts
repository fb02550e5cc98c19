import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Risk } from './types.js';

/** A `Risk` without its `resource` field, which `risksOf` adds. */
export interface ResourceRisk extends Omit<Risk, 'resource' | 'clusters'> {
  readonly clusters: ClusterSet;
}

/** One risk on these clusters, or none if the set is empty. */
export const riskOn = (clusters: ClusterSet, reason: string, message: string): ResourceRisk[] =>
  clusters.size > 0 ? [{ clusters, reason, message }] : [];
