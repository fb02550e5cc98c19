import { markKeysOf } from '../../api/kubernetes/keep-marks.js';
import { type JsonObject, isObject, objectAt, stringAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';
import { MANAGER, isOurApply, managedFields } from './managers.js';

/**
 * The field managers of tools that apply whole manifests. Adoption takes their fields over. Controllers, and commands
 * such as `kubectl scale`, keep theirs.
 */
const APPLIERS = new Set([
  'before-first-apply',
  'kubectl',
  'kubectl-client-side-apply',
  'kubectl-last-applied',
  'kubectl-create',
  'kubectl-replace',
  'helm',
  'helm-controller',
  'kustomize-controller',
  'argocd-controller',
  'argocd-application-controller',
  'karmada-agent',
  'karmada-controller-manager',
]);

export const isEarlierApplier = (entry: JsonObject): boolean =>
  APPLIERS.has(stringAt(entry, 'manager') ?? '') && !entry.subresource;

/**
 * The object's `managedFields` with the fields of earlier tools moved to our manager, so that our next apply removes
 * those that the manifest lacks. Undefined if no such tool owns any field.
 */
export function managedFieldsAfterTakeover(object: LiveObject): JsonObject[] | undefined {
  const entries = managedFields(object);
  if (!entries.some(isEarlierApplier)) return undefined;
  const merged = (entry: JsonObject): boolean => isEarlierApplier(entry) || isOurApply(entry);
  const fieldsV1 = entries
    .filter(merged)
    .map((entry) => (isOurApply(entry) ? fieldsOf(entry) : earlierFields(entry, object)))
    .reduce(union);
  const ours = {
    manager: MANAGER,
    operation: 'Apply',
    apiVersion: object.apiVersion,
    fieldsType: 'FieldsV1',
    fieldsV1,
  };
  return [...entries.filter((entry) => !merged(entry)), ours];
}

export const fieldsOf = (entry: JsonObject): JsonObject => objectAt(entry, 'fieldsV1') ?? {};

/**
 * The fields that we take over from an earlier tool. Finalizers, owner references and deletion-protection marks such as
 * `helm.sh/resource-policy: keep` are left out, so that our apply never removes them.
 */
export function earlierFields(entry: JsonObject, object: LiveObject): JsonObject {
  const { 'f:metadata': metadata, ...rest } = fieldsOf(entry);
  const { 'f:finalizers': finalizers, 'f:ownerReferences': owners, ...kept } = isObject(metadata) ? metadata : {};
  const marks = markKeysOf(object).map((key) => `f:${key}`);
  for (const map of marks.length > 0 ? ['f:labels', 'f:annotations'] : []) {
    // Leave out "." too, which stands for the map itself. If we owned the map, our apply would remove the whole map,
    // including the protection marks.
    const others = Object.entries(objectAt(kept, map) ?? {}).filter(([step]) => step !== '.' && !marks.includes(step));
    if (others.length > 0) kept[map] = Object.fromEntries(others);
    else delete kept[map];
  }
  return Object.keys(kept).length > 0 ? { ...rest, 'f:metadata': kept } : rest;
}

const isEmpty = (fields: JsonObject): boolean => Object.keys(fields).length === 0;

export function union(a: JsonObject, b: JsonObject): JsonObject {
  const result = { ...a };
  for (const [step, right] of Object.entries(b)) {
    const left = result[step];
    if (!isObject(left) || !isObject(right)) result[step] = right;
    // In FieldsV1 an empty set means that the field itself is owned. Next to child fields, that is written as ".".
    else if (isEmpty(left) !== isEmpty(right)) result[step] = { '.': {}, ...left, ...right };
    else result[step] = union(left, right);
  }
  return result;
}
