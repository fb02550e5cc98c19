import { messageOf } from '../../api/diagnostics.js';
import { type JsonObject, numberAt, stringAt } from '../../base/json.js';
import type { ObjectAddress, LiveObject } from '../../kube/api.js';
import { LEASES, NAMESPACES } from '../../kube/builtin-types.js';
import { hasStatus } from '../../kube/errors.js';
import { withTimeout } from '../../runtime/timeout.js';
import { MANAGER } from '../apply/managers.js';
import { createNamespace } from '../apply/namespaces.js';
import type { AgentOptions } from '../options.js';

export interface LeaseTiming {
  /** Another agent takes a Lease that it has seen unchanged for this long. */
  readonly durationSeconds: number;
  readonly renewMs: number;
}

const DEFAULT_TIMING: LeaseTiming = { durationSeconds: 15, renewMs: 2000 };
/** We stop writing after this share of the duration, so that requests in flight end before another agent starts. */
const USABLE_SHARE = 2 / 3;
/** An agent that started from our own state has crashed if it misses this many renewals. */
const PREDECESSOR_RENEWALS = 2.5;
const WRITE = { fieldManager: MANAGER };

/** This agent may no longer act on what it knows: another has, or may have, written since. */
export class Superseded extends Error {
  override readonly name = 'Superseded';
}

/** The right to write to one cluster and its status branch. The times in the object are for people: clocks differ. */
export class Lease {
  readonly timing: LeaseTiming;
  readonly #identity: string;
  readonly #address: ObjectAddress;
  #version = '';
  #validUntil = -Infinity;
  #rival: { holder: string; version: string; since: number } | undefined;

  constructor(private readonly options: AgentOptions) {
    const { clock, localState, namespace } = options;
    this.timing = options.lease ?? DEFAULT_TIMING;
    this.#identity = `${localState?.id ?? 'agent'}_${Math.floor(clock.random() * 2 ** 48).toString(36)}`;
    this.#address = { type: LEASES, namespace, name: 'gitmada-agent' };
  }

  /** Who had it when `acquire` last failed. */
  get otherHolder(): string | undefined {
    return this.#rival?.holder;
  }

  assertHeld(): void {
    if (this.options.clock.elapsed() >= this.#validUntil) throw new Superseded('The Lease is no longer held');
  }

  /** Reads it, and throws Superseded unless it is still ours. */
  async confirm(signal: AbortSignal): Promise<LiveObject> {
    const live = await this.options.kube.get(this.#address, signal);
    if (live && stringAt(live, 'spec', 'holderIdentity') === this.#identity) return live;
    this.#validUntil = -Infinity;
    throw new Superseded(live ? 'Another agent has taken the Lease' : 'The Lease was deleted');
  }

  /** One attempt. */
  async acquire(signal: AbortSignal): Promise<boolean> {
    const { kube, clock } = this.options;
    const live = await kube.get(this.#address, signal);
    if (live && !this.#isFree(live)) return false;
    const since = clock.elapsed();
    const spec = { ...this.#renewal(), acquireTime: this.#time() };
    try {
      this.#won(
        live ? await this.#swap(live.metadata.resourceVersion, spec, signal) : await this.#create(spec, signal),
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
        this.#won(await withTimeout(left(), clock, (limit) => this.#update(this.#renewal(), limit)), since);
      } catch (error) {
        if (error instanceof Superseded) throw error;
        logger.warn(`Cannot renew the Lease: ${messageOf(error)}`);
      }
    }
  }

  /** Lets a standby start at once. If this fails, it waits for the Lease to expire. */
  async release(): Promise<void> {
    const { clock, logger } = this.options;
    if (clock.elapsed() >= this.#validUntil) return;
    this.#validUntil = -Infinity;
    try {
      await withTimeout(3000, clock, (limit) => this.#update({ holderIdentity: null }, limit));
    } catch (error) {
      logger.warn(`Cannot release the Lease: ${messageOf(error)}`);
    }
  }

  #isFree(live: LiveObject): boolean {
    const { clock, localState } = this.options;
    const holder = stringAt(live, 'spec', 'holderIdentity');
    if (!holder || holder === this.#identity) return true;
    const version = live.metadata.resourceVersion;
    if (this.#rival?.version !== version) this.#rival = { holder, version, since: clock.elapsed() };
    const expiryMs =
      localState && holder.startsWith(`${localState.id}_`)
        ? this.timing.renewMs * PREDECESSOR_RENEWALS
        : (numberAt(live, 'spec', 'leaseDurationSeconds') ?? this.timing.durationSeconds) * 1000;
    return clock.elapsed() - this.#rival.since >= expiryMs;
  }

  /** The time counts from before the request, since the server may have taken it at once. */
  #won(live: LiveObject, since: number): void {
    this.#version = live.metadata.resourceVersion;
    this.#validUntil = since + this.timing.durationSeconds * 1000 * USABLE_SHARE;
    this.#rival = undefined;
  }

  async #update(spec: JsonObject, signal: AbortSignal): Promise<LiveObject> {
    try {
      return await this.#swap(this.#version, spec, signal);
    } catch (error) {
      if (!hasStatus(error, 404, 409)) throw error;
    }
    // The change may be a renewal of ours whose answer was lost.
    return this.#swap((await this.confirm(signal)).metadata.resourceVersion, spec, signal);
  }

  #swap(resourceVersion: string, spec: JsonObject, signal: AbortSignal): Promise<LiveObject> {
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
      renewTime: this.#time(),
    };
  }

  /** A MicroTime must have six decimals. */
  #time(): string {
    return new Date(this.options.clock.now()).toISOString().replace('Z', '000Z');
  }
}
