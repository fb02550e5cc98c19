import { createHash, sign, verify } from 'node:crypto';
import { KEY_TYPE, type PublicKey, type SigningKey, blobOf, publicKeyOf, verifierOf } from './ssh-keys.js';
import { KeyError, WireReader, armor, strings, uint32, unarmor } from './ssh-wire.js';

const LABEL = 'SSH SIGNATURE';
const MAGIC = Buffer.from('SSHSIG');
/** SSHSIG signs a namespace too, so that a signature made for another purpose cannot be reused for a commit. */
const COMMITS = 'git';

function signedData(payload: Uint8Array, hash: string, namespace: string): Buffer {
  return Buffer.concat([MAGIC, strings(namespace, '', hash, createHash(hash).update(payload).digest())]);
}

/** Signs in OpenSSH's SSHSIG format, which `git verify-commit` can check. */
export function signPayload(payload: Uint8Array, { publicKey, privateKey }: SigningKey, namespace = COMMITS): string {
  const signature = strings(KEY_TYPE, sign(null, signedData(payload, 'sha512', namespace), privateKey));
  return armor(
    LABEL,
    Buffer.concat([MAGIC, uint32(1), strings(blobOf(publicKey), namespace, '', 'sha512', signature)]),
  );
}

/**
 * Returns the key that signed the payload, or undefined if the signature is not a valid Ed25519 signature of it. The
 * caller must still decide whether to trust that key.
 */
export function signerOfPayload(payload: Uint8Array, armored: string, namespace = COMMITS): PublicKey | undefined {
  try {
    const reader = new WireReader(unarmor(LABEL, armored) ?? Buffer.alloc(0));
    if (!reader.bytes(MAGIC.length).equals(MAGIC) || reader.uint32() !== 1) return undefined;
    const key = publicKeyOf(reader.string());
    const [signedFor, , hash] = [reader.text(), reader.text(), reader.text()];
    const inner = new WireReader(reader.string());
    if (signedFor !== namespace || !['sha256', 'sha512'].includes(hash) || inner.text() !== KEY_TYPE) return undefined;
    const signature = inner.string();
    return reader.atEnd && inner.atEnd && verify(null, signedData(payload, hash, namespace), verifierOf(key), signature)
      ? key
      : undefined;
  } catch (error) {
    if (error instanceof KeyError) return undefined;
    throw error;
  }
}
