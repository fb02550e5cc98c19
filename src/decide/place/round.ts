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
  /** How many new evictions asked the rate limit for permission in earlier rounds. */
  readonly evictionRequests: number;
}
