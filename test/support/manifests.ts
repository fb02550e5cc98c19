import { stringifyYaml } from '../../src/base/yaml/index.js';

/** Objects as the text of one YAML file. */
export const yamlOf = (...objects) =>
  objects
    .flat(Infinity)
    .map((object) => stringifyYaml(object))
    .join('---\n');

export const cluster = (name, { labels = undefined, status = undefined, annotations = undefined, ...spec } = {}) => ({
  apiVersion: 'cluster.karmada.io/v1alpha1',
  kind: 'Cluster',
  metadata: { name, labels, annotations },
  spec: { syncMode: 'Pull', ...spec },
  status,
});

export const namespace = (name, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name, ...metadata },
});

export const configMap = (name, data = { key: 'value' }, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...metadata },
  data,
});

export const podSpec = ({ image = 'nginx:1.27', requests = undefined, ...spec } = {}) => ({
  containers: [{ name: 'main', image, resources: requests && { requests } }],
  ...spec,
});

export const deployment = (name, replicas, { metadata = {}, ...pod } = {}) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name, ...metadata },
  spec: {
    replicas,
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: podSpec(pod) },
  },
});

/** `pod` holds the pods' annotations, by which the simulated kubelet is told what to do. */
export const job = (
  name,
  { metadata = {}, pod = undefined, image = 'busybox:1.37', requests = undefined, ...spec } = {},
) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name, ...metadata },
  spec: {
    ...spec,
    template: {
      metadata: { labels: { task: name }, annotations: pod },
      spec: podSpec({ image, requests, restartPolicy: 'Never' }),
    },
  },
});

export const selectorOf = ({ apiVersion, kind, metadata }) => ({ apiVersion, kind, name: metadata.name });

/** A policy for some objects, or for everything in its namespace. */
export const policy = (name, objects, placement = {}, { namespace = undefined, ...spec } = {}) => ({
  apiVersion: 'policy.karmada.io/v1alpha1',
  kind: 'PropagationPolicy',
  metadata: { name, namespace },
  spec: { resourceSelectors: objects?.map(selectorOf) ?? [{ apiVersion: '*', kind: '*' }], placement, ...spec },
});

export const clusterPolicy = (...args) => ({ ...policy(...args), kind: 'ClusterPropagationPolicy' });

export const on = (...clusterNames) => ({ clusterAffinity: { clusterNames } });

/** Without weights, every cluster weighs the same. */
export const divided = (weights = undefined) => ({
  replicaScheduling: {
    replicaSchedulingType: 'Divided',
    weightPreference: weights && {
      staticWeightList: Object.entries(weights).map(([name, weight]) => ({
        targetCluster: { clusterNames: [name] },
        weight,
      })),
    },
  },
});

export const dynamic = { replicaScheduling: { weightPreference: { dynamicWeight: 'AvailableReplicas' } } };

export const approval = (name, { resources = undefined, ...spec }) => ({
  apiVersion: 'gitmada.io/v1alpha1',
  kind: 'DeletionApproval',
  metadata: { name },
  spec: {
    resources: resources?.map((object) => ({ ...selectorOf(object), namespace: object.metadata.namespace })),
    ...spec,
  },
});

/** The CRD of a Widget that may hold anything. The first version is stored. */
export function widgetCrd(group, { scope = 'Namespaced', versions = ['v1'], subresources = undefined } = {}) {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const version = (name, at) => ({
    name,
    served: true,
    storage: at === 0,
    schema,
    ...(subresources && { subresources }),
  });
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `widgets.${group}` },
    spec: { group, scope, names: { plural: 'widgets', kind: 'Widget' }, versions: versions.map(version) },
  };
}
