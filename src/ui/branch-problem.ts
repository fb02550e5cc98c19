import { didYouMean } from '../base/suggest.js';
import type { FleetWatcher } from '../status/read/watcher.js';

const BRANCHES = 'refs/heads/';

/** The message for a source branch that the repository does not have. */
export async function describeMissingBranch({ reader, branch }: FleetWatcher, signal: AbortSignal): Promise<string> {
  const refs = await reader.remote.listRefs([BRANCHES], signal);
  const names = [...refs.keys()].map((ref) => ref.slice(BRANCHES.length));
  return `The repository has no branch "${branch}", so new commits go unnoticed.${didYouMean(branch, names)} Start "gitmada ui" again with the right --branch.`;
}
