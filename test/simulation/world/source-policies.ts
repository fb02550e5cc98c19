import * as manifests from '../../support/manifests.js';
import type { App } from '../history/history.js';
import { OVERRIDE, headOf, hookOf, namedBy, namespaceOf, propagates } from './source.js';

/** How long a workload may be unhealthy before application failover moves it. */
export const UNHEALTHY_SECONDS = 60;
const ELSEWHERE = 'example.com/uses-elsewhere';

const VOLUMES = {
  ConfigMap: (name: string) => ({ name, configMap: { name } }),
  Secret: (name: string) => ({ name, secret: { secretName: name } }),
  PersistentVolumeClaim: (name: string) => ({ name, persistentVolumeClaim: { claimName: name } }),
};

/**
 * A Deployment's references: volumes for its own namespace, and for others an annotation that `referenceRule` reads.
 */
export function referencesOf(user: App, apps: readonly App[]) {
  const used = apps.filter(({ name }) => user.uses?.includes(name));
  const near = used.filter(({ namespace }) => namespace === user.namespace);
  const far = used.filter((app) => !near.includes(app));
  return {
    volumes: near.length > 0 ? near.map(({ kind, name }) => VOLUMES[kind](name)) : undefined,
    forLua: far.length > 0 && { [ELSEWHERE]: far.map((app) => `${app.kind}/${namespaceOf(app)}/${app.name}`).join() },
  };
}

const luaScript = `local kube = require("kube")
function GetDependencies(object)
  local found = kube.getPodDependencies(object.spec.template, object.metadata.namespace) or {}
  for kind, namespace, name in string.gmatch(object.metadata.annotations["${ELSEWHERE}"] or "", "(%a+)/(%a+)/([^,]+)") do
    table.insert(found, { apiVersion = "v1", kind = kind, namespace = namespace, name = name })
  end
  return found
end`;

export const referenceRule = {
  apiVersion: 'config.karmada.io/v1alpha1',
  kind: 'ResourceInterpreterCustomization',
  metadata: { name: 'references' },
  spec: {
    target: { apiVersion: 'apps/v1', kind: 'Deployment' },
    customizations: { dependencyInterpretation: { luaScript } },
  },
};

function affinitiesOf(app: App) {
  const terms = namedBy(app).map((name) => ({ affinityName: `on-${name}`, clusterNames: [name] }));
  if (app.terms === 'ordered') return { clusterAffinities: terms };
  if (app.terms === 'overflow') return { clusterAffinities: [{ ...terms[0], overflowAffinities: terms.slice(1) }] };
  return { ...(app.on && manifests.on(...app.on)), ...(app.terms === 'empty' && { clusterAffinities: [] }) };
}

/** The policy of an app, which also selects those that name it as their `policy`. */
export function policyOf(app: App, apps: readonly App[]) {
  const { name, purge, failover, appFailover } = app;
  const placement = {
    ...affinitiesOf(app),
    ...(app.divided && (app.dynamic ? manifests.dynamic : manifests.divided())),
  };
  const selected = [app, ...apps.filter(({ policy }) => policy === name), ...(app.hasHook ? [hookOf(app)] : [])];
  return manifests.policy(name, selected.map(headOf), placement, {
    namespace: app.namespace,
    propagateDeps: propagates(app) || undefined,
    failover: (failover || appFailover) && {
      cluster: failover && { purgeMode: purge === 'Directly' ? purge : undefined },
      application: appFailover && { decisionConditions: { tolerationSeconds: UNHEALTHY_SECONDS }, purgeMode: purge },
    },
    preserveResourcesOnDeletion: app.preserve,
    conflictResolution: app.overwrite && 'Overwrite',
  });
}

export function overridePolicyOf(app: App) {
  const { name, overrideUses, overriddenOn } = app;
  const overriders = {
    annotationsOverrider: [{ operator: 'add', value: { [OVERRIDE]: overrideUses ?? 'yes' } }],
    plaintext: overrideUses && [
      {
        operator: 'add',
        path: '/spec/template/spec/containers/0/envFrom',
        value: [{ configMapRef: { name: overrideUses } }],
      },
    ],
  };
  return {
    apiVersion: 'policy.karmada.io/v1alpha1',
    kind: 'OverridePolicy',
    metadata: { name, namespace: app.namespace },
    spec: {
      resourceSelectors: [manifests.selectorOf(headOf(app))],
      overrideRules: [{ targetCluster: { clusterNames: overriddenOn }, overriders }],
    },
  };
}
