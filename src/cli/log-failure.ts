import type { Logger } from '../runtime/logger.js';

/**
 * Logs the error that ends a hub or an agent. After SIGTERM or Ctrl-C, `err` only says that the work was aborted, so a
 * fixed message is logged instead.
 */
export function logFailure(logger: Logger, err: unknown, signal: AbortSignal, message: string): void {
  if (signal.aborted) logger.error('Stopped before the run was complete');
  else logger.error({ err }, message);
}
