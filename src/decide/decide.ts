import { warningAt } from '../api/diagnostics.js';
import type { ResourceRef } from '../api/kubernetes/identity.js';
import type { Ledger } from '../api/ledger/ledger.js';
import { concatenated } from '../base/collections.js';
import { sameBinding } from './ledger/bindings.js';
import { sameLedger } from './ledger/equality.js';
import { DecisionCache } from './model/cache.js';
import type { DecisionInputs } from './model/inputs.js';
import { type WorkChange, changesBetween } from './model/work-changes.js';
import { type PassResult, finishDecision, runPass } from './pipeline.js';

export interface Decision extends Pick<PassResult, 'diagnostics' | 'placements' | 'wakeAt' | 'valuesRequests'> {
  /** The next ledger. If nothing changed, this is the same object as `inputs.ledger`. */
  readonly ledger: Ledger;
  /** The Works that the work branches gain, lose or replace. */
  readonly changes: readonly (WorkChange & { readonly resource: ResourceRef })[];
  /** False if the ledger was still changing when the passes ran out, so that deciding again may change more. */
  readonly converged: boolean;
}

const MAX_PASSES = 5;

const NOT_CONVERGED = warningAt(
  undefined,
  'NotConverged',
  `The decision was still changing after ${MAX_PASSES} passes, and the next decision continues from there. If this lasts, look for workloadAffinity rules that work against each other, or a Lua rule whose answer keeps changing.`,
);

/** Computes the next ledger. This is pure: the same inputs give the same decision, whatever the cache holds. */
export function decide(inputs: DecisionInputs, cache = new DecisionCache()): Decision {
  const { pass, isStable } = runUntilStable(inputs, cache);
  cache.sweep();
  const converged = isStable && pass.isPlacementStable;
  const ledger = nextLedger(inputs, pass);
  return {
    ledger,
    changes: ledger === inputs.ledger ? [] : workChanges(inputs.ledger, ledger),
    converged,
    diagnostics: converged ? pass.diagnostics : [...pass.diagnostics, NOT_CONVERGED],
    placements: pass.placements,
    wakeAt: pass.wakeAt,
    valuesRequests: pass.valuesRequests,
  };
}

/**
 * A late stage can change what an early stage has read: releasing a Chart's new revision makes its hooks due, for
 * example. Such consequences belong to the same decision, so that deciding again with the same inputs changes nothing.
 */
function runUntilStable(inputs: DecisionInputs, cache: DecisionCache): { pass: PassResult; isStable: boolean } {
  let { ledger } = inputs;
  for (let count = 1; ; count++) {
    const pass = runPass({ ...inputs, ledger }, cache);
    const isStable = !pass.rerun || sameLedger(ledger, pass.ledger);
    if (isStable || count === MAX_PASSES) return { pass, isStable };
    ledger = pass.ledger;
  }
}

/** The only place that raises the sequence. However often the hub amends `next`, it stays one ahead of `before`. */
export function withNextSequence(before: Ledger, next: Ledger): Ledger {
  return { ...next, sequence: before.sequence + 1 };
}

/** Reuses each unchanged binding, or the whole unchanged ledger, so that callers can find the changes with `===`. */
function nextLedger(inputs: DecisionInputs, pass: PassResult): Ledger {
  const [before, after] = [inputs.ledger, pass.ledger];
  const bindings = new Map(
    [...after.bindings].map(([key, binding]) => {
      const old = before.bindings.get(key);
      return [key, old && sameBinding(old, binding) ? old : binding];
    }),
  );
  const next = finishDecision(inputs, { ...after, bindings }, pass);
  return before.sequence > 0 && sameLedger(before, next) ? before : withNextSequence(before, next);
}

function workChanges(before: Ledger, after: Ledger): Decision['changes'] {
  return concatenated(new Map([...before.bindings, ...after.bindings]), ([key, { resource }]) => {
    const [from, to] = [before.bindings.get(key), after.bindings.get(key)];
    return from === to
      ? []
      : changesBetween(from?.released ?? [], to?.released ?? []).map((change) => ({ ...change, resource }));
  });
}
