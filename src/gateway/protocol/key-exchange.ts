import { createPublicKey, diffieHellman, generateKeyPairSync, hkdfSync } from 'node:crypto';

export const EXCHANGE_KEY_BYTES = 32;

/** One end of an X25519 exchange. The private key never leaves this object. */
export class KeyExchange {
  readonly #pair = generateKeyPairSync('x25519');
  readonly publicKey: Buffer = this.#pair.publicKey
    .export({ format: 'der', type: 'spki' })
    .subarray(-EXCHANGE_KEY_BYTES);

  /** The key that both ends derive from the same `transcript`. Undefined if the other end's key is not usable. */
  sharedKey(theirs: Buffer, transcript: Buffer): Buffer | undefined {
    try {
      const key = { kty: 'OKP', crv: 'X25519', x: theirs.toString('base64url') };
      const publicKey = createPublicKey({ key, format: 'jwk' });
      const secret = diffieHellman({ privateKey: this.#pair.privateKey, publicKey });
      return Buffer.from(hkdfSync('sha256', secret, transcript, 'gitmada gateway session', 32));
    } catch {
      // OpenSSL refuses a point of small order, which would make the secret known to everyone.
      return undefined;
    }
  }
}
