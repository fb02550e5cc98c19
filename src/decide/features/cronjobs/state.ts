import type { ResourceRef } from '../../../api/kubernetes/identity.js';
import type { SkippedPeriod } from '../../../api/ledger/skipped-time.js';
import type { Variant } from '../../../api/source/source.js';

type FiredVariant = Pick<Variant, 'manifest' | 'targetCluster'>;

/** A Job as it was when the hub fired it. Later edits to its CronJob do not change it. */
export interface FiredJob {
  /** The scheduled time that the Job was fired for. */
  readonly tick: number;
  readonly variants: readonly [FiredVariant, ...FiredVariant[]];
}

export interface SkippedTicks extends SkippedPeriod {
  /**
   * - `Unwatched`: the hub was not firing the CronJob in this period, or has no record of it.
   * - `Resumed`: the clock has been set back into this period, so its ticks fire after all.
   */
  readonly state?: 'Unwatched' | 'Resumed';
}

/** What the ledger holds for a CronJob that the hub fires. A tick is one scheduled time, in milliseconds since 1970. */
export interface CronState {
  readonly resource: ResourceRef;
  /** The hub fires only ticks after this time. Absent while some cluster may still be firing the CronJob itself. */
  readonly since?: number;
  /** The highest tick that has fired. If a clock was ahead, this is not the one that fired most recently. */
  readonly lastTick?: number;
  /** Ticks before `since` or `lastTick` may fire only if they lie in one of these periods. */
  readonly skipped?: readonly SkippedTicks[];
  /** When the latest successful run finished. */
  readonly lastSuccess?: number;
  /** The Jobs that are running, and those that the history limits keep, oldest first. */
  readonly jobs: readonly FiredJob[];
}
