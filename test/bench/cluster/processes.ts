import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { type Daemon, logTail, startDaemon } from '../../../src/sandbox/process.js';

const TICKS_PER_SECOND = 100;
const QUIET_WINDOW_MS = 500;
/** An idle control plane uses about a twentieth of a core. */
const QUIET_CORES = 0.15;
const LONGEST_WAIT_MS = 120_000;

/** The programs of one contender. They inherit no variable, so no proxy or kubeconfig of the user's can redirect them. */
export class Processes {
  readonly #daemons = new Map<string, Daemon>();

  constructor(private readonly dir: string) {}

  start(name: string, program: string, args: readonly string[], variables = {}): Daemon {
    const env = { PATH: process.env.PATH, HOME: this.dir, TMPDIR: this.dir, ...variables };
    const daemon = startDaemon(program, args, { logFile: join(this.dir, `${name}.log`), env });
    this.#daemons.set(name, daemon);
    return daemon;
  }

  /** Runs a program to its end, which must be a good one. */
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

/** In MB, of some processes together: `VmRSS` now, `VmHWM` at its highest, or `RssAnon` without mapped files. */
export function memoryOf(daemons: readonly Daemon[], field: 'VmRSS' | 'VmHWM' | 'RssAnon'): number {
  const kib = ({ pid }) =>
    Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);
  return (daemons.reduce((sum, daemon) => sum + kib(daemon), 0) * 1024) / 1e6;
}

/** What our children have used, with the children that they and we have waited for. */
function cpuSeconds(): number {
  const children = readdirSync('/proc/self/task').flatMap(
    (task) => readFileSync(`/proc/self/task/${task}/children`, 'utf8').match(/\d+/g) ?? [],
  );
  const times = (pid: string) => readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ').slice(11, 15);
  const ticks = [...children.flatMap(times), ...times('self').slice(2)];
  return ticks.reduce((sum, count) => sum + Number(count), 0) / TICKS_PER_SECOND;
}

/** Waits until the control plane and the contender are idle, so that no timing pays for the one before. */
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
