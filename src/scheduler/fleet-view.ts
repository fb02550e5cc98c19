import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Liveness } from '../api/ledger/ledger.js';
import { matchesAffinity } from '../api/source/affinity.js';
import type { Cluster, ClusterStatus } from '../api/source/cluster.js';
import type { ClusterAffinity } from '../api/source/policy.js';
import { ensure } from '../base/collections.js';
import { digest, digestCached } from '../base/json.js';

/** A Cluster from the source, with the status that its agent last reported. */
export interface FleetCluster extends Omit<Cluster, 'status' | 'location'> {
  readonly status?: ClusterStatus;
  readonly liveness: Liveness;
}

/**
 * The clusters of one decision. Query results are cached, because thousands of resources use the same few selectors.
 */
export class FleetView {
  readonly all: ClusterSet;
  readonly #clusters: ReadonlyMap<string, FleetCluster>;
  readonly #results = new Map<string, ClusterSet>();
  #digest?: string;

  constructor(clusters: readonly FleetCluster[]) {
    this.#clusters = new Map(clusters.map((cluster) => [cluster.name, cluster]));
    this.all = ClusterSet.of(this.#clusters.keys());
  }

  /** A cache key for rendering. It covers the fields that overrides can read, so not taints, status or liveness. */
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

  /**
   * The clusters that pass a test. The result is cached under `cacheKey`, so two different tests must not share one.
   */
  where(cacheKey: string, test: (cluster: FleetCluster) => boolean): ClusterSet {
    return ensure(this.#results, cacheKey, () => this.all.filter((name) => test(this.get(name))));
  }

  matching(affinity: ClusterAffinity | undefined): ClusterSet {
    if (!affinity) return this.all;
    return ensure(this.#results, digestCached(affinity), () => {
      // Try only the named clusters. A fleet may have one override rule per cluster, which would make a full scan
      // quadratic.
      const named = affinity.clusterNames?.length ? ClusterSet.of(affinity.clusterNames) : this.all;
      return named.intersect(this.all).filter((name) => matchesAffinity(affinity, this.get(name)));
    });
  }

  /** The clusters that serve a kind. One that has not reported its APIs yet is assumed to serve every kind. */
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
