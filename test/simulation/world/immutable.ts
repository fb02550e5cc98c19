// The one immutable field that each kind of app has in the simulation, and the admission rules about it.
import { KubeError } from '../../../src/kube/errors.js';
import type { Fixed } from '../history/history.js';

/** The value of the immutable field, in a manifest or a live object. */
export function fixedOf({ kind, spec, type, roleRef }: any): string | undefined {
  if (kind === 'Secret') return type?.split('/')[1];
  return roleRef?.name ?? spec?.selector?.matchLabels?.fixed;
}

export function withFixed(manifest: any, value: Fixed | 'changed' | undefined) {
  const { kind, spec } = manifest;
  if (value === undefined) return manifest;
  if (kind === 'Secret') return { ...manifest, type: `example.com/${value}` };
  if (kind === 'RoleBinding') return { ...manifest, roleRef: { kind: 'ClusterRole', name: value } };
  if (kind !== 'Deployment') return { ...manifest, spec: { ...spec, selector: { matchLabels: { fixed: value } } } };
  const labels = { ...spec.selector.matchLabels, fixed: value };
  const template = { ...spec.template, metadata: { ...spec.template.metadata, labels } };
  return { ...manifest, spec: { ...spec, selector: { matchLabels: labels }, template } };
}

/** Admission refuses to create an object with the value `denied`, and changes the value `mutated`. */
export function admitCreation(object: any) {
  const value = fixedOf(object);
  if (value === 'denied') throw new KubeError(403, 'Forbidden', 'The value "denied" is not allowed');
  return value === 'mutated' ? withFixed(object, 'changed') : object;
}
