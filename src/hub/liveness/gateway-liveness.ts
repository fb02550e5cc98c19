import { GATEWAY_REPO } from '../../api/protocol/cluster-access.js';
import { type HeartbeatState, expectsHeartbeats } from '../../decide/members/members.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import type { HeardHeartbeat } from '../../gateway/repository/repository.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Clock } from '../../runtime/clock.js';
import { statusRef } from '../../state/refs.js';
import type { HubDiagnostic } from '../hub-log.js';
import { type GatewayProbe, GatewayReach } from './gateway-reach.js';
import { GatewayTimer } from './gateway-timer.js';
import { ReportConfirmations } from './report-confirmations.js';

export interface GatewayLivenessOptions {
  /** Whether this hub is the active one, and agents can sign in. */
  readonly isServing: () => boolean;
  /** The tip of a cluster's status branch as the gateway serves it now. */
  readonly statusOf: (cluster: string) => Oid | undefined;
  /** `Fleet.spec.gateway`. */
  readonly publicUrl: () => string | undefined;
  readonly probe?: GatewayProbe;
  /**
   * Asks for a step of the hub. Without it, time is kept only at the hub's steps. Only a change in who is silent is
   * urgent: while thousands of agents connect, every tick has other news, and steps would leave no time to serve them.
   */
  readonly wake?: (news: { readonly isUrgent: boolean }) => void;
  readonly clock: Clock;
  readonly signal?: AbortSignal;
}

type Reading = Pick<FleetState, 'ledger' | 'refs' | 'reports'>;

/** The timers advance four times in the shortest period, and at least this often. */
const LONGEST_TICK_MS = 2000;
/** Deadlines that are closer together than this share a tick, since each tick visits every cluster. */
const SHORTEST_TICK_MS = 100;

/**
 * Works out the heartbeat state of the gateway's clusters. It keeps its own time between the hub's steps, whatever the
 * git host does, and wakes the hub only when a decision may come out differently.
 */
export class GatewayLiveness {
  #timers = new Map<string, GatewayTimer>();
  #knowsMembers = false;
  /** The public URL in the ledger. Once the Fleet names none, the clusters that have yet to move away still use it. */
  #lastUrl?: string;
  #reach: GatewayReach;
  #confirmations: ReportConfirmations;
  #advancedAt = 0;
  #isTicking = false;
  /** The `#summary` that the hub has been given, or has been woken for. */
  #announced = { silent: '', all: '' };

  constructor(private readonly options: GatewayLivenessOptions) {
    this.#reach = new GatewayReach(options);
    this.#confirmations = new ReportConfirmations(options.statusOf);
  }

  get warnings(): HubDiagnostic[] {
    return this.#reach.warnings;
  }

  /**
   * The latest wall-clock time at which every Reporting cluster is known to have been within its threshold of silence.
   * Undefined if this hub has neither heard from one of them nor begun to count its silence.
   */
  get watchedAt(): number | undefined {
    const { clock, isServing } = this.options;
    const now = clock.elapsed();
    let until = isServing() && this.#knowsMembers ? now : -Infinity;
    for (const timer of this.#timers.values())
      if (timer.member.liveness === 'Reporting') until = Math.min(until, timer.watchedUntil);
    return until === -Infinity ? undefined : Math.round(clock.now() - (now - until));
  }

  /** How soon the next cluster whose heartbeat is overdue can fall silent. */
  get msUntilSilence(): number {
    const now = this.options.clock.elapsed();
    const ms = this.#least((timer) =>
      timer.isOverdue(now) && timer.msUntilSilent >= 0 ? timer.msUntilSilent : Infinity,
    );
    return this.#reach.isBroken ? Infinity : ms;
  }

  noteHeartbeat(cluster: string, heartbeat: HeardHeartbeat): void {
    const timer = this.#timers.get(cluster);
    timer?.noteHeartbeat(this.options.clock.elapsed(), heartbeat);
    this.#reach.noteHeartbeat(heartbeat.url);
    if (heartbeat.hasCurrentReport) this.noteReport(cluster);
    else if (timer?.isReportOverdue) this.#confirmations.forget(cluster);
  }

  /** The agent has pushed the report that the gateway now serves. */
  noteReport(cluster: string): void {
    this.#timers.get(cluster)?.noteReport();
    this.#confirmations.confirm(cluster);
  }

  /** Another hub that serves a gateway has written the state branch. */
  noteOtherWriter(): void {
    this.#reach.noteOtherWriter();
    for (const timer of this.#timers.values()) /* mutant: other-hub-count */ timer.restart();
    this.#confirmations.forgetAll();
  }

  /** Forgets all that was heard. Call when the hub becomes active or a standby, since agents then talk to another. */
  reset(): void {
    this.#timers.clear();
    this.#knowsMembers = false;
    this.#reach = new GatewayReach(this.options);
    this.#confirmations.forgetAll();
  }

  /** Call with each ledger that the hub writes. */
  follow({ ledger, refs, reports }: Reading): void {
    this.#advance();
    this.#lastUrl = undefined;
    const timers = new Map<string, GatewayTimer>();
    const position = { epoch: ledger?.epoch ?? 0, sequence: ledger?.sequence ?? 0 };
    for (const [name, member] of ledger?.members ?? []) {
      if (member.stateRepo !== GATEWAY_REPO) continue;
      this.#lastUrl ??= member.gatewayUrl;
      const isExpected = expectsHeartbeats(member, refs.get(statusRef(name)));
      const reading = { member, ledger: position, accepted: reports.get(name)?.accepted, isExpected };
      const timer = this.#timers.get(name);
      timer?.follow(reading);
      timers.set(name, timer ?? new GatewayTimer(reading));
    }
    this.#timers = timers;
    this.#knowsMembers = true;
    if (timers.size > 0) void this.#keepTicking();
  }

  /** Each cluster's state for a decision that rests on this reading. */
  states(reading: Reading): Map<string, HeartbeatState> {
    this.follow(reading);
    const { clock } = this.options;
    const wallOffset = clock.now() - clock.elapsed();
    const confirmed = this.#confirmations.among(this.#timers.keys(), reading.refs);
    const lastMissedAt = this.#lastMissedAt;
    this.#announced = this.#summary();
    return new Map(
      Array.from(this.#timers, ([name, timer]) => {
        const unconfirmed = /* mutant: lost-report */ !confirmed.has(name);
        return [name, { ...timer.state(wallOffset, lastMissedAt), unconfirmed, mayHaveLostReport: unconfirmed }];
      }),
    );
  }

  async #keepTicking(): Promise<void> {
    const { clock, signal, wake } = this.options;
    if (!wake || this.#isTicking) return;
    this.#isTicking = true;
    while (!signal?.aborted) {
      await clock.sleep(this.#msUntilTick(), signal);
      if (signal?.aborted || !this.#advance()) continue;
      const now = clock.elapsed();
      this.#reach.probeIfOlderThan(this.#least((timer) => timer.maxProbeAgeMs(now)));
      const before = this.#announced;
      this.#announced = this.#summary();
      if (this.#announced.all !== before.all) wake({ isUrgent: this.#announced.silent !== before.silent });
    }
  }

  #msUntilTick(): number {
    const ms = this.#least(({ periodMs, msUntilSilent }) =>
      Math.min(periodMs / 4, msUntilSilent < 0 ? Infinity : msUntilSilent + 1),
    );
    return Math.max(SHORTEST_TICK_MS, Math.min(LONGEST_TICK_MS, ms));
  }

  /** Returns false, and counts nothing, unless the hub is serving. */
  #advance(): boolean {
    const now = this.options.clock.elapsed();
    const gapMs = now - this.#advancedAt;
    this.#advancedAt = now;
    this.#reach.follow(this.options.publicUrl() ?? /* mutant: url-of-the-ledger */ this.#lastUrl);
    if (!this.options.isServing()) return false;
    const { provenAt, isBroken, isProbeFailing, unansweredMs } = this.#reach;
    const reach = { provenAt, isBroken, isProbeFailing, unansweredMs };
    for (const timer of this.#timers.values()) timer.advance(now, gapMs, reach);
    return true;
  }

  /** Changes when a decision may come out differently. It is the same from one timely heartbeat to the next. */
  #summary(): { silent: string; all: string } {
    const timers = [...this.#timers.values()];
    // Lateness only holds back evictions from silent clusters.
    const hasSilent = timers.some(({ member, msUntilSilent }) => member.liveness === 'Silent' || msUntilSilent < 0);
    const lastMissedAt = this.#lastMissedAt;
    const noteworthy = timers.flatMap((timer) => {
      const { name } = timer.member;
      const isLate = hasSilent && timer.isLate(lastMissedAt);
      const marks = [timer.msUntilSilent < 0, timer.isBack, isLate, !this.#confirmations.has(name)];
      return marks.includes(true) ? `${name} ${marks.join()}` : [];
    });
    const silent = timers.filter(({ msUntilSilent }) => msUntilSilent < 0).map(({ member }) => member.name);
    return { silent: silent.join(), all: JSON.stringify(noteworthy) };
  }

  get #lastMissedAt(): number {
    return -this.#least(({ missedAt }) => -missedAt);
  }

  #least(valueOf: (timer: GatewayTimer) => number): number {
    let least = Infinity;
    for (const timer of this.#timers.values()) least = Math.min(least, valueOf(timer));
    return least;
  }
}
