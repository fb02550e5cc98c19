import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { MAX_CONCURRENT_REQUESTS } from '../../kube/api.js';
import { type Clock, WAKE_UP } from '../../runtime/clock.js';
import { TimeoutError, withTimeout } from '../../runtime/timeout.js';
import { configuresAdmission } from '../apply/stages.js';
import { type RequestGroup, RequestGroups, type Verb } from './request-groups.js';
import type { ServerFault } from './server-fault.js';

/**
 * A job is slow when it has run for this long, and no other has ended meanwhile. While others end, the API server is
 * only busy, and more requests would not help.
 */
const SLOW_AFTER_MS = 400;
/** A job that has run for this long is slow, whatever the others do. */
const ALWAYS_SLOW_AFTER_MS = 1500;

/**
 * A job starts only while fewer than this many are running, by what is known about its group. So the jobs that are
 * likely to hang always leave room for the others. A hanging request keeps its seat in the API server's priority and
 * fairness, where an idle priority level has about 55 seats, and the Lease must still be renewed through it.
 */
const LIMITS = { slow: MAX_CONCURRENT_REQUESTS, suspect: 24, other: 32, admission: 44 };
/** The extra room for a job that became due after the slow jobs did, such as the commit that fixes them. */
const RESERVED_FOR_NEWER = 8;
/** How many suspect groups are probed at a time. */
const MOST_PROBES = 12;

/** `NotSent`: the job had no need to send its request, so it shows nothing about its group. */
export type Outcome = 'Answered' | 'NotSent' | ServerFault;

/** The requests for one object, which are sent one after another. Unrelated to Kubernetes Jobs. */
export interface Job {
  readonly key: ResourceKey;
  readonly verb: Verb;
  /** Jobs that became due together share a number, and later jobs have a higher one. Retries have 0. */
  readonly batch: number;
  /** Must not reject. */
  run(): Promise<Outcome>;
  /**
   * Sends the job's request as a dry run, which meets the same webhooks but is safe to abort. Resolves to false if no
   * dry run is possible.
   */
  readonly probe?: (signal: AbortSignal) => Promise<boolean>;
  /** Called when the job no longer counts as running. */
  ended(): void;
}

type Group = RequestGroup<Job>;

interface Running {
  readonly job: Job;
  readonly group: Group;
  readonly startedAt: number;
}

/**
 * Decides when each job starts. Sixteen run at a time. Those that turn out slow stop counting towards the sixteen, so
 * that other groups go on, and the slow groups share sixteen places of their own. A group (request-groups.ts) is
 * "suspect" if a slow one has the same kind or namespace, and it has had no prompt answer itself.
 */
export class Limiter {
  readonly #groups = new RequestGroups<Job>();
  /** The groups that have queued jobs, in the order of their turns. */
  readonly #turns = new Set<Group>();
  readonly #running = new Set<Running>();
  /** The running jobs that are expected to end promptly. */
  readonly #prompt = new Set<Running>();
  readonly #probing = new Set<Group>();
  #lastPromptEndAt = -Infinity;
  #newestSlowBatch = 0;
  /** When a job was first found slow, or when a slow group last had an answer. */
  #stuckSince = Infinity;
  #timer: AbortController | undefined;

  /** After this long without an answer, no more jobs start in groups that are slow or suspect. */
  giveUpAfterMs = Infinity;

  /** `onQuiet` is called whenever every job has ended, is slow, or has to wait for slow ones. */
  constructor(
    private readonly clock: Clock,
    readonly isThrottled: () => boolean,
    private readonly onQuiet: () => void,
  ) {}

  get hasSlowGroups(): boolean {
    return this.#groups.hasSlow;
  }

  /** When the oldest running job started. */
  get oldestStart(): number | undefined {
    const [oldest] = this.#running;
    return oldest?.startedAt;
  }

  isSlow(verb: Verb, key: ResourceKey): boolean {
    const group = this.#groups.find(verb, key);
    return group !== undefined && this.#groups.isSlow(group);
  }

  /** Why requests like this one have failed slowly, if they have. */
  faultOf(verb: Verb, key: ResourceKey): ServerFault | undefined {
    const group = this.#groups.find(verb, key);
    return group && this.#groups.faultOf(group);
  }

  add(jobs: readonly Job[]): void {
    for (const job of jobs) {
      const group = this.#groups.of(job.verb, job.key);
      // A newer job goes first. A webhook may select by labels, and so may hang on the older jobs but not on this one.
      group.queue.splice(group.queue.findLastIndex(({ batch }) => batch >= job.batch) + 1, 0, job);
      this.#turns.add(group);
    }
    this.#startJobs();
  }

  /** Removes and returns the jobs that have not started. */
  takeQueued(): Job[] {
    const jobs = [...this.#turns].flatMap(({ queue }) => queue.splice(0));
    this.#turns.clear();
    this.#startJobs();
    return jobs;
  }

  /** Tries the slow groups again at full speed, without waiting for their hanging requests to time out. */
  forgetSlowGroups(): void {
    this.#groups.clearAllSlow();
    this.#stuckSince = Infinity;
    this.#startJobs();
  }

  sweep(): void {
    this.#groups.sweep(this.clock.elapsed());
  }

  #startJobs(): void {
    // A group that starts a job moves to the end of the set, where this loop meets it again.
    for (const group of this.#turns) {
      if (this.#prompt.size >= MAX_CONCURRENT_REQUESTS) break;
      const [job] = group.queue;
      if (!job || this.#probing.has(group)) continue;
      if (this.#running.size >= this.#limitFor(job, group)) {
        if (this.#shouldProbe(group) && job.probe) void this.#probe(group, job.probe);
        continue;
      }
      group.queue.shift();
      this.#turns.delete(group);
      if (group.queue.length > 0) this.#turns.add(group);
      this.#start(job, group);
    }
    if (this.#prompt.size > 0) return void (this.#timer ?? this.#watchForSlowJobs());
    this.#timer?.abort(WAKE_UP);
    this.#timer = undefined;
    this.onQuiet();
  }

  #limitFor({ key, batch }: Job, group: Group): number {
    // Kubernetes calls no webhook for these objects, and changing one may be what ends the hanging.
    if (configuresAdmission(key)) return LIMITS.admission;
    const hasGivenUp = this.clock.elapsed() >= this.#stuckSince + this.giveUpAfterMs;
    if (this.#groups.isSlow(group))
      return hasGivenUp ? 0 : LIMITS.slow + (batch > group.triedBatch ? RESERVED_FOR_NEWER : 0);
    const reserve = batch > this.#newestSlowBatch ? RESERVED_FOR_NEWER : 0;
    // Requests are slow because the server is turning them away, and more of them would make that worse.
    if (this.isThrottled()) return LIMITS.slow + reserve;
    if (!this.#groups.isSuspect(group)) return LIMITS.other + reserve;
    // One job is enough to find out whether a suspect group is slow too.
    return group.running > 0 || (hasGivenUp && !reserve) ? 0 : LIMITS.suspect + reserve;
  }

  #shouldProbe(group: Group): boolean {
    const isUntried =
      !group.isProbed && group.running === 0 && !this.#groups.isSlow(group) && this.#groups.isSuspect(group);
    return isUntried && this.#probing.size < MOST_PROBES && this.#running.size > 0 && !this.isThrottled();
  }

  /**
   * Finds out whether a suspect group is slow, when there is no room for one of its jobs. Otherwise, with a webhook that
   * hangs in fifty namespaces, a fifty-first would wait until each of those had timed out.
   */
  async #probe(group: Group, probe: NonNullable<Job['probe']>): Promise<void> {
    this.#probing.add(group);
    group.isProbed = true;
    try {
      group.isProven = await withTimeout(SLOW_AFTER_MS, this.clock, probe);
    } catch (error) {
      group.isProven = !(error instanceof TimeoutError);
      group.triedBatch = Math.max(group.triedBatch, group.queue[0]?.batch ?? 0);
      if (!group.isProven && group.queue.length > 0) this.#groups.markSlow(group);
    }
    this.#probing.delete(group);
    this.#startJobs();
  }

  #start(job: Job, group: Group): void {
    const running = { job, group, startedAt: this.clock.elapsed() };
    this.#running.add(running);
    if (!this.#groups.isSlow(group)) this.#prompt.add(running);
    group.running++;
    group.triedBatch = Math.max(group.triedBatch, job.batch);
    // Run the job only after this loop over the groups, because it may add jobs.
    void Promise.resolve()
      .then(() => job.run())
      .then((outcome) => this.#end(running, outcome));
  }

  #end(running: Running, outcome: Outcome): void {
    const { group, startedAt } = running;
    const now = (group.usedAt = this.clock.elapsed());
    const wasPrompt = this.#prompt.delete(running);
    if (wasPrompt) this.#lastPromptEndAt = now;
    this.#running.delete(running);
    group.running--;

    const isFast = wasPrompt || now - startedAt < SLOW_AFTER_MS;
    if (typeof outcome === 'object' && !isFast) {
      if (this.#groups.isSlow(group)) group.fault = outcome;
    } else if (outcome === 'NotSent') {
      if (group.running === 0 && !group.fault) this.#groups.clearSlow(group);
    } else {
      if (!wasPrompt) this.#stuckSince = now;
      group.fault = undefined;
      group.isProven ||= isFast;
      if (isFast || group.running === 0) this.#groups.clearSlow(group);
    }
    if (!this.#groups.hasSlow) this.#stuckSince = Infinity;
    running.job.ended();
    this.#startJobs();
  }

  async #watchForSlowJobs(): Promise<void> {
    const { clock } = this;
    const { signal } = (this.#timer = new AbortController());
    const slowAt = ({ startedAt }: Running): number =>
      Math.min(Math.max(startedAt, this.#lastPromptEndAt) + SLOW_AFTER_MS, startedAt + ALWAYS_SLOW_AFTER_MS);
    for (;;) {
      await clock.sleep(Math.max(1, Math.min(...[...this.#prompt].map(slowAt)) - clock.elapsed()), signal);
      if (signal.aborted) return;
      const now = clock.elapsed();
      for (const running of this.#prompt) {
        if (/* mutant: not-slow-yet */ now < slowAt(running)) continue;
        this.#prompt.delete(running);
        this.#groups.markSlow(running.group);
        this.#newestSlowBatch = Math.max(this.#newestSlowBatch, running.job.batch);
        this.#stuckSince = Math.min(this.#stuckSince, now);
      }
      this.#startJobs();
    }
  }
}
