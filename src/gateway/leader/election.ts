import { hasStatus } from '../../kube/errors.js';
import { Expiry, type LockReading } from '../../kube/lease-expiry.js';
import { type LeaseObject, microTime } from '../../kube/lease-object.js';
import type { Clock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';
import { withTimeout } from '../../runtime/timeout.js';
import { Trigger } from '../../runtime/trigger.js';
import { type HubAddress, addressOf, holderIdentity, isSameAddress } from './holder.js';

/** A standby has no `active` while it does not know where to forward to. */
export type Role = { readonly isActive: true } | { readonly isActive: false; readonly active?: HubAddress };

export interface ElectionOptions {
  readonly lease: Pick<LeaseObject, 'read' | 'update' | 'ensure'>;
  /** Unique to this process. */
  readonly name: string;
  readonly address: HubAddress;
  /** Whether a process accepts connections on that hub's gateway port. One that is busy still does. */
  readonly isListening: (hub: HubAddress) => Promise<boolean>;
  /** Whether another hub answers at the gateway's public URL. */
  readonly isServedByAnother: () => Promise<boolean>;
  readonly onRole: (role: Role) => Promise<void>;
  readonly clock: Clock;
  readonly logger: Logger;
}

const DURATION_MS = 15_000;
const RENEW_MS = 2000;
const STANDBY_POLL_MS = 1000;
/** The shortest pause between two reads when the active hub refuses connections. */
const RECHECK_MS = 200;
const REQUEST_TIMEOUT_MS = 5000;
const RELEASE_TIMEOUT_MS = 3000;
/**
 * A hub renews nothing during a long decision. Its successor would make the same decision and lose the Lease in turn, so
 * a holder that still listens gets this much longer.
 */
const BUSY_HOLDER_MS = 45_000;

/**
 * Elects the active hub by a Lease. Two active hubs do no harm, since every push is a compare-and-swap, while none means
 * no gateway. So a hub steps down only when it sees another hold the Lease, and never because the API server is down.
 *
 * Forwarding cannot loop. A standby drops its target before it tries to take the Lease, so it only ever forwards to a hub
 * that took the Lease after it last held it.
 */
export class Election {
  readonly #identity: string;
  readonly #trigger: Trigger;
  #expiry: Expiry;
  #role: Role = { isActive: false };
  /** The Lease as this hub last wrote it, until it sees another holder. */
  #held?: LockReading;
  #hasWorked = false;
  #expiredAt?: number;
  /** Since when neither the Lease nor another active hub has answered. */
  #aloneSince?: number;
  #isFailing = false;

  constructor(private readonly options: ElectionOptions) {
    this.#identity = holderIdentity(options.name, options.address);
    this.#trigger = new Trigger(options.clock);
    this.#expiry = this.#newExpiry();
  }

  get role(): Role {
    return this.#role;
  }

  /** Whether the hub has been active, or has known who is. */
  get isSettled(): boolean {
    return this.#hasWorked || this.#role.isActive;
  }

  /** Reads the Lease soon. Call when the active hub cannot be reached, since it may have handed over. */
  recheck(): void {
    this.#trigger.fire(RECHECK_MS);
  }

  /** Takes part until the signal aborts. Rejects only if `onRole` does. */
  async run(signal: AbortSignal): Promise<void> {
    const { clock } = this.options;
    while (!signal.aborted) {
      const role = await withTimeout(REQUEST_TIMEOUT_MS, clock, (limit) => this.#contend(limit), signal).catch(
        (error: unknown) => (signal.aborted ? this.#role : this.#withoutLease(error)),
      );
      if (!signal.aborted) await this.#become(role);
      await this.#trigger.wait(this.#role.isActive ? RENEW_MS : STANDBY_POLL_MS, signal);
    }
  }

  /** Lets a standby take over at once. Call after `run` has ended, and the hub has made its last push. */
  async release(): Promise<void> {
    const { lease, clock, logger } = this.options;
    const clear = async (signal: AbortSignal): Promise<void> => {
      // A renewal that was cut short may have landed, so the version that this hub knows may be old.
      const current = await lease.read(signal);
      if (current?.holder === this.#identity) await lease.update(current, { holderIdentity: null }, signal);
    };
    if (!this.#role.isActive && this.#role.active) return;
    await withTimeout(RELEASE_TIMEOUT_MS, clock, clear).catch((err: unknown) => {
      if (this.#held) logger.warn({ err }, 'Cannot release the Lease. A standby has to wait until it expires');
    });
  }

  async #contend(signal: AbortSignal): Promise<Role> {
    const { lease, logger } = this.options;
    const current = (await lease.read(signal)) ?? (await lease.ensure(signal));
    const holder = await this.#otherHolder(current);
    const role = holder === undefined ? await this.#take(current, signal) : this.#beside(holder);
    this.#hasWorked = true;
    // A Lease that can be read but not written, as when etcd is full, is of no more use than one that is down.
    if (!this.#held && !this.#expiry.wasRenewedWithin(DURATION_MS)) return role;
    if (this.#isFailing) logger.info('The Lease can be used again');
    [this.#isFailing, this.#aloneSince] = [false, undefined];
    return role;
  }

  async #otherHolder(current: LockReading): Promise<string | undefined> {
    const { clock, address, isListening } = this.options;
    const { holder } = current;
    const isValid = this.#expiry.otherHolder(current) !== undefined;
    this.#expiredAt =
      isValid || !holder || holder === this.#identity ? undefined : (this.#expiredAt ?? clock.elapsed());
    if (!holder || holder === this.#identity) return undefined;
    const theirs = addressOf(holder);
    // The container has restarted, and the process that held the Lease is gone.
    if (!this.#hasWorked && isSameAddress(theirs, address)) return undefined;
    if (this.#expiredAt === undefined) return holder;
    return theirs && clock.elapsed() - this.#expiredAt < BUSY_HOLDER_MS && (await isListening(theirs))
      ? holder
      : undefined;
  }

  #beside(holder: string): Role {
    // A hub that became active without the Lease finds it in the name of the hub that it replaced.
    const isStandingIn = this.#role.isActive && !this.#held && !this.#expiry.wasRenewedWithin(DURATION_MS);
    this.#held = undefined;
    if (isStandingIn) return this.#role;
    const active = addressOf(holder);
    return { isActive: false, active: isSameAddress(active, this.options.address) ? undefined : active };
  }

  async #take(current: LockReading, signal: AbortSignal): Promise<Role> {
    const { lease, clock } = this.options;
    if (!this.#role.isActive) await this.#become({ isActive: false });
    const renewTime = microTime(clock.now());
    const spec = {
      holderIdentity: this.#identity,
      leaseDurationSeconds: DURATION_MS / 1000,
      renewTime,
      ...(current.holder !== this.#identity && { acquireTime: renewTime }),
    };
    try {
      this.#held = await lease.update(current, spec, signal);
      return { isActive: true };
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      this.recheck();
      return this.#role;
    }
  }

  /** Every hub keeps its role, unless that leaves the fleet without a gateway. */
  async #withoutLease(err: unknown): Promise<Role> {
    const { clock, logger, isListening, isServedByAnother } = this.options;
    const role = this.#role;
    const isMisconfigured = !this.isSettled && hasStatus(err, 401, 403, 404, 422);
    if (!this.#isFailing && isMisconfigured)
      logger.error({ err }, 'Cannot use the Lease. Check --lease, and let the hub get, create and patch that Lease');
    else if (!this.#isFailing)
      logger.warn({ err }, "Cannot use the Lease, so the hubs keep their roles. Check the hub's own API server");
    this.#isFailing = true;
    // The holder could not renew either, so it gets the Lease's whole duration once the API server is back.
    this.#expiry = this.#newExpiry();
    if (role.isActive || isMisconfigured) return role;

    const isServed = (role.active && (await isListening(role.active))) === true || (await isServedByAnother());
    this.#aloneSince = isServed
      ? undefined
      : (this.#aloneSince ?? clock.elapsed() + (clock.random() * DURATION_MS) / 3);
    if (this.#aloneSince === undefined || clock.elapsed() - this.#aloneSince < DURATION_MS) return role;
    logger.warn('Neither the Lease nor another hub answers, so this hub becomes active without the Lease');
    return { isActive: true };
  }

  async #become(role: Role): Promise<void> {
    const { logger, onRole } = this.options;
    const describe = (each: Role): string => JSON.stringify(each);
    if (describe(role) === describe(this.#role)) return;
    const wasActive = this.#role.isActive;
    this.#role = role;
    if (role.isActive) logger.info({ holder: this.#identity }, 'This hub is now the active one');
    else if (role.active) logger.info(role.active, 'This hub is a standby, and forwards to the active one');
    else if (wasActive)
      logger.error('Another holder has the Lease, but no address of its own. Check --lease and --advertise-address');
    await onRole(role);
  }

  #newExpiry(): Expiry {
    return new Expiry(this.options.clock, this.#identity, DURATION_MS / 1000);
  }
}
