import { vi } from 'vitest';
import { createProgram } from '../../src/cli/program.js';
import { FleetReader } from '../../src/fleet/fleet-reader.js';
import { writeLedger } from '../../src/state/ledger-branch.js';
import { LEDGER_REF, statusRef } from '../../src/state/refs.js';
import { writeReportTree, writeStatusCommit } from '../../src/state/status-branch.js';
import { FleetWatcher } from '../../src/status/read/watcher.js';
import { commitFiles } from '../git/fixtures.js';
import { yamlOf } from '../support/manifests.js';

/** Runs the command line in this process. */
export async function run(...args) {
  const result = { stdout: '', stderr: '', error: undefined };
  const spies = ['stdout', 'stderr'].map((name) =>
    vi.spyOn(process[name], 'write').mockImplementation((text) => Boolean((result[name] += text))),
  );
  try {
    await createProgram().parseAsync(args, { from: 'user' });
  } catch (error) {
    result.error = error.message;
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
  return result;
}

export const watcherOf = (rig, remote = rig.remote) =>
  new FleetWatcher(new FleetReader(remote), 'main', () => rig.time);

/** Pushes the source, ledger and reports of a InMemoryFleet to a HubRig's repository at once. `ages` are in milliseconds. */
export async function publish(rig, paper, objects, ages = {}) {
  const { store, remote, time: now } = rig;
  const refs = await remote.listRefs(['refs/heads/']);
  const commit = commitFiles(store, { 'shop/all.yaml': yamlOf(objects) });
  const ledger = { ...paper.ledger, source: { commit, tree: store.readCommit(commit).tree } };
  const tips = new Map([
    ['refs/heads/main', commit],
    [LEDGER_REF, writeLedger(store, ledger, { previous: refs.get(LEDGER_REF), now })],
  ]);
  // Clusters that share one map of Works share one tree.
  const folders = new Map();
  for (const [cluster, report] of paper.reports) {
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

/** Has many clusters say what `like` said. */
export function reportLike(paper, like, names) {
  const report = paper.reports.get(like);
  for (const cluster of names) {
    const { membershipId } = paper.ledger.members.get(cluster);
    paper.reports.set(cluster, { ...report, cluster, accepted: { ...report.accepted, cluster, membershipId } });
  }
}
