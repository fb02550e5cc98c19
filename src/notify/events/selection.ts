import { type Manifest, type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { matchesAffinity } from '../../api/source/affinity.js';
import { selectableAs } from '../../api/source/chart.js';
import type { Notifier } from '../../api/source/notifier.js';
import type { Source } from '../../api/source/source.js';
import { ensure } from '../../base/collections.js';
import { rolloutsSelecting } from '../../decide/features/rollouts/selection.js';
import { primaryManifest, workManifest } from '../../decide/model/manifests.js';
import { bestPrecision } from '../../scheduler/claim.js';
import { NO_CLUSTER, type Subject } from './problem.js';

/** The part of the fleet that one Notifier is told about. */
export class Selection {
  /** The members that `targetCluster` leaves out. */
  readonly excluded: ClusterSet;
  readonly #isEveryResource: boolean;
  readonly #selected = new Map<ResourceKey, boolean>();
  #hosts?: ClusterSet;

  constructor(
    private readonly notifier: Notifier,
    private readonly source: Source,
    private readonly ledger: Ledger,
  ) {
    const { targetCluster = {}, namespaces, resourceSelectors } = notifier;
    const { clusterNames, exclude } = targetCluster;
    const declared = new Map(source.clusters.map((cluster) => [cluster.name, cluster]));
    this.#isEveryResource = !namespaces && !resourceSelectors;
    this.excluded = ClusterSet.of(ledger.members.keys()).filter((name) => {
      const cluster = declared.get(name);
      // A cluster that is leaving has no labels any more, so only its name can rule it out.
      return cluster
        ? !matchesAffinity(targetCluster, cluster)
        : !matchesAffinity({ clusterNames, exclude }, { name, labels: {}, spec: { taints: [] } });
    });
  }

  get isEverything(): boolean {
    return this.#isEveryResource && this.excluded.size === 0;
  }

  /** A Cluster or a Rollout counts if it has a selected resource. A commit always does: all depend on the source. */
  has({ key, kind, name }: Subject): boolean {
    if (key !== undefined) return this.hasResource(key);
    if (kind === 'Cluster') return this.#isEveryResource || this.#clustersWithResources().has(name);
    return kind !== 'Rollout' || this.isEverything || this.#hasRollout(name);
  }

  /** Whether a problem on these clusters is selected, and on which. */
  clustersOf(subject: Subject, clusters: ClusterSet): ClusterSet {
    if (!this.has(subject)) return ClusterSet.EMPTY;
    return clusters === NO_CLUSTER ? clusters : clusters.minus(this.excluded);
  }

  hasResource(key: ResourceKey): boolean {
    if (this.#isEveryResource) return true;
    return ensure(this.#selected, key, () => {
      const { namespaces, resourceSelectors } = this.notifier;
      const manifest = this.#manifestOf(key);
      const isInNamespace = selectableAs(manifest).some(({ kind, metadata: { namespace = '', name } }) =>
        namespaces?.includes(kind === 'Namespace' ? name : namespace),
      );
      return (!namespaces || isInNamespace) && (!resourceSelectors || bestPrecision(resourceSelectors, manifest) > 0);
    });
  }

  /** A resource that has left the source is known by its Work, and after that only by its key. */
  #manifestOf(key: ResourceKey): Manifest {
    const binding = this.ledger.bindings.get(key);
    const template = this.source.templates.get(binding?.firedBy ?? key);
    if (template) return primaryManifest(template);
    if (binding?.released[0]) return workManifest(binding.released[0]);
    const { group, kind, namespace, name } = identityOf(key);
    return {
      apiVersion: binding?.resource.apiVersion ?? (group ? `${group}/v1` : 'v1'),
      kind,
      metadata: { namespace, name },
    };
  }

  /** Every cluster has every Namespace, so a Namespace does not make a cluster count. */
  #clustersWithResources(): ClusterSet {
    return (this.#hosts ??= clustersOf(
      [...this.ledger.bindings].flatMap(([key, { everywhere, released }]) =>
        !everywhere && this.hasResource(key) ? released : [],
      ),
    ));
  }

  #hasRollout(name: string): boolean {
    return [...this.ledger.bindings].some(
      ([key, { target }]) =>
        this.hasResource(key) &&
        clustersOf(target).minus(this.excluded).size > 0 &&
        rolloutsSelecting(this.#manifestOf(key), this.source)[0]?.name === name,
    );
  }
}
