import type { FuzzRandom } from './random.js';

const NUMBERS = [
  0,
  -1,
  1,
  2,
  0.5,
  60,
  255,
  65_536,
  2 ** 31 - 1,
  2 ** 32,
  8.64e15 + 1,
  2 ** 53 - 1,
  1e21,
  1e308,
  -1e308,
];
const NUMERALS = [...NUMBERS.map(String), '00', '-0', '1e999', '9223372036854775808', '9'.repeat(400)];
const SIGNS = [...' \t\n\r\0"\'\\/:,.-_*?%@#=()[]{}<>|&!~$^+\x7f\x85é\u2028\ufeff😀', '\r\n', '\n\n', '..'];
const WORDS = ['', '__proto__', 'constructor', 'toString', 'toJSON', 'length', 'null', 'NaN', 'x'.repeat(300)];
const LONGEST = 2 ** 18;

/** Deletes, repeats or inserts a random piece. Bytes are passed as latin1 text. */
function reshape(random: FuzzRandom, text: string, insertion: () => string): string {
  const start = random.below(text.length + 1);
  const end = start + 1 + random.below(random.pick([1, 4, 16, 64]));
  const [before, part, after] = [text.slice(0, start), text.slice(start, end), text.slice(end)];
  const other = random.below(text.length);
  return random
    .choose(
      () => before + after,
      () => before + insertion() + after,
      () => before + insertion() + part + after,
      () => before + insertion() + text.slice(start + 1),
      () => before + text.slice(other, other + part.length) + after,
      () => before + part.repeat(random.pick([2, 2, 3, 40, 1000])) + after,
      () => (random.oneIn(3) ? before : text + insertion()),
    )
    .slice(0, LONGEST);
}

function replaceOne(random: FuzzRandom, text: string, pattern: RegExp, by: (all: string[]) => string): string {
  const matches = [...text.matchAll(pattern)];
  const match = random.pick(matches);
  if (!match) return text;
  return text.slice(0, match.index) + by(matches.map(([each]) => each)) + text.slice(match.index + match[0].length);
}

/** `words` is a dictionary of the format's keywords, which random mutation would never produce. */
export function mutateText(random: FuzzRandom, seed: string, words: readonly string[] = []): string {
  const word = () => random.pick(words.length > 0 && !random.oneIn(3) ? words : random.pick([SIGNS, SIGNS, WORDS]));
  return random.stack(seed, (text) =>
    random.choose(
      () => reshape(random, text, word),
      () => reshape(random, text, word),
      () => replaceOne(random, text, /\d+/g, () => random.pick(NUMERALS)),
      () => replaceOne(random, text, /\w+/g, (all) => (random.oneIn(2) ? word() : random.pick(all))),
      () =>
        text.includes('\n')
          ? replaceOne(random, text, /.*\n/g, (all) => random.pick(all).repeat(random.below(3)))
          : reshape(random, text, word),
    ),
  );
}

const EDGES = ['\0', '\x01', '\x7f', '\x80', '\xff', '\0\0\0\0', '\xff\xff\xff\x7f', '\xff'.repeat(9)];

export function mutateBytes(random: FuzzRandom, seed: Buffer, words: readonly string[] = []): Buffer {
  const insertion = () =>
    random.oneIn(2) ? String.fromCharCode(random.below(256)) : random.pick([...EDGES, ...words]);
  const mutated = random.stack(seed.toString('latin1'), (text) => reshape(random, text, insertion));
  return Buffer.from(mutated, 'latin1');
}

/** Changes, drops, repeats or moves an item. */
export function mutateList<Item>(random: FuzzRandom, list: readonly Item[], change: (item: Item) => Item): Item[] {
  if (list.length === 0) return [];
  const [index, to] = [random.below(list.length), random.below(list.length)];
  if (!random.oneIn(4)) return list.with(index, change(list[index]));
  return random.choose(
    () => list.toSpliced(index, 1),
    () => list.toSpliced(to, 0, list[index]),
    () => list.with(index, list[to]).with(to, list[index]),
  );
}

/** Sets the value at a path, or removes it. */
export interface Edit {
  readonly at: readonly string[];
  readonly to?: unknown;
}

function placesIn(value: unknown, at: string[] = []): { at: string[]; value: any }[] {
  const inner = typeof value === 'object' && value !== null ? Object.entries(value) : [];
  return [{ at, value }, ...inner.flatMap(([key, item]) => placesIn(item, [...at, key]))];
}

const places = new WeakMap<object, ReturnType<typeof placesIn>>();

/** A few edits of a JSON value. Most keep the type, so that they get past a schema. `fields` are keys to add. */
export function editsOf(random: FuzzRandom, root: object, fields: Record<string, unknown> = {}): Edit[] {
  if (!places.has(root)) places.set(root, placesIn(root).slice(1));
  const all = places.get(root);
  const edit = (): Edit => {
    const { at, value } = random.pick(all);
    const namesake = () => random.pick(all.filter((each) => each.at.at(-1) === at.at(-1))).value;
    if (random.oneIn(4)) return { at, to: random.pick([undefined, undefined, null, [], {}, '', 0, true, namesake()]) };
    if (typeof value === 'boolean') return { at, to: !value };
    if (typeof value === 'number') return { at, to: random.pick([value + 1, value - 1, ...NUMBERS]) };
    if (typeof value === 'string')
      return {
        at,
        to: random.choose(
          namesake,
          () => random.pick(WORDS),
          () => mutateText(random, value),
        ),
      };
    if (Array.isArray(value)) return { at, to: mutateList(random, value, () => random.pick(all).value) };
    const [key, to] = random.oneIn(2)
      ? (random.pick(Object.entries(fields)) ?? ['', null])
      : [random.pick(WORDS), random.pick(Object.values(value ?? {}))];
    return { at: [...at, key], to };
  };
  return random.stack<Edit[]>([], (edits) => [...edits, edit()]);
}

/** Applies the edits without modifying `root`. An edit is skipped if an earlier one removed its path. */
export function applyEdits(root: any, edits: readonly Edit[]): any {
  const apply = (value, [key, ...rest]: readonly string[], to) => {
    if (key === undefined) return to;
    if (typeof value !== 'object' || value === null) return value;
    const item = apply(Object.hasOwn(value, key) ? value[key] : undefined, rest, to);
    if (!Array.isArray(value)) return { ...value, [key]: item };
    return value.toSpliced(Number(key), 1, ...(item === undefined ? [] : [item]));
  };
  return edits.reduce((value, { at, to }) => apply(value, at, to), root);
}
