import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { type Daemon, logTail, startDaemon } from '../../../src/sandbox/process.js';

const TICKS_PER_SECOND = 100;
const QUIET_WINDOW_MS = 500;
/** An idle control plane uses about a twentieth of a core. */
const QUIET_CORES = 0.15;
const LONGEST_WAIT_MS = 120_000;

/**
 * The processes of one measured tool. They inherit only PATH, so the user's proxy or kubeconfig cannot redirect them.
 */
export class Processes {
  readonly #daemons = new Map<string, Daemon>();

  constructor(private readonly dir: string) {}

  start(name: string, program: string, args: readonly string[], variables = {}): Daemon {
    const env = { PATH: process.env.PATH, HOME: this.dir, TMPDIR: this.dir, ...variables };
    const daemon = startDaemon(program, args, { logFile: join(this.dir, `${name}.log`), env });
    this.#daemons.set(name, daemon);
    return daemon;
  }

  /** Runs a program until it exits, and throws unless the exit code is 0. */
  async run(name: string, program: string, args: readonly string[]): Promise<void> {
    const daemon = this.start(name, program, args);
    const code = await daemon.exited;
    this.#daemons.delete(name);
    if (code !== 0) throw new Error(`${name} exited with ${code}:\n${await logTail(daemon)}`);
  }

  async logTails(): Promise<string> {
    const tails = [...this.#daemons].map(async ([name, daemon]) => `${name}:\n${await logTail(daemon)}`);
    return (await Promise.all(tails)).join('\n');
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#daemons.values()].map((daemon) => daemon.stop('SIGKILL')));
  }
}

/**
 * The total memory of these processes in MB: current (`VmRSS`), peak (`VmHWM`), or without mapped files (`RssAnon`).
 */
export function memoryOf(daemons: readonly Daemon[], field: 'VmRSS' | 'VmHWM' | 'RssAnon'): number {
  const kib = ({ pid }) =>
    Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);
  return (daemons.reduce((sum, daemon) => sum + kib(daemon), 0) * 1024) / 1e6;
}

/** User and system time, and then the same for the children that have exited. */
const ticksOf = (pid: string) => readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ').slice(11, 15);
const secondsIn = (ticks: string[]) => ticks.reduce((sum, count) => sum + Number(count), 0) / TICKS_PER_SECOND;

/** The CPU time used by this process's children and their descendants, including those that have exited. */
function cpuSeconds(): number {
  const children = readdirSync('/proc/self/task').flatMap(
    (task) => readFileSync(`/proc/self/task/${task}/children`, 'utf8').match(/\d+/g) ?? [],
  );
  return secondsIn([...children.flatMap(ticksOf), ...ticksOf('self').slice(2)]);
}

/** The CPU time that one process has used so far, with that of the children that it has waited for. */
export const cpuSecondsOf = ({ pid }: { pid?: number }) => secondsIn(ticksOf(String(pid)));

/** Waits until the control plane and the measured tool are idle, so that earlier work does not slow the next timing. */
export async function waitUntilIdle(): Promise<void> {
  for (let waited = 0; waited < LONGEST_WAIT_MS; waited += QUIET_WINDOW_MS) {
    const before = cpuSeconds();
    await delay(QUIET_WINDOW_MS);
    if (cpuSeconds() - before <= (QUIET_CORES * QUIET_WINDOW_MS) / 1000) return;
  }
  throw new Error(`The processes were still busy after ${LONGEST_WAIT_MS / 1000} seconds.`);
}

export async function until(what: string, holds: () => Promise<boolean>): Promise<void> {
  const deadline = performance.now() + LONGEST_WAIT_MS;
  while (!(await holds())) {
    if (performance.now() > deadline) throw new Error(`Gave up waiting until ${what}.`);
    await delay(250);
  }
}
