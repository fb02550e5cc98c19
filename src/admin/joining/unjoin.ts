import { GATEWAY_REPO, stateRepoOf } from '../../api/protocol/cluster-access.js';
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
export async function removeCluster(
  name: string,
  flags: UnjoinFlags,
  reporter: Reporter,
): Promise<{ usesGateway: boolean }> {
  const { keepWorkloads, forget } = flags;
  const folder = await SourceFolder.open(flags.dir);
  const cluster = folder.source.clusters.find((each) => each.name === name);
  let stateRepo;
  if (cluster) {
    stateRepo = stateRepoOf(cluster, folder.source.fleet);
    reporter.wrote(await folder.editCluster(cluster, 'remove'));
  } else {
    // The Cluster may have been removed in an earlier commit, and still be in the ledger, waiting for an approval.
    const { ledger } = await folder.readFleet(flags);
    const members = [...(ledger?.members.keys() ?? [])];
    stateRepo = ledger?.members.get(name)?.stateRepo;
    const known = [...members, ...folder.source.clusters.map((each) => each.name)];
    if (!members.includes(name)) throw new Error(`The fleet has no cluster "${name}".${didYouMean(name, known)}`);
  }
  reporter.wrote(await folder.addApproval(`unjoin-${name}`, { clusters: [name], keepWorkloads, forget }));
  return { usesGateway: stateRepo === GATEWAY_REPO };
}
