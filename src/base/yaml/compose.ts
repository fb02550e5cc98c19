import {
  Composer,
  Lexer,
  LineCounter,
  Parser,
  visit,
  type CST,
  type Document,
  type ErrorCode,
  type YAMLError,
} from 'yaml';
import type { Json } from '../json.js';
import { tooDeep, tooManyValues, YamlError } from './error.js';
import { LongStrings } from './long-strings.js';
import { indentContinuations } from './reindent.js';
import { countLines, isJson, type DocumentText } from './split.js';
import { ValueReader, type YamlBudget, type YamlPath } from './values.js';

export interface YamlDocument {
  readonly value: Json;
  /** Keys that are written twice in one mapping, with the line of the repeat. As with kubectl, the last value wins. */
  readonly duplicateKeys: readonly { readonly path: YamlPath; readonly line: number }[];
  /** The line of a key or list item. If the path is not in the document, the line of its nearest ancestor that is. */
  lineOf(path: YamlPath): number;
}

// eslint-disable-next-line no-control-regex
const CONTROL_CHARACTER = /[\0-\x08\x0b\x0c\x0e-\x1f]/;

/** Replacements for the `yaml` library's error messages, which quote the text and so could reveal a Secret's value. */
const SYNTAX_REASONS: Partial<Record<ErrorCode, string>> = {
  BAD_DQ_ESCAPE: 'A double-quoted value has an unknown escape. Double the backslash, or use single quotes.',
  BAD_INDENT: 'The indentation is wrong, or a bracket is not closed. Line this up with its siblings.',
  BAD_SCALAR_START: 'A value starts with a reserved character. Quote it.',
  BLOCK_AS_IMPLICIT_KEY: 'A mapping starts inside a value. Quote a value that holds ": ", or fix the indentation.',
  BLOCK_IN_FLOW: 'A block starts inside brackets. Close the bracket, or quote the value.',
  KEY_OVER_1024_CHARS: 'A key is longer than 1024 characters. Shorten it.',
  MISSING_CHAR: 'Something is missing: a closing quote or bracket, a colon, a comma, a dash or a space.',
  MULTILINE_IMPLICIT_KEY: 'A key runs over several lines. Add the missing ": ", or fix the indentation.',
  TAB_AS_INDENT: 'A tab is used to indent. Use spaces.',
};

/**
 * Reads one document with the `yaml` library. That is slower than fast-path.ts, but handles all of YAML and records the
 * line of each value. Throws a YamlError.
 */
export function composeDocument({ text, line }: DocumentText, budget: YamlBudget): YamlDocument | undefined {
  if (/^[ \n]*$/.test(text)) return undefined;
  const refuse = (pattern: RegExp, reason: string): void => {
    const offset = text.search(pattern);
    if (offset >= 0) throw new YamlError(reason, line + countLines(text.slice(0, offset)));
  };
  refuse(CONTROL_CHARACTER, 'The text holds a control character. Remove it, or escape it in double quotes.');
  // kubectl reads U+0085 as a line break, except in JSON. No editor shows it as one, so the user would be misled.
  if (text.includes('\x85') && !isJson(text))
    refuse(/\x85/, 'The text holds the character U+0085. Replace it with a line break, or remove it.');
  refuse(/(?<=^|\n)---/, 'Only a comment may follow the separator ---. Move the rest to the next line.');

  let composed = compose(text, line, budget);
  if (composed.error) {
    const repaired = indentContinuations(text);
    const second = repaired === text ? composed : compose(repaired, line, budget);
    // If re-indenting does not help, report the first error: that one points at a quote or bracket that was never
    // closed.
    if (!second.error) composed = second;
  }
  const { documents, error, lineAt } = composed;
  const [document, ...others] = documents;
  if (error) {
    const reason =
      SYNTAX_REASONS[error.code] ?? 'The document is not valid YAML. Check the indentation, quotes and brackets.';
    throw new YamlError(reason, lineAt(startOf(error, document)));
  }
  if (others[0]) {
    throw new YamlError('A document follows "..." with no separator. Put --- before it.', lineAt(others[0].range[0]));
  }
  const root = document?.contents;
  if (!root) return undefined;
  const reader = new ValueReader(lineAt, budget);
  return { value: reader.read(root), duplicateKeys: reader.duplicateKeys, lineOf: (path) => reader.lineOf(root, path) };
}

/**
 * The offset at which to report an error. The library reports an unclosed quote at the end of the text, but the user
 * needs the line where the quoted value starts.
 */
function startOf({ code, pos: [offset] }: YAMLError, document: Document.Parsed | undefined): number {
  let start = offset;
  visit(code === 'MISSING_CHAR' && document ? document : null, {
    Scalar: (_, { type, range }) => {
      if (type?.startsWith('QUOTE') && range?.[1] === offset) start = range[0];
    },
  });
  return start;
}

interface Composed {
  readonly documents: readonly Document.Parsed[];
  readonly error?: YAMLError;
  readonly lineAt: (offset: number) => number;
}

function compose(text: string, firstLine: number, budget: YamlBudget): Composed {
  const lines = new LineCounter();
  lines.addNewLine(0);
  const lineAt = (offset: number): number => firstLine - 1 + lines.linePos(Math.min(offset, text.length - 1)).line;
  const composer = new Composer({ schema: 'failsafe', resolveKnownTags: false, uniqueKeys: false });
  const longStrings = new LongStrings();
  const documents = withoutStackTraces(() => [
    ...composer.compose(longStrings.takenFrom(tokensOf(text, lines, lineAt, budget)), true, text.length),
  ]);
  for (const document of documents) longStrings.restoreIn(document);
  // kubectl accepts a comment with no space after a closing quote or bracket, so that is no error here.
  const error = documents[0]?.errors.find(({ message }) => !message.startsWith('Comments must be separated'));
  return { documents, error, lineAt };
}

/** The library creates an Error for every syntax error, and a million stack traces would take gigabytes. */
function withoutStackTraces<T>(work: () => T): T {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 0;
  try {
    return work();
  } finally {
    Error.stackTraceLimit = limit;
  }
}

/**
 * Feeds the parser one token at a time, so that a text that is too long or too deep is refused before its tree is
 * built.
 */
function* tokensOf(
  text: string,
  lines: LineCounter,
  lineAt: (offset: number) => number,
  budget: YamlBudget,
): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === 'error') return;
    }
    if (--budget.tokens < 0) throw tooManyValues(lineAt(parser.offset));
    // The 2 allows for the document and the current scalar, which are on the parser's stack too.
    if (parser.stack.length > budget.depth + 2) throw tooDeep(lineAt(parser.offset), budget.depth);
  }
  yield* parser.end();
}

/** Counts a document's tokens without building its tree. Throws a YamlError as soon as there are more than `most`. */
export function countTokens({ text, line }: DocumentText, most: number): number {
  let [count, lineEnds] = [0, 0];
  for (const lexeme of new Lexer().lex(text)) {
    if (++count > most) throw tooManyValues(line + lineEnds);
    lineEnds += countLines(lexeme);
  }
  return count;
}
