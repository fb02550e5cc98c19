import { z } from 'zod';
import { messageOf } from '../api/diagnostics.js';
import { canonicalJson, numberAt } from '../base/json.js';
import { GitError } from '../git/errors.js';
import { LIMITS, formatMib } from '../git/limits.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { findEntry } from '../git/trees.js';

/**
 * Stored as `formatVersion` in the ledger and in every work and status branch. Readers ignore unknown fields, so adding
 * a field needs no new version.
 */
export const FORMAT_VERSION = 1;

/** A ledger, work or status branch is malformed, has a newer format than this release reads, or is not trusted. */
export class StateError extends Error {
  override readonly name = 'StateError';

  constructor(
    readonly reason: 'Malformed' | 'NewerFormat' | 'Untrusted',
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** Whether a reader of a fetched commit failed on its content, and not from a bug. */
export function isUnreadable(error: unknown): error is StateError | GitError {
  return error instanceof StateError || error instanceof GitError;
}

export function writeJson(store: ObjectStore, value: unknown): Oid {
  return store.writeBlob(`${canonicalJson(value, '  ')}\n`);
}

/** Validates a value from a state branch. Throws a StateError that names `what` and the first bad field. */
export function checked<Value>(what: string, schema: z.ZodType<Value>, value: unknown): Value {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new StateError('Malformed', `${what} is malformed at "${issue?.path.join('.')}": ${issue?.message}`);
}

/**
 * Like `z.array`, but stops at the first invalid item. `z.array` takes five seconds to report 200,000 invalid items.
 */
export function listOf<Item>(schema: z.ZodType<Item>): z.ZodType<Item[]> {
  return z.array(z.unknown()).transform((list, context) => {
    const items: Item[] = [];
    for (const item of list) {
      const result = schema.safeParse(item);
      if (!result.success) return failAt(items.length, result.error, context);
      items.push(result.data);
    }
    return items;
  });
}

/** Like `z.record` with string keys, but stops at the first invalid value, as `listOf` does. */
export function recordOf<Value>(schema: z.ZodType<Value>): z.ZodType<Record<string, Value>> {
  return z.record(z.string(), z.unknown()).transform((copy, context) => {
    for (const key of Object.keys(copy)) {
      const result = schema.safeParse(copy[key]);
      if (!result.success) return failAt(key, result.error, context);
      copy[key] = result.data;
    }
    return copy as Record<string, Value>;
  });
}

function failAt(key: string | number, { issues }: z.ZodError, context: z.RefinementCtx): never {
  const [{ message, path } = { message: '', path: [] }] = issues;
  context.addIssue({ code: 'custom', message, path: [key, ...path] });
  return z.NEVER;
}

/** Parsed JSON can take thirty times the memory of its text, so the number of values is limited as well as the size. */
export interface JsonLimits {
  readonly bytes: number;
  readonly values: number;
}

/** Deeper than any file that we write, and shallow enough that no recursive function overflows the stack. */
const DEPTH_LIMIT = 256;
const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');

/**
 * Checks the limits by scanning the bytes. After `JSON.parse` it would be too late, since the memory is already spent.
 */
function exceededLimit(data: Buffer, { bytes, values }: JsonLimits): string | undefined {
  if (data.length > bytes) return `is over ${formatMib(bytes)}`;
  for (let at = 0, depth = 0, count = 0; at < data.length; at++) {
    const byte = data[at];
    if (byte === QUOTE) for (at++; at < data.length && data[at] !== QUOTE;) at += data[at] === BACKSLASH ? 2 : 1;
    else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) depth--;
    else if (byte === OPEN_LIST || byte === OPEN_OBJECT || byte === COMMA) {
      if (byte !== COMMA && ++depth > DEPTH_LIMIT) return `nests more than ${DEPTH_LIMIT} levels deep`;
      if (++count > values) return `holds more than ${values} values`;
    }
  }
  return undefined;
}

const HUB_FILE_LIMITS: JsonLimits = { bytes: LIMITS.objectBytes, values: Infinity };

export function parseJson(store: ObjectStore, blob: Oid, path: string, limits = HUB_FILE_LIMITS): unknown {
  const data = store.readBlob(blob);
  const excess = exceededLimit(data, limits);
  if (excess) throw new StateError('Malformed', `${path} ${excess}`);
  try {
    return JSON.parse(data.toString());
  } catch (cause) {
    throw new StateError('Malformed', `${path} is not JSON: ${messageOf(cause)}`, { cause });
  }
}

export function blobAt(store: ObjectStore, tree: Oid, path: string): Oid {
  const entry = findEntry(store, tree, path);
  if (entry?.mode !== '100644') throw new StateError('Malformed', `${path} is missing`);
  return entry.oid;
}

export function readJson<Value>(store: ObjectStore, tree: Oid, path: string, schema: z.ZodType<Value>): Value {
  return checked(path, schema, parseJson(store, blobAt(store, tree, path), path));
}

/**
 * Reads the file that holds a branch's format version. Call this first: a newer format may have moved every other file.
 */
export function readHeader<Value>(
  store: ObjectStore,
  tree: Oid,
  path: string,
  schema: z.ZodType<Value>,
  limits?: JsonLimits,
): Value {
  const header = parseJson(store, blobAt(store, tree, path), path, limits);
  const version = numberAt(header, 'formatVersion');
  if (version === undefined) throw new StateError('Malformed', `${path} has no formatVersion`);
  if (version > FORMAT_VERSION) {
    throw new StateError(
      'NewerFormat',
      `${path} has format ${version}, and this gitmada reads up to ${FORMAT_VERSION}. Upgrade gitmada.`,
    );
  }
  return checked(path, schema, header);
}
