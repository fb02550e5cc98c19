import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import type { ServerFault } from './server-fault.js';
import type { Tasks } from './tasks.js';

/**
 * The objects that wait for another object, and the objects that they may have to wait for: those that are slow, that a
 * broken webhook stops, or that wait themselves.
 */
export class Waits {
  /** For each waiting object, the object that it waits for. */
  readonly #blockers = new Map<ResourceKey, ResourceKey>();
  /** The objects whose last attempt failed through no fault of their own. */
  readonly #faults = new Map<ResourceKey, ServerFault>();
  readonly #recovered = new Set<string>();

  /** `hasChange` says whether the work commit asks for a change to an object, as far as is known without reading it. */
  constructor(
    private readonly tasks: Tasks,
    private readonly hasChange: (key: ResourceKey) => boolean,
  ) {}

  get hasFaults(): boolean {
    return this.#faults.size > 0;
  }

  faultyKeys(): ResourceKey[] {
    return [...this.#faults.keys()];
  }

  faultOf(key: ResourceKey): ServerFault | undefined {
    return this.#faults.get(key);
  }

  /** Call with each new result of an object. `fault` is why it failed, if the server was to blame. */
  note(key: ResourceKey, fault?: ServerFault): void {
    this.#blockers.delete(key);
    if (fault) this.#faults.set(key, fault);
    else this.#faults.delete(key);
  }

  /** Call before `note` when a write or deletion has succeeded. */
  noteSuccess(key: ResourceKey): void {
    const fault = this.#faults.get(key);
    if (fault?.webhook) this.#recovered.add(fault.message);
  }

  /** Makes `key` wait for `blocker`, until `released` returns it. Call after `note`. */
  add(key: ResourceKey, blocker: ResourceKey): void {
    this.#blockers.set(key, blocker);
  }

  /** The first of the prerequisites that `key` has to wait for. They are not computed while nothing is slow or failing. */
  find(key: ResourceKey, prerequisites: () => Iterable<ResourceKey>): ResourceKey | undefined {
    if (!this.tasks.hasStalls && this.#faults.size === 0 && this.#blockers.size === 0) return undefined;
    for (const other of prerequisites()) if (this.#blocks(other, key)) return other;
    return undefined;
  }

  /** The waiting objects whose blocker is out of the way. */
  released(): ResourceKey[] {
    return [...this.#blockers].filter(([key, blocker]) => !this.#blocks(blocker, key)).map(([key]) => key);
  }

  /** The objects that failed on a webhook which has let another object through since the last call. */
  takeRecovered(): ResourceKey[] {
    if (this.#recovered.size === 0) return [];
    const keys = [...this.#faults].filter(([, { message }]) => this.#recovered.has(message)).map(([key]) => key);
    this.#recovered.clear();
    return keys;
  }

  #blocks(blocker: ResourceKey, waiter: ResourceKey): boolean {
    if (this.#blockers.has(blocker)) return true;
    const stall = this.tasks.stallOf(blocker);
    const fault = this.#faults.get(blocker) ?? stall?.fault;
    if (!fault) return stall !== undefined && (stall.verb !== 'read' || this.hasChange(blocker));
    // The waiter may be the fix for what stops the blocker, such as the webhook's own Deployment. So after a failure it
    // goes on waiting only if the webhook is known to run somewhere else.
    return fault.webhook !== undefined && fault.webhook.namespace !== identityOf(waiter).namespace;
  }
}
