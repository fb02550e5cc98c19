import { readFile } from 'node:fs/promises';
import { messageOf } from '../api/diagnostics.js';
import { decodeText } from '../base/text.js';

/** An age key or ciphertext is unusable. The message never quotes either. */
export class AgeError extends Error {
  override readonly name = 'AgeError';
}

let loaded: Promise<typeof import('age-encryption')> | undefined;

/** The library is imported on first use, because most commands and many fleets never need it. */
const library = (): Promise<typeof import('age-encryption')> => (loaded ??= import('age-encryption'));

/** Reads the private keys from a file written by `age-keygen`, or from several such files concatenated. */
export async function readIdentities(file: string): Promise<string[]> {
  const bytes = await readFile(file).catch((error: NodeJS.ErrnoException) => {
    // If the user passed the key itself instead of a file name, keep the key out of the error.
    if (/AGE-SECRET-KEY-/i.test(file))
      throw new AgeError('The age key file name is a key, not a file. Save the key in a file, and give that path.');
    throw new AgeError(`The age key file ${file} cannot be read (${error.code}). Check its path and permissions.`);
  });
  const { Decrypter } = await library();
  const lines = keyFileText(file, bytes).split('\n');
  const identities = lines.flatMap((written, index) => {
    const line = written.trim();
    if (line === '' || line.startsWith('#')) return [];
    try {
      new Decrypter().addIdentity(line);
      return [line];
    } catch {
      throw new AgeError(
        `Line ${index + 1} of ${file} is not a key from age-keygen. SSH keys, plugins and passphrases are not supported.`,
      );
    }
  });
  if (identities.length === 0) throw new AgeError(`${file} holds no key. Make one with age-keygen.`);
  return identities;
}

function keyFileText(file: string, bytes: Uint8Array): string {
  try {
    return decodeText(bytes).text;
  } catch (error) {
    throw new AgeError(`${file}: ${messageOf(error)}.`);
  }
}

export async function recipientOf(identity: string): Promise<string> {
  return (await library()).identityToRecipient(identity);
}

export async function isRecipient(text: string): Promise<boolean> {
  const { Encrypter } = await library();
  try {
    new Encrypter().addRecipient(text);
    return true;
  } catch {
    return false;
  }
}

/** Returns an ASCII-armored age file that any one of the recipients can decrypt. */
export async function encrypt(plaintext: string, recipients: readonly string[]): Promise<string> {
  const { Encrypter, armor } = await library();
  try {
    const encrypter = new Encrypter();
    for (const recipient of recipients) encrypter.addRecipient(recipient);
    return armor.encode(await encrypter.encrypt(plaintext));
  } catch {
    throw new AgeError(
      'One of the recipients is not a usable age public key. "age-keygen -y" prints one, starting with age1.',
    );
  }
}

/** Returns undefined if the file is damaged, or was not encrypted to any of the identities. */
export async function decrypt(armored: string, identities: readonly string[]): Promise<Buffer | undefined> {
  const { Decrypter } = await library();
  try {
    const decrypter = new Decrypter();
    for (const identity of identities) decrypter.addIdentity(identity);
    // On Node 20, the library's `armor.decode` turns each character into a number, which takes many times the memory.
    const file = Buffer.from(armored.replace(/-----(BEGIN|END) AGE ENCRYPTED FILE-----/g, ''), 'base64');
    return Buffer.from(await decrypter.decrypt(file));
  } catch {
    return undefined;
  }
}
