import { type Json, type JsonObject, objectsAt } from '../../base/json.js';

/**
 * The kinds of SOPS key that the hub can use, and the fields of each. Only these are passed to the sops program, so a
 * file cannot make it start gpg or reach a kind of server that nothing has checked.
 */
const KEY_FIELDS = {
  age: ['recipient'],
  kms: ['arn', 'role', 'context', 'aws_profile', 'created_at'],
  gcp_kms: ['resource_id', 'created_at'],
  azure_kv: ['vault_url', 'name', 'version', 'created_at'],
  hc_vault: ['vault_address', 'engine_path', 'key_name', 'created_at'],
} as const;

/** Keys that each open the same share of a file's data key, as a `sops` block lists them. No list is empty. */
export type SopsKeyGroup = Readonly<Partial<Record<keyof typeof KEY_FIELDS, readonly JsonObject[]>>>;

export function keyGroupOf(written: Json | undefined): SopsKeyGroup {
  const lists = Object.entries(KEY_FIELDS).map(([type, fields]) => {
    const known = (key: JsonObject): JsonObject =>
      Object.fromEntries(Object.entries(key).filter(([field]) => [...fields, 'enc'].includes(field)));
    return [type, objectsAt(written, type).map(known)] as const;
  });
  return Object.fromEntries(lists.filter(([, keys]) => keys.length > 0));
}
