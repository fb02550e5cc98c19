import { groupKindOf, type Manifest } from '../api/kubernetes/identity.js';
import { compareText, objectsAt, stringAt, valueAt, type JsonObject } from '../base/json.js';
import type { Dependency } from './interpreter.js';

type Rule = (template: Manifest, namespace: string) => Dependency[];

const SECRET_REF_VOLUMES = ['cephfs', 'cinder', 'flexVolume', 'iscsi', 'rbd', 'scaleIO', 'storageos'];

const ofPodTemplate: Rule = (template, namespace) => podDependencies(valueAt(template, 'spec', 'template'), namespace);

const RULES = new Map<string, Rule>([
  ['Pod', podDependencies],
  ['Deployment.apps', ofPodTemplate],
  ['ReplicaSet.apps', ofPodTemplate],
  ['DaemonSet.apps', ofPodTemplate],
  ['Job.batch', ofPodTemplate],
  ['StatefulSet.apps', ofStatefulSet],
  [
    'CronJob.batch',
    (cronJob, namespace) => podDependencies(valueAt(cronJob, 'spec', 'jobTemplate', 'spec', 'template'), namespace),
  ],
  [
    'Ingress.networking.k8s.io',
    (ingress, namespace) => references('Secret', namespace, namesAt(objectsAt(ingress, 'spec', 'tls'), 'secretName')),
  ],
  ['ServiceImport.multicluster.x-k8s.io', ofServiceImport],
]);

export function dependencies(template: Manifest): Dependency[] {
  return RULES.get(groupKindOf(template))?.(template, template.metadata.namespace ?? 'default') ?? [];
}

/**
 * The ConfigMaps, claims, Secrets and ServiceAccount that a pod template refers to, including optional ones. Each
 * appears once, sorted by kind and name.
 */
export function podDependencies(podTemplate: unknown, namespace: string): Dependency[] {
  const spec = valueAt(podTemplate, 'spec');
  const containers = ['containers', 'initContainers', 'ephemeralContainers'].flatMap((key) => objectsAt(spec, key));
  const env = containers.flatMap((container) => objectsAt(container, 'env'));
  const envFrom = containers.flatMap((container) => objectsAt(container, 'envFrom'));
  const volumes = objectsAt(spec, 'volumes');
  const projections = volumes.flatMap((volume) => objectsAt(volume, 'projected', 'sources'));
  // The API server still honours the deprecated `serviceAccount`.
  const account = stringAt(spec, 'serviceAccountName') || stringAt(spec, 'serviceAccount');

  return [
    ...references('ConfigMap', namespace, [
      ...namesAt(env, 'valueFrom', 'configMapKeyRef', 'name'),
      ...namesAt(envFrom, 'configMapRef', 'name'),
      ...namesAt([...volumes, ...projections], 'configMap', 'name'),
    ]),
    ...references('PersistentVolumeClaim', namespace, namesAt(volumes, 'persistentVolumeClaim', 'claimName')),
    ...references('Secret', namespace, [
      ...namesAt(env, 'valueFrom', 'secretKeyRef', 'name'),
      ...namesAt(envFrom, 'secretRef', 'name'),
      ...namesAt(objectsAt(spec, 'imagePullSecrets'), 'name'),
      ...namesAt(projections, 'secret', 'name'),
      ...namesAt(volumes, 'secret', 'secretName'),
      ...namesAt(volumes, 'azureFile', 'secretName'),
      ...namesAt(volumes, 'csi', 'nodePublishSecretRef', 'name'),
      ...SECRET_REF_VOLUMES.flatMap((type) => namesAt(volumes, type, 'secretRef', 'name')),
    ]),
    ...references('ServiceAccount', namespace, account && account !== 'default' ? [account] : []),
  ];
}

/** A claim that is named in `volumeClaimTemplates` is no dependency, because the StatefulSet controller creates it. */
function ofStatefulSet(set: Manifest, namespace: string): Dependency[] {
  const templated = new Set(namesAt(objectsAt(set, 'spec', 'volumeClaimTemplates'), 'metadata', 'name'));
  return ofPodTemplate(set, namespace).filter(
    ({ kind, name = '' }) => kind !== 'PersistentVolumeClaim' || !templated.has(name),
  );
}

function ofServiceImport({ metadata }: Manifest, namespace: string): Dependency[] {
  const service = `derived-${metadata.name}`;
  const labelSelector = { matchLabels: { 'kubernetes.io/service-name': service } };
  return [
    { apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice', namespace, labelSelector },
    ...references('Service', namespace, [service]),
  ];
}

function namesAt(objects: readonly JsonObject[], ...path: string[]): string[] {
  return objects.flatMap((object) => stringAt(object, ...path) || []);
}

function references(kind: string, namespace: string, names: readonly string[]): Dependency[] {
  return [...new Set(names)].sort(compareText).map((name) => ({ apiVersion: 'v1', kind, namespace, name }));
}
