import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname, relative, resolve, sep } from 'node:path';
import { environmentWithout, run } from './process.js';

/** A clone of the fleet's repository, changed with the git command as a user would change it. */
export interface WorkingCopy {
  readonly dir: string;
  /**
   * Writes the files, deletes those given as null, commits every change in the folder and pushes. Returns the commit
   * id.
   */
  commit(message: string, files: Readonly<Record<string, string | null>>): Promise<string>;
  /** Runs git in the clone. Returns its stdout untrimmed, or throws an error that holds its stderr. */
  git(args: readonly string[]): Promise<string>;
}

/**
 * Keeps the user's git setup out of the clone. Git reads ignore and attributes files from the home folder even without
 * a config file, so those are turned off too.
 */
const SETTINGS = [
  'user.name=gitmada sandbox',
  'user.email=sandbox@gitmada.invalid',
  'init.defaultBranch=main',
  'core.hooksPath=/dev/null',
  'core.excludesFile=/dev/null',
  'core.attributesFile=/dev/null',
  'http.proxy=',
  'maintenance.auto=false',
].flatMap((setting) => ['-c', setting]);

export async function cloneWorkingCopy(cloneUrl: string, folder: string): Promise<WorkingCopy> {
  const dir = resolve(folder);
  const env = {
    ...environmentWithout('GIT_'),
    GIT_CONFIG_GLOBAL: '/dev/null',
    GIT_CONFIG_NOSYSTEM: '1',
    GIT_TERMINAL_PROMPT: '0',
  };
  const git = (args: readonly string[]): Promise<string> => run('git', [...SETTINGS, ...args], { cwd: dir, env });
  await run('git', [...SETTINGS, 'clone', '--quiet', '--template=', '--', cloneUrl, dir], { env });

  return {
    dir,
    git,
    async commit(message, files) {
      const changes = Object.entries(files).map(([path, content]) => ({ file: fileIn(dir, path), content }));
      for (const { file, content } of changes) {
        if (content === null) await rm(file, { recursive: true });
        else await mkdir(dirname(file), { recursive: true }).then(() => writeFile(file, content));
      }
      await git(['add', '--all', '--force']);
      await git(['commit', '--quiet', '--allow-empty', '--message', message]);
      await git(['push', '--quiet', 'origin', 'HEAD']);
      return (await git(['rev-parse', 'HEAD'])).trim();
    },
  };
}

function fileIn(dir: string, path: string): string {
  const file = resolve(dir, path);
  const [first = ''] = relative(dir, file).split(sep);
  if (['', '..', '.git'].includes(first)) throw new Error(`"${path}" is not a path inside the working copy.`);
  return file;
}
