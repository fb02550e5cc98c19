import { type OptionalRepoFlags, SourceFolder } from '../../admin/source-folder.js';
import { didYouMean } from '../../base/suggest.js';
import { say } from '../output.js';

export interface UnjoinFlags extends OptionalRepoFlags {
  readonly dir: string;
  readonly keepWorkloads?: boolean;
  readonly forget?: boolean;
}

/** Takes a Cluster out of the source, and writes the approval that says what becomes of its workloads. */
export async function unjoin(name: string, flags: UnjoinFlags): Promise<void> {
  const { keepWorkloads, forget } = flags;
  const folder = await SourceFolder.open(flags.dir);
  const cluster = folder.source.clusters.find((each) => each.name === name);
  if (cluster) {
    await folder.editCluster(cluster, 'remove');
  } else {
    // It may have left the source in an earlier commit, and still be waiting in the ledger.
    const members = await folder.readFleet(flags).then(({ ledger }) => [...(ledger?.members.keys() ?? [])]);
    const known = [...members, ...folder.source.clusters.map((each) => each.name)];
    if (!members.includes(name)) throw new Error(`The fleet has no cluster "${name}".${didYouMean(name, known)}`);
  }
  await folder.addApproval(`unjoin-${name}`, { clusters: [name], keepWorkloads, forget });

  if (forget)
    say(`Once this is merged, the hub forgets ${name} at once. Nothing is deleted there: stop its agent yourself.`);
  else if (keepWorkloads) say(`Once this is merged, the agent of ${name} lets its objects go on running, unmanaged.`);
  else
    say(
      `Once this is merged, the agent of ${name} deletes all that gitmada put there, Namespaces and volumes included.`,
    );
  if (!forget) say(`Keep the agent running until the branch gitmada/work/${name} is gone.`);
}
