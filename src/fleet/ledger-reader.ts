import type { Ledger } from '../api/ledger/ledger.js';
import { GitError } from '../git/errors.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { StateError } from '../state/format.js';
import { readLedger } from '../state/ledger-branch.js';
import { type CommitKeys, distrust } from '../state/trust.js';
import type { FleetState } from './fleet-state.js';

export interface LedgerTrust {
  /** If `keys.hub` is set (the hub's own key and --hub-keys), one of those keys must have signed a ledger commit. */
  readonly keys?: CommitKeys;
  /** A ledger commit that is accepted whoever signed it (--trust-ledger). */
  readonly trustedLedger?: Oid;
}

/** Verifies and parses ledger commits, and caches the last one. */
export class LedgerReader {
  #last?: { readonly commit: Oid; readonly ledger: Ledger };

  constructor(
    private readonly store: ObjectStore,
    private readonly trust: LedgerTrust,
  ) {}

  /** The last ledger that was parsed or cached. It stays available while a later commit is unreadable. */
  get last(): { readonly commit: Oid; readonly ledger: Ledger } | undefined {
    return this.#last;
  }

  cache(commit: Oid, ledger: Ledger): void {
    this.#last = { commit, ledger };
  }

  /** Returns neither a ledger nor an error if the ledger branch does not exist. */
  read(commit: Oid | undefined, unfetchable: ReadonlyMap<Oid, GitError>): Pick<FleetState, 'ledger' | 'ledgerError'> {
    if (commit === undefined) return {};
    const fetchError = unfetchable.get(commit);
    if (fetchError) return malformed(fetchError);
    const { keys, trustedLedger } = this.trust;
    const problem = commit === trustedLedger ? undefined : distrust(this.store.read(commit).data, keys?.hub?.());
    if (problem) return { ledgerError: new StateError('Untrusted', problem.message) };
    try {
      if (this.#last?.commit !== commit) this.cache(commit, readLedger(this.store, commit));
      return { ledger: this.#last?.ledger };
    } catch (error) {
      if (error instanceof StateError) return { ledgerError: error };
      if (error instanceof GitError) return malformed(error);
      throw error;
    }
  }
}

function malformed(cause: GitError): { ledgerError: StateError } {
  return { ledgerError: new StateError('Malformed', cause.message, { cause }) };
}
