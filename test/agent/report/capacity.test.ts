import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { amountsOf } from '../../../src/agent/report/capacity/measure.js';
import { CapacityMonitor } from '../../../src/agent/report/capacity/monitor.js';
import { summarize } from '../../../src/agent/report/capacity/rounding.js';
import { keyOf } from '../../../src/api/kubernetes/identity.js';
import { podSpec } from '../../support/manifests.js';

const { signal } = new AbortController();
const settle = () => new Promise((resolve) => setImmediate(resolve));

const node = (name, { ready = 'True', unschedulable = false } = {}) => ({
  metadata: { name },
  spec: { unschedulable },
  status: { allocatable: { cpu: '4', pods: '110' }, conditions: [{ type: 'Ready', status: ready }] },
});
const pod = (nodeName, requests = { cpu: '1' }, phase = 'Running') => ({
  spec: podSpec({ nodeName, requests }),
  status: { phase },
});
const work = (kind, fields = {}) => [
  keyOf({ apiVersion: kind === 'ConfigMap' ? 'v1' : 'apps/v1', kind, namespace: 'default', name: 'a' }),
  { work: 'one', applied: true, health: 'Healthy', ...fields },
];

/** A monitor on lists of objects, with a clock that moves only when told to. */
function rig(published = undefined) {
  const world = { nodes: [node('a')], pods: [], podLists: 0, warnings: [], gate: undefined, now: 0 };
  const timers = new Set();
  const clock = {
    elapsed: () => world.now,
    sleep: (ms, stop) =>
      new Promise((wake) => {
        timers.add({ at: world.now + ms, wake });
        stop.addEventListener('abort', wake);
      }),
  };
  const kube = {
    async *list({ type }) {
      const items = [...world[type.plural]];
      if (type.plural === 'pods') world.podLists++;
      yield { items: items.slice(0, 2) };
      await world.gate?.(type.plural);
      yield { items: items.slice(2) };
    },
  };
  const options = { clock, intervalMs: 10_000, logger: { warn: ({ err }) => world.warnings.push(err.message) } };
  const monitor = new CapacityMonitor({ kube, options, published: async () => published });
  const pass = async (ms) => {
    await settle();
    world.now += ms;
    for (const timer of timers) if (timer.at <= world.now && timers.delete(timer)) timer.wake();
    await settle();
  };
  const report = async (works = [], whileWaiting = undefined) =>
    (await monitor.addTo({ status: { kubernetesVersion: 'v1' }, works: new Map(works) }, signal, whileWaiting)).status;
  return { world, pass, report, measureIfDue: () => monitor.measureIfDue(signal, () => undefined) };
}

describe('measuring', () => {
  test('counts only nodes that take pods, and only unfinished pods that are on them or waiting', async () => {
    const { world, report } = rig();
    world.nodes = [node('a'), node('cordoned', { unschedulable: true }), node('lost', { ready: 'Unknown' }), node('b')];
    world.pods = [
      ...['a', 'cordoned', 'lost', 'removed', 'b'].map((name) => pod(name)),
      ...['Succeeded', 'Failed'].map((phase) => pod('a', { cpu: '1' }, phase)),
      pod(undefined, { cpu: '250m', 'example.com/absent': '1' }, 'Pending'),
    ];
    expect(await report()).toEqual({
      kubernetesVersion: 'v1',
      nodeSummary: { totalNum: 4, readyNum: 3 },
      resourceSummary: {
        allocatable: { cpu: '8', pods: '220' },
        allocated: { cpu: '2', pods: '2' },
        allocating: { cpu: '250m', pods: '1' },
      },
    });
  });

  test('measures again only for a report that shows more pods as running', async () => {
    const { world, report } = rig();
    const measures = async (...works) => {
      const before = world.podLists;
      await report(works);
      return world.podLists > before;
    };
    expect(await measures()).toBe(true);
    expect(await measures(work('ConfigMap'))).toBe(false);
    expect(await measures(work('Deployment', { health: 'Unhealthy' }))).toBe(false);
    expect(await measures(work('Deployment', { health: 'Unhealthy', status: { replicas: 2 } }))).toBe(true);
    expect(await measures(work('Deployment'))).toBe(true);
    expect(await measures(work('Deployment', { status: { replicas: 3 } }))).toBe(false);
    expect(await measures(work('Deployment', { work: 'two' }))).toBe(true);
  });

  test('does not trust a list that began before the workload was up', async () => {
    const { world, report, pass, measureIfDue } = rig();
    await report();
    await pass(40_000);
    let release;
    world.gate = (plural) => plural === 'pods' && new Promise((resolve) => (release = resolve));
    void measureIfDue();
    await settle();
    world.gate = undefined;
    world.pods = [pod('a')];
    const status = report([work('Deployment')]);
    await settle();
    release();
    expect((await status).resourceSummary.allocated).toEqual({ cpu: '1', pods: '1' });
  });

  test('lists 20,000 pods every five minutes, and for a report no sooner than ten seconds after the last', async () => {
    const { world, report, pass, measureIfDue } = rig();
    world.pods = Array.from({ length: 20_000 }, () => pod('a', {}));
    await report();
    const status = report([work('Deployment')]);
    await pass(9999);
    expect(world.podLists).toBe(1);
    await pass(1);
    await status;
    await pass(299_000);
    expect(await measureIfDue()).toBe(1000);
    expect(world.podLists).toBe(2);
    await pass(1000);
    expect(await measureIfDue()).toBe(300_000);
    expect(world.podLists).toBe(3);
  });

  const forbidPods = (plural) => plural === 'pods' && Promise.reject(new Error('pods is forbidden'));

  test('a list that fails halfway keeps the last figures, also after a restart, and warns once', async () => {
    const first = rig();
    first.world.pods = [pod('a'), pod('a'), pod('a')];
    const before = await first.report();
    const { world, report } = rig(before);
    world.gate = forbidPods;
    expect(await report()).toEqual(before);
    expect(await report([work('Deployment')])).toEqual(before);
    expect(world.warnings).toEqual([expect.stringContaining('pods is forbidden')]);
  });

  test('reports no resources if it never could list pods', async () => {
    const { world, report } = rig();
    world.gate = forbidPods;
    expect(await report()).toEqual({ kubernetesVersion: 'v1', nodeSummary: { totalNum: 1, readyNum: 1 } });
  });

  test('a list that hangs stops no heartbeat, and holds up one report for a while and the next hardly', async () => {
    const { world, report, pass } = rig();
    world.gate = () => new Promise(() => undefined);
    let beats = 0;
    const first = report([], async () => void beats++);
    for (let turn = 0; turn < 23; turn++) await pass(2000);
    expect(await first).toEqual({ kubernetesVersion: 'v1' });
    expect(beats).toBeGreaterThan(20);
    const second = report([work('Deployment')]);
    await pass(2000);
    expect(await Promise.race([second, 'waiting'])).toEqual({ kubernetesVersion: 'v1' });
  });
});

describe('rounding', () => {
  const usage = (allocatable, allocated, allocating = {}) => ({
    allocatable: amountsOf(allocatable),
    allocated: amountsOf(allocated),
    allocating: amountsOf(allocating),
  });
  const free = ({ allocatable, allocated, allocating }, name) =>
    allocatable.get(name) - (allocated.get(name) ?? 0n) - (allocating.get(name) ?? 0n);
  const parsed = (summary) => usage(summary.allocatable, summary.allocated, summary.allocating);
  const pods = (count) => ({ cpu: `${count * 130}m`, memory: `${count * 300}Mi`, pods: String(count) });

  test('in a small cluster, room for ten is ten, whether it was nine or eleven before', () => {
    const shown = (count, last) => summarize(usage(pods(100), pods(count)), last);
    for (const before of [89, 91]) expect(parsed(shown(90, shown(before)))).toEqual(usage(pods(100), pods(90)));
  });

  test('never overstates free room, hides little of it, and is the same when asked again', () => {
    const share = fc.double({ min: 0, max: 1.1, noNaN: true });
    const history = fc.array(fc.tuple(share, share), { maxLength: 20 });
    const property = fc.property(fc.integer({ min: 1, max: 30_000 }), history, (slots, steps) => {
      let last;
      for (const [bound, waiting] of steps) {
        const exact = usage(pods(slots), pods(Math.round(bound * slots)), pods(Math.round((waiting * slots) / 20)));
        last = summarize(exact, last);
        expect(summarize(exact, last)).toEqual(last);
        for (const [name, whole] of exact.allocatable) {
          const [real, shown] = [exact, parsed(last)].map((each) => (free(each, name) > 0n ? free(each, name) : 0n));
          expect(shown).toBeLessThanOrEqual(real);
          expect(real - shown <= real / 16n || (slots > 500 && real - shown <= whole / 64n)).toBe(true);
        }
      }
    });
    fc.assert(property, { seed: 7 });
  });

  test.each([
    ['a small cluster', 110, 30, 2],
    ['a large cluster', 30_000, 20_000, 150],
    ['a nearly full cluster', 22_000, 21_700, 100],
    ['an overfull cluster', 110, 200, 20],
  ])('churn in %s soon causes no change', (_, slots, base, swing) => {
    const churn = fc.sample(fc.tuple(fc.nat(swing), fc.nat(swing / 2)), { seed: 7, numRuns: 500 });
    let last;
    let changes = 0;
    for (const [bound, waiting] of churn) {
      const next = summarize(usage(pods(slots), pods(base + bound), pods(waiting)), last);
      if (last && JSON.stringify(next) !== JSON.stringify(last)) changes++;
      last = next;
    }
    expect(changes).toBeLessThanOrEqual(3);
  });
});
