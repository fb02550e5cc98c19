import { z } from 'zod';
import { canonicalJson, tryParseJson } from '../../base/json.js';
import type { LockReading } from '../../kube/lease-expiry.js';
import { type Fallback, FallbackObject, UNBLOCKABLE_TYPES } from '../fallback/fallback-object.js';
import type { AgentOptions } from '../options.js';

const lockSchema = z.object({
  holder: z.string().optional(),
  durationSeconds: z.number().optional(),
  renewTime: z.string().optional(),
  /** The holder and resourceVersion of a Lease that is free, though admission control blocked its release. */
  releasedLease: z.string().optional(),
});

export type LockContent = z.infer<typeof lockSchema>;
export type Lock = Fallback & LockContent;

/** Identifies one state of the Lease, as in a lock's `releasedLease`. */
export const idOf = (lease: LockReading | undefined): string => `${lease?.holder}@${lease?.version}`;

/** Stands in for the Lease while admission control blocks that. See `Lease` for how the two exclude each other. */
export class FallbackLock {
  readonly #object: FallbackObject;

  constructor({ kube, namespace }: Pick<AgentOptions, 'kube' | 'namespace'>) {
    this.#object = new FallbackObject(kube, namespace, 'lock', UNBLOCKABLE_TYPES);
  }

  async read(signal?: AbortSignal): Promise<Lock | undefined> {
    const found = await this.#object.read(signal);
    // A lock that cannot be read counts as held, until it has stayed the same for the Lease's duration.
    return found && { ...found, ...(lockSchema.safeParse(tryParseJson(found.text)).data ?? { holder: 'unknown' }) };
  }

  async write(current: Lock | undefined, content: LockContent, signal: AbortSignal): Promise<void> {
    await this.#object.write(current, canonicalJson(content), signal);
  }

  /** Deletes the lock, or leaves it without a holder if the agent may not delete it. */
  async clear(current: Lock, signal: AbortSignal): Promise<void> {
    await this.#object.clear(current, '{}', signal);
  }
}
