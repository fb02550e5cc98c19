// A fast path for the YAML that nearly all manifests are written in. Whatever it is not sure of goes to the `yaml`
// library, and so does every error. 10,000 small Deployments take 0.27 s this way, against 2.7 s.
import type { Json, JsonObject } from '../json.js';
import { narrow, resolvePlain } from './scalars.js';

export interface PlainDocument {
  readonly value: Json;
  /** Where its content starts, counted from 0. */
  readonly firstLine: number;
  readonly valueCount: number;
}

const MAX_DEPTH = 64;
/** Tabs, and characters that some reader takes for a space or a line break. */
const UNUSUAL_CHARACTER = /[^\n -~\xa1-\u2027\u202a-\ufefe]/;
const KEY = /(?:(?!\.\.)([\w./][\w./-]{0,400})|"([\w ./:-]{0,400})"|'([\w ./:-]{0,400})'):(?: +|$)/y;
const SINGLE_QUOTED = /'((?:[^']|''){0,4000})'(?!')/y;
/** With only the escapes that mean the same in JSON. */
const DOUBLE_QUOTED = /"(?:[^"\\]|\\["\\nrt]){0,4000}"/y;
const PLAIN_IN_FLOW = /[\w./][\w./@=+-]*(?::[\w./@=+-]+)?/y;
const PLAIN_START = /^(?:[\w./$(+~=]|-[^ ])/;
const SPACES = / */y;
const LINE_REST = /(?: +#.*| *)$/y;

/** Made once: a stack trace would cost more than the attempt. */
const NOT_PLAIN = new Error('The document is not plain.');

function giveUp(): never {
  throw NOT_PLAIN;
}

/**
 * Reads block mappings and lists, scalars and flow collections that end on their line, literal blocks and comments.
 * Undefined for any other document, valid or not, and as soon as it has more than `mostValues`.
 */
export function readPlainDocument(text: string, mostValues = Infinity): PlainDocument | undefined {
  if (UNUSUAL_CHARACTER.test(text)) return undefined;
  try {
    return new PlainReader(text.split('\n'), mostValues).document();
  } catch (error) {
    if (error === NOT_PLAIN) return undefined;
    throw error;
  }
}

class PlainReader {
  #row = -1;
  #line = '';
  /** The next character to read. Between values it is the line's indentation, or -1 at the end. */
  #column = -1;
  #valueCount = 0;

  constructor(
    private readonly lines: readonly string[],
    private readonly mostValues: number,
  ) {}

  document(): PlainDocument {
    this.#nextLine();
    const firstLine = this.#row;
    const value = this.#column < 0 ? giveUp() : this.#block(0);
    return this.#column < 0 ? { value, firstLine, valueCount: this.#valueCount } : giveUp();
  }

  /** Passes over blank lines and comments. */
  #nextLine(): void {
    while (++this.#row < this.lines.length) {
      this.#line = this.lines[this.#row] ?? '';
      this.#column = indentOf(this.#line);
      if (this.#column < this.#line.length && this.#line[this.#column] !== '#') return;
    }
    this.#column = -1;
  }

  #count(): void {
    if (++this.#valueCount > this.mostValues) giveUp();
  }

  #take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.#column;
    const match = pattern.exec(this.#line);
    if (match) this.#column = pattern.lastIndex;
    return match;
  }

  #isAtItem(): boolean {
    return this.#line[this.#column] === '-' && (this.#line[this.#column + 1] ?? ' ') === ' ';
  }

  #block(depth: number): Json {
    if (depth > MAX_DEPTH) giveUp();
    return this.#isAtItem() ? this.#list(depth) : this.#mapping(depth);
  }

  #mapping(depth: number): JsonObject {
    const indent = this.#column;
    const object: JsonObject = {};
    while (this.#column === indent) object[this.#key(object)] = this.#value(indent, depth, true);
    return this.#column > indent ? giveUp() : object;
  }

  #list(depth: number): Json[] {
    const indent = this.#column;
    const items: Json[] = [];
    while (this.#column === indent && this.#isAtItem()) {
      this.#column++;
      this.#take(SPACES);
      KEY.lastIndex = this.#column;
      const opensBlock = KEY.test(this.#line) || this.#isAtItem();
      if (opensBlock) this.#count();
      items.push(opensBlock ? this.#block(depth + 1) : this.#value(indent, depth, false));
    }
    return this.#column > indent ? giveUp() : items;
  }

  #key(object: JsonObject): string {
    const [, plain, double, single] = this.#take(KEY) ?? giveUp();
    const key = plain ?? double ?? single ?? '';
    const isText = plain === undefined || resolvePlain(plain) === plain;
    return isText && key !== '__proto__' && !Object.hasOwn(object, key) ? key : giveUp();
  }

  /** What follows a key or a dash in the column `indent`. A key's list may be in that same column. */
  #value(indent: number, depth: number, isOfKey: boolean): Json {
    this.#count();
    const first = this.#line[this.#column] ?? '#';
    if (first === '#') {
      this.#nextLine();
      const isNested = this.#column > indent || (isOfKey && this.#column === indent && this.#isAtItem());
      return isNested ? this.#block(depth + 1) : null;
    }
    const value = first === '|' ? this.#literal(indent) : `[{"'`.includes(first) ? this.#flow(depth) : this.#plain();
    if (!this.#take(LINE_REST)) giveUp();
    this.#nextLine();
    return value;
  }

  #plain(): Json {
    const comment = this.#line.indexOf(' #', this.#column);
    let end = comment < 0 ? this.#line.length : comment;
    while (this.#line[end - 1] === ' ') end--;
    const text = this.#line.slice(this.#column, end);
    this.#column = end;
    return PLAIN_START.test(text) && !text.includes(': ') && !text.endsWith(':') ? scalarOf(text) : giveUp();
  }

  #literal(parentIndent: number): string {
    const header = this.#line.slice(this.#column);
    const first = this.lines[this.#row + 1] ?? '';
    const indent = indentOf(first);
    if ((header !== '|' && header !== '|-') || indent <= parentIndent) giveUp();
    const kept: string[] = [];
    for (let line: string | undefined = first; line !== undefined; line = this.lines[++this.#row + 1]) {
      const margin = indentOf(line);
      if (margin === line.length && margin > 0) giveUp();
      if (margin < indent && line !== '') break;
      kept.push(line.slice(indent));
    }
    while (kept.at(-1) === '') kept.pop();
    this.#column = this.#line.length;
    return kept.join('\n') + (header === '|' ? '\n' : '');
  }

  #flow(depth: number): Json {
    if (depth > MAX_DEPTH) giveUp();
    switch (this.#line[this.#column]) {
      case '[': {
        const items: Json[] = [];
        this.#eachUntil(']', () => items.push(this.#flow(depth + 1)));
        return items;
      }
      case '{': {
        const object: JsonObject = {};
        this.#eachUntil('}', () => (object[this.#key(object)] = this.#flow(depth + 1)));
        return object;
      }
      case '"':
        return JSON.parse(this.#take(DOUBLE_QUOTED)?.[0] ?? giveUp()) as string;
      case "'":
        return (this.#take(SINGLE_QUOTED)?.[1] ?? giveUp()).replaceAll("''", "'");
      default:
        return scalarOf(this.#take(PLAIN_IN_FLOW)?.[0] ?? giveUp());
    }
  }

  #eachUntil(closing: string, readEntry: () => void): void {
    this.#column++;
    this.#take(SPACES);
    for (let isFirst = true; this.#line[this.#column] !== closing; isFirst = false) {
      if (!isFirst && this.#line[this.#column++] !== ',') giveUp();
      this.#take(SPACES);
      readEntry();
      this.#count();
      this.#take(SPACES);
    }
    this.#column++;
  }
}

function indentOf(line: string): number {
  let count = 0;
  while (line.charCodeAt(count) === 0x20) count++;
  return count;
}

function scalarOf(text: string): Json {
  const value = narrow(resolvePlain(text));
  return typeof value === 'number' && !Number.isFinite(value) ? giveUp() : value;
}
