// A pointer in gitmada.io/ignore-fields may name a field that only others set, so one that matches nothing is not
// wrong in itself. But a typo would leave the field unprotected without a word, so near misses get a warning.
import {
  ANY,
  type Pointer,
  formatPointer,
  ignoreFieldsProblem,
  isIndex,
  parsePointer,
  splitPointers,
} from '../../api/kubernetes/ignored-fields.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { FieldProblem } from '../../api/source/schemas/check.js';
import { type Json, isObject, valueAt } from '../../base/json.js';
import { suggest } from '../../base/suggest.js';

/** Warns of each pointer that matches nothing in any of the objects, but would after a small correction. */
export function ignoredFieldTypos(annotation: string | undefined, objects: readonly Json[]): FieldProblem[] {
  if (annotation === undefined || ignoreFieldsProblem(annotation)) return [];
  return splitPointers(annotation).flatMap((text) => {
    const meant = corrected(parsePointer(text), objects);
    if (formatPointer(meant) === text) return [];
    const message = `${text} in ${ANNOTATIONS.ignoreFields} matches no field. Did you mean ${formatPointer(meant)}?`;
    const path = ['metadata', 'annotations', ANNOTATIONS.ignoreFields];
    return { severity: 'warning', path, code: 'UnmatchedPointer', message };
  });
}

/** The pointer with its mistakes corrected, as far as the values have its fields. */
function corrected(pointer: Pointer, values: readonly Json[]): Pointer {
  const [segment, ...rest] = pointer;
  if (segment === undefined) return pointer;
  const follow = (step: string, remaining: Pointer): Pointer => [
    step,
    ...corrected(remaining, childrenAt(values, step)),
  ];
  // The key of a label or annotation is often written without escaping its slash.
  if (['labels', 'annotations'].includes(segment) && rest.length === 2 && rest[0]?.includes('.'))
    return [segment, rest.join('/')];
  if (childrenAt(values, segment).length > 0) return follow(segment, rest);

  const items = values.flatMap((value) => (Array.isArray(value) ? value : []));
  if (items.length > 0 && !isIndex(segment)) {
    // The pointer names an element, as in /containers/app/image, or skips the list's level.
    const named = items.some((item) => valueAt(item, 'name') === segment);
    return follow(ANY, named ? rest : pointer);
  }
  const keys = new Set(values.flatMap((value) => (isObject(value) ? Object.keys(value) : [])));
  // The keys of a map of texts are the user's own, and are often alike: tls.crt and ca.crt.
  const similar = values.every(isTextMap) ? undefined : suggest(segment, keys);
  return similar === undefined ? pointer : follow(similar, rest);
}

const isTextMap = (value: Json): boolean =>
  isObject(value) && Object.values(value).every((each) => typeof each === 'string');

function childrenAt(values: readonly Json[], segment: string): Json[] {
  return values.flatMap((value) => {
    if (typeof value !== 'object' || value === null) return [];
    const entries = Object.entries(value).filter(([key]) => segment === ANY || key === segment);
    return entries.map(([, child]) => child ?? null);
  });
}
