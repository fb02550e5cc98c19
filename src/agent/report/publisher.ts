import type { Report } from '../../api/protocol/report.js';
import type { ClusterStatus } from '../../api/source/cluster.js';
import { GitError } from '../../git/errors.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { RefUpdate } from '../../git/remote.js';
import { asFastForward } from '../../state/commits.js';
import { StateError } from '../../state/format.js';
import { writeHeartbeat } from '../../state/heartbeat.js';
import { isStaleRefusal, withNextStep } from '../../state/push-refusals.js';
import { heartbeatRef, statusRef, workRef } from '../../state/refs.js';
import { HIGHEST_SERIAL, readCommitOrder } from '../../state/serial.js';
import { readReport, writeReportTree, writeStatusCommit } from '../../state/status-branch.js';
import { distrust, signingStore } from '../../state/trust.js';
import type { ListedShares, PushedShares } from '../handlers/jobs/pushed-shares.js';
import type { AgentOptions } from '../options.js';
import { type ReportSchedule, isUrgent } from './schedule.js';

const ATTEMPTS = 3;
/** How long reports go without a heartbeat, after the host has refused the two together and taken the report alone. */
const APART_MS = 3_600_000;

/** What a poll asks for. The heartbeat would take it over 1 KB, and if that ref has moved, the next beat finds out. */
export function refsOf(cluster: string): string[] {
  return [workRef(cluster), statusRef(cluster)];
}

const ownRefs = (cluster: string): string[] => [...refsOf(cluster), heartbeatRef(cluster)];

/** Writes a cluster's status branch and heartbeat. One call at a time. */
export class StatusPublisher {
  readonly #store: ObjectStore;
  /** As we believe them to be. Unknown at first, and after any push that did not plainly succeed. */
  #refs: Map<string, Oid> | undefined;
  #doubted = false;
  /** The status commit whose slots `slots` holds. */
  #learnt: Oid | undefined;
  /** The highest that we have written, or found on our refs. One from before a change of keys counts too. */
  #serial = 0;
  /** The serial of the status commit that last showed our report. */
  #reported: number | undefined;
  #apartUntil = -Infinity;

  constructor(
    private readonly options: AgentOptions,
    private readonly slots: PushedShares,
    private readonly beforePush: () => void,
  ) {
    this.#store = signingStore(options.keys);
  }

  /** Whether a listing of the refs disagrees with us. It may predate our last push, so it only makes us read again. */
  compare(listed: ReadonlyMap<string, Oid>): boolean {
    const { cluster } = this.options;
    const known = this.#refs;
    const agrees =
      known?.has(workRef(cluster)) === listed.has(workRef(cluster)) &&
      known.get(statusRef(cluster)) === listed.get(statusRef(cluster));
    this.#doubted ||= !agrees;
    return !agrees;
  }

  /** Reads the slots on the status branch, and pushes nothing. */
  async readShares(signal: AbortSignal): Promise<void> {
    await this.#swap(statusRef(this.options.cluster), signal, (tip) => this.#read(tip, signal).then(() => undefined));
  }

  /**
   * Makes the status branch show this report, with the slots that it already has. True if that took a push. Where
   * `turns` are taken it waits for one, unless it is urgent, and brings a heartbeat along.
   */
  async report(
    ours: Report,
    listed: ListedShares | undefined,
    signal: AbortSignal,
    turns?: ReportSchedule,
  ): Promise<boolean> {
    const { cluster, clock } = this.options;
    const startedAt = clock.elapsed();
    const withHeartbeat = turns?.takesTurns === true && startedAt >= this.#apartUntil;
    let report = ours;
    let isWaiting = false;
    const next = async (previous: Oid | undefined): Promise<Oid | undefined> => {
      const shown = (await this.#read(previous, signal)) ? previous : undefined;
      report = this.slots.mergeInto(ours, listed);
      const tree = writeReportTree(this.#store, report);
      if (shown && this.#store.readCommit(shown).tree === tree)
        return void (this.#reported = readCommitOrder(this.#store, shown).serial);
      isWaiting = turns?.requestTurn() === false && !isUrgent(this.#reportIn(shown), report);
      if (isWaiting) return undefined;
      const serial = this.#nextSerial();
      return writeStatusCommit(this.#store, { tree, cluster, previous, now: clock.now(), serial });
    };
    const [status, heartbeat] = await this.#swap(statusRef(cluster), signal, next, withHeartbeat);
    if (!isWaiting) turns?.reportPushed();
    if (!status?.to) return false;
    this.#learnt = status.to;
    this.#reported = readCommitOrder(this.#store, status.to).serial;
    this.slots.update(report);
    if (heartbeat) turns?.heartbeatPushed(startedAt);
    return true;
  }

  /** What the status branch says of the cluster, if it can be read. */
  async status(signal: AbortSignal): Promise<ClusterStatus | undefined> {
    const tip = (await this.#currentRefs(signal)).get(statusRef(this.options.cluster));
    return tip !== undefined && (await this.#obtain(tip, signal)) ? this.#reportIn(tip)?.status : undefined;
  }

  #reportIn(commit: Oid | undefined): Report | undefined {
    try {
      return commit === undefined ? undefined : readReport(this.#store, commit);
    } catch (error) {
      if (error instanceof StateError || error instanceof GitError) return undefined;
      throw error;
    }
  }

  async heartbeat(signal: AbortSignal): Promise<boolean> {
    const next = async (tip: Oid | undefined): Promise<Oid> => {
      if (tip !== undefined) await this.#obtain(tip, signal, heartbeatRef(this.options.cluster));
      return this.#writeHeartbeat(tip, this.#reported);
    };
    return (await this.#swap(heartbeatRef(this.options.cluster), signal, next)).length > 0;
  }

  #writeHeartbeat(tip: Oid | undefined, report: number | undefined): Oid {
    const { cluster, clock } = this.options;
    return writeHeartbeat(this.#store, cluster, clock.now(), { tip, serial: this.#nextSerial(), report });
  }

  #nextSerial(): number {
    return (this.#serial = Math.max(Math.floor(this.options.clock.now()), this.#serial + 1));
  }

  async #currentRefs(signal: AbortSignal): Promise<Map<string, Oid>> {
    const { remote, cluster } = this.options;
    if (this.#doubted) this.#refs = undefined;
    this.#doubted = false;
    return (this.#refs ??= await remote.listRefs(ownRefs(cluster), signal));
  }

  /** Gives the updates that landed: that of `ref`, and then the heartbeat's if it went along. */
  async #swap(
    ref: string,
    signal: AbortSignal,
    next: (tip: Oid | undefined) => Promise<Oid | undefined>,
    withHeartbeat = false,
  ): Promise<readonly RefUpdate[]> {
    const { remote, cluster } = this.options;
    const beat = heartbeatRef(cluster);
    let mayAdapt = true;
    for (let attempt = 1; ; attempt++) {
      const refs = await this.#currentRefs(signal);
      // The hub removes the refs of a cluster that left, and we must not bring them back. Nor may ours be the first
      // branch of a repository, which would make it the default one.
      if (!refs.has(workRef(cluster))) return [];
      this.#store.retain(refs.values());
      const [from, lastBeat] = [refs.get(ref), refs.get(beat)];
      if (withHeartbeat && lastBeat !== undefined) await this.#obtain(lastBeat, signal, beat);
      const to = await next(from);
      if (to === undefined || to === from) return [];

      const updates: RefUpdate[] = [{ ref, from, to }];
      if (withHeartbeat)
        updates.push({
          ref: beat,
          from: lastBeat,
          to: this.#writeHeartbeat(lastBeat, readCommitOrder(this.#store, to).serial),
        });
      const { landed, refusals } = await this.#push(updates, mayAdapt, signal);
      if (landed.length > 0) {
        for (const update of landed) refs.set(update.ref, update.to ?? to);
        this.#refs = refs;
        return landed;
      }
      mayAdapt &&= refusals.some(({ reason }) => isStaleRefusal(reason));
      const said = refusals.map((refusal) => `${refusal.ref}: ${refusal.reason}`).join(', and to ');
      if (attempt === ATTEMPTS) throw new Error(`${remote.url} refused the push to ${withNextStep(said)}`);
    }
  }

  /** With `mayAdapt`, a push that a rule may have refused is made again: the report alone, and then as a fast-forward. */
  async #push(
    updates: readonly RefUpdate[],
    mayAdapt: boolean,
    signal: AbortSignal,
  ): Promise<{ landed: readonly RefUpdate[]; refusals: { ref: string; reason: string }[] }> {
    const { remote, clock } = this.options;
    const [first, heartbeat] = updates;
    this.beforePush();
    this.#refs = undefined;
    // Atomic, or the heartbeat could vouch for a report that was refused.
    const results = await remote.push(
      this.#store,
      { updates, atomic: heartbeat !== undefined, isPolled: true },
      signal,
    );
    const refusals = [...results].flatMap(([ref, result]) => (result.ok ? [] : { ref, reason: result.reason }));
    // A host without atomic pushes may take the report, and refuse the heartbeat that follows it.
    if (first && results.get(first.ref)?.ok)
      return { landed: updates.filter(({ ref }) => results.get(ref)?.ok), refusals };
    const isRule = mayAdapt && !refusals.some(({ reason }) => isStaleRefusal(reason));
    const adapted = isRule && first && (heartbeat ? first : asFastForward(this.#store, first));
    if (!adapted) return { landed: [], refusals };
    const outcome = await this.#push([adapted], true, signal);
    if (heartbeat && outcome.landed.length > 0) this.#apartUntil = clock.elapsed() + APART_MS;
    return outcome;
  }

  /** Fetches a tip and learns its slots. False if there is no commit to be had. */
  async #read(tip: Oid | undefined, signal: AbortSignal): Promise<boolean> {
    const readable = tip !== undefined && (await this.#obtain(tip, signal));
    if (this.slots.known && tip === this.#learnt) return readable;
    let report;
    try {
      if (readable) report = readReport(this.#store, tip);
      else if (tip !== undefined && this.#store.hasWholeCommit(tip))
        this.slots.noteUnverifiedClaims(readReport(this.#store, tip));
    } catch (error) {
      if (!(error instanceof StateError || error instanceof GitError)) throw error;
      this.options.logger.warn(`Cannot read the status branch, and will replace it: ${error.message}`);
    }
    this.#learnt = readable ? tip : undefined;
    this.slots.update(report);
    return readable;
  }

  /** False if someone has put something there that we cannot read, or did not sign. It is then replaced. */
  async #obtain(commit: Oid, signal: AbortSignal, ref = statusRef(this.options.cluster)): Promise<boolean> {
    try {
      if (!this.#store.hasWholeCommit(commit)) {
        await this.options.remote.fetch(this.#store, { wants: [commit], haves: [] }, signal);
      }
      const { serial } = readCommitOrder(this.#store, commit);
      this.#serial = Math.max(this.#serial, Math.min(serial, HIGHEST_SERIAL));
      // What another has written there must not come back out under our signature.
      const own = this.options.keys?.signing?.().publicKey;
      return !distrust(this.#store.read(commit).data, own === undefined ? undefined : [own]);
    } catch (error) {
      this.#doubted = true;
      // The branch has moved on since it was listed, and its slots are still to be read.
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
