import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, vi } from 'vitest';
import { writeFiles } from '../../src/git/trees.js';
import { connect } from '../../src/kube/client.js';
import { systemClock } from '../../src/runtime/clock.js';
import { heartbeatRef, statusRef, workRef } from '../../src/state/refs.js';
import { deployment } from '../support/manifests.js';
import { CLUSTER, type AgentRig, until, useCluster } from './agent-rig.js';
import { throttleAgent } from './flow-control.js';

const rig = useCluster();
const fail = () => Promise.reject(new Error('The link is down'));
const leaseOf = (r: AgentRig) =>
  r.object('coordination.k8s.io/v1', 'Lease', 'gitmada-agent', { metadata: { namespace: r.systemNamespace } });
const holder = async (r: AgentRig) => (await r.get(leaseOf(r))).spec.holderIdentity;
const logged = (r: AgentRig, text: string) => until(() => expect(r.logs.join()).toContain(text));

function remoteWith(r: AgentRig, overrides: object = {}) {
  const { remote } = r;
  const [listRefs, fetch, push] = [
    vi.fn(remote.listRefs.bind(remote)),
    remote.fetch.bind(remote),
    vi.fn(remote.push.bind(remote)),
  ];
  return { url: remote.url, listRefs, fetch, push, ...overrides };
}

/** Waits until the agent has polled a few more times. */
async function polls(remote: ReturnType<typeof remoteWith>) {
  const count = remote.listRefs.mock.calls.length;
  await until(() => expect(remote.listRefs.mock.calls.length).toBeGreaterThan(count + 4));
}

async function expectRepair(r: AgentRig, name = 'one') {
  await r.patch(r.configMap(name), { data: { a: 'edited' } });
  await until(async () => expect((await r.get(r.configMap(name))).data.a).toBe('1'));
}

describe('drift', () => {
  it('is repaired in our own fields only, also after the API server restarts', async () => {
    const r = rig('drift');
    const [one, web] = [r.configMap('one'), r.deployment('web')];
    await r.publish([one, web]);
    r.start();
    await until(async () => expect((await r.reportOn(web))?.health).toBe('Healthy'));

    const writes = await r.recordWrites();
    await r.patch(web, { metadata: { annotations: { note: 'x' } }, spec: { paused: true } });
    await r.patch(one, { data: { theirs: 'x' } });
    await expectRepair(r);
    await until(async () => expect((await writes()).map(({ objectRef }) => objectRef?.name)).toEqual(['one']));
    expect((await r.get(one)).data).toEqual({ a: '1', theirs: 'x' });

    await r.patch(one, { metadata: { labels: null } });
    await until(async () => expect((await r.get(one)).metadata.labels).toBeDefined());
    await r.delete(one);
    await until(async () => expect(await r.get(one)).toBeDefined());
    await r.member.kubectl(['-n', r.ns, 'set', 'image', 'deployment/web', 'app=app:9']);
    await until(async () => expect((await r.get(web)).spec.template.spec.containers[0].image).toBe('app:1'));

    await r.member.restartApiServer();
    await expectRepair(r);
  });

  it('is repaired with a growing backoff when another controller keeps undoing it, until a new commit', async () => {
    const r = rig('fight');
    const one = r.configMap('one');
    // The agent's clock is frozen, so that its backoff never expires.
    await r.publish([one]);
    r.start({ clock: { ...systemClock, elapsed: () => 0 } });
    await r.reported();
    for (let round = 0; round < 5; round++) await expectRepair(r);
    await r.patch(one, { data: { a: 'edited' } });
    await until(async () => expect(await r.reportOn(one)).toMatchObject({ applied: false, reason: 'Contested' }));
    await r.publish([one]);
    await until(async () => expect(await r.reportOn(one)).toMatchObject({ applied: true }));
  });

  it('that no watch saw is found by a resync, as is a deleted inventory', async () => {
    const r = rig('resync');
    const one = r.configMap('one');
    await r.sync([one]);
    await r.publish([one]);
    const watch = (_query: unknown, _version: string, signal?: AbortSignal) => ({
      [Symbol.asyncIterator]: () => ({
        next: () => systemClock.sleep(600_000, signal).then(() => ({ done: true as const, value: undefined })),
      }),
    });
    const { agent } = r.start({ kube: { ...r.kube, watch } });
    await r.reported();
    await r.patch(one, { data: { a: 'edited' } });
    await r.delete(r.configMap('gitmada-inventory-0', {}, { namespace: r.systemNamespace }));
    agent.resync();
    await until(async () => expect((await r.get(one)).data.a).toBe('1'));
    await until(async () => expect(await r.inventory()).toEqual(['/ConfigMap/resync/one']));
  });

  it('includes a kind that appears later', async () => {
    const r = rig('later');
    await r.publish([r.widget('w')]);
    r.start();
    await until(async () => expect((await r.reportOn(r.widget('w')))?.reason).toBe('UnknownKind'));
    await r.create(r.crd());
    await until(async () => expect((await r.reportOn(r.widget('w')))?.applied).toBe(true));
  });
});

describe('a bad work branch', () => {
  it('changes nothing, is reported, and stops no repair', async () => {
    const r = rig('refuse');
    await r.publish([r.configMap('one')], { stamp: { sequence: 5 } });
    r.start();
    await until(async () => expect((await r.report()).accepted?.sequence).toBe(5));
    const only = (files: Record<string, string>) => () =>
      writeFiles(r.store, new Map(Object.entries(files).map(([path, text]) => [path, r.store.writeBlob(text)])));
    const cases = {
      OtherFleet: { stamp: { fleetId: 'other', sequence: 9 } },
      WrongCluster: { stamp: { cluster: 'core', sequence: 9 } },
      Stale: { stamp: { sequence: 4 } },
      Malformed: { stamp: { sequence: 9 }, edit: only({ README: '' }) },
      NewerFormat: { stamp: { sequence: 9 }, edit: only({ 'settings.json': '{"formatVersion":99}' }) },
    };
    for (const [reason, options] of Object.entries(cases)) {
      const commit = await r.publish([], options);
      await until(async () =>
        expect(await r.report()).toMatchObject({ refusal: { commit, reason }, accepted: { sequence: 5 } }),
      );
    }
    await expectRepair(r);
    await r.publish([r.configMap('one')], { stamp: { sequence: 6 } });
    await until(async () => expect((await r.report()).accepted?.sequence).toBe(6));
    expect((await r.report()).refusal).toBeUndefined();
  });

  it('that is missing ends reports and heartbeats, but not repairs', async () => {
    const r = rig('missing');
    await r.publish([r.configMap('one')], { settings: { heartbeatSeconds: 0.1 } });
    const remote = remoteWith(r);
    r.start({ remote });
    await r.reported();
    await r.setRef(workRef(CLUSTER), undefined);
    await logged(r, 'The work branch is missing');
    await polls(remote);
    for (const ref of [statusRef(CLUSTER), heartbeatRef(CLUSTER)]) await r.setRef(ref, undefined);
    await expectRepair(r);
    await polls(remote);
    expect(await r.remote.listRefs(['refs/'])).toEqual(new Map());
  });

  it('that is out of reach leaves the saved commit in force, unless the cluster has a newer one', async () => {
    const r = rig('offline');
    const offline = { remote: remoteWith(r, { listRefs: fail }), localState: await r.stateDir() };
    await r.sync([r.configMap('one')], {}, { localState: offline.localState });
    const { stop } = r.start(offline);
    await expectRepair(r);
    await stop();

    await r.sync([r.configMap('one', { a: '2' }), r.configMap('two')], {}, { localState: await r.stateDir('other') });
    const writes = await r.recordWrites();
    expect(await r.once(offline)).toEqual([expect.stringContaining('The link is down')]);
    expect(await writes()).toEqual([]);
  });

  it('is not acted on with an inventory from a newer agent', async () => {
    const r = rig('books');
    await r.sync([r.configMap('one')]);
    await r.patch(r.configMap('gitmada-inventory-0', {}, { namespace: r.systemNamespace }), { data: { format: '2' } });
    await r.publish([]);
    await expect(r.once()).rejects.toThrow('Upgrade the agent');
    expect(await r.get(r.configMap('one'))).toBeDefined();
  });
});

describe('reports', () => {
  it('are pushed only on change, beside heartbeats, and are restored', async () => {
    const r = rig('reports');
    await r.publish([r.configMap('one')], { settings: { heartbeatSeconds: 0.2 } });
    const remote = remoteWith(r);
    const pushes = (ref: string) => remote.push.mock.calls.filter(([, { updates }]) => updates[0]?.ref === ref).length;
    r.start({ remote });
    await r.reported();
    await until(() => expect(pushes(heartbeatRef(CLUSTER))).toBeGreaterThan(4));
    expect(pushes(statusRef(CLUSTER))).toBe(1);

    await r.setRef(statusRef(CLUSTER), undefined);
    await r.reported();
    await r.setRef(statusRef(CLUSTER), await r.tip(workRef(CLUSTER)));
    await r.reported();
  });

  it('are not repeated after a push whose answer was lost', async () => {
    const r = rig('lost');
    await r.publish([r.configMap('one')]);
    const remote = remoteWith(r);
    const landed: string[] = [];
    remote.push.mockImplementation(async (...args) => {
      const results = await r.remote.push(...args);
      landed.push(...[...results].flatMap(([ref, { ok }]) => (ok ? ref : [])));
      return results.has(statusRef(CLUSTER)) ? fail() : results;
    });
    r.start({ remote });
    await logged(r, 'Cannot report');
    await polls(remote);
    await until(() => expect(landed.toSorted()).toEqual([heartbeatRef(CLUSTER), statusRef(CLUSTER)]));
  });
});

describe('the Lease', () => {
  it('keeps a standby idle, whatever its clock says, and passes to it on exit', async () => {
    const r = rig('standby');
    const lease = { durationSeconds: 600, renewMs: 200 };
    await r.publish([r.configMap('one')]);
    const first = r.start({ lease });
    await r.reported();
    const leader = await holder(r);
    const remote = remoteWith(r);
    r.start({ lease, remote, clock: { ...systemClock, now: () => Date.now() + 86_400_000 } });
    await logged(r, 'Standing by');
    await until(() => expect(remote.push).toHaveResolved());
    await expectRepair(r);
    expect(await holder(r)).toBe(leader);
    // Its one push checks that it may write, and moves no ref.
    expect(remote.push.mock.settledResults.map(({ value }) => [...value.values()])).toMatchObject([[{ ok: false }]]);

    await first.stop();
    await r.publish([r.configMap('two')]);
    await r.reported();
    expect(remote.push.mock.calls.length).toBeGreaterThan(1);
  });

  it('once taken, ends our writes, and is taken back when it expires', async () => {
    const r = rig('taken');
    await r.publish([r.configMap('one')]);
    r.start({ lease: { durationSeconds: 600, renewMs: 100 } });
    await r.reported();
    await r.patch(leaseOf(r), { spec: { holderIdentity: 'rival' } });
    await logged(r, 'Standing by');
    const writes = await r.recordWrites();
    await r.publish([]);
    await expect(r.once({ lease: { durationSeconds: 1, renewMs: 100 } })).rejects.toThrow('Another agent (rival)');
    expect(r.logs.filter((line) => line.includes('Waiting: another agent'))).toHaveLength(1);
    expect(await writes()).toEqual([]);

    await r.patch(leaseOf(r), { spec: { leaseDurationSeconds: 1 } });
    await until(async () => expect(await r.get(r.configMap('one'))).toBeUndefined());
  });

  it('ends our writes when it cannot be renewed', async () => {
    const r = rig('renew');
    let broken = false;
    let skipped = 0;
    const patch: typeof r.kube.patch = (...args) =>
      broken && args[0].type.kind === 'Lease' ? fail() : r.kube.patch(...args);
    await r.publish([r.configMap('one')]);
    r.start({ kube: { ...r.kube, patch }, clock: { ...systemClock, elapsed: () => performance.now() + skipped } });
    await r.reported();

    broken = true;
    await logged(r, 'Cannot renew');
    skipped = 15_000;
    await r.patch(r.configMap('one'), { data: { a: 'edited' } });
    await logged(r, 'Not managing the cluster');
    expect((await r.get(r.configMap('one'))).data.a).toBe('edited');
    broken = false;
    await until(async () => expect((await r.get(r.configMap('one'))).data.a).toBe('1'));
  });
});

describe('the client', () => {
  it('keeps big integers exact, and tells an absent object from an unserved kind', async () => {
    const r = rig('client');
    await r.sync([r.crd(), { ...r.widget('w'), spec: { size: 9007199254740993n } }]);
    const type = { apiVersion: 'client.example.com/v1', kind: 'Widget', plural: 'widgets', namespaced: true };
    expect((await r.kube.get({ type, namespace: r.ns, name: 'w' }))?.spec).toEqual({ size: 9007199254740993n });
    expect(await r.kube.get({ type, namespace: r.ns, name: 'absent' })).toBeUndefined();
    for (const apiVersion of ['client.example.com/v9', 'apps/v1', 'v1']) {
      const unserved = r.kube.get({ type: { ...type, apiVersion }, namespace: r.ns, name: 'w' });
      await expect(unserved).rejects.toMatchObject({ reason: 'NotServed' });
    }
  });

  it('knows which ServiceAccount it runs as', async () => {
    const r = rig('account');
    const account = r.object('v1', 'ServiceAccount', 'agent');
    await r.sync([account]);
    const { status } = (await r.member.request('POST', `${r.path(account)}/token`, { spec: {} })).body as any;
    const kubeconfig = join(r.dir, 'kubeconfig');
    writeFileSync(
      kubeconfig,
      readFileSync(r.member.agentKubeconfig, 'utf8').replace(/token: .*/, `token: ${status.token}`),
    );
    const kube = connect({ kubeconfig, clock: systemClock });
    expect(await kube.username().finally(() => kube.close())).toBe('system:serviceaccount:account:agent');
  });

  it('converges, and keeps the Lease, in a priority level that rejects what it cannot run at once', async () => {
    const r = rig('throttled');
    const rejections = await throttleAgent(r.member, { type: 'Reject' });
    const items = Array.from({ length: 40 }, (_, index) => r.configMap(`item-${index}`));
    await r.publish(items);
    r.start();
    await until(async () =>
      expect([...(await r.report()).works].filter(([, { applied }]) => applied)).toHaveLength(40),
    );
    const leader = await holder(r);
    await expectRepair(r, 'item-0');
    await r.publish(items.slice(0, 20));
    await until(async () => expect(await r.inventory()).toHaveLength(20));
    expect(await rejections()).toBeGreaterThan(0);
    expect([await holder(r), r.logs.filter((line) => JSON.parse(line).level >= 40)]).toEqual([leader, []]);
  });
});

describe("the agent's own pod", () => {
  it('outlives a second bad upgrade that comes before it is available, and keeps the ConfigMap that it mounts', async () => {
    const r = rig('self');
    const metadata = { namespace: r.systemNamespace };
    const release = (version, behavior) => {
      const ca = r.configMap(`ca-${version}`, {}, metadata);
      const volumes = [{ name: 'ca', configMap: { name: ca.metadata.name } }];
      const agent = deployment('agent', 1, { metadata, image: `agent:${version}`, volumes });
      Object.assign(agent.spec, {
        minReadySeconds: 3,
        strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } },
      });
      agent.spec.template.metadata.annotations = { 'sandbox.gitmada.io/behavior': behavior };
      return r.publish([agent, ca]);
    };
    const runs = (...versions) =>
      until(async () => {
        const { body } = await r.member.request('GET', `/api/v1/namespaces/${r.systemNamespace}/pods`);
        expect(body.items.map(({ spec }) => spec.containers[0].image).sort()).toEqual(
          versions.map((n) => `agent:${n}`),
        );
      });
    await release(1, 'run');
    r.start();
    await runs(1);
    await release(2, 'pending');
    await runs(1, 2);
    await release(3, 'pending');
    await runs(1, 3);
    expect((await r.get(r.configMap('ca-1', {}, metadata))).metadata.labels).toBeUndefined();
  });
});
