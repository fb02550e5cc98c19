import type { Manifest } from '../api/kubernetes/identity.js';
import { objectsAt, stringAt } from '../base/json.js';
import { definedKind } from './scope.js';

/** For a CustomResourceDefinition: the `Kind.group` that it defines. */
export function definedGroupKind(manifest: Manifest): string | undefined {
  const defined = definedKind(manifest);
  return defined && `${defined.kind}.${defined.group}`;
}

/** Whether a CustomResourceDefinition serves its kind under this `group/version`. */
export function servesVersion(definition: Manifest, apiVersion: string): boolean {
  return objectsAt(definition, 'spec', 'versions').some(
    (version) => version.served !== false && apiVersion.endsWith(`/${stringAt(version, 'name')}`),
  );
}
