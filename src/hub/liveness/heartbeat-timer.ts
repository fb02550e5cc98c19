// Times one cluster's heartbeats. A cluster is silent after MISSED_HEARTBEATS periods without a heartbeat (its
// threshold), and late after half of that time.
import type { Liveness, Member } from '../../api/ledger/ledger.js';
import { type HeartbeatState, MISSED_HEARTBEATS, expectsHeartbeats } from '../../decide/members/members.js';

/** A Silent cluster is trusted again after this many heartbeats in a row, so that a flapping link moves no workloads. */
const HEARTBEATS_TO_RETURN = 2;
/** The most extra time that a cluster gets after an outage of the git host. An agent may be in backoff for this long. */
const MAX_GRACE_MS = 150_000;
/**
 * While a cluster stays silent, the hub keeps testing that its repository accepts pushes, ever less often. The pause
 * between tests is this fraction of the silence so far, and at least one heartbeat period.
 */
const REPROBE_FRACTION = 1 / 30;

export interface HeartbeatTimer {
  /** The heartbeat commit at the last poll. */
  readonly commit: string | undefined;
  /** The time counted since the last heartbeat. Negative while the cluster has a grace period after a git outage. */
  readonly sinceHeartbeatMs: number;
  /** The cluster is silent once `sinceHeartbeatMs` exceeds this. */
  readonly thresholdMs: number;
  /** Heartbeats in a row since the cluster was marked Silent. */
  readonly streak: number;
  /**
   * A cluster that has recovered still counts as late for this much longer. Failover is suspended while too much of the
   * fleet is late or silent. Clusters return from such an outage one by one, and the first to return must not lift that
   * suspension, or the workloads of the others would be evicted just before they return too.
   */
  readonly probationMs: number;
  /** A new heartbeat has been seen since the hub started, or since it last failed to reach the cluster's repository. */
  readonly isConfirmed: boolean;
}

/** What one poll found for one cluster. */
export interface HeartbeatPoll {
  readonly commit: string | undefined;
  /** The time to add to `sinceHeartbeatMs`. Negative if the repository was down, which earns the cluster a grace period. */
  readonly countedMs: number;
  /** The repository could not be read, or was failing pushes, at some time since the previous poll. */
  readonly wasRepoDown: boolean;
  readonly isFirstPoll: boolean;
}

export function advanceTimer(timer: HeartbeatTimer | undefined, member: Member, poll: HeartbeatPoll): HeartbeatTimer {
  const { commit, countedMs, wasRepoDown } = poll;
  const isMarkedSilent = member.liveness === 'Silent';
  const thresholdMs = MISSED_HEARTBEATS * member.heartbeatSeconds * 1000;
  const isNewHeartbeat = timer !== undefined && timer.commit !== commit;
  const counted = timeSinceHeartbeat(timer, isNewHeartbeat || !expectsHeartbeats(member, commit), poll);
  // When the heartbeat period is shortened, restart the timer: until now the agent was following the longer period.
  const isPeriodShortened = timer !== undefined && thresholdMs < timer.thresholdMs && !isMarkedSilent;
  const sinceHeartbeatMs = isPeriodShortened ? Math.min(0, counted) : counted;
  const before = timer ?? { streak: 0, probationMs: 0, isConfirmed: false };
  return {
    commit,
    sinceHeartbeatMs,
    thresholdMs,
    streak: sinceHeartbeatMs > thresholdMs || !isMarkedSilent ? 0 : before.streak + Number(isNewHeartbeat),
    probationMs: isMarkedSilent ? thresholdMs : Math.max(0, before.probationMs - Math.max(0, countedMs)),
    isConfirmed: !wasRepoDown && (isNewHeartbeat || before.isConfirmed),
  };
}

function timeSinceHeartbeat(timer: HeartbeatTimer | undefined, restarts: boolean, poll: HeartbeatPoll): number {
  const { countedMs, wasRepoDown, isFirstPoll } = poll;
  const initial = wasRepoDown && isFirstPoll ? -MAX_GRACE_MS : 0;
  const counted = timer ? Math.max(-MAX_GRACE_MS, timer.sinceHeartbeatMs + countedMs) : initial;
  // A heartbeat first seen right after an outage may have been pushed before it, so it does not end the grace period.
  return restarts ? Math.min(0, wasRepoDown ? counted : 0) : counted;
}

/** `isDaemon` is false for `hub --once`, which cannot wait for another heartbeat and so asks for no confirmation. */
export function heartbeatStateOf(timer: HeartbeatTimer, liveness: Liveness, isDaemon: boolean): HeartbeatState {
  const { commit, sinceHeartbeatMs, thresholdMs, streak, probationMs, isConfirmed } = timer;
  const silent = sinceHeartbeatMs > thresholdMs;
  return {
    commit,
    silent,
    late: sinceHeartbeatMs > thresholdMs / 2 || (isDaemon && probationMs > 0),
    silentForMs: silent ? sinceHeartbeatMs - thresholdMs : undefined,
    unconfirmed: isDaemon && !isConfirmed,
    returning: isDaemon && liveness === 'Silent' && streak < HEARTBEATS_TO_RETURN,
  };
}

/**
 * The most time that one poll may add to the timer. It keeps a cluster from going straight from on time to silent: the
 * cluster must first be late for a whole heartbeat period, because its repository may have begun to accept pushes again
 * only a moment ago.
 */
export function maxCountableMs(timer: HeartbeatTimer | undefined): number {
  if (!timer) return Infinity;
  const { sinceHeartbeatMs, thresholdMs } = timer;
  const periodMs = thresholdMs / MISSED_HEARTBEATS;
  return sinceHeartbeatMs <= thresholdMs / 2 ? thresholdMs - periodMs - sinceHeartbeatMs : Infinity;
}

/**
 * How recently a push must have landed in the cluster's repository for the next `gapMs` to count against the cluster.
 * Undefined while the cluster is on time. At the polls that would make the cluster late or silent it is 0, which forces
 * a fresh test push.
 */
export function maxPushAgeMs(timer: HeartbeatTimer, gapMs: number, periodMs: number): number | undefined {
  const { sinceHeartbeatMs, thresholdMs } = timer;
  if (sinceHeartbeatMs + gapMs <= thresholdMs / 2) return undefined;
  const crosses = (limit: number): boolean => sinceHeartbeatMs <= limit && sinceHeartbeatMs + gapMs > limit;
  return crosses(thresholdMs / 2) || crosses(thresholdMs) ? 0 : Math.max(periodMs, sinceHeartbeatMs * REPROBE_FRACTION);
}
