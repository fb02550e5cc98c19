import { setMaxListeners } from 'node:events';
import { formatPosition } from '../api/protocol/work.js';
import { fence } from '../kube/fence.js';
import type { HealthState } from '../runtime/health.js';
import { poll } from '../runtime/poll.js';
import { WorkFeed } from './desired/work-feed.js';
import { Leader, type LeaderProgress } from './leader/leader.js';
import { Lease } from './leader/lease.js';
import { runStepsOnce } from './leader/once.js';
import { Superseded } from './leader/superseded.js';
import type { AgentOptions } from './options.js';

/** After a stop signal, requests in flight get this long to finish and to be recorded in the inventory. */
const STOP_GRACE_MS = 5000;

/** `Disconnected`: the agent has not reached the API server yet, or cannot use its Lease or its ConfigMaps there. */
export const ROLES = ['Leading', 'Standby', 'Disconnected'] as const;

/**
 * Keeps one cluster in sync with its work branch, and reports to its status branch. This class does the leader
 * election.
 */
export class Agent implements HealthState {
  readonly #lease: Lease;
  readonly #feed: WorkFeed;
  #leader: Leader | undefined;
  #isStandby = false;

  constructor(private readonly options: AgentOptions) {
    this.#lease = new Lease(options);
    this.#feed = new WorkFeed(options);
  }

  get role(): (typeof ROLES)[number] {
    if (this.#leader) return 'Leading';
    return this.#isStandby ? 'Standby' : 'Disconnected';
  }

  /** Undefined unless this agent is the leader. */
  get progress(): LeaderProgress | undefined {
    return this.#leader?.progress;
  }

  get isStuck(): boolean {
    return this.#leader?.reconciler.watchdog.isStuck ?? false;
  }

  /**
   * A standby counts as ready. In a rolling update the old pod keeps the Lease until the new pod is ready, so the
   * update would otherwise never finish.
   */
  get readiness(): HealthState['readiness'] {
    if (this.role === 'Standby') return { ready: true, why: 'Standing by: another agent holds the Lease.' };
    if (!this.progress)
      return {
        ready: false,
        why: "Not managing the cluster: the agent cannot reach the API server, or cannot use its Lease or ConfigMaps. See the agent's log.",
      };
    const { stamp } = this.progress;
    if (!stamp) return { ready: false, why: "The agent has not accepted a work commit yet. See the agent's log." };
    return { ready: true, why: `Enforcing decision ${formatPosition(stamp)}.` };
  }

  /** Competes for the Lease until the signal aborts, and manages the cluster whenever this agent holds the Lease. */
  async run(signal: AbortSignal): Promise<void> {
    const { clock, logger } = this.options;
    let loggedHolder: string | undefined;
    const step = async (): Promise<void> => {
      this.#isStandby = /* mutant: standby */ !(await this.#lease.acquire(signal));
      if (!this.#isStandby) {
        await this.#lead(signal, (leader, stop, end) => leader.serve(stop, end));
      } else if (loggedHolder !== this.#lease.otherHolder) {
        logger.info({ holder: (loggedHolder = this.#lease.otherHolder) }, 'Standing by: another agent holds the Lease');
      }
    };
    const onError = (err: unknown, retryInMs: number): void => {
      this.#isStandby = false;
      logger.warn({ err, retryInMs }, 'Not managing the cluster');
    };
    await poll(step, { intervalMs: this.#lease.timing.renewMs / 2, clock, signal, onError });
  }

  /** Fetches, applies, deletes and reports once. Returns a message for each failure, or throws if it cannot begin. */
  async runOnce(signal: AbortSignal): Promise<string[]> {
    const { clock, logger } = this.options;
    const { durationSeconds, renewMs } = this.#lease.timing;
    // Wait long enough for the Lease of a crashed agent to expire.
    const deadline = clock.elapsed() + durationSeconds * 1000 + 2 * renewMs;
    let hasWaited = false;
    while (!(await this.#lease.acquire(signal))) {
      if (!hasWaited) logger.info({ holder: this.#lease.otherHolder }, 'Waiting: another agent holds the Lease');
      hasWaited = true;
      if (clock.elapsed() > deadline)
        throw new Error(
          `Another agent (${this.#lease.otherHolder}) is managing this cluster. Stop that agent before running with --once.`,
        );
      await clock.sleep(renewMs / 4, signal);
    }
    return this.#lead(signal, (leader, stop) => runStepsOnce(leader, this.options, stop));
  }

  /** Lists and checks every managed object again, in case a watch has missed an event. */
  resync(): void {
    this.#leader?.reconciler.resync();
  }

  /**
   * Runs `work` while renewing the Lease, and then releases the Lease. Losing the Lease aborts requests in flight at
   * once. The caller's signal gives them `STOP_GRACE_MS` to finish.
   */
  async #lead<Result>(
    signal: AbortSignal,
    work: (leader: Leader, stop: AbortSignal, end: (error: Superseded) => void) => Promise<Result>,
  ): Promise<Result> {
    const { options } = this;
    const abortRequests = new AbortController();
    const stop = new AbortController();
    setMaxListeners(0, abortRequests.signal, stop.signal);
    const end = (reason: unknown): void => {
      stop.abort(reason);
      abortRequests.abort(reason);
    };
    const stopGracefully = (): void => {
      stop.abort(signal.reason);
      void options.clock.sleep(STOP_GRACE_MS, abortRequests.signal).then(() => end(signal.reason));
    };
    signal.addEventListener('abort', stopGracefully);
    if (signal.aborted) stopGracefully();
    const renewing = /* mutant: renew-lease */ this.#lease.keepRenewing(abortRequests.signal).catch(end);

    const assertHeld = (): void => /* mutant: assert-lease */ this.#lease.assertHeld();
    const confirmLease = (): Promise<unknown> => this.#lease.confirm(abortRequests.signal);
    const kube = fence(options.kube, assertHeld, abortRequests.signal);
    try {
      options.logger.info('Acquired the Lease, and now leading');
      this.#leader = await Leader.begin({ kube, assertHeld, confirmLease, feed: this.#feed, options });
      const result = await work(this.#leader, stop.signal, end);
      if (stop.signal.reason instanceof Superseded) throw stop.signal.reason;
      return result;
    } finally {
      signal.removeEventListener('abort', stopGracefully);
      this.#leader?.reconciler.stop();
      this.#leader = undefined;
      end(new Error('The agent has stopped'));
      await renewing;
      await this.#lease.release();
    }
  }
}
