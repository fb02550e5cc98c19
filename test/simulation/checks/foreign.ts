import type { Write } from '../model/cluster.js';
import { OTHER_USER, type Site } from '../world/site.js';
import type { World } from '../world/world.js';
import { type Journal, isAgent } from './journal.js';

/** Checks that no agent changes or deletes an object that another user created, unless a policy says to adopt it. */
export function checkForeign(world: World, journal: Journal): void {
  const foreign = new Set<string>();
  journal.on('write', ({ actor, verb, key, before, after }: Write, site: Site) => {
    if (actor === OTHER_USER && !before && after) foreign.add(after.metadata.uid);
    if (!isAgent(actor) || !before || !foreign.has(before.metadata.uid)) return;
    const app = site.appAt(key);
    // Adopting an object whose immutable field differs replaces it. `DeletionCheck` judges that deletion.
    if (!app.overwrite || app.kind === 'Job' || (verb === 'delete' && !app.fixed))
      return world.violate('foreign', `${actor} sent a ${verb} to ${key}, which another user created`);
    if (verb === 'apply' && foreign.delete(before.metadata.uid)) world.count('foreign objects adopted');
  });
}
