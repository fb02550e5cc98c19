import type { JsonObject } from '../../base/json.js';

export interface ObjectMeta extends JsonObject {
  name: string;
  namespace?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
}

/** Any Kubernetes object. In a Source or a Work, `metadata.namespace` is set exactly when the kind is namespaced. */
export interface Manifest extends JsonObject {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
}

/** A reference to an object, including the API version that its manifest is written in. */
export interface ResourceRef {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
}

/**
 * Two manifests with the same identity are the same object, whatever their API versions. `group` is '' for the core
 * group, and `namespace` is '' for a cluster-scoped object.
 */
export interface Identity {
  readonly group: string;
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
}

/** An identity as text: `group/kind/namespace/name`. No part can hold a slash. */
export type ResourceKey = string;

export function groupOf(apiVersion: string): string {
  const slash = apiVersion.indexOf('/');
  return slash < 0 ? '' : apiVersion.slice(0, slash);
}

export function refOf({ apiVersion, kind, metadata }: Manifest): ResourceRef {
  return { apiVersion, kind, ...(metadata.namespace ? { namespace: metadata.namespace } : {}), name: metadata.name };
}

export function keyOf(ref: ResourceRef): ResourceKey {
  return `${groupOf(ref.apiVersion)}/${ref.kind}/${ref.namespace ?? ''}/${ref.name}`;
}

export function keyOfManifest(manifest: Manifest): ResourceKey {
  return keyOf(refOf(manifest));
}

export function identityOf(key: ResourceKey): Identity {
  // An agent calls this for each object in each pass, and `split` takes several times as long.
  let start = 0;
  const next = (): string => {
    const slash = key.indexOf('/', start);
    const part = key.slice(start, slash < 0 ? undefined : slash);
    start += part.length + 1;
    return part;
  };
  return { group: next(), kind: next(), namespace: next(), name: next() };
}

/** `Deployment.apps` or `ConfigMap`: the key of every per-kind table. */
export function groupKindOf(object: { apiVersion: string; kind: string }): string {
  const group = groupOf(object.apiVersion);
  return group ? `${object.kind}.${group}` : object.kind;
}

/** `Deployment shop/web`, for messages. */
export function describeResource(resource: { kind: string; namespace?: string; name: string }): string {
  return `${resource.kind} ${resource.namespace ? `${resource.namespace}/` : ''}${resource.name}`;
}

export const describeKey = (key: ResourceKey): string => describeResource(identityOf(key));
