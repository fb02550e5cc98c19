import { type Manifest, groupKindOf } from '../api/kubernetes/identity.js';
import type { Ledger } from '../api/ledger/ledger.js';
import type { Source } from '../api/source/source.js';
import { type Json, type JsonObject, canonicalJson, isObject, objectAt, stringAt, valueAt } from '../base/json.js';

const HIDDEN = '(hidden)';
/** Anything shorter turns up in ordinary words. */
const SHORTEST_SCRUBBED = 4;

export const isSecret = (object: { apiVersion: string; kind: string }): boolean => groupKindOf(object) === 'Secret';

/** A Secret with its keys but not its values. Anything else comes back as it is. */
export function redactSecret(manifest: Manifest): Manifest {
  const data = objectAt(manifest, 'data');
  if (!isSecret(manifest) || !data) return manifest;
  return { ...manifest, data: Object.fromEntries(Object.keys(data).map((key) => [key, HIDDEN])) };
}

/**
 * A Secret for a diff, with a mark on each value that differs from `earlier`. All is hidden but what is known to be
 * harmless: tools copy values into annotations, and a misspelt `stringData` holds them too.
 */
export function maskSecretForDiff(manifest: Manifest, earlier?: Manifest): JsonObject {
  if (!isSecret(manifest)) return manifest;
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

/** Every value of every Secret in these sources and ledgers, both encoded and not. The longest come first. */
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
      // To blank out part of the Secret's own name would give the value away.
      .filter(
        (value) => value.length >= SHORTEST_SCRUBBED && !`${metadata.namespace}/${metadata.name}`.includes(value),
      ),
  );
  return [...new Set(values)].sort((a, b) => b.length - a.length);
}

/** Our own messages quote no value, but a Lua rule's or an API server's may. This clears those that concern a Secret. */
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
