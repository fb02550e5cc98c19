import { NetworkError } from '../net/errors.js';

export type GitErrorReason =
  /** No answer, a stalled or dropped connection, or a server error. Worth trying again. */
  | 'Unreachable'
  | 'Unauthorized'
  /** There is no such repository. A missing ref is not an error. */
  | 'NotFound'
  /** An answer that is cut off, is not git's, or reports an error. */
  | 'Protocol'
  | 'MissingObject'
  /** A malformed object or pack, or an object of another type than the one asked for. */
  | 'Corrupt'
  | 'Unsupported'
  | 'TooLarge'
  | 'InvalidUrl'
  /** A name, id or text that git cannot store. */
  | 'InvalidInput';

/** Its message never holds a credential. */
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

/** A connection that stalled or dropped in the middle of an answer, or that we ended because the answer was too large. */
export class TruncatedResponse extends GitError {
  readonly #received: Buffer;

  constructor(message: string, received: Buffer, options?: ErrorOptions & { reason?: GitErrorReason }) {
    super(options?.reason ?? 'Unreachable', message, options);
    this.#received = received;
  }

  /** The start of the answer. Not a plain field, which a logger would print. */
  get received(): Buffer {
    return this.#received;
  }
}

export function fromNetworkError({ reason, message, received, cause }: NetworkError): GitError {
  const options = cause === undefined ? undefined : { cause };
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
