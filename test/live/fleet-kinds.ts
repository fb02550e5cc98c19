const POD = 'containers: [{ name: main, image: "app:1" }]';
const template = (name, extra = '') => `template: { metadata: { labels: { app: ${name} } }, spec: { ${extra}${POD} } }`;
const workload = (name) => `selector: { matchLabels: { app: ${name} } }, ${template(name)}`;
const object = (apiVersion, kind, metadata, body) =>
  `apiVersion: ${apiVersion}\nkind: ${kind}\nmetadata: { ${metadata} }\n${body.trim()}\n`;
const namespaced = (apiVersion, kind, body) => object(apiVersion, kind, 'name: sample, namespace: kinds', body);
const clusterWide = (apiVersion, kind, body, name = 'sample') =>
  object(apiVersion, kind, `name: ${name}, labels: { scope: cluster }`, body);
const RBAC = 'rbac.authorization.k8s.io';
const ADMISSION = 'admissionregistration.k8s.io/v1';
const RULES = 'rules: [{ apiGroups: [""], resources: [pods], verbs: [get, list] }]';
const grant = (kind) => `roleRef: { apiGroup: ${RBAC}, kind: ${kind}, name: sample }
subjects: [{ kind: ServiceAccount, name: sample, namespace: kinds }]`;
const ABSENT = '{ apiGroups: [absent.example.com], apiVersions: [v1], operations: [CREATE], resources: [things] }';
const WEBHOOKS = `webhooks:
  - name: sample.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: { service: { name: sample, namespace: kinds } }
    rules: [${ABSENT}]`;

/** One file as a person would write it, full of what YAML libraries and typed clients get wrong. */
export const MANY_KINDS = [
  object('v1', 'Namespace', 'name: kinds', ''),
  namespaced('v1', 'ServiceAccount', 'automountServiceAccountToken: no'),
  namespaced(
    'v1',
    'ConfigMap',
    `
data:
  answer: "yes"
  mode: "0644"
  date: 2024-01-02
  time: 12:30:45
  empty: ""
  text: |
    Zoë ☃
      indented
binaryData: { bytes: AAEC/w== }`,
  ),
  namespaced('v1', 'Secret', 'stringData: { word: "off" }\ndata: { other: b24= }'),
  namespaced(
    'v1',
    'Service',
    'spec: { clusterIP: None, selector: { app: a }, ports: [{ name: a, port: 80, targetPort: http }, { name: b, port: 53, protocol: UDP }] }',
  ),
  namespaced(
    'v1',
    'LimitRange',
    'spec: { limits: [{ type: PersistentVolumeClaim, max: { storage: 1.5Gi }, min: { storage: 1e3 } }] }',
  ),
  namespaced('v1', 'ResourceQuota', 'spec: { hard: { services.nodeports: 0, requests.storage: 1024Gi } }'),
  namespaced(
    'v1',
    'PersistentVolumeClaim',
    'spec: { storageClassName: "", accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }',
  ),
  clusterWide(
    'v1',
    'PersistentVolume',
    'spec: { storageClassName: sample, capacity: { storage: 2Gi }, accessModes: [ReadOnlyMany], hostPath: { path: /data } }',
  ),
  namespaced('v1', 'PodTemplate', template('pod')),
  // Without a label of its own the server would copy its template's, but not once the ownership label is there.
  object(
    'v1',
    'ReplicationController',
    'name: sample, namespace: kinds',
    `spec: { replicas: 0, ${template('controller')} }`,
  ),
  namespaced(
    'apps/v1',
    'Deployment',
    `
spec:
  replicas: 1
  strategy: { rollingUpdate: { maxSurge: 50%, maxUnavailable: 0 } }
  selector: { matchLabels: &labels { app: deployment } }
  template:
    metadata: { labels: *labels }
    spec:
      enableServiceLinks: yes
      volumes:
        - name: config
          configMap:
            name: sample
            defaultMode: 0644
        - { name: scratch, emptyDir: {} }
      containers:
        - name: main
          image: app:1
          env: [{ name: DEBUG, value: "on" }]
          resources: { requests: { cpu: 0.1, memory: 64Mi } }
          readinessProbe: { exec: { command: ["true"] } }`,
  ),
  namespaced('apps/v1', 'StatefulSet', `spec: { replicas: 1, serviceName: sample, ${workload('stateful')} }`),
  namespaced('apps/v1', 'DaemonSet', `spec: { ${workload('daemon')} }`),
  namespaced('apps/v1', 'ReplicaSet', `spec: { replicas: 0, ${workload('replicas')} }`),
  namespaced(
    'batch/v1',
    'CronJob',
    `spec: { schedule: 0 3 * * *, suspend: on, jobTemplate: { spec: { ${template('cron', 'restartPolicy: Never, ')} } } }`,
  ),
  namespaced(
    'autoscaling/v2',
    'HorizontalPodAutoscaler',
    'spec: { maxReplicas: 3, scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: absent } }',
  ),
  namespaced('policy/v1', 'PodDisruptionBudget', 'spec: { minAvailable: 50%, selector: {} }'),
  namespaced(
    'networking.k8s.io/v1',
    'NetworkPolicy',
    `
spec:
  podSelector: {}
  ingress:
    - from:
        - namespaceSelector: {}
        - ipBlock: { cidr: 10.0.0.0/8, except: [10.1.0.0/16] }
      ports: [{ port: 80, endPort: 90 }, { port: http }]
  egress: [{}]`,
  ),
  namespaced(
    'networking.k8s.io/v1',
    'Ingress',
    'spec: { defaultBackend: { service: { name: sample, port: { number: 80 } } } }',
  ),
  clusterWide('networking.k8s.io/v1', 'IngressClass', 'spec: { controller: example.com/ingress }'),
  namespaced(
    'discovery.k8s.io/v1',
    'EndpointSlice',
    'addressType: IPv4\nendpoints: [{ addresses: [10.2.3.4], conditions: { ready: y } }]',
  ),
  namespaced(`${RBAC}/v1`, 'Role', RULES),
  namespaced(`${RBAC}/v1`, 'RoleBinding', grant('Role')),
  clusterWide(`${RBAC}/v1`, 'ClusterRole', RULES),
  clusterWide(`${RBAC}/v1`, 'ClusterRoleBinding', grant('ClusterRole'), '"sample:Readers"'),
  clusterWide('scheduling.k8s.io/v1', 'PriorityClass', 'value: 1_000'),
  clusterWide('storage.k8s.io/v1', 'StorageClass', 'provisioner: example.com/disk\nparameters: { encrypted: "true" }'),
  clusterWide('node.k8s.io/v1', 'RuntimeClass', 'handler: runsc'),
  clusterWide(ADMISSION, 'ValidatingWebhookConfiguration', WEBHOOKS),
  clusterWide(ADMISSION, 'MutatingWebhookConfiguration', WEBHOOKS),
  // This object comes before its CRD on purpose.
  namespaced(
    'example.com/v1',
    'Gadget',
    `
spec:
  big: 9007199254740993
  bare: yes
  quoted: "yes"
  octal: 0644
  hex: 0x1F
  ratio: 0.25
  nothing: { list: [], map: {} }
  base: &base { from: here, default: 1 }
  merged: { <<: *base, default: 2 }`,
  ),
  clusterWide(
    'apiextensions.k8s.io/v1',
    'CustomResourceDefinition',
    `
spec:
  group: example.com
  scope: Namespaced
  names: { kind: Gadget, plural: gadgets }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                big: { type: integer, format: int64 }
                size: { type: string, enum: [small, large], default: small }
                port: { x-kubernetes-int-or-string: true }`,
    'gadgets.example.com',
  ),
].join('---\n');
