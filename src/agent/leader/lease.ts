import { type JsonObject, numberAt, stringAt } from '../../base/json.js';
import type { ObjectAddress, LiveObject } from '../../kube/api.js';
import { LEASES, NAMESPACES } from '../../kube/builtin-types.js';
import { hasStatus } from '../../kube/errors.js';
import { withTimeout } from '../../runtime/timeout.js';
import { MANAGER } from '../apply/managers.js';
import { createNamespace } from '../apply/namespaces.js';
import type { AgentOptions, LeaseTiming } from '../options.js';
import { Superseded } from './superseded.js';

const DEFAULT_TIMING: LeaseTiming = { durationSeconds: 15, renewMs: 2000 };
/**
 * The leader stops writing after this fraction of the Lease's duration, so that its requests end before a standby takes
 * over.
 */
const USABLE_FRACTION = 2 / 3;
const WRITE = { fieldManager: MANAGER };

/**
 * Leader election: only the holder may write to the cluster and to its status branch. Expiry is measured on each
 * agent's own clock. The timestamps in the Lease object are only informative, because the clocks of two machines may
 * differ.
 */
export class Lease {
  readonly timing: LeaseTiming;
  readonly #identity: string;
  readonly #address: ObjectAddress;
  #version = '';
  #validUntil = -Infinity;
  #otherHolder: { holder: string; version: string; since: number } | undefined;

  constructor(private readonly options: AgentOptions) {
    const { clock, namespace } = options;
    this.timing = options.lease ?? DEFAULT_TIMING;
    this.#identity = `agent_${Math.floor(clock.random() * 2 ** 48).toString(36)}`;
    this.#address = { type: LEASES, namespace, name: 'gitmada-agent' };
  }

  /** The agent that held the Lease when `acquire` last failed. */
  get otherHolder(): string | undefined {
    return this.#otherHolder?.holder;
  }

  assertHeld(): void {
    if (this.options.clock.elapsed() >= this.#validUntil)
      throw new Superseded('The Lease gitmada-agent was not renewed in time, or has been released');
  }

  /** Reads the Lease, and throws Superseded unless this agent still holds it. */
  async confirm(signal: AbortSignal): Promise<LiveObject> {
    const live = await this.options.kube.get(this.#address, signal);
    if (live && stringAt(live, 'spec', 'holderIdentity') === this.#identity) return live;
    this.#validUntil = -Infinity;
    throw new Superseded(
      live ? 'Another agent has taken the Lease gitmada-agent' : 'The Lease gitmada-agent was deleted',
    );
  }

  /**
   * Tries once to take the Lease. Returns false if another agent holds it, or if `isWanted` declines. `isWanted` is
   * called only if the Lease is free, and before anything is written.
   */
  async acquire(signal: AbortSignal, isWanted?: () => boolean | Promise<boolean>): Promise<boolean> {
    const { kube, clock } = this.options;
    const live = await kube.get(this.#address, signal);
    if (live && !this.#isFree(live)) return false;
    if (isWanted && !(await isWanted())) return false;
    const since = clock.elapsed();
    const spec = { ...this.#renewal(), acquireTime: this.#microTime() };
    try {
      this.#noteRenewal(
        live ? await this.#patchAt(live.metadata.resourceVersion, spec, signal) : await this.#create(spec, signal),
        since,
      );
      return true;
    } catch (error) {
      if (hasStatus(error, 409)) return false;
      throw error;
    }
  }

  /** Renews until the signal aborts. Throws Superseded as soon as the Lease is lost or has run out. */
  async keepRenewing(signal: AbortSignal): Promise<void> {
    const { clock, logger } = this.options;
    const left = (): number => this.#validUntil - clock.elapsed();
    for (;;) {
      await clock.sleep(Math.max(0, Math.min(this.timing.renewMs, left())), signal);
      if (signal.aborted) return;
      this.assertHeld();
      const since = clock.elapsed();
      try {
        this.#noteRenewal(await withTimeout(left(), clock, (limit) => this.#update(this.#renewal(), limit)), since);
      } catch (error) {
        if (error instanceof Superseded) throw error;
        logger.warn({ err: error }, 'Cannot renew the Lease. The agent stops writing if the Lease runs out');
      }
    }
  }

  /** Lets a standby take over at once. If the release fails, the standby waits for the Lease to expire. */
  async release(): Promise<void> {
    const { clock, logger } = this.options;
    if (clock.elapsed() >= this.#validUntil) return;
    this.#validUntil = -Infinity;
    try {
      await withTimeout(3000, clock, (limit) => this.#update({ holderIdentity: null }, limit));
    } catch (error) {
      logger.warn({ err: error }, 'Cannot release the Lease. A standby has to wait until it expires');
    }
  }

  #isFree(live: LiveObject): boolean {
    const { clock } = this.options;
    const holder = stringAt(live, 'spec', 'holderIdentity');
    if (!holder || holder === this.#identity) return true;
    const version = live.metadata.resourceVersion;
    if (this.#otherHolder?.version !== version) this.#otherHolder = { holder, version, since: clock.elapsed() };
    const expiryMs = (numberAt(live, 'spec', 'leaseDurationSeconds') ?? this.timing.durationSeconds) * 1000;
    return clock.elapsed() - this.#otherHolder.since >= expiryMs;
  }

  /**
   * Extends the time for which this agent may write. It counts from `since`, the moment before the renewal was sent,
   * because that is the earliest at which a standby can have started its own expiry timer.
   */
  #noteRenewal(live: LiveObject, since: number): void {
    this.#version = live.metadata.resourceVersion;
    this.#validUntil = since + this.timing.durationSeconds * 1000 * USABLE_FRACTION;
    this.#otherHolder = undefined;
  }

  async #update(spec: JsonObject, signal: AbortSignal): Promise<LiveObject> {
    try {
      return await this.#patchAt(this.#version, spec, signal);
    } catch (error) {
      if (!hasStatus(error, 404, 409)) throw error;
    }
    // The conflict may come from an earlier renewal of our own whose response was lost. Check the holder, and retry.
    return this.#patchAt((await this.confirm(signal)).metadata.resourceVersion, spec, signal);
  }

  #patchAt(resourceVersion: string, spec: JsonObject, signal: AbortSignal): Promise<LiveObject> {
    return this.options.kube.patch(this.#address, { metadata: { resourceVersion }, spec }, WRITE, signal);
  }

  async #create(spec: JsonObject, signal: AbortSignal): Promise<LiveObject> {
    const { kube, namespace } = this.options;
    if (!(await kube.get({ type: NAMESPACES, name: namespace }, signal))) await createNamespace(kube, namespace);
    const metadata = { name: this.#address.name, namespace };
    return kube.create(this.#address, { apiVersion: LEASES.apiVersion, kind: 'Lease', metadata, spec }, WRITE, signal);
  }

  #renewal(): JsonObject {
    return {
      holderIdentity: this.#identity,
      leaseDurationSeconds: this.timing.durationSeconds,
      renewTime: this.#microTime(),
    };
  }

  /** A Kubernetes MicroTime must have six decimals. */
  #microTime(): string {
    return new Date(this.options.clock.now()).toISOString().replace('Z', '000Z');
  }
}
