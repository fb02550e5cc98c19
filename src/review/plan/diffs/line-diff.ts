import { structuredPatch } from 'diff';

const CONTEXT = 2;
/**
 * The diff algorithm's time is quadratic in the number of edits. Beyond this many, the whole text is shown as replaced.
 */
const MAX_EDITS = 2000;
const MAX_PATH = 200;

export interface DiffLine {
  readonly text: string;
  /**
   * For a changed line, the path of YAML keys that encloses it. The path keeps apart equal edits to different fields.
   */
  readonly path?: string;
}

/** For each line of a YAML text, the path of keys that encloses it, such as `spec.containers[].env`. */
function pathsOf(lines: readonly string[]): string[] {
  const open: { indent: number; path: string }[] = [];
  const currentPath = (): string => open.at(-1)?.path ?? '';
  return lines.map((line) => {
    const indent = line.search(/\S/);
    if (indent < 0) return currentPath();
    const item = line.startsWith('- ', indent);
    // YAML lets a list item have the same indentation as its parent key. Half a level makes the item count as deeper.
    const depth = item ? indent + 0.5 : indent;
    while ((open.at(-1)?.indent ?? -1) >= depth) open.pop();
    const outer = currentPath();
    const key = /^(?:- )?([^:]*):/.exec(line.slice(indent))?.[1] ?? '';
    const path = item ? `${outer}[]` : outer;
    if (item) open.push({ indent: depth, path });
    open.push({ indent: item ? indent + 2 : indent, path: `${path}${path && '.'}${key}`.slice(0, MAX_PATH) });
    return outer;
  });
}

/**
 * A unified diff of two YAML texts. Each hunk is headed by a YAML path instead of line numbers, since a rendered
 * manifest is in no file.
 */
export function diffYaml(before: string, after: string): DiffLine[] {
  const [old, next] = [before, after].map((text) => text.split('\n').slice(0, -1)) as [string[], string[]];
  const patch =
    before === ''
      ? undefined
      : structuredPatch('', '', before, after, '', '', { context: CONTEXT, maxEditLength: MAX_EDITS });
  if (!patch)
    return [...old.map((line) => `-${line}`), ...next.map((line) => `+${line}`)].map((text) => ({ text, path: '' }));
  const [oldPaths, newPaths] = [pathsOf(old), pathsOf(next)];
  return patch.hunks.flatMap(({ oldStart, newStart, lines }) => {
    let [oldAt, newAt] = [oldStart - 1, newStart - 1];
    const body = lines.map((text): DiffLine => {
      if (text.startsWith('-')) return { text, path: oldPaths[oldAt++] ?? '' };
      if (text.startsWith('+')) return { text, path: newPaths[newAt++] ?? '' };
      oldAt++;
      newAt++;
      return { text };
    });
    return [{ text: `@@ ${body.find(({ path }) => path !== undefined)?.path ?? ''}`.trimEnd() }, ...body];
  });
}
