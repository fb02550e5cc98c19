import type { WorkStamp } from '../../api/protocol/work.js';
import type { ClusterTips, GatewayPoll } from '../../git/gateway-link.js';
import type { KubeApi } from '../../kube/api.js';
import { type PollOptions, poll } from '../../runtime/poll.js';
import { Trigger } from '../../runtime/trigger.js';
import { AcceptedStamp } from '../acceptance.js';
import { CommitAcceptor } from '../desired/commit-acceptor.js';
import type { WorkFeed, WorkRefusal } from '../desired/work-feed.js';
import { describeBlockage } from '../fallback/blockage.js';
import { FallbackRecords } from '../fallback/fallback-records.js';
import { refsOf } from '../gateway/tips.js';
import { type GatewayAnswer, GatewayWatch } from '../gateway/watch.js';
import { Inventory } from '../inventory.js';
import type { AgentOptions } from '../options.js';
import type { ReconcileResult } from '../reconcile-result.js';
import { Reconciler } from '../reconciler.js';
import { refsToPoll } from '../report/own-refs.js';
import { StatusPublisher } from '../report/publisher.js';
import { StatusReporter } from '../report/reporter.js';
import type { Lease } from './lease.js';
import { Superseded } from './superseded.js';

/** The least time between two reconcile passes, so that a burst of watch events leads to few passes. */
const PASS_GAP_MS = 25;
/** The first backoff after a reconcile pass that failed. After one that succeeded, the loop waits for work instead. */
const FIRST_PASS_RETRY_MS = 500;
/**
 * At startup, reconciling waits for the first poll of git, which may bring a newer commit than the one saved on disk.
 * If the remote is slow, reconciling begins after this long anyway.
 */
const FIRST_POLL_WAIT_MS = 3000;
/** The ConfigMaps that admission control blocks are tried again at least once in this many renewals of the Lease. */
const LONGEST_MOVE_RETRY_RENEWALS = 5;
/** The API server takes up to a second to notice that a webhook or an admission policy has changed. */
const ADMISSION_LAG_MS = 1500;

/** What the log, and the output of `--once`, say when one of the leader's steps throws. */
export const STEP_FAILURES = {
  fetch: 'Cannot read the work branch',
  readShares: 'Cannot read the status branch',
  reconcile: 'Cannot reconcile',
  report: 'Cannot report',
  measure: 'Cannot measure capacity',
  moveBack: "Cannot write the agent's ConfigMaps, so the agent keeps its state in the fallback object gitmada-records",
} as const;

export type LeaderStep = keyof typeof STEP_FAILURES;

export interface LeaderParts {
  /** A client that refuses writes once the Lease is lost. */
  readonly kube: KubeApi;
  /** Throws Superseded if the Lease has run out by this agent's own clock. */
  readonly assertHeld: () => void;
  /** Reads the Lease from the cluster, and throws Superseded if this agent no longer holds it. */
  readonly confirmLease: () => Promise<unknown>;
  readonly lease: Pick<Lease, 'blockers' | 'retry' | 'timing'>;
  readonly feed: WorkFeed;
  readonly options: AgentOptions;
}

export interface LeaderProgress {
  /** The stamp of the work commit being enforced. */
  readonly stamp?: WorkStamp;
  readonly refusal?: WorkRefusal;
  readonly lastResult?: ReconcileResult;
}

/**
 * An agent while it holds the Lease. It has three steps: `fetch` accepts work commits, the `reconciler` enforces them,
 * and the `reporter` pushes the results. A new Leader is made each time the Lease is acquired, because another agent
 * may have changed the cluster in between.
 */
export class Leader {
  readonly reconciler: Reconciler;
  readonly commits: CommitAcceptor;
  readonly reporter: StatusReporter;
  readonly #options: AgentOptions;
  readonly #publisher: StatusPublisher;
  readonly #lease: LeaderParts['lease'];
  readonly #records: FallbackRecords;
  readonly #moveNow: Trigger;
  readonly #fetchNow: Trigger;
  readonly #reportNow: Trigger;
  readonly #watch: GatewayWatch;
  readonly #assertHeld: () => void;
  #lastKey: string | undefined;
  #lastBlockage: string | undefined;
  #lastChangeCount = 0;

  private constructor(
    { kube, options, feed, assertHeld, lease }: LeaderParts,
    records: FallbackRecords,
    accepted: AcceptedStamp,
    inventory: Inventory,
  ) {
    const reconciler = new Reconciler(kube, inventory, options);
    const commits = new CommitAcceptor({ options, feed, accepted, inventory, reconciler });
    const publisher = new StatusPublisher(options, reconciler.pushedShares, assertHeld);
    this.reconciler = reconciler;
    this.commits = commits;
    this.reporter = new StatusReporter({ kube, options, commits, inventory, publisher, blockage: () => this.blockage });
    this.#options = options;
    this.#publisher = publisher;
    this.#lease = lease;
    this.#records = records;
    this.#moveNow = new Trigger(options.clock);
    this.#fetchNow = options.pollTrigger ?? new Trigger(options.clock);
    this.#reportNow = new Trigger(options.clock);
    this.#assertHeld = assertHeld;
    this.#watch = new GatewayWatch({
      options,
      periodSeconds: () => (commits.enforced?.settings ?? feed.lastSettings)?.heartbeatSeconds,
      heartbeat: (known) => this.#heartbeatFor(known),
      onAnswer: (answer) => this.#noteAnswer(answer),
    });
  }

  /** Loads the agent's records from the cluster, and the work commit that was saved on disk. */
  static async begin(parts: LeaderParts): Promise<Leader> {
    const records = await FallbackRecords.open(parts.kube, parts.options, parts.confirmLease);
    const [accepted, inventory] = await Promise.all([AcceptedStamp.load(records), Inventory.load(records)]);
    parts.options.repos?.follow(accepted);
    const leader = new Leader(parts, records, accepted, inventory);
    await leader.commits.restoreSaved();
    return leader;
  }

  get progress(): LeaderProgress {
    return { stamp: this.commits.enforced?.stamp, refusal: this.commits.refusal, lastResult: this.reporter.lastResult };
  }

  /** Names the webhook, policy or quota that blocks the agent's ConfigMaps or its Lease, if one does. */
  get blockage(): string | undefined {
    return describeBlockage([...this.#records.blockers, ...this.#lease.blockers], this.#options.namespace);
  }

  /**
   * For `--once`, whose commit may just have repaired or removed what blocks the agent: returns to the ConfigMaps and
   * the Lease if that is possible now. Otherwise `blockage` says why not.
   */
  async leaveFallback(signal: AbortSignal): Promise<void> {
    const { clock } = this.#options;
    const records = this.#records;
    const attempt = async (): Promise<{ error: unknown } | undefined> => {
      const [moved] = await Promise.allSettled([records.moveBack(), this.#lease.retry()]);
      if (moved.status === 'rejected' && moved.reason instanceof Superseded) throw moved.reason;
      return moved.status === 'rejected' ? { error: moved.reason } : undefined;
    };
    await attempt();
    if (!records.usesFallback && this.blockage === undefined) return;
    await clock.sleep(ADMISSION_LAG_MS, signal);
    const failure = await attempt();
    if (failure && this.blockage === undefined) throw failure.error;
  }

  /** Accepts or refuses the tip of the work branch. That takes a poll, unless a gateway has told the tip. */
  async fetch(signal: AbortSignal, afterListing?: () => void): Promise<void> {
    const { remote, cluster } = this.#options;
    const { tips } = this.#watch;
    const refs = tips
      ? refsOf(cluster, tips)
      : await remote.listRefs(refsToPoll(cluster), signal).finally(afterListing);
    if (!tips && this.#publisher.checkRefs(refs)) this.reporter.wake();
    const refusalBefore = this.commits.refusal;
    await this.commits.consider(refs, signal);
    if (this.commits.refusal !== refusalBefore) this.reporter.wake();
    this.#watch.refresh();
  }

  #noteAnswer({ tips, isBack, hasNewWork }: GatewayAnswer): void {
    // A hub that has crashed may have lost a report that it had acknowledged.
    const isUnexpected = /* mutant: send-again */ this.#publisher.checkRefs(refsOf(this.#options.cluster, tips));
    // No heartbeat wakes the report loop here, and a new key needs a report that is signed with it.
    const key = this.#options.keys?.signing?.().publicKey;
    if (isUnexpected || key !== this.#lastKey) this.reporter.wake();
    this.#lastKey = key;
    // A push that seemed to fail may have landed since, and a Job may be waiting for it.
    const hasLanded = isUnexpected && tips.status !== undefined && tips.status === this.#publisher.latestCommit;
    if (isBack || hasNewWork) this.#fetchNow.fire();
    if (isBack || hasLanded) this.#reportNow.fire();
  }

  #heartbeatFor(known: ClusterTips): GatewayPoll['heartbeat'] {
    try {
      this.#assertHeld();
    } catch {
      return undefined;
    }
    return this.reporter.heartbeatFor(known);
  }

  /**
   * Runs each step in a loop of its own, so that a slow link to git never delays the repair of drift. `afterPoll` runs
   * after each poll of git, with its error if it failed.
   */
  async serve(
    signal: AbortSignal,
    onSuperseded: (error: Superseded) => void,
    afterPoll: (failure?: { readonly error: unknown }) => Promise<void>,
  ): Promise<void> {
    const { clock, logger, intervalMs, remote } = this.#options;
    const { reporter } = this;
    const { renewMs } = this.#lease.timing;
    const loop = (
      name: LeaderStep,
      step: () => Promise<number | void>,
      timing: Pick<PollOptions, 'intervalMs' | 'trigger' | 'longestRetryMs' | 'retryMs'>,
    ): Promise<void> => {
      const onError = (err: unknown, retryInMs: number): void =>
        err instanceof Superseded ? onSuperseded(err) : logger.warn({ err, retryInMs }, STEP_FAILURES[name]);
      return poll(step, { clock, signal, onError, ...timing });
    };

    const watch = this.#watch;
    const { retryMs } = watch;
    const afterReport = (): void => {
      // A report may be the first request to reach the gateway, while the fetch still backs off.
      if (remote.gateway && !watch.isRunning) this.#fetchNow.fire();
      watch.refresh();
    };
    const polled = new Trigger(clock);
    const fetch = async (): Promise<void> => {
      try {
        await this.fetch(signal, () => watch.start(signal)).finally(() => polled.fire());
        await this.commits.fetchEarlier(signal);
      } catch (error) {
        if (!signal.aborted) await afterPoll({ error });
        throw error;
      }
      await afterPoll();
    };
    await Promise.all([
      loop('fetch', fetch, { intervalMs, trigger: this.#fetchNow, retryMs }).then(() => watch.ended),
      polled
        .wait(FIRST_POLL_WAIT_MS, signal)
        .then(() => loop('reconcile', () => this.#reconcileAndWait(signal), { intervalMs: FIRST_PASS_RETRY_MS }))
        .then(() => this.reconciler.drain()),
      loop('report', () => reporter.reportAndWait(signal, afterReport), {
        intervalMs: reporter.gapMs,
        trigger: this.#reportNow,
        retryMs,
        // Retry at least once per heartbeat period. A hub that starts just after a git outage does not know of the
        // outage, and would mistake a cluster whose agent is still backing off for one that has stopped sending
        // heartbeats.
        longestRetryMs: () => reporter.heartbeatSettings.heartbeatSeconds * 1000,
      }),
      loop('measure', () => reporter.measureCapacityIfDue(signal), { intervalMs }),
      reporter.findCauses(signal),
      loop('moveBack', () => this.#moveBack(), {
        intervalMs: renewMs,
        trigger: this.#moveNow,
        longestRetryMs: () => LONGEST_MOVE_RETRY_RENEWALS * renewMs,
      }),
    ]);
  }

  /** Tries to empty the fallback, and has the report follow any change in what blocks the agent. */
  async #moveBack(): Promise<void> {
    try {
      await this.#records.moveBack();
    } finally {
      if (this.blockage !== this.#lastBlockage) this.reporter.wake();
      this.#lastBlockage = this.blockage;
    }
  }

  /** Runs a pass, and waits until there is more to do. Returns how much longer the next pass must wait. */
  async #reconcileAndWait(signal: AbortSignal): Promise<number> {
    const { clock } = this.#options;
    const result = await this.reconciler.pass(signal);
    if (result) this.reporter.submit(result);
    // One of the changes may have repaired or removed the webhook.
    if (this.#records.usesFallback && this.reconciler.changeCount > this.#lastChangeCount)
      void clock.sleep(ADMISSION_LAG_MS, signal).then(() => this.#moveNow.fire(ADMISSION_LAG_MS));
    this.#lastChangeCount = this.reconciler.changeCount;
    const endedAt = clock.elapsed();
    await this.reconciler.waitForWork(signal);
    return endedAt + PASS_GAP_MS - clock.elapsed();
  }
}
