import type { Write } from '../model/cluster.js';
import { Random } from '../runtime/random.js';
import { SECOND } from '../runtime/scheduler.js';
import { OTHER_USER, type Site } from '../world/site.js';
import { keyOfApp } from '../world/source.js';
import { tunedValuesOf, tuningPatch } from '../world/tuning.js';
import type { World } from '../world/world.js';
import { type Journal, isAgent } from './journal.js';

/** Runs a controller that changes ignored fields, and checks that no agent changes one after creating the object. */
export function checkIgnoredFields(world: World, journal: Journal): void {
  const apps = world.history.apps.filter(({ tuned }) => tuned);
  const random = new Random(world.history.seed, 'tuning');
  let value = 100;
  const tune = (site: Site) => {
    for (const app of world.faulty ? apps : [])
      for (const object of site.managed(app))
        site.model.patch(OTHER_USER, keyOfApp(app), tuningPatch(object, ++value, random.chance(0.2)));
  };
  // A write right after an agent accepts a commit may fall between that agent's read and its apply.
  journal.on('acceptance', (_, site: Site) => {
    for (const longestMs of apps.length > 0 ? [100, 300, 60 * SECOND] : [])
      world.scheduler.after(random.between(1, longestMs), () => tune(site));
  });

  journal.on('write', ({ actor, key, before, after }: Write, site: Site) => {
    if (!isAgent(actor) || !before || !after || !site.appAt(key)?.tuned) return;
    if (tunedValuesOf(before) === tunedValuesOf(after)) return world.count('writes that kept ignored fields');
    const change = `from ${tunedValuesOf(before)} to ${tunedValuesOf(after)}`;
    world.violate('foreign', `${actor} changed the ignored fields of ${key} ${change}`);
  });
}
