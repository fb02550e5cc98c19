// The annotation gitmada.io/ignore-fields: which fields it names, and which values it may have.
import { stringAt } from '../../base/json.js';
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

/** The labels and annotations that steer gitmada always follow git, even where a `*` would match them. */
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
  const value = ignoreFieldsOf(object);
  if (value === undefined || ignoreFieldsProblem(value)) return [];
  const isSecret = groupKindOf(object) === 'Secret';
  return splitPointers(value)
    .map(parsePointer)
    .flatMap(([top = '', ...rest]) => {
      // Manifests are applied without their status, and a Secret's `stringData` is stored as `data`.
      if (top === 'status') return [];
      return [normalized([isSecret && top === 'stringData' ? 'data' : top, ...rest])];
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

/** What is left of the pointers that lead through one key or index. An empty pointer means that it is ignored itself. */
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
