import type { Report } from '../../api/protocol/report.js';
import { GitError } from '../../git/errors.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { RefUpdate } from '../../git/remote.js';
import { isUnreadable } from '../../state/format.js';
import { readHeartbeat, writeHeartbeat } from '../../state/heartbeat.js';
import { heartbeatRef, statusRef } from '../../state/refs.js';
import { HIGHEST_SERIAL, readCommitOrder } from '../../state/serial.js';
import { readReport, writeReportTree, writeStatusCommit } from '../../state/status-branch.js';
import { distrust, signingStore } from '../../state/trust.js';
import { timedPoll } from '../gateway/timed-poll.js';
import { tipsIn } from '../gateway/tips.js';
import type { ListedShares, PushedShares } from '../handlers/jobs/pushed-shares.js';
import type { AgentOptions } from '../options.js';
import { OwnRefs } from './own-refs.js';
import type { PlannedPush, ReportPacer, ShownReport } from './pacer.js';

const GATEWAY_HEARTBEAT_TIMEOUT_MS = 30_000;

/**
 * Reads and writes the commits of a cluster's status branch and heartbeat ref. It keeps `pushedShares` equal to the Job
 * statuses that are known to be on the branch, since a Job may start only once its start is recorded there. Calls must
 * not overlap.
 */
export class StatusPublisher {
  readonly #store: ObjectStore;
  readonly #refs: OwnRefs;
  /** The status commit that `pushedShares` was last updated from. */
  #sharesCommit: Oid | undefined;
  /** The report in that commit, if it can be read. */
  #shown: ShownReport | undefined;
  /**
   * Each status and heartbeat commit has a rising serial number. This is the highest that the agent has written or
   * found on its refs, even in a commit signed with an earlier key. New commits must exceed it, because the hub treats
   * a commit with a lower serial than it has seen as a replay.
   */
  #highestSerial = 0;
  /** The serial of the status commit that holds our latest report. Heartbeats refer to it. */
  #reportSerial: number | undefined;
  #latestCommit: Oid | undefined;

  /** `beforePush` throws if the agent may no longer push. */
  constructor(
    private readonly options: AgentOptions,
    private readonly pushedShares: PushedShares,
    private readonly beforePush: () => void,
  ) {
    this.#store = signingStore(options.keys);
    this.#refs = new OwnRefs(options, this.#store, beforePush);
  }

  /** The status commit with our latest report, which may not have landed yet. Undefined until there is a report. */
  get latestCommit(): Oid | undefined {
    return this.#latestCommit;
  }

  /** Returns whether a poll shows that someone else may have moved the status branch, so that it needs checking. */
  checkRefs(polled: ReadonlyMap<string, Oid>): boolean {
    return this.#refs.check(polled);
  }

  /** Updates `pushedShares` from the status branch, and pushes nothing. */
  async readShares(signal: AbortSignal): Promise<void> {
    await this.#refs.compareAndSwap(signal, async (tips) => {
      await this.#readTip(tips.get(statusRef(this.options.cluster)), signal);
      return [];
    });
  }

  /** The report that the status branch shows, if the branch can be read. */
  async published(signal: AbortSignal): Promise<Report | undefined> {
    const tip = (await this.#refs.tips(signal)).get(statusRef(this.options.cluster));
    return tip !== undefined && (await this.#fetchOwnCommit(tip, signal)) ? this.#reportIn(tip) : undefined;
  }

  /**
   * Makes the status branch show this report, merged with the Job statuses that are already there. Returns whether that
   * took a push. A `pacer` can make the report wait, and can add a heartbeat to its push.
   */
  async report(
    ours: Report,
    listed: ListedShares | undefined,
    signal: AbortSignal,
    pacer?: Pick<ReportPacer, 'prepare' | 'plan' | 'reportShown' | 'heartbeatPushed'>,
  ): Promise<boolean> {
    const { cluster, clock } = this.options;
    const startedAt = clock.elapsed();
    let planned: PlannedPush | undefined;
    let isWaiting = false;

    const plan = async (tip: Oid | undefined): Promise<PlannedPush | undefined> => {
      const usable = (await this.#readTip(tip, signal)) ? tip : undefined;
      const merged = withShownCiphertexts(this.pushedShares.mergeInto(ours, listed), this.#shown?.report);
      const report = pacer?.prepare(this.#shown, merged) ?? withBudgetOf(this.#shown?.report, merged);
      isWaiting = false;
      if (usable && this.#store.readCommit(usable).tree === writeReportTree(this.#store, report)) {
        this.#reportSerial = this.#serialOf(usable);
        this.#latestCommit = usable;
        return undefined;
      }
      const push = pacer ? pacer.plan(this.#shown?.report, report) : { report, withHeartbeat: false };
      isWaiting = !push;
      // Through a gateway only counts and causes wait, so the tip still has the right health.
      if (isWaiting) this.#latestCommit = usable;
      return push;
    };
    const [status, heartbeat] = await this.#refs.compareAndSwap(signal, async (tips) => {
      planned = await plan(tips.get(statusRef(cluster)));
      return planned ? this.#updatesFor(planned, tips, signal) : [];
    });

    if (!isWaiting) pacer?.reportShown(status !== undefined);
    if (!status?.to || !planned) return false;
    this.#sharesCommit = status.to;
    this.#shown = { report: planned.report, time: clock.now() };
    this.#reportSerial = this.#serialOf(status.to);
    this.pushedShares.update(planned.report);
    if (heartbeat) pacer?.heartbeatPushed(startedAt);
    return true;
  }

  async #updatesFor(push: PlannedPush, tips: ReadonlyMap<string, Oid>, signal: AbortSignal): Promise<RefUpdate[]> {
    const { cluster, clock } = this.options;
    const withHeartbeat = push.withHeartbeat && this.#refs.canPushTogether;
    if (withHeartbeat) await this.#fetchLastHeartbeat(tips, signal);
    const [ref, tree] = [statusRef(cluster), writeReportTree(this.#store, push.report)];
    const [from, serial] = [tips.get(ref), this.#nextSerial()];
    // A gateway keeps no earlier reports, and could not hand a commit that has a parent to a git host.
    const previous = this.options.remote.gateway ? undefined : from;
    const to = writeStatusCommit(this.#store, { tree, cluster, previous, serial, now: clock.now() });
    this.#latestCommit = to;
    return withHeartbeat ? [{ ref, from, to }, this.#heartbeatUpdate(tips, serial)] : [{ ref, from, to }];
  }

  /** The time of the last heartbeat, by the clock of the agent that pushed it. */
  async lastHeartbeatTime(signal: AbortSignal): Promise<number | undefined> {
    const ref = heartbeatRef(this.options.cluster);
    const tip = (await this.#refs.tips(signal)).get(ref);
    if (tip === undefined || !(await this.#fetchOwnCommit(tip, signal, ref))) return undefined;
    return readHeartbeat(this.#store, tip).time;
  }

  /** Returns false if nothing was pushed, because the work branch is missing. */
  async heartbeat(signal: AbortSignal): Promise<boolean> {
    const { remote, cluster } = this.options;
    const { gateway } = remote;
    if (gateway) {
      const known = tipsIn(cluster, await this.#refs.tips(signal));
      if (known.work === undefined) return false;
      this.beforePush();
      const hasCurrentReport = known.status !== undefined && known.status === this.#latestCommit;
      const request = { known, holdMs: 0, heartbeat: { hasCurrentReport } };
      await timedPoll(this.options, { gateway, request, giveUpMs: GATEWAY_HEARTBEAT_TIMEOUT_MS }, signal);
      return true;
    }
    const landed = await this.#refs.compareAndSwap(signal, async (tips) => {
      await this.#fetchLastHeartbeat(tips, signal);
      return [this.#heartbeatUpdate(tips, this.#reportSerial)];
    });
    return landed.length > 0;
  }

  /**
   * Fetches the last heartbeat to learn its serial number, which the next heartbeat must exceed. Another agent may have
   * pushed that last one.
   */
  async #fetchLastHeartbeat(tips: ReadonlyMap<string, Oid>, signal: AbortSignal): Promise<void> {
    const ref = heartbeatRef(this.options.cluster);
    const tip = tips.get(ref);
    if (tip !== undefined) await this.#fetchOwnCommit(tip, signal, ref);
  }

  #heartbeatUpdate(tips: ReadonlyMap<string, Oid>, report: number | undefined): RefUpdate {
    const { cluster, clock } = this.options;
    const ref = heartbeatRef(cluster);
    const tip = tips.get(ref);
    const to = writeHeartbeat(this.#store, cluster, clock.now(), { tip, serial: this.#nextSerial(), report });
    return { ref, from: tip, to };
  }

  #nextSerial(): number {
    return (this.#highestSerial = Math.max(Math.floor(this.options.clock.now()), this.#highestSerial + 1));
  }

  #serialOf(commit: Oid): number {
    return readCommitOrder(this.#store, commit).serial;
  }

  #reportIn(commit: Oid): Report | undefined {
    try {
      return readReport(this.#store, commit);
    } catch (error) {
      if (isUnreadable(error)) return undefined;
      throw error;
    }
  }

  /** Fetches the tip of the status branch, and updates `pushedShares`. False if the tip is missing or not usable. */
  async #readTip(tip: Oid | undefined, signal: AbortSignal): Promise<boolean> {
    const isUsable = tip !== undefined && (await this.#fetchOwnCommit(tip, signal));
    if (this.pushedShares.known && tip === this.#sharesCommit) return isUsable;
    this.#shown = undefined;
    try {
      if (isUsable) this.#shown = { report: readReport(this.#store, tip), time: this.#store.readCommit(tip).time };
      else if (tip !== undefined && this.#store.hasWholeCommit(tip))
        this.pushedShares.noteUnverifiedClaims(readReport(this.#store, tip));
    } catch (err) {
      if (!isUnreadable(err)) throw err;
      this.options.logger.warn({ err, commit: tip }, 'Cannot read the status branch. The next report replaces it');
    }
    this.#sharesCommit = isUsable ? tip : undefined;
    this.pushedShares.update(this.#shown?.report);
    return isUsable;
  }

  /**
   * Fetches the tip of one of our refs. False if the commit is damaged or lacks our signature, and must be replaced.
   */
  async #fetchOwnCommit(commit: Oid, signal: AbortSignal, ref = statusRef(this.options.cluster)): Promise<boolean> {
    try {
      if (!this.#store.hasWholeCommit(commit)) {
        await this.options.remote.fetch(this.#store, { wants: [commit], haves: [] }, signal);
      }
      this.#highestSerial = Math.max(this.#highestSerial, Math.min(this.#serialOf(commit), HIGHEST_SERIAL));
      // Parts of the tip are copied into the next report. Content that someone else wrote must not get our signature.
      const own = this.options.keys?.signing?.().publicKey;
      return !distrust(this.#store.read(commit).data, own === undefined ? undefined : [own]);
    } catch (error) {
      this.#refs.invalidate();
      // If the commit is missing because the ref has moved on, fail and retry: the new tip may record Jobs that have
      // started, and overwriting that record could run them twice.
      if (error instanceof GitError && error.reason === 'MissingObject' && !(await this.#isTip(commit, ref, signal)))
        throw error;
      if (error instanceof GitError && ['Corrupt', 'TooLarge', 'MissingObject'].includes(error.reason)) return false;
      throw error;
    }
  }

  async #isTip(commit: Oid, ref: string, signal: AbortSignal): Promise<boolean> {
    return (await this.options.remote.listRefs([ref], signal)).get(ref) === commit;
  }
}

/** `--once` spends none of the push budget. It keeps a daemon's record of it, because dropping that would take a push. */
function withBudgetOf(shown: Report | undefined, report: Report): Report {
  const fullAt = shown?.pushBudget?.fullAt;
  return fullAt === undefined ? report : { pushBudget: { fullAt }, ...report };
}

/** Each encryption of the same live values gives another ciphertext, which is not worth a push. */
function withShownCiphertexts(report: Report, shown: Report | undefined): Report {
  const liveValues = report.liveValues?.map((ours) => shown?.liveValues?.find(({ id }) => id === ours.id) ?? ours);
  return liveValues ? { ...report, liveValues } : report;
}
