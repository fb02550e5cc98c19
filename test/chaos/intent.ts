// An intent is what the user wants at one commit, as plain data. The source files and the expected state derive from
// it.
import { TAINTS } from '../../src/api/source/failover.js';
import { approval, configMap, deployment, divided, job, namespace, policy } from '../support/manifests.js';
import { secret } from '../support/secrets.js';

export const MEMBERS = ['a', 'b', 'c'];
/** The cluster that leaves and joins again. */
export const LEAVING_CLUSTER = 'c';
/** With a gateway, the cluster that moves to a state repository and back. */
export const MOVING_CLUSTER = 'b';
/** In this cluster, someone else owns an object that the source names too. */
export const CONTESTED = { cluster: 'b', key: 'ConfigMap/contested' };
export const COMPLETIONS = 12;
export const PASSWORD_PREFIX = 'correct-horse-battery-';
const API_REPLICAS = 6;

export const FIRST_INTENT = {
  release: 1,
  /** Releases whose pods never become ready. */
  bad: [],
  maps: { 'map-0': 0, 'map-1': 0, contested: 0 },
  password: 0,
  jobs: [],
  /** Jobs that were removed from the source at some time, which may have cancelled them. */
  interrupted: [],
  /** Objects whose deletion needs an approval. */
  vaults: ['vault-0', 'vault-1', 'vault-2', 'vault-3', 'vault-4', 'vault-5'],
  held: [],
  approved: [],
  drained: undefined,
  /**
   * The state of LEAVING_CLUSTER: `joined`, `left`, or `approved` once it has left and emptying it has been approved.
   */
  membership: 'joined',
  /** How many times emptying LEAVING_CLUSTER has been approved. */
  unjoins: 0,
  broken: false,
  /** Whether MOVING_CLUSTER names a state repository. */
  offGateway: false,
};

const numberOf = (name) => Number(name.split('-')[1]);
export const keyOf = ({ kind, metadata }) => `${kind}/${metadata.name}`;
/** The name of the source's Job to which a cluster's Job or pod belongs. Undefined for any other key. */
export const taskOf = (key) => /^(?:Job|Pod)\/(job-\d+)/.exec(key)?.[1];
export const isGuarded = (key) => key.includes('/vault-');
export const membersOf = ({ membership }) =>
  MEMBERS.filter((name) => name !== LEAVING_CLUSTER || membership === 'joined');

export function vault(name) {
  const labels = { 'resourcetemplate.karmada.io/deletion-protected': 'Always' };
  return numberOf(name) % 2 === 0 ? namespace(name) : configMap(name, { value: '0' }, { labels });
}

function release({ release, bad }) {
  const web = deployment('web', 1, { image: `web:${release}` });
  web.spec.template.metadata.labels.release = String(release);
  web.spec.template.metadata.annotations = { 'sandbox.gitmada.io/behavior': bad.includes(release) ? 'hang' : 'run' };
  return [web, configMap(`web-config-${release}`, { value: String(release) }, { labels: { part: 'web' } })];
}

/** A Job with an odd number is Indexed, so it runs on one cluster and is never handed over once started. */
function task(name) {
  const pod = { 'sandbox.gitmada.io/after': '5s' };
  const completionMode = numberOf(name) % 2 === 1 ? 'Indexed' : undefined;
  return job(name, { completions: COMPLETIONS, parallelism: 3, completionMode, pod });
}

const password = (intent) => secret('db', { password: `${PASSWORD_PREFIX}${intent.password}` });
const copiesOf = (intent) => [
  ...release(intent),
  ...Object.entries(intent.maps).map(([name, value]) => configMap(name, { value: String(value) })),
  ...intent.vaults.map(vault),
];

/**
 * The objects that a cluster should have, by key. A Job in the result may have a share on the cluster, but need not.
 */
export function targetOf(intent, cluster) {
  const members = membersOf(intent);
  if (!members.includes(cluster)) return new Map();
  const open = members.filter((name) => name !== intent.drained);
  const shares = open.includes(cluster)
    ? [deployment('api', API_REPLICAS / open.length), ...intent.jobs.map(task)]
    : [];
  return new Map([...copiesOf(intent), password(intent), ...shares].map((object) => [keyOf(object), object]));
}

const ROLLOUT = {
  apiVersion: 'gitmada.io/v1alpha1',
  kind: 'Rollout',
  metadata: { name: 'web' },
  spec: {
    resourceSelectors: [
      { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web', namespace: 'default' },
      { apiVersion: 'v1', kind: 'ConfigMap', labelSelector: { matchLabels: { part: 'web' } } },
    ],
    stages: [
      { name: 'canary', targetCluster: { clusterNames: ['a'] }, soak: '2s' },
      { name: 'rest', maxUnavailable: 1 },
    ],
  },
};

/** The source's files. A broken commit has lost most of its objects, as if the file had been cut short. */
export function filesOf(intent, { clusterOf, encrypt, stateRepo = undefined }, before = undefined) {
  const api = deployment('api', API_REPLICAS);
  const taints = [TAINTS.cordoned, TAINTS.draining].map((key) => ({ key, effect: 'NoSchedule' }));
  const clusters = membersOf(intent).map((name) => ({
    ...clusterOf(name),
    spec: { syncMode: 'Pull', taints: name === intent.drained ? taints : undefined },
  }));
  if (stateRepo !== undefined) {
    const { annotations } = clusters.find((each) => each.metadata.name === MOVING_CLUSTER).metadata;
    // A move waits for a heartbeat. Just after another move that takes a minute by default, and the Job would be over.
    annotations['gitmada.io/heartbeat'] = '8s';
    if (intent.offGateway) annotations['gitmada.io/state-repo'] = stateRepo;
  }
  const jobs = { apiVersion: 'batch/v1', kind: 'Job', metadata: {} };
  return {
    'clusters.yaml': clusters,
    'policies.yaml': [policy('all'), policy('divided', [api, jobs], divided(), { priority: 1 }), ROLLOUT],
    'apps.yaml': intent.broken ? 'kind: [ConfigMap\n' : [...copiesOf(intent), api, ...intent.jobs.map(task)],
    'approvals.yaml': [
      ...intent.approved.map((name) => approval(name, { resources: [vault(name)] })),
      ...(intent.membership === 'approved'
        ? [approval(`unjoin-${intent.unjoins}`, { clusters: [LEAVING_CLUSTER] })]
        : []),
    ],
    ...(intent.password !== before?.password && { 'db.yaml': encrypt(password(intent)) }),
  };
}
