import { ensure } from '../../../src/base/collections.js';
import { workRef } from '../../../src/state/refs.js';
import type { Site } from '../world/site.js';
import { REVISION, appIn, isHook, keyOfApp, wants } from '../world/source.js';
import type { World } from '../world/world.js';
import type { Decision, Journal, Release } from './journal.js';

/** Checks that a PreSync hook succeeds on a cluster before each change there, and runs for no other reason. */
export function checkSyncHooks(world: World, journal: Journal): void {
  const app = world.history.apps.find(({ hasHook }) => hasHook);
  if (!app) return;
  const revisionIn = (release: Release | undefined) =>
    release?.works.get(keyOfApp(app))?.manifest.metadata.annotations[REVISION];
  const askedOf = ({ source }: Decision, cluster: string) =>
    `${appIn(source, app.name)?.revision} ${wants(source, app.name, cluster)}`;
  /** Each hook Job that has succeeded, as `CLUSTER NAME`. */
  const succeeded = new Set<string>();
  /** By cluster: the decision that first gave it each hook Job. */
  const given = new Map<string, Map<string, Decision>>();
  world.on('site', ({ name, model }: Site) =>
    model.onPod(({ event, pod }) => {
      if (event === 'Succeeded' && isHook(pod)) succeeded.add(`${name} ${pod.metadata.ownerReferences[0].name}`);
    }),
  );

  /** By cluster: the decision that began its last sync. A work branch that is set back has no record of that sync. */
  const lastSync = new Map<string, Decision>();
  world.on('rewind', (refs: string[]) => {
    for (const name of world.sites.keys()) if (refs.includes(workRef(name))) lastSync.delete(name);
  });

  journal.on('release', (release: Release) => {
    const { cluster, decision, previous, works } = release;
    const jobs = [...works.values()].flatMap(({ manifest }) => (isHook(manifest) ? manifest.metadata.name : []));
    const earlier = ensure(given, cluster, () => new Map<string, Decision>());
    for (const name of jobs.filter((each) => !earlier.has(each))) {
      const last = lastSync.get(cluster);
      lastSync.set(cluster, decision);
      earlier.set(name, decision);
      const since = last ? journal.decisions.slice(last.index, decision.index + 1) : [];
      // A hub that goes on from an older ledger, without noticing, cannot know of the later runs.
      const isForked = since.slice(1).some((each, at) => each.parent !== since[at] && !each.isRecovery);
      if (new Set(since.map((each) => askedOf(each, cluster))).size === 1 && !isForked)
        world.violate(
          'jobs',
          `The hook of ${app.name} runs again on ${cluster} as ${name}, though nothing has changed`,
        );
    }

    const revision = revisionIn(release);
    if (
      !revision ||
      revision === revisionIn(previous) ||
      !journal.path(previous?.decision ?? journal.decisions[0], decision)
    )
      return;
    const isReady = [...earlier].some(
      ([name, { source }]) => appIn(source, app.name)?.revision === revision && succeeded.has(`${cluster} ${name}`),
    );
    if (isReady) world.count('changes after a PreSync hook');
    else world.violate('ordering', `${cluster} is given ${app.name} ${revision} before its PreSync hook has succeeded`);
  });
}
