import { type Manifest, groupKindOf } from '../api/kubernetes/identity.js';
import { formatPointer, isIndex } from '../api/kubernetes/ignored-fields.js';
import type { Ledger } from '../api/ledger/ledger.js';
import {
  isChartToken,
  isContentChanged,
  replaceTokens,
  sortOfToken,
  tokenFieldsOf,
  valuesIdOf,
} from '../api/protocol/chart-tokens.js';
import { type Token, tokenIn } from '../api/protocol/secrets.js';
import type { Source } from '../api/source/source.js';
import { type Json, type JsonObject, canonicalJson, isObject, objectAt, stringAt, valueAt } from '../base/json.js';
import { mapLeaves } from '../base/leaves.js';

const HIDDEN = '(hidden)';
/** Secret values shorter than this are not removed from messages, because they would also match ordinary words. */
const SHORTEST_SCRUBBED = 4;

export const isSecret = (object: { apiVersion: string; kind: string }): boolean => groupKindOf(object) === 'Secret';

/** Puts `(generated)` or `(encrypted)` in place of each token. */
export const withTokensNamed = (manifest: Manifest): Manifest =>
  replaceTokens(manifest, (token) => `(${sortOfToken(token)})`);

/** Names each token, and replaces the other values of a Secret with a placeholder. */
export function redact(manifest: Manifest): Manifest {
  const [shown, data] = [withTokensNamed(manifest), objectAt(manifest, 'data')];
  if (!isSecret(manifest) || !data) return shown;
  const textOf = (key: string): Json =>
    isChartToken(tokenIn(data[key]) ?? '') ? (valueAt(shown, 'data', key) ?? HIDDEN) : HIDDEN;
  return { ...shown, data: Object.fromEntries(Object.keys(data).map((key) => [key, textOf(key)])) };
}

export interface TokenNotes {
  /** The tokens of the fields that an upgrade generates anew. */
  readonly renewed: ReadonlySet<Token>;
  /** The tokens of the Charts whose SOPS files have changed. */
  readonly reencrypted: ReadonlySet<Token>;
}

function noteOn(token: Token, old: Token | undefined, notes: TokenNotes | undefined): string {
  if (old === undefined || valuesIdOf(old) === valuesIdOf(token)) return '';
  if (notes?.renewed.has(token)) return ' anew';
  const isChanged = isContentChanged(old, token);
  return isChanged ? ', changed' : isChanged === undefined && notes?.reencrypted.has(token) ? ', may change' : '';
}

/** A manifest for a diff with `earlier`. A chart's token is named, and says whether its field changes. */
export function maskForDiff(manifest: Manifest, earlier?: Manifest, notes?: TokenNotes): JsonObject {
  const before = earlier ? tokenFieldsOf(earlier) : [];
  const names = new Map<string, string>();
  const named = replaceTokens(manifest, (token, path) => {
    if (!isChartToken(token)) return undefined;
    const pointer = formatPointer(path);
    // A field moves when an item is inserted above it in a list.
    const moved = before.find((each) => path.some(isIndex) && isContentChanged(each.token, token) === false);
    const old = moved ?? before.find((each) => each.pointer === pointer);
    names.set(pointer, `(${sortOfToken(token)}${noteOn(token, old?.token, notes)})`);
    return names.get(pointer);
  });
  if (!isSecret(manifest)) return named;
  return mapLeaves(maskSecret(manifest, earlier), (leaf, path) => names.get(formatPointer(path)) ?? leaf);
}

/**
 * Hides a Secret's values for a diff, and marks each value that differs from `earlier`. Every field is hidden except
 * those known to be harmless, because tools copy values into annotations, and a misspelt `stringData` holds values too.
 */
function maskSecret(manifest: Manifest, earlier?: Manifest): JsonObject {
  const hide = (value: Json | undefined, old: Json | undefined, depth: number): Json => {
    if (depth === 0 || !isObject(value))
      return old === undefined || canonicalJson(old) === canonicalJson(value) ? HIDDEN : '(hidden, changed)';
    return Object.fromEntries(
      Object.entries(value).flatMap(([key, item]) =>
        item === undefined ? [] : [[key, hide(item, valueAt(old, key), depth - 1)]],
      ),
    );
  };
  const { apiVersion, kind, type, immutable, metadata, ...rest } = manifest;
  const annotations = metadata.annotations && hide(metadata.annotations, earlier?.metadata.annotations, 1);
  return {
    apiVersion,
    kind,
    metadata: { ...metadata, annotations },
    type,
    immutable,
    ...(hide(rest, earlier, 2) as JsonObject),
  };
}

/**
 * Every value of every Secret in these sources and ledgers, both in base64 and decoded. Longer values come first, so
 * that a value that contains another is replaced whole.
 */
export function secretValues(sources: readonly Source[], ledgers: readonly Ledger[]): string[] {
  const secrets = [
    ...sources.flatMap(({ templates }) =>
      [...templates.values()].flatMap(({ variants }) => variants.map(({ manifest }) => manifest)),
    ),
    ...ledgers.flatMap(({ bindings }) =>
      [...bindings.values()]
        .filter(({ resource }) => isSecret(resource))
        .flatMap(({ released }) => released.map(({ work }) => work.work.manifest)),
    ),
  ].filter(isSecret);
  const values = secrets.flatMap(({ data, metadata }) =>
    Object.values(isObject(data) ? data : {})
      .flatMap((value) => (typeof value === 'string' ? [value, Buffer.from(value, 'base64').toString().trim()] : []))
      // Skip a value that is part of the Secret's own name: hiding that part of the name would reveal the value.
      .filter(
        (value) => value.length >= SHORTEST_SCRUBBED && !`${metadata.namespace}/${metadata.name}`.includes(value),
      ),
  );
  return [...new Set(values)].sort((a, b) => b.length - a.length);
}

/**
 * Removes the given values from every `message` field, at any depth, that concerns a Secret. gitmada's own messages
 * never quote a Secret's value, but an error from a Lua rule or an API server may.
 */
export function withoutSecrets<Data>(data: Data, values: readonly string[]): Data {
  const visit = (value: unknown, inSecret: boolean): unknown => {
    if (Array.isArray(value)) return value.map((item) => visit(item, inSecret));
    if (!isObject(value)) return value;
    const about =
      inSecret ||
      stringAt(value, 'resource', 'kind') === 'Secret' ||
      /\bSecret\b/.test(stringAt(value, 'message') ?? '');
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [
        key,
        about && key === 'message' && typeof item === 'string'
          ? values.reduce((text, secret) => text.replaceAll(secret, HIDDEN), item)
          : visit(item, about),
      ]),
    );
  };
  return values.length === 0 ? data : (visit(data, false) as Data);
}
