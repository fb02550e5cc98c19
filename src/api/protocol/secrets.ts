import { ensure } from '../../base/collections.js';
import { compareText, digest, objectAt } from '../../base/json.js';
import { type Manifest, type ResourceKey, groupKindOf } from '../kubernetes/identity.js';
import { ANNOTATIONS } from '../kubernetes/well-known.js';
import type { Cluster } from '../source/cluster.js';
import type { WorkFile, WorkId } from './work.js';

/** Stands for the bytes of one encrypted value in all that is decided. It is a hash of the ciphertext. */
export type Token = string;

/** Twelve bytes, so that every token starts alike in base64 too. */
const TOKEN_START = 'ENC[gitmada:';
const ENCODED_TOKEN_START = Buffer.from(TOKEN_START).toString('base64');
const TOKEN = /^ENC\[gitmada:[\da-f]{32}\]$/;

export const SOPS_START = 'ENC[AES256_GCM,';

export function tokenFor(hash: string): Token {
  return `${TOKEN_START}${hash.slice(0, 32)}]`;
}

export function isToken(text: string): boolean {
  return TOKEN.test(text);
}

export function mentionsToken(text: string): boolean {
  return text.includes(TOKEN_START) || text.includes(ENCODED_TOKEN_START);
}

/** The token that a value of `data` is, if it is one. */
export function tokenIn(encoded: unknown): Token | undefined {
  if (typeof encoded !== 'string' || !encoded.startsWith(ENCODED_TOKEN_START)) return undefined;
  const text = Buffer.from(encoded, 'base64').toString();
  return isToken(text) ? text : undefined;
}

/** The keys of a Secret whose values are encrypted, in order. None for any other object. */
export function tokensOf(manifest: Manifest): [key: string, token: Token][] {
  if (groupKindOf(manifest) !== 'Secret') return [];
  return Object.entries(objectAt(manifest, 'data') ?? {})
    .flatMap(([key, value]): [string, Token][] => {
      const token = tokenIn(value);
      return token === undefined ? [] : [[key, token]];
    })
    .sort(([a], [b]) => compareText(a, b));
}

/** One value of a SOPS file. */
export interface EncryptedValue {
  /** As written: `ENC[AES256_GCM,…]`. */
  readonly ciphertext: string;
  /** The keys that lead to it, which the ciphertext is bound to. */
  readonly path: readonly string[];
  readonly token: Token;
  readonly line: number;
}

/** All that is needed to decrypt a SOPS file and check its MAC. */
export interface EncryptedFile {
  readonly file: string;
  /** Of its `sops` block. */
  readonly line: number;
  /** The file's data key, once for each age recipient. */
  readonly keys: readonly { readonly recipient: string; readonly enc: string }[];
  readonly mac: string;
  readonly lastModified: string;
  readonly macOnlyEncrypted: boolean;
  /** Every value in the order written: encrypted, or as the bytes that the MAC covers. */
  readonly values: readonly (EncryptedValue | Uint8Array)[];
}

/** The public keys that a cluster's Secrets are sealed to, in order. */
export function recipientsOf({ annotations }: Pick<Cluster, 'annotations'>): string[] {
  const written = annotations[ANNOTATIONS.ageRecipients] ?? '';
  return [...new Set(written.split(/[\s,]+/).filter(Boolean))].sort(compareText);
}

/** In a sealed Secret's `data`. It is not base64, so no API server takes it. */
export const SEALED = '(sealed)';
/** The field of a sealed Secret that holds the age file, which holds a `SealedValues` as JSON. */
export const SEALED_FIELD = 'sealedData';

/** The values of a Secret that are to be sealed, in order: in base64, or as their tokens. An empty one tells nothing. */
export function valuesOf(secret: Manifest): [key: string, value: string][] {
  return Object.entries(objectAt(secret, 'data') ?? {})
    .flatMap(([key, value]): [string, string][] =>
      typeof value === 'string' && value !== '' && value !== SEALED ? [[key, tokenIn(value) ?? value]] : [],
    )
    .sort(([a], [b]) => compareText(a, b));
}

const SECRET_FIELDS = ['apiVersion', 'kind', 'metadata', 'type', 'immutable', 'data', SEALED_FIELD];

/** Fields that no Secret has, and that may hold values, as a misspelt `stringData` does. */
export function strayFieldsOf(secret: Manifest): string[] {
  return Object.keys(secret).filter(
    (field) => !SECRET_FIELDS.includes(field) && secret[field] && secret[field] !== SEALED,
  );
}

/** What the Work of a Secret holds. */
export interface SecretContents {
  readonly values: ReturnType<typeof valuesOf>;
  /** Of the values. It stays in the ledger, beside the Work that it was made from. */
  readonly digest: string;
  readonly hasTokens: boolean;
  /** Whoever reads the Work reads some value. */
  readonly showsValues: boolean;
  /** False if there is nothing to hide, or the Work is sealed already, as one recovered from a work branch is. */
  readonly isSealable: boolean;
}

const contents = new WeakMap<WorkFile, SecretContents>();

export function secretContentsOf(file: WorkFile): SecretContents {
  return ensure(contents, file, () => {
    const { manifest } = file.work;
    const values = valuesOf(manifest);
    const hasTokens = values.some(([, value]) => isToken(value));
    const showsValues = values.some(([, value]) => !isToken(value)) || strayFieldsOf(manifest).length > 0;
    const isSealed = Object.values(objectAt(manifest, 'data') ?? {}).includes(SEALED);
    return {
      values,
      digest: digest(values),
      hasTokens,
      showsValues,
      isSealable: !isSealed && (hasTokens || showsValues),
    };
  });
}

export interface SealedValues {
  readonly secret: ResourceKey;
  readonly data: Readonly<Record<string, string>>;
}

/** What one cluster's work branch holds in place of the released Work of a Secret. */
export interface Seal {
  /** The Work that it stands for. That is an earlier one while the released one cannot be sealed. */
  readonly work: WorkId;
  readonly file: WorkFile;
  /** Digests of the values, with tokens for the encrypted ones, and of the recipients. While both stand, nothing has to be decrypted. */
  readonly tokens?: string;
  readonly recipients?: string;
  /** Where there are tokens: of the plaintext and the recipients, under a key that only the hub has. */
  readonly keyedHash?: string;
}

/** By Secret, and then by cluster. */
export type Seals = ReadonlyMap<ResourceKey, ReadonlyMap<string, Seal>>;
