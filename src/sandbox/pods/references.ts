// The ConfigMaps and Secrets that a pod needs before it starts, and the kubelet's errors for those that are missing.
import { type JsonObject, objectAt, objectsAt, stringAt } from '../../base/json.js';

export interface Reference {
  readonly kind: 'ConfigMap' | 'Secret';
  readonly name: string;
  readonly keys: readonly string[];
}

/** Returns the object in the pod's namespace, or undefined if there is none. */
export type FindObject = (reference: Reference) => JsonObject | undefined;

/** An optional reference never keeps a pod from starting, whether the object or the key is missing. */
function required(kind: Reference['kind'], source: JsonObject | undefined): Reference[] {
  if (!source || source.optional === true) return [];
  const name = stringAt(source, 'name') ?? stringAt(source, 'secretName') ?? '';
  const keys = [source, ...objectsAt(source, 'items')].flatMap((each) => stringAt(each, 'key') ?? []);
  return [{ kind, name, keys }];
}

/** In the order in which the kubelet reads them. */
export function envReferences(container: JsonObject): Reference[] {
  return [
    ...objectsAt(container, 'envFrom').flatMap((source) => [
      ...required('ConfigMap', objectAt(source, 'configMapRef')),
      ...required('Secret', objectAt(source, 'secretRef')),
    ]),
    ...objectsAt(container, 'env').flatMap((variable) => [
      ...required('ConfigMap', objectAt(variable, 'valueFrom', 'configMapKeyRef')),
      ...required('Secret', objectAt(variable, 'valueFrom', 'secretKeyRef')),
    ]),
  ];
}

const containersOf = (pod: JsonObject): JsonObject[] => [
  ...objectsAt(pod, 'spec', 'initContainers'),
  ...objectsAt(pod, 'spec', 'containers'),
];

/**
 * The references of each volume that has any. The kubelet ignores a volume that no container mounts. The volume that
 * Kubernetes adds for the ServiceAccount's token is left out too, so that an ordinary pod starts without a request.
 */
export function volumeReferences(pod: JsonObject): Map<string, Reference[]> {
  const mounted = new Set(containersOf(pod).flatMap((each) => objectsAt(each, 'volumeMounts').map(({ name }) => name)));
  const byVolume = new Map<string, Reference[]>();
  for (const volume of objectsAt(pod, 'spec', 'volumes')) {
    const name = stringAt(volume, 'name') ?? '';
    const references = [volume, ...objectsAt(volume, 'projected', 'sources')].flatMap((source) => [
      ...required('ConfigMap', objectAt(source, 'configMap')),
      ...required('Secret', objectAt(source, 'secret')),
    ]);
    if (references.length > 0 && mounted.has(name) && !name.startsWith('kube-api-access-')) {
      byVolume.set(name, references);
    }
  }
  return byVolume;
}

export function podReferences(pod: JsonObject): Reference[] {
  return [...[...volumeReferences(pod).values()].flat(), ...containersOf(pod).flatMap(envReferences)];
}

const notFound = ({ kind, name }: Reference): string => `${kind.toLowerCase()} "${name}" not found`;

const hasKey = (object: JsonObject, field: string, key: string): boolean =>
  Object.hasOwn(objectAt(object, field) ?? {}, key);

/** Why the container's environment cannot be built. A variable cannot come from a ConfigMap's `binaryData`. */
export function envError(references: readonly Reference[], namespace: string, find: FindObject): string | undefined {
  for (const reference of references) {
    const object = find(reference);
    if (!object) return notFound(reference);
    const key = reference.keys.find((each) => !hasKey(object, 'data', each));
    if (key !== undefined) return `couldn't find key ${key} in ${reference.kind} ${namespace}/${reference.name}`;
  }
  return undefined;
}

/** Why the volume cannot be mounted. A projected volume can have several errors. */
export function mountError(volume: string, references: readonly Reference[], find: FindObject): string | undefined {
  const errors = references.flatMap((reference) => {
    const object = find(reference);
    if (!object) return notFound(reference);
    const key = reference.keys.find((each) => !hasKey(object, 'data', each) && !hasKey(object, 'binaryData', each));
    if (key === undefined) return [];
    return reference.kind === 'Secret'
      ? `references non-existent secret key: ${key}`
      : `configmap references non-existent config key: ${key}`;
  });
  if (errors.length === 0) return undefined;
  const list = errors.join(', ');
  return `MountVolume.SetUp failed for volume "${volume}" : ${errors.length > 1 ? `[${list}]` : list}`;
}
