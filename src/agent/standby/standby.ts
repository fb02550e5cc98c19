import { messageOf } from '../../api/diagnostics.js';
import { GitError } from '../../git/errors.js';
import { poll } from '../../runtime/poll.js';
import { Trigger } from '../../runtime/trigger.js';
import { describeMissingBranch, describeRefusedCommit } from '../desired/commit-acceptor.js';
import type { WorkFeed, WorkRefusal } from '../desired/work-feed.js';
import { Blocked } from '../fallback/blockage.js';
import { GatewayWatch } from '../gateway/watch.js';
import { STEP_FAILURES } from '../leader/leader.js';
import type { Lease } from '../leader/lease.js';
import type { AgentOptions } from '../options.js';
import { Candidate } from './candidate.js';
import { RefusalReporter } from './refusal-reporter.js';
import type { StartupCheck } from './startup-check.js';

/** An agent whose startup check has not passed leaves a free Lease to the others for this many renewal periods. */
const DEFERENCE_RENEWALS = 2.5;
/** Beside a leader, a standby that has passed its check polls git only once in this many intervals. */
const IDLE_INTERVALS = 6;
/** With a gateway, this many failed reads of the Lease are repeated without backoff, which would outlast the hub's patience. */
const PROMPT_LEASE_RETRIES = 30;

export interface StandbyParts {
  readonly options: AgentOptions;
  readonly lease: Lease;
  readonly feed: WorkFeed;
  readonly check: StartupCheck;
}

/**
 * An agent while it does not hold the Lease. It takes the Lease only if it has a commit to enforce, so an agent of
 * another fleet, or one that never reached git, cannot lock out the agent that manages the cluster.
 */
export class Standby {
  /** Whether the last read of the Lease succeeded. */
  isConnected = false;
  /** The last other agent that was seen to hold the Lease. */
  lastLeader: string | undefined;
  readonly #candidate: Candidate;
  readonly #reporter: RefusalReporter;
  readonly #pollNow: Trigger;
  readonly #tryNow: Trigger;
  readonly #watch: GatewayWatch;
  #freeSince: number | undefined;
  #polledAt = -Infinity;
  #leaseReadAt = -Infinity;
  #hasPollFailed = false;
  /** Set while the Lease is free, and admission control keeps this agent from taking it. */
  #blocked: Blocked | undefined;

  constructor(private readonly parts: StandbyParts) {
    const { options, feed } = parts;
    this.#candidate = new Candidate(options, feed);
    this.#reporter = new RefusalReporter(options);
    this.#pollNow = options.pollTrigger ?? new Trigger(options.clock);
    this.#tryNow = new Trigger(options.clock);
    this.#watch = new GatewayWatch({
      options,
      periodSeconds: () => feed.lastSettings?.heartbeatSeconds,
      heartbeat: () => (this.#isTakingOver ? { hasCurrentReport: false } : undefined),
      onAnswer: ({ isBack, hasNewWork }) => {
        if (isBack || hasNewWork) this.#pollNow.fire();
      },
    });
  }

  /** Set if the agent refuses its work branch, and has no earlier commit to enforce. */
  get refusal(): WorkRefusal | undefined {
    return this.#candidate.refused?.refusal;
  }

  /**
   * Whether the cluster is up, and only waits for this agent to fetch its commit or to outwait a crashed agent's Lease.
   * Either can take longer than a gateway waits for a heartbeat.
   */
  get #isTakingOver(): boolean {
    const { options, lease } = this.parts;
    const isUp = this.isConnected && options.clock.elapsed() - this.#leaseReadAt < 2 * lease.timing.renewMs;
    return isUp && !lease.isRenewedByOther && this.#candidate.wasManaged && !this.#candidate.refused;
  }

  /** Resolves to true once this agent holds the Lease, or to false if the signal aborts first. */
  async acquire(outer: AbortSignal): Promise<boolean> {
    const { options, lease, check } = this.parts;
    const { clock, logger, intervalMs } = options;
    const done = new AbortController();
    const { signal } = done;
    const stop = (): void => done.abort(outer.reason);
    outer.addEventListener('abort', stop);
    if (outer.aborted) stop();
    let isHeld = false;
    const tryLease = async (): Promise<void> => {
      isHeld = await this.#tryLease(signal);
      if (isHeld) done.abort(new Error('The agent has acquired the Lease'));
      else this.#watch.refresh();
    };
    const onLeaseError = (err: unknown, retryInMs: number): void => {
      if (err instanceof Blocked && !this.#blocked) this.#pollNow.fire();
      this.#blocked = err instanceof Blocked ? err : undefined;
      this.isConnected = false;
      if (!this.#blocked) this.#freeSince = undefined;
      logger.warn({ err, retryInMs }, 'Not managing the cluster');
    };
    const onPollError = (err: unknown, retryInMs: number): void => {
      check.noteError(err);
      this.#hasPollFailed = true;
      logger.warn({ err, retryInMs }, err instanceof GitError ? STEP_FAILURES.fetch : 'Cannot prepare to lead');
    };
    const retryMs = (failures: number, error: unknown): number | undefined =>
      error instanceof GitError ? this.#watch.retryMs(failures, error) : undefined;
    // Git and the Lease are polled separately, so that a git host that hangs cannot keep the agent from enforcing its
    // saved commit. The poll of git is not awaited: it may be in a read that cannot be aborted, and a Lease that has
    // just been taken must be renewed soon.
    void poll(() => this.#poll(signal), {
      intervalMs,
      clock,
      signal,
      trigger: this.#pollNow,
      retryMs,
      onError: onPollError,
    });
    const { renewMs } = lease.timing;
    const retryLeaseMs = (failures: number): number | undefined =>
      options.remote.gateway && failures <= PROMPT_LEASE_RETRIES ? renewMs : undefined;
    const timing = { intervalMs: renewMs / 2, trigger: this.#tryNow, retryMs: retryLeaseMs };
    await poll(tryLease, { ...timing, clock, signal, onError: onLeaseError });
    outer.removeEventListener('abort', stop);
    return isHeld;
  }

  /**
   * For `--once`: returns the failures of a run that has nothing to enforce, or undefined if it should go on to take
   * the Lease. A refusal is reported first, which may have to wait until `deadline` for a crashed agent's Lease.
   */
  async failuresWithoutCommit(deadline: number, signal: AbortSignal): Promise<string[] | undefined> {
    const { options, lease } = this.parts;
    const candidate = this.#candidate;
    await candidate.readRecords(signal, { checksInventory: false });
    const failures: string[] = [];
    const attempt = (name: 'fetch' | 'report', step: Promise<unknown>): Promise<unknown> =>
      step.catch((error: unknown) => {
        signal.throwIfAborted();
        return failures.push(`${STEP_FAILURES[name]}: ${messageOf(error)}`);
      });
    if (!candidate.hasCommit) await attempt('fetch', candidate.readBranch(signal));
    if (candidate.hasCommit) return undefined;
    const { refused } = candidate;
    if (!refused) return failures.length > 0 ? failures : [describeMissingBranch(options)];

    failures.push(describeRefusedCommit(refused.refusal));
    for (;;) {
      let isFree = false as boolean;
      await lease.acquire(signal, () => !(isFree = true));
      const isOver = (await attempt('report', this.#reporter.report(refused, isFree, signal))) !== undefined;
      if (isOver || isFree || options.clock.elapsed() > deadline) return failures;
      await options.clock.sleep(lease.timing.renewMs, signal);
    }
  }

  /** For `--once`: reports that the agent cannot take the Lease, and returns the run's failures. */
  async reportBlocked(blocked: Blocked, signal: AbortSignal): Promise<string[]> {
    try {
      await this.#candidate.readBranch(signal);
      const refused = this.#candidate.refusedWhile(blocked);
      if (refused) await this.#reporter.report(refused, true, signal);
      return [blocked.message];
    } catch (error) {
      signal.throwIfAborted();
      return [blocked.message, `${STEP_FAILURES.report}: ${messageOf(error)}`];
    }
  }

  async #tryLease(signal: AbortSignal): Promise<boolean> {
    const { options, lease } = this.parts;
    let isFree = false as boolean;
    const isHeld = /* mutant: standby */ await lease.acquire(signal, () => {
      isFree = true;
      return this.#wantsFreeLease(signal);
    });
    this.isConnected = true;
    this.#leaseReadAt = options.clock.elapsed();
    this.#blocked = undefined;
    if (isFree) return isHeld;
    this.#freeSince = undefined;
    if (this.lastLeader !== lease.otherHolder)
      options.logger.info({ holder: lease.otherHolder }, 'Standing by: another agent holds the Lease');
    this.lastLeader = lease.otherHolder;
    return isHeld;
  }

  async #wantsFreeLease(signal: AbortSignal): Promise<boolean> {
    const { options, lease, check } = this.parts;
    const candidate = this.#candidate;
    const now = options.clock.elapsed();
    const hasJustBecomeFree = this.#freeSince === undefined;
    this.#freeSince ??= now;
    if (hasJustBecomeFree && (candidate.refused || this.#hasPollFailed)) this.#pollNow.fire();
    // During a rolling update the old pod may lose the Lease for a moment, and must get it back.
    const defers = !check.hasPassed && now - this.#freeSince < DEFERENCE_RENEWALS * lease.timing.renewMs;
    if (/* mutant: defer-to-ready-agents */ defers) return false;

    // The last leader may have accepted a newer commit since the last poll, or one from another fleet.
    const hadCommit = candidate.hasCommit;
    if (hadCommit || !candidate.hasReadRecords) await candidate.readRecords(signal);
    if (hadCommit && !candidate.hasCommit) this.#pollNow.fire();
    return /* mutant: has-commit */ candidate.hasCommit;
  }

  /** Keeps the candidate current, runs the startup check, and reports a refusal. Returns the time until the next poll. */
  async #poll(signal: AbortSignal): Promise<number | undefined> {
    const { options, check } = this.parts;
    const { clock, logger, intervalMs } = options;
    const candidate = this.#candidate;
    const isIdle = check.hasPassed && candidate.hasCommit && this.#freeSince === undefined;
    if (isIdle && clock.elapsed() < this.#polledAt + IDLE_INTERVALS * intervalMs) return undefined;
    this.#polledAt = clock.elapsed();
    await candidate.readRecords(signal);
    const tip = await candidate.readBranch(signal, this.#watch.tips, () => this.#watch.start(signal));
    this.#hasPollFailed = false;
    await check.advance(tip, { checksLease: this.#freeSince === undefined }, signal);
    if (this.#freeSince !== undefined && candidate.hasCommit) this.#tryNow.fire();

    const refused = this.#blocked ? candidate.refusedWhile(this.#blocked) : candidate.refused;
    if (!refused) return undefined;
    return this.#reporter.report(refused, this.#freeSince !== undefined, signal).catch((err: unknown) => {
      if (!signal.aborted) logger.warn({ err }, STEP_FAILURES.report);
      return undefined;
    });
  }
}
