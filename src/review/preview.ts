import { type Diagnostic, sortDiagnostics } from '../api/diagnostics.js';
import type { Ledger } from '../api/ledger/ledger.js';
import { type Decision, decide } from '../decide/decide.js';
import { emptyLedger } from '../decide/ledger/empty.js';
import type { DecisionCache } from '../decide/model/cache.js';
import type { FleetState } from '../fleet/fleet-state.js';
import { inputsFrom } from '../fleet/inputs-from.js';
import type { LoadedSource } from '../fleet/loading.js';

export interface Preview {
  readonly before: Ledger;
  /** Absent if the proposed source has errors, so that the hub would refuse it. */
  readonly decision?: Decision;
  readonly diagnostics: readonly Diagnostic[];
}

/** What the hub would decide if this source were merged now. Nothing is written. */
export function preview(
  state: FleetState,
  { usable, diagnostics }: LoadedSource,
  now: number,
  cache?: DecisionCache,
): Preview {
  if (state.ledgerError) throw new Error(`The ledger cannot be read: ${state.ledgerError.message}`);
  if (!usable) return { before: state.ledger ?? emptyLedger('preview'), diagnostics };
  const { source, interpreter, pastSources } = usable;
  const inputs = inputsFrom(state, { source, interpreter, pastSources }, now);
  const decision = decide(inputs, cache);
  return { before: inputs.ledger, decision, diagnostics: sortDiagnostics([...diagnostics, ...decision.diagnostics]) };
}
