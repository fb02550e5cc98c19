import type { ClusterColumn, Look } from '../protocol.js';
import { type ClusterBits, NONE, bitOf } from './cluster-bits.js';
import { rankOf } from './looks.js';
import { labelOf } from './search.js';
import type { PageView } from './url-state.js';

/** A column of the grid: one cluster or, when grouped by a label, all clusters with the same value of it. */
export interface GridColumn {
  readonly title: string;
  /** The worst state of the column's clusters, whichever rows are shown. */
  readonly look: Look;
  readonly bits: ClusterBits;
  /** Absent for a group. `index` is the cluster's place in the snapshot. */
  readonly cluster?: ClusterColumn & { readonly index: number };
  /** The changes that open the cluster, or the group's clusters. */
  readonly opens: Partial<PageView>;
}

export function columnsOf(
  all: readonly ClusterColumn[],
  shown: ClusterBits,
  { by }: Pick<PageView, 'by'>,
): GridColumn[] {
  const columns = new Map<string, GridColumn>();
  for (const [index, cluster] of all.entries()) {
    const { name, state } = cluster;
    const bit = bitOf(index);
    if ((shown & bit) === NONE) continue;
    if (!by) {
      columns.set(name, {
        title: name,
        look: state,
        bits: bit,
        cluster: { ...cluster, index },
        opens: { cluster: name },
      });
      continue;
    }
    const value = labelOf(cluster, by);
    const { look = state, bits = NONE } = columns.get(value) ?? {};
    columns.set(value, {
      title: value || `no ${by}`,
      look: rankOf(state) < rankOf(look) ? state : look,
      bits: bits | bit,
      opens: { by: '', clusters: `${by}=${value}` },
    });
  }
  return [...columns.values()];
}
