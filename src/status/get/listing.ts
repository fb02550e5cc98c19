import type { ResourceRef } from '../../api/kubernetes/identity.js';
import { expandSource } from '../../decide/pipeline.js';
import { chartRows } from '../features/charts.js';
import { quotaRows } from '../features/quotas.js';
import { rolloutRows } from '../features/rollouts.js';
import { scalerRows } from '../features/scaling.js';
import { ClusterStates } from '../objects/cluster-states.js';
import { bindingRows } from './bindings.js';
import { clusterRows } from './clusters.js';
import { deletionRows } from './deletions.js';
import { LIST_WORDS, type ListName, resolveKind, resolveList } from './kind-names.js';
import type { ListRow, ListingContext, ListingInputs } from './row.js';
import { templateRows } from './templates.js';
import { workRows } from './works.js';

const isNamespaced = ({ namespace }: ResourceRef): boolean => namespace !== undefined;

const ROWS_OF: Record<ListName, (context: ListingContext) => ListRow[]> = {
  clusters: clusterRows,
  bindings: (context) => bindingRows(context, () => true),
  resourcebindings: (context) => bindingRows(context, isNamespaced),
  clusterresourcebindings: (context) => bindingRows(context, ({ namespace }) => !namespace),
  works: workRows,
  deletions: deletionRows,
  federatedresourcequotas: quotaRows,
  charts: chartRows,
  rollouts: rolloutRows,
  cronfederatedhpas: scalerRows,
};

export function listingContext(inputs: ListingInputs): ListingContext {
  // Show the source as the hub sees it: with the replica counts that CronFederatedHPAs have set, and with the Jobs that
  // the hub has created for CronJobs.
  const source = expandSource(inputs.source, inputs.fleet.ledger, inputs.interpreter);
  return { ...inputs, source, states: new ClusterStates(inputs, inputs.now, inputs.cluster) };
}

/** All the rows for `gitmada get WORD`, before any filter by name, namespace or label. */
export function listRows(word: string, inputs: ListingInputs): ListRow[] {
  const context = listingContext(inputs);
  const list = resolveList(word);
  return list ? ROWS_OF[list](context) : templateRows(resolveKind(word, context.source, LIST_WORDS), context);
}
