// Stands in for the age-encryption library, whose keys are random and whose work is done on other threads. As in age,
// a file opens only with the identity of one of its recipients. Unlike age, it names them, for the checks to read.
import { createHash } from 'node:crypto';

const BECH32 = 'qpzry9x8gf2tvdw0s3jn54khce6mua7l';
const BEGIN = '-----BEGIN AGE ENCRYPTED FILE-----';
const END = '-----END AGE ENCRYPTED FILE-----';

const stream = (key: string, outputLength: number) => createHash('shake256', { outputLength }).update(key).digest();

function masked(bytes: Uint8Array, recipients: string): Buffer {
  const mask = stream(recipients, bytes.length);
  return Buffer.from(bytes.map((byte, index) => byte ^ mask[index]));
}

export const identityOf = (owner: string) => `AGE-SECRET-KEY-1${owner.toUpperCase()}`;

export const identityToRecipient = (identity: string) =>
  `age1${[...stream(identity, 58)].map((byte) => BECH32[byte % 32]).join('')}`;

export const armor = {
  encode: (file: string) => `${BEGIN}\n${btoa(file)}\n${END}\n`,
  decode: (text: string) => Buffer.from(text.trim().slice(BEGIN.length, -END.length), 'base64').toString(),
};

export class Encrypter {
  readonly #recipients: string[] = [];

  addRecipient(recipient: string): void {
    this.#recipients.push(recipient);
  }

  encrypt(plaintext: string | Uint8Array): string {
    const header = this.#recipients.join();
    return `${header}\n${masked(Buffer.from(plaintext), header).toString('base64')}`;
  }
}

/** In place of src/crypto/age-batch.ts, whose nonces are random. */
export async function batchEncrypter(recipients: readonly string[]) {
  const encrypter = new Encrypter();
  for (const recipient of recipients) encrypter.addRecipient(recipient);
  return (plaintext: string) => armor.encode(encrypter.encrypt(plaintext));
}

export class Decrypter {
  readonly #identities: string[] = [];

  addIdentity(identity: string): void {
    this.#identities.push(identity);
  }

  decrypt(file: Buffer): Buffer {
    const [header, body] = file.toString().split('\n');
    if (!this.#identities.some((identity) => header.includes(identityToRecipient(identity))))
      throw new Error('No identity matches');
    return masked(Buffer.from(body, 'base64'), header);
  }
}
