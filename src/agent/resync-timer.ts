import { messageOf } from '../api/diagnostics.js';
import type { Clock } from '../runtime/clock.js';
import type { Logger } from '../runtime/logger.js';

const RESYNC_MINUTES = 10;

/** Calls `resync` every ten minutes, until the returned function is called. */
export async function startResyncTimer(
  resync: () => void,
  clock: Pick<Clock, 'random'>,
  logger: Logger,
): Promise<() => Promise<void>> {
  const { schedule } = await import('node-cron');
  // Pick a random moment, so that the agents of a fleet do not all resync at once.
  const offset = (range: number): number => Math.floor(clock.random() * range);
  const pattern = `${offset(60)} ${offset(RESYNC_MINUTES)}-59/${RESYNC_MINUTES} * * * *`;
  // node-cron prints to the console by default, which would put plain text among the JSON log lines.
  const note = (message: unknown): void =>
    logger.debug({ detail: messageOf(message) }, 'Message from the resync timer');
  const task = schedule(pattern, resync, { logger: { debug: note, info: note, warn: note, error: note } });
  return async () => task.destroy();
}
