export interface ForgeErrorDetails {
  /** The HTTP status. Undefined if no response arrived. */
  readonly status?: number;
  /** Set if a retry may succeed: the minimum time to wait first. */
  readonly retryInMs?: number;
}

/** A failed call to a forge's API. The message never contains the token. */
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
