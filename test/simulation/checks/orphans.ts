import type { Write } from '../model/cluster.js';
import { type Site, isOurs } from '../world/site.js';
import { APP, keyOfApp } from '../world/source.js';
import type { World } from '../world/world.js';
import { LONGEST_PASS_MS } from './deletions.js';
import { type Journal, type Release, isAgent } from './journal.js';
import type { ShownStatus } from './status.js';

/** Whether `later` descends from `earlier` on the work branch, with no ledger loss or recovery between them. */
function follows(later: Release, earlier: Release, journal: Journal): boolean {
  let each = later;
  while (each && each !== earlier) each = each.previous;
  return Boolean(
    each &&
    journal
      .path(earlier.decision, later.decision)
      ?.slice(1)
      .every(({ isRecovery }) => !isRecovery),
  );
}

/** Checks that an agent orphans an object only if the user asked for that, or a fault hid the object from the hub. */
export function checkOrphans(world: World, journal: Journal): void {
  /** For each object's UID, the index of the accepted commit under which the object was created. */
  const madeUnder = new Map<string, number>();
  /** For each cluster and UID, the index of the last accepted commit under which the object was reported applied. */
  const reportedUnder = new Map<string, Map<string, number>>();
  const restored = new Set<string>();

  world.on('cluster-reset', ({ name, model }: Site) => {
    reportedUnder.delete(name);
    for (const { metadata } of model.objects()) restored.add(metadata.uid);
  });
  world.on('status', ({ fleet }: ShownStatus) => {
    for (const site of world.sites.values()) {
      const report = fleet.reportOf(site.name);
      const accepted = journal.acceptances.get(site.name) ?? [];
      const at = accepted.findIndex(({ release }) => release.decision.commit === report?.accepted.ledgerCommit);
      const applied = world.history.apps.filter(
        (app) => app.kind !== 'Job' && report?.works.get(keyOfApp(app))?.applied,
      );
      const uids = applied.flatMap((app) => site.managed(app)).map(({ metadata }) => metadata.uid);
      reportedUnder.set(site.name, new Map(uids.filter((uid) => !restored.has(uid)).map((uid) => [uid, at])));
    }
  });

  journal.on('write', ({ actor, key, before, after }: Write, { name: cluster }: Site) => {
    const app = world.history.apps.find(({ name }) => name === after?.metadata.labels?.[APP]);
    if (!isAgent(actor) || !app || after.kind === 'Pod') return;
    const { uid } = after.metadata;
    const accepted = journal.acceptances.get(cluster) ?? [];
    if (isOurs(after) && !madeUnder.has(uid))
      madeUnder.set(
        uid,
        accepted.findLastIndex(({ at }) => at < world.scheduler.now - LONGEST_PASS_MS),
      );
    if (!before || !isOurs(before) || isOurs(after)) return;
    world.count('objects orphaned');
    const kept = world.history.apps.find((each) => each.keep && (each === app || each.namespace === app.name));
    if (kept) world.count('objects kept for the mark of another tool');
    if (app.preserve || kept) return;

    const first = Math.max(0, madeUnder.get(uid) ?? 0, reportedUnder.get(cluster)?.get(uid) ?? 0);
    const releases = accepted.slice(first).map(({ release }) => release);
    const decisions = journal.decisions.slice(releases[0].decision.index);
    if (decisions.some(({ granting }) => granting.some(({ clusters, how }) => how && clusters.includes(cluster))))
      return;
    if (releases.some((release, index) => index > 0 && !follows(release, releases[index - 1], journal)))
      world.allow('objects orphaned after their work branch or ledger was set back', uid);
    else if (restored.has(uid) && new Set(decisions.flatMap(({ joined }) => joined.get(cluster) ?? [])).size > 1)
      world.allow('objects orphaned that a backup brought back from an earlier join', uid);
    else world.violate('deletions', `${actor} orphaned ${key}, though neither the source nor a fault called for that`);
  });
}
