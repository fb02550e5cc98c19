import { concatenated } from '../api/collections.js';
import type { ResourceRef } from '../api/identity.js';
import { digestOnce, sameJson, sameOnce } from '../api/json.js';
import type { Binding, Ledger } from '../api/ledger.js';
import { type Change, changesBetween } from '../release/passage.js';
import { withoutFutureStarts } from './future-starts.js';
import { type DecisionInputs, DecisionMemo } from './inputs.js';
import { type Pass, runPass } from './pass.js';

export interface Decision extends Pick<Pass, 'diagnostics' | 'placements' | 'wakeAt'> {
  /** The very ledger that came in, if there was nothing new to decide. */
  readonly ledger: Ledger;
  /** What the work branches gain, lose or replace. */
  readonly changes: readonly (Change & { readonly resource: ResourceRef })[];
}

const PASS_LIMIT = 5;

/** The next ledger. Pure: the same inputs give the same decision, whatever the memo holds. */
export function decide(inputs: DecisionInputs, memo = new DecisionMemo()): Decision {
  const { ledger } = inputs;
  const start = inputs.isClockSteady ? withoutFutureStarts(ledger, inputs.now) : ledger;
  let [before, pass] = [ledger, runPass({ ...inputs, ledger: start }, memo)];
  // What follows from a decision without any new input is part of it, so that deciding again changes nothing.
  for (let count = 1; count < PASS_LIMIT && pass.mayMove && settle(before, pass.ledger) !== before; count++) {
    [before, pass] = [pass.ledger, runPass({ ...inputs, ledger: pass.ledger }, memo)];
  }
  memo.sweep();
  const { diagnostics, placements, wakeAt } = pass;
  const next = settle(ledger, pass.ledger);
  return { ledger: next, changes: next === ledger ? [] : changesOf(ledger, next), diagnostics, placements, wakeAt };
}

/** The one place where the sequence is raised. However often a step amends a ledger, that makes one decision. */
export function withNextSequence(before: Ledger, next: Ledger): Ledger {
  return { ...next, sequence: before.sequence + 1 };
}

function sameBinding({ target, released, ...old }: Binding, { target: aim, released: out, ...rest }: Binding): boolean {
  return sameOnce(released, out) && sameOnce(target, aim) && sameJson(old, rest);
}

/** Keeps each object of the old ledger that the new one equals, so that `===` tells what changed. */
function settle(before: Ledger, after: Ledger): Ledger {
  const bindings = new Map(
    [...after.bindings].map(([key, binding]) => {
      const old = before.bindings.get(key);
      return [key, old && sameBinding(old, binding) ? old : binding];
    }),
  );
  const rest = ({
    source,
    refused,
    rules,
    evictionsPaidAt,
    members,
    runs,
    crons,
    rollouts,
    scales,
    spent,
  }: Ledger): unknown => [
    [source, refused, rules, evictionsPaidAt, [...members], [...rollouts], [...scales], spent.size],
    [...runs.values(), ...crons.values()].map(digestOnce).sort(),
  ];
  const same =
    before.sequence > 0 &&
    bindings.size === before.bindings.size &&
    [...bindings].every(([key, binding]) => before.bindings.get(key) === binding) &&
    sameJson(rest(before), rest(after));
  return same ? before : withNextSequence(before, { ...after, bindings });
}

function changesOf(before: Ledger, after: Ledger): Decision['changes'] {
  return concatenated(new Map([...before.bindings, ...after.bindings]), ([key, { resource }]) => {
    const [from, to] = [before.bindings.get(key), after.bindings.get(key)];
    return from === to
      ? []
      : changesBetween(from?.released ?? [], to?.released ?? []).map((change) => ({ ...change, resource }));
  });
}
