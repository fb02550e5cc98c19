import { type Diagnostic, errorAt } from '../api/diagnostics.js';
import { canonicalJson } from '../base/json.js';
import type { PublicKey } from '../crypto/ssh-keys.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { type CommitKeys, distrust, signerOf } from '../state/trust.js';

/** Answers the hub's questions about signatures: whether to re-sign a commit, and whether to trust a source commit. */
export class Signing {
  /** The key that the ledger and all work branches were last found to be signed with. */
  #allSignedWith: PublicKey | undefined;

  constructor(
    private readonly store: ObjectStore,
    private readonly keys: CommitKeys = {},
  ) {}

  /** Changes whenever the trusted hub keys or source signers do. */
  get id(): string {
    const { hub, source } = this.keys;
    return canonicalJson([hub?.(), source?.()]);
  }

  /**
   * Whether a commit must be rewritten under the current signing key, so that the previous key can be retired. A
   * process re-signs only once for each key that it is given. Otherwise two hubs with different keys, in the middle of
   * a rotation, would keep overwriting each other's commits.
   */
  needsResigning(commit: Oid | undefined): boolean {
    const own = this.keys.signing?.().publicKey;
    if (own === undefined || own === this.#allSignedWith || commit === undefined || !this.store.has(commit))
      return false;
    return distrust(this.store.read(commit).data, [own]) !== undefined;
  }

  /** Call once a step has published everything, with the key that was current when that step began. */
  markAllSigned(key: PublicKey | undefined): void {
    this.#allSignedWith = key;
  }

  /** Whether the ledger is signed but this hub cannot sign. Every agent would refuse the work commits of such a hub. */
  lacksKeyFor(ledger: Oid | undefined): boolean {
    return (
      !this.keys.signing &&
      ledger !== undefined &&
      this.store.has(ledger) &&
      'key' in signerOf(this.store.read(ledger).data)
    );
  }

  /** Returns an error if --source-signers is set, and none of those keys signed the source commit. */
  checkSource(commit: Oid): Diagnostic[] {
    const problem = this.store.has(commit) ? distrust(this.store.read(commit).data, this.keys.source?.()) : undefined;
    return problem
      ? [
          errorAt(
            undefined,
            'UntrustedSource',
            `${problem.message}. Push a commit that one of --source-signers has signed.`,
          ),
        ]
      : [];
  }
}
