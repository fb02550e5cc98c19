import type { Report } from '../../api/protocol/report.js';
import type { ClusterStatus } from '../../api/source/cluster.js';
import { GitError } from '../../git/errors.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { RefUpdate } from '../../git/remote.js';
import { StateError } from '../../state/format.js';
import { writeHeartbeat } from '../../state/heartbeat.js';
import { heartbeatRef, statusRef } from '../../state/refs.js';
import { HIGHEST_SERIAL, readCommitOrder } from '../../state/serial.js';
import { readReport, writeReportTree, writeStatusCommit } from '../../state/status-branch.js';
import { distrust, signingStore } from '../../state/trust.js';
import type { ListedShares, PushedShares } from '../handlers/jobs/pushed-shares.js';
import type { AgentOptions } from '../options.js';
import { OwnRefs } from './own-refs.js';
import { type ReportSchedule, isUrgent } from './schedule.js';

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
  /**
   * Each status and heartbeat commit has a rising serial number. This is the highest that the agent has written or
   * found on its refs, even in a commit signed with an earlier key. New commits must exceed it, because the hub treats
   * a commit with a lower serial than it has seen as a replay.
   */
  #highestSerial = 0;
  /** The serial of the status commit that holds our latest report. Heartbeats refer to it. */
  #reportSerial: number | undefined;

  /** `beforePush` throws if the agent may no longer push. */
  constructor(
    private readonly options: AgentOptions,
    private readonly pushedShares: PushedShares,
    beforePush: () => void,
  ) {
    this.#store = signingStore(options.keys);
    this.#refs = new OwnRefs(options, this.#store, beforePush);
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

  /** The cluster's status as the status branch shows it, if the branch can be read. */
  async status(signal: AbortSignal): Promise<ClusterStatus | undefined> {
    const tip = (await this.#refs.tips(signal)).get(statusRef(this.options.cluster));
    return tip !== undefined && (await this.#fetchOwnCommit(tip, signal)) ? this.#reportIn(tip)?.status : undefined;
  }

  /**
   * Makes the status branch show this report, merged with the Job statuses that are already there. Returns whether that
   * took a push. If the `schedule` gives each agent its own time slots ("turns"), a report that is not urgent waits for
   * this agent's turn, and a heartbeat goes in the same push.
   */
  async report(
    ours: Report,
    listed: ListedShares | undefined,
    signal: AbortSignal,
    schedule?: ReportSchedule,
  ): Promise<boolean> {
    const { cluster, clock } = this.options;
    const startedAt = clock.elapsed();
    const withHeartbeat = schedule?.takesTurns === true && this.#refs.canPushTogether;
    let report = ours;
    let isWaitingForTurn = false;

    const nextCommit = async (previous: Oid | undefined): Promise<Oid | undefined> => {
      const shown = (await this.#readTip(previous, signal)) ? previous : undefined;
      report = this.pushedShares.mergeInto(ours, listed);
      const tree = writeReportTree(this.#store, report);
      if (shown && this.#store.readCommit(shown).tree === tree) {
        this.#reportSerial = this.#serialOf(shown);
        return undefined;
      }
      isWaitingForTurn = schedule?.requestTurn() === false && !isUrgent(this.#reportIn(shown), report);
      if (isWaitingForTurn) return undefined;
      return writeStatusCommit(this.#store, { tree, cluster, previous, serial: this.#nextSerial(), now: clock.now() });
    };
    const [status, heartbeat] = await this.#refs.compareAndSwap(signal, async (tips) => {
      if (withHeartbeat) await this.#fetchLastHeartbeat(tips, signal);
      const from = tips.get(statusRef(cluster));
      const to = await nextCommit(from);
      if (to === undefined || to === from) return [];
      const update = { ref: statusRef(cluster), from, to };
      return withHeartbeat ? [update, this.#heartbeatUpdate(tips, this.#serialOf(to))] : [update];
    });

    if (!isWaitingForTurn) schedule?.reportPushed();
    if (!status?.to) return false;
    this.#sharesCommit = status.to;
    this.#reportSerial = this.#serialOf(status.to);
    this.pushedShares.update(report);
    if (heartbeat) schedule?.heartbeatPushed(startedAt);
    return true;
  }

  /** Returns false if nothing was pushed, because the work branch is missing. */
  async heartbeat(signal: AbortSignal): Promise<boolean> {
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

  #reportIn(commit: Oid | undefined): Report | undefined {
    try {
      return commit === undefined ? undefined : readReport(this.#store, commit);
    } catch (error) {
      if (error instanceof StateError || error instanceof GitError) return undefined;
      throw error;
    }
  }

  /** Fetches the tip of the status branch, and updates `pushedShares`. False if the tip is missing or not usable. */
  async #readTip(tip: Oid | undefined, signal: AbortSignal): Promise<boolean> {
    const isUsable = tip !== undefined && (await this.#fetchOwnCommit(tip, signal));
    if (this.pushedShares.known && tip === this.#sharesCommit) return isUsable;
    let report;
    try {
      if (isUsable) report = readReport(this.#store, tip);
      else if (tip !== undefined && this.#store.hasWholeCommit(tip))
        this.pushedShares.noteUnverifiedClaims(readReport(this.#store, tip));
    } catch (err) {
      if (!(err instanceof StateError || err instanceof GitError)) throw err;
      this.options.logger.warn({ err, commit: tip }, 'Cannot read the status branch. The next report replaces it');
    }
    this.#sharesCommit = isUsable ? tip : undefined;
    this.pushedShares.update(report);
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
