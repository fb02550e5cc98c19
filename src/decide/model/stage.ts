import type { Diagnostic } from '../../api/diagnostics.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { concatenated, earliest } from '../../base/collections.js';
import type { ValuesRequest } from './values-requests.js';

/** What a stage contributes to a decision, apart from the value that it hands to later stages. */
export interface StageEffects {
  /** New values for the ledger sections that the stage owns. */
  readonly records?: Partial<Ledger>;
  readonly diagnostics?: readonly Diagnostic[];
  /** When the stage will decide differently even if no input changes, in milliseconds since 1970. */
  readonly wakeAt?: number;
  /** The stage has read something that this pass may have changed since, so it asks for another pass. */
  readonly rerun?: boolean;
  /** The renders that the hub should run, because changes wait for them. */
  readonly valuesRequests?: readonly ValuesRequest[];
}

export interface StageResult<Value> extends StageEffects {
  readonly value: Value;
}

type CombinedEffects = Required<Omit<StageEffects, 'wakeAt'>> & Pick<StageEffects, 'wakeAt'>;

/** Gives all the records and diagnostics of some stages, and their earliest wake-up time. */
export function combine(stages: readonly StageEffects[]): CombinedEffects {
  return {
    records: stages.reduce<Partial<Ledger>>((all, { records }) => ({ ...all, ...records }), {}),
    diagnostics: concatenated(stages, ({ diagnostics = [] }) => diagnostics),
    wakeAt: earliest(stages.map(({ wakeAt }) => wakeAt)),
    rerun: stages.some(({ rerun }) => rerun),
    valuesRequests: concatenated(stages, ({ valuesRequests = [] }) => valuesRequests),
  };
}
