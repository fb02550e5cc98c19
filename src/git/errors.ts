import { NetworkError } from '../net/errors.js';

export type GitErrorReason =
  /** The connection failed, stalled or dropped, or the server had an error. A retry may succeed. */
  | 'Unreachable'
  | 'Unauthorized'
  /** The repository does not exist. A missing ref is not an error. */
  | 'NotFound'
  /** The response is truncated, does not follow git's protocol, or reports an error. */
  | 'Protocol'
  | 'MissingObject'
  /** An object or pack is malformed, or an object is not of the expected type. */
  | 'Corrupt'
  | 'Unsupported'
  | 'TooLarge'
  | 'InvalidUrl'
  /** The caller passed a name, id or text that git cannot store. */
  | 'InvalidInput';

/** A failed git operation. The message never contains a credential. */
export class GitError extends Error {
  override readonly name = 'GitError';

  constructor(
    readonly reason: GitErrorReason,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** The response ended early: the connection stalled or dropped, or we closed it because the response was too large. */
export class TruncatedResponse extends GitError {
  readonly #received: Buffer;

  constructor(message: string, received: Buffer, options?: ErrorOptions & { reason?: GitErrorReason }) {
    super(options?.reason ?? 'Unreachable', message, options);
    this.#received = received;
  }

  /** The bytes that did arrive. This is a getter, because logging the error would dump a plain field's whole buffer. */
  get received(): Buffer {
    return this.#received;
  }
}

/** The options for an error that replaces this one, and keeps its cause. */
export function causeOf({ cause }: Error): ErrorOptions | undefined {
  return cause === undefined ? undefined : { cause };
}

export function fromNetworkError(error: NetworkError): GitError {
  const { reason, message, received } = error;
  const options = causeOf(error);
  return received
    ? new TruncatedResponse(message, received, { ...options, reason })
    : new GitError(reason, message, options);
}

/** For `catch` after a call into net/, so that callers of git/ only need to know GitError. */
export function rethrowAsGitError(error: unknown): never {
  throw error instanceof NetworkError ? fromNetworkError(error) : error;
}

export function sha256Unsupported(): GitError {
  return new GitError('Unsupported', 'SHA-256 repositories are not supported. Use one with SHA-1 object ids.');
}
