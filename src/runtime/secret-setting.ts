import { readFile } from 'node:fs/promises';
import { decodeText } from '../base/text.js';

/**
 * A secret that is given either as a value or as a file. Undefined if neither is given. The file is read on every use,
 * so that the secret can be rotated without a restart.
 */
export function secretFrom(value: string | undefined, file?: string): (() => Promise<string | undefined>) | undefined {
  if (file !== undefined) return async () => decodeText(await readFile(file)).text.trim();
  return value?.trim() ? () => Promise.resolve(value.trim()) : undefined;
}
