import { type JsonObject, numberAt, stringAt } from '../base/json.js';
import type { KubeApi, LiveObject, ObjectAddress } from './api.js';
import { LEASES } from './builtin-types.js';
import type { LockReading } from './lease-expiry.js';

const readingOf = (live: LiveObject): LockReading => ({
  holder: stringAt(live, 'spec', 'holderIdentity'),
  version: live.metadata.resourceVersion,
  durationSeconds: numberAt(live, 'spec', 'leaseDurationSeconds'),
});

/** A Kubernetes MicroTime must have six decimals. */
export const microTime = (ms: number): string => new Date(ms).toISOString().replace('Z', '000Z');

/** The requests for one Lease. */
export class LeaseObject {
  readonly #address: ObjectAddress;

  constructor(
    private readonly kube: Pick<KubeApi, 'get' | 'create' | 'apply' | 'patch'>,
    private readonly metadata: { readonly namespace: string; readonly name: string },
    private readonly fieldManager: string,
  ) {
    this.#address = { type: LEASES, ...metadata };
  }

  async read(signal?: AbortSignal): Promise<LockReading | undefined> {
    const live = await this.kube.get(this.#address, signal);
    return live && readingOf(live);
  }

  /** Changes the Lease if it is still as in `current`. Throws status 404 or 409 if it is not. */
  async update(current: LockReading, spec: JsonObject, signal: AbortSignal): Promise<LockReading> {
    const patch = { metadata: { resourceVersion: current.version }, spec };
    return readingOf(await this.kube.patch(this.#address, patch, { fieldManager: this.fieldManager }, signal));
  }

  /** Throws status 409 if the Lease exists. */
  async create(spec: JsonObject, signal: AbortSignal): Promise<LockReading> {
    const manifest = { apiVersion: LEASES.apiVersion, kind: 'Lease', metadata: this.metadata, spec };
    return readingOf(await this.kube.create(this.#address, manifest, { fieldManager: this.fieldManager }, signal));
  }

  /** Creates the Lease without a holder, unless it exists. RBAC can limit this request to one name, unlike `create`. */
  async ensure(signal: AbortSignal): Promise<LockReading> {
    const manifest = { apiVersion: LEASES.apiVersion, kind: 'Lease', metadata: this.metadata };
    return readingOf(await this.kube.apply(this.#address, manifest, { fieldManager: this.fieldManager }, signal));
  }
}
