import { groupKindOf } from '../../../api/kubernetes/identity.js';
import type { ChartValues, ValuesRevision } from '../../../api/ledger/chart-values.js';
import { ClusterSet } from '../../../api/ledger/cluster-set.js';
import type { Ledger, ReleasedGroup } from '../../../api/ledger/ledger.js';
import { valuesIdsIn, valuesIdsOf } from '../../../api/protocol/work-contents.js';
import { chartOf } from '../../../api/source/chart.js';
import type { Source } from '../../../api/source/source.js';
import { ensure } from '../../../base/collections.js';
import type { PassContext } from '../../model/context.js';
import { cachedPerObject } from '../../model/derived.js';
import { workManifest } from '../../model/manifests.js';
import type { StageEffects } from '../../model/stage.js';
import { changesBetween } from '../../model/work-changes.js';
import { deleteHookIds } from './delete-hooks.js';
import { allOf } from './section.js';

/** How many revisions are kept that no Work uses and none has superseded, as after several failed upgrades. */
const MAX_SPARE_REVISIONS = 3;

/** Marks the revisions that clusters have moved on from, and drops the values that nothing needs any more. */
export function recordChartValues(
  { ledger, source, members }: PassContext,
  bindings: Ledger['bindings'],
): StageEffects {
  if (!ledger.chartValues) return {};
  const inUse = idsInUse(bindings, ledger);
  const moves = movesBetween(ledger.bindings, bindings, source);
  const before = [...ledger.chartValues.values()];
  const after = before.flatMap((values) => {
    const { chart, cluster } = values;
    const isUsed = ({ id }: ValuesRevision): boolean => inUse.get(id)?.has(cluster) ?? false;
    // The values outlive a failover away from the cluster, whose volumes may still hold a database with that password.
    if (
      !members.has(cluster) ||
      !(/* mutant: chart-exists */ exists(chart, source, bindings) || values.revisions.some(isUsed))
    )
      return [];
    return retained(values, moves.get(`${chart} ${cluster}`), isUsed);
  });
  const isUnchanged = after.length === before.length && after.every((each, index) => each === before[index]);
  return isUnchanged ? {} : { records: { chartValues: allOf(after) } };
}

function retained(
  values: ChartValues,
  movedTo: ReadonlySet<string> | undefined,
  isUsed: (revision: ValuesRevision) => boolean,
): ChartValues {
  const marked = values.revisions.map((each) =>
    !movedTo || movedTo.has(each.id) || each.isSuperseded ? each : { ...each, isSuperseded: true },
  );
  const spares = marked.filter((each) => !each.isSuperseded && !isUsed(each)).slice(-MAX_SPARE_REVISIONS);
  const revisions = marked.filter((each) => isUsed(each) || spares.includes(each));
  const isUnchanged = values.revisions.every((each, index) => each === revisions[index]);
  return isUnchanged ? values : { ...values, revisions };
}

function idsInUse(bindings: Ledger['bindings'], ledger: Ledger): Map<string, ClusterSet> {
  const inUse = new Map<string, ClusterSet[]>();
  for (const { id, clusters } of deleteHookIds(ledger)) ensure(inUse, id, () => []).push(clusters);
  for (const { released } of bindings.values()) {
    for (const { clusters, work } of released)
      for (const id of valuesIdsOf(work)) ensure(inUse, id, () => []).push(clusters);
  }
  return new Map([...inUse].map(([id, sets]) => [id, ClusterSet.union(sets)]));
}

/**
 * By `chartValuesKey`: the values ids that objects have just moved to. Jobs do not count: a hook that runs and fails
 * leaves the cluster with the values that it had.
 */
function movesBetween(before: Ledger['bindings'], after: Ledger['bindings'], source: Source): Map<string, Set<string>> {
  const moves = new Map<string, Set<string>>();
  for (const [key, { resource, released }] of after) {
    const old = before.get(key)?.released ?? [];
    const hasTokens = [old, released].some((groups) => groups.some(({ work }) => valuesIdsOf(work).length > 0));
    if (!hasTokens || groupKindOf(resource) === 'Job.batch') continue;
    for (const { clusters, from, to } of changesBetween(old, released)) {
      const [had, has] = [idsOf(from), idsOf(to)];
      if (!to || has.join() === had.join()) continue;
      // An object that loses its tokens does not say which revision the rest of the Chart is moving to.
      const ids = has.length > 0 ? has : idsIn(source.templates).filter((id) => !had.includes(id));
      for (const cluster of clusters.names) {
        const movedTo = ensure(moves, `${chartOf(workManifest(to))} ${cluster}`, () => new Set<string>());
        for (const id of ids) movedTo.add(id);
      }
    }
  }
  return moves;
}

const idsOf = (group: ReleasedGroup | undefined): readonly string[] => (group ? valuesIdsOf(group.work) : []);

const idsIn = cachedPerObject((templates: Source['templates']) => {
  const variants = [...templates.values()].flatMap((template) => template.variants);
  const ofCharts = variants.filter(({ manifest }) => chartOf(manifest) !== undefined);
  return ofCharts
    .flatMap((variant) => [variant, ...(variant.hooks ?? [])])
    .flatMap(({ manifest }) => valuesIdsIn(manifest));
});

const chartsIn = cachedPerObject(
  (templates: Source['templates']) =>
    new Set([...templates.values()].flatMap(({ variants }) => variants.map(({ manifest }) => chartOf(manifest)))),
);

const chartsWithWorks = cachedPerObject(
  (bindings: Ledger['bindings']) =>
    new Set([...bindings.values()].flatMap(({ released }) => released.slice(0, 1).map(workManifest).map(chartOf))),
);

/** Whether the source or some cluster has the Chart, even if it cannot be rendered at present. */
function exists(chart: string, source: Source, bindings: Ledger['bindings']): boolean {
  if (chartsIn(source.templates).has(chart) || source.unavailableCharts?.has(chart)) return true;
  return source.releases?.some((each) => each.chart === chart) === true || chartsWithWorks(bindings).has(chart);
}
