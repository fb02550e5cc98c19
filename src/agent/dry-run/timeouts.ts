import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { Clock } from '../../runtime/clock.js';
import { groupIdOf } from '../schedule/request-groups.js';
import { type ServerFault, serverFaultOf } from '../schedule/server-fault.js';
import type { ChangePreview } from './change.js';

/** The shortest `timeoutSeconds` that a webhook can have. A quicker failure is cheap to repeat for each object. */
const SHORTEST_TIMEOUT_MS = 1000;

/**
 * Sends no more dry runs for a kind in a namespace once one has timed out on a webhook. Otherwise `--dry-run` would wait
 * for that timeout again for each object.
 */
export class WebhookTimeouts {
  readonly #faults = new Map<string, ServerFault>();

  constructor(private readonly clock: Pick<Clock, 'elapsed'>) {}

  async preview(key: ResourceKey, send: () => Promise<ChangePreview | undefined>): Promise<ChangePreview | undefined> {
    const group = groupIdOf('write', key);
    const earlier = this.#faults.get(group);
    if (earlier) {
      const detail = `Not validated, because another object of this kind and namespace timed out: ${earlier.message}`;
      return { action: 'fail', details: [detail] };
    }
    const startedAt = this.clock.elapsed();
    try {
      return await send();
    } catch (error) {
      const fault = serverFaultOf(error, key);
      if (fault?.webhook && this.clock.elapsed() - startedAt >= SHORTEST_TIMEOUT_MS) this.#faults.set(group, fault);
      throw error;
    }
  }
}
