import type { ResourceRef } from '../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf } from '../api/ledger/cluster-set.js';
import type { Binding, Wait } from '../api/ledger/ledger.js';
import { deletionApprovalGate } from '../decide/gates/deletion-approval.js';
import { recreateApprovalGate } from '../decide/gates/recreate-approval.js';
import type { Preview } from './preview.js';

/** The deletions that one DeletionApproval would grant. */
export interface DeletionsToApprove {
  /** The resources to delete, each with every cluster from which it would be deleted. */
  readonly resources: readonly {
    readonly resource: ResourceRef;
    readonly clusters: ClusterSet;
    /** Those of `clusters` on which the object is created again, to change an immutable field. */
    readonly recreatedOn: ClusterSet;
  }[];
  /** Clusters that have left the source, each with the number of resources that it still runs. */
  readonly clusters: readonly { readonly name: string; readonly resourceCount: number }[];
}

/** The lowercase names by which `--only` can select a resource or a cluster: `kind/name` and `kind/namespace/name`. */
function namesOf({ kind, namespace, name }: Pick<ResourceRef, 'kind' | 'namespace' | 'name'>): string[] {
  return [`${kind}/${name}`, `${kind}/${namespace}/${name}`].map((each) => each.toLowerCase());
}

const heldDeletions = ({ waits }: Binding): Wait[] => waits.filter((wait) => deletionApprovalGate.matches(wait));
const isForLeftCluster = ({ reason }: Wait): boolean => reason === 'ClusterLeft';

/** The deletions that would wait for an approval if the previewed source were merged. `only` narrows them by name. */
export function deletionsToApprove({ before, decision }: Preview, only?: readonly string[]): DeletionsToApprove {
  if (before.sequence === 0)
    throw new Error('The repository has no ledger, so nothing is running to be deleted. Check --repo.');
  const bindings = [...(decision?.ledger.bindings.values() ?? [])];
  const held = bindings.filter((binding) => heldDeletions(binding).some((wait) => !isForLeftCluster(wait)));
  const left = clustersOf(bindings.flatMap(heldDeletions).filter(isForLeftCluster)).names;
  const clusterNames = (name: string): string[] => namesOf({ kind: 'Cluster', name });

  const wanted = only && new Set(only.map((each) => each.toLowerCase()));
  const known = new Set([...held.flatMap(({ resource }) => namesOf(resource)), ...left.flatMap(clusterNames)]);
  const unmatched = [...(wanted ?? [])].filter((name) => !known.has(name));
  if (unmatched.length > 0)
    throw new Error(`No deletion of ${unmatched.join(', ')} waits for an approval. Nothing was written.`);
  const isChosen = (names: readonly string[]): boolean => !wanted || names.some((name) => wanted.has(name));

  return {
    resources: held
      .filter(({ resource }) => isChosen(namesOf(resource)))
      // Approving a resource grants its deletion on every cluster, so list the clusters that have left too.
      .map((binding) => ({
        resource: binding.resource,
        clusters: clustersOf(heldDeletions(binding)),
        recreatedOn: clustersOf(binding.waits.filter((wait) => recreateApprovalGate.matches(wait, 'Recreate'))),
      })),
    clusters: left
      .filter((name) => isChosen(clusterNames(name)))
      .map((name) => ({
        name,
        resourceCount: bindings.filter(({ released }) => released.some(({ clusters }) => clusters.has(name))).length,
      })),
  };
}
