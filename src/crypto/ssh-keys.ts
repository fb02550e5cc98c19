import { type KeyObject, createPrivateKey, createPublicKey, randomBytes } from 'node:crypto';
import { KeyError, WireReader, armor, strings, uint32, unarmor } from './ssh-wire.js';

// Commit signing keys, in OpenSSH's formats. Only Ed25519 is supported. The tests check both formats against ssh-keygen
// and git.

export const KEY_TYPE = 'ssh-ed25519';
const KEY_BYTES = 32;
const PRIVATE_LABEL = 'OPENSSH PRIVATE KEY';
const PRIVATE_MAGIC = 'openssh-key-v1\0';
const PKCS8_PREFIX = Buffer.from('302e020100300506032b657004220420', 'hex');

/** `ssh-ed25519 AAAA…` without the trailing comment, so that keys can be compared as strings. */
export type PublicKey = string;

export interface SigningKey {
  readonly publicKey: PublicKey;
  readonly privateKey: KeyObject;
}

export const blobOf = (key: PublicKey): Buffer => Buffer.from(key.slice(KEY_TYPE.length + 1), 'base64');

export function publicKeyOf(blob: Buffer): PublicKey {
  const reader = new WireReader(blob);
  if (reader.text() !== KEY_TYPE || reader.string().length !== KEY_BYTES || !reader.atEnd)
    throw new KeyError('The key is not an Ed25519 key.');
  return `${KEY_TYPE} ${blob.toString('base64')}`;
}

export function verifierOf(key: PublicKey): KeyObject {
  const x = blobOf(key).subarray(-KEY_BYTES).toString('base64url');
  return createPublicKey({ key: { kty: 'OKP', crv: 'Ed25519', x }, format: 'jwk' });
}

/** Parses one key per line, as in a `.pub`, `authorized_keys` or `allowed_signers` file. */
export function parsePublicKeys(text: string): PublicKey[] {
  return text.split(/\r?\n/).flatMap((line, index) => {
    if (/^\s*(#|$)/.test(line)) return [];
    const encoded = /(?:^|\s)ssh-ed25519\s+([\w+/=]+)/.exec(line)?.[1];
    try {
      // Refuse options that restrict a key. Ignoring them would trust the key more than its owner intended.
      const options = line.split(KEY_TYPE)[0] ?? '';
      const namespaces = /\bnamespaces="([^"]*)"/i.exec(options)?.[1]?.split(',') ?? ['git'];
      if (/\b(cert-authority|valid-after|valid-before)\b|@revoked\b/i.test(options) || !namespaces.includes('git'))
        throw new KeyError('The options before the key restrict its use, which is not supported. Remove them.');
      if (encoded === undefined)
        throw new KeyError(`Write the key as "${KEY_TYPE} AAAA…", as "ssh-keygen -t ed25519" writes it.`);
      return [publicKeyOf(Buffer.from(encoded, 'base64'))];
    } catch (error) {
      throw error instanceof KeyError
        ? new KeyError(`Line ${index + 1} is not a usable public key. ${error.message}`)
        : error;
    }
  });
}

function fromSeed(seed: Buffer): SigningKey {
  const privateKey = createPrivateKey({ key: Buffer.concat([PKCS8_PREFIX, seed]), format: 'der', type: 'pkcs8' });
  const point = createPublicKey(privateKey).export({ format: 'der', type: 'spki' }).subarray(-KEY_BYTES);
  return { privateKey, publicKey: publicKeyOf(strings(KEY_TYPE, point)) };
}

/**
 * Parses an OpenSSH private key that has no passphrase. `ssh2.utils.parseKey` could do this, but an agent that signs
 * its reports and pushes over https would then have to load all of ssh2.
 */
export function parseSigningKey(text: string): SigningKey {
  const data = unarmor(PRIVATE_LABEL, text);
  const hint = 'Make one with: ssh-keygen -t ed25519 -N ""';
  const reader = new WireReader(data ?? Buffer.alloc(0));
  if (!data || reader.bytes(PRIVATE_MAGIC.length).toString() !== PRIVATE_MAGIC)
    throw new KeyError(`The file is not an OpenSSH private key. ${hint}`);
  if (reader.text() !== 'none') throw new KeyError(`The key has a passphrase, which is not supported. ${hint}`);
  // Skip the KDF name, the KDF options, the number of keys and the public key.
  void [reader.string(), reader.string(), reader.uint32(), reader.string()];
  const inner = new WireReader(reader.string());
  inner.bytes(8);
  if (inner.text() !== KEY_TYPE) throw new KeyError(`The key is not an Ed25519 key. ${hint}`);
  inner.string();
  return fromSeed(new WireReader(inner.string()).bytes(KEY_BYTES));
}

/**
 * Generates a key, and the text of its private key file as ssh-keygen writes it. The generator in ssh2 is not used,
 * because 2 of 1,500 keys that it made could not be read back.
 */
export function generateSigningKey(comment: string): { publicKey: PublicKey; privateText: string } {
  const seed = randomBytes(KEY_BYTES);
  const { publicKey } = fromSeed(seed);
  const point = blobOf(publicKey).subarray(-KEY_BYTES);
  const check = randomBytes(4);
  const inner = Buffer.concat([check, check, strings(KEY_TYPE, point, Buffer.concat([seed, point]), comment)]);
  const padding = Buffer.from([1, 2, 3, 4, 5, 6, 7].slice(0, -inner.length & 7));
  const data = Buffer.concat([
    Buffer.from(PRIVATE_MAGIC),
    strings('none', 'none', ''),
    uint32(1),
    strings(blobOf(publicKey), Buffer.concat([inner, padding])),
  ]);
  return { publicKey, privateText: armor(PRIVATE_LABEL, data) };
}
