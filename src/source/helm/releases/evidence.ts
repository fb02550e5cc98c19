// Tells from a cluster's Works which of several renders it runs. Overrides change the Works, so they seldom equal a render.
import { type Manifest, groupKindOf } from '../../../api/kubernetes/identity.js';
import { sum } from '../../../base/collections.js';
import { type Json, isObject, sameJson } from '../../../base/json.js';

export interface Candidate<Value> {
  readonly value: Value;
  readonly manifests: readonly Manifest[];
}

/** The candidate that agrees most with the Works, in the fields where the candidates differ. The first wins a tie. */
export function closest<Value>(candidates: readonly Candidate<Value>[], works: readonly Manifest[]): Value | undefined {
  const [first, ...others] = candidates;
  if (!first || others.length === 0) return first?.value;
  const actual = byName(works);
  const wins = (challenger: Candidate<Value>, holder: Candidate<Value>): boolean => {
    const [ours, theirs] = [byName(challenger.manifests), byName(holder.manifests)];
    // An object that the cluster lacks says nothing, because no policy may have placed it there.
    return sum([...actual].map(([name, work]) => lead(ours.get(name), theirs.get(name), work))) > 0;
  };
  return others.reduce((best, each) => (wins(each, best) ? each : best), first).value;
}

/** A rendered object may lack its namespace, so that is no part of the key. */
const byName = (manifests: readonly Manifest[]): Map<string, Json> =>
  new Map(manifests.map((each) => [`${groupKindOf(each)}/${each.metadata.name}`, each]));

const isContainer = (value: Json | undefined): value is Record<string, Json> => isObject(value) || Array.isArray(value);

/** In how many more fields `actual` agrees with `a` than with `b`. */
function lead(a: Json | undefined, b: Json | undefined, actual: Json | undefined): number {
  if (sameJson(a, b)) return 0;
  if (isContainer(a) && isContainer(b)) {
    const inner = isContainer(actual) ? actual : {};
    return sum([...new Set([...Object.keys(a), ...Object.keys(b)])].map((key) => lead(a[key], b[key], inner[key])));
  }
  const agrees = (value: Json | undefined): number =>
    Number(isContainer(value) ? isContainer(actual) : value === actual);
  return agrees(a) - agrees(b);
}
