import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { identityOf } from '../../src/api/kubernetes/identity.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { loadSnapshot } from '../../src/git/objects/snapshot-file.js';
import { listFiles } from '../../src/git/trees.js';
import { silentClusters, resourceStatusesOf } from '../../src/status/progress/resource-status.js';
import { configMap } from '../support/manifests.js';
import { secret } from '../support/secrets.js';
import { RefHistory } from './ref-history.js';
import { successesOf } from './safety.js';
import { CONTESTED, MEMBERS, keyOf } from './intent.js';

const CORE = '/api/v1/namespaces/default';
const COLLECTIONS = {
  Namespace: '/api/v1/namespaces',
  ConfigMap: `${CORE}/configmaps`,
  Secret: `${CORE}/secrets`,
  Pod: `${CORE}/pods`,
  Deployment: '/apis/apps/v1/namespaces/default/deployments',
  ReplicaSet: '/apis/apps/v1/namespaces/default/replicasets',
  Job: '/apis/batch/v1/namespaces/default/jobs',
};
/** Leases are renewed constantly, and creating a SelfSubjectReview changes nothing. */
const UNRECORDED = ['leases', 'selfsubjectreviews'];
const kindOf = (plural) =>
  [...Object.keys(COLLECTIONS), 'Event'].find((kind) => `${kind.toLowerCase()}s` === plural) ?? plural;

/**
 * Collects the record that the checks read. `statuses` is gitmada's own output. Everything else comes from git, the
 * audit logs and the kubelets.
 */
export class Recorder {
  /** A `{commit, intent}` for each of the user's commits, oldest first. */
  commits = [];
  statuses = [];
  #foreign = {};

  constructor(fleet, host) {
    Object.assign(this, { fleet, host, history: new RefHistory(host) });
  }

  /** Creates objects that gitmada must never touch. Some have another fleet's label, or a name that the source uses. */
  async plantForeignObjects() {
    for (const cluster of MEMBERS) {
      const objects = [
        configMap('foreign'),
        configMap('of-another-fleet', { key: 'value' }, { labels: { 'gitmada.io/fleet': 'another' } }),
        secret('foreign', { key: 'value' }),
        ...(cluster === CONTESTED.cluster ? [configMap('contested')] : []),
      ];
      this.#foreign[cluster] = {};
      for (const object of objects) {
        const { body } = await this.fleet.member(cluster).request('POST', COLLECTIONS[object.kind], object);
        this.#foreign[cluster][keyOf(object)] = body.metadata.resourceVersion;
      }
    }
  }

  pods() {
    return MEMBERS.flatMap((cluster) =>
      this.fleet
        .member(cluster)
        .kubelet.journal()
        .map((entry) => ({ cluster, ...entry })),
    );
  }

  /** Records what `gitmada status` and `get` would show now, and returns it with the ledger. Calls must not overlap. */
  async sampleStatus() {
    const { fleet } = await this.fleet.read();
    const { ledger } = fleet;
    const states = resourceStatusesOf(fleet, silentClusters(fleet)).flatMap(({ key, groups }) => {
      const { kind, name } = identityOf(key);
      return groups.flatMap(({ clusters, state, reason }) =>
        (clusters.size > 0 ? clusters.names : [undefined]).map((cluster) => ({
          key: `${kind}/${name}`,
          cluster,
          state,
          reason,
        })),
      );
    });
    const items = [...ledger.bindings.values()].flatMap((binding) => fleet.items(binding));
    const pods = this.pods();
    const successes = successesOf({ pods });
    const started = pods.filter(({ labels }) => labels.release);
    const releasesOn = (name) =>
      started.filter(({ cluster }) => cluster === name).map(({ labels }) => Number(labels.release));
    const status = {
      source: ledger.source.commit,
      sequence: ledger.sequence,
      clusters: [...new Set([...fleet.clusters.names, ...items.map(({ clusterName }) => clusterName)])],
      healthy: states
        .filter(({ key, state }) => key === 'Deployment/web' && state === 'Healthy')
        .map(({ cluster }) => cluster),
      complete: [...ledger.runs.values()]
        .filter(({ outcome }) => outcome === 'Complete')
        .map(({ resource: { name } }) => [name, successes.get(name)?.length ?? 0]),
      ran: Object.fromEntries(MEMBERS.map((name) => [name, releasesOn(name)])),
    };
    this.statuses.push(status);
    return { ...status, states, ledger };
  }

  /** Reads the agents' writes before the ref updates, so that the record has the commit that caused each write. */
  async record() {
    const writes = [];
    for (const cluster of MEMBERS) {
      for (const event of await this.fleet.member(cluster).audit()) {
        const { user, verb, objectRef: { resource, namespace, name } = {}, requestObject: body } = event;
        if (user.username !== 'gitmada-agent' || UNRECORDED.includes(resource)) continue;
        const at = Date.parse(event.requestReceivedTimestamp);
        const key = `${kindOf(resource)}/${name ?? body?.metadata?.name}`;
        writes.push({ cluster, at, verb, key, namespace, body, code: event.responseStatus?.code });
      }
    }
    const updates = await this.history.read();
    return { commits: this.commits, statuses: this.statuses, writes, updates, pods: this.pods(), texts: {} };
  }

  /**
   * Every text that a secret could have leaked into, by name. The audit logs hold request bodies, except those of
   * Secrets.
   */
  async texts() {
    const { dir } = this.fleet;
    const texts = { 'the git objects': await this.host.git(['cat-file', '--batch-all-objects', '--batch']) };
    const files = [
      ...readdirSync(join(dir, 'logs')).map((name) => `logs/${name}`),
      ...MEMBERS.map((name) => `members/${name}/audit.log`),
    ];
    for (const file of files) texts[file] = readFileSync(join(dir, file), 'utf8');
    for (const file of MEMBERS.map((name) => `agents/${name}/${name}.pack`).filter((each) =>
      existsSync(join(dir, each)),
    )) {
      const store = new ObjectStore();
      const { tree } = store.readCommit(await loadSnapshot(join(dir, file), store));
      texts[file] = listFiles(store, tree)
        .map(({ oid }) => store.readBlob(oid))
        .join();
    }
    return texts;
  }

  async clusters() {
    const clusters = {};
    for (const cluster of MEMBERS) {
      const lists = Object.entries(COLLECTIONS).map(async ([kind, path]) =>
        (await this.fleet.live(cluster, path)).items.map((item) => ({ ...item, kind })),
      );
      clusters[cluster] = { objects: (await Promise.all(lists)).flat(), foreign: this.#foreign[cluster] };
    }
    return clusters;
  }
}
