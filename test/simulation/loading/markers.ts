// Finds the code that a mutant replaces by a comment, `mutant: NAME`, so that moving or renaming that code breaks no mutant.
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

/**
 * An expression to put in place of the marked one. A function gets the marked node, and may ask for another in the same
 * file. `null` leaves that other one as it is.
 */
export type Replacement = null | string | ((node, marked: (name: string) => any) => string);
export type Patches = Readonly<Record<string, Replacement>>;

const SOURCE = fileURLToPath(new URL('../../../src', import.meta.url));
const MARKER = /(?:\/\* mutant: ([\w-]+) \*\/|\/\/ mutant: ([\w-]+))\s*/g;

/** Every marker in src/, with the offset at which the marked code starts. */
export function findMarkers(): { name: string; file: string; start: number }[] {
  const files = readdirSync(SOURCE, { recursive: true, encoding: 'utf8' }).filter((path) => path.endsWith('.ts'));
  return files.flatMap((path) => {
    const file = join(SOURCE, path);
    return [...readFileSync(file, 'utf8').matchAll(MARKER)].map((match) => ({
      name: match[1] ?? match[2],
      file,
      start: match.index + match[0].length,
    }));
  });
}

/**
 * The TypeScript of each file that these mutants change, by its URL. Each replacement stands beside the original code,
 * and runs only while `globalThis.mutant` names its mutant, so that one process can try them all.
 */
export async function instrumentedSources(
  mutants: Readonly<Record<string, { readonly patches: Patches }>>,
): Promise<Record<string, string>> {
  const names = new Set(Object.values(mutants).flatMap(({ patches }) => Object.keys(patches)));
  if (names.size === 0) return {};
  const { default: ts } = await import('typescript');
  const markers = findMarkers().filter(({ name }) => names.has(name));
  for (const name of names) {
    if (markers.filter((marker) => marker.name === name).length !== 1)
      throw new Error(`A mutant needs the comment "mutant: ${name}" exactly once in src/.`);
  }

  const sources = {};
  for (const file of new Set(markers.map((marker) => marker.file))) {
    const text = readFileSync(file, 'utf8');
    const tree = ts.createSourceFile(file, text, ts.ScriptTarget.Latest, true);
    const marked = (name: string) => nodeAt(ts, tree, markers.find((marker) => marker.name === name).start);
    const insertions: [at: number, code: string][] = [];
    for (const { name } of markers.filter((marker) => marker.file === file)) {
      const node = marked(name);
      const choices = Object.entries(mutants).flatMap(([mutant, { patches }]) => {
        const patch = patches[name];
        if (!patch) return [];
        return `globalThis.mutant === '${mutant}' ? (${typeof patch === 'string' ? patch : patch(node, marked)}) : `;
      });
      if (choices.length > 0) insertions.push([node.getStart(), `(${choices.join('')}`], [node.end, ')']);
    }
    sources[pathToFileURL(file).href] = insertions
      .sort(([a], [b]) => b - a)
      .reduce((result, [at, code]) => result.slice(0, at) + code + result.slice(at), text);
  }
  return sources;
}

/** The largest node that starts there, but only the first operand of `&&`, `||`, `??` and `?:`. */
function nodeAt(ts, parent, start: number) {
  const { AmpersandAmpersandToken, BarBarToken, QuestionQuestionToken } = ts.SyntaxKind;
  const node = ts.forEachChild(parent, (child) => (child.getStart() <= start && start < child.end ? child : undefined));
  const isLogical = [AmpersandAmpersandToken, BarBarToken, QuestionQuestionToken].includes(node.operatorToken?.kind);
  const isTooLarge = isLogical || ts.isConditionalExpression(node) || ts.isExpressionStatement(node);
  return node.getStart() === start && !isTooLarge ? node : nodeAt(ts, node, start);
}
