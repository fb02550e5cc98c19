import { spawn } from 'node:child_process';
import { closeSync, fstatSync, openSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { systemClock } from '../runtime/clock.js';

/** A child process that writes to a log file and cannot outlive this process. */
export interface Daemon {
  readonly pid: number;
  /** Resolves to the exit code, or to null if a signal ended the process. */
  readonly exited: Promise<number | null>;
  readonly running: boolean;
  /** The output of this process so far, without the output that earlier processes left in the same log file. */
  log(): Promise<string>;
  /**
   * Sends `signal` (default SIGTERM), then SIGKILL after 30 seconds. Resolves to the exit code, even if the process had
   * already exited.
   */
  stop(signal?: NodeJS.Signals): Promise<number | null>;
}

export interface DaemonOptions {
  readonly logFile: string;
  readonly env: NodeJS.ProcessEnv;
}

const STOP_GRACE_MS = 30_000;
const START_TIMEOUT_MS = 180_000;

/**
 * A shell script that runs a program and kills it when this Node process ends, even by SIGKILL. A background subshell
 * blocks on a pipe from this process. When the kernel closes the pipe, the subshell kills its own process group, whose
 * id cannot have been reused while the subshell is a member. The shell itself execs the program, so the process id and
 * the exit code are the program's own.
 */
const KILL_WITH_PARENT = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -s KILL 0) & exec "$@" 3<&-';

export function startDaemon(program: string, args: readonly string[], { logFile, env }: DaemonOptions): Daemon {
  const output = openSync(logFile, 'a', 0o600);
  const logStart = fstatSync(output).size;
  const child = spawn('/bin/sh', ['-c', KILL_WITH_PARENT, 'gitmada-sandbox', program, ...args], {
    env,
    detached: true,
    stdio: ['pipe', output, output],
  });
  closeSync(output);
  let running = true;
  const exited = new Promise<number | null>((resolve) => {
    child.once('exit', resolve).on('error', () => resolve(null));
  }).finally(() => (running = false));
  if (child.pid === undefined)
    throw new Error(`Cannot start ${program}: the sandbox needs /bin/sh and a free process.`);
  return {
    pid: child.pid,
    exited,
    get running() {
      return running;
    },
    log: async () => (await readFile(logFile)).subarray(logStart).toString(),
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      const timer = setTimeout(() => child.kill('SIGKILL'), STOP_GRACE_MS);
      return exited.finally(() => clearTimeout(timer));
    },
  };
}

export async function logTail(daemon: Daemon): Promise<string> {
  return (await daemon.log()).trimEnd().split('\n').slice(-15).join('\n').slice(-4000);
}

/**
 * Polls until `isReady` returns true, and treats an exception as "not yet". Throws, with the end of the log, if one of
 * the daemons exits first or the start times out.
 */
export async function waitUntilReady(
  daemons: Readonly<Record<string, Daemon>>,
  isReady: () => Promise<boolean>,
): Promise<void> {
  const deadline = systemClock.elapsed() + START_TIMEOUT_MS;
  const named = Object.entries(daemons);
  for (;;) {
    const ready = await isReady().catch(() => false);
    for (const [name, daemon] of named) {
      if (daemon.running) continue;
      const code = await daemon.exited;
      const how = code === null ? 'was killed' : `exited with code ${code}`;
      throw new Error(`${name} ${how} while starting. Its log ends:\n${await logTail(daemon)}`);
    }
    if (ready) return;
    if (systemClock.elapsed() > deadline) {
      const tails = await Promise.all(named.map(async ([name, daemon]) => `${name}:\n${await logTail(daemon)}`));
      const names = Object.keys(daemons).join(', ');
      throw new Error(
        `Gave up waiting for ${names} after ${START_TIMEOUT_MS / 1000} seconds. The logs end:\n${tails.join('\n')}`,
      );
    }
    await systemClock.sleep(100);
  }
}

export interface RunOptions {
  readonly input?: string;
  readonly cwd?: string;
  readonly env?: NodeJS.ProcessEnv;
}

/** Runs a short command and returns its stdout. If the command fails, throws an error that holds its stderr. */
export function run(program: string, args: readonly string[], { input, cwd, env }: RunOptions = {}): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { cwd, env });
    const stdout: Buffer[] = [];
    const stderr: Buffer[] = [];
    child.stdout.on('data', (chunk: Buffer) => stdout.push(chunk));
    child.stderr.on('data', (chunk: Buffer) => stderr.push(chunk));
    // Ignore EPIPE from a command that exits without reading its input. Its exit code decides the result.
    child.stdin.on('error', () => undefined).end(input);
    child.on('error', (cause) => reject(new Error(`Cannot run ${program}: ${cause.message}`, { cause })));
    child.on('close', (code, signal) => {
      if (code === 0) return resolve(Buffer.concat(stdout).toString());
      const output = Buffer.concat(stderr.length > 0 ? stderr : stdout).toString();
      reject(new Error(`${program} failed (${signal ?? `exit code ${code}`}): ${output.trim()}`));
    });
  });
}

export function environmentWithout(prefix: string): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith(prefix)));
}
