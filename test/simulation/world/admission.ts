import type { ObjectAddress } from '../../../src/kube/api.js';
import { KubeError } from '../../../src/kube/errors.js';
import type { Fault } from '../history/history.js';
import { SECOND } from '../runtime/scheduler.js';
import type { World } from './world.js';

type Outage = Extract<Fault, { do: 'admission' }>;

export const WEBHOOK = 'check.example.com';
/** In proportion to the simulation's Lease, this is a webhook's default timeout of 10 seconds. */
const HANG_SECONDS = 120;

/** What the webhook does to one request: it holds it for `waitMs`, and then fails it or lets it through. */
export interface Verdict {
  readonly waitMs: number;
  readonly error?: KubeError;
}

const callFailure = (cause: string) =>
  new KubeError(500, 'InternalError', `Internal error occurred: failed calling webhook "${WEBHOOK}": ${cause}`);

/** A cluster's broken admission webhook. It stops only the agents, so that the controllers need no retries. */
export class Admission {
  #outage: (Outage & { until: number }) | undefined;

  constructor(private readonly world: World) {}

  break(outage: Outage): void {
    this.#outage = { ...outage, until: this.world.scheduler.now + (outage.seconds ?? Infinity) * SECOND };
  }

  /** The outage that goes on after the other faults have stopped, if there is one. */
  get lasting(): Outage | undefined {
    return this.#outage?.until === Infinity ? this.#outage : undefined;
  }

  /** Undefined if the webhook is not called, or works. */
  verdictOn({ type, namespace }: ObjectAddress): Verdict | undefined {
    const outage = this.#outage;
    const { scheduler, faulty } = this.world;
    if (!outage || scheduler.now >= outage.until || (!faulty && outage.until < Infinity)) return undefined;
    // Kubernetes never calls a webhook for the objects that configure admission.
    if (type.apiVersion.startsWith('admissionregistration.k8s.io/')) return undefined;
    if (outage.covers?.includes(type.kind) === false) return undefined;
    if (outage.namespace !== undefined && outage.namespace !== namespace) return undefined;
    const waitMs = (outage.hangSeconds ?? HANG_SECONDS) * SECOND;
    switch (outage.how) {
      case 'refuse':
        return { waitMs: 0, error: callFailure(`read tcp 10.0.0.1:${Math.floor(scheduler.now)}: connection reset`) };
      case 'deny':
        return {
          waitMs: 0,
          error: new KubeError(403, 'Forbidden', `admission webhook "${WEBHOOK}" denied the request`),
        };
      case 'hang':
        return { waitMs, error: callFailure('context deadline exceeded') };
      case 'hang-and-allow':
        return { waitMs };
    }
  }
}
