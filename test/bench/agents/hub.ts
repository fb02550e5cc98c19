import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { GitError } from '../../../src/git/errors.js';
import { builtScript } from '../../../src/sandbox/built-script.js';
import { type Daemon, environmentWithout, logTail, startDaemon } from '../../../src/sandbox/process.js';

const TIMEOUT_MS = 900_000;

/** The real `gitmada hub`, with its defaults but for `flags`. */
export async function startHub(
  url: string,
  token: string,
  keyText: string,
  dir: string,
  { flags = [], nodeFlags = [], variables = {} } = {},
): Promise<Daemon> {
  await writeFile(join(dir, 'hub.key'), keyText, { mode: 0o600 });
  const args = [builtScript('cli/main.js'), 'hub', '--repo', url, '--signing-key', join(dir, 'hub.key'), ...flags];
  const env = { ...environmentWithout('GITMADA_'), GITMADA_TOKEN: token, ...variables };
  return startDaemon(process.execPath, [...nodeFlags, ...args], { logFile: join(dir, 'hub.log'), env });
}

function notYet(error: unknown): false {
  if (error instanceof GitError && error.reason === 'Unreachable') return false;
  throw error;
}

/** Polls until the condition holds, and returns that time. A request that the busy host fails is retried. */
export async function until(what: string, hub: Daemon, everyMs: number, holds: () => unknown): Promise<number> {
  const deadline = performance.now() + TIMEOUT_MS;
  while (!(await Promise.resolve(holds()).catch(notYet))) {
    if (!hub.running || performance.now() > deadline) throw new Error(`Never saw that ${what}.\n${await logTail(hub)}`);
    await delay(everyMs);
  }
  return performance.now();
}
