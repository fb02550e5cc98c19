// The kinds that the differential test edits. Each is a manifest with slots, and an edit picks a new value for a slot.

/** A place in a manifest, as field names and list indexes, and its possible values. Undefined leaves the field out. */
export interface Slot {
  readonly path: readonly (string | number)[];
  readonly values: readonly any[];
}

export interface Kind {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly isClusterScoped?: boolean;
  readonly base: object;
  readonly slots: readonly Slot[];
}

const _ = undefined;
const slot = (path: string, ...values: any[]): Slot => ({
  path: path.split('/').map((step) => (/^\d+$/.test(step) ? Number(step) : step)),
  values,
});
const under = (prefix: string, slots: readonly Slot[]): Slot[] =>
  slots.map(({ path, values }) => ({ path: [...slot(prefix).path, ...path], values }));
const optional = (path: string, ...values: any[]): Slot => slot(path, _, null, ...values);
const variables = (...pairs: string[]) =>
  pairs.map((pair) => ({ name: pair.split('=')[0], value: pair.split('=')[1] }));

const METADATA = [
  optional('metadata/labels', {}, { a: '1' }, { a: '2', b: '1' }, { a: null, b: '2' }),
  optional('metadata/annotations', {}, { a: '1' }, { b: '1' }, { a: null }),
];

const CONTAINER = [
  slot('image', 'app:1', 'app:2'),
  optional('command', [], ['run'], ['run', '--fast']),
  optional(
    'env',
    [],
    variables('A=1'),
    variables('B=1', 'A=2'),
    variables('A=1', 'B=2', 'A=3'),
    variables('A=1', 'A=$(A):2'),
    [{ name: 'A', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }],
    [{ name: 'A', value: null }],
  ),
  optional(
    'ports',
    [],
    [{ name: 'http', containerPort: 80 }],
    [{ name: 'http', containerPort: 8080 }],
    [
      { name: 'http', containerPort: 80 },
      { name: 'metrics', containerPort: 80 },
    ],
    [
      { name: 'http', containerPort: 80 },
      { name: 'metrics', containerPort: 9090 },
    ],
  ),
  optional(
    'resources',
    {},
    { limits: { memory: '64Mi' } },
    { requests: { cpu: '10m' }, limits: { cpu: null, memory: '64Mi' } },
    { requests: { cpu: '20m' }, limits: {} },
  ),
  optional(
    'livenessProbe',
    { httpGet: { path: '/', port: 80 } },
    { tcpSocket: { port: 80 }, periodSeconds: 5 },
    { exec: { command: ['true'] }, httpGet: null },
  ),
  optional('securityContext', {}, { runAsUser: 1000 }, { capabilities: { drop: ['ALL'] } }),
];

const POD_TEMPLATE = [
  optional('metadata/annotations', {}, { a: '1' }, { b: '1' }),
  ...under('spec/containers/0', CONTAINER),
  optional(
    'spec/volumes',
    [],
    [{ name: 'data' }],
    [{ name: 'data', configMap: { name: 'data' } }],
    [
      { name: 'data', secret: { secretName: 'data' } },
      { name: 'tmp', emptyDir: {} },
    ],
  ),
  optional('spec/initContainers', [], [{ name: 'one', image: 'init:1' }], [{ name: 'two', image: 'init:1' }]),
  optional('spec/nodeSelector', {}, { disk: 'ssd' }, { zone: 'a' }),
  optional('spec/tolerations', [], [{ operator: 'Exists' }]),
  optional('spec/imagePullSecrets', [], [{ name: 'a' }], [{ name: 'a' }, { name: 'a' }], [{}]),
  optional(
    'spec/hostAliases',
    [{ ip: '127.0.0.2', hostnames: ['a'] }],
    [
      { ip: '127.0.0.2', hostnames: ['a'] },
      { ip: '127.0.0.2', hostnames: ['b'] },
    ],
  ),
];

const labels = { app: 'web' };
const podTemplate = (spec = {}) => ({
  metadata: { labels },
  spec: { containers: [{ name: 'app', image: 'app:1' }], ...spec },
});
const workload = (spec = {}) => ({ spec: { selector: { matchLabels: labels }, template: podTemplate(), ...spec } });
const strategies = (other: string, rollingUpdate: object) => [
  {},
  { type: other },
  { type: other, rollingUpdate: null },
  { type: 'RollingUpdate' },
  { type: 'RollingUpdate', rollingUpdate },
];

const RBAC = 'rbac.authorization.k8s.io';
const RULES = optional(
  'rules',
  [],
  [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }],
  [{ apiGroups: [''], resources: ['secrets'], verbs: ['*'], resourceNames: null }],
);
const port = (name: string | undefined, number: number, rest = {}) => ({ name, port: number, ...rest });
const backend = (name: string) => ({ service: { name, port: { number: 80 } } });
const webhook = (name: string, rest = {}) => ({
  name: `${name}.example.com`,
  admissionReviewVersions: ['v1'],
  sideEffects: 'None',
  // Without rules a webhook is never called.
  clientConfig: { url: 'https://127.0.0.1:1/' },
  ...rest,
});

export const GROUP = 'differential.example.com';
const text = { type: 'string' };
const object = (properties: object, rest = {}) => ({ type: 'object', properties, ...rest });
const WIDGET_SCHEMA = object({
  size: { type: 'integer' },
  mode: { ...text, default: 'Fast' },
  extras: { type: 'array', items: text },
  tags: { type: 'array', items: text, 'x-kubernetes-list-type': 'set' },
  settings: { type: 'object', additionalProperties: text },
  limits: object({ cpu: text, memory: text, disk: object({ size: text }) }),
  source: object(
    { git: object({ url: text, ref: { ...text, default: 'main' } }), image: text },
    { oneOf: [{ required: ['git'] }, { required: ['image'] }] },
  ),
  ports: {
    type: 'array',
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': ['name'],
    items: object({ name: text, port: { type: 'integer' } }, { required: ['name'] }),
  },
});

export const DEFINITIONS = [
  ['Widget', object({ spec: WIDGET_SCHEMA })],
  ['Gadget', { type: 'object', 'x-kubernetes-preserve-unknown-fields': true }],
].map(([kind, schema]: any) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${kind.toLowerCase()}s.${GROUP}` },
  spec: {
    group: GROUP,
    scope: 'Namespaced',
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: schema } }],
  },
}));

function kind(apiVersion: string, name: string, base: object, slots: Slot[], rest = {}): Kind {
  const plural = name.toLowerCase().replace(/y$/, 'ie').replace(/ss$/, 'sse') + 's';
  return { apiVersion, kind: name, plural, base, slots: [...METADATA, ...slots], ...rest };
}
const CLUSTER_SCOPED = { isClusterScoped: true };

export const KINDS: readonly Kind[] = [
  kind('apps/v1', 'Deployment', workload({ replicas: 0, paused: true }), [
    ...under('spec/template', POD_TEMPLATE),
    optional('spec/strategy', ...strategies('Recreate', { maxSurge: 2 })),
    optional('spec/strategy', ...strategies('Recreate', { maxUnavailable: 0 })),
    optional('spec/minReadySeconds', 0, 5),
  ]),
  kind('apps/v1', 'StatefulSet', workload({ replicas: 0, serviceName: 'web' }), [
    ...under('spec/template', POD_TEMPLATE),
    optional('spec/updateStrategy', ...strategies('OnDelete', { partition: 1 })),
  ]),
  kind('apps/v1', 'DaemonSet', workload(), [
    ...under('spec/template', POD_TEMPLATE),
    optional('spec/updateStrategy', ...strategies('OnDelete', { maxUnavailable: 2 })),
  ]),
  kind(
    'batch/v1',
    'CronJob',
    {
      spec: {
        schedule: '0 0 1 1 *',
        suspend: true,
        jobTemplate: { spec: { template: podTemplate({ restartPolicy: 'Never' }) } },
      },
    },
    [...under('spec/jobTemplate/spec/template', POD_TEMPLATE), optional('spec/concurrencyPolicy', 'Forbid', 'Replace')],
  ),
  kind('v1', 'Service', { spec: { ports: [port('http', 80)] } }, [
    slot(
      'spec',
      { ports: [port('http', 80)] },
      { type: 'ClusterIP', clusterIP: '', ports: [port('http', 80, { nodePort: null })] },
      { type: 'NodePort', ports: [port('http', 80)] },
      { type: 'LoadBalancer', externalTrafficPolicy: 'Local', ports: [port('http', 80)] },
      { type: 'ExternalName', externalName: 'db.example.com', ports: [port('http', 80)] },
    ),
    slot(
      'spec/ports',
      [port('http', 80)],
      [port('http', 8080)],
      [port(_, 80)],
      [port('http', 80, { targetPort: 'http' }), port('tls', 443)],
    ),
    optional('spec/selector', {}, { app: 'web' }, { app: 'web', track: 'stable' }),
    optional('spec/sessionAffinity', 'None', 'ClientIP'),
  ]),
  kind('v1', 'ConfigMap', {}, [
    optional('data', {}, { a: '1' }, { a: '2', b: '1' }, { a: null, b: '2' }),
    optional('binaryData', { c: 'AA==' }, { d: 'AQ==' }),
  ]),
  kind('v1', 'Secret', {}, [optional('data', {}, { a: 'MQ==' }, { a: 'Mg==', b: 'MQ==' }, { a: null, b: 'Mg==' })]),
  kind('v1', 'ServiceAccount', {}, [
    optional('automountServiceAccountToken', true, false),
    optional('imagePullSecrets', [], [{ name: 'a' }], [{ name: 'b' }, { name: 'b' }]),
  ]),
  kind(
    'v1',
    'PersistentVolumeClaim',
    { spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } } },
    [optional('spec/volumeMode', 'Filesystem'), optional('spec/selector')],
  ),
  kind('v1', 'ResourceQuota', { spec: {} }, [
    optional(
      'spec/hard',
      {},
      { 'count/a.example.com': '1' },
      { 'count/a.example.com': null, 'count/b.example.com': '2' },
    ),
  ]),
  kind(`${RBAC}/v1`, 'Role', {}, [RULES]),
  kind(`${RBAC}/v1`, 'ClusterRole', {}, [RULES], CLUSTER_SCOPED),
  kind(`${RBAC}/v1`, 'RoleBinding', { roleRef: { apiGroup: RBAC, kind: 'Role', name: 'none' } }, [
    optional('subjects', [], [{ kind: 'Group', name: 'a' }], [{ kind: 'ServiceAccount', name: 'b', apiGroup: null }]),
  ]),
  kind('networking.k8s.io/v1', 'Ingress', { spec: { defaultBackend: backend('a') } }, [
    slot(
      'spec/defaultBackend',
      backend('a'),
      { service: { name: 'a', port: { name: 'http' } } },
      { resource: { kind: 'Bucket', name: 'b' } },
    ),
    optional('spec/tls', [], [{ hosts: ['a.example.com'], secretName: null }]),
    optional('spec/rules', [], [{ http: { paths: [{ path: '/', pathType: 'Prefix', backend: backend('b') }] } }]),
  ]),
  kind('networking.k8s.io/v1', 'NetworkPolicy', { spec: { podSelector: {} } }, [
    slot('spec/podSelector', {}, { matchLabels: labels }, { matchLabels: { tier: 'db' } }),
    optional('spec/ingress', [], [{}], [{ from: [{ podSelector: {} }], ports: null }]),
  ]),
  kind('policy/v1', 'PodDisruptionBudget', { spec: { minAvailable: 1 } }, [
    slot('spec', { minAvailable: 1 }, { maxUnavailable: '50%' }, { minAvailable: null, maxUnavailable: 1 }),
    optional('spec/selector', { matchLabels: labels }, { matchLabels: { tier: 'db' } }),
  ]),
  kind(
    'autoscaling/v2',
    'HorizontalPodAutoscaler',
    { spec: { maxReplicas: 3, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'none' } } },
    [
      optional('spec/minReplicas', 2),
      optional(
        'spec/metrics',
        [],
        [{ type: 'Resource', resource: { name: 'memory', target: { type: 'Utilization', averageUtilization: 50 } } }],
      ),
    ],
  ),
  kind(
    'admissionregistration.k8s.io/v1',
    'ValidatingWebhookConfiguration',
    {},
    [
      optional(
        'webhooks',
        [],
        [webhook('a')],
        [webhook('b', { failurePolicy: 'Ignore', rules: null }), webhook('a', { timeoutSeconds: 3 })],
        [webhook('a', { clientConfig: { service: { namespace: 'none', name: 'none' } } })],
      ),
    ],
    CLUSTER_SCOPED,
  ),
  kind(`${GROUP}/v1`, 'Widget', { spec: {} }, [
    optional('spec/size', 0, 1),
    optional('spec/mode', 'Slow'),
    optional('spec/extras', [], ['a'], ['a', 'a']),
    optional('spec/tags', [], ['a'], ['a', 'b']),
    optional('spec/settings', {}, { a: '1' }, { a: null, b: '1' }),
    optional('spec/limits', {}, { cpu: '1' }, { cpu: null }, { memory: '1', disk: { size: '1' } }, { disk: {} }),
    optional('spec/source', { git: { url: 'a' } }, { image: 'a' }, { git: null, image: 'b' }),
    optional('spec/ports', [], [{ name: 'a', port: 1 }], [{ name: 'a' }, { name: 'b', port: 2 }]),
  ]),
  // Without a schema, a null is a value that the agent keeps and kubectl drops, so this kind has none.
  kind(`${GROUP}/v1`, 'Gadget', { spec: { template: podTemplate() } }, [
    slot('spec/values', _, {}, { a: { b: 1 } }, { a: {} }, { a: 'text' }, { c: [1, 1] }),
    slot('spec/template/spec/containers/0/command', _, ['run']),
    slot('spec/template/spec/hostNetwork', _, true),
  ]),
];
