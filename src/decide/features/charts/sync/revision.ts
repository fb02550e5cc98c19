import { ensure } from '../../../../base/collections.js';
import { digest } from '../../../../base/json.js';
import type { PassContext } from '../../../model/context.js';
import { overrideIndexOf } from '../../../render/variant-rendering.js';
import type { SyncUnit } from './units.js';

/** A unit's revision on each cluster: a digest of what the source says for that cluster, overrides included. */
export function revisionFinder(unit: SyncUnit, { fleet, source }: PassContext): (cluster: string) => string {
  const index = overrideIndexOf(fleet)(source.overrides);
  const overridden = [...unit.hooks, ...unit.objects].flatMap(({ key, variant: { manifest, targetCluster } }) =>
    [...new Set(['', manifest.metadata.namespace ?? ''])]
      .flatMap((namespace) => index.groupClusters(manifest, namespace, fleet.matching(targetCluster)))
      .flatMap((group) =>
        group.steps.length > 0 ? { clusters: group.clusters, digest: `${key} ${group.digest}` } : [],
      ),
  );
  const parts = [
    ...unit.parts.map((part) => ({ clusters: fleet.matching(part.targetCluster), digest: part.digest })),
    ...overridden,
  ];
  const revisions = new Map<string, string>();
  return (cluster) => {
    const digests = parts.filter(({ clusters }) => clusters.has(cluster)).map((each) => each.digest);
    return ensure(revisions, digests.join(), () => digest(digests));
  };
}
