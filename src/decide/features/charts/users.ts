// Whose an object is on each cluster, given that several Charts, or a Chart and a file, may define it.
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Binding, ReleasedGroup } from '../../../api/ledger/ledger.js';
import { chartOf, isDeleteHook } from '../../../api/source/chart.js';
import { digest } from '../../../base/json.js';
import { cachedPerObject } from '../../model/derived.js';
import { workManifest } from '../../model/manifests.js';

const DELETE_HOOK = ' delete hook';

/** The `name` of a `BindingUser`. A Chart's delete hooks count as a user of their own, since they outlast the Chart. */
export const userOf = (manifest: Manifest): string =>
  (chartOf(manifest) ?? '') + (isDeleteHook(manifest) ? DELETE_HOOK : '');

export const worksOf = (groups: readonly ReleasedGroup[], user: string): ReleasedGroup[] =>
  groups.filter((group) => userOf(workManifest(group)) === user);

/** The clusters on which more than one user places the object. */
export function sharedOn(binding: Pick<Binding, 'users'> | undefined): ClusterSet {
  let [used, shared] = [ClusterSet.EMPTY, ClusterSet.EMPTY];
  for (const { name, schedule } of binding?.users ?? []) {
    if (name.endsWith(DELETE_HOOK)) continue;
    const clusters = clustersOf(schedule?.assignments ?? []);
    shared = ClusterSet.union([shared, used.intersect(clusters)]);
    used = ClusterSet.union([used, clusters]);
  }
  return shared;
}

/** A digest of an object without gitmada's annotations, which name its Chart or come from it. */
export const contentOf = cachedPerObject((manifest: Manifest): string => {
  const annotations = Object.entries(manifest.metadata.annotations ?? {}).filter(
    ([key]) => !key.startsWith('gitmada.io/'),
  );
  return digest({ ...manifest, metadata: { ...manifest.metadata, annotations: Object.fromEntries(annotations) } });
});
