import { forwardingWebhook } from '../gateway/leader/forward-webhook.js';
import type { Replica } from '../gateway/leader/replica.js';
import type { Hub } from '../hub/hub.js';
import type { HubMonitor } from '../hub/metrics.js';
import { systemClock as clock } from '../runtime/clock.js';
import type { HealthState } from '../runtime/health.js';
import type { Closable, HttpServer, Route } from '../runtime/http-server.js';
import type { Logger } from '../runtime/logger.js';
import type { Announcements } from './announcements.js';
import type { GatewayPort } from './gateway.js';
import type { LeaseSettings } from './lease-flags.js';
import type { Monitoring } from './monitoring.js';

export interface DutyParts {
  readonly hub: Hub;
  readonly announcements: Announcements;
  readonly monitoring?: Monitoring;
  readonly monitor?: HubMonitor;
  readonly port?: GatewayPort;
  readonly lease?: LeaseSettings;
  readonly webhook?: Route;
  readonly logger: Logger;
}

/** All that a running hub does besides its steps: its ports, its announcements, and with `--lease` the election. */
export class HubDuties {
  #listening?: HttpServer;
  #active?: Closable;
  #replica?: Replica;
  #electing?: Promise<void>;

  private constructor(private readonly parts: DutyParts) {}

  static async start(parts: DutyParts): Promise<HubDuties> {
    const duties = new HubDuties(parts);
    try {
      await duties.#start();
      return duties;
    } catch (error) {
      // An open port would keep the process alive.
      await duties.close();
      throw error;
    }
  }

  /**
   * Call after each step that succeeds. A hub stands for election only once it has read the repository, so that one with
   * a wrong token never takes the place of one that works.
   */
  joinElection(signal: AbortSignal, onFailure: (error: unknown) => void): void {
    const { lease, port, webhook } = this.parts;
    if (!lease || !port || this.#electing) return;
    const webhookPort = webhook && this.#listening && Number(new URL(this.#listening.url).port || 80);
    const address = { host: lease.host, gatewayPort: port.address.port, webhookPort };
    this.#electing = this.#replica?.run(address, signal).catch(onFailure);
  }

  /** Call once the signal of `joinElection` has aborted, and the last step has ended. */
  async close(): Promise<void> {
    await this.#electing;
    await Promise.all([this.#listening?.close(), this.#active?.close(), this.#replica?.close()]);
  }

  async #start(): Promise<void> {
    const { hub, monitoring, monitor, port, lease, webhook, logger } = this.parts;
    if (lease && port) {
      // Only a hub with a Lease loads the Kubernetes client.
      const { Replica } = await import('../gateway/leader/replica.js');
      this.#replica = new Replica({
        ...lease,
        listen: port.address,
        activate: () => this.#activate(),
        isServedByAnother: () => port.isServedByAnother(hub.gatewayUrl),
        clock,
        logger,
      });
    }
    const routes = webhook && [forwardingWebhook(webhook, () => this.#replica?.activeHub, logger)];
    this.#listening = monitor && (await monitoring?.serve(this.#vitalsOf(monitor), logger, routes));
    if (!this.#replica) this.#active = await this.#activate();
  }

  async #activate(): Promise<Closable> {
    const { hub, announcements, port, webhook } = this.parts;
    const service = hub.gateway;
    const server = service && (await port?.serve({ service, source: () => hub.view?.source, webhook }));
    announcements.start();
    hub.setActive(true);
    return {
      async close() {
        hub.setActive(false);
        await Promise.all([server?.close(), announcements.stop()]);
      },
    };
  }

  #vitalsOf(monitor: HubMonitor): HealthState {
    const isWaiting = (): boolean => this.#replica?.isSettled === false;
    return {
      get isStuck() {
        return monitor.isStuck;
      },
      get readiness() {
        const why = 'The hub has not been able to use its Lease yet. See its log for the cause.';
        return monitor.readiness.ready && isWaiting() ? { ready: false, why } : monitor.readiness;
      },
    };
  }
}
