import { keyOfManifest } from '../api/kubernetes/identity.js';
import { formatPointer } from '../api/kubernetes/ignored-fields.js';
import type { ValuesRevision } from '../api/ledger/chart-values.js';
import { isChartToken, sortOfToken, valuesIdOf } from '../api/protocol/chart-tokens.js';
import type { SealedFields } from '../api/protocol/sealed-fields.js';
import { type EncryptedFile, type Seal, type SealedValues, type Token, isToken } from '../api/protocol/secrets.js';
import { chartFieldsOf, valuesIdsOf } from '../api/protocol/work-contents.js';
import type { WorkFile } from '../api/protocol/work.js';
import type { Source } from '../api/source/source.js';
import { ensure } from '../base/collections.js';
import { type Json, digest } from '../base/json.js';
import { type Encrypt, batchEncrypter } from '../crypto/age-batch.js';
import { AgeError } from '../crypto/age.js';
import { generatedObjectsOf } from './chart-values/fields.js';
import { type OpenRevision, openRevision } from './chart-values/stored.js';
import type { HubAgeKeys } from './keys.js';
import { paddedJson } from './padding.js';
import { type SealRequest, valuesStampOf } from './plan.js';
import { ciphertextOf, sealedWork, secretValuesOf } from './sealed-work.js';

/** Why a seal cannot be made. */
export type SealFailureReason =
  'NoRecipient' | 'InvalidRecipient' | 'CiphertextGone' | 'MissingAgeKey' | 'SealsTooLarge';

/** Encryption functions, by the digest of their recipients. */
export type Encrypters = Map<string, Promise<Encrypt>>;

interface Payload {
  readonly plaintext: SealedValues | SealedFields;
  /** What decides whether the old ciphertext still serves. */
  readonly essence: unknown;
  /** The hub's own key, for a Work that recovery must be able to read. */
  readonly alsoTo?: string;
  readonly lineage?: string;
}

/** Encrypts Works for clusters. An instance caches decrypted values, so it is discarded after one decision. */
export class Sealer {
  readonly #opened = new Map<EncryptedFile, ReturnType<HubAgeKeys['open']>>();
  readonly #data = new Map<WorkFile, Promise<SealedValues['data'] | SealFailureReason>>();
  readonly #revisions = new Map<string, Promise<OpenRevision | undefined>>();
  #files?: Map<Token, EncryptedFile[]>;

  constructor(
    private readonly sources: readonly Source[],
    private readonly keys: HubAgeKeys,
    private readonly encrypters: Encrypters,
    private readonly hashKey: string | undefined,
  ) {}

  async seal(request: SealRequest): Promise<Seal | SealFailureReason> {
    const { work, contents, recipients, oldSeal } = request;
    if (!recipients) return 'NoRecipient';
    const payload = await this.#payloadOf(request);
    if (typeof payload === 'string') return payload;
    const { plaintext, essence, alsoTo, lineage } = payload;
    const list = alsoTo === undefined ? recipients.list : [...new Set([...recipients.list, alsoTo])];
    // Tokens change when a SOPS file is encrypted again or a Chart is upgraded, even if no value does. Compare a keyed
    // hash of the plaintext instead, and keep the old seal's ciphertext if it matches. For a Secret without tokens,
    // `contents.digest` already identifies the values.
    const hashes = contents.hasTokens ? this.keys.keyedHashes([essence, list]) : [];
    const seal = (ciphertext: string): Seal => ({
      work: work.id,
      file: sealedWork(work, ciphertext),
      tokens: contents.digest,
      recipients: recipients.id,
      keyedHash: hashes[0],
      valuesStamp: valuesStampOf(request),
      lineage,
    });
    if (oldSeal && hashes.includes(oldSeal.keyedHash ?? ''))
      return { ...seal(ciphertextOf(oldSeal)), lineage: oldSeal.lineage };
    try {
      const encrypt = await ensure(this.encrypters, digest(list), () => batchEncrypter(list));
      return seal(/* mutant: encrypt */ encrypt(paddedJson(plaintext)));
    } catch (error) {
      if (error instanceof AgeError) return 'InvalidRecipient';
      throw error;
    }
  }

  async #payloadOf(request: SealRequest): Promise<Payload | SealFailureReason> {
    const { object, work } = request;
    const data = await ensure(this.#data, work, () => this.#dataOf(work));
    if (typeof data === 'string') return data;
    if (valuesIdsOf(work).length > 0) return this.#chartPayloadOf(request, data);
    const plaintext = { secret: object, data };
    return { plaintext, essence: plaintext };
  }

  async #chartPayloadOf(
    { work, chartValues }: SealRequest,
    data: SealedValues['data'],
  ): Promise<Payload | SealFailureReason> {
    if (!chartValues) return 'CiphertextGone';
    const { manifest } = work.work;
    const values: Record<string, Json> = Object.fromEntries(
      Object.entries(data).map(([name, value]) => [formatPointer(['data', name]), value]),
    );
    const fields = chartFieldsOf(manifest);
    const revisions = new Set<OpenRevision>();
    for (const { pointer, token } of fields) {
      const revision = chartValues.revisions.find(({ id }) => id === valuesIdOf(token));
      const opened = revision && (await this.#open(revision));
      const field = opened?.fields.find((each) => each.token === token);
      if (!opened || !field) return revision && !opened ? 'MissingAgeKey' : 'CiphertextGone';
      values[pointer] = field.value;
      revisions.add(opened);
    }
    const object = keyOfManifest(manifest);
    const pointers = fields.filter(({ token }) => sortOfToken(token) === 'generated').map(({ pointer }) => pointer);
    const { recipient, lineage, adopted } = chartValues;
    const plaintext = { object, values, hashKey: this.hashKey };
    if (pointers.length === 0) return { plaintext, essence: [object, values], alsoTo: recipient };
    const replaces = [...lineage.replaces, ...[...revisions].flatMap(({ marks }) => marks)];
    const release = generatedObjectsOf([...revisions].flatMap((each) => each.fields));
    const generated = { pointers, recipient, release, lineage: { id: lineage.id, replaces } };
    // A new lineage alone changes no file. An adoption does, since the agent waits for its marks.
    const essence = [object, values, pointers, adopted];
    return { plaintext: { ...plaintext, generated }, essence, alsoTo: recipient, lineage: lineage.id };
  }

  #open(revision: ValuesRevision): Promise<OpenRevision | undefined> {
    return ensure(this.#revisions, revision.ciphertext, () => openRevision(revision, this.keys));
  }

  /** A Secret's values that are the same on every cluster, which are all but a chart's. */
  async #dataOf({ work }: WorkFile): Promise<SealedValues['data'] | SealFailureReason> {
    const data: [string, string][] = [];
    for (const [name, value] of secretValuesOf(work.manifest)) {
      if (isChartToken(value)) continue;
      const found = isToken(value) ? await this.#decrypt(value) : { value };
      if (typeof found === 'string') return found;
      data.push([name, found.value]);
    }
    return Object.fromEntries(data);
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
