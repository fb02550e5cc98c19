/** A command was given wrong flags or arguments. The process exits with code 2. */
export class UsageError extends Error {
  override readonly name = 'UsageError';
}
