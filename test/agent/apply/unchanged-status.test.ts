import { expect, it, vi } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import { widgetCrd } from '../../support/manifests.js';
import { advance, hangingRig } from '../schedule/hanging-rig.js';

const READY = { phase: 'Ready' };
const WAITING = 'Unknown/UnchangedStatus';
const widget = (size, labels = {}) => ({
  apiVersion: 'example.com/v1',
  kind: 'Widget',
  metadata: { name: 'w', namespace: 'default', labels },
  // With a replica count, the agent would look for the pods of a Widget that is not healthy.
  spec: { size, replicas: 1 },
});
const KEY = keyOfManifest(widget(1));

/** An agent that has applied a Widget, to which a controller has then given this status. */
async function running(status: object | null = READY) {
  const rig = hangingRig();
  rig.cluster.apply('someone', widgetCrd('example.com', { subresources: { status: {} } }));
  rig.cluster.settle();
  const address = { type: { ...widget(1), plural: 'widgets', namespaced: true }, namespace: 'default', name: 'w' };
  const controller = rig.cluster.api('controller');
  const setStatus = (status) =>
    controller.patch({ ...address, subresource: 'status' }, { status }, { fieldManager: 'controller' });
  const stop = await rig.begin([widget(1)]);
  await setStatus(status);
  await advance(25_000);
  rig.reports.length = rig.requests.length = 0;
  /** The verdicts that were pushed, without repeats. */
  const verdicts = () =>
    rig.reports
      .map(({ works }) => [works.get(KEY).health, works.get(KEY).reason].filter(Boolean).join('/'))
      .filter((each, at, all) => each !== all[at - 1]);
  const once = async () => {
    const run = new Agent(rig.options).runOnce(new AbortController().signal);
    await advance(20_000);
    return run;
  };
  const stopAgent = () => (stop.abort(), advance(100));
  return { ...rig, setStatus, verdicts, once, stopAgent };
}

it('trusts an unchanged status only 15 s after a change of spec, and sends no request meanwhile', async () => {
  const rig = await running();
  rig.release([widget(2)]);
  await advance(500);
  rig.requests.length = 0;
  await advance(14_000);
  expect(rig.verdicts()).toEqual([WAITING]);
  await advance(1500);
  expect(rig.verdicts()).toEqual([WAITING, 'Healthy']);
  // The agent also renews its Lease, and lists nodes and pods once to measure capacity.
  expect(rig.requests.map(({ kind }) => kind).filter((kind) => kind !== 'Lease')).toEqual(['Node', 'Pod']);
});

it('waits under a Lua rule too', async () => {
  const rig = await running({ colour: 'blue' });
  const script = 'function InterpretHealth(w) return w.status.colour == "blue" end';
  const rules = [{ apiVersion: 'example.com/v1', kind: 'Widget', operation: 'healthInterpretation', script }];
  rig.release([widget(1)], { rules });
  // Lua loads in real time.
  await vi.waitFor(() => advance(100).then(() => expect(rig.verdicts()).toEqual(['Healthy'])), 30_000);
  await advance(20_000);
  rig.reports.length = 0;
  rig.release([widget(2)], { rules });
  await advance(20_000);
  expect(rig.verdicts()).toEqual([WAITING, 'Healthy']);
});

it.each([
  [[{ phase: 'Failed' }], 'Unhealthy/Degraded'],
  [[{ size: 2 }], 'Healthy'],
  [[{ phase: 'Updating' }, READY], 'Healthy'],
  [[{ lastUpdateTime: '2030-01-01T00:00:00Z' }], WAITING],
])('after the controller writes %j, reports %s', async (statuses, verdict) => {
  const rig = await running();
  rig.release([widget(2)]);
  await advance(5000);
  expect(rig.verdicts()).toEqual([WAITING]);
  for (const status of statuses) await rig.setStatus(status).then(() => advance(500));
  await advance(7000);
  expect(rig.verdicts().at(-1)).toBe(verdict);
});

it.each([
  ['only metadata changes', READY, widget(1, { team: 'x' }), 'Healthy'],
  ['the status has a generation', { ...READY, observedGeneration: 1 }, widget(2), 'Unknown/StaleStatus'],
  ['the status says nothing about health', { url: 'x' }, widget(2), 'Healthy/NoStatus'],
  ['there is no status', null, widget(2), 'Unknown/AwaitingStatus'],
])('changes no verdict if %s', async (_, status, next, verdict) => {
  const rig = await running(status);
  rig.release([next]);
  await advance(20_000);
  expect(rig.verdicts()).toEqual([verdict]);
});

it('neither ends nor extends the wait for a change of metadata', async () => {
  const rig = await running();
  rig.release([widget(2)]);
  await advance(2000);
  rig.release([widget(2, { team: 'x' })]);
  await advance(12_000);
  expect(rig.verdicts()).toEqual([WAITING]);
  await advance(7000);
  expect(rig.verdicts()).toEqual([WAITING, 'Healthy']);
});

it('waits after a write that took effect, and whose answer was lost', async () => {
  const rig = await running();
  const { kube } = rig.options;
  const { apply } = kube;
  kube.apply = async (...args) => {
    kube.apply = apply;
    await apply(...args);
    throw new Error('The connection was reset');
  };
  rig.release([widget(2)]);
  await advance(14_000);
  expect([kube.apply === apply, rig.verdicts().at(-1)]).toEqual([true, WAITING]);
});

it('does not count repairs of the spec as flapping', async () => {
  const rig = await running();
  for (let round = 0; round < 4; round++) {
    rig.cluster.patch('someone', KEY, { spec: { size: 9 } });
    await advance(25_000);
  }
  expect(new Set(rig.verdicts())).toEqual(new Set([WAITING, 'Healthy']));
  expect(rig.verdicts().at(-1)).toBe('Healthy');
});

it('carries the wait over a restart, and begins none at a later one', async () => {
  const rig = await running();
  rig.release([widget(2)]);
  await advance(2000);
  await rig.stopAgent();
  const since = performance.now();
  expect(await rig.once()).toEqual([]);
  expect(rig.verdicts()).toEqual([WAITING, 'Healthy']);
  expect(Math.round((rig.reports.at(-1).at - since) / 1000)).toBe(13);

  const run = new Agent(rig.options).runOnce(new AbortController().signal);
  await advance(2000);
  expect(await Promise.race([run, Promise.resolve('still running')])).toEqual([]);
});

it.each([
  [READY, 'Healthy'],
  [{ phase: 'Failed' }, 'Unhealthy/Degraded'],
  [{ conditions: [{ type: 'Degraded', status: 'True' }] }, 'Unhealthy/Impaired'],
  [{ phase: null }, 'Unknown/AwaitingStatus'],
])('--once succeeds, and reports the status %j that comes 5 s after its write as %s', async (status, verdict) => {
  const rig = await running();
  await rig.stopAgent();
  rig.release([widget(2)]);
  setTimeout(() => void rig.setStatus(status), 5000);
  expect(await rig.once()).toEqual([]);
  expect(rig.verdicts()).toEqual([verdict]);
});
