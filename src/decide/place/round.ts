import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { Binding } from '../../api/ledger/ledger.js';

/** What scheduling needs to know of a resource's earlier placement. */
export type PreviousPlacement = Pick<Binding, 'resource' | 'claim' | 'template' | 'schedule' | 'target' | 'evictions'>;

/** What one round of scheduling starts from. */
export interface SchedulingRound {
  /** The ledger's bindings in the first round, and after that the results of the round before. */
  readonly previous: ReadonlyMap<ResourceKey, PreviousPlacement>;
  /** Resources to be scheduled afresh, as if they ran nowhere. */
  readonly rebalanced: ReadonlySet<ResourceKey>;
  /** How many new evictions were put to the fleet's eviction rate limit in earlier rounds, whether allowed or not. */
  readonly evictionRequests: number;
}
