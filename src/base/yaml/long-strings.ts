// The `yaml` library decodes a double-quoted string by appending one character at a time. V8 keeps each append as a
// node of 32 bytes, so a 900 KB string takes about 30 MB. Each doubled quote in a single-quoted string costs
// two such nodes. This file decodes long quoted strings for the library, without that cost.
import { CST, type Document, visit } from 'yaml';
import { tryParseJson } from '../json.js';

/** Shorter strings are left to the library. */
const LONG_STRING = 100;

/**
 * Cuts a long quoted string into pieces that are decoded one at a time. A piece never ends inside an escape or before
 * white space, so the cuts do not change the decoded text.
 */
const PIECES = {
  'double-quoted-scalar': /(?:[^\\]|\\(?:x.{2}|u.{4}|U.{8}|.)){1,2000}[ \t\n]*/gsy,
  'single-quoted-scalar': /(?:[^']|''){1,2000}[ \t\n]*/gsy,
};
type QuoteStyle = keyof typeof PIECES;

/**
 * V8 stores a concatenated string as a tree of its parts, which takes far more memory than the text. Running any regex
 * on the string makes V8 replace that tree with one array of characters.
 */
export function flatten(text: string): string {
  /^/.test(text);
  return text;
}

/**
 * Hides long quoted strings from the `yaml` library. `takenFrom` decodes them and removes them from the parser's
 * tokens, and `restoreIn` puts the decoded values into the document that the library builds from those tokens.
 */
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

/**
 * Decodes a string that is not valid JSON: one with single quotes, folded lines or YAML-only escapes. The library
 * decodes one short piece at a time, so the memory that it wastes stays small and is freed at once.
 */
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
