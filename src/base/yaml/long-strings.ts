// The `yaml` library decodes a double-quoted string by appending one character at a time. V8 keeps each append as a
// node of 32 bytes, so a 900 KB string takes about 30 MB. Each doubled quote in a single-quoted string costs
// two such nodes. This file decodes long quoted strings for the library, without that cost.
import { CST, type Document, visit } from 'yaml';
import { tryParseJson } from '../json.js';

/** Shorter strings are left to the library. */
const LONG_STRING = 100;

/** A piece never ends inside an escape or before white space, so it decodes the same alone as in its string. */
const PIECES = {
  'double-quoted-scalar': /(?:[^\\]|\\(?:x.{2}|u.{4}|U.{8}|.)){1,2000}[ \t\n]*/gsy,
  'single-quoted-scalar': /(?:[^']|''){1,2000}[ \t\n]*/gsy,
};
type QuoteStyle = keyof typeof PIECES;

/** Makes V8 replace a string's tree of appended parts with one array of characters, which it does before any regex. */
export function flatten(text: string): string {
  /^/.test(text);
  return text;
}

/** Takes the long quoted values out of a document's syntax tree before it is composed, and puts them back afterwards. */
export class LongStrings {
  /** The decoded values, by their offset in the text. */
  readonly #values = new Map<number, string>();

  *takenFrom(tokens: Iterable<CST.Token>): Generator<CST.Token> {
    for (const token of tokens) {
      this.#take(token);
      yield token;
    }
  }

  /** Leaves a filler of the same length in place of each long value, so that every offset and line stays right. */
  #take(token: CST.Token | undefined): void {
    if (token?.type === 'document') this.#take(token.value);
    else if (CST.isCollection(token)) for (const { value } of token.items) this.#take(value);
    else if (token?.type === 'double-quoted-scalar' || token?.type === 'single-quoted-scalar') {
      const value = token.source.length > LONG_STRING ? decodeQuoted(token.type, token.source) : undefined;
      if (value === undefined) return;
      this.#values.set(token.offset, value);
      token.type = 'single-quoted-scalar';
      token.source = `'${'x'.repeat(token.source.length - 2)}'`;
    }
  }

  restoreIn(document: Document.Parsed): void {
    if (this.#values.size === 0) return;
    visit(document, {
      Scalar: (_, node) => {
        const value = node.type === 'QUOTE_SINGLE' ? this.#values.get(node.range?.[0] ?? -1) : undefined;
        if (value !== undefined) node.value = node.source = value;
      },
    });
  }
}

/** Undefined if the string is not closed or has a bad escape. The library then reports that error itself. */
export function decodeQuoted(type: QuoteStyle, source: string): string | undefined {
  // Every JSON string means the same in YAML, and that covers all that gitmada writes.
  return (tryParseJson(source) as string | undefined) ?? decodeInPieces(type, source);
}

/** For single quotes, folded lines and the escapes that only YAML has. Each piece's garbage is small, and is freed at once. */
function decodeInPieces(type: QuoteStyle, source: string): string | undefined {
  const quote = source.charAt(0);
  const inner = source.slice(1, -1);
  const parts: string[] = [];
  let [decodedLength, isValid] = [0, source.endsWith(quote)];
  for (const [piece] of inner.matchAll(PIECES[type])) {
    const token = { type, offset: 0, indent: 0, source: quote + piece + quote };
    parts.push(flatten(CST.resolveAsScalar(token, true, () => (isValid = false)).value));
    decodedLength += piece.length;
  }
  return isValid && decodedLength === inner.length ? parts.join('') : undefined;
}
