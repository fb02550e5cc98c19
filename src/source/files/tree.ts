import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { type Diagnostic, errorAt } from '../../api/diagnostics.js';
import { ancestorsOf, parentOf } from './ignore-rules.js';
import { OR_IGNORE, readBytes, readText } from './read.js';
import type { SourceFile } from './source-file.js';

const MAX_LINK_HOPS = 40;

const LINK_ERRORS = {
  LinkLeavesSource: 'The link leads out of the source. Put a copy of its target in its place',
  LinkToFolder: 'Links to folders are not followed. Put the folder in its place',
  BrokenLink: 'The link leads to no file. Fix the link',
};

export function linkError({ path }: SourceFile, code: keyof typeof LINK_ERRORS): Diagnostic {
  return errorAt({ file: path, line: 1 }, code, `${LINK_ERRORS[code]}, ${OR_IGNORE}.`);
}

/** Resolves a relative path against a folder. Undefined if the path is absolute or leads out of the source. */
export function resolvePath(folder: string, target: string): string | undefined {
  const path = posix.join(folder, target).replace(/^\.\/?$|\/$/, '');
  return /^([/\\]|[A-Za-z]:[/\\])/.test(target) || /^\.\.(\/|$)/.test(path) ? undefined : path;
}

export const isWithin = (path: string, folder: string): boolean =>
  folder === '' || path === folder || path.startsWith(`${folder}/`);

/** A regular file with a content id, which build caches use as their key. */
export type InputFile = SourceFile & { readonly id: string };

/** The files that loading a source looked up, and the folders whose existence it checked. */
export interface UsedPaths {
  readonly files: ReadonlySet<string>;
  readonly folders: ReadonlySet<string>;
}

/** The files of one source, by path. Symlinks are resolved among these files, and never on disk. */
export class SourceTree {
  /**
   * Every path that was looked up. The ledger keeps a copy of the source that holds only these paths, so code that
   * reads a file straight from `all` must add its path here, or the copy will lack the file.
   */
  readonly used = { files: new Set<string>(), folders: new Set<string>() };
  #byPath?: Map<string, SourceFile>;
  #folders?: Set<string>;

  constructor(readonly all: readonly SourceFile[]) {}

  get(path: string): SourceFile | undefined {
    this.used.files.add(path);
    return (this.#byPath ??= new Map(this.all.map((each) => [each.path, each]))).get(path);
  }

  hasFolder(path: string): boolean {
    this.used.folders.add(path);
    return (this.#folders ??= new Set(this.all.flatMap((each) => ancestorsOf(each.path)))).has(path);
  }

  follow(start: SourceFile): SourceFile | keyof typeof LINK_ERRORS {
    this.used.files.add(start.path);
    let file = start;
    for (let hops = 0; file.kind === 'symlink'; hops++) {
      const target = readText(file);
      if (typeof target !== 'string' || hops === MAX_LINK_HOPS) return 'BrokenLink';
      const path = resolvePath(parentOf(file.path), target);
      if (path === undefined) return 'LinkLeavesSource';
      const next = this.get(path);
      if (next === undefined) return this.hasFolder(path) ? 'LinkToFolder' : 'BrokenLink';
      file = next;
    }
    return file.kind === 'file' ? file : 'LinkToFolder';
  }

  /** Prepares a file for Helm or Kustomize. A symlink becomes a copy of its target. */
  input(file: SourceFile): InputFile | Diagnostic {
    const { path } = file;
    if (file.kind === 'submodule') {
      const message = "A submodule's files are not in the commit. Copy them into the repository.";
      return errorAt({ file: path, line: 1 }, 'Submodule', message);
    }
    const target = this.follow(file);
    if (typeof target === 'string') return errorAt({ file: path, line: 1 }, target, `${LINK_ERRORS[target]}.`);
    if (target.id !== undefined) return { path, kind: 'file', id: target.id, read: () => target.read() };
    const bytes = readBytes(target);
    if (!(bytes instanceof Uint8Array)) return bytes;
    // This is git's id for the content, so that `plan` finds the ledger's builds for a working directory's files.
    const id = createHash('sha1').update(`blob ${bytes.length}\0`).update(bytes).digest('hex');
    return { path, kind: 'file', id, read: () => bytes };
  }
}
