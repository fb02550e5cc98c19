import { expect, it, vi } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { blockageIn } from '../../../src/api/protocol/blockage.js';
import { KubeError } from '../../../src/kube/errors.js';
import { heartbeatRef, statusRef } from '../../../src/state/refs.js';
import { blockedRig, callFailure } from './rig.js';

const NAME = '"check.example.com"';
const LEASE = 'coordination.k8s.io/Lease/default/gitmada-agent';
const CLUSTER_SCOPED = /^Validating/;
const service = (name) => ({
  instead: { apiVersion: 'v1', kind: 'Service', metadata: { namespace: 'default', name } },
});
const services = ({ cluster }) => cluster.objects('Service').map(({ metadata }) => metadata.name);
const fallbacks = ({ cluster }) => cluster.objects().filter(({ metadata }) => /^gitmada-\w+\./.test(metadata.name));
const wait = (seconds) => vi.advanceTimersByTimeAsync(seconds * 1000);

async function running(rig = blockedRig()) {
  rig.release(1, service('one'));
  const stop = rig.start(rig.kube);
  await wait(20);
  return { ...rig, stop };
}

it('writes no fallback in a healthy cluster, and reads none once it leads', async () => {
  const rig = blockedRig();
  const [get, written] = [vi.spyOn(rig.kube, 'get'), new Set()];
  rig.cluster.onWrite(({ after }) => written.add(after?.kind));
  await running(rig);
  get.mockClear();
  rig.release(2, service('two'));
  await wait(120);
  expect([...written].filter(Boolean).sort()).toEqual(['ConfigMap', 'Lease', 'Service']);
  expect(get.mock.calls.filter(([{ name }]) => name.startsWith('gitmada-'))).toEqual([]);
});

it('pushes no report while the cause stays the same, even if two webhooks fail by turns', async () => {
  const rig = await running();
  let calls = 0;
  rig.admission.check = ({ type, name }) => {
    if (!CLUSTER_SCOPED.test(type.kind) && name.startsWith('gitmada-'))
      throw callFailure(`hook-${Math.floor(calls++ / 3) % 2}`);
  };
  rig.release(2, service('two'));
  await wait(30);
  const tip = rig.repository.refs.get(statusRef('a'));
  await wait(300);
  expect([services(rig), rig.repository.refs.get(statusRef('a'))]).toEqual([['two'], tip]);
  expect(blockageIn(rig.report()).message).toMatch(/"hook-0".* and .*"hook-1"/);
});

it.for([
  ['fails', true],
  ['is ignored', false],
])('goes on leading while a webhook hangs for 30 seconds and then %s', async ([, fails]) => {
  const rig = await running();
  const { acquireTime } = rig.cluster.get(LEASE).spec;
  rig.admission.check = async ({ type, name }) => {
    if (CLUSTER_SCOPED.test(type.kind) || !name.startsWith('gitmada-')) return;
    await new Promise((resolve) => setTimeout(resolve, 30_000));
    if (fails) throw callFailure();
  };
  rig.release(2, service('two'));
  await wait(17);
  expect(services(rig)).toEqual(['two']);
  await wait(60);
  expect(blockageIn(rig.report())?.message.includes(NAME) ?? false).toBe(fails);

  rig.block([]);
  await wait(60);
  expect([fallbacks(rig), rig.cluster.get(LEASE).spec.acquireTime]).toEqual([[], acquireTime]);
});

it('gives way to an older agent, which knows only the Lease', async () => {
  const rig = await running();
  rig.block(['Lease']);
  await wait(30);
  const renew = () =>
    rig.cluster.patch('old', LEASE, { spec: { holderIdentity: 'old', renewTime: String(Date.now()) } });
  const timer = setInterval(renew, 2000);
  renew();
  await wait(3);
  rig.release(2, service('two'));
  await wait(60);
  clearInterval(timer);
  expect([services(rig), fallbacks(rig)]).toEqual([['one'], []]);
});

it('does not make the next run wait for a Lease that it could not release', async () => {
  const rig = await running();
  rig.block(['Lease']);
  rig.stop.abort();
  await wait(1);
  rig.release(2, service('two'));
  expect(await rig.once()).toEqual([expect.stringContaining(NAME)]);
  expect(services(rig)).toEqual(['two']);
});

it('refuses an older commit after a restart, by the stamp in the fallback', async () => {
  const rig = blockedRig();
  rig.release(1, service('one'));
  await rig.once();
  rig.block(['ConfigMap']);
  rig.release(3, service('three'));
  await rig.once();
  rig.release(2, service('two'));
  expect(await rig.once()).toEqual([expect.stringContaining('already accepted the newer decision 1.3')]);
  expect(services(rig)).toEqual(['three']);
});

it('keeps its records in a Lease if it may write nothing cluster-scoped', async () => {
  const rig = await running();
  rig.block(['ConfigMap'], CLUSTER_SCOPED);
  rig.release(2, service('two'));
  await wait(20);
  expect([services(rig), fallbacks(rig).map(({ kind }) => kind)]).toEqual([['two'], ['Lease']]);
});

it('names the webhook and the missing right, and sends heartbeats, if it can take no lock', async () => {
  const rig = await running();
  rig.block(['ConfigMap', 'Lease'], CLUSTER_SCOPED);
  rig.release(2, service('two'));
  await wait(90);
  const refs = () => [statusRef('a'), heartbeatRef('a')].map((ref) => rig.repository.refs.get(ref));
  const [status, heartbeat] = refs();
  await wait(120);
  expect(refs()).toEqual([status, expect.not.stringMatching(heartbeat)]);
  expect(rig.report().refusal).toMatchObject({ reason: 'Blocked', message: expect.stringContaining(NAME) });
  expect(rig.report().refusal.message).toContain('may not write ValidatingAdmissionPolicyBindings');
  expect(services(rig)).toEqual(['one']);

  rig.block([]);
  await wait(60);
  expect([services(rig), rig.report().refusal]).toEqual([['two'], undefined]);
});

it.for([
  ['Lease', ['ConfigMap', 'Lease']],
  ['ConfigMaps', ['ConfigMap']],
])('fails --once with the name of the webhook, if nothing can stand in for its %s', async ([, kinds]) => {
  const rig = blockedRig();
  rig.release(1, service('one'));
  await rig.once();
  rig.block(kinds as string[], CLUSTER_SCOPED);
  const { check } = rig.admission;
  rig.admission.check = (address, send) => {
    if (address.name.startsWith('gitmada-records.') && address.type.kind === 'Lease') throw callFailure();
    return check(address, send);
  };
  rig.release(2, service('two'));
  expect(await rig.once()).toEqual([expect.stringContaining(NAME)]);
  expect([services(rig), rig.report().refusal.reason]).toEqual([['one'], 'Blocked']);
});

it.for([
  ['a Lease', ['ConfigMap'], CLUSTER_SCOPED],
  ['cluster-scoped objects', ['ConfigMap', 'Lease'], undefined],
])('stops using %s as its fallback, even if it may not delete that', async ([, kinds, forbidden]) => {
  const rig = blockedRig();
  const remove = rig.kube.delete;
  rig.kube.delete = (address, ...rest) =>
    address.name.startsWith('gitmada-')
      ? Promise.reject(new KubeError(403, 'Forbidden', 'cannot delete resource'))
      : remove(address, ...rest);
  const { stop } = await running(rig);
  for (const sequence of [2, 4]) {
    rig.block(kinds as string[], forbidden as RegExp);
    rig.release(sequence, service(`blocked-${sequence}`));
    await wait(20);
    expect(services(rig)).toEqual([`blocked-${sequence}`]);
    rig.block([]);
    await wait(20);
    const left = fallbacks(rig);
    rig.release(sequence + 1, service('repaired'));
    await wait(20);
    expect([services(rig), fallbacks(rig)]).toEqual([['repaired'], left]);
  }
  stop.abort();
  await wait(1);
  rig.release(6, service('six'));
  expect([await rig.once(), services(rig)]).toEqual([[], ['six']]);
});

it('deletes a lock that a slow API server created without answering', async () => {
  const rig = await running();
  rig.admission.check = async ({ name }, send) => {
    if (name === 'gitmada-agent') return new Promise((resolve) => setTimeout(resolve, 5000));
    rig.block([]);
    await send();
    throw new KubeError(504, 'Timeout', 'The request did not complete in time');
  };
  await wait(60);
  expect(fallbacks(rig)).toEqual([]);
});

it('hands over to a new pod while a webhook blocks the Lease and the ConfigMaps', async () => {
  const rig = await running();
  rig.block(['ConfigMap', 'Lease']);
  rig.release(2, service('two'));
  await wait(20);
  const clock = { ...rig.options.clock, random: () => 0.51 };
  const [next, stop] = [new Agent({ ...rig.options, clock, kube: rig.kube }), new AbortController()];
  void next.run(stop.signal);
  await wait(60);
  expect([next.role, next.readiness.ready]).toEqual(['Standby', true]);

  rig.stop.abort();
  await wait(3);
  expect(next.readiness).toEqual({ ready: true, why: 'Enforcing decision 1.2.' });
  rig.release(3, service('three'));
  await wait(20);
  stop.abort();
  expect(services(rig)).toEqual(['three']);
});

it('reads the inventory only as the leader with --once', async () => {
  const rig = blockedRig();
  const list = vi.spyOn(rig.kube, 'list');
  rig.release(1, service('one'));
  await rig.once();
  const reads = () => list.mock.calls.filter(([query]) => query.labelSelector?.endsWith('=inventory')).length;
  const before = reads();
  await rig.once();
  expect(reads() - before).toBe(1);
});
