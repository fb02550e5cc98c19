import { clustersOf } from '../../../src/api/ledger/cluster-set.js';
import { commitHistory } from '../../../src/api/ledger/commit-changes.js';
import { judgeCommit } from '../../../src/status/commit/verdict.js';
import { type AppState, appIn, keyOfApp, wants } from '../world/source.js';
import type { World } from '../world/world.js';
import type { Decision } from './journal.js';
import type { ShownStatus } from './status.js';

/** Judging is the costly part, and a commit's fate is mostly decided before this many more have arrived. */
const RECENT_COMMITS = 3;

/**
 * A commit that is called live has all of its changes applied and healthy. What it changed is taken from the users'
 * edits, and never from the ledger's record. `StatusCheck` checks that a placement which is shown healthy really is.
 */
export function checkCommits(world: World): void {
  world.on('status', ({ fleet, statuses }: ShownStatus, current: Decision) => {
    for (const { commit } of commitHistory(fleet.ledger).slice(-RECENT_COMMITS)) {
      const first = firstDecisionFrom(world.user.sources.get(commit), current);
      if (!first || judgeCommit(fleet, { commit, statuses }).state !== 'Live') continue;
      const problem = unfinishedChange(first, current, { fleet, statuses });
      if (problem) world.violate('status', `Commit ${commit.slice(0, 8)} is called live, but ${problem}`);
      if (first.source !== current.source) world.countOnce('commits live after a later one arrived', commit);
    }
  });
}

/** The decision that began the latest stretch of decisions from this source. */
function firstDecisionFrom(source: Decision['source'], current: Decision): Decision | undefined {
  let first = current;
  while (first && first.source !== source) first = first.parent;
  while (first?.parent?.source === source && !first.isRecovery) first = first.parent;
  return first;
}

function unfinishedChange(first: Decision, current: Decision, shown: ShownStatus): string | undefined {
  const [before, { source }] = [first.isRecovery ? undefined : first.parent?.source, first];
  // A cluster that has joined since is another commit's change.
  const clusters = current.source.clusters.filter((name) => current.joined.get(name) <= first.index);
  for (const app of source.apps) {
    const [was, is, now] = [before, source, current.source].map((each) => each && appIn(each, app.name));
    if (was?.revision === is?.revision || is?.revision !== now?.revision) continue;
    const isWanted = (name: string) =>
      (is ? [source, current.source] : [before]).every((each) => wants(each, app.name, name) === 'yes');
    const problem = is ? notHealthy(is, clusters, isWanted, shown) : notDeleted(was, clusters.filter(isWanted), shown);
    if (problem) return problem;
  }
}

const groupsOf = (app: AppState, { statuses }: ShownStatus) =>
  statuses.find(({ key }) => key === keyOfApp(app))?.groups ?? [];

function notHealthy(app: AppState, clusters: string[], isWanted: (name: string) => boolean, shown: ShownStatus) {
  const groups = groupsOf(app, shown);
  const whole = groups.find((group) => group.clusters.size === 0);
  if (whole) return `${app.name} is ${whole.state}: ${whole.message}`;
  const targeted = clustersOf(shown.fleet.ledger.bindings.get(keyOfApp(app))?.target ?? []);
  const healthy = clustersOf(groups.filter(({ state }) => state === 'Healthy'));
  // A Job that has run elsewhere, or that is remembered, is not sent to a cluster again.
  const isDue = (name: string) => targeted.has(name) || (app.kind !== 'Job' && isWanted(name));
  const open = clusters.find((name) => isDue(name) && !healthy.has(name));
  return open && `${app.name} ${app.revision} is not healthy on ${open}`;
}

function notDeleted(app: AppState, clusters: string[], shown: ShownStatus) {
  const open = clusters.find((name) => clustersOf(groupsOf(app, shown)).has(name));
  return open && `${app.name} is still on ${open}`;
}
