import { createDecipheriv, createHash } from 'node:crypto';
import { decrypt, recipientOf } from './age.js';

// This file implements SOPS decryption with age itself, so that only keys in a KMS or Vault need the sops program.

interface Ciphertext {
  readonly ciphertext: string;
  readonly path: readonly string[];
}

export interface SopsFile<Value extends Ciphertext> {
  readonly keys: readonly { readonly recipient: string; readonly enc: string }[];
  readonly mac: string;
  readonly lastModified: string;
  readonly macOnlyEncrypted: boolean;
  readonly values: readonly (Value | Uint8Array)[];
}

export type SopsResult<Value> =
  | { readonly plaintexts: ReadonlyMap<Value, Buffer> }
  | { readonly failure: 'NoKey' | 'WrongMac' }
  | { readonly failure: 'Damaged'; readonly value: Value };

const ENCRYPTED_VALUE = /^ENC\[AES256_GCM,data:([\w+/=]*),iv:([\w+/=]+),tag:([\w+/=]+),type:([a-z]+)\]$/;

/**
 * The type of an encrypted value, such as `str`, `int` or `comment`, which needs no key to read. Undefined for other
 * text.
 */
export function typeOfCiphertext(text: string): string | undefined {
  return ENCRYPTED_VALUE.exec(text)?.[4];
}

/** Decrypts the file's values. Returns no plaintext at all unless every value decrypts and the file's MAC matches. */
export async function openSops<Value extends Ciphertext>(
  file: SopsFile<Value>,
  identities: readonly string[],
): Promise<SopsResult<Value>> {
  const key = await dataKeyOf(file.keys, identities);
  if (!key) return { failure: 'NoKey' };
  const hash = createHash('sha512');
  // With `mac_only_encrypted`, SOPS seeds the MAC with this constant, so that turning the setting on or off breaks the
  // MAC.
  if (file.macOnlyEncrypted) hash.update(createHash('sha256').update('sops').digest());
  const plaintexts = new Map<Value, Buffer>();
  for (const value of file.values) {
    if (value instanceof Uint8Array) {
      if (!file.macOnlyEncrypted) hash.update(value);
      continue;
    }
    const plaintext = decryptValue(value.ciphertext, key, `${value.path.join(':')}:`);
    if (!plaintext) return { failure: 'Damaged', value };
    hash.update(plaintext);
    plaintexts.set(value, plaintext);
  }
  const expectedMac = decryptValue(file.mac, key, file.lastModified)?.toString();
  return expectedMac === hash.digest('hex').toUpperCase() ? { plaintexts } : { failure: 'WrongMac' };
}

async function dataKeyOf(keys: SopsFile<never>['keys'], identities: readonly string[]): Promise<Buffer | undefined> {
  const ours = await Promise.all(identities.map(recipientOf));
  for (const { enc } of keys.filter(({ recipient }) => ours.includes(recipient.trim()))) {
    const key = await decrypt(enc, identities);
    if (key) return key;
  }
  return undefined;
}

function decryptValue(text: string, key: Buffer, additionalData: string): Buffer | undefined {
  const [data, iv, tag] = (ENCRYPTED_VALUE.exec(text) ?? []).slice(1, 4).map((part) => Buffer.from(part, 'base64'));
  if (!data || !iv || !tag) return undefined;
  try {
    const decipher = createDecipheriv('aes-256-gcm', key, iv, { authTagLength: 16 });
    decipher.setAAD(Buffer.from(additionalData)).setAuthTag(tag);
    return Buffer.concat([decipher.update(data), decipher.final()]);
  } catch {
    return undefined;
  }
}
