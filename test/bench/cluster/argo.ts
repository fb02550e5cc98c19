import { join } from 'node:path';
import { groupOf } from '../../../src/api/kubernetes/identity.js';
import { reservePorts } from '../../../src/sandbox/ports.js';
import { waitUntilReady } from '../../../src/sandbox/process.js';
import { configMap, namespace } from '../../support/manifests.js';
import { tool } from '../../support/tools.js';
import type { ReconcilerUnderTest } from './delivery.js';
import { SOURCE_REF } from './forge.js';
import { until } from './processes.js';
import type { Testbed } from './testbed.js';
import { collectionOf } from './workload.js';

export interface ArgoSettings {
  /** One Application for each team, in place of one for all. */
  readonly split: boolean;
  /** For speed, Go collects garbage less often and any number of applies may run at once. */
  readonly prefers: 'speed' | 'memory';
}

const HOME = 'argocd';
const API_VERSION = 'argoproj.io/v1alpha1';
const APPLICATIONS = collectionOf({ apiVersion: API_VERSION, kind: 'Application' }, HOME);
const PART = { namespace: HOME, labels: { 'app.kubernetes.io/part-of': 'argocd' } };

/**
 * The fastest options found: a first sync takes a third of the CPU time that it takes with ApplyOutOfSyncOnly alone.
 */
const SYNC_OPTIONS = [
  'ApplyOutOfSyncOnly=true',
  'Validate=false',
  'ServerSideApply=true',
  'ClientSideApplyMigration=false',
];
/** No waits, no rate limits, and no work that the comparison does not need. */
const CONTROLLER_FLAGS = [
  '--self-heal-timeout-seconds=0',
  '--self-heal-backoff-timeout-seconds=0',
  '--app-resync=3600',
  '--enable-k8s-event=none',
  '--repo-server-timeout-seconds=600',
];
const VARIABLES = {
  ARGOCD_SYNC_WAVE_DELAY: '0',
  ARGOCD_K8S_CLIENT_QPS: '5000',
  ARGOCD_K8S_CLIENT_BURST: '10000',
  ARGOCD_CLUSTER_CACHE_BATCH_EVENTS_PROCESSING: 'false',
  ARGOCD_LOG_LEVEL: 'warn',
  ARGOCD_GPG_ENABLED: 'false',
  ARGOCD_GIT_MODULES_ENABLED: 'false',
};

/** Redis, the repo server and the application controller, with Applications on folders that are still empty. */
export async function startArgo(testbed: Testbed, settings: ArgoSettings): Promise<ReconcilerUnderTest> {
  const { api, forge, teams } = testbed;
  const folders = settings.split ? [...teams.keys()].map((team) => `teams/${team}`) : ['teams'];
  const nameOf = (folder: string) => folder.split('/').at(-1);
  await forge.commit(Object.fromEntries([...teams.keys()].map((team) => [`teams/${team}/.keep`, ''])));
  await forge.push();
  await install(testbed);
  const daemons = await startProcesses(testbed, settings);
  for (const path of folders) {
    await create(testbed, {
      apiVersion: API_VERSION,
      kind: 'Application',
      metadata: { name: nameOf(path), namespace: HOME },
      spec: {
        project: 'default',
        source: { repoURL: forge.url, targetRevision: 'main', path, directory: { recurse: true } },
        destination: { server: testbed.access.server },
        syncPolicy: { automated: { prune: true, selfHeal: true }, syncOptions: SYNC_OPTIONS },
      },
    });
  }

  // On a webhook, Argo CD's API server sets this annotation: with manifest-generate-paths, only where files changed.
  const refresh = { metadata: { annotations: { 'argocd.argoproj.io/refresh': 'normal' } } };
  let touched = folders;
  forge.pushes.on('push', (ref) => {
    if (ref === SOURCE_REF)
      for (const folder of touched) void api.expect('PATCH', `${APPLICATIONS}/${nameOf(folder)}`, refresh);
  });
  const isDone = ({ operation, metadata, status }) =>
    !operation && !metadata.annotations?.['argocd.argoproj.io/refresh'] && status?.sync.status === 'Synced';
  const settled = () =>
    until('every Application is Synced', async () =>
      ((await api.expect('GET', APPLICATIONS)) as any).items.every(isDone),
    );
  await settled();
  return {
    daemons,
    settled,
    async commit(files) {
      touched = folders.filter((folder) => Object.keys(files).some((file) => file.startsWith(`${folder}/`)));
      await forge.commit(files);
    },
  };
}

const create = ({ api }: Testbed, object) =>
  api.expect('POST', collectionOf(object, object.metadata.namespace), object);

const definition = (kind: string, plural = `${kind.toLowerCase()}s`) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${plural}.argoproj.io` },
  spec: {
    group: 'argoproj.io',
    scope: 'Namespaced',
    names: { kind, plural },
    versions: [
      {
        name: 'v1alpha1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
});

async function install(testbed: Testbed) {
  const { server, ca, token } = testbed.access;
  const access = { bearerToken: token, tlsClientConfig: { caData: btoa(ca) } };
  // With these inclusions, Argo CD watches and caches no other kind, such as pods.
  const kinds = new Map(testbed.manifests().map(({ apiVersion, kind }) => [kind, groupOf(apiVersion)]));
  const inclusions = [...kinds].map(([kind, group]) => ({ apiGroups: [group], kinds: [kind], clusters: ['*'] }));
  const secret = (metadata, stringData) => ({ apiVersion: 'v1', kind: 'Secret', metadata, stringData });
  const objects = [
    ...['Application', 'ApplicationSet', 'AppProject'].map((kind) => definition(kind)),
    namespace(HOME),
    configMap(
      'argocd-cm',
      { 'cluster.inClusterEnabled': 'false', 'resource.inclusions': JSON.stringify(inclusions) },
      PART,
    ),
    secret({ name: 'argocd-secret', ...PART }, { 'server.secretkey': 'for a benchmark' }),
    secret(
      { name: 'bench', namespace: HOME, labels: { 'argocd.argoproj.io/secret-type': 'cluster' } },
      { name: 'bench', server, config: JSON.stringify(access) },
    ),
  ];
  for (const object of objects) await create(testbed, object);
  const project = {
    apiVersion: API_VERSION,
    kind: 'AppProject',
    metadata: { name: 'default', namespace: HOME },
    spec: {
      sourceRepos: ['*'],
      destinations: [{ server: '*', namespace: '*' }],
      clusterResourceWhitelist: [{ group: '*', kind: '*' }],
    },
  };
  await until(
    'AppProjects are served',
    async () => (await testbed.api.request('GET', collectionOf(project))).status === 200,
  );
  await create(testbed, project);
}

async function startProcesses({ dir, kubeconfig, processes }: Testbed, { prefers }: ArgoSettings) {
  const { etcdClient: redisPort, etcdPeer: repoPort, apiServer: metricsPort } = await reservePorts();
  const redis = processes.start('redis', await tool('redis-server'), [
    ...['--bind', '127.0.0.1', '--port', String(redisPort), '--save', '', '--appendonly', 'no', '--dir', dir],
  ]);
  await waitUntilReady({ redis }, async () => (await redis.log()).includes('Ready to accept connections'));
  const argocd = await tool('argocd');
  const start = (name: string, args: readonly string[]) =>
    processes.start(
      name,
      argocd,
      [`--redis=127.0.0.1:${redisPort}`, '--redis-compress=none', '--loglevel=warn', ...args],
      {
        ARGOCD_BINARY_NAME: `argocd-${name}`,
        ARGOCD_ASK_PASS_SOCK: join(dir, 'ask-pass.sock'),
        ...VARIABLES,
        ...(prefers === 'speed' && { GOGC: '800' }),
      },
    );
  const repoServer = start('repo-server', [
    ...['--address=127.0.0.1', `--port=${repoPort}`, '--disable-tls'],
    ...['--metrics-address=127.0.0.1', `--metrics-port=${metricsPort}`],
  ]);
  await waitUntilReady({ repoServer }, async () => (await fetch(`http://127.0.0.1:${metricsPort}/healthz`)).ok);
  const controller = start('application-controller', [
    ...[`--kubeconfig=${kubeconfig}`, `--namespace=${HOME}`, '--metrics-port=0'],
    ...[`--repo-server=127.0.0.1:${repoPort}`, '--repo-server-plaintext', '--commit-server=127.0.0.1:1'],
    ...CONTROLLER_FLAGS,
    ...(prefers === 'speed' ? ['--kubectl-parallelism-limit=0'] : []),
  ]);
  return [redis, repoServer, controller];
}
