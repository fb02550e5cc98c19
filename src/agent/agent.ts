import { setMaxListeners } from 'node:events';
import { formatPosition } from '../api/protocol/work.js';
import { fence } from '../kube/fence.js';
import type { HealthState } from '../runtime/health.js';
import { poll } from '../runtime/poll.js';
import { describeRefusedCommit } from './desired/commit-acceptor.js';
import { WorkFeed } from './desired/work-feed.js';
import { Blocked } from './fallback/blockage.js';
import { Leader, type LeaderProgress } from './leader/leader.js';
import { Lease } from './leader/lease.js';
import { runStepsOnce } from './leader/once.js';
import { StepDown } from './leader/step-down.js';
import { Superseded } from './leader/superseded.js';
import { RepoFinder } from './move/repo-finder.js';
import type { AgentOptions } from './options.js';
import { Standby } from './standby/standby.js';
import { StartupCheck } from './standby/startup-check.js';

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
  readonly #check: StartupCheck;
  readonly #stepDown: StepDown;
  #leader: Leader | undefined;
  #standby: Standby | undefined;
  readonly #repos: RepoFinder;
  private readonly options: AgentOptions;

  constructor(given: AgentOptions) {
    const repos = new RepoFinder(given, { feed: () => this.#feed, onTrial: () => this.#leader?.reporter.wake() });
    const options = {
      ...given,
      repos,
      get remote() {
        return repos.remote;
      },
    };
    [this.#repos, this.options] = [repos, options];
    this.#lease = new Lease(options);
    this.#feed = new WorkFeed(options, () => this.#lease.assertHeld());
    this.#check = new StartupCheck(options);
    const leaseDurationMs = this.#lease.timing.durationSeconds * 1000;
    this.#stepDown = new StepDown({ clock: options.clock, leaseDurationMs, feed: this.#feed, check: this.#check });
  }

  get role(): (typeof ROLES)[number] {
    if (this.#leader) return 'Leading';
    return this.#standby?.isConnected ? 'Standby' : 'Disconnected';
  }

  /** Undefined unless this agent is the leader, or refuses its work branch and has nothing to enforce. */
  get progress(): LeaderProgress | undefined {
    const refusal = this.#standby?.refusal;
    return this.#leader?.progress ?? (refusal && { refusal });
  }

  get isStuck(): boolean {
    return this.#leader?.reconciler.watchdog.isStuck ?? false;
  }

  /**
   * In a rolling update the old pod is stopped once the new one is ready. So an agent is ready only after its startup
   * check, even if it enforces a saved commit. And a standby can be ready, since the old pod holds the Lease until then.
   */
  get readiness(): HealthState['readiness'] {
    if (this.role === 'Disconnected')
      return {
        ready: false,
        why: "Not managing the cluster: the agent cannot reach the API server, or cannot use its Lease or ConfigMaps. See the agent's log.",
      };
    const { stamp, refusal } = this.progress ?? {};
    const problem =
      refusal && !stamp ? describeRefusedCommit(refusal) : (this.#check.problem ?? this.options.credentialProblem?.());
    if (/* mutant: startup-check */ problem !== undefined) return { ready: false, why: problem };
    if (this.role === 'Standby') return { ready: true, why: 'Standing by: another agent holds the Lease.' };
    if (!stamp) return { ready: false, why: "The agent has not accepted a work commit yet. See the agent's log." };
    return { ready: true, why: `Enforcing decision ${formatPosition(stamp)}.` };
  }

  /** Competes for the Lease until the signal aborts, and manages the cluster whenever this agent holds the Lease. */
  async run(signal: AbortSignal): Promise<void> {
    const { clock, logger } = this.options;
    const standByAndLead = async (signal: AbortSignal): Promise<void> => {
      const isHeld = await (this.#standby = this.#newStandby()).acquire(signal);
      this.#stepDown.begin({ followsAnother: this.#standby.lastLeader !== undefined });
      this.#standby = undefined;
      if (isHeld) await this.#serve(signal);
    };
    const onError = (err: unknown, retryInMs: number): void =>
      logger.warn({ err, retryInMs }, 'Not managing the cluster');
    const step = async (): Promise<number | undefined> => {
      await this.#repos.use(signal, standByAndLead);
      return this.#repos.isChanging ? 0 : undefined;
    };
    // This is not awaited, since it may be in a read that cannot be aborted.
    void this.#repos.run(signal);
    await poll(step, { intervalMs: this.#lease.timing.renewMs / 2, clock, signal, onError });
  }

  /** Fetches, applies, deletes and reports once. Returns a message for each failure, or throws if it cannot begin. */
  async runOnce(signal: AbortSignal): Promise<string[]> {
    for (;;) {
      const { trial } = this.#repos;
      const failures = await this.#repos.use(signal, (inUse) => this.#runOnceHere(inUse));
      if (failures) await this.#repos.look(signal, { isPatient: false });
      // Run again in the new repository, or to tell the hub whether the agent can use the one that it has announced.
      if (failures && !this.#repos.isChanging && (trial || !this.#repos.trial)) return failures;
    }
  }

  async #runOnceHere(signal: AbortSignal): Promise<string[]> {
    const { clock } = this.options;
    const { durationSeconds, renewMs } = this.#lease.timing;
    // Wait long enough for the Lease of a crashed agent to expire.
    const waitMs = durationSeconds * 1000 + 2 * renewMs;
    const standby = this.#newStandby();
    const failures = await standby.failuresWithoutCommit(clock.elapsed() + waitMs, signal);
    if (failures) return failures;
    try {
      await this.#awaitLease(clock.elapsed() + waitMs, signal);
    } catch (error) {
      if (error instanceof Blocked) return standby.reportBlocked(error, signal);
      throw error;
    }
    return this.#lead(signal, (leader, stop) => runStepsOnce(leader, this.options, stop));
  }

  async #awaitLease(deadline: number, signal: AbortSignal): Promise<void> {
    const { clock, logger } = this.options;
    let hasWaited = false;
    while (!(await this.#lease.acquire(signal))) {
      if (!hasWaited) logger.info({ holder: this.#lease.otherHolder }, 'Waiting: another agent holds the Lease');
      hasWaited = true;
      if (clock.elapsed() > deadline)
        throw new Error(
          `Another agent (${this.#lease.otherHolder}) is managing this cluster. Stop that agent before running with --once.`,
        );
      await clock.sleep(this.#lease.timing.renewMs / 4, signal);
    }
  }

  /** Lists and checks every managed object again, in case a watch has missed an event. */
  resync(): void {
    this.#leader?.reconciler.resync();
  }

  #newStandby(): Standby {
    return new Standby({ options: this.options, lease: this.#lease, feed: this.#feed, check: this.#check });
  }

  /** Leads until the signal aborts, the Lease is lost, or another agent may be able to do better. */
  async #serve(signal: AbortSignal): Promise<void> {
    const stopLeading = new AbortController();
    const stop = (): void => stopLeading.abort(signal.reason);
    signal.addEventListener('abort', stop);
    if (signal.aborted) stop();
    const release = (why: string | undefined): void => {
      if (why === undefined) return;
      this.options.logger.info({ why }, 'Releasing the Lease, in case another agent can manage the cluster');
      stopLeading.abort(new Error('The agent has released the Lease'));
    };
    try {
      await this.#lead(stopLeading.signal, (leader, stop, end) =>
        leader.serve(stop, end, (failure) => this.#stepDown.afterPoll(leader.commits, failure, stop).then(release)),
      );
    } finally {
      signal.removeEventListener('abort', stop);
    }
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
      this.#leader = await Leader.begin({
        kube,
        assertHeld,
        confirmLease,
        lease: this.#lease,
        feed: this.#feed,
        options,
      });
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
