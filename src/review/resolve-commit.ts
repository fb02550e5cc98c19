import { printable } from '../base/table.js';
import { UsageError } from '../base/usage-error.js';
import type { FleetWatcher } from '../status/read/watcher.js';
import { LocalClone } from './plan/inputs/local-clone.js';

export class UnknownCommit extends Error {}

/**
 * Resolves the argument of `gitmada wait` to a commit id or a prefix of one. A name is looked up in the local clone
 * first, as git would, and then among the repository's branches. Undefined stands for the tip of the source branch.
 */
export async function resolveCommit(name: string, { reader, branch }: FleetWatcher): Promise<string | undefined> {
  if (/^[\da-f]{7,40}$/i.test(name)) return name.toLowerCase();
  if (!/^[^\s\p{Cc}~^:?*[\\]+$/u.test(name) || name.includes('..'))
    throw new UsageError(
      `"${printable(name)}" is no commit id, branch, tag or HEAD. "git rev-parse" gives the id for it.`,
    );
  const local = await LocalClone.around('.', reader.store)?.commitOf(name);
  if (local !== undefined || name === branch) return local;
  const ref = `refs/heads/${name}`;
  const tip = (await reader.remote.listRefs([ref])).get(ref);
  if (tip === undefined) throw new UnknownCommit(`Neither this folder's clone nor ${reader.remote.url} has "${name}".`);
  return tip;
}
