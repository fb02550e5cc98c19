import { canonicalJson } from '../base/json.js';

const PADDING = 256;

/** JSON with trailing spaces. Otherwise the length of the ciphertext would reveal the length of a password. */
export function paddedJson(value: unknown): string {
  const json = canonicalJson(value);
  return json.padEnd(Math.ceil(json.length / PADDING) * PADDING);
}
