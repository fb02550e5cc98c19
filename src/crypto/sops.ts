import { createDecipheriv, createHash } from 'node:crypto';
import { decrypt, recipientOf } from './age.js';

// Running the sops program would put plaintext through a pipe, and a second binary in the image, for this one page.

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

const FORM = /^ENC\[AES256_GCM,data:([\w+/=]*),iv:([\w+/=]+),tag:([\w+/=]+),type:([a-z]+)\]$/;

/** `str`, `int`, `comment` and so on, which takes no key to tell. Undefined if the text is not a SOPS value. */
export function typeOfCiphertext(text: string): string | undefined {
  return FORM.exec(text)?.[4];
}

/** Gives no plaintext unless every value and the file's MAC are right. */
export async function openSops<Value extends Ciphertext>(
  file: SopsFile<Value>,
  identities: readonly string[],
): Promise<SopsResult<Value>> {
  const key = await dataKeyOf(file.keys, identities);
  if (!key) return { failure: 'NoKey' };
  const hash = createHash('sha512');
  // SOPS starts the two kinds of MAC differently, so that the setting cannot be flipped.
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
  const stated = decryptValue(file.mac, key, file.lastModified)?.toString();
  return stated === hash.digest('hex').toUpperCase() ? { plaintexts } : { failure: 'WrongMac' };
}

async function dataKeyOf(keys: SopsFile<never>['keys'], identities: readonly string[]): Promise<Buffer | undefined> {
  const ours = await Promise.all(identities.map(recipientOf));
  for (const { enc } of keys.filter(({ recipient }) => ours.includes(recipient.trim()))) {
    const key = await decrypt(enc, identities);
    if (key) return key;
  }
  return undefined;
}

function decryptValue(text: string, key: Buffer, boundTo: string): Buffer | undefined {
  const [data, iv, tag] = (FORM.exec(text) ?? []).slice(1, 4).map((part) => Buffer.from(part, 'base64'));
  if (!data || !iv || !tag) return undefined;
  try {
    const decipher = createDecipheriv('aes-256-gcm', key, iv, { authTagLength: 16 });
    decipher.setAAD(Buffer.from(boundTo)).setAuthTag(tag);
    return Buffer.concat([decipher.update(data), decipher.final()]);
  } catch {
    return undefined;
  }
}
