// Ordinary edits that server-side apply alone gets wrong. apply-differential.test.ts covers their combinations.
import { rootCertificates } from 'node:tls';
import { describe, expect, it, vi } from 'vitest';
import { dryRun, formatChanges } from '../../src/agent/dry-run/dry-run.js';
import { KubeError } from '../../src/kube/errors.js';
import { type AgentRig, until, useCluster, work } from './agent-rig.js';

const rig = useCluster();
const RBAC = 'rbac.authorization.k8s.io/v1';
const adopting = (manifest: object) => work(manifest, { conflictResolution: 'Overwrite' });
const podOf = (deployment: any) => deployment.spec.template.spec;
const preview = async (r: AgentRig) => formatChanges(await dryRun(r.options(), new AbortController().signal));

function web(r: AgentRig, { spec = {}, pod = {}, container = {} }: any = {}) {
  const deployment = r.deployment('web', { replicas: 0, ...spec });
  Object.assign(podOf(deployment).containers[0], container);
  Object.assign(podOf(deployment), pod);
  return deployment;
}

function patchAs(r: AgentRig, manager: string, manifest: any, patch: object) {
  const args = ['patch', manifest.kind, manifest.metadata.name, '-n', r.ns, `--field-manager=${manager}`];
  return r.member.kubectl([...args, '-p', JSON.stringify(patch)]);
}
const inPod = (spec: object) => ({ spec: { template: { spec } } });

describe('what kubectl takes', () => {
  it('drops a default that excludes the new value, and nothing beside it', async () => {
    const r = rig('defaults');
    await r.sync([web(r)]);
    await patchAs(r, 'tuner', web(r), { spec: { minReadySeconds: 7 } });
    await r.publish([web(r, { spec: { strategy: { type: 'Recreate' } } })]);
    expect(await preview(r)).toContain('- spec.strategy.rollingUpdate.maxSurge');
    expect(await r.once()).toEqual([]);
    const { spec, metadata } = await r.get(web(r));
    expect(spec.strategy).toEqual({ type: 'Recreate' });
    expect(spec.minReadySeconds).toBe(7);
    expect(metadata.managedFields.filter(({ manager }) => manager === 'gitmada')).toMatchObject([
      { operation: 'Apply' },
    ]);

    const writes = await r.recordWrites();
    await r.sync([web(r, { spec: { strategy: { type: 'Recreate' } }, container: { image: 'app:2' } })]);
    expect((await writes()).filter(({ objectRef }) => objectRef?.name === 'web')).toHaveLength(1);
  });

  it('removes a part that the manifest drops, if what others have added to it cannot stand alone', async () => {
    const r = rig('dropped');
    const crd = r.crd();
    const webhook = { conversionReviewVersions: ['v1'], clientConfig: { url: 'https://127.0.0.1:1/' } };
    const before = web(r, {
      spec: { strategy: { rollingUpdate: { maxSurge: 2 } } },
      pod: { volumes: [{ name: 'data', configMap: { name: 'data' } }] },
      container: { livenessProbe: { tcpSocket: { port: 80 } } },
    });
    await r.sync([before, { ...crd, spec: { ...crd.spec, conversion: { strategy: 'Webhook', webhook } } }]);
    const caBundle = btoa(rootCertificates[0]);
    await r.patch(crd, { spec: { conversion: { webhook: { clientConfig: { caBundle } } } } });
    await patchAs(r, 'kubectl-edit', before, { spec: { strategy: { rollingUpdate: { maxUnavailable: 3 } } } });
    const tuned = { name: 'app', livenessProbe: { timeoutSeconds: 9 }, env: [{ name: 'HASH', value: '1' }] };
    const optional = { name: 'data', configMap: { optional: true } };
    await patchAs(r, 'tuner', before, inPod({ containers: [tuned], volumes: [optional] }));

    const volumes = [{ name: 'data', emptyDir: {} }];
    await r.sync([web(r, { spec: { strategy: { type: 'Recreate' } }, pod: { volumes } }), crd]);
    const after = await r.get(before);
    expect(after.spec.strategy).toEqual({ type: 'Recreate' });
    expect(podOf(after).volumes).toEqual(volumes);
    expect(podOf(after).containers[0].livenessProbe).toBeUndefined();
    expect(podOf(after).containers[0].env).toEqual(tuned.env);
    expect((await r.get(crd)).spec.conversion).toEqual({ strategy: 'None' });
  });

  it('reads an empty protocol or volumeName as no value', async () => {
    const r = rig('empty');
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } }, volumeName: '' };
    const claim = r.object('v1', 'PersistentVolumeClaim', 'data', { spec });
    const withPort = (name: string) => web(r, { container: { ports: [{ name, containerPort: 80, protocol: '' }] } });
    await r.sync([claim, withPort('old')]);
    await r.patch(claim, { spec: { volumeName: 'bound' } });
    await r.sync([claim, withPort('new')]);
    expect((await r.get(claim)).spec.volumeName).toBe('bound');
    expect(podOf(await r.get(web(r))).containers[0].ports).toMatchObject([{ name: 'new' }]);
  });

  it('creates and patches where an aggregated API server has no server-side apply', async () => {
    const r = rig('unsupported');
    const apply = () => Promise.reject(new KubeError(415, 'UnsupportedMediaType', 'Unsupported Media Type'));
    for (const data of [{ a: '1', b: '1' }, { a: '2' }]) {
      await r.sync([r.configMap('settings', data)], {}, { kube: { ...r.kube, apply } });
      expect((await r.get(r.configMap('settings'))).data).toEqual(data);
    }
  });

  it("reads null as no value, but keeps one that a custom kind's schema allows", async () => {
    const r = rig('nulls');
    const crd = r.crd();
    const values = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
    const spec = { type: 'object', properties: { extras: { type: 'array', items: { type: 'string' } }, values } };
    crd.spec.versions[0].schema = { openAPIV3Schema: { type: 'object', properties: { spec } } };
    const widget = { ...r.widget('w'), spec: { extras: null, unknown: null, values: { extras: null } } };
    const resources = { requests: { cpu: '10m' }, limits: { cpu: null, memory: '64Mi' } };
    await r.sync([crd, widget, web(r, { container: { resources } })]);
    expect((await r.get(widget)).spec).toEqual({ values: { extras: null } });
    expect(podOf(await r.get(web(r))).containers[0].resources.limits).toEqual({ memory: '64Mi' });
  });

  it('keeps both names of a port, lets the last variable win, and still repairs drift', async () => {
    const r = rig('duplicates');
    const ports = ['http', 'metrics'].map((name) => ({ name, containerPort: 80, protocol: 'TCP' }));
    const env = ['default', 'mine'].map((value) => ({ name: 'MODE', value }));
    await r.sync([web(r, { container: { ports, env } })]);
    await r.member.kubectl(['set', 'image', '-n', r.ns, 'deployment/web', 'app=other:1']);
    expect(await r.once()).toEqual([]);
    expect(podOf(await r.get(web(r))).containers).toMatchObject([{ image: 'app:1', ports, env: [env[1]] }]);
  });

  it('removes a list with duplicate keys, after a restore left it with no owner and another edit came first', async () => {
    const r = rig('restored-owners');
    const imagePullSecrets = [{ name: 'a' }, { name: 'a' }];
    const hostAliases = ['a', 'b'].map((name) => ({ ip: '127.0.0.2', hostnames: [name] }));
    await r.sync([web(r, { pod: { imagePullSecrets } })]);
    const { managedFields } = (await r.get(web(r))).metadata;
    await r.sync([web(r, { pod: { imagePullSecrets, hostAliases } })]);
    await r.member.request('PATCH', `/apis/apps/v1/namespaces/${r.ns}/deployments/web`, {
      metadata: { managedFields },
    });
    await r.sync([web(r, { pod: { imagePullSecrets, hostAliases, nodeSelector: { disk: 'ssd' } } })]);
    await r.sync([web(r, { pod: { imagePullSecrets } })]);
    expect(podOf(await r.get(web(r))).hostAliases).toBeUndefined();
  });

  it('restores a port whose number was edited, and keeps the address', async () => {
    const r = rig('keys');
    const service = r.object('v1', 'Service', 'web', { spec: { ports: [{ name: 'http', port: 80 }] } });
    await r.sync([service]);
    const before = (await r.get(service)).spec;
    await r.patch(service, { spec: { ports: [{ name: 'http', port: 8080 }] } });
    expect(await r.once()).toEqual([]);
    expect((await r.get(service)).spec).toEqual(before);
  });

  it('goes back to the default ServiceAccount when the manifest stops naming one', async () => {
    const r = rig('account');
    await r.sync([web(r, { pod: { serviceAccountName: 'admin' } })]);
    await r.sync([web(r)]);
    expect(podOf(await r.get(web(r))).serviceAccountName).toBeUndefined();
  });

  it("reports an invalid manifest in the same words each time, and keeps a controller's sidecar", async () => {
    const r = rig('refused');
    const pod = { volumes: [{ name: 'logs', emptyDir: {} }] };
    await r.sync([web(r, { pod })]);
    const sidecar = { name: 'shipper', image: 'shipper:1', volumeMounts: [{ name: 'logs', mountPath: '/logs' }] };
    await patchAs(r, 'injector', web(r), inPod({ containers: [sidecar] }));
    const before = (await r.get(web(r))).spec;
    const mistakes = [
      [web(r), /Not found: "logs"/],
      [web(r, { pod, container: { imagee: 'x', portz: [] } }), /imagee.*portz/],
      [web(r, { pod, container: { env: [{ name: 'A', value: 1 }] } }), /expected string/],
    ];
    for (const [manifest, words] of mistakes) {
      await r.publish([manifest]);
      const failures = await r.once();
      expect(failures).toEqual([expect.stringMatching(words)]);
      await r.patch(manifest, { metadata: { labels: { touched: words.source.slice(0, 3) } } });
      expect(await r.once()).toEqual(failures);
    }
    expect((await r.get(web(r))).spec).toEqual(before);
  });
});

describe('hand additions', () => {
  it("are removed from a pod template and from RBAC, while a restart and a controller's fields stay", async () => {
    const r = rig('added');
    const role = r.object(RBAC, 'Role', 'empty');
    await r.sync([web(r), role]);
    await r.member.kubectl(['rollout', 'restart', '-n', r.ns, 'deployment/web']);
    await patchAs(r, 'reloader', web(r), inPod({ containers: [{ name: 'app', env: [{ name: 'HASH', value: '1' }] }] }));
    const { template } = (await r.get(web(r))).spec;
    const writes = await r.recordWrites();
    expect(await r.once()).toEqual([]);
    expect(await writes()).toEqual([]);

    const added = { name: 'app', command: ['sleep'], env: [{ name: 'DEBUG', value: '1' }] };
    await patchAs(
      r,
      'kubectl-edit',
      web(r),
      inPod({ hostPID: true, containers: [added, { name: 'sh', image: 'sh' }] }),
    );
    await patchAs(r, 'kubectl-edit', role, { rules: [{ apiGroups: [''], resources: ['secrets'], verbs: ['get'] }] });
    await r.member.kubectl(['label', '-n', r.ns, 'deployment/web', 'team=a']);
    expect(await preview(r)).toContain('- spec.template.spec.containers[app].command: ["sleep"]');

    r.start();
    await until(async () => expect((await r.get(web(r))).spec.template).toEqual(template));
    await until(async () => expect((await r.get(role)).rules).toBeNull());
    await r.member.kubectl(['set', 'env', '-n', r.ns, 'deployment/web', 'LATER=1']);
    await until(async () => expect((await r.get(web(r))).spec.template).toEqual(template));
    expect((await r.get(web(r))).metadata.labels.team).toBe('a');
  });

  it('include a new order of init containers', async () => {
    const r = rig('reordered');
    const initContainers = ['migrate', 'seed'].map((name) => ({ name, image: 'init:1' }));
    await r.sync([web(r, { pod: { initContainers } })]);
    const before = podOf(await r.get(web(r))).initContainers;
    await r.patch(web(r), inPod({ initContainers: before.toReversed() }));
    expect(await r.once()).toEqual([]);
    expect(podOf(await r.get(web(r))).initContainers).toEqual(before);
  });

  it('stay while the object is on hold', async () => {
    const r = rig('kept');
    await r.sync([web(r)]);
    await r.member.kubectl(['annotate', '-n', r.ns, 'deployment/web', 'gitmada.io/hold=debugging']);
    await patchAs(r, 'kubectl-patch', web(r), inPod({ hostPID: true }));
    expect(await r.once()).toEqual([]);
    expect(await r.reportOn(web(r))).toMatchObject({ applied: false, reason: 'Held' });
    expect(podOf(await r.get(web(r))).hostPID).toBe(true);
  });

  it('are removed when they arrive between the read and the apply', async () => {
    const r = rig('between');
    await r.sync([web(r)]);
    const apply = vi.fn(r.kube.apply).mockImplementationOnce(async (...args) => {
      await patchAs(r, 'kubectl-patch', web(r), inPod({ hostPID: true }));
      return r.kube.apply(...args);
    });
    await r.sync([web(r, { container: { image: 'app:2' } })], {}, { kube: { ...r.kube, apply } });
    expect(podOf(await r.get(web(r))).hostPID).toBeUndefined();
  });
});

describe('adoption', () => {
  it("keeps a Secret's other keys if nothing says who set them", async () => {
    const r = rig('unowned');
    const secret = (data: object) => r.object('v1', 'Secret', 'db', { data });
    await r.create(r.namespace());
    await r.create(secret({ user: 'YQ==', generated: 'Yg==' }));
    await r.patch(secret({}), { metadata: { managedFields: [{}] } });
    await r.sync([adopting(secret({ user: 'Yw==' }))]);
    await r.sync([secret({})]);
    expect((await r.get(secret({}))).data).toEqual({ generated: 'Yg==' });
  });

  it('changes neither a running pod that defines a variable twice, nor keys that a Secret cannot lose', async () => {
    const r = rig('unchanged');
    const deployment = web(r, { container: { env: ['default', 'mine'].map((value) => ({ name: 'MODE', value })) } });
    const frozen = r.object('v1', 'Secret', 'frozen', { immutable: true, data: { a: 'MQ==' } });
    const tls = r.object('v1', 'Secret', 'tls', { type: 'kubernetes.io/tls' });
    const data = { a: 'MQ==', 'tls.crt': 'MQ==', 'tls.key': 'MQ==' };
    const earlier = [r.namespace(), deployment, { ...frozen, data }, { ...tls, data }];
    await r.member.kubectl(['create', '-f', '-'], earlier.map((each) => JSON.stringify(each)).join('\n'));
    const { template } = (await r.get(deployment)).spec;
    await r.sync([deployment, frozen, tls].map(adopting));
    expect((await r.get(deployment)).spec.template).toEqual(template);
    expect((await r.get(frozen)).data).toEqual(data);
    expect(Object.keys((await r.get(tls)).data)).toEqual(['tls.crt', 'tls.key']);
  });

  it('keeps a load balancer until a manifest drops or changes its type', async () => {
    const r = rig('balancer');
    const service = (spec = {}) => r.object('v1', 'Service', 'web', { spec: { ports: [{ port: 80 }], ...spec } });
    await r.create(r.namespace());
    const balanced = service({ type: 'LoadBalancer', externalTrafficPolicy: 'Local', loadBalancerIP: '127.0.0.9' });
    await r.member.kubectl(['create', '-f', '-'], JSON.stringify(balanced));
    const { spec } = await r.get(balanced);
    await r.sync([adopting(service())]);
    expect((await r.get(balanced)).spec).toEqual(spec);
    await r.sync([balanced]);
    await r.sync([service()]);
    expect((await r.get(balanced)).spec.type).toBe('ClusterIP');
  });

  const owners = { 'kubectl-create': undefined, nobody: [{}] };

  it.each(Object.entries(owners))('keeps what is bound or allocated, if %s owns it', async (name, managedFields) => {
    const r = rig(`bound-${name}`);
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const claim = r.object('v1', 'PersistentVolumeClaim', 'data', { spec });
    const volumeSpec = { accessModes: spec.accessModes, capacity: spec.resources.requests, storageClassName: 'manual' };
    const volume = r.object('v1', 'PersistentVolume', r.ns, {
      metadata: { namespace: undefined },
      spec: { ...volumeSpec, hostPath: { path: '/data' } },
    });
    const service = r.object('v1', 'Service', 'web', { spec: { type: 'NodePort', ports: [{ port: 80 }] } });
    const set = { ...web(r), kind: 'StatefulSet' };
    const leftover = { annotations: { old: 'x' } };
    const earlier = [
      {
        ...claim,
        metadata: { ...claim.metadata, ...leftover },
        spec: { ...spec, storageClassName: 'manual', volumeName: r.ns },
      },
      volume,
      service,
      { ...set, spec: { ...set.spec, replicas: 0, podManagementPolicy: 'Parallel', minReadySeconds: 9 } },
    ];
    await r.create(r.namespace());
    await r.member.kubectl(
      ['create', '-f', '-'],
      [volume, ...earlier.filter((each) => each !== volume)].map((each) => JSON.stringify(each)).join('\n'),
    );
    await until(async () => expect((await r.get(claim)).status.phase).toBe('Bound'));
    if (managedFields) for (const each of earlier) await r.patch(each, { metadata: { managedFields } });
    const manifests = [claim, volume, service, { ...set, spec: { ...set.spec, replicas: undefined } }];
    const contents = () =>
      Promise.all(
        manifests.map(async (each) =>
          r.get(each).then(({ metadata, spec }) => ({ spec, annotations: metadata.annotations })),
        ),
      );
    const expected = await contents();
    delete expected[0].annotations.old;
    delete expected[3].spec.minReadySeconds;

    await r.publish(manifests.map(adopting));
    expect(await preview(r)).not.toMatch(/volumeName|claimRef|clusterIP|^fail/m);
    expect(await r.once()).toEqual([]);
    expect(await contents()).toEqual(expected);
    await r.sync(manifests.map((each) => ({ ...each, metadata: { ...each.metadata, labels: { next: 'commit' } } })));
    expect(await contents()).toEqual(expected);
  });
});
