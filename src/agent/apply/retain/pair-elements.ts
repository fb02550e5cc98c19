// Finds the live counterpart of each list element in a manifest, so that an ignored value stays with its element when
// git adds, removes, edits or reorders elements.
import { type Pointer, endsHere, pointersBelow } from '../../../api/kubernetes/ignored-fields.js';
import { type Json, canonicalJson, isObject } from '../../../base/json.js';
import { masked } from './mask.js';

/**
 * An atomic list declares no key, and most lists of custom kinds are atomic. These fields are what usually tells their
 * elements apart: the name of a backend, the host and path of an Ingress, the subset of an Istio route.
 */
const USUAL_KEYS = new Set([
  ...['name', 'namespace', 'id', 'key', 'host', 'hostname', 'subset', 'path', 'mountPath'],
  ...['serviceName', 'containerName'],
]);

/** For each path of keys within an element, the scalars found there, as JSON. List indexes are not part of a path. */
type Scalars = ReadonlyMap<string, ReadonlySet<string>>;

interface Element {
  readonly index: number;
  readonly scalars: Scalars;
  readonly size: number;
  /** The paths that may identify the element, in groups. The first group that both elements have decides. */
  readonly keys: readonly (readonly string[])[];
}

/**
 * Maps the index of each manifest element to that of the live element which is the same one. A new element has no
 * entry. `listKeys` are the key fields, if the API server has any for this list.
 */
export function pairElements(
  wanted: readonly Json[],
  live: readonly Json[],
  pointers: readonly Pointer[],
  listKeys: readonly string[] | undefined,
): Map<number, number> {
  // Nothing but its position identifies a scalar, such as an argument.
  if (!wanted.some(isObject)) return new Map(live.slice(0, wanted.length).map((_, index) => [index, index]));

  const candidates: { from: number; to: number; rank: number[] }[] = [];
  const theirs = live.map((item, index) => elementOf(item, index, listKeys));
  for (const [from, item] of wanted.entries()) {
    const below = pointersBelow(pointers, from);
    const ours = elementOf(endsHere(below) ? item : masked(item, below), from, listKeys);
    for (const other of theirs)
      if (isSameElement(ours, other)) candidates.push({ from, to: other.index, rank: rankOf(ours, other) });
  }
  candidates.sort((a, b) => a.rank.map((value, at) => value - (b.rank[at] ?? 0)).find(Boolean) ?? 0);

  const pairs = new Map<number, number>();
  const taken = new Set<number>();
  for (const { from, to } of candidates) {
    if (pairs.has(from) || taken.has(to)) continue;
    pairs.set(from, to);
    taken.add(to);
  }
  return pairs;
}

function elementOf(item: Json | undefined, index: number, listKeys: readonly string[] | undefined): Element {
  const scalars = new Map<string, Set<string>>();
  const nestedKeys: string[] = [];
  let size = 0;
  const visit = (value: Json | undefined, path: string, isInList: boolean): void => {
    if (Array.isArray(value)) for (const each of value) visit(each, path, true);
    else if (isObject(value)) {
      for (const [key, child] of Object.entries(value)) {
        if (path && !isInList && USUAL_KEYS.has(key)) nestedKeys.push(`${path}/${key}`);
        visit(child, `${path}/${key}`, isInList);
      }
    } else if (value !== undefined && value !== null) {
      scalars.set(path, (scalars.get(path) ?? new Set()).add(canonicalJson(value)));
      size++;
    }
  };
  visit(item, '', false);
  const atTop = (names: Iterable<string>): string[] => [...names].map((name) => `/${name}`);
  const groups = [atTop(listKeys ?? []), atTop(['name', 'namespace']), atTop(USUAL_KEYS), nestedKeys];
  return { index, scalars, size, keys: groups.map((paths) => paths.filter((path) => scalars.has(path))) };
}

function isSameElement(ours: Element, theirs: Element): boolean {
  for (const group of ours.keys) {
    const paths = group.filter((path) => theirs.scalars.has(path));
    if (paths.length > 0) return agreement(ours, theirs, paths).differing === 0;
  }
  // With no key, as for the rules of an HTTPRoute, an element is an edit of one that has at least half of its texts.
  // Numbers count only where there is no text, since unrelated elements often share a port or a timeout.
  const common = [...ours.scalars].filter(([path]) => theirs.scalars.has(path));
  const texts = common.filter(([, values]) => [...values].some((value) => value.startsWith('"')));
  const paths = (texts.length > 0 ? texts : common).map(([path]) => path);
  const { equal, differing } = agreement(ours, theirs, paths);
  return ours.size === 0 || (equal > 0 && equal >= differing);
}

/** Counts the scalars of `ours` at these paths that `theirs` has too, and those that it lacks. */
function agreement(ours: Element, theirs: Element, paths: Iterable<string>): { equal: number; differing: number } {
  const counts = { equal: 0, differing: 0 };
  for (const path of paths)
    for (const value of ours.scalars.get(path) ?? [])
      counts[theirs.scalars.get(path)?.has(value) ? 'equal' : 'differing']++;
  return counts;
}

/** Lower is better: an unedited element first, then the most alike, then the nearest. */
function rankOf(ours: Element, theirs: Element): number[] {
  const { equal, differing } = agreement(ours, theirs, ours.scalars.keys());
  // The live element has the ignored fields and the defaults too, so its size says little, and position decides ties.
  return [Number(differing > 0), differing - equal, Math.abs(ours.index - theirs.index), theirs.size];
}
