import { OVERRIDE, REVISION, appIn, keyOfApp, overrideOn } from '../world/source.js';
import type { World } from '../world/world.js';
import type { Journal, Release } from './journal.js';

/** Checks that a Work has an override exactly if a source commit gave that revision the override on that cluster. */
export function checkOverrides(world: World, journal: Journal): void {
  journal.on('release', ({ cluster, works }: Release) => {
    for (const app of world.history.apps.filter(({ kind }) => kind === 'Deployment' || kind === 'ConfigMap')) {
      const annotations = works.get(keyOfApp(app))?.manifest.metadata.annotations;
      if (!annotations) continue;
      const isAsked = journal.decisions.some(({ source }) => {
        const current = appIn(source, app.name);
        return current?.revision === annotations[REVISION] && overrideOn(current, cluster) === annotations[OVERRIDE];
      });
      if (annotations[OVERRIDE]) world.count('overrides applied');
      if (!isAsked)
        world.violate(
          'overrides',
          `${cluster} is given ${app.name} ${annotations[REVISION]} ${annotations[OVERRIDE] ? 'with' : 'without'} its override, which no commit asked for`,
        );
    }
  });
}
