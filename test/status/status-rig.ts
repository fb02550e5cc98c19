import { FleetReader } from '../../src/fleet/fleet-reader.js';
import { writeLedger } from '../../src/state/ledger-branch.js';
import { LEDGER_REF, statusRef } from '../../src/state/refs.js';
import { writeReportTree, writeStatusCommit } from '../../src/state/status-branch.js';
import { FleetWatcher } from '../../src/status/read/watcher.js';
import { commitFiles } from '../git/fixtures.js';
import { HubRig } from '../hub/rig.js';
import { MemoryRepository } from '../simulation/model/repository.js';
import { yamlOf } from '../support/manifests.js';

/** A HubRig whose repository is in memory, for tests that never run git or name the repository on a command line. */
export const memoryRig = () => Object.assign(new HubRig(), { remote: new MemoryRepository().remote('test') });

export const watcherOf = (rig, remote = rig.remote) =>
  new FleetWatcher(new FleetReader(remote), 'main', () => rig.time);

/** Pushes the source, ledger and reports of a InMemoryFleet to a HubRig's repository at once. `ages` are in milliseconds. */
export async function publish(rig, fleet, objects, ages = {}) {
  const { store, remote, time: now } = rig;
  const refs = await remote.listRefs(['refs/heads/']);
  const commit = commitFiles(store, { 'shop/all.yaml': yamlOf(objects) });
  const ledger = { ...fleet.ledger, source: { commit, tree: store.readCommit(commit).tree } };
  const tips = new Map([
    ['refs/heads/main', commit],
    [LEDGER_REF, writeLedger(store, ledger, { previous: refs.get(LEDGER_REF), now })],
  ]);
  // Clusters that share one map of Works share one tree.
  const folders = new Map();
  for (const [cluster, report] of fleet.reports) {
    if (!folders.has(report.works))
      folders.set(
        report.works,
        store.readTree(writeReportTree(store, report)).filter(({ name }) => name === 'works'),
      );
    const tree = store.writeTree([
      ...store.readTree(writeReportTree(store, { ...report, works: new Map() })),
      ...folders.get(report.works),
    ]);
    tips.set(statusRef(cluster), writeStatusCommit(store, { tree, cluster, now: now - (ages[cluster] ?? 0) }));
  }
  await remote.push(store, { updates: [...tips].map(([ref, to]) => ({ ref, from: refs.get(ref), to })) });
}

/** Gives each of `names` a copy of the report of the cluster `like`. */
export function reportLike(fleet, like, names) {
  const report = fleet.reports.get(like);
  for (const cluster of names) {
    const { membershipId } = fleet.ledger.members.get(cluster);
    fleet.reports.set(cluster, { ...report, cluster, accepted: { ...report.accepted, cluster, membershipId } });
  }
}
