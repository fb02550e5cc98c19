import type { ResourceKey } from '../api/kubernetes/identity.js';
import {
  type EncryptedFile,
  type Seal,
  type SealedValues,
  type Token,
  isToken,
  valuesOf,
} from '../api/protocol/secrets.js';
import type { WorkFile } from '../api/protocol/work.js';
import type { Source } from '../api/source/source.js';
import { ensure } from '../base/collections.js';
import { canonicalJson } from '../base/json.js';
import { type Encrypt, batchEncrypter } from '../crypto/age-batch.js';
import { AgeError } from '../crypto/age.js';
import type { HubAgeKeys } from './keys.js';
import type { SealRequest } from './plan.js';
import { ciphertextOf, sealedWork } from './sealed-work.js';

/** Why a seal cannot be made. */
export type SealFailureReason =
  'NoRecipient' | 'InvalidRecipient' | 'CiphertextGone' | 'MissingAgeKey' | 'SealsTooLarge';

/** Encryption functions, by the digest of their recipients. */
export type Encrypters = Map<string, Promise<Encrypt>>;

const PADDING = 256;

/** Pads JSON with trailing spaces. Otherwise the length of the ciphertext would reveal the length of a password. */
function padded(json: string): string {
  return json.padEnd(Math.ceil(json.length / PADDING) * PADDING);
}

/** Encrypts Secrets for clusters. An instance caches decrypted values, so it is discarded after one decision. */
export class Sealer {
  readonly #opened = new Map<EncryptedFile, ReturnType<HubAgeKeys['open']>>();
  readonly #plaintexts = new Map<WorkFile, Promise<SealedValues | SealFailureReason>>();
  #files?: Map<Token, EncryptedFile[]>;

  constructor(
    private readonly sources: readonly Source[],
    private readonly keys: HubAgeKeys,
    private readonly encrypters: Encrypters,
  ) {}

  async seal({ secret, work, contents, recipients, oldSeal }: SealRequest): Promise<Seal | SealFailureReason> {
    if (!recipients) return 'NoRecipient';
    const values = await ensure(this.#plaintexts, work, () => this.#plaintextOf(secret, work));
    if (typeof values === 'string') return values;
    // A token is a placeholder made from a value's SOPS ciphertext, so re-encrypting the file changes the tokens even
    // if no value changed. Compare a keyed hash of the plaintext instead, and keep the old seal's ciphertext if it
    // matches. For a Secret without SOPS, `contents.digest` already identifies the values.
    const hashes = contents.hasTokens ? this.keys.keyedHashes([values, recipients.list]) : [];
    const seal = (ciphertext: string): Seal => ({
      work: work.id,
      file: sealedWork(work, ciphertext),
      tokens: contents.digest,
      recipients: recipients.id,
      keyedHash: hashes[0],
    });
    if (oldSeal && hashes.includes(oldSeal.keyedHash ?? '')) return seal(ciphertextOf(oldSeal));
    try {
      const encrypt = await ensure(this.encrypters, recipients.id, () => batchEncrypter(recipients.list));
      return seal(/* mutant: encrypt */ encrypt(padded(canonicalJson(values))));
    } catch (error) {
      if (error instanceof AgeError) return 'InvalidRecipient';
      throw error;
    }
  }

  async #plaintextOf(secret: ResourceKey, { work }: WorkFile): Promise<SealedValues | SealFailureReason> {
    const data: [string, string][] = [];
    for (const [name, value] of valuesOf(work.manifest)) {
      const found = isToken(value) ? await this.#decrypt(value) : { value };
      if (typeof found === 'string') return found;
      data.push([name, found.value]);
    }
    return { secret, data: Object.fromEntries(data) };
  }

  /**
   * Decrypts the SOPS value that a token stands for. The current source and past ones may each have a version of its
   * file. "sops updatekeys" changes a file's recipients but not its tokens, so the hub may be able to decrypt only one
   * version, and tries them all.
   */
  async #decrypt(token: Token): Promise<{ value: string } | SealFailureReason> {
    this.#files ??= filesByToken(this.sources);
    const files = this.#files.get(token);
    for (const file of files ?? []) {
      const value = (await ensure(this.#opened, file, () => this.keys.open(file))).values.get(token);
      if (value !== undefined) return { value };
    }
    return files ? 'MissingAgeKey' : 'CiphertextGone';
  }
}

function filesByToken(sources: readonly Source[]): Map<Token, EncryptedFile[]> {
  const files = new Map<Token, EncryptedFile[]>();
  for (const file of sources.flatMap(({ encrypted = [] }) => encrypted)) {
    // An override or a Lua rule can write any token, and the loader does not see what they write.
    for (const value of file.values)
      if ('token' in value && !value.isForNotifier) ensure(files, value.token, () => []).push(file);
  }
  return files;
}
