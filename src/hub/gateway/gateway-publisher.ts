import { errorAt, warningAt } from '../../api/diagnostics.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import type { PushClass } from '../../gateway/budget.js';
import { NO_REPORTS, type ReportBatch } from '../../gateway/repository/repository.js';
import type { Oid } from '../../git/objects/codec.js';
import type { RefUpdate } from '../../git/remote.js';
import { backoff, jitter } from '../../runtime/backoff.js';
import type { Clock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';
import { LEDGER_REF } from '../../state/refs.js';
import { allCommits } from '../../state/state-branch.js';
import type { HubDiagnostic } from '../hub-log.js';
import { PushDeferred, PushRefused, type StatePush, StatePusher, type StatePusherOptions } from './state-pusher.js';
import { FailoverReserve, type FailoverReserveOptions, type Urgency, urgencyOf } from './urgency.js';

const SIGN_OF_LIFE_MS = 60_000;
/** A listing that is older than what has landed is put down to a lagging replica for this long. Then a push finds out. */
const REPLICA_LAG_MS = 5000;
/** A decision that has waited this long for the budget gets a warning. */
const LONG_WAIT_MS = 30_000;
const RETRY_MS = { first: 1000, most: 60_000 };

interface GatewayPublisherOptions extends StatePusherOptions, FailoverReserveOptions {
  readonly sourceRef: string;
  /** No later step will come, so wait for the budget instead of dropping the decision. */
  readonly isOnce: boolean;
  readonly logger: Logger;
}

interface Priority {
  readonly pushClass: PushClass;
  readonly urgency?: Urgency;
}

export interface GatewayDecision {
  readonly ledger: Ledger;
  /** Plans the updates of the gateway clusters' refs. */
  readonly plan: (ledgerCommit: Oid) => readonly RefUpdate[];
  readonly onLanded: () => void;
}

/** Counts failures in a row. The first is retried at once, since it is usually a lost race. */
class Retries {
  last?: Error;
  #count = 0;
  #at = -Infinity;

  constructor(private readonly clock: Clock) {}

  get isRepeated(): boolean {
    return this.#count > 1;
  }

  get msLeft(): number {
    return Math.max(0, this.#at - this.clock.elapsed());
  }

  fail(error: Error): void {
    this.last = error;
    if (++this.#count === 1) return;
    this.#at = this.clock.elapsed() + jitter(backoff(this.#count - 1, RETRY_MS.first, RETRY_MS.most), this.clock);
  }

  reset(): void {
    [this.last, this.#count, this.#at] = [undefined, 0, -Infinity];
  }
}

/** Chooses what the hub pushes to the ledger and `gitmada/state`, and when. Calls must not overlap. */
export class GatewayPublisher {
  readonly #pusher: StatePusher;
  readonly #reserve: FailoverReserve;
  readonly #retries: Retries;
  /** While the host refuses the decision itself, reports and claims go without it. */
  readonly #decisionRetries: Retries;
  /** A decision that is not pushed yet. Times are by the monotonic clock. */
  #waiting?: Priority & { readonly since: number };
  #behindSince?: number;
  #signOfLifeAt = -Infinity;
  /** Trials of suspect reports take turns with the other pushes. */
  #isOthersTurn = false;

  constructor(
    private readonly reader: FleetReader,
    private readonly options: GatewayPublisherOptions,
  ) {
    this.#pusher = new StatePusher(reader, options);
    this.#reserve = new FailoverReserve(options);
    this.#retries = new Retries(options.clock);
    this.#decisionRetries = new Retries(options.clock);
  }

  /** The last listing was older than what is known to have landed, so nothing may be decided from it. */
  get isBehind(): boolean {
    const landed = this.options.repository?.landed;
    return landed !== undefined && landed.commit !== this.reader.stateBranch.commit;
  }

  /** For how long a decision has been waiting for its push. */
  get waitingMs(): number {
    return this.#waiting ? this.options.clock.elapsed() - this.#waiting.since : 0;
  }

  /** How long until a step has something to push. */
  get msUntilDue(): number {
    if (this.#behindSince !== undefined) return Math.max(RETRY_MS.first, this.#retries.msLeft);
    const flushMs = this.#nextFlush()?.inMs ?? Infinity;
    if (!this.#waiting || this.#givesWay(this.#waiting.pushClass)) return flushMs;
    const decisionMs = this.#msUntilDecision(this.#waiting);
    return this.#decisionRetries.msLeft > 0 ? Math.min(decisionMs, flushMs) : decisionMs;
  }

  get warnings(): HubDiagnostic[] {
    const { remote, repository, budget } = this.options;
    const repo = remote.url;
    const failure = [this.#decisionRetries, this.#retries].find(({ isRepeated }) => isRepeated)?.last;
    const warnings = [...(repository?.refusals ?? [])].map(([cluster, { reason }]): HubDiagnostic => {
      const message = `${repo} refuses the report of ${cluster}, so that cluster's status is out of date and no Job starts there. Remove the cause from the cluster, or allow it on the git host. The host says: ${reason}`;
      return { ...errorAt(undefined, 'ReportRefused', message), cluster, repo };
    });
    if (failure) return [...warnings, { ...errorAt(undefined, 'PushRefused', failure.message), repo }];
    if (this.waitingMs < LONG_WAIT_MS || budget.pushesPerMinute === undefined) return warnings;
    const message = `A decision has waited over ${LONG_WAIT_MS / 1000} s for one of the ${budget.pushesPerMinute} pushes a minute to ${repo}. If that host takes more, raise Fleet.spec.pushesPerMinute.`;
    return [...warnings, { ...warningAt(undefined, 'PushBudgetSpent', message), repo }];
  }

  isOwn(stateCommit: Oid): boolean {
    return this.#pusher.isOwn(stateCommit);
  }

  /** Call when the hub becomes active. Its first push tells any other hub that still believes that it is. */
  restart(): void {
    this.#signOfLifeAt = -Infinity;
    this.#waiting = undefined;
  }

  /** Call when a step finds nothing to decide. Pushes reports or the sign of life, if they are due. */
  async flush(state: FleetState, signal?: AbortSignal): Promise<void> {
    this.#waiting = undefined;
    this.#noteCaughtUp();
    this.#decisionRetries.reset();
    if (!this.#nextFlush()) this.#retries.reset();
    await this.#flushIfDue(state, signal);
  }

  /** Pushes every report now, so that a hub that is about to stop leaves the evidence for `--recover`. */
  async flushAll(state: FleetState, signal?: AbortSignal): Promise<void> {
    const batch = this.options.repository?.batch();
    if (batch?.commits.size) await this.#push({ ...this.#pushFrom(state, signal), batch, pushClass: 'Urgent' });
  }

  /**
   * Pushes a decision, with its work commits and the reports that it rests on. Returns the ledger's commit, or undefined
   * if the decision must wait. It is then dropped, and a later step decides again.
   */
  async commit(state: FleetState, decision: GatewayDecision, signal?: AbortSignal): Promise<Oid | undefined> {
    const { repository, clock, isOnce } = this.options;
    const push = this.#pushOf(state, decision, signal);
    if (!push) return this.flush(state, signal).then(() => state.refs.get(LEDGER_REF));

    const { pushClass, urgency } = push;
    this.#noteCaughtUp();
    this.#waiting = { since: this.#waiting?.since ?? clock.elapsed(), pushClass, urgency };
    if (!isOnce && (this.#givesWay(pushClass) || this.#msUntilDecision(push) > 0)) {
      // Otherwise reports would take the push that the decision is waiting for.
      if (this.#givesWay(pushClass) || this.#decisionRetries.msLeft > 0) await this.#flushIfDue(state, signal);
      return undefined;
    }
    if (/* mutant: dropped-reports */ repository?.hasDropped)
      throw new PushDeferred('A report that the decision rests on has been dropped.');
    const ledgerCommit = await this.#push({ ...push, batch: repository?.batch() ?? NO_REPORTS });
    this.#reserve.noteLanded(urgency);
    this.#waiting = undefined;
    this.#decisionRetries.reset();
    return ledgerCommit;
  }

  /**
   * Call while `isBehind`. A lagging replica and a restored host list the same, but only the restored one takes a push
   * that replaces what was listed. Returns true if the branch was repaired.
   */
  async repair(state: FleetState, signal?: AbortSignal): Promise<boolean> {
    const { repository, clock, logger } = this.options;
    this.#behindSince ??= clock.elapsed();
    const isDue = clock.elapsed() - this.#behindSince >= REPLICA_LAG_MS && this.#msUntil('Decision') === 0;
    if (!isDue || !repository?.landed) return false;
    const listed = this.reader.stateBranch;
    // A genuine commit that this hub never saw may come from another hub after a restore, and hold newer claims.
    const isSuperseded = !listed.stamp || listed.commit === undefined || repository.hasSuperseded(listed.commit);
    const { clusters } = isSuperseded ? repository.landed : listed;
    for (const commit of [...clusters.values()].flatMap(allCommits))
      this.reader.store.adoptCommit(repository.store, commit);
    const base = { ...listed, clusters };
    await this.#push({ ...this.#pushFrom(state, signal), base, reports: undefined, pushClass: 'Decision' });
    logger.warn(
      { commit: listed.commit, cause: listed.error?.message, isWrittenBack: isSuperseded },
      'gitmada/state was deleted, overwritten or restored from a backup. Unless you did that, check who can write to the repository',
    );
    this.#behindSince = undefined;
    return true;
  }

  /** Repairs that failed only showed that the listing lagged, which is no reason to delay the next push. */
  #noteCaughtUp(): void {
    if (this.#behindSince !== undefined) this.#retries.reset();
    this.#behindSince = undefined;
  }

  /** Undefined if the ledger and the branch already hold the decision. */
  #pushOf(state: FleetState, decision: GatewayDecision, signal?: AbortSignal): (StatePush & Priority) | undefined {
    const { ledger, plan } = decision;
    const from = this.#pushFrom(state, signal);
    const push = { ...from, members: ledger.members, source: state.refs.get(this.options.sourceRef) };
    const urgency = urgencyOf(state.ledger, ledger);
    if (ledger !== state.ledger || from.ledgerCommit === undefined)
      return { ...push, decision, plan, urgency, pushClass: urgency ? 'Urgent' : 'Decision' };
    const updates = plan(from.ledgerCommit);
    const hasStrays = [...from.base.clusters.keys()].some((cluster) => !ledger.members.has(cluster));
    return updates.length > 0 || hasStrays || from.base.error
      ? { ...push, plan: () => updates, pushClass: 'Decision' }
      : undefined;
  }

  #pushFrom({ refs, reports, isReused }: FleetState, signal?: AbortSignal): Omit<StatePush, 'pushClass'> {
    const base = this.reader.stateBranch;
    return { base, ledgerCommit: refs.get(LEDGER_REF), batch: NO_REPORTS, reports, isPolled: !isReused, signal };
  }

  /** Whether a trial of suspect reports goes before a decision of this class. A stream of them would starve it. */
  #givesWay(pushClass: PushClass): boolean {
    return pushClass !== 'Urgent' && !this.#isOthersTurn && this.#nextFlush()?.batch.isTrial === true;
  }

  async #flushIfDue(state: FleetState, signal?: AbortSignal): Promise<void> {
    const next = this.#nextFlush();
    if (next?.inMs !== 0) return;
    await this.#push({ ...this.#pushFrom(state, signal), batch: next.batch, pushClass: next.pushClass });
  }

  /** The next push without a decision. Only a hub that serves the gateway makes any. */
  #nextFlush(): { batch: ReportBatch; pushClass: PushClass; inMs: number } | undefined {
    const { repository, budget, clock } = this.options;
    if (!repository?.isActive || budget.pushesPerMinute === undefined) return undefined;
    const [trial, usual] = [repository.trial(), repository.batch()];
    const hasNews = usual.commits.size > 0 || repository.hasUnrecordedHold;
    const batch = trial.commits.size > 0 && !(this.#isOthersTurn && hasNews) ? trial : usual;
    const pushClass = trial.isAwaited || usual.isAwaited || this.#waiting ? 'Decision' : 'Report';
    // A push that got no answer can land for as long as the branch stays where it is, so the next one follows soon.
    const isNeeded = batch.isTrial || hasNews || repository.needsEmptyPush || this.#retries.last !== undefined;
    const idleMs = isNeeded ? 0 : this.#signOfLifeAt + /* mutant: sign-of-life */ SIGN_OF_LIFE_MS - clock.elapsed();
    return { batch, pushClass, inMs: Math.max(idleMs, this.#msUntil(pushClass)) };
  }

  #msUntil(pushClass: PushClass): number {
    // Pushes that keep failing must not use up what is kept for urgent ones.
    const isDemoted = pushClass === 'Urgent' && this.#retries.isRepeated;
    return Math.max(this.#retries.msLeft, this.options.budget.msUntil(isDemoted ? 'Decision' : pushClass));
  }

  #msUntilDecision({ pushClass, urgency }: Priority): number {
    const { isRepeated, msLeft } = this.#decisionRetries;
    return Math.max(msLeft, this.#reserve.msUntil(urgency), this.#msUntil(isRepeated ? 'Decision' : pushClass));
  }

  async #push(push: StatePush): Promise<Oid | undefined> {
    if (this.options.repository?.isActive === false) throw new PushDeferred('This hub is no longer the active one.');
    this.#isOthersTurn = push.batch.isTrial;
    try {
      const ledgerCommit = await this.#pusher.push(push);
      this.#retries.reset();
      this.#signOfLifeAt = this.options.clock.elapsed();
      return ledgerCommit;
    } catch (error) {
      // The other clusters go next, or one that swaps a refused report for a good one and back could starve them.
      if (error instanceof PushRefused) this.#isOthersTurn = true;
      if (error instanceof Error) this.#retriesFor(error, push)?.fail(error);
      throw error;
    }
  }

  /** Undefined if the next push will differ, and so need not wait. */
  #retriesFor(error: Error, { plan }: StatePush): Retries | undefined {
    if (error instanceof PushDeferred || (error instanceof PushRefused && error.hadReports)) return undefined;
    return error instanceof PushRefused && plan ? this.#decisionRetries : this.#retries;
  }
}
