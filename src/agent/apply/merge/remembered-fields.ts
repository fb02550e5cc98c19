// The inventory's record of which fields a manifest set. It has the job of kubectl's `last-applied-configuration`
// annotation, without the values. `managedFields` cannot do that job alone: a hand edit takes a field out of our entry,
// and a restore from a backup can replace all entries.
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import type { JsonObject } from '../../../base/json.js';
import { FieldSet } from './field-set.js';

/** A longer record is not kept, and `managedFields` then decides alone. This holds about 1,500 fields. */
const LONGEST_RECORD = 8000;
/** Many objects have the same fields. Sharing their record saves memory, and most of the time of compressing. */
const recent = new Map<string, string>();
const RECENT_RECORDS = 64;

/** FieldsV1 JSON, compressed with raw DEFLATE, in base64. */
export function packFields(fieldsV1: JsonObject): string | undefined {
  const text = JSON.stringify(fieldsV1);
  const packed = recent.get(text) ?? deflateRawSync(text).toString('base64');
  if (packed.length > LONGEST_RECORD) return undefined;
  if (recent.size >= RECENT_RECORDS) recent.clear();
  recent.set(text, packed);
  return packed;
}

export function unpackFields(packed: string): FieldSet {
  return FieldSet.parse(JSON.parse(inflateRawSync(Buffer.from(packed, 'base64')).toString()) as JsonObject);
}
