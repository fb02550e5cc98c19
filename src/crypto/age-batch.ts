import { createCipheriv, createHmac, randomBytes } from 'node:crypto';
import { AgeError } from './age.js';

const NONCE_BYTES = 16;
const TAG_BYTES = 16;
const CHUNK_BYTES = 64 * 1024;
const ARMOR_COLUMNS = 64;

/** Returns an ASCII-armored age file. */
export type Encrypt = (plaintext: string) => string;

/**
 * Encrypts many files to the same recipients cheaply. Nearly all the cost of an age file is the key agreement in its
 * header, so the library makes one header and all the files share it. Each file has its own random nonce, and therefore
 * its own payload key, and any age implementation can decrypt it. Sharing leaks nothing, as the recipients are the
 * same.
 */
export async function batchEncrypter(recipients: readonly string[]): Promise<Encrypt> {
  const { header, fileKey } = await headerFor(recipients);
  return (plaintext) => {
    const nonce = randomBytes(NONCE_BYTES);
    return armored(Buffer.concat([header, nonce, ...chunksOf(Buffer.from(plaintext), payloadKey(fileKey, nonce))]));
  };
}

async function headerFor(recipients: readonly string[]): Promise<{ header: Uint8Array; fileKey: Uint8Array }> {
  const { Encrypter } = await import('age-encryption');
  const encrypter = new Encrypter();
  let fileKey: Uint8Array = new Uint8Array();
  // The library passes the file key to each recipient. This dummy recipient captures the key and adds nothing to the
  // header.
  encrypter.addRecipient({ wrapFileKey: (key) => ((fileKey = key.slice()), []) });
  try {
    for (const recipient of recipients) encrypter.addRecipient(recipient);
    const empty = await encrypter.encrypt('');
    return { header: empty.subarray(0, -(NONCE_BYTES + TAG_BYTES)), fileKey };
  } catch {
    throw new AgeError(
      'One of the recipients is not a usable age public key. "age-keygen -y" prints one, starting with age1.',
    );
  }
}

/** Derives the payload key as the age specification says: HKDF-SHA-256, with one block of output. */
function payloadKey(fileKey: Uint8Array, nonce: Uint8Array): Buffer {
  return createHmac('sha256', createHmac('sha256', nonce).update(fileKey).digest()).update('payload\x01').digest();
}

/**
 * Encrypts in chunks, as age does. A chunk's nonce is its index, followed by a byte that is 1 only for the last chunk.
 */
function* chunksOf(plaintext: Buffer, key: Buffer): Generator<Buffer> {
  const count = Math.max(1, Math.ceil(plaintext.length / CHUNK_BYTES));
  for (let index = 0; index < count; index++) {
    const nonce = Buffer.alloc(12);
    nonce.writeUInt32BE(index, 7);
    nonce[11] = index === count - 1 ? 1 : 0;
    const cipher = createCipheriv('chacha20-poly1305', key, nonce, { authTagLength: TAG_BYTES });
    yield cipher.update(plaintext.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES));
    yield cipher.final();
    yield cipher.getAuthTag();
  }
}

function armored(file: Buffer): string {
  const encoded = file.toString('base64');
  const lines = ['-----BEGIN AGE ENCRYPTED FILE-----'];
  for (let at = 0; at < encoded.length; at += ARMOR_COLUMNS) lines.push(encoded.slice(at, at + ARMOR_COLUMNS));
  return `${lines.join('\n')}\n-----END AGE ENCRYPTED FILE-----\n`;
}
