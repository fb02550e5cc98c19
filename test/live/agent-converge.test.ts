// Ordinary edits that server-side apply alone gets wrong. apply-differential.test.ts covers their combinations.
import { describe, expect, it, vi } from 'vitest';
import { dryRun, formatChanges } from '../../src/agent/dry-run/dry-run.js';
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
      [web(r), 'Not found: "logs"'],
      [web(r, { pod, container: { imagee: 'x' } }), 'imagee'],
      [web(r, { pod, container: { env: [{ name: 'A', value: 1 }] } }), 'expected string'],
    ];
    for (const [manifest, words] of mistakes) {
      await r.publish([manifest]);
      const failures = await r.once();
      expect(failures).toEqual([expect.stringContaining(words)]);
      await r.patch(manifest, { metadata: { labels: { touched: words.slice(0, 3) } } });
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
