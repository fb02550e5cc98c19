// To kubectl, a null means "no value", or "" for one of the object's annotations.
// Server-side apply refuses it, or reads it as "" or 0.
import { type Manifest, groupOf } from '../../../api/kubernetes/identity.js';
import { type Json, type JsonObject, isObject, valueAt } from '../../../base/json.js';
import { withoutShadowedVariables } from '../../../kinds/duplicates.js';
import type { KubeError } from '../../../kube/errors.js';
import { type Pointer, causesOf } from './causes.js';
import { startsWith } from './field-set.js';

export function isBuiltIn({ apiVersion }: Manifest): boolean {
  const group = groupOf(apiVersion);
  return !group.includes('.') || group.endsWith('.k8s.io');
}

/**
 * The manifest as server-side apply needs it. In a custom kind a null can mean something, as in a Helm release's
 * values, so outside `metadata` it stays unless the API server refuses it. Returns `manifest` itself if nothing changes.
 */
export function normalize(manifest: Manifest, live?: Manifest): Manifest {
  const builtIn = isBuiltIn(manifest);
  const cleaned = replaceFields(manifest, null, [], (pointer) => {
    if (!builtIn && pointer[0] !== 'metadata') return null;
    if (pointer.length === 3 && pointer[0] === 'metadata' && pointer[1] === 'annotations') return '';
    // A chart often renders an empty value as null, and Helm stores that as "". Pods may refer to the key, so it stays.
    return valueAt(live, ...pointer) === '' ? '' : undefined;
  }) as Manifest;
  return builtIn ? withoutShadowedVariables(withoutEmptyStrings(cleaned) as Manifest, live) : cleaned;
}

/**
 * Fields in which "" means "no value", and which Kubernetes then fills in. Applying the "" would unbind a claim or a
 * pod, or add a second port beside the one whose protocol has defaulted to TCP.
 */
const FILLED_IN_IF_EMPTY = /^(spec (volumeName|nodeName)|.* ports \d+ protocol)$/;

function withoutEmptyStrings(manifest: Manifest): Json {
  return replaceFields(manifest, '', [], (pointer) => (FILLED_IN_IF_EMPTY.test(pointer.join(' ')) ? undefined : ''));
}

/** Drops the nulls that the error names. Returns `body` itself if it names none. */
export function withoutRefusedNulls(body: Manifest, error: KubeError): Manifest {
  const fields = causesOf(error).map(({ pointer }) => pointer);
  const isNamed = (pointer: Pointer): boolean =>
    fields.length > 0
      ? fields.some((field) => field.join('.') === pointer.join('.'))
      : error.message.includes(`.${pointer.at(-1)}:`);
  const named = replaceFields(body, null, [], (pointer) => (isNamed(pointer) ? undefined : null));
  if (named !== body) return named as Manifest;
  // Some rules, such as `oneOf`, name the object that holds the null.
  const isInside = (pointer: Pointer): boolean =>
    fields.some((field) => field.length === pointer.length - 1 && startsWith(pointer, field));
  return replaceFields(body, null, [], (pointer) => (isInside(pointer) ? undefined : null)) as Manifest;
}

/**
 * Replaces each field that equals `empty` by what `replace` returns for it, and drops the field if that is undefined.
 * Parts that do not change are shared with `value`.
 */
function replaceFields(
  value: Json,
  empty: null | '',
  pointer: Pointer,
  replace: (pointer: Pointer) => Json | undefined,
): Json {
  if (Array.isArray(value)) {
    const items = value.map((item, index) => replaceFields(item, empty, [...pointer, String(index)], replace));
    return items.every((item, index) => item === value[index]) ? value : items;
  }
  if (!isObject(value)) return value;
  let isChanged = false;
  const fields = Object.entries(value).flatMap(([name, field]): [string, JsonObject[string]][] => {
    if (field !== empty && typeof field !== 'object') return [[name, field]];
    const here = [...pointer, name];
    const next = field === empty ? replace(here) : replaceFields(field, empty, here, replace);
    isChanged ||= next !== field;
    return next === undefined ? [] : [[name, next]];
  });
  return isChanged ? Object.fromEntries(fields) : value;
}
