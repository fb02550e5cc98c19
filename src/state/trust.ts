import type { PublicKey, SigningKey } from '../crypto/ssh-keys.js';
import { signPayload, signerOfPayload } from '../crypto/ssh-signature.js';
import { type Committer, ObjectStore } from '../git/object-store.js';
import type { Commit, Oid } from '../git/objects/codec.js';
import { splitSignature } from '../git/objects/signature.js';

/** A process's keys. Each is asked for when it is needed, so that it can be replaced without a restart. */
export interface CommitKeys {
  /** Without it, this process's commits are unsigned. */
  readonly signing?: () => SigningKey;
  /** The name and address on this process's commits. */
  readonly committer?: Committer;
  /** The hub's keys. Without them, a ledger or work commit need not be signed. */
  readonly hub?: () => readonly PublicKey[];
  /** If given, the tip of the source branch must be signed by one of these. */
  readonly source?: () => readonly PublicKey[];
}

/** A store in which every commit that is written is signed. */
export function signingStore({ signing, committer }: CommitKeys = {}): ObjectStore {
  return signing ? new SigningStore(signing, committer) : new ObjectStore(undefined, committer);
}

/** It knows who signed what it wrote. To verify a thousand of its own commits would take the hub 0.2 s. */
class SigningStore extends ObjectStore {
  readonly #used: { key?: PublicKey };

  constructor(signing: () => SigningKey, committer: Committer | undefined) {
    const used: { key?: PublicKey } = {};
    super((payload) => {
      const key = signing();
      used.key = key.publicKey;
      return signPayload(payload, key);
    }, committer);
    this.#used = used;
  }

  override writeCommit(commit: Commit): Oid {
    const oid = super.writeCommit(commit);
    if (this.#used.key) signers.set(this.read(oid).data, { key: this.#used.key });
    return oid;
  }
}

/** What is known of who made a commit. */
export type Signer = { readonly key: PublicKey } | { readonly fault: 'Unsigned' | 'BadSignature' };

const signers = new WeakMap<Buffer, Signer>();

/** Takes the commit's own bytes, as `store.read` gives them. The answer is remembered for as long as they are. */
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

/** Why a commit is not from one of these keys, if it is not. With no keys to go by, any commit passes. */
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
