import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import type { Ledger, Member } from '../../../api/ledger/ledger.js';
import type { FormerRepo, MoveEvidence, RepoMove } from '../../../api/ledger/repo-move.js';
import { GATEWAY_REPO, agentKeysOf, movesByItself, stateRepoOf } from '../../../api/protocol/cluster-access.js';
import { type HeartbeatSettings, chosenHeartbeat } from '../../../api/protocol/heartbeat-period.js';
import type { Report } from '../../../api/protocol/report.js';
import type { Cluster } from '../../../api/source/cluster.js';
import type { FleetSettings } from '../../../api/source/source.js';
import { obstacleTo, unclaimedJobOn } from './obstacles.js';

/** An agent may take a few of its polls to notice the switch, and until then its heartbeats go unheard. */
const SHORTEST_ARRIVAL_PERIOD_SECONDS = 60;

/** The fields of a member that say where its refs are. */
export type MemberRepo = Pick<Member, 'stateRepo' | 'gatewayUrl' | 'move' | 'movedFrom'>;

export interface MoveContext {
  readonly ledger: Pick<Ledger, 'bindings' | 'sequence'>;
  readonly fleet: FleetSettings;
  /** Only the reports of current memberships. */
  readonly reports: ReadonlyMap<string, Report>;
  readonly evidence: ReadonlyMap<string, MoveEvidence> | undefined;
  /** Whether a heartbeat has lately vouched for the cluster's report. */
  readonly isFresh: (cluster: string) => boolean;
  readonly isShared: (cluster: string) => boolean;
  /** The URL of the source repository. */
  readonly repo: string;
  readonly now: number;
}

interface Switch {
  /** The switch rests on a fresh report in which the agent says that it is ready. */
  readonly isOnReport: boolean;
}

/** Takes a cluster one step towards the state repository that the source names. `known` is absent for a new cluster. */
export function nextRepo(cluster: Cluster, known: Member | undefined, context: MoveContext): MemberRepo {
  const next = stepTowards(cluster, known, context);
  const gatewayUrl = next.stateRepo === GATEWAY_REPO ? (context.fleet.gateway ?? known?.gatewayUrl) : undefined;
  return { move: undefined, movedFrom: undefined, ...next, gatewayUrl };
}

/** A cluster that is leaving the fleet stays where it is. */
export function repoWhileLeaving(member: Member, context: MoveContext): MemberRepo {
  return { move: undefined, movedFrom: nextFormerRepo(member, context) };
}

/**
 * A member keeps its old, longer period until it has reported from its new repository. So the clusters that leave first
 * do not shorten the period of those that stay, whose work branches would all have to be pushed in time.
 */
export function heartbeatWhileMoving(
  { move, movedFrom }: MemberRepo,
  known: Member | undefined,
  { usual, isChosen }: { usual: HeartbeatSettings; isChosen: boolean },
): HeartbeatSettings {
  if (!movedFrom || movedFrom.isConfirmed) {
    const keeps = move?.to === GATEWAY_REPO && known && known.heartbeatSeconds > usual.heartbeatSeconds;
    return keeps && !isChosen ? { heartbeatSeconds: known.heartbeatSeconds, takesTurns: known.takesTurns } : usual;
  }
  const seconds = Math.max(known?.heartbeatSeconds ?? 0, SHORTEST_ARRIVAL_PERIOD_SECONDS);
  return seconds > usual.heartbeatSeconds ? chosenHeartbeat(seconds) : usual;
}

function stepTowards(cluster: Cluster, known: Member | undefined, context: MoveContext): MemberRepo {
  const wanted = stateRepoOf(cluster, context.fleet);
  if (!known) return { stateRepo: wanted };
  const movedFrom = nextFormerRepo(known, context);
  const stays = { stateRepo: known.stateRepo, movedFrom };
  if (wanted === known.stateRepo) return stays;
  if (!movesByItself(known.stateRepo, wanted)) return { stateRepo: wanted, movedFrom };

  if (isRevertedEarly(cluster, movedFrom, wanted)) return switched(known, wanted, context, { isOnReport: false });
  const move = offered(known, wanted, context);
  // One move at a time, and not in the decision that offers it, since the hub has yet to look at the new repository.
  const isDue = known.move?.sequence === move.sequence && (movedFrom?.isConfirmed ?? !movedFrom);
  const how = isDue ? howToSwitch(cluster, { ...known, move }, context) : undefined;
  return how ? switched(known, wanted, context, how) : { ...stays, move };
}

export const isMoveForced = ({ annotations }: Cluster): boolean => annotations[ANNOTATIONS.move] === 'Now';

/**
 * Whether to go straight back, because the agent has not reported from its new repository and may never get there. One
 * that did not ask for the switch from the old repository may not know that address, and gets an offer instead.
 */
function isRevertedEarly(cluster: Cluster, movedFrom: FormerRepo | undefined, wanted: string | undefined): boolean {
  if (!movedFrom || movedFrom.isConfirmed || movedFrom.repo !== wanted) return false;
  return movedFrom.lastAccepted === undefined || isMoveForced(cluster);
}

/** Undefined while the member must stay. */
function howToSwitch(cluster: Cluster, known: Member & { move: RepoMove }, context: MoveContext): Switch | undefined {
  const { name } = known;
  const evidence = context.evidence?.get(name);
  const obstacle = obstacleTo({ ...known, agentKeys: agentKeysOf(cluster) }, context.reports.get(name), context.ledger);
  if (!evidence?.canReadTarget || obstacle?.reason === 'MoveNeedsKeys') return undefined;
  if (!obstacle && context.isFresh(name)) return { isOnReport: true };
  return evidence.isAgentWaiting || isMoveForced(cluster) ? { isOnReport: false } : undefined;
}

function offered({ name, move }: Member, to: string | undefined, context: MoveContext): RepoMove {
  const { fleet, ledger, now, repo } = context;
  const url = (to === GATEWAY_REPO ? fleet.gateway : to) ?? repo;
  const sequence = ledger.sequence + 1;
  if (!move || move.to !== to) return { to, url, sequence, since: now, wasShared: context.isShared(name) || undefined };
  const canRead = context.evidence?.get(name)?.canReadTarget ?? !move.isUnreadable;
  // Hubs and previews may spell the source repository's URL differently, so the first spelling stays.
  const hasNewUrl = to !== undefined && url !== move.url;
  return { ...move, ...(hasNewUrl && { url, sequence }), isUnreadable: !canRead || undefined };
}

function switched(known: Member, to: string | undefined, context: MoveContext, { isOnReport }: Switch): MemberRepo {
  const { ledger, reports, now } = context;
  const report = reports.get(known.name);
  const { published, unreported = [] } = context.evidence?.get(known.name) ?? {};
  const likely = [report?.accepted?.ledgerCommit, published, ...unreported];
  const movedFrom: FormerRepo = {
    repo: known.stateRepo,
    sequence: ledger.sequence + 1,
    since: now,
    mustClose: /* mutant: move-closes-old */ unclaimedJobOn(known.name, ledger, report) !== undefined || undefined,
    lastAccepted: isOnReport ? undefined : [...new Set(likely.filter((each) => each !== undefined))],
  };
  return { stateRepo: to, movedFrom };
}

function nextFormerRepo(
  { name, movedFrom }: Member,
  { ledger, reports, evidence }: MoveContext,
): FormerRepo | undefined {
  if (!movedFrom) return undefined;
  const { repo, sequence, since, isConfirmed } = movedFrom;
  if (isConfirmed) return evidence?.get(name)?.areOldRefsGone ? undefined : movedFrom;
  const report = reports.get(name);
  if (report?.accepted && report.accepted.sequence >= sequence) return { repo, sequence, since, isConfirmed: true };
  const mustClose = movedFrom.mustClose && unclaimedJobOn(name, ledger, report) !== undefined;
  return { ...movedFrom, mustClose: mustClose || undefined };
}
