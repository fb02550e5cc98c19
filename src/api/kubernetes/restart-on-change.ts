// The annotation gitmada.io/restart-on-change: which objects it works on, and which objects they follow.
import { type Json, type JsonObject, objectAt, objectsAt, stringAt, valueAt } from '../../base/json.js';
import { type Manifest, type ResourceKey, groupKindOf, groupOf, keyOf } from './identity.js';
import { ignoredFieldsOf, isIgnored } from './ignored-fields.js';
import { ANNOTATIONS } from './well-known.js';

const ROLLING_KINDS = ['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps'];

export const isRollingKind = (object: { apiVersion: string; kind: string }): boolean =>
  ROLLING_KINDS.includes(groupKindOf(object));

/** Whether a change to `spec.template` replaces the pods. For a custom kind, that is up to its controller. */
export function canRestart(manifest: Manifest): boolean {
  if (objectsAt(manifest, 'spec', 'template', 'spec', 'containers').length === 0) return false;
  return isRollingKind(manifest) || groupOf(manifest.apiVersion).includes('.');
}

export function restartsOnChange(manifest: Manifest): boolean {
  return manifest.metadata.annotations?.[ANNOTATIONS.restartOnChange] === 'true' && canRestart(manifest);
}

/**
 * The ConfigMaps and Secrets whose change restarts the workload, sorted. Image pull Secrets and the credentials of
 * volumes are not among them, since no container reads those.
 */
export function restartTriggersOf(manifest: Manifest): ResourceKey[] {
  if (!restartsOnChange(manifest)) return [];
  const pod = valueAt(manifest, 'spec', 'template', 'spec');
  const containers = [...objectsAt(pod, 'containers'), ...objectsAt(pod, 'initContainers')];
  const env = containers.flatMap((container) => objectsAt(container, 'env'));
  const envFrom = containers.flatMap((container) => objectsAt(container, 'envFrom'));
  const volumes = objectsAt(pod, 'volumes');
  const projections = volumes.flatMap((volume) => objectsAt(volume, 'projected', 'sources'));
  const namespace = manifest.metadata.namespace ?? 'default';
  const keys = (kind: string, holders: readonly JsonObject[], ...path: string[]): ResourceKey[] =>
    holders
      .flatMap((each) => stringAt(each, ...path) || [])
      .map((name) => keyOf({ apiVersion: 'v1', kind, namespace, name }));
  const all = [
    ...keys('ConfigMap', env, 'valueFrom', 'configMapKeyRef', 'name'),
    ...keys('ConfigMap', envFrom, 'configMapRef', 'name'),
    ...keys('ConfigMap', [...volumes, ...projections], 'configMap', 'name'),
    ...keys('Secret', env, 'valueFrom', 'secretKeyRef', 'name'),
    ...keys('Secret', envFrom, 'secretRef', 'name'),
    ...keys('Secret', volumes, 'secret', 'secretName'),
    ...keys('Secret', projections, 'secret', 'name'),
  ];
  return [...new Set(all)].sort();
}

/** The values that `holder` has for the keys that git decides in a ConfigMap or Secret. */
export function dataOf(manifest: Manifest, holder: Manifest): Json {
  const ignored = ignoredFieldsOf(manifest);
  return ['data', 'binaryData'].map((map) =>
    Object.keys(objectAt(manifest, map) ?? {})
      .filter((name) => !isIgnored(ignored, map, name))
      .sort()
      .map((name) => [name, valueAt(holder, map, name) ?? '']),
  );
}
