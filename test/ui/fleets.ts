import { commitFiles } from '../git/fixtures.js';
import { memoryRig, publish, reportLike, watcherOf } from '../status/status-rig.js';
import { JobFleet } from '../support/job-fleet.js';
import { cluster, configMap, deployment, divided, job, namespace, on, policy, yamlOf } from '../support/manifests.js';

export const MARKUP = '<img src=x onerror="document.title=1"> **bold** [link](x)';
export const CRASH = 'Container main keeps exiting with code 137';
export const inShop = { namespace: 'shop' };

/** What an agent reports for a Deployment whose pods are all ready. */
export const ready = (count) => ({
  wanted: count,
  status: count > 0 ? { replicas: count, updatedReplicas: count, readyReplicas: count } : {},
});

/** What an agent reports for a Deployment whose new pods crash, while `old` pods of the last version still serve. */
export const crashing = (wanted, old = 0) => ({
  health: 'Unhealthy',
  reason: 'CrashLoopBackOff',
  message: CRASH,
  wanted,
  status: { replicas: old ? old + 1 : wanted, updatedReplicas: old ? 1 : wanted, readyReplicas: old },
});

/** A fleet in a repository in memory. The test plays the users, the agents and the clock. */
export class WrittenFleet {
  rig = memoryRig();
  paper = new JobFleet();
  source = [];
  /** The git tree of each source, by the id that `paper` made up for it. A Rollout's record names such a tree. */
  #trees = new Map();

  static async of(...source) {
    const fleet = new WrittenFleet();
    await fleet.commit(source);
    return fleet;
  }

  async commit(...source) {
    this.source = source;
    await this.paper.commit(source);
    const { store } = this.rig;
    if (this.paper.pin)
      this.#trees.set(this.paper.pin.tree, store.readCommit(commitFiles(store, { 'all.yaml': yamlOf(source) })).tree);
  }

  /** Has a cluster report all as healthy, but for `entries`, which maps an object's name to changes of its entry. */
  report(name, entries = {}) {
    this.paper.report(name, {
      about: ({ manifest: { kind, metadata, spec }, share }) => ({
        ...(kind === 'Deployment' && ready(spec.replicas)),
        share: this.paper.shareReports.get(`${name} ${share?.id}`),
        ...entries[metadata.name],
      }),
    });
  }

  /** Has these clusters all send the same report. */
  reportAlike(names, entries = {}) {
    this.report(names[0], entries);
    reportLike(this.paper, names[0], names);
  }

  async publish() {
    this.paper.decide();
    const { ledger, reports } = this.paper;
    const rollouts = new Map(ledger.rollouts);
    for (const [name, { stable, ...record }] of rollouts)
      rollouts.set(name, { ...record, stable: { ...stable, tree: this.#trees.get(stable?.tree) } });
    await publish(this.rig, { ledger: { ...ledger, rollouts }, reports }, this.source);
    return this;
  }

  observe() {
    return watcherOf(this.rig).observe();
  }
}

export const SHOP_CLUSTERS = [
  cluster('berlin', { region: 'europe', labels: { ring: 'canary' } }),
  cluster('paris', { region: 'europe' }),
  cluster('austin', { region: 'america' }),
];

/** Three clusters with an outage, a stuck update, a rolling update, a workload scaled to 0 and a failed Job. */
export async function troubledShop() {
  const metadata = inShop;
  const migrate = job('migrate', { metadata, completions: 6, parallelism: 3 });
  const monitor = { apiVersion: 'monitoring.coreos.com/v1', kind: 'ServiceMonitor', metadata: { name: 'metrics' } };
  const fleet = await WrittenFleet.of(SHOP_CLUSTERS);
  fleet.reportAlike(['berlin', 'paris', 'austin']);
  await fleet.commit(
    SHOP_CLUSTERS,
    namespace('shop'),
    policy('all', undefined, {}, inShop),
    policy('jobs', [migrate], divided(), inShop),
    deployment('checkout', 3, { metadata: { ...metadata, labels: { team: 'payments' } } }),
    deployment('search', 2, { metadata }),
    deployment('mailer', 2, {
      metadata: { ...metadata, labels: { 'resourcetemplate.karmada.io/retain-replicas': 'true' } },
    }),
    configMap('prices', {}, metadata),
    { ...monitor, metadata: { ...monitor.metadata, ...metadata } },
    migrate,
  );
  fleet.paper.reportShares('berlin', 'migrate', 'Complete');
  fleet.paper.reportShares('paris', 'migrate', 'Complete');
  fleet.paper.reportShares('austin', 'migrate', 'Failed', { succeeded: 1, failed: 4 });
  const metrics = { reason: 'NoStatus', message: 'The kind has no status' };
  const rolling = { ...crashing(2, 2), reason: 'RollingOut', message: 'The new pods are starting' };
  const gaveUp = {
    health: 'Unhealthy',
    reason: 'BackoffLimitExceeded',
    message: 'The Job has reached its backoff limit',
  };
  fleet.report('berlin', { metrics, checkout: crashing(3) });
  fleet.report('paris', { metrics, checkout: crashing(3, 3), mailer: ready(0) });
  fleet.report('austin', { metrics, search: rolling, migrate: gaveUp });
  return fleet.publish();
}

export const STORES = Array.from({ length: 300 }, (_, index) => `retail-store-production-cluster-${index + 1}`);
export const SERVICES = ['api', 'worker', 'scheduler'].flatMap((role) =>
  ['east', 'west'].map((side) => `payments-reconciliation-service-${role}-${side}-deployment`),
);

/** 300 clusters and some services, all with long names that begin alike. One service crashes on 120, and a ConfigMap fits none. */
export async function manyStores() {
  const fleet = await WrittenFleet.of(
    STORES.map((name, index) => cluster(name, { region: ['north', 'south', 'coast'][index % 3] })),
    policy('all'),
    policy('nowhere', [configMap('settings-1')], on('mars')),
    SERVICES.map((name) => deployment(name, 2)),
    Array.from({ length: 40 }, (_, index) => configMap(`settings-${index + 1}`)),
  );
  fleet.reportAlike(STORES.slice(0, 120), { [SERVICES[3]]: crashing(2) });
  fleet.reportAlike(STORES.slice(120));
  return fleet.publish();
}

/** A Rollout whose second revision has reached berlin, the canary, which reports `entry` about it. */
export async function stagedRelease(entry = {}) {
  const rollout = {
    apiVersion: 'gitmada.io/v1alpha1',
    kind: 'Rollout',
    metadata: { name: 'release' },
    spec: {
      resourceSelectors: [{ apiVersion: 'apps/v1', kind: 'Deployment' }],
      stages: [
        { name: 'canary', targetCluster: { labelSelector: { matchLabels: { ring: 'canary' } } }, soak: '1h' },
        { name: 'europe', targetCluster: { clusterNames: ['paris'] }, soak: '30m' },
      ],
    },
  };
  const source = (image) => [SHOP_CLUSTERS, policy('all'), deployment('web', 2, { image })];
  const fleet = await WrittenFleet.of(source('web:1'));
  fleet.reportAlike(['berlin', 'paris', 'austin']);
  await fleet.commit(source('web:1'), rollout);
  await fleet.commit(source('web:2'), rollout);
  fleet.report('berlin', { web: entry });
  return fleet.publish();
}

/** A cluster that runs objects of which some are to be kept, and that has just been removed from the source. */
export async function removedCluster() {
  const inVault = { namespace: 'vault' };
  const objects = [
    [namespace('shop'), namespace('vault')],
    [policy('all', undefined, {}, inShop), policy('all', undefined, {}, inVault)],
    deployment('web', 2, { metadata: inShop }),
    configMap('ledger', {}, { ...inVault, annotations: { 'helm.sh/resource-policy': 'keep' } }),
  ];
  const fleet = await WrittenFleet.of(SHOP_CLUSTERS, objects);
  fleet.reportAlike(['berlin', 'paris', 'austin']);
  await fleet.commit(SHOP_CLUSTERS.slice(0, 2), objects);
  return fleet.publish();
}

/** The Namespace shop has been removed from the source, with everything in it. */
export async function removedNamespace() {
  const shop = [namespace('shop'), policy('all', undefined, {}, inShop), configMap('prices', {}, inShop)];
  const fleet = await WrittenFleet.of(SHOP_CLUSTERS, shop);
  fleet.reportAlike(['berlin', 'paris', 'austin']);
  await fleet.commit(SHOP_CLUSTERS);
  fleet.reportAlike(['berlin', 'paris', 'austin']);
  return fleet.publish();
}

/** A policy whose selector misspells the name of the only Deployment. */
export async function misspeltSelector() {
  const fleet = await WrittenFleet.of(
    SHOP_CLUSTERS,
    deployment('checkout', 2),
    policy('web', [deployment('chekout', 2)]),
  );
  fleet.reportAlike(['berlin', 'paris', 'austin']);
  return fleet.publish();
}
