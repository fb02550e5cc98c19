import { InMemoryFleet } from '../../../support/in-memory-fleet.js';
import { JobFleet } from '../../../support/job-fleet.js';
import { cluster, deployment } from '../../../support/manifests.js';

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;

export const stage = (name, clusterNames, rest = {}) => ({
  name,
  targetCluster: clusterNames && { clusterNames },
  ...rest,
});

/** For everything that has a namespace or none, unless `spec` selects otherwise. */
export const rollout = (stages, spec = {}, name = 'release') => ({
  apiVersion: 'gitmada.io/v1alpha1',
  kind: 'Rollout',
  metadata: { name },
  spec: { resourceSelectors: [{ apiVersion: '*', kind: '*' }], stages, ...spec },
});

export const scaler = (rules, name = 'web') => ({
  apiVersion: 'autoscaling.karmada.io/v1alpha1',
  kind: 'CronFederatedHPA',
  metadata: { name: 'hours' },
  spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name }, rules },
});

export const web = (version, replicas = 2, pod = {}) =>
  deployment('web', replicas, { image: `web:${version}`, ...pod });

export const imageOf = (manifest) => manifest?.spec?.template?.spec.containers[0].image;

/** A fleet on a virtual clock, in which an image tagged `bad` is never healthy. */
export class RolloutFleet extends JobFleet {
  /** With these clusters reporting, and `fixed` and `objects` live on them. `fixed` is part of every later push. */
  static async running(clusters, fixed, ...objects) {
    const fleet = new RolloutFleet();
    fleet.clusters = [...clusters].map((each) => (typeof each === 'string' ? cluster(each) : each));
    fleet.fixed = [];
    await fleet.push();
    fleet.settle();
    fleet.fixed = fixed;
    await fleet.push(objects);
    for (fleet.settle(); fleet.record && fleet.record.state !== 'Complete'; fleet.settle())
      fleet.now = fleet.decision.wakeAt;
    return fleet;
  }

  push(...objects) {
    return this.commit(this.clusters, this.fixed, objects);
  }

  /** These clusters apply their branches and report, and the hub decides. */
  applyAndReport(...names) {
    for (const name of names) {
      const about = ({ manifest, share }) => ({
        health: imageOf(manifest)?.includes('bad') ? 'Unhealthy' : 'Healthy',
        share: this.shareReports.get(`${name} ${share?.id}`),
      });
      InMemoryFleet.prototype.report.call(this, name, { about });
    }
    return this.decide();
  }

  /** Has every cluster that is not silent apply and report, until the hub has nothing more to decide. */
  settle() {
    const names = [...this.ledger.members.keys()].filter((name) => !this.heartbeatStates.get(name)?.silent);
    for (let before; before !== this.ledger.sequence; this.applyAndReport(...names)) before = this.ledger.sequence;
  }

  wait(ms) {
    this.now += ms;
    for (const heartbeat of this.heartbeatStates.values()) if (heartbeat.silent) heartbeat.silentForMs += ms;
    return this.decide();
  }

  stopHeartbeats(name) {
    this.heartbeatStates.set(name, { commit: `last of ${name}`, silent: true, late: true, silentForMs: MINUTE });
    return this.decide();
  }

  resumeHeartbeats(name) {
    this.heartbeatStates.set(name, { commit: `new at ${this.now}`, silent: false });
    return this.decide();
  }

  get record() {
    return [...this.ledger.rollouts.values()][0];
  }

  get at() {
    return [this.record.state, this.record.stageName].join(' ').trim();
  }

  /** The tag of web's image on each cluster in turn, or `-`. */
  get versions() {
    return this.clusters.map(({ metadata }) => imageOf(this.manifest(metadata.name, 'web'))?.slice(4) ?? '-').join(' ');
  }

  names(name) {
    return this.works(name)
      .map(({ manifest }) => manifest.metadata.name)
      .sort();
  }
}
