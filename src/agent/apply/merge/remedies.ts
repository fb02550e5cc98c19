// When the API server refuses a merged object, the fault is often in a part that the manifest lacks: a default that
// excludes a new value, a list item whose key was edited, or an immutable field that an earlier tool had set. This
// lists the parts whose removal, or whose keeping, may get past one cause.
import { type JsonObject, valueAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import { fieldsOf, isEarlierApplier, isOurWrite, isPerson } from '../managers.js';
import type { Cause, Pointer } from './causes.js';
import type { Leftover } from './client-merge.js';
import { type FieldPath, FieldSet, isItemStep, startsWith, valueAtPath } from './field-set.js';
import { isInPodTemplate } from './hand-additions.js';
import { keptFieldsOf } from './kept-fields.js';
import { isBuiltIn } from './nulls.js';
import type { Intent } from './ownership.js';

/** A cause names one field, and what conflicts with it is at most this many levels up, as in another port's name. */
const LEVELS_UP = 2;
const COLLISIONS = ['FieldValueDuplicate', 'FieldValueRequired'];

export interface Situation {
  readonly live: LiveObject;
  readonly intent: Intent;
  readonly entries: readonly JsonObject[];
  readonly leftovers: readonly Leftover[];
}

/** Groups of leftovers to treat the other way round, the closest to the cause first. */
export function remediesFor(cause: Cause | undefined, situation: Situation): FieldPath[][] {
  const { live, intent } = situation;
  const leftovers = situation.leftovers.filter(({ path }) => !['f:metadata', 'f:status'].includes(path[0] ?? ''));
  const mayRemove = removalRule(cause, situation);
  const staying = leftovers.filter(({ isRemoved }) => !isRemoved);
  const groups = [
    staying.filter((each) => valueAtPath(intent.manifest, each.path) === null && mayRemove(each, 'Null')),
  ];
  // What a manifest has dropped must go. What only an earlier tool had set may stay, as it would under kubectl.
  const inherited = leftovers.filter(({ isRemoved, path }) => isRemoved && !intent.previous.touches(path));

  const { pointer = [] } = cause ?? {};
  for (let { length } = pointer; length > 0 && length >= pointer.length - LEVELS_UP; length--) {
    const scope = pointer.slice(0, length);
    const isNamed = (each: Leftover): boolean => startsWith(pointer, each.pointer);
    const isNear = (each: Leftover): boolean => isNamed(each) || startsWith(each.pointer, scope);
    const relation = (each: Leftover): Relation => (isNamed(each) ? 'Named' : length > 1 ? 'Near' : 'Far');
    groups.push(
      staying.filter((each) => isNear(each) && mayRemove(each, relation(each))),
      inherited.filter((each) => isNear(each) && (!isInPodTemplate(live, each.path) || !holdsPods(live, scope))),
    );
  }
  const distinct = new Map(groups.map((group) => [JSON.stringify(group), group.map(({ path }) => path)]));
  return [...distinct.values()].filter((group) => group.length > 0);
}

/** Whether a whole pod template lies inside this part of the object. */
function holdsPods(live: LiveObject, scope: Pointer): boolean {
  return valueAt(live, ...scope, 'template', 'spec', 'containers') !== undefined;
}

/**
 * How a leftover relates to the cause: the manifest sets it to null, the cause names it or a field in it, it is beside
 * the named field, or they share only a top-level field such as `spec`.
 */
type Relation = 'Null' | 'Named' | 'Near' | 'Far';

function removalRule(
  cause: Cause | undefined,
  { live, entries }: Situation,
): (leftover: Leftover, relation: Relation) => boolean {
  const keptAs = keptFieldsOf(live);
  const isController = (entry: JsonObject): boolean =>
    ![isOurWrite, isPerson, isEarlierApplier].some((is) => is(entry));
  const controlled = FieldSet.union(entries.filter(isController).map(fieldsOf));
  return ({ path }, relation) => {
    // A Service gives up its addresses when its new type has none.
    if (keptAs(path)) return live.kind === 'Service' && relation === 'Named';
    if (!controlled.touches(path)) return true;
    // A controller's list item, such as a sidecar, goes only if one of the manifest's items collides with it.
    if (isItemStep(path.at(-1))) return COLLISIONS.includes(cause?.reason ?? '');
    return relation === 'Near' ? isBuiltIn(live) : relation !== 'Far';
  };
}
