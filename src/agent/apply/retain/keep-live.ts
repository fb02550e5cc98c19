// Copies the live values of ignored fields into a manifest.
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { ANY, type Pointer, endsHere, pointersBelow } from '../../../api/kubernetes/ignored-fields.js';
import { type Json, type JsonObject, isObject, valueAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import { type FieldPath, type FieldSet, valueAtPath } from '../merge/field-set.js';
import { masked } from './mask.js';
import { ownedByAnyone } from './owned-paths.js';
import { pairElements } from './pair-elements.js';

/**
 * Maps whose entries are independent of each other. An ignored entry stays even if the manifest lacks the whole map.
 * Elsewhere an ignored field goes with its parent: a probe's delay is invalid without the probe.
 */
const PLAIN_MAPS = new Set([
  ...['metadata', 'labels', 'annotations', 'spec', 'data', 'binaryData'],
  ...['resources', 'limits', 'requests', 'selector', 'nodeSelector'],
]);

/** One place in the object: the manifest's value, the live value, and the ignored fields relative to this place. */
interface Place {
  readonly wanted: Json | undefined;
  readonly live: Json | undefined;
  readonly pointers: readonly Pointer[];
  readonly path: FieldPath;
  readonly owned: FieldSet;
}

/** A copy of the manifest in which each field at `pointers` has its live value, or is absent if it is absent there. */
export function withLiveValues(manifest: Manifest, live: LiveObject, pointers: readonly Pointer[]): Manifest {
  return mergeMaps(manifest, live, { pointers, path: [], owned: ownedByAnyone(live) }) as Manifest;
}

function merge(place: Place): Json | undefined {
  const { wanted, live, pointers } = place;
  if (endsHere(pointers)) return live;
  if (pointers.length === 0) return wanted;
  const isUnset = wanted === undefined || wanted === null;
  let merged;
  if (Array.isArray(live) && (isUnset || Array.isArray(wanted))) merged = mergeLists(wanted ?? [], live, place);
  else if (isObject(live) && (isUnset || isObject(wanted))) merged = mergeMaps(wanted ?? {}, live, place);
  else return wanted;
  return isUnset && Object.keys(merged).length === 0 ? wanted : merged;
}

function mergeMaps(
  wanted: JsonObject,
  live: JsonObject,
  { pointers, path, owned }: Omit<Place, 'wanted' | 'live'>,
): JsonObject {
  const entries = [...new Set([...Object.keys(wanted), ...Object.keys(live)])].map((key) => {
    const below = pointersBelow(pointers, key);
    if (below.length === 0) return [key, valueAt(wanted, key)] as const;
    const place = {
      wanted: valueAt(wanted, key),
      live: valueAt(live, key),
      pointers: below,
      path: [...path, `f:${key}`],
      owned,
    };
    const isElement = pointers.every(([head]) => head === ANY || head !== key);
    return [key, endsHere(below) ? place.live : mergeParent(key, place, isElement)] as const;
  });
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

/** Merges the value of a key that has ignored fields within it. `isElement` says that only a `*` matched the key. */
function mergeParent(key: string, place: Place, isElement: boolean): Json | undefined {
  const { wanted, live, pointers } = place;
  const isPlainMap = PLAIN_MAPS.has(key);
  const standsAlone = (value: Json | undefined): boolean =>
    (isElement && !isPlainMap) || masked(value, pointers) !== undefined;
  // A parent that git adds is created with its ignored fields. But one that has nothing else, such as the `data` of a
  // ConfigMap with one key, is missing because someone removed the ignored field.
  if (live === undefined) return standsAlone(wanted) ? wanted : undefined;
  const isRemovedByGit = (wanted ?? undefined) === undefined && isObject(live) && !isPlainMap && standsAlone(live);
  return isRemovedByGit ? wanted : merge(place);
}

function mergeLists(wanted: readonly Json[], live: Json[], { pointers, path, owned }: Place): Json[] {
  const steps = owned.stepsBelow(path).filter((step) => step.startsWith('k:'));
  const listKeys = steps[0] === undefined ? undefined : Object.keys(JSON.parse(steps[0].slice(2)) as JsonObject);
  const stepOf = new Map(steps.map((step) => [valueAtPath(live, [step]), step]));
  const pairs = pairElements(wanted, live, pointers, listKeys);
  const merged = wanted.map((item, index) => {
    const counterpart = live[pairs.get(index) ?? -1];
    if (counterpart === undefined) return item;
    const below = { pointers: pointersBelow(pointers, index), path: [...path, stepOf.get(counterpart) ?? ''], owned };
    return merge({ wanted: item, live: counterpart, ...below }) ?? item;
  });
  // A pointer may name an element that someone else appends, such as one more argument.
  const paired = new Set(pairs.values());
  const isAppended = (index: number): boolean =>
    index >= wanted.length && !paired.has(index) && endsHere(pointersBelow(pointers, index));
  return [...merged, ...live.filter((_, index) => isAppended(index))];
}
