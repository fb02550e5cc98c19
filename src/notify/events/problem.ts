import { type ResourceKey, describeResource } from '../../api/kubernetes/identity.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { ProblemEvent } from '../../api/source/notifier.js';

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;

/** Stands in for the clusters of a problem that is on none, such as a refused commit. No cluster has this name. */
export const NO_CLUSTER = ClusterSet.of(['*']);

export const realClusters = (clusters: ClusterSet): readonly string[] => clusters.minus(NO_CLUSTER).names;

/** What a problem is about: a resource, a Cluster, a Rollout or a commit. */
export interface Subject {
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
  /** Set for a resource. */
  readonly key?: ResourceKey;
}

/** One thing that is wrong now, for one cause. */
export interface Problem {
  readonly event: ProblemEvent;
  readonly subject: Subject;
  /** Tells apart the occasions that each need a message, such as the runs of a Job or the revisions of a Rollout. */
  readonly occasion?: string;
  readonly clusters: ClusterSet;
  readonly reason: string;
  readonly message: string;
  readonly impact?: string;
  /** How long the problem must last before it is announced. */
  readonly graceMs: number;
}

/** Problems with the same id are announced, and end, as one incident. */
export function incidentId({ event, subject, occasion }: Pick<Problem, 'event' | 'subject' | 'occasion'>): string {
  return [event, subject.key ?? describeResource(subject), occasion].filter(Boolean).join(' ');
}
