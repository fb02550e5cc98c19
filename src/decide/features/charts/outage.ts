// A hub may be unable to render a Chart of the commit that the fleet is already on, for example after it has restarted
// without its cache while the chart repository is down. It then leaves that Chart's resources as they are, and goes on
// deciding about the others.
import { type ResourceKey, describeResource } from '../../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf, restrictGroups } from '../../../api/ledger/cluster-set.js';
import type { Binding, Ledger } from '../../../api/ledger/ledger.js';
import { chartOf } from '../../../api/source/chart.js';
import type { Source } from '../../../api/source/source.js';
import { deletionApprovalGate } from '../../gates/deletion-approval.js';
import type { PassContext } from '../../model/context.js';
import type { BindingTarget } from '../../model/desired-binding.js';
import { workManifest } from '../../model/manifests.js';
import { renderWaits } from '../../model/render-errors.js';
import { withoutSuspensionMarks } from '../../model/suspension.js';
import { defineWaits } from '../../model/waits.js';

export const chartOutageWaits = defineWaits({
  name: renderWaits.name,
  summary: 'A Chart that was rendered before cannot be rendered at present.',
  reasons: {
    ChartUnavailable: "The hub cannot get the chart, so the Chart's resources stay as they are.",
  },
});

/**
 * Drops the templates that may be wrong because a Chart cannot be rendered. There are two cases. The ledger was decided
 * from the same commit, so a template without a binding must have been read differently this time, as happens to a
 * custom resource whose CRD is in the missing Chart. And a template with a released Work from the missing Chart now
 * lacks the variant that the Chart supplied.
 */
export function withoutUnavailableCharts(source: Source, { bindings }: Ledger): Source {
  const { unavailableCharts: charts } = source;
  if (!charts) return source;
  const isIntact = ({ released, users = [] }: Binding): boolean =>
    released.every((group) => !charts.has(chartOf(workManifest(group)) ?? '')) &&
    users.every(({ name }) => !charts.has(name));
  const intact = [...source.templates].filter(([key]) => {
    const binding = bindings.get(key);
    return binding && isIntact(binding);
  });
  return { ...source, templates: new Map(intact) };
}

/**
 * While a Chart cannot be rendered, a resource that is missing from the source may just be one of that Chart's. So each
 * such resource gets a target that keeps its current Works, instead of being deleted.
 */
export function frozenByOutage({ source, ledger, fleet }: PassContext): Map<ResourceKey, BindingTarget> {
  const { unavailableCharts, templates } = source;
  if (!unavailableCharts) return new Map();
  // A Job that the hub created from a CronJob (`firedBy`) is not frozen if that CronJob is still there. Its template is
  // missing because the CronJob has deleted the Job, and not because of the Chart.
  const missing = [...ledger.bindings].filter(
    ([key, { removed, firedBy = '' }]) => !templates.has(key) && !removed && !templates.has(firedBy),
  );
  return new Map(missing.map(([key, binding]) => [key, frozenTarget(binding, [...unavailableCharts], fleet.all)]));
}

function frozenTarget(previous: Binding, charts: readonly string[], present: ClusterSet): BindingTarget {
  const { released, granted, vacated, move, recreateGrants, ...binding } = previous;
  const wanted = restrictGroups(withoutSuspensionMarks(released), present);
  const message = `${describeResource(binding.resource)} stays as it is while Chart ${charts.join(' and ')} cannot be rendered. Check that the hub can reach the chart's repository`;
  const waits = [
    // After the outage, the gates read these waits in order to keep holding the same deletions.
    ...restrictGroups(binding.waits, present).filter((wait) => deletionApprovalGate.matches(wait)),
    chartOutageWaits.wait('ChartUnavailable', clustersOf(wanted), message),
  ];
  const schedule = binding.schedule && {
    ...binding.schedule,
    assignments: restrictGroups(binding.schedule.assignments, present),
  };
  return {
    binding: { ...binding, schedule, target: restrictGroups(binding.target, present), waits },
    wanted,
    previous,
  };
}
