import type { Ledger, Member } from '../../api/ledger/ledger.js';
import { comparePositions } from '../../api/protocol/work.js';
import { type HeartbeatState, MISSED_HEARTBEATS } from '../../decide/members/members.js';
import type { HeardHeartbeat } from '../../gateway/repository/repository.js';
import type { GatewayReach } from './gateway-reach.js';

/** The time that agents get to reconnect to a hub that has just become active, and the most they get after an outage. */
const RECONNECT_MS = 60_000;
/** Agents wait about this long for a hub that does not answer. After that they are in backoff. */
const PATIENCE_MS = 15_000;
/** Time counts against a cluster for this many of its periods after the last proof that the gateway can be reached. */
const PROOF_PERIODS = 1.5;
/** The gateway is probed once a heartbeat is this many periods old. */
const OVERDUE_PERIODS = 1.2;
/**
 * Heartbeats count for this long without the agent's report. That covers a takeover or a slow link. But where small
 * requests pass and pushes never do, or an agent never gets to lead, the last report must not stand for ever.
 */
const LONGEST_UNREPORTED_MS = 300_000;

type Reach = Pick<GatewayReach, 'provenAt' | 'isBroken' | 'isProbeFailing' | 'unansweredMs'>;
type Position = Pick<Ledger, 'epoch' | 'sequence'>;

/** What a step of the hub has read about a cluster. */
export interface MemberReading {
  readonly member: Member;
  readonly ledger: Position;
  /** The work commit that the cluster's report says the agent has. */
  readonly accepted: Position | undefined;
  readonly isExpected: boolean;
}

/** Times the heartbeats that one cluster sends to the gateway. Times are by the hub's monotonic clock. */
export class GatewayTimer {
  heardAt = -Infinity;
  #reading: MemberReading;
  /** The time counted since the last heartbeat. Negative while the agent has time to reconnect. */
  #countedMs = -RECONNECT_MS;
  /** The time since the last heartbeat, or since this hub began to listen, whether it counts or not. */
  #quietMs = 0;
  /** The first of the heartbeats in a row for which the gateway lacked the agent's latest report. */
  #unreportedSince?: number;
  /** The first heartbeat with a current report since the cluster was marked Silent. */
  #returnedAt?: number;
  /** See `HeartbeatTimer.probationMs`. */
  #probationMs = 0;
  /** A longer period, which the agent follows until it has a work commit from after the decision `until`. */
  #formerPeriod?: { readonly ms: number; readonly until: Position };

  constructor(reading: MemberReading) {
    this.#reading = reading;
    this.follow(reading);
  }

  get member(): Member {
    return this.#reading.member;
  }

  get periodMs(): number {
    return Math.max(this.member.heartbeatSeconds * 1000, this.#formerPeriod?.ms ?? 0);
  }

  get thresholdMs(): number {
    return MISSED_HEARTBEATS * this.periodMs;
  }

  /** Negative once the cluster is silent. */
  get msUntilSilent(): number {
    return this.thresholdMs - this.#countedMs;
  }

  /**
   * Until when the cluster may be called Reporting. One that has not been heard may not, or a hub that keeps restarting
   * would show it healthy for ever. But the count of a long period must not make the whole fleet's status stale.
   */
  get watchedUntil(): number {
    const isInLongCount = this.thresholdMs > RECONNECT_MS && this.#countedMs > 0 && this.msUntilSilent >= 0;
    return this.heardAt === -Infinity && isInLongCount ? Infinity : this.heardAt + this.thresholdMs;
  }

  /** When the first heartbeat was due that a silent cluster has missed. */
  get missedAt(): number {
    return this.msUntilSilent < 0 ? this.heardAt + this.periodMs : -Infinity;
  }

  /**
   * Lateness only holds evictions back, so it goes by all the time that has passed. `lastMissedAt` is the latest
   * `missedAt` in the fleet. A cluster with a longer period that has not been heard since may be cut off by the same fault.
   */
  isLate(lastMissedAt: number): boolean {
    const isQuiet = this.#quietMs > this.thresholdMs / 2 || this.heardAt < lastMissedAt;
    return (this.#isExpected && isQuiet) || this.#probationMs > 0;
  }

  /**
   * A Silent cluster has been sending heartbeats for half a period. Counting them would not do, because an agent that
   * connects for a moment polls several times.
   */
  get isBack(): boolean {
    return this.#returnedAt !== undefined && this.heardAt - this.#returnedAt >= this.periodMs / 2;
  }

  /** Heartbeats have come without the agent's report for as long as would be silence without them. */
  get isReportOverdue(): boolean {
    return this.heardAt - (this.#unreportedSince ?? Infinity) > this.thresholdMs;
  }

  follow(reading: MemberReading): void {
    const { member, accepted } = reading;
    const before = this.#reading;
    if (member.heartbeatSeconds < before.member.heartbeatSeconds)
      this.#formerPeriod = { ms: this.periodMs, until: before.ledger };
    this.#reading = reading;
    if (this.#formerPeriod && accepted && comparePositions(accepted, this.#formerPeriod.until) > 0) {
      this.#formerPeriod = undefined;
      this.#countedMs = Math.min(0, this.#countedMs);
    }
    if (member.liveness === 'Silent') this.#probationMs = this.thresholdMs;
    else this.#returnedAt = undefined;
  }

  /** The agent may have been talking to another hub, so what was counted means nothing. */
  restart(): void {
    this.#countedMs = -RECONNECT_MS;
  }

  noteReport(): void {
    this.#unreportedSince = undefined;
  }

  noteHeartbeat(now: number, { hasCurrentReport, isReportHeld }: HeardHeartbeat): void {
    if (hasCurrentReport || isReportHeld) this.noteReport();
    else if (now - (this.#unreportedSince ??= now) > LONGEST_UNREPORTED_MS) return;
    this.heardAt = now;
    this.#countedMs = this.#quietMs = 0;
    if (this.member.liveness === 'Silent' && hasCurrentReport) this.#returnedAt ??= now;
  }

  /** Counts the `gapMs` before `now`. In an outage the timer runs backwards, so that the agent gets as long to return. */
  advance(now: number, gapMs: number, reach: Reach): void {
    const { periodMs } = this;
    this.#quietMs = Math.min(this.#quietMs + gapMs, now - this.heardAt);
    const unprovenMs = now - Math.max(reach.provenAt, this.heardAt);
    const isProven = /* mutant: gateway-proof */ unprovenMs <= PROOF_PERIODS * periodMs;
    const wasPaused = gapMs > PATIENCE_MS;
    const isCutOff = !isProven && reach.isProbeFailing && unprovenMs > PATIENCE_MS;
    if (reach.isBroken || wasPaused || isCutOff) this.#countedMs = Math.max(-RECONNECT_MS, this.#countedMs - gapMs);
    // With a short period, a cluster could fall silent before a probe that hangs has timed out.
    else if (isProven && reach.unansweredMs <= periodMs) {
      // While the event loop is blocked, heartbeats wait in their sockets. So one gap counts for one period at most.
      const ms = Math.min(gapMs, periodMs);
      if (this.#isExpected) this.#countedMs += Math.min(ms, now - this.heardAt);
      if (this.member.liveness !== 'Silent') this.#probationMs = Math.max(0, this.#probationMs - ms);
    }
    if (this.msUntilSilent < 0) this.#returnedAt = undefined;
  }

  isOverdue(now: number): boolean {
    return this.#isExpected && now - this.heardAt > OVERDUE_PERIODS * this.periodMs;
  }

  /** How old the last probe may be. Probes come thick before a cluster is called silent, to find a half-broken Ingress. */
  maxProbeAgeMs(now: number): number {
    if (!this.isOverdue(now)) return Infinity;
    return this.msUntilSilent < 0 ? this.periodMs : this.periodMs / 5;
  }

  /** `wallOffset` turns a monotonic time into a wall-clock time. */
  state(wallOffset: number, lastMissedAt: number): HeartbeatState {
    const silent = this.msUntilSilent < 0;
    return {
      commit: undefined,
      silent,
      late: this.isLate(lastMissedAt),
      silentForMs: silent ? -this.msUntilSilent : undefined,
      isBack: this.isBack,
      heardAt: silent && this.heardAt > -Infinity ? Math.round(this.heardAt + wallOffset) : undefined,
    };
  }

  /** A cluster that is still being set up is not expected to send heartbeats. */
  get #isExpected(): boolean {
    return this.#reading.isExpected || (this.member.hadWorks === true && this.heardAt > -Infinity);
  }
}
