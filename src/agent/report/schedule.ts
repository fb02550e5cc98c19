import { type HeartbeatSettings, takesTurns } from '../../api/protocol/heartbeat-period.js';
import { digest } from '../../base/json.js';
import type { Clock } from '../../runtime/clock.js';

/**
 * The time between two of an agent's report turns (its time slots for pushing), in heartbeat periods. The hub sets the
 * period so that heartbeats alone use up to half of the pushes per minute that a repository allows. Reports this far
 * apart, each with a heartbeat, use up to three quarters. The rest is for the hub's pushes, and for turns that happen
 * to fall close together.
 */
const REPORT_PERIODS = 2 / 3;

/**
 * When an agent may push. If many agents share a repository, each gets its own "turns": moments derived from its
 * cluster's name and the time of day. So agents that start together, or apply the same change, do not push together. An
 * agent that is late for a turn may still use it.
 */
export class ReportSchedule {
  /** This cluster's offset within the cycle of turns, from 0 up to 1. */
  readonly #phase: number;
  #periodMs = 0;
  #takesTurns = false;
  #hubAllowsLateFailures = false;
  #usesGateway = false;
  #lastHeartbeatAt = -Infinity;
  #heartbeatAt: number | undefined;
  #reportAt: number | undefined;

  constructor(
    cluster: string,
    private readonly clock: Clock,
  ) {
    this.#phase = parseInt(digest(cluster).slice(0, 8), 16) / 2 ** 32;
  }

  configure(heartbeat: HeartbeatSettings, { usesGateway = false } = {}): void {
    const [periodMs, isTakingTurns] = [heartbeat.heartbeatSeconds * 1000, !usesGateway && takesTurns(heartbeat)];
    if (periodMs !== this.#periodMs || isTakingTurns !== this.#takesTurns)
      this.#heartbeatAt = this.#reportAt = undefined;
    [this.#periodMs, this.#takesTurns] = [periodMs, isTakingTurns];
    this.#hubAllowsLateFailures = isTakingTurns && heartbeat.takesTurns === true;
    this.#usesGateway = usesGateway;
  }

  /** Through a gateway there are no turns, and no heartbeat is ever due here, because the long poll carries them. */
  get usesGateway(): boolean {
    return this.#usesGateway;
  }

  get periodMs(): number {
    return this.#periodMs;
  }

  /** A hub that writes the setting `takesTurns` also reads `pushBudget` in reports. Release 0.1.0 does neither. */
  get hubAllowsLateFailures(): boolean {
    return this.#hubAllowsLateFailures;
  }

  get takesTurns(): boolean {
    return this.#takesTurns;
  }

  /**
   * False while a report is waiting for its turn, because a heartbeat tells the hub that the status branch is current.
   * Without turns, a waiting report goes out with the heartbeat.
   */
  get isHeartbeatDue(): boolean {
    return !(this.takesTurns && this.#reportAt !== undefined) && this.#heartbeatDue() <= this.clock.elapsed();
  }

  /** The time until the waiting report's turn, or until the next heartbeat if no report is waiting. */
  msUntilNext(): number {
    return (this.#reportAt ?? this.#heartbeatDue()) - this.clock.elapsed();
  }

  /** Returns whether a report may be pushed now. If not, the report is booked for the next turn. */
  requestTurn(): boolean {
    const gapMs = REPORT_PERIODS * this.#periodMs;
    this.#reportAt ??= Math.min(this.#turnAfter(this.clock.elapsed(), gapMs), this.#heartbeatDue() + gapMs / 2);
    return this.#reportAt <= this.clock.elapsed();
  }

  /** `requestTurn` for an agent without turns. The report is booked for then, or for the next heartbeat if sooner. */
  requestAfter(waitMs: number): boolean {
    const now = this.clock.elapsed();
    this.#reportAt = Math.min(this.#reportAt ?? Infinity, now + waitMs, this.#heartbeatDue());
    return this.#reportAt <= now;
  }

  /** Call when the status branch is up to date, whether or not that took a push. */
  reportPushed(): void {
    this.#reportAt = undefined;
  }

  heartbeatPushed(at: number): void {
    this.#lastHeartbeatAt = at;
    this.#heartbeatAt = undefined;
  }

  /** Takes over an earlier agent's last heartbeat. A turn that is booked stays, unless it is too close to that one. */
  restoreHeartbeat(at: number): void {
    const booked = this.#heartbeatAt;
    this.heartbeatPushed(at);
    if (booked !== undefined && booked >= at + this.#periodMs / 2) this.#heartbeatAt = booked;
  }

  #heartbeatDue(): number {
    if (this.#usesGateway) return Infinity;
    if (!this.takesTurns) return this.#lastHeartbeatAt + this.#periodMs;
    const earliest = Math.max(this.clock.elapsed(), this.#lastHeartbeatAt + this.#periodMs / 2);
    return (this.#heartbeatAt ??= this.#turnAfter(earliest, this.#periodMs));
  }

  /** Report turns and heartbeat turns count from the same origin, so every second heartbeat falls on a report turn. */
  #turnAfter(elapsed: number, everyMs: number): number {
    const sinceOrigin = this.clock.now() - this.clock.elapsed() + elapsed + this.#phase * 2 * this.#periodMs;
    return elapsed + everyMs - (sinceOrigin % everyMs);
  }
}
