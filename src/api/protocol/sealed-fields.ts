// A sealed Work of any kind, and what an agent reports when the cluster already has generated values of its own.
import { type Json, isObject } from '../../base/json.js';
import { type Manifest, type ResourceKey, type ResourceRef, groupKindOf } from '../kubernetes/identity.js';
import { type Pointer, formatPointer } from '../kubernetes/ignored-fields.js';
import { SEALED, SEALED_FIELD } from './secrets.js';
import { chartFieldsOf } from './work-contents.js';
import type { WorkId } from './work.js';

/**
 * What `sealedData` holds, as JSON encrypted with age, unless the Work is a Secret that `SealedValues` can describe.
 * The manifest has `(sealed)` at each pointer of `values`. Only an agent with the feature `SealedFields` opens it.
 */
export interface SealedFields {
  /** The key of the Work's manifest, so that the ciphertext opens in no other object. */
  readonly object: ResourceKey;
  /** By JSON pointer into the manifest, as the API server gets them: base64 in a Secret's `data`. */
  readonly values: Readonly<Record<string, Json>>;
  /** Set if Helm generated any of the values. */
  readonly generated?: Generated;
  /** A copy of the ledger's `hashKey.ciphertext`, for recovery. Only the hub can open it. */
  readonly hashKey?: string;
}

export interface Generated {
  /** The pointers of `values` that are generated. The others come from encrypted files, and git decides them. */
  readonly pointers: readonly string[];
  readonly lineage: Lineage;
  /** The hub's age public key, which the agent encrypts live values to. */
  readonly recipient: string;
  /**
   * The release's objects with generated values, other than Jobs. The hub holds their Works back while a hook runs, and
   * the hook must not start with a password that differs from the one in the live Secret.
   */
  readonly release?: readonly GeneratedObject[];
}

export interface GeneratedObject {
  readonly ref: ResourceRef;
  /** Into the object as Helm rendered it, before any override. */
  readonly pointers: readonly string[];
}

/** Which live values the generated values of one release on one cluster may replace. */
export interface Lineage {
  /**
   * Random, and new each time that the hub renders real values. The agent notes it on the objects that it writes. It
   * also changes at an upgrade, or a ledger that was restored from a backup could not be told from a current one.
   */
  readonly id: string;
  /**
   * The hub's other recent ids for this release and cluster, and each `mark` of the live values that it last adopted.
   */
  readonly replaces: readonly string[];
}

/** The live values of one release, which the agent reports until the hub has sealed values that replace them. */
export interface LiveValuesReport {
  /** The Chart's `namespace/name`, as in the annotation `gitmada.io/chart`. */
  readonly chart: string;
  /** A hash of the plaintext, keyed so that only the agent can compute it. The hub answers each id once. */
  readonly id: string;
  /** `LiveValues` as JSON, encrypted with age to `Generated.recipient`. */
  readonly ciphertext: string;
}

export interface LiveValues {
  readonly cluster: string;
  readonly chart: string;
  /** Each live object of the release that has a value in some generated field. */
  readonly objects: readonly LiveFields[];
  /** What `lookup` should find: live objects of the release, without their status and the API server's metadata. */
  readonly previous: readonly Manifest[];
}

export interface LiveFields {
  /** The key of the Work. */
  readonly object: ResourceKey;
  /** The sealed Work that the pointers belong to. Absent if they are those of `Generated.release`. */
  readonly work?: WorkId;
  /** By that Work's generated pointers. A field that the live object lacks is left out. */
  readonly values: Readonly<Record<string, Json>>;
  /** Stands for these values in `Lineage.replaces`. */
  readonly mark: string;
}

/** The most JSON that one `LiveValues` may take. A Secret holds at most 1 MiB. */
export const LIVE_VALUES_BYTES = 4 * 2 ** 20;

/** The JSON pointers of the leaves that read `(sealed)`. None for a manifest without `sealedData`. */
export function sealedPointersOf(manifest: Manifest): string[] {
  const search = (value: Json | undefined, path: Pointer): string[] => {
    if (value === SEALED) return [formatPointer(path)];
    if (!isObject(value) && !Array.isArray(value)) return [];
    return Object.entries(value).flatMap(([key, child]) => search(child, [...path, key]));
  };
  return manifest[SEALED_FIELD] === undefined ? [] : search(manifest, []);
}

/** Whether the manifest is sealed as `SealedFields`, and not as `SealedValues`. */
export function hasSealedFields(manifest: Manifest): boolean {
  const rest = groupKindOf(manifest) === 'Secret' ? { ...manifest, data: undefined } : manifest;
  return chartFieldsOf(manifest).length > 0 || sealedPointersOf(rest).length > 0;
}
