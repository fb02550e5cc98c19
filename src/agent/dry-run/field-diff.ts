import { type Manifest, groupKindOf } from '../../api/kubernetes/identity.js';
import { type Json, canonicalJson, isObject, stringAt, valueAt } from '../../base/json.js';
import { plural } from '../../base/words.js';

const KEPT_BY_SERVER = /^\.(status|metadata\.(managedFields|resourceVersion|generation|uid|creationTimestamp))$/;
/**
 * The paths of a Secret whose values are hidden. Annotations are included, since kubectl copies the whole Secret into
 * one.
 */
const SECRET_PARTS = /^\.(data|stringData|metadata\.annotations)\b/;
const VALUE_LIMIT = 200;
/** A new version of a large CRD can differ in thousands of descriptions. */
const MOST_LINES = 500;

/** One line for each field that differs: `+ path: new`, `- path: old` or `~ path: old -> new`. */
export function diffFields(live: Manifest, next: Manifest, mayShow?: (value: Json) => boolean): string[] {
  const isSecret = groupKindOf(live) === 'Secret';
  const lines: string[] = [];
  let count = 0;
  const compare = (before: Json | undefined, after: Json | undefined, path: string): void => {
    if (KEPT_BY_SERVER.test(path)) return;
    const children = childrenOf(before, after);
    for (const [step, a, b] of children) compare(a, b, path + step);
    if (
      children.length > 0 ||
      ((before === undefined) === (after === undefined) && canonicalJson(before) === canonicalJson(after))
    )
      return;

    if (++count > MOST_LINES) return;
    const show = (value: Json): string => {
      const isHidden = (isSecret && SECRET_PARTS.test(path)) || mayShow?.(value) === false;
      const text = isHidden ? '(hidden)' : canonicalJson(value);
      return text.length > VALUE_LIMIT ? `${text.slice(0, VALUE_LIMIT)}…` : text;
    };
    const values = [before, after].filter((value) => value !== undefined).map(show);
    lines.push(
      `${before === undefined ? '+' : after === undefined ? '-' : '~'} ${path.slice(1)}: ${values.join(' -> ')}`,
    );
  };
  compare(live, next, '');
  return count > MOST_LINES ? [...lines, `… and ${plural(count - MOST_LINES, 'more field')}`] : lines;
}

/**
 * Whether a workload's pod template differs, which replaces its running pods. False for a CronJob, whose template
 * affects only future pods.
 */
export function changesPods(live: Manifest, next: Manifest): boolean {
  const [before, after] = [live, next].map((object) => valueAt(object, 'spec', 'template'));
  return valueAt(before, 'spec', 'containers') !== undefined && canonicalJson(before) !== canonicalJson(after);
}

type Child = [step: string, before: Json | undefined, after: Json | undefined];

function childrenOf(before: Json | undefined, after: Json | undefined): Child[] {
  if (Array.isArray(before) && Array.isArray(after)) {
    const [a, b] = [byName(before), byName(after)];
    // Match list items by name, unless their order has changed. The order of containers and variables matters, so a
    // reordering is shown by index.
    const shared = (x: Map<string, Json>, y: Map<string, Json>): string => [...x.keys()].filter((n) => y.has(n)).join();
    if (a && b && shared(a, b) === shared(b, a)) {
      return [...new Set([...a.keys(), ...b.keys()])].map((name) => [`[${name}]`, a.get(name), b.get(name)]);
    }
    return Array.from({ length: Math.max(before.length, after.length) }, (_, i) => [`[${i}]`, before[i], after[i]]);
  }
  const [a = {}, b = {}] = [before, after];
  if (!isObject(a) || !isObject(b)) return [];
  return [...new Set([...Object.keys(a), ...Object.keys(b)])]
    .sort()
    .map((key) => [/^[\w-]+$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`, valueAt(a, key), valueAt(b, key)]);
}

function byName(items: readonly Json[]): Map<string, Json> | undefined {
  const named = new Map(items.map((item) => [stringAt(item, 'name') ?? '', item]));
  return named.size === items.length && !named.has('') ? named : undefined;
}
