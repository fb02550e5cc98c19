import { InMemoryFleet } from '../support/in-memory-fleet.js';
import { cluster } from '../support/manifests.js';

/** The status of a cluster with this many pod slots, of which `used` are taken. */
export const room = (pods, used = 0, more = {}) => ({
  resourceSummary: { allocatable: { pods: String(pods), ...more }, allocated: { pods: String(used) } },
});

export const aggregated = { replicaScheduling: { replicaDivisionPreference: 'Aggregated' } };

export const spreadBy = (spreadByField, minGroups, maxGroups = minGroups) => ({ spreadByField, minGroups, maxGroups });

/** A fleet whose agents have all reported. `put` commits objects beside `clusters`, which a test may change. */
export class ReportingFleet extends InMemoryFleet {
  clusters = {};

  /** Takes each cluster's fields by its name. A `status` among them is what its agent reports. */
  static async of(clusters) {
    const fleet = new ReportingFleet();
    for (const [name, { status, ...fields }] of Object.entries(clusters)) fleet.clusters[name] = fields;
    await fleet.setResources();
    for (const [name, { status = room(100) }] of Object.entries(clusters)) fleet.report(name, { status });
    fleet.decide();
    return fleet;
  }

  setResources(...objects) {
    return this.commit(
      Object.entries(this.clusters).map(([name, fields]) => cluster(name, fields)),
      ...objects,
    );
  }

  /** Replicas by cluster, over all resources. */
  get load() {
    const load = {};
    for (const { clusters, replicas = 0 } of [...this.ledger.bindings.values()].flatMap(({ released }) => released)) {
      for (const name of clusters.names) load[name] = (load[name] ?? 0) + replicas;
    }
    return load;
  }

  /** Cluster to the reason that it was rejected for. */
  rejected(name) {
    const draft = [...this.decision.placements.values()].find(({ resource }) => resource.name === name);
    return Object.fromEntries(
      draft.scheduling.rejected.flatMap(({ clusters, reason }) => clusters.names.map((each) => [each, reason])),
    );
  }
}
