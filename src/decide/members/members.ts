import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Ledger, Member } from '../../api/ledger/ledger.js';
import { accessOf, defaultPushesPerMinute, stateRepoOf } from '../../api/protocol/cluster-access.js';
import { type HeartbeatSettings, chosenHeartbeat, derivedHeartbeat } from '../../api/protocol/heartbeat-period.js';
import type { Report } from '../../api/protocol/report.js';
import { comparePositions } from '../../api/protocol/work.js';
import type { Cluster } from '../../api/source/cluster.js';
import type { FleetSettings } from '../../api/source/source.js';
import { groupBy } from '../../base/collections.js';
import { parseDuration } from '../../base/duration.js';
import { compareText, digest } from '../../base/json.js';
import type { Grants } from '../model/approvals.js';

/** A cluster is silent once this many of its heartbeats have failed to come. */
export const MISSED_HEARTBEATS = 4;

/** A cluster's heartbeat ref, and whether the hub has watched it stand still for too long. */
export interface HeartbeatState {
  readonly commit: string | undefined;
  /** The serial of that heartbeat, where it is signed. */
  readonly serial?: number;
  readonly silent: boolean;
  /** It has missed a beat or two and may be about to fall silent, or it has only just come back. */
  readonly late?: boolean;
  /** How long this hub has watched it be silent. */
  readonly silentForMs?: number;
  /** No beat has vouched for its report since this hub started, or last failed to read the repository. */
  readonly unconfirmed?: boolean;
  /** It has beaten again, but not yet for long enough to be trusted. */
  readonly returning?: boolean;
}

/** A report counts only if it answers this membership. A cluster that joins again starts without status. */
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

/** Heartbeats may use half of the host's pushes. The period doubles in steps, so few joins rewrite every work branch. */
function heartbeatOf(cluster: Cluster, clusterCount: number, pushesPerMinute: number): HeartbeatSettings {
  const chosen = parseDuration(cluster.annotations[ANNOTATIONS.heartbeat] ?? '');
  return chosen ? chosenHeartbeat(chosen / 1000) : derivedHeartbeat((2 * 60 * clusterCount) / pushesPerMinute);
}

export function heartbeatSeconds(cluster: Cluster, clusterCount: number, pushesPerMinute: number): number {
  return heartbeatOf(cluster, clusterCount, pushesPerMinute).heartbeatSeconds;
}

interface MembershipInputs {
  readonly ledger: Ledger;
  readonly clusters: readonly Cluster[];
  readonly reports: ReadonlyMap<string, Report>;
  readonly pulses: ReadonlyMap<string, HeartbeatState>;
  readonly grants: Grants;
  readonly settings: FleetSettings;
  /** The address of the source's repository. */
  readonly repo: string | undefined;
}

/** Joins the source's new Clusters, marks those that are gone as leaving, and drops those that are to be forgotten. */
export function nextMembers({
  ledger,
  clusters,
  reports,
  pulses,
  grants,
  settings,
  repo,
}: MembershipInputs): Map<string, Member> {
  const sequence = ledger.sequence + 1;
  const current = currentReports(ledger, reports);
  const members = new Map<string, Member>();
  const byRepo = groupBy(clusters, (cluster) => stateRepoOf(cluster, settings));
  for (const cluster of clusters) {
    const { name } = cluster;
    const access = accessOf(cluster, settings);
    const pushesPerMinute = settings.pushesPerMinute ?? defaultPushesPerMinute(access.stateRepo ?? repo);
    const declared = {
      ...access,
      ...heartbeatOf(cluster, byRepo.get(access.stateRepo)?.length ?? 1, pushesPerMinute),
    };
    const known = ledger.members.get(name);
    if (known && !known.leaving) {
      members.set(name, { ...withLiveness(known, current.has(name), pulses.get(name)), ...declared });
      continue;
    }
    // One that comes back before it was drained keeps its id, so that its agent still owns what it made.
    // One that was let go with its workloads does not: an agent that missed that would delete them all.
    const kept = known?.leaving?.keepWorkloads ? undefined : known?.membershipId;
    const membershipId = kept ?? digest([ledger.fleetId, name, ledger.epoch, sequence]);
    const hadWorks = kept === undefined ? undefined : mayHaveHadWorks(known);
    members.set(name, { name, membershipId, since: sequence, ...declared, liveness: 'NeverReported', hadWorks });
  }
  for (const [name, member] of ledger.members) {
    if (members.has(name) || grants.forget.has(name)) continue;
    const leaving = {
      ...member.leaving,
      ...(grants.clusters.has(name) && { approved: true }),
      ...(grants.keepWorkloads.has(name) && { keepWorkloads: true }),
    };
    members.set(name, { ...withLiveness(member, current.has(name), pulses.get(name)), leaving });
  }
  return new Map([...members].sort(([a], [b]) => compareText(a, b)));
}

/** `hadWorks`, for a member whose status is to start again. */
export function mayHaveHadWorks(member: Member | undefined): true | undefined {
  return (member && (member.hadWorks || member.liveness !== 'NeverReported')) || undefined;
}

/**
 * Whether a missing heartbeat counts against a cluster. One that is still being set up owes none. One that has Works and
 * has had an agent does, even if a recovery or a new join means that it has not reported as this member.
 */
export function expectsHeartbeats({ liveness, hadWorks }: Member, heartbeat: string | undefined): boolean {
  return liveness !== 'NeverReported' || /* mutant: had-works */ (hadWorks === true && heartbeat !== undefined);
}

function withLiveness(member: Member, reported: boolean, pulse: HeartbeatState | undefined): Member {
  const beats = pulse?.commit !== undefined && pulse.commit !== member.lastHeartbeat && !pulse.returning;
  if (member.liveness === 'Silent' && !beats) return member;
  const isUnheard = !reported && (member.liveness === 'NeverReported' || member.hadWorks === true);
  const hadWorks = isUnheard ? member.hadWorks : undefined;
  if (pulse?.silent && (!isUnheard || hadWorks))
    return { ...member, liveness: 'Silent', hadWorks, lastHeartbeat: pulse.commit, lastSerial: pulse.serial };
  const liveness = isUnheard ? 'NeverReported' : 'Reporting';
  return { ...member, liveness, hadWorks, lastHeartbeat: undefined, lastSerial: undefined };
}

/** Marks the members that these bindings give a Work before they have reported. */
export function withWorksNoted(
  members: ReadonlyMap<string, Member>,
  bindings: Ledger['bindings'],
): ReadonlyMap<string, Member> {
  const unmarked = [...members.values()].filter(({ liveness, hadWorks }) => liveness === 'NeverReported' && !hadWorks);
  let idle = ClusterSet.of(unmarked.map(({ name }) => name));
  for (const { released } of bindings.values()) {
    if (idle.size === 0) break;
    idle = idle.minus(clustersOf(released));
  }
  const marked = unmarked.filter(({ name }) => !idle.has(name));
  return new Map([...members, ...marked.map((member) => [member.name, { ...member, hadWorks: true }] as const)]);
}

/** A cluster that left is dropped once its agent has confirmed an empty work branch, and has nothing left to delete. */
export function retireMembers(
  members: ReadonlyMap<string, Member>,
  {
    ledger,
    reports,
    occupied,
    wasOccupied,
  }: Pick<MembershipInputs, 'ledger' | 'reports'> & Record<'occupied' | 'wasOccupied', ClusterSet>,
): Map<string, Member> {
  const current = currentReports(ledger, reports);
  const remaining = [...members.values()].flatMap((member) => {
    const { name, leaving, liveness } = member;
    if (!leaving || occupied.has(name)) return [member];
    if (leaving.emptied) {
      const report = current.get(name);
      return report && report.deletions.length === 0 && [...report.works].length === 0 ? [] : [member];
    }
    const neverUsed =
      liveness === 'NeverReported' &&
      /* mutant: never-had-works */ !member.hadWorks &&
      !wasOccupied.has(name) &&
      !reports.has(name);
    return neverUsed ? [] : [{ ...member, since: ledger.sequence + 1, leaving: { ...leaving, emptied: true } }];
  });
  return new Map(remaining.map((member) => [member.name, member]));
}
