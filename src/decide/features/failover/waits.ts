import { type ResourceRef, describeResource } from '../../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../../api/ledger/cluster-set.js';
import { EVICTION_GATE } from '../../model/evictions.js';
import { type DeclaredWait, defineWaits } from '../../model/waits.js';

export const evictionWaits = defineWaits({
  name: EVICTION_GATE,
  summary: 'A resource has a reason to leave a cluster, and is not evicted yet.',
  reasons: {
    Tolerated: 'The policy tolerates the taint, the silence or the unhealthy workload for a time that has not run out.',
    MassSilence: "Over half of the policy's clusters are silent, so the network is suspected and nothing is evicted.",
    NoDestination: 'No other cluster fits the resource and is reporting steadily.',
    NoState: "The workload's status lacks a value that statePreservation has to carry to the next cluster.",
    RateLimited: "The eviction waits its turn under the Fleet's evictionsPerMinute.",
  },
});

export type EvictionWaitReason = keyof typeof evictionWaits.reasons;

/** Builds a wait whose message is the resource's name followed by `text`. */
export function evictionWait(
  resource: ResourceRef,
  reason: EvictionWaitReason,
  clusters: ClusterSet,
  text: string,
): DeclaredWait {
  return evictionWaits.wait(reason, clusters, `${describeResource(resource)} ${text}`);
}
