import type { RefusalReason } from '../../api/protocol/reasons.js';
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

export type WorkRefusal = NonNullable<Report['refusal']> & { readonly reason: RefusalReason };

/**
 * Fetches commits from this cluster's work branch, on which the hub publishes the manifests that the cluster must run,
 * and checks each commit's signature, format and origin. It also saves the last accepted commit to disk, so that a
 * restarted agent can keep applying that commit while git is unreachable.
 */
export class WorkFeed {
  readonly #store = new ObjectStore();
  #saved: WorkSnapshot | undefined;

  constructor(private readonly options: AgentOptions) {}

  /**
   * Returns the saved work commit, but only if it is for the same fleet and cluster as `accepted` and is not older.
   * `accepted` is the cluster's own record of the last accepted commit. The check is needed because a state directory
   * may be out of date, or come from another cluster.
   */
  async restore(accepted: WorkStamp | undefined): Promise<WorkSnapshot | undefined> {
    const { localState, logger, cluster } = this.options;
    try {
      const onDisk = this.#saved ? undefined : await localState?.load(this.#store);
      if (onDisk) this.#saved = readWorkCommit(this.#store, onDisk);
    } catch (error) {
      logger.warn({ err: error }, 'Cannot read the saved work commit. The agent waits for the work branch instead');
    }
    if (!this.#saved) return undefined;
    if (accepted && !reasonToRefuse(this.#saved.stamp, accepted, { cluster })) return this.#saved;
    logger.info(
      { commit: this.#saved.commit },
      'Ignoring the work commit saved on disk, because it is not the last one that this cluster accepted. The agent waits for the work branch instead',
    );
    return undefined;
  }

  /**
   * Fetches a commit, and returns its content or the reason to refuse it. A failed fetch throws, and is not a refusal.
   */
  async read(commit: Oid, accepted: WorkStamp | undefined, signal: AbortSignal): Promise<WorkSnapshot | WorkRefusal> {
    const haves = this.#saved ? [this.#saved.commit] : [];
    this.#store.retain([...haves, commit]);
    if (!this.#store.hasWholeCommit(commit)) {
      await this.options.remote.fetch(this.#store, { wants: [commit], haves }, signal);
    }
    try {
      // Check the signature first, so that the content of an untrusted commit is never parsed.
      const signatureProblem = distrust(this.#store.read(commit).data, this.options.keys?.hub?.());
      if (signatureProblem)
        return {
          commit,
          reason: signatureProblem.reason,
          message: `${signatureProblem.message}. Check the agent's --hub-keys.`,
        };
      const snapshot = readWorkCommit(this.#store, commit, this.#saved);
      const refusal = reasonToRefuse(snapshot.stamp, accepted, this.options);
      return refusal ? { commit, ...refusal } : snapshot;
    } catch (error) {
      if (!(error instanceof StateError || error instanceof GitError)) throw error;
      return { commit, reason: error.reason === 'NewerFormat' ? 'NewerFormat' : 'Malformed', message: error.message };
    }
  }

  /** Whether a commit that `read` has returned does not descend from the accepted one. */
  divergesFrom(snapshot: WorkSnapshot, accepted: WorkStamp, signal: AbortSignal): Promise<boolean> {
    return divergesFrom(snapshot, accepted, { store: this.#store, remote: this.options.remote }, signal);
  }

  /**
   * Whether the commit would still be refused. Only `UntrustedKey` can change, since the file of hub keys can be
   * replaced.
   */
  stillRefuses({ commit, reason }: WorkRefusal): boolean {
    if (reason !== 'UntrustedKey') return true;
    // The commit may be gone from the store: trying to read a later commit evicts it, even if that fetch fails. Return
    // false then, so that the caller fetches and checks it again.
    return this.#store.has(commit) && distrust(this.#store.read(commit).data, this.options.keys?.hub?.()) !== undefined;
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
    this.#saved = snapshot;
    this.#store.retain([snapshot.commit]);
    try {
      await this.options.localState?.save(this.#store, snapshot.commit);
    } catch (error) {
      this.options.logger.warn({ err: error }, 'Cannot save the work commit, so a restart will need the network');
    }
  }
}
