import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { UNBLOCKABLE_TYPES } from '../../src/agent/fallback/fallback-object.js';
import { createProgram } from '../../src/cli/program.js';
import { generateSigningKey } from '../../src/crypto/ssh-keys.js';
import { LONGEST_HOLD_MS } from '../../src/gateway/protocol/poll.js';
import { VERSION } from '../../src/runtime/version.js';
import { run } from '../../src/sandbox/process.js';
import { tool } from '../support/tools.js';

const KEY = generateSigningKey('hub').publicKey;
const BOTH = { image: 'r.test/gitmada:1', repo: 'https://git.test/ops/fleet.git', keys: { secret: 'keys' } };
const LEAST = { hub: BOTH, agent: { ...BOTH, cluster: 'oslo', hubKeys: [KEY] } };
const GATEWAY = 'https://Gateway.test:8443/fleet/';
const NARROW = { scope: 'namespaces', namespaces: ['shop', '123'] };

let program;
beforeAll(async () => void (program = await tool('helm')), 600_000);

const helm = (role, values, ...args) =>
  run(program, [...args, `charts/gitmada-${role}`, '--namespace=ops', '--values=-'], {
    input: JSON.stringify({ ...LEAST[role], ...values }),
    env: { ...process.env, KUBECONFIG: '/dev/null' },
  });
const render = async (role, values = {}, ...args) =>
  parseAllDocuments(await helm(role, values, 'template', 'release', ...args)).flatMap((each) => each.toJS() ?? []);
const podOf = (objects, kind = 'Deployment') => objects.find((each) => each.kind === kind).spec.template.spec;
const envOf = ({ containers }) => Object.fromEntries(containers[0].env.map(({ name, value }) => [name, value]));

describe.each(['hub', 'agent'])('the chart of the %s', (role) => {
  test('passes helm lint, and has the version of the program', async () => {
    expect(await helm(role, {}, 'lint', '--strict')).toContain('0 chart(s) failed');
    const chart = parse(readFileSync(`charts/gitmada-${role}/Chart.yaml`, 'utf8'));
    expect(chart).toMatchObject({ version: VERSION, appVersion: VERSION });
  });

  test.each(['token', 'ssh', 'githubApp'])('with %s sets only real flags, and mounts each file whole', async (auth) => {
    const githubApp = { id: '1', installationId: '2', api: 'https://api.git.test' };
    const git = { auth, githubApp, username: 'u', credentialPrefix: 'p', credentialsKey: 'c', caConfigMap: 'ca' };
    const own =
      role === 'hub'
        ? { sourceSigners: [KEY], forge: 'gitea', webhook: { secret: 'hook' }, notifiers: { secret: 'chat' } }
        : {};
    const objects = await render(role, { git, hubKeys: [KEY], ...own });
    const pod = podOf(objects);
    const { options } = createProgram().commands.find((command) => command.name() === role);
    const { HOME, ...env } = envOf(pod);
    expect(options.map(({ envVar }) => envVar)).toEqual(expect.arrayContaining(Object.keys(env)));

    const { volumeMounts } = pod.containers[0];
    expect(volumeMounts.map(({ name }) => name)).toEqual(pod.volumes.map(({ name }) => name));
    for (const path of [HOME, ...Object.values(env)].filter((value) => value.startsWith('/')))
      expect(volumeMounts.map(({ mountPath }) => mountPath)).toContain(path.replace(/^(\/etc\/gitmada\/.*)\/.*/, '$1'));
    expect(JSON.stringify(objects)).not.toMatch(/subPath|"kind":"Secret"/);
  });

  test("takes Azure's clone URL, whose user is the organization", async () => {
    const repo = 'https://my-org@dev.azure.com/my-org/My%20Project/_git/fleet';
    expect(envOf(podOf(await render(role, { repo }))).GITMADA_REPO).toBe(repo);
  });

  test('passes on the committer', async () => {
    const env = envOf(podOf(await render(role, { committer: { name: 'Fleet Bot', email: 'bot@example.com' } })));
    expect(env).toMatchObject({ GITMADA_COMMITTER_NAME: 'Fleet Bot', GITMADA_COMMITTER_EMAIL: 'bot@example.com' });
  });

  test('leaves the user and groups to OpenShift, unless others were chosen, and names them elsewhere', async () => {
    const contexts = async (values, ...args) =>
      (await render(role, values, ...args)).flatMap(({ spec }) => spec?.template?.spec.securityContext ?? []);
    const openShift = '--api-versions=security.openshift.io/v1';
    const restricted = { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } };
    const each = (context) => Array(role === 'agent' ? 2 : 1).fill({ ...restricted, ...context });
    expect(await contexts({}, openShift)).toEqual(each({}));
    const chosen = { runAsUser: 1000680000, fsGroup: 1000680000 };
    expect(await contexts({ podSecurityContext: chosen }, openShift)).toEqual(each(chosen));
    expect(await contexts({})).toEqual(each({ runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 }));
  });

  test('stops an old pod only once a new one has stayed ready', async () => {
    const specOf = async (values) => (await render(role, values)).find(({ kind }) => kind === 'Deployment').spec;
    const strategy = { type: 'RollingUpdate', rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } };
    expect(await specOf({ minReadySeconds: null })).toMatchObject({ strategy, minReadySeconds: 30 });
    expect(await specOf({ minReadySeconds: 0 })).toMatchObject({ strategy, minReadySeconds: 0 });
  });

  test('has a read-only pod with probes and a limit, whose variables stay text', async () => {
    const pod = podOf(await render(role, { git: { username: '$(HOME) "x"\n' } }));
    expect(pod.securityContext.runAsNonRoot).toBe(true);
    expect(pod.containers[0]).toMatchObject({
      securityContext: { readOnlyRootFilesystem: true },
      resources: { limits: { memory: expect.any(String) } },
      livenessProbe: { httpGet: { path: '/healthz' } },
      readinessProbe: { httpGet: { path: '/readyz' } },
    });
    expect(envOf(pod).GITMADA_USERNAME).toBe('$$(HOME) "x"\n');
  });
});

test("the agent takes a gateway's URL that has no path", async () => {
  const repo = 'https://gateway.example.com';
  expect(envOf(podOf(await render('agent', { repo, git: { auth: 'none' } }))).GITMADA_REPO).toBe(repo);
});

test.each([
  ['hub', { keys: { secret: '' } }, /keys.secret/],
  ['hub', { image: '' }, /image/],
  ['hub', { repo: 'https://user:token@git.test/fleet.git' }, /repo/],
  ['hub', { repo: `https://${'a'.repeat(52)}@dev.azure.com/org/project/_git/fleet` }, /repo/],
  ['agent', { repo: 'https://user:token@gateway.test' }, /repo/],
  ['hub', { replica: 3 }, /replica/],
  ['hub', { git: { auth: 'githubApp' } }, /git.githubApp.id/],
  ['hub', { gateway: { url: 'gateway.test' } }, /gateway.url/],
  ['hub', { gateway: { ingress: { enabled: true } } }, /no effect without gateway.url/],
  ['hub', { gateway: { url: GATEWAY, port: 8080 } }, /are the same/],
  ['hub', { gateway: { url: GATEWAY, tlsSecret: 'tls', ingress: { enabled: true } } }, /TLS at the Ingress/],
  ['hub', { gateway: { url: 'https://127.0.0.1', ingress: { enabled: true } } }, /needs a DNS name/],
  ['agent', { keys: { secret: '' } }, /keys.secret/],
  ['agent', { hubKeys: [] }, /hubKeys/],
  ['agent', { hubKeys: ['ssh-rsa AAAA'] }, /hubKeys/],
  ['agent', { cluster: 'Oslo' }, /cluster/],
  ['agent', { git: { token: 'inline' } }, /token/],
  ['agent', { rbac: { scope: 'namespaces' } }, /rbac.namespaces/],
  ['agent', { rbac: { namespaces: ['shop'] } }, /no effect/],
  ['agent', { rbac: { ...NARROW, namespaces: ['ops'] } }, /own namespace/],
  ['agent', { rbac: { ...NARROW, kinds: [{ apiGroups: [''], resources: ['*'] }] } }, /resources/],
])('the chart of the %s refuses %j', (role, values, message) => expect(render(role, values)).rejects.toThrow(message));

test('the hub has two replicas, a disruption budget and no access to its cluster', async () => {
  const objects = await render('hub');
  expect(objects.map(({ kind }) => kind).sort()).toEqual(['ConfigMap', 'Deployment', 'PodDisruptionBudget', 'Service']);
  expect(objects.find(({ kind }) => kind === 'Deployment').spec.replicas).toBe(2);
  expect(podOf(objects).automountServiceAccountToken).toBe(false);
});

test("a gateway's Ingress reaches only the gateway's port, with room for the largest report and the longest poll", async () => {
  const annotations = { 'cert-manager.io/cluster-issuer': 'acme', 'haproxy.org/timeout-server': '' };
  const ingress = { enabled: true, className: 'nginx', tlsSecret: 'tls', annotations };
  const objects = await render('hub', { gateway: { url: GATEWAY, ingress } });
  const { metadata, spec } = objects.find(({ kind }) => kind === 'Ingress');
  const backend = { service: { name: 'release-gateway', port: { name: 'http' } } };
  expect(spec).toEqual({
    ingressClassName: 'nginx',
    tls: [{ hosts: ['gateway.test'], secretName: 'tls' }],
    rules: [{ host: 'gateway.test', http: { paths: [{ path: '/fleet', pathType: 'Prefix', backend }] } }],
  });
  const service = objects.find((each) => each.kind === 'Service' && each.metadata.name === 'release-gateway');
  expect(service.spec.ports).toEqual([{ name: 'http', port: 80, targetPort: 'gateway' }]);
  const nginx = (name) => parseInt(metadata.annotations[`nginx.ingress.kubernetes.io/${name}`]);
  expect(nginx('proxy-body-size') * 2 ** 20).toBeGreaterThan(16 * 2 ** 20);
  expect(nginx('proxy-read-timeout') * 1000).toBeGreaterThan(LONGEST_HOLD_MS);
  expect(metadata.annotations['cert-manager.io/cluster-issuer']).toBe('acme');
  expect(Object.keys(metadata.annotations)).not.toContain('haproxy.org/timeout-server');
});

test('a hub with a gateway may use one Lease, and can do TLS itself', async () => {
  const gateway = { url: GATEWAY, tlsSecret: 'tls', port: null, ingress: null, service: { type: 'LoadBalancer' } };
  const objects = await render('hub', { gateway, serviceAccountName: 'kms' });
  const of = (wanted) => objects.filter(({ kind }) => kind === wanted);
  expect([...of('ServiceAccount'), ...of('ClusterRole'), ...of('Ingress')]).toEqual([]);
  expect(of('Role')[0].rules).toMatchObject([{ resources: ['leases'], resourceNames: ['release'] }]);
  expect(of('RoleBinding')[0].subjects).toEqual([{ kind: 'ServiceAccount', name: 'kms', namespace: 'ops' }]);
  const exposed = of('Service').flatMap(({ spec }) => (spec.type === 'LoadBalancer' ? spec.ports : []));
  expect(exposed).toEqual([{ name: 'https', port: 443, targetPort: 'gateway' }]);
  const pod = podOf(objects);
  // Without the older field, the API server restores the name after the gateway is turned off.
  expect(pod).toMatchObject({ serviceAccountName: 'kms', serviceAccount: 'kms', automountServiceAccountToken: true });
  expect(pod.volumes.at(-1)).toMatchObject({ name: 'tls', secret: { secretName: 'tls' } });
  const { HOME: _, ...env } = envOf(pod);
  expect(env).toMatchObject({ GITMADA_GATEWAY: '0.0.0.0:8443', GITMADA_LEASE: 'ops/release' });
});

test('a narrowed agent only reads outside its namespaces, and reads no Secret there unless asked', async () => {
  const wide = async (rbac) =>
    (await render('agent', { rbac })).flatMap(({ kind, rules }) => (kind === 'ClusterRole' ? rules : []));
  const rules = await wide(NARROW);
  expect(new Set(rules.flatMap(({ verbs }) => verbs))).toEqual(new Set(['get', 'list', 'watch']));
  expect(rules.flatMap(({ resources }) => resources)).not.toContain('secrets');
  expect((await wide({ ...NARROW, watchSecrets: true })).flatMap(({ resources }) => resources)).toContain('secrets');
});

test.each([
  [{}, 0, undefined],
  [{ enabled: true }, 1, 'release'],
  [{ existingClaim: 'mine' }, 0, 'mine'],
])("the agent's state with %j", async (persistence, claims, claimName) => {
  const objects = await render('agent', { persistence });
  expect(objects.filter(({ kind }) => kind === 'PersistentVolumeClaim')).toHaveLength(claims);
  expect(podOf(objects).volumes.at(-1).persistentVolumeClaim?.claimName).toBe(claimName);
  expect(podOf(objects).affinity?.podAffinity !== undefined).toBe(claimName !== undefined);
});

test("a pod with a state volume prefers the old pod's node, and keeps the user's affinity", async () => {
  const preferred = 'preferredDuringSchedulingIgnoredDuringExecution';
  const own = { weight: 1, podAffinityTerm: { topologyKey: 'zone' } };
  const affinity = { nodeAffinity: { [preferred]: [] }, podAffinity: { [preferred]: [own] } };
  const objects = await render('agent', { affinity, persistence: { enabled: true } });
  const { selector } = objects.find(({ kind }) => kind === 'Deployment').spec;
  const added = { weight: 100, podAffinityTerm: { topologyKey: 'kubernetes.io/hostname', labelSelector: selector } };
  expect(podOf(objects).affinity).toEqual({ ...affinity, podAffinity: { [preferred]: [own, added] } });
  expect(podOf(objects, 'Job').affinity).toEqual(affinity);
});

test("new hub keys leave the old agent pod's ConfigMap as it is", async () => {
  const mounted = async (hubKeys) => {
    const objects = await render('agent', { hubKeys });
    const { metadata, data } = objects.find(({ kind }) => kind === 'ConfigMap');
    expect(podOf(objects).volumes).toContainEqual({ name: 'trust', configMap: { name: metadata.name } });
    expect([data['hub-keys'], metadata.annotations]).toEqual([hubKeys[0], { 'helm.sh/resource-policy': 'keep' }]);
    return metadata.name;
  };
  expect(await mounted([generateSigningKey('next').publicKey])).not.toBe(await mounted([KEY]));
});

test('both charts build their pods from the same text', () => {
  const [hub, agent] = ['hub', 'agent'].map((role) =>
    readFileSync(`charts/gitmada-${role}/templates/_pod.tpl`, 'utf8'),
  );
  expect(hub).toBe(agent);
});

test.each([{}, NARROW])("the detach hook may read the agent's fallback objects, with rbac %j", async (rbac) => {
  const rules = (await render('agent', { rbac })).flatMap(({ metadata, rules = [] }) =>
    metadata.name.endsWith('-detach') ? rules : [],
  );
  const mayGet = (resource, name) =>
    rules.some(
      ({ resources, verbs, resourceNames = [name] }) =>
        resources.includes(resource) && verbs.includes('get') && resourceNames.includes(name),
    );
  for (const resource of [...UNBLOCKABLE_TYPES.map(({ plural }) => plural), 'leases'])
    expect([mayGet(resource, 'gitmada-lock.ops'), mayGet(resource, 'gitmada-records.ops')]).toEqual([true, true]);
  expect(mayGet('configmaps', 'gitmada-accepted')).toBe(true);
});
