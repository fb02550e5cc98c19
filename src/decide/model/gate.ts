import type { Binding } from '../../api/ledger/ledger.js';
import type { PassContext } from './context.js';
import type { PendingChanges } from './pending-changes.js';
import type { StageEffects } from './stage.js';
import { type WaitDefinition, type WaitMaker, defineWaits } from './waits.js';

export interface GateResult extends StageEffects {
  /** Resources that placement did not ask for and that this gate brings in. The later gates see them too. */
  readonly added?: readonly PendingChanges[];
}

/** One check that changes must pass before they reach the clusters. `GATES` in pipeline.ts lists them in order. */
export interface Gate<Context = PassContext, Reason extends string = string> extends WaitDefinition<Reason> {
  /** Gates that must run earlier, and gates that must run later. A test checks `GATES` against both lists. */
  readonly after?: readonly WaitDefinition[];
  readonly before?: readonly WaitDefinition[];
  /** No gate may run after this one. The same test checks that. */
  readonly isLast?: boolean;
  /**
   * Calls `hold` for each change that must wait. `resources` has an entry for every resource, including those without
   * changes. A gate whose holds end at a known time must return that time as `wakeAt`, or the hub will not notice.
   */
  readonly check: (resources: readonly PendingChanges[], context: Context) => GateResult | void;
  /**
   * State that the gate keeps in a resource's binding for the next decision. This is called after the last gate has
   * run. The binding of a removed resource is kept for as long as some gate returns state for it.
   */
  readonly stateToKeep?: (pending: PendingChanges, context: Context) => Partial<Binding> | undefined;
}

/** Defines a gate. The result's `wait` method accepts only the reasons that are declared here. */
export function defineGate<Reason extends string, Context extends PassContext = PassContext>(
  gate: Gate<Context, Reason>,
): Gate<Context, Reason> & WaitMaker<Reason> {
  return { ...gate, ...defineWaits(gate) };
}
