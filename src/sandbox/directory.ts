import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { mkdir, readFile, readdir, rm, rmdir, writeFile } from 'node:fs/promises';
import { dirname, join, relative, sep } from 'node:path';
import { numberAt } from '../base/json.js';
import { systemClock } from '../runtime/clock.js';
import { run } from './process.js';
import { SANDBOX_FOLDERS } from './sandbox.js';

/**
 * This file marks a folder as a sandbox. It records how many folders of the path `sandbox up` had to create, so that
 * `sandbox down` removes only those folders.
 */
const MARKER = 'gitmada-sandbox.json';

/**
 * A named pipe that the supervisor process holds open for reading. Any write to the pipe stops the sandbox. The kernel
 * tells a writer whether the pipe has a reader, so no process id has to be stored, and a reused id cannot be mistaken
 * for the supervisor. A Unix socket would also work, but limits the length of its path.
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

/**
 * Marks an empty folder as a sandbox, and returns a file descriptor of its control pipe for the supervisor to read. The
 * sandbox counts as running for as long as that descriptor is open.
 */
export async function claimDirectory(dir: string): Promise<number> {
  const firstCreated = await mkdir(dir, { recursive: true });
  const levels = firstCreated === undefined ? 0 : relative(dirname(firstCreated), dir).split(sep).length;
  await writeFile(join(dir, MARKER), `${JSON.stringify({ levelsCreated: levels })}\n`, { flag: 'wx' }).catch(
    (error: unknown) => {
      throw codeOf(error) === 'EEXIST'
        ? new Error(`Another sandbox has just started in ${dir}. Choose another --dir.`)
        : error;
    },
  );
  try {
    // The folder holds credentials, and by default is inside the user's repository, so git must ignore it.
    await writeFile(join(dir, '.gitignore'), '*\n');
    await run('mkfifo', ['-m', '600', join(dir, CONTROL)]);
    return openSync(join(dir, CONTROL), constants.O_RDWR | constants.O_NONBLOCK);
  } catch (error) {
    await clearDirectory(dir);
    throw error;
  }
}

/** Asks the supervisor to stop, and resolves once it has closed the control pipe. Does nothing if none is running. */
export async function stopSupervisor(dir: string): Promise<void> {
  const control = openControl(dir);
  if (control === undefined) return;
  try {
    for (const start = systemClock.elapsed(); systemClock.elapsed() - start < STOP_TIMEOUT_MS;) {
      writeSync(control, '\n');
      await systemClock.sleep(100);
    }
    throw new Error(
      `The sandbox in ${dir} did not stop, so nothing was removed. If its process is suspended, resume it and try again.`,
    );
  } catch (error) {
    if (codeOf(error) !== 'EPIPE') throw error;
  } finally {
    closeSync(control);
  }
}

/** Removes the sandbox's own files and no others. The marker file goes last, so an interrupted call can be repeated. */
export async function clearDirectory(dir: string): Promise<void> {
  const levels = await levelsCreated(dir);
  if (levels === undefined) return;
  for (const entry of [...SANDBOX_FOLDERS, SUPERVISOR_LOG, CONTROL, '.gitignore', MARKER]) {
    await rm(join(dir, entry), { recursive: true, force: true, maxRetries: 5 });
  }
  // `rmdir` fails on a folder that is not empty, which keeps any files that the user has added.
  for (let level = 0, folder = dir; level < levels && folder !== dirname(folder); level++, folder = dirname(folder)) {
    await rmdir(folder).catch(() => undefined);
  }
}

function levelsCreated(dir: string): Promise<number | undefined> {
  return readFile(join(dir, MARKER), 'utf8')
    .then((text) => numberAt(JSON.parse(text), 'levelsCreated'))
    .catch(() => undefined);
}

/** Opens the control pipe for writing. Returns undefined if no supervisor is reading it. */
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
