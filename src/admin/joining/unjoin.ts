import { didYouMean } from '../../base/suggest.js';
import type { Reporter } from '../reporter.js';
import type { OptionalRepoFlags } from '../repository.js';
import { SourceFolder } from '../source-folder.js';

export interface UnjoinFlags extends OptionalRepoFlags {
  readonly dir: string;
  readonly keepWorkloads?: boolean;
  readonly forget?: boolean;
}

/** Removes a Cluster from the source, and writes the approval that decides what happens to its workloads. */
export async function removeCluster(name: string, flags: UnjoinFlags, reporter: Reporter): Promise<void> {
  const { keepWorkloads, forget } = flags;
  const folder = await SourceFolder.open(flags.dir);
  const cluster = folder.source.clusters.find((each) => each.name === name);
  if (cluster) {
    reporter.wrote(await folder.editCluster(cluster, 'remove'));
  } else {
    // The Cluster may have been removed in an earlier commit, and still be in the ledger, waiting for an approval.
    const members = await folder.readFleet(flags).then(({ ledger }) => [...(ledger?.members.keys() ?? [])]);
    const known = [...members, ...folder.source.clusters.map((each) => each.name)];
    if (!members.includes(name)) throw new Error(`The fleet has no cluster "${name}".${didYouMean(name, known)}`);
  }
  reporter.wrote(await folder.addApproval(`unjoin-${name}`, { clusters: [name], keepWorkloads, forget }));
}
