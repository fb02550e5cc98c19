// Ordinary documents are read with js-yaml, which is about ten times as fast as the `yaml` library. js-yaml gives no
// line numbers and differs from kubectl on anchors, tags and unusual keys, so the fast path declines such a document,
// and every invalid one. The caller then reads it with `yaml`. A differential test holds the two to the same results.
import { Schema, type State, Type, YAMLException, load } from 'js-yaml';
import type { Json } from '../json.js';
import { flatten } from './long-strings.js';
import { narrow, resolvePlain } from './scalars.js';
import { countLines, countOccurrences } from './split.js';

export interface FastDocument {
  readonly value: Json;
  /** The line on which the content starts, counted from 0. */
  readonly firstLine: number;
  /** The number of mapping values and list items, at every depth. */
  readonly valueCount: number;
}

/**
 * A deeper document is declined. This is far below the real depth limit (in error.ts), so that only the slow path, with
 * the `yaml` library, has to enforce that limit exactly.
 */
const MAX_DEPTH = 70;
/** The YAML specification's limit on a key, which js-yaml does not enforce. */
const MAX_KEY_COLUMN = 1024;
const LONG_STRING = 200;
const [SPACE, COLON] = [0x20, 0x3a];

/**
 * Patterns that js-yaml and the `yaml` library may read differently. A document that matches one takes the slow path,
 * so a false match, such as inside a quoted string, only costs time.
 */
const UNUSUAL_TEXT = [
  // Tabs, and characters that some reader takes for a space or a line break.
  /[^\n -~\xa1-\u2027\u202a-\ufefe]/,
  // Document markers and directives.
  /^(?:---|\.\.\.|%)/,
  /\n(?:---|\.\.\.|%)/,
  // Verbatim tags.
  /!</,
  // Explicit keys.
  /\?\s(?<=(?:^|[-[{,]) *\?\s)/m,
  // An escaped line break with a blank line after it, and an escape that may be past the last code point.
  /\\(?:\n *\n|U(?!000))/,
];
const LINE_OF_SPACES = /\n +\n/;
const BLOCK_SCALAR_HEADER = /[|>][-+\d]{0,2}(?: +#| *$)/m;

function hasUnusualText(text: string): boolean {
  if (UNUSUAL_TEXT.some((pattern) => pattern.test(text))) return true;
  // In a block scalar, the libraries disagree on whether a line of only spaces is content.
  return LINE_OF_SPACES.test(text) && BLOCK_SCALAR_HEADER.test(text);
}

/** Created once, because taking a stack trace would cost more than the attempt to parse. */
const DECLINED = new Error('The fast path does not read this document.');

function decline(): never {
  throw DECLINED;
}

const SCALAR_TAG = 'kubectl-scalar';
const SCHEMA = new Schema({
  implicit: [
    new Type(SCALAR_TAG, {
      kind: 'scalar',
      construct(text: string): Json {
        const value = narrow(resolvePlain(text));
        return typeof value === 'number' && !Number.isFinite(value) ? decline() : value;
      },
    }),
  ],
});

/** Reads one document that is a mapping or a list. Undefined if the fast path declines it, or it has over `maxValues`. */
export function tryFastPath(text: string, maxValues = Infinity): FastDocument | undefined {
  if (hasUnusualText(text) || hasDenseEscapes(text)) return undefined;
  const checker = new NodeChecker(maxValues);
  let value: unknown;
  try {
    value = load(text, {
      schema: SCHEMA,
      maxDepth: MAX_DEPTH,
      onWarning: decline,
      listener: (event, state) => event === 'close' && checker.check(state as NodeState),
    } as Parameters<typeof load>[1]);
  } catch (error) {
    if (error === DECLINED || error instanceof YAMLException) return undefined;
    throw error;
  }
  if (typeof value !== 'object' || value === null) return undefined;
  const firstLine = countLines(text.slice(0, text.search(/^ *[^ #\n]/m)));
  return { value: value as Json, firstLine, valueCount: checker.valueCount };
}

/**
 * js-yaml uses about 100 bytes of memory for each escape in a quoted string, so minified JSON in a ConfigMap would take
 * many times its size. Such a document is left to the slow path, which avoids that cost; see long-strings.ts.
 */
function hasDenseEscapes(text: string): boolean {
  return countOccurrences(text, '\\') + countOccurrences(text, "''") > 1000 + text.length / 100;
}

/** What js-yaml tells a listener about the node that it has just read. Its type definitions leave some of this out. */
type NodeState = Omit<State, 'result'> & { result: unknown; tag: string | null; anchor: string | null };

/** Looks at each node as js-yaml finishes it, declines those that kubectl would read differently, and counts values. */
class NodeChecker {
  valueCount = 0;
  #nodeCount = 0;
  #lastCollection: unknown;

  constructor(private readonly maxValues: number) {}

  check(node: NodeState): void {
    const { result, tag, anchor } = node;
    if (anchor !== null || (tag !== null && tag !== SCALAR_TAG)) decline();
    if (isFollowedByColon(node)) this.#checkKey(node);
    else if (typeof result === 'object' && result !== null) this.#checkCollection(result, node);
    else if (typeof result === 'string' && result.length > LONG_STRING) flatten(result);
    // Give up on a document with too many values. `valueCount` includes a list's items only once the list has ended, so
    // nodes are counted too, which stops a huge list early. js-yaml reports at most three nodes for each value.
    if (this.valueCount > this.maxValues || ++this.#nodeCount > 3 * this.maxValues + 3) decline();
  }

  /**
   * Declines a key that is not a string, because js-yaml would turn it into text by JavaScript's rules, and kubectl by
   * Go's. Also declines the merge key `<<` and an overlong key.
   */
  #checkKey({ result, position, lineStart }: NodeState): void {
    if (typeof result !== 'string' || result === '<<' || position - lineStart > MAX_KEY_COLUMN) decline();
    this.valueCount++;
  }

  #checkCollection(collection: object, { input, position }: NodeState): void {
    // js-yaml reports a node twice when it first tried to read it as a key.
    if (collection === this.#lastCollection) return;
    this.#lastCollection = collection;
    if (Array.isArray(collection)) {
      // Decline a list with an empty item. After one, js-yaml mistakes a less indented dash, which belongs to an outer
      // list, for the next item of this list.
      if (collection.includes(null)) decline();
      this.valueCount += collection.length;
    } else if (input[position - 1] === '}' && Object.values(collection).includes(null)) {
      // In braces a key needs no colon, as in `{{ placeholder }}`, and its value is then null. #checkKey sees only keys
      // that have a colon, so this mapping may hold an unchecked key.
      decline();
    }
  }
}

function isFollowedByColon({ input, position }: NodeState): boolean {
  let next = position;
  while (input.charCodeAt(next) === SPACE) next++;
  return input.charCodeAt(next) === COLON;
}
