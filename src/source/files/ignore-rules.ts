import ignore, { type Ignore } from 'ignore';

/** No path is longer, and each pattern becomes a regular expression, whose size has a limit. */
const LONGEST_PATTERN = 4096;

/** Files in gitignore syntax, each for the folder that holds it. Paths are relative to the root, which is ''. */
export class IgnoreRules {
  readonly #byFolder = new Map<string, Ignore>();
  readonly #folderVerdicts = new Map<string, boolean>();

  /** Add a folder's rules before asking about anything in it. */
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

  /** The nearest file with a matching rule decides. */
  #matches(path: string, isFolder: boolean): boolean {
    let reincluded = false;
    for (const folder of ancestorsOf(path)) {
      const rules = this.#byFolder.get(folder);
      const relative = path.slice(folder === '' ? 0 : folder.length + 1) + (isFolder ? '/' : '');
      const { ignored = false, unignored = false } = rules?.test(relative) ?? {};
      if (ignored && !reincluded) return true;
      // Left alone, the outer file would go on ignoring everything inside the folder that an inner one took back.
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
