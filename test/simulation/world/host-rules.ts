import type { RefUpdate } from '../../../src/git/remote.js';
import type { MemoryRepository } from '../model/repository.js';
import type { World } from './world.js';

const BRANCHES = 'refs/heads/';

function isForced({ store }: MemoryRepository, { from, to }: RefUpdate): boolean {
  if (!from || !to) return false;
  const ancestors = new Set([to]);
  for (const commit of ancestors) {
    if (commit === from) return false;
    for (const parent of store.has(commit) ? store.readCommit(commit).parents : []) ancestors.add(parent);
  }
  return true;
}

/**
 * Makes the repository enforce a git host's branch rules on pushes by hubs and agents. The user's pushes are exempt.
 */
export function enforceRules(world: World, repository: MemoryRepository): void {
  const { protectedDefault, noForce, maxRefs = Infinity } = world.history.setup;
  let defaultBranch: string | undefined;
  repository.onRef(({ ref }) => ref.startsWith(BRANCHES) && (defaultBranch ??= ref));

  const breaksRule = (update: RefUpdate) => {
    const isProtected = protectedDefault && update.ref === defaultBranch;
    if (!update.to) return isProtected;
    return (isProtected || (noForce && update.ref.startsWith(BRANCHES))) && isForced(repository, update);
  };
  repository.accepts = (updates) => {
    if (['refuse', 'hang'].includes(world.outageOf(repository))) world.count('pushes declined in an outage');
    else if (updates.length > maxRefs || updates.some(breaksRule)) world.count('pushes declined by a rule');
    else return true;
    return false;
  };
}
