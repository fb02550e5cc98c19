import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Liveness } from '../api/ledger/ledger.js';
import { matchesAffinity } from '../api/source/affinity.js';
import type { Cluster, ClusterStatus } from '../api/source/cluster.js';
import type { ClusterAffinity } from '../api/source/policy.js';
import { ensure } from '../base/collections.js';
import { digest, digestCached } from '../base/json.js';

export { fieldValues, matchesAffinity } from '../api/source/affinity.js';

/** A cluster as placement sees it: what the source declares, and what its agent last said. */
export interface FleetCluster extends Omit<Cluster, 'status' | 'location'> {
  readonly status?: ClusterStatus;
  readonly liveness: Liveness;
}

/** The clusters of one decision. Each question about them is answered once, however many resources ask it. */
export class FleetView {
  readonly all: ClusterSet;
  readonly #clusters: ReadonlyMap<string, FleetCluster>;
  readonly #answers = new Map<string, ClusterSet>();
  #digest?: string;

  constructor(clusters: readonly FleetCluster[]) {
    this.#clusters = new Map(clusters.map((cluster) => [cluster.name, cluster]));
    this.all = ClusterSet.of(this.#clusters.keys());
  }

  /** Of what affinities and overrides may read: all but the clusters' taints, status and liveness. */
  get digest(): string {
    return (this.#digest ??= digest(
      [...this.#clusters.values()].map(({ name, labels, annotations, spec: { taints, ...spec } }) =>
        [name, digestCached(labels), digestCached(annotations), JSON.stringify(spec)].join(),
      ),
    ));
  }

  get(name: string): FleetCluster {
    const cluster = this.#clusters.get(name);
    if (!cluster) throw new RangeError(`${name} is not a cluster of this fleet`);
    return cluster;
  }

  /** The clusters that pass a test. `question` must differ whenever the test does. */
  where(question: string, test: (cluster: FleetCluster) => boolean): ClusterSet {
    return ensure(this.#answers, question, () => this.all.filter((name) => test(this.get(name))));
  }

  matching(affinity: ClusterAffinity | undefined): ClusterSet {
    if (!affinity) return this.all;
    return ensure(this.#answers, digestCached(affinity), () => {
      // With a rule for each cluster, trying every cluster on every rule would grow with the square of the fleet.
      const named = affinity.clusterNames?.length ? ClusterSet.of(affinity.clusterNames) : this.all;
      return named.intersect(this.all).filter((name) => matchesAffinity(affinity, this.get(name)));
    });
  }

  /** A cluster that has not said what it serves is given the benefit of the doubt. */
  serving(apiVersion: string, kind: string): ClusterSet {
    return this.where(`serves ${apiVersion} ${kind}`, ({ status }) => {
      if (!status?.apiEnablements?.length) return true;
      return status.apiEnablements.some(
        (api) => api.groupVersion === apiVersion && api.resources.some((served) => served.kind === kind),
      );
    });
  }

  withLiveness(liveness: Liveness): ClusterSet {
    return this.where(liveness, (cluster) => cluster.liveness === liveness);
  }
}
