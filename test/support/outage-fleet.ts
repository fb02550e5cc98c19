import { TAINTS } from '../../src/api/source/failover.js';
import { room } from '../scheduler/fixtures.js';
import { JobFleet } from './job-fleet.js';
import { cluster, selectorOf } from './manifests.js';

export const DRAINED = { taints: [TAINTS.cordoned, TAINTS.draining].map((key) => ({ key, effect: 'NoSchedule' })) };

export const tolerating = (tolerationSeconds, key = TAINTS.unreachable) => ({
  clusterTolerations: [{ key, operator: 'Exists', effect: 'NoExecute', tolerationSeconds }],
});

/** An affinity term for each cluster, in order of preference. */
export const orderedAffinities = (...names) => ({
  clusterAffinities: names.map((name) => ({ affinityName: name, clusterNames: [name] })),
});

export const fleetSettings = (spec) => ({
  apiVersion: 'gitmada.io/v1alpha1',
  kind: 'Fleet',
  metadata: { name: 'fleet' },
  spec,
});

export const rebalancer = (name, ...workloads) => ({
  apiVersion: 'apps.karmada.io/v1alpha1',
  kind: 'WorkloadRebalancer',
  metadata: { name },
  spec: { workloads: workloads.map((each) => ({ ...selectorOf(each), namespace: 'default' })) },
});

/** An in-memory fleet whose clusters can stop and resume their heartbeats, with a clock that the test advances. */
export class OutageFleet extends JobFleet {
  clusters = {};
  objects = [];
  #beats = 0;

  /** Creates a fleet with a cluster for each letter of `names`, and these objects placed and reported healthy. */
  static async running(names, ...objects) {
    const fleet = new this();
    for (const name of names) fleet.clusters[name] = {};
    await fleet.setResources();
    for (const name of names) fleet.report(name, { status: room(100) });
    await fleet.setResources(...objects);
    fleet.reportHealthy(...names);
    return fleet;
  }

  setResources(...objects) {
    this.objects = objects;
    return this.commit(
      Object.entries(this.clusters).map(([name, fields]) => cluster(name, fields)),
      objects,
    );
  }

  /** Commits these fields of a Cluster, and changes nothing else. */
  editCluster(name, fields) {
    this.clusters[name] = fields;
    return this.setResources(...this.objects);
  }

  stopHeartbeats(...names) {
    for (const name of names)
      this.heartbeatStates.set(name, { commit: 'last', silent: true, late: true, silentForMs: 0 });
    return this.decide();
  }

  resumeHeartbeats(...names) {
    for (const name of names) this.heartbeatStates.set(name, { commit: `beat-${++this.#beats}`, silent: false });
    return this.decide();
  }

  advanceSeconds(seconds) {
    this.now += seconds * 1000;
    for (const heartbeat of this.heartbeatStates.values())
      if (heartbeat.silent) heartbeat.silentForMs += seconds * 1000;
    return this.decide();
  }

  /** Has these clusters report that their Deployments are unhealthy, and decides. */
  reportUnhealthy(...names) {
    const about = ({ manifest }) => (manifest.kind === 'Deployment' ? { health: 'Unhealthy' } : {});
    for (const name of names) this.report(name, { about });
    return this.decide();
  }
}
