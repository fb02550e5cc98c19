import type { GitError } from '../git/errors.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { StateError } from '../state/format.js';
import {
  type ClusterCommits,
  type StateStamp,
  StateTreeReader,
  allCommits,
  readStateStamp,
} from '../state/state-branch.js';
import { type CommitKeys, distrust } from '../state/trust.js';

/** One commit of `gitmada/state`. */
export interface StateBranch {
  /** Absent if the branch does not exist. */
  readonly commit?: Oid;
  /** Absent unless the commit can be read, and a trusted hub wrote it. */
  readonly stamp?: StateStamp;
  /**
   * These are read from an untrusted commit too, as after a change of the hub's key. Each has its own signature, which
   * is checked like that of any work or status branch.
   */
  readonly clusters: ReadonlyMap<string, ClusterCommits>;
  readonly error?: StateError;
}

const MISSING: StateBranch = { clusters: new Map() };

/** Verifies and parses commits of `gitmada/state`. The clusters' commits in the last one stay in the store. */
export class StateBranchReader {
  readonly #trees = new StateTreeReader();
  #last = MISSING;
  #unpin?: () => void;

  constructor(
    private readonly store: ObjectStore,
    private readonly keys: CommitKeys | undefined,
  ) {}

  get last(): StateBranch {
    return this.#last;
  }

  cache(branch: StateBranch): void {
    this.#last = branch;
    this.#unpin?.();
    this.#unpin = this.store.pin([...branch.clusters.values()].flatMap(allCommits));
  }

  read(commit: Oid | undefined, unfetchable: ReadonlyMap<Oid, GitError>): StateBranch {
    if (commit !== this.#last.commit) this.cache(commit === undefined ? MISSING : this.#parse(commit, unfetchable));
    return this.#last;
  }

  #parse(commit: Oid, unfetchable: ReadonlyMap<Oid, GitError>): StateBranch {
    const fetchError = unfetchable.get(commit);
    if (fetchError) return { ...MISSING, commit, error: new StateError('Malformed', fetchError.message) };
    const problem = distrust(this.store.read(commit).data, this.keys?.hub?.());
    const untrusted = problem && new StateError('Untrusted', problem.message);
    try {
      const clusters = this.#trees.read(this.store, commit);
      return {
        commit,
        clusters,
        ...(untrusted ? { error: untrusted } : { stamp: readStateStamp(this.store, commit) }),
      };
    } catch (error) {
      // A forged commit that claims a newer format must not stop the hub.
      if (error instanceof StateError) return { ...MISSING, commit, error: untrusted ?? error };
      throw error;
    }
  }
}
