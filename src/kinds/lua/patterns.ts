import type { InstructionBudget } from './budget.js';

const MAX_CAPTURES = 32;
const MAX_DEPTH = 200;
const FAILED = -1;
const QUANTIFIERS = new Set('?*+-');
const SPECIAL_ESCAPES = new Set('bf0123456789');

const CLASSES = new Map(
  Object.entries({
    a: /[A-Za-z]/,
    c: /[^ -~\x80-\xff]/,
    d: /\d/,
    l: /[a-z]/,
    p: /[!-/:-@[-`{-~]/,
    s: /[\t-\r ]/,
    u: /[A-Z]/,
    w: /[A-Za-z\d]/,
    x: /[A-Fa-f\d]/,
    z: /\0/,
  }),
);

interface Capture {
  readonly start: number;
  end: number | 'open' | 'position';
}

export interface PatternMatch {
  readonly start: number;
  readonly end: number;
  /** The captured parts of the subject. A position capture, `()`, gives an offset that counts from 1. */
  readonly captures: (Buffer | number)[];
}

/**
 * Matches Lua 5.1 patterns. The VM's own matcher can backtrack for hours within one instruction, so this one replaces
 * it and charges each step to the budget.
 */
export class Matcher {
  readonly #captures: Capture[] = [];

  constructor(
    private readonly subject: Buffer,
    /** The pattern decoded as Latin-1, so that each character is one byte. */
    private readonly pattern: string,
    private readonly budget: InstructionBudget,
  ) {}

  find(from: number, plain: boolean): PatternMatch | undefined {
    const anchored = !plain && this.pattern.startsWith('^');
    for (let start = from; start <= (anchored ? from : this.subject.length); start++) {
      const end = plain ? this.#literal(start, this.pattern) : this.#match(start, Number(anchored), 0);
      if (end !== FAILED) return { start, end, captures: this.#captures.map((capture) => this.#valueOf(capture)) };
    }
    return undefined;
  }

  #valueOf({ start, end }: Capture): Buffer | number {
    if (end === 'open') throw new Error('unfinished capture in pattern');
    return end === 'position' ? start + 1 : this.subject.subarray(start, end);
  }

  #literal(at: number, text: string): number {
    let same = 0;
    while (same < text.length && this.subject[at + same] === text.charCodeAt(same)) same++;
    this.budget.spend(1 + same / 4);
    return same === text.length ? at + same : FAILED;
  }

  /**
   * Matches the pattern from offset `item` against the subject from offset `at`. Gives the end offset of the match, or
   * FAILED.
   */
  #match(at: number, item: number, depth: number): number {
    const { pattern, subject } = this;
    if (depth > MAX_DEPTH) throw new Error('pattern too complex');
    while (at !== FAILED && item < pattern.length) {
      this.budget.spend(1);
      const symbol = pattern[item];
      if (symbol === '(') return this.#open(at, item, depth + 1);
      if (symbol === ')') return this.#close(at, item, depth + 1);
      if (symbol === '$' && item === pattern.length - 1) return at === subject.length ? at : FAILED;
      if (symbol === '%' && SPECIAL_ESCAPES.has(pattern.charAt(item + 1))) [at, item] = this.#special(at, item);
      else {
        const end = this.#endOf(item);
        if (QUANTIFIERS.has(pattern.charAt(end))) return this.#repeat(at, item, end, depth + 1);
        at = this.#accepts(subject[at], item, end) ? at + 1 : FAILED;
        item = end;
      }
    }
    return at;
  }

  /** Matches `%bxy`, `%f[set]` or a back-reference such as `%1`. Gives the next offsets in the subject and the pattern. */
  #special(at: number, item: number): [at: number, item: number] {
    const letter = this.pattern.charAt(item + 1);
    if (letter === 'b') return [this.#balanced(at, item + 2), item + 4];
    return letter === 'f' ? this.#frontier(at, item + 2) : [this.#backReference(at, letter), item + 2];
  }

  /** Matches the empty string where the previous byte is not in the set and the next one is. */
  #frontier(at: number, set: number): [at: number, item: number] {
    const { pattern, subject } = this;
    if (pattern[set] !== '[') throw new Error("missing '[' after '%f' in pattern");
    const end = this.#endOf(set);
    const isFrontier = !this.#accepts(subject[at - 1] ?? 0, set, end) && this.#accepts(subject[at] ?? 0, set, end);
    return [isFrontier ? at : FAILED, end];
  }

  #backReference(at: number, digit: string): number {
    const capture = this.#captures[Number(digit) - 1];
    if (capture?.end === 'position') return FAILED;
    if (typeof capture?.end !== 'number') throw new Error(`invalid capture index %${digit} in pattern`);
    this.budget.spend((capture.end - capture.start) / 16);
    return this.#literal(at, this.subject.toString('latin1', capture.start, capture.end));
  }

  #open(at: number, item: number, depth: number): number {
    if (this.#captures.length === MAX_CAPTURES) throw new Error('too many captures in pattern');
    const position = this.pattern[item + 1] === ')';
    this.#captures.push({ start: at, end: position ? 'position' : 'open' });
    const end = this.#match(at, item + (position ? 2 : 1), depth);
    if (end === FAILED) this.#captures.pop();
    return end;
  }

  #close(at: number, item: number, depth: number): number {
    const capture = this.#captures.findLast(({ end }) => end === 'open');
    if (!capture) throw new Error("unmatched ')' in pattern");
    capture.end = at;
    const end = this.#match(at, item + 1, depth);
    if (end === FAILED) capture.end = 'open';
    return end;
  }

  #balanced(at: number, pair: number): number {
    if (pair + 2 > this.pattern.length) throw new Error("missing arguments to '%b' in pattern");
    const [opening, closing] = [this.pattern.charCodeAt(pair), this.pattern.charCodeAt(pair + 1)];
    if (this.subject[at] !== opening) return FAILED;
    for (let next = at + 1, unclosed = 1; next < this.subject.length; next++) {
      this.budget.spend(1);
      if (this.subject[next] === closing) unclosed--;
      else if (this.subject[next] === opening) unclosed++;
      if (unclosed === 0) return next + 1;
    }
    return FAILED;
  }

  #repeat(at: number, item: number, end: number, depth: number): number {
    const quantifier = this.pattern[end];
    if (quantifier === '-') {
      for (let next = at; ; next++) {
        const matched = this.#match(next, end + 1, depth);
        if (matched !== FAILED || !this.#accepts(this.subject[next], item, end)) return matched;
      }
    }
    let count = 0;
    while ((quantifier !== '?' || count === 0) && this.#accepts(this.subject[at + count], item, end)) count++;
    for (; count >= Number(quantifier === '+'); count--) {
      const matched = this.#match(at + count, end + 1, depth);
      if (matched !== FAILED) return matched;
    }
    return FAILED;
  }

  /** The offset in the pattern just after the character, class or set that starts at `item`. */
  #endOf(item: number): number {
    const { pattern } = this;
    if (pattern[item] === '%' && item + 1 === pattern.length) throw new Error("malformed pattern (ends with '%')");
    if (pattern[item] !== '[') return item + (pattern[item] === '%' ? 2 : 1);
    let next = item + (pattern[item + 1] === '^' ? 2 : 1);
    do {
      this.budget.spend(1);
      if (next >= pattern.length) throw new Error("malformed pattern (missing ']')");
      next += pattern[next] === '%' ? 2 : 1;
    } while (pattern[next] !== ']');
    return next + 1;
  }

  #accepts(byte: number | undefined, item: number, end: number): boolean {
    const { pattern } = this;
    this.budget.spend(end - item);
    if (byte === undefined) return false;
    const character = String.fromCharCode(byte);
    if (pattern[item] === '%') return inClass(character, pattern.charAt(item + 1));
    if (pattern[item] !== '[') return pattern[item] === '.' || pattern[item] === character;
    const negated = pattern[item + 1] === '^';
    for (let next = item + (negated ? 2 : 1); next < end - 1; next++) {
      const low = pattern.charAt(next);
      let found = low === character;
      if (low === '%') found = inClass(character, pattern.charAt(++next));
      else if (pattern[next + 1] === '-' && next + 2 < end - 1) {
        next += 2;
        found = low <= character && character <= pattern.charAt(next);
      }
      if (found) return !negated;
    }
    return negated;
  }
}

/**
 * Whether a character matches `%letter`. An upper-case letter negates its class, and a letter without a class matches
 * itself.
 */
function inClass(character: string, letter: string): boolean {
  const members = CLASSES.get(letter.toLowerCase());
  return members ? members.test(character) === CLASSES.has(letter) : character === letter;
}
