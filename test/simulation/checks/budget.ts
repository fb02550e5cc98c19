import type { App } from '../history/history.js';
import { type Source, appIn, isMovable, keyOfApp, usesOn, wants } from '../world/source.js';
import type { World } from '../world/world.js';
import { approves, isLastCopy } from './deletions.js';
import { type Decision, type Journal, type Release, formatPosition } from './journal.js';

export const DEFAULT_BUDGET = 10;

interface Excess {
  readonly app: App;
  readonly cluster: string;
  readonly since: Decision;
}

/**
 * The deletion budget counts neither an evicted workload nor the resources that leave with it: its dependencies, and
 * the other resources of its policy.
 */
function mayLeaveByEviction(app: App, cluster: string, source: Source): boolean {
  const related = source.apps.filter(
    (other) => other.name === app.name || other.name === app.policy || usesOn(other, app.name, cluster),
  );
  return related.some(isMovable);
}

/**
 * Checks the deletion budget. A decision is over the budget if it removes or moves at least the budget's minimum, and
 * over a quarter, of a cluster's resources. Each of those resources must then stay on the work branch until its
 * deletion is approved or the source wants it there again.
 */
export function checkBudget(world: World, journal: Journal): void {
  const { setup, apps } = world.history;
  const minimum = setup.budget ?? DEFAULT_BUDGET;
  if (apps.length < minimum) return;
  // The excluded resources are never deleted, or first wait at an earlier gate and are counted only after passing it.
  const countable = apps.filter(
    ({ kind, preserve, keep, cascade }) =>
      kind !== 'Job' &&
      kind !== 'Namespace' &&
      !preserve &&
      !keep &&
      cascade !== 'Orphan' &&
      !(setup.rollout && kind === 'Deployment'),
  );
  const held = new Map<Decision, Excess[]>();

  const isPending = (app: App, cluster: string, decision: Decision) =>
    decision.source.clusters.includes(cluster) &&
    wants(decision.source, app.name, cluster) === 'no' &&
    !approves(decision, app, cluster);

  const excessOn = (cluster: string, decision: Decision): Excess[] => {
    const release = journal.lastRelease(cluster);
    const before = release && journal.path(release.decision, decision.parent);
    if (!before) return [];
    const dropped = countable.filter(
      (app) =>
        release.works.has(keyOfApp(app)) &&
        before.every(({ source }) => wants(source, app.name, cluster) === 'yes') &&
        // The last copy of a resource is held by the LastCopy rule. The budget counts it only once another copy exists.
        !isLastCopy(decision.source, app) &&
        isPending(app, cluster, decision) &&
        !mayLeaveByEviction(app, cluster, decision.source),
    );
    const mayBeThere = (app: App) =>
      [...release.works.keys()].some((key) => key.startsWith(keyOfApp(app))) ||
      before.some(({ source }) => wants(source, app.name, cluster) !== 'no');
    if (dropped.length < minimum || dropped.length <= apps.filter(mayBeThere).length / 4) return [];
    world.count(appIn(decision.source, dropped[0].name) ? 'moves over the budget' : 'removals over the budget');
    if (!setup.budget) world.count('batches over the default budget');
    return dropped.map((app) => ({ app, cluster, since: decision }));
  };

  journal.on('decision', (decision: Decision) => {
    if (!decision.parent || decision.isRecovery) return;
    held.set(decision, [
      ...(held.get(decision.parent) ?? []).filter(({ app, cluster }) => isPending(app, cluster, decision)),
      ...decision.source.clusters.flatMap((cluster) => excessOn(cluster, decision)),
    ]);
  });

  journal.on('release', ({ cluster, decision, works }: Release) => {
    const gone = held.get(decision)?.find((each) => each.cluster === cluster && !works.has(keyOfApp(each.app)));
    if (gone)
      world.violate(
        'deletions',
        `${gone.app.name} is deleted from ${cluster} without an approval, though decision ${formatPosition(gone.since)} was over the budget`,
      );
  });
}
