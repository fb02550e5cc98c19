import { groupKindOf, type Manifest } from '../api/kubernetes/identity.js';
import { isObject, objectsAt, stringAt, valueAt, type JsonObject } from '../base/json.js';

const SERVER_METADATA = [
  'creationTimestamp',
  'deletionGracePeriodSeconds',
  'deletionTimestamp',
  'generation',
  'managedFields',
  'ownerReferences',
  'resourceVersion',
  'selfLink',
  'uid',
];
const ANNOTATIONS = ['metadata', 'annotations'];
const JOB_UID_LABELS = ['controller-uid', 'batch.kubernetes.io/controller-uid'];
const JOB_NAME_LABELS = ['job-name', 'batch.kubernetes.io/job-name'];
const ACCOUNT_UID = 'kubernetes.io/service-account.uid';

const NEVER_PROPAGATED = new Set([
  'Event',
  'Event.events.k8s.io',
  'Lease.coordination.k8s.io',
  'LeaseCandidate.coordination.k8s.io',
]);

/**
 * Whether the kind, such as Event or Lease, only records what happens in one cluster, so that propagating it makes no
 * sense.
 */
export function isNeverPropagated(type: { apiVersion: string; kind: string }): boolean {
  return NEVER_PROPAGATED.has(groupKindOf(type));
}

/**
 * Extra pruning for some kinds. A field that a user may also set on purpose, such as a Service's `clusterIP`, is
 * removed only if the manifest was `exported` from an API server.
 */
const BY_KIND = new Map<string, (manifest: Manifest, exported: boolean) => Manifest>([
  [
    'Deployment.apps',
    (deployment) =>
      without(deployment, ANNOTATIONS, [
        'deployment.kubernetes.io/revision',
        'deployment.kubernetes.io/revision-history',
      ]),
  ],
  ['Job.batch', pruneJob],
  [
    'Service',
    (service, exported) =>
      exported && stringAt(service, 'spec', 'clusterIP') !== 'None'
        ? without(service, ['spec'], ['clusterIP', 'clusterIPs'])
        : service,
  ],
  ['ServiceAccount', pruneServiceAccount],
  ['Secret', pruneSecret],
  [
    'PersistentVolumeClaim',
    (claim, exported) => (exported ? without(claim, ANNOTATIONS, ['volume.kubernetes.io/selected-node']) : claim),
  ],
]);

/**
 * Removes the fields that an API server and its controllers set, so that a manifest exported from one cluster can be
 * applied to another. Does not mutate the argument.
 */
export function pruneManifest(manifest: Manifest): Manifest {
  const exported = Boolean(manifest.metadata.uid) || Boolean(manifest.metadata.resourceVersion);
  let pruned = without(manifest, [], ['status']);
  pruned = without(pruned, ['metadata'], exported ? [...SERVER_METADATA, 'finalizers'] : SERVER_METADATA);
  pruned = without(pruned, ANNOTATIONS, ['kubectl.kubernetes.io/last-applied-configuration']);
  return BY_KIND.get(groupKindOf(manifest))?.(pruned, exported) ?? pruned;
}

function pruneJob(job: Manifest, exported: boolean): Manifest {
  if (valueAt(job, 'spec', 'manualSelector') === true) return job;
  const podLabels = ['spec', 'template', 'metadata', 'labels'];
  const generated = exported || JOB_UID_LABELS.some((label) => valueAt(job, ...podLabels, label) !== undefined);
  if (!generated) return job;
  const labels = [...JOB_UID_LABELS, ...JOB_NAME_LABELS];
  // The API server copies the pod template's labels onto a Job that has none, so remove the generated labels there too.
  const unlabelled = without(without(job, podLabels, labels), ['metadata', 'labels'], JOB_UID_LABELS);
  return without(unlabelled, ['spec', 'selector', 'matchLabels'], JOB_UID_LABELS);
}

function pruneServiceAccount(account: Manifest, exported: boolean): Manifest {
  if (!exported) return account;
  const prefix = `${account.metadata.name}-token-`;
  const secrets = objectsAt(account, 'secrets').filter((secret) => !stringAt(secret, 'name')?.startsWith(prefix));
  return secrets.length > 0 ? { ...account, secrets } : without(account, [], ['secrets']);
}

function pruneSecret(secret: Manifest, exported: boolean): Manifest {
  const issued = exported || valueAt(secret, ...ANNOTATIONS, ACCOUNT_UID) !== undefined;
  if (secret.type !== 'kubernetes.io/service-account-token' || !issued) return secret;
  return without(without(secret, [], ['data']), ANNOTATIONS, [ACCOUNT_UID]);
}

/** Removes keys from the mapping at a path. A mapping that becomes empty is removed too. */
function without<T extends JsonObject>(object: T, path: readonly string[], keys: readonly string[]): T {
  const [step, ...rest] = path;
  if (step === undefined) {
    if (!keys.some((key) => Object.hasOwn(object, key))) return object;
    return Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key))) as T;
  }
  const child = object[step];
  const pruned = isObject(child) ? without(child, rest, keys) : child;
  if (pruned === child) return object;
  return Object.keys(pruned ?? {}).length > 0 ? { ...object, [step]: pruned } : without(object, [], [step]);
}
