import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import type { PublicKey } from '../../../src/crypto/ssh-keys.js';
import { cpuSecondsOf } from '../cluster/processes.js';

export interface SitesPlan {
  /** `url` is the gateway's, or that of a relay to it. */
  readonly sites: readonly { name: string; privateText: string; url: string }[];
  readonly hubKey: PublicKey;
  readonly isLight: boolean;
}

/** An apply of one of the Deployments that the benchmark follows. `at` is a `Date.now()`, which processes share. */
export interface Apply {
  readonly at: number;
  readonly cluster: string;
  readonly key: string;
  readonly image: string;
  readonly replicas: number;
}

export interface SiteState {
  readonly name: string;
  /** How many of the source's objects the cluster lacks. */
  readonly missing: number;
  readonly applies: number;
  /** When the first poll that was sent after `mark` got its answer. */
  readonly answeredAt?: number;
}

/** The first sites have a process of their own, so that they do not queue behind hundreds of others in one thread. */
export const FOLLOWED_SITES = 10;
/** A thread with hundreds of agents allocates much faster than V8's default young generation is made for. */
const NODE_FLAGS = ['--max-semi-space-size=128', '--min-semi-space-size=64'];

/** All clusters and their agents, spread over one process for each core. */
export class Sites {
  readonly applies: Apply[] = [];
  readonly warnings = new Map<string, number>();
  readonly #children: ChildProcess[];
  #hasEnded = false;

  constructor(caFile: string) {
    this.#children = Array.from({ length: 1 + availableParallelism() }, () => {
      const env = { ...process.env, NODE_EXTRA_CA_CERTS: caFile };
      const child = fork(new URL('sites-main.ts', import.meta.url), {
        env,
        execArgv: [...process.execArgv, ...NODE_FLAGS],
      });
      return child
        .on('exit', () => (this.#hasEnded = true))
        .on('message', ({ apply, warnings = [] }: { apply?: Apply; warnings?: string[] }) => {
          if (apply) this.applies.push(apply);
          for (const text of warnings) this.warnings.set(text, (this.warnings.get(text) ?? 0) + 1);
        });
    });
  }

  start({ sites, ...plan }: SitesPlan): void {
    const processOf = (site: number) => (site < FOLLOWED_SITES ? 0 : 1 + (site % availableParallelism()));
    for (const [index, child] of this.#children.entries())
      child.send({ start: { ...plan, sites: sites.filter((_, at) => processOf(at) === index) } });
  }

  kill(cluster: string): void {
    for (const child of this.#children) child.send({ kill: cluster });
  }

  /** Forgets which polls have been answered. */
  mark(): void {
    for (const child of this.#children) child.send({ mark: true });
  }

  async states(): Promise<SiteState[]> {
    const ask = (child: ChildProcess) =>
      new Promise<SiteState[]>((resolve) => {
        const hear = ({ states }) => states && (child.off('message', hear), resolve(states));
        child.on('message', hear).send({ list: true });
      });
    return (await Promise.all(this.#children.map(ask))).flat();
  }

  get cpuSeconds(): number {
    return this.#children.reduce((sum, child) => sum + cpuSecondsOf(child), 0);
  }

  get running(): boolean {
    return !this.#hasEnded;
  }

  async stop(): Promise<void> {
    await Promise.all(this.#children.map((child) => child.kill('SIGKILL') && once(child, 'exit')));
  }
}
