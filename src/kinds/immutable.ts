// The well-known immutable fields of built-in kinds. They let `plan` warn of a change before any cluster has seen it,
// and let a message name the field where the API server says only "spec". The server's answer alone decides whether an
// object is recreated.
import { type Manifest, groupKindOf } from '../api/kubernetes/identity.js';
import { ignoredFieldsOf, isIgnored } from '../api/kubernetes/ignored-fields.js';
import { withEarlierTokens } from '../api/protocol/chart-tokens.js';
import { type Json, isObject, objectAt, objectsAt, sameJson, stringAt, valueAt } from '../base/json.js';

interface ImmutableField {
  readonly path: string;
  /** What the API server sets if the manifest has no value. */
  readonly default?: Json;
  /** The cluster picks a value if the manifest has none, so only two explicit values can be told to differ. */
  readonly isAssigned?: boolean;
  /** The part of the value that the server compares. */
  readonly normalize?: (value: Json | undefined) => Json;
}

const field = (path: string, byDefault?: Json): ImmutableField => ({ path, default: byDefault });
const assigned = (path: string): ImmutableField => ({ path, isAssigned: true });

const SELECTOR = field('spec.selector');
const ROLE_REF: ImmutableField = {
  path: 'roleRef',
  normalize: (ref) => [stringAt(ref, 'kind') ?? '', stringAt(ref, 'name') ?? ''],
};
const CLAIM_TEMPLATES: ImmutableField = {
  path: 'spec.volumeClaimTemplates',
  normalize: (templates) =>
    objectsAt(templates).map((template) => ({
      metadata: template.metadata,
      spec: { volumeMode: 'Filesystem', ...objectAt(template, 'spec') },
    })),
};

const IMMUTABLE_FIELDS = new Map<string, readonly ImmutableField[]>([
  ['Deployment.apps', [SELECTOR]],
  ['DaemonSet.apps', [SELECTOR]],
  ['ReplicaSet.apps', [SELECTOR]],
  [
    'StatefulSet.apps',
    [SELECTOR, field('spec.serviceName'), field('spec.podManagementPolicy', 'OrderedReady'), CLAIM_TEMPLATES],
  ],
  ['RoleBinding.rbac.authorization.k8s.io', [ROLE_REF]],
  ['ClusterRoleBinding.rbac.authorization.k8s.io', [ROLE_REF]],
  ['Service', [assigned('spec.clusterIP'), assigned('spec.loadBalancerClass')]],
  ['Secret', [field('type', 'Opaque')]],
  [
    'PersistentVolumeClaim',
    [
      field('spec.accessModes'),
      field('spec.volumeMode', 'Filesystem'),
      SELECTOR,
      assigned('spec.storageClassName'),
      assigned('spec.volumeName'),
    ],
  ],
  [
    'PersistentVolume',
    [field('spec.volumeMode', 'Filesystem'), ...['csi', 'hostPath', 'local', 'nfs'].map((to) => field(`spec.${to}`))],
  ],
  [
    'StorageClass.storage.k8s.io',
    [
      field('provisioner'),
      field('parameters'),
      field('reclaimPolicy', 'Delete'),
      field('volumeBindingMode', 'Immediate'),
    ],
  ],
  [
    'CSIDriver.storage.k8s.io',
    [field('spec.attachRequired', true), field('spec.volumeLifecycleModes', ['Persistent'])],
  ],
  ['PriorityClass.scheduling.k8s.io', [field('value'), field('preemptionPolicy', 'PreemptLowerPriority')]],
  ['IngressClass.networking.k8s.io', [field('spec.controller')]],
  ['RuntimeClass.node.k8s.io', [field('handler')]],
  ['ResourceQuota', [field('spec.scopes')]],
  ['CustomResourceDefinition.apiextensions.k8s.io', [field('spec.scope')]],
]);

/**
 * What `immutable: true` freezes. A Secret's values are left out: encrypting the same value again changes its text, so
 * only the cluster can tell whether it differs.
 */
const FROZEN_FIELDS = new Map<string, readonly ImmutableField[]>([
  ['ConfigMap', [field('immutable'), field('data'), field('binaryData')]],
  ['Secret', [field('immutable'), { path: 'data', normalize: (data) => Object.keys(objectAt(data) ?? {}).sort() }]],
]);

/** The paths, such as `spec.selector`, of the well-known immutable fields in which two versions of an object differ. */
export function changedImmutableFields(from: Manifest, next: Manifest): string[] {
  // A chart's tokens change with any of its values, and what they stand for need not.
  const to = withEarlierTokens(next, from);
  const kind = groupKindOf(to);
  const frozen = from.immutable === true ? FROZEN_FIELDS.get(kind) : undefined;
  return [...(IMMUTABLE_FIELDS.get(kind) ?? []), ...(frozen ?? [])]
    .filter(({ path }) => !isIgnored(ignoredFieldsOf(to), ...path.split('.')))
    .filter((each) => {
      const [before, after] = [valueOf(each, from), valueOf(each, to)];
      if (each.path === 'spec.clusterIP' && dropsHeadless(from, to)) return true;
      // The cluster never assigns "None", so a Service that turns headless is sure to differ.
      const isUnknown = each.isAssigned && (after === undefined || (before === undefined && after !== 'None'));
      return !isUnknown && !sameJson(before, after);
    })
    .map(({ path }) => path);
}

/** Whether a headless Service's manifest now asks for a cluster IP. An update keeps "None", in most cases with no error. */
export function dropsHeadless(from: Manifest, to: Manifest): boolean {
  return (
    groupKindOf(to) === 'Service' &&
    stringAt(from, 'spec', 'clusterIP') === 'None' &&
    stringAt(to, 'spec', 'type') !== 'ExternalName' &&
    ['clusterIP', 'clusterIPs'].every(
      (name) => withoutEmpty(valueAt(to, 'spec', name)) === undefined && !isIgnored(ignoredFieldsOf(to), 'spec', name),
    )
  );
}

function valueOf({ path, normalize, default: byDefault }: ImmutableField, object: Manifest): Json | undefined {
  const value = valueAt(object, ...path.split('.'));
  return withoutEmpty(normalize ? normalize(value) : value) ?? byDefault;
}

/** The API server stores neither nulls nor empty lists and maps, and reads an empty string as no value. */
function withoutEmpty(value: Json | undefined): Json | undefined {
  if (Array.isArray(value)) return value.length > 0 ? value.map((item) => withoutEmpty(item) ?? null) : undefined;
  if (!isObject(value)) return value === null || value === '' ? undefined : value;
  const entries = Object.entries(value)
    .map(([key, child]) => [key, withoutEmpty(child)] as const)
    .filter(([, child]) => child !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
