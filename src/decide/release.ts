import type { ResourceKey } from '../api/kubernetes/identity.js';
import { clustersOf } from '../api/ledger/cluster-set.js';
import type { Binding, Ledger } from '../api/ledger/ledger.js';
import type { PassContext } from './model/context.js';
import type { DesiredBinding } from './model/desired-binding.js';
import type { Gate, GateResult } from './model/gate.js';
import { PendingChanges } from './model/pending-changes.js';
import { type StageResult, combine } from './model/stage.js';
import { withSuspensionMarks } from './model/suspension.js';

/** Passes every change through the gates, in order, and returns the resulting bindings. */
export function release<Context extends PassContext>(
  desired: readonly DesiredBinding[],
  gates: readonly Gate<Context>[],
  context: Context,
): StageResult<Ledger['bindings']> {
  const resources = desired.map((each) => PendingChanges.of(each, context.approved));
  const results: GateResult[] = [];
  for (const gate of gates) {
    const result = gate.check(resources, context) ?? {};
    resources.push(...(result.added ?? []));
    results.push(result);
  }

  const statefulGates = gates.filter(({ stateToKeep }) => stateToKeep);
  const bindings = new Map<ResourceKey, Binding>();
  for (const pending of resources) {
    const binding = bindingAfterGates(pending, statefulGates, context);
    if (binding) bindings.set(pending.key, binding);
  }
  const rerun = [...bindings.values()].some(isMoving);
  return { value: bindings, ...combine([...results, { records: { bindings }, rerun }]) };
}

/** Returns undefined once a removed resource has no Works left and no gate keeps state about it. */
function bindingAfterGates<Context>(
  pending: PendingChanges,
  gates: readonly Gate<Context>[],
  context: Context,
): Binding | undefined {
  const { binding } = pending;
  const released = withSuspensionMarks(pending.released, binding.claim, pending.suspendedOn);
  let gateState: Partial<Binding> | undefined;
  for (const { stateToKeep } of gates) {
    const state = stateToKeep?.(pending, context);
    if (state) gateState = { ...gateState, ...state };
  }
  if (binding.removed && released.length === 0 && !gateState) return undefined;
  const granted = pending.granted.size > 0 ? pending.granted.intersect(clustersOf(released)) : undefined;
  return { ...binding, released, waits: pending.waits, granted: granted?.size ? granted : undefined, ...gateState };
}

/** The next step of an eviction or a move depends on the released Works, which this pass may just have changed. */
const isMoving = ({ evictions, unhealthy, move }: Binding): boolean => (evictions ?? unhealthy ?? move) !== undefined;
