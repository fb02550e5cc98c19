import { type ClusterSet, clustersOf, restrictGroups } from '../../../api/ledger/cluster-set.js';
import type { Binding, Ledger } from '../../../api/ledger/ledger.js';
import { chartOf } from '../../../api/source/chart.js';
import type { Source } from '../../../api/source/source.js';
import { encodeWork } from '../../../state/work-file.js';
import { withoutSuspensionMarks } from '../../gates/suspension.js';
import type { DesiredBinding } from '../../model/pending-changes.js';

// A hub may be unable to render a Chart of the source that the fleet is on: it has restarted without its cache while
// the chart's repository is down. It then leaves that Chart's resources as they are, and goes on with the others.

/**
 * The ledger was decided from these very files. So a template that it does not know was misread for want of the chart,
 * as is a custom resource without its CRD, and one that the chart has a part in is incomplete.
 */
export function withoutOutage(source: Source, { bindings }: Ledger): Source {
  const { unavailableCharts: charts } = source;
  if (!charts) return source;
  const whole = [...source.templates].filter(([key]) =>
    bindings.get(key)?.released.every(({ work }) => !charts.has(chartOf(work.work.manifest) ?? '')),
  );
  return { ...source, templates: new Map(whole) };
}

/** For a binding that has no template: keeps its Works, if that is due to an outage. */
export function frozenByOutage(previous: Binding, source: Source, present: ClusterSet): DesiredBinding | undefined {
  const { released, granted, vacated, move, ...binding } = previous;
  if (!source.unavailableCharts || binding.removed || source.templates.has(binding.firedBy ?? '')) return undefined;
  const wanted = restrictGroups(withoutSuspensionMarks(released, encodeWork), present);
  const message = `It stays as it is while Chart ${[...source.unavailableCharts].join(' and ')} cannot be rendered`;
  const waits = [
    // A later decision goes by these to keep holding those deletions.
    ...restrictGroups(binding.waits, present).filter(({ gate }) => gate === 'HeldDeletion'),
    { clusters: clustersOf(wanted), gate: 'RenderFailed', reason: 'ChartUnavailable', message } as const,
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
