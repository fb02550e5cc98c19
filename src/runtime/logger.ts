import { type Logger, destination, pino, stdTimeFunctions } from 'pino';

export type { Logger };

/** These are bugs in gitmada, where a stack trace helps. For an outage or a refused request it is only noise. */
const PROGRAMMING_ERRORS = [TypeError, RangeError, ReferenceError];

/**
 * The `err` field of a log line. pino's own serializer also prints an error's causes and all its properties. Those are
 * not redacted as the message is, and may quote a token or a Secret's value.
 */
export function serializeError(error: unknown): Record<string, string | undefined> {
  if (!(error instanceof Error)) return { message: String(error) };
  const { name: type, message, stack } = error;
  const reason = 'reason' in error && typeof error.reason === 'string' ? error.reason : undefined;
  return { type, reason, message, stack: PROGRAMMING_ERRORS.some((each) => error instanceof each) ? stack : undefined };
}

/** Writes JSON lines to stderr synchronously, so that none is lost when the process exits. */
export function createLogger(name: string, level: string): Logger {
  return pino(
    {
      name,
      level,
      base: {},
      serializers: { err: serializeError },
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    destination({ fd: 2, sync: true }),
  );
}
