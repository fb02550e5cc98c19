import { setMaxListeners } from 'node:events';
import { messageOf } from '../api/diagnostics.js';
import { fence } from '../kube/fence.js';
import type { HealthState } from '../runtime/health.js';
import { poll } from '../runtime/poll.js';
import { formatPosition } from './acceptance.js';
import { WorkFeed } from './desired/work-feed.js';
import { Leader } from './leader/leader.js';
import { Lease, Superseded } from './leader/lease.js';
import type { AgentOptions } from './options.js';

/** After a stop, writes in flight get this long to finish and to be recorded in the inventory. */
const STOP_GRACE_MS = 5000;

/** `Disconnected`: it has yet to reach the API server, or cannot use the Lease or its records there. */
export const ROLES = ['Leading', 'Standby', 'Disconnected'] as const;

/** Keeps one cluster on its work branch, and its status branch true. */
export class Agent implements HealthState {
  readonly #lease: Lease;
  readonly #feed: WorkFeed;
  #term: Leader | undefined;
  #isStandby = false;

  constructor(private readonly options: AgentOptions) {
    this.#lease = new Lease(options);
    this.#feed = new WorkFeed(options);
  }

  get role(): (typeof ROLES)[number] {
    if (this.#term) return 'Leading';
    return this.#isStandby ? 'Standby' : 'Disconnected';
  }

  /** Absent unless it leads. */
  get progress(): Leader['progress'] | undefined {
    return this.#term?.progress;
  }

  get isStuck(): boolean {
    return this.#term?.reconciler.watchdog.isStuck ?? false;
  }

  /** In a rolling update the old pod keeps the Lease until the new one is ready, so a standby has to be. */
  get readiness(): HealthState['readiness'] {
    if (this.role === 'Standby') return { ready: true, why: 'Standing by: another agent holds the Lease.' };
    if (!this.progress) return { ready: false, why: 'Not managing the cluster. See the log.' };
    const { stamp } = this.progress;
    if (!stamp) return { ready: false, why: 'There is no work commit to enforce yet. See the log.' };
    return { ready: true, why: `Enforcing decision ${formatPosition(stamp)}.` };
  }

  /** Leads whenever it can get the Lease, until the signal aborts. */
  async run(signal: AbortSignal): Promise<void> {
    const { clock, logger } = this.options;
    let rival: string | undefined;
    const step = async (): Promise<void> => {
      this.#isStandby = /* mutant: standby */ !(await this.#lease.acquire(signal));
      if (!this.#isStandby) {
        await this.#lead(signal, (term, stop, end) => term.serve(stop, end));
      } else if (rival !== this.#lease.otherHolder) {
        logger.info({ holder: (rival = this.#lease.otherHolder) }, 'Standing by: another agent holds the Lease');
      }
    };
    const onError = (error: unknown, retryInMs: number): void => {
      this.#isStandby = false;
      logger.warn({ retryInMs }, `Not managing the cluster: ${messageOf(error)}`);
    };
    await poll(step, { intervalMs: this.#lease.timing.renewMs / 2, clock, signal, onError });
  }

  /** Fetches, applies, deletes and reports. Gives what failed, or throws if it could not get that far. */
  async runOnce(signal: AbortSignal): Promise<string[]> {
    const { clock, logger } = this.options;
    const { durationSeconds, renewMs } = this.#lease.timing;
    // Long enough for the Lease of an agent that crashed to expire.
    const deadline = clock.elapsed() + durationSeconds * 1000 + 2 * renewMs;
    let hasWaited = false;
    while (!(await this.#lease.acquire(signal))) {
      if (!hasWaited) logger.info({ holder: this.#lease.otherHolder }, 'Waiting: another agent holds the Lease');
      hasWaited = true;
      if (clock.elapsed() > deadline)
        throw new Error(`Another agent (${this.#lease.otherHolder}) is managing this cluster.`);
      await clock.sleep(renewMs / 4, signal);
    }
    return this.#lead(signal, (term, stop) => term.once(stop));
  }

  /** Lists every managed object anew and checks it. */
  resync(): void {
    this.#term?.reconciler.resync();
  }

  /** Runs one term. Losing the Lease cuts its requests off at once; the caller's signal lets them finish. */
  async #lead<Result>(
    signal: AbortSignal,
    work: (term: Leader, stop: AbortSignal, end: (error: Superseded) => void) => Promise<Result>,
  ): Promise<Result> {
    const { options } = this;
    const cutOff = new AbortController();
    const stop = new AbortController();
    setMaxListeners(0, cutOff.signal, stop.signal);
    const end = (reason: unknown): void => {
      stop.abort(reason);
      cutOff.abort(reason);
    };
    const windDown = (): void => {
      stop.abort(signal.reason);
      void options.clock.sleep(STOP_GRACE_MS, cutOff.signal).then(() => end(signal.reason));
    };
    signal.addEventListener('abort', windDown);
    if (signal.aborted) windDown();
    const kept = /* mutant: renew-lease */ this.#lease.keepRenewing(cutOff.signal).catch(end);

    const assertHeld = (): void => /* mutant: assert-lease */ this.#lease.assertHeld();
    const confirmLease = (): Promise<unknown> => this.#lease.confirm(cutOff.signal);
    const kube = fence(options.kube, assertHeld, cutOff.signal);
    try {
      options.logger.info('Holding the Lease');
      this.#term = await Leader.begin({ kube, assertHeld, confirmLease, feed: this.#feed, options });
      const result = await work(this.#term, stop.signal, end);
      if (stop.signal.reason instanceof Superseded) throw stop.signal.reason;
      return result;
    } finally {
      signal.removeEventListener('abort', windDown);
      this.#term?.reconciler.stop();
      this.#term = undefined;
      end(new Error('The agent has stopped'));
      await kept;
      await this.#lease.release();
    }
  }
}
