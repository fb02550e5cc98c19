import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Ledger, Member } from '../../api/ledger/ledger.js';
import {
  type ClusterAccess,
  GATEWAY_REPO,
  agentKeysOf,
  defaultPushesPerMinute,
} from '../../api/protocol/cluster-access.js';
import {
  GATEWAY_HEARTBEAT_SECONDS,
  type HeartbeatSettings,
  chosenHeartbeat,
  derivedHeartbeat,
} from '../../api/protocol/heartbeat-period.js';
import type { Report } from '../../api/protocol/report.js';
import { comparePositions } from '../../api/protocol/work.js';
import type { Cluster } from '../../api/source/cluster.js';
import type { Source } from '../../api/source/source.js';
import { groupBy } from '../../base/collections.js';
import { parseDuration } from '../../base/duration.js';
import { compareText, digest } from '../../base/json.js';
import type { Grants } from '../model/requests.js';
import { clustersSharingRepository } from '../render/sealable.js';
import { type MoveContext, heartbeatWhileMoving, nextRepo, repoWhileLeaving } from './moves/next-repo.js';

/** A cluster is silent once it has missed this many heartbeats in a row. */
export const MISSED_HEARTBEATS = 4;

/** What the hub has seen of a cluster's heartbeats. */
export interface HeartbeatState {
  /** The commit that the heartbeat ref points to. A cluster of the gateway has none. */
  readonly commit: string | undefined;
  /** The serial number of that commit, if it is signed. */
  readonly serial?: number;
  /** The hub has watched for a heartbeat in vain for `MISSED_HEARTBEATS` periods. */
  readonly silent: boolean;
  /** The cluster has missed a heartbeat or two and may be about to fall silent, or it has only just come back. */
  readonly late?: boolean;
  /** For how long this hub has itself seen the cluster be silent. */
  readonly silentForMs?: number;
  /** No heartbeat has confirmed the cluster's report since this hub started, or last failed to read the repository. */
  readonly unconfirmed?: boolean;
  /** The cluster is sending heartbeats again after a silence, but has not yet done so for long enough to be trusted. */
  readonly returning?: boolean;
  /** For a Silent cluster of the gateway: it has been sending heartbeats again for long enough to be trusted. */
  readonly isBack?: boolean;
  /** For a silent cluster of the gateway: the wall-clock time of its last heartbeat, if this hub has had one. */
  readonly heardAt?: number;
  /** The gateway may have acknowledged a newer report than the one at hand, and lost it. */
  readonly mayHaveLostReport?: boolean;
}

/**
 * Keeps only the reports in which the agent has accepted a work commit of this fleet and of the cluster's current
 * membership. So a cluster that leaves and joins again starts without a status.
 */
export function currentReports(
  { fleetId, epoch, members }: Pick<Ledger, 'fleetId' | 'epoch' | 'members'>,
  reports: ReadonlyMap<string, Report>,
): Map<string, Report> {
  return new Map(
    [...reports].filter(([name, { accepted }]) => {
      const member = members.get(name);
      if (!member || accepted?.fleetId !== fleetId || accepted.cluster !== name) return false;
      return (
        // mutant: same-membership
        accepted.membershipId === member.membershipId &&
        // mutant: since-joining
        comparePositions(accepted, { epoch, sequence: member.since }) >= 0
      );
    }),
  );
}

/**
 * A cluster's heartbeat period. Unless an annotation on the Cluster sets it, it is chosen so that the heartbeats of all
 * `clusterCount` clusters together use half of the pushes per minute that the git host allows.
 */
function heartbeatOf(cluster: Cluster, clusterCount: number, pushesPerMinute: number): HeartbeatSettings {
  const chosen = parseDuration(cluster.annotations[ANNOTATIONS.heartbeat] ?? '');
  return chosen ? chosenHeartbeat(chosen / 1000) : derivedHeartbeat((2 * 60 * clusterCount) / pushesPerMinute);
}

function gatewayHeartbeatOf(cluster: Cluster): HeartbeatSettings {
  const chosen = parseDuration(cluster.annotations[ANNOTATIONS.heartbeat] ?? '');
  return chosenHeartbeat(chosen ? chosen / 1000 : GATEWAY_HEARTBEAT_SECONDS);
}

export function heartbeatSeconds(cluster: Cluster, clusterCount: number, pushesPerMinute: number): number {
  return heartbeatOf(cluster, clusterCount, pushesPerMinute).heartbeatSeconds;
}

interface MembershipInputs {
  readonly ledger: Ledger;
  readonly source: Pick<Source, 'clusters' | 'fleet'>;
  readonly reports: ReadonlyMap<string, Report>;
  readonly heartbeatStates: ReadonlyMap<string, HeartbeatState>;
  readonly grants: Grants;
  readonly moveEvidence?: MoveContext['evidence'];
  /** The URL of the source repository. */
  readonly repo: string | undefined;
  readonly now?: number;
}

/**
 * Adds the source's new Clusters, marks the removed ones as leaving, and drops those that an approval says to forget.
 */
export function nextMembers(inputs: MembershipInputs): Map<string, Member> {
  const { ledger, source, heartbeatStates, grants, repo } = inputs;
  const current = currentReports(ledger, inputs.reports);
  const observed = (member: Member): Member =>
    withLiveness(member, current.has(member.name), heartbeatStates.get(member.name), inputs.now);
  const members = new Map<string, Member>();
  const moves = moveContextOf(inputs, current);
  const located = source.clusters.map((cluster) => ({
    cluster,
    access: { agentKeys: agentKeysOf(cluster), ...nextRepo(cluster, ledger.members.get(cluster.name), moves) },
  }));
  const byRepo = groupBy(located, ({ access }) => access.stateRepo);
  for (const { cluster, access } of located) {
    const { name } = cluster;
    const pushesPerMinute = source.fleet.pushesPerMinute ?? defaultPushesPerMinute(access.stateRepo ?? repo);
    const heartbeat =
      access.stateRepo === GATEWAY_REPO
        ? gatewayHeartbeatOf(cluster)
        : heartbeatOf(cluster, byRepo.get(access.stateRepo)?.length ?? 1, pushesPerMinute);
    const isChosen = cluster.annotations[ANNOTATIONS.heartbeat] !== undefined;
    const known = ledger.members.get(name);
    const member = known && !known.leaving ? observed(known) : newMembership(name, ledger);
    members.set(name, { ...member, ...access, ...heartbeatWhileMoving(access, known, { usual: heartbeat, isChosen }) });
  }
  for (const [name, member] of ledger.members) {
    if (members.has(name) || grants.forget.has(name)) continue;
    const leaving = {
      ...member.leaving,
      ...(grants.clusters.has(name) && { approved: true }),
      ...(grants.keepWorkloads.has(name) && { keepWorkloads: true }),
    };
    members.set(name, { ...observed(member), ...repoWhileLeaving(member, moves), leaving });
  }
  return new Map([...members].sort(([a], [b]) => compareText(a, b)));
}

function moveContextOf(inputs: MembershipInputs, reports: ReadonlyMap<string, Report>): MoveContext {
  const { ledger, source, heartbeatStates, moveEvidence, repo = '', now = 0 } = inputs;
  let shared: ClusterSet | undefined;
  return {
    ledger,
    fleet: source.fleet,
    reports,
    evidence: moveEvidence,
    isFresh: (cluster) => !heartbeatStates.get(cluster)?.unconfirmed && !heartbeatStates.get(cluster)?.late,
    isShared: (cluster) => (shared ??= clustersSharingRepository([...ledger.members.values()])).has(cluster),
    repo,
    now,
  };
}

/**
 * The member record for a cluster that joins. A cluster that comes back while it is still leaving keeps its membership
 * id, so that its agent still owns its objects. But one that left with `keepWorkloads` gets a new id, which makes the
 * agent orphan its old objects: an agent that had missed that setting would otherwise delete them.
 */
function newMembership(name: string, ledger: Ledger): Omit<Member, keyof ClusterAccess | keyof HeartbeatSettings> {
  const known = ledger.members.get(name);
  const since = ledger.sequence + 1;
  const keptId = known?.leaving?.keepWorkloads ? undefined : known?.membershipId;
  const membershipId = keptId ?? digest([ledger.fleetId, name, ledger.epoch, since]);
  const hadWorks = keptId === undefined ? undefined : mayHaveHadWorks(known);
  return { name, membershipId, since, liveness: 'NeverReported', hadWorks };
}

/**
 * Whether the cluster may already be running Works: it was given some, or it has reported before. Stored as `hadWorks`
 * when a recovery or a new join resets the member's liveness to `NeverReported`.
 */
export function mayHaveHadWorks(member: Member | undefined): true | undefined {
  return (member && (member.hadWorks || member.liveness !== 'NeverReported')) || undefined;
}

/**
 * Whether missing heartbeats can make a cluster silent. A cluster that is still being set up is not expected to send
 * any. But one that has been given Works and has a heartbeat ref has had an agent, so heartbeats are expected even if
 * it has not reported since a recovery or a new join.
 */
export function expectsHeartbeats({ liveness, hadWorks }: Member, heartbeat: string | undefined): boolean {
  return liveness !== 'NeverReported' || /* mutant: had-works */ (hadWorks === true && heartbeat !== undefined);
}

function hasResumed({ lastHeartbeat }: Member, heartbeat: HeartbeatState | undefined): boolean {
  const { commit, returning, isBack } = heartbeat ?? {};
  return isBack ?? (commit !== undefined && commit !== lastHeartbeat && !returning);
}

/** What the ledger keeps of a silent cluster's last heartbeat. The gateway leaves no heartbeat ref to read it from. */
function lastHeard(member: Member, heartbeat: HeartbeatState | undefined, now?: number): Partial<Member> {
  const { commit, serial, heardAt, silentForMs = 0 } = heartbeat ?? {};
  const isTimed = heartbeat && member.stateRepo === GATEWAY_REPO && now !== undefined;
  const silentSince = isTimed ? Math.round(now - silentForMs) : undefined;
  return { lastHeartbeat: commit, lastSerial: serial, lastHeardAt: heardAt, silentSince };
}

function withLiveness(member: Member, hasReported: boolean, heartbeat?: HeartbeatState, now?: number): Member {
  if (member.liveness === 'Silent' && !hasResumed(member, heartbeat)) return member;
  const hasNeverReported = !hasReported && (member.liveness === 'NeverReported' || member.hadWorks === true);
  const hadWorks = hasNeverReported ? member.hadWorks : undefined;
  if (heartbeat?.silent && (!hasNeverReported || hadWorks))
    return { ...member, liveness: 'Silent', hadWorks, ...lastHeard(member, heartbeat, now) };
  const liveness = hasNeverReported ? 'NeverReported' : 'Reporting';
  return { ...member, liveness, hadWorks, ...lastHeard(member, undefined) };
}
