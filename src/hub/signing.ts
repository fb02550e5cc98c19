import { type Diagnostic, errorAt } from '../api/diagnostics.js';
import { canonicalJson } from '../base/json.js';
import type { PublicKey } from '../crypto/ssh-keys.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { type CommitKeys, distrust, signerOf } from '../state/trust.js';

/** The hub's own use of its keys. */
export class Signing {
  /** The key with which everything has been found signed. */
  #settledOn: PublicKey | undefined;

  constructor(
    private readonly store: ObjectStore,
    private readonly keys: CommitKeys = {},
  ) {}

  /** Differs whenever a key file has changed. */
  get id(): string {
    const { hub, source } = this.keys;
    return canonicalJson([hub?.(), source?.()]);
  }

  /**
   * Whether a commit must be made again, so that the key before can be dropped. That is done once for each key that
   * this process is given, or two hubs in the middle of a rotation would undo each other for ever.
   */
  needsResigning(commit: Oid | undefined): boolean {
    const own = this.keys.signing?.().publicKey;
    if (own === undefined || own === this.#settledOn || commit === undefined || !this.store.has(commit)) return false;
    return distrust(this.store.read(commit).data, [own]) !== undefined;
  }

  /** Call with the key that a step began with, once the step has published everything. */
  markAllSigned(key: PublicKey | undefined): void {
    this.#settledOn = key;
  }

  /** A hub without a key would write work commits that every agent refuses. */
  lacksKeyFor(ledger: Oid | undefined): boolean {
    return (
      !this.keys.signing &&
      ledger !== undefined &&
      this.store.has(ledger) &&
      'key' in signerOf(this.store.read(ledger).data)
    );
  }

  checkSource(commit: Oid): Diagnostic[] {
    const doubt = this.store.has(commit) ? distrust(this.store.read(commit).data, this.keys.source?.()) : undefined;
    return doubt
      ? [
          errorAt(
            undefined,
            'UntrustedSource',
            `${doubt.message}. Push a commit that one of --source-signers has signed.`,
          ),
        ]
      : [];
  }
}
