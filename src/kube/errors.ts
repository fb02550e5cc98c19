import { type JsonObject, numberAt, objectAt, stringAt } from '../base/json.js';

export class KubeError extends Error {
  override readonly name = 'KubeError';

  /**
   * @param status The HTTP status, or 0 if no complete response arrived. In that case a write may or may not have
   * happened.
   * @param reason A Kubernetes reason such as `Conflict` or `Invalid`, or one of ours: `Unreachable`, `NotServed`,
   * `BadConfig`, `TooLarge`.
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

/** API priority and fairness answers in plain text, with no `Status`. */
const THROTTLED =
  "The API server is overloaded, and keeps answering 429 Too Many Requests. If that lasts, give the agent's priority level more concurrency shares";

/** Converts a Kubernetes `Status` object to an error. Accepts any body, because a proxy may have responded instead. */
export function statusError(status: unknown, httpStatus = 500): KubeError {
  const code = numberAt(status, 'code') ?? httpStatus;
  const details = objectAt(status, 'details');
  if (code === 429 && !details) return new KubeError(code, 'TooManyRequests', THROTTLED);
  // When an object is missing, the server names it in `details`. Any other 404 means that the path is not served, and
  // must not be read as proof that the object is gone.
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
