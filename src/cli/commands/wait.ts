import { formatAge } from '../../base/duration.js';
import { printable } from '../../base/table.js';
import { UsageError } from '../../base/usage-error.js';
import { UnknownCommit, resolveCommit } from '../../review/resolve-commit.js';
import { systemClock as clock } from '../../runtime/clock.js';
import { withTimeout } from '../../runtime/timeout.js';
import type { FleetWatcher } from '../../status/read/watcher.js';
import { waitForCommit } from '../../status/wait/wait.js';
import { say } from '../output.js';
import { type SelectionFlags, selectionFrom } from '../selection-flags.js';
import { type WatchFlags, watcherFrom } from '../watch-flags.js';

export interface WaitFlags extends WatchFlags, SelectionFlags {
  readonly for: 'applied' | 'healthy' | 'moved';
  readonly timeout: number;
  readonly all?: boolean;
  readonly ignoreSilent?: boolean;
}

export async function wait(first: string | undefined, flags: WaitFlags): Promise<void> {
  const watcher = await watcherFrom(flags);
  const { commit, name } = await commitOrName(first, watcher);
  const selection = selectionFrom({ ...flags, names: [...(name ? [name] : []), ...(flags.names ?? [])] });
  const options = { ...selection, commit, goal: flags.for, all: flags.all, ignoreSilent: flags.ignoreSilent };
  const { outcome, message, isUnmatched } = await withTimeout(flags.timeout, clock, (signal) =>
    waitForCommit(watcher, { ...options, intervalMs: flags.interval, clock, signal, say }),
  );
  const noBranch = name && isUnmatched ? ` No branch or tag is called ${name} either.` : '';
  if (outcome === 'Failed') throw new Error(printable(message + noBranch));
  if (outcome === 'Waiting') throw new Error(printable(`Timed out after ${formatAge(flags.timeout)}. ${message}`));
  process.stdout.write(`${printable(message)}\n`);
}

/** `feature/x` and `deploy/web` look alike, so a first argument is a resource only if no branch or tag has that name. */
async function commitOrName(
  first: string | undefined,
  watcher: FleetWatcher,
): Promise<{ commit?: string; name?: string }> {
  if (first === undefined) return {};
  try {
    return { commit: await resolveCommit(first, watcher) };
  } catch (error) {
    const isNoCommit = error instanceof UnknownCommit || error instanceof UsageError;
    if (isNoCommit && /^[^/]+\/[^/~^]+$/.test(first)) return { name: first };
    throw error;
  }
}
