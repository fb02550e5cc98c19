import type { Manifest } from '../../../api/kubernetes/identity.js';
import type { ChartValues } from '../../../api/ledger/chart-values.js';
import type { ReleasedGroup } from '../../../api/ledger/ledger.js';
import { valuesIdsIn, valuesIdsOf } from '../../../api/protocol/work-contents.js';
import type { WorkFile } from '../../../api/protocol/work.js';
import { chartOf } from '../../../api/source/chart.js';
import type { Source } from '../../../api/source/source.js';
import { ensure } from '../../../base/collections.js';
import { stringAt } from '../../../base/json.js';
import type { Interpreter } from '../../../kinds/interpreter.js';
import type { PassContext } from '../../model/context.js';
import { primaryManifest, workManifest } from '../../model/manifests.js';
import type { PendingChanges } from '../../model/pending-changes.js';
import type { WorkChange } from '../../model/work-changes.js';
import { sameRevision } from '../../render/rescale.js';
import { deleteHookIds } from './delete-hooks.js';

/** The values that a Chart's pending changes need on one cluster. */
export interface Need {
  /** Values ids that some object is about to get. */
  readonly gained: Set<string>;
  /** Values ids that a changing object has already. */
  readonly kept: Set<string>;
  readonly works: WorkFile[];
}

/**
 * Two Charts may render one object for different clusters, so this goes by the change. A Job that the hub fired for a
 * Chart's CronJob belongs to that Chart.
 */
export function chartOfChange({ key }: PendingChanges, { from, to }: WorkChange, source: Source): string | undefined {
  const cronJob = source.templates.get(key)?.firedBy;
  const group = to ?? from;
  return group && chartOf(cronJob ? primaryManifest(cronJob) : workManifest(group));
}

export function changesOf(chart: string, pending: PendingChanges, source: Source): WorkChange[] {
  return pending.changes.filter((change) => chartOfChange(pending, change, source) === chart);
}

/** By cluster. A cluster whose changes involve no token has no entry. */
export function needsOf(
  chart: string,
  members: readonly PendingChanges[],
  { source, interpreter, ledger }: PassContext,
): Map<string, Need> {
  // A removed Chart cannot be rendered again, so its delete hooks take the values that there are.
  const ofRemoved = deleteHookIds(ledger).filter(
    (hook) => hook.chart === chart && !source.releases?.some((each) => each.chart === chart),
  );
  const needs = new Map<string, Need>();
  for (const pending of members) {
    for (const { clusters, from, to } of changesOf(chart, pending, source)) {
      if (!to) continue;
      const ids = [...valuesIdsOf(to.work), ...hooksOf(pending.key, to, source).flatMap(valuesIdsIn)];
      if (ids.length === 0 || !isNewRevision(from, to, interpreter)) continue;
      const had = [...(from ? valuesIdsOf(from.work) : []), ...ofRemoved.map(({ id }) => id)];
      for (const cluster of clusters.names) {
        const need = ensure(needs, cluster, (): Need => ({ gained: new Set(), kept: new Set(), works: [] }));
        for (const id of ids) (had.includes(id) ? need.kept : need.gained).add(id);
        need.works.push(to.work);
      }
    }
  }
  return needs;
}

/** A placed Job keeps its spec, but the tokens in its metadata follow the Chart. */
export function isNewRevision(from: ReleasedGroup | undefined, to: ReleasedGroup, interpreter: Interpreter): boolean {
  if (!from || !sameRevision(from, to, interpreter)) return true;
  return valuesIdsOf(to.work).some((id) => !valuesIdsOf(from.work).includes(id));
}

/**
 * The hooks that a Chart's record starts. Their Jobs are made later, one by one, and an upgrade must not begin unless
 * it can get past them all.
 */
function hooksOf(key: string, record: ReleasedGroup, source: Source): Manifest[] {
  const revisionIn = (manifest: Manifest): string | undefined => stringAt(manifest, 'data', 'revision');
  const variant = source.templates
    .get(key)
    ?.variants.find(({ hooks, manifest }) => hooks && revisionIn(manifest) === revisionIn(workManifest(record)));
  return variant?.hooks?.map(({ manifest }) => manifest) ?? [];
}

export function lackedIds({ gained, kept }: Need, values: ChartValues | undefined): string[] {
  const isLacked = (id: string): boolean => {
    const revision = values?.revisions.find((each) => each.id === id);
    return !revision || (revision.isSuperseded === true && gained.has(id));
  };
  return [...new Set([...gained, ...kept])].filter(isLacked).sort();
}
