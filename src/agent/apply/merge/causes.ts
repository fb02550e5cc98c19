import { objectsAt, stringAt } from '../../../base/json.js';
import { type KubeError, hasStatus } from '../../../kube/errors.js';

/** A path of field names and list indexes, as the API server's errors give it. */
export type Pointer = readonly string[];

/** One of the things that the API server found wrong with an object. */
export interface Cause {
  readonly pointer: Pointer;
  /** Such as `FieldValueForbidden`. */
  readonly reason: string;
}

export function causesOf({ details }: KubeError): Cause[] {
  return objectsAt(details, 'causes').flatMap((cause) => {
    const steps = [...(stringAt(cause, 'field') ?? '').matchAll(/\[([^\]]*)\]|[^.[]+/g)];
    const pointer = steps.map(([name, bracketed]) => bracketed ?? name);
    return pointer.length > 0 ? [{ pointer, reason: stringAt(cause, 'reason') ?? '' }] : [];
  });
}

/**
 * Server-side apply could not read the manifest or the live object, as when a list has two items with one key. Or the
 * kind comes from an aggregated API server that has no server-side apply, and answers 415.
 */
export function isUnmergeable(error: unknown): error is KubeError {
  if (hasStatus(error, 415)) return true;
  return hasStatus(error, 400, 500) && /failed to (create typed|merge config|prune fields|convert)/.test(error.message);
}

/** The API server or an admission webhook has looked at the object and said no, so the same write would fail again. */
export function isRefusal(error: unknown): error is KubeError {
  if (hasStatus(error, 422) || isUnmergeable(error)) return true;
  return hasStatus(error, 400, 403) && error.message.includes('denied');
}

/** kubectl refuses a field that the kind does not have, too. Older API servers would drop it from any other write. */
export function hasUnknownField({ message }: KubeError): boolean {
  return message.includes('field not declared in schema');
}
