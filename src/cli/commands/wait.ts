import { formatAge } from '../../base/duration.js';
import { printable } from '../../base/table.js';
import { UsageError } from '../../base/usage-error.js';
import { LocalClone } from '../../review/plan/inputs/local-clone.js';
import { systemClock as clock } from '../../runtime/clock.js';
import type { FleetWatcher } from '../../status/read/watcher.js';
import { waitForCommit } from '../../status/wait/wait.js';
import { say } from '../output.js';
import { type WatchFlags, watcherFrom } from './status.js';

export interface WaitFlags extends WatchFlags {
  readonly for: 'applied' | 'healthy';
  readonly timeout: number;
  readonly cluster?: readonly string[];
  readonly ignoreSilent?: boolean;
}

/** A name means what git would take it for here, or else the repository's branch. Undefined is the source branch's tip. */
async function commitOf(name: string, { reader, branch }: FleetWatcher): Promise<string | undefined> {
  if (/^[\da-f]{7,40}$/i.test(name)) return name.toLowerCase();
  if (!/^[^\s\p{Cc}~^:?*[\\]+$/u.test(name) || name.includes('..'))
    throw new UsageError(
      `"${printable(name)}" is no commit id, branch, tag or HEAD. "git rev-parse" gives the id for it.`,
    );
  const local = await LocalClone.around('.', reader.store)?.commitOf(name);
  if (local !== undefined || name === branch) return local;
  const ref = `refs/heads/${name}`;
  const tip = (await reader.remote.listRefs([ref])).get(ref);
  if (tip === undefined) throw new Error(`Neither this folder's clone nor ${reader.remote.url} has "${name}".`);
  return tip;
}

export async function wait(name: string | undefined, flags: WaitFlags): Promise<void> {
  const watcher = await watcherFrom(flags);
  const commit = name === undefined ? undefined : await commitOf(name, watcher);
  const ended = new AbortController();
  void clock.sleep(flags.timeout, ended.signal).then(() => ended.abort());
  try {
    const { outcome, message } = await waitForCommit(watcher, {
      commit,
      goal: flags.for,
      clusters: flags.cluster,
      ignoreSilent: flags.ignoreSilent,
      intervalMs: flags.interval,
      clock,
      signal: ended.signal,
      say,
    });
    if (outcome === 'Failed') throw new Error(printable(message));
    if (outcome === 'Waiting') throw new Error(printable(`Timed out after ${formatAge(flags.timeout)}. ${message}`));
    process.stdout.write(`${printable(message)}\n`);
  } finally {
    ended.abort();
  }
}
