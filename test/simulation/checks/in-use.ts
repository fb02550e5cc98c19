import type { App } from '../history/history.js';
import type { Write } from '../model/cluster.js';
import type { Site } from '../world/site.js';
import { appIn, keyOfApp, refersTo, wants } from '../world/source.js';
import type { World } from '../world/world.js';
import { type Decision, type Journal, type Release, isAgent, formatPosition } from './journal.js';
import type { ShownStatus } from './status.js';

/** The Deployments on a work branch that refer to an app. */
export const usersIn = ({ works }: Release, { name }: App, apps: readonly App[]) =>
  apps.filter((user) => works.has(keyOfApp(user)) && refersTo(works.get(keyOfApp(user)).manifest, name));

/** Checks that no resource leaves a work branch while a Deployment there refers to it, even with an approval. */
export function checkInUse(world: World, journal: Journal): void {
  const { apps } = world.history;
  if (!apps.some(({ uses }) => uses)) return;

  journal.on('release', (release: Release, previous: Release | undefined) => {
    const { cluster, decision, works } = release;
    const path = previous && journal.path(previous.decision, decision);
    if (!path) return;
    for (const app of apps.filter((each) => previous.works.has(keyOfApp(each)) && !works.has(keyOfApp(each)))) {
      // A hub may crash before it publishes a decision, and in that decision the Deployment may have dropped the
      // reference. So only Deployments that were unchanged in every decision in between count as users.
      const hasStayed = ({ name }: App) =>
        path.slice(1, -1).every(({ source }) => {
          const isAsBefore = [previous.decision, decision].some((end) => end.source === source);
          return isAsBefore && wants(source, name, cluster) !== 'no';
        });
      const user = usersIn(release, app, usersIn(previous, app, apps)).find(hasStayed);
      if (user)
        world.violate(
          'deletions',
          `Decision ${formatPosition(decision)} deletes ${app.name} from ${cluster}, where ${user.name} uses it`,
        );
    }
  });

  const counted = new Set<App>();
  world.on('status', ({ fleet }: ShownStatus, { source }: Decision) => {
    for (const app of apps.filter((each) => !counted.has(each) && !appIn(source, each.name))) {
      if (!fleet.ledger.bindings.get(keyOfApp(app))?.waits.some(({ reason }) => reason === 'Referenced')) continue;
      counted.add(app);
      world.count(app.namespace ? 'deletions held while in use from another namespace' : 'deletions held while in use');
    }
  });
  journal.on('write', ({ actor, key, before }: Write, site: Site) => {
    if (isAgent(actor) && !before && site.appAt(key)?.unclaimed) world.count('dependencies applied');
  });
}
