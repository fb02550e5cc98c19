import type { Json } from '../json.js';
import { composeDocument, countTokens, type YamlDocument } from './compose.js';
import { MAX_DEPTH, YamlError } from './error.js';
import { tryFastPath } from './fast-path.js';
import { countLines, splitDocuments, type DocumentText } from './split.js';
import type { YamlBudget } from './values.js';

export interface YamlStream {
  /** The documents that could be read, without the empty ones. */
  readonly documents: readonly YamlDocument[];
  /**
   * The first error of each document that could not be read. After a limit is exceeded, later documents are not read.
   */
  readonly errors: readonly YamlError[];
}

interface Limits {
  readonly lines: number;
  readonly tokens: number;
  readonly depth: number;
}

/** The limits for a file in the source. One line of a manifest is about eight tokens. */
const FILE_LIMITS: Limits = { lines: 1_000_000, tokens: 3_000_000, depth: MAX_DEPTH };
/**
 * The limits for reading a Work back from git. They are higher because a Work can be deeper and longer than its source
 * file, and because earlier versions of the hub wrote Works of any size.
 */
const STORED_LIMITS: Limits = { lines: 10_000_000, tokens: 9_000_000, depth: MAX_DEPTH + 20 };
const ALIAS_BUDGET = 8 * 1024 * 1024;
const TOKENS_PER_VALUE = 4;
const MAX_DOCUMENTS = 50_000;
const MAX_ERRORS = 100;

export function parseYamlDocuments(text: string): YamlStream {
  return parseStream(text, FILE_LIMITS);
}

function parseStream(text: string, limits: Limits): YamlStream {
  const pieces = countLines(text) > limits.lines ? undefined : splitDocuments(text);
  if (pieces === undefined || pieces.length > MAX_DOCUMENTS) {
    const excess = pieces ? `${MAX_DOCUMENTS} documents` : `${limits.lines} lines`;
    return {
      documents: [],
      errors: [new YamlError(`The text has more than ${excess}. Split it up.`, 1, 'TooManyValues')],
    };
  }
  // One character makes at most two tokens, so a short text cannot exceed the limit and needs no counting.
  const excess = 2 * text.length > limits.tokens ? findTokenExcess(pieces, limits.tokens) : undefined;
  if (excess) return { documents: [], errors: [excess] };
  const documents: YamlDocument[] = [];
  const errors: YamlError[] = [];
  const budget = { aliases: ALIAS_BUDGET, tokens: limits.tokens, depth: limits.depth };
  for (const piece of pieces) {
    try {
      const document = parseDocument(piece, budget);
      if (document !== undefined && document.value !== null) documents.push(document);
    } catch (error) {
      if (!(error instanceof YamlError)) throw error;
      errors.push(error);
      if (error.code !== 'InvalidYaml' || errors.length === MAX_ERRORS) break;
    }
  }
  return { documents, errors };
}

/**
 * Finds out whether the documents have too many tokens. Counting takes far less time and memory than a full parse, so
 * an oversized text is refused cheaply.
 */
function findTokenExcess(pieces: readonly DocumentText[], limit: number): YamlError | undefined {
  let left = limit;
  try {
    for (const piece of pieces) {
      const fast = tryFastPath(piece.text, left / TOKENS_PER_VALUE);
      left -= fast ? TOKENS_PER_VALUE * fast.valueCount : countTokens(piece, left);
    }
    return undefined;
  } catch (error) {
    if (error instanceof YamlError) return error;
    throw error;
  }
}

/** The value of a text of one document; null if it is empty. Throws a YamlError. */
export function parseYaml(text: string): Json {
  return onlyValueOf(parseYamlDocuments(text));
}

/** `parseYaml` with higher limits, for YAML that a hub wrote to the ledger or to a work branch. */
export function parseStoredYaml(text: string): Json {
  return onlyValueOf(parseStream(text, STORED_LIMITS));
}

function onlyValueOf({ documents, errors }: YamlStream): Json {
  if (errors[0]) throw errors[0];
  if (documents[1])
    throw new YamlError('Only one document is expected here. Remove the others.', documents[1].lineOf([]));
  return documents[0]?.value ?? null;
}

function parseDocument(piece: DocumentText, budget: YamlBudget): YamlDocument | undefined {
  const fast = tryFastPath(piece.text, budget.tokens / TOKENS_PER_VALUE);
  if (!fast) return composeDocument(piece, budget);
  budget.tokens -= TOKENS_PER_VALUE * fast.valueCount;
  const start = piece.line + fast.firstLine;
  let composed: YamlDocument | undefined;
  return {
    value: fast.value,
    duplicateKeys: [],
    // The fast path records no lines. They are needed only for diagnostics, so the document is parsed again on demand.
    lineOf: (path) =>
      path.length === 0
        ? start
        : ((composed ??= composeDocument(piece, { aliases: 0, tokens: Infinity, depth: budget.depth }))?.lineOf(path) ??
          start),
  };
}
