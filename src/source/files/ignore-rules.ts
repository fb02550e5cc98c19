import ignore, { type Ignore } from 'ignore';

/**
 * Longer patterns are dropped. They can match no path, and the `ignore` library would compile them to a regex that is
 * too large.
 */
const LONGEST_PATTERN = 4096;

/**
 * The rules of files in gitignore syntax, each of which applies to the folder that holds it. Paths are relative to the
 * root, which is ''.
 */
export class IgnoreRules {
  readonly #byFolder = new Map<string, Ignore>();
  readonly #folderVerdicts = new Map<string, boolean>();

  /** Add a folder's rules before calling `ignores` for any path in that folder, because results are cached. */
  add(folder: string, text: string): void {
    const rules = this.#byFolder.get(folder) ?? ignore({ ignorecase: false, allowRelativePaths: true });
    this.#byFolder.set(folder, rules.add(text.split(/\r?\n/).filter(({ length }) => length <= LONGEST_PATTERN)));
  }

  ignores(path: string, isFolder = false): boolean {
    if (this.#byFolder.size === 0 || path === '') return false;
    const known = isFolder ? this.#folderVerdicts.get(path) : undefined;
    if (known !== undefined) return known;
    const verdict = this.ignores(parentOf(path), true) || this.#matches(path, isFolder);
    if (isFolder) this.#folderVerdicts.set(path, verdict);
    return verdict;
  }

  /** As in git, the ignore file that is nearest to the path and has a matching rule decides. */
  #matches(path: string, isFolder: boolean): boolean {
    let reincluded = false;
    for (const folder of ancestorsOf(path)) {
      const rules = this.#byFolder.get(folder);
      const relative = path.slice(folder === '' ? 0 : folder.length + 1) + (isFolder ? '/' : '');
      const { ignored = false, unignored = false } = rules?.test(relative) ?? {};
      if (ignored && !reincluded) return true;
      // An inner file has re-included this folder with `!`. Re-include it in the outer file's rules too, or those would
      // still ignore everything inside the folder.
      if (ignored && isFolder) rules?.add(`!/${relative.replace(/[\\*?[\]]/g, '\\$&')}`);
      reincluded ||= unignored;
    }
    return false;
  }
}

export function parentOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf('/')));
}

/** The folders that hold a path, from its parent up to the root. */
export function ancestorsOf(path: string): string[] {
  const ancestors: string[] = [];
  for (let folder = path; folder !== '';) ancestors.push((folder = parentOf(folder)));
  return ancestors;
}
