import { messageOf } from '../../api/diagnostics.js';
import type { Report } from '../../api/protocol/report.js';
import type { WorkStamp } from '../../api/protocol/work.js';
import { GitError } from '../../git/errors.js';
import { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { StateError } from '../../state/format.js';
import { distrust, signerOf } from '../../state/trust.js';
import { type WorkSnapshot, readWorkCommit } from '../../state/work-branch.js';
import { reasonToRefuse } from '../acceptance.js';
import type { AgentOptions } from '../options.js';
import { divergesFrom } from './ancestry.js';

export type WorkRefusal = NonNullable<Report['refusal']>;

/** Reads work commits, and keeps the last accepted one for when the remote has nothing better. */
export class WorkFeed {
  readonly #store = new ObjectStore();
  #kept: WorkSnapshot | undefined;

  constructor(private readonly options: AgentOptions) {}

  /** The kept commit, if the cluster's own record vouches for it. Local state may be old, or from another cluster. */
  async restore(accepted: WorkStamp | undefined): Promise<WorkSnapshot | undefined> {
    const { localState, logger, cluster } = this.options;
    try {
      const saved = this.#kept ? undefined : await localState?.load(this.#store);
      if (saved) this.#kept = readWorkCommit(this.#store, saved);
    } catch (error) {
      logger.warn(`Cannot read the saved work commit: ${messageOf(error)}`);
    }
    if (!this.#kept) return undefined;
    if (accepted && !reasonToRefuse(this.#kept.stamp, accepted, { cluster })) return this.#kept;
    logger.info({ commit: this.#kept.commit }, 'The saved work commit is not the one that the cluster last accepted');
    return undefined;
  }

  /** Throws if the commit cannot be fetched, which says nothing about the commit. */
  async read(commit: Oid, accepted: WorkStamp | undefined, signal: AbortSignal): Promise<WorkSnapshot | WorkRefusal> {
    const haves = this.#kept ? [this.#kept.commit] : [];
    this.#store.retain([...haves, commit]);
    if (!this.#store.hasWholeCommit(commit)) {
      await this.options.remote.fetch(this.#store, { wants: [commit], haves }, signal);
    }
    try {
      // Before anything else is parsed.
      const doubt = distrust(this.#store.read(commit).data, this.options.keys?.hub?.());
      if (doubt) return { commit, reason: doubt.reason, message: `${doubt.message}. Check --hub-keys.` };
      const snapshot = readWorkCommit(this.#store, commit, this.#kept);
      const objection = reasonToRefuse(snapshot.stamp, accepted, this.options);
      return objection ? { commit, ...objection } : snapshot;
    } catch (error) {
      if (error instanceof StateError) return { commit, reason: error.reason, message: error.message };
      if (error instanceof GitError) return { commit, reason: 'Malformed', message: error.message };
      throw error;
    }
  }

  /** For a commit that `read` has given. */
  divergesFrom(snapshot: WorkSnapshot, accepted: WorkStamp, signal: AbortSignal): Promise<boolean> {
    return divergesFrom(snapshot, accepted, { store: this.#store, remote: this.options.remote }, signal);
  }

  /** Whether a refusal would be the same now. One for the signature may not be: the hub's keys can be replaced. */
  stillRefuses({ commit, reason }: WorkRefusal): boolean {
    if (reason !== 'UntrustedKey') return true;
    // The attempt to read a later commit drops this one, even if that attempt fails.
    return this.#store.has(commit) && distrust(this.#store.read(commit).data, this.options.keys?.hub?.()) !== undefined;
  }

  /** The text of a signed commit that `read` has given, by which the hub can be shown that it made that decision. */
  proofOf({ commit }: WorkSnapshot): string | undefined {
    const { data } = this.#store.read(commit);
    return 'key' in signerOf(data) ? data.toString() : undefined;
  }

  async save(snapshot: WorkSnapshot): Promise<void> {
    if (this.#kept?.commit === snapshot.commit) return;
    this.#kept = snapshot;
    this.#store.retain([snapshot.commit]);
    try {
      await this.options.localState?.save(this.#store, snapshot.commit);
    } catch (error) {
      this.options.logger.warn(`Cannot save the work commit, so a restart will need the network: ${messageOf(error)}`);
    }
  }
}
