export type NetworkErrorReason =
  /** The connection failed, stalled or dropped, or the host is rate-limiting us. A retry may succeed. */
  | 'Unreachable'
  /** The response could not be decompressed. */
  | 'Protocol'
  | 'TooLarge'
  /** A proxy variable is malformed. */
  | 'InvalidUrl';

/** A failure below the level of HTTP statuses. The caller adds the URL. The message never contains a credential. */
export class NetworkError extends Error {
  override readonly name = 'NetworkError';
  readonly #received: Buffer | undefined;

  constructor(
    readonly reason: NetworkErrorReason,
    message: string,
    options?: ErrorOptions & { readonly received?: Buffer },
  ) {
    super(message, options);
    this.#received = options?.received;
  }

  /**
   * The start of a successful response that was truncated. This is a getter, because logging the error would dump a
   * plain field's whole buffer.
   */
  get received(): Buffer | undefined {
    return this.#received;
  }
}

/** Wraps a socket or TLS error. `target` continues "The connection", as in " to the proxy p:3128". */
export function connectionFailed(cause: NodeJS.ErrnoException, target = ''): NetworkError {
  if (cause instanceof NetworkError) return cause;
  const isUntrusted = /SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(cause.code ?? '');
  const hint = isUntrusted ? ' To trust a private CA, name its file with --ca-file.' : '';
  // When every address of a host fails, Node's error has a code but no message.
  const problem = cause.message || cause.code;
  return new NetworkError('Unreachable', `The connection${target} failed: ${problem}.${hint}`, { cause });
}

export function stallMessage(stallTimeoutMs: number): string {
  return `Nothing arrived from the server for ${stallTimeoutMs / 1000} s.`;
}
