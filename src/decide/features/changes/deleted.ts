// A cluster reports a pending deletion by key alone, and the ledger has dropped the Work by then. So the commit's record
// keeps what `-l` and `chart/NAME` select by.
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import type { DeletedResources } from '../../../api/ledger/commit-changes.js';
import { type Ledger, objectKeyOf } from '../../../api/ledger/ledger.js';
import { groupBy } from '../../../base/collections.js';
import { canonicalJson } from '../../../base/json.js';
import { workManifest } from '../../model/manifests.js';

const KEPT_ANNOTATIONS: readonly string[] = [ANNOTATIONS.chart, ANNOTATIONS.chartLabels];

/** The resources that have left the source between two ledgers, grouped by their labels and their Chart. */
export function deletedResources(before: Ledger, after: Ledger): DeletedResources[] {
  const deleted = [...before.bindings].flatMap(([key, old]) => {
    const [next, [first]] = [after.bindings.get(key), old.released];
    if (!first || old === next || old.firedBy !== undefined || (next && !next.removed)) return [];
    const { labels = {}, annotations = {} } = workManifest(first).metadata;
    const kept = Object.entries(annotations).filter(([name]) => KEPT_ANNOTATIONS.includes(name));
    const keys = new Set([key, ...old.released.map((group) => objectKeyOf(old, group))]);
    return { keys: [...keys], metadata: { labels, annotations: Object.fromEntries(kept) } };
  });
  return [...groupBy(deleted, ({ metadata }) => canonicalJson(metadata)).values()].flatMap((alike) =>
    alike.slice(0, 1).map(({ metadata }) => ({ resources: alike.flatMap(({ keys }) => keys), ...metadata })),
  );
}
