import { createHash } from 'node:crypto';
import { type Diagnostic, type SourceLocation, errorAt } from '../../api/diagnostics.js';
import { type EncryptedFile, type EncryptedValue, tokenFor } from '../../api/protocol/secrets.js';
import { type SopsKeyGroup, keyGroupOf } from '../../api/source/sops-keys.js';
import { type Json, objectsAt, stringAt, valueAt } from '../../base/json.js';

/** Reads a file's `sops` block. Refuses a file that is encrypted only to keys that the hub cannot use. */
export function readSopsMetadata(
  block: Json | undefined,
  place: SourceLocation,
): Omit<EncryptedFile, 'values'> | Diagnostic {
  const keys = objectsAt(block, 'age').map((entry) => ({
    recipient: stringAt(entry, 'recipient') ?? '',
    enc: stringAt(entry, 'enc') ?? '',
  }));
  const split = objectsAt(block, 'key_groups');
  const groups = (split.length > 0 ? split : [block]).map(keyGroupOf);
  const threshold = split.length > 0 ? Number(valueAt(block, 'shamir_threshold')) || split.length : 1;
  if (groups.filter((group) => Object.keys(group).length > 0).length < threshold) {
    const message =
      'The file is encrypted to no age recipient, KMS key or Vault key, and the hub uses no other kind, such as PGP. Add one to .sops.yaml, and run "sops updatekeys".';
    return errorAt(place, 'UnsupportedSopsKeys', message);
  }
  return {
    ...place,
    keys,
    ...((split.length > 0 || groups.some(hasRemoteKey)) && { keyGroups: { groups, threshold } }),
    mac: stringAt(block, 'mac') ?? '',
    lastModified: stringAt(block, 'lastmodified') ?? '',
    // In a .env file, every setting is a string.
    macOnlyEncrypted: [true, 'true'].some((each) => each === valueAt(block, 'mac_only_encrypted')),
  };
}

const hasRemoteKey = (group: SopsKeyGroup): boolean => Object.keys(group).some((type) => type !== 'age');

/** Gives a ciphertext its token, which changes whenever the ciphertext does. */
export function encryptedValue(ciphertext: string, path: readonly string[], line: number): EncryptedValue {
  const hash = createHash('sha256').update(JSON.stringify([path, ciphertext]));
  return { ciphertext, path, token: tokenFor(hash.digest('hex')), line };
}
