import { type JsonObject, numberAt, stringAt } from '../../base/json.js';
import type { LiveObject, ObjectAddress } from '../../kube/api.js';
import { LEASES, NAMESPACES } from '../../kube/builtin-types.js';
import { MANAGER } from '../apply/managers.js';
import { createNamespace } from '../apply/namespaces.js';
import type { AgentOptions } from '../options.js';
import type { LockReading } from './expiry.js';

const WRITE = { fieldManager: MANAGER };

const readingOf = (live: LiveObject): LockReading => ({
  holder: stringAt(live, 'spec', 'holderIdentity'),
  version: live.metadata.resourceVersion,
  durationSeconds: numberAt(live, 'spec', 'leaseDurationSeconds'),
});

/** The requests for the Lease `gitmada-agent`. */
export class LeaseObject {
  readonly #address: ObjectAddress;

  constructor(private readonly options: Pick<AgentOptions, 'kube' | 'namespace'>) {
    this.#address = { type: LEASES, namespace: options.namespace, name: 'gitmada-agent' };
  }

  async read(signal?: AbortSignal): Promise<LockReading | undefined> {
    const live = await this.options.kube.get(this.#address, signal);
    return live && readingOf(live);
  }

  /** Changes the Lease if it is still as in `current`, or else creates it. Throws status 404 or 409 if it is not. */
  async write(current: LockReading | undefined, spec: JsonObject, signal: AbortSignal): Promise<LockReading> {
    const { kube, namespace } = this.options;
    const address = this.#address;
    if (current)
      return readingOf(
        await kube.patch(address, { metadata: { resourceVersion: current.version }, spec }, WRITE, signal),
      );
    if (!(await kube.get({ type: NAMESPACES, name: namespace }, signal)))
      await createNamespace(kube, namespace, signal);
    const manifest = {
      apiVersion: LEASES.apiVersion,
      kind: 'Lease',
      metadata: { name: address.name, namespace },
      spec,
    };
    return readingOf(await kube.create(address, manifest, WRITE, signal));
  }
}
