import { formatAge } from '../../base/duration.js';
import { printable } from '../../base/table.js';
import { resolveCommit } from '../../review/resolve-commit.js';
import { systemClock as clock } from '../../runtime/clock.js';
import { withTimeout } from '../../runtime/timeout.js';
import { waitForCommit } from '../../status/wait/wait.js';
import { say } from '../output.js';
import { type WatchFlags, watcherFrom } from '../watch-flags.js';

export interface WaitFlags extends WatchFlags {
  readonly for: 'applied' | 'healthy';
  readonly timeout: number;
  readonly cluster?: readonly string[];
  readonly ignoreSilent?: boolean;
}

export async function wait(name: string | undefined, flags: WaitFlags): Promise<void> {
  const watcher = await watcherFrom(flags);
  const commit = name === undefined ? undefined : await resolveCommit(name, watcher);
  const options = { commit, goal: flags.for, clusters: flags.cluster, ignoreSilent: flags.ignoreSilent };
  const { outcome, message } = await withTimeout(flags.timeout, clock, (signal) =>
    waitForCommit(watcher, { ...options, intervalMs: flags.interval, clock, signal, say }),
  );
  if (outcome === 'Failed') throw new Error(printable(message));
  if (outcome === 'Waiting') throw new Error(printable(`Timed out after ${formatAge(flags.timeout)}. ${message}`));
  process.stdout.write(`${printable(message)}\n`);
}
