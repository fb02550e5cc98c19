// Comparing and selecting objects.
import { type Manifest, groupOf, keyOfManifest } from '../../../api/kubernetes/identity.js';
import { formatPointer } from '../../../api/kubernetes/ignored-fields.js';
import { matchesQuery, parseLabelQuery } from '../../../api/kubernetes/label-query.js';
import { SOPS_START } from '../../../api/protocol/secrets.js';
import { type Json, canonicalJson, isObject, sameJson, valueAt } from '../../../base/json.js';
import type { Scopes } from '../../../kinds/scope.js';
import type { ObjectFilter } from '../model.js';
import { entriesOf } from '../read/entries.js';

function inNamespace(object: Manifest, namespace: string | undefined): Manifest {
  return { ...object, metadata: { ...object.metadata, namespace } };
}

/** An object with the namespace that gitmada would give it. */
export const asLoaded = (object: Manifest, scopes: Scopes): Manifest =>
  inNamespace(object, scopes.namespaceOf(object, object.metadata.namespace));

/**
 * An object with the namespace that it has in the cluster. Kustomize gives one to every kind that it does not know, and
 * the API server ignores it where the kind is cluster-scoped.
 */
export function asApplied(object: Manifest, scopes: Scopes, defaultNamespace = 'default'): Manifest {
  const isNamespaced = scopes.namespaceOf(object, undefined) !== undefined;
  return inNamespace(object, isNamespaced ? object.metadata.namespace || defaultNamespace : undefined);
}

export const hasCiphertext = (value: Json): boolean => canonicalJson(value).includes(SOPS_START);

/** Whether a secretGenerator made this Secret from an encrypted file. */
export const holdsEncryptedFile = (object: Manifest): boolean =>
  object.kind === 'Secret' && [...entriesOf(object).values()].some((text) => text?.includes(SOPS_START));

/** An encrypted object can only come from its own file, so it is recognized by its ciphertext, whatever its name. */
export const likenessOf = (object: Manifest): string =>
  object.sops === undefined ? keyOfManifest(object) : canonicalJson([object.data, object.stringData]);

export interface Operation {
  readonly op: 'add' | 'remove' | 'replace';
  readonly path: string;
  readonly value?: Json;
}

/** The JSON Patch that turns one value into another. */
export function differences(from: Json | undefined, to: Json | undefined, path: readonly string[] = []): Operation[] {
  if (from === undefined && to === undefined) return [];
  if (to === undefined) return [{ op: 'remove', path: formatPointer(path) }];
  if (from === undefined) return [{ op: 'add', path: formatPointer(path), value: to }];
  if (sameJson(from, to)) return [];
  if (isObject(from) && isObject(to))
    return [...new Set([...Object.keys(from), ...Object.keys(to)])].flatMap((key) =>
      differences(valueAt(from, key), valueAt(to, key), [...path, key]),
    );
  if (Array.isArray(from) && Array.isArray(to) && from.length <= to.length)
    return to.flatMap((item, index) =>
      differences(from[index], item, [...path, index < from.length ? String(index) : '-']),
    );
  return [{ op: 'replace', path: formatPointer(path), value: to }];
}

function fits(pattern: string | undefined, text = ''): boolean {
  try {
    return pattern === undefined || pattern === text || new RegExp(`^(?:${pattern})$`).test(text);
  } catch {
    return false;
  }
}

export function isSelected(object: Manifest, filter: ObjectFilter): boolean {
  const { name, namespace, labels, annotations } = object.metadata;
  return (
    fits(filter.group, groupOf(object.apiVersion)) &&
    fits(filter.kind, object.kind) &&
    fits(filter.namespace, namespace) &&
    fits(filter.name, name) &&
    matchesQuery(parseLabelQuery(filter.labelSelector ?? ''), labels) &&
    matchesQuery(parseLabelQuery(filter.annotationSelector ?? ''), annotations)
  );
}

/** The text that a pattern stands for, if it is no more than a name. */
export function literalOf(pattern: string | undefined): string | undefined {
  return pattern !== undefined && /^(?:[\w:.-]|\\\.)+$/.test(pattern) ? pattern.replaceAll('\\', '') : undefined;
}
