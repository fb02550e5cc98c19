// What the model's API server knows per kind. It has no schemas, so it stores unknown fields.
import { groupKindOf } from '../../../src/api/kubernetes/identity.js';
import { valueAt } from '../../../src/base/json.js';
import type { ResourceType } from '../../../src/kube/api.js';
import { isEmpty } from './field-sets.js';
import { same } from './values.js';

export interface Kind {
  readonly type: ResourceType;
  readonly builtin: boolean;
  /** The status that a new object has. A kind with one has a status subresource. */
  readonly status?: object;
  /** Set if the kind has `metadata.generation`. The value says which changes, besides those to `spec`, raise it. */
  readonly generation?: 'spec' | 'annotations' | 'content';
  readonly immutable?: readonly string[];
  readonly defaults?: (object: any) => any;
  /** Adds the server's defaults to a new object. No field manager owns them. */
  readonly prepare?: (object: any) => any;
  /** What is wrong with an object, if anything. */
  readonly validate?: (object: any) => string | false | undefined;
}

export const DEFINITIONS = 'CustomResourceDefinition.apiextensions.k8s.io';
export const CONTROLLER_UID = 'batch.kubernetes.io/controller-uid';

const withSpec = (object: any, defaults: object) => ({ ...object, spec: { ...defaults, ...object.spec } });
const withLabels = (object: any, labels: object) => ({
  ...object,
  metadata: { ...object.metadata, labels: { ...object.metadata?.labels, ...labels } },
});

const WORKLOAD: Partial<Kind> = {
  status: {},
  generation: 'spec',
  immutable: ['spec.selector'],
  defaults: (object) => withSpec(object, { replicas: 1 }),
  validate: ({ spec }) =>
    (spec.replicas < 0 && 'spec.replicas: Invalid value: must be greater than or equal to 0') ||
    (!spec.selector && 'spec.selector: Required value') ||
    (!spec.template?.spec?.containers?.length && 'spec.template.spec.containers: Required value') ||
    (spec.template.spec.containers.some(({ image }: any) => !image) &&
      'spec.template.spec.containers.image: Required value'),
};

const withTemplateLabels = (job: any) => ({
  ...job,
  metadata: { ...job.metadata, labels: job.spec?.template?.metadata?.labels },
});

const JOB: Partial<Kind> = {
  status: {},
  generation: 'spec',
  immutable: ['spec.completions', 'spec.completionMode', 'spec.selector', 'spec.template', 'spec.podFailurePolicy'],
  defaults: (job) =>
    withSpec(isEmpty(job.metadata.labels ?? {}) ? withTemplateLabels(job) : job, {
      ...(job.spec?.parallelism === undefined && { completions: 1 }),
      parallelism: 1,
      backoffLimit: 6,
      completionMode: 'NonIndexed',
      suspend: false,
      manualSelector: false,
      podReplacementPolicy: job.spec?.podFailurePolicy ? 'Failed' : 'TerminatingOrFailed',
    }),
  prepare(job) {
    const { uid, name } = job.metadata;
    const labels = {
      [CONTROLLER_UID]: uid,
      'controller-uid': uid,
      'batch.kubernetes.io/job-name': name,
      'job-name': name,
    };
    const template = withLabels(job.spec.template ?? {}, labels);
    const prepared = { ...job, spec: { ...job.spec, selector: { matchLabels: { [CONTROLLER_UID]: uid } }, template } };
    return job.metadata.labels === job.spec.template?.metadata?.labels ? withTemplateLabels(prepared) : prepared;
  },
  validate: ({ metadata, spec }) =>
    (metadata.name.length > 63 && 'spec.template.labels: Invalid value: must be no more than 63 bytes') ||
    (!['Never', 'OnFailure'].includes(spec.template.spec?.restartPolicy) &&
      'spec.template.spec.restartPolicy: Required value') ||
    (['completions', 'parallelism', 'backoffLimit'].some((name) => spec[name] < 0) &&
      'spec: Invalid value: must be greater than or equal to 0'),
};

const SECRET: Partial<Kind> = {
  immutable: ['type'],
  defaults({ stringData = {}, ...secret }) {
    const encoded = Object.entries<string>(stringData).map(([key, text]) => [
      key,
      Buffer.from(text).toString('base64'),
    ]);
    return { type: 'Opaque', ...secret, data: { ...secret.data, ...Object.fromEntries(encoded) } };
  },
};

const NAMESPACE: Partial<Kind> = {
  status: { phase: 'Active' },
  defaults: (namespace) => withLabels(namespace, { 'kubernetes.io/metadata.name': namespace.metadata.name }),
  prepare: (namespace) => ({ ...namespace, spec: { finalizers: ['kubernetes'] } }),
};

function builtin(apiVersion: string, kind: string, scope: 'Namespaced' | 'Cluster', rules: Partial<Kind> = {}): Kind {
  const plural = `${kind.toLowerCase()}s`;
  const hasStatus = rules.status !== undefined;
  return { type: { apiVersion, kind, plural, namespaced: scope === 'Namespaced', hasStatus }, builtin: true, ...rules };
}

export const BUILTIN_KINDS: ReadonlyMap<string, Kind> = new Map(
  [
    builtin('v1', 'ConfigMap', 'Namespaced'),
    builtin('v1', 'Event', 'Namespaced'),
    builtin('v1', 'Namespace', 'Cluster', NAMESPACE),
    builtin('v1', 'Node', 'Cluster', { status: {} }),
    builtin('v1', 'PersistentVolumeClaim', 'Namespaced', {
      status: { phase: 'Pending' },
      immutable: ['spec.selector'],
    }),
    builtin('v1', 'Pod', 'Namespaced', { status: { phase: 'Pending' }, generation: 'spec' }),
    builtin('v1', 'Secret', 'Namespaced', SECRET),
    builtin('v1', 'Service', 'Namespaced', { status: { loadBalancer: {} } }),
    builtin('v1', 'ServiceAccount', 'Namespaced'),
    builtin('admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicyBinding', 'Cluster', { generation: 'spec' }),
    builtin('apps/v1', 'Deployment', 'Namespaced', { ...WORKLOAD, generation: 'annotations' }),
    builtin('apps/v1', 'ReplicaSet', 'Namespaced', WORKLOAD),
    builtin('apps/v1', 'StatefulSet', 'Namespaced', WORKLOAD),
    builtin('autoscaling/v2', 'HorizontalPodAutoscaler', 'Namespaced', { status: {} }),
    builtin('batch/v1', 'CronJob', 'Namespaced', { status: {}, generation: 'spec' }),
    builtin('batch/v1', 'Job', 'Namespaced', JOB),
    builtin('coordination.k8s.io/v1', 'Lease', 'Namespaced'),
    builtin('rbac.authorization.k8s.io/v1', 'ClusterRole', 'Cluster'),
    builtin('rbac.authorization.k8s.io/v1', 'ClusterRoleBinding', 'Cluster', { immutable: ['roleRef'] }),
    builtin('rbac.authorization.k8s.io/v1', 'Role', 'Namespaced'),
    builtin('rbac.authorization.k8s.io/v1', 'RoleBinding', 'Namespaced', { immutable: ['roleRef'] }),
    builtin('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'Cluster', { status: {}, generation: 'spec' }),
  ].map((kind) => [groupKindOf(kind.type), kind]),
);

/** Built-in kinds in another version than the preferred one. As for custom kinds, only the name differs. */
export const OLDER_VERSIONS = [builtin('autoscaling/v1', 'HorizontalPodAutoscaler', 'Namespaced', { status: {} })];

export const isEstablished = ({ status }: any): boolean =>
  status.conditions?.some(({ type }: any) => type === 'Established') ?? false;

export const definedBy = ({ spec }: any): string => `${spec.names.kind}.${spec.group}`;

/** The kinds that a CRD defines, one for each served version. */
export function customKinds(definition: any): Kind[] {
  const { group, names, scope, versions } = definition.spec;
  return (isEstablished(definition) ? versions.filter(({ served }: any) => served) : []).map((version: any) => ({
    type: {
      apiVersion: `${group}/${version.name}`,
      kind: names.kind,
      plural: names.plural,
      namespaced: scope !== 'Cluster',
      hasStatus: version.subresources?.status !== undefined,
    },
    builtin: false,
    status: version.subresources?.status,
    generation: 'content',
  }));
}

export function raisesGeneration({ generation, status }: Kind, before: any, after: any): boolean {
  const content = (object: any) => ({ ...object, apiVersion: '', metadata: '', status: status ? '' : object.status });
  if (generation === 'content') return !same(content(before), content(after));
  if (generation === 'annotations' && !same(before.metadata.annotations, after.metadata.annotations)) return true;
  return generation !== undefined && !same(before.spec, after.spec);
}

/** Why an update is refused, if it is. */
export function forbiddenChange(kind: Kind, before: any, after: any): string | undefined {
  const frozen = ['metadata.uid', ...(kind.immutable ?? []), ...(before.immutable ? ['immutable', 'data'] : [])];
  // An Indexed Job may be resized, if its parallelism follows.
  const isElastic = after.spec?.completionMode === 'Indexed' && after.spec.completions === after.spec.parallelism;
  const changed = frozen.find((path) => {
    const steps = path.split('.');
    return !same(valueAt(before, ...steps), valueAt(after, ...steps)) && !(isElastic && path === 'spec.completions');
  });
  if (changed) return `${changed}: Invalid value: field is immutable`;
  const { deletionTimestamp, finalizers = [] } = before.metadata;
  if (!deletionTimestamp || !after.metadata.finalizers?.some((name: string) => !finalizers.includes(name))) return;
  return 'metadata.finalizers: Forbidden: no new finalizers can be added if the object is being deleted';
}
