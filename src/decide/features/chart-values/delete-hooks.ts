// A Chart's delete hooks are first released after it has left the source, when it can no longer be rendered.
import { chartValuesKey } from '../../../api/ledger/chart-values.js';
import type { ClusterSet } from '../../../api/ledger/cluster-set.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { valuesIdsIn } from '../../../api/protocol/work-contents.js';
import type { PassContext } from '../../model/context.js';
import type { ValuesRequest } from '../../model/values-requests.js';

/** The values ids in the delete hooks that the ledger keeps, each with the clusters that would run them. */
export function deleteHookIds({ deleteHooks }: Ledger): { chart: string; id: string; clusters: ClusterSet }[] {
  return [...(deleteHooks?.values() ?? [])].flatMap(({ chart, groups }) =>
    groups.flatMap(({ clusters, hooks }) =>
      [...new Set(hooks.flatMap(({ manifest }) => valuesIdsIn(manifest)))].map((id) => ({ chart, id, clusters })),
    ),
  );
}

/** Asks for the values of a Chart that has tokens only in its delete hooks. Nothing waits for these. */
export function deleteHookRequests({ ledger, source, valuesOutlook }: PassContext): ValuesRequest[] {
  const hooks = (source.releases ?? []).flatMap(({ deleteHooks }) => deleteHooks);
  const current = new Set(hooks.flatMap(({ manifest }) => valuesIdsIn(manifest)));
  const isLacked = (chart: string, cluster: string, id: string): boolean => {
    const values = ledger.chartValues?.get(chartValuesKey({ chart, cluster }));
    if (!values) return true;
    return (
      valuesOutlook?.recipients.includes(values.recipient) === true && values.revisions.every((each) => each.id !== id)
    );
  };
  return deleteHookIds(ledger)
    .filter(({ id }) => current.has(id))
    .flatMap(({ chart, id, clusters }) =>
      clusters.names
        .filter((cluster) => isLacked(chart, cluster, id))
        .map((cluster) => ({ chart, cluster, ids: [id], works: [], isUrgent: false })),
    );
}
