import { warningAt } from '../api/diagnostics.js';
import type { ResourceRef } from '../api/kubernetes/identity.js';
import type { Ledger } from '../api/ledger/ledger.js';
import { concatenated } from '../base/collections.js';
import { DecisionCache } from './model/cache.js';
import type { DecisionInputs } from './model/inputs.js';
import { sameBinding, sameLedger } from './model/ledger-equality.js';
import { type WorkChange, changesBetween } from './model/pending-changes.js';
import { type Pass, runPass } from './pipeline.js';

export interface Decision extends Pick<Pass, 'diagnostics' | 'placements' | 'wakeAt'> {
  /** The very ledger that came in, if there was nothing new to decide. */
  readonly ledger: Ledger;
  /** What the work branches gain, lose or replace. */
  readonly changes: readonly (WorkChange & { readonly resource: ResourceRef })[];
  /** False if it was still changing when its rounds ran out, so that deciding again may change more. */
  readonly converged: boolean;
}

const PASS_LIMIT = 5;

const NOT_CONVERGED = warningAt(
  undefined,
  'NotConverged',
  `The decision was still changing after ${PASS_LIMIT} rounds, and the next one goes on from it. If this lasts, look for workloadAffinity rules that work against each other, or a Lua rule whose answer keeps changing.`,
);

/** The next ledger. Pure: the same inputs give the same decision, whatever the memo holds. */
export function decide(inputs: DecisionInputs, memo = new DecisionCache()): Decision {
  const { ledger } = inputs;
  let [before, pass] = [ledger, runPass(inputs, memo)];
  const isStillMoving = (): boolean => pass.mayMove && !sameLedger(before, pass.ledger);
  // What follows from a decision without any new input is part of it, so that deciding again changes nothing.
  let isMoving = isStillMoving();
  for (let count = 1; isMoving && count < PASS_LIMIT; count++) {
    [before, pass] = [pass.ledger, runPass({ ...inputs, ledger: pass.ledger }, memo)];
    isMoving = isStillMoving();
  }
  memo.sweep();
  const { placements, wakeAt } = pass;
  const converged = !isMoving && ![...placements.values()].some(({ isUnsettled }) => isUnsettled);
  const next = settle(ledger, pass.ledger);
  return {
    ledger: next,
    changes: next === ledger ? [] : changesOf(ledger, next),
    converged,
    diagnostics: converged ? pass.diagnostics : [...pass.diagnostics, NOT_CONVERGED],
    placements,
    wakeAt,
  };
}

/** The one place where the sequence is raised. However often a step amends a ledger, that makes one decision. */
export function withNextSequence(before: Ledger, next: Ledger): Ledger {
  return { ...next, sequence: before.sequence + 1 };
}

/** Keeps each object of the old ledger that the new one equals, so that `===` tells what changed. */
function settle(before: Ledger, after: Ledger): Ledger {
  const bindings = new Map(
    [...after.bindings].map(([key, binding]) => {
      const old = before.bindings.get(key);
      return [key, old && sameBinding(old, binding) ? old : binding];
    }),
  );
  const next = { ...after, bindings };
  return before.sequence > 0 && sameLedger(before, next) ? before : withNextSequence(before, next);
}

function changesOf(before: Ledger, after: Ledger): Decision['changes'] {
  return concatenated(new Map([...before.bindings, ...after.bindings]), ([key, { resource }]) => {
    const [from, to] = [before.bindings.get(key), after.bindings.get(key)];
    return from === to
      ? []
      : changesBetween(from?.released ?? [], to?.released ?? []).map((change) => ({ ...change, resource }));
  });
}
