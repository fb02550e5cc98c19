import { type HeartbeatSettings, takesTurns } from '../../api/protocol/heartbeat-period.js';
import type { Report } from '../../api/protocol/report.js';
import { digest } from '../../base/json.js';
import type { Clock } from '../../runtime/clock.js';

/**
 * Heartbeats take up to half of the push budget. Reports that are this share of a period apart, and bring the heartbeat
 * along, take up to three quarters of it. The rest is for the hub, and for turns that happen to fall close together.
 */
const REPORT_PERIODS = 2 / 3;

/**
 * News that cannot wait for a turn: a Job waits for it, or the hub is relying on a workload that has failed, or on a
 * ledger from a backup.
 */
export function isUrgent(shown: Report | undefined, next: Report): boolean {
  if (next.refusal?.reason === 'Stale' && shown?.refusal?.reason !== 'Stale') return true;
  return [...next.works].some(([key, { work, health, share }]) => {
    const before = shown?.works.get(key);
    if (share && (share.id !== before?.share?.id || share.state !== before.share.state)) return true;
    return before?.work === work && before.health === 'Healthy' && health !== 'Healthy';
  });
}

/**
 * When an agent may push. In a crowded repository each has its own moments, by its name and the time of day, so that
 * agents that start together or apply the same change do not push together. A turn stays open until it is used.
 */
export class ReportSchedule {
  /** In [0, 1). */
  readonly #phase: number;
  #periodMs = 0;
  #areTaken = false;
  #lastHeartbeatAt = -Infinity;
  #heartbeatAt: number | undefined;
  #reportAt: number | undefined;

  constructor(
    cluster: string,
    private readonly clock: Clock,
  ) {
    this.#phase = parseInt(digest(cluster).slice(0, 8), 16) / 2 ** 32;
  }

  configure(heartbeat: HeartbeatSettings): void {
    const [periodMs, areTaken] = [heartbeat.heartbeatSeconds * 1000, takesTurns(heartbeat)];
    if (periodMs !== this.#periodMs || areTaken !== this.#areTaken) this.#heartbeatAt = this.#reportAt = undefined;
    [this.#periodMs, this.#areTaken] = [periodMs, areTaken];
  }

  get takesTurns(): boolean {
    return this.#areTaken;
  }

  /** A heartbeat waits for a report that does, so that it never vouches for a status that is known to be old. */
  get isHeartbeatDue(): boolean {
    return this.#reportAt === undefined && this.msUntilNext() <= 0;
  }

  /** Milliseconds until the waiting report may go, or else the next heartbeat. */
  msUntilNext(): number {
    return (this.#reportAt ?? this.#heartbeatDue()) - this.clock.elapsed();
  }

  /** Whether a report may go now. If not, it is given the next turn. */
  requestTurn(): boolean {
    if (!this.takesTurns) return true;
    const gapMs = REPORT_PERIODS * this.#periodMs;
    this.#reportAt ??= Math.min(this.#turnAfter(this.clock.elapsed(), gapMs), this.#heartbeatDue() + gapMs / 2);
    return this.#reportAt <= this.clock.elapsed();
  }

  /** The status branch shows all that there is to say. */
  reportPushed(): void {
    this.#reportAt = undefined;
  }

  heartbeatPushed(at: number): void {
    this.#lastHeartbeatAt = at;
    this.#heartbeatAt = undefined;
  }

  #heartbeatDue(): number {
    if (!this.takesTurns) return this.#lastHeartbeatAt + this.#periodMs;
    const earliest = Math.max(this.clock.elapsed(), this.#lastHeartbeatAt + this.#periodMs / 2);
    return (this.#heartbeatAt ??= this.#turnAfter(earliest, this.#periodMs));
  }

  /** Both kinds of turn are counted from one moment, so every second heartbeat falls on a report's turn. */
  #turnAfter(elapsed: number, everyMs: number): number {
    const sinceOrigin = this.clock.now() - this.clock.elapsed() + elapsed + this.#phase * 2 * this.#periodMs;
    return elapsed + everyMs - (sinceOrigin % everyMs);
  }
}
