import { hostname } from 'node:os';
import { type KubeClient, connect } from '../../kube/client.js';
import { LeaseObject } from '../../kube/lease-object.js';
import type { Clock } from '../../runtime/clock.js';
import type { Closable, ListenAddress } from '../../runtime/http-server.js';
import type { Logger } from '../../runtime/logger.js';
import { Election, type Role } from './election.js';
import { isListening, startForwarder } from './forwarder.js';
import type { HubAddress } from './holder.js';

export interface ReplicaOptions {
  readonly lease: { readonly namespace: string; readonly name: string };
  readonly kubeconfig?: string;
  /** Where the gateway listens. */
  readonly listen: ListenAddress;
  /** Makes the hub active, until the result is closed. */
  readonly activate: () => Promise<Closable>;
  readonly isServedByAnother: () => Promise<boolean>;
  readonly clock: Clock;
  readonly logger: Logger;
}

/** One of several hubs behind one address. Its gateway port is held by the active hub's server, or by a forwarder. */
export class Replica {
  readonly #kube: KubeClient;
  #election?: Election;
  #current?: Closable;

  /** Reads the kubeconfig, and sends nothing yet. */
  constructor(private readonly options: ReplicaOptions) {
    this.#kube = connect(options);
  }

  /** Whether the hub has been active, or has known who is. */
  get isSettled(): boolean {
    return this.#election?.isSettled ?? false;
  }

  /** The hub that this one forwards to. */
  get activeHub(): HubAddress | undefined {
    const role = this.#election?.role;
    return role?.isActive === false ? role.active : undefined;
  }

  /** Takes part in the election until the signal aborts. Rejects if the gateway's port cannot be opened. */
  run(address: HubAddress, signal: AbortSignal): Promise<void> {
    const { lease, clock } = this.options;
    this.#election = new Election({
      ...this.options,
      lease: new LeaseObject(this.#kube, lease, 'gitmada-hub'),
      name: `${hostname()}_${Math.floor(clock.random() * 2 ** 48).toString(36)}`,
      address,
      isListening,
      onRole: (role) => this.#become(role),
    });
    return this.#election.run(signal);
  }

  /** Closes the port and hands the Lease over. Call once `run` and the hub's last step have ended. */
  async close(): Promise<void> {
    await Promise.all([this.#current?.close(), this.#election?.release()]);
    this.#kube.close();
  }

  async #become(role: Role): Promise<void> {
    const { activate, listen, logger } = this.options;
    await this.#current?.close();
    this.#current = undefined;
    if (role.isActive) this.#current = await activate();
    else if (role.active)
      this.#current = await startForwarder({
        ...listen,
        active: role.active,
        onUnreachable: () => this.#election?.recheck(),
        logger,
      });
  }
}
