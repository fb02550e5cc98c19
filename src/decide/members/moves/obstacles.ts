import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import { type Ledger, type Member, objectKeyOf } from '../../../api/ledger/ledger.js';
import type { RepoMove } from '../../../api/ledger/repo-move.js';
import { hasFeature } from '../../../api/protocol/agent-features.js';
import { GATEWAY_REPO } from '../../../api/protocol/cluster-access.js';
import type { Report } from '../../../api/protocol/report.js';
import { cachedPerObject } from '../../model/derived.js';

/** Why a member cannot be switched to its new repository yet. */
export type MoveObstacle =
  | { readonly reason: 'MoveNeedsKeys' | 'MoveNeedsHubAccess' | 'MoveNeedsUpgrade' | 'MoveAwaitsAgent' }
  | { readonly reason: 'MoveBlocked'; readonly problem: string }
  | { readonly reason: 'MoveAwaitsJob'; readonly job: ResourceKey };

export function obstacleTo(
  { name, agentKeys, liveness, move }: Member & { readonly move: RepoMove },
  report: Report | undefined,
  ledger: Pick<Ledger, 'bindings'>,
): MoveObstacle | undefined {
  if (move.to === GATEWAY_REPO && !agentKeys) return { reason: 'MoveNeedsKeys' };
  if (move.isUnreadable) return { reason: 'MoveNeedsHubAccess' };
  if (report && !hasFeature(report, 'Gateway')) return { reason: 'MoveNeedsUpgrade' };
  const isAnswered = report?.move?.url === move.url && (report.accepted?.sequence ?? 0) >= move.sequence;
  if (!isAnswered || liveness !== 'Reporting') return { reason: 'MoveAwaitsAgent' };
  if (report.move.problem !== undefined) return { reason: 'MoveBlocked', problem: report.move.problem };
  const job = unclaimedJobOn(name, ledger, report);
  return job === undefined ? undefined : { reason: 'MoveAwaitsJob', job };
}

const releasedShares = cachedPerObject((bindings: Ledger['bindings']) =>
  [...bindings.values()].flatMap((binding) =>
    binding.released.flatMap((group) => {
      const { share } = group.work.work;
      return share ? [{ key: objectKeyOf(binding, group), id: share.id, clusters: group.clusters }] : [];
    }),
  ),
);

/**
 * A Job on the cluster's work branch of which its report says nothing yet. If there is none, no agent of any version can
 * start a Job from that branch that the report does not show.
 */
export function unclaimedJobOn(
  cluster: string,
  { bindings }: Pick<Ledger, 'bindings'>,
  report: Report | undefined,
): ResourceKey | undefined {
  return releasedShares(bindings).find(
    ({ key, id, clusters }) => clusters.has(cluster) && report?.works.get(key)?.share?.id !== id,
  )?.key;
}
