import type { Manifest } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { sealedPointersOf } from '../../api/protocol/sealed-fields.js';
import { stringAt } from '../../base/json.js';

/** Whether a Work's manifest has placeholders and their ciphertext. */
export const isSealed = (manifest: Manifest): boolean => sealedPointersOf(manifest).length > 0;

/**
 * Set on an object that has a Chart's generated or encrypted values. Only those who can read the object know it, so a
 * hash that includes it lets nobody else test guesses at the values.
 */
export const saltOf = (object: Manifest): string | undefined =>
  stringAt(object, 'metadata', 'annotations', ANNOTATIONS.sealed);

/** True for a sealed manifest, for the same once it is opened, and for the live object that was written from it. */
export const holdsSealedValues = (object: Manifest): boolean => saltOf(object) !== undefined || isSealed(object);
