import { compareText, objectAt } from '../../base/json.js';
import { type Manifest, type ResourceKey, groupKindOf } from '../kubernetes/identity.js';
import { ANNOTATIONS } from '../kubernetes/well-known.js';
import type { Cluster } from '../source/cluster.js';
import type { SopsKeyGroup } from '../source/sops-keys.js';
import type { WorkFile, WorkId } from './work.js';

/**
 * A placeholder for one SOPS-encrypted value, made from a hash of the ciphertext. The hub's scheduling code (`decide`)
 * sees only these tokens, and the hub decrypts the real values afterwards, when it seals the Secret.
 */
export type Token = string;

/**
 * This prefix's length is a multiple of three bytes, so the base64 of every token has a fixed prefix too, and a token
 * can be spotted without decoding.
 */
const TOKEN_START = 'ENC[gitmada:';
const ENCODED_TOKEN_START = Buffer.from(TOKEN_START).toString('base64');
/** The second form is a token in a chart's output. See chart-tokens.ts. */
const TOKEN = /^ENC\[gitmada:([\da-f]{32}|(generated|encrypted):[\da-f]{12}:[\da-f]{20}:[\da-f]{12})\]$/;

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

/** Decodes a base64 value from a Secret's `data`, and returns it if it is a token. */
export function tokenIn(encoded: unknown): Token | undefined {
  if (typeof encoded !== 'string' || !encoded.startsWith(ENCODED_TOKEN_START)) return undefined;
  const text = Buffer.from(encoded, 'base64').toString();
  return isToken(text) ? text : undefined;
}

/** The entries of a Secret's `data` that hold tokens, sorted by key. Empty for any other kind. */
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
  /** The YAML keys that lead to the value. SOPS authenticates this path, so decryption needs it. */
  readonly path: readonly string[];
  readonly token: Token;
  readonly line: number;
  /** The value was written in a Notifier's Secret, so it must reach no cluster. */
  readonly isForNotifier?: boolean;
}

/** All that is needed to decrypt a SOPS file and check its MAC. */
export interface EncryptedFile {
  readonly file: string;
  /** The line of the file's `sops` block. */
  readonly line: number;
  /** The file's data key, encrypted once for each age recipient. */
  readonly keys: readonly { readonly recipient: string; readonly enc: string }[];
  /** Set if a key is in a KMS or Vault, or the data key is split: all usable keys, and how many groups must open. */
  readonly keyGroups?: { readonly groups: readonly SopsKeyGroup[]; readonly threshold: number };
  readonly isEnvFile?: boolean;
  /** A Chart's values file. Its values reach a cluster only through Helm. */
  readonly isValuesFile?: boolean;
  readonly mac: string;
  readonly lastModified: string;
  readonly macOnlyEncrypted: boolean;
  /** Every value of the file, in order, since the MAC covers them all. An unencrypted value is given as its bytes. */
  readonly values: readonly (EncryptedValue | Uint8Array)[];
}

/** The age public keys that a cluster's Secrets are encrypted to, sorted. */
export function recipientsOf({ annotations }: Pick<Cluster, 'annotations'>): string[] {
  const written = annotations[ANNOTATIONS.ageRecipients] ?? '';
  return [...new Set(written.split(/[\s,]+/).filter(Boolean))].sort(compareText);
}

/**
 * Replaces each value in a sealed Secret's `data`. It is not valid base64, so the API server rejects a Secret that is
 * applied without being unsealed.
 */
export const SEALED = '(sealed)';
/** The top-level field of a sealed Secret that holds its values: `SealedValues` as JSON, encrypted with age. */
export const SEALED_FIELD = 'sealedData';

/**
 * The values of a Secret that need sealing, sorted by key, each as base64 or as its token. Empty values are skipped.
 */
export function valuesOf(secret: Manifest): [key: string, value: string][] {
  return Object.entries(objectAt(secret, 'data') ?? {})
    .flatMap(([key, value]): [string, string][] =>
      typeof value === 'string' && value !== '' && value !== SEALED ? [[key, tokenIn(value) ?? value]] : [],
    )
    .sort(([a], [b]) => compareText(a, b));
}

const SECRET_FIELDS = ['apiVersion', 'kind', 'metadata', 'type', 'immutable', 'data', SEALED_FIELD];

/** Top-level fields that are not part of the Secret API. They may hold plaintext, as a misspelt `stringData` does. */
export function strayFieldsOf(secret: Manifest): string[] {
  return Object.keys(secret).filter(
    (field) => !SECRET_FIELDS.includes(field) && secret[field] && secret[field] !== SEALED,
  );
}

export interface SealedValues {
  readonly secret: ResourceKey;
  readonly data: Readonly<Record<string, string>>;
}

/** A Work encrypted for one cluster. That cluster's work branch holds this instead of the released Work. */
export interface Seal {
  /**
   * The id of the unsealed Work that this seal was made from. While the released Work cannot be sealed, the
   * cluster keeps its old seal, so this names an earlier version.
   */
  readonly work: WorkId;
  readonly file: WorkFile;
  /**
   * Digests of the Work's values (tokens for the encrypted ones) and of the recipients. While both are unchanged, the
   * hub reuses this seal without decrypting anything.
   */
  readonly tokens?: string;
  readonly recipients?: string;
  /**
   * For a Work with tokens: a hash of the plaintext and the recipients, keyed so that only the hub can compute it. It
   * lets the hub keep this seal when the tokens change and the values do not.
   */
  readonly keyedHash?: string;
  /** For a Work with a chart's tokens: the state of the cluster's stored values that this seal was checked against. */
  readonly valuesStamp?: string;
  /** The id of the lineage in the ciphertext, which the agent notes on the live object. */
  readonly lineage?: string;
}

/** Seals by the key of the sealed object, and then by cluster name. */
export type Seals = ReadonlyMap<ResourceKey, ReadonlyMap<string, Seal>>;
