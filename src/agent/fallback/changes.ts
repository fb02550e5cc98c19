// The records that could not be written to their ConfigMaps, as the fallback object stores them. An object's
// annotations hold 256 KiB, and one inventory shard can be larger, so a shard is stored as its changes.
import { gunzipSync, gzipSync } from 'node:zlib';
import { z } from 'zod';
import { SHARES_PER_PAGE } from '../../api/protocol/started-shares.js';
import { comparePositions } from '../../api/protocol/work.js';
import { type JsonObject, canonicalJson, digest, isObject, sameJson, tryParseJson } from '../../base/json.js';
import { linesOf, linesStarting, sortedText } from '../../base/sorted-lines.js';
import { stampSchema } from '../../state/work-branch.js';
import { RECORD_KINDS, type RecordKind } from '../records.js';

/**
 * How long the text may become by a write of each kind. The limits differ so that the record of past Jobs leaves room
 * for new objects' entries, and those leave room for accepting the next commit.
 */
const ROOM: Record<RecordKind, number> = { runs: 120_000, inventory: 240_000, accepted: 255_000 };
const LARGEST_CONTENT = 64 * 2 ** 20;

const objectSchema = z.custom<JsonObject>(isObject);
const entriesSchema = z.record(z.string(), objectSchema);

const changeSchema = z.object({
  kind: z.enum(RECORD_KINDS),
  name: z.string(),
  /** The digests of the ConfigMap's contents that this change is newer than. */
  bases: z.array(z.string()),
  /** The whole record, or for an inventory shard its new entries. */
  value: objectSchema,
  /** For an inventory shard: the fields that changed in each other entry. Null stands for a removed field. */
  changed: entriesSchema.default({}),
  removed: z.array(z.string()).default([]),
});

const contentSchema = z.object({ format: z.literal(1), changes: z.array(changeSchema) });

export type Change = z.infer<typeof changeSchema>;
type Entries = Record<string, JsonObject>;

/** A record whose ConfigMap is out of date. Each text is a record's JSON, and undefined is a missing ConfigMap. */
export interface PendingRecord {
  readonly kind: RecordKind;
  readonly name: string;
  readonly json: string;
  /** What the ConfigMap may hold. There are several after a write whose outcome is not known. */
  readonly bases: readonly (string | undefined)[];
}

const digestOf = (json: string | undefined): string => digest(json ?? '');

function entriesOf(json: string | undefined): Entries {
  const entries = tryParseJson(json ?? '');
  return isObject(entries) ? (entries as Entries) : {};
}

const mapEntries = (entries: Entries, change: (entry: JsonObject, key: string) => JsonObject): Entries =>
  Object.fromEntries(Object.entries(entries).map(([key, entry]) => [key, change(entry, key)]));

/**
 * What to leave out of an entry, in order, until the text fits. These fields are recorded only after an object is
 * written, so a crash can lose them as well. The agent then applies the object once more.
 */
const OMISSIONS: readonly ((entry: JsonObject) => readonly string[])[] = [
  () => [],
  () => ['applied'],
  // The UID of a Job, or of an object whose dependents are being cleaned up, is recorded ahead of a write.
  ({ share, formerUids }) => (share === undefined && formerUids === undefined ? ['applied', 'uid'] : ['applied']),
];

function changeOf({ kind, name, json, bases }: PendingRecord, omitted: (typeof OMISSIONS)[number]): Change {
  const change: Change = { kind, name, bases: bases.map(digestOf), value: {}, changed: {}, removed: [] };
  if (kind !== 'inventory') return { ...change, value: objectSchema.parse(JSON.parse(json)) };
  const entries = entriesOf(json);
  const shards = bases.map(entriesOf);
  for (const [key, entry] of Object.entries(entries)) {
    const earlier = shards.map((shard) => shard[key]);
    const isNew = earlier.includes(undefined);
    const isChanged = (field: string): boolean => earlier.some((each) => !sameJson(each?.[field], entry[field]));
    const left = omitted(entry);
    const fields = (
      isNew ? Object.keys(entry) : Object.keys(Object.assign({}, entry, ...earlier) as JsonObject).filter(isChanged)
    ).filter((field) => !left.includes(field));
    if (fields.length > 0)
      change[isNew ? 'value' : 'changed'][key] = Object.fromEntries(fields.map((each) => [each, entry[each] ?? null]));
  }
  return { ...change, removed: [...new Set(shards.flatMap(Object.keys))].filter((key) => !(key in entries)) };
}

export function textOf(changes: readonly Change[]): string {
  return gzipSync(JSON.stringify({ format: 1, changes })).toString('base64');
}

/** The text for the fallback object. Undefined if there is no room for a write of the kind `writing`. */
export function encodeChanges(records: readonly PendingRecord[], writing: RecordKind): string | undefined {
  for (const omitted of OMISSIONS) {
    const text = textOf(records.map((record) => changeOf(record, omitted)));
    if (text.length <= ROOM[writing]) return text;
  }
  return undefined;
}

/** Throws if the text is damaged, or has a newer format. */
export function decodeChanges(text: string): Change[] {
  const json = gunzipSync(Buffer.from(text, 'base64'), { maxOutputLength: LARGEST_CONTENT }).toString();
  return contentSchema.parse(JSON.parse(json)).changes;
}

/**
 * The JSON of a record, from its ConfigMap's JSON and the change in the fallback. If the ConfigMap has been written
 * since, as by an older agent that knows no fallback, neither is known to be newer. They are then merged on the safe
 * side: no stamp goes back, no object loses its entry or its preservation, and no Job is forgotten.
 */
export function applyChange(change: Change, stored: string | undefined): string {
  const { kind, bases, value } = change;
  const isNewer = bases.includes(digestOf(stored));
  if (kind === 'inventory') return canonicalJson((isNewer ? patchShard : mergeShards)(entriesOf(stored), change));
  const theirs = tryParseJson(stored ?? '');
  if (isNewer || !isObject(theirs)) return canonicalJson(value);
  return canonicalJson((kind === 'accepted' ? laterStamp : mergePages)(theirs, value));
}

function patchShard(stored: Entries, { value, changed, removed }: Change): JsonObject {
  const kept = Object.fromEntries(Object.entries(stored).filter(([key]) => !removed.includes(key)));
  const patch = (entry: JsonObject, key: string): JsonObject =>
    Object.fromEntries(Object.entries({ ...entry, ...changed[key] }).filter(([, field]) => field !== null));
  return { ...mapEntries(kept, patch), ...value };
}

function mergeShards(stored: Entries, { value, changed }: Change): JsonObject {
  const keepPreserved = (entry: JsonObject, key: string): JsonObject => {
    const ours = changed[key] ?? value[key];
    return isObject(ours) && ours.preserve === true ? { ...entry, preserve: true } : entry;
  };
  return { ...value, ...mapEntries(stored, keepPreserved) };
}

function laterStamp(stored: JsonObject, ours: JsonObject): JsonObject {
  const [a, b] = [stored, ours].map((stamp) => stampSchema.safeParse(stamp).data);
  return a && a.fleetId === b?.fleetId && a.cluster === b.cluster && comparePositions(b, a) > 0 ? ours : stored;
}

function mergePages(stored: JsonObject, ours: JsonObject): JsonObject {
  if (Number(ours.serial) > Number(stored.serial)) return ours;
  const { shares } = stored;
  const isSamePage = ours.serial === stored.serial && ours.fleetId === stored.fleetId;
  if (!isSamePage || typeof shares !== 'string' || typeof ours.shares !== 'string') return stored;
  const isUnknown = (line: string): boolean => linesStarting(shares, line.slice(0, line.indexOf(' ') + 1)).length === 0;
  const lines = [...linesOf(shares), ...linesOf(ours.shares).filter(isUnknown)];
  return { ...stored, shares: sortedText(lines.slice(0, SHARES_PER_PAGE)) };
}
