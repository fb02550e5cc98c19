import type { JsonObject } from '../../base/json.js';
import { type Blocker, blockerOf, mayBeAdmission } from '../../kube/admission.js';
import { hasStatus } from '../../kube/errors.js';
import { Expiry, type LockReading } from '../../kube/lease-expiry.js';
import { microTime } from '../../kube/lease-object.js';
import { TIMED_OUT, TimeoutError, waitAtMost, withTimeout } from '../../runtime/timeout.js';
import { Blockage, Blocked } from '../fallback/blockage.js';
import { isRefusal } from '../fallback/fallback-object.js';
import { type AgentOptions, DEFAULT_LEASE_TIMING, type LeaseTiming } from '../options.js';
import { AgentLease } from './agent-lease.js';
import { FallbackLock, type Lock, idOf } from './fallback-lock.js';
import { Superseded } from './superseded.js';

/**
 * The leader stops writing after this fraction of the Lease's duration, so that its requests end before a standby takes
 * over.
 */
const USABLE_FRACTION = 2 / 3;
const RELEASE_TIMEOUT_MS = 3000;
/** How often a leader that needs no fallback lock looks for one, since a restore of the cluster can bring one back. */
const STRAY_LOCK_CHECK_MS = 600_000;
const LOCK_TAKEN = 'Another agent has taken the lock that stands in for the Lease gitmada-agent';

/** A webhook can deny a request with any status, so the status alone does not show a lost race. */
const isConflict = (error: unknown): boolean => hasStatus(error, 404, 409) && !blockerOf(error);

/**
 * Leader election: only the holder may write to the cluster and to its status branch.
 *
 * While admission control blocks the Lease, the leader renews a fallback lock instead. An agent may take either one
 * only if both are free. It writes one and then reads the other again, so of two agents that take one each, at least
 * one sees the other and gives up.
 */
export class Lease {
  readonly timing: LeaseTiming;
  /** The agent that held the Lease when `acquire` last failed. */
  otherHolder: string | undefined;
  readonly #identity: string;
  readonly #lease: AgentLease;
  readonly #lock: FallbackLock;
  readonly #leaseExpiry: Expiry;
  readonly #lockExpiry: Expiry;
  readonly #blockage = new Blockage();
  /** The Lease as this agent last wrote it, or as it was when this agent took the fallback lock. */
  #known: LockReading | undefined;
  #usesLock = false;
  /** Set before a renewal writes the lock, since a write that fails may have happened all the same. */
  #mayHaveWrittenLock = false;
  #lockReadAt = 0;
  #validUntil = -Infinity;
  /** The write to the Lease that is in flight. It is left running, since only its error can name a hanging webhook. */
  #writing: { readonly done: Promise<void>; readonly control: AbortController } | undefined;

  constructor(private readonly options: AgentOptions) {
    const { clock } = options;
    this.timing = options.lease ?? DEFAULT_LEASE_TIMING;
    this.#identity = `agent_${Math.floor(clock.random() * 2 ** 48).toString(36)}`;
    this.#lease = new AgentLease(options);
    this.#lock = new FallbackLock(options);
    this.#leaseExpiry = new Expiry(clock, this.#identity, this.timing.durationSeconds);
    this.#lockExpiry = new Expiry(clock, this.#identity, this.timing.durationSeconds);
  }

  /** What has stopped the writes of the Lease since the last one that succeeded. */
  get blockers(): Blocker[] {
    return this.#blockage.blockers;
  }

  /** Whether `acquire` has just seen another agent renew the Lease or the fallback lock. */
  get isRenewedByOther(): boolean {
    return [this.#leaseExpiry, this.#lockExpiry].some((expiry) => expiry.wasRenewedWithin(2 * this.timing.renewMs));
  }

  assertHeld(): void {
    if (this.#msLeft() <= 0)
      throw new Superseded('The Lease gitmada-agent was not renewed in time, or has been released');
  }

  /** Reads the Lease, and throws Superseded unless this agent still holds it. */
  async confirm(signal: AbortSignal): Promise<LockReading | undefined> {
    const holder = this.#usesLock ? (await this.#lock.read(signal))?.holder : undefined;
    if (holder && holder !== this.#identity) throw this.#lose(LOCK_TAKEN);
    return this.#confirmLease(holder === this.#identity, signal);
  }

  /**
   * Tries once to take the Lease. Returns false if another agent holds it, or if `isWanted` declines. `isWanted` is
   * called only if the Lease is free, and before anything is written. Throws Blocked if admission control blocks the
   * Lease, and the fallback lock cannot be written either.
   */
  async acquire(signal: AbortSignal, isWanted?: () => boolean | Promise<boolean>): Promise<boolean> {
    const lease = await this.#lease.read(signal);
    this.otherHolder = this.#leaseExpiry.otherHolder(lease);
    if (this.#leaseExpiry.wasRenewedWithin(2 * this.timing.renewMs)) return false;
    const lock = await this.#lock.read(signal);
    this.#lockReadAt = this.options.clock.elapsed();
    if (lease && lock?.releasedLease === idOf(lease)) this.otherHolder = undefined;
    this.otherHolder = /* mutant: lock-is-held */ this.#lockExpiry.otherHolder(lock) ?? this.otherHolder;
    if (this.otherHolder !== undefined || (isWanted && !(await isWanted()))) return false;

    this.#known = lease;
    try {
      this.#validUntil = await this.#take(lock, signal);
      return true;
    } catch (error) {
      await this.release();
      if (error instanceof Superseded || isConflict(error)) return false;
      throw error;
    }
  }

  /** Renews until the signal aborts. Throws Superseded as soon as the Lease is lost or has run out. */
  async keepRenewing(signal: AbortSignal): Promise<void> {
    const { clock, logger } = this.options;
    for (;;) {
      await clock.sleep(Math.max(0, Math.min(this.timing.renewMs, this.#msLeft())), signal);
      if (signal.aborted) return;
      this.assertHeld();
      try {
        await withTimeout(this.#msLeft(), clock, (limit) => this.#renew(limit));
      } catch (error) {
        if (error instanceof Superseded) throw error;
        logger.warn({ err: error }, 'Cannot renew the Lease. The agent stops writing if the Lease runs out');
      }
    }
  }

  /** Brings `blockers` up to date, without waiting for the next renewal. */
  async retry(): Promise<void> {
    if (this.#usesLock || this.blockers.length > 0)
      await (this.#writing?.done ?? this.#startRenewal()).catch(() => undefined);
  }

  /** Lets a standby take over at once. If the release fails, the standby waits for the Lease to expire. */
  async release(): Promise<void> {
    const { clock, logger } = this.options;
    const wasHeld = this.#msLeft() > 0;
    this.#validUntil = -Infinity;
    this.#writing?.control.abort(new Error('The agent has released the Lease'));
    await this.#writing?.done.catch(() => undefined);
    try {
      const isReleased = !wasHeld || (await this.#releaseLease());
      if (this.#usesLock || this.#mayHaveWrittenLock || !isReleased)
        await withTimeout(RELEASE_TIMEOUT_MS, clock, (limit) => this.#releaseLock(isReleased, limit));
    } catch (error) {
      logger.warn({ err: error }, 'Cannot release the Lease. A standby has to wait until it expires');
    }
    this.#usesLock = this.#mayHaveWrittenLock = false;
  }

  /** Takes the Lease, or else the fallback lock. Returns the time until which this agent may write. */
  async #take(lock: Lock | undefined, signal: AbortSignal): Promise<number> {
    const until = this.#deadline();
    const spec = { ...this.#renewal(), acquireTime: this.#microTime() };
    const write = this.#startWrite((limit) => this.#lease.write(this.#known, spec, limit));
    if (!(await this.#isPrompt(write, (until - this.options.clock.elapsed()) / 2))) {
      const lockedUntil = await this.#writeLock(lock, write, signal);
      if (lockedUntil !== undefined) return lockedUntil;
    }
    const after = /* mutant: lock-after-lease */ await this.#lock.read(signal);
    if (after?.holder && after.version !== lock?.version) {
      // `release` frees only a Lease that counts as held.
      this.#validUntil = until;
      throw new Superseded(LOCK_TAKEN);
    }
    if (after) await this.#lock.clear(after, signal);
    return until;
  }

  async #renew(signal: AbortSignal): Promise<void> {
    const earlier = this.#writing?.done;
    const write = earlier ?? this.#startRenewal();
    const isRenewed = !earlier && (await this.#isPrompt(write, this.#msLeft() / 2));
    if (isRenewed && !this.#mayFindLock()) return;
    const lock = await this.#lock.read(signal);
    this.#lockReadAt = this.options.clock.elapsed();
    if (lock?.holder ? lock.holder !== this.#identity : this.#usesLock && !isRenewed)
      throw this.#lose(lock?.holder ? LOCK_TAKEN : 'The lock that stands in for the Lease gitmada-agent was deleted');
    if (!isRenewed) {
      this.#mayHaveWrittenLock = true;
      return this.#extend(await this.#writeLock(lock, write, signal));
    }
    if (lock) await this.#lock.clear(lock, signal);
    this.#usesLock = this.#mayHaveWrittenLock = false;
  }

  #mayFindLock(): boolean {
    const isCheckDue = /* mutant: stray-lock */ this.options.clock.elapsed() - this.#lockReadAt > STRAY_LOCK_CHECK_MS;
    return this.#usesLock || this.#mayHaveWrittenLock || isCheckDue;
  }

  /** Whether a write of the Lease succeeds within `ms`. False if admission control may be why it does not. */
  async #isPrompt(write: Promise<void>, ms: number): Promise<boolean> {
    try {
      return (await waitAtMost(ms, this.options.clock, write)) !== TIMED_OUT;
    } catch (error) {
      // A leader on the fallback lock needs no Lease, whatever is wrong with it.
      if (mayBeAdmission(error) || (this.#usesLock && !(error instanceof Superseded))) return false;
      throw error;
    }
  }

  /**
   * Writes the fallback lock, and returns the time until which this agent may write. If the agent may not write the
   * lock, this waits for the `write` of the Lease instead, and returns undefined if that succeeds.
   */
  async #writeLock(lock: Lock | undefined, write: Promise<void>, signal: AbortSignal): Promise<number | undefined> {
    const until = this.#deadline();
    const { durationSeconds } = this.timing;
    try {
      await this.#lock.write(lock, { holder: this.#identity, durationSeconds, renewTime: this.#microTime() }, signal);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      await this.#awaitWithoutLock(write, signal);
      return undefined;
    }
    this.#usesLock = true;
    await /* mutant: lease-after-lock */ this.#confirmLease(true, signal);
    return until;
  }

  /**
   * With the fallback lock, it is enough that nobody has written the Lease since it expired. An older agent knows no
   * such lock, and takes the Lease as soon as it can, so the holder of the lock gives way.
   */
  async #confirmLease(hasLock: boolean, signal: AbortSignal): Promise<LockReading | undefined> {
    const known = this.#known;
    const lease = await this.#lease.read(signal);
    if (lease?.holder === this.#identity || (hasLock && idOf(lease) === idOf(known))) return lease;
    throw this.#lose(lease ? 'Another agent has taken the Lease gitmada-agent' : 'The Lease gitmada-agent was deleted');
  }

  async #awaitWithoutLock(write: Promise<void>, signal: AbortSignal): Promise<void> {
    const abort = (): void => this.#writing?.control.abort(signal.reason);
    signal.addEventListener('abort', abort);
    try {
      await write;
    } catch (error) {
      throw mayBeAdmission(error) ? new Blocked(this.blockers, this.options.namespace, 'Refused') : error;
    } finally {
      signal.removeEventListener('abort', abort);
    }
  }

  /** False if admission control may be why the Lease cannot be released. */
  async #releaseLease(): Promise<boolean> {
    if (this.#usesLock && this.blockers.length > 0) return false;
    try {
      await withTimeout(RELEASE_TIMEOUT_MS, this.options.clock, (limit) =>
        this.#update({ holderIdentity: null }, limit),
      );
      return true;
    } catch (error) {
      if (mayBeAdmission(error) || error instanceof TimeoutError) return false;
      throw error;
    }
  }

  /** If the Lease could not be released, a lock stays behind to say that the next agent need not wait for it. */
  async #releaseLock(isLeaseReleased: boolean, signal: AbortSignal): Promise<void> {
    const lock = await this.#lock.read(signal);
    if (lock?.holder && lock.holder !== this.#identity) return;
    if (!isLeaseReleased && this.#known?.holder)
      await this.#lock.write(lock, { releasedLease: idOf(this.#known) }, signal);
    else if (lock) await this.#lock.clear(lock, signal);
  }

  #startRenewal(): Promise<void> {
    return this.#startWrite((signal) => this.#update(this.#renewal(), signal));
  }

  #startWrite(send: (signal: AbortSignal) => Promise<LockReading>): Promise<void> {
    const until = this.#deadline();
    const control = new AbortController();
    const write = async (): Promise<void> => {
      try {
        this.#known = await send(control.signal);
        this.#blockage.clear();
        this.#extend(until);
      } catch (error) {
        this.#blockage.note(error);
        throw error;
      } finally {
        this.#writing = undefined;
      }
    };
    this.#writing = { done: write(), control };
    return this.#writing.done;
  }

  async #update(spec: JsonObject, signal: AbortSignal): Promise<LockReading> {
    try {
      return await this.#lease.write(this.#known, spec, signal);
    } catch (error) {
      if (!isConflict(error)) throw error;
    }
    // The conflict may come from an earlier renewal of our own whose response was lost. Check the holder, and retry.
    return this.#lease.write(await this.confirm(signal), spec, signal);
  }

  /**
   * Until when a write that is sent now lets this agent lead. It counts from before the write, because that is the
   * earliest at which a standby can have started its own expiry timer.
   */
  #deadline(): number {
    return this.options.clock.elapsed() + this.timing.durationSeconds * 1000 * USABLE_FRACTION;
  }

  /** A write that ends after the Lease has run out or was lost does not bring it back. */
  #extend(until = -Infinity): void {
    if (this.#msLeft() > 0) this.#validUntil = Math.max(this.#validUntil, until);
  }

  #msLeft(): number {
    return this.#validUntil - this.options.clock.elapsed();
  }

  #lose(why: string): Superseded {
    this.#validUntil = -Infinity;
    return new Superseded(why);
  }

  #renewal(): JsonObject {
    return {
      holderIdentity: this.#identity,
      leaseDurationSeconds: this.timing.durationSeconds,
      renewTime: this.#microTime(),
    };
  }

  #microTime(): string {
    return microTime(this.options.clock.now());
  }
}
