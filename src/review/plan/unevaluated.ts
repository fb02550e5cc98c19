import { keyOf, refOf } from '../../api/kubernetes/identity.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { isChartToken } from '../../api/protocol/chart-tokens.js';
import { tokensOf } from '../../api/protocol/secrets.js';
import { chartOf, chartRef } from '../../api/source/chart.js';
import type { Source } from '../../api/source/source.js';
import { currentReports } from '../../decide/members/members.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import { rendersOf } from '../../source/helm/renders.js';
import type { PlanEffects, PlanItem } from './types.js';

/**
 * Lists the information that the plan lacked, such as missing reports. `next` is the ledger that the plan predicts, and
 * `diffs` are the manifest changes that it shows.
 */
export function unevaluated(
  { ledger, reports, unreadable, outages }: FleetState,
  source: Source,
  next: Ledger,
  diffs: PlanEffects['diffs'],
): PlanItem[] {
  const all = ClusterSet.of(source.clusters.map(({ name }) => name));
  const reporting = currentReports(next, reports);
  const where = (test: (name: string) => boolean, reason: string, message: string): PlanItem[] => {
    const clusters = all.filter(test).names;
    return clusters.length > 0 ? [{ clusters, reason, message }] : [];
  };
  const noLedger = 'The repository has no ledger yet, so everything counts as new. If a hub has run, check --repo';
  const sealed = [...new Set(diffs.map(({ resource }) => keyOf(resource)))].flatMap(
    (key) =>
      source.templates
        .get(key)
        ?.variants.find(({ manifest }) => tokensOf(manifest).some(([, token]) => !isChartToken(token))) ?? [],
  );
  const withStandIns = new Map(
    rendersOf(source).flatMap(({ chart: { namespace, name }, output }) =>
      output.hasStandIns ? [[`${namespace}/${name}`, chartRef(`${namespace}/${name}`)]] : [],
    ),
  );
  return [
    ...(ledger ? [] : [{ clusters: [], reason: 'NoLedger', message: noLedger }]),
    ...where(
      (name) => !reporting.has(name) && !unreadable.has(name) && !outages.has(name),
      'NoReport',
      'No report yet, so capacity and served APIs are unknown. Jobs, and replicas divided by capacity, wait for the first report',
    ),
    ...where(
      (name) => outages.has(name),
      'StateRepoDown',
      'The state repository cannot be read from here, so the hub may know reports that this plan lacks',
    ),
    ...where(
      (name) => unreadable.has(name),
      'UnreadableReport',
      'The status branch cannot be read, and counts as no report',
    ),
    ...where(
      (name) => next.members.get(name)?.liveness === 'Silent',
      'Silent',
      'Reports have stopped, so capacity and health are as they were last seen. A failover may come later than shown',
    ),
    ...standIns(source, diffs),
    ...sealed.map(({ manifest }) => ({
      resource: refOf(manifest),
      clusters: [],
      reason: 'Sealed',
      message:
        "The Secret's values are encrypted, and a plan has no key. Only the hub can tell whether they have changed, and whether they can be decrypted",
    })),
    ...[...withStandIns.values()].map((resource) => ({
      resource,
      clusters: [],
      reason: 'Sealed',
      message:
        "Some of the Chart's values are encrypted, and a plan has no key. Only the hub can tell whether the chart accepts them, and which of the fields shown as (encrypted) change",
    })),
  ];
}

/** A cluster that a Chart is not rendered for is shown with another render, which must not pass for its own. */
function standIns({ chartHolds = [], templates }: Source, diffs: PlanEffects['diffs']): PlanItem[] {
  return chartHolds.flatMap(({ chart, clusters }) => {
    const isOfChart = ({ resource }: PlanEffects['diffs'][number]): boolean =>
      templates.get(keyOf(resource))?.variants.some(({ manifest }) => chartOf(manifest) === chart) ?? false;
    const shown = clusters.intersect(ClusterSet.of(diffs.filter(isOfChart).flatMap((diff) => diff.clusters))).names;
    if (shown.length === 0) return [];
    const message =
      'The Chart is not rendered there yet, so the manifests shown are those of another cluster or of a default one. "gitmada render" uses the status in a Cluster\'s file';
    return { resource: chartRef(chart), clusters: shown, reason: 'NotRendered', message };
  });
}
