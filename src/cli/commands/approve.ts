import { type OptionalRepoFlags, SourceFolder } from '../../admin/source-folder.js';
import { type ResourceRef, describeResource } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Binding } from '../../api/ledger/ledger.js';
import { plural } from '../../base/words.js';
import { preview } from '../../review/preview.js';
import { say } from '../output.js';

export interface ApproveFlags extends OptionalRepoFlags {
  readonly only?: readonly string[];
}

/** `KIND/NAME`, `KIND/NAMESPACE/NAME` or `cluster/NAME`, in any letter case. */
function namesOf({ kind, namespace, name }: Pick<ResourceRef, 'kind' | 'namespace' | 'name'>): string[] {
  return [`${kind}/${name}`, `${kind}/${namespace}/${name}`].map((each) => each.toLowerCase());
}

/** Writes an approval for the deletions that would be held if the folder were merged now. */
export async function approve(dir: string, flags: ApproveFlags): Promise<void> {
  const folder = await SourceFolder.open(dir);
  const { before, decision } = preview(await folder.readFleet(flags), folder.loaded, Date.now());
  if (before.sequence === 0)
    throw new Error('The repository has no ledger, so nothing is running to be deleted. Check --repo.');
  const bindings = [...(decision?.ledger.bindings.values() ?? [])];
  const held = ({ waits }: Binding, left: boolean): Binding['waits'] =>
    waits.filter(({ gate, reason }) => gate === 'HeldDeletion' && (reason === 'ClusterLeft') === left);

  const only = flags.only?.map((each) => each.toLowerCase());
  const unmatched = new Set(only);
  const chosen = (names: readonly string[]): boolean =>
    names.filter((name) => only?.includes(name)).map((name) => unmatched.delete(name)).length > 0 || !only;
  const resources = bindings.filter((binding) => held(binding, false).length > 0 && chosen(namesOf(binding.resource)));
  const left = ClusterSet.union(bindings.map((binding) => clustersOf(held(binding, true))));
  const clusters = left.names.filter((name) => chosen(namesOf({ kind: 'Cluster', name })));
  if (unmatched.size > 0)
    throw new Error(`No deletion of ${[...unmatched].join(', ')} waits for an approval. Nothing was written.`);
  if (resources.length + clusters.length === 0) return say('No deletion waits for an approval. Nothing was written.');

  say('This approves the deletion of:');
  for (const binding of resources) {
    // An entry for a resource grants its deletion on every cluster, also on those that have left.
    const where = clustersOf([...held(binding, false), ...held(binding, true)]);
    say(`  ${describeResource(binding.resource)} on ${where.toString()}`);
  }
  for (const name of clusters) {
    const count = bindings.filter(({ released }) => released.some((group) => group.clusters.has(name))).length;
    say(`  all ${plural(count, 'resource')} on ${name}, which has left`);
  }
  await folder.addApproval('delete', {
    resources: resources.length > 0 ? resources.map(({ resource }) => resource) : undefined,
    clusters: clusters.length > 0 ? clusters : undefined,
  });
  say('Commit it together with the deletions, or after them.');
}
