import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { mkdir, readFile, readdir, rm, rmdir, writeFile } from 'node:fs/promises';
import { dirname, join, relative, sep } from 'node:path';
import { numberAt } from '../base/json.js';
import { systemClock } from '../runtime/clock.js';
import { run } from './process.js';
import { SANDBOX_FOLDERS } from './sandbox.js';

/** Says that `sandbox up` made what is in the folder, and how many levels of the folder itself. */
const MARKER = 'gitmada-sandbox.json';

/**
 * A named pipe that the supervisor holds open, and stops when anything arrives on. The kernel says whether it has a
 * reader, so no pid is recorded and none can be mistaken. Unlike a socket, it may have a path of any length.
 */
const CONTROL = 'control';

export const SUPERVISOR_LOG = 'supervisor.log';

const STOP_TIMEOUT_MS = 240_000;

export type DirectoryState = 'empty' | 'foreign' | 'running' | 'stopped';

export async function inspectDirectory(dir: string): Promise<DirectoryState> {
  const entries = await readdir(dir).catch((error: unknown) => {
    if (codeOf(error) === 'ENOENT') return [];
    throw codeOf(error) === 'ENOTDIR' ? new Error(`${dir} is not a folder. Choose another with --dir.`) : error;
  });
  if (entries.length === 0) return 'empty';
  if ((await levelsCreated(dir)) === undefined) return 'foreign';
  const control = openControl(dir);
  if (control === undefined) return 'stopped';
  closeSync(control);
  return 'running';
}

/** Marks an empty folder as a sandbox. Gives the descriptor for the supervisor to read; while it is open, it is running. */
export async function claimDirectory(dir: string): Promise<number> {
  const firstCreated = await mkdir(dir, { recursive: true });
  const levels = firstCreated === undefined ? 0 : relative(dirname(firstCreated), dir).split(sep).length;
  await writeFile(join(dir, MARKER), `${JSON.stringify({ levelsCreated: levels })}\n`, { flag: 'wx' }).catch(
    (error: unknown) => {
      throw codeOf(error) === 'EEXIST' ? new Error(`Another sandbox has just started in ${dir}.`) : error;
    },
  );
  try {
    // The folder holds credentials, and by default lies in the user's repository.
    await writeFile(join(dir, '.gitignore'), '*\n');
    await run('mkfifo', ['-m', '600', join(dir, CONTROL)]);
    return openSync(join(dir, CONTROL), constants.O_RDWR | constants.O_NONBLOCK);
  } catch (error) {
    await clearDirectory(dir);
    throw error;
  }
}

/** Resolves once the supervisor, if there is one, has stopped everything and let go of the pipe. */
export async function stopSupervisor(dir: string): Promise<void> {
  const control = openControl(dir);
  if (control === undefined) return;
  try {
    for (const start = systemClock.elapsed(); systemClock.elapsed() - start < STOP_TIMEOUT_MS;) {
      writeSync(control, '\n');
      await systemClock.sleep(100);
    }
    throw new Error(`The sandbox in ${dir} does not stop. Is its process suspended? Nothing was removed.`);
  } catch (error) {
    if (codeOf(error) !== 'EPIPE') throw error;
  } finally {
    closeSync(control);
  }
}

/** Removes what a sandbox makes and nothing else. The marker goes last, so that this can be cut off and repeated. */
export async function clearDirectory(dir: string): Promise<void> {
  const levels = await levelsCreated(dir);
  if (levels === undefined) return;
  for (const entry of [...SANDBOX_FOLDERS, SUPERVISOR_LOG, CONTROL, '.gitignore', MARKER]) {
    await rm(join(dir, entry), { recursive: true, force: true, maxRetries: 5 });
  }
  // This fails, as it should, on a folder in which the user has put something.
  for (let level = 0, folder = dir; level < levels && folder !== dirname(folder); level++, folder = dirname(folder)) {
    await rmdir(folder).catch(() => undefined);
  }
}

function levelsCreated(dir: string): Promise<number | undefined> {
  return readFile(join(dir, MARKER), 'utf8')
    .then((text) => numberAt(JSON.parse(text), 'levelsCreated'))
    .catch(() => undefined);
}

/** Undefined if nothing reads the pipe. */
function openControl(dir: string): number | undefined {
  try {
    return openSync(join(dir, CONTROL), constants.O_WRONLY | constants.O_NONBLOCK);
  } catch (error) {
    if (codeOf(error) === 'ENXIO' || codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException).code;
}
