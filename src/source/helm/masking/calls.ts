// Rewrites the function calls in a Go template. Text, comments and strings stay as they are, and so do line numbers.

export interface CallEdit {
  /** Takes the place of the function's name. */
  readonly name?: string;
  /** Pipeline stages that the call's result goes through. */
  readonly result?: string;
  /** Pipeline stages that the call's first argument goes through. */
  readonly firstArgument?: string;
}

/** The edit for a call of the named function, if any. */
export type CallEdits = (name: string) => CallEdit | undefined;

const LEXEME = /\s+|-?\}\}|"(?:[^"\\\n]|\\.)*"|`[^`]*`|'(?:[^'\\\n]|\\.)*'|\$?\.Release\.Time\b|[$.]?\w+|[^]/y;
const isEnd = (lexeme: string): boolean => lexeme === '}}' || lexeme === '-}}';
const isSpace = (lexeme: string): boolean => lexeme.trim() === '';

interface Action {
  readonly start: number;
  readonly end: number;
  readonly lexemes: readonly string[];
}

function* actionsIn(text: string): Generator<Action> {
  for (let start = text.indexOf('{{'); start >= 0;) {
    const isComment = /^\{\{(-\s)?\/\*/.test(text.slice(start, start + 6));
    const lexemes = ['{{'];
    let end = isComment ? text.indexOf('*/', start) : start + 2;
    if (end < 0) return;
    while (!isComment && !isEnd(lexemes.at(-1) ?? '')) {
      LEXEME.lastIndex = end;
      const [lexeme] = LEXEME.exec(text) ?? [];
      if (lexeme === undefined) return;
      lexemes.push(lexeme);
      end += lexeme.length;
    }
    if (!isComment) yield { start, end, lexemes };
    start = text.indexOf('{{', end);
  }
}

/** The index of the first lexeme from `from` on that is outside all parentheses, and that `stops`. */
function endOf(lexemes: readonly string[], from: number, stops: (lexeme: string) => boolean): number {
  let depth = 0;
  for (let at = from; at < lexemes.length - 1; at++) {
    const lexeme = lexemes[at] ?? '';
    if (depth === 0 && (lexeme === ')' || lexeme === '|' || stops(lexeme))) return at;
    if (lexeme === '(') depth++;
    else if (lexeme === ')') depth--;
  }
  return lexemes.length - 1;
}

function rewriteAction(lexemes: readonly string[], edits: CallEdits): string {
  const written = [...lexemes];
  const before = new Map<number, string>();
  // An inner call ends no later than the one around it, and is visited after it.
  const insert = (at: number, text: string): void => void before.set(at, text + (before.get(at) ?? ''));
  // Helm 2 had `.Release.Time`. Now it is empty, and the date functions take that to mean the present.
  const isClock = (lexeme: string): boolean =>
    lexeme.endsWith('.Release.Time') && lexemes.some((each) => /^(date|htmlDate)/.test(each));
  lexemes.forEach((lexeme, at) => {
    const edit = edits(isClock(lexeme) ? 'now' : lexeme);
    if (edit?.name !== undefined) written[at] = edit.name;
    if (edit?.result !== undefined) {
      const end = endOf(lexemes, at + 1, () => false);
      insert(end, ` | ${edit.result} `);
    }
    if (edit?.firstArgument === undefined || !isSpace(lexemes[at + 1] ?? '}}')) return;
    const end = endOf(lexemes, at + 2, isSpace);
    if (end === at + 2) return;
    insert(at + 2, '(');
    insert(end, ` | ${edit.firstArgument})`);
  });
  return written.map((lexeme, at) => (before.get(at) ?? '') + lexeme).join('');
}

/** Each action that `edits` changes: where it is, and its new text. */
export function* editedActions(text: string, edits: CallEdits): Generator<{ start: number; end: number; to: string }> {
  for (const { start, end, lexemes } of actionsIn(text)) {
    const to = rewriteAction(lexemes, edits);
    if (to !== text.slice(start, end)) yield { start, end, to };
  }
}

export function rewriteCalls(text: string, edits: CallEdits): string {
  let [result, done] = ['', 0];
  for (const { start, end, to } of editedActions(text, edits)) {
    result += text.slice(done, start) + to;
    done = end;
  }
  return result + text.slice(done);
}
