import * as manifests from '../../support/manifests.js';
import type { App, Setup } from '../history/history.js';
import { SECRET_MARK, recipientOf, signingKeyOf, sopsSecret } from './keys.js';
import { APP, type AppState, REVISION, type Source, apiVersionOf, namespaceOf } from './source.js';

export const STATE_REPO = 'https://git.invalid/state.git';
export const BAD_IMAGE = 'crashes';

const ours = (kind: string, name: string, spec: object) => ({
  apiVersion: 'gitmada.io/v1alpha1',
  kind,
  metadata: { name },
  spec,
});

const headOf = (app: App) => ({
  apiVersion: apiVersionOf(app),
  kind: app.kind,
  metadata: { name: app.name, namespace: namespaceOf(app) },
});

/** An app's object. Whatever its kind, the revision is in its content as well as in an annotation. */
export function manifestOf(app: AppState) {
  const { name, kind, revision, replicas } = app;
  const annotations = { [REVISION]: revision, ...(app.cascade && { 'gitmada.io/cascade': app.cascade }) };
  const metadata = { ...headOf(app).metadata, labels: { [APP]: name }, annotations };
  const head = { ...headOf(app), metadata };
  if (kind === 'ConfigMap') return { ...head, data: { revision } };
  if (kind === 'Secret') return { ...head, data: { password: btoa(SECRET_MARK + revision) } };
  if (kind === 'PersistentVolumeClaim')
    return { ...head, spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } } };
  if (kind === 'Deployment')
    return manifests.deployment(name, replicas, { metadata, image: `${app.bad ? BAD_IMAGE : name}:${revision}` });
  if (kind === 'Namespace') return head;
  Object.assign(
    annotations,
    { 'gitmada.io/run': revision },
    app.handover && { 'gitmada.io/job-handover': app.handover },
    app.everyCluster && { 'gitmada.io/job-scope': 'EveryCluster' },
  );
  return manifests.job(name, {
    metadata,
    pod: { [APP]: name, [REVISION]: revision },
    completions: replicas,
    parallelism: app.parallelism,
    ttlSecondsAfterFinished: app.ttl,
    completionMode: app.indexed && 'Indexed',
  });
}

function policyOf(app: App) {
  const placement = {
    ...(app.on && manifests.on(...app.on)),
    ...(app.divided && (app.dynamic ? manifests.dynamic : manifests.divided())),
  };
  return manifests.policy(app.name, [headOf(app)], placement, {
    namespace: app.namespace,
    failover: app.failover && { cluster: {} },
    preserveResourcesOnDeletion: app.preserve,
    conflictResolution: app.overwrite && 'Overwrite',
  });
}

function clusterOf(name: string, { drained, apps }: Source, { signed, turns }: Setup) {
  const taints = ['cluster.karmada.io/unschedulable', 'gitmada.io/draining'];
  return manifests.cluster(name, {
    annotations: {
      'gitmada.io/heartbeat': turns ? '80s' : '120s',
      ...(signed && { 'gitmada.io/agent-keys': signingKeyOf(name).publicKey }),
      ...(apps.some(({ kind }) => kind === 'Secret') && { 'gitmada.io/age-recipients': recipientOf(name) }),
    },
    taints: drained.includes(name) ? taints.map((key) => ({ key, effect: 'NoSchedule' })) : undefined,
  });
}

function settingsOf({ budget, stateRepo, rollout }: Setup) {
  const fleet = ours('Fleet', 'fleet', {
    moveGracePeriod: '4m',
    deletionBudget: budget && { minimum: budget },
    stateRepo: stateRepo && STATE_REPO,
  });
  const staged = ours('Rollout', 'web', {
    resourceSelectors: [{ apiVersion: 'apps/v1', kind: 'Deployment' }],
    progressDeadline: '4m',
    stages: [{ targetCluster: { clusterNames: ['a'] }, soak: '30s' }, { maxUnavailable: 1 }],
  });
  return rollout ? [fleet, staged] : [fleet];
}

const texts = new Map<string, string>();

/** Histories share most of their files, and writing YAML is slow. */
function yamlOf(objects: object | object[]): string {
  const json = JSON.stringify(objects);
  if (texts.size > 20_000) texts.clear();
  if (!texts.has(json)) texts.set(json, manifests.yamlOf(JSON.parse(json)));
  return texts.get(json);
}

export function filesOf(source: Source, setup: Setup): Record<string, string> {
  const files = { 'fleet.yaml': yamlOf(settingsOf(setup)) };
  for (const name of source.clusters) files[`cluster-${name}.yaml`] = yamlOf(clusterOf(name, source, setup));
  for (const app of source.apps.filter(({ absent }) => !absent)) {
    const manifest = manifestOf(app);
    files[`${app.name}.yaml`] = yamlOf(
      app.kind === 'Secret' ? sopsSecret({ ...manifest, data: undefined }, SECRET_MARK + app.revision) : manifest,
    );
    if (app.kind !== 'Namespace') files[`${app.name}-policy.yaml`] = yamlOf(policyOf(app));
  }
  for (const { name, apps, clusters, how } of source.approvals) {
    files[`${name}.yaml`] = yamlOf(
      manifests.approval(name, {
        resources: apps.length > 0 ? apps.map(headOf) : undefined,
        clusters: clusters.length > 0 ? clusters : undefined,
        keepWorkloads: how === 'keep' || undefined,
        forget: how === 'forget' || undefined,
      }),
    );
  }
  if (source.broken) files[`${source.broken}.yaml`] = 'apiVersion: v1\nkind: ConfigMap\nmetadata: { name: [\n';
  return files;
}
