// The annotation gitmada.io/ignore-fields: which fields it names, and which values it may have.
import { type Json, isObject, stringAt, valueAt } from '../../base/json.js';
import { type Manifest, groupKindOf } from './identity.js';
import { ANNOTATIONS } from './well-known.js';

/** The segments of a JSON pointer, unescaped. */
export type Pointer = readonly string[];

/** The segment that matches any element of a list, and any key of a map. */
export const ANY = '*';
const MAX_POINTERS = 100;
const EXAMPLE = '/spec/replicas';
const IDENTITY = ['apiVersion', 'kind'];
/** The rest of `metadata` identifies the object, or is written by the API server. */
const IGNORABLE_METADATA = ['labels', 'annotations', 'finalizers', 'ownerReferences'];

/** The pointers as they are written. Line breaks separate them too, so that a long list can be a YAML block. */
export function splitPointers(value: string): string[] {
  return value.split(/[,\n]/).flatMap((text) => text.trim() || []);
}

export function parsePointer(text: string): Pointer {
  return text
    .split('/')
    .slice(1)
    .map((segment) => segment.replaceAll('~1', '/').replaceAll('~0', '~'));
}

export function formatPointer(pointer: Pointer): string {
  return pointer.map((segment) => `/${segment.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
}

export const isIndex = (segment: string): boolean => /^(0|[1-9]\d*)$/.test(segment);

/** gitmada's own labels and annotations always follow git, even where a `*` would match them. */
export const isOwnKey = (key: string): boolean => key.startsWith('gitmada.io/');

/** What is wrong with the annotation's value, as the end of a sentence that starts with its name. */
export function ignoreFieldsProblem(value: string): string | undefined {
  const texts = splitPointers(value);
  if (texts.length === 0) return `names no field. List JSON pointers such as ${EXAMPLE}, or remove the annotation.`;
  if (texts.length > MAX_POINTERS)
    return `has more than ${MAX_POINTERS} pointers. Replace some with a pointer to their parent, or use *.`;
  for (const text of texts) {
    const problem = syntaxProblem(text) ?? targetProblem(parsePointer(text));
    if (problem) return `has ${JSON.stringify(text.slice(0, 200))}, which ${problem}`;
  }
  return undefined;
}

function syntaxProblem(text: string): string | undefined {
  const segments = text.split('/').slice(1);
  if (!text.startsWith('/') || segments[0]?.includes('.') || /\[(\d*|\*)\]/.test(text))
    return `is not a JSON pointer. Put a slash before each field and index, as in ${EXAMPLE} or /webhooks/*/failurePolicy.`;
  if (/[\s;]\//.test(text)) return 'looks like two pointers. Separate them with a comma.';
  if (segments.includes('')) return 'has a slash with no field after it. Remove that slash.';
  if (/~(?![01])/.test(text)) return 'has a bare ~. Within a key, write ~0 for ~ and ~1 for /.';
  if (segments.some((segment) => segment !== ANY && segment.includes(ANY)))
    return 'has * as part of a name. Use * alone between slashes, or list each name.';
  return undefined;
}

function targetProblem([top = '', field = '', key = '']: Pointer): string | undefined {
  if (top === ANY || IDENTITY.includes(top) || (top === 'metadata' && !IGNORABLE_METADATA.includes(field)))
    return `covers fields that identify the object, and those cannot be ignored. Point to a field such as ${EXAMPLE} or /metadata/labels/team.`;
  if (top === 'metadata' && isOwnKey(key)) return 'gitmada itself relies on. Remove that pointer.';
  return undefined;
}

export function ignoreFieldsOf(object: Manifest): string | undefined {
  return stringAt(object, 'metadata', 'annotations', ANNOTATIONS.ignoreFields);
}

/** The fields that an object leaves to others. None if its annotation is invalid. */
export function ignoredFieldsOf(object: Manifest): Pointer[] {
  return writtenPointersOf(object).map(normalized);
}

/** The paths of the object's map keys that a final `*` matches. Maps within lists are not searched. */
export function ignoredKeysOf(object: Manifest): Pointer[] {
  const keysIn = (value: Json | undefined, pointers: readonly Pointer[], path: Pointer): Pointer[] => {
    if (pointers.length === 0 || value === undefined || value === null) return [];
    if (endsHere(pointers)) return [path];
    const entries = isObject(value) ? Object.entries(value) : [];
    return entries.flatMap(([key, child]) => keysIn(child, pointersBelow(pointers, key), [...path, key]));
  };
  const wildcards = writtenPointersOf(object).filter((pointer) => pointer.at(-1) === ANY);
  return keysIn(object, wildcards, []);
}

const DATA_FIELDS = ['data', 'stringData', 'binaryData'];
/** The top-level fields that a manifest often leaves out for someone else to fill in. */
const OPTIONAL_FIELDS = new Map([
  ['ConfigMap', DATA_FIELDS],
  ['Secret', DATA_FIELDS],
  ['ServiceAccount', ['secrets', 'imagePullSecrets']],
  ['Endpoints', ['subsets']],
  ['EndpointSlice', ['endpoints', 'ports']],
  ['Role', ['rules']],
  ['ClusterRole', ['rules']],
  ['RoleBinding', ['subjects']],
  ['ClusterRoleBinding', ['subjects']],
  ['MutatingWebhookConfiguration', ['webhooks']],
  ['ValidatingWebhookConfiguration', ['webhooks']],
]);

/** Whether the pointer starts at a field that this object has or may get. `/webhooks` does not, for a Service. */
export function canApplyTo(object: Manifest, [top = '']: Pointer): boolean {
  return valueAt(object, top) !== undefined || (OPTIONAL_FIELDS.get(object.kind)?.includes(top) ?? false);
}

function writtenPointersOf(object: Manifest): Pointer[] {
  const value = ignoreFieldsOf(object);
  if (value === undefined || ignoreFieldsProblem(value)) return [];
  const isSecret = groupKindOf(object) === 'Secret';
  return splitPointers(value)
    .map(parsePointer)
    .flatMap(([top = '', ...rest]) => {
      // Manifests are applied without their status, and a Secret's `stringData` is stored as `data`.
      if (top === 'status') return [];
      return [[isSecret && top === 'stringData' ? 'data' : top, ...rest]];
    });
}

/**
 * Ignoring every element is ignoring the list or map itself. But an object's labels and annotations are never ignored
 * as a whole, because some of them are gitmada's.
 */
function normalized(pointer: Pointer): Pointer {
  const trimmed = pointer.slice(0, pointer.findLastIndex((segment) => segment !== ANY) + 1);
  const [top, field = '', key] = trimmed;
  return top === 'metadata' && ['labels', 'annotations'].includes(field) && !key ? [...trimmed, ANY] : trimmed;
}

/**
 * Steps into one key or index: keeps the pointers whose first segment matches it, without that segment. If one of the
 * results is empty, the value at that key or index is ignored as a whole, which is what `endsHere` tests.
 */
export function pointersBelow(pointers: readonly Pointer[], step: string | number): Pointer[] {
  const matches = ([head, next]: Pointer): boolean =>
    head === String(step) || (head === ANY && (next !== undefined || !isOwnKey(String(step))));
  return pointers.filter(matches).map((pointer) => pointer.slice(1));
}

export const endsHere = (pointers: readonly Pointer[]): boolean => pointers.some(({ length }) => length === 0);

/** Whether the field at a path is ignored, itself or as part of a parent. */
export function isIgnored(pointers: readonly Pointer[], ...path: string[]): boolean {
  const [step, ...rest] = path;
  return endsHere(pointers) || (step !== undefined && isIgnored(pointersBelow(pointers, step), ...rest));
}
