import { configMap, namespace } from '../../support/manifests.js';

const TEAMS = 10;
const APPS_PER_TEAM = 16;
const RBAC = 'rbac.authorization.k8s.io';

/** Every object of the workload has this label, so that watches can select them. */
export const LABEL = 'bench.example.com/team';

/** The objects of ten teams, by team. At full size each has 100: 16 apps of six objects, and four shared objects. */
export function workload(scale: number): Map<string, any[]> {
  const apps = Math.max(1, Math.round(APPS_PER_TEAM * scale));
  const teams = Array.from({ length: TEAMS }, (_, index) => `team-${index}`);
  return new Map(
    teams.map((team) => [
      team,
      [...shared(team), ...Array.from({ length: apps }, (_, index) => app(team, `app-${index}`)).flat()],
    ]),
  );
}

const object = (apiVersion: string, kind: string, team: string, name: string, fields: object) => ({
  apiVersion,
  kind,
  metadata: { name, namespace: team, labels: { [LABEL]: team } },
  ...fields,
});

function shared(team: string) {
  const pod = { restartPolicy: 'Never', containers: [{ name: 'main', image: 'registry.example.com/cleanup:2' }] };
  return [
    namespace(team, { labels: { [LABEL]: team } }),
    object(`${RBAC}/v1`, 'Role', team, 'reader', {
      rules: [{ apiGroups: [''], resources: ['configmaps', 'services'], verbs: ['get', 'list', 'watch'] }],
    }),
    object(`${RBAC}/v1`, 'RoleBinding', team, 'reader', {
      roleRef: { apiGroup: RBAC, kind: 'Role', name: 'reader' },
      subjects: [{ apiGroup: RBAC, kind: 'Group', name: team }],
    }),
    object('batch/v1', 'CronJob', team, 'cleanup', {
      spec: { schedule: '0 3 * * *', suspend: true, jobTemplate: { spec: { template: { spec: pod } } } },
    }),
  ];
}

/** The Deployment has no replicas, because running pods costs the same whichever tool applied it. */
function app(team: string, name: string) {
  const labels = { app: name };
  const container = {
    name: 'main',
    image: `registry.example.com/${team}/${name}:1`,
    ports: [{ containerPort: 8080 }],
    envFrom: [{ configMapRef: { name } }, { secretRef: { name } }],
    resources: { requests: { cpu: '100m', memory: '128Mi' } },
    readinessProbe: { httpGet: { path: '/ready', port: 8080 } },
  };
  const template = { metadata: { labels }, spec: { serviceAccountName: name, containers: [container] } };
  const settings = { LEVEL: 'info', NOTE: `Settings of ${name} in ${team}. `.repeat(6).trim() };
  return [
    object('v1', 'ServiceAccount', team, name, {}),
    configMap(name, settings, { namespace: team, labels: { [LABEL]: team } }),
    object('v1', 'Secret', team, name, { data: { TOKEN: Buffer.from(`${team}/${name}`).toString('base64') } }),
    object('v1', 'Service', team, name, { spec: { selector: labels, ports: [{ port: 80, targetPort: 8080 }] } }),
    object('apps/v1', 'Deployment', team, name, { spec: { replicas: 0, selector: { matchLabels: labels }, template } }),
    object('networking.k8s.io/v1', 'NetworkPolicy', team, name, {
      spec: {
        podSelector: { matchLabels: labels },
        ingress: [{ from: [{ podSelector: { matchLabels: { app: 'gateway' } } }], ports: [{ port: 8080 }] }],
      },
    }),
  ];
}

export function collectionOf({ apiVersion, kind }, inNamespace?: string): string {
  const root = apiVersion.includes('/') ? 'apis' : 'api';
  const plural = `${kind.toLowerCase().replace(/y$/, 'ie')}s`;
  return `/${root}/${apiVersion}/${inNamespace ? `namespaces/${inNamespace}/` : ''}${plural}`;
}

export const pathOf = (manifest) => `${collectionOf(manifest, manifest.metadata.namespace)}/${manifest.metadata.name}`;

/** Whether the live value has all that was asked for. The server and the appliers add fields of their own. */
export function fulfils(live, asked): boolean {
  if (typeof asked !== 'object') return live === asked;
  if (Array.isArray(asked) && live?.length !== asked.length) return false;
  return Object.entries(asked).every(([key, value]) => fulfils(live?.[key], value));
}
