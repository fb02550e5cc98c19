import { ANNOTATIONS } from '../../../src/api/kubernetes/well-known.js';
import { generateSigningKey, parseSigningKey } from '../../../src/crypto/ssh-keys.js';
import { cluster, clusterPolicy, namespace, yamlOf } from '../../support/manifests.js';

const PER_NAMESPACE = 100;
const OVERRIDDEN = { site: 'specific' };

export const clusterName = (index) => `site-${String(index).padStart(5, '0')}`;

const KINDS = [
  (name, revision) => ({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    spec: {
      replicas: 1,
      selector: { matchLabels: { app: name } },
      template: {
        metadata: { labels: { app: name } },
        spec: {
          containers: [
            {
              name: 'main',
              image: `registry.example.com/${name}:1.${revision}.0`,
              ports: [{ name: 'http', containerPort: 8080 }],
              env: [{ name: 'LOG_LEVEL', value: 'info' }],
              resources: { requests: { cpu: '10m', memory: '16Mi' } },
            },
          ],
        },
      },
    },
  }),
  (name, revision) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    data: { 'app.properties': `name=${name}\nrevision=${revision}\n${'pool.size=16\n'.repeat(12)}` },
  }),
  (name) => ({
    apiVersion: 'v1',
    kind: 'Service',
    spec: { selector: { app: name }, ports: [{ name: 'http', port: 80, targetPort: 'http' }] },
  }),
  () => ({ apiVersion: 'v1', kind: 'ServiceAccount', automountServiceAccountToken: false }),
  (name) => ({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'Role',
    rules: [{ apiGroups: [''], resources: ['configmaps'], resourceNames: [name], verbs: ['get', 'watch'] }],
  }),
];

/** Overrides one resource in twenty, one of each kind in each namespace, so that no two clusters share a git tree. */
export const isOverridden = (index) => index % 20 === (Math.floor(index / 20) % KINDS.length) + 5;

/** Every hundredth resource is the Namespace of the next 99. `revision` changes the Deployments and ConfigMaps. */
export function resource(index, revision = 0) {
  const team = `team-${Math.floor(index / PER_NAMESPACE)}`;
  if (index % PER_NAMESPACE === 0) return namespace(team);
  const name = `app-${index}`;
  const labels = { app: name, ...(isOverridden(index) && OVERRIDDEN) };
  return { ...KINDS[index % KINDS.length](name, revision), metadata: { name, namespace: team, labels } };
}

export const resourceFile = (index, revision = 0): [string, string] => [
  `apps/${Math.floor(index / PER_NAMESPACE)}/${index}.yaml`,
  yamlOf(resource(index, revision)),
];

/** A Cluster with an agent key of its own. */
export function site(index, more = {}) {
  const name = clusterName(index);
  const { publicKey, privateText } = generateSigningKey(name);
  const annotations = { [ANNOTATIONS.agentKeys]: publicKey, ...more };
  const manifest = cluster(name, { labels: { tier: 'edge' }, region: `region-${index % 10}`, annotations });
  const file: [string, string] = [`clusters/${name}.yaml`, yamlOf(manifest)];
  return { name, privateText, key: parseSigningKey(privateText), file };
}

const perCluster = {
  apiVersion: 'policy.karmada.io/v1alpha1',
  kind: 'ClusterOverridePolicy',
  metadata: { name: 'site', annotations: { [ANNOTATIONS.substitute]: 'true' } },
  spec: {
    resourceSelectors: [{ apiVersion: '*', kind: '*', labelSelector: { matchLabels: OVERRIDDEN } }],
    overrideRules: [{ overriders: { labelsOverrider: [{ operator: 'add', value: { site: '${cluster.name}' } }] } }],
  },
};

export const upTo = (count) => Array.from({ length: count }, (_, index) => index);

/** Every resource on every cluster, a file each. */
export function fleetSource({ clusters, resources }) {
  const sites = upTo(clusters).map((index) => site(index));
  const files = new Map([
    ['policies.yaml', yamlOf(clusterPolicy('everywhere'), perCluster)],
    ...sites.map(({ file }) => file),
    ...upTo(resources).map((index) => resourceFile(index)),
  ]);
  return { sites, files };
}
