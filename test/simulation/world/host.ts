import { type Call, type Fault, FAULT_EFFECTS, type FaultEffect } from '../history/history.js';
import { Process } from '../runtime/process.js';
import { Random } from '../runtime/random.js';
import { SECOND } from '../runtime/scheduler.js';
import type { World } from './world.js';

type Trap = Pick<Extract<Fault, { do: 'trap' }>, 'call' | 'about' | 'skip' | 'mishap' | 'seconds'>;
type Partition = { readonly how: 'refuse' | 'hang' | 'one-way'; readonly until: number };

export interface Request<Answer> {
  readonly call: Call;
  /** For the trace. */
  readonly what: string;
  readonly signal: AbortSignal | undefined;
  /** What the server does once the request has arrived. */
  readonly serve: () => Answer | Promise<Answer>;
  readonly unreachable: () => Error;
  /** Heartbeats and Leases. They meet chance faults like any call, but traps wait for something rarer. */
  readonly routine?: boolean;
  /** The server takes it, and neither acts nor answers. */
  readonly hangs?: boolean;
  /** Replaces the request's object with a stranger's. */
  readonly swap?: () => boolean;
}

/** A client gives up on a silent server after this long. */
const TIMEOUT_MS = 60 * SECOND;
/**
 * The Lease rests on this: a write reaches an API server within a third of the Lease's duration, or never. A push may
 * be under way for any time.
 */
const LONGEST_KUBE_DELAY_MS = 50 * SECOND;

/** Where one hub or agent runs: it restarts the process, and stands between it and every server. */
export class Host {
  process: Process | undefined;
  skewMs = 0;
  traps: Trap[] = [];
  partitions: { git?: Partition; kube?: Partition } = {};
  staleUntil = 0;
  deafUntil = 0;
  /** Nothing restarts it. */
  isDead = false;
  readonly random: Random;
  #downMs = 0;

  constructor(
    readonly world: World,
    readonly name: string,
    private readonly main: (process: Process, host: Host) => Promise<void>,
  ) {
    this.random = new Random(world.history.seed, name);
    world.scheduler.after(this.random.between(0, 5 * SECOND), () => this.start());
  }

  start(): void {
    if (this.process || this.isDead) return;
    const process = (this.process = new Process(this.world.scheduler, this.random, () => this.skewMs));
    this.#downMs = this.random.between(SECOND, 40 * SECOND);
    this.world.note(`${this.name} starts`);
    this.main(process, this).then(
      () => process.alive && this.kill(this.#downMs),
      (error) => this.world.violate('crash', `${this.name} ended with ${error?.stack ?? error}`),
    );
  }

  kill(downMs: number): void {
    if (!this.process) return;
    this.process.alive = false;
    this.process = undefined;
    this.world.note(`${this.name} is gone`);
    this.world.scheduler.after(downMs, () => this.start());
  }

  terminate(downMs: number): void {
    const { process } = this;
    this.#downMs = downMs;
    process?.after(0, () => process.stopping.abort(new Error('SIGTERM')));
  }

  heal(): void {
    this.traps = [];
    this.partitions = {};
    this.staleUntil = this.deafUntil = 0;
    this.start();
  }

  partitionFrom(server: 'git' | 'kube'): Partition['how'] | undefined {
    const partition = this.partitions[server];
    return partition && partition.until > this.world.scheduler.now ? partition.how : undefined;
  }

  /** One way. */
  latency(): number {
    const { random, world } = this;
    const isSlow = world.faulty && random.chance(world.history.setup.slow ?? 0);
    return isSlow ? random.between(SECOND / 2, 12 * SECOND) : random.between(1, 60);
  }

  /** A call takes two events: its request arrives, and its answer does. Anything may happen before and between them. */
  send<Answer>(process: Process, request: Request<Answer>): Promise<Answer> {
    const { signal, call } = request;
    const { world } = this;
    return new Promise((resolve, reject) => {
      if (!process.alive) return;
      if (signal?.aborted) return reject(signal.reason);
      const server = call === 'push' || call === 'git-read' ? 'git' : 'kube';
      const { mishap, ms } = this.#fateOf(request, server);
      if (mishap) world.note(`${this.name} meets ${mishap} in ${request.what}`);
      if (mishap === 'crash-before') return this.kill(ms);

      const abort = () => reject(signal.reason);
      signal?.addEventListener('abort', abort);
      const answer = (afterMs: number, settle: () => void) =>
        process.after(afterMs, () => {
          signal?.removeEventListener('abort', abort);
          settle();
        });
      const fail = () => answer(Math.min(ms, TIMEOUT_MS), () => reject(request.unreachable()));
      if (mishap === 'lose-request') return void fail();

      const arrive = async () => {
        // An API server drops the request of a client that has hung up. A git server may not notice.
        if (signal?.aborted && server === 'kube') return;
        if (mishap === 'swap' && request.swap?.()) world.count('objects swapped under a request');
        let settle;
        try {
          const result = await request.serve();
          settle = () => resolve(result);
        } catch (error) {
          settle = () => reject(error);
        }
        if (mishap === 'lose-answer' && call === 'push' && !request.routine)
          world.count('pushes whose answer was lost');
        if (mishap === 'lose-answer') fail();
        else if (mishap !== 'crash-after') answer(mishap === 'delay-answer' ? ms : this.latency(), settle);
        else if (process.alive) this.kill(ms);
      };
      const delayMs = mishap === 'delay' ? ms : this.latency();
      world.scheduler.after(server === 'kube' ? Math.min(delayMs, LONGEST_KUBE_DELAY_MS) : delayMs, arrive);
      // The client gives up, and the push lands all the same.
      if (server === 'git' && delayMs > TIMEOUT_MS) fail();
    });
  }

  #fateOf(
    { call, what, routine, swap, hangs }: Request<unknown>,
    server: 'git' | 'kube',
  ): { mishap?: FaultEffect; ms?: number } {
    const { world, random } = this;
    const cut = this.partitionFrom(server);
    if (cut) {
      world.count('calls cut off by a partition');
      return { mishap: cut === 'one-way' ? 'lose-answer' : 'lose-request', ms: cut === 'refuse' ? 5 : TIMEOUT_MS };
    }
    if (hangs) {
      world.count('pushes that hung');
      return { mishap: 'lose-request', ms: TIMEOUT_MS };
    }
    const waiting = routine
      ? []
      : this.traps.filter(
          (trap) => trap.call === call && what.includes(trap.about ?? '') && (trap.mishap !== 'swap' || swap),
        );
    const sprung = waiting.filter((trap) => trap.skip-- <= 0)[0];
    const isUnlucky = world.faulty && random.chance(world.history.setup.flaky ?? 0);
    if (!sprung && !isUnlucky) return {};
    this.traps = this.traps.filter((trap) => trap !== sprung);
    const { mishap, seconds } = sprung ?? { mishap: random.pick(FAULT_EFFECTS), seconds: random.pick([1, 10, 45]) };
    if (mishap.startsWith('crash')) world.count('crashes between two I/O steps');
    return { mishap, ms: seconds * SECOND };
  }
}
