import type { RefusalReason } from '../../api/protocol/reasons.js';
import type { Report } from '../../api/protocol/report.js';
import type { WorkStamp } from '../../api/protocol/work.js';
import { sameJson } from '../../base/json.js';
import { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';
import { makeRoomFor } from '../../runtime/collect-garbage.js';
import { StateError, isUnreadable } from '../../state/format.js';
import { distrust, signerOf } from '../../state/trust.js';
import { type WorkSnapshot, readWorkCommit, readWorkStamp } from '../../state/work-branch.js';
import { reasonToRefuse } from '../acceptance.js';
import type { AgentOptions } from '../options.js';
import { commitsBefore, divergesFrom } from './ancestry.js';

export type WorkRefusal = NonNullable<Report['refusal']> & { readonly reason: RefusalReason };

/**
 * Fetches commits from this cluster's work branch, on which the hub publishes the manifests that the cluster must run,
 * and checks each commit's signature, format and origin. It also saves the last accepted commit to disk, so that a
 * restarted agent can keep applying that commit while git is unreachable.
 */
export class WorkFeed {
  readonly #store = new ObjectStore();
  /** The last commit that this agent accepted, or found on disk. */
  #saved: WorkSnapshot | undefined;
  /** The last commit that `read` returned, which a standby has fetched but cannot accept. */
  #fetched: WorkSnapshot | undefined;
  /** The last read of the disk, and the cluster's accepted stamp at that time. */
  #diskRead: { readonly accepted: WorkStamp | undefined; readonly done: Promise<void> } | undefined;
  /** The hub's settings in the last commit that could be parsed, even if it was refused. */
  lastSettings: WorkSnapshot['settings'] | undefined;

  /** `beforeSave` throws unless this agent is the leader, since a standby may share the state directory. */
  constructor(
    private readonly options: AgentOptions,
    private readonly beforeSave?: () => void,
  ) {}

  /** The newest acceptable commit that this agent has read. */
  get newest(): WorkSnapshot | undefined {
    return this.#fetched ?? this.#saved;
  }

  /** Fetches a commit from another repository. Undefined unless the hub wrote it for this cluster. */
  async stampAt(remote: Remote, commit: Oid, signal: AbortSignal): Promise<WorkStamp | undefined> {
    const haves = this.newest ? [this.newest.commit] : [];
    const unpin = this.#store.pin([...haves, commit]);
    try {
      if (!this.#store.hasWholeCommit(commit)) await remote.fetch(this.#store, { wants: [commit], haves }, signal);
      const stamp = this.checkSignature(commit) ? undefined : readWorkStamp(this.#store, commit);
      return stamp?.cluster === this.options.cluster ? stamp : undefined;
    } catch (error) {
      if (error instanceof StateError) return undefined;
      throw error;
    } finally {
      unpin();
    }
  }

  /**
   * Returns a commit that may be enforced without asking git, from memory or from disk. `accepted` is the cluster's own
   * record of the last accepted commit.
   */
  async restore(accepted: WorkStamp | undefined): Promise<WorkSnapshot | undefined> {
    const inMemory = this.#inMemory(accepted);
    if (inMemory) return inMemory;
    // A leader that shares the directory saves each commit before it records the stamp, so one read per stamp is enough.
    if (!this.#diskRead || !sameJson(this.#diskRead.accepted, accepted))
      this.#diskRead = { accepted, done: this.#readDisk(accepted) };
    await this.#diskRead.done;
    return this.#inMemory(accepted);
  }

  #inMemory(accepted: WorkStamp | undefined): WorkSnapshot | undefined {
    if (this.#saved && this.#isCurrent(this.#saved, accepted)) return this.#saved;
    // A fetched commit that is newer than the accepted one must first be checked for a rewind, which needs git.
    return /* mutant: fetched-was-accepted */ sameJson(this.#fetched?.stamp, accepted) ? this.#fetched : undefined;
  }

  /** A state directory may be out of date, or come from another cluster or fleet. */
  #isCurrent({ stamp }: WorkSnapshot, accepted: WorkStamp | undefined): boolean {
    return accepted !== undefined && !reasonToRefuse(stamp, accepted, { cluster: this.options.cluster });
  }

  async #readDisk(accepted: WorkStamp | undefined): Promise<void> {
    const { localState, logger } = this.options;
    const before = this.#saved;
    try {
      const commit = await localState?.load(this.#store);
      if (!commit || this.#saved !== before) return;
      this.#saved = readWorkCommit(this.#store, commit, before, makeRoomFor);
      if (!this.#isCurrent(this.#saved, accepted))
        logger.info(
          { commit },
          'Ignoring the work commit saved on disk, because it is not the last one that this cluster accepted. The agent waits for the work branch instead',
        );
    } catch (error) {
      this.#diskRead = undefined;
      logger.warn({ err: error }, 'Cannot read the saved work commit. The agent waits for the work branch instead');
    }
  }

  /**
   * Fetches a commit, and returns its content or the reason to refuse it. A failed fetch throws, and is not a refusal.
   */
  async read(commit: Oid, accepted: WorkStamp | undefined, signal: AbortSignal): Promise<WorkSnapshot | WorkRefusal> {
    const haves = [...new Set([this.#saved, this.#fetched].flatMap((snapshot) => snapshot?.commit ?? []))];
    this.#store.retain([...haves, commit]);
    if (!this.#store.hasWholeCommit(commit)) {
      makeRoomFor(this.#store.bytes);
      await this.options.remote.fetch(this.#store, { wants: [commit], haves }, signal);
    }
    try {
      // Check the signature first, so that the content of an untrusted commit is never parsed.
      const untrusted = this.checkSignature(commit);
      if (untrusted) return untrusted;
      const snapshot = readWorkCommit(this.#store, commit, this.#fetched ?? this.#saved, makeRoomFor);
      this.lastSettings = snapshot.settings;
      const refusal = reasonToRefuse(snapshot.stamp, accepted, this.options);
      return refusal ? { commit, ...refusal } : (this.#fetched = snapshot);
    } catch (error) {
      if (!isUnreadable(error)) throw error;
      return { commit, reason: error.reason === 'NewerFormat' ? 'NewerFormat' : 'Malformed', message: error.message };
    }
  }

  /** The refusal for a commit that no hub key has signed. A commit from disk is enforced without this check. */
  checkSignature(commit: Oid): WorkRefusal | undefined {
    // A commit leaves the store only for a later one, which has passed this check.
    if (!this.#store.has(commit)) return undefined;
    const problem = distrust(this.#store.read(commit).data, this.options.keys?.hub?.());
    return problem && { commit, reason: problem.reason, message: `${problem.message}. Check the agent's --hub-keys.` };
  }

  /** Whether a commit that `read` has returned does not descend from the accepted one. */
  divergesFrom(snapshot: WorkSnapshot, accepted: WorkStamp, signal: AbortSignal): Promise<boolean> {
    return divergesFrom(snapshot, accepted, { store: this.#store, remote: this.options.remote }, signal);
  }

  /** The commits before the last accepted one, newest first. Each is fetched only when it is asked for. */
  async *history(signal: AbortSignal): AsyncIterable<WorkSnapshot> {
    if (this.#saved) yield* commitsBefore(this.#saved, { store: this.#store, remote: this.options.remote }, signal);
  }

  /**
   * Whether the commit would still be refused. Only `UntrustedKey` can change, since the file of hub keys can be
   * replaced.
   */
  stillRefuses({ commit, reason }: WorkRefusal): boolean {
    if (reason !== 'UntrustedKey') return true;
    // The commit may be gone from the store: trying to read a later commit evicts it, even if that fetch fails. Return
    // false then, so that the caller fetches and checks it again.
    return this.#store.has(commit) && this.checkSignature(commit) !== undefined;
  }

  /**
   * The text of a commit that `read` has returned, if it is signed. With it the agent can later prove to a hub that was
   * restored from a backup that the hub had made this decision.
   */
  proofOf({ commit }: WorkSnapshot): string | undefined {
    const { data } = this.#store.read(commit);
    return 'key' in signerOf(data) ? data.toString() : undefined;
  }

  async save(snapshot: WorkSnapshot): Promise<void> {
    if (this.#saved?.commit === snapshot.commit) return;
    /* mutant: only-the-leader-saves */ this.beforeSave?.();
    this.#saved = snapshot;
    this.#fetched = undefined;
    this.#store.retain([snapshot.commit]);
    makeRoomFor(this.#store.bytes);
    try {
      await this.options.localState?.save(this.#store, snapshot.commit);
    } catch (error) {
      this.options.logger.warn({ err: error }, 'Cannot save the work commit, so a restart will need the network');
    }
  }
}
