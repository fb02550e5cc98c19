// Right after a write, an object's status still describes its previous spec. Without an `observedGeneration`, the only
// sign that the controller has caught up is a change to that status.
import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { digest } from '../../base/json.js';
import { isStatusCurrent } from '../../kinds/health/generations.js';
import { lacksStatus } from '../../kinds/health/no-status.js';
import { builtInScope } from '../../kinds/scope.js';
import type { LiveObject } from '../../kube/api.js';
import type { Clock } from '../../runtime/clock.js';
import type { InventoryEntry } from '../inventory.js';
import type { Observation } from '../live/observation.js';
import type { ObjectState } from './decide-write.js';
import type { ApplyResult } from './results.js';

/** Many controllers write nothing if the status stays as it is, so the wait must end by itself. */
const WAIT_MS = 15_000;

const UNCHANGED = {
  reason: 'UnchangedStatus',
  message: `The status dates from before the latest change, and has no observedGeneration. The controller has ${WAIT_MS / 1000} s to update it.`,
} as const;

type OldStatus = NonNullable<NonNullable<InventoryEntry['applied']>['oldStatus']>;

/** What the inventory keeps of a healthy status that a write may have outdated. `state` is from before the write. */
export function oldStatusAfter(
  written: LiveObject,
  { uid, generation = 0, health, reason, status }: Observation,
  state: ObjectState,
  now: number,
): OldStatus | undefined {
  if (state.live?.uid !== uid || health !== 'Healthy' || reason === 'NoStatus') return undefined;
  if (builtInScope(written) || lacksStatus(written) || isStatusCurrent(written) !== undefined) return undefined;
  if (generation > (generationBefore(state) ?? generation)) return { digest: digest(status ?? {}), at: now };
  return state.entry?.applied?.oldStatus;
}

/** An earlier attempt may have changed the spec already, and then lost its answer or crashed. */
function generationBefore({ desired, entry, live }: ObjectState): number | undefined {
  const applied = entry?.applied;
  const mayBeRepeated = applied && applied.digest !== desired.digest && applied.fingerprint !== live?.fingerprint;
  return (mayBeRepeated ? applied : live)?.generation;
}

/** Keeps objects from being reported as healthy while their status is the old one, and knows when each wait ends. */
export class UnchangedStatuses {
  /** The end of each wait by the monotonic clock. A wait that has ended stays so, even if the old status returns. */
  readonly #ends = new WeakMap<OldStatus, number>();
  readonly #waiting = new Map<ResourceKey, number>();

  constructor(private readonly clock: Pick<Clock, 'now' | 'elapsed'>) {}

  get isWaiting(): boolean {
    return this.#waiting.size > 0;
  }

  /** The result as it is to be reported. */
  apply(key: ResourceKey, result: ApplyResult, entry: InventoryEntry | undefined): ApplyResult {
    this.#waiting.delete(key);
    const { report } = result;
    const old = entry?.applied?.oldStatus;
    if (!old || !report.applied) return result;
    const now = this.clock.elapsed();
    const endsAt = this.#ends.get(old) ?? now + WAIT_MS - Math.max(0, this.clock.now() - old.at);
    const isWaiting = endsAt > now && report.health === 'Healthy' && digest(report.status ?? {}) === old.digest;
    this.#ends.set(old, isWaiting ? endsAt : -Infinity);
    if (!isWaiting) return result;
    this.#waiting.set(key, endsAt);
    return { ...result, report: { ...report, health: 'Unknown', ...(report.reason !== 'Held' && UNCHANGED) } };
  }

  /** Returns each object once when its wait has ended. */
  takeDue(): ResourceKey[] {
    const now = this.clock.elapsed();
    const due = [...this.#waiting].flatMap(([key, endsAt]) => (endsAt <= now ? [key] : []));
    for (const key of due) this.#waiting.delete(key);
    return due;
  }

  msUntilDue(): number {
    let next = Infinity;
    for (const endsAt of this.#waiting.values()) next = Math.min(next, endsAt);
    return next - this.clock.elapsed();
  }
}
