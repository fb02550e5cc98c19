import * as fs from 'node:fs';
import { join, posix, relative, sep } from 'node:path';
import { ensure } from '../base/collections.js';
import { compareText } from '../base/json.js';
import { ancestorsOf, IgnoreRules, parentOf } from './files/ignore-rules.js';
import { MAX_FILE_BYTES, MAX_FILES, type SourceFile } from './files/source-file.js';
import { cloneRoot, gitFoldersOf } from './files/work-tree.js';

/**
 * Lists the files that a commit of this folder would hold: everything except `.git` and the untracked files that git
 * ignores.
 */
export async function readDirectory(dir: string): Promise<SourceFile[]> {
  const root = await resolveFolder(dir);
  const { top, start, rules } = rulesAbove(root);
  const files: SourceFile[] = [];
  /** By the path of a Chart.yaml: the entries of its `charts/` folder that git ignores, or that folder itself. */
  const ignored = new Map<string, string[]>();
  let tracked: Set<string> | undefined;

  const visit = async (folder: string): Promise<void> => {
    addRules(rules, folder, join(top, folder, '.gitignore'));
    for (const entry of await fs.promises.readdir(join(top, folder), { withFileTypes: true })) {
      // One file past the limit is enough for the loader to refuse the source.
      if (entry.name === '.git' || files.length > MAX_FILES) continue;
      const inTop = folder === '' ? entry.name : `${folder}/${entry.name}`;
      const onDisk = join(top, inTop);
      const path = inTop.slice(start === '' ? 0 : start.length + 1);
      if (rules.ignores(inTop, entry.isDirectory()) && !(tracked ??= await trackedPaths(top)).has(inTop)) {
        for (const chart of chartsThatVendor(path)) ensure(ignored, chart, () => []).push(path);
        continue;
      }
      if (entry.isFile()) files.push({ path, kind: 'file', ...onDiskFile(onDisk) });
      else if (entry.isSymbolicLink()) files.push({ path, kind: 'symlink', read: () => readLink(onDisk) });
      else if (entry.isDirectory() && !isRepository(onDisk)) await visit(inTop);
      else if (entry.isDirectory()) files.push({ path, kind: 'submodule', read: () => new Uint8Array() });
    }
  };
  await visit(start);
  return files
    .map((file) => {
      const paths = ignored.get(file.path);
      return paths ? { ...file, ignoredDependencies: () => paths.flatMap((path) => filesAt(root, path)) } : file;
    })
    .sort((a, b) => compareText(a.path, b.path));
}

/** Where a Chart.yaml would be, if this path is its `charts/` folder or an entry of that folder. */
function chartsThatVendor(path: string): string[] {
  return [path, parentOf(path)]
    .filter((folder) => posix.basename(folder) === 'charts')
    .map((folder) => posix.join(parentOf(folder), 'Chart.yaml'));
}

/** The regular files at or under a path. Links are not followed. */
function filesAt(root: string, path: string): SourceFile[] {
  const onDisk = join(root, path);
  const stats = fs.lstatSync(onDisk, { throwIfNoEntry: false });
  if (stats?.isDirectory()) return fs.readdirSync(onDisk).flatMap((name) => filesAt(root, `${path}/${name}`));
  return stats?.isFile() ? [{ path, kind: 'file', ...onDiskFile(onDisk) }] : [];
}

async function resolveFolder(dir: string): Promise<string> {
  const stats = fs.statSync(dir, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) {
    throw new Error(`${dir} ${stats ? 'is not a folder' : 'does not exist'}. Name the folder that holds the source.`);
  }
  return fs.promises.realpath(dir);
}

function isRepository(folder: string): boolean {
  return fs.existsSync(join(folder, '.git'));
}

/**
 * Finds the top of the git work tree, the path of `root` within it, and the ignore rules of the folders above `root`.
 */
function rulesAbove(root: string): { top: string; start: string; rules: IgnoreRules } {
  const alone = { top: root, start: '', rules: new IgnoreRules() };
  const top = cloneRoot(root);
  if (top === undefined) return alone;
  const start = relative(top, root).replaceAll(sep, '/');
  const rules = new IgnoreRules();
  addRules(rules, '', join(gitFoldersOf(top).shared, 'info', 'exclude'));
  for (const folder of ancestorsOf(start)) addRules(rules, folder, join(top, folder, '.gitignore'));
  // If git ignores `root` itself, as it might a build's output, the user who named it still wants its files read. So
  // the ignore rules of its parent folders are then not applied.
  return rules.ignores(start, true) ? alone : { top, start, rules };
}

function addRules(rules: IgnoreRules, folder: string, file: string): void {
  if (fs.existsSync(file) && fs.lstatSync(file).isFile()) rules.add(folder, fs.readFileSync(file, 'utf8'));
}

/** The files in git's index, and their folders. */
async function trackedPaths(top: string): Promise<Set<string>> {
  const gitdir = gitFoldersOf(top).own;
  if (!fs.existsSync(join(gitdir, 'index'))) return new Set();
  const { listFiles } = await import('isomorphic-git');
  // isomorphic-git reads only the default index format. With any other format, no file counts as tracked.
  const paths = await listFiles({ fs, gitdir }).catch(() => []);
  return new Set(paths.flatMap((path) => [path, ...ancestorsOf(path)]));
}

function readLink(path: string): Uint8Array {
  return Buffer.from(fs.readlinkSync(path).replaceAll(sep, '/'));
}

/** An oversized file is not read. It yields zeros, one byte more than the limit, which makes the loader refuse it. */
function onDiskFile(path: string): Pick<SourceFile, 'size' | 'read'> {
  const size = fs.statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  return { size, read: () => (size > MAX_FILE_BYTES ? new Uint8Array(MAX_FILE_BYTES + 1) : fs.readFileSync(path)) };
}
