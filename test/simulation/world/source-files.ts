import * as manifests from '../../support/manifests.js';
import type { App, Setup } from '../history/history.js';
import { fieldOfRevision } from './hand-edits.js';
import { withFixed } from './immutable.js';
import { passwordOf, recipientOf, signingKeyOf, sopsSecret } from './keys.js';
import { NOTIFIER_FILE } from './notifier.js';
import { overridePolicyOf, policyOf, referencesOf, referenceRule } from './source-policies.js';
import { APP, type AppState, HOOK, REVISION, type Source, USES, headOf, homeOf, hookOf, needsKeys } from './source.js';
import { withIgnoredFields } from './tuning.js';

export const STATE_REPO = 'https://git.invalid/state.git';
export const GATEWAY_URL = 'https://gateway.invalid';
export const BAD_IMAGE = 'crashes';

export const pushBudgetOf = ({ pushesPerMinute = 6 }: Setup) => pushesPerMinute;

const KEEP_MARKS = {
  'Argo CD': { 'argocd.argoproj.io/sync-options': 'ServerSideApply=true,Prune=false' },
  Flux: { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' },
  Helm: { 'helm.sh/resource-policy': 'keep' },
  kapp: { 'kapp.k14s.io/delete-strategy': 'orphan' },
  'cli-utils': { 'cli-utils.sigs.k8s.io/on-remove': 'keep' },
};

const ours = (kind: string, name: string, spec: object) => ({
  apiVersion: 'gitmada.io/v1alpha1',
  kind,
  metadata: { name },
  spec,
});

/** An app's object. Whatever its kind, the revision is in its content as well as in an annotation. */
export const manifestOf = (app: AppState, apps: readonly App[] = []) =>
  withFixed(plainManifestOf(app, apps), app.fixed);

function plainManifestOf(app: AppState, apps: readonly App[]) {
  const { name, kind, revision, replicas } = app;
  const annotations = {
    [REVISION]: revision,
    ...(app.dropsFields && { [fieldOfRevision(revision)]: 'yes' }),
    ...KEEP_MARKS[app.keep],
    ...(app.recreate && { 'gitmada.io/recreate': 'true' }),
    ...(app.restarts && { 'gitmada.io/restart-on-change': 'true' }),
    ...(app.dependsOn && {
      'gitmada.io/depends-on': apps
        .filter((each) => app.dependsOn.includes(each.name))
        .map((each) => `${each.kind}/${each.name}`)
        .join(),
    }),
    ...(app.wave !== undefined && { 'argocd.argoproj.io/sync-wave': String(app.wave) }),
    ...(app.cascade && { 'gitmada.io/cascade': app.cascade }),
  };
  const metadata = { ...headOf(app).metadata, labels: { [APP]: name }, annotations };
  const head = { ...headOf(app), metadata };
  if (kind === 'ConfigMap') return { ...head, data: { revision } };
  if (kind === 'Secret') return { ...head, data: { password: btoa(passwordOf(app)) } };
  if (kind === 'PersistentVolumeClaim')
    return { ...head, spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } } };
  if (kind === 'Deployment') {
    const { volumes, forLua } = referencesOf(app, apps);
    Object.assign(annotations, app.uses && { [USES]: app.uses.join(' ') }, forLua);
    const image = `${app.bad ? BAD_IMAGE : name}:${revision}`;
    const deployment = manifests.deployment(name, replicas, {
      metadata,
      image,
      volumes,
      requests: app.large && { cpu: '3' },
    });
    // The controller gives up on every other bad revision, and the rest are only never ready.
    if (app.bad && /[13579]$/.test(revision)) Object.assign(deployment.spec, { progressDeadlineSeconds: 1 });
    return app.tuned ? withIgnoredFields(deployment, revision) : deployment;
  }
  if (kind === 'Namespace' || kind === 'RoleBinding') return head;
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

function clusterOf(name: string, source: Source, { signed, gateway, defaultPeriod, turns, keyless }: Setup) {
  const { drained, apps, outside, movesNow, rekeyed } = source;
  const hasOwnPeriod = !turns && !(defaultPeriod && homeOf(source, name) === 'gateway');
  const signer = rekeyed?.includes(name) ? `another agent of ${name}` : name;
  const taints = ['cluster.karmada.io/unschedulable', 'gitmada.io/draining'];
  return manifests.cluster(name, {
    annotations: {
      ...(hasOwnPeriod && { 'gitmada.io/heartbeat': '120s' }),
      ...((signed || gateway) && { 'gitmada.io/agent-keys': signingKeyOf(signer).publicKey }),
      ...(source.gateway && outside.includes(name) && { 'gitmada.io/state-repo': STATE_REPO }),
      ...(movesNow && { 'gitmada.io/move': 'Now' }),
      ...(name !== keyless && apps.some(needsKeys) && { 'gitmada.io/age-recipients': recipientOf(name) }),
    },
    taints: drained.includes(name) ? taints.map((key) => ({ key, effect: 'NoSchedule' })) : undefined,
  });
}

function settingsOf({ clusters, gateway }: Source, setup: Setup) {
  const { budget, stateRepo, rollout, turns } = setup;
  const fleet = ours('Fleet', 'fleet', {
    moveGracePeriod: '4m',
    // A push budget so low that the hub gives each cluster a heartbeat period of 80 s.
    pushesPerMinute: setup.gateway ? pushBudgetOf(setup) : turns && 2 * Math.max(1, clusters.length),
    gateway: gateway ? GATEWAY_URL : undefined,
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

/** loading/helm.ts renders this chart. The template only tells the hub what it uses. */
const CHART_FILES = {
  'chart/Chart.yaml': 'apiVersion: v2\nname: object\nversion: 1.0.0\n',
  'chart/templates/object.yaml': '{{ lookup "v1" "ConfigMap" "" "" }}{{ randAlphaNum 8 }}\n',
};

function chartOf(object) {
  const { name, namespace } = object.metadata;
  return { ...ours('Chart', name, { path: 'chart', values: { object } }), metadata: { name, namespace } };
}

const folderOf = ({ name, wave, hasHook }: App) => (hasHook ? `${name}/` : wave === undefined ? '' : 'waves/');

function hookJobOf(app: App) {
  const annotations = { [HOOK]: app.name, 'argocd.argoproj.io/hook': 'PreSync' };
  return manifests.job(hookOf(app).name, { metadata: { annotations }, pod: { [HOOK]: app.name } });
}

const texts = new Map<string, string>();

/** Cached, because histories share most of their files and writing YAML is slow. */
function yamlOf(objects: object | object[]): string {
  const json = JSON.stringify(objects);
  if (texts.size > 20_000) texts.clear();
  if (!texts.has(json)) texts.set(json, manifests.yamlOf(JSON.parse(json)));
  return texts.get(json);
}

export function filesOf(source: Source, setup: Setup): Record<string, string> {
  const files = { 'fleet.yaml': yamlOf(settingsOf(source, setup)) };
  for (const name of source.clusters) files[`cluster-${name}.yaml`] = yamlOf(clusterOf(name, source, setup));
  for (const app of source.apps.filter(({ absent }) => !absent)) {
    const manifest = manifestOf(app, source.apps);
    files[`${folderOf(app)}${app.name}.yaml`] = yamlOf(
      app.kind === 'Secret' && !app.plain ? sopsSecret({ ...manifest, data: undefined }, passwordOf(app)) : manifest,
    );
    if (app.hasHook) files[`${folderOf(app)}hook.yaml`] = yamlOf(hookJobOf(app));
    if (app.generates) Object.assign(files, CHART_FILES, { [`${app.name}.yaml`]: yamlOf(chartOf(manifest)) });
    if (app.overriddenOn) files[`${app.name}-override.yaml`] = yamlOf(overridePolicyOf(app));
    if (app.kind === 'Namespace' || app.unclaimed) continue;
    const owner = source.apps.find(({ name }) => name === app.policy) ?? app;
    files[`${owner.name}-policy.yaml`] ??= yamlOf(policyOf(owner, source.apps));
  }
  if (setup.notifier) files['notifier.yaml'] = NOTIFIER_FILE;
  if (setup.lua) files['rules.yaml'] = yamlOf(referenceRule);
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
