import { z } from 'zod';
import { messageOf } from '../api/diagnostics.js';
import { canonicalJson, numberAt } from '../base/json.js';
import { LIMITS, formatMib } from '../git/limits.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { findEntry } from '../git/trees.js';

/** Written into the ledger and into every work and status branch. Readers pass over fields that they do not know. */
export const FORMAT_VERSION = 1;

/** A state ref holds something that we did not write, or cannot read yet. */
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

export function writeJson(store: ObjectStore, value: unknown): Oid {
  return store.writeBlob(`${canonicalJson(value, '  ')}\n`);
}

export function checked<Value>(what: string, schema: z.ZodType<Value>, value: unknown): Value {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new StateError('Malformed', `${what} is malformed at "${issue?.path.join('.')}": ${issue?.message}`);
}

/** Like `z.array`, but it stops at the first bad item. To list the faults of 200,000 takes five seconds. */
export function listOf<Item>(schema: z.ZodType<Item>): z.ZodType<Item[]> {
  return z.array(z.unknown()).transform((list, context) => {
    const items: Item[] = [];
    for (const item of list) {
      const result = schema.safeParse(item);
      if (!result.success) {
        const [{ message, path } = { message: '', path: [] }] = result.error.issues;
        context.addIssue({ code: 'custom', message, path: [items.length, ...path] });
        return z.NEVER;
      }
      items.push(result.data);
    }
    return items;
  });
}

/** Parsed, a value takes up to thirty times its bytes, so a limit on a file's size alone does not bound memory. */
export interface JsonLimits {
  readonly bytes: number;
  readonly values: number;
}

/** Deeper than anything we write, and shallow enough for every function that recurses over a value. */
const DEPTH_LIMIT = 256;
const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');

/** Found by a scan, since `JSON.parse` has spent the memory by the time that it returns. */
function excessIn(data: Buffer, { bytes, values }: JsonLimits): string | undefined {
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
  const excess = excessIn(data, limits);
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

/** Reads the file that carries a branch's format version. Read it first: a newer format may have moved all the rest. */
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
      `${path} has format ${version}, and this gitmada reads up to ${FORMAT_VERSION}. Upgrade it.`,
    );
  }
  return checked(path, schema, header);
}
