// Decrypts the `sealedData` of a manifest, and puts each value in its place.
import { createHmac } from 'node:crypto';
import { type Manifest, keyOfManifest } from '../../api/kubernetes/identity.js';
import { type Pointer, formatPointer } from '../../api/kubernetes/ignored-fields.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { Generated, SealedFields } from '../../api/protocol/sealed-fields.js';
import { SEALED, SEALED_FIELD } from '../../api/protocol/secrets.js';
import { type Json, type JsonObject, canonicalJson, isObject, objectAt, stringAt, valueAt } from '../../base/json.js';
import { decrypt, readIdentities, recipientOf } from '../../crypto/age.js';
import { decodeBody } from '../../kube/wire.js';
import { makeRoomFor } from '../../runtime/collect-garbage.js';

export interface Opened {
  /** With the real values, and without `sealedData`. */
  readonly manifest: Manifest;
  readonly values: readonly Json[];
  readonly generated: Generated | undefined;
  /** A hash that only a holder of the agent's age key can compute, so that nobody else can test guesses with it. */
  readonly keyedHash: (value: unknown) => string;
}

/** The key file is read each time, so keys can be rotated without a restart. */
export async function openManifest(sealed: Manifest, keyFile: string | undefined): Promise<Opened> {
  const { [SEALED_FIELD]: ciphertext, ...rest } = sealed;
  const { kind } = sealed;
  if (keyFile === undefined)
    throw new Error(
      `The ${kind} is sealed, and the agent has no key. Start the agent with --age-key-file, and list that key's public key in the Cluster's ${ANNOTATIONS.ageRecipients}.`,
    );
  const identities = await readIdentities(keyFile);
  const content = await contentOf(typeof ciphertext === 'string' ? ciphertext : '', identities, kind);
  const isOwn = (stringAt(content, 'object') ?? stringAt(content, 'secret')) === keyOfManifest(sealed);
  const values: Json[] = [];
  const valueFor = (path: Pointer): Json => {
    const value = isOwn ? sealedValueAt(content, path) : undefined;
    if (value === undefined) {
      throw new Error(
        `The sealed values in the Work are incomplete, or are not those of this ${kind}. Check that only the hub pushes to the work branch.`,
      );
    }
    values.push(value);
    return value;
  };
  return {
    manifest: filled(rest, [], valueFor) as Manifest,
    values,
    generated: (content as Partial<SealedFields> | undefined)?.generated,
    keyedHash: keyedHashWith(identities.toSorted().join()),
  };
}

export const keyedHashWith =
  (key: string) =>
  (value: unknown): string =>
    createHmac('sha256', key).update(canonicalJson(value)).digest('hex').slice(0, 20);

/** Reads both `SealedFields` and `SealedValues`. The latter has only a Secret's `data`, and leaves stray fields masked. */
function sealedValueAt(content: unknown, path: Pointer): Json | undefined {
  if (objectAt(content, 'values')) return valueAt(content, 'values', formatPointer(path));
  return path[0] === 'data' ? stringAt(content, ...path) : SEALED;
}

function filled(value: Json | undefined, path: Pointer, valueFor: (path: Pointer) => Json): Json | undefined {
  if (value === SEALED) return valueFor(path);
  if (Array.isArray(value)) return value.map((item, at) => filled(item, [...path, String(at)], valueFor) ?? null);
  if (!isObject(value)) return value;
  const fields = Object.entries(value).map(([key, child]) => [key, filled(child, [...path, key], valueFor)]);
  return Object.fromEntries(fields) as JsonObject;
}

async function contentOf(ciphertext: string, identities: readonly string[], kind: string): Promise<unknown> {
  makeRoomFor(ciphertext.length);
  const plaintext = await decrypt(ciphertext, identities);
  if (!plaintext) {
    const ours = (await Promise.all(identities.map(recipientOf))).join(', ');
    throw new Error(
      `None of the agent's keys opens the ${kind}. The Cluster's ${ANNOTATIONS.ageRecipients} must list one of: ${ours}`,
    );
  }
  try {
    return decodeBody(plaintext.toString());
  } catch {
    // Drop the error, because the message of JSON.parse would quote the plaintext.
    return undefined;
  }
}
