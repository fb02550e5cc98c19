import { type Call, type Fault, FAULT_EFFECTS, type FaultEffect } from '../history/history.js';
import { Process } from '../runtime/process.js';
import { Random } from '../runtime/random.js';
import { SECOND } from '../runtime/scheduler.js';
import type { Verdict } from './admission.js';
import type { World } from './world.js';

type Failpoint = Pick<Extract<Fault, { do: 'failpoint' }>, 'call' | 'about' | 'skip' | 'effect' | 'seconds'>;
type Partition = { readonly how: 'refuse' | 'hang' | 'one-way'; readonly until: number };

export interface Request<Answer> {
  readonly call: Call;
  /** A description of the call, for the trace. */
  readonly what: string;
  readonly signal: AbortSignal | undefined;
  /** What the server does once the request has arrived. */
  readonly serve: () => Answer | Promise<Answer>;
  readonly unreachable: () => Error;
  /** A frequent call, such as a heartbeat or a Lease renewal. It triggers only a failpoint that names it. */
  readonly routine?: boolean;
  /** The server accepts the connection, and neither acts nor responds. */
  readonly hangs?: boolean;
  /** Replaces the request's object with one that another user owns. */
  readonly swap?: () => boolean;
  /** Calls the cluster's admission webhook, once the request has arrived. */
  readonly admit?: () => Verdict | undefined;
}

/** A client gives up on a silent server after this long. */
const TIMEOUT_MS = 60 * SECOND;
/**
 * Leader election assumes that a write reaches the API server within a third of the Lease's duration, or never. No such
 * limit applies to a git push.
 */
const LONGEST_KUBE_DELAY_MS = 50 * SECOND;

/** The machine of one hub or agent. It restarts the process, and injects latency and faults into all its calls. */
export class Host {
  process: Process | undefined;
  skewMs = 0;
  failpoints: Failpoint[] = [];
  partitions: { git?: Partition; kube?: Partition } = {};
  staleUntil = 0;
  dropsEventsUntil = 0;
  loadMs = 0;
  /** While this is set, the process is not restarted. */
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
    this.world.emit('gone', this);
    this.world.scheduler.after(downMs, () => this.start());
  }

  terminate(downMs: number): void {
    const { process } = this;
    this.#downMs = downMs;
    process?.after(0, () => process.stopping.abort(new Error('SIGTERM')));
  }

  heal(): void {
    this.failpoints = [];
    this.partitions = {};
    this.staleUntil = this.dropsEventsUntil = this.loadMs = 0;
    this.start();
  }

  partitionFrom(server: 'git' | 'kube'): Partition['how'] | undefined {
    const partition = this.partitions[server];
    return partition && partition.until > this.world.scheduler.now ? partition.how : undefined;
  }

  /** A random one-way network latency, in milliseconds. */
  latency(): number {
    const { random, world } = this;
    const isSlow = world.faulty && random.chance(world.history.setup.slow ?? 0);
    return isSlow ? random.between(SECOND / 2, 12 * SECOND) : random.between(1, 60);
  }

  /** Sends a call as two events, the arrival of the request and of the response. Other events can come between them. */
  send<Answer>(process: Process, request: Request<Answer>): Promise<Answer> {
    const { signal, call } = request;
    const { world } = this;
    return new Promise((resolve, reject) => {
      if (!process.alive) return;
      if (signal?.aborted) return reject(signal.reason);
      const server = call === 'push' || call === 'git-read' ? 'git' : 'kube';
      const { effect, ms } = this.#effectOn(request, server);
      if (effect) world.note(`${this.name} meets ${effect} in ${request.what}`);
      if (effect === 'crash-before') return this.kill(ms);

      const abort = () => reject(signal.reason);
      signal?.addEventListener('abort', abort);
      const answer = (afterMs: number, settle: () => void) =>
        process.after(afterMs, () => {
          signal?.removeEventListener('abort', abort);
          settle();
        });
      const fail = () => answer(Math.min(ms, TIMEOUT_MS), () => reject(request.unreachable()));
      if (effect === 'lose-request') return void fail();

      const carryOut = async (refusal?: Error) => {
        // An API server drops the request of a client that has hung up. A git server may not notice.
        if (signal?.aborted && server === 'kube') return;
        if (effect === 'swap' && request.swap?.()) world.count('objects swapped under a request');
        let settle;
        try {
          if (refusal) throw refusal;
          const result = await request.serve();
          settle = () => resolve(result);
        } catch (error) {
          settle = () => reject(error);
        }
        if (effect === 'lose-answer' && call === 'push' && !request.routine)
          world.count('pushes whose answer was lost');
        if (effect === 'lose-answer') fail();
        else if (effect !== 'crash-after') answer(effect === 'delay-answer' ? ms : this.latency(), settle);
        else if (process.alive) this.kill(ms);
      };
      const arrive = () => {
        const { waitMs, error } = request.admit?.() ?? {};
        if (!waitMs) return carryOut(error);
        // The API server cancels the call to the webhook, and the write, when a dead process's connection closes.
        world.scheduler.after(waitMs, () => process.alive && carryOut(error));
      };
      const delayMs = effect === 'delay' ? ms : this.latency();
      world.scheduler.after(server === 'kube' ? Math.min(delayMs, LONGEST_KUBE_DELAY_MS) : delayMs, arrive);
      // The client times out, but the server still carries out the request.
      if (server === 'git' && delayMs > TIMEOUT_MS) fail();
    });
  }

  #effectOn(
    { call, what, routine, swap, hangs }: Request<unknown>,
    server: 'git' | 'kube',
  ): { effect?: FaultEffect; ms?: number } {
    const { world, random } = this;
    const cut = this.partitionFrom(server);
    if (cut) {
      world.count('calls cut off by a partition');
      return { effect: cut === 'one-way' ? 'lose-answer' : 'lose-request', ms: cut === 'refuse' ? 5 : TIMEOUT_MS };
    }
    if (hangs) {
      world.count('pushes that hung');
      return { effect: 'lose-request', ms: TIMEOUT_MS };
    }
    const waiting = this.failpoints.filter(
      ({ call: wanted, about, effect }) =>
        wanted === call && (about ? what.includes(about) : !routine) && (effect !== 'swap' || swap),
    );
    const triggered = waiting.filter((failpoint) => failpoint.skip-- <= 0)[0];
    const isUnlucky = world.faulty && random.chance(world.history.setup.flaky ?? 0);
    if (!triggered && !isUnlucky) return {};
    this.failpoints = this.failpoints.filter((failpoint) => failpoint !== triggered);
    const { effect, seconds } = triggered ?? { effect: random.pick(FAULT_EFFECTS), seconds: random.pick([1, 10, 45]) };
    if (effect.startsWith('crash')) world.count('crashes between two I/O steps');
    return { effect, ms: seconds * SECOND };
  }
}
