import { type Diagnostic, warningAt } from '../../../api/diagnostics.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { ChartHold } from '../../../api/source/builds.js';
import { chartOf } from '../../../api/source/chart.js';
import { groupBy } from '../../../base/collections.js';
import { suspensionGate } from '../../gates/suspension.js';
import type { PassContext } from '../../model/context.js';
import { defineGate } from '../../model/gate.js';
import { workManifest } from '../../model/manifests.js';
import type { PendingChanges } from '../../model/pending-changes.js';
import { clustersWithVariant } from '../../place/template-filters.js';
import { hookGate } from './hook-gate.js';

export const chartRenderGate = defineGate({
  name: 'ChartRender',
  summary: "Keeps a Chart's resources as they are on the clusters for which the Chart is not rendered.",
  reasons: {
    AwaitingCapabilities: "The chart reads the cluster's version or APIs, and the cluster has not reported them.",
    HelmFailed: 'Helm cannot render the chart for this cluster, for example because the cluster is too old for it.',
    UnknownVariable: "The Chart's values use a cluster variable that this cluster has no value for.",
  },
  after: [suspensionGate],
  before: [hookGate],
  check(resources, context) {
    const { chartHolds = [] } = context.source;
    if (chartHolds.length === 0) return {};
    const byChart = groupBy(
      resources.flatMap((pending) => [...chartsOf(pending)].map((chart) => ({ chart, pending }))),
      ({ chart }) => chart,
    );
    const membersOf = ({ chart }: ChartHold): PendingChanges[] => byChart.get(chart)?.map((each) => each.pending) ?? [];
    return { diagnostics: chartHolds.flatMap((hold) => holdChart(hold, membersOf(hold), context)) };
  },
});

/** Several Charts may share an object. */
const chartsOf = ({ wanted, before }: PendingChanges): Set<string | undefined> =>
  new Set([...wanted, ...before].map((group) => chartOf(workManifest(group))));

function holdChart(hold: ChartHold, members: readonly PendingChanges[], { source, fleet }: PassContext): Diagnostic[] {
  const { chart, clusters, reason, message, location } = hold;
  const writtenFor = ({ key }: PendingChanges): ClusterSet => {
    const template = source.templates.get(key);
    return template ? clustersWithVariant(template, fleet).intersect(clusters) : ClusterSet.EMPTY;
  };
  const placed = members.filter(({ binding }) => !binding.everywhere);
  const wantedOn = clustersOf(placed.flatMap(({ wanted }) => wanted));
  // A policy that no longer sends the Chart to a cluster still removes it from there.
  const dismissed = ClusterSet.union(placed.map(writtenFor)).minus(wantedOn);
  const held: ClusterSet[] = [];
  for (const pending of members) {
    for (const change of pending.changes) {
      const group = change.to ?? change.from;
      if (!group || chartOf(workManifest(group)) !== chart) continue;
      // An object that the stand-in lacks may be one that the cluster's own render would have.
      const on = change.to ? clusters : clusters.minus(writtenFor(pending)).minus(dismissed);
      pending.hold(change, chartRenderGate.wait(reason, on, message));
      if (!pending.binding.everywhere) held.push(change.clusters.intersect(on));
    }
  }
  const all = ClusterSet.union(held);
  if (reason === 'AwaitingCapabilities' || all.size === 0) return [];
  return [warningAt(location, reason, `Held on ${all.toString()}. ${message}.`)];
}
