import { type JsonObject, numberAt, objectAt, stringAt } from '../base/json.js';

export class KubeError extends Error {
  override readonly name = 'KubeError';

  /**
   * @param status The HTTP status, or 0 if there was no complete answer. A write may then have happened or not.
   * @param reason Kubernetes' own, such as `Conflict` or `Invalid`, or `Unreachable`, `NotServed` or `BadConfig`.
   */
  constructor(
    readonly status: number,
    readonly reason: string,
    message: string,
    readonly details: JsonObject = {},
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** The error that a `Status` object describes. A proxy may have answered with something else. */
export function statusError(status: unknown, httpStatus = 500): KubeError {
  const code = numberAt(status, 'code') ?? httpStatus;
  const details = objectAt(status, 'details');
  // A missing object is named. Any other 404 is about the path, and says nothing about the object.
  const unserved = code === 404 && stringAt(details, 'name') === undefined;
  const reason = unserved ? 'NotServed' : stringAt(status, 'reason') || 'Unknown';
  return new KubeError(code, reason, stringAt(status, 'message') ?? `The API server answered ${code}`, details);
}

export function hasStatus(error: unknown, ...statuses: number[]): error is KubeError {
  return error instanceof KubeError && statuses.includes(error.status);
}

export function hasReason(error: unknown, reason: string): error is KubeError {
  return error instanceof KubeError && error.reason === reason;
}
