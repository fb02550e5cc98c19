import type { Member } from '../../api/ledger/ledger.js';
import { blockageIn } from '../../api/protocol/blockage.js';
import type { Report } from '../../api/protocol/report.js';
import type { Cluster } from '../../api/source/cluster.js';
import { formatAge } from '../../base/duration.js';
import { plural } from '../../base/words.js';
import { clusterView, readiness } from '../objects/cluster.js';
import type { Cells } from './cells.js';
import type { ListRow, ListingContext } from './row.js';

export function clusterRows(context: ListingContext): ListRow[] {
  const { fleet, source, heartbeats, cluster: only } = context;
  return source.clusters.flatMap((cluster) => {
    const member = fleet.ledger.members.get(cluster.name);
    if (!member || (only !== undefined && only !== cluster.name)) return [];
    return {
      view: clusterView(cluster, member, fleet, heartbeats.get(cluster.name)),
      cells: cellsOf(member, context),
      wide: wideCellsOf(cluster, fleet.reportOf(cluster.name)),
    };
  });
}

function cellsOf(member: Member, { fleet, heartbeats, now }: ListingContext): Cells {
  const { name } = member;
  const report = fleet.reportOf(name);
  const heartbeat = heartbeats.get(name);
  const noHeartbeat = fleet.readFailures.has(name) ? 'unknown' : 'never';
  const ready = readiness(member, fleet);
  const deletions = report?.deletions.length ? `${plural(report.deletions.length, 'deletion')} pending` : '';
  return {
    NAME: name,
    READY: ready.status,
    VERSION: report?.status.kubernetesVersion ?? '',
    HEARTBEAT: heartbeat === undefined ? noHeartbeat : `${formatAge(now - heartbeat)} ago`,
    MESSAGE: fleet.reports.get(name)?.refusal?.message ?? ready.message ?? blockageIn(report)?.message ?? deletions,
  };
}

function wideCellsOf({ spec, labels }: Cluster, report: Report | undefined): Cells {
  const nodes = report?.status.nodeSummary;
  return {
    NODES: nodes ? `${nodes.readyNum ?? 0}/${nodes.totalNum ?? 0}` : '',
    REGION: spec.region ?? '',
    AGENT: report?.agentVersion ?? '',
    LABELS: Object.entries(labels)
      .map(([key, value]) => `${key}=${value}`)
      .join(),
  };
}
