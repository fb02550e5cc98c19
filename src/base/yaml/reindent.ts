import { CST, Lexer } from 'yaml';

/** Each re-indentation scans the text again from its start. This limits the total number of characters scanned. */
const WORK_LIMIT = 16 * 1024 * 1024;

/**
 * kubectl accepts a bracketed or quoted value whose later lines have any indentation, but the YAML specification wants
 * those lines deeper than the key. This indents such lines, which changes no value and no line number.
 */
export function indentContinuations(original: string): string {
  let text = original;
  let done = -1;
  for (let work = 0; work < WORK_LIMIT; work += text.length) {
    const start = firstCutShort(text);
    const length = start === undefined || start <= done ? undefined : lengthOfValue(text.slice(start));
    if (start === undefined || length === undefined) break;
    const lines = text.slice(start, start + length).split('\n');
    const column = start - text.lastIndexOf('\n', start);
    if (lines.length * column > WORK_LIMIT) break;
    text = text.slice(0, start) + lines.join(`\n${' '.repeat(column)}`) + text.slice(start + length);
    done = start;
  }
  return text;
}

interface Lexeme {
  readonly type: CST.TokenType | null;
  readonly start: number;
  readonly source: string;
  /** How many brackets are open after this lexeme. */
  readonly depth: number;
}

function* lexemesOf(text: string): Generator<Lexeme> {
  let [start, depth, isContent] = [0, 0, false];
  for (const source of new Lexer().lex(text)) {
    const type: CST.TokenType | null = isContent ? null : CST.tokenType(source);
    isContent = type === 'scalar';
    if (type === 'flow-map-start' || type === 'flow-seq-start') depth++;
    if (type === 'flow-map-end' || type === 'flow-seq-end') depth--;
    yield { type, start, source, depth };
    // These three types are markers that the lexer inserts. They take up no characters of the text.
    if (type !== 'scalar' && type !== 'doc-mode' && type !== 'flow-error-end') start += source.length;
  }
}

function isQuoted({ type }: Lexeme): boolean {
  return type === 'single-quoted-scalar' || type === 'double-quoted-scalar';
}

/**
 * The offset of the first bracketed or quoted value that the lexer ends early because a later line is indented too
 * little.
 */
function firstCutShort(text: string): number | undefined {
  let [valueStart, depth] = [0, 0];
  for (const lexeme of lexemesOf(text)) {
    if (depth === 0) valueStart = lexeme.start;
    depth = lexeme.depth;
    if (lexeme.type === 'flow-error-end') return valueStart;
    if (isQuoted(lexeme) && lengthOfValue(text.slice(lexeme.start)) !== lexeme.source.length) return valueStart;
  }
  return undefined;
}

/**
 * The length of the bracketed or quoted value at the start of the text. The lexer reads it whole here, because a
 * top-level value needs no indentation.
 */
function lengthOfValue(text: string): number | undefined {
  for (const { type, start, source, depth } of lexemesOf(text)) {
    if (type === 'flow-error-end') break;
    if (type !== 'doc-mode' && depth === 0) return start + source.length;
  }
  return undefined;
}
