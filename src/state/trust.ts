import type { PublicKey, SigningKey } from '../crypto/ssh-keys.js';
import { signPayload, signerOfPayload } from '../crypto/ssh-signature.js';
import { type Committer, ObjectStore } from '../git/object-store.js';
import type { Commit, Oid } from '../git/objects/codec.js';
import { splitSignature } from '../git/objects/signature.js';

/**
 * The keys that a process signs and verifies commits with. They are functions, so that a key file can be replaced
 * without a restart.
 */
export interface CommitKeys {
  /** The private key for this process's commits. Without it, they are unsigned. */
  readonly signing?: () => SigningKey;
  /** The author name and email on this process's commits. */
  readonly committer?: Committer;
  /** The hub's public keys. If given, ledger and work commits must be signed by one of them. */
  readonly hub?: () => readonly PublicKey[];
  /** If given, the tip of the source branch must be signed by one of these. */
  readonly source?: () => readonly PublicKey[];
}

/** An object store that signs every commit written to it, if there is a signing key. */
export function signingStore({ signing, committer }: CommitKeys = {}): ObjectStore {
  return signing ? new SigningStore(signing, committer) : new ObjectStore(undefined, committer);
}

/**
 * Signs each commit that it writes, and enters the key in the cache of `signerOf`, so that the process need not verify
 * its own signatures. Verifying a thousand commits would cost the hub 0.2 s.
 */
class SigningStore extends ObjectStore {
  readonly #lastUsed: { key?: PublicKey };

  constructor(signing: () => SigningKey, committer: Committer | undefined) {
    const lastUsed: { key?: PublicKey } = {};
    super((payload) => {
      const key = signing();
      lastUsed.key = key.publicKey;
      return signPayload(payload, key);
    }, committer);
    this.#lastUsed = lastUsed;
  }

  override writeCommit(commit: Commit): Oid {
    const oid = super.writeCommit(commit);
    if (this.#lastUsed.key) signers.set(this.read(oid).data, { key: this.#lastUsed.key });
    return oid;
  }
}

/** The key that signed a commit, or why there is none. */
export type Signer = { readonly key: PublicKey } | { readonly fault: 'Unsigned' | 'BadSignature' };

const signers = new WeakMap<Buffer, Signer>();

/** Verifies a commit's signature. Pass the buffer that `store.read` returns: results are cached by its identity. */
export function signerOf(commit: Buffer): Signer {
  let signer = signers.get(commit);
  if (!signer) {
    const signed = splitSignature(commit);
    const key = signed && signerOfPayload(signed.payload, signed.signature);
    signers.set(commit, (signer = key ? { key } : { fault: signed ? 'BadSignature' : 'Unsigned' }));
  }
  return signer;
}

export interface SignatureProblem {
  readonly reason: 'Unsigned' | 'BadSignature' | 'UntrustedKey';
  readonly message: string;
}

/** Returns the problem if the commit is not signed by one of `keys`. If `keys` is undefined, every commit passes. */
export function distrust(commit: Buffer, keys: readonly PublicKey[] | undefined): SignatureProblem | undefined {
  if (!keys) return undefined;
  const signer = signerOf(commit);
  if ('key' in signer)
    return keys.includes(signer.key)
      ? undefined
      : { reason: 'UntrustedKey', message: `The commit is signed by a key that is not listed: ${signer.key}` };
  const message =
    signer.fault === 'Unsigned'
      ? 'The commit is not signed'
      : "The commit's signature is not a valid SSH Ed25519 signature";
  return { reason: signer.fault, message };
}
