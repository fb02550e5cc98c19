import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Eviction } from '../../api/source/failover.js';
import { encodeWork } from '../../state/work-file.js';
import type { RenderedGroup } from '../model/placement.js';

/**
 * Implements a failover policy's `statePreservation`. If the latest eviction saved values from the old copy's status,
 * adds them as labels to the Work of the cluster that takes over.
 */
export function withCarriedState(
  rendered: readonly RenderedGroup[],
  evictions: readonly Eviction[] | undefined,
): readonly RenderedGroup[] {
  const state = evictions?.toSorted((a, b) => a.sequence - b.sequence).at(-1)?.state;
  if (!state) return rendered;
  const successor = ClusterSet.of([state.cluster]);
  return rendered.flatMap((group) => {
    if (!group.work || !group.clusters.has(state.cluster)) return [group];
    const { manifest } = group.work.work;
    const metadata = { ...manifest.metadata, labels: { ...manifest.metadata.labels, ...state.labels } };
    const work = encodeWork({ ...group.work.work, manifest: { ...manifest, metadata } });
    const labelled = { ...group, clusters: successor, work };
    if (group.clusters === successor) return [labelled];
    return [labelled, { ...group, clusters: group.clusters.minus(successor) }];
  });
}
