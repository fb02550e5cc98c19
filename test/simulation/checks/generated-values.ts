import { workRef } from '../../../src/state/refs.js';
import { Decrypter, armor, identityOf } from '../loading/age.js';
import { GENERATED_MARK, generatedIn } from '../loading/helm.js';
import type { Write } from '../model/cluster.js';
import type { Site } from '../world/site.js';
import { type Source, appIn, keyOfApp } from '../world/source.js';
import { manifestOf } from '../world/source-files.js';
import type { World } from '../world/world.js';
import { type Journal, type Release, isAgent } from './journal.js';

/** The generated values in a sealed Work, in the order of their pointers. */
function opened({ sealedData }, cluster: string): string[] {
  const decrypter = new Decrypter();
  decrypter.addIdentity(identityOf(cluster));
  const { values } = JSON.parse(decrypter.decrypt(Buffer.from(armor.decode(sealedData))).toString());
  return Object.values(values);
}

/** Checks that each cluster has generated values of its own, which change only when the Chart does. */
export function checkGeneratedValues(world: World, journal: Journal): void {
  const app = world.history.apps.find(({ generates }) => generates);
  if (!app) return;
  const key = keyOfApp(app);
  const inputsOf = (source: Source, cluster: string) => {
    const current = source.clusters.includes(cluster) && appIn(source, app.name);
    return current ? JSON.stringify(manifestOf(current, source.apps)) : undefined;
  };
  const owners = new Map<string, string>();
  /** By cluster: the last values on its work branch. A fault that takes those back ends the comparison. */
  const last = new Map<string, { values: string[]; release: Release }>();
  world.on('rewind', (refs: string[]) => {
    for (const name of world.sites.keys()) if (refs.includes(workRef(name))) last.delete(name);
  });

  journal.on('release', (release: Release) => {
    const { cluster, works, decision } = release;
    if ([...works.values()].some(({ manifest }) => JSON.stringify(manifest).includes('ENC[gitmada')))
      world.violate('secrets', `A token is on the work branch of ${cluster}`);
    const work = works.get(key);
    if (!work) return;
    const [values, before] = [opened(work.manifest, cluster), last.get(cluster)];
    last.set(cluster, { values, release });
    for (const value of values) {
      if ((owners.get(value) ?? cluster) !== cluster) world.violate('values', `Two clusters have one value of ${key}`);
      owners.set(value, cluster);
    }
    if (!before) return;
    const since = journal.decisions.slice(before.release.decision.index, decision.index + 1);
    const wasAway = release.previous?.works.has(key) === false;
    const isRecovered = since.slice(1).some(({ isRecovery, parent }) => isRecovery || !parent);
    const revisions = [before.release.works.get(key), work].map(({ manifest }) => manifest.metadata.annotations);
    const inputs = new Set(since.map(({ source }) => inputsOf(source, cluster)));
    if (inputs.size > 1 || inputs.has(undefined) || JSON.stringify(revisions[0]) !== JSON.stringify(revisions[1]))
      return;
    if (values.join() === before.values.join()) {
      if (wasAway || isRecovered) world.count('generated values kept through a move or a recovery');
      return;
    }
    // Only the lost ledger had the values of a cluster that the Chart was away from.
    if (wasAway && (isRecovered || !journal.path(before.release.decision, decision))) return;
    const live = world.sites
      .get(cluster)
      .objectsOf(app)
      .flatMap((object) => Object.values(generatedIn(object)));
    const isAdopted = values.some((value) => live.includes(value) && !before.values.includes(value));
    if (!isAdopted) world.violate('values', `The values of ${key} on ${cluster} changed, and its Chart did not`);
  });

  journal.on('write', ({ actor, verb, key: written, before, after }: Write, site: Site) => {
    if (!isAgent(actor) || written !== key || verb !== 'apply' || !after) return;
    const [was, is] = [before && generatedIn(before).password, generatedIn(after).password];
    if (!is?.startsWith(GENERATED_MARK)) world.violate('values', `${key} on ${site.name} has no real password`);
    if (app.kind === 'ConfigMap' && was?.startsWith(GENERATED_MARK) && was !== is)
      world.violate('values', `${actor} replaced the password of ${key}, which the chart looks up`);
  });
}
