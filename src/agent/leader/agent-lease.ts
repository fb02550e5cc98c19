import type { JsonObject } from '../../base/json.js';
import { NAMESPACES } from '../../kube/builtin-types.js';
import type { LockReading } from '../../kube/lease-expiry.js';
import { LeaseObject } from '../../kube/lease-object.js';
import { MANAGER } from '../apply/managers.js';
import { createNamespace } from '../apply/namespaces.js';
import type { AgentOptions } from '../options.js';

/** The requests for the Lease `gitmada-agent`. */
export class AgentLease extends LeaseObject {
  constructor(private readonly options: Pick<AgentOptions, 'kube' | 'namespace'>) {
    super(options.kube, { name: 'gitmada-agent', namespace: options.namespace }, MANAGER);
  }

  /** Changes the Lease if it is still as in `current`, or else creates it. Throws status 404 or 409 if it is not. */
  async write(current: LockReading | undefined, spec: JsonObject, signal: AbortSignal): Promise<LockReading> {
    if (current) return this.update(current, spec, signal);
    const { kube, namespace } = this.options;
    if (!(await kube.get({ type: NAMESPACES, name: namespace }, signal)))
      await createNamespace(kube, namespace, signal);
    return this.create(spec, signal);
  }
}
