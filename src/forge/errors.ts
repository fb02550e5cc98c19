export interface ForgeErrorDetails {
  /** Absent if no answer came. */
  readonly status?: number;
  /** Present if the same request may succeed later: the least time to wait. */
  readonly retryInMs?: number;
}

/** Its message never holds the token. */
export class ForgeError extends Error implements ForgeErrorDetails {
  override readonly name = 'ForgeError';
  readonly status?: number;
  readonly retryInMs?: number;

  constructor(message: string, { status, retryInMs }: ForgeErrorDetails = {}) {
    super(message);
    this.status = status;
    this.retryInMs = retryInMs;
  }
}
