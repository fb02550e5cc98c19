import type { Ledger } from '../../api/ledger/ledger.js';
import type { Source } from '../../api/source/source.js';
import type { ObservedClusters } from '../members/clusters.js';
import type { DecisionCache } from './cache.js';
import type { DecisionInputs } from './inputs.js';

declare const EXPANDED: unique symbol;

/**
 * The source as placement and the gates see it: with the replica counts that scheduled scaling has set, and with the
 * templates that the hub generates, such as the Jobs of a CronJob. `DecisionInputs.source` is the source as it was
 * committed.
 */
export type ExpandedSource = Source & { readonly [EXPANDED]: true };

/** What placement and the gates may read. Nothing in it changes during a pass, apart from entries in the cache. */
export interface PassContext
  extends
    ObservedClusters,
    Pick<DecisionInputs, 'interpreter' | 'now' | 'heartbeatStates' | 'unsealed' | 'valuesOutlook' | 'offline'> {
  readonly source: ExpandedSource;
  /** The ledger that this pass starts from. */
  readonly ledger: Ledger;
  /** The sequence that the new ledger will have. */
  readonly sequence: number;
  readonly cache: DecisionCache;
}

/**
 * The inputs for the remaining stages of a decision. `ledger` has had its times adjusted to this hub's clock, and Lua
 * rules that ask for the time always get `now`, so that the decision is repeatable.
 */
export function passInputs(given: DecisionInputs, ledger: Ledger): DecisionInputs {
  return { ...given, ledger, interpreter: given.interpreter.at(given.now) };
}

export function passContext(
  { ledger, interpreter, now, heartbeatStates = new Map(), unsealed, valuesOutlook, offline }: DecisionInputs,
  clusters: ObservedClusters,
  source: ExpandedSource,
  cache: DecisionCache,
): PassContext {
  const sequence = ledger.sequence + 1;
  return {
    ...clusters,
    source,
    ledger,
    sequence,
    interpreter,
    now,
    heartbeatStates,
    unsealed,
    valuesOutlook,
    offline,
    cache,
  };
}
