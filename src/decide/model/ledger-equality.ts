import type { Binding, Ledger } from '../../api/ledger/ledger.js';
import { digestCached, sameJson, sameJsonCached } from '../../base/json.js';

type Equality<Value> = (before: Value, after: Value) => boolean;

function sameMap<Value>(same: Equality<Value>): Equality<ReadonlyMap<string, Value> | undefined> {
  return (before = new Map(), after = new Map()) =>
    before === after ||
    (before.size === after.size &&
      [...after].every(([key, value]) => {
        const old = before.get(key);
        return old !== undefined && (old === value || same(old, value));
      }));
}

const sameDigest: Equality<object> = (before, after) => digestCached(before) === digestCached(after);

/** Every field is listed, so that adding one to `Ledger` without saying how it is compared does not compile. */
const FIELDS: { readonly [Field in keyof Required<Ledger>]: Equality<Ledger[Field]> } = {
  fleetId: sameJson,
  epoch: sameJson,
  // It is raised because something else differs.
  sequence: () => true,
  source: sameJson,
  refused: sameJson,
  rules: sameJson,
  evictionsPaidAt: sameJson,
  departures: sameJson,
  members: sameMap(sameJson),
  bindings: sameMap(sameBinding),
  runs: sameMap(sameDigest),
  remembered: (before, after) => before === after,
  // The rest of it differs at every moment, and is stored along with whatever else does.
  clock: (before, after) => before?.checkedAt === after?.checkedAt,
  crons: sameMap(sameDigest),
  rollouts: sameMap(sameJson),
  scales: sameMap(sameJson),
  seals: sameMap(sameMap(sameJson)),
  spent: (before, after) => before.size === after.size && [...after].every((digest) => before.has(digest)),
};

/** Whether two ledgers hold the same decisions, whatever their sequences. */
export function sameLedger(before: Ledger, after: Ledger): boolean {
  const isSame = <Field extends keyof Ledger>(field: Field): boolean => FIELDS[field](before[field], after[field]);
  return (Object.keys(FIELDS) as (keyof Ledger)[]).every(isSame);
}

export function sameBinding(before: Binding, after: Binding): boolean {
  const [{ target, released, ...old }, { target: newTarget, released: newReleased, ...rest }] = [before, after];
  return sameJsonCached(released, newReleased) && sameJsonCached(target, newTarget) && sameJson(old, rest);
}
