import fs from 'node:fs';
import { basename, dirname, join, relative, resolve, sep } from 'node:path';
import { TOOL_NAMES, type Tool } from '../../api/kubernetes/other-tools.js';
import { UsageError } from '../../base/usage-error.js';
import { shortList } from '../../base/words.js';
import { readDirectory } from '../../source/directory.js';
import { ancestorsOf } from '../../source/files/ignore-rules.js';
import { MAX_FILES } from '../../source/files/source-file.js';
import { isWithin } from '../../source/files/tree.js';
import { cloneRoot, gitFoldersOf, originUrlOf, readTrimmedFile } from '../../source/files/work-tree.js';
import { type Conversion, convert } from './convert.js';
import { Repository } from './read/repository.js';

export interface ImportFlags {
  readonly out?: string;
  readonly cluster?: string;
  readonly dryRun?: boolean;
}

export interface ImportResult extends Conversion {
  readonly out: string;
}

async function readRepository(dir: string, out: string): Promise<Repository> {
  const all = await readDirectory(dir);
  if (all.length > MAX_FILES)
    throw new Error(`${dir} has more than ${MAX_FILES} files. Import a copy without those that are not deployed.`);
  const inside = relative(dir, out).replaceAll(sep, '/');
  if (inside === '') throw new UsageError('--out must not be the folder that is imported. Name a new folder.');
  const root = cloneRoot(dir);
  const head = root === undefined ? undefined : readTrimmedFile(join(gitFoldersOf(root).own, 'HEAD'));
  const about = {
    name: basename(resolve(dir)),
    url: await originUrlOf(dir),
    branch: head?.replace('ref: refs/heads/', ''),
  };
  return new Repository(
    all.filter(({ path }) => !isWithin(path, inside)),
    about,
  );
}

/** Refuses to start if any file would be replaced, or written through a link. A file with the same content may stay. */
function newFiles(out: string, files: Conversion['files']): [string, string | Uint8Array][] {
  const statOf = (path: string): fs.Stats | undefined => fs.lstatSync(join(out, path), { throwIfNoEntry: false });
  if (fs.existsSync(out) && !fs.statSync(out).isDirectory())
    throw new Error(`${out} is not a folder. Name another with --out. Nothing was written.`);
  const obstacles = new Set<string>();
  const fresh = [...files].filter(([path, content]) => {
    const above = ancestorsOf(path).findLast((folder) => folder !== '' && statOf(folder)?.isDirectory() === false);
    const stats = above === undefined ? statOf(path) : undefined;
    if (
      above !== undefined ||
      (stats && !(stats.isFile() && fs.readFileSync(join(out, path)).equals(Buffer.from(content))))
    )
      obstacles.add(above ?? path);
    return !stats;
  });
  if (obstacles.size === 0) return fresh;
  throw new Error(
    `${out} already has ${shortList([...obstacles], 3)}, and no file is overwritten. Name a new folder with --out. Nothing was written.`,
  );
}

/** Writes a source from the repository of another tool. By default it goes beside that, where the old tool cannot see it. */
export async function importRepository(tool: Tool, dir: string, flags: ImportFlags): Promise<ImportResult> {
  const out = flags.out ?? relative('.', `${resolve(dir)}-gitmada`);
  const conversion = await convert(tool, await readRepository(dir, out), { cluster: flags.cluster, env: process.env });
  if (conversion.entries.length + conversion.findings.length === 0)
    throw new Error(
      `${dir} has nothing that ${TOOL_NAMES[tool]} deploys. Name the top of its repository. Nothing was written.`,
    );
  const fresh = newFiles(out, conversion.files);
  for (const [path, content] of flags.dryRun ? [] : fresh) {
    fs.mkdirSync(dirname(join(out, path)), { recursive: true });
    fs.writeFileSync(join(out, path), content, { flag: 'wx' });
  }
  return { ...conversion, out };
}
