// The constants of git's pack file format, which gitformat-pack(5) describes.
import { createHash } from 'node:crypto';
import type { ObjectType } from '../objects/codec.js';

export const HEADER_BYTES = 12;
/** Object types, indexed by their type code in a pack. */
export const TYPES: readonly (ObjectType | undefined)[] = [undefined, 'commit', 'tree', 'blob', 'tag'];
export const OFFSET_DELTA = 6;
export const REF_DELTA = 7;

export function checksum(body: Buffer): Buffer {
  return createHash('sha1').update(body).digest();
}
