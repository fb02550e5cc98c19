import type { Ledger } from '../../api/ledger/ledger.js';
import { GitError } from '../../git/errors.js';
import { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';
import { StateError } from '../../state/format.js';
import { readLedger } from '../../state/ledger-branch.js';
import { type PastDecision, describeDecision } from './describe-decision.js';

const MAX_DECISIONS = 20;

interface LogEntry {
  readonly decision: PastDecision;
  readonly parent?: Oid;
}

/**
 * Reads the ledger's most recent decisions from its git history. Each commit is fetched only once, as a delta against a
 * commit that is already here.
 */
export class DecisionLog {
  readonly #store = new ObjectStore();
  #known = new Map<Oid, LogEntry>();
  #tip?: Oid;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(readonly remote: Remote) {}

  /** The decisions up to `tip`, newest first. Calls run one at a time, because they share an object store. */
  recent(tip: Oid, signal?: AbortSignal): Promise<PastDecision[]> {
    const result = this.#queue.then(() => this.#walk(tip, signal));
    this.#queue = result.catch(() => undefined);
    return result;
  }

  async #walk(tip: Oid, signal?: AbortSignal): Promise<PastDecision[]> {
    const walked = new Map<Oid, LogEntry>();
    let last: { commit: Oid; ledger: Ledger } | undefined;
    const read = async (commit: Oid): Promise<Ledger> => {
      if (last?.commit === commit) return last.ledger;
      await this.remote.fetch(
        this.#store,
        { wants: [commit], haves: [last?.commit ?? this.#tip ?? []].flat() },
        signal,
      );
      last = { commit, ledger: readLedger(this.#store, commit) };
      return last.ledger;
    };
    try {
      for (let commit: Oid | undefined = tip; commit !== undefined && walked.size < MAX_DECISIONS;) {
        const entry: LogEntry = this.#known.get(commit) ?? (await this.#readEntry(commit, read));
        walked.set(commit, entry);
        commit = entry.parent;
      }
    } catch (error) {
      // A commit that cannot be parsed, or that the host refuses to send, ends the history. Show the decisions read so
      // far, if there are any.
      const ended = error instanceof StateError || (error instanceof GitError && error.reason !== 'Unreachable');
      if (!ended || walked.size === 0) throw error;
    }
    this.#known = walked;
    if (this.#store.has(tip)) this.#store.retain([(this.#tip = tip)]);
    return [...walked.values()].map(({ decision }) => decision);
  }

  async #readEntry(commit: Oid, read: (commit: Oid) => Promise<Ledger>): Promise<LogEntry> {
    const after = await read(commit);
    const { parents, time } = this.#store.readCommit(commit);
    const [parent] = parents;
    const before = parent === undefined ? undefined : await read(parent);
    return { parent, decision: describeDecision(before, after, time) };
  }
}
