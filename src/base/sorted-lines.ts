import { groupBy } from './collections.js';

/** Splits a text in which every line, including the last, ends with a line feed. */
export const linesOf = (text: string): string[] => text.split('\n').slice(0, -1);

export const sortedText = (lines: readonly string[]): string =>
  lines
    .toSorted()
    .map((line) => `${line}\n`)
    .join('');

/**
 * The lines of a sorted text that start with `prefix`. A binary search runs on the text itself, so no index is kept in
 * memory.
 */
export function linesStarting(text: string, prefix: string): string[] {
  let [low, high] = [0, text.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    const start = middle === 0 ? 0 : text.lastIndexOf('\n', middle - 1) + 1;
    if (text.slice(start, start + prefix.length) < prefix) low = text.indexOf('\n', middle) + 1 || text.length;
    else high = start;
  }
  const lines: string[] = [];
  for (let end = text.indexOf('\n', low); end >= 0 && text.startsWith(prefix, low); end = text.indexOf('\n', low)) {
    lines.push(text.slice(low, end));
    low = end + 1;
  }
  return lines;
}

/** One file of a `LineTable`. An unchanged file stays the same object, so callers can cache by identity. */
export interface TableFile {
  readonly text: string;
}

/** When a table's files average more than this size, it is split by one more hex digit, into 16 times as many files. */
const FILE_BYTES = 32 * 1024;

const keyOfLine = (line: string): string => line.slice(0, line.indexOf(' '));

/**
 * An immutable map from hex digests to values, stored as sorted `KEY VALUE` lines. The lines are spread over small
 * files by the first digits of the key, so that one change rewrites only one file.
 */
export class LineTable {
  static readonly EMPTY = new LineTable(0, new Map());

  private constructor(
    private readonly digits: number,
    /** The files, by the first `digits` characters of the keys that they hold. */
    readonly files: ReadonlyMap<string, TableFile>,
  ) {}

  static of(lines: readonly string[]): LineTable {
    const digits = digitsFor(lines.reduce((bytes, line) => bytes + line.length + 1, 0));
    const files = [...groupBy(lines, (line) => line.slice(0, digits))];
    return new LineTable(digits, new Map(files.map(([prefix, own]) => [prefix, { text: sortedText(own) }])));
  }

  get(key: string): string | undefined {
    const text = this.files.get(key.slice(0, this.digits))?.text ?? '';
    return linesStarting(text, `${key} `)[0]?.slice(key.length + 1);
  }

  entries(): [key: string, value: string][] {
    return this.#lines().map((line) => [keyOfLine(line), line.slice(line.indexOf(' ') + 1)]);
  }

  /** A table with these changes; a value of undefined removes its key. Returns this same table if nothing changes. */
  with(changes: Iterable<readonly [key: string, value: string | undefined]>): LineTable {
    const real = [...new Map(changes)].filter(([key, value]) => this.get(key) !== value);
    if (real.length === 0) return this;
    const files = new Map(this.files);
    for (const [prefix, own] of groupBy(real, ([key]) => key.slice(0, this.digits))) {
      const changed = new Set(own.map(([key]) => key));
      const kept = linesOf(files.get(prefix)?.text ?? '').filter((line) => !changed.has(keyOfLine(line)));
      const text = sortedText(
        kept.concat(own.flatMap(([key, value]) => (value === undefined ? [] : `${key} ${value}`))),
      );
      if (text) files.set(prefix, { text });
      else files.delete(prefix);
    }
    const table = new LineTable(this.digits, files);
    const bytes = [...files.values()].reduce((total, { text }) => total + text.length, 0);
    return digitsFor(bytes) === this.digits ? table : LineTable.of(table.#lines());
  }

  #lines(): string[] {
    return [...this.files.values()].flatMap(({ text }) => linesOf(text));
  }
}

function digitsFor(bytes: number): number {
  let digits = 0;
  while (bytes > FILE_BYTES * 16 ** digits) digits++;
  return digits;
}
